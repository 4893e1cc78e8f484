"""A family holds what is particular to one architecture. Each has a file that exports `FAMILY`.

A family prepares images with Pillow and NumPy alone, so an audit needs neither torch nor
transformers, and an upgrade of those cannot change a converted model's answers. The parity check
compares that code with the checkpoint's own processor. The methods that take transformers' objects
run only where torch is installed.
"""

import importlib
import pkgutil
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from overread.core.errors import ModelError, join_names
from overread_models.backends import Floats
from overread_models.pixels import Scaling
from overread_models.runtime_config import RuntimeConfig

Vision: TypeAlias = Callable[..., Floats]
"""This runs the vision graph once, given its inputs by name."""

Size: TypeAlias = tuple[int, int]
"""An image's width and height."""


@dataclass(frozen=True, slots=True, eq=False)
class ImageFeatures:
    """An encoded image: the text that stands for it, and a feature for each image token there.

    `offsets` are the tokens' positions from the first, on each axis, where they are not in a line.
    """

    text: str
    features: Floats
    offsets: NDArray[np.int64] | None = None


class FamilySettings(TypedDict):
    """The fields of `RuntimeConfig` that a family sets. Each family extends `Scaling`."""

    preprocessing: Scaling
    image_placeholder: NotRequired[str]
    two_way_image: NotRequired[bool]
    position_axes: NotRequired[int]
    deepstack: NotRequired[int]
    max_patches: NotRequired[int]


class Family(ABC):
    name: str
    """The `model_type` in the checkpoint's config.json."""

    precisions: Sequence[str] = ("bf16", "fp16", "fp32")
    """These precisions are safe for the family. The first is the default on a GPU."""

    @abstractmethod
    def limit_pixels(self, processor: Any, config: Any, max_pixels: int) -> None:
        """Set transformers' processor to show the model no more than this many pixels."""

    @abstractmethod
    def settings(self, processor: Any, config: Any) -> FamilySettings:
        """Return the `preprocessing` of the runtime config, and any other field that it sets."""

    @abstractmethod
    def encode_image(self, image: Image, runtime: RuntimeConfig, vision: Vision) -> ImageFeatures:
        """Prepare an RGB image and encode it."""

    @abstractmethod
    def image_text(self, size: Size, runtime: RuntimeConfig, tile_tokens: Callable[[], int]) -> str:
        """Return the text that `encode_image` gives for an image of this size, with no pixels.

        `tile_tokens` runs the vision graph on one square of `side` pixels, and counts its features.
        """

    @abstractmethod
    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        """Run the vision tower in a form that can be traced.

        Its results are concatenated along the last axis to give the features. Beside the graph's
        inputs it is given `concatenate`, which is torch's, since a family never imports torch.
        """


@cache
def families() -> Mapping[str, Family]:
    modules = (found.name for found in pkgutil.iter_modules(__path__))
    found = (importlib.import_module(f"{__name__}.{module}").FAMILY for module in modules)
    return {family.name: family for family in found}


def family_named(name: str) -> Family:
    if name not in families():
        raise unsupported(f"The architecture {name!r}")
    return families()[name]


def unsupported(what: str) -> ModelError:
    return ModelError(
        f"{what} is not supported, and code that ships with a checkpoint is never run.",
        remedy=f"Use an edition that is one of: {join_names([*families(), 'llava_mistral'])}. "
        "Or serve it on this machine, with vLLM, NIM, llama.cpp or examples/serve_function.py, "
        "and run `overread audit --model URL --served-model ID`.",
    )


def require_pixels(max_pixels: int, least: int) -> None:
    if max_pixels < least:
        raise ModelError(
            f"This model's smallest input has {least} pixels.",
            remedy=f"Give --max-pixels {least} or more, or leave it out.",
        )
