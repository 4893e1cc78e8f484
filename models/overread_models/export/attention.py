"""Grouped-query attention, without the copies of the KV cache that transformers makes.

Where several query heads share a key head, transformers repeats the whole cache for each of them.
Here their queries are stacked instead, and multiplied by the one copy.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers import AttentionInterface

_NAME = "overread_stacked"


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


def _attend(
    module: Any,
    query: torch.Tensor,
    key: torch.Tensor,
    value: torch.Tensor,
    attention_mask: torch.Tensor,
    scaling: float,
    **_: Any,
) -> tuple[torch.Tensor, None]:
    heads, width = query.shape[1], query.shape[3]
    scores = query.reshape(1, key.shape[1], -1, width) @ key.transpose(2, 3) * scaling
    weights = torch.softmax(scores + attention_mask, dim=-1, dtype=torch.float32).to(query.dtype)
    return (weights @ value).reshape(1, heads, -1, width).transpose(1, 2), None


AttentionInterface.register(_NAME, _attend)
