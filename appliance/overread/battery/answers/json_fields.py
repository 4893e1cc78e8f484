"""Rewrites JSON as lines of "label: value".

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
    r"|disease|entity|term|concept|target|query|category|type|(?:\w+ )name|\w+ed for"
)
_STATES = re.compile(
    r"(?:is )?(?:present|presence|status|answer|value|result|detected|found|exists|visible|seen"
    r"|positive|prediction|label|state|assertion|polarity|response|verdict|observed|identified"
    r"|confirmed|diagnosed)"
)
_SCORES = re.compile(r"\b(?:confidence|probability|prob|score|certainty|likelihood)\b")
_SIDES = re.compile(r"(left|right)(?: lung| side| hemithorax)?")
_DENIED = re.compile(
    r"(?:\w+ )?(?:absent|negatives?|negated|ruled out|excluded|not \w+)(?: findings| conditions)?"
)
_ONLY_NAMED = re.compile(
    r"\w+ed for|query|target|task|prompt|classes|candidates?|options|choices|missing|search terms?"
    r"|(?:\w+ )?(?:checked|assessed|evaluated|considered|examined|requested|asked)"
)
"""A key whose values were looked for, and need not have been found."""

_NIL = re.compile(r"(?i)0|false|no|none|absent|negative")
_EXTENT = re.compile(r"severity|grade|size|extent|degree|count|flag\w*|pred\w*|decision|outcome")
_TRUTHS = {"true": "no", "yes": "no", "1": "no", "false": "yes", "no": "yes", "0": "yes"}
"""What the value of a key such as "negated" says of the finding."""

_NUMBERS = {0.0: "0", 1.0: "1", -1.0: "uncertain"}
"""CheXpert's coding, which models copy. Any other number is no yes or no."""


def as_fields(text: str, *, keeps_numbers: bool = False) -> str:
    """Return the text with each JSON object in it rewritten, and the rest as it was.

    A number that codes no yes or no is dropped, unless the question may ask for one.
    """
    pieces, done = [], 0
    while start := _STARTS.search(text, done):
        value, end = _parse(text, start.start())
        lines = _lines("", value if keeps_numbers else _decoded(value))
        pieces += [text[done : start.start()], *lines]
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
        if (said := value.strip()) and not (_SCORES.search(label) or _ONLY_NAMED.fullmatch(label)):
            if _DENIED.fullmatch(label) and not re.fullmatch(r"(?i)yes|no|true|false|[01]", said):
                yield f"{said}: no"
            elif label == "label" and said in ("0", "1"):
                yield f"answer: {said}"
            else:
                yield f"{label}: {said}" if label else said
        return
    value = [_affirmed(key, each) for key, each in _paired(value)]
    scalars = {key: each for key, each in value if isinstance(each, str)}
    state = next((key for key in scalars if _STATES.fullmatch(key) and key != "label"), None)
    name = next((key for key in scalars if _NAMES.fullmatch(key) and key != state), None)
    if name and not state and _is_only_rated(scalars, name, label):
        return
    if name and not state and not _is_coded(scalars[name]) and _has_none(scalars):
        yield f"{scalars[name]}: no"
        return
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


def _paired(entries: list[tuple[str, _Value]]) -> list[tuple[str, _Value]]:
    """Join names to their values, where those are a pair in an array or two arrays side by side."""
    match entries:
        case [("", str(name)), ("", str(coded))] if _is_coded(coded) and not _is_coded(name):
            return [(_key(name), coded)]
        case [(_, list(names)), (_, list(values))] if len(names) == len(values) > 0:
            pairs = [(name, each) for (_, name), (_, each) in zip(names, values, strict=True)]
            are_arrays = not any(key for key, _ in (*names, *values))
            if are_arrays and all(isinstance(name, str) and _is_coded(v) for name, v in pairs):
                return [(_key(str(name)), each) for name, each in pairs]
    return entries


def _is_coded(value: _Value) -> bool:
    return isinstance(value, str) and bool(re.fullmatch(r"(?i)[\d.]*|true|false|yes|no", value))


def _affirmed(key: str, value: _Value) -> tuple[str, _Value]:
    """Rewrite an entry such as "negated: true" as "present: no"."""
    is_reversed = re.fullmatch(r"(?:is )?(?:negated|negation|absent|negative|ruled out)", key)
    if is_reversed and isinstance(value, str) and value.lower() in _TRUTHS:
        return "present", _TRUTHS[value.lower()]
    return key, value


def _is_only_rated(scalars: dict[str, str], name: str, label: str) -> bool:
    """Say whether an object only gives a finding's probability, as a classifier does for each.

    A "confidence" belongs to the one answer that is given, unless that is one of a list.
    """
    scores = [key for key in scalars if _SCORES.search(key)]
    is_an_answer = re.match(r"(?i)(?:yes|no|true|false|[01])\b", scalars[name])
    if not scores or is_an_answer or len(scalars) > len(scores) + 1:
        return False
    return bool(label) or not all(re.search("confidence|certainty", key) for key in scores)


def _has_none(scalars: dict[str, str]) -> bool:
    """Say whether an object gives its finding an extent of nothing, as in "grade: 0"."""
    return any(_EXTENT.fullmatch(key) and _NIL.fullmatch(each) for key, each in scalars.items())


def _decoded(value: _Value) -> _Value:
    if not isinstance(value, str):
        return [(key, _decoded(each)) for key, each in value]
    if re.fullmatch(r"-?\d{1,9}(?:\.\d{1,20})?(?:e-?\d{1,2})?", value):
        return _NUMBERS.get(float(value), "")
    return value
