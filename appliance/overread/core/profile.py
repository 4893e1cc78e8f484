"""How a model is deployed: the words around each question, and what it is shown of a study."""

import re
from dataclasses import field
from typing import Annotated, Literal, TypeAlias

import pydantic.dataclasses
from pydantic import (
    AfterValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    StrictStr,
)

from overread.core.records import SETTINGS
from overread.core.study import Window

LONGEST_PROMPT = 20_000
MOST_SLICES = 500
MOST_TOKENS = 100_000
LEAST_PIXELS = 32 * 32

QUESTION, NUMBER = "{question}", "{number}"

Shown: TypeAlias = Literal["frontal", "lateral", "other", "volume", "prior", "indication"]
"""The parts of a study. `other` is every diagnostic view but the best frontal and lateral."""

PLACEHOLDER = re.compile(r"\{\{\s*\w+\s*\}\}|\{\s*\w+\s*\}")


def _with_placeholders(*allowed: str, needed: bool = False) -> AfterValidator:
    """Refuse a placeholder that nothing would fill. Other braces, as in JSON, are plain text."""

    def check(text: str) -> str:
        found = set(PLACEHOLDER.findall(text))
        if found - set(allowed) or (needed and text and not found):
            raise ValueError("The placeholders are wrong.")
        return text

    return AfterValidator(check)


def _rising(window: Window) -> Window:
    if window[0] >= window[1]:
        raise ValueError("The lowest value must come first.")
    return float(window[0]), float(window[1])


def _grey_or_colour(windows: tuple[Window, ...]) -> tuple[Window, ...]:
    if len(windows) not in (0, 1, 3):
        raise ValueError("There must be one window, or three.")
    return windows


def _of_one_study(show: tuple[Shown, ...]) -> tuple[Shown, ...]:
    if len(set(show)) < len(show) or (show and set(show) <= {"prior", "indication"}):
        raise ValueError("Each part may come once, and one must be an image of the study.")
    return show


_Prompt: TypeAlias = Annotated[StrictStr, Field(max_length=LONGEST_PROMPT)]
_Text: TypeAlias = Annotated[_Prompt, _with_placeholders()]
_Template: TypeAlias = Annotated[_Prompt, _with_placeholders(QUESTION, needed=True)]
_Tokens: TypeAlias = Annotated[StrictInt, Field(ge=1, le=MOST_TOKENS)]
_Value: TypeAlias = Annotated[StrictFloat, Field(allow_inf_nan=False)]
_Window: TypeAlias = Annotated[tuple[_Value, _Value], AfterValidator(_rising)]


@pydantic.dataclasses.dataclass(frozen=True, config=SETTINGS)
class Labels:
    """The words before each part of a study. A film that is the only image gets none."""

    frontal: _Text = "Frontal view:"
    lateral: _Text = "Lateral view:"
    other: _Text = "Another view:"
    prior: _Text = "Prior study:"
    current: _Text = "Current study:"
    indication: _Text = "Indication:"


@pydantic.dataclasses.dataclass(frozen=True, config=SETTINGS)
class VolumeRecipe:
    """How a volume becomes images.

    Attributes:
        slices: The most slices. They are evenly spaced, from the first to the last.
        windows: In Hounsfield units: one for grey, or three for red, green and blue.
        reverse: They are sent from the last to the first.
        instruction: The words before the first slice.
        label: The words after each slice, in which `NUMBER` counts from 1.
    """

    slices: Annotated[StrictInt, Field(ge=1, le=MOST_SLICES)] = 16
    windows: Annotated[tuple[_Window, ...], AfterValidator(_grey_or_colour)] = ()
    reverse: StrictBool = False
    instruction: _Text = ""
    label: Annotated[_Prompt, _with_placeholders(NUMBER)] = ""


@pydantic.dataclasses.dataclass(frozen=True, config=SETTINGS)
class Profile:
    """A model's deployment. With every field at its default, requests are as with no profile.

    Attributes:
        source: Where its settings come from, for the report.
        question_template: For yes/no questions, in place of our own instruction.
        choice_template: Likewise for questions with lettered options.
        open_template: For any request for free text.
        reasoning: None leaves it to the model's own default.
        reasoning_tokens: What every reply's token limit grows by, where reasoning is on.
        max_pixels: An image is shrunk to at most this, before any backend gets it.
        show: The parts of a study that the model gets, in order. Empty means its main image.
    """

    name: _Text = ""
    source: _Text = ""
    system_prompt: _Text = ""
    question_template: _Template = ""
    choice_template: _Template = ""
    open_template: _Template = ""
    draft_prompt: _Text = ""
    draft_tokens: _Tokens = 512
    reasoning: Literal["on", "off"] | None = None
    reasoning_tokens: _Tokens = 1024
    pad_to_square: StrictBool = False
    max_pixels: Annotated[StrictInt, Field(ge=LEAST_PIXELS)] | None = None
    show: Annotated[tuple[Shown, ...], AfterValidator(_of_one_study)] = ()
    labels: Labels = field(default_factory=Labels)
    volume: VolumeRecipe = field(default_factory=VolumeRecipe)

    @property
    def extra_tokens(self) -> int:
        return self.reasoning_tokens if self.reasoning == "on" else 0


NO_PROFILE = Profile()
