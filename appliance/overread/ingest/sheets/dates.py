"""This module reads a sheet's column of dates, and never guesses which number is the month."""

import re
from collections.abc import Collection
from datetime import date
from typing import NamedTuple

from overread.ingest.images.examination import is_real_date
from overread.ingest.sheets.cells import is_recorded

_CLOCK = (
    r"(?:[ T]+(?P<hour>\d\d?):?(?P<minute>\d\d)(?::?(?P<second>\d\d))?(?:\.\d+)? ?(?P<half>[AP]M)?"
    r"(?:Z|[+-]\d\d:?\d\d)?)?"
)
_YEAR, _MONTH, _DAY = r"(?P<year>\d{4})", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
_NAMED = rf"(?P<month>{'|'.join(_MONTHS)})[A-Z]*\.?"
_PLAIN = (
    rf"{_YEAR}[-/.]{_MONTH}[-/.]{_DAY}",
    rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)(?:\.0)?",
    rf"{_DAY}\.{_MONTH}\.{_YEAR}",
    rf"{_DAY}[- ]{_NAMED}[- ]{_YEAR}",
    rf"{_NAMED} {_DAY},? {_YEAR}",
)
_EITHER_WAY = (rf"{_DAY}[-/]{_MONTH}[-/]{_YEAR}", rf"{_MONTH}[-/]{_DAY}[-/]{_YEAR}")


class Moment(NamedTuple):
    """A date in ISO 8601 and a time as HHMMSS. Either is empty if it is not known."""

    date: str = ""
    time: str = ""


def read_dates(cells: Collection[str]) -> dict[str, Moment] | None:
    """Return what each cell says, or None unless the whole column can be read in just one way."""
    filled = set(filter(is_recorded, cells))
    ways = [{cell: _read(cell, (*_PLAIN, way)) for cell in filled} for way in _EITHER_WAY]
    whole = [way for way in ways if None not in way.values()]
    if not whole or whole[0] != whole[-1]:
        return None
    return {cell: whole[0].get(cell) or Moment() for cell in cells}


def _read(cell: str, forms: Collection[str]) -> Moment | None:
    found = next(filter(None, (re.fullmatch(form + _CLOCK, cell.upper()) for form in forms)), None)
    if not found:
        return None
    month = _MONTHS.index(found["month"]) + 1 if found["month"] in _MONTHS else int(found["month"])
    try:
        day = date(int(found["year"]), month, int(found["day"]))
    except ValueError:
        return None
    hour = int(found["hour"] or 0)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "PM" else 0)
    time = f"{hour:02}{found['minute'] or '00'}{found['second'] or '00'}"
    # A spreadsheet gives midnight to a date that has no time.
    return (
        Moment(day.isoformat(), "" if time == "000000" else time) if is_real_date(day) else Moment()
    )
