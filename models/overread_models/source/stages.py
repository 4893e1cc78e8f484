"""The stock modules, wrapped as the graphs that the decode loop runs."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from transformers import DynamicCache

from overread_models.source.checkpoint import Checkpoint


class _Function(torch.nn.Module):
    """A function of a model's modules, as a module."""

    def __init__(self, model: Any, names: Sequence[str], function: Callable[..., Any]) -> None:
        super().__init__()
        self.model = model
        self._names = names
        self._function = function

    def forward(self, *inputs: torch.Tensor) -> Any:
        return self._function(self.model, **dict(zip(self._names, inputs, strict=True)))


@dataclass(frozen=True, slots=True)
class Stage:
    """One graph: example inputs, the names of its outputs, and the axes that vary."""

    model: Any
    function: Callable[..., Any]
    inputs: Mapping[str, torch.Tensor]
    outputs: Sequence[str]
    axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    def module(self) -> torch.nn.Module:
        return _Function(self.model, list(self.inputs), self.function).eval()


def stages(checkpoint: Checkpoint) -> dict[str, Stage]:
    model, side = checkpoint.model, checkpoint.recipe.preprocessing["tile"]
    pixels = {"pixels": torch.zeros(1, 3, side, side)}
    tokens = {"tokens": torch.zeros(1, 5, dtype=torch.int64)}
    return {
        "vision": Stage(model, checkpoint.family.vision, pixels, ["features"]),
        "embed": Stage(model, _embed, tokens, ["embeds"], {"tokens": {1: "new"}}),
        "decoder": _decoder(model),
    }


def _embed(model: Any, tokens: torch.Tensor) -> Any:
    return model.get_input_embeddings()(tokens)


def _decoder(model: Any) -> Stage:
    config = model.config.get_text_config()
    width = model.get_decoder().layers[0].self_attn.head_dim
    cached = [f"{kind}_{n}" for n in range(config.num_hidden_layers) for kind in ("key", "value")]
    new, past = 5, 3
    inputs = {
        "embeds": torch.zeros(1, new, config.hidden_size),
        "positions": torch.arange(new)[None],
        "mask": torch.zeros(1, 1, new, past + new),
        "logit_index": torch.arange(2),
        **{
            f"past_{name}": torch.zeros(1, config.num_key_value_heads, past, width)
            for name in cached
        },
    }
    axes = {
        "embeds": {1: "new"},
        "positions": {1: "new"},
        "mask": {2: "new", 3: "total"},
        "logit_index": {0: "reads"},
        **{f"past_{name}": {2: "past"} for name in cached},
    }
    return Stage(model, _decode, inputs, ["logits", *(f"present_{name}" for name in cached)], axes)


def _decode(
    model: Any,
    embeds: torch.Tensor,
    positions: torch.Tensor,
    mask: torch.Tensor,
    logit_index: torch.Tensor,
    **past: torch.Tensor,
) -> tuple[torch.Tensor, ...]:
    language, cache = model.get_decoder(), _Growing(past)
    # The keyword was renamed between transformers 5.17 and 5.27.
    renamed = "cache" in inspect.signature(language.forward).parameters
    hidden = language(
        inputs_embeds=embeds,
        position_ids=positions,
        attention_mask=mask,
        use_cache=True,
        **{"cache" if renamed else "past_key_values": cache},
    ).last_hidden_state
    logits = model.get_output_embeddings()(hidden[0].index_select(0, logit_index))
    return logits, *cache.present


class _Growing(DynamicCache):  # type: ignore[misc]
    """Appends to the graph's `past` inputs, and keeps the results for its `present` outputs."""

    def __init__(self, past: Mapping[str, torch.Tensor]) -> None:
        super().__init__()
        self._past = past
        self.present: list[torch.Tensor] = []

    def update(
        self, key: torch.Tensor, value: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        key = torch.cat([self._past[f"past_key_{layer}"], key], dim=2)
        value = torch.cat([self._past[f"past_value_{layer}"], value], dim=2)
        self.present += [key, value]
        return key, value
