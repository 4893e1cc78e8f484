"""Writes a checkpoint as graphs of standard ONNX operators."""

import logging
import math
import warnings
from pathlib import Path
from typing import Any

import torch

from overread.core.errors import ModelError, join_names
from overread.core.progress import Progress, tracked
from overread_models.artifact import TOKENIZER
from overread_models.export.attention import SCATTER_DOMAIN
from overread_models.export.checkpoint import Checkpoint
from overread_models.export.stages import Stage, stages

OPSET = 18
SCATTER_OPSET = 24
"""TensorScatter came with this set. No other operator of a decoder changed its meaning since 18."""


def write_graphs(checkpoint: Checkpoint, folder: Path, progress: Progress) -> None:
    checkpoint.tokenizer().save(str(folder / TOKENIZER), pretty=False)
    for name, stage in tracked(stages(checkpoint).items(), "Exporting graphs", progress):
        export(stage, folder / f"{name}.onnx")


def _gelu(x: Any, approximate: str = "none") -> Any:
    """Write GELU in the pattern that ONNX Runtime recognises, so it fuses the eight operators."""
    from onnxscript import opset18 as op  # torch alone is enough to import this module

    def number(value: float) -> Any:
        constant: Any = op.Constant(value_float=value)
        return op.CastLike(constant, x)

    if approximate == "tanh":
        cubic = op.Add(x, op.Mul(op.Pow(x, number(3.0)), number(0.044715)))
        curve = op.Tanh(op.Mul(cubic, number(math.sqrt(2 / math.pi))))
    else:
        curve = op.Erf(op.Div(x, number(math.sqrt(2))))
    return op.Mul(op.Mul(x, number(0.5)), op.Add(curve, number(1.0)))


def export(stage: Stage, path: Path) -> None:
    """Write `path` and, beside it, its weights as `<path>.data`."""
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            stage.module(),
            tuple(stage.inputs.values()),
            input_names=list(stage.inputs),
            output_names=stage.outputs,
            dynamic_shapes=(tuple(dict(stage.axes.get(name, {})) for name in stage.inputs),),
            opset_version=OPSET,
            dynamo=True,
            custom_translation_table={torch.ops.aten.gelu.default: _gelu},
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    if graph.opset_imports.pop(SCATTER_DOMAIN, None):
        graph.opset_imports[""] = SCATTER_OPSET
        for node in graph.all_nodes():
            if node.domain == SCATTER_DOMAIN:
                node.domain, node.version = "", SCATTER_OPSET
    if foreign := {f"{node.domain}.{node.op_type}" for node in graph.all_nodes() if node.domain}:
        raise ModelError(
            f"The {path.stem} graph needs operators outside standard ONNX: {join_names(foreign)}.",
            remedy="Convert with the versions of torch and transformers that overread pins.",
        )
    for node in graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path, external_data=True)
