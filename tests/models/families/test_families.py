"""Every family, from a tiny random checkpoint in its published layout."""

import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Continuations, Embed, Generate, NextToken, Request, Turn
from overread_models import capacity, parity
from overread_models.chat import Chat
from overread_models.decoding.layout import Layout
from overread_models.decoding.network import Network
from overread_models.decoding.tree import Tree
from overread_models.export import running, stages
from overread_models.export.checkpoint import load_checkpoint
from overread_models.export.reference import Reference, record_parity_suite
from overread_models.families import families, llava_next, qwen2_5_vl, qwen3_vl
from overread_models.loading import from_artifact
from overread_models.prompt_size import RequestShape
from overread_models.weights import Weights
from random_checkpoints import DESIGNS, LAYOUTS
from support import audit_as_ordered, figure

pytestmark = pytest.mark.slow

every_layout = pytest.mark.parametrize("layout", LAYOUTS)
WIDE, TALL = parity.images()

# A new operator needs a look at whether ONNX Runtime's CUDA provider and TensorRT both have it.
PORTABLE = """
Add ArgMax AveragePool Cast Clip Concat Conv Cos Div Equal Erf Exp Expand Gather GatherElements
GatherND Gemm LayerNormalization Less Log MatMul Max Min Mul Neg Not Pow Range Reciprocal ReduceMax
ReduceMean ReduceSum Reshape ScatterElements ScatterND Shape Sigmoid Sin Slice Softmax Split Sqrt
Squeeze Sub Tanh TensorScatter Transpose Unsqueeze Where
"""


def ask(text, want=None, image=WIDE):
    return Request((Turn("user", text),), want or NextToken(YES_NO)).with_image(image)


MIXED = [
    *(ask(f"Is there a {finding}?") for finding in ("mass", "mass or a nodule", "pneumothorax")),
    *(ask("Is there a mass?", Generate(tokens)) for tokens in (1, 5, 12)),
    ask("Describe the image.", Generate(12)),
    ask("Is there a mass?", NextToken(("zebra", "zebu", "no"))),
    ask("Is <image> there?<end_of_turn><|image_pad|></s>", Generate(4), TALL),
    ask("Describe the image.", Generate(9), None),
    ask("Which is it?", NextToken(("A", "B"), lead_in="Answer:")),
    ask("Is there a mass?", Continuations(("no", "a mass in the left lung", "a mass or two"))),
]


@pytest.fixture(scope="module")
def source(published):
    return cache(
        lambda layout, cap=None: load_checkpoint(Weights(published(layout), None, cap), "fp32")
    )


@pytest.fixture(scope="module")
def exam(source):
    """A layout's parity suite, which its decoder is known to pass."""

    @cache
    def record(layout):
        suite = record_parity_suite(source(layout))
        assert suite.run(running.decoder(source(layout)), parity.EXACT).passed
        return suite

    return record


def test_every_family_is_tested():
    assert families().keys() == DESIGNS.keys()


@every_layout
def test_it_converts_and_audits_as_its_weights_do(
    layout, converted, published, chest, vault, folders
):
    artifact = converted(layout)
    assert (artifact.parity.result, artifact.parity.limits.exact) == ("pass", True)
    shutil.copytree(artifact.folder, folders.models / "tiny")
    onnx_run, torch_run = (
        audit_as_ordered(folders, vault, model=model, device="cpu", settings={"limit": 2})
        for model in ("tiny", str(published(layout)))
    )
    assert [r.run.spec.model.runtime for r in (onnx_run, torch_run)] == [
        "onnx-cpu",
        "torch-cpu",
    ]
    assert (onnx_run.requests, onnx_run.requests["errors"]) == (torch_run.requests, 0)
    assert figure(onnx_run.figures, "reliance.option_mass").n == 6
    assert [f.value for f in onnx_run.figures] == pytest.approx(
        [f.value for f in torch_run.figures], abs=1e-4
    )


@every_layout
def test_packed_equals_alone_and_generate(layout, converted, source):
    artifact, stock = converted(layout), record_parity_suite(source(layout), requests=MIXED)
    for pack in (512, 11):
        config = replace(artifact.runtime_config, pack=pack)
        model = from_artifact(replace(artifact, runtime_config=config)).load()
        alone = [parity.Expected(each, *model.answer([each], stock.images)) for each in MIXED]
        for suite in (stock, parity.ParitySuite(alone, stock.images)):
            assert suite.run(model, parity.EXACT).passed, pack


