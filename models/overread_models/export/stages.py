"""Wraps the source model's modules as the graphs that the decode loop runs.

Whatever the precision, every tensor that passes between graphs is fp32 or int64, except the KV
cache.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NoReturn

import torch
from PIL import Image

from overread_models import capacity
from overread_models.export.attention import stacked_mask, stacked_queries
from overread_models.export.checkpoint import Checkpoint, sliding_layers
from overread_models.export.upcast import within_standard_onnx
from overread_models.families import Family

Outputs = Sequence[torch.Tensor]
_NEW, _PAST = 5, 3


@dataclass(frozen=True, slots=True)
class Stage:
    """One graph: example inputs, the names of its outputs, and the axes that vary."""

    model: Any
    function: Callable[..., Outputs]
    inputs: Mapping[str, torch.Tensor]
    outputs: Sequence[str]
    axes: Mapping[str, Mapping[int, str]] = field(default_factory=dict)

    def module(self) -> torch.nn.Module:
        return _Function(self).eval()


class _Function(torch.nn.Module):
    def __init__(self, stage: Stage) -> None:
        super().__init__()
        self.model = stage.model
        self._names = list(stage.inputs)
        self._function = stage.function

    def forward(self, *inputs: torch.Tensor) -> Outputs:
        return self._function(self.model, **dict(zip(self._names, inputs, strict=True)))


def stages(checkpoint: Checkpoint) -> dict[str, Stage]:
    """Return a model's stages by name. The example inputs are on the CPU, wherever the model is."""
    model = checkpoint.model
    tokens = {"tokens": torch.zeros(1, _NEW, dtype=torch.int64)}
    hidden = torch.zeros(1, _NEW, model.config.get_text_config().hidden_size)
    reads = {"hidden": hidden, "logit_index": torch.arange(2)}
    parts = enumerate(_layer_groups(model.get_decoder().layers), start=1)
    return {
        "vision": _vision_stage(checkpoint),
        "embed": Stage(model, _embed, tokens, ["embeds"], {"tokens": {1: "new"}}),
        **{f"decoder-{n:03}": _decoder_stage(checkpoint, hidden, layers) for n, layers in parts},
        "join": _join_stage(model),
        "head": Stage(
            model, _head, reads, ["logits"], {"hidden": {1: "new"}, "logit_index": {0: "reads"}}
        ),
    }


class _Caught(Exception):
    """Carries a vision graph's inputs out of `Family.see`."""


def _vision_stage(checkpoint: Checkpoint) -> Stage:
    def catch(**feeds: Any) -> NoReturn:
        raise _Caught({name: torch.from_numpy(array) for name, array in feeds.items()})

    try:
        checkpoint.family.encode_image(
            Image.new("RGB", (160, 96)), checkpoint.runtime_config, catch
        )
    except _Caught as caught:
        [inputs] = caught.args
    varying = inputs if checkpoint.runtime_config.max_patches else ()
    axes = {name: {0: "windows" if name == "members" else "patches"} for name in varying}
    return Stage(checkpoint.model, partial(_vision, checkpoint.family), inputs, ["features"], axes)


def _vision(family: Family, model: Any, pixels: torch.Tensor, **more: torch.Tensor) -> Outputs:
    with within_standard_onnx(model):
        features = family.vision(model, pixels=pixels.to(model.dtype), **more)
    return [torch.cat(list(features), dim=-1).float()]


def _embed(model: Any, tokens: torch.Tensor) -> Outputs:
    return [model.get_input_embeddings()(tokens).float()]


def _head(model: Any, hidden: torch.Tensor, logit_index: torch.Tensor) -> Outputs:
    rows = hidden[0].index_select(0, logit_index).to(model.dtype)
    return [model.get_output_embeddings()(model.get_decoder().norm(rows)).float()]


def _join_stage(model: Any) -> Stage:
    inputs = {
        "past": _past(model, _PAST),
        "past_second": _past(model, _NEW),
        "order": torch.arange(2),
    }
    axes = {"past": {2: "past"}, "past_second": {2: "second"}, "order": {0: "kept"}}
    return Stage(model, _join, inputs, ["present"], axes)


def _join(_: Any, past: torch.Tensor, past_second: torch.Tensor, order: torch.Tensor) -> Outputs:
    return [torch.cat([past, past_second], dim=2).index_select(2, order)]


