"""How far a site's clinicians agree with the judge. It informs, and decides nothing."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from overread.analysis.review.review_state import ReviewState
from overread.analysis.review.rubric import RUBRICS, agree, as_answer, cannot_tell
from overread.analysis.review.strata import base_of
from overread.core.observation import Observation
from overread.core.run import Run
from overread.stats.agreement import kappa
from overread.stats.resampling import ClusteredSample, Estimate, Values, estimate
from overread.vault.reviews import Grade
from overread.vault.store import Vault


class _Pair(NamedTuple):
    """Two answers about one reply. `truth` is a reviewer's."""

    id: str
    patient: str
    truth: str
    said: str


def agreement_of(
    vault: Vault, run: Run, review_state: ReviewState
) -> Mapping[str, Mapping[str, Any]]:
    """For each of the judge's tasks that the site has reviewed, its agreement, as JSON.

    Grades of the same judge count in it from any run. `checked` says whether this run's own replies
    have the grades that its verdict needs, and `summary` says both in words.
    """
    by_task: dict[str, list[Grade]] = defaultdict(list)
    for grade in vault.reviews.grades(base_of(run)[0]):
        by_task[grade.judged.want.task].append(grade)
    uses = vault.reviews.uses(base_of(run)[1]) if by_task else {}
    return {
        task: _of_task(task, by_task[task], uses.get(task, {}), review_state.unreviewed.get(task))
        for task in sorted(by_task)
    }


def _of_task(
    task: str, grades: Sequence[Grade], uses: Mapping[int, int], unreviewed: int | None
) -> dict[str, Any]:
    sure = [grade for grade in grades if grade.answer != cannot_tell(grade.judged.want)]
    pairs = [_Pair(str(g.judged.id), g.patient, g.answer, _said(g)) for g in sure]
    found = {
        **_measured(task, tuple(pairs)),
        "unsure": len(grades) - len(sure),
        "reviewers": len({grade.reviewer for grade in grades}),
        "between_reviewers": _between(task, sure),
        **_in_run(task, sure, uses),
    }
    told = [f"The judge agreed with {_words(found)}."] if pairs else []
    if unreviewed == 0:
        told.append("The grades of this run's own replies correct its figures.")
    elif unreviewed:
        told.append(f"Not checked: {unreviewed} of this run's strata have too few grades.")
    else:
        told.append("These grades correct no figure of this run.")
    return {"checked": unreviewed == 0, "summary": " ".join(told), **found}


def _said(grade: Grade) -> str:
    return as_answer(grade.judged.want, grade.judged.verdict)


@lru_cache(maxsize=32)  # a run's results ask again for each earlier attempt
def _measured(task: str, pairs: tuple[_Pair, ...]) -> dict[str, Any]:
    """A reply that two people graded counts once for each, within its patient's cluster."""
    positive = RUBRICS[task].positive
    has = [pair for pair in pairs if pair.truth in positive]
    lacks = [pair for pair in pairs if positive and pair.truth not in positive]
    agreeing = _sample(pairs, [agree(task, pair.truth, pair.said) for pair in pairs])
    figures = {
        "agreement": estimate(agreeing),
        "kappa": estimate(agreeing, lambda s: _kappa(task, pairs, s), "difference"),
        "sensitivity": estimate(_sample(has, [pair.said in positive for pair in has])),
        "specificity": estimate(_sample(lacks, [pair.said not in positive for pair in lacks])),
    }
    return {
        "n": len({pair.id for pair in pairs}),
        "patients": len({pair.patient for pair in pairs}),
        **{name: _interval(figure) for name, figure in figures.items()},
    }


def _sample(pairs: Sequence[_Pair], values: Sequence[bool]) -> ClusteredSample:
    seen = [Observation("", (pair,), float(v)) for pair, v in zip(pairs, values, strict=True)]
    return ClusteredSample.of(seen, seed=0)


def _kappa(task: str, pairs: Sequence[_Pair], sample: ClusteredSample) -> Values:
    """With quadratic weights for marks out of ten."""

    def squared(*marks: str) -> float:
        first, second = (int(mark) if mark.isdecimal() else 0 for mark in marks)
        return (first - second) ** 2

    given = [(pair.truth, pair.said) for pair in pairs]
    counts = {
        both: sample.only(np.array([each == both for each in given])).count() for both in set(given)
    }
    return kappa(counts, squared) if RUBRICS[task].is_scale else kappa(counts)


def _interval(figure: Estimate) -> dict[str, float | None]:
    return {"value": figure.value, "low": figure.low, "high": figure.high}


def _between(task: str, grades: Sequence[Grade]) -> dict[str, Any] | None:
    """The two reviewers who have the most replies in common."""
    by_reviewer: dict[str, dict[int, Grade]] = defaultdict(dict)
    for grade in grades:
        by_reviewer[grade.reviewer][grade.judged.id] = grade
    shared = (
        [_Pair(str(key), g.patient, g.answer, b[key].answer) for key, g in a.items() if key in b]
        for a, b in combinations(by_reviewer.values(), 2)
    )
    if not (pairs := max(shared, key=len, default=None)):
        return None
    found = _measured(task, tuple(pairs))
    return {key: found[key] for key in ("n", "patients", "agreement", "kappa")}


def _in_run(task: str, grades: Sequence[Grade], uses: Mapping[int, int]) -> dict[str, Any]:
    """The run's own replies. One that hundreds of cases share must not hide among the rest."""
    own = [grade for grade in grades if grade.judged.id in uses]
    graded = Counter(grade.judged.id for grade in own)
    weights = [uses[g.judged.id] / graded[g.judged.id] for g in own]
    hits = [agree(task, grade.answer, _said(grade)) for grade in own]
    return {
        "from_this_run": len(graded),
        "whole_run": bool(own) and len(graded) == len(uses),
        "by_use": float(np.average(hits, weights=weights)) if own else None,
    }


def _words(found: Mapping[str, Any]) -> str:
    agreement, beyond_chance = found["agreement"], found["kappa"]["value"]
    people = "a reviewer" if found["reviewers"] == 1 else f"{found['reviewers']} reviewers"
    return (
        f"{people} on {agreement['value']:.0%} of {found['n']} "
        f"{'reply' if found['n'] == 1 else 'replies'} about {found['patients']} "
        f"{'patient' if found['patients'] == 1 else 'patients'} "
        f"({agreement['low']:.0%} to {agreement['high']:.0%}"
        f"{'' if beyond_chance is None else f'; kappa {beyond_chance:.2f}'})"
    )
