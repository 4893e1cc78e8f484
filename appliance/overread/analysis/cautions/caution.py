"""A caution: something that a reader must know before trusting a run's figures."""

from collections.abc import Sequence
from typing import NamedTuple


class Caution(NamedTuple):
    """One caution, in the parts that page 1 of a report needs.

    Attributes:
        effect: What follows from the `fact`, in a line. With none, it is kept off page 1.
        detail: The rest, with the remedy.
        probes: The only ones whose figures it bears on, if it does not bear on all.
        public_fact: The fact for a report, where the `fact` has a count that could be small.
    """

    fact: str
    effect: str
    detail: str
    probes: Sequence[str] = ()
    public_fact: str = ""

    @property
    def text(self) -> str:
        return " ".join(filter(None, (self.fact, self.effect, self.detail)))

    @property
    def public(self) -> "Caution":
        return self._replace(fact=self.public_fact or self.fact)
