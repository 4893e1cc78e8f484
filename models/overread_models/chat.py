"""Turns conversations into token ids and back, with the checkpoint's own template and tokenizer."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from tokenizers import Tokenizer

from overread.core.cohort import ImageRef
from overread.core.messages import Continuations, NextToken, Reply, Request, Turn
from overread.core.reasoning_marks import is_mark, left_open
from overread_models.runtime_config import RuntimeConfig
from overread_models.template import Template, messages

Tokens: TypeAlias = tuple[int, ...]

_ANY_IMAGE = ImageRef("")


def spellings(option: str) -> list[str]:
    """Return the ways that a reply may spell an option: in each case, with and without a space."""
    cases = dict.fromkeys([option, option.capitalize(), option.lower(), option.upper()])
    return [space + case for case in cases for space in ("", " ")]


def spaced(prompt: str, reply: str) -> str:
    """Return a reply with a space before it, unless the prompt ends in white space."""
    return reply if prompt[-1:].isspace() else f" {reply}"


class _Conversation(NamedTuple):
    """All of a request that its prompt's text depends on. One stand-in replaces every image."""

    turns: tuple[Turn, ...]
    reasoning: bool | None


class Chat:
    """Tokenises prompts, options and continuations for one model, and caches the results."""

    def __init__(self, config: RuntimeConfig, tokenizer: Tokenizer) -> None:
        self._config = config
        self._tokenizer = tokenizer
        tokenizer.no_truncation()
        tokenizer.no_padding()
        added = tokenizer.get_added_tokens_decoder()
        special = {number: token.content for number, token in added.items() if token.special}
        self._controls = list(special.values())
        self._hidden = {number for number, token in special.items() if not is_mark(token)}
        self.template = Template(config, self._controls)
        # A battery asks every image the same few questions.
        self._known_prompt = lru_cache(maxsize=1024)(self._prompt)
        self._known_opening = lru_cache(maxsize=1024)(self._opening)
        self._known_option = lru_cache(maxsize=2048)(self._option)
        self._known_continuation = lru_cache(maxsize=1024)(self._continuation)

    def prompt(self, request: Request, images: Sequence[str]) -> Tokens:
        """Return a request's prompt. `images` holds the text that stands for each of its images."""
        # A volume's prompts are too long to keep by the thousand.
        tokenise = self._known_prompt if len(images) < 2 else self._prompt
        return tokenise(_conversation(request), tuple(images))

    def option(self, request: Request, option: str, lead_in: str = "") -> tuple[Tokens, ...]:
        return self._known_option(_conversation(request), option, lead_in)

    def continuation(self, request: Request, reply: str) -> Tokens:
        return self._known_continuation(_conversation(request), reply)

    def spelled(self, request: Request) -> list[tuple[Tokens, ...]]:
        """Return the token sequences that spell each of a request's options, if it has any."""
        match request.want:
            case NextToken(options, lead_in):
                return [self.option(request, option, lead_in) for option in options]
            case Continuations(texts):
                return [(self.continuation(request, text),) for text in texts]
        return []

    def count(self, text: str) -> int:
        return len(self._tokenizer.encode(text, add_special_tokens=False))

    def text(self, request: Request, tokens: Sequence[int]) -> str:
        """Return a reply's text, with no special tokens but those that mark its reasoning.

        If the template opened the reasoning in the prompt, the reply starts with that mark too.
        """
        shown = [token for token in tokens if token not in self._hidden]
        written = str(self._tokenizer.decode(shown, skip_special_tokens=False))
        return self._known_opening(_conversation(request)) + written

    def reply(self, request: Request, written: Sequence[int]) -> Reply:
        """Return the reply that was generated. Unless it ends in a stop token, it was cut off."""
        if written[-1] in self._config.stop_tokens:
            return Reply(self.text(request, written[:-1]))
        return Reply(self.text(request, written), finish="length")

    def _opening(self, asked: _Conversation) -> str:
        return left_open(self.template.render(*asked, has_image=False))

    def _prompt(self, asked: _Conversation, images: tuple[str, ...], reply: str = "") -> Tokens:
        """Tokenise the whole prompt at once. With no `images`, the images are left out."""
        text = self.template.render(*asked, has_image=bool(images))
        texts = text.split(self._config.image_placeholder, len(images))
        text = "".join(each + image for each, image in zip(texts, (*images, ""), strict=False))
        opening = self._config.template_tokens.get("bos_token")
        opened = bool(opening and text.startswith(opening))
        return tuple(self._tokenizer.encode(text + reply, add_special_tokens=not opened).ids)

    def _continuation(self, asked: _Conversation, reply: str) -> Tokens:
        """Return a reply's tokens after this prompt, or none if they merge with the prompt's."""
        prompt = self._prompt(asked, ())
        before = self._tokenizer.decode(list(prompt), skip_special_tokens=False)
        plain = messages([Turn("user", reply)], False, self._controls)[0]["content"][0]["text"]
        whole = self._prompt(asked, (), spaced(before, plain))
        return whole[len(prompt) :] if whole[: len(prompt)] == prompt else ()

    def _option(self, asked: _Conversation, option: str, lead_in: str = "") -> tuple[Tokens, ...]:
        """Return the tokens of an option's shortest spellings, and of it after the lead-in."""
        prompt = self._prompt(asked, ())
        continued = (self._prompt(asked, (), spelling) for spelling in spellings(option))
        found = {whole[len(prompt) :] for whole in continued if whole[: len(prompt)] == prompt}
        found.discard(())
        shortest = min(map(len, found), default=0)
        spelled = sorted(tokens for tokens in found if len(tokens) == shortest)
        led = self._continuation(asked, f"{lead_in} {option}") if lead_in else ()
        # A lead-in that begins with one of the spellings is left out, or it would count twice.
        return (*spelled, led) if led and led[:shortest] not in spelled else tuple(spelled)


def _conversation(request: Request) -> _Conversation:
    turns = (
        Turn(turn.speaker, *(part if isinstance(part, str) else _ANY_IMAGE for part in turn.parts))
        for turn in request.turns
    )
    return _Conversation(tuple(turns), request.reasoning)
