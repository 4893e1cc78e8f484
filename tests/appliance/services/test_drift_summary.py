"""Drift between real runs, from the headers, pixels and replies in a vault."""

import pytest

import drafted_ward
from exports import Site, film
from overread.analysis.monitoring.drift.comparing import compare_drift
from overread.analysis.monitoring.drift.identity import facts_of, model_identity
from overread.analysis.monitoring.drift.summary import DriftSummary
from overread.core.model_info import DraftsInfo
from overread.core.plan import Plan
from overread.core.profile import Profile
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.services.monitoring.drift import drift_summary
from overread.services.monitoring.unlabelled import with_unlabelled_answers
from overread.vault.erasure_scope import Scope
from support import Scripted, as_local, run_plan, served, start_run


def month(folders, vault, scratch, name, *, labels=True, **header):
    """Ingest 26 studies of 24 patients."""
    (scratch / name).mkdir()
    site, rows = Site(folders, vault, scratch / name), ["AccessionNumber,effusion"]
    for n in range(26):
        about = {"PatientID": f"{name}{n % 24}", "PatientSex": "FM"[n % 2], **header}
        film(site.export / f"{n}.dcm", AccessionNumber=f"{name}{n:04}", **about)
        rows.append(f"{name}{n:04},{n % 2}")
    site("\n".join(rows) if labels else None, cohort=name)


def audit(vault, cohort, says="no", probe="factuality", **plan):
    model = Scripted(lambda request: says)
    return run_plan(vault, Plan(probes=(probe,), **plan), model.handle, cohort=cohort).run


def states(drift):
    return {check.kind: check.state for check in drift.checks}


def test_a_new_scanner_and_more_positives_show_and_outlast_erasure(folders, vault, tmp_path):
    month(folders, vault, tmp_path, "may", Manufacturer="Acme", StationName="ROOM1")
    new = {"Manufacturer": "Newco", "ManufacturerModelName": "X 2", "StationName": "ROOM9"}
    month(folders, vault, tmp_path, "june", **new)
    first, second = audit(vault, "may"), audit(vault, "june", "yes")
    baseline, stored = drift_summary(vault, first), drift_summary(vault, second).as_text()

    drift = compare_drift(baseline, DriftSummary.model_validate_json(stored))
    scanner, station, answers = drift.warnings
    assert scanner.endswith("the baseline did not have: Newco X 2 (24 patients).")
    assert "station" in station
    assert "ROOM9" not in stored
    assert "effusion went from 0% in the baseline to 100%" in answers
    assert [states(drift)[kind] for kind in ("case_mix", "images", "model")] == ["none_found"] * 3

    vault.erasures.erase(Scope(cohort="june"))
    late = compare_drift(baseline, drift_summary(vault, second))
    assert list(states(late).values()) == [*["not_compared"] * 4, "none_found"]
    assert "r-0002 were erased" in late.checks[0].notes[0]


def test_a_period_with_no_labels_has_drift(folders, vault, tmp_path):
    month(folders, vault, tmp_path, "may", ViewPosition="PA")
    month(folders, vault, tmp_path, "june", labels=False, ViewPosition="AP", PatientSex="M")
    drift = compare_drift(*(drift_summary(vault, audit(vault, each)) for each in ("may", "june")))
    assert drift.warnings == [
        "The share of men went from 50% in the baseline to 100%.",
        "The share of patients with the view AP went from 0% in the baseline to 100%.",
    ]
    assert drift_summary(vault, audit(vault, "may", limit=20)).is_enriched


@pytest.mark.parametrize(
    ("probe", "no", "yes"),
    [
        ("factuality", "no", "Yes, there is a pleural effusion."),
        ("drafting", drafted_ward.NORMAL, "Small right pleural effusion."),
    ],
)
def test_the_model_is_asked_about_unlabelled_studies(folders, vault, tmp_path, probe, no, yes):
    month(folders, vault, tmp_path, "may")
    month(folders, vault, tmp_path, "june", labels=False)
    first, run = audit(vault, "may", no, probe), audit(vault, "june", no, probe)
    baseline, period = drift_summary(vault, first), drift_summary(vault, run)
    assert "have an answer in this period" in compare_drift(baseline, period).checks[3].notes[0]

    model = Scripted(lambda request: yes)
    period = with_unlabelled_answers(vault, run, baseline, period, model.handle, RULES_ONLY)
    [warning] = compare_drift(baseline, period).warnings
    assert "effusion went from 0% in the baseline to 100%" in warning
    assert with_unlabelled_answers(vault, run, baseline, period, model.handle, RULES_ONLY) == period
    assert (len(model.calls), model.events) == (24, ["load scripted", "close scripted"])


def test_drafts_that_state_a_finding_more_often_warn(folders, vault, tmp_path):
    drafted_ward.build(folders, vault, tmp_path, [drafted_ward.NORMAL] * 12, labels=False)
    wrong = {drafted_ward.NORMAL: "Small right pleural effusion."}
    runs = (drafted_ward.draft(vault, each, str(len(each))).run for each in ({}, wrong))
    answers = compare_drift(*(drift_summary(vault, run) for run in runs)).checks[3]
    assert [shift.text for shift in answers.shifts] == [
        f"The share of drafts that state {name} went from 0% in the baseline to 100%."
        for name in ("any finding", "pleural effusion")
    ]


def local(name="one", **changes):
    return as_local(Scripted(str, name), **changes).handle.info


def server(model="m", port=1, **declared):
    return served("alias", f"http://localhost:{port}", declared={"model": model, **declared})


DRAFTS = DraftsInfo(
    **dict.fromkeys(("name", "identity", "artifact"), "sheet"),
    **dict.fromkeys(("matched", "cases_without_report", "unmatched_rows"), 0),
    runtime="reports",
    choice={"reports": ""},
)


def test_each_change_of_model_is_named(vault, chest):
    spec = start_run(vault, Plan(probes=("factuality",)), Scripted(str).handle).spec

    def compared(first, second, profile=None):
        later = spec.replace(model=second, plan=Plan(profile=profile))
        return model_identity(facts_of(spec.replace(model=first)), facts_of(later)).decided()

    def changed(*models):
        return [shift.subject for shift in compared(*models).shifts]

    assert changed(local(), local().replace(name="renamed")) == []
    assert changed(local(), local("two")) == ["weights"]
    assert changed(local(), local(precision="int8", runtime="tensorrt")) == ["runtime", "precision"]
    assert changed(local(), local(identity="newer libraries")) == ["build"]
    assert changed(local(), local(), Profile(system_prompt="Be brief.")) == ["profile"]
    assert changed(server(), server(port=2).replace(identity="another sitting")) == []
    assert changed(server(), server("n")) == ["served model"]
    assert changed(*(server(system_fingerprint=f) for f in "ab")) == ["server's fingerprint"]
    assert changed(local(), server()) == changed(local(), DRAFTS) == ["model"]
    assert compared(DRAFTS, DRAFTS).state == "not_compared"
