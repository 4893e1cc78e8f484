"""The result of a pull. It names rows of the sheet, and never their accession numbers."""

import csv
import io
from collections.abc import Iterable, Iterator
from enum import StrEnum
from pathlib import Path

from overread.core.errors import CheckFailed
from overread.core.files import write_private
from overread.ingest.sheets.accessions import Accession
from overread.services.cohorts.summaries import IngestSummary, RowNumber

_FIRST_FEW = 10


class Shortfall(StrEnum):
    """Why an accession number was not fetched whole."""

    NOT_FOUND = "not_found"
    AMBIGUOUS = "ambiguous"
    MISMATCHED = "mismatched"
    INCOMPLETE = "incomplete"


_MEANINGS = {
    Shortfall.NOT_FOUND: "Rows that the archive has no study for",
    Shortfall.AMBIGUOUS: "Rows that fit several patients or numbers, and were left out",
    Shortfall.MISMATCHED: "Rows whose images name another patient or number, and were left out",
    Shortfall.INCOMPLETE: "Rows that came only in part, or not at all",
}


class PullSummary(IngestSummary):
    """An ingest's summary, and what became of the list. Each count is of accession numbers.

    Attributes:
        fetched_earlier: Those that an earlier pull had fetched whole, and were not asked for.
        objects: The number of DICOM objects that it stored, such as the slices of a volume.
        priors: The number of priors that this pull fetched.
        rows: The sheet's rows, for each kind of shortfall.
    """

    accessions: int
    fetched: int
    fetched_earlier: int
    not_found: int
    ambiguous: int
    mismatched: int
    incomplete: int
    objects: int
    priors: int
    rows: dict[Shortfall, list[RowNumber]]

    def lines(self) -> Iterator[str]:
        """Yield what became of the list, in sentences."""
        earlier = f", and {self.fetched_earlier} earlier" if self.fetched_earlier else ""
        priors = f" Priors fetched: {self.priors}." if self.priors else ""
        yield f"Accession numbers fetched: {self.fetched} of {self.accessions}{earlier}.{priors}"
        for shortfall, rows in self.rows.items():
            if rows:
                yield f"{_MEANINGS[shortfall]}, {len(rows)}: {first_few(rows)}"

    def require_complete(self) -> None:
        if self.incomplete:
            raise CheckFailed(
                f"Accession numbers that did not come whole: {self.incomplete}. What came is in "
                "the cohort, so a case may lack its best image.",
                remedy="Run the same pull again before an audit. It fetches only what is missing.",
            )
        if not (self.images or self.held):
            raise CheckFailed(
                f"Cohort {self.cohort} still has no image.",
                remedy="Check the list against the archive, and any filter against its studies.",
            )


def first_few(rows: Iterable[object]) -> str:
    listed = list(map(str, rows))
    return ", ".join(listed[:_FIRST_FEW]) + (", ..." if listed[_FIRST_FEW:] else "")


def write_missing(path: Path, missing: Iterable[tuple[Accession, Shortfall]]) -> None:
    """Write the numbers that were not fetched, as a list that another pull can read."""
    writer = csv.writer(stream := io.StringIO())
    writer.writerow(["AccessionNumber", "row", "reason"])
    for accession, shortfall in missing:
        writer.writerow([_as_text(accession.number), _as_text(str(accession.rows[0])), shortfall])
    write_private(path, stream.getvalue().encode("utf-8-sig"))


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    return f"'{cell}" if cell.startswith(tuple("=+-@")) else cell
