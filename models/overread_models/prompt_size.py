"""Counts the tokens of requests before a run, from their texts and the sizes of their images."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Protocol, runtime_checkable

from jinja2 import TemplateError

from overread.core.messages import Generate, Request
from overread.core.records import Record
from overread_models.backends import GraphFailure
from overread_models.chat import Chat
from overread_models.families import Size, family_named
from overread_models.runtime_config import RuntimeConfig

_NO_SYSTEM_ROLE = (
    "The model's chat template has no system role, so the system prompt is put at the start of the "
    "user's first turn."
)
_MOVES_IMAGES = (
    "The model's chat template moves images from their places among the words, so a label such as "
    '"Prior study:" may not stand beside its image.'
)
_NO_SWITCH = (
    "The model's chat template ignores `enable_thinking`, so the profile's `reasoning` setting "
    "does not turn reasoning on or off."
)


@dataclass(frozen=True, slots=True)
class RequestShape:
    """A request that a run will make. Its images are known only by their `sizes`, in order.

    `earlier_tokens` is the most that the model's own earlier replies can add to its turns.
    """

    request: Request
    sizes: tuple[Size, ...]
    earlier_tokens: int = 0


class Measurement(Record):
    """The longest of some requests, and cautions on how the model's template takes them."""

    context: int
    images: int = 0
    prompt_tokens: int = 0
    reply_tokens: int = 0
    cautions: tuple[str, ...] = ()
    refusal: tuple[str, str] | None = None
    """Why the model cannot take one of the requests at any length, and the remedy."""


@runtime_checkable
class Measuring(Protocol):
    """A model that can count a request's tokens without answering it."""

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement: ...


class TokenCounter:
    def __init__(self, config: RuntimeConfig, chat: Chat, tile_tokens: Callable[[], int]) -> None:
        self._config, self._chat = config, chat
        self._tile_tokens = cache(tile_tokens)
        self._image_tokens = lru_cache(maxsize=4096)(lambda size: chat.count(self._text(size)))

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement:
        """Rank requests by their texts and images apart, and then tokenise the longest whole."""
        found = Measurement(context=self._config.context)
        try:
            longest = max(shapes, key=self._roughly)
            prompt = self._chat.prompt(longest.request, list(map(self._text, longest.sizes)))
            return found.replace(
                images=len(longest.sizes),
                prompt_tokens=len(prompt),
                reply_tokens=self._reply_tokens(longest),
                cautions=self._cautions([shape.request for shape in shapes]),
            )
        except TemplateError as why:
            remedy = "Show fewer parts in the profile, or leave out its system prompt."
            return found.replace(refusal=(str(why), remedy))
        except GraphFailure as why:
            remedy = "Set `max_pixels` in a profile, or give --max-pixels with the weights."
            return found.replace(refusal=(str(why), remedy))

    def _text(self, size: Size) -> str:
        return family_named(self._config.family).image_text(size, self._config, self._tile_tokens)

    def _roughly(self, shape: RequestShape) -> int:
        words = len(self._chat.prompt(shape.request, ()))
        return words + sum(map(self._image_tokens, shape.sizes)) + self._reply_tokens(shape)

    def _reply_tokens(self, shape: RequestShape) -> int:
        """Return the tokens that are generated or scored, with those of earlier replies."""
        if isinstance(want := shape.request.want, Generate):
            return shape.earlier_tokens + want.max_tokens
        ways = (way for spelled in self._chat.spelled(shape.request) for way in spelled)
        scored = {way[:end] for way in ways for end in range(1, len(way))}
        return shape.earlier_tokens + len(scored)

    def _cautions(self, requests: Sequence[Request]) -> tuple[str, ...]:
        template = self._chat.template
        arrangements = {template.arrangement(request.turns) for request in requests}
        switched = next((each for each in requests if each.reasoning is not None), None)
        applies = {
            _NO_SYSTEM_ROLE: any(each.system == "in the user's turn" for each in arrangements),
            _MOVES_IMAGES: not all(each.keeps_order for each in arrangements),
            _NO_SWITCH: switched and not template.has_reasoning_switch(switched.turns),
        }
        return tuple(caution for caution, does in applies.items() if does)
