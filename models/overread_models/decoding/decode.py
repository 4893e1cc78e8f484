"""The decode loop. It works through a call a study at a time, while the replies generate."""

import gc
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TypeAlias

import numpy as np
from tokenizers import Tokenizer

from overread.core.cohort import ImageRef
from overread.core.messages import Embed, Generate, Images, Reply, Request
from overread_models.backends import Graph, GraphFailure
from overread_models.backends.failures import OutOfMemory
from overread_models.chat import Chat
from overread_models.decoding.batch import Answers, Batch, generated
from overread_models.decoding.buckets import MAX_NEW, PADDING, Buckets
from overread_models.decoding.generation import BatchGenerator
from overread_models.decoding.image_cache import ImageCache
from overread_models.decoding.network import Network
from overread_models.decoding.preparation import ImageQueue
from overread_models.decoding.prompt_cache import PromptCaches, Shown
from overread_models.decoding.speculative import Speculator
from overread_models.families import ImageFeatures
from overread_models.prompt_size import Measurement, RequestShape, TokenCounter
from overread_models.runtime_config import RuntimeConfig

CPU_PACK = 192
"""The most tokens in a pack (the branches that share a decoder pass) on a CPU.

A CPU reaches its full rate with this few, and attention over a pack is quadratic.
"""

_Encoded: TypeAlias = ImageFeatures | Reply | None
"""An image's features, or its failure, or None if it may fit once the caches are freed."""


