"""The first answer: may the model be used for this, on this evidence?"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from overread.analysis import thresholds
from overread.analysis.overview.evidence import Evidence
from overread.analysis.overview.limits import concerns
from overread.analysis.overview.record import Limit, UseAnswer, UseLine
from overread.analysis.overview.words import capitalised, listed, several
from overread.analysis.results import Results
from overread.analysis.use_results import UseResult
from overread.battery.uses.coverage import limits_false_alarms
from overread.core.plan import Result, Use

QUESTION = "May it be used for this, on this evidence?"

_MENTIONS = {
    Use.FLAGGING: re.compile(r"\b(flag|triag|detect|screen|prioriti[sz])", re.I),
    Use.DRAFTING: re.compile(
        r"\b(draft|report (generat|writ)|(writ|generat|produc)\w*\b.{0,60}\breport(?!ing)"
        # A flag that brings a study's reporting forward is no draft.
        r"|(?<!priority )(?<!urgent )(?<!earlier )reporting\b(?! (work|queue|list|radio|time)))",
        re.I,
    ),
    Use.QUESTIONS: re.compile(r"\b(question|answer|chat|vqa)", re.I),
}
"""Words by which a plan's free text names a use. They only ever add a warning."""


def may_it_be_used(evidence: Evidence, limits: Sequence[Limit]) -> UseAnswer:
    results = evidence.results
    lines = [_use_line(results, each) for each in results.uses]
    passed = _passed(results) if results.verdict is Result.PASS else []
    passed_for = listed(_phrase(results, each) for each in passed if not evidence.spec.monitors)
    brief, grounds = _of_a_period(results) or _answer(results, passed_for)
    failures, stray = concerns(evidence, limits, Result.FAIL), _stray_claim(results, passed)
    select = evidence.spec.plan.select
    details = [
        *(each.text + " That is unchecked." * each.unchecked for each in failures),
        *filter(None, [stray, f"The verdict is limited to: {select}." if select else ""]),
    ]
    return UseAnswer(
        question=QUESTION,
        brief=brief,
        lead=f"{brief} {grounds}",
        details=details,
        grounds=grounds,
        passed_for=passed_for,
        stray_claim=stray,
        uses=lines,
        failures=failures,
    )


def _passed(results: Results) -> list[UseResult]:
    """Return the uses that passed. Where the plan names its uses, only those count."""
    is_named = any(each.asked for each in results.uses)
    return [e for e in results.uses if e.result is Result.PASS and (e.asked or not is_named)]


def _phrase(results: Results, use: UseResult) -> str:
    """Name a use, and no more of it than its limits cover."""
    labelled = list(results.run.spec.cohort.findings)
    if use.use is Use.FLAGGING and (use.findings or len(labelled) == 1):
        return f"flagging {listed(use.findings or labelled)}"
    if use.findings and all("finding" in results.decisions[n].criterion.by for n in use.covering):
        return f"{use.use.phrase} (only as to {listed(use.findings)})"
    return use.use.phrase


def _left_open(results: Results) -> Iterator[str]:
    """Yield what a pass for flagging might be taken to show, and does not."""
    for each in (each for each in _passed(results) if each.use is Use.FLAGGING):
        if not each.findings and len(results.run.spec.cohort.findings) > 1:
            yield "The findings were pooled, so it may do worse on any one."
        if not limits_false_alarms(results.run.spec.plan):
            yield "No limit was set on false alarms."


def _of_a_period(results: Results) -> tuple[str, str] | None:
    """Return the answer for a monitoring run, which neither gives nor withdraws an approval."""
    if not (baseline := results.run.spec.monitors):
        return None
    grounds = f"The decision rests on run {baseline}, and on all of its periods together."
    if failed := sum(each.result is Result.FAIL for each in results.decisions):
        grounds += f" Taken alone, this period failed {several(failed, 'limit')}."
    return "Not decided here: this run monitors a later period.", grounds


