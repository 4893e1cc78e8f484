"""Reads real TensorRT-RTX engines, which hold their kernels' source and memory plan as text.

The models have their real widths, heads and image sizes. They have one layer, a narrow MLP and a
small vocabulary, except where a test is about that size. No engine is run.
"""

import re
from dataclasses import dataclass

import onnx
import pytest

import random_checkpoints
from overread_models import capacity, engines
from overread_models.backends import trt_builder, trt_graphs
from overread_models.backends.cuda import IDLE_BYTES
from overread_models.dimensions import PUBLISHED
from overread_models.export.checkpoint import assemble
from overread_models.export.onnx_graphs import export
from overread_models.export.published import DTYPES
from overread_models.export.stages import stages
from overread_models.families import family_named

trt = pytest.importorskip("tensorrt_rtx")

pytestmark = pytest.mark.slow

MODELS = {"gemma3": "bf16", "qwen2_5_vl": "bf16", "llava": "fp16"}
FP32_SUMS = {"Ampere_hmma_fp32_traits", "Ampere_hmma_bf16_traits"}  # bf16 has no other kind
NAMES = {"gemma3": "MedGemma 4B", "qwen2_5_vl": "Lingshu 7B", "llava": "LLaVA-Med 7B"}


def promised_scratch(family):
    """Return what `doctor` allows for usual requests, less the blocks that may lie idle."""
    model = PUBLISHED[NAMES[family]]
    return capacity.on_gpu(model, "tensorrt", capacity.usual_tokens(model)).scratch - IDLE_BYTES


@dataclass
class Plan:
    text: str

    def find(self, pattern):
        return re.findall(pattern, self.text)

    @property
    def attention_kernels(self):
        return self.find(r"function=\{ name=_(gem[mv])_mha")

    @property
    def attention_sums(self):
        return set(self.find(r"fmha::(\w+_traits),"))

    @property
    def product_sums(self):
        """0 leaves the choice to TensorRT, and 2 is fp32."""
        return set(self.find(r"accumulation_type=(\d)"))

    @property
    def scratch(self):
        """The bytes that the largest shapes need. Later headers are of alternatives within it."""
        header = self.text.split("header {\n")[1]
        return sum(map(int, re.findall(r"size=(\d+) [^}]*type=user place=accelerator", header)))


@pytest.fixture(scope="module")
def build():
    logger = trt.Logger(trt.Logger.ERROR)
    builder = trt.Builder(logger)

    def plans(job, **changes):
        return {
            source.name: Plan(
                bytes(trt_builder.build(builder, trt, source, for_this_gpu=False)).decode("latin1")
            )
            for source in trt_builder.sources(**job | changes)
        }

    return plans


def exported(family, config, processor, names, folder):
    """Export these graphs, and return the jobs that would build them."""
    model = random_checkpoints.random_model(config, processor, DTYPES[MODELS[family]])
    checkpoint = assemble(family_named(family), model, processor, MODELS[family])
    every = stages(checkpoint)
    for name in names:
        export(every[name], folder / f"{name}.onnx")
    graphs = {name: folder / f"{name}.onnx" for name in every}
    return engines.build_jobs(graphs, checkpoint.runtime_config)


def one_layer(family):
    config, processor = random_checkpoints.DESIGNS[family](real_size=True)
    text, tower = config.text_config, config.vision_config
    text.num_hidden_layers, text.intermediate_size, text.vocab_size = 1, 64, 512
    if hasattr(text, "layer_types"):
        text.layer_types = text.layer_types[:1]
    if family == "qwen2_5_vl":
        tower.depth, tower.fullatt_block_indexes = 2, [1]  # windows, then the whole image
    else:
        tower.num_hidden_layers = 2 if family == "llava" else 1  # LLaVA drops the last
    return config, processor


@pytest.mark.parametrize("family", MODELS)
def test_attention_is_fused_sums_in_fp32_and_leaves_the_cache_in_place(
    family, build, tmp_path, monkeypatch
):
    jobs = exported(family, *one_layer(family), ("vision", "decoder-001"), tmp_path)
    longest, usual = jobs["attention"]["capacities"][-1], trt_builder.LONGEST_WITHOUT_COPY
    attention = build(jobs["attention"], capacities=[512, usual, longest])
    vision, pieces = build(jobs["vision.onnx"])["vision"], build(jobs["decoder-001.onnx"])

    graph = onnx.load(tmp_path / "vision.onnx", load_external_data=False).graph
    softmaxes = sum(node.op_type == "Softmax" for node in graph.node)
    assert vision.attention_kernels == ["gemm"] * softmaxes != []
    assert vision.attention_sums <= FP32_SUMS
    for name, plans in {"vision": [vision], "decoder-001": pieces.values()}.items():
        assert {kind for plan in plans for kind in plan.product_sums} == {"2"}
        weights = (tmp_path / f"{name}.onnx.data").stat().st_size
        assert weights < sum(len(plan.text) for plan in plans) < weights * 1.1  # half, and once
    assert all(plan.find("stream_capturable=1") for plan in pieces.values())

    [shape] = trt_graphs.attention_shapes(trt_graphs.read(tmp_path / "decoder-001.onnx"))
    for name, plan in attention.items():
        _, columns, new = name.split("-")
        assert not plan.product_sums  # no product is left outside the fused kernel
        # The plan has one buffer for a cache before its update and after it.
        [inputs] = plan.find(r"\n  inputs=\{(.*)\}")
        assert ("present_key" in inputs, "present_value" in inputs) == (True, True)
        assert "past_" not in inputs
        if new == "prompt" or int(columns) > usual:
            assert plan.attention_kernels == ["gemm"]
            assert set() < plan.attention_sums <= FP32_SUMS
            continue
        assert plan.attention_kernels == ["gemv"]
        assert plan.find(r'name=_gemv_mha\S+ \S+ args=\{ "present_key\S*" "present_value')
        assert set(plan.find(r"FMAReduce<.*>, (\w+), \d+>::fma")) == {"__myln_float"}
        assert set(plan.find(r"FMA<.*>, (\w+), \d+>::fma")) == {"__myln_float"}
        assert max(map(int, plan.find(r"name=_gemv_mha.*? shmem=(\d+)"))) <= 64 * 1024
        one_layers_keys = 32 * shape.key_heads * int(columns) * shape.width * 2
        assert plan.scratch < one_layers_keys / 2

    # Generation past that capacity is planned for 32 slots, which no cache so long has.
    in_turn = [plan for name, plan in attention.items() if not re.search(rf"{longest}-\d", name)]
    held = max(plan.scratch for plan in pieces.values())
    assert 0 < held + max(plan.scratch for plan in (vision, *in_turn)) < promised_scratch(family)

    if MODELS[family] == "fp16":
        monkeypatch.setattr(trt_graphs, "accumulating_in_fp32", lambda model: model)
        uncast = build(jobs["attention"], capacities=[512]) | build(jobs["vision.onnx"])
        for name in ("attention-512-prompt", "vision"):
            assert uncast[name].attention_sums == {"Ampere_hmma_fp16_traits"}
        assert uncast["vision"].product_sums == {"0"}


def test_the_head_of_the_largest_vocabulary_keeps_to_its_scratch(build, tmp_path):
    config, processor = random_checkpoints.gemma3()
    config.text_config.vocab_size = 262_208
    jobs = exported("gemma3", config, processor, ("head",), tmp_path)
    logits = 512 * 262_208 * 4
    assert logits <= build(jobs["head.onnx"])["head"].scratch < promised_scratch("gemma3")
