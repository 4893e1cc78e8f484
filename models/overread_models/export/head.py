"""The language model's head, in fp32, and the summary of its logits that the host reads."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch.nn import functional

BLOCK_ROWS = 32_768
"""Half-precision weights are widened this many rows at a time, and are stored as they are."""


class Head:
    """Logits in bf16 would move in steps of 0.125 or more, which ties options and flips answers."""

    def __init__(self, model: Any) -> None:
        self._linear = model.get_output_embeddings()
        is_half = self._linear.weight.dtype != torch.float32
        self._blocks = self._linear.weight.detach().split(BLOCK_ROWS) if is_half else ()

    def __call__(
        self, model: Any, hidden: torch.Tensor, logit_index: torch.Tensor, options: torch.Tensor
    ) -> Sequence[torch.Tensor]:
        """Return for each row its likeliest token, the sum of its logits, and the options' scores.

        The sum is finite only if every logit is. A token's id is exact in fp32.
        """
        rows = hidden[0].index_select(0, logit_index).to(model.dtype)
        logits = self.logits(model.get_decoder().norm(rows).float())
        shifted = logits - logits.amax(dim=1, keepdim=True)
        scores = shifted.gather(1, options) - _sum(shifted.exp()).log()
        likeliest = logits.argmax(dim=1, keepdim=True).float()
        return [torch.cat([likeliest, _sum(logits), scores], dim=1)]

    def logits(self, rows: torch.Tensor) -> torch.Tensor:
        """Return the logits of normalised rows. Both are in fp32."""
        if not self._blocks:
            return functional.linear(rows, self._linear.weight, self._linear.bias)
        weights = self._linear.weight
        if _multiplies_into_fp32(weights):
            logits = torch.mm(rows.to(weights.dtype), weights.T, out_dtype=torch.float32)
        else:
            logits = torch.cat([functional.linear(rows, each.float()) for each in self._blocks], 1)
        return logits if self._linear.bias is None else logits + self._linear.bias.float()


def _multiplies_into_fp32(weights: torch.Tensor) -> bool:
    """Say whether torch can give an fp32 product without widening the weights on every pass."""
    return weights.is_cuda and torch.cuda.get_device_capability(weights.device) >= (8, 0)


def _sum(values: torch.Tensor) -> torch.Tensor:
    """Sum each row in two steps. One running sum in fp32 would lose a vocabulary's small terms."""
    count = values.shape[1]
    parts = next(n for n in range(math.isqrt(count), 0, -1) if count % n == 0)
    return values.reshape(-1, parts, count // parts).sum(dim=2).sum(dim=1, keepdim=True)
