"""Qwen2.5-VL and Lingshu take the image at nearly its own size, with positions on three axes.

The stock vision tower cannot be traced, since it loops over the patch grid. Here the host works out
all that depends on the grid, and the graph takes any number of patches.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NotRequired, cast

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from overread_models.backends import GraphFailure
from overread_models.families import (
    Family,
    FamilySettings,
    ImageFeatures,
    Size,
    Vision,
    require_pixels,
)
from overread_models.pixels import Scaling, normalised, scaling
from overread_models.runtime_config import RuntimeConfig

MAX_PATCHES = 10_240
"""Attention over the patches is quadratic: with this many, one head's scores are 0.4 GB in fp32."""

_THETA = 10_000


class QwenPreprocessing(Scaling):
    patch: int
    merge: int
    frames: int
    least_pixels: int
    most_pixels: int
    head_width: int


class Qwen25Preprocessing(QwenPreprocessing):
    window: int
    gathers_windows: NotRequired[bool]
    """The graph attends window by window. That of an earlier release masks all pairs of patches."""


class Qwen25(Family):
    name = "qwen2_5_vl"

    def limit_pixels(self, processor: Any, config: Any, max_pixels: int) -> None:
        images = processor.image_processor
        require_pixels(max_pixels, (images.patch_size * images.merge_size) ** 2)
        images.size.longest_edge = min(images.size.longest_edge, max_pixels)
        images.size.shortest_edge = min(images.size.shortest_edge, max_pixels)

    def settings(self, processor: Any, config: Any) -> FamilySettings:
        images, tower = processor.image_processor, config.vision_config
        preprocessing: QwenPreprocessing = {
            **scaling(images),
            "patch": images.patch_size,
            "merge": images.merge_size,
            "frames": images.temporal_patch_size,
            "least_pixels": images.size.shortest_edge,
            "most_pixels": images.size.longest_edge,
            "head_width": tower.hidden_size // tower.num_heads,
        }
        # Rounding a small or thin image up can pass the cap.
        patches = 2 * images.size.longest_edge // images.patch_size**2 + 256
        return {
            "preprocessing": self._add_tower_settings(preprocessing, tower),
            "position_axes": 3,
            "deepstack": len(getattr(tower, "deepstack_visual_indexes", ())),
            "max_patches": min(patches, MAX_PATCHES) // images.merge_size**2 * images.merge_size**2,
        }

    def encode_image(self, image: Image, runtime: RuntimeConfig, vision: Vision) -> ImageFeatures:
        settings = cast(QwenPreprocessing, runtime.preprocessing)
        patch, merge = settings["patch"], settings["merge"]
        width, height = _within_limit(image.size, runtime)

        # Each token is a block of merge x merge patches, and a block's patches are consecutive.
        down, across = height // patch // merge, width // patch // merge
        pixels = normalised(image.resize((width, height), settings["resample"]), settings)
        blocks = pixels.reshape(3, down, merge, patch, across, merge, patch)
        patches = blocks.transpose(1, 4, 2, 5, 0, 3, 6).reshape(-1, 3, 1, patch * patch)
        block_row, block_column, row, column = np.indices((down, across, merge, merge))
        places = np.stack([block_row * merge + row, block_column * merge + column], -1).reshape(
            -1, 2
        )

        quarter = settings["head_width"] // 4
        angles = (places[:, :, None] / _THETA ** (np.arange(quarter) / quarter)).reshape(
            -1, 2 * quarter
        )
        features = vision(
            pixels=patches.repeat(settings["frames"], axis=2).reshape(len(places), -1),
            cos=np.hstack([np.cos(angles), np.cos(angles)], dtype=np.float32),
            sin=np.hstack([-np.sin(angles), np.sin(angles)], dtype=np.float32),
            **self._grid_inputs(places, settings),
        )
        offsets = np.indices((1, down, across)).reshape(3, -1)
        return ImageFeatures(runtime.image_placeholder * len(features), features, offsets)

    def image_text(self, size: Size, runtime: RuntimeConfig, tile_tokens: Callable[[], int]) -> str:
        settings = cast(QwenPreprocessing, runtime.preprocessing)
        block = (settings["patch"] * settings["merge"]) ** 2
        return runtime.image_placeholder * (math.prod(_within_limit(size, runtime)) // block)

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        tower, hidden = model.model.visual, embed_patches(model.model.visual, inputs["pixels"])
        within_windows = partial(_attend_in_windows, inputs["members"], inputs["seats"])
        to_all = partial(attend_to_all, inputs["concatenate"])
        for n, block in enumerate(tower.blocks):
            attend = to_all if n in tower.fullatt_block_indexes else within_windows
            hidden = run_block(block, hidden, inputs["cos"], inputs["sin"], attend)
        return [tower.merger(hidden)]

    def _add_tower_settings(self, shared: QwenPreprocessing, tower: Any) -> QwenPreprocessing:
        window = tower.window_size // tower.patch_size
        settings: Qwen25Preprocessing = {**shared, "window": window, "gathers_windows": True}
        return settings

    def _grid_inputs(
        self, places: NDArray[np.int64], settings: QwenPreprocessing
    ) -> Mapping[str, NDArray[np.number]]:
        """Return each window's patches, with -1 past the image's edge, and each patch's seat."""
        side = cast(Qwen25Preprocessing, settings)["window"]
        row, column = (places // side).T
        windows = row * (column.max() + 1) + column
        if "gathers_windows" not in settings:
            return {"windows": windows}
        seats = windows * side**2 + places % side @ (side, 1)
        # The exporter would take an axis of length 1 to be fixed.
        members = np.full((max(windows.max() + 1, 2), side**2), -1, np.int64)
        members.flat[seats] = np.arange(len(places))
        return {"members": members, "seats": seats}


def embed_patches(tower: Any, pixels: Any) -> Any:
    """Embed patches by a matrix product, which equals the tower's one-patch convolution."""
    layer = tower.patch_embed.proj
    hidden = pixels @ layer.weight.flatten(1).T
    return hidden if layer.bias is None else hidden + layer.bias


def run_block(block: Any, hidden: Any, cos: Any, sin: Any, attend: Callable[..., Any]) -> Any:
    """Run one block. `attend` takes and returns tensors of patches by heads by width."""

    def rotate(heads: Any) -> Any:
        wide = heads.float()
        turned = wide * cos[:, None] + wide.roll(wide.shape[-1] // 2, -1) * sin[:, None]
        return turned.to(heads.dtype)

    attention = block.attn
    projected = attention.qkv(block.norm1(hidden)).unflatten(1, (3, attention.num_heads, -1))
    query, key, value = projected.unbind(1)
    attended = attend(rotate(query), rotate(key), value, attention.scaling)
    hidden = hidden + attention.proj(attended.flatten(1))
    return hidden + block.mlp(block.norm2(hidden))


def attend_to_all(
    concatenate: Callable[..., Any], query: Any, key: Any, value: Any, scaling: float
) -> Any:
    """Attend over the whole image, a head at a time, so that only one head's scores are held."""
    heads = (each.transpose(0, 1)[None].split(1, dim=1) for each in (query, key, value))
    attended = [_attend(q, k, v, scaling) for q, k, v in zip(*heads, strict=True)]
    return concatenate(attended, dim=1)[0].transpose(0, 1)


def _attend_in_windows(
    members: Any, seats: Any, query: Any, key: Any, value: Any, scaling: float
) -> Any:
    """Attend within each window, as one batch. An empty seat holds the first patch, masked."""
    empty = members.float().clamp(max=0)[:, None, None] * 1e30
    places = members.clamp(min=0).flatten()
    query, key, value = (
        each.index_select(0, places).unflatten(0, members.shape).transpose(1, 2)
        for each in (query, key, value)
    )
    attended = _attend(query, key, value, scaling, empty)
    return attended.transpose(1, 2).flatten(0, 1).index_select(0, seats)


def _attend(query: Any, key: Any, value: Any, scaling: float, mask: Any = None) -> Any:
    scores = (query @ key.transpose(2, 3) * scaling).float()
    return (scores if mask is None else scores + mask).softmax(-1).to(value.dtype) @ value


def _within_limit(size: Size, runtime: RuntimeConfig) -> list[int]:
    """Return the size at which the model gets an image, or raise if its graph cannot take that."""
    settings = cast(QwenPreprocessing, runtime.preprocessing)
    sized = _sized(size, settings["patch"] * settings["merge"], settings)
    if math.prod(sized) > (most := (runtime.max_patches or 0) * settings["patch"] ** 2):
        raise GraphFailure(f"An image is too large for the model: give --max-pixels {most}.")
    return sized


def _sized(original: Size, step: int, settings: QwenPreprocessing) -> list[int]:
    """Return a size in whole blocks, within the checkpoint's bounds on area."""
    area = math.prod(original)
    size = [round(edge / step) * step for edge in original]
    if math.prod(size) > settings["most_pixels"]:
        shrink = math.sqrt(area / settings["most_pixels"])
        return [max(math.floor(edge / shrink / step), 1) * step for edge in original]
    if math.prod(size) < settings["least_pixels"]:
        grow = math.sqrt(settings["least_pixels"] / area)
        return [math.ceil(edge * grow / step) * step for edge in original]
    return size


FAMILY = Qwen25()
