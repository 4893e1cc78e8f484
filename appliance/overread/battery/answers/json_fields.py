"""Rewrites JSON as lines of "label: value", for a reply to a yes/no question.

Models write single quotes, repeat keys and stop halfway, so this reads more than JSON allows.
"""

import re
from collections.abc import Iterator
from typing import TypeAlias

_Value: TypeAlias = "str | list[tuple[str, _Value]]"
"""A scalar's text, or the entries of an object. Those of an array have empty keys."""

_STARTS = re.compile(r"""(?:\[\s{0,20})?\{\s{0,20}["'][^"'\n]{1,200}["'] ?:""")
_TOKEN = re.compile(
    r"""\s*+(?:(?P<sign>[{}\[\],:])|"(?P<double>(?:[^"\\]|\\.)*+)(?P<ended>")?"""
    r"""|'(?P<single>[^'\n]*+)'|(?P<word>[^\s{}\[\],:][^{}\[\],:\n]*+))""",
    re.DOTALL,
)
_DEEPEST = 16
_NAMES = re.compile(
    r"name|findings?|label|condition|pathology|question|class|diagnosis|observation|abnormality"
)
_STATES = re.compile(
    r"(?:is )?(?:present|presence|status|answer|value|result|detected|found|exists|visible|seen"
    r"|positive|prediction|label|state)"
)
_SCORES = re.compile(r"\b(?:confidence|probability|prob|score|certainty|likelihood)\b")
_SIDES = re.compile(r"(left|right)(?: lung| side| hemithorax)?")
_DENIED = re.compile(r"(?:absent|negatives?|negated|ruled out|excluded|not \w+)(?: findings)?")
_NUMBERS = {0.0: "0", 1.0: "1", -1.0: "uncertain"}
"""CheXpert's coding, which models copy. Any other number is no yes or no."""


def as_fields(text: str) -> str:
    """Return the text with each JSON object in it rewritten, and the rest as it was."""
    pieces, done = [], 0
    while start := _STARTS.search(text, done):
        value, end = _parse(text, start.start())
        pieces += [text[done : start.start()], *_lines("", value)]
        done = end
    return "\n".join([*pieces, text[done:]])


def _parse(text: str, place: int) -> tuple[_Value, int]:
    """Read one object or array, and return it with the place where it ends."""
    top: list[tuple[str, _Value]] = []
    stack, key = [(top, False)], ""
    while token := _TOKEN.match(text, place):
        place, (entries, is_object) = token.end(), stack[-1]
        if token["sign"] in ("{", "["):
            inner: list[tuple[str, _Value]] = []
            if len(stack) < _DEEPEST:
                entries.append((key, inner))
            stack.append((inner, token["sign"] == "{"))
            key = ""
        elif token["sign"] in ("}", "]"):
            stack.pop()
            key = ""
            if len(stack) == 1:
                break
        elif not token["sign"]:
            if is_object and text[place : place + 2].lstrip().startswith(":"):
                key = _key(_scalar(token))
            elif key or not is_object:
                entries.append((key, _scalar(token)))
                key = ""
    return top, place


def _scalar(token: re.Match[str]) -> str:
    if token["word"]:
        word = token["word"].strip()
        return "" if word.lower() in ("null", "none", "nan") else word
    if token["single"] is not None:
        return token["single"]
    return re.sub(r"\\[nrt]|\\(?=\W)", " ", token["double"]) if token["ended"] else ""


def _key(text: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", text).lower().strip()


def _lines(label: str, value: _Value) -> Iterator[str]:
    if isinstance(value, str):
        if (said := _stated(value)) and not _SCORES.search(label):
            if _DENIED.fullmatch(label) and not re.fullmatch(r"(?i)yes|no|true|false|[01]", said):
                yield f"{said}: no"
            elif label == "label" and said in ("0", "1"):
                yield f"answer: {said}"
            else:
                yield f"{label}: {said}" if label else said
        return
    scalars = {key: each for key, each in value if isinstance(each, str)}
    state = next((key for key in scalars if _STATES.fullmatch(key) and key != "label"), None)
    name = next((key for key in scalars if _NAMES.fullmatch(key) and key != state), None)
    if name and not state and any(map(_SCORES.search, scalars)) and len(scalars) == 2 and label:
        return  # a list of findings with their probabilities asserts none of them
    if name and state:
        label = scalars[name].rstrip("?")
        if side := _SIDES.fullmatch(scalars.get("side", scalars.get("laterality", "")).lower()):
            label = f"{side[1]} {label}"
    for key, each in value:
        if name and state and key in (name, "side", "laterality"):
            continue
        if side := _SIDES.fullmatch(key):
            yield from _lines(f"{side[1]} {label}".strip(), each)
        elif label and (not key or _STATES.fullmatch(key)) and not _is_wrapper(label, key):
            yield from _lines(label, each)
        elif side := _SIDES.fullmatch(label):
            yield from _lines(f"{side[1]} {key}", each)
        else:
            yield from _lines(key, each)


def _is_wrapper(label: str, key: str) -> bool:
    """Say whether a label only holds the field `key`, and is not what that field is about."""
    return bool(key) and label in ("findings", "output", "response", "data", "analysis", "results")


def _stated(value: str) -> str:
    if re.fullmatch(r"-?\d{1,9}(?:\.\d{1,20})?", value):
        return _NUMBERS.get(float(value), "")
    return value.strip()
