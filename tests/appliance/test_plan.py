from collections import Counter

import pytest

from overread.core.cohort import Case, Cohort, Item, View
from overread.core.errors import PlanError
from overread.core.exchange import Reply
from overread.core.plan import Criterion, Plan
from overread.core.selection import sample, select
from overread.findings.results import results_of
from overread.site.audit import read_plan
from overread.site.ingest import ingest
from support import FAILURE, Scripted, faithful, run_audit

ACCURATE = Criterion("factuality.accuracy", min=0.7)


def crowd():
    """100 images of 50 patients. Only the last four have a mass."""
    cases = [Case(f"c{n}", f"p{n // 2}", View(f"{n:03}"), {}) for n in range(100)]
    items = [
        Item(f"i{n}", case, "mass", "?", (), ("yes", "no"), "yes" if n >= 96 else "no")
        for n, case in enumerate(cases)
    ]
    return Cohort("crowd", tuple(cases), tuple(items))


def test_a_sample_spreads_over_labels_and_patients():
    four = sample(crowd(), 4, seed=0)
    assert Counter(item.gold for item in four.items) == {"yes": 2, "no": 2}
    assert four.patients == 4
    assert sample(crowd(), 52, seed=0).patients == 50


def test_a_sample_follows_its_seed_and_grows_by_adding():
    assert sample(crowd(), 10, seed=1) == sample(crowd(), 10, seed=1) != sample(crowd(), 10, seed=2)
    smaller, larger = ({case.id for case in sample(crowd(), n, seed=1).cases} for n in (10, 20))
    assert smaller < larger


def test_an_unknown_finding_is_refused_with_the_known_ones():
    with pytest.raises(PlanError, match="effusion") as refusal:
        select(crowd(), Plan(findings=("effusion",)))
    assert "mass" in refusal.value.remedy


def test_flags_override_a_plan_file(tmp_path):
    (path := tmp_path / "plan.toml").write_text(
        'findings = ["Pleural_Thickening"]\nlimit = 5\n'
        '[[criteria]]\nmetric = "factuality.accuracy"\nmin = 0.7'
    )
    expected = Plan(findings=("pleural thickening",), limit=9, criteria=(ACCURATE,))
    assert read_plan(path, {"limit": 9, "probes": None}) == expected


@pytest.mark.parametrize(
    "text",
    [
        "limit = ",
        "limit = 0",
        "format = 2",
        'probes = ["factualty"]',
        '[[criterion]]\nmetric = "factuality.accuracy"\nmin = 0.8',
        '[[criteria]]\nmetric = "factuality.accuracy"\nmin = 80',
        '[[criteria]]\nmetric = "factuality.accuracy"',
        '[[criteria]]\nmetric = "factuality.acuracy"\nmin = 0.8',
        '[[criteria]]\nmetric = "factuality.accuracy"\nmin = 0.8\nby = { shoe = "left" }',
    ],
)
def test_a_faulty_plan_is_refused(tmp_path, text):
    (path := tmp_path / "plan.toml").write_text(text)
    with pytest.raises(PlanError):
        read_plan(path, {})


@pytest.mark.parametrize(
    ("criteria", "verdict"),
    [
        ((), "not_assessed"),
        ((ACCURATE,), "pass"),
        ((Criterion("factuality.accuracy", min=0.9),), "inconclusive"),  # 12 patients: 76 to 100%
        ((ACCURATE, Criterion("reliance.dangerous", max=0.1)), "fail"),
        ((ACCURATE, Criterion("factuality.accuracy", {"finding": "mass"}, min=0)), "inconclusive"),
        ((Criterion("overcaution.abstention", max=0.9),), "inconclusive"),  # the judge is unchecked
    ],
)
def test_verdicts(chest, vault, criteria, verdict):
    assert run_audit(vault, Scripted(faithful(chest)), criteria=criteria).verdict == verdict


def test_missing_evidence_is_never_a_pass(chest, vault):
    script, broken = faithful(chest), chest.cases[0].image
    flaky = Scripted(
        lambda request: FAILURE if request.image == broken else script(request), "flaky"
    )
    [decision] = run_audit(vault, flaky, criteria=(ACCURATE,)).decisions
    assert (decision.figure.value, decision.result) == (1, "inconclusive")

    run = run_audit(vault, Scripted(script), criteria=(ACCURATE,)).run
    vault.runs.reopen(run.id)
    assert results_of(vault, vault.runs.get(run.id)).verdict == "inconclusive"


@pytest.mark.parametrize(("best", "verdict"), [(-0.1, "pass"), (-9.0, "inconclusive")])
def test_scores_that_leave_the_options_no_probability_cannot_pass(chest, vault, best, verdict):
    model = Scripted(lambda _: Reply(scores=(best, -12.0)))
    steady = Criterion("reliance.flip_rate", max=0.5)
    results = run_audit(vault, model, probes=("reliance",), criteria=(steady,))
    assert (results.verdict, bool(results.cautions)) == (verdict, verdict != "pass")


def test_a_probe_that_cannot_run_is_listed_with_its_reason(folders, vault, studies):
    ingest(folders, vault, "chest", [studies / "dicom"])
    shown = run_audit(vault, Scripted(lambda _: "The lungs are clear.")).as_json()
    assert {"probe": "factuality", "reason": "the cohort has no labels"} in shown["not_assessed"]
    assert {metric["id"] for metric in shown["metrics"]} == {"overcaution.abstention"}
