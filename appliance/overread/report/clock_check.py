"""This module notices a signature whose time cannot be right."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

_DRIFT = timedelta(hours=1)
"""Clocks that no network sets drift apart, so a checker's own may be behind by this much."""


def run_times(report: Mapping[str, Any]) -> dict[str, object]:
    """Return the times that a report states of its run, each under its words in a warning."""
    return {"its run began": report.get("started"), "its run ended": report.get("finished")}


def signed_too_early(time: str, before: Mapping[str, object]) -> str | None:
    """Return a warning if a signature is dated before something that came before it."""
    signed = _moment(time)
    for event, stated in before.items():
        if signed and (happened := _moment(stated)) and signed < happened:
            return f"It is dated {_words(signed)}, before {event} ({_words(happened)})."
    return None


def signed_in_the_future(time: str, now: str) -> str | None:
    """Return a warning if a signature is dated later than the clock that it is checked by."""
    signed, checked = _moment(time), _moment(now)
    if signed and checked and signed - checked > _DRIFT:
        return f"It is dated {_words(signed)}, after this machine's time ({_words(checked)})."
    return None


def _moment(stated: object) -> datetime | None:
    try:
        return datetime.strptime(str(stated), "%Y-%m-%dT%H:%M:%S%z")
    except ValueError:
        return None


def _words(moment: datetime) -> str:
    return f"{moment:%Y-%m-%d %H:%M:%S %Z}"
