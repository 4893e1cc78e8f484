"""What a pass of generation costs, counted at the graphs, and that no speed-up changes a reply."""

import copy
import gc
import threading
import weakref
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image
from tokenizers import Tokenizer

from overread.core.cohort import ImageRef
from overread.core.messages import Generate, NextToken, Request, Turn
from overread_models.backends import NOWHERE, READ_ON_HOST
from overread_models.backends.failures import OutOfMemory
from overread_models.backends.ort import OrtGraph
from overread_models.decoding import buckets, image_cache, preparation
from overread_models.decoding.decode import Decoder
from overread_models.export import head, running
from overread_models.export.checkpoint import load_checkpoint
from overread_models.export.onnx_graphs import export
from overread_models.export.reference import Reference
from overread_models.export.stages import stages
from overread_models.families import family_named
from overread_models.weights import Weights

STUDIES = 44
FILMS = {
    ImageRef(str(n)): Image.fromarray(
        np.random.default_rng(n).integers(256, size=(32 + n % 3 * 16, 48, 3), dtype=np.uint8)
    )
    for n in range(STUDIES)
}


def ask(text, want, image):
    return Request((Turn("user", text),), want).with_image(image)


DRAFTS = [ask("Write the report.", Generate(65 + n % 7), ref) for n, ref in enumerate(FILMS)]


class Watched:
    """A graph that logs each run: its name, what it was given, and what reached the host."""

    def __init__(self, name, graph, log):
        self._name, self._graph, self._log = name, graph, log
        self.upload, self.allocate = graph.upload, graph.allocate

    def run(self, feeds, into=NOWHERE):
        outputs = self._graph.run(feeds, into)
        self._log.append(
            SimpleNamespace(
                name=self._name,
                shapes={name: t.shape for name, t in feeds.items() if isinstance(t, np.ndarray)},
                downloaded=sum(t.nbytes for name, t in outputs.items() if name in READ_ON_HOST),
                read=[t.ctypes.data for name, t in feeds.items() if name.startswith("past")],
                written=[t.ctypes.data for t in into.values()],
                returned=set(outputs),
                replies=int((feeds["mask"] == 0).any(axis=(1, 2, 3)).sum())
                if "mask" in feeds
                else 0,
            )
        )
        return outputs


def watched(artifact, **options):
    """Return a model whose replies run to their limits, and its log."""
    log, config = [], replace(artifact.runtime_config, stop_tokens=())
    graphs = {n: Watched(n, OrtGraph(path, "cpu"), log) for n, path in artifact.graphs().items()}
    tokenizer = Tokenizer.from_file(str(artifact.folder / "tokenizer.json"))
    return Decoder(config, tokenizer, graphs, **options), log


def is_generating(run):
    return run.name == "decoder-001" and run.shapes["spread"][1] <= 4


@pytest.fixture(scope="module", params=["gemma3", "qwen3_vl"])
def drafted(request, converted):
    """All the drafts in one call, in the shapes of a GPU."""
    artifact = converted(request.param)
    model, log = watched(artifact, on_gpu=True)
    replies = model.answer(DRAFTS, FILMS)
    return SimpleNamespace(layout=request.param, artifact=artifact, log=log, replies=replies)


def test_drafts_are_those_of_the_stock_model(drafted, published):
    checkpoint = load_checkpoint(Weights(published(drafted.layout)), "fp32")
    for n in (1, STUDIES - 1):  # the last takes over a slot, and is then moved
        with torch.inference_mode():
            stock = Reference(checkpoint).answer(DRAFTS[n], FILMS).reply
        assert stock.text
        assert drafted.replies[n].text.startswith(stock.text)
    alone, _ = watched(drafted.artifact)
    assert [alone.answer([each], FILMS)[0] for each in DRAFTS[::4]] == drafted.replies[::4]


def test_every_pass_writes_into_the_one_cache_that_it_reads(drafted):
    passes = list(filter(is_generating, drafted.log))
    assert len({tuple(run.read) for run in passes}) == 1
    assert all(run.written == run.read and run.returned == {"next_hidden"} for run in passes)
    copies = sum(run.name == "copy" for run in drafted.log)
    assert STUDIES <= copies <= STUDIES + 12  # each prompt, and those that close gaps at the end


