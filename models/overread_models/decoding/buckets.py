"""Rounds the lengths of a pass's axes up to a few buckets.

A GPU's runtime compiles and captures its kernels for each shape, and a few idle rows cost it
little. On a CPU every row costs time, so only a cache's capacity is rounded there.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from overread_models.runtime_config import RuntimeConfig

MAX_SLOTS = 32
"""The most slots that generate together."""

MAX_NEW = 16
"""The most tokens that a pass of generation writes into one slot."""

CACHE_BYTES, CPU_CACHE_BYTES = 8 * 10**9, 3 * 10**9
"""The largest cache for generation. Past it there are fewer slots, and always at least one."""

PADDING = 128
"""The most idle rows in a pass on a GPU."""

_ROWS = (1, 4, 16, 32, 64, 128, 192, 256, 384, 512)
_OPTIONS = (1, 32, 128, 512, 2048)
_FEW_SLOTS, _NEW_WITH_FEW_SLOTS = 8, 4
"""With few slots, a GPU verifies draft tokens for nothing, so every pass has room for three."""


@dataclass(frozen=True, slots=True)
class Buckets:
    """The shapes that suit a model on a backend.

    Attributes:
        capacities: The only capacities of cache that the backend takes, if it has such a limit.
        most_new: The most tokens that a pass of generation may write into one slot.
    """

    config: RuntimeConfig
    on_gpu: bool = False
    capacities: Sequence[int] = ()
    most_new: int = MAX_NEW

    @property
    def cache_bytes(self) -> int:
        return CACHE_BYTES if self.on_gpu else CPU_CACHE_BYTES

    @property
    def padding(self) -> int:
        return min(PADDING, self.config.pack) if self.on_gpu else 0

    def slots(self, used: int) -> int:
        return 1 << (used - 1).bit_length() if self.on_gpu else used

    def new(self, most: int, slots: int) -> int:
        """Return the columns to write in every slot, where the busiest has `most` tokens."""
        least = _NEW_WITH_FEW_SLOTS if self.on_gpu and slots <= _FEW_SLOTS else 1
        return self.reads(max(most, min(least, self.most_new)))

    def room_for_drafts(self, replies: int, slots: int) -> int:
        """Return the tokens that a slot may have in a pass, if the busiest has these replies."""
        return self.new(replies, slots) if self.on_gpu else self.most_new

    def rows(self, tokens: int, places: int) -> int:
        """Return a pass's rows. `places` is its slots times the columns that it writes in each."""
        return max(self.reads(tokens), min(places, self.padding))

    def reads(self, rows: int) -> int:
        return min(_at_least(rows, _ROWS), self.config.pack) if self.on_gpu else rows

    def options(self, most: int) -> int:
        return _at_least(most, _OPTIONS) if self.on_gpu else max(most, 1)

    def capacity(self, columns: int) -> int:
        """Return the capacity of a cache that holds this many columns."""
        if self.capacities:
            return _at_least(columns, sorted(self.capacities))
        rounded = rounded_up(columns, on_gpu=self.on_gpu)
        return max(min(rounded, self.config.context + self.config.pack), columns)

    def suits(self, capacity: int, columns: int) -> bool:
        """Say whether a cache is large enough, and not so large that a new one would pay.

        A GPU keeps a much larger one, since it may have to wait for its replies before it regrows.
        """
        most = 4 * self.capacity(columns) if self.on_gpu else self.capacity(columns * 9 // 8)
        return columns <= capacity <= most


def rounded_up(columns: int, *, on_gpu: bool) -> int:
    """Round a capacity up. Each doubling has two buckets on a GPU, and four on a CPU."""
    least, bits = (512, 2) if on_gpu else (32, 3)
    step = 1 << max(columns.bit_length() - bits, 0)
    return max(-(-columns // step) * step, least)


def profile(config: RuntimeConfig) -> dict[str, tuple[int, int, int]]:
    """Return the least, the usual and the greatest length of each axis of the decoder's graphs."""
    longest, rows = config.context + config.pack, (1, min(MAX_SLOTS, config.pack), config.pack)
    capacity = (1, min(1024, longest), longest)
    return {
        **dict.fromkeys(("rows", "reads"), rows),
        **dict.fromkeys(("new", "features"), (1, 1, config.pack)),
        **dict.fromkeys(("capacity", "kept"), capacity),
        "slots": (1, MAX_SLOTS, MAX_SLOTS),
        "options": (1, 1, _OPTIONS[-1]),
    }


def _at_least(length: int, buckets: Sequence[int]) -> int:
    return next((bucket for bucket in buckets if bucket >= length), length)
