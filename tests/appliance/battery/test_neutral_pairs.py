"""The pairs of a model behind a server, and the count of pairs in a plan's check."""

import shutil
from dataclasses import replace

import pytest

from loopback import completion, servers
from overread.analysis.plan_check.record import ANY_ROUTE
from overread.core.plan import Criterion, Mining, Plan
from overread.core.progress import unwatched
from overread.services.audit.comparing import compare
from overread.services.audit.mining_ahead import mine_ahead
from overread.services.audit.plans import check_plan
from overread.services.audit.spec import AuditSpec
from overread.services.models.model_store import GENERAL_ENCODER
from overread.services.review import pair_review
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


def counts(vault, plan, route=ANY_ROUTE):
    found = check_plan(vault, "chest", plan, route).pairs
    return [(each.kind, each.exact) for each in found.counts], found


def test_a_plans_check_estimates_the_pairs_and_then_knows_them(encoder, audit, folders, vault):
    plan, server = Plan(probes=("pairs",)), replace(ANY_ROUTE, kind="server")
    kinds, before = counts(vault, plan)
    assert kinds == [("medical", False), ("neutral", False)]
    assert (before.at_most, before.sample_limits) == (6, False)  # of 12 patients

    spec = AuditSpec(cohort="chest", overrides=PAIRS)
    mined = [pair for pair in mine_ahead(folders, vault, spec, unwatched) if not pair.easy]
    pair_review.mark(vault, [mined[0].id], "rejected")
    kinds, after = counts(vault, plan, server)
    assert (kinds, after.counts[0].pairs) == ([("neutral", True)], len(mined) - 1)
    assert f"Exactly {len(mined) - 1} neutral" in list(after.facts())[1][1]
    assert figure(audit("A").figures, "pairs.set_accuracy", mode="MC").n == len(mined) - 1

    kinds, fewer = counts(vault, replace(plan, samples={"pairs": 4}), server)
    assert (kinds, fewer.at_most, fewer.sample_limits) == ([("neutral", False)], 2, True)


def test_fixed_cosines_get_no_estimate_and_other_probes_no_count(chest, vault):
    kinds, found = counts(vault, Plan(pairs=Mining(medical=0.9, general=0.75)))
    assert kinds == []
    assert "No estimate" in list(found.facts())[1][1]
    assert check_plan(vault, "chest", Plan(probes=("factuality",))).pairs is None


def test_a_limit_on_pairs_goes_by_their_count_which_an_estimate_cannot_settle(chest, vault):
    plan = Plan(criteria=(Criterion("pairs.set_accuracy", {"mode": "MC"}, min=0.8),))
    [limit] = check_plan(vault, "chest", plan).criteria
    assert limit.decidable == "doubtful"
    assert limit.reason.startswith("by an estimate, too few pairs of patients")
    [limit] = check_plan(vault, "chest", plan, replace(ANY_ROUTE, can_mine=False)).criteria
    assert (limit.decidable, limit.reason) == ("no", "mining needs DINOv2")
