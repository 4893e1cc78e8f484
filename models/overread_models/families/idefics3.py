"""Idefics3 and SmolVLM take square tiles of the image, then the whole image as one more."""

import math
from collections.abc import Sequence
from typing import Any, cast

import numpy as np
from PIL.Image import Image

from overread_models.families import Family, FamilySettings, ImageFeatures, Vision, require_pixels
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
        if longest := settings["longest_edge"]:
            image = image.resize(_scaled(image, longest, multiple=2), resample)
        if settings["split"]:
            whole_tiles = math.ceil(max(image.size) / side) * side
            image = image.resize(_scaled(image, whole_tiles, multiple=side), resample)

        slots = runtime.image_placeholder * settings["tile_tokens"]
        parts, text = [], ""
        if settings["split"] and max(image.size) > side:
            for row, squares in enumerate(tiles(image, side), start=1):
                parts += squares
                labels = (f"<row_{row}_col_{column + 1}>" for column in range(len(squares)))
                text += "".join(f"{_EDGE}{label}{slots}" for label in labels) + "\n"
            text += "\n"
        parts.append(image.resize((side, side), resample))
        features = [vision(pixels=normalised(part, settings)) for part in parts]
        return ImageFeatures(f"{text}{_EDGE}<global-img>{slots}{_EDGE}", np.concatenate(features))

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        # A tile is an unpadded square, so it takes the whole position table and needs no mask.
        tower = model.model.vision_model
        patches = tower.embeddings.patch_embedding(inputs["pixels"]).flatten(2).transpose(1, 2)
        hidden = patches + tower.embeddings.position_embedding.weight
        hidden = tower.encoder(inputs_embeds=hidden).last_hidden_state
        return [model.model.connector(tower.post_layernorm(hidden))[0]]


def _scaled(image: Image, longest: int, *, multiple: int) -> tuple[int, int]:
    """Return the size with this longest side, and the other side rounded up to a multiple."""
    aspect = image.width / image.height
    other = int(longest / aspect if aspect >= 1 else longest * aspect)
    other = max(math.ceil(other / multiple) * multiple, 1)
    return (longest, other) if aspect >= 1 else (other, longest)


FAMILY = Idefics3()
