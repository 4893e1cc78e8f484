"""The version of the rules that the judges read replies by."""

from functools import cache

from overread.core.hashing import digest
from overread.judge.data_files import data

RULES_VERSION = 10
"""Raise this when code changes a ruling or a judge's prompt, here or in the reading of replies.

Stored rulings are then made afresh. `tests/test_stored_keys.py` notices most such changes.
"""

_DATA_FILES = ("cues", "errors", "phrases", "reports", "rubrics", "terms")


@cache
def rules_digest() -> str:
    """Return a hash of the declared version and of the data files' values, without comments."""
    return digest({"version": RULES_VERSION, "data": {name: data(name) for name in _DATA_FILES}})
