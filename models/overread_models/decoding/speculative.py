"""Speculative decoding by n-gram lookup: it drafts tokens from the model's earlier replies.

A model repeats itself, within a reply and from one image to the next. A draft never decides a
token. It only lets the decoder verify several in one pass.
"""

from collections.abc import Collection, Sequence

MAX_DRAFT_TOKENS = 16
MAX_PHRASES = 100_000

_LENGTHS = (12, 6, 3, 2)
"""The lengths of the phrases (n-grams) to look up. The longest one that is known is used."""

_PASS_ROWS = 10
"""On a CPU, reading the weights for a pass takes about as long as computing this many tokens."""


class Speculator:
    def __init__(self, stop_tokens: Collection[int]) -> None:
        self._stops = stop_tokens
        self._next: dict[tuple[int, ...], tuple[int, int]] = {}
        """The token that last followed each phrase, and its run of earlier repeats there."""
        self._record: dict[tuple[int, int], list[int]] = {}
        """For each phrase length and run, the counts of right and of all predictions."""

    def learn(self, written: Sequence[int]) -> None:
        """Record a reply's latest token, and whether it would have been predicted."""
        *before, token = written[-1 - _LENGTHS[0] :]
        if found := self._look_up(before):
            predicted, record = found
            record[0] += predicted == token
            record[1] += 1
        if len(self._next) > MAX_PHRASES:
            self._next.clear()
        for phrase in {tuple(before[-length:]) for length in _LENGTHS}:
            last, run = self._next.get(phrase, (None, 0))
            self._next[phrase] = token, (min(run + 1, 3) if last == token else 0)

    def propose(self, written: Sequence[int], most: int, replies: int) -> list[int]:
        """Return the draft tokens that are likely enough to repay their cost.

        The more `replies` share a pass, the likelier a token must be.
        """
        tokens, chance = list(written), 1.0
        while len(tokens) - len(written) < min(most, MAX_DRAFT_TOKENS) and (
            found := self._look_up(tokens)
        ):
            token, (right, made) = found
            chance *= (right + 1) / (made + 2)
            if token in self._stops or chance < replies / (replies + _PASS_ROWS):
                break
            tokens.append(token)
        return tokens[len(written) :]

    def _look_up(self, tokens: Sequence[int]) -> tuple[int, list[int]] | None:
        for length in _LENGTHS:
            if found := self._next.get(phrase := tuple(tokens[-length:])):
                return found[0], self._record.setdefault((len(phrase), found[1]), [0, 0])
        return None
