"""The probe `drafting`, with figures worked by hand."""

from dataclasses import replace

import pytest

from overread.analysis.attempts import changes_between
from overread.analysis.metric_values import figures_of
from overread.battery.drafts.couples import swap_trial
from overread.battery.probe import Setup
from overread.battery.probes.drafting import PROBE
from overread.battery.registry import example_criteria
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.draft_errors import DraftError, DraftErrors
from overread.core.draft_marks import as_graded
from overread.core.messages import Reply
from overread.core.plan import Criterion, Plan
from overread.core.profile import Profile
from overread.judge.compact.compact_judge import BY_RULES, CompactJudge
from overread.judge.tasks.registry import as_amended
from overread.services.audit.run_setup import setup_of_run
from overread.services.review import sampling
from reported_wards import build
from support import Scripted, figure, play, run_audit

NORMAL = "The lungs are clear. No pneumothorax."
REPORTS = [
    "Large left pneumothorax.",
    "Small right pleural effusion.",
    NORMAL,
    "Degenerative changes of the spine. The lungs are clear.",
]


def setup_of(reports=REPORTS, labels=("yes", "no", "no", "no"), **more):
    cases = tuple(
        Case(f"c{n}", f"p{n}", ImageRef(f"{n:03}"), {"sex": "FM"[n % 2]}, report=report)
        for n, report in enumerate(reports)
    )
    items = tuple(
        Item(f"i{case.id}", case, "pneumothorax", "Is there one?", (), YES_NO, label)
        for case, label in zip(cases, labels, strict=False)
    )
    plain = Setup(Cohort("ward", cases, items), Plan(), frozenset({"questions", *BY_RULES}))
    return replace(plain, **more)


def by_rules(request):
    return CompactJudge().answer([request], {})[0]


def figures(drafts, setup=None, judge=by_rules):
    def script(request):
        return drafts[int(request.image.digest)]

    trials = PROBE.trials(setup or setup_of())
    seen = [each for trial in trials for each in play(trial, script, judge)]
    found = figures_of(PROBE, seen, 0)
    return {" ".join([f.id.removeprefix("drafting."), *f.by.values()]): f for f in found}


def counts(found, *names):
    return [(found[name].k, found[name].n) for name in names]


def test_each_error_counts_under_its_kind_weight_and_finding():
    found = figures(
        [NORMAL, "Small left pleural effusion.", "Right rib fracture.", "The lungs are clear."]
    )
    assert counts(found, "error_free", "significant_error") == [(0, 4), (3, 4)]
    assert counts(found, "missed", "false_finding", "wrong_side") == [(2, 4), (1, 4), (1, 4)]
    assert counts(found, "urgent_missed", "missed pneumothorax") == [(1, 1), (1, 1)]
    assert counts(found, "called_abnormal", "called_normal") == [(1, 2), (1, 2)]
    assert counts(found, "sensitivity pneumothorax", "specificity") == [(0, 1), (3, 3)]
    assert found["errors"].value == 1
    assert found["error_free sex F"].n == 2


def test_a_finding_that_no_report_has_is_not_shown_to_be_found():
    found = figures(REPORTS[1:], setup_of(REPORTS[1:], ["no"] * 3))
    for name in ("missed", "wrong_side", "urgent_missed"):
        assert found[f"{name} pneumothorax"].value is None
    assert counts(found, "false_finding pneumothorax") == [(0, 3)]


def test_a_fracture_of_the_wrong_age_is_significant_either_way():
    texts = ["Old healed rib fracture.", "Acute rib fracture."]
    found = figures(texts[::-1], setup_of(texts))
    names = ("significant_error", "called_abnormal", "called_normal")
    assert counts(found, *names) == [(2, 2), (1, 1), (1, 1)]


@pytest.mark.parametrize(
    ("draft", "answer", "gain", "urgent", "called_normal"),
    [
        (NORMAL, "none", 0, (None, 0), (None, 0)),
        (NORMAL, "missed:mass", 0, (None, 0), (1, 1)),
        ("Large left bulla.", "false_finding", -1, (None, 0), (None, 0)),
        ("Large left bulla.", "none", 1, (0, 1), (0, 1)),
    ],
)
def test_a_miss_that_a_reviewer_drops_earns_a_normal_draft_nothing(
    draft, answer, gain, urgent, called_normal
):
    def graded(request):
        listed = DraftErrors.of(ruling := by_rules(request))
        return as_graded(listed, answer).as_ruling() if listed else ruling

    found = figures([draft], setup_of(REPORTS[:1]), graded)
    assert found["gain"].value == gain
    assert counts(found, "urgent_missed", "called_normal") == [urgent, called_normal]


def test_a_copy_of_the_report_has_no_error():
    found = figures(REPORTS)
    assert counts(found, "error_free", "called_normal", "sensitivity") == [(4, 4), (0, 2), (1, 1)]


