"""This module prints an ingest, or its dry run, as text."""

from collections import Counter
from collections.abc import Sequence

from overread.analysis.cohorts import disagreement
from overread.cli.output import fields, print_line, table
from overread.services.cohorts.reports.summary import (
    ONLY_REPORTS,
    READING_HEADINGS,
    ReportCounts,
    ReportsRead,
    report_lines,
)
from overread.services.cohorts.summaries import (
    ColumnSummary,
    IngestPreview,
    IngestSummary,
)

_FIRST_FEW = 10


def show_columns(columns: Sequence[ColumnSummary]) -> None:
    if columns:
        rows = ((column.title, f"{column.role} {column.name}", column.why) for column in columns)
        table(("Column", "Taken as", "Because"), rows, left=3)
        print_line()


def show_ingested(summary: IngestSummary | IngestPreview) -> None:
    if summary.study_reports and not summary.images:
        verb = "would have" if isinstance(summary, IngestPreview) else "has"
        lead = "Dry run. " if isinstance(summary, IngestPreview) else ""
        print_line(f"{lead}Cohort {summary.cohort} {verb} {ONLY_REPORTS}.")
    elif isinstance(summary, IngestPreview):
        print_line(f"Dry run, from headers alone. Up to {summary.images} images would be cases.")
    else:
        _show_cohort(summary)
    if summary.findings:
        print_line()
        rows = (
            (finding, n.positive, n.negative, n.unlabelled)
            for finding, n in summary.findings.items()
        )
        table(("Finding", "Positive", "Negative", "Unlabelled"), rows)
    if summary.readers:
        print_line()
        print_line(disagreement.rules_of(summary.readers))
        table(disagreement.HEADINGS, disagreement.rows(summary.readers))
    print_line()
    if summary.study_reports:
        _show_reports(summary.study_reports, summary.reports_read)
    for reason in Counter(entry.reason for entry in summary.excluded):
        files = [entry.file for entry in summary.excluded if entry.reason is reason]
        _show_first_few(f"Files left out ({reason}: {reason.meaning})", files, "\n  ")
    if summary.key:
        print_line(f"Rows were matched by their {summary.key} key.")
    if summary.combining:
        print_line(summary.combining)
    _show_first_few("Rows that match no case", summary.unmatched_row_numbers)
    _show_first_few("Rows taken for notes or totals", summary.skipped_row_numbers)
    if asked := summary.question_set:
        print_line(f"Question set ({asked.format}): {asked.read} read, {asked.matched} matched")
        _show_first_few("Questions that match no case", asked.unmatched_row_numbers)
        rejected = [f"row {each.row}: {each.reason}" for each in asked.rejected]
        _show_first_few("Questions that cannot be scored", rejected, "\n  ")
    _show_first_few("Images that no row names", summary.unmatched_files, "\n  ")
    if unused := [column.heading for column in summary.columns if not column.is_stored]:
        print_line(f"Columns that are not stored: {', '.join(unused)}")
    if isinstance(summary, IngestPreview):
        return
    if ignored := summary.windows_ignored:
        print_line(f"Images whose window was unusable, shown over their full range: {ignored}")
    if held := summary.held:
        print_line(
            f"Images held for review: {held}. See: overread held list --cohort {summary.cohort}"
        )


def _show_reports(counts: ReportCounts, read: ReportsRead | None) -> None:
    for line in report_lines(counts, read):
        print_line(line)
    if counts.readings:
        print_line()
        rows = ((finding, *said.values()) for finding, said in counts.readings.items())
        table(READING_HEADINGS, rows)
        print_line()
    skipped = [f"{e.file}: {e.reason.meaning}" for e in (read.files_passed_over if read else ())]
    _show_first_few("Files that gave no report", skipped, "\n  ")


def _show_cohort(summary: IngestSummary) -> None:
    counts = f"{summary.images} images of {summary.patients} patients"
    counts_by_kind = {
        **summary.groups,
        "studies": summary.study_parts.counts,
        "questions": dict(summary.questions),
    }
    lines = (
        (name.capitalize(), ", ".join(f"{kind} {n}" for kind, n in found.items() if n))
        for name, found in counts_by_kind.items()
        if any(found.values())
    )
    fields([("Cohort", f"{summary.cohort}: {counts}, {summary.added} new"), *lines])


def _show_first_few(what: str, entries: Sequence[object], between: str = " ") -> None:
    """Print the number of entries and the first few. `--json` has them all."""
    if entries:
        more = ["..."] if entries[_FIRST_FEW:] else []
        print_line(
            between.join([f"{what}, {len(entries)}:", *map(str, entries[:_FIRST_FEW]), *more])
        )