def _answer(results: Results, passed_for: str) -> tuple[str, str]:
    """Return the answer in a few words, and its grounds."""
    decisions = results.decisions
    if not decisions:
        return "Not shown.", "The plan set no limits, so nothing passes or fails."
    counts, total = Counter(each.result for each in decisions), len(decisions)
    kind = "example limit" if all(each.criterion.example for each in decisions) else "limit"
    when = "of the amended plan" if results.amended_after else "fixed before the run"

    def some(count: int) -> str:
        if count < total:
            return f"{count} of the {total} {kind}s {when}"
        return {1: f"the {kind} {when}", 2: f"both {kind}s {when}"}.get(
            total, f"all {total} {kind}s {when}"
        )

    if failed := counts[Result.FAIL]:
        unchecked = sum(each.unchecked for each in decisions if each.result is Result.FAIL)
        grounds = f"The model failed {some(failed)}."
        if unchecked == failed:
            why = "That is unchecked: no clinician has graded the replies."
            return "No, unless a clinician's grades overturn it.", f"{grounds} {why}"
        if unchecked:
            grounds += f" Of those, {unchecked} {'is' if unchecked == 1 else 'are'} unchecked."
        if others := listed(_phrase(results, each) for each in _passed(results) if each.asked):
            return "Not for all that the plan asks.", f"{grounds} It met those for {others}."
        return "No.", grounds
    met, left = counts[Result.PASS], total - counts[Result.PASS]
    if passed_for:
        grounds = " ".join([f"The model met {some(met)}.", *_left_open(results)])
        if used := [each for each in results.run.stats.thresholds if not each.why_not]:
            at = thresholds.in_brief(used, most=3)
            return (
                f"Yes, for {passed_for}, at the set threshold.",
                f"{grounds} That holds only at a threshold of {at}.",
            )
        return f"Yes, for {passed_for}.", grounds
    if results.verdict is Result.PASS:
        reasons = (each.reason for each in results.uses if each.covering and each.reason)
        why = next(reasons, "no limit covers how well it does any clinical task")
        return "Not shown, for any use.", f"The model met {some(met)}, but {why}."
    if not results.complete:
        return "Not yet: the audit has not finished.", "Nothing can pass or fail until it has."
    if not left and results.has_examples:
        why = "but limits that are only examples cannot give a pass"
        which = "adopted no limits" if kind == "example limit" else "not adopted every limit"
        return f"Not yet: this site has {which}.", f"The model met every limit, {why}."
    if not left:
        lacking = [each for each in results.uses if each.asked and each.result is not Result.PASS]
        why = listed(each.reason for each in lacking if each.reason)
        uses = listed(each.use.phrase for each in lacking)
        return f"Not yet, for {uses}.", f"The model met {some(met)}, but {why}."
    if met:
        rest = "The other is" if left == 1 else f"The other {left} are"
        grounds = f"The model met {some(met)}. {rest} undecided"
    else:
        grounds = f"{capitalised(some(left))} {'is' if total == 1 else 'are'} undecided"
    return "Not yet: more evidence is needed.", f"{grounds}, which is neither a pass nor a failure."


def _use_line(results: Results, use: UseResult) -> UseLine:
    counts, total = Counter(results.decisions[n].result for n in use.criteria), len(use.criteria)
    result, ground = use.result, capitalised(use.reason) + "." if use.reason else ""
    if not use.tested and result is not Result.FAIL:
        result, status = Result.NOT_ASSESSED, "Not tested"
    elif result is Result.NOT_ASSESSED or (not use.covering and result is not Result.FAIL):
        result, status = Result.NOT_ASSESSED, "No limit set"
    elif result is Result.PASS and use not in _passed(results):
        result, status, ground = Result.NOT_ASSESSED, "Not asked", "The plan does not ask for it."
    else:
        status = {Result.PASS: "Limits met", Result.FAIL: "Failed"}.get(result, "Undecided")
        parts = (
            (counts[Result.FAIL], "failed"),
            (counts[Result.PASS], "met"),
            (total - counts[Result.FAIL] - counts[Result.PASS], "undecided"),
        )
        tally = ", ".join(f"{count} {words}" for count, words in parts if count)
        ground = f"Limits: {tally}. {ground}".strip()
    name = _phrase(results, use) if use.covering else use.use.phrase
    return UseLine(use=use.use, name=capitalised(name), result=result, status=status, ground=ground)


def _stray_claim(results: Results, passed: Sequence[UseResult]) -> str:
    """Warn if the plan's free text names a use that was not tested, or that a pass leaves out."""
    words = results.run.spec.plan.intended_use
    named = [each for each in results.uses if _MENTIONS[each.use].search(words)]
    if untested := listed(each.use.phrase for each in named if not each.tested):
        return f"The plan speaks of {untested}, which was not tested."
    if results.verdict is Result.PASS and (rest := [e for e in named if e not in passed]):
        uses = listed(each.use.phrase for each in rest)
        return f"The plan speaks of {uses}, which this pass does not cover."
    return ""
