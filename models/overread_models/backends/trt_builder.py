"""Builds engines, with `tensorrt` or `tensorrt_rtx`.

It runs as a separate program, so that a crash in the library does not end overread, and so that its
memory is freed afterwards: `python -m ... LIBRARY FOLDER JOB [here]`, where JOB is JSON.
"""

import importlib
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from onnx import ModelProto

from overread_models.backends import trt_attention, trt_graphs
from overread_models.backends.trt_decoder import STEPS, attention_name

Profile = Mapping[str, Sequence[int]]
"""Each named axis's minimum, optimum and maximum length."""

LONGEST_WITHOUT_COPY = 12_288
"""That kernel keeps a query's scores in shared memory, of which some GPUs have only 64 KB."""


class Source(NamedTuple):
    """What an engine is built from: the first of `models` that builds, with weights by `path`."""

    name: str
    models: Sequence[ModelProto]
    path: Path
    profile: Profile


def sources(graphs: Sequence[str], profile: Profile, capacities: Sequence[int]) -> Iterator[Source]:
    """Yield the engines of these graphs, or with `capacities` those of the attention in them."""
    models = {path: trt_graphs.read(path) for path in map(Path, graphs)}
    if capacities:
        [shape] = set().union(*map(trt_graphs.attention_shapes, models.values()))
        for capacity in capacities:
            yield from _attention(shape, capacity, profile)
        return
    for path, model in models.items():
        pieces = trt_graphs.pieces(model)
        for n, piece in enumerate(pieces):
            yield Source(f"{path.stem}.{n:03}", [piece], path, profile)
        if not pieces:
            yield Source(path.stem, [model], path, profile)


def _attention(
    shape: trt_graphs.AttentionShape, capacity: int, profile: Profile
) -> Iterator[Source]:
    most_slots = (2**31 - 1) // (shape.key_heads * capacity * shape.width)  # TensorRT's limit
    profile = {
        **profile,
        "slots": [min(n, most_slots) for n in profile["slots"]],
        "new": profile["rows"],
    }
    for new in (None, *STEPS):
        models = [trt_attention.stacked(shape, capacity, new)]
        if new and capacity <= LONGEST_WITHOUT_COPY:
            models.insert(0, trt_attention.without_copy(shape, capacity, new))
        yield Source(attention_name(capacity, new), models, Path(), profile)


def build(builder: Any, trt: Any, source: Source, *, for_this_gpu: bool) -> Any:
    """Build an engine. The network is strongly typed, so its precision is the graph's."""
    why = "The engine was not built."
    for model in source.models:
        network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
        parser = trt.OnnxParser(network, builder.logger)
        widened = trt_graphs.accumulating_in_fp32(model).SerializeToString()
        if not parser.parse(widened, str(source.path.absolute())):
            why = str(parser.get_error(0)) if parser.num_errors else "The graph was not parsed."
            continue
        config = _config(builder, trt, for_this_gpu=for_this_gpu)
        shapes = builder.create_optimization_profile()
        for tensor in map(network.get_input, range(network.num_inputs)):
            axes = [
                source.profile[tensor.get_dimension_name(axis)] if length < 0 else [length] * 3
                for axis, length in enumerate(tensor.shape)
            ]
            shapes.set_shape(tensor.name, *zip(*axes, strict=True))
        config.add_optimization_profile(shapes)
        if (plan := builder.build_serialized_network(network, config)) is not None:
            return plan
    sys.exit(why)


def _config(builder: Any, trt: Any, *, for_this_gpu: bool) -> Any:
    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    if for_this_gpu and hasattr(trt, "ComputeCapability"):  # only TensorRT-RTX can build for others
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    if resize := getattr(trt.PreviewFeature, "RUNTIME_ACTIVATION_RESIZE_10_10", None):
        config.set_preview_feature(resize, True)  # scratch memory for the shapes at hand
    return config


def main(library: str, folder: str, job: str, *here: str) -> None:
    trt = importlib.import_module(library)
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    for source in sources(**json.loads(job)):
        plan = build(builder, trt, source, for_this_gpu=bool(here))
        Path(folder, f"{source.name}.engine").write_bytes(plan)


if __name__ == "__main__":
    main(*sys.argv[1:])
