"""Rewrites ONNX graphs for TensorRT, in memory. The files stay as ONNX Runtime needs them.

TensorRT updates a KV cache in place only if its capacity is fixed when the engine is built, and
every engine, or profile of one, holds its own weights. So a decoder is cut at each layer's
attention. The pieces between hold the weights, and take any number of rows. Attention holds none,
and `trt_attention` writes it once for each capacity.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

_HALF = (TensorProto.FLOAT16, TensorProto.BFLOAT16)
_PRODUCTS = ("Conv", "Gemm", "MatMul")


@dataclass(frozen=True, slots=True)
class AttentionShape:
    """All that a layer's attention depends on. `element` is an ONNX element type."""

    element: int
    heads: int
    key_heads: int
    width: int
    scale: float


@dataclass(frozen=True, slots=True)
class _Cut:
    """One layer's attention: the tensors that enter it, by their new names, and its result."""

    entering: Mapping[str, str]
    attended: str
    shape: AttentionShape


class _Index:
    """Finds a tensor's type, the node that makes it, and the nodes that read it."""

    def __init__(self, model: ModelProto) -> None:
        graph = model.graph
        self.values = {v.name: v for v in (*graph.value_info, *graph.input, *graph.output)}
        self.weights = {tensor.name: tensor for tensor in graph.initializer}
        self.maker = {name: node for node in graph.node for name in node.output}
        self.readers: dict[str, list[NodeProto]] = {}
        for node in graph.node:
            for name in node.input if node.op_type != "Shape" else ():
                self.readers.setdefault(name, []).append(node)

    def element(self, name: str) -> int:
        return int(self.values[name].type.tensor_type.elem_type)

    def length(self, name: str, axis: int) -> int:
        return int(self.values[name].type.tensor_type.shape.dim[axis].dim_value)

    def back(self, name: str, to: str | None) -> list[NodeProto]:
        """Follow first inputs back to an operator of this type, or else to a graph's input."""
        path: list[NodeProto] = []
        while name in self.maker and not (path and path[-1].op_type == to):
            path.append(self.maker[name])
            name = path[-1].input[0]
        return path

    def forward(self, name: str, to: str) -> list[NodeProto]:
        """Follow first readers on to an operator of this type, or else to a graph's output."""
        path: list[NodeProto] = []
        while name in self.readers and not (path and path[-1].op_type == to):
            path.append(self.readers[name][0])
            name = path[-1].output[0]
        return path


def read(path: Path) -> ModelProto:
    """Read a graph without its weights, which TensorRT's parser finds beside it."""
    return onnx.load(path, load_external_data=False)


def accumulating_in_fp32(model: ModelProto) -> ModelProto:
    """Put casts to fp32 round each half-precision product, so that it sums in fp32, as in torch.

    TensorRT takes them as a request for such a kernel. Attention stays fused, and weights stay
    half. Without them it sums fp16 attention in fp16, and may do so in any other product.
    """
    index, nodes = _Index(model), []
    for node in model.graph.node:
        if node.op_type not in _PRODUCTS or index.element(name := node.output[0]) not in _HALF:
            nodes.append(node)
            continue
        wide = [f"{name}/fp32-{n}" for n in range(len(node.input))]
        product = helper.make_node(node.op_type, wide, [f"{name}/fp32"], node.name)
        product.attribute.extend(node.attribute)
        for half, cast in zip(node.input, wide, strict=True):
            nodes.append(helper.make_node("Cast", [half], [cast], to=TensorProto.FLOAT))
        nodes += [product, helper.make_node("Cast", product.output, [name], to=index.element(name))]
    return _like(model, nodes, model.graph.input, model.graph.output)


def attention_shapes(model: ModelProto) -> set[AttentionShape]:
    return {cut.shape for cut in _cuts(model, _Index(model))}