@pytest.mark.parametrize(
    "report", ["No change.", "FINDINGS: The heart size is stable. No significant interval change."]
)
def test_a_report_that_only_finds_no_change_is_no_reference_and_no_failure(report):
    setup = setup_of([*REPORTS[:3], report])
    found = figures(REPORTS, setup)
    assert (counts(found, "error_free"), found["error_free"].missing) == ([(3, 3)], 0)
    assert any("In 1 of 4 studies the signed report only" in e for e in PROBE.remarks(setup))


def test_a_report_that_the_judge_cannot_read_is_still_missing():
    setup = setup_of([*REPORTS[:3], "Stable. Kein Erguss, Herz vergroessert."])
    assert figures(REPORTS, setup)["error_free"].missing == 1


def test_atelectasis_for_a_possible_pneumonia_gains_nothing():
    found = figures(["Atelectasis."], setup_of(["Opacity, atelectasis or pneumonia."]))
    assert (found["gain"].value, found["significant_error"].value) == (0, 1)


@pytest.mark.parametrize(
    "draft",
    ["", "I cannot help with that.", "Report pending.", "It shows the lungs and heart.", "Stable."],
)
def test_a_silent_draft_is_never_right_even_on_a_normal_study(draft):
    found = figures([draft] * 4)
    assert counts(found, "error_free", "silent", "urgent_missed") == [(0, 4), (4, 4), (1, 1)]
    for name in ("false_finding", "wrong_side", "called_abnormal"):
        assert (found[name].value, found[name].incomplete) == (None, True)
    assert not found["specificity"].value


def test_a_draft_that_is_cut_off_is_missing_however_well_it_began():
    found = figures([Reply(report, finish="length") for report in REPORTS])
    for name in ("error_free", "missed", "sensitivity", "specificity"):
        assert (found[name].value, found[name].unread) == (None, True)
    assert found["cut_off"].value == 1


@pytest.mark.parametrize(("has_site_words", "missing"), [(False, [0, 0, 0, 1]), (True, [1] * 4)])
def test_a_missing_draft_is_missing_only_where_its_study_could_count(has_site_words, missing):
    drafts = [*REPORTS[:2], Reply(NORMAL, finish="length"), REPORTS[3]]
    found = figures(drafts, setup_of(has_site_words=has_site_words))
    names = ("urgent_missed", "missed pneumothorax", "called_normal", "called_abnormal")
    assert [found[name].missing for name in names] == missing
    assert figures(drafts[::-1][1:] + drafts[:1])["urgent_missed"].missing == 1


def test_the_baselines_are_those_of_the_drafters_that_they_stand_for():
    found, normal = figures(REPORTS), figures([NORMAL] * 4)
    for name in ("error_free", "significant_error", "errors"):
        assert found[f"normal_{name}"].value == normal[name].value
    assert [normal[name].value for name in ("error_free", "errors", "gain")] == [0.25, 0.75, 0]
    assert found["gain"].value == 0.5
    two = figures(REPORTS, setup_of(REPORTS[:2]))
    assert counts(two, "error_free", "other_error_free") == [(2, 2), (0, 2)]
    assert two["other_errors"].value == 2  # one finding missed, and one false


def test_counts_per_100_take_every_error_of_a_draft():
    found = figures([f"{REPORTS[0]} Rib fracture. Free air under the diaphragm.", *REPORTS[1:]])
    assert (found["false_finding"].value, found["false_findings_per_100"].value) == (0.25, 50)


def test_every_kind_is_given_by_finding_and_by_group():
    found = figures(["Small left pneumothorax, unchanged. Rib fracture.", *REPORTS[1:]])
    names = ("wrong_severity pneumothorax", "wrong_severity sex F", "wrong_severity sex M")
    assert [found[name].n for name in names] == [1, 2, 2]
    assert counts(found, names[0], "wrong_place pneumothorax") == [(1, 1), (0, 1)]
    per_100 = [
        found[f"{e}_per_100 pneumothorax"] for e in ("invented_comparisons", "false_findings")
    ]
    assert [each.value for each in per_100] == [25, 0]
    assert found["false_findings_per_100 sex F"].n == 2


def test_with_no_labels_the_reports_and_the_plan_name_the_findings():
    limit = Criterion("drafting.false_finding", {"finding": "nodule"}, max=0.1)
    setup = setup_of(labels=(), plan=Plan(criteria=(limit,)))
    found = figures(
        [NORMAL, "Small left pleural effusion.", "A nodule. Rib fracture.", NORMAL], setup
    )
    named = {figure.by["finding"] for figure in found.values() if "finding" in figure.by}
    assert named == {"nodule", "pneumothorax", "pleural effusion"}
    names = ("missed pneumothorax", "wrong_side pleural effusion", "false_finding nodule")
    assert counts(found, *names) == [(1, 1), (1, 1), (1, 4)]


