"""Building engines, and running them on a pretend GPU. `test_real_engines` reads real ones."""

import gc
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from overread.core.errors import ModelError, ParityError
from overread.core.messages import Generate, NextToken, Request, Turn
from overread.core.model_info import Gpu
from overread.core.progress import unwatched
from overread.core.provenance import ParityPending
from overread.services.doctor import examine
from overread_models import engines, gpu, parity
from overread_models.artifact import open_artifact
from overread_models.backends import cuda
from overread_models.backends.failures import MissingLibrary
from overread_models.loading import from_artifact
from random_checkpoints import LAYOUTS
from support import audit_as_ordered

pytest.importorskip("tensorrt_rtx")
import pretend_gpu

pytestmark = pytest.mark.slow

CARD = Gpu("Pretend RTX", "00" * 16, "8.9", 24 * 10**9, "13.0")
RELEASED = "as the first release converted it"
IMAGES = parity.images()
WIDE = next(iter(IMAGES))


def ask(text, want):
    return Request((Turn("user", text),), want).with_image(WIDE)


def with_config(artifact, **changes):
    return replace(artifact, runtime_config=replace(artifact.runtime_config, **changes))


@pytest.fixture
def copy_of(converted, folders):
    """A model named `engine`. Its short context spares it most capacities of cache."""

    def copy(layout, **options):
        released = Path(__file__).parents[2] / "data/release-1/models/tiny"
        source = released if layout == RELEASED else converted(layout, **options).folder
        artifact = open_artifact(shutil.copytree(source, folders.models / "engine"))
        return with_config(artifact, context=1024)

    return copy


@pytest.mark.parametrize(
    ("layout", "options"),
    [*((layout, {}) for layout in (*LAYOUTS, RELEASED)), ("llava", {"precision": "fp16"})],
)
def test_real_engines_build(copy_of, layout, options):
    artifact = with_config(copy_of(layout, **options), context=256, pack=256)
    built = engines.obtain(artifact, unwatched)
    for name, graph in artifact.graphs().items():
        weights = graph.with_suffix(".onnx.data").stat().st_size
        assert sum(path.stat().st_size for path in built.folder.glob(f"{name}.*")) > weights


def test_with_no_gpu_engines_are_built_but_never_audited(
    overread, published, chest, folders, no_gpu
):
    made = overread.json("convert", published("qwen3_vl"), "--name", "q", "--runtime", "tensorrt")
    assert (made["precision"], made["parity"]["result"]) == ("bf16", "pending")
    # Three layers make four pieces, and each of 14 capacities has three kinds of attention.
    assert len(list((folders.models / "q").rglob("*.engine"))) == 4 + 4 + 14 * 3
    refused = overread("audit", "--model", "q", "--cohort", "chest", code=2)
    assert "needs an NVIDIA GPU" in refused.stderr
    assert overread.json("runs") == {"runs": []}


def test_a_driver_that_cannot_start_cuda_is_an_error_and_no_crash(tiny, no_gpu):
    target = engines.Target("", *engines.library(), None)
    with pytest.raises(ModelError, match="cannot load an NVIDIA driver"):
        engines.Engines(tiny, target, {}).load()


def test_a_graph_that_does_not_build_is_an_error_and_leaves_nothing(tiny):
    artifact = open_artifact(tiny)
    (tiny / "embed.onnx").write_bytes(b"no graph")
    with pytest.raises(ModelError, match=r"could not build embed\.onnx"):
        engines.obtain(replace(artifact, files={"embed.onnx": ""}), unwatched)
    assert list((tiny / "engines").iterdir()) == []


@pytest.fixture
def on_pretend_gpu(copy_of, monkeypatch, tmp_path):
    """An artifact named `engine`, and the machine that runs it."""

    def install(layout, **options):
        pending = ParityPending(reason="no GPU")
        artifact = replace(copy_of(layout, **options), runtime="tensorrt", parity=pending)
        artifact.write_manifest()
        machine = pretend_gpu.Machine()
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        monkeypatch.setitem(sys.modules, "tensorrt_rtx", machine.trt)
        monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", machine.cuda.module)
        monkeypatch.setattr(engines, "installed", lambda: {engines.RTX: "1.7"})
        monkeypatch.setattr(engines, "_build", pretend_gpu.build)
        monkeypatch.setattr(gpu, "find", lambda: CARD)
        return artifact, machine

    return install


@pytest.mark.parametrize(
    ("layout", "options"),
    [
        *((layout, {}) for layout in ("gemma3", "qwen2_5_vl", "qwen3_vl", RELEASED)),
        ("llava", {"precision": "fp16"}),
    ],
)
def test_the_rewritten_graphs_answer_as_transformers_and_all_is_freed(
    on_pretend_gpu, layout, options
):
    artifact, machine = on_pretend_gpu(layout, **options)
    model = from_artifact(artifact).load()
    limits = parity.limits(artifact.runtime_config.precision, on_gpu=False)
    assert parity.read_parity_suite(artifact.folder).run(model, limits).passed
    assert machine.cuda.memory
    model.close()
    gc.collect()
    assert machine.cuda.memory == {}


