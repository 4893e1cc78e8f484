"""Counts a run's confusing pairs before it starts. It loads no model, and stores nothing."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from overread.analysis.plan_check.pair_forecast import PairCount, PairForecast, PairKind
from overread.battery.pairs.simulation import most_possible, simulate
from overread.battery.probe import Setup
from overread.battery.probes.pairs import PROBE, brought, most_pairs
from overread.battery.probes.swap import unmatched_swaps
from overread.core.pair import Pair
from overread.services.audit.pair_mining import mined_before
from overread.services.models.model_store import GENERAL_ENCODER
from overread.vault.store import Vault


class Foreseen(NamedTuple):
    """A forecast, and the pairs by which to judge the plan's limits. They may be stand-ins."""

    forecast: PairForecast | None
    pairs: Sequence[Pair] = ()
    exact: bool = True


def foresee_pairs(vault: Vault, setup: Setup, *, is_served: bool | None) -> Foreseen:
    """Forecast a plan's pairs, if it has the probe. `is_served` is None if no model is named."""
    plan, items = setup.plan, setup.cohort.closed
    if not plan.includes(PROBE.id) or "questions" not in setup.abilities:
        return Foreseen(None)
    if published := brought(setup):
        counts = [_exactly("published", published)]
        return Foreseen(PairForecast(at_most=len(published), sample_limits=False, counts=counts))
    most, possible = most_pairs(plan), most_possible(items)
    before, counts, cases = mined_before(vault, setup), [], []
    for kind in _kinds(plan.pairs.encoder, is_served) if possible else ():
        is_neutral = kind == "neutral"
        stored = [each for each in before if each[0].is_neutral == is_neutral]
        counts += [_exactly(kind, each) for each in stored]
        if stored and is_neutral:
            cases.append((_in_use(stored[-1]), True))
        elif plan.pairs.medical is None and (is_neutral or plan.pairs.general is None):
            # Another model's count is no forecast of this one's, so the estimate is given too.
            low, median, high, pairs = simulate(items, most, neutral=is_neutral)
            counts.append(PairCount(kind=kind, pairs=median, exact=False, low=low, high=high))
            cases.append((list(pairs), False))
        else:
            cases.append((unmatched_swaps(setup)[:most], False))
    union = _in_use(vault.pairs.among(setup.cohort)) if plan.pairs.union else None
    forecast = PairForecast(
        at_most=min(most, possible),
        sample_limits=most < possible,
        counts=counts,
        union=None if union is None else len(union),
    )
    if not cases:
        return Foreseen(forecast)
    fewest, exact = min(cases, key=lambda case: len(case[0]))
    if union and len(union) >= len(fewest):
        return Foreseen(forecast, union, exact)
    # An estimate of none must not be taken for a proof that the probe cannot run.
    return Foreseen(forecast, fewest if fewest or exact else unmatched_swaps(setup)[:1], exact)


def _kinds(encoder: str, is_served: bool | None) -> list[PairKind]:
    if encoder:
        return ["neutral" if encoder == GENERAL_ENCODER else "medical"]
    if is_served is None:
        return ["medical", "neutral"]
    return ["neutral" if is_served else "medical"]


def _in_use(pairs: Iterable[Pair]) -> list[Pair]:
    return [pair for pair in pairs if not pair.easy and pair.review != "rejected"]


def _exactly(kind: PairKind, pairs: Sequence[Pair]) -> PairCount:
    count, encoder = len(_in_use(pairs)), pairs[0].encoder or None
    return PairCount(kind=kind, pairs=count, exact=True, low=count, high=count, encoder=encoder)