def pieces(model: ModelProto) -> list[ModelProto]:
    """Cut a decoder of format 3 at each attention. Any other graph gives no pieces.

    A piece ends in `key_LAYER`, `value_LAYER` and `query_under_MASK`, and the next starts from
    `attended`. The residual stream passes between them. What needs no attention's result, such as
    the rotary angles, is worked out again by each piece that reads it.
    """
    index = _Index(model)
    if not (cuts := list(_cuts(model, index))):
        return []
    depth = {cut.attended: n for n, cut in enumerate(cuts, start=1)}
    for node in model.graph.node:
        for name in node.output:
            depth.setdefault(name, max((depth.get(each, 0) for each in node.input), default=0))

    def typed(name: str, as_name: str) -> ValueInfoProto:
        return helper.make_value_info(as_name, index.values[name].type)

    found: list[ModelProto] = []
    carried: set[str] = set()
    for n in reversed(range(len(cuts) + 1)):
        ends = dict(cuts[n].entering) if n < len(cuts) else {"next_hidden": "next_hidden"}
        ends |= {name: name for name in sorted(carried) if depth[name] == n}
        starts = {"attended": cuts[n - 1].attended} if n else {}
        needed, earlier = set(ends.values()), []
        nodes: list[NodeProto] = []
        for node in reversed(model.graph.node):
            for name in sorted(needed.intersection(node.output).difference(starts.values())):
                if 0 < depth[name] < n:
                    earlier.append(name)
                elif not nodes or nodes[-1] is not node:
                    nodes.append(node)
                    needed.update(node.input)
        carried.update(earlier)
        renamed = [*((new, old) for new, old in starts.items()), *((o, n) for n, o in ends.items())]
        aliases = [helper.make_node("Identity", [a], [b]) for a, b in renamed if a != b]
        inputs = [value for value in model.graph.input if value.name in needed]
        inputs += [typed(old, new) for new, old in (starts | {k: k for k in earlier}).items()]
        ordered = [*aliases[: len(starts)], *reversed(nodes), *aliases[len(starts) :]]
        found.append(_like(model, ordered, inputs, [typed(old, new) for new, old in ends.items()]))
    return found[::-1]


def _cuts(model: ModelProto, index: _Index) -> Iterator[_Cut]:
    """Find each layer's attention, from where rows are spread over slots until they are back."""
    for name in (value.name for value in model.graph.output):
        layer = name.removeprefix("present_value_")
        if layer == name or (values := index.maker[name]).op_type != "TensorScatter":
            continue
        last = index.forward(name, "MatMul")[-1]
        before = index.back(last.input[0], "MatMul")
        spread = (
            before[-1].input[0],
            index.maker[f"present_key_{layer}"].input[1],
            values.input[1],
        )
        query, key, value = (index.back(name, "Gather")[-1].input[0] for name in spread)
        operand = {node.op_type: node.input[-1] for node in before}
        mask = index.back(operand["Add"], None)[-1].input[0]
        scale = numpy_helper.to_array(index.weights[operand["Mul"]]) if "Mul" in operand else 1
        lengths = index.length(query, 1), index.length(key, 1), index.length(key, 3)
        yield _Cut(
            {f"query_under_{mask}": query, f"key_{layer}": key, f"value_{layer}": value},
            index.forward(last.output[0], "Gather")[-1].output[0],
            AttentionShape(index.element(query), *lengths, float(scale)),
        )


def _like(
    model: ModelProto,
    nodes: list[NodeProto],
    inputs: Iterable[ValueInfoProto],
    outputs: Iterable[ValueInfoProto],
) -> ModelProto:
    """Return a model of these nodes, with those of this model's weights that they read."""
    used = {name for node in nodes for name in node.input}
    weights = [tensor for tensor in model.graph.initializer if tensor.name in used]
    graph = helper.make_graph(nodes, model.graph.name, list(inputs), list(outputs), weights)
    graph.value_info.extend(value for value in model.graph.value_info if value.name in used)
    return helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
