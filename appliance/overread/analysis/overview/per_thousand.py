"""The second answer: what would happen to 1,000 of the site's patients?"""

import math
from collections.abc import Iterator, Sequence
from itertools import zip_longest

from overread.analysis import thresholds
from overread.analysis.local_prevalence import LocalPrevalence
from overread.analysis.overview.evidence import Evidence, Span
from overread.analysis.overview.record import Part, PartKind, Picture, ThousandAnswer
from overread.analysis.overview.words import capitalised, whole_percent
from overread.core.observation import MetricValue
from overread.core.plan import Result, Use
from overread.stats.intervals import wilson
from overread.stats.subgroups import SMALLEST_GROUP

QUESTION = "What would happen to 1,000 of our patients?"
PEOPLE = 1000

_FEW = 50
"""With fewer of the 1,000 who have a finding, whole marks hide the share that is missed."""

_PROBES = ("factuality", "drafting")
_HALF = Span(0.5, 0.5, 0.5)
_NONE = Span(0, 0, 0)
_SOURCES = {
    "plan": "as the plan states",
    "reports": "as a machine read this site's reports, unchecked",
    "corrected": "from this site's reports, checked on a sample",
}


def per_thousand(evidence: Evidence) -> ThousandAnswer:
    results = evidence.results
    asked = {each.use for each in results.uses if each.asked}
    findings = [_of_a_finding(evidence, name, asked) for name in _findings(evidence)]
    plan = evidence.spec.plan
    named = {*plan.primary_findings, *results.prevalence}
    named |= {each.by["finding"] for each in plan.criteria if "finding" in each.by}
    if any(each.finding in named for each in findings):
        findings = [each.replace(is_aside=each.finding not in named) for each in findings]
    drafts, questions = _of_drafts(evidence), list(_of_questions(evidence, asked))
    # The first pictures are those of the uses, since page 1 has room for few.
    kinds = {Use.FLAGGING: findings, Use.DRAFTING: drafts, Use.QUESTIONS: questions}
    leading = asked or {each.use for each in results.uses if each.covering} or set(kinds)
    turns = zip_longest(*(own for use, own in kinds.items() if use in leading))
    pictures = [each for turn in turns for each in turn if each]
    pictures += [each for use, own in kinds.items() if use not in leading for each in own]
    pictures.sort(key=lambda each: (each.is_aside, not each.parts))
    details = [] if drafts else ["No draft was scored, so the errors in its drafts are not known."]
    if not findings:
        details.insert(0, "No finding was scored, so misses and false alarms are not known.")
    if not results.complete:
        details.insert(0, "The audit has not finished, so these numbers may change.")
    brief, lead = _lead(pictures)
    return ThousandAnswer(
        question=QUESTION, brief=brief, lead=lead, details=details, pictures=pictures
    )


def _lead(pictures: Sequence[Picture]) -> tuple[str, str]:
    if not (pictures and pictures[0].parts):
        why = pictures[0].basis if pictures else "Not known: nothing of the kind was scored."
        return why, "This run cannot say."
    first = pictures[0]
    harms = [each for each in first.parts if each.kind in ("missed", "false_alarm")]
    said = ", ".join(f"{each.count} {each.label}" for each in harms[: 2 if first.finding else 1])
    brief = f"{first.title}: {said}{', unchecked' * first.unchecked}."
    lead = "These are estimates. The ranges in brackets are 95% intervals."
    if first.finding and first.prevalence is None:
        return "Not known, since the plan does not say how common each finding is here.", lead
    return brief, lead


def _findings(evidence: Evidence) -> list[str]:
    """Return the scored findings. Those that failed lead, then the primary and the limited."""
    plan, prevalence = evidence.spec.plan, evidence.results.prevalence
    limited = {criterion.by.get("finding") for criterion in plan.criteria}
    decisions = evidence.results.decisions
    failed = {each.criterion.by.get("finding") for each in decisions if each.result is Result.FAIL}
    scored = [
        name
        for name in evidence.spec.cohort.findings
        if any(_rates(evidence, probe, name) != (None, None) for probe in _PROBES)
    ]
    return sorted(
        scored,
        key=lambda name: (
            name not in failed,
            name not in plan.primary_findings,
            name not in limited,
            name not in prevalence,
        ),
    )


def _rates(
    evidence: Evidence, probe: str, finding: str
) -> tuple[MetricValue | None, MetricValue | None]:
    return (
        evidence.find(f"{probe}.sensitivity", finding=finding),
        evidence.find(f"{probe}.specificity", finding=finding),
    )


