"""The decode loop. It encodes a call's images, and answers its requests as one batch."""

from collections.abc import Mapping, Sequence

import numpy as np
from tokenizers import Tokenizer

from overread.core.cohort import ImageRef
from overread.core.messages import (
    Embed,
    Images,
    Reply,
    Request,
)
from overread_models.backends import Graph, GraphFailure
from overread_models.chat import Chat
from overread_models.decoding.batch import Batch, SharedPrefix, Shown
from overread_models.decoding.image_cache import ImageCache
from overread_models.decoding.network import Network
from overread_models.decoding.speculative import Speculator
from overread_models.families import ImageFeatures
from overread_models.prompt_size import Measurement, RequestShape, TokenCounter
from overread_models.runtime_config import RuntimeConfig

CPU_PACK = 192
"""The most tokens in a pack (the branches that share a decoder pass) on a CPU.

A CPU reaches its full rate with this few, and attention over a pack is quadratic.
"""


class Decoder:
    """A `Model` that runs on any backend's graphs."""

    def __init__(
        self,
        config: RuntimeConfig,
        tokenizer: Tokenizer,
        graphs: Mapping[str, Graph],
        *,
        on_gpu: bool = False,
    ) -> None:
        self.network = Network(graphs)
        self.config = config
        self.chat = Chat(config, tokenizer)
        self.pack = config.pack if on_gpu else min(config.pack, CPU_PACK)
        self._counter: TokenCounter | None = None
        self.forget()

    def forget(self) -> None:
        """Clear all that is kept between calls for speed: images, the prefix and learnt phrases."""
        self._image_cache = ImageCache(self.config, self.network.vision)
        self.speculator = Speculator(self.config.stop_tokens)
        self.shared_prefix: SharedPrefix | None = None

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        replies: dict[Request, Reply] = {}
        shown: dict[Request, Shown] = {}
        encoded: dict[ImageRef, ImageFeatures | GraphFailure] = {}
        for request in dict.fromkeys(requests):
            try:
                own = tuple(self._features(ref, images, encoded) for ref in request.images)
            except GraphFailure as failure:
                replies[request] = Reply(str(failure), finish="error")
                continue
            if own and isinstance(request.want, Embed):
                # Keep the features of the images' tokens, without DeepStack's beside them.
                rows = np.vstack([image.features for image in own])
                mean = np.hsplit(rows, 1 + self.config.deepstack)[0].mean(axis=0)
                replies[request] = Reply(scores=tuple(mean.tolist()))
            else:
                shown[request] = own
        self._image_cache.trim(shown.values())
        by_images: dict[Shown, list[Request]] = {}
        for request, own in shown.items():
            by_images.setdefault(own, []).append(request)
        if rest := [request for together in by_images.values() for request in together]:
            replies |= self._answer_or_split(rest, shown)
        return [replies[request] for request in requests]

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement:
        self._counter = self._counter or TokenCounter(self.config, self.chat, self._tile_tokens)
        return self._counter.measure(shapes)

    def close(self) -> None:
        self.forget()
        del self.network, self._image_cache, self._counter

    def _tile_tokens(self) -> int:
        side = self.config.preprocessing["side"]
        return len(self.network.vision(pixels=np.zeros((1, 3, side, side), np.float32)))

    def _features(
        self, ref: ImageRef, images: Images, encoded: dict[ImageRef, ImageFeatures | GraphFailure]
    ) -> ImageFeatures:
        """Return an image's features. A failure is kept too, for every request that shows it."""
        if ref not in encoded:
            try:
                encoded[ref] = self._image_cache.of(images[ref])
            except GraphFailure as failure:
                encoded[ref] = GraphFailure(str(failure))  # without the tensors of its traceback
        if isinstance(found := encoded[ref], GraphFailure):
            raise found
        return found

    def _answer_or_split(
        self, requests: Sequence[Request], shown: Mapping[Request, Shown]
    ) -> dict[Request, Reply]:
        """Answer a batch, halving it on failure, so a request fails only if it fails alone."""
        try:
            return Batch(self, shown).answer(requests)
        except GraphFailure as failure:
            self.shared_prefix = None  # memory may be what ran out
            if len(requests) == 1:
                return {requests[0]: Reply(str(failure), finish="error")}
        first, second = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return self._answer_or_split(first, shown) | self._answer_or_split(second, shown)
