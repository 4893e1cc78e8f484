"""The dimensions of a model that decide how much memory it needs on a GPU."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from overread_models.artifact import Artifact
from overread_models.families import family_named
from overread_models.families.qwen2_5_vl import MAX_PATCHES
from overread_models.runtime_config import CONTEXT, PRECISIONS

_LARGE_IMAGE = (4096, 4096)
_IDEFICS_TILES = 17


@dataclass(frozen=True, slots=True)
class Dimensions:
    """A model's dimensions, in one precision.

    Attributes:
        parameters: All its weights, with a head that is tied to the embedding counted once.
        width: The length of a token's embedding.
        heads: The query heads of a decoder layer.
        cached: The numbers in the KV cache for each token, over all layers.
        picture_tokens: The tokens of its largest picture.
        picture_scores: The bytes of attention scores that its vision tower holds at once.
        appends: Its graphs have format 1 or 2, which copy the cache to add to it.
    """

    parameters: int
    vocabulary: int
    width: int
    heads: int
    cached: int
    picture_tokens: int
    picture_scores: int
    is_tied: bool = False
    context: int = CONTEXT
    itemsize: int = 2
    appends: bool = False

    @classmethod
    def of_config(cls, config: Any, parameters: int, precision: str) -> Self:
        """Read them from transformers' config of a model that has a family."""
        text, tower, itemsize = (
            config.get_text_config(),
            config.vision_config,
            PRECISIONS[precision],
        )
        if merge := getattr(tower, "spatial_merge_size", None):
            tokens, scores = MAX_PATCHES // merge**2, MAX_PATCHES**2 * 4  # one head, in fp32
        else:
            patches = (tower.image_size // tower.patch_size) ** 2
            tokens = _tokens_of_tiles(config, patches)
            scores = tower.num_attention_heads * patches**2 * itemsize
        head = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
        return cls(
            parameters,
            text.vocab_size,
            text.hidden_size,
            text.num_attention_heads,
            2 * text.num_hidden_layers * text.num_key_value_heads * head,
            tokens,
            scores,
            bool(getattr(config, "tie_word_embeddings", False)),
            min(text.max_position_embeddings, CONTEXT),
            itemsize,
        )

    @classmethod
    def of_artifact(cls, artifact: Artifact) -> Self:
        """Read them from a converted model's graphs, of any format. It needs the `onnx` package."""
        config, paths = artifact.runtime_config, artifact.graphs()
        itemsize, patches = PRECISIONS[config.precision], config.max_patches or 0
        graphs = {name: _Graph(path) for name, path in paths.items()}
        vision, decoder = graphs["vision"], graphs["decoder-001"]
        caches = {
            name: shape
            for graph in graphs.values()
            for name, shape in graph.shapes.items()
            if name.startswith(("past_key_", "past_value_"))
        }
        head = caches["past_key_0"][-1]
        # Before they are grouped, the queries are the tensor of this form with the most heads.
        by_head = (s for s in decoder.shapes.values() if len(s) == 4 and (s[0], s[3]) == (1, head))
        if patches:
            tokens = patches // config.preprocessing["merge"] ** 2
        else:
            tile = vision.shapes["features"][0]
            text = family_named(config.family).image_text(_LARGE_IMAGE, config, lambda: tile)
            tokens = max(tile, text.count(config.image_placeholder))
        vocabulary, width = max(graphs["embed"].weights, key=math.prod)
        stored = sum((artifact.folder / name).stat().st_size for name in artifact.files)
        return cls(
            stored // itemsize,
            vocabulary,
            width,
            max(shape[1] for shape in by_head if isinstance(shape[1], int)),
            sum(shape[1] * shape[3] for shape in caches.values()),
            tokens,
            vision.largest_scores(patches),
            context=config.context,
            itemsize=itemsize,
            appends="copy" not in graphs,
        )


class _Graph:
    """The shapes in an ONNX graph. An axis is a length, or a name if it varies."""

    def __init__(self, path: Path) -> None:
        import onnx

        graph = onnx.load(path, load_external_data=False).graph
        types = {
            v.name: v.type.tensor_type for v in (*graph.value_info, *graph.input, *graph.output)
        }
        self.shapes: dict[str, list[Any]] = {
            name: [axis.dim_param or axis.dim_value for axis in each.shape.dim]
            for name, each in types.items()
        }
        self.weights = [tuple(tensor.dims) for tensor in graph.initializer]
        self._scores = {
            name: onnx.helper.tensor_dtype_to_np_dtype(types[name].elem_type).itemsize
            for name in (node.input[0] for node in graph.node if node.op_type == "Softmax")
        }

    def largest_scores(self, patches: int) -> int:
        """Return their bytes. Those of windows are small, and count as one window's."""

        def length(axis: int | str) -> int:
            return axis if isinstance(axis, int) else patches if axis == "patches" else 1

        sizes = (math.prod(map(length, self.shapes[n])) * size for n, size in self._scores.items())
        return int(max(sizes, default=0))


def _tokens_of_tiles(config: Any, patches: int) -> int:
    """Return the tokens of the largest picture, for a tower that takes squares of one size."""
    if grids := getattr(config, "image_grid_pinpoints", None):
        side = config.vision_config.patch_size
        return patches + int(max(high // side * (wide // side + 1) for high, wide in grids))
    if scale := getattr(config, "scale_factor", None):
        return int(_IDEFICS_TILES * patches // scale**2)
    return int(getattr(config, "mm_tokens_per_image", patches))


_SIGLIP, _QWEN = 16 * 4096**2 * 2, MAX_PATCHES**2 * 4

PUBLISHED = {
    "MedGemma 4B": Dimensions(4_300_000_000, 262_208, 2560, 8, 69_632, 256, _SIGLIP, True),
    "LLaVA-Med 7B": Dimensions(7_570_000_000, 32_000, 4096, 32, 65_536, 576, 16 * 576**2 * 2),
    "Lingshu 7B": Dimensions(8_290_000_000, 152_064, 3584, 28, 28_672, 2560, _QWEN),
    "MedGemma 27B": Dimensions(27_430_000_000, 262_208, 5376, 32, 253_952, 256, _SIGLIP, True),
    "Lingshu 32B": Dimensions(33_450_000_000, 152_064, 5120, 40, 131_072, 2560, _QWEN),
}
"""Some published models, in half precision, from the dimensions of their base models."""