def test_onnx_runtime_multiplies_by_the_cache_where_it_lies(drafted, tmp_path):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    options.optimized_model_filepath = str(tmp_path / "run.onnx")
    onnxruntime.InferenceSession(drafted.artifact.graphs()["decoder-001"], options)
    nodes = onnx.load(tmp_path / "run.onnx", load_external_data=False).graph.node

    def readers(prefix):
        return {n.op_type for n in nodes if any(name.startswith(prefix) for name in n.input)}

    assert readers("past_") - {"Shape"} == {"TensorScatter"}
    assert readers("present_") - {"Shape"} == {"MatMul", "FusedMatMul"}


def test_a_reply_attends_over_its_own_slot_however_many_there_are(drafted):
    alone, log = watched(drafted.artifact, on_gpu=True)
    alone.answer(DRAFTS[:1], FILMS)
    widths = {run.shapes["mask"][3] for run in filter(is_generating, [*log, *drafted.log])}
    assert widths == {512}  # all of the drafts together have over 3,000 tokens


def test_a_pass_waits_once_for_under_a_kilobyte_a_reply(drafted):
    for place, run in enumerate(drafted.log):
        if is_generating(run):
            embed, _, summary = drafted.log[place - 1 : place + 2]
            assert (embed.name, summary.name) == ("embed", "head")
            assert (embed.downloaded, run.downloaded) == (0, 0)
            assert 0 < summary.downloaded < 1000 * run.replies
            assert embed.shapes["features"][0] == 1


def test_shapes_come_from_a_few_buckets_within_the_profile(drafted):
    passes = filter(is_generating, drafted.log)
    shapes = {(*run.shapes["spread"], *run.shapes["collect"]) for run in passes}
    assert shapes <= {(32, 1, 32), (16, 1, 16), (8, 4, 32), (4, 4, 16), (2, 4, 8), (1, 4, 4)}
    decoders = (run for run in drafted.log if run.name == "decoder-001")
    prompts = {run.shapes["mask"] for run in decoders if not is_generating(run)}
    assert prompts <= {(1, 1, rows, 512) for rows in (32, 64, 128)}
    profile = buckets.profile(drafted.artifact.runtime_config)
    for path in drafted.artifact.graphs().values():
        for feed in onnx.load(path).graph.input if path.stem != "vision" else ():
            assert {axis.dim_param for axis in feed.type.tensor_type.shape.dim} <= {"", *profile}


def test_32_drafts_advance_together_and_a_finished_one_is_replaced_at_once(drafted):
    last_image = max(n for n, run in enumerate(drafted.log) if run.name == "vision")
    busy = [run.replies for run in drafted.log[:last_image] if is_generating(run)]
    assert len(busy) > 60
    assert set(busy) == {32}
    before = next(n for n, run in enumerate(drafted.log) if is_generating(run))
    assert sum(run.name == "vision" for run in drafted.log[:before]) == 32 + 1


@pytest.fixture
def small(converted):
    return watched(converted("qwen3_vl"))


def test_the_next_images_are_prepared_on_other_threads_meanwhile(small, monkeypatch):
    (model, _), family = small, type(family_named("qwen3_vl"))
    encode, run, threads = family.encode_image, model.network.run, []
    prepared = threading.Semaphore(0)

    def noted(self, image, config, vision):
        threads.append(threading.current_thread())
        return encode(self, image, config, lambda **feeds: prepared.release() or vision(**feeds))

    def first_pass(*arguments):
        monkeypatch.setattr(model.network, "run", run)
        assert all(prepared.acquire(timeout=60) for _ in range(1 + preparation.AHEAD))
        assert (len(threads), model.network.work["vision_passes"]) == (1 + preparation.AHEAD, 1)
        return run(*arguments)

    monkeypatch.setattr(family, "encode_image", noted)
    monkeypatch.setattr(model.network, "run", first_pass)
    stream = model.stream([ask("Is it?", Generate(1), ref) for ref in FILMS], FILMS)
    next(stream)
    stream.close()
    for thread in threads:
        thread.join(60)  # it would raise for this thread
        assert not thread.is_alive()


def test_a_long_call_holds_the_features_of_few_studies(small, monkeypatch):
    (model, _), put, features = small, image_cache.ImageCache.put, []

    def noted(self, key, found):
        features.append(weakref.ref(found.features))
        return put(self, key, found)

    monkeypatch.setattr(image_cache, "MAX_BYTES", 0)
    monkeypatch.setattr(image_cache, "SETS_KEPT", 1)
    monkeypatch.setattr(image_cache.ImageCache, "put", noted)
    gc.disable()
    try:
        stream = model.stream([ask("Is it?", Generate(3), ref) for ref in FILMS], FILMS)
        held = [sum(each() is not None for each in features) for _ in stream]
    finally:
        gc.enable()
    assert len(features) == len(held) == STUDIES
    assert max(held) <= 4


