"""Two images that share a question and have opposite answers."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from overread.core.cohort import Item

PairReview: TypeAlias = Literal["unreviewed", "accepted", "rejected"]


@dataclass(frozen=True, slots=True)
class Pair:
    """A confusing pair, or an `easy` one for the control.

    Attributes:
        medical: The images' cosine similarity in the medical encoder, if the pair was mined.
        general: Their cosine similarity in the general encoder.
        id: The number under which the vault keeps a mined pair.
    """

    first: Item
    second: Item
    easy: bool = False
    medical: float | None = None
    general: float | None = None
    id: int | None = None
    review: PairReview = "unreviewed"
    encoder: str = ""

    @property
    def items(self) -> tuple[Item, Item]:
        return self.first, self.second

    @property
    def is_neutral(self) -> bool:
        """Whether the neutral encoder mined it alone, so that its two cosines are the same."""
        return self.medical is not None and self.medical == self.general

    @property
    def place(self) -> str:
        """The later image digest. A run takes images in digest order, so by then it has both."""
        return max(self.first.image.digest, self.second.image.digest)