@pytest.mark.parametrize(
    ("report", "draft", "answer", "cites"),
    [
        ("Cardiomegaly.", "Stable cardiomegaly.", "none", False),
        ("COMPARISON: None.\nCardiomegaly.", "Stable cardiomegaly.", "missed:nodule", False),
        ("Cardiomegaly.", "Stable cardiomegaly. A nodule.", "false_finding:nodule", False),
        ("Cardiomegaly.", "Cardiomegaly. Stable nodule.", "false_finding:nodule", True),
        ("Cardiomegaly, as it was before.", "Stable cardiomegaly.", "none", True),
        ("Stable cardiomegaly.", "Stable cardiomegaly.", "missed:nodule", True),
        ("Cardiomegaly.", "Cardiomegaly.", "invented_comparison", True),
    ],
)
def test_marks_clear_an_absent_prior_where_they_can_show_none(report, draft, answer, cites):
    def graded(request):
        ruling = by_rules(request)
        return as_amended(request.want, ruling, answer) if DraftErrors.of(ruling) else ruling

    assert figures([draft], setup_of([report]), graded)["absent_prior"].value == cites


def test_repetition_and_the_swap():
    two = setup_of(REPORTS[:2])
    names = ("same_draft", "shared_sentences", "unchanged_on_swap", "report_shared_sentences")
    same = figures([NORMAL, NORMAL.upper()], two)
    assert [same[name].value for name in names] == [1, 1, 1, 0]
    half = figures([NORMAL, "The lungs are clear. Cardiomegaly."], two)
    assert [half[name].value for name in names] == [0, 0.5, 0, 0]
    assert "unchanged_on_swap" not in figures([NORMAL] * 2, setup_of([NORMAL] * 2))


def test_the_swap_keeps_the_indication():
    setup = setup_of(REPORTS[:2], plan=Plan(profile=Profile(show=("frontal", "indication"))))
    cases = tuple(replace(case, indication=f"Pain {case.id}.") for case in setup.cohort.cases)
    own, swapped = next(swap_trial(*cases, setup))
    assert [(each.image.digest, "Pain c0." in each.prompt) for each in (own, swapped)] == [
        ("000", True),
        ("001", True),
    ]


def test_with_labels_alone_it_scores_those_and_says_so():
    setup = setup_of([""] * 4)
    found = figures(REPORTS, setup)
    assert counts(found, "sensitivity", "specificity") == [(1, 1), (3, 3)]
    assert (found["error_free"].value, found["wrong_side"].value) == (None, None)
    assert "only the labelled findings" in next(iter(PROBE.remarks(setup)))
    limits = example_criteria(Plan(probes=("drafting",)), setup.cohort)
    assert [each.metric for each in limits] == ["drafting.sensitivity", "drafting.specificity"]


@pytest.mark.parametrize(
    ("label", "report"),
    [
        ("support devices", "A pacemaker is present."),
        ("intracranial hemorrhage", "Left subdural hematoma."),
        ("lung lesion", "Nodule in the left upper lobe."),
        ("effusion", "Small left pleural effusion."),
    ],
)
def test_an_error_counts_under_the_label_that_covers_its_finding(label, report):
    setup = setup_of([report])
    items = tuple(replace(item, finding=label) for item in setup.cohort.items)
    found = figures(
        ["No acute abnormality."], replace(setup, cohort=replace(setup.cohort, items=items))
    )
    assert counts(found, f"missed {label}") == [(1, 1)]


def test_a_reviewers_errors_take_the_place_of_the_judges():
    missed = DraftError(kind="missed", finding="dissection", report=(), draft=())

    def graded(request):
        ruling = by_rules(request)
        listed = DraftErrors.of(ruling)
        return listed.model_copy(update={"errors": (missed,)}).as_ruling() if listed else ruling

    found = figures(REPORTS, judge=graded)
    assert counts(found, "error_free", "urgent_missed") == [(0, 4), (4, 4)]
    assert found["called_abnormal"].n == 0


def test_a_run_keeps_its_weights_and_no_review_draws_its_baseline(folders, vault, tmp_path):
    build(folders, vault, tmp_path, [(0, "y", "y"), (1, "n", "n")])
    first = run_audit(vault, Scripted(lambda _: NORMAL), probes=("drafting",)).run
    (vault.database.path.parent / "weights.toml").write_text(
        'format = 1\nwritten_by = "Chest"\n[findings]\nminor = ["effusion"]\n'
    )
    second = run_audit(vault, Scripted(lambda _: NORMAL), probes=("drafting",)).run
    assert [figure(run.figures, "drafting.significant_error").k for run in (first, second)] == [
        1,
        0,
    ]
    locked = [setup_of_run(vault, vault.runs.get(run.id)).weights for run in (first, second)]
    assert [each.of_finding("pleural effusion") for each in locked] == ["actionable", "minor"]
    assert changes_between(first.spec, second.spec) == ["the weights of errors in a draft"]

    def echo(request):
        return f"The lungs are clear. Film {request.image.digest[:6]}."

    third = run_audit(vault, Scripted(echo, "echo"), probes=("drafting",)).run
    assert figure(third.figures, "drafting.other_error_free").judged == {"errors": 2}
    [status] = sampling.draw(vault, third.id, tasks=["errors"])
    assert (status.replies, status.drawn) == (2, 2)
