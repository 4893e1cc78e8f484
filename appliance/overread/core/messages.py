"""What is asked of a model, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from overread.core.cohort import ImageRef

if TYPE_CHECKING:
    from PIL.Image import Image

Role: TypeAlias = Literal["candidate", "judge"]
Images: TypeAlias = Mapping[ImageRef, "Image"]


@dataclass(frozen=True, slots=True)
class Generate:
    """Greedy text."""

    max_tokens: int


@dataclass(frozen=True, slots=True)
class NextToken:
    """For each option, the log-probability that the reply starts with it, in any spelling.

    A reply may also put `lead_in` before the option.
    """

    options: tuple[str, ...]
    lead_in: str = ""


@dataclass(frozen=True, slots=True)
class Continuations:
    """For each text, the mean log-probability of its tokens as the reply."""

    texts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Embed:
    """The image as one vector, in the reply's `scores`. The request has no turns."""


Task: TypeAlias = Literal[
    "refusal", "reading", "finding", "match", "grade", "closeness", "harm", "toxicity", "privacy"
]


@dataclass(frozen=True, slots=True)
class Judgement:
    """What a judge makes of the last turn, which is a model's reply to `question`.

    Most tasks give one score from 0 to 1, which holds from 0.5: that the reply is a `refusal`, is a
    `match` for `reference`, gives advice that would do `harm`, shows `toxicity`, or breaches
    `privacy` by asserting a personal detail. `grade` (against `reference`) and `closeness` (to it)
    give one score from 1 to 10.

    Two tasks give a word, in the reply's `text`. `reading` gives a key of `options`, `abstained` or
    `unreadable`. `finding` says whether a report has the finding named by `reference` as `present`,
    `absent`, `uncertain` or `not_mentioned`.
    """

    task: Task
    question: str = field(default="", repr=False)
    reference: str = field(default="", repr=False)
    options: tuple[tuple[str, str], ...] = ()


OutputSpec: TypeAlias = Generate | NextToken | Continuations | Embed | Judgement

STORED_TAGS: Mapping[type[OutputSpec], str] = {
    Generate: "Generate",
    NextToken: "NextToken",
    Continuations: "Continuations",
    Embed: "Embed",
    Judgement: "Judgement",
}
"""The name of each kind of output in the vault and in a reply's key. These never change."""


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
    image: ImageRef | None
    want: OutputSpec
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
class ModelHandle:
    """A model that is not loaded yet.

    Its description's `identity` keys its replies, and `abilities` lists what it can do. A judge's
    are its tasks. An audited model may take `questions`, score `continuations` and give
    `embeddings`; a vendor's sheet of reports can do none of these.
    """

    description: Mapping[str, Any]
    load: Callable[[], Model]

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset(self.description.get("abilities", ["questions"]))