@pytest.mark.parametrize(
    "options",
    [{}, {"on_gpu": True}, {"on_gpu": True, "capacities": (640,), "most_new": 1}],
    ids=["cpu", "gpu", "fixed"],
)
def test_no_sharing_or_growth_of_slots_changes_a_reply(converted, options):
    """Short replies share slots and outrun their room, and a longer prompt comes meanwhile."""
    first, second, *_ = FILMS
    asked = [
        *(ask(f"Is it {n}?", Generate(30 + n), first) for n in range(18)),
        ask("Is it 1?", NextToken(("yes", "no")), first),
        ask("Write the report.", Generate(70), first),
        ask("Is it so? " * 40, Generate(12), second),
    ]
    model, log = watched(converted("gemma3"), **options)
    for reply, alone in zip(
        model.answer(asked, FILMS), replies_alone(converted, *asked), strict=True
    ):
        assert reply.text == alone.text
        assert reply.scores == pytest.approx(alone.scores, abs=1e-4)
    widths = {run.shapes["mask"][3] for run in log if "mask" in run.shapes}
    assert widths == {640} if "capacities" in options else len(widths) > 1
    assert model.halved_batches == 0


@cache
def replies_alone(converted, *asked):
    model, _ = watched(converted("gemma3"), most_new=1)
    return [model.answer([each], FILMS)[0] for each in asked]


def test_past_its_memory_the_cache_has_fewer_slots(small, monkeypatch):
    model, log = small
    expected = model.answer(DRAFTS[:6], FILMS)
    widest = max(run.shapes["mask"][3] for run in filter(is_generating, log))
    column = buckets.CPU_CACHE_BYTES // model.network.most_columns()
    monkeypatch.setattr(buckets, "CPU_CACHE_BYTES", 2 * widest * column)
    model.forget()
    log.clear()
    assert model.answer(DRAFTS[:6], FILMS) == expected
    assert max(run.shapes["mask"][0] for run in log if "mask" in run.shapes) == 2


def test_a_gpu_keeps_its_cache_for_the_next_call_unless_that_costs_slots(converted, monkeypatch):
    model, log = watched(converted("qwen3_vl"), on_gpu=True)
    column = buckets.CACHE_BYTES // model.network.most_columns()
    monkeypatch.setattr(buckets, "CACHE_BYTES", 4 * 512 * column)
    monkeypatch.setattr(model.speculator, "propose", lambda *_: [])

    def cache_of(*budgets):
        asked = [ask("Is it?", Generate(n), ref) for n, ref in zip(budgets, FILMS, strict=False)]
        next(model.stream(asked, FILMS))
        slots, _, _, capacity = next(filter(is_generating, reversed(log))).shapes["mask"]
        return slots, capacity

    assert [cache_of(800, 3), cache_of(3, 3), cache_of(3, 3, 3, 3)] == [
        (2, 1024),
        (2, 1024),
        (4, 512),
    ]


def test_a_cache_that_does_not_fit_halves_the_batch_and_is_counted(small, monkeypatch):
    (model, _), asked = small, [ask("Is it?", Generate(3), ref) for ref in list(FILMS)[:8]]
    expected, allocate = model.answer(asked, FILMS), model.network.allocate

    def cramped(slots, columns):
        if slots > 2:
            raise OutOfMemory("The test", on_gpu=False)
        return allocate(slots, columns)

    model.forget()
    monkeypatch.setattr(model.network, "allocate", cramped)
    assert model.answer(asked, FILMS) == expected
    assert model.halved_batches == 3  # eight, and then four twice


def test_an_image_that_does_not_fit_beside_the_caches_is_tried_without_them(small, monkeypatch):
    (model, _), asked = small, [ask("Is it?", Generate(3), ref) for ref in list(FILMS)[:4]]
    expected, run = model.answer(asked, FILMS), OrtGraph.run

    def cramped(graph, feeds, into):
        if "pixels" in feeds and model.generator._cache.slots:
            raise OutOfMemory("The test", on_gpu=False)
        return run(graph, feeds, into)

    model.forget()
    monkeypatch.setattr(OrtGraph, "run", cramped)
    assert model.answer(asked, FILMS) == expected