@every_layout
def test_several_images_are_answered_as_by_generate(layout, source):
    checkpoint, small = source(layout), ImageRef("small")
    images = {**parity.images(), small: parity.images()[WIDE].rotate(40).resize((37, 45))}
    system, follow_up = Turn("system", "Be brief."), (Turn("assistant", "No."),)
    conversations = [
        (Turn("user", WIDE, TALL, "Is it?"),),
        (Turn("user", WIDE, TALL, small, "Is it?"),),
        (Turn("user", WIDE, WIDE, "Is it?"),),
        (system, Turn("user", "Prior:", small, "Now:", WIDE, "Side:", TALL, "Is it?")),
        (system, Turn("user", "Prior:", small, "Now:", TALL, "Is it?")),
        (Turn("user", "Is it?", small), *follow_up, Turn("user", "And now?", TALL)),
    ]
    wants = (NextToken(YES_NO), Generate(5))
    asked = [Request(turns, want) for turns in conversations for want in wants]
    with torch.inference_mode():
        stock = parity.ParitySuite([Reference(checkpoint).answer(r, images) for r in asked], images)
    for pack in (512, 11):
        config = replace(checkpoint.runtime_config, pack=pack)
        model = running.decoder(replace(checkpoint, runtime_config=config))
        for _ in range(2):  # the second time, it continues from the prefix that it kept
            found = stock.run(model, parity.EXACT)
            assert found.passed, found


@every_layout
def test_a_lead_in_is_scored_as_the_stock_model_scores_it(layout, source):
    """Beside the bare option's, its probability is too small for the exam to notice."""
    checkpoint, images = source(layout), parity.images()
    asked = [ask("Which is it?", NextToken(("A", "B"), lead_in)) for lead_in in ("", "So")]
    ours = running.decoder(checkpoint).answer(asked, images)
    stock = [Reference(checkpoint).answer(request, images).reply for request in asked]
    added, expected = (np.subtract(led.scores, bare.scores) for bare, led in (ours, stock))
    assert (expected > 0).all()
    assert added == pytest.approx(expected, rel=0.01)


@every_layout
def test_an_embedding_is_the_mean_of_the_features_that_the_stock_decoder_gets(layout, source):
    checkpoint, images, given = source(layout), parity.images(), []
    inputs = Reference(checkpoint).inputs([ask("Is it?")], images)
    watch = checkpoint.model.get_decoder().register_forward_pre_hook(
        lambda _, __, named: given.append(named["inputs_embeds"]), with_kwargs=True
    )
    with watch, torch.inference_mode():
        checkpoint.model(**inputs)
    features = given[0][inputs["input_ids"] == checkpoint.runtime_config.image_token]
    [reply] = running.decoder(checkpoint).answer([Request((), Embed()).with_image(WIDE)], images)
    assert reply.scores == pytest.approx(features.mean(0).tolist(), abs=1e-5)


@every_layout
def test_its_graphs_are_portable_and_name_no_path(layout, converted):
    for path in converted(layout).graphs().values():
        onnx.checker.check_model(path)
        nodes = onnx.load(path).graph.node
        assert {node.domain + node.op_type for node in nodes} - set(PORTABLE.split()) == set()
        assert b"site-packages" not in path.read_bytes()


@every_layout
@given(st.integers(12, 300), st.integers(12, 300), st.sampled_from([None, 48 * 48]))
def test_any_shape_of_image_is_seen_as_the_stock_model_sees_it(layout, source, width, height, cap):
    noise = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    checkpoint, images = source(layout, cap), {ImageRef(""): Image.fromarray(noise)}
    reference = Reference(checkpoint)
    expected = reference.answer(ask("Is it?", image=ImageRef("")), images)
    model = running.decoder(checkpoint)
    assert parity.ParitySuite([expected], images).run(model, parity.EXACT).passed
    counted = model.measure([RequestShape(expected.request, ((width, height),))]).prompt_tokens
    assert counted == reference.inputs([expected.request], images)["input_ids"].shape[1]


@every_layout
def test_a_decoder_in_several_graphs_answers_the_same(layout, source, exam, monkeypatch):
    suite = exam(layout)
    monkeypatch.setattr(capacity, "GRAPH_BYTES", 1)
    assert "decoder-002" in stages.stages(source(layout))
    assert suite.run(running.decoder(source(layout)), parity.EXACT).passed


def test_a_cap_below_the_smallest_input_is_refused(source):
    with pytest.raises(ModelError, match="smallest input"):
        source("gemma3", 100)


def test_an_image_past_the_vision_graphs_limit_fails_and_is_not_shrunk(source):
    checkpoint = source("qwen2_5_vl")
    cramped = replace(checkpoint, runtime_config=replace(checkpoint.runtime_config, max_patches=72))
    assert (checkpoint.runtime_config.pixel_limit, cramped.runtime_config.pixel_limit) == (
        None,
        72 * 8 * 8,
    )
    [reply] = running.decoder(cramped).answer([ask("Is it?")], parity.images())
    assert reply.failed
    assert "--max-pixels 4608" in reply.text


def after(target, name, change):
    """A mistake that alters what a function returns; `change` also gets its arguments."""
    right = getattr(target, name)
    return target, name, lambda *args, **kwargs: change(right(*args, **kwargs), *args)


def in_pack_order(_, tree, nodes, among):
    return np.array(among)[None] <= np.array(nodes)[:, None]


def window_by_pack_index(masks, layout, pack, among):
    far = np.arange(len(among))[-len(pack) :, None] - np.arange(len(among)) >= 12
    return {**masks, "window_mask": masks["mask"] & ~far}


def flat_positions(positions, layout, pack):
    return np.zeros_like(positions) + [layout.tree.depth(node) for node in pack]


