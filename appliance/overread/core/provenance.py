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


class ParityPass(Record):
    """The measurements with which a model passed its parity check, for one identity and runtime."""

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


class ParityPending(Record):
    result: Literal["pending"] = "pending"
    reason: str


ParityRecord: TypeAlias = Annotated[ParityPass | ParityPending, Field(discriminator="result")]
