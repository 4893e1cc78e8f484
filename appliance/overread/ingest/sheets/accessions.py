"""This module reads the list of accession numbers that a pull fetches."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from overread.core.errors import LabelError
from overread.ingest.sheets.columns import ColumnRole, role_by_heading, squashed
from overread.ingest.sheets.joining import is_rounded, rounded, same_key
from overread.ingest.sheets.table import Table, Where, read_tables


@dataclass(slots=True, repr=False)
class Accession:
    """One accession number, with every row that has it and the patient IDs in those rows."""

    number: str
    rows: list[Where] = field(default_factory=list)
    patients: set[str] = field(default_factory=set)


def read_accessions(path: Path, heading: str | None = None) -> list[Accession]:
    """Return a sheet's numbers in its order, each once. A sheet of one column needs no heading."""
    found: dict[str, Accession] = {}
    for where, written, patient in _cells(path, heading):
        if is_rounded(written):
            raise rounded(where)
        # This undoes `123.0` and `1,234`. Letters keep their case, which an archive may heed.
        number = key if (key := same_key("accession", written)).isdecimal() else written
        if number:
            accession = found.setdefault(number, Accession(number))
            accession.rows.append(where)
            accession.patients |= {patient} - {""}
    if not found:
        raise LabelError(
            "The sheet has no accession numbers.",
            remedy="List them one to a row, under the heading AccessionNumber.",
        )
    return list(found.values())


def _cells(path: Path, heading: str | None) -> Iterator[tuple[Where, str, str]]:
    def is_heading(cell: str) -> bool:
        if heading:
            return squashed(cell) == squashed(heading)
        return role_by_heading(cell) is ColumnRole.ACCESSION

    headed = read_tables(path, is_heading)
    if heading and not headed:
        raise LabelError(
            f"The sheet has no column headed {heading!r}.",
            remedy="Give --accession-column as the heading is written.",
        )
    tables = headed or read_tables(path, bool)
    for table in tables:
        headings, rows, patient = table.header.cells, list(table.rows), None
        if headed:
            column = next(at for at, cell in enumerate(headings) if is_heading(cell))
            roles = list(map(role_by_heading, headings))
            patient = roles.index(ColumnRole.PATIENT) if ColumnRole.PATIENT in roles else None
        else:
            column = _only_column(table)
            rows[:0] = [table.header] if any(map(str.isdigit, headings[column])) else []
        for row in rows:
            where = Where(table.worksheet if tables[1:] else "", row.number)
            # Half of `1,23457E+15` or of `1,234` would be another study's number.
            if table.is_overfull(row):
                raise LabelError(
                    f"Row {where} has more cells than there are headings.",
                    remedy="Put quotation marks around a cell with a comma, or save it as XLSX.",
                )
            if not is_heading(row[column]):  # lists that were pasted together repeat it
                yield where, row[column], "" if patient is None else row[patient]


def _only_column(table: Table) -> int:
    rows = (table.header, *table.rows)
    column, *others = {at for row in rows for at, cell in enumerate(row.cells) if cell}
    # Patient IDs could be taken for accession numbers, and fetch other people's studies.
    if others or role_by_heading(table.header[column]):
        raise LabelError(
            "No column of the sheet is headed as accession numbers.",
            remedy="Head it AccessionNumber, or name it by --accession-column.",
        )
    return column
