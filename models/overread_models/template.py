"""Renders a conversation with a checkpoint's chat template, and checks that it loses no part."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from overread.core.messages import Speaker, Turn
from overread.core.reasoning_marks import is_mark
from overread_models.runtime_config import RuntimeConfig

SystemForm: TypeAlias = Literal["parts", "text", "in the user's turn"]
_Outline: TypeAlias = tuple[tuple[Speaker, tuple[bool, ...]], ...]
"""Each turn's speaker, and whether each of its parts is a text."""

_MARKER = "7319{:05}9137"
"""Stands for a text when a template is tried. No filter of case or white space changes digits."""


class Arrangement(NamedTuple):
    """How a template takes conversations of one outline.

    Attributes:
        system: How it must be given a system turn.
        keeps_order: False if it moves a turn's images, as LLaVA 1.5's does to the front.
    """

    system: SystemForm
    keeps_order: bool


def messages(turns: Sequence[Turn], has_image: bool, controls: Iterable[str]) -> list[Any]:
    """Return the turns as chat templates take them. Without `has_image`, images are left out.

    A control token that is spelled out in a turn is split by a space, so that it stays text.
    One that marks the reasoning in the model's own earlier reply is left for the template to find.
    """
    control = _any_of(tuple(controls))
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


def switches(reasoning: bool | None) -> dict[str, bool]:
    """Return the template's variables that turn reasoning on or off, here or on a server."""
    return {} if reasoning is None else {"enable_thinking": reasoning}


class Template:
    def __init__(self, config: RuntimeConfig, controls: Sequence[str]) -> None:
        self._config = config
        self._controls = controls
        # The same settings as transformers. A template is a checkpoint's code, hence the sandbox.
        jinja = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        # `generation` blocks only mark the tokens to train on.
        source = re.sub(r"(\{%-?\s*)(end)?generation\b", r"\1\2with", config.template)
        self._template = jinja.from_string(source, globals={"raise_exception": _refuse})
        self._known_arrangement = lru_cache(maxsize=256)(self._arrangement)

    def render(self, turns: Sequence[Turn], reasoning: bool | None, *, has_image: bool) -> str:
        return self._render(self.conversation(turns, has_image=has_image), reasoning)

    def conversation(self, turns: Sequence[Turn], *, has_image: bool) -> list[Any]:
        """Return the turns in a form that this template renders whole, or raise `TemplateError`."""
        conversation = messages(turns, has_image, self._controls)
        return _with_system(conversation, self.arrangement(turns).system)

    def arrangement(self, turns: Sequence[Turn]) -> Arrangement:
        return self._known_arrangement(
            tuple((t.speaker, tuple(isinstance(part, str) for part in t.parts)) for t in turns)
        )

    def has_reasoning_switch(self, turns: Sequence[Turn]) -> bool:
        on, off = (self.render(turns, reasoning, has_image=True) for reasoning in (True, False))
        return on != off

    def _arrangement(self, outline: _Outline) -> Arrangement:
        """Try the template on markers in place of the texts, and see which come out, and where."""
        image, conversation = self._config.image_placeholder, []
        parts: list[str] = []
        for speaker, are_texts in outline:
            content = []
            for is_text in are_texts:
                parts.append(_MARKER.format(len(parts)) if is_text else image)
                content.append(
                    {"type": "text", "text": parts[-1]} if is_text else {"type": "image"}
                )
            conversation.append({"role": speaker, "content": content})
        forms: list[SystemForm] = ["parts"]
        if [speaker for speaker, _ in outline[:2]] == ["system", "user"] and all(outline[0][1]):
            forms += ["text", "in the user's turn"]
        pattern = "|".join(map(re.escape, {image, *parts}))
        for form in forms:
            given = _with_system(conversation, form)
            rendered = self._attempt(given)
            found = re.findall(pattern, rendered)
            # A template that knows only two roles writes a system turn as if the model had said it.
            is_misread = given[0]["role"] == "system" and rendered == self._attempt(
                [{**given[0], "role": "assistant"}, *given[1:]]
            )
            is_whole = set(found) == set(parts) and found.count(image) == parts.count(image)
            if is_whole and not is_misread and "'type': 'text'" not in rendered:
                return Arrangement(form, keeps_order=found == parts)
        raise TemplateError(
            "The model's chat template refuses a request, or leaves out some of its texts or "
            f"images. The request has {len(outline)} turns and {parts.count(image)} images."
        )

    def _attempt(self, conversation: list[Any]) -> str:
        try:
            return self._render(conversation, None)
        except (TemplateError, TypeError):  # as when it adds a list of parts to a string
            return ""

    def _render(self, conversation: list[Any], reasoning: bool | None) -> str:
        return self._template.render(
            messages=conversation,
            add_generation_prompt=True,
            **self._config.template_tokens,
            **switches(reasoning),
        )


def _with_system(conversation: list[Any], form: SystemForm) -> list[Any]:
    """Return a conversation with its system turn in this form. Gemma's template joins it so too."""
    if form == "parts":
        return conversation
    system, user, *later = conversation
    text = "\n".join(part["text"] for part in system["content"])
    if form == "text":
        return [{**system, "content": text}, user, *later]
    content = list(user["content"])
    opening = content.pop(0)["text"] if content and content[0]["type"] == "text" else ""
    return [
        {**user, "content": [{"type": "text", "text": f"{text}\n\n{opening}"}, *content]},
        *later,
    ]


@lru_cache(maxsize=8)
def _any_of(controls: tuple[str, ...]) -> re.Pattern[str]:
    return re.compile("|".join(map(re.escape, controls)) or "(?!)")


def _split(control: re.Match[str]) -> str:
    return f"{control[0][0]} {control[0][1:]}"


def _unless_a_mark(control: re.Match[str]) -> str:
    return control[0] if is_mark(control[0]) else _split(control)


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
