"""Corrects the prevalence that a machine read from reports, by the grades of its labels."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np

from overread.core.cohort import YES_NO, Item
from overread.core.enrichment import FindingDraw, LabelDraw, Prevalence
from overread.core.review import GOLD_OF
from overread.stats.prevalence import TrueLabels, prevalence_of
from overread.stats.resampling import Estimate
from overread.stats.two_phase import IMPUTATIONS, Imputed, corrected


def corrected_prevalence(
    finding: FindingDraw,
    labels: Mapping[str, Sequence[Item]],
    grades: Mapping[str, str],
    imputed: Imputed,
) -> Prevalence | None:
    """Return the prevalence. `labels` holds the finding's machine-read items by their keys."""
    # By the label that was read, by the true one, and by imputation: no prior, then Jeffreys'.
    counts, cases = np.zeros((2, 2, 2 * IMPUTATIONS)), [0, 0]
    for key, items in labels.items():
        for item in items:
            cases[read := YES_NO.index(item.gold)] += 1
            if key in imputed:
                answers, drawn = imputed[key]
                golds = np.array([GOLD_OF.get(each, "") for each in answers])
                true = golds[drawn[: 2 * IMPUTATIONS]]
            else:
                true = np.array([GOLD_OF.get(grades[key], "") if key in grades else item.gold])
            counts[read] += [true == label for label in YES_NO]

    @cache
    def under(*row: float) -> Estimate:
        stays, turns = _true(finding.yes, row[0], row[1], cases[0])
        present = TrueLabels(stays, turns, finding.yes.found)
        stays, turns = _true(finding.no, row[3], row[2], cases[1])
        found = prevalence_of(finding, (present, TrueLabels(turns, stays, finding.no.found)))
        return Estimate(*found) if found else Estimate()

    rows = counts.reshape(4, -1).T.tolist()
    unbiased, wary = np.split(np.array([under(*row).value for row in rows], dtype=float), 2)
    (value, low, high, _), _ = corrected(unbiased, wary, lambda at: under(*rows[at]), (0, 1))
    return None if value is None or low is None or high is None else Prevalence(value, low, high)


def _true(drawn: LabelDraw, same: float, other: float, graded: int) -> tuple[float, float]:
    """Count the studies found under a label whose label stands, and those that have the other.

    The machine's labels go as the `graded` ones in the run do. People's are taken as they are.
    """
    standing = drawn.found - drawn.turned
    if not graded:
        return standing, drawn.turned
    read = min(drawn.found - drawn.by_people, standing)
    return standing - read + read * same / graded, drawn.turned + read * other / graded
