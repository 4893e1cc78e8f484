"""The form in which a request is stored and hashed.

A request whose only image opens its first turn is written as that image and plain turns, as the
first release wrote it, so that it keeps its key. Any other lists each turn's parts.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from overread.core.cohort import PERTURBATION_VERSIONS, ImageRef
from overread.core.hashing import digest
from overread.core.messages import (
    Continuations,
    Embed,
    Generate,
    Judgement,
    NextToken,
    OutputSpec,
    Part,
    Request,
    Role,
    Speaker,
    Turn,
)
from overread.core.records import Record

STORED_TAGS: Mapping[type[OutputSpec], str] = {
    Generate: "Generate",
    NextToken: "NextToken",
    Continuations: "Continuations",
    Embed: "Embed",
    Judgement: "Judgement",
}
"""The name of each kind of output in the vault and in a reply's key. These never change."""

_IF_SET = frozenset({"slice", "framing", "reasoning", "prior_shown"})
"""Fields that are written only where they have a value, since few requests do."""


@dataclass(frozen=True, slots=True)
class _PlainTurn:
    speaker: Speaker
    text: str


@dataclass(frozen=True, slots=True)
class _TurnOfParts:
    speaker: Speaker
    text: str
    parts: tuple[Part, ...]


@dataclass(frozen=True, slots=True)
class _Written:
    turns: tuple[_TurnOfParts | _PlainTurn, ...]
    image: ImageRef | None
    want: OutputSpec
    role: Role = "candidate"
    reasoning: bool | None = None


class _Read(Record):
    turns: tuple[_TurnOfParts | _PlainTurn, ...]
    image: ImageRef | None
    want: dict[str, Any]
    role: Role
    reasoning: bool | None = None
    kind: str


def key_of(model: str, request: Request) -> str:
    """Return the key of a model's reply to a request.

    Perturbation versions enter the key only once one of them is above 1.
    """
    versions = [PERTURBATION_VERSIONS[image.edit.kind] for image in request.images if image.edit]
    if max(versions, default=1) == 1:
        versions = []
    return digest([model, STORED_TAGS[type(request.want)], _written(request), *versions])


def request_as_json(request: Request) -> str:
    kind = STORED_TAGS[type(request.want)]
    return _ENCODER.encode({**_fields(_written(request)), "kind": kind})


def parse_request(stored: str) -> Request:
    read = _Read.model_validate(json.loads(stored))
    turns = tuple(
        Turn(turn.speaker, *(turn.parts if isinstance(turn, _TurnOfParts) else [turn.text]))
        for turn in read.turns
    )
    want = _reader_of(read.kind).validate_python(read.want)
    request = Request(turns, want, read.role, reasoning=read.reasoning)
    return request.with_image(read.image) if read.image else request


def _written(request: Request) -> _Written:
    turns, asked = request.turns, (request.want, request.role, request.reasoning)
    match turns:
        case [Turn("user", [ImageRef() as image])]:
            return _Written((), image, *asked)
        case [Turn("user", [ImageRef() as image, str(text)]), *later] if all(map(_is_plain, later)):
            rest = (_PlainTurn(turn.speaker, turn.text) for turn in later)
            return _Written((_PlainTurn("user", text), *rest), image, *asked)
    if all(map(_is_plain, turns)):
        return _Written(tuple(_PlainTurn(t.speaker, t.text) for t in turns), None, *asked)
    return _Written(tuple(_TurnOfParts(t.speaker, t.text, t.parts) for t in turns), None, *asked)


def _is_plain(turn: Turn) -> bool:
    return len(turn.parts) == 1 and isinstance(turn.parts[0], str)


@cache
def _reader_of(tag: str) -> TypeAdapter[OutputSpec]:
    [kind] = (kind for kind, known in STORED_TAGS.items() if known == tag)
    return TypeAdapter(kind)


def _fields(record: Any) -> dict[str, Any]:
    """Return a dataclass's fields as `asdict` would, without copying them."""
    held = ((name, getattr(record, name)) for name in record.__dataclass_fields__)
    return {name: value for name, value in held if value is not None or name not in _IF_SET}


_ENCODER = json.JSONEncoder(default=_fields)
