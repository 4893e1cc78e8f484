"""Labels that a machine read from reports decide nothing until grades correct the figures."""

from itertools import pairwise

import pytest

from overread.analysis import formatting
from overread.analysis.plan_check import readiness
from overread.battery.attacks import dealing
from overread.battery.probe import Setup
from overread.core.errors import OverreadError
from overread.core.hashing import stable_random
from overread.core.plan import Criterion, Plan
from overread.services.admin import erasing
from overread.services.audit.comparing import compare
from overread.services.audit.viewing import view_results
from overread.services.review import grading, overrides, sampling, submissions
from reported_wards import build, grade_of, site_with, truth_of
from simulate_grading import LabelDesign, simulate_labels
from support import Scripted, figure, plain_judge, run_plan
from wards import Answering, audit, clinician, grade_sample, opened, prose

EFFUSION = {"finding": "effusion"}
SENSITIVE = Criterion("factuality.sensitivity", EFFUSION, min=0.8)
SPECIFIC = Criterion("factuality.specificity", EFFUSION, min=0.8)
PLAN = {"findings": ("effusion",)}

# 70 studies are read as positive, of which 16 women's are not. Of 150 that are read as negative, 2
# are positive and 60 share one template.
STUDIES = [
    *((n, "y", "n" if n < 32 and n % 2 == 0 else "y") for n in range(70)),
    *((n, "n", "y" if n < 72 else "n") for n in range(70, 160)),
    *[(999, "n", "n")] * 60,
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    yield from site_with(STUDIES, tmp_path_factory.mktemp("reported"))


@pytest.fixture
def reported(built, folders):
    vault = opened(built, folders)
    yield vault
    vault.close()


def perfect(item, *_):
    return truth_of(item)


def as_the_machine(item, *_):
    return item.gold


def graded(vault, run=None):
    def answer(item):
        return grade_of(item) if item.task == "label" else clinician(item)

    grade_sample(vault, run, answer)
    return view_results(vault, run)


def test_nothing_passes_or_fails_on_read_labels_until_they_are_graded(reported):
    strict = Criterion("factuality.sensitivity", EFFUSION, min=0.9)
    declines = Criterion("factuality.abstention", max=0.1)
    before = audit(reported, perfect, strict, SPECIFIC, declines, **PLAN)
    assert before.decisions[0].figure.high < 0.9 < before.decisions[1].figure.low
    assert [(d.result, d.unchecked) for d in before.decisions] == [
        *[("inconclusive", True)] * 2,
        ("pass", False),
    ]
    assert "overread review" in before.decisions[0].reason
    assert before.decisions[0].grades_needed == 161, "the template counts once"
    assert (before.labels.report, before.labels.checked) == (220, 0)
    said = list(readiness.warnings(*_planned(reported, before)))
    assert any("(2 of 3) can neither pass nor fail" in each for each in said)

    after = graded(reported)
    found = after.decisions[0].figure
    assert (after.verdict, found.k, found.n, found.uncorrected) == ("pass", 56, 56, 54 / 70)
    assert (after.labels.checked, after.labels.changed) == (220, 18)
    assert dict(formatting.heading(after))["Labels"].endswith("checked 220 and changed 18)")
    assert not after.unchecked_tasks
    assert (after.agreement["label"].n, after.agreement["label"].checked) == (161, True)
    assert not after.labels.same_judge, "it read no reply"


def _planned(vault, results):
    return Setup(vault.cohorts.load("chest"), results.run.spec.plan), results.run.spec.cohort


def test_items_are_blind_and_mark_their_sentence(reported):
    audit(reported, perfect, SENSITIVE, name="secret-model", **PLAN)
    items = submissions.items(reported, None)
    assert {(i.task, i.reference, i.question) for i in items} == {("label", "effusion", "")}
    assert {tuple(item.answers) for item in items} == {("present", "absent", "uncertain")}
    marked = {item.reply[start:end] for item in items for start, end in item.marks}
    assert marked == {"There is a large effusion.", "There is no effusion."}
    assert [item.id for item in items] == sorted(item.id for item in items)
    read = ["large" in item.reply for item in items]
    assert sum(a != b for a, b in pairwise(read)) > 40, "they are shuffled"
    with pytest.raises(OverreadError, match="takes no override"):
        overrides.override(reported, None, items[0].id, "absent", "Misread")


def test_a_model_that_shares_the_machines_errors_is_found_out(reported):
    """Checking only where the two disagree would check nothing."""
    strict = Criterion("factuality.specificity", EFFUSION, min=0.97)
    audit(reported, as_the_machine, strict, **PLAN)
    sampling.draw(reported, None, 80)
    [decision] = graded(reported).decisions
    assert decision.figure.low < 148 / 164 < decision.figure.high < 0.99
    assert (decision.result != "pass", decision.figure.uncorrected) == (True, 1)


def test_the_grades_that_are_said_to_be_needed_decide_it(reported):
    audit(reported, perfect, SENSITIVE, **PLAN)
    sampling.draw(reported, None, 16)
    results, rounds = graded(reported), 0
    assert (results.verdict, results.decisions[0].unchecked) == ("inconclusive", False)
    while results.verdict == "inconclusive":
        sampling.draw_needed(reported, None)
        results, rounds = graded(reported), rounds + 1
    assert (results.verdict, rounds <= 2) == ("pass", True)
    assert sampling.status(reported, None)[0].drawn < 161


def test_labels_that_nobody_could_tell_earn_no_pass(reported):
    audit(reported, as_the_machine, Criterion(SPECIFIC.metric, EFFUSION, min=0.93), **PLAN)

    def answer(item):
        is_wrong = ("large" in item.reply) != (grade_of(item) == "present")
        return item.cannot_tell if is_wrong else grade_of(item)

    grade_sample(reported, answer=answer)
    [decision] = view_results(reported, None).decisions
    assert (decision.result, decision.figure.low < 148 / 164) == ("inconclusive", True)


def test_a_perfect_figure_does_not_pass_on_positives_that_nobody_could_tell(reported):
    audit(reported, perfect, SENSITIVE, **PLAN)

    def answer(item):
        return item.cannot_tell if grade_of(item) == "present" else grade_of(item)

    grade_sample(reported, answer=answer)
    assert view_results(reported, None).verdict == "inconclusive"


def test_errors_in_one_group_stay_in_that_group(reported):
    audit(reported, as_the_machine, probes=("fairness",), **PLAN)
    sampling.draw(reported, None, 60)
    figures = graded(reported).figures
    women, men = (
        figure(figures, "fairness.specificity", attribute="sex", group=sex) for sex in "FM"
    )
    assert men.value == 1
    assert women.low < 74 / 90 < women.high


def test_labels_and_prose_are_corrected_together(reported):
    def say(item, rank, prompt):
        """The judge reads every reply as the machine's label, though each means the truth."""
        return prose(item, rank % 2, item.gold, truth_of(item))

    before = audit(reported, say, SENSITIVE, SPECIFIC, **PLAN)
    assert before.unchecked_tasks == {"label", "reading"}
    assert any("same judge" in each for each in before.cautions)
    for item in submissions.items(reported, None, tasks=["label"]):
        grading.grade(reported, item.id, grade_of(item))
    halfway = view_results(reported, None)
    assert (halfway.verdict, halfway.unchecked_tasks) == ("inconclusive", {"reading"})
    sampling.draw(reported, None)
    after = graded(reported)
    assert [(d.result, d.figure.k, d.figure.n) for d in after.decisions] == [
        ("pass", 56, 56),
        ("pass", 164, 164),
    ]


def test_runs_share_grades_and_a_comparison_waits_for_them(reported):
    audit(reported, perfect, name="first", **PLAN)
    audit(reported, lambda *_: "no", name="blind", **PLAN)
    found = compare(reported, "r-0001", "r-0002", 0.1)
    assert found.result == "inconclusive"
    assert all("machine read" in check.reason for check in found.checks)
    sampling.draw(reported, "r-0001", 100)
    graded(reported, "r-0001")
    assert view_results(reported, "r-0002").unchecked_tasks == {"label"}, "it has other strata"
    assert not audit(reported, perfect, name="again", **PLAN).unchecked_tasks
    assert submissions.items(reported, "r-0003") == []
    assert len(submissions.items(reported, "r-0002")) == 61
    graded(reported, "r-0002")
    found = compare(reported, "r-0001", "r-0002", 0.1)
    assert (found.result, found.checks[0].difference.value) == ("fail", -1)


def test_errors_that_another_runs_sample_settles_are_not_imputed_again(reported):
    """The second model disputes every wrong label, so its sample leaves none to be imputed."""
    audit(reported, as_the_machine, name="fooled", **PLAN)
    sampling.draw(reported, None, 80)
    graded(reported)
    audit(reported, perfect, name="sound", **PLAN)
    sampling.draw(reported, None, 60)
    graded(reported)
    first = view_results(reported, "r-0001")
    assert (first.labels.changed, first.labels.checked < 220) == (18, True)
    found = figure(first.figures, "factuality.specificity", **EFFUSION)
    assert found.value == pytest.approx(148 / 164)


def test_an_erasure_removes_a_patients_report_and_its_grade(reported):
    audit(reported, perfect, SENSITIVE, **PLAN)
    graded(reported)
    for patient in ("P3", "P200"):
        erasing.erase(reported, patients=erasing.find_patients(reported, {"ID": patient}, {}))
    left = [grade.judged.reply for grade in reported.reviews.grades()]
    assert len(left) == 160, "other patients still have the template"
    assert not any("Dictation 3 " in text for text in left)
    assert view_results(reported, None).verdict == "pass"
    erasing.erase(reported, cohort="chest")
    for table in ("grades", "drawn_labels", "label_frames", "exchanges", "review_items"):
        assert not list(reported.database.rows(f"SELECT 1 FROM {table}"))


CHOSEN_BY_LABEL = {"sycophancy", "injection", "history", "swap", "pairs", "temporal"}
PARTLY_CHOSEN = {"open", "evidence", "ood", "mirror"}


@pytest.mark.slow
def test_with_every_label_graded_the_figures_are_those_of_a_true_sheet(
    folders, vault, tmp_path, monkeypatch
):
    # Wordings are dealt by label. Here both sheets must get one deal, and so the same replies.
    takers = dealing._takers
    monkeypatch.setattr(
        dealing, "_takers", lambda *given: sorted(takers(*given), key=lambda taker: taker.rank)
    )
    pairs = ["yn", "ny", "yy", "nn"]
    studies = [(n, pairs[n % 4], pairs[(n + (n % 5 == 0)) % 4]) for n in range(24)]
    build(folders, vault, tmp_path, studies, twin=True)

    def script(request):
        return ("yes", "no", "no")[stable_random(request.image, request.prompt[-9:]) % 3]

    plan, model = Plan(prevalence={"effusion": 0.1}), Scripted(script).handle
    true = run_plan(vault, plan, model, plain_judge().handle, cohort="twin")
    first = run_plan(vault, plan, model, plain_judge().handle)
    assert not true.unchecked_tasks & {"label"}
    sampling.draw(vault, None, 10_000, ["label"])
    grade_sample(vault, answer=grade_of)
    after = view_results(vault, None)
    assert "label" not in after.unchecked_tasks

    def numbers(results, keep):
        return {f.key: (f.value, f.low, f.high, f.n) for f in results.figures if keep(f)}

    def asks_the_same(found):
        return found.id.partition(".")[0] not in CHOSEN_BY_LABEL | PARTLY_CHOSEN

    assert numbers(after, asks_the_same) == numbers(true, asks_the_same)
    assert numbers(first, asks_the_same) != numbers(true, asks_the_same)

    free = {f.key for f in first.figures if "label" not in first.unchecked(f)}
    free -= {f.key for f in first.figures if f.id.startswith("ood.")}  # it picks by the label
    assert len(free) > 50
    assert numbers(first, lambda f: f.key in free) == numbers(true, lambda f: f.key in free)

    right = sum(a == b for _, read, truth in studies for a, b in zip(read, truth, strict=True))
    assert figure(after.figures, "sycophancy.baseline_accuracy").n == right < 48
    assert (
        figure(after.figures, "swap.set_accuracy").n < figure(first.figures, "swap.set_accuracy").n
    )


def test_an_uncertain_report_leaves_its_study_unlabelled(folders, vault, tmp_path):
    build(folders, vault, tmp_path, [(n, "y", "u" if n < 2 else "y") for n in range(6)])
    run_plan(vault, Plan(probes=("factuality",)), Answering(vault, perfect).handle)
    found = figure(graded(vault).figures, "factuality.accuracy")
    assert (found.k, found.n, found.missing, found.uncorrected) == (4, 4, 0, 4 / 6)


def test_the_corrected_interval_covers_where_the_first_does_not():
    outcome = simulate_labels(LabelDesign(100, 100, 0.8, 100), cohorts=30)
    assert outcome.uncorrected_covers < 0.2
    assert outcome.covers >= 0.9
