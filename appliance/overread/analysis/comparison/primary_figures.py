"""The cases by which runs are ranked: those that all were asked, in strata of one label each."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from overread.analysis.comparison.compared_run import ComparedRun, shared_names
from overread.analysis.comparison.drafts import DRAFTING, GAIN
from overread.core.cohort import YES_NO
from overread.core.errors import OverreadError
from overread.core.observation import Missing, Observation
from overread.core.plan import Use
from overread.stats.intervals import Values
from overread.stats.subgroups import SMALLEST_GROUP

RARE = "the rarer findings together"
_RATES = {"yes": "sensitivity", "no": "specificity"}


class Source(NamedTuple):
    """The figure of a run that a case counts in, by its id and any finding."""

    name: str
    finding: str = ""

    @property
    def by(self) -> dict[str, str]:
        return {"finding": self.finding} if self.finding else {}


class _Answer(NamedTuple):
    """Whether a run got one case right. `right` is NaN where it has no reply."""

    use: Use
    source: Source
    label: str
    image: Hashable
    patient: str
    right: float


@dataclass(frozen=True)
class Stratum:
    """Cases with one right answer. For drafts, `yes` means that the report has a grave finding.

    Attributes:
        topic: A finding, `RARE`, or empty for a question set or drafts.
        right: A row for each run, with 1 or 0 for each case, or NaN where it has no reply.
        weight: Its share of the score.
    """

    use: Use
    topic: str
    label: str
    sources: Counter[Source]
    images: Sequence[Hashable]
    patients: Sequence[str]
    right: Values
    weight: float = 0.0


def strata_of(runs: Sequence[ComparedRun]) -> list[Stratum]:
    """Return the strata, weighted so that a model which always gives one answer scores a half.

    A case that an unfinished run has yet to answer is kept, and is missing in that run.
    """
    probes = set.intersection(*(set(each.results.run.spec.probes) for each in runs))
    names = [shared_names(each.cohort) for each in runs]
    answers = [dict(_answers(each, own, probes)) for each, own in zip(runs, names, strict=True)]
    whole = [own for each, own in zip(runs, answers, strict=True) if each.results.complete]
    shared = set.intersection(*(set(own.values()) for own in names))
    cases = [
        [own.get(key) for own in answers]
        for key in (whole or answers)[0]
        if key[1] in shared and all(key in own for own in whole or answers)
    ]
    named = {name for each in runs for name in each.results.run.spec.plan.primary_findings}
    by_use = {
        Use.FLAGGING: _of_findings(_of_use(cases, Use.FLAGGING), named),
        Use.DRAFTING: _of_drafts(_of_use(cases, Use.DRAFTING)),
        Use.QUESTIONS: _of_questions(_of_use(cases, Use.QUESTIONS)),
    }
    available = [use for use, own in by_use.items() if own]
    asked = {use for each in runs for use in each.results.run.spec.plan.uses}
    chosen = [use for use in available if use in asked] or [
        use for use in available if use is not Use.QUESTIONS or Use.FLAGGING not in available
    ]
    return [replace(s, weight=s.weight / len(chosen)) for use in chosen for s in by_use[use]]


_Cases = Sequence[Sequence[_Answer | None]]
"""For each case, every run's answer."""


