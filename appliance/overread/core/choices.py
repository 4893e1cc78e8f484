"""How a user names the audited model and the judge.

A run stores both choices, so `--resume` needs neither again.
"""

from typing import ClassVar, Literal, Self

from overread.core.errors import ModelError, join_names
from overread.core.records import Record

COMPACT = "compact"


class SourceChoice(Record):
    """A converted model's name, a weights folder or a server's URL, with options of that kind."""

    FLAG_PREFIX: ClassVar[str] = "--"

    model: str | None = None
    device: Literal["cpu", "cuda"] | None = None
    served_model: str | None = None
    api_key_file: str | None = None
    ignore_fingerprint: bool | None = None

    @property
    def given(self) -> set[str]:
        """The names of the fields that have a value."""
        return {name for name, value in self if value is not None}

    def flag(self, field: str) -> str:
        return self.FLAG_PREFIX + field.replace("_", "-")

    def require_only(self, kind: str, *options: str) -> None:
        """Refuse any option that this kind of model does not take."""
        if stray := self.given - {"model", *options}:
            flags = join_names(map(self.flag, stray))
            raise ModelError(f"{kind} does not take {flags}.", remedy="Leave that out.")

    def overlaid_with(self, other: Self) -> Self:
        """Return a copy in which each field that `other` sets replaces this choice's."""
        return self.model_copy(update={name: getattr(other, name) for name in other.given})


class ModelChoice(SourceChoice):
    """The audited model."""

    precision: Literal["fp32", "fp16", "bf16"] | None = None
    max_pixels: int | None = None
    adapter: str | None = None
    general: bool | None = None
    concurrency: int | None = None
    timeout: float | None = None
    gpus: list[int] | None = None
    workers: int | None = None
    cluster: str | None = None


class JudgeChoice(SourceChoice):
    """The judge. With no `model`, it is the compact one.

    Attributes:
        sitting: A random token. A server's model cannot be verified, so its rulings are reused only
            by the run that has this token.
    """

    FLAG_PREFIX: ClassVar[str] = "--judge-"

    sitting: str | None = None

    @property
    def is_compact(self) -> bool:
        return self.model in (None, COMPACT)
