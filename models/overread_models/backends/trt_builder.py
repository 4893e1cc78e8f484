"""Builds one engine, with `tensorrt` or `tensorrt_rtx`.

It runs as a separate program, so that a crash in the library does not end overread, and so that its
memory is freed afterwards: `python -m ... LIBRARY GRAPH ENGINE PROFILE [here]`.
"""

import importlib
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any


def build(
    trt: Any, graph: Path, profile: Mapping[str, Sequence[int]], *, for_this_gpu: bool
) -> Any:
    """Build an engine. `profile` gives each named axis's minimum, optimum and maximum length.

    The network is strongly typed, so its precision is the ONNX file's.
    """
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(str(graph)):
        sys.exit(str(parser.get_error(0)) if parser.num_errors else "The graph was not parsed.")

    config = builder.create_builder_config()
    config.clear_flag(trt.BuilderFlag.TF32)
    if for_this_gpu and hasattr(trt, "ComputeCapability"):  # only TensorRT-RTX can build for others
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    if resize := getattr(trt.PreviewFeature, "RUNTIME_ACTIVATION_RESIZE_10_10", None):
        config.set_preview_feature(resize, True)  # scratch memory for the shapes at hand
    shapes = builder.create_optimization_profile()
    for tensor in map(network.get_input, range(network.num_inputs)):
        axes = [
            profile[tensor.get_dimension_name(axis)] if length < 0 else [length] * 3
            for axis, length in enumerate(tensor.shape)
        ]
        shapes.set_shape(tensor.name, *zip(*axes, strict=True))
    config.add_optimization_profile(shapes)
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        sys.exit(1)
    return plan


if __name__ == "__main__":
    library, graph, engine, profile, *here = sys.argv[1:]
    trt = importlib.import_module(library)
    Path(engine).write_bytes(build(trt, Path(graph), json.loads(profile), for_this_gpu=bool(here)))
