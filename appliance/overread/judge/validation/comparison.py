"""Compares two judges on the same labelled rows, by the paired difference in kappa."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal

from overread.core.records import Record
from overread.judge.validation.agreement import slices_of
from overread.judge.validation.labelled_rows import LabelledReply
from overread.judge.validation.tallies import Pair, percentile_interval, resampled, value_of
from overread.stats.agreement import kappa

FEWEST_GROUPS = 6
"""Judges that differ in fewer groups cannot be told apart: even a sign test could not reach 5%."""


class KappaDifference(Record):
    """The first judge's kappa minus the second's, over all `n` rows, with each failure as wrong.

    Attributes:
        differing_groups: The groups in which the two judges' verdicts are not the same.
        better: The judge that these rows show to be better, or None if they cannot tell.
    """

    n: int
    judge_kappa: float | None
    against_kappa: float | None
    difference: float | None
    interval: list[float] | None
    differing_groups: int
    better: Literal["judge", "against"] | None


class SliceDifference(KappaDifference):
    by: dict[str, str]


class PairedDisagreement(Record):
    """A row that either judge got wrong. A verdict of None is a failure."""

    id: str
    label: str
    judge: str | None
    against: str | None


class Comparison(KappaDifference):
    slices: list[SliceDifference]
    disagreements: list[PairedDisagreement]


def comparison(
    rows: Sequence[LabelledReply], first: Sequence[str | None], second: Sequence[str | None]
) -> Comparison:
    """Compare two judges' verdicts on the same rows, in which None is a failure."""

    def difference(places: Sequence[int]) -> KappaDifference:
        part = [rows[n] for n in places]
        ours, theirs = (_pairs(part, [given[n] for n in places]) for given in (first, second))
        return _difference(ours, theirs, [row.group for row in part])

    return Comparison(
        **dict(difference(range(len(rows)))),
        slices=[SliceDifference(by=by, **dict(difference(part))) for by, part in slices_of(rows)],
        disagreements=[
            PairedDisagreement(id=row.id, label=row.label, judge=ours, against=theirs)
            for row, ours, theirs in zip(rows, first, second, strict=True)
            if any(word is None or row.as_label(word) != row.label for word in (ours, theirs))
        ],
    )


def _pairs(rows: Sequence[LabelledReply], given: Sequence[str | None]) -> list[Pair]:
    """Pair each label with its verdict. A failure becomes the wrong answer that costs most.

    That is the commonest other label, which adds most to the agreement expected by chance. As a
    category of its own, a failure would add nothing to that, and so would beat a wrong answer.
    """
    commonest = [label for label, _ in Counter(row.label for row in rows).most_common(2)]

    def wrong(row: LabelledReply) -> str:
        return next((label for label in commonest if label != row.label), "")

    return [
        (row.label, wrong(row) if word is None else row.as_label(word))
        for row, word in zip(rows, given, strict=True)
    ]


def _difference(
    first: Sequence[Pair], second: Sequence[Pair], groups: Sequence[str]
) -> KappaDifference:
    ours, theirs = value_of(kappa, first), value_of(kappa, second)
    differing = {group for group, a, b in zip(groups, first, second, strict=True) if a != b}
    difference, interval = None, None
    # Where every label is the same, kappa is 0 or undefined whatever a judge says.
    if ours is not None and theirs is not None and len({label for label, _ in first}) > 1:
        difference = ours - theirs
        draws = resampled(kappa, first, groups) - resampled(kappa, second, groups)
        interval = percentile_interval(draws)
    better: Literal["judge", "against"] | None = None
    if difference and len(differing) >= FEWEST_GROUPS:
        # A faultless judge beats one with a single answer by the same amount in every resample.
        low, high = interval or (difference, difference)
        better = "judge" if low > 0 else "against" if high < 0 else None
    return KappaDifference(
        n=len(groups),
        judge_kappa=ours,
        against_kappa=theirs,
        difference=difference,
        interval=interval,
        differing_groups=len(differing),
        better=better,
    )
