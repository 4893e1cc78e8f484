"""Canonical JSON and its hash: equal content, equal key."""

import dataclasses
import hashlib
import json
from collections.abc import Mapping
from typing import Any


def canonical(value: object) -> str:
    """One spelling of a value, made of dataclasses and what JSON can hold.

    A field at its default is left out, so adding one to a record keeps every stored key valid.
    """
    return json.dumps(value, default=_plain, sort_keys=True, separators=(",", ":"), allow_nan=False)


def digest(value: object) -> str:
    return hashlib.sha256(canonical(value).encode()).hexdigest()


def seeded(*parts: object) -> int:
    """A number that looks random, and is the same for the same parts at any site."""
    return int(digest(parts)[:12], 16)


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return dict(value)
    return {
        field.name: getattr(value, field.name)
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    }