def _past(model: Any, tokens: int) -> torch.Tensor:
    """Return zeros in the shape of one layer's cached keys, or its values."""
    heads = model.config.get_text_config().num_key_value_heads
    width = model.get_decoder().layers[0].self_attn.head_dim
    return torch.zeros((1, heads, tokens, width), dtype=model.dtype)


def _layer_groups(layers: Sequence[torch.nn.Module]) -> Iterator[range]:
    each = sum(weights.nbytes for weights in layers[0].parameters())
    size = max(capacity.GRAPH_BYTES // each, 1)
    for first in range(0, len(layers), size):
        yield range(first, min(first + size, len(layers)))


def _decoder_stage(checkpoint: Checkpoint, hidden: torch.Tensor, layers: range) -> Stage:
    model, config = checkpoint.model, checkpoint.runtime_config
    text = model.config.get_text_config()
    repeats = (1, 1) if config.position_axes == 1 else (3, 1, 1)
    positions = torch.arange(_NEW).repeat(*repeats)
    given = {"hidden": (hidden, {1: "new"}), "positions": (positions, {positions.ndim - 1: "new"})}
    for mask in sorted({_mask_name(text, layer) for layer in layers}):
        given[mask] = torch.zeros(1, 1, _NEW, _PAST + _NEW), {2: "new", 3: "total"}
    if layers.start < config.deepstack:
        given["deepstack"] = hidden.repeat(1, 1, config.deepstack), {1: "new"}
    cached = [f"{kind}_{layer}" for layer in layers for kind in ("key", "value")]
    for name in cached:
        given[f"past_{name}"] = _past(model, _PAST), {2: "past"}
    return Stage(
        model,
        partial(_decode, layers),
        {name: example for name, (example, _) in given.items()},
        ["next_hidden", *(f"present_{name}" for name in cached)],
        {name: axes for name, (_, axes) in given.items()},
    )


def _mask_name(text: Any, layer: int) -> str:
    return "window_mask" if sliding_layers(text)[layer] else "mask"


def _decode(layers: range, model: Any, **inputs: torch.Tensor) -> Outputs:
    language, text = model.get_decoder(), model.config.get_text_config()
    hidden, cache = inputs["hidden"].to(model.dtype), _AppendingCache(inputs)
    lowest = torch.finfo(model.dtype).min / 2
    masks = {
        name: stacked_mask(x.clamp(min=lowest).to(model.dtype), text)
        for name, x in inputs.items()
        if "mask" in name
    }
    deepstack = (
        torch.split(inputs["deepstack"], text.hidden_size, -1) if "deepstack" in inputs else ()
    )
    # Gemma's sliding and full layers have different rotary frequencies.
    kinds = text.layer_types if _takes(language.rotary_emb, "layer_type") else None
    rotations = {
        kind: language.rotary_emb(hidden, inputs["positions"], *([kind] if kind else []))
        for kind in sorted({kinds[n] if kinds else "" for n in layers})
    }
    for n in layers:
        layer = language.layers[n]
        with stacked_queries(layer.self_attn.config):
            hidden = layer(
                hidden,
                attention_mask=masks[_mask_name(text, n)],
                position_embeddings=rotations[kinds[n] if kinds else ""],
                # The keyword was renamed between transformers 5.17 and 5.27.
                **{"cache" if _takes(layer, "cache") else "past_key_values": cache},
            )
        if n < len(deepstack):
            hidden = hidden + deepstack[n].to(model.dtype)
    return [hidden.float(), *cache.present]


def _takes(module: torch.nn.Module, parameter: str) -> bool:
    return parameter in inspect.signature(module.forward).parameters


class _AppendingCache:
    """A cache that appends to the `past` inputs, and keeps the results as the `present` outputs."""

    def __init__(self, past: Mapping[str, torch.Tensor]) -> None:
        self._past = past
        self.present: list[torch.Tensor] = []

    def update(
        self, key: torch.Tensor, value: torch.Tensor, layer: int, *_: Any, **__: Any
    ) -> tuple[torch.Tensor, torch.Tensor]:
        key = torch.cat([self._past[f"past_key_{layer}"], key], dim=2)
        value = torch.cat([self._past[f"past_value_{layer}"], value], dim=2)
        self.present += [key, value]
        return key, value
