"""A slot of the cache for generation, and the replies that are written in it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from overread.core.messages import Request
from overread_models.decoding.buckets import MAX_NEW
from overread_models.decoding.passes import Indices, Mask
from overread_models.decoding.prompt_cache import OpenPrefix

SHORT_REPLY = 64
"""Replies up to this long share a slot with their prefix's others. A longer one has its own."""

_USUAL_SHORT_REPLY = 8


@dataclass(eq=False, slots=True)
class Generation:
    """A reply that is being generated. Its last token is not in the cache yet.

    Attributes:
        end: The last node of its prompt.
        requests: The requests that it answers, which differ only in how many tokens they allow.
        depth: How many tokens come before its last, in the whole conversation.
        position: The position of its last token, which is the same on every axis.
        sees: The columns of its slot that hold its prompt and its tokens.
    """

    end: int
    requests: list[Request] = field(default_factory=list)
    budget: int = 0
    written: list[int] = field(default_factory=list)
    depth: int = 0
    position: int = 0
    sees: Mask = field(default_factory=lambda: np.empty(0, bool))

    @property
    def remaining(self) -> int:
        return self.budget - len(self.written)


@dataclass(eq=False, slots=True)
class Slot:
    """Replies that share a prefix. `depths` has each column's depth, and `used` counts columns."""

    texts: list[Generation]
    depths: Indices
    used: int

    def live_columns(self) -> Indices:
        return np.flatnonzero(np.any([text.sees for text in self.texts], axis=0))

    def columns_needed(self, *, at_most: bool) -> int:
        """Return the capacity that it needs: at most, or if its short replies are as usual."""
        room = [text.remaining for text in self.texts]
        usual = max(*room, sum(min(each, _USUAL_SHORT_REPLY) for each in room))
        return len(self.live_columns()) + (sum(room) if at_most else usual) + MAX_NEW

    def compact(self, capacity: int) -> Indices:
        """Move the live columns to the start of a slot of this capacity, and return them."""
        columns = self.live_columns()
        self.used, padding = len(columns), (0, capacity - len(columns))
        self.depths = np.pad(self.depths[columns], padding)
        for text in self.texts:
            text.sees = np.pad(text.sees[columns], padding)
        return columns


def slots_for(texts: Sequence[Generation], prompts: OpenPrefix, most: int) -> Iterator[Slot]:
    """Yield slots of up to `most` replies, whose columns are still those of the prompts' cache."""
    layout, nodes = prompts.layout, prompts.nodes
    ends = [text.end for text in texts]
    positions = layout.positions(ends).reshape(-1, len(ends))[0].tolist()
    for text, sees, position in zip(
        texts, layout.tree.visible(ends, nodes), positions, strict=True
    ):
        text.sees, text.depth, text.position = sees, layout.tree.depth(text.end) + 1, position + 1
    depths = np.array([layout.tree.depth(node) for node in nodes], np.int64)
    short = [text for text in texts if text.budget <= SHORT_REPLY]
    together = [[text] for text in texts if text.budget > SHORT_REPLY]
    together += (short[start : start + most] for start in range(0, len(short), most))
    return (Slot(each, depths, len(nodes)) for each in together)
