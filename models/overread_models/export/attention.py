"""Attention over a KV cache of slots, which is updated in place and never copied.

The other layers work on a pass's tokens packed into rows. Only attention spreads them over their
slots. Where several query heads share a key head, transformers repeats the whole cache for each of
them. Here their queries are stacked instead, and multiplied by the one copy.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from transformers import AttentionInterface

_NAME = "overread_stacked"

SCATTER_DOMAIN = "overread"
"""TensorScatter is newer than the exporter's operators, so it is traced under this domain."""


class SlotMask(NamedTuple):
    """It takes the mask's place, which a layer hands to its attention without looking at it.

    Attributes:
        additive: The mask, with its rows repeated for each query head of a group.
        spread: The row at each place of each slot.
        collect: Each row's place, counted over all slots.
    """

    additive: torch.Tensor
    spread: torch.Tensor
    collect: torch.Tensor


class SlotCache:
    """A cache that writes into the `past` inputs, which are then the `present` outputs."""

    def __init__(self, inputs: Mapping[str, torch.Tensor]) -> None:
        self._inputs = inputs
        self.present: list[torch.Tensor] = []

    def update(
        self, key: torch.Tensor, value: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        spread, starts = self._inputs["spread"], self._inputs["write_index"]
        key = _scatter(self._inputs[f"past_key_{layer}"], _spread(key, spread), starts)
        value = _scatter(self._inputs[f"past_value_{layer}"], _spread(value, spread), starts)
        self.present += [key, value]
        return key, value


@contextmanager
def stacked_queries(text: Any) -> Iterator[None]:
    """Use this attention only inside the block, since the model also gives reference answers."""
    original, text._attn_implementation = text._attn_implementation, _NAME
    try:
        yield
    finally:
        text._attn_implementation = original


def stacked_mask(mask: torch.Tensor, text: Any) -> torch.Tensor:
    return torch.cat([mask] * (text.num_attention_heads // text.num_key_value_heads), dim=2)


def _spread(rows: torch.Tensor, spread: torch.Tensor) -> torch.Tensor:
    """Turn [1, heads, rows, width] into [slots, heads, new, width]."""
    _, heads, _, width = rows.shape
    return rows.index_select(2, spread.flatten()).view(heads, *spread.shape, width).transpose(0, 1)


def _scatter(past: torch.Tensor, update: torch.Tensor, starts: torch.Tensor) -> torch.Tensor:
    if torch.compiler.is_exporting():
        name, inputs = f"{SCATTER_DOMAIN}::TensorScatter", (past, update, starts)
        return torch.onnx.ops.symbolic(name, inputs, dtype=past.dtype, shape=past.shape, version=1)
    columns = starts[:, None] + torch.arange(update.shape[2], device=starts.device)
    return past.scatter_(2, columns[:, None, :, None].expand_as(update), update)


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: SlotMask,
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    mask, spread, collect = attention_mask
    slots, heads, width = spread.shape[0], query.shape[1], query.shape[3]
    stacked = _spread(query, spread).reshape(slots, key.shape[1], -1, width)
    scores = stacked @ key.transpose(2, 3) * scaling
    weights = torch.softmax(scores + mask, dim=-1, dtype=torch.float32).to(query.dtype)
    places = (weights @ value).reshape(slots, heads, -1, width).transpose(1, 2)
    return places.reshape(1, -1, heads, width).index_select(1, collect), None


AttentionInterface.register(_NAME, _attend)
