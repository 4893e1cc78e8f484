"""The KV caches in which prompts are computed, as nodes of a token tree."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypeAlias

import numpy as np

from overread_models.decoding.layout import Layout
from overread_models.decoding.network import Network, Read
from overread_models.decoding.passes import Cache, Pass, SlotOf
from overread_models.families import ImageFeatures

Shown: TypeAlias = tuple[ImageFeatures, ...]
"""A request's images, in order."""


@dataclass(slots=True)
class _Held:
    """A cache of one slot, and the prefix that its first columns hold."""

    cache: Cache | None = None
    images: Shown = ()
    tokens: Sequence[int] = ()

    def shared_with(self, layout: Layout, prefix: Collection[int], images: Shown) -> int:
        """Return how many nodes of a prefix it holds."""
        if self.images[:1] != images[:1]:
            return 0
        path = layout.tree.path(layout.add(self.tokens, self.images)).tolist()
        return len(list(takewhile(prefix.__contains__, path)))


@dataclass(slots=True)
class OpenPrefix:
    """A prefix in a cache. Each pack that continues from it writes over the pack before."""

    network: Network
    layout: Layout
    cache: Cache
    prefix: list[int]
    held: _Held
    nodes: list[int] = field(default_factory=list)
    """The node in each column."""

    def feed(self, pack: Collection[int], reads: Mapping[int, Sequence[int]]) -> dict[int, Read]:
        """Compute a pack's nodes, and score the tokens in `reads` after each of its nodes."""
        layout = self.layout
        found: dict[int, Read] = {}
        del self.nodes[len(self.prefix) :]
        for nodes in layout.passes([*self.prefix[len(self.nodes) :], *sorted(pack)]):
            read = {row: reads[node] for row, node in enumerate(nodes) if node in reads}
            step = Pass(
                layout.tokens(nodes),
                layout.positions(nodes),
                slots=np.zeros(len(nodes), np.int64),
                starts=np.array([len(self.nodes)], np.int64),
                masks=layout.masks(nodes, [*self.nodes, *nodes]),
                reads=read,
                features=layout.features(nodes),
            )
            answers = self.network.run(self.cache, step)
            found |= dict(zip((nodes[row] for row in read), answers, strict=True))
            self.nodes += nodes
        self.held.tokens = layout.prompt(self.prefix)
        return found


class PromptCaches:
    """Keeps two prefixes: the one that later turns will probably share, and the latest other."""

    def __init__(self, network: Network) -> None:
        self._network = network
        self._shared, self._latest = _Held(), _Held()

    def open(
        self, layout: Layout, prefix: Collection[int], images: Shown, pack: int, *, is_shared: bool
    ) -> OpenPrefix:
        """Return a cache with as much of a prefix as is known, and room for `pack` more nodes."""
        network = self._network
        own, other = (self._shared, self._latest) if is_shared else (self._latest, self._shared)
        found = ((each.shared_with(layout, prefix, images), each.cache) for each in (own, other))
        known, source = max(found, key=lambda each: each[0])
        source = source if known else None
        own.images, own.tokens = images, ()
        columns = len(prefix) + pack + network.buckets.padding
        if not (own.cache and network.buckets.suits(own.cache.capacity, columns)):
            own.cache = None  # its memory is free before the next is taken
            own.cache = network.allocate(1, columns)
        if source and source is not own.cache:
            network.copy(SlotOf(source), np.arange(known), SlotOf(own.cache))
        path = sorted(prefix)
        return OpenPrefix(network, layout, own.cache, path, own, path[:known])
