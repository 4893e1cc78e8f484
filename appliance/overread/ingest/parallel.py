"""This module runs work on several cores, with only a few results in memory at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from overread.ingest.limits import PIXELS_IN_FLIGHT

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8


def in_parallel(
    work: Callable[[T], R], jobs: Iterable[T], pixels: Callable[[T], int] = lambda _: 0
) -> Iterator[R]:
    """Yield results in the jobs' order. Threads are enough, since the codecs release the GIL.

    The jobs in hand have at most `PIXELS_IN_FLIGHT` together, so a larger one runs alone.
    """
    threads = min(len(os.sched_getaffinity(0)), MOST_THREADS)
    pending: deque[tuple[Future[R], int]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for job in jobs:
            own = pixels(job)
            while pending and (
                len(pending) > 2 * threads or own + sum(n for _, n in pending) > PIXELS_IN_FLIGHT
            ):
                yield pending.popleft()[0].result()
            pending.append((pool.submit(work, job), own))
        while pending:
            yield pending.popleft()[0].result()
    finally:
        # If the consumer has failed, this may run in one of the pool's threads, which cannot wait.
        pool.shutdown(wait=False, cancel_futures=True)
