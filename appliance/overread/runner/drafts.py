"""Asks a local model for the drafts of many studies in each call, ahead of the trials.

A draft is a long reply, and a study has about one. Asked study by study, as other requests are,
drafts would leave the model's batch nearly empty.
"""

import math
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from queue import SimpleQueue
from typing import NamedTuple

from PIL.Image import Image

from overread.core.cohort import ImageRef
from overread.core.messages import Images, Model, Reply, Request, replies_as_they_finish
from overread.core.model_info import LocalModelInfo
from overread.ingest.images.edits import render_image

FULL_BATCH = 32
"""The replies that a local model generates together."""

DRAFTS_PER_CALL, DRAFTS_PER_CALL_ON_ONE_GPU = 2 * FULL_BATCH, 4 * FULL_BATCH
"""More than generate together, so that a draft is waiting when another finishes."""

IMAGES_PER_CALL = 128
"""The most images in a call, unless one study has more. With the next call's, it bounds memory."""

PIXELS_PER_DRAFT = 4_000_000
"""A call's limit on pixels, for each draft that it may hold. A full batch of 3000 x 2500 fits."""


class Draft(NamedTuple):
    """A finished draft. `seconds` is the model's time since the one before it in its call."""

    request: Request
    reply: Reply
    seconds: float


def calls_for(
    requests: Sequence[Request], info: LocalModelInfo, pixels: Callable[[ImageRef], int]
) -> list[Sequence[Request]]:
    """Divide drafts into calls of about one size, so that the last is not nearly empty."""
    workers = info.calls_at_once
    most = DRAFTS_PER_CALL_ON_ONE_GPU if info.gpu and workers == 1 else DRAFTS_PER_CALL
    rounds = math.ceil(len(requests) / most / workers)
    size = math.ceil(len(requests) / max(rounds * workers, 1))
    calls: list[list[Request]] = []
    shown: set[ImageRef] = set()
    for request in sorted(requests, key=lambda request: request.case):
        own = set(request.images)
        is_full = not own <= shown and (
            len(shown | own) > IMAGES_PER_CALL
            or sum(map(pixels, shown | own)) > most * PIXELS_PER_DRAFT
        )
        if not calls or len(calls[-1]) == size or is_full:
            calls.append([])
            shown = set()
        calls[-1].append(request)
        shown |= own
    return list(calls)


def generate(
    model: Model,
    calls: Sequence[Sequence[Request]],
    stored: Callable[[ImageRef], Image],
    at_once: int,
) -> Generator[Draft]:
    """Yield each draft as it finishes. The next call's images are prepared in the meantime."""
    renderer, stopped = ThreadPoolExecutor(1), threading.Event()

    def render(call: Sequence[Request]) -> Images:
        images = {}
        for request in call:
            original = cache(stored)
            for ref in request.images:
                if ref not in images and not stopped.is_set():
                    images[ref] = render_image(ref, original)
                    images[ref].load()
        return images

    def prepared() -> Iterator[Iterator[Draft]]:
        coming = renderer.submit(render, calls[0])
        for place, call in enumerate(calls, start=1):
            images = coming
            if place < len(calls):
                coming = renderer.submit(render, calls[place])
            yield _timed(model, call, images, stopped)

    try:
        if at_once > 1:
            yield from _interleaved(prepared(), at_once)
        else:  # in this thread a call can be interrupted, and a GPU context stays with its creator
            for drafts in prepared():
                yield from drafts
    finally:
        stopped.set()
        renderer.shutdown(cancel_futures=True)


def _timed(
    model: Model, call: Sequence[Request], images: Future[Images], stopped: threading.Event
) -> Iterator[Draft]:
    shown = images.result()
    started = time.perf_counter()
    with closing(replies_as_they_finish(model, call, shown)) as replies:
        for request, reply in replies if not stopped.is_set() else ():
            yield Draft(request, reply, time.perf_counter() - started)
            if stopped.is_set():
                return
            started = time.perf_counter()


def _interleaved(calls: Iterator[Iterator[Draft]], at_once: int) -> Iterator[Draft]:
    """Make this many calls at once, each from a thread, and yield their drafts in this one."""
    events: SimpleQueue[Draft | Future[None]] = SimpleQueue()
    callers = ThreadPoolExecutor(at_once)

    def drain(drafts: Iterator[Draft]) -> None:
        for draft in drafts:
            events.put(draft)

    running = 0
    try:
        while True:
            with suppress(StopIteration):
                while running < at_once:
                    callers.submit(drain, next(calls)).add_done_callback(events.put)
                    running += 1
            if not running:
                return
            if isinstance(event := events.get(), Future):
                event.result()
                running -= 1
            else:
                yield event
    finally:
        callers.shutdown(wait=False, cancel_futures=True)
