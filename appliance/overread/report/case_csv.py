"""A run's cases as CSV for a data scientist. It holds patient data, under pseudonyms."""

import csv
import io
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import TypeAlias

from overread.analysis.cases.case_rows import CaseRow
from overread.core.cohort import Case
from overread.core.label_origin import LabelSource
from overread.report.csv_export import as_cell

Redactor: TypeAlias = Callable[[Case, str], str]
"""Cuts the identifiers of a case's patient out of a text."""

_Cells: TypeAlias = dict[str, str | float | None]

_WHO = ("run", "probe", "patient", "case")
_WHAT = (
    *("finding", "question", "options", "condition", "label", "label_source", "reading"),
    *("probability", "probability_of", "threshold", "reply", "finish", "missing"),
    *("other_patient", "other_case", "other_replies", "categories"),
)
_UNCORRECTED = ("uncorrected_label", "uncorrected_reading")
_VALUE = "value_"


def as_csv(run: str, rows: Sequence[CaseRow], redacted: Redactor) -> bytes:
    """Return the rows as UTF-8, with the byte order mark by which Excel knows it."""
    tags = _distinct(tag for row in rows for tag in (*row.condition, *row.scored.tags))
    measures = _distinct(m for row in rows for m in (*row.scored.values, *row.scored.missing))
    graded = _UNCORRECTED if any(row.scored != row.as_judged for row in rows) else ()
    tag_columns = {tag: f"tag_{tag}" if tag in (*_WHO, *_WHAT) else tag for tag in tags}
    later = [*_WHAT, *graded, *tag_columns.values(), *(_VALUE + name for name in measures)]
    groups = _group_columns(rows, taken={*_WHO, *later})

    stream, safe = io.StringIO(), lru_cache(maxsize=2**14)(as_cell)
    columns = [*_WHO, *groups.values(), *later]
    # Text is quoted and numbers are not, so a semicolon in a name splits no cell.
    writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(map(safe, columns))
    for row in rows:
        own = row.cases[0].groups if isinstance(row.cases[0], Case) else {}
        cells: _Cells = {
            "run": run,
            **_cells(row, redacted),
            **{groups[attribute]: group for attribute, group in own.items()},
            **{tag_columns[t]: level for t, level in {**row.condition, **row.scored.tags}.items()},
        }
        found = map(cells.get, columns)
        writer.writerow(safe(cell) if isinstance(cell, str) else cell for cell in found)
    return stream.getvalue().encode("utf-8-sig")


def _distinct(names: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names))


def _group_columns(rows: Iterable[CaseRow], taken: set[str]) -> dict[str, str]:
    """Name a column for each attribute. A label sheet could call one `label` or `reply`."""
    cases = (row.cases[0] for row in rows)
    columns = {}
    for attribute in sorted({name for c in cases if isinstance(c, Case) for name in c.groups}):
        name = as_cell(attribute)
        while name in taken or name.startswith(_VALUE):
            name = f"group_{name}"
        taken.add(name)
        columns[attribute] = name
    return columns


def _cells(row: CaseRow, redacted: Redactor) -> _Cells:
    def cleaned(text: str) -> str:
        for case in row.cases:
            text = redacted(case, text) if isinstance(case, Case) and text else text
        return text

    own, *others = row.cases
    scored, item, reply = row.scored, row.item, row.reply
    cells: _Cells = {
        "probe": row.probe,
        "patient": own.patient,
        "case": own.id,
        "finding": row.finding,
        "condition": ", ".join(f"{tag}={level}" for tag, level in row.condition.items()),
        "label": scored.label,
        "reading": scored.reading,
        "threshold": row.threshold,
        "uncorrected_label": row.as_judged.label,
        "uncorrected_reading": row.as_judged.reading,
        "missing": ", ".join(f"{name}={why}" for name, why in scored.missing.items()),
        "other_replies": " | ".join(cleaned(each.text) for each in row.other_replies if each.text),
        **{_VALUE + m: int(v) if v.is_integer() else v for m, v in scored.values.items()},
    }
    if item:
        lettered = (f"{letter}. {text}" for letter, text in item.choices.items() if item.texts)
        is_corrected = scored.label != row.as_judged.label
        cells |= {
            "question": item.question if item.finding else cleaned(item.question),
            "options": cleaned(" | ".join(lettered)),
            "label": scored.label if item.options else cleaned(item.gold),
            "label_source": (LabelSource.REVIEWER if is_corrected else item.origin.source).value,
            "categories": " | ".join(item.categories),
        }
    if reply:  # an error's text is its cause, which could name a server or a path
        cells |= {"reply": "" if reply.failed else cleaned(reply.text), "finish": reply.finish}
    if row.probability:
        cells["probability_of"], cells["probability"] = row.probability
    for other in others:
        cells |= {"other_patient": other.patient, "other_case": other.id}
    return cells
