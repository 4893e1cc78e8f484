"""Where a model's weights came from, and whether its conversion answers as they do."""

from dataclasses import dataclass
from typing import Annotated, Literal, TypeAlias

from pydantic import Field

from overread.core.records import Record, SparseRecord


class Origin(SparseRecord):
    """The name and revision under which weights were published, and their card's licence."""

    name: str
    revision: str | None
    licence: str | None


class HashedWeights(Origin):
    files: dict[str, str]

    @property
    def shards(self) -> set[str]:
        """The hashes of the files that hold weights, without the model card and the like."""
        held = {h for name, h in self.files.items() if name.endswith((".safetensors", ".bin"))}
        return held or set(self.files.values())


class Provenance(HashedWeights):
    """A checkpoint, with any LoRA adapter that is merged into it."""

    adapter: HashedWeights | None = None

    @property
    def content(self) -> tuple[dict[str, str], dict[str, str] | None]:
        """The hashes of the weights and of the adapter, whatever either is called."""
        return self.files, self.adapter.files if self.adapter else None


@dataclass(frozen=True, slots=True)
class ParityLimits:
    """How far a converted model may differ from its source. A margin is log p(yes) - log p(no).

    With `exact`, every log-probability is held to `max_shift`, and every text must be identical.
    Otherwise a text must be the same until the source's own two likeliest tokens come within
    `max_shift` of each other, since rounding may choose either.
    """

    max_shift: float
    mean_shift: float
    changed_answers: int
    exact: bool = False


class NeighbourShift(Record):
    """How the replies to fixed requests differed, alone and among different neighbours.

    A question's shift is the range of its margin over those arrangements.
    """

    questions: int
    changed_answers: int
    texts: int
    changed_texts: int
    max_margin_shift: float
    mean_margin_shift: float

    def __str__(self) -> str:
        return (
            f"the other requests in a batch changed {self.changed_answers} of {self.questions} "
            f"answers and {self.changed_texts} of {self.texts} texts, and moved margins by up to "
            f"{self.max_margin_shift:.2g}"
        )


class Shape(Record):
    """The most that a run asks of a model at once. Sizes are a width and a height.

    Attributes:
        pictures: Those of the request that has the most.
        picture_tokens: The tokens of the `largest_picture`.
        tokens: The longest prompt with its replies.
        reply_tokens: The longest reply.
        replies: How many are generated together, about this many `studies`.
    """

    pictures: tuple[tuple[int, int], ...]
    largest_picture: tuple[int, int] | None
    picture_tokens: int
    tokens: int
    reply_tokens: int
    replies: int
    studies: int

    def covers(self, other: "Shape") -> bool:
        counts = ("picture_tokens", "tokens", "reply_tokens", "replies", "studies")
        return len(self.pictures) >= len(other.pictures) and all(
            getattr(self, name) >= getattr(other, name) for name in counts
        )

    def __str__(self) -> str:
        shown = ""
        if size := self.largest_picture:
            images = f"{len(self.pictures)} image{'s' * (len(self.pictures) > 1)}"
            shown = f"{images} of up to {size[0]:,} by {size[1]:,} pixels, "
        return f"{shown}{self.tokens:,} tokens with the reply, and {self.replies} at once"


class ParityPass(Record):
    """The measurements with which a model passed its parity check, for one identity and runtime.

    The last three fields are None in a pass that an earlier release recorded.
    """

    result: Literal["pass"] = "pass"
    runtime: str
    identity: str
    limits: ParityLimits
    requests: int
    errors: int
    changed_answers: int
    changed_texts: int
    max_margin_shift: float
    mean_margin_shift: float
    max_log_probability_shift: float
    first_error: str | None
    several_images: bool | None = None
    largest_picture: tuple[int, int] | None = None
    neighbours: NeighbourShift | None = None


class ParityPending(Record):
    result: Literal["pending"] = "pending"
    reason: str


ParityRecord: TypeAlias = Annotated[ParityPass | ParityPending, Field(discriminator="result")]
