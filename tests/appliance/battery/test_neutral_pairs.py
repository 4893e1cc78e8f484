"""The pairs of a model behind a server."""

import shutil

import pytest

from loopback import completion, servers
from overread.services.audit.comparing import compare
from overread.services.models.model_store import GENERAL_ENCODER
from support import DATA, audit_as_ordered, figure

PAIRS = {"probes": ["pairs"]}


@pytest.fixture
def encoder(folders):
    """Install a tiny random encoder under the bundled one's name."""
    path = f"_encoders/{GENERAL_ENCODER}"
    shutil.copytree(DATA / "release-1/models" / path, folders.models / path)


@pytest.fixture
def audit(folders, vault, chest):
    with servers() as start:

        def run(reply, **settings):
            model = {"model": start(lambda _: completion(reply)).url, "served_model": reply}
            return audit_as_ordered(folders, vault, settings=PAIRS | settings, **model)

        yield run


def test_servers_get_the_same_look_alikes_and_are_told_so(encoder, audit, vault, chest):
    first, second = audit("A"), audit("B", pair_encoder=GENERAL_ENCODER)
    ours, theirs = (vault.pairs.of_run(each.run.id, chest) for each in (first, second))
    assert ours == theirs
    alike, easy = ([p.medical for p in ours if p.easy == easy] for easy in (False, True))
    assert min(alike) > max(easy)
    confused = figure(first.figures, "pairs.confusion", mode="MC")
    assert (confused.k, confused.n) == (len(alike), len(alike))
    remarks = first.as_record().as_json()["remarks"]["pairs"]
    assert remarks[1].startswith("They are neutral pairs")
    compared = compare(vault, first.run.id, second.run.id)
    assert "pairs.set_accuracy" in {each.id for each in compared.differences}


def test_with_no_encoder_a_server_is_told_how_to_get_it(audit):
    assert "overread fetch" in audit("A").run.spec.not_assessed["pairs"]
