"""How far a site's clinicians agree with the judge. The limits are this project's choice."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from overread.core.kappa import kappa
from overread.core.observation import Observation
from overread.core.run import Run
from overread.core.stats import Estimate, Sample, Values, estimate
from overread.findings.rubric import RUBRICS, UNSURE, agree, as_answer
from overread.vault.reviews import Grade
from overread.vault.store import Vault

FEWEST_REPLIES, FEWEST_PATIENTS, FEWEST_OF_A_CLASS = 50, 20, 5
MOST_UNSURE = 0.2
LEAST_KAPPA = 0.6
LEAST_AGREEMENT, LEAST_AGREEMENT_IN_ONE_CLASS = 0.8, 0.9
"""For the low end of the interval."""
LEAST_BY_USE = 0.85
"""With each of the run's replies counted as often as its figures rest on it."""


class _Pair(NamedTuple):
    """Two answers about one reply. `truth` is a reviewer's."""

    id: str
    patient: str
    truth: str
    said: str


def base_of(run: Run) -> tuple[str, str]:
    """The judge whose verdicts are reviewed, and the run that they are drawn from.

    A run that only applied overrides has those of the run that it came from.
    """
    judge = run.terms.judge
    return judge.get("base", judge["identity"]), judge.get("overrides", {}).get("run", run.id)


def agreement_of(vault: Vault, run: Run) -> Mapping[str, Mapping[str, Any]]:
    """For each of the judge's tasks that the site has reviewed, its agreement, as JSON.

    `checked` says whether that is good enough for a criterion to pass on, and `summary` says why in
    a sentence. Grades of the same judge count from any run.
    """
    by_task: dict[str, list[Grade]] = defaultdict(list)
    for grade in vault.reviews.grades(base_of(run)[0]):
        by_task[grade.judged.want.task].append(grade)
    return {task: _of_task(vault, run, task, by_task[task]) for task in sorted(by_task)}


def _of_task(vault: Vault, run: Run, task: str, grades: Sequence[Grade]) -> dict[str, Any]:
    sure = [grade for grade in grades if grade.answer != UNSURE]
    pairs = [_Pair(str(g.judged.id), g.patient, g.answer, _said(g)) for g in sure]
    found = {
        **_measured(task, tuple(pairs)),
        "unsure": len(grades) - len(sure),
        "reviewers": len({grade.reviewer for grade in grades}),
        "between_reviewers": _between(task, sure),
        **_in_run(vault, run, task, sure),
    }
    if found["whole_run"] and found["by_use"] == 1:
        doubt, told = None, "Every different reply of this run was graded. "
    else:
        doubt, told = _doubt(task, found, pairs), ""
    if pairs:
        told += f"The judge agreed with {_words(found)}."
        if any(found[rate]["value"] is None for rate in ("sensitivity", "specificity")):
            told += " Only one answer came up." if RUBRICS[task].positive else ""
    summary = f"{told} Not checked: {doubt}." if doubt else told
    return {"checked": doubt is None, "summary": summary.strip(), **found}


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


def _sample(pairs: Sequence[_Pair], values: Sequence[bool]) -> Sample:
    seen = [Observation("", (pair,), float(v)) for pair, v in zip(pairs, values, strict=True)]
    return Sample.of(seen, seed=0)


def _kappa(task: str, pairs: Sequence[_Pair], sample: Sample) -> Values:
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


def _in_run(vault: Vault, run: Run, task: str, grades: Sequence[Grade]) -> dict[str, Any]:
    """The run's own replies. One that hundreds of cases share must not hide among the rest."""
    judge, origin = base_of(run)
    uses = {d.exchange: d.uses for d in vault.reviews.drawn(origin) if d.task == task}
    own = [grade for grade in grades if grade.judged.id in uses]
    graded = Counter(grade.judged.id for grade in own)
    sampled = vault.reviews.sampled(origin).get(task)
    whole = sampled == (len(graded), vault.runs.get(origin).finished) and bool(own)
    standing: dict[int, str] = {}
    if whole and origin != run.id:
        # Overrides mend a run only if no ungraded reply is left to hold more of the same errors.
        whole = not vault.reviews.beyond(origin, task, run.terms.judge["identity"])
        last = run.terms.judge["overrides"]["through"] if whole else 0
        standing = {o.exchange: o.answer for o in vault.reviews.overrides(judge) if o.id <= last}
    weights = [uses[g.judged.id] / graded[g.judged.id] for g in own]
    hits = [agree(task, g.answer, standing.get(g.judged.id, _said(g))) for g in own]
    return {
        "from_this_run": len(graded),
        "whole_run": whole,
        "by_use": float(np.average(hits, weights=weights)) if own else None,
    }


def _doubt(task: str, found: Mapping[str, Any], pairs: Sequence[_Pair]) -> str | None:
    if found["by_use"] is not None and found["by_use"] < LEAST_BY_USE and found["whole_run"]:
        return _by_use(found)
    if found["n"] < FEWEST_REPLIES or found["patients"] < FEWEST_PATIENTS:
        return (
            f"it takes {FEWEST_REPLIES} graded replies from {FEWEST_PATIENTS} patients, or all of "
            "a run's with each disagreement overridden"
        )
    if found["unsure"] > MOST_UNSURE * (found["unsure"] + len(pairs)):
        return f"the reviewers could not tell in over {MOST_UNSURE:.0%} of the replies"
    if (value := found["kappa"]["value"]) is not None and value < LEAST_KAPPA:
        return f"kappa is under {LEAST_KAPPA}"
    if (low := found["agreement"]["low"]) < LEAST_AGREEMENT:
        return f"the agreement may be under {LEAST_AGREEMENT:.0%}"
    if _rarer(task, pairs) < FEWEST_OF_A_CLASS and low < LEAST_AGREEMENT_IN_ONE_CLASS:
        return (
            "nearly all replies had one answer, and then the agreement must be shown to be over "
            f"{LEAST_AGREEMENT_IN_ONE_CLASS:.0%}"
        )
    if found["by_use"] is not None and found["by_use"] < LEAST_BY_USE:
        return _by_use(found)
    return None


def _by_use(found: Mapping[str, Any]) -> str:
    return f"it was wrong in {1 - found['by_use']:.0%} of this run's cases with a graded reply"


def _rarer(task: str, pairs: Sequence[_Pair]) -> int:
    """How many replies the reviewers put outside the commonest class."""
    positive = RUBRICS[task].positive
    classes = {p.id: p.truth in positive if positive else p.truth for p in pairs}
    return len(classes) - max(Counter(classes.values()).values())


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
