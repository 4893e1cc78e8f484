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
from overread.core.reasoning_marks import is_mark, left_open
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
    One that marks the reasoning in the model's own earlier reply is left for the template to find.
    """
    control = re.compile("|".join(map(re.escape, controls)) or "(?!)")
    conversation: list[Any] = []
    for turn in turns:
        content = []
        for part in turn.parts:
            if isinstance(part, str):
                text = control.sub(_unless_a_mark if turn.speaker == "assistant" else _split, part)
                content.append({"type": "text", "text": text})
            elif has_image:
                content.append({"type": "image"})
        conversation.append({"role": turn.speaker, "content": content})
    return conversation


def _split(control: re.Match[str]) -> str:
    return f"{control[0][0]} {control[0][1:]}"


def _unless_a_mark(control: re.Match[str]) -> str:
    return control[0] if is_mark(control[0]) else _split(control)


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
        # The same settings as transformers. A template is a checkpoint's code, hence the sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # `generation` blocks only mark the tokens to train on.
        source = re.sub(r"(\{%-?\s*)(end)?generation\b", r"\1\2with", config.template)
        self._template = jinja.from_string(source, globals={"raise_exception": _refuse})
        # A battery asks every image the same few questions.
        self._known_prompt = lru_cache(maxsize=1024)(self._prompt)
        self._known_opening = lru_cache(maxsize=1024)(self._opening)
        self._known_option = lru_cache(maxsize=2048)(self._option)
        self._known_continuation = lru_cache(maxsize=1024)(self._continuation)

    def prompt(self, turns: Sequence[Turn], image: str | None) -> Tokens:
        return self._known_prompt(_for_any_image(turns), image)

    def option(self, turns: Sequence[Turn], option: str, lead_in: str = "") -> tuple[Tokens, ...]:
        return self._known_option(_for_any_image(turns), option, lead_in)

    def continuation(self, turns: Sequence[Turn], reply: str) -> Tokens:
        return self._known_continuation(_for_any_image(turns), reply)

    def text(self, turns: Sequence[Turn], tokens: Sequence[int]) -> str:
        """Return a reply's text, with no special tokens but those that mark its reasoning.

        If the template opened the reasoning in the prompt, the reply starts with that mark too.
        """
        shown = [token for token in tokens if token not in self._hidden]
        written = str(self._tokenizer.decode(shown, skip_special_tokens=False))
        return self._known_opening(_for_any_image(turns)) + written

    def _opening(self, turns: tuple[Turn, ...]) -> str:
        return left_open(self._rendered(turns, has_image=False))

    def _rendered(self, turns: tuple[Turn, ...], *, has_image: bool) -> str:
        return self._template.render(
            messages=messages(turns, has_image, self._controls),
            add_generation_prompt=True,
            **self._config.template_tokens,
        )

    def _prompt(self, turns: tuple[Turn, ...], image: str | None, reply: str = "") -> Tokens:
        """Tokenise the whole prompt at once. `image` is the text that stands for the image."""
        text = self._rendered(turns, has_image=image is not None)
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