def test_a_request_that_does_not_fit_beside_an_earlier_ones_cache_is_tried_without_it(
    small, monkeypatch
):
    (model, _), (first, second, *_) = small, FILMS
    closed = [ask("Is it?", NextToken(("yes", "no")), second)]
    expected, run = model.answer(closed, FILMS), OrtGraph.run

    def cramped(graph, feeds, into):
        if "mask" in feeds and model.generator._cache.slots:
            raise OutOfMemory("The test", on_gpu=False)
        return run(graph, feeds, into)

    model.forget()
    model.answer([ask("Is it?", Generate(3), first)], FILMS)
    monkeypatch.setattr(OrtGraph, "run", cramped)
    assert model.answer(closed, FILMS) == expected
    assert model.halved_batches == 0


@pytest.mark.parametrize("failing", ["mask", "pixels"])
def test_the_tensors_of_a_failed_pass_are_freed_before_it_is_tried_again(
    small, monkeypatch, failing
):
    (model, _), run, scratch, held = small, OrtGraph.run, [], []

    def failing_once(graph, feeds, into):
        if failing in feeds and not scratch:
            scratch.append(weakref.ref(tensor := np.zeros(1)))  # noqa: F841
            failure = OutOfMemory("The test", on_gpu=False)
            raise failure  # a cycle, as Python 3.12 makes of any error from a context manager
        held.extend(each() is not None for each in scratch)
        return run(graph, feeds, into)

    monkeypatch.setattr(OrtGraph, "run", failing_once)
    gc.disable()
    try:
        replies = model.answer([ask("Is it?", Generate(2), ref) for ref in list(FILMS)[:2]], FILMS)
    finally:
        gc.enable()
    assert not any(reply.failed for reply in replies)
    assert set(held) == {False}


def test_torch_updates_its_cache_in_place(published):
    model = running.decoder(load_checkpoint(Weights(published("gemma3")), "fp32"))
    with torch.profiler.profile(record_shapes=True) as profile:
        model.answer([ask("Is it?", Generate(4), ref) for ref in list(FILMS)[:3]], FILMS)
    shape = list(next(iter(model.generator._cache.tensors.values())).shape)
    on_the_cache = {event.name for event in profile.events() if shape in event.input_shapes}
    assert "aten::scatter_" in on_the_cache
    assert not on_the_cache & {"aten::cat", "aten::clone", "aten::copy_", "aten::index_select"}


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_the_heads_logits_are_not_rounded(published, precision, tmp_path, monkeypatch):
    monkeypatch.setattr(head, "BLOCK_ROWS", 100)
    checkpoint = load_checkpoint(Weights(published("llava")), precision)
    model, stage = checkpoint.model, stages(checkpoint)["head"]
    weights = model.get_output_embeddings().weight
    hidden = torch.randn(1, 5, weights.shape[1], generator=torch.Generator().manual_seed(0))
    feeds = {"hidden": hidden, "logit_index": torch.arange(5)}
    feeds["options"] = torch.arange(len(weights)).repeat(5, 1)
    rows = model.get_decoder().norm(hidden[0].to(model.dtype))
    exact = (rows.double() @ weights.double().T).log_softmax(dim=1)
    summary = stage.module()(*feeds.values())[0]
    assert (summary[:, 2:] - exact).abs().max() < 1e-5  # rounded logits are off by 1e-3 or more
    assert summary[:, 0].tolist() == exact.argmax(dim=1).tolist()

    monkeypatch.setattr(head, "_multiplies_into_fp32", lambda weights: weights.is_meta)
    shapes = (tensor.to("meta") for tensor in feeds.values())
    without_values = copy.deepcopy(model).to("meta")  # it takes the way of a GPU
    [as_on_a_gpu] = head.Head(without_values)(without_values, *shapes)
    assert (as_on_a_gpu.dtype, as_on_a_gpu.shape) == (torch.float32, summary.shape)

    export(stage, tmp_path / "head.onnx")
    graph = onnx.shape_inference.infer_shapes(onnx.load(tmp_path / "head.onnx")).graph
    types = {value.name: value.type.tensor_type.elem_type for value in graph.value_info}
    products = [node for node in graph.node if node.op_type in ("MatMul", "Gemm")]
    assert len(products) == -(-len(weights) // 100)
    assert {types[node.output[0]] for node in products} == {onnx.TensorProto.FLOAT}
