"""The position of the audit log, as a signed report or a backup records it."""

from pydantic import StrictInt

from overread.core.records import Record


class LogAnchor(Record):
    """The number of entries in the audit log, and the hash of the last one.

    Whoever holds the vault's key can rewrite the log. An anchor kept elsewhere shows if they have.
    """

    length: StrictInt
    head: str
