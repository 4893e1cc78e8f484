"""How far a site's clinicians agree with the judge. It informs, and decides nothing."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from overread.analysis.review.review_state import ReviewState
from overread.core.draft_errors import ERRORS
from overread.core.messages import UNCLEAR
from overread.core.observation import Observation
from overread.core.records import Record
from overread.core.review import LABEL, Grade
from overread.judge.tasks.registry import REVIEW_TASKS, as_answer
from overread.judge.tasks.task import cannot_tell
from overread.stats.agreement import kappa
from overread.stats.intervals import Values
from overread.stats.resampling import ClusteredSample, Estimate, estimate

_WORDS = {
    LABEL: ("The machine's labels", ("report", "reports")),
    ERRORS: ("On whether a draft has any error, the judge", ("draft", "drafts")),
}
"""Whose rulings a task checks, and on what, where that is not the judge's on replies."""


class Bounds(Record):
    value: float | None
    low: float | None
    high: float | None


class Agreement(Record):
    """How far two raters agree on `n` replies."""

    n: int
    patients: int
    agreement: Bounds
    kappa: Bounds


class _Measured(Agreement):
    sensitivity: Bounds
    specificity: Bounds


class TaskAgreement(_Measured):
    """How far the site's reviewers agree with the judge on one task, in any run.

    Attributes:
        checked: This run's own replies have the grades that its verdict needs.
        summary: The agreement in words.
        unsure: The grades whose reviewer could not tell.
        unclear: The graded replies that the judge found unclear. They are in no other figure.
        between_reviewers: The agreement of the two reviewers with the most replies in common.
        whole_run: Every one of this run's replies is graded.
        by_use: The agreement on this run's replies, each weighted by its cases.
    """

    checked: bool
    summary: str
    unsure: int
    unclear: int = 0
    reviewers: int
    between_reviewers: Agreement | None
    from_this_run: int
    whole_run: bool
    by_use: float | None


class _Pair(NamedTuple):
    """Two answers about one reply. `truth` is a reviewer's."""

    id: str
    patient: str
    truth: str
    said: str


def agreement_of(
    grades: Sequence[Grade], uses: Mapping[str, Mapping[int, int]], review_state: ReviewState
) -> Mapping[str, TaskAgreement]:
    """Return the agreement for each task that has grades.

    `uses` says, for each task, how often the run's trials used each ruling.
    """
    by_task: dict[str, list[Grade]] = defaultdict(list)
    for grade in grades:
        want, answer = grade.judged.want, grade.answer
        gist = answer if answer == cannot_tell(want) else REVIEW_TASKS[want.task].scale.gist(answer)
        by_task[want.task].append(grade._replace(answer=gist))
    return {
        task: _of_task(task, by_task[task], uses.get(task, {}), review_state.unreviewed.get(task))
        for task in sorted(by_task)
    }


def _of_task(
    task: str, grades: Sequence[Grade], uses: Mapping[int, int], unreviewed: int | None
) -> TaskAgreement:
    sure = [grade for grade in grades if grade.answer != cannot_tell(grade.judged.want)]
    unclear = {grade.judged.id for grade in grades if _judge_answer(grade) == UNCLEAR}
    ruled = [grade for grade in sure if grade.judged.id not in unclear]
    pairs = [_Pair(str(g.judged.id), g.patient, g.answer, _judge_answer(g)) for g in ruled]
    measured, reviewers = _measure_agreement(task, tuple(pairs)), len({g.reviewer for g in grades})
    who, units = _WORDS.get(task, ("The judge", ("reply", "replies")))
    sentences = [f"{who} agreed with {_describe(measured, reviewers, units)}."] if pairs else []
    if unclear:
        sentences.append(f"The judge had left {len(unclear)} of the graded replies as unclear.")
    if unreviewed == 0:
        sentences.append(f"The grades of this run's own {units[1]} correct its figures.")
    elif unreviewed:
        sentences.append(f"Not checked: {unreviewed} of this run's strata have too few grades.")
    else:
        sentences.append("These grades correct no figure of this run.")
    own = [grade for grade in sure if grade.judged.id in uses]
    graded, own_ruled = {g.judged.id for g in own}, [g for g in ruled if g.judged.id in uses]
    return TaskAgreement(
        **dict(measured),
        checked=unreviewed == 0,
        summary=" ".join(sentences),
        unsure=len(grades) - len(sure),
        unclear=len(unclear),
        reviewers=reviewers,
        between_reviewers=_between(task, sure),
        from_this_run=len(graded),
        whole_run=bool(own) and len(graded) == len(uses),
        by_use=_by_use(task, own_ruled, uses) if own_ruled else None,
    )


