"""Qwen3-VL is like Qwen2.5-VL, with a position table in place of windows, and DeepStack.

DeepStack adds features from inside the vision tower to the decoder's first layers.
"""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from overread_models.families.qwen2_5_vl import (
    Qwen25,
    QwenPreprocessing,
    attend_to_all,
    embed_patches,
    run_block,
)


class Qwen3Preprocessing(QwenPreprocessing):
    table_side: int


class Qwen3(Qwen25):
    name = "qwen3_vl"

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        tower = model.model.visual
        hidden = embed_patches(tower, inputs["pixels"])
        table = (tower.pos_embed(inputs["corners"]).float() * inputs["shares"][:, :, None]).sum(1)
        hidden = hidden + table.to(hidden.dtype)
        mergers = dict(
            zip(tower.deepstack_visual_indexes, tower.deepstack_merger_list, strict=True)
        )
        deep = []
        to_all = partial(attend_to_all, inputs["concatenate"])
        for n, block in enumerate(tower.blocks):
            hidden = run_block(block, hidden, inputs["cos"], inputs["sin"], to_all)
            if n in mergers:
                deep.append(mergers[n](hidden))
        return [tower.merger(hidden), *deep]

    def _add_tower_settings(self, shared: QwenPreprocessing, tower: Any) -> QwenPreprocessing:
        side = math.isqrt(tower.num_position_embeddings)
        settings: Qwen3Preprocessing = {**shared, "table_side": side}
        return settings

    def _grid_inputs(
        self, places: NDArray[np.int64], settings: QwenPreprocessing
    ) -> Mapping[str, NDArray[np.number]]:
        """Return each patch's four nearest entries of the position table, with bilinear weights."""
        side = cast(Qwen3Preprocessing, settings)["table_side"]
        exact = places * (side - 1) / np.maximum(places.max(axis=0), 1)
        nearest = np.floor(exact)[:, None] + [(0, 0), (0, 1), (1, 0), (1, 1)]
        shares = (1 - abs(exact[:, None] - nearest)).prod(axis=-1)
        corners = nearest.clip(max=side - 1) @ (side, 1)
        return {"corners": corners.astype(np.int64), "shares": shares.astype(np.float32)}


FAMILY = Qwen3()