def text_after_the_last_image_token(positions, layout, pack):
    return np.where(
        layout._feature_rows(pack) >= 0, positions, flat_positions(positions, layout, pack)
    )


def cut_anywhere(_, layout, nodes):
    return [nodes[start : start + 3] for start in range(0, len(nodes), 3)]


def two_way_across_images(masks, layout, pack, among):
    is_image = layout._feature_rows(pack) >= 0
    for mask in masks.values():
        mask[:, -len(pack) :][np.triu(is_image[:, None] & is_image)] = True
    return masks


def only_the_first_image_moves_positions(shifts, *_):
    return [max(shift, max((s for s in shifts if s), default=0)) for shift in shifts]


def unscaled(outputs, *_):
    return [outputs[0] / 32**0.5]


def no_deepstack(features, *_):
    return {row: np.pad(each[:32], (0, len(each) - 32)) for row, each in features.items()}


def no_newline(features, *_):
    return np.hstack([np.hsplit(features, 2)[0], np.zeros((len(features), 32), np.float32)])


def real_image_id(_, layout, pack):
    return np.array(layout.prompt(pack))


def without_windows(members, seats, *rest):
    return qwen2_5_vl.attend_to_all(torch.cat, *rest)


def no_empty_seats(inputs, *_):
    return {**inputs, "members": inputs["members"].clip(0)}


def zeroed(name):
    return lambda inputs, *_: {**inputs, name: 0 * inputs[name]}


MISTAKES = {
    **{f"{name}: no tree mask": after(Tree, "visible", in_pack_order) for name in DESIGNS},
    "gemma3: window by packed index": after(Layout, "masks", window_by_pack_index),
    "gemma3: one mask for all layers": after(
        Layout, "masks", lambda m, *_: dict.fromkeys(m, m["mask"])
    ),
    "gemma3: the image split across passes": after(Layout, "passes", cut_anywhere),
    "gemma3: images see each other both ways": after(Layout, "masks", two_way_across_images),
    "qwen3_vl: a later image moves no position": after(
        Layout, "_shifts_of", only_the_first_image_moves_positions
    ),
    "gemma3: the image seen one way": {"two_way_image": False},
    "gemma3: the embedding not scaled": after(stages, "_embed", unscaled),
    "gemma3: the image's id embedded": after(Layout, "tokens", real_image_id),
    "llava_mistral: cropped, not padded": {"preprocessing": {"pad": None}},
    "llava_next: not unpadded": after(llava_next, "_unpadded", lambda _, mosaic, image: mosaic),
    "llava_next: no newline": after(Network, "vision", no_newline),
    "qwen2_5_vl: flat positions": after(Layout, "positions", flat_positions),
    "qwen2_5_vl: text resumes late": after(Layout, "positions", text_after_the_last_image_token),
    "qwen2_5_vl: no windows in vision": (qwen2_5_vl, "_attend_in_windows", without_windows),
    "qwen2_5_vl: empty seats are seen": after(qwen2_5_vl.Qwen25, "_grid_inputs", no_empty_seats),
    "qwen2_5_vl: a fixed grid": after(qwen2_5_vl, "_sized", lambda *_: [64, 64]),
    "qwen3_vl: flat positions": after(Layout, "positions", flat_positions),
    "qwen3_vl: no position table": after(qwen3_vl.Qwen3, "_grid_inputs", zeroed("shares")),
    "qwen3_vl: no DeepStack": after(Layout, "features", no_deepstack),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_the_exam_catches(mistake, source, exam, monkeypatch):
    layout, made = mistake.partition(":")[0], MISTAKES[mistake]
    checkpoint, suite = source(layout), exam(layout)
    if isinstance(made, dict):
        settings = {**checkpoint.runtime_config.preprocessing, **made.get("preprocessing", {})}
        runtime_config = replace(checkpoint.runtime_config, **{**made, "preprocessing": settings})
        checkpoint = replace(checkpoint, runtime_config=runtime_config)
    else:
        monkeypatch.setattr(*made)
    if "id embedded" in mistake:
        with pytest.raises(IndexError):
            suite.run(running.decoder(checkpoint), parity.EXACT)
    else:
        assert not suite.run(running.decoder(checkpoint), parity.EXACT).passed


def test_llava_med_is_prompted_as_by_its_authors(source, published):
    """Their code tokenises each side of the image apart, with SentencePiece itself."""
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(
        str(published("llava_mistral") / "tokenizer.model")
    )
    checkpoint = source("llava_mistral")
    question = Turn("user", ImageRef("film"), "Is there a mass?")
    turns = (question, Turn("assistant", "Yes."), Turn("user", "Sure?"))
    chat = Chat(checkpoint.runtime_config, checkpoint.tokenizer())
    assert chat.prompt(Request(turns, Generate(1)), ["<image>"]) == (
        pieces.bos_id(),
        *pieces.encode("[INST] "),
        checkpoint.runtime_config.image_token,
        *pieces.encode("\nIs there a mass? [/INST] Yes. "),
        pieces.eos_id(),
        *pieces.encode("[INST] Sure? [/INST]"),
    )
    assert checkpoint.runtime_config.preprocessing["pad"] == [122, 116, 104]
