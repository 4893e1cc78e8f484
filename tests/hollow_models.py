"""Converts models of real size without their weights, whose files are sparse and read as zeros."""

import math
from unittest import mock

import onnx_ir
import torch
import transformers

import random_checkpoints
from overread.core.provenance import ParityPending, Provenance
from overread_models import capacity
from overread_models.artifact import Artifact
from overread_models.export import onnx_graphs, stages
from overread_models.export.checkpoint import assemble
from overread_models.export.published import DTYPES
from overread_models.families import family_named, qwen2_5_vl

_SMALL = 2**16
_PAGE = 2**21
"""The driver hands out each large tensor in whole pages, as the stub does."""


def checkpoint(family, precision, device="cpu"):
    """Return a model of real size. Pages of memory that are never touched cost nothing."""
    config, processor = random_checkpoints.DESIGNS[family](real_size=True)
    with torch.device("meta"):
        model = transformers.AutoModelForImageTextToText.from_config(
            config, dtype=DTYPES[precision], attn_implementation="eager"
        )
    model.to_empty(device=device).requires_grad_(False).tie_weights()
    for tensor in (*model.parameters(), *model.buffers()):
        if tensor.numel() < _SMALL and tensor.is_floating_point():
            tensor.uniform_(1, 2)  # or the exporter would merge the equal ones
        elif not tensor.is_floating_point():
            tensor.zero_()
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    if family == "qwen2_5_vl":
        processor.image_processor.size.longest_edge = qwen2_5_vl.MAX_PATCHES * 14**2
    return assemble(family_named(family), model, processor, precision)


def convert(made, folder):
    """Export a model, and return its artifact and the GPU memory of the weights left out.

    The decoder keeps one layer and the vision tower a few. The caches, the embedding
    and the head keep their real size. Layers run in turn, and each frees its scratch memory for
    the next, so a layer that is left out adds only its weights.
    """
    left_out = [*made.model.get_decoder().layers[1:], *cut_tower(made.model)]
    with mock.patch.object(capacity, "GRAPH_BYTES", 1):
        wanted = {
            name: stage
            for name, stage in stages.stages(made).items()
            if name == "decoder-001" or not name.startswith("decoder")
        }
    del made.model.get_decoder().layers[1:]
    # As parameters they are only traced. The exporter would otherwise widen each one for real.
    head = wanted["head"].function
    made.model.blocks = head._blocks = torch.nn.ParameterList(head._blocks)
    folder.mkdir()
    with (
        mock.patch.object(torch.onnx.ONNXProgram, "save", _save_hollow),
        mock.patch.object(onnx_graphs, "stages", return_value=wanted),
    ):
        onnx_graphs.write_graphs(made, folder, lambda *_: None)
    source = Provenance(name="hollow", revision=None, licence=None, files={})
    files = dict.fromkeys((path.name for path in folder.iterdir()), "")
    artifact = Artifact(
        folder, "onnx", made.runtime_config, source, ParityPending(reason=""), files
    )
    sizes = (weights.nbytes for layer in left_out for weights in layer.parameters())
    return artifact, sum(-(-size // _PAGE) * _PAGE if size > _PAGE // 2 else size for size in sizes)


def cut_tower(model):
    """Keep a layer of each kind, and one more after every other kind. Return the rest.

    Memory that a runtime holds from one layer for the next of its kind shows only then.
    """
    if tower := getattr(model.model, "visual", None):
        layers, kept, tower.fullatt_block_indexes = tower.blocks, 5, [1, 3]
    else:
        layers = next(m for m in model.model.vision_tower.modules() if hasattr(m, "layers")).layers
        kept = 2
    rest = list(layers[kept:])
    del layers[kept:]
    return rest


def _save_hollow(program, path, **_):
    data, size = path.with_name(f"{path.name}.data"), 0
    for value in program.model.graph.initializers.values():
        if (tensor := value.const_value).size >= _SMALL:
            value.const_value = onnx_ir.ExternalTensor(
                data.name, size, tensor.nbytes, tensor.dtype, shape=tensor.shape, name=value.name
            )
            size += math.ceil(tensor.nbytes / _SMALL) * _SMALL
    with data.open("wb") as sparse:
        sparse.truncate(size)
    onnx_ir.save(program.model, path)
