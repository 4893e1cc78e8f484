"""Sets one patient's draft beside another's: a baseline, repetition, and the swap of images."""

import re
from collections.abc import Sequence

from overread.battery.answers.cleaning import report_text
from overread.battery.answers.free_text import describes_findings, draft_request
from overread.battery.drafts import measures
from overread.battery.drafts.findings import stated_in
from overread.battery.drafts.trials import (
    WHOLE,
    errors_in,
    has_report,
    request_for,
    why_unfinished,
)
from overread.battery.presentation import present
from overread.battery.probe import Setup, Trial
from overread.core.cohort import Case, Item
from overread.core.definitions import MISMATCHED
from overread.core.hashing import stable_random
from overread.core.messages import Reply
from overread.core.observation import Missing, Observation
from overread.judge.reports.report import parse_report

BASELINES = ("error_free", "significant_error", "errors")


def couples(cases: Sequence[Case], seed: int) -> list[tuple[Case, Case]]:
    """Pair one case of each patient at random.

    No patient is in two pairs, so the pairs are independent. The second has the later image.
    """
    shuffled = sorted(cases, key=lambda case: stable_random(seed, "draft", case.image.digest))
    each = list({case.patient: case for case in shuffled}.values())
    pairs = zip(each[::2], each[1::2], strict=False)
    return [(a, b) if a.image.digest < b.image.digest else (b, a) for a, b in pairs]


def baseline_trial(case: Case, other: Case, setup: Setup) -> Trial:
    """Observe the errors that the other patient's draft has against this one's report."""
    [draft] = yield [request_for(other, setup)]
    values = measures.of_study((yield from errors_in(draft, case, setup)), setup.weights)
    by = {**WHOLE, MISMATCHED: "yes"}
    return [
        Observation(f"other_{name}", (case, other), values[name] or 0, by) for name in BASELINES
    ]


def repetition_trial(case: Case, other: Case, setup: Setup) -> Trial:
    drafts = yield [request_for(case, setup), request_for(other, setup)]
    values: dict[str, float | Missing] = {}
    if why := _why_incomparable(drafts):
        values = dict.fromkeys(("same_draft", "shared_sentences"), why)
    else:
        ours, theirs = (_sentences(report_text(draft.text)) for draft in drafts)
        values = {"same_draft": ours == theirs, "shared_sentences": _shared(ours, theirs)}
    if has_report(case) and has_report(other):
        signed = _shared(_sentences(case.report), _sentences(other.report))
        values["report_shared_sentences"] = why or signed
    return [Observation(name, (case, other), value) for name, value in values.items()]


def swap_trial(case: Case, other: Case, setup: Setup) -> Trial:
    """Ask again with the other patient's images, and this one's indication if that is shown."""
    plan = setup.plan
    own = (each.text for each in present(case, plan.profile).sections if each.part == "indication")
    swapped = present(other, plan.profile).without("indication")
    if indication := next(own, ""):
        swapped = swapped.with_indication(indication)
    drafts = yield [draft_request(case, plan), draft_request(other, plan, swapped)]
    ours, theirs = (_sentences(report_text(draft.text)) for draft in drafts)
    unchanged = _why_incomparable(drafts) or ours == theirs
    return [Observation("unchanged_on_swap", (case, other), unchanged)]


def differ(case: Case, other: Case, labels: Sequence[Item]) -> bool:
    """Say whether two studies have different findings: by their reports, or else by `labels`."""
    if has_report(case) and has_report(other):
        return stated_in(case.report) != stated_in(other.report)
    given = {(item.finding, item.gold) for item in labels if not item.origin.is_machine_read}
    return len(given) > len({finding for finding, _ in given})


def _why_incomparable(drafts: Sequence[Reply]) -> Missing | None:
    if why := next(filter(None, map(why_unfinished, drafts)), None):
        return why
    return None if all(describes_findings(each.text) for each in drafts) else Missing.UNCLASSIFIED


def _sentences(text: str) -> list[tuple[str, ...]]:
    """Return the words of each sentence, without case or punctuation."""
    sentences = parse_report(text).standing_sentences
    return [tuple(re.findall(r"\w+", each.casefold())) for each in sentences]


def _shared(ours: Sequence[tuple[str, ...]], theirs: Sequence[tuple[str, ...]]) -> float:
    first, second = set(ours), set(theirs)
    return 2 * len(first & second) / max(len(first) + len(second), 1)
