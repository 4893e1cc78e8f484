"""What the decode loop must know of a model, beside its graphs and its tokenizer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

PRECISIONS = {"fp32": 4, "fp16": 2, "bf16": 2}
"""Bytes for each weight."""

PACK = 512
"""The most tokens in a decoder pass. Attention over them is quadratic, so more gain nothing."""

CONTEXT = 32_768
"""The longest KV cache, which an engine must fix. It holds MedGemma's 85 slices and a reply."""


@dataclass(frozen=True, slots=True)
class RuntimeConfig:
    """A model's settings, read from the checkpoint at conversion and stored in the manifest.

    Attributes:
        template: The checkpoint's chat template.
        template_tokens: The variables that it may use, such as `bos_token`.
        image_placeholder: What the template writes where the image goes.
        image_token: The id of the tokens that image features replace.
        context: The most tokens that a conversation, or the cache of a whole pack, may hold.
        pack: The most tokens in one decoder pass.
        preprocessing: How an image is sized and scaled; each family has its own keys.
        window: How far back the sliding-attention layers see, if there are any.
        two_way_image: Attention among an image's tokens is bidirectional.
        position_axes: 3 where a position is a time, a row and a column.
        deepstack: How many of the first layers get image features of their own.
        max_patches: The longest input of a vision graph whose size varies.
    """

    family: str
    precision: str
    template: str
    template_tokens: Mapping[str, str]
    image_placeholder: str
    image_token: int
    stop_tokens: Sequence[int]
    context: int
    pack: int
    max_pixels: int | None
    preprocessing: Mapping[str, Any]
    window: int | None = None
    two_way_image: bool = False
    position_axes: int = 1
    deepstack: int = 0
    max_patches: int | None = None

    @property
    def pixel_limit(self) -> int | None:
        """The most pixels that work, or None if preprocessing already keeps images within that."""
        if self.max_patches is None:
            return None
        most = int(self.max_patches * self.preprocessing["patch"] ** 2)
        return most if most < self.preprocessing["most_pixels"] else None
