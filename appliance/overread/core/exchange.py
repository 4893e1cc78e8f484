"""What is asked of a model, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from overread.core.cohort import View

if TYPE_CHECKING:
    from PIL.Image import Image

Role: TypeAlias = Literal["candidate", "judge"]
Images: TypeAlias = Mapping[View, "Image"]


@dataclass(frozen=True, slots=True)
class Generate:
    """Greedy text."""

    max_tokens: int


@dataclass(frozen=True, slots=True)
class NextToken:
    """For each option, the log-probability that the reply starts with it, in any spelling."""

    options: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Judgement:
    """A judge's score, from 0 to 1, that the last turn is what `task` names."""

    task: Literal["refusal"]


Want: TypeAlias = Generate | NextToken | Judgement


@dataclass(frozen=True, slots=True)
class Turn:
    speaker: Literal["user", "assistant"]
    text: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Reply:
    """An answer. After an error, `text` holds the cause."""

    text: str = field(default="", repr=False)
    scores: tuple[float, ...] = ()
    finish: Literal["stop", "length", "error"] = "stop"

    @property
    def failed(self) -> bool:
        return self.finish == "error"


@dataclass(frozen=True, slots=True)
class Request:
    """A conversation to continue. It names no item or probe, so equal requests share one reply.

    The image, if any, belongs to the first turn.
    """

    turns: tuple[Turn, ...]
    image: View | None
    want: Want
    role: Role = "candidate"

    def then(self, reply: Reply, text: str) -> "Request":
        """The same conversation, one turn on."""
        said = Turn("assistant", reply.text.strip())
        return replace(self, turns=(*self.turns, said, Turn("user", text)))


class Model(Protocol):
    """Anything that answers requests: the audited model or the judge."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        """One reply for each request, in order. A request that fails gets an error reply."""

    def close(self) -> None:
        """Give back the memory."""


@dataclass(frozen=True, slots=True)
class Participant:
    """A model that is not loaded yet. Its description's `identity` keys its replies."""

    description: Mapping[str, Any]
    load: Callable[[], Model]
