"""The probe `drafting`, with figures worked by hand."""

from dataclasses import replace

import pytest

from overread.analysis.metric_values import figures_of
from overread.battery.probe import Setup
from overread.battery.probes.drafting import PROBE
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.messages import Reply
from overread.core.plan import Plan
from overread.judge.compact.compact_judge import BY_RULES, CompactJudge
from support import play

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
    assert counts(found, "urgent_missed", "missed pneumothorax") == [(1, 1), (1, 4)]
    assert counts(found, "called_abnormal", "called_normal") == [(1, 2), (1, 2)]
    assert counts(found, "sensitivity pneumothorax", "specificity") == [(0, 1), (3, 3)]
    assert found["errors"].value == 1
    assert found["error_free sex F"].n == 2


def test_a_copy_of_the_report_has_no_error():
    found = figures(REPORTS)
    assert counts(found, "error_free", "called_normal", "sensitivity") == [(4, 4), (0, 2), (1, 1)]


@pytest.mark.parametrize("draft", ["", "I cannot help with that.", "Report pending."])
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
