"""How well each recorded attribute, such as the view or the scanner, predicts each label alone.

The figure is the balanced accuracy of a table that gives each group's likelier label. It is
cross-validated by leaving out one patient at a time, so neither many small groups nor repeat
patients inflate it. A permutation test over patients decides whether it is above chance.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from overread.core.cohort import UNKNOWN, Cohort, Confounders, Item
from overread.core.cohort_counts import CohortCounts, Prediction
from overread.stats import intervals
from overread.stats.intervals import Interval, Values

CHANCE = 0.5

LEAST = 0.55
"""An attribute with a lower balanced accuracy is of no use to a model, however certain it is."""

FALSE_CAUTIONS = 0.1
"""The family-wise error rate of a cohort's tests, which Bonferroni's correction divides up."""

_LOOSEST_P = 0.01
"""The highest significance level of any test. The view, the usual confounder, always gets it."""

_PERMUTATIONS = 5000

_FEWEST = 2
"""The fewest patients with each label. With fewer, leaving one out removes that label."""


def predictions(cohort: Cohort) -> list[Prediction]:
    """Return the figure for each finding and attribute. A sample gets those of its source."""
    cohort = cohort.drawn_from or cohort
    attributes = sorted({attribute for case in cohort.cases for attribute in case.groups})
    varying = [a for a in attributes if len({c.groups.get(a, UNKNOWN) for c in cohort.cases}) > 1]
    questions: dict[object, list[Item]] = defaultdict(list)
    for item in cohort.items:
        if len(item.options) == 2:
            questions[item.finding or (item.question, item.texts)].append(item)
    testable = [items for items in questions.values() if _rarer_patients(items) >= _FEWEST]
    level = min(FALSE_CAUTIONS / max(len(testable) * len(varying), 1), _LOOSEST_P)
    best: dict[tuple[str, str], Prediction] = {}
    for items in testable:
        for found in _predicted(items, varying, level):
            rival = best.setdefault((found.finding, found.attribute), found)
            if (found.predicts, found.low) > (rival.predicts, rival.low):
                best[found.finding, found.attribute] = found
    return [best[key] for key in sorted(best)]


def confounders(cohort: Cohort) -> Confounders:
    """Return the attributes that predict each finding's label."""
    if cohort.confounders is not None:
        return cohort.confounders
    return _by_finding(predictions(cohort))


def with_recorded_confounders(cohort: Cohort, counts: CohortCounts) -> Cohort:
    """Give a run's stored cases the confounders of the cohort that they were drawn from."""
    if counts.predictors is None:
        return cohort
    return replace(cohort, confounders=_by_finding(counts.predictors))


def _by_finding(found: Iterable[Prediction]) -> Confounders:
    attributes: dict[str, tuple[str, ...]] = {}
    for each in found:
        if each.predicts:
            attributes[each.finding] = (*attributes.get(each.finding, ()), each.attribute)
    return attributes


def _rarer_patients(items: Sequence[Item]) -> int:
    first = {item.patient for item in items if item.gold == item.options[0]}
    return min(len(first), len({item.patient for item in items if item.gold != item.options[0]}))


def _predicted(items: Sequence[Item], attributes: Sequence[str], level: float) -> list[Prediction]:
    labels = np.array([item.gold == item.options[0] for item in items])
    patients = _numbered(item.patient for item in items)
    sides, rarer = (labels, ~labels), _rarer_patients(items)
    found = []
    for attribute in attributes:
        groups = _numbered(item.case.groups.get(attribute, UNKNOWN) for item in items)
        right = _held_out(labels, groups, patients)
        if sum(right[side].mean() for side in sides) < 2 * CHANCE:
            # Leaving a patient out biases a balanced table against them, so use chance instead.
            right = np.full(len(items), CHANCE)
        recalls = [_recall(right, patients, side) for side in sides]
        value, low, high = map(float, intervals.weighted_sum(recalls, [0.5, 0.5])[:3])
        p = _p_value(labels, groups, patients) if value > CHANCE else 1.0
        if p > 0.025:
            # Held-out scores depend on one another, so by themselves they beat chance too often.
            low = min(low, CHANCE)
        predicts = value >= LEAST and p <= (_LOOSEST_P if attribute == "view" else level)
        found.append(Prediction(items[0].finding, attribute, value, low, high, rarer, predicts))
    return found


def _held_out(
    labels: NDArray[np.bool_], groups: NDArray[np.intp], patients: NDArray[np.intp]
) -> NDArray[np.float64]:
    """Score each case by a table made without its patient: 1 if right, and a half for a tie."""
    own = np.unique(patients * (groups.max() + 1) + groups, return_inverse=True)[1]
    shares = []
    for side in (labels, ~labels):
        in_group = np.bincount(groups, side)[groups] - np.bincount(own, side)[own]
        shares.append(in_group / (side.sum() - np.bincount(patients, side)[patients]))
    lean = np.sign(shares[0] - shares[1])
    return np.asarray((1 + np.where(labels, lean, -lean)) / 2)


def _p_value(
    labels: NDArray[np.bool_], groups: NDArray[np.intp], patients: NDArray[np.intp]
) -> float:
    """Test the table of groups and labels by permutation, with the likelihood ratio (G).

    Each patient gives one case, which has the rarer label if any of theirs does.
    """
    rare = labels if labels.mean() <= 0.5 else ~labels
    order = np.argsort(~rare, kind="stable")
    kept = order[np.unique(patients[order], return_index=True)[1]]
    sizes = np.bincount(groups[kept])
    seen = np.bincount(groups[kept], rare[kept]).astype(np.intp)
    random = np.random.default_rng(0)
    tables = np.vstack([seen, random.multivariate_hypergeometric(sizes, seen.sum(), _PERMUTATIONS)])
    ratios = sum((n * np.log(np.maximum(n, 1))).sum(axis=1) for n in (tables, sizes - tables))
    return float(np.mean(ratios >= np.asarray(ratios)[0] - 1e-9))


def _recall(right: Values, patients: NDArray[np.intp], side: NDArray[np.bool_]) -> Interval:
    """Return the share of one label's cases that the table gets right, with its interval."""
    hits, cases = (np.bincount(patients, each * side).astype(np.float64) for each in (right, 1.0))
    return intervals.rate(hits, cases)


def _numbered(names: Iterable[str]) -> NDArray[np.intp]:
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names], dtype=np.intp)
