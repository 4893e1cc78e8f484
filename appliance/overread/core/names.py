"""Names that users give to cohorts, models and themselves."""

import re

from overread.core.errors import OverreadError

_NAME = re.compile(r"[^\W_][\w.@+-]{0,63}")
_LONGEST_SHOWN = 60


def is_name(name: str) -> bool:
    return bool(_NAME.fullmatch(name))


def checked_name(name: str, of: str) -> str:
    """Return the name if it is safe for a folder and on a command line, or raise an error."""
    if not is_name(name):
        raise OverreadError(
            f"{name!r} cannot name a {of}.",
            remedy="Use up to 64 letters, digits, dots, dashes and underscores, "
            "starting with a letter or digit.",
        )
    return name


def cut_to_a_line(name: str) -> str:
    """Return the name that a profile or a file of attacks gives itself, short enough to list."""
    name = " ".join(name.split()) or "unnamed"
    return name if len(name) <= _LONGEST_SHOWN else f"{name[: _LONGEST_SHOWN - 3]}..."
