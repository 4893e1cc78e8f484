"""Turns conversations into token ids and back, with the checkpoint's own template and tokenizer."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NoReturn, TypeAlias

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from overread.core.cohort import ImageRef
from overread.core.messages import Turn
from overread_models.runtime_config import RuntimeConfig

Tokens: TypeAlias = tuple[int, ...]

_ANY_IMAGE = ImageRef("")


def spellings(option: str) -> list[str]:
    """Return the ways that a reply may spell an option: in each case, with and without a space."""
    cases = dict.fromkeys([option, option.capitalize(), option.lower(), option.upper()])
    return [space + case for case in cases for space in ("", " ")]


def spaced(prompt: str, reply: str) -> str:
    """Return a reply with a space before it, unless the prompt ends in white space."""
    return reply if prompt[-1:].isspace() else f" {reply}"


def messages(turns: Sequence[Turn], has_image: bool, controls: Iterable[str]) -> list[Any]:
    """Return the turns as chat templates take them. Without `has_image`, images are left out.

    A control token that is spelled out in a turn is split by a space, so that it stays text.
    """
    control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
    conversation: list[Any] = []
    for turn in turns:
        content = []
        for part in turn.parts:
            if isinstance(part, str):
                text = control.sub(lambda found: f"{found[0][0]} {found[0][1:]}", part)
                content.append({"type": "text", "text": text})
            elif has_image:
                content.append({"type": "image"})
        conversation.append({"role": turn.speaker, "content": content})
    return conversation


class Chat:
    """Tokenises prompts, options and continuations for one model, and caches the results."""

    def __init__(self, config: RuntimeConfig, tokenizer: Tokenizer) -> None:
        self._config = config
        self._tokenizer = tokenizer
        tokenizer.no_truncation()
        tokenizer.no_padding()
        added = tokenizer.get_added_tokens_decoder().values()
        self._controls = [token.content for token in added if token.special]
        # The same settings as transformers. A template is a checkpoint's code, hence the sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # `generation` blocks only mark the tokens to train on.
        source = re.sub(r"(\{%-?\s*)(end)?generation\b", r"\1\2with", config.template)
        self._template = jinja.from_string(source, globals={"raise_exception": _refuse})
        # A battery asks every image the same few questions.
        self._known_prompt = lru_cache(maxsize=1024)(self._prompt)
        self._known_option = lru_cache(maxsize=2048)(self._option)
        self._known_continuation = lru_cache(maxsize=1024)(self._continuation)

    def prompt(self, turns: Sequence[Turn], image: str | None) -> Tokens:
        return self._known_prompt(_for_any_image(turns), image)

    def option(self, turns: Sequence[Turn], option: str, lead_in: str = "") -> tuple[Tokens, ...]:
        return self._known_option(_for_any_image(turns), option, lead_in)

    def continuation(self, turns: Sequence[Turn], reply: str) -> Tokens:
        return self._known_continuation(_for_any_image(turns), reply)

    def text(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=True))

    def _prompt(self, turns: tuple[Turn, ...], image: str | None, reply: str = "") -> Tokens:
        """Tokenise the whole prompt at once. `image` is the text that stands for the image."""
        text = self._template.render(
            messages=messages(turns, image is not None, self._controls),
            add_generation_prompt=True,
            **self._config.template_tokens,
        )
        if image is not None:
            text = text.replace(self._config.image_placeholder, image, 1)
        opening = self._config.template_tokens.get("bos_token")
        opened = bool(opening and text.startswith(opening))
        return tuple(self._tokenizer.encode(text + reply, add_special_tokens=not opened).ids)

    def _continuation(self, turns: tuple[Turn, ...], reply: str) -> Tokens:
        """Return a reply's tokens after this prompt, or none if they merge with the prompt's."""
        prompt = self._prompt(turns, None)
        before = self._tokenizer.decode(list(prompt), skip_special_tokens=False)
        plain = messages([Turn("user", reply)], False, self._controls)[0]["content"][0]["text"]
        whole = self._prompt(turns, None, spaced(before, plain))
        return whole[len(prompt) :] if whole[: len(prompt)] == prompt else ()

    def _option(
        self, turns: tuple[Turn, ...], option: str, lead_in: str = ""
    ) -> tuple[Tokens, ...]:
        """Return the tokens of an option's shortest spellings, and of it after the lead-in."""
        prompt = self._prompt(turns, None)
        continued = (self._prompt(turns, None, spelling) for spelling in spellings(option))
        found = {whole[len(prompt) :] for whole in continued if whole[: len(prompt)] == prompt}
        found.discard(())
        shortest = min(map(len, found), default=0)
        spelled = sorted(tokens for tokens in found if len(tokens) == shortest)
        led = self._continuation(turns, f"{lead_in} {option}") if lead_in else ()
        # A lead-in that begins with one of the spellings is left out, or it would count twice.
        return (*spelled, led) if led and led[:shortest] not in spelled else tuple(spelled)


def _for_any_image(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """Return the turns with one stand-in for every image, since all give the same text."""
    return tuple(
        Turn(turn.speaker, *(part if isinstance(part, str) else _ANY_IMAGE for part in turn.parts))
        for turn in turns
    )


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