@pytest.mark.parametrize("longest_without_copy", [0, 1024])
@pytest.mark.parametrize(("replies", "new"), [(32, 1), (3, 4)])
def test_a_pass_waits_once_downloads_little_and_binds_as_the_last_did(
    on_pretend_gpu, monkeypatch, replies, new, longest_without_copy
):
    monkeypatch.setattr(pretend_gpu.trt_builder, "LONGEST_WITHOUT_COPY", longest_without_copy)
    artifact, machine = on_pretend_gpu("gemma3")
    artifact = with_config(artifact, stop_tokens=())
    drafts = [ask(f"Write report {n}.", Generate(66)) for n in range(replies)]
    model, passes = from_artifact(artifact).load(), []
    run = model.network.run

    def counted(cache, step):
        before, queued = Counter(machine.cuda.counts), len(machine.runs)
        reads = run(cache, step)
        passes.append((machine.cuda.counts - before, machine.runs[queued:]))
        return reads

    monkeypatch.setattr(model.network, "run", counted)
    monkeypatch.setattr(model.speculator, "propose", lambda written, *_: written[-1:] * (new > 1))
    assert model.answer(drafts, IMAGES) == from_artifact(artifact, "cpu").load().answer(
        drafts, IMAGES
    )

    attention = f"attention-512-{new}"
    order = ["embed", "decoder-001.000", attention, "decoder-001.001", attention]
    steady = passes[10:30]
    assert len(steady) == 20
    for counts, runs in steady:
        assert [each.name for each in runs] == [*order, "decoder-001.002", "head"]
        assert runs == steady[0][1]  # so a CUDA graph can be replayed, and the cache has not moved
        assert counts.keys() == {"waits", "uploaded", "downloaded"}
        assert counts["waits"] == 1
        assert counts["downloaded"] <= 64 * replies


def test_no_kernel_is_compiled_in_the_background(on_pretend_gpu):
    artifact, machine = on_pretend_gpu("qwen2_5_vl")
    from_artifact(artifact).check()
    found = {
        name.partition("-")[0]: (
            loaded.config.dynamic_shapes_kernel_specialization_strategy.name,
            loaded.config.cuda_graph_strategy.name,
        )
        for name, loaded in machine.engines.items()
    }
    assert found == {
        **dict.fromkeys(("vision", "copy"), ("NONE", "DISABLED")),
        **dict.fromkeys(("embed", "attention", "head"), ("EAGER", "DISABLED")),
        "decoder": ("EAGER", "WHOLE_GRAPH_CAPTURE"),
    }


def test_compiled_kernels_are_kept_between_runs_and_never_needed(on_pretend_gpu, tmp_path):
    artifact, machine = on_pretend_gpu("llava")

    def compiled():
        machine.cuda.counts.clear()
        [reply] = from_artifact(artifact).load().answer([ask("Is it?", Generate(3))], IMAGES)
        assert reply.finish != "error"
        return machine.cuda.counts["compiled"]

    at_first = compiled()
    assert (at_first > 0, compiled()) == (True, 0)
    kept = sorted((tmp_path / "cache/overread/tensorrt").glob("*/*"))
    assert [path.name for path in kept] == ["general", "specialised"]
    for path in kept:
        path.write_bytes(path.read_bytes()[:-1])
    assert (compiled(), compiled()) == (at_first, 0)
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()  # so that no folder can be made
    assert compiled() == at_first


def test_want_of_memory_or_of_a_library_says_so(on_pretend_gpu):
    artifact, machine = on_pretend_gpu("llava")
    runnable, asked = from_artifact(artifact), [ask("Is it?", NextToken(("yes", "no")))]
    model = runnable.load()
    machine.cuda.free = 20_000
    assert "TensorRT ran out of memory on the GPU" in model.answer(asked, IMAGES)[0].text
    machine.cuda.free = 10**9
    expected = model.answer(asked, IMAGES)
    assert expected[0].scores

    machine.fails_with = "Error Code 2: OutOfMemory (Requested size was 4096 bytes.)"
    assert "TensorRT ran out of memory on the GPU" in model.answer(asked, IMAGES)[0].text
    with pytest.raises(ModelError, match="out of memory while it loaded"):
        runnable.load()
    machine.fails_with = "Unable to load library: libnvrtc.so.13"
    for attempt in (runnable.load, lambda: model.answer(asked, IMAGES)):
        with pytest.raises(MissingLibrary, match="cannot load NVRTC"):
            attempt()
    machine.fails_with = "An assertion failed at token 4711."
    assert model.answer(asked, IMAGES)[0].text == "TensorRT failed: the pass could not be queued."
    machine.fails_with = None
    assert model.answer(asked, IMAGES) == expected


