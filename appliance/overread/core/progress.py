"""How long work says where it is, without knowing who listens."""

from collections.abc import Callable, Collection, Iterator
from typing import TypeAlias, TypeVar

T = TypeVar("T")

Progress: TypeAlias = Callable[[str, int, int], None]
"""Called with a stage's name, the steps done and the steps in all."""


def unwatched(stage: str, done: int, total: int) -> None:
    """Progress that nobody sees."""


def tracked(steps: Collection[T], stage: str, progress: Progress) -> Iterator[T]:
    for done, step in enumerate(steps):
        progress(stage, done, len(steps))
        yield step
    progress(stage, len(steps), len(steps))
