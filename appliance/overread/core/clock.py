"""The time, as records state it."""

from datetime import UTC, datetime


def now() -> str:
    """This machine's clock in UTC, to the second."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
