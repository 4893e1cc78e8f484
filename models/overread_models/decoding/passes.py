"""What a decoder pass is given and what it gives back, whatever graphs run it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats, Tensor

Indices: TypeAlias = NDArray[np.int64]
Mask: TypeAlias = NDArray[np.bool_]

MASKED = np.float32(-1e30)
"""What an additive attention mask holds where a token may not look."""


@dataclass(eq=False, slots=True)
class Cache:
    """A KV cache on the backend's device. Each slot has a column for each of `capacity` tokens."""

    slots: int
    capacity: int
    tensors: dict[str, Tensor] = field(default_factory=dict)


class SlotOf(NamedTuple):
    cache: Cache
    slot: int = 0


@dataclass(frozen=True, slots=True)
class Pass:
    """The tokens of one decoder pass, a row each, in the order of their slots.

    Attributes:
        positions: The rows' positions, on the last axis.
        slots: Each row's slot.
        starts: For each slot, the column that its first row is written to. The columns from there
            on are lost. Slots that are not listed are empty.
        masks: By the mask's name, the columns of its own slot that each row attends to.
        reads: The rows whose logits are read, each with the tokens to score there.
        features: The image features that stand in for the embeddings of some rows.
    """

    tokens: Indices
    positions: Indices
    slots: Indices
    starts: Indices
    masks: Mapping[str, Mask]
    reads: Mapping[int, Sequence[int]]
    features: Mapping[int, Floats] = field(default_factory=dict)

    def offsets(self) -> Indices:
        """Return each row's place among the rows of its slot."""
        return np.arange(len(self.slots)) - np.searchsorted(self.slots, self.slots)


class DecoderGraphs(Protocol):
    """The graphs of one format of converted model, after the vision tower."""

    def most_columns(self) -> int:
        """Return how many columns a cache may have, over all of its slots."""

    def allocate(self, slots: int, capacity: int) -> Cache: ...

    def copy(self, source: SlotOf, columns: Indices, target: SlotOf) -> None:
        """Replace what a slot holds by these columns of another slot."""

    def run(self, cache: Cache, step: Pass) -> Floats:
        """Write a pass into the cache, and return a summary of the logits of each of its reads.

        A summary is the likeliest token, the sum of the logits, and the tokens' log-probabilities.
        """