class Decoder:
    """A `Model` that runs on any backend's graphs.

    A backend that takes only some shapes gives `capacities` and `most_new`, as `Buckets` has them.
    """

    def __init__(
        self,
        config: RuntimeConfig,
        tokenizer: Tokenizer,
        graphs: Mapping[str, Graph],
        *,
        on_gpu: bool = False,
        capacities: Sequence[int] = (),
        most_new: int = MAX_NEW,
    ) -> None:
        if capacities:
            longest = max(capacities) - min(PADDING, max(config.pack, MAX_NEW))
            config = replace(config, context=min(config.context, longest))
        self.network = Network(graphs, Buckets(config, on_gpu, capacities, most_new))
        self.config = config
        self.chat = Chat(config, tokenizer)
        self.pack = config.pack if on_gpu else min(config.pack, CPU_PACK)
        self._counter: TokenCounter | None = None
        self.forget()

    @property
    def halved_batches(self) -> int:
        return self.network.work["halved_batches"]

    def forget(self) -> None:
        """Clear all that is kept between calls for speed: images, caches and learnt phrases."""
        self._image_cache = ImageCache(self.config, self.network.vision)
        self.speculator = Speculator(self.config.stop_tokens)
        self._free_caches()

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        replies = dict(self.stream(requests, images))
        return [replies[request] for request in requests]

    def stream(self, requests: Sequence[Request], images: Images) -> Answers:
        """Yield each distinct request with its reply, as soon as that is finished.

        After a failure the rest are retried in halves, so a request fails only if it fails alone.
        """
        waiting = [[request for study in _by_first_image(requests) for request in study]]
        while waiting:
            batch = waiting.pop()
            unanswered, had_caches = dict.fromkeys(batch), self._has_caches
            try:
                with closing(self._answer_together(batch, images)) as answers:
                    for request, reply in answers:
                        del unanswered[request]
                        yield request, reply
                continue
            except GeneratorExit:
                raise
            except BaseException as error:
                self._free_caches()  # they may hold NaN, or be the memory that ran out
                if not isinstance(error, GraphFailure):
                    raise
                failure = Reply(str(error), finish="error")
            _free_failed_pass()
            rest = list(unanswered)
            if len(batch) > 1:
                self.network.work["halved_batches"] += 1
                waiting += filter(None, (rest[len(rest) // 2 :], rest[: len(rest) // 2]))
            elif had_caches:  # beside what earlier requests left, it was not alone
                waiting.append(rest)
            else:
                yield from ((request, failure) for request in rest)

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement:
        self._counter = self._counter or TokenCounter(self.config, self.chat, self._tile_tokens)
        return self._counter.measure(shapes)

    def close(self) -> None:
        self.forget()
        del self.network, self._image_cache, self._counter, self.prompts, self.generator

    def _tile_tokens(self) -> int:
        side = self.config.preprocessing["side"]
        return len(self.network.vision(pixels=np.zeros((1, 3, side, side), np.float32)))

    def _free_caches(self) -> None:
        self.prompts = PromptCaches(self.network)
        self.generator = BatchGenerator(self.network, self.speculator)
        self._has_caches = False

    def _answer_together(
        self, requests: Sequence[Request], images: Images
    ) -> Generator[tuple[Request, Reply], None, None]:
        """Encode a study's images only when its turn comes, so that memory stays flat."""
        studies = _by_first_image(requests)
        coming = (images[ref] for study in studies for ref in _images_of(study))
        replies = sum(isinstance(request.want, Generate) for request in requests)
        self.generator.expect(replies)
        queue = ImageQueue(coming, self.config, self._image_cache, self.network.vision)
        with closing(queue):
            for study in studies:
                encoded = {ref: _tried(queue.encode_next) for ref in _images_of(study)}
                if lacking := [ref for ref, found in encoded.items() if found is None]:
                    yield from generated(self, self.generator.finish())
                    self._free_caches()
                    _free_failed_pass()
                    self.generator.expect(replies)
                    for ref in lacking:
                        encode = partial(self._image_cache.of, images[ref])
                        encoded[ref] = _tried(encode, is_last_try=True)
                yield from self._answer_study(study, encoded, is_first=study is studies[0])
        yield from generated(self, self.generator.finish())

    def _answer_study(
        self, requests: Sequence[Request], encoded: Mapping[ImageRef, _Encoded], *, is_first: bool
    ) -> Answers:
        shown: dict[Request, Shown] = {}
        for request in requests:
            found = [encoded[ref] for ref in request.images]
            own = tuple(each for each in found if isinstance(each, ImageFeatures))
            if failures := [each for each in found if isinstance(each, Reply)]:
                yield request, failures[0]
            elif own and isinstance(request.want, Embed):
                # Keep the features of the images' tokens, without DeepStack's beside them.
                rows = np.vstack([image.features for image in own])
                mean = np.hsplit(rows, 1 + self.config.deepstack)[0].mean(axis=0)
                yield request, Reply(scores=tuple(mean.tolist()))
            else:
                shown[request] = own
        self._image_cache.trim(shown.values())
        self._has_caches = True
        yield from Batch(self, shown).answer(is_first=is_first)


def _free_failed_pass() -> None:
    """Free the tensors in a failure's traceback, which Python 3.12 leaves in a reference cycle."""
    gc.collect()


def _tried(encode: Callable[[], ImageFeatures], *, is_last_try: bool = False) -> _Encoded:
    try:
        return encode()
    except GraphFailure as failure:
        if isinstance(failure, OutOfMemory) and not is_last_try:
            return None
        return Reply(str(failure), finish="error")


def _by_first_image(requests: Sequence[Request]) -> list[list[Request]]:
    """Return the distinct requests about each first image, the most first, and then those of none.

    Requests that show the same images are side by side, so that halving seldom parts them.
    """
    found: dict[tuple[ImageRef, ...], dict[tuple[ImageRef, ...], list[Request]]] = {}
    for request in dict.fromkeys(requests):
        refs = tuple(request.images)
        found.setdefault(refs[:1], {}).setdefault(refs, []).append(request)
    studies = [list(chain.from_iterable(study.values())) for study in found.values()]
    return sorted(studies, key=lambda study: (not study[0].images, -len(study)))


def _images_of(requests: Sequence[Request]) -> list[ImageRef]:
    return list(dict.fromkeys(ref for request in requests for ref in request.images))
