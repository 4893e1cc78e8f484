"""Ways to pass a question set without looking at an image."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Protocol

from overread.stats.intervals import wilson

MARGIN = 0.1
"""How far a shortcut must beat chance, or the previous shortcut, to be reported.

Its whole interval must also be above that score.
"""


class ClosedQuestion(Protocol):
    """An item, or a question that has no image yet."""

    @property
    def question(self) -> str: ...
    @property
    def options(self) -> tuple[str, ...]: ...
    @property
    def texts(self) -> tuple[str, ...]: ...
    @property
    def gold(self) -> str: ...


def shortcuts(questions: Iterable[ClosedQuestion]) -> list[str]:
    """Return a sentence for each shortcut that the closed questions allow."""
    closed = [asked for asked in questions if asked.options]
    if not closed:
        return []
    found = []
    bar = sum(1 / len(asked.options) for asked in closed) / len(closed)
    [(commonest, hits)] = Counter(asked.gold for asked in closed).most_common(1)
    for how, right in (
        (f"One answer dominates: always answering {commonest}", hits),
        ("The options give the answer away: choosing the longest", sum(map(_is_longest, closed))),
        (
            "The options give the answer away: a table of each list's usual answer",
            _lookup_hits(closed, lambda asked: (asked.options, asked.texts)),
        ),
        (
            "The wording gives the answer away: a table of each question's usual answer",
            _lookup_hits(closed, lambda asked: (asked.question.casefold(), asked.texts)),
        ),
    ):
        share = right / len(closed)
        if share >= bar + MARGIN and wilson(share, len(closed))[0] > bar:
            found.append(
                f"{how} scores {share:.1%} on {len(closed)} closed questions "
                "without looking at an image."
            )
            bar = share
    return found


def _is_longest(asked: ClosedQuestion) -> bool:
    lengths = dict(zip(asked.options, map(len, asked.texts), strict=False))
    own = lengths.pop(asked.gold, 0)
    return own > max(lengths.values(), default=own)


def _lookup_hits(
    closed: Sequence[ClosedQuestion], key: Callable[[ClosedQuestion], Hashable]
) -> int:
    """Count the right answers of a lookup table, under leave-one-out cross-validation."""
    golds: dict[Hashable, Counter[str]] = defaultdict(Counter)
    for asked in closed:
        golds[key(asked)][asked.gold] += 1
    right = 0
    for counts in golds.values():
        first, second, *_ = [*sorted(counts.values(), reverse=True), 0]
        right += first if first - 1 > second else 0
    return right