def _of_a_finding(evidence: Evidence, finding: str, asked: set[Use]) -> Picture:
    probes = _PROBES[::-1] if asked == {Use.DRAFTING} else _PROBES
    probe = next(each for each in probes if _rates(evidence, each, finding) != (None, None))
    rates, in_drafts = _rates(evidence, probe, finding), probe == "drafting"
    title = capitalised(finding) + ", in its drafts" * in_drafts
    points = evidence.results.run.stats.thresholds
    if thresholds.why_undecided(points, f"{probe}.sensitivity", {"finding": finding}):
        why = "Not known: the plan's threshold could not be applied."
        return Picture(title=title, finding=finding, basis=why)
    found, cleared = map(evidence.sound, rates)
    if found is None or cleared is None:
        return Picture(title=title, finding=finding, basis=_why_none(evidence, rates))

    local = evidence.results.prevalence.get(finding)
    have = _share(local) if local else _HALF
    unanswered = [
        _NONE if in_drafts else _unanswered(evidence, finding, label) for label in ("yes", "no")
    ]
    alarms = _alarms(cleared, unanswered[1])
    missed = _part("missed", "missed", _product(have, found.rest))
    alarm = _part("false_alarm", "false alarms", _product(have.rest, alarms))
    silent = _part("no_answer", "without it, given no answer", _product(have.rest, unanswered[1]))
    sick = _nearest(PEOPLE * have.value)
    parts = [
        missed,
        _part("found", "found", _product(have, found), dots=sick - missed.dots),
        alarm.replace(label="false alarm") if alarm.count == "1" else alarm,
        *([silent] if silent.expected else []),
    ]
    parts = _filled(parts, "rightly cleared", (1 - have.value) * cleared.value)
    notes = []
    if sick < _FEW and found.value < 1:
        notes.append(f"It misses {whole_percent(1 - found.value)} of those who have it.")
    if unanswered[0].value:
        count = _count(PEOPLE * have.value * unanswered[0].value, most=missed.dots)
        notes.append(f"Of those missed, {count} got no usable answer.")
    if in_drafts:
        notes.append("A draft that is unsure of it counts as a miss or a false alarm.")
    if any(each and each.missing for each in rates):
        notes.append("A few replies could not be read, and are left out.")
    stated = None if in_drafts else evidence.find("factuality.ppv", finding=finding)
    return Picture(
        title=title,
        finding=finding,
        basis=_basis(local),
        parts=parts,
        prevalence=local.value if local else None,
        alarm=_alarm(evidence.span(stated) or _ppv(have, found, alarms)) if local else "",
        notes=notes,
        unchecked=evidence.is_unchecked(*rates),
    )


def _share(local: LocalPrevalence) -> Span:
    ends = (local.value if end is None else end for end in (local.low, local.high))
    return Span(local.value, *ends)


def _basis(local: LocalPrevalence | None) -> str:
    if local is None:
        return "Not our mix: no prevalence was given, so this is 500 with it and 500 without."
    count = PEOPLE * local.value
    shown = _count(count) if count >= 10 else f"{count:.2g}"
    return f"{shown} in 1,000 {'has' if shown == '1' else 'have'} it, {_SOURCES[local.source]}."


def _why_none(evidence: Evidence, figures: Sequence[MetricValue | None]) -> str:
    known = [each for each in figures if each]
    if any(each.awaits_grades for each in known):
        return "Not known: too many replies are unclear until a clinician grades them."
    if any(each.unread for each in known):
        return "Not known: the audit could not get or read too many replies."
    if any(each.lacks_replies for each in known):
        return "Not known: too many replies said nothing that could be scored."
    if not evidence.results.complete:
        return "Not known: the audit has not finished."
    if any(evidence.shown(each).suppressed for each in known):
        return f"Not shown: it would rest on under {SMALLEST_GROUP} patients."
    if len(figures) == 1:
        return "Not known: none was scored."
    lacking = "with" if evidence.span(figures[0]) is None else "without"
    return f"Not known: no study {lacking} it was scored."


def _unanswered(evidence: Evidence, finding: str, label: str) -> Span:
    """Return the share of a label's studies whose reply declined, or made no clear choice."""
    answered = evidence.span(evidence.find("factuality.coverage", finding=finding, label=label))
    return answered.rest if answered and answered.value < 1 else _NONE


def _alarms(cleared: Span, unanswered: Span) -> Span:
    """Return the rate of false alarms. A reply with no answer neither clears nor raises one."""
    if not unanswered.value:
        return cleared.rest
    share = max(round(1 - cleared.value - unanswered.value, 9), 0)
    return Span(share, *wilson(share, min(cleared.effective_size, unanswered.effective_size)))


def _ppv(have: Span, found: Span, alarms: Span) -> Span | None:
    """Bound the share of alarms that are right, from the ends of its parts' intervals."""
    right, wrong = _product(have, found), _product(have.rest, alarms)
    if not right.value + wrong.value:
        return None
    pairs = zip(right, (wrong.value, wrong.high, wrong.low), strict=True)
    return Span(*(hits / (hits + misses) if hits else 0 for hits, misses in pairs))


def _alarm(right: Span | None) -> str:
    if right is None:
        return "It raised no alarm."
    low, high = math.floor(round(right.low * 100, 6)), math.ceil(round(right.high * 100, 6))
    if right.value == 1:  # at a low prevalence, the false alarms that went unseen decide it
        least = f"{low}%" if low else "under 1%"
        return f"An alarm is right from {least} to 100% of the time. The audit saw no false one."
    return f"An alarm is right {whole_percent(right.value)} of the time ({low} to {high}%)."


