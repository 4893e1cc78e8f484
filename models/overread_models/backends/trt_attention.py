"""One layer's attention over a KV cache of fixed capacity, as ONNX for TensorRT.

It computes what `export.attention` does, and a test holds the two equal.
"""

import onnx.parser
from onnx import ModelProto, TensorProto, helper

from overread_models.backends.trt_graphs import AttentionShape

_GRAPH = """
<ir_version: 10, opset_import: ["" : 24]>
attention (
    {type}[1, {heads}, rows, {width}] query,
    {type}[1, {key_heads}, rows, {width}] key,
    {type}[1, {key_heads}, rows, {width}] value,
    {type}[{slots}, {key_heads}, {capacity}, {width}] past_key,
    {type}[{slots}, {key_heads}, {capacity}, {width}] past_value,
    float[{slots}, 1, {new}, {capacity}] mask,
    int64[{slots}, {new}] spread,
    int64[rows] collect,
    int64[{slots}] write_index
) => (
    {type}[1, rows, {heads}, {width}] attended,
    {type}[{slots}, {key_heads}, {capacity}, {width}] present_key,
    {type}[{slots}, {key_heads}, {capacity}, {width}] present_value
) <
    int64[1] first = {{0}},
    int64[4] stacked_shape = {{0, {key_heads}, -1, {width}}},
    int64[4] heads_shape = {{0, {heads}, -1, {width}}},
    int64[4] places_shape = {{1, -1, {heads}, {width}}},
    float lowest = {{{lowest}}},
    float wide_scale = {{{scale}}}
> {{
    {spreading}
    present_key = TensorScatter(past_key, key_spread, write_index)
    present_value = TensorScatter(past_value, value_spread, write_index)
    scale = Cast<to = {element}>(wide_scale)
    clamped = Max(mask, lowest)
    additive = Cast<to = {element}>(clamped)
    {attention}
    by_head = Reshape(mixed, heads_shape)
    by_place = Transpose<perm = [0, 2, 1, 3]>(by_head)
    places = Reshape(by_place, places_shape)
    attended = Gather<axis = 1>(places, collect)
}}
"""

_SPREADING = """
    {0}_rows = Squeeze({0}, first)
    {0}_places = Gather<axis = 1>({0}_rows, spread)
    {0}_spread = Transpose<perm = [1, 0, 2, 3]>({0}_places)
"""

_STACKED = """
    stacked = Reshape(query_spread, stacked_shape)
    stacked_mask = Concat<axis = 2>({masks})
    keys = Transpose<perm = [0, 1, 3, 2]>(present_key)
    products = MatMul(stacked, keys)
    scores = Mul(products, scale)
    masked = Add(scores, stacked_mask)
    weights = Softmax<axis = -1>(masked)
    mixed = MatMul(weights, present_value)
"""

# TensorRT rounds the square root of `Attention`'s scale to half precision, so it is given one with
# an exact root. A scale of 1 would make it lose the name that ties `present_key` to `past_key`.
_ONE_QUERY_A_HEAD = """
    single_shape = Constant<value_ints = [0, {queries}, 1, {width}]>()
    mask_shape = Constant<value_ints = [0, {masks}, 1, {capacity}]>()
    single = Reshape(query_spread, single_shape)
    two_scales = Add(scale, scale)
    four_scales = Add(two_scales, two_scales)
    scaled = Mul(single, four_scales)
    repeats = Constant<value_ints = [1, {repeats}, 1, 1]>()
    repeated = Expand(additive, repeats)
    single_mask = Reshape(repeated, mask_shape)
    mixed = Attention<scale = 0.25>(scaled, present_key, present_value, single_mask)
"""


def stacked(shape: AttentionShape, capacity: int, new: int | None) -> ModelProto:
    """Return attention for `new` tokens in each slot, or with None for any number in one slot.

    TensorRT fuses it into a kernel for many queries, and first copies the layer's cache into that
    kernel's layout.
    """
    masks = ", ".join(["additive"] * (shape.heads // shape.key_heads))
    model = _written(shape, capacity, new, _STACKED.format(masks=masks))
    model.graph.value_info.extend(
        helper.make_tensor_value_info(name, shape.element, None) for name in ("products", "mixed")
    )
    return model


def without_copy(shape: AttentionShape, capacity: int, new: int) -> ModelProto:
    """Return attention for a few tokens in each slot, each passed off as a head of its own.

    For one query a head, TensorRT has a kernel that reads the cache where it lies.
    """
    repeats = shape.heads if new > 1 else 1
    attention = _ONE_QUERY_A_HEAD.format(
        queries=shape.heads * new,
        masks=repeats * new,
        repeats=repeats,
        width=shape.width,
        capacity=capacity,
    )
    return _written(shape, capacity, new, attention)


def _written(shape: AttentionShape, capacity: int, new: int | None, attention: str) -> ModelProto:
    text = _GRAPH.format(
        type=TensorProto.DataType.Name(shape.element).lower(),
        element=shape.element,
        heads=shape.heads,
        key_heads=shape.key_heads,
        width=shape.width,
        scale=shape.scale,
        lowest=-32752.0 if shape.element == TensorProto.FLOAT16 else -1e38,  # the sum stays finite
        capacity=capacity,
        slots="slots" if new else 1,
        new=new or "new",
        spreading="".join(map(_SPREADING.format, ("query", "key", "value"))),
        attention=attention,
    )
    return onnx.parser.parse_model(text)
