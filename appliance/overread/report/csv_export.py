"""Figures as CSV that is safe to open in a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Mapping, Sequence
from typing import TypeAlias

from overread.analysis import profile_summary
from overread.analysis.flip_floor import is_flip_rate
from overread.analysis.results import Results
from overread.core.hashing import digest
from overread.core.plan import Result
from overread.core.text import printable
from overread.report import provenance
from overread.report.public_results import PublicCriterion, PublicFigure

_Cells: TypeAlias = dict[str, str | float | None]

_NUMBERS = ("value", "low", "high", "k", "n", "patients", "missing", "p", "p_adjusted")
_FLAGS = ("suppressed", "rounded", "imprecise", "unchecked")
_UNCORRECTED = ("uncorrected", "uncorrected_low", "uncorrected_high")
_SHORTFALLS = ("incomplete", "unread")
_LONGEST = 32_000
"""Excel spills a cell of over 32,767 UTF-16 units into the next row."""
_CUT = " [cut]"
COLUMNS = (
    "run",
    "complete",
    "id",
    "label",
    "by",
    "unit",
    *_NUMBERS,
    *_FLAGS,
    "min",
    "max",
    "example",
    "result",
    *_UNCORRECTED,
    *_SHORTFALLS,
    "model",
    "profile",
    "profile_hash",
    "limited_to",
    "flip_floor",
)


def as_csv(
    results: Results, figures: Sequence[PublicFigure], criteria: Sequence[PublicCriterion]
) -> bytes:
    """Return a CSV with a row for each public figure, and another for each further limit on it.

    Limits with no figure come last: without them, the results could all read as passes. The byte
    order mark tells Excel that it is UTF-8.
    """
    stream = io.StringIO()
    # Text is quoted and numbers are not, so a semicolon in a name splits no cell.
    writer = csv.DictWriter(stream, COLUMNS, quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    of_the_run, floor = _of_the_run(results), results.flip_floor.rounded_up().in_brief(digits=0)
    for figure in figures:
        cells = {
            **of_the_run,
            **_about(results, figure.id, figure.by),
            **{key: getattr(figure, key) for key in (*_NUMBERS, *_UNCORRECTED)},
            **{flag: _yes_or_no(getattr(figure, flag)) for flag in (*_FLAGS, *_SHORTFALLS)},
            "flip_floor": floor if is_flip_rate(figure.id) else None,
        }
        own = [c for c in criteria if c.is_on(figure)]
        writer.writerows([cells | _limit(criterion) for criterion in own] or [cells])
    writer.writerows(
        of_the_run | _about(results, criterion.metric, criterion.by) | _limit(criterion)
        for criterion in criteria
        if criterion.result == Result.NOT_ASSESSED
    )
    return stream.getvalue().encode("utf-8-sig")


def _of_the_run(results: Results) -> _Cells:
    profile, select = results.run.spec.plan.profile, results.run.spec.plan.select
    return {
        "run": results.run.id,
        "complete": _yes_or_no(results.complete),
        "model": as_cell(provenance.short_name(results.run.spec.model.name)),
        "profile": as_cell(profile_summary.short_name(profile)) if profile else None,
        "profile_hash": digest(profile) if profile else None,
        "limited_to": as_cell(str(select)) if select else None,
    }


def _about(results: Results, name: str, by: Mapping[str, str]) -> _Cells:
    metric = results.definitions.metrics[name]
    return {
        "id": name,
        "label": metric.label,
        "unit": metric.unit,
        "by": ", ".join(f"{tag}={as_cell(level)}" for tag, level in by.items()),
    }


def _limit(criterion: PublicCriterion) -> _Cells:
    limit = {key: getattr(criterion, key) for key in ("min", "max", "result")}
    return {**limit, "example": _yes_or_no(criterion.example)}


def _yes_or_no(flag: object) -> str:
    return "yes" if flag else "no"


def as_cell(text: str) -> str:
    """Return the text on one line that fits a cell.

    No formula can start in it, even if it is split at semicolons.
    """
    parts = " ".join(printable(text).split()).split(";")
    starts = (unicodedata.normalize("NFKC", part).lstrip(' "')[:1] for part in parts)
    cell = ";".join(
        f"'{part}" if start in ("=", "+", "-", "@") else part
        for start, part in zip(starts, parts, strict=True)
    )
    if len(units := cell.encode("utf-16-le")) > 2 * _LONGEST:
        return units[: 2 * _LONGEST].decode("utf-16-le", errors="ignore") + _CUT
    return cell
