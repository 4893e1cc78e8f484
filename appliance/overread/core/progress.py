"""The callback by which long work reports its progress."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias, TypeVar

T = TypeVar("T")

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def unwatched(stage: str, done: int, total: int) -> None:
    """Ignore progress. This is the callback where nobody watches."""


def tracked(steps: Collection[T], stage: str, progress: Progress) -> Iterator[T]:
    for done, step in enumerate(steps):
        progress(stage, done, len(steps))
        yield step
    if steps:
        progress(stage, len(steps), len(steps))
