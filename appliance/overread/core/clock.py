"""The time, as records state it."""

from datetime import UTC, datetime


def now() -> str:
    """Return this machine's time in UTC, to the second."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
