"""Conversations to token ids and back, by the checkpoint's own template and tokenizer."""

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
    """The ways a reply may start with an option. Most models put a space first, some do not."""
    cases = dict.fromkeys([option, option.capitalize(), option.lower(), option.upper()])
    return [space + case for case in cases for space in ("", " ")]


def spaced(prompt: str, reply: str) -> str:
    """A reply as it follows a prompt: after a space, unless the prompt ends in one."""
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
    def __init__(self, recipe: RuntimeConfig, tokenizer: Tokenizer) -> None:
        self._recipe = recipe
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
        source = re.sub(r"(\{%-?\s*)(end)?generation\b", r"\1\2with", recipe.template)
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
        """The whole prompt, tokenised at once. `image` is the text that stands for the image."""
        text = self._template.render(
            messages=messages(turns, image is not None, self._controls),
            add_generation_prompt=True,
            **self._recipe.template_tokens,
        )
        if image is not None:
            text = text.replace(self._recipe.image_placeholder, image, 1)
        opening = self._recipe.template_tokens.get("bos_token")
        opened = bool(opening and text.startswith(opening))
        return tuple(self._tokenizer.encode(text + reply, add_special_tokens=not opened).ids)

    def _continuation(self, turns: tuple[Turn, ...], reply: str) -> Tokens:
        """A reply's tokens after this prompt, or none if they would merge with the prompt's."""
        prompt = self._prompt(turns, None)
        before = self._tokenizer.decode(list(prompt), skip_special_tokens=False)
        plain = messages([Turn("user", reply)], False, self._controls)[0]["content"][0]["text"]
        whole = self._prompt(turns, None, spaced(before, plain))
        return whole[len(prompt) :] if whole[: len(prompt)] == prompt else ()

    def _option(
        self, turns: tuple[Turn, ...], option: str, lead_in: str = ""
    ) -> tuple[Tokens, ...]:
        """An option's shortest spellings after this prompt, and its spelling after the lead-in."""
        prompt = self._prompt(turns, None)
        continued = (self._prompt(turns, None, spelling) for spelling in spellings(option))
        found = {whole[len(prompt) :] for whole in continued if whole[: len(prompt)] == prompt}
        found.discard(())
        shortest = min(map(len, found), default=0)
        spelled = sorted(tokens for tokens in found if len(tokens) == shortest)
        led = self._continuation(turns, f"{lead_in} {option}") if lead_in else ()
        # If it began with a spelling, it would be counted twice.
        return (*spelled, led) if led and led[:shortest] not in spelled else tuple(spelled)


def _for_any_image(turns: Sequence[Turn]) -> tuple[Turn, ...]:
    """Return the turns with one stand-in for every image, since all give the same text."""
    return tuple(
        Turn(turn.speaker, *(part if isinstance(part, str) else _ANY_IMAGE for part in turn.parts))
        for turn in turns
    )


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
