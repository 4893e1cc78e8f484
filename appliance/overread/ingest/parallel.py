"""This module runs work on several cores, with only a few results in memory at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 8


def in_parallel(work: Callable[[T], R], jobs: Iterable[T]) -> Iterator[R]:
    """Yield results in the jobs' order. Threads are enough, since the codecs release the GIL."""
    threads = min(len(os.sched_getaffinity(0)), MOST_THREADS)
    pending: deque[Future[R]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for job in jobs:
            pending.append(pool.submit(work, job))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
