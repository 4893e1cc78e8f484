"""LLaVA 1.6 takes the whole image, then the tiles of the best grid, without their padding."""

import math
from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np
from PIL.Image import Image

from overread_models.backends import Floats
from overread_models.families import FamilySettings, ImageFeatures, Size, Vision, require_pixels
from overread_models.families.llava import Llava
from overread_models.pixels import Scaling, centred, normalised, scaling, tiles
from overread_models.runtime_config import RuntimeConfig


class LlavaNextPreprocessing(Scaling):
    side: int
    grids: list[list[int]]


class LlavaNext(Llava):
    name = "llava_next"

    def limit_pixels(self, processor: Any, config: Any, max_pixels: int) -> None:
        grids = config.image_grid_pinpoints
        require_pixels(max_pixels, min(map(math.prod, grids)))
        config.image_grid_pinpoints = [grid for grid in grids if math.prod(grid) <= max_pixels]
        processor.image_processor.image_grid_pinpoints = config.image_grid_pinpoints

    def settings(self, processor: Any, config: Any) -> FamilySettings:
        images = processor.image_processor
        preprocessing: LlavaNextPreprocessing = {
            **scaling(images),
            "side": config.vision_config.image_size,
            "grids": [[width, height] for height, width in images.image_grid_pinpoints],
        }
        return {"preprocessing": preprocessing}

    def encode_image(self, image: Image, runtime: RuntimeConfig, vision: Vision) -> ImageFeatures:
        settings = cast(LlavaNextPreprocessing, runtime.preprocessing)
        side, resample = settings["side"], settings["resample"]

        def encode(square: Image) -> Sequence[Floats]:
            return np.hsplit(vision(pixels=normalised(square, settings)), 2)

        whole, newlines = encode(image.resize((side, side), resample))
        per_side = math.isqrt(len(whole))
        grid = _best_grid(image.size, settings["grids"])
        canvas = centred(image.resize(_fitted(image, grid), resample), grid)
        mosaic = np.vstack(
            [
                np.hstack([encode(square)[0].reshape(per_side, per_side, -1) for square in row])
                for row in tiles(canvas, side)
            ]
        )
        rows = [np.vstack([row, newlines[:1]]) for row in _unpadded(mosaic, image.size)]
        features = np.vstack([whole, *rows])
        return ImageFeatures(runtime.image_placeholder * len(features), features)

    def image_text(self, size: Size, runtime: RuntimeConfig, tile_tokens: Callable[[], int]) -> str:
        settings = cast(LlavaNextPreprocessing, runtime.preprocessing)
        whole, grid = tile_tokens(), _best_grid(size, settings["grids"])
        across, down = (edge // settings["side"] * math.isqrt(whole) for edge in grid)
        rows, columns, _ = _unpadded(np.empty((down, across, 0), np.float32), size).shape
        return runtime.image_placeholder * int(whole + rows * (columns + 1))

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        # The layout depends on the image's shape and cannot be traced, so return the newline too.
        [features] = super().vision(model, **inputs)
        return [features, model.model.image_newline.expand_as(features)]


def _best_grid(size: Size, grids: Sequence[Sequence[int]]) -> tuple[int, int]:
    """Return the grid that keeps the most of the image's pixels, and then wastes the fewest."""

    def merit(grid: Sequence[int]) -> tuple[int, int]:
        scale = min(grid[0] / size[0], grid[1] / size[1])
        kept = min(int(size[0] * scale) * int(size[1] * scale), math.prod(size))
        return kept, kept - math.prod(grid)

    width, height = max(grids, key=merit)
    return width, height


def _fitted(image: Image, grid: tuple[int, int]) -> tuple[int, int]:
    across, down = grid[0] / image.width, grid[1] / image.height
    if across < down:
        return grid[0], min(math.ceil(image.height * across), grid[1])
    return min(math.ceil(image.width * down), grid[0]), grid[1]


def _unpadded(mosaic: Floats, size: Size) -> Floats:
    (rows, columns), (width, height) = mosaic.shape[:2], size
    if width / height > columns / rows:
        margin = (rows - int(round(height * (columns / width), 7))) // 2
        return mosaic[margin : rows - margin]
    margin = (columns - int(round(width * (rows / height), 7))) // 2
    return mosaic[:, margin : columns - margin]


FAMILY = LlavaNext()
