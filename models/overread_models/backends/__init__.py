"""Backends. Each runs one graph: named tensors in, named tensors out."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Tensor: TypeAlias = Any
"""A NumPy array, or a backend's own handle on a tensor that only it will read again."""

READ_ON_HOST = frozenset({"features", "embeds", "logits", "summary"})

NOWHERE: Mapping[str, Tensor] = MappingProxyType({})


class GraphFailure(Exception):
    """One pass failed. The message holds nothing of the inputs."""


class Graph(Protocol):
    def run(
        self, feeds: Mapping[str, Tensor], into: Mapping[str, Tensor] = NOWHERE
    ) -> Mapping[str, Tensor]:
        """Queue one run, on those feeds that are its inputs, and return the outputs not in `into`.

        An output that is named in `into` is written to that tensor, which may also be an input.
        The outputs in `READ_ON_HOST` are NumPy arrays, and only they are waited for. The rest stay
        on the backend's device. A `past_*` that is not fed is empty.
        """

    def upload(self, feeds: Mapping[str, NDArray[Any]]) -> Mapping[str, Tensor]:
        """Queue copies to the device. Each lasts until this graph's next upload of its name."""

    def allocate(self, slots: int, capacity: int) -> Mapping[str, Tensor]:
        """Return zeros on the device for each floating-point input.

        The first axis is `slots` long, and any other that varies is `capacity` long. A tensor has
        `nbytes`, and a slice of it is a view of those slots.
        """
