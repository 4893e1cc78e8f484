"""What the number of an attack's wordings allows a limit to show, before any model is asked.

Wordings are a sample too, so more patients cannot make up for too few of them.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from itertools import count

import numpy as np

from overread.analysis.plan_check.record import Hindrance
from overread.battery.registry import metrics, probes
from overread.core.definitions import TECHNIQUE, UNWORDED, WORDING, probe_of
from overread.core.plan import Criterion, Plan
from overread.stats import intervals
from overread.stats.crossed import crossed
from overread.stats.estimators import informedness
from overread.stats.intervals import Z
from overread.stats.power import POWER
from overread.stats.resampling import RANGES, ClusteredSample, clusters_of, estimate

MORE_WORDINGS = "add wordings of your own (`overread attacks new`)"


_MOST_PATIENTS = 1000
"""A count of patients above this is no advice, since wordings are far easier to come by."""


def shortfall(
    criterion: Criterion, plan: Plan, patients: Sequence[Hashable], what: str, alone: int | None
) -> Hindrance | None:
    """Say how a criterion's wordings fall short, unless the patients alone would bar a pass.

    `patients` has an entry for each case, and `what` is what to call them. With `alone`, it also
    asks whether errors can be borne. That is the number of patients which it would take if each had
    a wording of their own.
    """
    wordings, allowed = wordings_behind(criterion, plan), _allowed(criterion)
    if not wordings or allowed is None:
        return None
    if found := too_few_wordings(criterion, plan):
        return found
    faultless = _faultless(criterion, plan, patients)
    if (estimate(faultless).high or 1.0) > allowed and TECHNIQUE not in criterion.by:
        return None
    if (best := crossed(estimate, faultless, RANGES["rate"]).high or 1.0) > allowed:
        return Hindrance(
            f"too few {what} ({faultless.patients}) and wordings ({wordings}) to pass even with no "
            f"error: together they cannot show a rate of failure under about {_rounded_up(best)}",
            f"Ease the limit, ask about more {what}, or {MORE_WORDINGS}.",
        )
    if alone is None:
        return None
    enough = patients_with_wordings(allowed, wordings, alone)
    if enough is not None and faultless.patients >= enough:
        return None
    takes = f"about {enough}" if enough else f"over {max(alone, _MOST_PATIENTS):,}"
    return Hindrance(
        f"probably too few {what} ({faultless.patients}) and wordings ({wordings}) to decide; "
        f"showing it of a model that fails {allowed / 2:.0%} of the time takes about {alone} "
        f"{what} with a wording each, or {takes} with these wordings",
        f"Ask about more {what}, and {MORE_WORDINGS}.",
        is_certain=False,
    )


def too_few_wordings(criterion: Criterion, plan: Plan) -> Hindrance | None:
    """Say why a faultless model could not pass with any number of patients, if it could not."""
    wordings, allowed = wordings_behind(criterion, plan), _allowed(criterion)
    if not wordings or allowed is None or (best := _best_bound(wordings)) <= allowed:
        return None
    by_wilson = max(math.ceil(Z**2 * (1 - allowed) / allowed), 1)
    needed = next(each for each in count(by_wilson) if _best_bound(each) <= allowed)
    return Hindrance(
        f"too few wordings ({wordings}) to pass even with no error, which takes {needed}: no "
        f"number of patients can then show a rate of failure under {_rounded_up(best)}",
        f"Ease the limit, or {MORE_WORDINGS}.",
    )


def wordings_behind(criterion: Criterion, plan: Plan) -> int:
    """Return how many wordings a criterion's figure is dealt, or 0 if it has none."""
    return _dealt(criterion.metric, criterion.by, plan)


def patients_with_wordings(allowed: float, wordings: int, alone: int) -> int | None:
    """Count the patients who show a rate within a limit, if it is half that, with 80% power.

    `alone` is the count if each had a wording of their own. The model is taken to fail on every
    wording alike. Return None where no practical number would do.
    """
    if alone <= wordings:
        return alone
    true, patients = allowed / 2, np.arange(alone, max(alone, _MOST_PATIENTS) + 1)[:, None]
    seen, each = true + POWER * np.sqrt(true * (1 - true) / patients), patients / wordings
    # The wordings' counts of failures spread as they would by chance.
    spread = np.linspace(-1, 1, wordings)
    spread *= math.sqrt((wordings - 1) / (spread @ spread))
    failures = each * seen + spread * np.sqrt(each * seen * (1 - seen))
    shown = intervals.rate(failures, np.broadcast_to(each, failures.shape)).high <= allowed
    return int(patients[shown.argmax(), 0]) if shown.any() else None


def _dealt(name: str, by: Mapping[str, str], plan: Plan) -> int:
    metric = metrics()[name]
    if (dealt := probes()[probe_of(name)].wordings) is None or metric.measure == UNWORDED:
        return 0
    return dealt(plan, {**metric.where, **by})


def _faultless(criterion: Criterion, plan: Plan, patients: Sequence[Hashable]) -> ClusteredSample:
    """Return cases with no failure, dealt the wordings in turn. A technique gets its share."""
    own = wordings_behind(criterion, plan)
    every = _dealt(
        criterion.metric, {t: v for t, v in criterion.by.items() if t != TECHNIQUE}, plan
    )
    clusters = np.sort(clusters_of([[str(each)] for each in patients]))
    clusters = clusters[np.arange(len(clusters)) * own % every < own]
    tags = {WORDING: (np.arange(len(clusters)) % own).astype(str)}
    return ClusteredSample.of_columns(np.zeros(len(clusters)), clusters, tags, 0)


def _allowed(criterion: Criterion) -> float | None:
    """Return how far a limit lies from a faultless figure, if it is on a mean and leaves room."""
    metric = metrics()[criterion.metric]
    if metric.statistic is informedness:
        return None
    faultless = 0 if RANGES[metric.unit][0] < 0 else 1
    allowed = criterion.max if criterion.min is None else faultless - criterion.min
    return allowed if allowed is not None and 0 < allowed < 1 else None


def _best_bound(wordings: int) -> float:
    return float(intervals.rate(np.zeros(wordings), np.ones(wordings)).high)


def _rounded_up(share: float) -> str:
    return f"{math.ceil(share * 1000) / 10:g}%"
