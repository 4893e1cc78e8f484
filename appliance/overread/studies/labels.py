"""What a label sheet says: which column is the key, which are findings, and each row's labels."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from overread.core.cohort import finding_key
from overread.core.errors import LabelError
from overread.studies.header import KeyKind
from overread.studies.table import Row, read_tables

_KEYS: Mapping[KeyKind, str] = {
    "image": r"(sop|image)(instance)?uid",
    "study": r"study(instance)?uid",
    "accession": r"(accession|acc)(number|num|no|nr|id)?",
}
_NOT_FINDINGS = (
    r"nofindings?|normal|patient.*|mrn|id|age|sex|gender|race|ethnicity|view.*|unnamed\d+|"
)
_LABELS: Mapping[str, str | None] = {
    **dict.fromkeys(("1", "yes", "y", "pos", "positive", "true", "present"), "yes"),
    **dict.fromkeys(("0", "no", "n", "neg", "negative", "false", "absent"), "no"),
    **dict.fromkeys(("", "-1", "?", "uncertain", "unknown", "na", "n/a", "nan"), None),
}


@dataclass(frozen=True, slots=True)
class Entry:
    """One row. A finding that is blank or uncertain there has no label."""

    row: int
    labels: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True, slots=True)
class Sheet:
    key: KeyKind
    findings: Sequence[str]
    ignored: Sequence[str]
    entries: Mapping[str, Entry] = field(repr=False)


def read_sheet(path: Path) -> Sheet:
    tables = [rows for rows in read_tables(path) if rows and _key_column(rows[0])]
    if len(tables) != 1:
        raise LabelError(
            f"The label sheet has {len(tables) or 'no'} tables whose first row names a key column.",
            remedy="Keep one table, with a column headed AccessionNumber, StudyInstanceUID "
            "or SOPInstanceUID.",
        )
    header, *rows = tables[0]
    kind, key = _key_column(header) or ("accession", 0)
    findings: dict[str, int] = {}
    for column, name in enumerate(header.cells):
        if column == key or not _is_finding(name, [row[column] for row in rows]):
            continue
        if findings.setdefault(finding_key(name), column) != column:
            raise LabelError(f"Two columns are headed {name!r}.", remedy="Keep one of them.")
    if not findings:
        raise LabelError(
            "The label sheet has no finding column.",
            remedy="Give each finding a column of 1 and 0, or yes and no.",
        )

    entries: dict[str, Entry] = {}
    for row in rows:
        if not row[key] or any(row.cells[len(header.cells) :]):
            raise LabelError(
                f"Row {row.number} has no key, or more cells than the header.",
                remedy="Complete the row or remove it.",
            )
        labels = {name: _label(row, column, header) for name, column in findings.items()}
        entry = Entry(row.number, {name: label for name, label in labels.items() if label})
        if (first := entries.setdefault(row[key], entry)).labels != entry.labels:
            raise LabelError(
                f"Rows {first.row} and {row.number} label one study differently.",
                remedy="Correct or remove one of them.",
            )
    used = {key, *findings.values()}
    ignored = [name for column, name in enumerate(header.cells) if name and column not in used]
    return Sheet(kind, list(findings), ignored, entries)


def _squashed(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _key_column(header: Row) -> tuple[KeyKind, int] | None:
    for kind, spelling in _KEYS.items():
        for column, name in enumerate(header.cells):
            if re.fullmatch(spelling, _squashed(name)):
                return kind, column
    return None


def _word(cell: str) -> str:
    return re.sub(r"(?<=\d)[.,]0+$", "", cell.lower())


def _is_finding(name: str, cells: Sequence[str]) -> bool:
    """Most cells are labels. The odd one that is not is a typo, which `_label` reports."""
    words = [_word(cell) for cell in cells if cell]
    mostly_labels = 2 * sum(word in _LABELS for word in words) > len(words)
    return mostly_labels and not re.fullmatch(_NOT_FINDINGS, _squashed(name))


def _label(row: Row, column: int, header: Row) -> str | None:
    if (word := _word(row[column])) not in _LABELS:
        raise LabelError(
            f"Row {row.number}: the cell under {header[column]!r} is not a label.",
            remedy="Write 1 or 0, yes or no, or leave it blank.",
        )
    return _LABELS[word]
