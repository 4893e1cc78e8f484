"""The roofline: the least time that requests could take at this machine's best arithmetic rate."""

import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from torch.utils.flop_counter import FlopCounterMode

from overread.core.messages import Continuations, Images, NextToken, Reply, Request
from overread_models.backends import Floats
from overread_models.backends.eager import EagerGraph
from overread_models.backends.ort import OrtGraph
from overread_models.chat import Chat, Tokens
from overread_models.decoding.image_cache import ImageCache
from overread_models.decoding.layout import Layout
from overread_models.export.checkpoint import Checkpoint, sliding_layers
from overread_models.export.published import DTYPES
from overread_models.export.stages import stages

_TRIES = 12


class Arithmetic:
    """Counts the operations in matrix products, from the source model and not from what we ran.

    Each image is encoded once. Each distinct prefix passes once through the layers, attending only
    to what it can see, and through the last layer and the head only if its logits are read.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._tokenizer = checkpoint.tokenizer()
        self._chat = Chat(checkpoint.runtime_config, self._tokenizer)
        self._tower = EagerGraph(stages(checkpoint)["vision"])
        self._passes: dict[tuple[int, ...], tuple[Floats, int]] = {}
        self._vision = 0

    def of(self, calls: Iterable[tuple[Mapping[Request, Reply], Images]]) -> dict[str, float]:
        """Return the floating-point operations of these calls, for each part of the model."""
        layout = Layout(self._checkpoint.runtime_config)
        self._vision, tree, read = 0, layout.tree, set()
        image_cache = ImageCache(self._checkpoint.runtime_config, self._encode)
        for replies, images in calls:
            seen = {ref: image_cache.of(image) for ref, image in images.items()}
            for request, reply in replies.items():
                shown = [seen[ref] for ref in request.images]
                end = layout.add(self._chat.prompt(request, [each.text for each in shown]), shown)
                for tokens in self._fed(request, reply):
                    read.update(tree.path(tree.add(tokens, end))[tree.depth(end) :].tolist())
        depths = np.array([tree.depth(node) + 1 for node in range(len(tree.tokens))])
        head = self._checkpoint.model.get_output_embeddings().weight.numel()
        return {
            "vision": self._vision,
            "decoder": self._layers(depths, depths[sorted(read)]),
            "head": 2 * head * len(read),
        }

    def _fed(self, request: Request, reply: Reply) -> Sequence[Tokens]:
        """Return the tokens fed to the decoder after the prompt. A last token is never fed."""
        if isinstance(request.want, NextToken | Continuations):
            return [tokens[:-1] for spelled in self._chat.spelled(request) for tokens in spelled]
        tokens = tuple(self._tokenizer.encode(reply.text, add_special_tokens=False).ids)
        return [tokens if reply.finish == "stop" else tokens[:-1]]

    def _layers(self, depths: Any, read: Any) -> float:
        model, window = self._checkpoint.model, self._checkpoint.runtime_config.window
        text, layers = model.config.get_text_config(), model.get_decoder().layers
        total = 0.0
        for layer, slides in zip(layers, sliding_layers(text), strict=True):
            through = read if layer is layers[-1] else depths
            weights = sum(each.numel() for each in layer.parameters() if each.ndim == 2)
            seen = np.minimum(through, window) if slides and window else through
            width = text.num_attention_heads * layer.self_attn.head_dim
            total += 2 * weights * len(through) + 4 * width * float(seen.sum())
        return total

    def _encode(self, **feeds: Any) -> Floats:
        """Count the vision tower's operations. It runs only once for each input shape."""
        if (shape := feeds["pixels"].shape) not in self._passes:
            with FlopCounterMode(display=False) as counter:
                features = self._tower.run(feeds)["features"]
            self._passes[shape] = features, counter.get_total_flops()
        features, operations = self._passes[shape]
        self._vision += operations
        return features


def rates(precision: str, device: str) -> dict[str, float]:
    """Return each library's best operations per second, on large square matrices."""
    side = 1536 if device == "cpu" else 8192
    square = np.random.default_rng(0).standard_normal((side, side), np.float32)
    on_device = torch.from_numpy(square).to(device, DTYPES[precision])
    best = partial(_best_rate, 2 * side**3)
    found = {"torch": best(lambda: (on_device @ on_device)[0, 0].item())}
    if device == "cpu":
        found["NumPy"] = best(lambda: square @ square)
        found["ONNX Runtime"] = best(partial(_product(square).run, {"rows": square}))
    return found


def _product(square: Floats) -> OrtGraph:
    rows, product = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, square.shape)
        for name in ("rows", "product")
    )
    node = onnx.helper.make_node("MatMul", ["rows", "weights"], ["product"])
    weights = onnx.numpy_helper.from_array(square, "weights")
    graph = onnx.helper.make_graph([node], "product", [rows], [product], [weights])
    opsets = [onnx.helper.make_opsetid("", 18)]
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "product.onnx")
        onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=10), path)
        return OrtGraph(path, "cpu")


def _best_rate(operations: int, multiply: Callable[[], object]) -> float:
    def seconds() -> float:
        started = time.perf_counter()
        multiply()
        return time.perf_counter() - started

    return operations / min(seconds() for _ in range(_TRIES))
