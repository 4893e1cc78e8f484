"""Idefics3 and SmolVLM take square tiles of the image, then the whole image as one more."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, cast

import numpy as np
from PIL.Image import Image

from overread_models.families import (
    Family,
    FamilySettings,
    ImageFeatures,
    Size,
    Vision,
    require_pixels,
)
from overread_models.pixels import Scaling, normalised, scaling, tiles
from overread_models.runtime_config import RuntimeConfig

_EDGE = "<fake_token_around_image>"


class Idefics3Preprocessing(Scaling):
    longest_edge: int | None
    tile: int
    split: bool
    tile_tokens: int


class Idefics3(Family):
    name = "idefics3"
    precisions = ("fp16", "bf16", "fp32")

    def limit_pixels(self, processor: Any, config: Any, max_pixels: int) -> None:
        images = processor.image_processor
        tile = images.max_image_size["longest_edge"]
        require_pixels(max_pixels, tile**2)
        longest = math.isqrt(max_pixels) // tile * tile
        images.size.longest_edge = min(images.size.longest_edge, longest)

    def settings(self, processor: Any, config: Any) -> FamilySettings:
        images = processor.image_processor
        preprocessing: Idefics3Preprocessing = {
            **scaling(images),
            "longest_edge": images.size.longest_edge if images.do_resize else None,
            "tile": images.max_image_size["longest_edge"],
            "split": images.do_image_splitting,
            "tile_tokens": processor.image_seq_len,
        }
        return {"preprocessing": preprocessing}

    def encode_image(self, image: Image, runtime: RuntimeConfig, vision: Vision) -> ImageFeatures:
        settings = cast(Idefics3Preprocessing, runtime.preprocessing)
        side, resample = settings["tile"], settings["resample"]
        text = self.image_text(image.size, runtime, lambda: settings["tile_tokens"])
        for size in _resizes(image.size, settings):
            image = image.resize(size, resample)
        is_split = settings["split"] and max(image.size) > side
        parts = [square for row in tiles(image, side) for square in row] if is_split else []
        parts.append(image.resize((side, side), resample))
        features = [vision(pixels=normalised(part, settings)) for part in parts]
        return ImageFeatures(text, np.concatenate(features))

    def image_text(self, size: Size, runtime: RuntimeConfig, tile_tokens: Callable[[], int]) -> str:
        settings = cast(Idefics3Preprocessing, runtime.preprocessing)
        side, (width, height) = settings["tile"], [size, *_resizes(size, settings)][-1]
        slots, text = runtime.image_placeholder * settings["tile_tokens"], ""
        if settings["split"] and max(width, height) > side:
            for row in range(1, height // side + 1):
                labels = (f"<row_{row}_col_{column + 1}>" for column in range(width // side))
                text += "".join(f"{_EDGE}{label}{slots}" for label in labels) + "\n"
            text += "\n"
        return f"{text}{_EDGE}<global-img>{slots}{_EDGE}"

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        # A tile is an unpadded square, so it takes the whole position table and needs no mask.
        tower = model.model.vision_model
        patches = tower.embeddings.patch_embedding(inputs["pixels"]).flatten(2).transpose(1, 2)
        hidden = patches + tower.embeddings.position_embedding.weight
        hidden = tower.encoder(inputs_embeds=hidden).last_hidden_state
        return [model.model.connector(tower.post_layernorm(hidden))[0]]


def _resizes(size: Size, settings: Idefics3Preprocessing) -> Iterator[Size]:
    """Yield the sizes that an image is resized to in turn, before it is cut into tiles."""
    if longest := settings["longest_edge"]:
        yield (size := _scaled(size, longest, multiple=2))
    if settings["split"]:
        side = settings["tile"]
        yield _scaled(size, math.ceil(max(size) / side) * side, multiple=side)


def _scaled(size: Size, longest: int, *, multiple: int) -> Size:
    """Return the size with this longest side, and the other side rounded up to a multiple."""
    aspect = size[0] / size[1]
    other = int(longest / aspect if aspect >= 1 else longest * aspect)
    other = max(math.ceil(other / multiple) * multiple, 1)
    return (longest, other) if aspect >= 1 else (other, longest)


FAMILY = Idefics3()
