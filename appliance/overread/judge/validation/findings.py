"""Measures how well a judge detects findings in reports. Only `present` counts as positive."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from overread.core.records import Record
from overread.judge.validation.labelled_rows import PRESENT, LabelledReply
from overread.judge.validation.tallies import Pair, percentile_interval, resampled, value_of
from overread.stats.intervals import Values

_HIT, _MISS, _FALSE_ALARM = ("1", "1"), ("1", "0"), ("0", "1")


class DetectionScores(Record):
    """Precision, recall and F1 over `n` judged rows, of which `positives` are labelled present."""

    n: int
    failures: int
    positives: int
    precision: float | None
    recall: float | None
    f1: float | None


class FindingScores(DetectionScores):
    finding: str


class Detection(DetectionScores):
    """The scores of all findings together, so that `f1` is the micro F1, and then of each."""

    f1_interval: list[float] | None
    by_finding: list[FindingScores]


def detection(rows: Sequence[LabelledReply], given: Sequence[str | None]) -> Detection | None:
    """Return the scores of the rows whose task is `finding`, or None if there are none."""
    by_finding: dict[str, list[Pair | None]] = defaultdict(list)
    pairs, groups = [], []
    for row, word in zip(rows, given, strict=True):
        if row.finding is None:
            continue
        pair = None if word is None else (_binary(row.label), _binary(word))
        by_finding[row.finding].append(pair)
        if pair:
            pairs.append(pair)
            groups.append(row.group)
    if not by_finding:
        return None
    return Detection(
        **dict(_scores([pair for each in by_finding.values() for pair in each])),
        f1_interval=percentile_interval(resampled(_f1, pairs, groups)),
        by_finding=[
            FindingScores(finding=name, **dict(_scores(by_finding[name])))
            for name in sorted(by_finding)
        ],
    )


def _binary(word: str) -> str:
    return str(int(word in ("1", PRESENT)))


def _scores(outcomes: Sequence[Pair | None]) -> DetectionScores:
    pairs = [pair for pair in outcomes if pair]
    hits, misses, false_alarms = map(pairs.count, (_HIT, _MISS, _FALSE_ALARM))
    return DetectionScores(
        n=len(pairs),
        failures=len(outcomes) - len(pairs),
        positives=hits + misses,
        precision=hits / (hits + false_alarms) if hits + false_alarms else None,
        recall=hits / (hits + misses) if hits + misses else None,
        f1=value_of(_f1, pairs),
    )


def _f1(counts: Mapping[Pair, Values]) -> Values:
    hits, misses, false_alarms = (
        counts.get(cell, np.zeros(1)) for cell in (_HIT, _MISS, _FALSE_ALARM)
    )
    with np.errstate(invalid="ignore"):
        return 2 * hits / (2 * hits + misses + false_alarms)
