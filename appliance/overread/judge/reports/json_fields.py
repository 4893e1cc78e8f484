"""Rewrites a report that is one JSON value as lines of "label: value"."""

import json
import re
from collections.abc import Iterator

_NAMES = ("finding", "name", "condition", "label", "pathology", "abnormality", "observation")
_STATES = (
    *("present", "is_present", "status", "detected", "found", "value", "result", "answer"),
    *("presence", "assertion", "certainty", "prediction", "probability", "score"),
)
_DENIALS = ("negated", "is_negated", "absent")
_PIECE = re.compile(r'"(?:[^"\\]|\\.)*"?|[\[\]{},]', re.DOTALL)


def json_lines(text: str) -> list[str]:
    """Return the lines of fields, or nothing if the text holds no JSON."""
    start, end = re.search(r"[\[{]", text), max(text.rfind("}"), text.rfind("]")) + 1
    if not start or '"' not in text:
        return []
    for source, after in (
        (text[start.start() : end], text[end:]),
        *((mended, "") for mended in _mended(text[start.start() :])),
    ):
        try:
            fields = list(_as_lines(json.loads(source, strict=False)))
        except (ValueError, RecursionError):
            continue
        return [text[: start.start()], *fields, "", after]
    return []


def _mended(text: str) -> Iterator[str]:
    """Yield ways to close a value that was cut off: where it stops, or at its last comma."""
    if ending := _ending(text):
        yield text.rstrip(", \n") + ending
        comma = max((each.start() for each in _PIECE.finditer(text) if each[0] == ","), default=0)
        yield text[:comma] + _ending(text[:comma])


def _ending(text: str) -> str:
    """Return the marks that would close whatever is still open."""
    closers: list[str] = []
    for piece in _PIECE.findall(text):
        if piece in ("]", "}"):
            del closers[-1:]
        elif piece in ("[", "{"):
            closers.append("]" if piece == "[" else "}")
        elif piece[0] == '"' and (piece == '"' or piece[-1] != '"'):
            closers.append('"')
    return "".join(reversed(closers))


def _as_lines(value: object, label: str = "") -> Iterator[str]:
    if isinstance(value, dict):
        fields = {str(key).lower(): each for key, each in value.items()}
        for key in _DENIALS:
            if isinstance(fields.get(key), bool):
                fields["present"] = not fields.pop(key)
        name = next((key for key in _NAMES if isinstance(fields.get(key), str)), None)
        state = next((key for key in _STATES if key in fields), None)
        if state and (name or label):  # {"finding": "effusion", "present": true, "side": "left"}
            label = fields.pop(name) if name else label
            details = [each for key, each in fields.items() if key != state]
            words = [_word(fields[state]), *(each for each in details if isinstance(each, str))]
            yield f"{label}: {', '.join(words if words[0] != 'no' else words[:1])}"
            return
        yield f"{label}:" if label else ""
        for key, each in value.items():
            yield from _as_lines(each, re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", str(key)))
    elif isinstance(value, list):
        yield f"{label}:" if label and value else f"{label}: none" if label else ""
        for each in value:
            yield from _as_lines(each) if isinstance(each, dict | list) else [f"- {_word(each)}"]
        yield ""
    else:
        yield f"{label}: {_word(value)}" if label else _word(value)


def _word(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return "not stated" if value is None else str(value)
