"""A row is one sequence to decode: a reply to write, or one spelling of an option to score."""

import math
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

from overread_models.chat import Tokens
from overread_models.general.stock_model import Inputs


@dataclass(frozen=True, slots=True, eq=False)
class Prompt:
    """One request's inputs. Prompts with equal `prefix` are the same for `shared` tokens."""

    inputs: Inputs = field(repr=False)
    tokens: Tokens = field(repr=False)
    prefix: Hashable = field(repr=False)
    shared: int


@dataclass(slots=True, eq=False)
class Row:
    """It generates up to `budget` tokens, or else is `forced` through the given ones.

    Attributes:
        choices: The tokens to score after the forced ones. Options that differ only in their last
            token share a row.
        scores: The log-probability of each forced token.
        chosen: The log-probability of each choice.
    """

    prompt: Prompt
    budget: int = 0
    forced: Tokens = field(default=(), repr=False)
    choices: list[int] = field(default_factory=list, repr=False)
    written: list[int] = field(default_factory=list, repr=False)
    scores: list[float] = field(default_factory=list)
    chosen: dict[int, float] = field(default_factory=dict, repr=False)
    is_finite: bool = True
    is_done: bool = False

    @property
    def steps(self) -> int:
        return self.budget or len(self.forced) + 1

    def wanted(self) -> list[int]:
        """Return the tokens whose log-probabilities it needs at this step."""
        if self.budget:
            return []
        return list(self.forced[len(self.written) :][:1]) or self.choices

    def take(self, best: int, total: float, logits: list[float], stops: Collection[int]) -> None:
        """Take a step, from the likeliest token, the log-sum-exp and the wanted tokens' logits."""
        wanted = self.wanted()
        self.is_finite = math.isfinite(total) and all(map(math.isfinite, logits))
        if self.budget:
            self.written.append(best)
            self.is_done = best in stops or len(self.written) == self.budget
        elif len(self.written) < len(self.forced):
            self.written.append(wanted[0])
            self.scores.append(logits[0] - total)
        else:
            self.chosen = {token: x - total for token, x in zip(wanted, logits, strict=True)}
            self.is_done = True
        self.is_done |= not self.is_finite
