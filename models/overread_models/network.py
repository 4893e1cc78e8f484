"""A model's graphs, run over the nodes of a token tree."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from overread_models.families import Sight
from overread_models.graphs import Floats, Graph, GraphFailure, Tensor
from overread_models.recipe import Recipe
from overread_models.tree import Tree

MAX_PACK = 512
"""The most tokens in one decoder pass. Attention over a pack is quadratic."""

_HIDDEN = np.float32(-1e30)


@dataclass(frozen=True, slots=True)
class Cache:
    """The keys and values of some nodes. It never changes, so many packs can continue from it."""

    nodes: tuple[int, ...] = ()
    tensors: Mapping[str, Tensor] = field(default_factory=dict)


class Network:
    def __init__(self, recipe: Recipe, graphs: Mapping[str, Graph], max_pack: int = MAX_PACK):
        self.max_pack = max_pack
        self.work: Counter[str] = Counter()
        """Passes, tokens and logit rows so far: the cost, whatever the machine."""
        self._recipe = recipe
        self._graphs = graphs

    def vision(self, **feeds: NDArray[np.generic]) -> Floats:
        self.work["vision_passes"] += 1
        return np.asarray(self._graphs["vision"].run(feeds)["features"])

    def feed(
        self,
        tree: Tree,
        sight: Sight | None,
        cache: Cache,
        nodes: Collection[int],
        reads: Collection[int],
    ) -> tuple[Cache, dict[int, Floats]]:
        """Extend a cache by the nodes that it lacks. Return it, and the logits after `reads`."""
        new = sorted(set(nodes).difference(cache.nodes))
        logits: dict[int, Floats] = {}
        for start in range(0, len(new), self.max_pack):
            pack = new[start : start + self.max_pack]
            rows = [row for row, node in enumerate(pack) if node in reads]
            cache, read = self._step(tree, sight, cache, pack, rows)
            logits.update(zip((pack[row] for row in rows), read, strict=False))
        return cache, logits

    def _step(
        self, tree: Tree, sight: Sight | None, cache: Cache, pack: Sequence[int], rows: list[int]
    ) -> tuple[Cache, Floats]:
        self.work.update(decoder_passes=1, decoder_tokens=len(pack), logit_rows=len(rows))
        among = (*cache.nodes, *pack)
        outputs = self._graphs["decoder"].run(
            {
                "embeds": self._embed(tree, sight, pack),
                "positions": np.array([[tree.depth(node) for node in pack]], np.int64),
                "mask": np.where(tree.visible(pack, among), np.float32(0), _HIDDEN)[None, None],
                "logit_index": np.array(rows or [len(pack) - 1], np.int64),
                **cache.tensors,
            }
        )
        logits = np.asarray(outputs["logits"])
        if not np.isfinite(logits).all():
            raise GraphFailure(f"The logits are not finite in {self._recipe.precision}.")
        past = {
            name.replace("present", "past"): tensor
            for name, tensor in outputs.items()
            if name.startswith("present")
        }
        return Cache(among, past), logits

    def _embed(self, tree: Tree, sight: Sight | None, pack: Sequence[int]) -> Floats:
        tokens = np.array(tree.tokens, np.int64)
        embeds = np.array(self._graphs["embed"].run({"tokens": tokens[None, pack]})["embeds"])
        if sight is not None:
            is_image = tokens == self._recipe.image_token
            for row in np.flatnonzero(is_image[pack]).tolist():
                feature = is_image[tree.path(pack[row])].sum() - 1
                if feature < len(sight.features):  # past them, the model wrote that token itself
                    embeds[0, row] = sight.features[feature]
        return embeds
