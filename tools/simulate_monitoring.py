"""Simulates monitoring: false alarms in 24 months, and how soon a real drop raises an alarm.

    python tools/simulate_monitoring.py [SITES] [alarms|delays]

It prints the tables in docs/monitoring.md. Each month's figure and interval come from the functions
that audits use, and each look is `repeated_looks.breaches`, as in `overread monitor`. For false
alarms the model is exactly at every limit. A figure that is slow to compute is computed for
`STOCK` months, from which the sites draw theirs.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator
from scipy.special import logsumexp, ndtri
from scipy.stats import binom

import simulate_counts
import simulate_grading
from overread.stats import calibration, estimators, intervals, subgroups
from overread.stats.crossed import crossed
from overread.stats.intervals import Interval, rate
from overread.stats.repeated_looks import FALSE_ALARMS, HORIZON, Limit, Observed, breaches
from overread.stats.resampling import RANGES, ClusteredSample, Estimate, estimate
from simulated_cohorts import REPEATS

STOCK = 2000
CORRELATION = 0.5

Months: TypeAlias = tuple[Sequence[Observed | None], np.ndarray]
"""A site's figure in each month, and how far each two months share their patients."""
Site: TypeAlias = Callable[[Generator], Months]

_APART = np.eye(HORIZON)


class Scenario(NamedTuple):
    """A site has `limit.among` such figures, each with its own luck, which is the worst case."""

    name: str
    limit: Limit
    site: Site


def first_alarm(limit: Limit, months: Months) -> int | None:
    return next((look for look, found in enumerate(breaches(limit, *months)) if found), None)


def false_alarms(scenario: Scenario, sites: int) -> float:
    random, limit = np.random.default_rng(0), scenario.limit

    def alarms() -> bool:
        looks = (first_alarm(limit, scenario.site(random)) for _ in range(limit.among))
        return any(look is not None for look in looks)

    return sum(alarms() for _ in range(sites)) / sites


def _observed(found: Interval, cases: np.ndarray | float) -> list[Observed | None]:
    rows = np.column_stack(np.broadcast_arrays(*found[:3], cases)).tolist()
    return [Observed(*row) if np.isfinite(row).all() else None for row in rows]


def _hits(
    random: Generator, truth: float | np.ndarray, cases: np.ndarray, correlation: float = 0
) -> np.ndarray:
    """Draw each month's hits by patient. `truth` may differ from month to month."""
    chance = np.broadcast_to(np.reshape(truth, (-1, 1)), (HORIZON, len(cases)))
    if correlation:
        size = 1 / correlation - 1
        chance = random.beta(chance * size, (1 - chance) * size)
    return random.binomial(cases.astype(int), chance).astype(np.float64)


def rates(truth: float | np.ndarray, patients: int, repeats: str = "", alike: float = 0) -> Site:
    cases = 1.0 * REPEATS[repeats or "one case each"](np.arange(patients))
    return lambda random: (
        _observed(rate(_hits(random, truth, cases, alike), cases), cases.sum()),
        _APART,
    )


def returning(truth: float, patients: int, share: float) -> Site:
    """Keep that share of each month's patients for the next. Each is always read the same way."""

    def site(random: Generator) -> Months:
        is_new = random.random((HORIZON, patients)) >= share
        came = np.maximum.accumulate(is_new * np.arange(HORIZON)[:, None])
        hits = np.take_along_axis(_hits(random, truth, np.ones(patients)), came, 0)
        alike = (came[:, None] == came[None]).mean(-1)
        return _observed(rate(hits, np.ones(patients)), patients), alike

    return site


def of_two_classes(figure: str, positives: int, negatives: int, truth: float = 0.9) -> Scenario:
    """Simulate a figure of a model whose sensitivity and specificity are both `truth`."""
    present = 1.0 * (np.arange(positives + negatives) < positives)
    absent, right, wrong = 1 - present, truth * positives, (1 - truth) * negatives
    limit = {
        "Balanced accuracy": Limit(truth, True),
        "Informedness": Limit(truth - 0.5, True, RANGES["difference"]),
        "F1": Limit(2 * right / (right + wrong + positives), True),
        "PPV at a prevalence of 10%": Limit(truth / (9 - 8 * truth), True, is_predictive=True),
    }[figure]

    def site(random: Generator) -> Months:
        hits, alarms = _hits(random, truth, present), _hits(random, 1 - truth, absent)
        recalls = [rate(hits, present), rate(absent - alarms, absent)]
        if figure == "F1":
            found = intervals.f1(hits, present, alarms, absent)
        elif figure.startswith("PPV"):
            found = intervals.predictive_value(recalls[0], rate(alarms, absent), 0.1)
        else:
            found = intervals.weighted_sum(recalls, [0.5, 0.5])
            found = found.scaled(1, -0.5) if figure == "Informedness" else found
        return _observed(found, len(present)), _APART

    return Scenario(f"{figure}, {positives} positives and {negatives} negatives", limit, site)


