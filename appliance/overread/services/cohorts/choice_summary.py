"""What `overread cohort` found and listed, and the words that the command and the UI share."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice

from overread.core.enrichment import Enrichment
from overread.core.records import Record
from overread.services.cohorts.reports.summary import labelling_rule

COUNT_HEADINGS = ("Finding", "Present", "Absent", "No label", "Prevalence")
SIZE_HEADINGS = ("Finding", "Label", "Sized for", "Patients needed", "Studies listed")
_KINDS_SHOWN = 6


class LabelRow(Record):
    """One label of one finding. It has no `needed` patients if the list is not enriched for it."""

    reports: int
    patients: int
    needed: int | None
    needed_for: str | None
    listed: int


class FindingRow(Record):
    """One finding. Its `prevalence` is among the reports that give a label, as they were read."""

    positive: LabelRow
    negative: LabelRow
    unlabelled: int
    prevalence: float | None


class Choice(Record):
    """The findings in a cohort's reports, and the list that follows.

    Attributes:
        reports: Those that the list is drawn from. The others are `left_out`, by reason.
        accessions: The length of the list. It was recorded only if it `is_kept`.
        recorded: The cohort's list as it now stands in the vault, which audits go by.
    """

    cohort: str
    reports: int
    patients: int
    period: tuple[str, str] | None
    limited_to: str
    left_out: Mapping[str, int]
    examinations: Mapping[str, int]
    unmentioned: str
    findings: Mapping[str, FindingRow]
    seed: int
    spare: int
    accessions: int
    is_kept: bool
    out: str | None
    recorded: Enrichment | None
    warnings: Sequence[str]

    def facts(self) -> Iterator[tuple[str, str]]:
        period = f", from {self.period[0]} to {self.period[1]}" if self.period else ""
        yield "Reports", f"{self.reports:,} of {self.patients:,} patients{period}"
        if self.limited_to:
            yield "Limited to", self.limited_to
        if self.left_out:
            yield "Left out", "\n".join(f"{n:,} {why}" for why, n in self.left_out.items())
        kinds = [f"{n:,} {kind}" for kind, n in islice(self.examinations.items(), _KINDS_SHOWN)]
        more = len(self.examinations) - len(kinds)
        yield "Examinations", "\n".join([*kinds, *([f"and {more:,} more kinds"] if more else [])])
        if (old := self.recorded) and not self.is_kept:
            yield "List in force", f"{old.listed:,} of {old.reports:,} studies, by seed {old.seed}"

    def count_rows(self) -> Iterator[tuple[str, ...]]:
        for name, row in self.findings.items():
            counts = (row.positive.reports, row.negative.reports, row.unlabelled)
            share = "-" if row.prevalence is None else f"{row.prevalence:.1%}"
            yield name, *(f"{count:,}" for count in counts), share

    def size_rows(self) -> Iterator[tuple[str, ...]]:
        for name, row in self.findings.items():
            for word, own in (("present", row.positive), ("absent", row.negative)):
                needed = "-" if own.needed is None else f"{own.needed:,}"
                yield name, word, own.needed_for or "not enriched", needed, f"{own.listed:,}"

    @property
    def reading(self) -> str:
        rule = labelling_rule(self.unmentioned)
        return f"A machine read these labels, and nobody has checked them. {rule}"

    @property
    def sizing(self) -> str:
        spare = f", with {self.spare}% to spare for lost studies and wrong labels"
        return (
            f"The list {'has' if self.is_kept else 'would have'} {self.accessions:,} studies, "
            f"by seed {self.seed}{spare if self.spare else ''}. A study can serve several findings."
        )
