"""Guesses how a reply will go on, from what the model has written so far, here and elsewhere.

A model repeats itself, within a reply and from one image to the next. A guess never decides a
token: it only lets the decoder check several in one pass.
"""

from collections.abc import Collection, Sequence

MAX_GUESS = 16
MAX_PHRASES = 100_000

_LENGTHS = (12, 6, 3, 2)
"""Of the phrases that are looked up. The longest that is known decides."""

_PASS_ROWS = 10
"""On a CPU, reading the weights for a pass takes about as long as computing this many tokens."""


class Speculator:
    def __init__(self, stop_tokens: Collection[int]) -> None:
        self._stops = stop_tokens
        self._next: dict[tuple[int, ...], tuple[int, int]] = {}
        """The token that last followed each phrase, and how many times running it had before."""
        self._record: dict[tuple[int, int], list[int]] = {}
        """For each length and run, how often the guess was right, and how often one was made."""

    def learn(self, written: Sequence[int]) -> None:
        """Note the last token of a reply."""
        *before, token = written[-1 - _LENGTHS[0] :]
        if found := self._look_up(before):
            guess, record = found
            record[0] += guess == token
            record[1] += 1
        if len(self._next) > MAX_PHRASES:
            self._next.clear()
        for phrase in {tuple(before[-length:]) for length in _LENGTHS}:
            last, run = self._next.get(phrase, (None, 0))
            self._next[phrase] = token, (min(run + 1, 3) if last == token else 0)

    def guess(self, written: Sequence[int], most: int, replies: int) -> list[int]:
        """The tokens that are likely enough to repay their place in a pass of so many replies."""
        tokens, chance = list(written), 1.0
        while len(tokens) - len(written) < min(most, MAX_GUESS) and (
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