def _answers(
    run: ComparedRun, names: Mapping[str, Hashable], probes: set[str]
) -> Iterator[tuple[tuple[Use, Hashable], _Answer]]:
    images = {case.id: case.image for case in run.cohort.cases}
    images |= {item.id: item.image for item in run.cohort.items}

    def answer(
        use: Use, source: Source, label: str, seen: Observation, right: float | Missing
    ) -> tuple[tuple[Use, Hashable], _Answer]:
        [subject] = seen.subjects
        value = np.nan if isinstance(right, Missing) else float(right)
        about = images[subject.id], subject.patient
        return (use, names[subject.id]), _Answer(use, source, label, *about, value)

    drafts = _observations(run, DRAFTING) if DRAFTING in probes else ()
    probe, measure = ("factuality", "accuracy") if "factuality" in probes else (DRAFTING, "right")
    for seen in _observations(run, probe) if probe != DRAFTING else drafts:
        if seen.measure == measure and not seen.by.get("attribute"):
            finding, label = seen.by["finding"], seen.by["label"]
            source = Source(f"{probe}.{_RATES.get(label, 'accuracy')}", finding)
            use = Use.FLAGGING if finding else Use.QUESTIONS
            yield answer(use, source, label if label in YES_NO else "choice", seen, seen.value)
    for seen in _observations(run, "open") if "open" in probes else ():
        if seen.measure == "match" and seen.by["reference"] == "questions":
            yield answer(Use.QUESTIONS, Source("open.match"), "open", seen, seen.value)
    grave = {s.subjects[0].id: s.value for s in drafts if s.measure == "normal_significant_error"}
    for seen in (seen for seen in drafts if seen.measure == "gain"):
        # A gain of 0 is a draft as good as a normal one. A draft that says nothing is never right.
        is_grave = grave[seen.subjects[0].id] == 1
        right = seen.value if isinstance(seen.value, Missing) else seen.value + (not is_grave)
        yield answer(Use.DRAFTING, Source(GAIN), "yes" if is_grave else "no", seen, right)


def _observations(run: ComparedRun, probe: str) -> Sequence[Observation]:
    if (found := run.observations(probe)) is None:
        raise OverreadError(
            f"The grades of run {run.results.run.id} can no longer be matched to its cases, since "
            "an erasure or an upgrade.",
            remedy="Audit that model again, or leave its run out.",
        )
    return found


def _known(case: Sequence[_Answer | None]) -> _Answer:
    """Return what is known of a case. Only a run that has a draft knows the study to be grave."""
    return max((each for each in case if each), key=lambda each: each.label)


def _of_use(cases: _Cases, use: Use) -> _Cases:
    return [case for case in cases if _known(case).use is use]


def _by_label(cases: _Cases, topic: str = "") -> dict[str, Stratum]:
    parts = defaultdict(list)
    for case in cases:
        parts[_known(case).label].append(case)
    strata = {}
    for label, own in sorted(parts.items(), reverse=True):
        known = list(map(_known, own))
        strata[label] = Stratum(
            known[0].use,
            topic,
            label,
            Counter(each.source for each in known),
            [each.image for each in known],
            [each.patient for each in known],
            np.array([[each.right if each else np.nan for each in case] for case in own]).T,
        )
    return strata


def _of_findings(cases: _Cases, primary: set[str]) -> list[Stratum]:
    """Weigh the primary findings alike. One with a single label would reward a constant answer.

    Where no plan names any, the rare ones count as one, so that no lone case decides the order.
    """
    by_finding = defaultdict(list)
    for case in cases:
        by_finding[_known(case).source.finding].append(case)
    labelled = {name: _by_label(own) for name, own in sorted(by_finding.items())}
    usable = [name for name, labels in labelled.items() if len(labels) == len(YES_NO)]
    topics = {name: by_finding[name] for name in usable if name in primary or not primary}
    rare = [n for n in topics if len(set(labelled[n]["yes"].patients)) < SMALLEST_GROUP]
    if not primary and len(rare) < len(topics) and rare:
        pooled = [case for name in rare for case in topics.pop(name)]
        topics[RARE if len(rare) > 1 else rare[0]] = pooled
    return [
        replace(stratum, weight=1 / len(YES_NO) / len(topics))
        for topic, own in topics.items()
        for stratum in _by_label(own, topic).values()
    ]


def _of_drafts(cases: _Cases) -> list[Stratum]:
    strata = _by_label(cases)
    return [replace(s, weight=1 / len(strata)) for s in strata.values() if "yes" in strata]


def _of_questions(cases: _Cases) -> list[Stratum]:
    """Weigh each kind of question by its number, and yes as much as no."""
    strata = _by_label(cases)
    sizes = {label: float(len(each.patients)) for label, each in strata.items()}
    closed = [sizes.pop(label, 0) for label in YES_NO]
    if all(closed):
        sizes |= dict.fromkeys(YES_NO, sum(closed) / len(YES_NO))
    return [replace(strata[label], weight=n / sum(sizes.values())) for label, n in sizes.items()]
