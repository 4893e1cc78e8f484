"""Spares an image's preparation and its vision tower a second run on the same input."""

from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import wraps
from typing import Any

import torch
from PIL.Image import Image


class LastCall:
    """Replaces an object's method by one that remembers its last call. `runs` counts the rest."""

    def __init__(self, owner: Any, name: str) -> None:
        method: Callable[..., Any] = getattr(owner, name)
        self.runs = 0
        self._last: tuple[Any, Any] | None = None

        @wraps(method)
        def remembering(*args: Any, **kwargs: Any) -> Any:
            if not (self._last and _same(self._last[0], (args, kwargs))):
                self._last = None
                self.runs += 1
                self._last = (args, dict(kwargs)), method(*args, **kwargs)
            return deepcopy(self._last[1])  # Gemma 3n scales the features in place

        setattr(owner, name, remembering)

    def forget(self) -> None:
        self._last = None


def _same(first: Any, second: Any) -> bool:
    if type(first) is not type(second):
        return False
    if isinstance(first, torch.Tensor):
        return first.dtype == second.dtype and torch.equal(first, second)
    if isinstance(first, Mapping):
        return first.keys() == second.keys() and all(_same(first[k], second[k]) for k in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(_same, first, second))
    return first is second or (not isinstance(first, Image) and (first == second) is True)
