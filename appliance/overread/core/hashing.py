"""Canonical JSON and its hash, so that equal content always has the same key."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from functools import cache
from typing import Any

from overread.core.records import Record

LEFT_OUT_IF = "left out if"
"""The key of a field's metadata that stands for its default, where a factory makes that."""


def canonical(value: object) -> str:
    """Return the canonical JSON of a value made of records, dataclasses and JSON's own types.

    A dataclass's field at its default is left out, so adding one keeps every stored key valid.
    """
    return _ENCODER.encode(value)


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def stable_random(*parts: object) -> int:
    """Return a number that looks random, and is the same for the same parts at any site."""
    return int(digest(parts)[:12], 16)


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, Record):
        return value.as_json()
    if (defaults := _defaults(value.__class__)) is None:
        return dict(value)
    return {name: held for name, default in defaults if (held := getattr(value, name)) != default}


@cache
def _defaults(kind: Any) -> list[tuple[str, object]] | None:
    """Return a dataclass's field names with their defaults, or None for a mapping."""
    if issubclass(kind, Mapping):
        return None
    fields = dataclasses.fields(kind)
    return [(field.name, field.metadata.get(LEFT_OUT_IF, field.default)) for field in fields]


_ENCODER = json.JSONEncoder(default=_plain, sort_keys=True, separators=(",", ":"), allow_nan=False)
