"""Figures as CSV that is safe to open in a spreadsheet."""

import csv
import io
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

from overread.battery.catalogue import metrics
from overread.core.text import printable

_NUMBERS = ("value", "low", "high", "k", "n", "patients", "missing", "p", "p_adjusted")
_FLAGS = ("suppressed", "rounded", "imprecise", "unchecked")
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
)


def as_csv(
    run: str,
    complete: bool,
    figures: Sequence[Mapping[str, Any]],
    criteria: Sequence[Mapping[str, Any]],
) -> bytes:
    """A row for each public figure, and one more for each further limit on it.

    The byte order mark tells Excel that it is UTF-8.
    """
    stream = io.StringIO()
    # Text is quoted and numbers are not, so a semicolon in a name splits no cell.
    writer = csv.DictWriter(stream, COLUMNS, extrasaction="ignore", quoting=csv.QUOTE_NONNUMERIC)
    writer.writeheader()
    for figure in figures:
        metric = metrics()[figure["id"]]
        row = {
            **{key: figure[key] for key in ("id", *_NUMBERS)},
            **{flag: _yes_or_no(figure[flag]) for flag in _FLAGS},
            "run": run,
            "complete": _yes_or_no(complete),
            "label": metric.label,
            "unit": metric.unit,
            "by": ", ".join(f"{tag}={_inert(level)}" for tag, level in figure["by"].items()),
        }
        own = [c for c in criteria if (c["metric"], c["by"]) == (figure["id"], figure["by"])]
        for criterion in own:
            limit = {key: criterion.get(key) for key in ("min", "max", "result")}
            writer.writerow({**row, **limit, "example": _yes_or_no(criterion["example"])})
        if not own:
            writer.writerow(row)
    return stream.getvalue().encode("utf-8-sig")


def _yes_or_no(flag: object) -> str:
    return "yes" if flag else "no"


def _inert(text: str) -> str:
    """No formula can start in it, even where a spreadsheet splits rows at semicolons."""
    parts = " ".join(printable(text).split()).split(";")
    starts = (unicodedata.normalize("NFKC", part).lstrip(' "')[:1] for part in parts)
    return ";".join(
        "'" * (start in tuple("=+-@")) + part for start, part in zip(starts, parts, strict=True)
    )
