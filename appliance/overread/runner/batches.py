"""Groups trials into the batches that advance together."""

from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import groupby, islice

from PIL.Image import Image

from overread.core.cohort import ImageRef
from overread.core.messages import (
    Request,
    Role,
)
from overread.core.model_info import BaseInfo
from overread.runner.state import LiveTrial
from overread.vault.exchanges import Exchange

MAX_TOGETHER = 256
"""The most trials in flight, in all calls together, and so the most work that a kill can lose."""

MAX_SHOWN = 16
"""A batch takes no further case once it holds this many images of studies that show several.

So a volume goes alone, however many cases the model would take in a call.
"""


@dataclass(slots=True, eq=False)
class Batch:
    """Trials that advance together. `wanted` are their requests that have no stored reply."""

    trials: list[LiveTrial]
    size: int
    keys: dict[Request, str] = field(default_factory=dict)
    known: dict[Request, Exchange] = field(default_factory=dict)
    wanted: list[Request] = field(default_factory=list)
    images: dict[ImageRef, Future[Image]] = field(default_factory=dict)


def batches_of(trials: Iterable[LiveTrial], role: Role, info: BaseInfo) -> Iterator[Batch]:
    """Yield batches that keep each case's trials together, unless they exceed a call's share.

    A judge is sent no images, so by default only the share limits its batches.
    """
    share = MAX_TOGETHER // min(info.calls_at_once, MAX_TOGETHER)
    most = info.images_per_call or (share if role == "judge" else 1)
    batch: list[LiveTrial] = []
    cases = shown = 0
    for _, about_one_case in groupby(trials, key=LiveTrial.image):
        while more := list(islice(about_one_case, share)):
            if cases == most or shown >= MAX_SHOWN or len(batch) + len(more) > share:
                yield Batch(batch, len(batch))
                batch, cases, shown = [], 0, 0
            batch += more
            cases += 1
            if role == "candidate":
                widest = max((len(r.images) for live in more for r in live.waiting), default=0)
                shown += widest if widest > 1 else 0
    if batch:
        yield Batch(batch, len(batch))


def prefetch(batches: Iterable[Batch]) -> Iterator[Batch]:
    """Yield each batch only once the next one has been prepared."""
    ready: deque[Batch] = deque()
    for batch in batches:
        ready.append(batch)
        if len(ready) > 1:
            yield ready.popleft()
    yield from ready