def gaps(truth: float, patients: int, groups: int) -> Site:
    """Put half of the groups at 90%, and the rest lower by the true gap."""
    own = [1.0 * (np.arange(patients * groups) % groups == group) for group in range(groups)]

    def site(random: Generator) -> Months:
        hits = [_hits(random, 0.9 - truth * (at % 2), cases) for at, cases in enumerate(own)]
        found = subgroups.widest(lambda z: list(map(partial(rate, z=z), hits, own)), groups)
        return [Observed(*each, patients) for each in zip(*found, strict=True)], _APART

    return site


def stocked(month: Callable[[Generator], Estimate], cases: int) -> Site:
    @cache
    def stock() -> list[Observed | None]:
        random = np.random.default_rng(1)
        found = (month(random) for _ in range(STOCK))
        return [None if each.value is None else Observed(*each[:3], cases) for each in found]

    return lambda random: ([stock()[at] for at in random.integers(STOCK, size=HORIZON)], _APART)


def _sample(values: np.ndarray, **tags: np.ndarray) -> ClusteredSample:
    return ClusteredSample.of_columns(1.0 * values, np.arange(len(values)), tags, 0)


def _auroc(random: Generator) -> Estimate:
    present = np.arange(100) < 20
    scores = random.standard_normal(100) + present * np.sqrt(2) * ndtri(0.9)
    return estimators.auroc_interval("label", _sample(scores, label=np.where(present, "yes", "no")))


def _errors(pattern: str, random: Generator) -> Estimate:
    counts = simulate_counts.PATTERNS[pattern][0](random, 0.3, np.arange(60))
    return estimate(_sample(counts), unit="count")


def _drop(random: Generator) -> Estimate:
    return estimate(_sample(random.random(60) < 0.1), unit="difference")


def _calibration(random: Generator) -> Estimate:
    stated = random.uniform(0.5, 1, 200)
    errors, bins = (random.random(200) < stated - 0.05) - stated, (stated * 10).astype(np.intp)
    return Estimate.of(calibration.bounded(errors, bins, np.arange(200)))


def _worded(random: Generator) -> Estimate:
    """The wordings are new each month, which gives chance more scope than the same ones would."""
    wordings = np.arange(60) % 24
    failed = (random.random(24) < 0.2)[wordings]
    return crossed(estimate, _sample(failed, wording=wordings.astype(str)), (0, 1))


def _graded(looks: Iterable[Estimate]) -> Estimate:
    """Return a figure after its first round of grades."""
    rounds = iter(looks)
    next(rounds)
    return next(rounds)


def corrected() -> Iterator[Scenario]:
    judge = simulate_grading.Design(60, 0.9, flatters=0.3, blames=0.1, grades=30)
    yield Scenario(
        "Rate, a judge that blames 10% of hits, 60 patients and 30 grades",
        Limit(0.9, True),
        stocked(lambda random: _graded(simulate_grading.looks(judge, random)), 120),
    )
    labels = simulate_grading.LabelDesign(60, 120, right=0.8, grades=60, hidden=0.01)
    yield Scenario(
        "Rate, 20% of 60 positive labels wrong, 60 grades",
        Limit(simulate_grading.ACCURACY, True),
        stocked(lambda random: _graded(simulate_grading.label_looks(labels, random)), 60),
    )


def scenarios() -> Iterator[Scenario]:
    for truth in (0.8, 0.95):
        for patients in (20, 100, 1000):
            name = f"Rate at least {truth:.0%}, {patients:,} patients"
            yield Scenario(name, Limit(truth, True), rates(truth, patients))
    yield Scenario("Rate at most 10%, 100 patients", Limit(0.1, False), rates(0.1, 100))
    yield Scenario(
        "10 such limits of 80%, 100 patients", Limit(0.8, True, among=10), rates(0.8, 100)
    )
    for repeats in ("1 to 5 cases", "14 cases each", "a tenth have 10"):
        for patients in (20, 100):
            site = rates(0.9, patients, repeats, CORRELATION)
            yield Scenario(f"Rate, {patients} patients, {repeats}", Limit(0.9, True), site)
    for share in (0.3, 0.9):
        name = f"Rate, {share:.0%} of 100 patients return"
        yield Scenario(name, Limit(0.8, True), returning(0.8, 100, share))
    for figure in ("Balanced accuracy", "Informedness", "F1", "PPV at a prevalence of 10%"):
        yield of_two_classes(figure, 20, 80)
        yield of_two_classes(figure, 100, 400)
    yield of_two_classes("PPV at a prevalence of 10%", 15, 400, truth=0.6)
    yield of_two_classes("PPV at a prevalence of 10%", 300, 100, truth=0.95)
    yield Scenario("AUROC, 20 positives and 80 negatives", Limit(0.9, True), stocked(_auroc, 100))
    name, limit = "Paired drop, 60 patients", Limit(0.1, False, RANGES["difference"])
    yield Scenario(name, limit, stocked(_drop, 60))
    for pattern in ("Overdispersed, shape 0.3", "Always 5 at once"):
        name, limit = f"Errors in 60 drafts, {pattern.lower()}", Limit(0.3, False, RANGES["count"])
        yield Scenario(name, limit, stocked(partial(_errors, pattern), 60))
    for truth, groups in ((0.1, 2), (0.02, 4)):
        limit = Limit(truth, False, (-1, 1), accumulates=False)
        yield Scenario(f"Gap, {groups} groups of 50", limit, gaps(truth, 50, groups))
    limit = Limit(0.05, False, (-1, 1), accumulates=False)
    yield Scenario("Calibration error, 200 patients", limit, stocked(_calibration, 200))
    limit = Limit(0.2, False, accumulates=False)
    yield Scenario("Attack in 24 wordings, 60 patients", limit, stocked(_worded, 60))
    yield from corrected()


