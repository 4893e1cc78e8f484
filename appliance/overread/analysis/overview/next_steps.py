"""The fourth answer: what should the site do next?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from overread.analysis.overview.evidence import Evidence
from overread.analysis.overview.forecast import MOST_STUDIES, Forecast, Obstacle, grades_needed
from overread.analysis.overview.record import Limit, NextAnswer, Step, ThousandAnswer
from overread.analysis.overview.words import capitalised, group_name, listed, several
from overread.battery.drafts.measures import NEED_THE_FINDING
from overread.core.cohort import YES_NO
from overread.core.definitions import probe_of
from overread.core.observation import MetricValue
from overread.core.plan import Result

QUESTION = "What should we do next?"

_REMEDIES_FIRST = {
    Obstacle.OLD_METHOD: (
        "Score the stored replies again with this version.",
        "That would help to decide {what}.",
    ),
    Obstacle.PARITY: (
        "Check the converted model against its source, and audit again.",
        "Until then no limit can pass.",
    ),
    Obstacle.NO_THRESHOLD: (
        "Supply what the plan's threshold lacks, or drop it, and audit again.",
        "It could not be applied, so nobody can decide {what}.",
    ),
    Obstacle.UNREAD: (
        "Audit again, once failed or cut-off replies are fixed.",
        "Too many were lost to decide {what}.",
    ),
    Obstacle.NO_PROBABILITIES: (
        "Ask the vendor for a way to get the model's probabilities.",
        "Without them nobody can decide {what}.",
    ),
    Obstacle.EMPTY_REPLIES: (
        "Ask the vendor for the prompts that the model expects.",
        "Too many replies gave nothing by which to decide {what}.",
    ),
    Obstacle.PRIORS: (
        "Have a clinician label the prior studies, and audit again.",
        "That would help to decide {what}.",
    ),
}
"""The obstacles to remove before adding any case, each with its step and the reason for it."""

_REMEDIES_LAST = {
    Obstacle.NOT_MEASURED: (
        "Supply the cases or the test that this run lacked, and audit again.",
        "It has no figure by which to decide {what}.",
    ),
    Obstacle.NO_SUPPORT: (
        "Test further whether the model reads the image at all.",
        "Until that is settled, nobody can decide {what}.",
    ),
    Obstacle.TOO_CLOSE: (
        "Judge by other means what is too close to call.",
        f"Even {MOST_STUDIES:,} more studies are unlikely to decide {{what}}.",
    ),
    Obstacle.UNDECIDABLE: (
        "Set a limit that studies can decide.",
        "As it stands, none can decide {what}.",
    ),
}

_ANY = "like those audited"

_Blocked = Sequence[tuple[Limit, Forecast]]


def what_next(
    evidence: Evidence,
    limits: Sequence[Limit],
    forecasts: Mapping[int, Forecast],
    thousand: ThousandAnswer,
) -> NextAnswer:
    results = evidence.results
    if evidence.spec.monitors:
        return _answer(list(_of_a_period(evidence)))
    blocked = [(each, forecasts[each.criterion]) for each in limits if each.criterion in forecasts]
    failed = [each for each in limits if each.result is Result.FAIL]
    steps = list(_after_a_failure(evidence, failed))
    if any(not each.unchecked for each in failed):
        # Deciding more cannot lift a failure, so only the other uses' limits are worth the work.
        still_open = (e for e in results.uses if e.asked and e.result is Result.INCONCLUSIVE)
        wanted = {place for use in still_open for place in use.criteria}
        if idle := [limit for limit, _ in blocked if limit.criterion not in wanted]:
            text = f"Deciding the {several(len(idle), 'open limit')} would not change the verdict."
            steps.append(Step(text=text, brief=text))
        blocked = [both for both in blocked if both[0].criterion in wanted]
    else:
        steps += _of_the_plan(evidence)
    steps += _to_decide(evidence, blocked)
    if results.verdict is Result.PASS:
        steps += _after_a_pass(evidence)
    drawn = [each for each in thousand.pictures if each.parts and not each.is_aside]
    if unknown := [each.finding for each in drawn if each.finding and each.prevalence is None]:
        brief = f"State in the plan how many of our patients have {listed(unknown, 3)}."
        steps.append(_step(brief, "That would show how often an alarm is right here."))
    return _answer(steps)


def _answer(steps: list[Step]) -> NextAnswer:
    first, *rest = steps or [_step("Audit again.", "This run decides nothing.")]
    return NextAnswer(
        question=QUESTION,
        brief=first.brief,
        lead=first.text,
        details=[each.text for each in rest],
        steps=steps,
    )


def _step(brief: str, more: str, limits: Sequence[Limit] = ()) -> Step:
    return Step(text=f"{brief} {more}", brief=brief, criteria=[e.criterion for e in limits])


def _what(limits: Sequence[Limit]) -> str:
    others = f", and {several(len(limits) - 1, 'other limit')}" if len(limits) > 1 else ""
    return f"whether {limits[0].subject}{others}"


def _of_a_period(evidence: Evidence) -> Iterator[Step]:
    """Yield the steps for a monitoring run, whose own verdict calls for nothing."""
    results = evidence.results
    if not results.complete:
        yield _step("Finish the audit.", "It goes on from where it stopped.")
    if any(each.unchecked for each in results.decisions):
        yield _step(_to_grade(None), "That corrects this period's figures.")
    brief = f"Look at all the periods of run {evidence.spec.monitors} together."
    yield _step(brief, f"`overread monitor {evidence.spec.monitors}` says if a limit is broken.")


def _after_a_failure(evidence: Evidence, failed: Sequence[Limit]) -> Iterator[Step]:
    if not failed:
        return
    if all(each.unchecked for each in failed):
        decisions = evidence.results.decisions
        counts = (grades_needed(evidence, decisions[each.criterion]) for each in failed)
        grades = min(filter(None, counts), default=None)
        step = _step(_to_grade(grades), "That would show whether a failure is real.", failed)
        yield step.replace(grades=grades)
    else:
        more = "Audit any new version on these same studies, and compare the two."
        asked = [each for each in evidence.results.uses if each.asked]
        barred = [each.use.phrase for each in asked if each.result is Result.FAIL]
        what = f"for {listed(barred, last='or')}" if 0 < len(barred) < len(asked) else "as it is"
        yield _step(f"Do not use it {what}. Send the vendor the failures.", more, failed)


def _to_grade(grades: int | None) -> str:
    if not grades:
        return "Have a clinician grade a sample."
    return f"Have a clinician give {'about ' * (grades > 1)}{several(grades, 'more grade')}."


def _of_the_plan(evidence: Evidence) -> Iterator[Step]:
    results = evidence.results
    if not results.complete:
        yield _step("Finish the audit.", "It goes on from where it stopped.")
    if not results.decisions:
        yield _step("Choose a use and its limits, and audit again.", "Only limits give a verdict.")
    elif results.has_examples:
        more = "Example limits can never give a pass."
        yield _step("Adopt limits of this site's own, and audit again.", more)
    for each in results.uses if results.complete and results.decisions else ():
        is_covered = each.covering and not each.tested  # its limits' own obstacles say more
        if each.asked and each.reason and not is_covered:
            brief = f"Audit it again for {each.use.phrase}, with what this run lacked."
            yield _step(brief, f"It cannot pass for that yet, as {each.reason}.")


def _after_a_pass(evidence: Evidence) -> Iterator[Step]:
    results, declared = evidence.results, evidence.spec.plan.declared
    if all(each.result is not Result.PASS for each in results.uses):
        more = "The limits so far do not show that it is fit for any."
        yield _step("Choose a use and its limits, and audit again.", more)
        return
    if results.amended_after:
        more = "The limits were set after these replies were known."
        yield _step("Confirm the result on other studies.", more)
    more = "The audit is evidence, and the approval is theirs."
    yield _step("The committee can now decide, and set a date for review.", more)
    if not (declared.get("monitoring") and declared.get("stop_rules")):
        more = "The plan does not say both."
        yield _step("Agree how it will be monitored, and what would stop its use.", more)
    more = "This result holds for none of those."
    yield _step("Audit again before any other use, finding or version.", more)


def _to_decide(evidence: Evidence, blocked: _Blocked) -> Iterator[Step]:
    """Yield the steps that would decide the open limits. More cases help only after the rest."""
    by_obstacle: dict[Obstacle, list[tuple[Limit, Forecast]]] = defaultdict(list)
    for both in blocked:
        by_obstacle[both[1].obstacle].append(both)

    def remedies(known: Mapping[Obstacle, tuple[str, str]]) -> Iterator[Step]:
        for obstacle, (brief, more) in known.items():
            if own := [limit for limit, _ in by_obstacle[obstacle]]:
                yield _step(brief, more.format(what=_what(own)), own)

    yield from remedies(_REMEDIES_FIRST)
    if graded := by_obstacle[Obstacle.GRADES]:
        yield _of_grades(graded)
    yield from _of_studies(evidence, by_obstacle[Obstacle.STUDIES])
    yield from remedies(_REMEDIES_LAST)


def _of_grades(blocked: _Blocked) -> Step:
    blocked = sorted(blocked, key=lambda both: -(both[1].grades or 0))
    limits, grades = [limit for limit, _ in blocked], blocked[0][1].grades
    more = f"That is the next step to decide {_what(limits[:1])}."
    if others := len(limits) - 1:
        more += f" It may take more for the {several(others, 'other limit')} awaiting grades."
    step = _step(_to_grade(grades), more, limits)
    return step.replace(grades=grades)


def _of_studies(evidence: Evidence, blocked: _Blocked) -> Iterator[Step]:
    """Yield a step for each kind of study, with the number that its neediest limit takes."""
    by_kind: dict[tuple[str, bool], list[tuple[Limit, Forecast]]] = defaultdict(list)
    for limit, forecast in blocked:
        assert forecast.of
        kind = _ANY if forecast.at_large else _kind(evidence, forecast.of)
        by_kind[kind, forecast.in_all].append((limit, forecast))
    sampled = " This run used only a sample, so the cohort may hold them already."
    for (kind, in_all), own in by_kind.items():
        own.sort(key=lambda both: -(both[1].studies or 0))
        limits, forecast = [limit for limit, _ in own], own[0][1]
        studies, what = forecast.studies, _what(limits)
        counts = [each.grades or 0 for _, each in own]
        grades = max(counts) if all(counts) else None
        if studies is None:
            brief = f"Add more studies {kind}."
            text = f"{brief} There are too few to decide {what}, or to say how many it takes."
        elif in_all:
            brief = f"Gather about {studies:,} studies {kind} in all."
            text = f"{brief} For a good model, that would decide {what}."
        else:
            amount = f"about {studies:,} more {'study' if studies == 1 else 'studies'} {kind}"
            amount += f", or {several(grades, 'more grade')}" if grades else ""
            brief = f"Add {amount}."
            text = f"{capitalised(amount)}{',' * bool(grades)} would decide {what}"
            text += ", if the results hold."
            if (fewest := own[-1][1].studies or studies) < studies:
                text += f" About {fewest:,} would decide the nearest."
        if wordings := max(each.wordings for _, each in own):
            text += f" The attacks also need about {several(wordings, 'more wording')} of our own."
        if any(each.needs_both for _, each in own):
            text += " A clinician must grade a sample too."
        if all(each.of and evidence.is_sampled(probe_of(each.of.id)) for _, each in own):
            text, sampled = text + sampled, ""
        criteria = [each.criterion for each in limits]
        yield Step(text=text, brief=brief, studies=studies, grades=grades, criteria=criteria)


def _kind(evidence: Evidence, figure: MetricValue) -> str:
    """Say which studies count in a figure, in words that follow "studies"."""
    metric = evidence.results.definitions.metrics[figure.id]
    by = {**metric.where, **figure.by}
    findings = evidence.spec.cohort.findings
    finding = by.get("finding") or (next(iter(findings)) if len(findings) == 1 else "")
    if by.get("label") in YES_NO:
        kind = f"{'with' if by['label'] == 'yes' else 'without'} {finding or 'a finding'}"
    elif figure.id == "drafting.urgent_missed":
        kind = f"with {by.get('finding') or 'an urgent finding'}"
    elif metric.name in NEED_THE_FINDING and by.get("finding"):
        kind = f"with {finding}"
    elif probe_of(figure.id) in ("swap", "pairs"):
        kind = f"in pairs, with and without {finding or 'a finding'}"
    else:
        kind = _ANY
    return f"{kind} in {group_name(by['attribute'], by['group'])}" if "group" in by else kind
