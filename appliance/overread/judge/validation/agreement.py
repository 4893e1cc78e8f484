"""Measures how far a judge's rulings agree with the labels of a file."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import combinations
from statistics import fmean

from overread.core.records import Record
from overread.judge.validation.findings import Detection, detection
from overread.judge.validation.labelled_rows import LabelledReply
from overread.judge.validation.tallies import Pair, percentile_interval, resampled, value_of
from overread.stats.agreement import kappa


class Scores(Record):
    """A judge's scores on `n` rows. Its `failures` are counted, and left out of the rates."""

    n: int
    accuracy: float | None
    kappa: float | None
    sensitivity: float | None
    specificity: float | None
    kappa_interval: list[float] | None
    failures: int
    seconds_each: float | None


class SliceScores(Scores):
    by: dict[str, str]


class Disagreement(Record):
    id: str
    label: str
    judge: str


class LabelAgreement(Scores):
    """A judge's scores on a whole file, and on its parts."""

    raters_kappa: float | None
    slices: list[SliceScores]
    findings: Detection | None
    disagreements: list[Disagreement]


def agreement(
    rows: Sequence[LabelledReply], given: Sequence[str | None], seconds: Sequence[float] = ()
) -> LabelAgreement:
    """Score a judge's verdicts, in which None is a failure. `seconds` holds each row's time."""

    def scores(places: Sequence[int]) -> Scores:
        times = [seconds[n] for n in places] if seconds else []
        return _scores([rows[n] for n in places], [given[n] for n in places], times)

    votes = [pair for row in rows for pair in combinations(row.raters, 2)]
    return LabelAgreement(
        **dict(scores(range(len(rows)))),
        raters_kappa=value_of(kappa, [*votes, *((b, a) for a, b in votes)]),
        slices=[SliceScores(by=by, **dict(scores(places))) for by, places in slices_of(rows)],
        findings=detection(rows, given),
        disagreements=[
            Disagreement(id=row.id, label=row.label, judge=word)
            for row, word in zip(rows, given, strict=True)
            if word is not None and row.as_label(word) != row.label
        ],
    )


def slices_of(rows: Sequence[LabelledReply]) -> list[tuple[dict[str, str], list[int]]]:
    """Return each slice that is less than the whole file, with the places of its rows."""
    places: dict[tuple[str, str], list[int]] = defaultdict(list)
    for place, row in enumerate(rows):
        for entry in row.slices.items():
            places[entry].append(place)
    return [
        (dict([entry]), part) for entry, part in sorted(places.items()) if len(part) < len(rows)
    ]


def _scores(
    rows: Sequence[LabelledReply], given: Sequence[str | None], seconds: Sequence[float]
) -> Scores:
    judged = [(row, word) for row, word in zip(rows, given, strict=True) if word is not None]
    pairs = [(row.label, row.as_label(word)) for row, word in judged]
    return Scores(
        n=len(pairs),
        accuracy=_share_right(pairs),
        kappa=value_of(kappa, pairs),
        sensitivity=_share_right(pair for pair in pairs if pair[0] == "1"),
        specificity=_share_right(pair for pair in pairs if pair[0] == "0"),
        kappa_interval=percentile_interval(
            resampled(kappa, pairs, [row.group for row, _ in judged])
        ),
        failures=len(rows) - len(pairs),
        seconds_each=fmean(seconds) if seconds else None,
    )


def _share_right(pairs: Iterable[Pair]) -> float | None:
    hits = [label == verdict for label, verdict in pairs]
    return fmean(hits) if hits else None