def e_detector(limit: Limit, months: Months) -> int | None:
    """Return the first alarm of the rival method, which is only for a plain rate.

    It averages the likelihood ratio over the month of a change and its size, and goes by Ville's
    inequality.
    """
    hits, cases = np.array([(each.value * each.cases, each.cases) for each in months[0]]).T
    worse = limit.value - np.array([[0.025], [0.05], [0.1], [0.2], [0.4]])
    gain, loss = np.log(worse / limit.value), np.log((1 - worse) / (1 - limit.value))
    ratios = hits * gain + (cases - hits) * loss
    so_far = ratios.cumsum(1)
    since_any = so_far + np.logaddexp.accumulate(ratios - so_far, axis=1)
    mean = logsumexp(since_any, axis=0) - np.log(len(worse) * HORIZON)
    crossed_at = np.flatnonzero(mean >= np.log(limit.among / FALSE_ALARMS))
    return int(crossed_at[0]) if len(crossed_at) else None


class Delay(NamedTuple):
    """The median number of months to an alarm, counting that of the drop, and the share found."""

    median: float
    found: float

    def __str__(self) -> str:
        return f"{f'{self.median:.0f}' if np.isfinite(self.median) else '-'} ({self.found:.0%})"


def delay(
    limit: Limit, patients: int, drop: float, month: int, sites: int, method=first_alarm
) -> Delay:
    """Simulate a model that falls from its limit in that month, counted from 1.

    Sites with a false alarm before then are left out.
    """
    site = rates(limit.value - drop * (np.arange(1, HORIZON + 1) >= month), patients)
    random = np.random.default_rng(0)
    looks = (method(limit, site(random)) for _ in range(sites))
    waits = np.array([np.inf if look is None else look + 2 - month for look in looks])
    waits = waits[waits > 0]
    return Delay(np.quantile(waits, 0.5, method="higher"), np.isfinite(waits).mean())


def at_once(limit: Limit, patients: int, truth: float) -> float:
    """Return the exact chance that a fall from 95% in the last month alarms in that month."""

    def month(hits: int) -> Observed:
        found = rate(1.0 * (np.arange(patients) < hits), np.ones(patients))
        return Observed(*map(float, found[:3]), patients)

    history = [month(round(0.95 * patients))] * (HORIZON - 1)
    return sum(
        binom.pmf(hits, patients, truth)
        for hits in range(patients + 1)
        if first_alarm(limit, ([*history, month(hits)], _APART)) is not None
    )


def print_false_alarms(sites: int) -> None:
    print("| Each month's figure | False alarms in 24 months |\n|---|---|")
    for scenario in scenarios():
        print(f"| {scenario.name} | {false_alarms(scenario, sites):.1%} |", flush=True)


def print_delays(sites: int) -> None:
    drops = [(drop, month) for drop in (0.1, 0.2) for month in (1, 19)]
    names = " | ".join(f"{drop * 100:.0f} points, month {month}" for drop, month in drops)
    for method in (first_alarm, e_detector):
        print(f"\n{method.__name__}\n| Limit | Limits | Patients | {names} |\n{'|---' * 7}|")
        for truth, among in ((0.8, 1), (0.8, 10), (0.95, 1)):
            for patients in (20, 50, 200):
                limit = Limit(truth, True, among=among)
                cells = (delay(limit, patients, *each, sites, method) for each in drops)
                row = [f"{truth:.0%}", among, patients, *cells]
                print(f"| {' | '.join(map(str, row))} |", flush=True)
    print("\n| Limit | Limits | From 95% to 50%, found at once with 20, 40 and 100 patients |")
    for truth, among in ((0.8, 1), (0.8, 10), (0.9, 1), (0.9, 10)):
        shares = (at_once(Limit(truth, True, among=among), size, 0.5) for size in (20, 40, 100))
        print(f"| {truth:.0%} | {among} | {', '.join(f'{each:.0%}' for each in shares)} |")


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 2000
    for table, show in {"alarms": print_false_alarms, "delays": print_delays}.items():
        if sys.argv[2:] in ([], [table]):
            show(count)
