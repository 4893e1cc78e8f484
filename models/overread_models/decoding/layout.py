"""What each node of a token tree is, where it stands and what it sees: the decoder's inputs."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats
from overread_models.decoding.tree import Tree
from overread_models.families import ImageFeatures
from overread_models.runtime_config import RuntimeConfig

_HIDDEN = np.float32(-1e30)


class Layout:
    def __init__(self, recipe: RuntimeConfig) -> None:
        self.tree = Tree()
        self._recipe = recipe
        self._image_cache: dict[int, ImageFeatures] = {}
        """For each root and each node, the image of its tree."""
        self._passed: list[int] = []
        """For each node, the image tokens among its ancestors."""

    def root(self, features: ImageFeatures | None) -> int:
        """Start a tree for the prompts about an image."""
        root = self.tree.root()
        self._image_cache[root] = features or ImageFeatures("", np.empty((0, 0), np.float32))
        return root

    def passes(self, nodes: Sequence[int]) -> Iterator[Sequence[int]]:
        """Cut nodes into decoder passes, but never through an image that sees itself both ways."""
        whole = self._is_image(nodes) & self._recipe.two_way_image
        inside = whole & (self._before(nodes) > 0)
        start = 0
        while start < len(nodes):
            end = min(start + self._recipe.pack, len(nodes))
            while start < end < len(nodes) and inside[end]:
                end -= 1
            assert end > start, "a pack holds at least one image"
            yield nodes[start:end]
            start = end

    def tokens(self, pack: Sequence[int]) -> NDArray[np.int64]:
        """The ids to embed. The image's own may lie outside the vocabulary."""
        return np.where(self._is_image(pack), 0, np.take(self.tree.tokens, pack))[None]

    def features(self, pack: Sequence[int], embeds: Floats) -> dict[str, Floats]:
        """The embeddings with the image's features in their places, and DeepStack's beside them."""
        width, is_image = embeds.shape[-1], self._is_image(pack)
        wide = np.zeros((1, len(pack), width * (1 + self._recipe.deepstack)), np.float32)
        wide[..., :width] = embeds
        for row in np.flatnonzero(is_image).tolist():
            wide[0, row] = self._image_cache[pack[row]].features[self._passed[pack[row]]]
        return {"hidden": wide[..., :width].copy(), "deepstack": wide[..., width:].copy()}

    def positions(self, pack: Sequence[int]) -> NDArray[np.int64]:
        depths = np.array([self.tree.depth(node) for node in pack], np.int64)
        if self._recipe.position_axes == 1:
            return depths[None]
        positions = np.tile(depths, (3, 1))
        for row, before in enumerate(self._before(pack)):
            if (offsets := self._image_cache[pack[row]].offsets) is not None:
                # Text resumes after the image's largest position, not after its last token.
                step = offsets[:, before] if before < offsets.shape[1] else offsets.max() + 1
                positions[:, row] += step - before
        return positions[:, None]

    def masks(self, pack: Sequence[int], among: Sequence[int]) -> dict[str, Floats]:
        """`among` is the cache's nodes, and then the pack's."""
        sees = self.tree.visible(pack, among)
        if self._recipe.two_way_image:
            is_image, own = self._is_image(pack), sees[:, -len(pack) :]
            own |= own.T & is_image[:, None] & is_image
        masks = {"mask": sees}
        if self._recipe.window:
            # By depth in the conversation, which is not the place in the pack.
            depths = np.array([self.tree.depth(node) for node in among])
            masks["window_mask"] = sees & (
                depths[-len(pack) :, None] - depths < self._recipe.window
            )
        return {name: np.where(m, np.float32(0), _HIDDEN)[None, None] for name, m in masks.items()}

    def _before(self, nodes: Sequence[int]) -> NDArray[np.int64]:
        for node in range(len(self._passed), len(self.tree.tokens)):
            parent = self.tree.parents[node]
            self._image_cache[node] = self._image_cache[parent]
            self._passed.append(0 if parent < 0 else self._passed[parent] + self._holds(parent))
        return np.array([self._passed[node] for node in nodes], np.int64)

    def _is_image(self, nodes: Sequence[int]) -> NDArray[np.bool_]:
        self._before(())
        return np.array([self._holds(node) for node in nodes], bool)

    def _holds(self, node: int) -> bool:
        """Past the image's features, an image token is one that the model wrote itself."""
        has_room = self._passed[node] < len(self._image_cache[node].features)
        return has_room and self.tree.tokens[node] == self._recipe.image_token
