"""Takes over a model's cache from the stock `generate`, and advances several rows of it at once.

Rows of one batch always hold the same number of tokens, so there is no padding and no mask. Each
row therefore computes what it would alone, with sliding windows and recurrent layers too.
"""

import copy
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from overread_models.export.published import cache_argument
from overread_models.general.stock_model import Inputs, StockModel


@dataclass(frozen=True, slots=True)
class State:
    """Some rows that have each read `length` tokens.

    Attributes:
        positions: The position of each row's last token, as [rows, 1] or [axes, rows, 1]. None if
            the model counts for itself.
        logits: What follows each row's last token.
    """

    cache: Any
    positions: torch.Tensor | None
    logits: torch.Tensor
    length: int


def is_per_token(name: str) -> bool:
    return name in ("input_ids", "attention_mask") or name.endswith("token_type_ids")


def first_tokens(inputs: Inputs, count: int) -> Inputs:
    return {name: x[:, :count] if is_per_token(name) else x for name, x in inputs.items()}


class Stepper:
    def __init__(self, stock: StockModel) -> None:
        self._stock, self._writer = stock, stock.writer
        takes = inspect.signature(self._writer.forward).parameters
        [self._cache_name] = cache_argument(self._writer, None)
        self._last_only = {"logits_to_keep": 1} if "logits_to_keep" in takes else {}

    def start(self, inputs: Inputs) -> State:
        """Let `generate` read a prompt and its images, and see which positions it gives them."""
        seen: dict[str, Any] = {}

        def note(_: Any, args: Any, given: dict[str, Any]) -> None:
            seen.setdefault("positions", given.get("position_ids"))

        with self._writer.register_forward_pre_hook(note, with_kwargs=True):
            output = self._stock.generate(inputs, 1, output_logits=True)
        last = None if seen["positions"] is None else seen["positions"][..., -1:]
        cache, length = getattr(output, self._cache_name), inputs["input_ids"].shape[1]
        return State(cache, last, output.logits[0], length)

    def advance(self, state: State, tokens: Sequence[Sequence[int]]) -> State:
        """Read as many more tokens in every row. It uses up `state`, whose cache it changes."""
        ids = torch.tensor(tokens, device=self._writer.device)
        given, last = {self._cache_name: state.cache, **self._last_only}, None
        if state.positions is not None:
            ahead = torch.arange(1, ids.shape[1] + 1, device=state.positions.device)
            given["position_ids"] = positions = state.positions + ahead
            last = positions[..., -1:]
        logits = self._writer(input_ids=ids, use_cache=True, **given).logits[:, -1]
        return State(state.cache, last, logits.float(), state.length + ids.shape[1])


def gathered(parts: Sequence[tuple[State, Sequence[int]]]) -> State:
    """Return a new state from these rows of these states, which must be of one length."""
    states = [state for state, _ in parts]
    assert len({state.length for state in states}) == 1

    def stacked(tensors: Sequence[torch.Tensor], axis: int = 0) -> torch.Tensor:
        picked = [
            tensor.index_select(axis, torch.tensor(rows, device=tensor.device))
            for tensor, (_, rows) in zip(tensors, parts, strict=True)
        ]
        return torch.cat(picked, axis) if len(picked) > 1 else picked[0]

    positions = [state.positions for state in states if state.positions is not None]
    return State(
        _combined([state.cache for state in states], stacked),
        stacked(positions, -2) if positions else None,
        stacked([state.logits for state in states]),
        states[0].length,
    )


def has_same_axes(first: State, second: State) -> bool:
    """Say whether two states' rows can share a batch. Text alone may have fewer position axes."""
    axes = [None if s.positions is None else s.positions.shape[:-2] for s in (first, second)]
    return axes[0] == axes[1]


def _combined(parts: Sequence[Any], stacked: Callable[[Sequence[Any]], Any]) -> Any:
    """Copy caches of one structure into one. A tensor with several axes has its rows first."""
    first = parts[0]
    if isinstance(first, torch.Tensor):
        return stacked(parts) if first.ndim > 1 else first.clone()
    if isinstance(first, dict):
        return {key: _combined([part[key] for part in parts], stacked) for key in first}
    if isinstance(first, list | tuple):
        return type(first)(_combined(each, stacked) for each in zip(*parts, strict=True))
    if type(first).__module__.startswith("transformers.") and not isinstance(first, type):
        made = copy.copy(first)
        vars(made).update(_combined([vars(part) for part in parts], stacked))
        return made
    return first
