"""Parses the TOML and JSON that people give, and refuses any document that is nested too deep.

Parsers and validators recurse, so without a limit a small file would exhaust the stack.
"""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from typing import Any
from xml.etree.ElementTree import Element

from overread.core.errors import OverreadError

MOST_DEPTH = 64

_KEY_PART = r"""(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')"""
_LONG_DOTTED_KEY = re.compile(rf"(?:\.[ \t]*+{_KEY_PART}[ \t]*+){{{MOST_DEPTH}}}")
_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}


class TooDeep(OverreadError):
    """A document has more levels than any real one. `what` names it, as a sentence's subject."""

    def __init__(self, what: str) -> None:
        super().__init__(
            f"{what} cannot be read: it is nested more than {MOST_DEPTH} levels deep.",
            remedy="Check that it is the right file, and that its brackets are closed.",
        )


def parse_toml(text: str, what: str) -> dict[str, Any]:
    """Return a TOML document. Raise `TooDeep`, or `ValueError` if it is not TOML."""
    if _LONG_DOTTED_KEY.search(text):  # the parser's time and memory are quadratic in its parts
        raise TooDeep(what)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise TooDeep(what) from None
    require_shallow(document, what)
    return document


def parse_json(text: str | bytes, what: str, **options: Any) -> Any:
    """Return a JSON document. Raise `TooDeep`, or `ValueError` if it is not JSON."""
    try:
        document = json.loads(text, **options)
    except RecursionError:
        raise TooDeep(what) from None
    require_shallow(document, what)
    return document


def require_shallow(document: object, what: str) -> None:
    """Raise `TooDeep` unless tables, lists and XML elements lie at most `MOST_DEPTH` deep."""
    level: Iterable[Any] = [document]
    for _ in range(MOST_DEPTH + 1):
        nests = [each for each in level if isinstance(each, dict | list | tuple | Element)]
        if not nests:
            return
        level = (v for each in nests for v in (each.values() if isinstance(each, dict) else each))
    raise TooDeep(what)


def shallow_events(events: Iterable[tuple[str, Any]], what: str) -> Iterator[tuple[str, Any]]:
    """Pass on the events of a streaming JSON parser, and raise `TooDeep` once they go too deep."""
    depth = 0
    for event in events:
        if (depth := depth + _STEPS.get(event[0], 0)) > MOST_DEPTH:
            raise TooDeep(what)
        yield event
