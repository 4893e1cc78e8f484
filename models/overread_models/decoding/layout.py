"""Builds the decoder's inputs for nodes of a token tree: embeddings, positions and masks."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats
from overread_models.decoding.tree import Tree
from overread_models.families import ImageFeatures
from overread_models.runtime_config import RuntimeConfig

_MASKED = np.float32(-1e30)


class Layout:
    def __init__(self, config: RuntimeConfig) -> None:
        self.tree = Tree()
        self._config = config
        self._image_of: dict[int, ImageFeatures] = {}
        """For each root and each node, the features of the image that its tree is about."""
        self._image_tokens_before: list[int] = []
        """For each node, the number of image tokens among its ancestors."""

    def root(self, features: ImageFeatures | None) -> int:
        """Start a tree for the prompts about an image."""
        root = self.tree.root()
        self._image_of[root] = features or ImageFeatures("", np.empty((0, 0), np.float32))
        return root

    def passes(self, nodes: Sequence[int]) -> Iterator[Sequence[int]]:
        """Split nodes into decoder passes, never within an image with bidirectional attention."""
        whole = self._is_image(nodes) & self._config.two_way_image
        inside = whole & (self._count_image_tokens(nodes) > 0)
        start = 0
        while start < len(nodes):
            end = min(start + self._config.pack, len(nodes))
            while start < end < len(nodes) and inside[end]:
                end -= 1
            assert end > start, "a pack holds at least one image"
            yield nodes[start:end]
            start = end

    def tokens(self, pack: Sequence[int]) -> NDArray[np.int64]:
        """Return the ids to embed, with 0 for image tokens, which may be outside the vocabulary."""
        return np.where(self._is_image(pack), 0, np.take(self.tree.tokens, pack))[None]

    def features(self, pack: Sequence[int], embeds: Floats) -> dict[str, Floats]:
        """Return the embeddings with the image's features put in, and DeepStack's features."""
        width, is_image = embeds.shape[-1], self._is_image(pack)
        wide = np.zeros((1, len(pack), width * (1 + self._config.deepstack)), np.float32)
        wide[..., :width] = embeds
        for row in np.flatnonzero(is_image).tolist():
            wide[0, row] = self._image_of[pack[row]].features[self._image_tokens_before[pack[row]]]
        return {"hidden": wide[..., :width].copy(), "deepstack": wide[..., width:].copy()}

    def positions(self, pack: Sequence[int]) -> NDArray[np.int64]:
        depths = np.array([self.tree.depth(node) for node in pack], np.int64)
        if self._config.position_axes == 1:
            return depths[None]
        positions = np.tile(depths, (3, 1))
        for row, before in enumerate(self._count_image_tokens(pack)):
            if (offsets := self._image_of[pack[row]].offsets) is not None:
                # Text resumes after the image's largest position, not after its last token.
                step = offsets[:, before] if before < offsets.shape[1] else offsets.max() + 1
                positions[:, row] += step - before
        return positions[:, None]

    def masks(self, pack: Sequence[int], among: Sequence[int]) -> dict[str, Floats]:
        """Return the attention masks. `among` is the cache's nodes followed by the pack's."""
        sees = self.tree.visible(pack, among)
        if self._config.two_way_image:
            is_image, own = self._is_image(pack), sees[:, -len(pack) :]
            own |= own.T & is_image[:, None] & is_image
        masks = {"mask": sees}
        if self._config.window:
            # The window is measured by depth in the conversation, not by position in the pack.
            depths = np.array([self.tree.depth(node) for node in among])
            masks["window_mask"] = sees & (
                depths[-len(pack) :, None] - depths < self._config.window
            )
        return {name: np.where(m, np.float32(0), _MASKED)[None, None] for name, m in masks.items()}

    def _count_image_tokens(self, nodes: Sequence[int]) -> NDArray[np.int64]:
        """Return the number of image tokens before each node, first counting for any new nodes."""
        for node in range(len(self._image_tokens_before), len(self.tree.tokens)):
            parent = self.tree.parents[node]
            self._image_of[node] = self._image_of[parent]
            self._image_tokens_before.append(
                0
                if parent < 0
                else self._image_tokens_before[parent] + self._is_image_token(parent)
            )
        return np.array([self._image_tokens_before[node] for node in nodes], np.int64)

    def _is_image(self, nodes: Sequence[int]) -> NDArray[np.bool_]:
        self._count_image_tokens(())
        return np.array([self._is_image_token(node) for node in nodes], bool)

    def _is_image_token(self, node: int) -> bool:
        """Say whether a node stands for an image feature.

        Once the features are used up, an image token is one that the model generated itself.
        """
        features_remain = self._image_tokens_before[node] < len(self._image_of[node].features)
        return features_remain and self.tree.tokens[node] == self._config.image_token