def test_the_real_library_logs_its_errors_where_they_are_read():
    program = """if True:
        import tensorrt_rtx as trt
        from overread_models.backends.trt import error_log
        builder = trt.Builder(log := error_log(trt.ILogger))
        builder.build_serialized_network(builder.create_network(), builder.create_builder_config())
        print(log.errors)
    """
    assert "at least one output" in subprocess.check_output(
        [sys.executable, "-c", program], text=True
    )


def test_unused_memory_is_bounded_and_given_up_for_what_is_needed(monkeypatch):
    device, byte = pretend_gpu.Cuda(), np.dtype(np.uint8)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", device.module)
    monkeypatch.setattr(cuda, "IDLE_BYTES", 200_000)
    stream = cuda.Stream()
    for size in range(1000, 100_000, 100):  # as a cache of format 2 grows
        stream.empty((size,), byte)
        assert sum(map(len, device.memory.values())) <= 200_000 + size * 9 // 8 + 512
    assert device.counts["allocations"] < 50
    view = stream.empty((2, 50_000), byte)[1:]
    assert stream.empty((2, 50_000), byte).address != view.address - 50_000
    device.free = 100_000
    assert stream.empty((150_000,), byte).nbytes == 150_000


def test_work_stays_within_a_small_profile_and_past_it_fails(on_pretend_gpu, monkeypatch):
    artifact, _ = on_pretend_gpu("gemma3")
    small = with_config(artifact, pack=10, context=200)
    assert from_artifact(small).check().result == "pass"
    built = engines.obtain(small, unwatched)
    monkeypatch.setattr(engines, "obtain", lambda *_: built)
    [reply] = from_artifact(artifact).load().answer([ask("Is it?", Generate(1))], IMAGES)
    assert reply.text.endswith("is outside its profile.")


def test_each_gpu_must_pass_the_gate_and_the_run_keeps_it(
    on_pretend_gpu, chest, vault, folders, monkeypatch
):
    on_pretend_gpu("llava")
    models, computed = [], []
    for card in (CARD, replace(CARD, uuid="11" * 16)):
        monkeypatch.setattr(gpu, "find", lambda card=card: card)
        results = audit_as_ordered(folders, vault, model="engine", settings={"limit": 1})
        assert results.requests["errors"] == 0
        computed.append(results.requests["computed"])
        models.append(results.run.spec.model)
    assert computed[1] == computed[0] > 0  # the second card reuses nothing from the first
    assert [(m.runtime, m.parity.result) for m in models] == [("tensorrt-rtx", "pass")] * 2
    assert models[0].parity.identity != models[1].parity.identity


def test_a_damaged_engine_fails_the_gate(
    on_pretend_gpu, chest, vault, folders, tmp_path, monkeypatch
):
    artifact, _ = on_pretend_gpu("llava")
    faulty = shutil.copytree(artifact.folder, tmp_path / "faulty") / "decoder-001.onnx.data"
    faulty.write_bytes(bytes(faulty.stat().st_size))

    def build(target, name, job, folder):
        graphs = [faulty.with_name(Path(graph).name) for graph in job["graphs"]]
        pretend_gpu.build(target, name, job | {"graphs": graphs}, folder)

    monkeypatch.setattr(engines, "_build", build)
    with pytest.raises(ParityError, match="On tensorrt-rtx"):
        audit_as_ordered(folders, vault, model="engine")


def test_stale_engines_are_rebuilt_and_changed_ones_refused(on_pretend_gpu, monkeypatch):
    artifact, _ = on_pretend_gpu("llava")

    def obtain(card, version="1.7", of=artifact):
        monkeypatch.setattr(gpu, "find", lambda: card)
        monkeypatch.setattr(engines, "installed", lambda: {engines.RTX: version})
        return engines.obtain(of, unwatched).folder

    portable = obtain(None)
    assert obtain(CARD) == portable
    other_graphs = replace(artifact, files={**artifact.files, "head.onnx": "another hash"})
    rebuilt = [
        obtain(replace(CARD, name="Pretend Turing", capability="7.5")),
        obtain(CARD, version="1.8"),
        obtain(CARD, of=other_graphs),
    ]
    with monkeypatch.context() as later:
        later.setattr(engines, "REWRITES_VERSION", engines.REWRITES_VERSION + 1)
        rebuilt.append(engines.obtain(artifact, unwatched).folder)
    assert len({portable, *rebuilt}) == 5
    (portable / "head.engine").write_bytes(b"changed")
    with pytest.raises(ModelError, match="has changed"):
        obtain(CARD)


def test_doctor_says_which_models_fit(on_pretend_gpu, folders):
    on_pretend_gpu("llava")
    details = {check.topic: check.detail for check in examine(folders)}
    assert details["Model engine"].endswith(": fits")
    assert details["MedGemma 4B"].endswith(": fits")
    assert details["Lingshu 7B"].endswith(": does not fit")
