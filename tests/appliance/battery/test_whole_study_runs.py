"""Audits of ingested whole studies, under a profile, through the runner and the vault."""

from contextlib import nullcontext
from dataclasses import replace

import pytest

from overread import runner
from overread.battery import registry
from overread.controls.reader import Faithful
from overread.core.plan import Plan
from overread.core.profile import Profile, VolumeRecipe
from overread.services.cohorts.ingest import ingest
from overread.services.selftest import audit_control
from overread.vault.erasure_scope import Scope
from support import Scripted, figure, rescore, run_audit
from whole_studies import WHOLE, write_export

DEPLOYED = Profile(
    system_prompt="You are a radiologist.",
    question_template="{question} Answer yes or no.",
    show=("frontal", "lateral", "volume", "prior", "indication"),
    volume=VolumeRecipe(slices=2),
)


@pytest.fixture
def whole(folders, vault, tmp_path):
    export = write_export(tmp_path / "export", patients=3)
    ingest(folders, vault, "chest", [export.dicom], labels=export.labels, rule=WHOLE)
    return vault.cohorts.load("chest")


@pytest.mark.parametrize("profile", [None, DEPLOYED], ids=["no profile", "deployed"])
def test_the_faithful_reader_is_right_about_films_and_volumes(whole, vault, profile):
    plan = Plan(probes=("history", "temporal", "mirror"), profile=profile)
    found = audit_control(vault, "chest", plan, Faithful).figures
    # Three patients' second films have priors. Each has one effusion, and so does one of two CTs.
    counts = {
        "history.moved": (0, 8),
        "temporal.set_accuracy": (3, 3),
        "temporal.unchanged": (3, 3),
        "mirror.flipped": (4, 4),
        "mirror.changed": (0, 8),
    }
    assert {name: (figure(found, name).k, figure(found, name).n) for name in counts} == counts


def interrupted(first):
    yield first
    raise KeyboardInterrupt


@pytest.mark.parametrize("was_cut_off", [False, True])
def test_erasing_a_patient_erases_their_indication_from_the_requests_that_borrowed_it(
    folders, vault, tmp_path, monkeypatch, was_cut_off
):
    export = write_export(tmp_path / "export", patients=2, scans=0)
    export.labels.write_text("AccessionNumber,effusion\nA0,1\nB1,0\n")
    ingest(folders, vault, "chest", [export.dicom], labels=export.labels, rule=WHOLE)
    model = Scripted(lambda _: "There is an effusion on the left.")
    if was_cut_off:
        # No trial ends before the judge has read its replies.
        monkeypatch.setattr(runner, "cycle", lambda roles: interrupted(roles[0]))
    with pytest.raises(KeyboardInterrupt) if was_cut_off else nullcontext():
        run_audit(vault, model, probes=("history",), profile=DEPLOYED)

    def stored(words):
        requests = vault.database.rows("SELECT request FROM exchanges")
        return sum(words in row["request"] for row in requests)

    # Each indication is in its own study's plain request, and in the other patient's misled one.
    assert (stored("Cough"), stored("Fever")) == (2, 2)
    [lender] = (item.case for item in vault.cohorts.load("chest").items if item.gold == "yes")
    vault.erasures.erase(Scope([lender.patient]))
    assert (stored("Cough"), stored("Fever")) == (0, 0 if was_cut_off else 1)


def test_a_run_of_all_probes_is_scored_again_without_a_newer_one(whole, vault, monkeypatch):
    known = registry.probes()
    with monkeypatch.context() as patch:
        patch.delitem(known, "mirror")
        first = run_audit(vault, Scripted(lambda _: "Yes."), probes=(), samples={"default": 1})
    again = rescore(vault, first.run, plan=replace(first.run.spec.plan, amendment="A check."))
    assert "takes a new audit" in again.run.spec.not_assessed["mirror"]
    assert (again.requests["computed"], again.requests["errors"]) == (0, 0)
