"""Calendar months, which are written as 2026-03."""

import calendar
import re

from overread.core.errors import PlanError


def checked_month(text: str) -> str:
    if not re.fullmatch(r"[12][0-9]{3}-(0[1-9]|1[0-2])", text):
        raise PlanError("That is not a month.", remedy="Write it as year and month: 2026-03.")
    return text


def days_of(month: str) -> tuple[str, str]:
    """Return a month's first and last day, in ISO 8601."""
    year, number = map(int, checked_month(month).split("-"))
    return f"{month}-01", f"{month}-{calendar.monthrange(year, number)[1]}"


def month_after(month: str, by: int = 1) -> str:
    year, number = map(int, month.split("-"))
    year, number = divmod(year * 12 + number - 1 + by, 12)
    return f"{year:04}-{number + 1:02}"
