"""What the decode loop must know of a model, beside its graphs and its tokenizer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class Recipe:
    """Read from the checkpoint at conversion, and stored in the artifact's manifest.

    Attributes:
        template: The checkpoint's chat template.
        template_tokens: The variables that it may use, such as `bos_token`.
        image_placeholder: What the template writes where the image goes.
        image_token: The id of the tokens that image features replace.
        context: The most tokens that one conversation may hold.
        preprocessing: How an image is sized and scaled; each family has its own keys.
    """

    family: str
    precision: str
    template: str
    template_tokens: Mapping[str, str]
    image_placeholder: str
    image_token: int
    stop_tokens: Sequence[int]
    context: int
    max_pixels: int | None
    preprocessing: Mapping[str, Any]
