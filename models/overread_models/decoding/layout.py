"""Builds the decoder's inputs for nodes of a token tree: tokens, features, positions and masks."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats
from overread_models.decoding.passes import Mask
from overread_models.decoding.tree import Tree
from overread_models.families import ImageFeatures
from overread_models.runtime_config import RuntimeConfig


class Layout:
    """A token tree in which each feature of each image is a token of its own, below zero.

    So prompts share nodes for as long as they have the same text and the same images. An image
    token that the model generates itself keeps its id, and is text.
    """

    def __init__(self, config: RuntimeConfig) -> None:
        self.tree = Tree()
        self._config = config
        self._roots: dict[ImageFeatures | None, int] = {}
        self._tokens_of: dict[ImageFeatures, range] = {}
        self._rows: list[tuple[ImageFeatures, int]] = []
        """The image, and the row of its features, that the token -1 stands for, then -2, and on."""
        self._shifts: list[int] = []
        """For each node, how far the images that end before it have moved positions from depths."""

    def root(self, images: Sequence[ImageFeatures]) -> int:
        """Return the root of the prompts that have the same first image as these, or have none."""
        if (first := images[0] if images else None) not in self._roots:
            self._roots[first] = self.tree.root()
        return self._roots[first]

    def add(self, prompt: Sequence[int], images: Sequence[ImageFeatures]) -> int:
        """Add a prompt whose image tokens stand for these images in turn. Return its last node."""
        features, image = chain.from_iterable(map(self._tokens, images)), self._config.image_token
        tokens = (next(features, token) if token == image else token for token in prompt)
        return self.tree.add(tokens, after=self.root(images))

    def prompt(self, nodes: Sequence[int]) -> tuple[int, ...]:
        """Return the nodes' tokens as `add` takes them."""
        tokens = (self.tree.tokens[node] for node in nodes)
        return tuple(self._config.image_token if token < 0 else token for token in tokens)

    def end_of_images(self, node: int) -> int:
        """Return the last image node on the path to a node, or else the root."""
        while node >= 0 and self.tree.tokens[node] >= 0:
            node = self.tree.parents[node]
        return node

    def passes(self, nodes: Sequence[int]) -> Iterator[Sequence[int]]:
        """Split nodes into decoder passes, never within an image with bidirectional attention."""
        inside = (self._feature_rows(nodes) > 0) & self._config.two_way_image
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
        return np.array([max(self.tree.tokens[node], 0) for node in pack], np.int64)

    def features(self, pack: Sequence[int]) -> dict[int, Floats]:
        """Return the features of each image node, with DeepStack's beside them, by its place."""
        return {place: image.features[row] for place, image, row in self._image_nodes(pack)}

    def positions(self, pack: Sequence[int]) -> NDArray[np.int64]:
        depths = np.array([self.tree.depths[node] for node in pack], np.int64)
        if self._config.position_axes == 1:
            return depths[None]
        positions = np.tile(depths + self._shifts_of(pack), (3, 1))
        for place, image, row in self._image_nodes(pack):
            if image.offsets is not None:
                positions[:, place] += image.offsets[:, row] - row
        return positions[:, None]

    def masks(self, pack: Sequence[int], among: Sequence[int]) -> dict[str, Mask]:
        """Return the attention masks. `among` is the cache's nodes followed by the pack's."""
        sees = self.tree.visible(pack, among)
        depths = np.array([self.tree.depths[node] for node in among])
        if self._config.two_way_image:
            # A token sees ahead only within its own image, which is known by where it starts.
            rows, own = self._feature_rows(pack), sees[:, -len(pack) :]
            starts = depths[-len(pack) :] - rows
            own |= own.T & (starts[:, None] == starts) & (rows >= 0)[:, None] & (rows >= 0)
        masks = {"mask": sees}
        if self._config.window:
            # The window is measured by depth in the conversation, not by position in the pack.
            too_early = depths[-len(pack) :, None] - self._config.window
            masks["window_mask"] = sees & (depths > too_early)
        return masks

    def _tokens(self, image: ImageFeatures) -> range:
        if image not in self._tokens_of:
            first = -1 - len(self._rows)
            self._rows += ((image, row) for row in range(len(image.features)))
            self._tokens_of[image] = range(first, first - len(image.features), -1)
        return self._tokens_of[image]

    def _image_nodes(self, nodes: Sequence[int]) -> Iterator[tuple[int, ImageFeatures, int]]:
        """Yield the place of each node that is an image's, with that image and its row there."""
        for place, node in enumerate(nodes):
            if (token := self.tree.tokens[node]) < 0:
                yield place, *self._rows[-1 - token]

    def _feature_rows(self, nodes: Sequence[int]) -> NDArray[np.int64]:
        """Return each node's row in its image's features, or -1 for text."""
        rows = np.full(len(nodes), -1, np.int64)
        for place, _, row in self._image_nodes(nodes):
            rows[place] = row
        return rows

    def _shifts_of(self, nodes: Sequence[int]) -> list[int]:
        """Return the nodes' shifts, first working out those of any new nodes."""
        for parent in self.tree.parents[len(self._shifts) :]:
            shift = self._shifts[parent] if parent >= 0 else 0
            for _, image, row in self._image_nodes([parent] if parent >= 0 else []):
                if image.offsets is not None and row == len(image.features) - 1:
                    # Text resumes after the image's largest position, not after its last token.
                    shift += int(image.offsets.max()) - row
            self._shifts.append(shift)
        return [self._shifts[node] for node in nodes]
