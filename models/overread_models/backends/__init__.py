"""Backends. Each runs one graph: named tensors in, named tensors out."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float32]
Tensor: TypeAlias = Any
"""A NumPy array, or a backend's own handle on a tensor that only it will read again."""

READ_ON_HOST = frozenset({"features", "embeds", "logits"})


class GraphFailure(Exception):
    """One pass failed. The message holds nothing of the inputs."""


class Graph(Protocol):
    def run(self, feeds: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        """Run once, on those feeds that are its inputs. A `past_*` that is not fed is empty.

        The outputs in `READ_ON_HOST` are NumPy arrays. The rest stay on the backend's device.
        """
