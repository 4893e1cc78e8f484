"""What differs between architectures: one file for each, exporting `FAMILY`.

A family prepares images with Pillow and NumPy alone, so an audit needs neither torch nor
transformers, and an upgrade of those cannot change a converted model's answers. Parity holds that
code to the checkpoint's own processor. The methods that take a stock object run only in conversion.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, TypeAlias

from PIL.Image import Image

from overread.core.errors import ModelError, listed
from overread_models.graphs import Floats
from overread_models.recipe import Recipe

Vision: TypeAlias = Callable[..., Floats]
"""One pass of the vision graph, given its inputs by name."""


@dataclass(frozen=True, slots=True)
class Sight:
    """An encoded image: the text that stands for it, and a feature for each image token there."""

    text: str
    features: Floats


class Family(Protocol):
    name: str
    """The `model_type` in the checkpoint's config.json."""

    def cap(self, processor: Any, max_pixels: int) -> None:
        """Set the stock processor to show the model no more than this many pixels."""

    def preprocessing(self, processor: Any) -> Mapping[str, Any]:
        """The stock processor's settings that `see` needs."""

    def see(self, image: Image, recipe: Recipe, vision: Vision) -> Sight:
        """Prepare an RGB image and encode it."""

    def vision(self, model: Any, pixels: Any) -> Any:
        """The stock modules that make up the vision graph, applied to one tile."""


@cache
def families() -> Mapping[str, Family]:
    modules = (found.name for found in pkgutil.iter_modules(__path__))
    found = (importlib.import_module(f"{__name__}.{module}").FAMILY for module in modules)
    return {family.name: family for family in found}


def family_named(name: str) -> Family:
    if name not in families():
        raise ModelError(
            f"The architecture {name!r} is not supported.",
            remedy=f"Use a checkpoint of one of these: {listed(families())}.",
        )
    return families()[name]
