"""What is asked of a model, and what it answers."""

from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Generic, Literal, Protocol, TypeAlias, TypeVar, runtime_checkable

from overread.core.cohort import ImageRef
from overread.core.model_info import BaseInfo, JudgeInfo, ModelInfo

if TYPE_CHECKING:
    from PIL.Image import Image

Role: TypeAlias = Literal["candidate", "judge"]
Speaker: TypeAlias = Literal["system", "user", "assistant"]
Part: TypeAlias = str | ImageRef
Images: TypeAlias = Mapping[ImageRef, "Image"]

ABSTAINED, UNREADABLE = "abstained", "unreadable"
"""How a reply is read if it declines to answer, and if it gives no option or several."""

UNCLEAR = "unclear"
"""The judge's ruling where its rules and its model disagree. A reviewer never gives it."""


@dataclass(frozen=True, slots=True)
class Generate:
    """Asks for text, by greedy decoding."""

    max_tokens: int


@dataclass(frozen=True, slots=True)
class NextToken:
    """Asks for the log-probability that the reply starts with each option, in any spelling.

    A reply may also put `lead_in` before the option.
    """

    options: tuple[str, ...]
    lead_in: str = ""


@dataclass(frozen=True, slots=True)
class Continuations:
    """Asks for the mean log-probability of each text's tokens, as if that text were the reply."""

    texts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Embed:
    """Asks for the embedding of the request's image, which comes back in the reply's `scores`."""


@dataclass(frozen=True, slots=True)
class Judgement:
    """Asks a judge to rule on the last turn, which is a model's reply to `question`.

    `task` names a `JudgeTask`, which says what the other fields and the ruling mean.

    Attributes:
        prior_shown: For the task `errors`, whether the model was shown a prior study.
    """

    task: str
    question: str = field(default="", repr=False)
    reference: str = field(default="", repr=False)
    options: tuple[tuple[str, str], ...] = ()
    prior_shown: bool | None = None


OutputSpec: TypeAlias = Generate | NextToken | Continuations | Embed | Judgement


@dataclass(frozen=True, slots=True, init=False)
class Turn:
    """One message of a conversation: texts and images, in the order in which a model gets them."""

    speaker: Speaker
    parts: tuple[Part, ...] = field(repr=False)

    def __init__(self, speaker: Speaker, *parts: Part) -> None:
        object.__setattr__(self, "speaker", speaker)
        object.__setattr__(self, "parts", parts)

    @property
    def text(self) -> str:
        return "\n".join([part for part in self.parts if isinstance(part, str)])


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's answer. After an error, `text` holds the cause.

    For a reply that was read from the vault, `exchange` is the id of its row there.
    """

    text: str = field(default="", repr=False)
    scores: tuple[float, ...] = ()
    finish: Literal["stop", "length", "error"] = "stop"
    exchange: int | None = field(default=None, compare=False)

    @property
    def failed(self) -> bool:
        return self.finish == "error"


@dataclass(frozen=True, slots=True)
class Request:
    """A conversation to continue. It names no item or probe, so equal requests share one reply.

    Attributes:
        about: For a judge, the exchange whose reply it rules on. It is no part of the key.
        reasoning: Whether the model is to reason first. None leaves that to its default.
        case: The digest of the main image of the case that it shows. It is no part of the key.
        is_closed: It asks a closed question. That is no part of the key either.
    """

    turns: tuple[Turn, ...]
    want: OutputSpec
    role: Role = "candidate"
    about: int | None = field(default=None, compare=False)
    reasoning: bool | None = None
    case: str = field(default="", compare=False)
    is_closed: bool = field(default=False, compare=False)

    @property
    def images(self) -> list[ImageRef]:
        return [part for turn in self.turns for part in turn.parts if not isinstance(part, str)]

    @property
    def image(self) -> ImageRef | None:
        """The first image."""
        for turn in self.turns:
            for part in turn.parts:
                if not isinstance(part, str):
                    return part
        return None

    @property
    def prompt(self) -> str:
        """The text of the user's first turn."""
        return next((turn.text for turn in self.turns if turn.speaker == "user"), "")

    def with_image(self, image: ImageRef | None) -> "Request":
        """Return the conversation with this image alone, at the start of the user's first turn."""
        turns, pending = [], [image] if image else []
        for turn in self.turns:
            parts: list[Part] = [part for part in turn.parts if isinstance(part, str)]
            if turn.speaker == "user":
                parts, pending = [*pending, *parts], []
            turns.append(Turn(turn.speaker, *parts))
        if pending:
            turns.append(Turn("user", *pending))
        return replace(self, turns=tuple(turns))

    def then(self, reply: Reply, text: str) -> "Request":
        """Return the conversation, continued by the model's reply and the user's next words."""
        said = Turn("assistant", reply.text.strip())
        return replace(self, turns=(*self.turns, said, Turn("user", text)))


class Model(Protocol):
    """Anything that answers requests: the audited model or the judge."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        """Return one reply for each request, in order. A failed request gets an error reply."""

    def close(self) -> None:
        """Free the model's memory."""


@runtime_checkable
class Streaming(Protocol):
    """A model that can give each reply of a call without waiting for the rest."""

    def stream(
        self, requests: Sequence[Request], images: Images
    ) -> Iterator[tuple[Request, Reply]]:
        """Yield each distinct request with its reply, as soon as that is finished."""


def replies_as_they_finish(
    model: Model, requests: Sequence[Request], images: Images
) -> Generator[tuple[Request, Reply]]:
    """Yield each request with its reply: one by one if the model streams, or else at the end."""
    if isinstance(model, Streaming):
        yield from model.stream(requests, images)
    else:
        yield from zip(requests, model.answer(requests, images), strict=True)


def halved_batches(model: Model) -> int:
    """Return how often a model has split a failed batch in two, if it keeps that count."""
    return getattr(model, "halved_batches", 0)


InfoT = TypeVar("InfoT", bound=BaseInfo, covariant=True)


@dataclass(frozen=True, slots=True)
class ModelHandle(Generic[InfoT]):
    """A model that is described and ready, but need not be loaded yet."""

    info: InfoT
    load: Callable[[], Model]

    @property
    def abilities(self) -> frozenset[str]:
        return frozenset(self.info.abilities)


CandidateHandle: TypeAlias = ModelHandle[ModelInfo]
JudgeHandle: TypeAlias = ModelHandle[JudgeInfo]
EncoderHandle: TypeAlias = ModelHandle[BaseInfo]
