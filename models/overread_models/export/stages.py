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
from overread_models.export.attention import SlotCache, SlotMask, stacked_mask, stacked_queries
from overread_models.export.checkpoint import Checkpoint, sliding_layers
from overread_models.export.head import Head
from overread_models.export.published import cache_argument
from overread_models.export.upcast import within_standard_onnx
from overread_models.families import Family

Outputs = Sequence[torch.Tensor]
_ROWS, _SLOTS, _NEW, _CAPACITY = 5, 2, 3, 7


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
    hidden = torch.zeros(1, _ROWS, model.config.get_text_config().hidden_size)
    reads = {"hidden": hidden, "logit_index": _indices(2), "options": _indices(2, 3)}
    axes = {"hidden": {1: "rows"}, "logit_index": {0: "reads"}}
    axes["options"] = {0: "reads", 1: "options"}
    parts = enumerate(_layer_groups(model.get_decoder().layers), start=1)
    return {
        "vision": _vision_stage(checkpoint),
        "embed": _embed_stage(checkpoint, hidden.shape[-1]),
        **{f"decoder-{n:03}": _decoder_stage(checkpoint, hidden, layers) for n, layers in parts},
        "copy": _copy_stage(model),
        "head": Stage(model, Head(model), reads, ["summary"], axes),
    }


def _indices(*shape: int) -> torch.Tensor:
    return torch.zeros(shape, dtype=torch.int64)


class _Caught(Exception):
    """Carries a vision graph's inputs out of `Family.encode_image`."""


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
        features = family.vision(
            model, pixels=pixels.to(model.dtype), concatenate=torch.cat, **more
        )
    return [torch.cat(list(features), dim=-1).float()]


def _embed_stage(checkpoint: Checkpoint, width: int) -> Stage:
    deepstack = checkpoint.runtime_config.deepstack
    inputs = {
        "tokens": _indices(1, _ROWS),
        "features": torch.zeros(_NEW, width * (1 + deepstack)),
        "feature_rows": _indices(_ROWS),
    }
    axes = {"tokens": {1: "rows"}, "features": {0: "features"}, "feature_rows": {0: "rows"}}
    outputs = ["hidden", "deepstack"] if deepstack else ["hidden"]
    return Stage(checkpoint.model, _embed, inputs, outputs, axes)


def _embed(
    model: Any, tokens: torch.Tensor, features: torch.Tensor, feature_rows: torch.Tensor
) -> Outputs:
    """Return the embeddings with the images' features put in, and DeepStack's features."""
    embeds = model.get_input_embeddings()(tokens).float()
    width, is_text = embeds.shape[-1], (feature_rows < 0)[None, :, None]
    wide = features.index_select(0, feature_rows.clamp(min=0))[None]
    hidden = torch.where(is_text, embeds, wide[..., :width])
    has_deepstack = wide.shape[-1] > width
    return [hidden, torch.where(is_text, 0.0, wide[..., width:])] if has_deepstack else [hidden]


def _copy_stage(model: Any) -> Stage:
    names = _cached(range(len(model.get_decoder().layers)))
    past = {f"past_{name}": _past(model, 1) for name in names}
    axes = {"order": {0: "kept"}, **{name: {2: "capacity"} for name in past}}
    outputs = [f"present_{name}" for name in names]
    return Stage(model, _copy, {"order": _indices(_ROWS), **past}, outputs, axes)


def _copy(_: Any, order: torch.Tensor, **past: torch.Tensor) -> Outputs:
    return [tensor.index_select(2, order) for tensor in past.values()]


def _cached(layers: range) -> list[str]:
    return [f"{kind}_{layer}" for layer in layers for kind in ("key", "value")]


def _past(model: Any, slots: int) -> torch.Tensor:
    """Return zeros in the shape of one layer's cached keys, or its values."""
    heads = model.config.get_text_config().num_key_value_heads
    width = model.get_decoder().layers[0].self_attn.head_dim
    return torch.zeros((slots, heads, _CAPACITY, width), dtype=model.dtype)


def _layer_groups(layers: Sequence[torch.nn.Module]) -> Iterator[range]:
    each = sum(weights.nbytes for weights in layers[0].parameters())
    size = max(capacity.GRAPH_BYTES // each, 1)
    for first in range(0, len(layers), size):
        yield range(first, min(first + size, len(layers)))


def _decoder_stage(checkpoint: Checkpoint, hidden: torch.Tensor, layers: range) -> Stage:
    model, config = checkpoint.model, checkpoint.runtime_config
    text = model.config.get_text_config()
    repeats = (1, 1) if config.position_axes == 1 else (3, 1, 1)
    positions = torch.arange(_ROWS).repeat(*repeats)
    given = {
        "hidden": (hidden, {1: "rows"}),
        "positions": (positions, {positions.ndim - 1: "rows"}),
        "spread": (_indices(_SLOTS, _NEW), {0: "slots", 1: "new"}),
        "collect": (_indices(_ROWS), {0: "rows"}),
        "write_index": (_indices(_SLOTS), {0: "slots"}),
    }
    for mask in sorted({_mask_name(text, layer) for layer in layers}):
        given[mask] = torch.zeros(_SLOTS, 1, _NEW, _CAPACITY), {0: "slots", 2: "new", 3: "capacity"}
    if layers.start < config.deepstack:
        given["deepstack"] = hidden.repeat(1, 1, config.deepstack), {1: "rows"}
    cached = _cached(layers)
    for name in cached:
        given[f"past_{name}"] = _past(model, _SLOTS), {0: "slots", 2: "capacity"}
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
    hidden, cache = inputs["hidden"].to(model.dtype), SlotCache(inputs)
    lowest = torch.finfo(model.dtype).min / 2
    places = inputs["spread"], inputs["collect"]
    masks = {
        name: SlotMask(stacked_mask(x.clamp(min=lowest).to(model.dtype), text), *places)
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
                **cache_argument(layer, cache),
            )
        if n < len(deepstack):
            hidden = hidden + deepstack[n].to(model.dtype)
    return [hidden.float(), *cache.present]


def _takes(module: torch.nn.Module, parameter: str) -> bool:
    return parameter in inspect.signature(module.forward).parameters
