"""What a run shows about each use. One that no decided criterion covers can never pass."""

from collections.abc import Iterator, Sequence

from overread.analysis.decisions import Decision, Rules
from overread.battery.uses.coverage import COVERS, bears_on, covers, why_uncovered
from overread.core.cohort import YES_NO
from overread.core.plan import Criterion, Result, Use, verdict
from overread.core.records import Record

_UNTESTED = {
    Use.FLAGGING: "it was not tested on any finding",
    Use.DRAFTING: "no draft was scored",
    Use.QUESTIONS: "none of its answers to questions was scored",
}
_GUESSES = "it was not shown to do better than a model that always gives the same answer"


class UseResult(Record):
    """A use, and what the run shows about it.

    Attributes:
        asked: The plan names it.
        tested: The run has figures of how well the model does it, with or without a limit.
        criteria: The places, among the run's criteria, of all that bear on it.
        covering: Those of them that limit how often the model is right at it.
        findings: The findings that those name. There are none if they are pooled.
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
        if not reason and not all(_beats_guessing(use, rules, d) for d in covering.values()):
            reason = _GUESSES
        if reason or any(each.criterion.example for each in own.values()):
            result = Result.INCONCLUSIVE
    named = (each.criterion.by.get("finding") for each in covering.values())
    return UseResult(
        use=use,
        asked=use in plan.uses,
        tested=tested,
        criteria=list(own),
        covering=list(covering),
        findings=list(dict.fromkeys(filter(None, named))),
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


def _beats_guessing(use: Use, rules: Rules, decision: Decision) -> bool:
    """Say whether a model that always gives one answer would have done worse.

    Such a model meets a limit on sensitivity, and at a low prevalence one on accuracy. A limit on
    drafts has this guard in its own `passes_only_with`.
    """
    if use is Use.DRAFTING:
        return True
    criterion = decision.criterion
    finding = {tag: level for tag, level in criterion.by.items() if tag == "finding"}
    if use is Use.FLAGGING:
        informedness = rules.named(Criterion("factuality.informedness", finding))
        return informedness is not None and (informedness.low or 0) > 0
    rate = "open.match" if criterion.probe == "open" else "factuality.accuracy"
    labels = [rules.named(Criterion(rate, finding | {"label": label})) for label in YES_NO]
    lows = [each.low or 0 for each in labels if each]
    return not lows or sum(lows) > 1