def _of_drafts(evidence: Evidence) -> list[Picture]:
    if "drafting" not in evidence.spec.probes:
        return []
    figure, title = evidence.find("drafting.significant_error"), "Drafted reports"
    if figure is None or (evidence.results.complete and not figure.n + figure.missing):
        why = "Not known: there were no signed reports to count errors against."
        return [Picture(title=title, basis=why)]
    serious, clean = evidence.sound(figure), evidence.sound(evidence.find("drafting.error_free"))
    if serious is None or clean is None:
        return [Picture(title=title, basis=_why_none(evidence, [figure]))]
    flawed = _part("missed", "with a significant error", serious)
    sound = _part("rest", "with no error", clean)
    sound = sound.replace(dots=min(sound.dots, PEOPLE - flawed.dots))
    lesser = max(round(1 - serious.value - clean.value, 9), 0)
    label = "with lesser errors" + ", or empty" * bool(_value(evidence, "drafting.silent"))
    dots = PEOPLE - flawed.dots - sound.dots
    notes = ["A significant error is about an urgent or actionable finding."]
    if (normal := _value(evidence, "drafting.normal_significant_error")) is not None:
        notes.append(f"Always writing a normal report would give {_count(PEOPLE * normal)}.")
    return [
        Picture(
            title=title,
            basis=f"1,000 drafts, {_mix(evidence, 'drafting')}.",
            parts=[flawed, _part("false_alarm", label, lesser, dots=dots), sound],
            notes=notes,
            unchecked=evidence.is_unchecked(figure),
        )
    ]


def _of_questions(evidence: Evidence, asked: set[Use]) -> Iterator[Picture]:
    sets = evidence.spec.cohort.questions
    has_closed = Use.QUESTIONS in asked or sets.yes_no + sets.multiple_choice
    kinds = [("factuality.accuracy", "Closed questions")] if has_closed else []
    if Use.QUESTIONS in asked or sets.open:
        kinds.append(("open.match", "Open questions"))
    for metric, title in kinds:
        if (figure := evidence.find(metric)) is None:
            continue
        if (right := evidence.sound(figure)) is None:
            yield Picture(title=title, basis=_why_none(evidence, [figure]))
            continue
        wrong = _part("missed", "answered wrongly, or not at all", right.rest)
        yield Picture(
            title=title,
            basis="1,000 questions like those of the audit, which may not be this site's mix.",
            parts=_filled([wrong], "answered rightly", right.value),
            unchecked=evidence.is_unchecked(figure),
        )


def _mix(evidence: Evidence, probe: str) -> str:
    """Say whose mix of cases a pooled figure is at. Only a finding's own rates can be reweighed."""
    cohort = evidence.spec.cohort
    is_enriched = cohort.unheeded_list or (cohort.enrichment and cohort.enrichment.is_enriched)
    if is_enriched or evidence.is_sampled(probe):
        return "at the audit's mix, which favours rare findings and is not ours"
    return "at the mix of the audited studies, which may not be ours"


def _value(evidence: Evidence, metric: str) -> float | None:
    span = evidence.span(evidence.find(metric))
    return span.value if span else None


def _product(first: Span, second: Span) -> Span:
    return Span(*(a * b for a, b in zip(first, second, strict=True)))


def _part(kind: PartKind, label: str, share: Span | float, dots: int | None = None) -> Part:
    """Return a share of the 1,000. Its range is rounded outwards."""
    expected = PEOPLE * (share.value if isinstance(share, Span) else share)
    dots = _nearest(expected) if dots is None else max(dots, 0)
    low = high = None
    if isinstance(share, Span):
        low = min(math.floor(round(PEOPLE * share.low, 6)), dots)
        high = max(math.ceil(round(PEOPLE * share.high, 6)), dots)
    return Part(
        kind=kind,
        label=label,
        expected=round(expected, 6),
        low=low,
        high=high,
        dots=dots,
        count=f"{dots:,}" if dots else _count(expected, most=0),
        range="" if low is None else f"{low:,} to {high:,}",
    )


def _filled(parts: Sequence[Part], label: str, share: float) -> list[Part]:
    """Add the rest of the 1,000. If rounding has made too many, the largest part gives way."""
    over = sum(each.dots for each in parts) - PEOPLE
    largest = max(parts, key=lambda each: each.dots)
    if over > 0:
        fewer = largest.replace(dots=largest.dots - over, count=f"{largest.dots - over:,}")
        parts = [fewer if each is largest else each for each in parts]
    return [*parts, _part("rest", label, share, dots=-over)]


def _nearest(count: float) -> int:
    return math.floor(round(count, 6) + 0.5)


def _count(expected: float, most: int = PEOPLE) -> str:
    """Write a count. One that rounds to none, but is not none, says so."""
    count = min(_nearest(expected), most)
    return f"{count:,}" if count or round(expected, 6) <= 0 else "under 1"
