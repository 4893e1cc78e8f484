"""Runs a model's graphs over the nodes of a token tree.

The graphs are `vision`, `embed`, `head`, `join`, and the decoder's layers in `decoder-NNN`.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats, Graph, GraphFailure, Tensor
from overread_models.decoding.layout import Layout


@dataclass(frozen=True, slots=True)
class Cache:
    """A KV cache: the keys and values of some nodes, which stay on the backend's device.

    It never changes, so many packs can continue from it.
    """

    nodes: tuple[int, ...] = ()
    tensors: Mapping[str, Tensor] = field(default_factory=dict)


class Network:
    def __init__(self, graphs: Mapping[str, Graph]) -> None:
        self.work: Counter[str] = Counter()
        """Counts of passes, tokens and logit rows so far: a machine-independent cost."""
        self._graphs = graphs
        self._decoders = [graphs[name] for name in sorted(graphs) if name.startswith("decoder")]

    def vision(self, **feeds: NDArray[np.generic]) -> Floats:
        self.work["vision_passes"] += 1
        return _finite(self._graphs["vision"].run(feeds)["features"], "image features")

    def feed(
        self, layout: Layout, cache: Cache, nodes: Collection[int], reads: Collection[int]
    ) -> tuple[Cache, dict[int, Floats]]:
        """Extend a cache by the nodes that it lacks. Return it, and the logits after `reads`."""
        logits: dict[int, Floats] = {}
        for pack in layout.passes(sorted(set(nodes).difference(cache.nodes))):
            cache, hidden = self._step(layout, cache, pack)
            if rows := [row for row, node in enumerate(pack) if node in reads]:
                self.work["logit_rows"] += len(rows)
                feeds = {"hidden": hidden, "logit_index": np.array(rows, np.int64)}
                read = _finite(self._graphs["head"].run(feeds)["logits"], "logits")
                logits.update(zip((pack[row] for row in rows), read, strict=True))
        return cache, logits

    def join(self, first: Cache, second: Cache, nodes: Collection[int]) -> Cache:
        """Merge two caches into one that holds only these nodes, in the order that they had."""
        held = (*first.nodes, *second.nodes)
        places = {node: place for place, node in enumerate(held) if node in nodes}
        if tuple(places) == first.nodes:
            return first
        if not places:
            return Cache()
        self.work["joins"] += 1
        feeds = {"order": np.array(list(places.values()), np.int64)}
        tensors = {}
        for name, tensor in first.tensors.items():
            more = {"past_second": second.tensors[name]} if second.nodes else {}
            tensors[name] = self._graphs["join"].run({**feeds, "past": tensor, **more})["present"]
        return Cache(tuple(places), tensors)

    def _step(self, layout: Layout, cache: Cache, pack: Sequence[int]) -> tuple[Cache, Tensor]:
        self.work.update(decoder_passes=1, decoder_tokens=len(pack))
        among = (*cache.nodes, *pack)
        embeds = self._graphs["embed"].run({"tokens": layout.tokens(pack)})["embeds"]
        feeds = {
            "positions": layout.positions(pack),
            **layout.features(pack, embeds),
            **layout.masks(pack, among),
            **cache.tensors,
        }
        past: dict[str, Tensor] = {}
        for decoder in self._decoders:
            outputs = dict(decoder.run(feeds))
            feeds["hidden"] = outputs.pop("next_hidden")
            past |= {name.replace("present", "past"): tensor for name, tensor in outputs.items()}
        return Cache(among, past), feeds["hidden"]


def _finite(values: Floats, what: str) -> Floats:
    if not np.isfinite(values).all():
        raise GraphFailure(f"The {what} are not finite: use a wider precision, bf16 or fp32.")
    return values
