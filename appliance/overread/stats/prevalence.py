"""A finding's prevalence, from all of a site's reports and the true labels of a sample of them."""

import math
from typing import NamedTuple

import numpy as np

from overread.core.enrichment import FindingDraw, Prevalence
from overread.stats import intervals
from overread.stats.subgroups import SMALLEST_GROUP


class TrueLabels(NamedTuple):
    """The true labels in a sample of the reports that were read alike. Some may have neither."""

    yes: float
    no: float
    cases: float


def prevalence_of(
    finding: FindingDraw, checked: tuple[TrueLabels, TrueLabels] | None = None
) -> Prevalence | None:
    """Return the prevalence as the reports were read, or as samples of their labels correct it.

    `checked` is about the reports that were read as present, and then those read as absent. Each
    weighs as its share of all reports, and not as its share of the enriched sample.
    """
    share = finding.share_read
    if share is None or min(finding.yes.patients, finding.no.patients) < SMALLEST_GROUP:
        return None
    low, high = intervals.wilson(share, finding.yes.effective / share)
    if checked is None:
        return Prevalence(share, low, high)
    if not all(each.cases for each in checked):
        return None
    weights = share, 1 - share
    rates = [_rate(each) for each in checked]
    labelled = sum(w * (e.yes + e.no) / e.cases for w, e in zip(weights, checked, strict=True))
    value = sum(w * rate.value for w, rate in zip(weights, rates, strict=True))
    if not 0 < value < labelled:
        return None
    slope, pairs = abs(rates[0].value - rates[1].value), list(zip(weights, rates, strict=True))
    down = math.hypot(slope * (share - low), *(w * (r.value - r.low) for w, r in pairs))
    up = math.hypot(slope * (high - share), *(w * (r.high - r.value) for w, r in pairs))
    return Prevalence(
        value / labelled, max(value - down, 0) / labelled, min((value + up) / labelled, 1)
    )


def _rate(labels: TrueLabels) -> Prevalence:
    share = float(np.clip(labels.yes / labels.cases, 0, 1))
    return Prevalence(share, *intervals.wilson(share, labels.cases))
