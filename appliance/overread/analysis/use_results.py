"""What a run shows about each use. One that no decided criterion covers can never pass."""

from collections.abc import Iterator, Sequence

from overread.analysis.decisions import Decision, Rules
from overread.analysis.use_floors import why_below_floor
from overread.battery.uses.coverage import (
    COVERS,
    bears_on,
    covers,
    findings_at_stake,
    why_uncovered,
)
from overread.core.plan import Result, Use, verdict
from overread.core.records import Record

_UNTESTED = {
    Use.FLAGGING: "it was not tested on any finding",
    Use.DRAFTING: "no draft was scored",
    Use.QUESTIONS: "none of its answers to questions was scored",
}


class UseResult(Record):
    """A use, and what the run shows about it.

    Attributes:
        asked: The plan names it.
        tested: The run has figures of how well the model does it, with or without a limit.
        criteria: The places, among the run's criteria, of all that bear on it.
        covering: Those of them that limit how often the model is right at it.
        findings: The findings that those name, and the primary ones if any of those is pooled.
        reason: Why it cannot pass, where its criteria's own results do not say.
    """

    use: Use
    asked: bool
    tested: bool
    criteria: Sequence[int]
    covering: Sequence[int]
    findings: Sequence[str]
    result: Result
    reason: str | None


def use_results(rules: Rules, decisions: Sequence[Decision]) -> list[UseResult]:
    return [_result_of(use, rules, decisions) for use in Use]


def in_words(uses: Sequence[UseResult]) -> str:
    """Return a line with each asked use's result, or else with the uses that were tested."""
    if asked := [each for each in uses if each.asked]:
        return "; ".join(f"{each.use.phrase}: {each.result.replace('_', ' ')}" for each in asked)
    parts = (
        f"{heading}: {', '.join(named)}"
        for heading, tested in (("Tested", True), ("Not tested", False))
        if (named := [each.use.phrase for each in uses if each.tested is tested])
    )
    return ". ".join(["The plan names none", *parts])


def cautions_of(uses: Sequence[UseResult]) -> Iterator[str]:
    for each in uses:
        if each.asked and each.reason:
            yield f"The model cannot pass for {each.use.phrase}, as {each.reason}."


def _result_of(use: Use, rules: Rules, decisions: Sequence[Decision]) -> UseResult:
    run_spec = rules.run.spec
    plan, takes_questions = run_spec.plan, "questions" in run_spec.abilities
    measured = _measures(use, rules)
    tested = any(each.id in measured and each.value is not None for each in rules.figures)
    among = plan.uses if use in plan.uses else tuple(Use)
    own = {n: d for n, d in enumerate(decisions) if bears_on(use, d.criterion, among)}
    covering = {
        n: d for n, d in own.items() if d.criterion.metric in measured and covers(use, d.criterion)
    }
    limits = [each.criterion for each in covering.values()]
    reason = why_uncovered(
        use, plan, has_findings=bool(run_spec.cohort.findings), takes_questions=takes_questions
    )
    if not tested and rules.run.finished:
        reason = _UNTESTED[use]
    result = verdict(each.result for each in own.values())
    if not any(each.figure for each in covering.values()):
        if result is not Result.FAIL or use not in plan.uses:
            result = Result.NOT_ASSESSED
    elif result is Result.PASS:
        reason = reason or why_below_floor(use, rules, limits)
        if reason or any(each.criterion.example for each in own.values()):
            result = Result.INCONCLUSIVE
    return UseResult(
        use=use,
        asked=use in plan.uses,
        tested=tested,
        criteria=list(own),
        covering=list(covering),
        findings=findings_at_stake(plan, limits),
        result=result,
        reason=reason,
    )


def _measures(use: Use, rules: Rules) -> set[str]:
    """Return the metrics that say, in this run, how well the model does a use."""
    run_spec, known = rules.run.spec, set(COVERS[use])
    if use is Use.FLAGGING and not run_spec.cohort.findings:
        return set()
    if use is not Use.QUESTIONS:
        return known
    if "questions" not in run_spec.abilities:
        return set()
    # Asking whether each finding is present tests flagging, unless the plan takes it for more.
    asked = run_spec.cohort.questions
    is_meant = use in run_spec.plan.uses or asked.yes_no or asked.multiple_choice
    return known if is_meant else known - COVERS[Use.FLAGGING].keys()