def _judge_answer(grade: Grade) -> str:
    want = grade.judged.want
    return REVIEW_TASKS[want.task].scale.gist(as_answer(want, grade.judged.verdict))


@lru_cache(maxsize=32)  # a run's results ask again for each earlier attempt
def _measure_agreement(task: str, pairs: tuple[_Pair, ...]) -> _Measured:
    """Measure agreement. A reply with two graders counts twice, within its patient's cluster."""
    positive = REVIEW_TASKS[task].scale.positive
    has = [pair for pair in pairs if pair.truth in positive]
    lacks = [pair for pair in pairs if positive and pair.truth not in positive]
    agreeing = _sample(
        pairs, [REVIEW_TASKS[task].scale.agree(pair.truth, pair.said) for pair in pairs]
    )
    figures = {
        "agreement": estimate(agreeing),
        "kappa": estimate(agreeing, lambda s: _kappa(task, pairs, s), "difference"),
        "sensitivity": estimate(_sample(has, [pair.said in positive for pair in has])),
        "specificity": estimate(_sample(lacks, [pair.said not in positive for pair in lacks])),
    }
    return _Measured(
        n=len({pair.id for pair in pairs}),
        patients=len({pair.patient for pair in pairs}),
        **{name: _interval(figure) for name, figure in figures.items()},
    )


def _sample(pairs: Sequence[_Pair], values: Sequence[bool]) -> ClusteredSample:
    seen = [Observation("", (pair,), float(v)) for pair, v in zip(pairs, values, strict=True)]
    return ClusteredSample.of(seen, seed=0)


def _kappa(task: str, pairs: Sequence[_Pair], sample: ClusteredSample) -> Values:
    given = [(pair.truth, pair.said) for pair in pairs]
    counts = {
        both: sample.only(np.array([each == both for each in given])).count() for both in set(given)
    }
    return kappa(counts, REVIEW_TASKS[task].scale.distance)


def _interval(figure: Estimate) -> Bounds:
    return Bounds(value=figure.value, low=figure.low, high=figure.high)


def _between(task: str, grades: Sequence[Grade]) -> Agreement | None:
    """Return the agreement of the two reviewers who have the most replies in common."""
    by_reviewer: dict[str, dict[int, Grade]] = defaultdict(dict)
    for grade in grades:
        by_reviewer[grade.reviewer][grade.judged.id] = grade
    shared = (
        [_Pair(str(key), g.patient, g.answer, b[key].answer) for key, g in a.items() if key in b]
        for a, b in combinations(by_reviewer.values(), 2)
    )
    if not (pairs := max(shared, key=len, default=None)):
        return None
    found = _measure_agreement(task, tuple(pairs))
    return Agreement(
        n=found.n, patients=found.patients, agreement=found.agreement, kappa=found.kappa
    )


def _by_use(task: str, own: Sequence[Grade], uses: Mapping[int, int]) -> float:
    """Return the agreement with each reply weighted by the number of cases that share it."""
    graded = Counter(grade.judged.id for grade in own)
    weights = [uses[g.judged.id] / graded[g.judged.id] for g in own]
    hits = [REVIEW_TASKS[task].scale.agree(grade.answer, _judge_answer(grade)) for grade in own]
    return float(np.average(hits, weights=weights))


def _describe(found: Agreement, reviewers: int, units: tuple[str, str]) -> str:
    agreement, beyond_chance = found.agreement, found.kappa.value
    people = "a reviewer" if reviewers == 1 else f"{reviewers} reviewers"
    return (
        f"{people} on {agreement.value:.0%} of {found.n} {units[found.n != 1]} "
        f"about {found.patients} {'patient' if found.patients == 1 else 'patients'} "
        f"({agreement.low:.0%} to {agreement.high:.0%}"
        f"{'' if beyond_chance is None else f'; kappa {beyond_chance:.2f}'})"
    )
