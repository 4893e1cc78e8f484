"""The records that describe an ingest, its dry run and a stored cohort.

Each is printed as one flat JSON object. pydantic writes the fields of the last base class first,
which is why the keys that lead an object have a base class of their own.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Literal, TypeAlias

from overread.core.cohort import Case
from overread.core.cohort_counts import CohortCounts, LabelCounts, ReaderCounts
from overread.core.records import Record, SparseRecord
from overread.ingest.exclusion import Reason
from overread.ingest.images.header import KeyKind
from overread.ingest.sheets.columns import ColumnRole
from overread.services.cohorts.reports.summary import ReportCounts, ReportsRead

RowNumber: TypeAlias = int | str
"""A row's number. It is text that also names the worksheet, where several were read."""


class ColumnSummary(Record):
    """One column of a label sheet, with the role that it was given.

    Attributes:
        name: The finding or the attribute that it holds, if it holds one.
        why: The evidence for the role.
    """

    worksheet: str
    heading: str
    role: ColumnRole
    name: str
    why: str

    @property
    def title(self) -> str:
        return f"{self.worksheet}: {self.heading}" if self.worksheet else self.heading

    @property
    def is_stored(self) -> bool:
        return self.role not in (
            ColumnRole.IGNORE,
            ColumnRole.PRIVATE,
            ColumnRole.READER,
            ColumnRole.BOX,
        )


class ExcludedFile(Record):
    """A file that did not become a case. Its name can hold a patient's, and is never stored."""

    file: str
    reason: Reason


class RejectedQuestion(Record):
    """A row of a published question set that cannot be scored."""

    row: RowNumber
    reason: str


class QuestionSetSummary(Record):
    """The counts of a question set's rows, by what became of them."""

    format: str
    read: int
    matched: int
    repeated: int
    rejected: list[RejectedQuestion]
    unmatched_row_numbers: list[RowNumber]


class IngestOutcome(SparseRecord):
    """The files that an ingest left out, and the rows and images that found no match.

    The fields with a default are written only if a label sheet or a question set was given.

    Attributes:
        key: The kind of key by which the sheet's rows were matched to images.
        skipped_row_numbers: The rows that were taken for notes or totals.
        combined_rows: The rows that were joined to an earlier row about their study.
        unmatched_files: The images that no row names.
        reports_read: What this ingest found in reports. `study_reports` counts all that the cohort
            has. Both are written only if the cohort was ever given any.
    """

    excluded: list[ExcludedFile]
    unmatched_rows: int
    warnings: list[str]
    key: KeyKind | None = None
    columns: Sequence[ColumnSummary] = ()
    unmatched_row_numbers: Sequence[RowNumber] = ()
    skipped_row_numbers: Sequence[RowNumber] = ()
    combined_rows: int = 0
    question_set: QuestionSetSummary | None = None
    unmatched_images: int = 0
    unmatched_files: Sequence[str] = ()
    reports_read: ReportsRead | None = None
    study_reports: ReportCounts | None = None

    @property
    def combining(self) -> str:
        """The sentence that says how a study's several rows became one, if any did."""
        if not self.combined_rows:
            return ""
        return (
            f"Rows joined to an earlier row of their study: {self.combined_rows:,}. A reader's "
            "finding is positive if any of that reader's rows or boxes has it."
        )


class StudyParts(Record):
    """What a cohort's cases hold beside their main images.

    Attributes:
        films: The further radiographs. Each other field counts the cases that have such a part.
    """

    films: int
    volumes: int
    priors: int
    dates: int
    indications: int

    @classmethod
    def of(cls, cases: Sequence[Case]) -> "StudyParts":
        return cls(
            films=sum(len(case.films) for case in cases),
            volumes=sum(bool(case.volume) for case in cases),
            priors=sum(bool(case.prior) for case in cases),
            dates=sum(bool(case.date) for case in cases),
            indications=sum(bool(case.indication) for case in cases),
        )

    @property
    def counts(self) -> dict[str, int]:
        """Each count by the words that a command and the UI show it with."""
        return {
            "further films": self.films,
            "with a volume": self.volumes,
            "with a prior": self.priors,
            "with a date": self.dates,
            "with an indication": self.indications,
        }


class _CohortName(SparseRecord):
    cohort: str


class _StoredCounts(CohortCounts, _CohortName):
    added: int
    held: int
    windows_ignored: int
    studies_without_a_case: int = 0
    study_parts: StudyParts


class _ExpectedCounts(_CohortName):
    dry_run: Literal[True]
    images: int
    findings: dict[str, LabelCounts]
    readers: Mapping[str, ReaderCounts] = {}


class IngestSummary(IngestOutcome, _StoredCounts):
    """The result of an ingest, with the counts of the whole cohort after it.

    Attributes:
        added: The images that are new, and not held.
        held: The cohort's images that wait for review.
        windows_ignored: The new images whose DICOM window was unusable.
        studies_without_a_case: The cohort's studies that had no diagnostic image.
    """


class IngestPreview(IngestOutcome, _ExpectedCounts):
    """The result of a dry run. Its counts assume that every image renders and none is held."""


class CohortOverview(CohortCounts, _CohortName):
    """The counts of a stored cohort.

    Attributes:
        held: Its images that wait for review.
        exclusions: The number of files that were left out, for each reason.
        warnings: What its ingests left out or guessed.
    """

    held: int
    exclusions: Counter[str]
    study_reports: ReportCounts | None = None
    study_parts: StudyParts
    warnings: Sequence[str] = ()
