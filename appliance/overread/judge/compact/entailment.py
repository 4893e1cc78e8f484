"""Asking an entailment model."""

from collections.abc import Callable
from typing import TypeAlias

Entailment: TypeAlias = Callable[[str, str], float]
"""The probability that a premise entails a hypothesis."""

SURE = 0.9
"""An entailment under this is a guess, and a guess is not a reading."""

NO_ANSWER = "The speaker does not give an answer."
"""The hypothesis that a reply declines. Its score is rescaled for each model, to hold over 0.5."""


def recentred(score: float, cut_off: float) -> float:
    """With its odds scaled, so that `cut_off` becomes 0.5 and the order of scores stays."""
    return score * (1 - cut_off) / (score * (1 - cut_off) + (1 - score) * cut_off)


def opening(text: str, words: int) -> str:
    return " ".join(text.split()[:words])
