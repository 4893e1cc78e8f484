"""All of TensorRT that can be shown with no GPU."""

import gc
import shutil
import sys
from dataclasses import replace

import pytest

from overread.core.errors import ModelError, ParityError
from overread.core.model_info import Gpu
from overread.core.progress import unwatched
from overread.core.provenance import ParityPending
from overread.services.doctor import examine
from overread_models import engines, gpu, parity
from overread_models.artifact import open_artifact
from overread_models.loading import from_artifact
from random_checkpoints import LAYOUTS
from support import audit_as_ordered

pytest.importorskip("tensorrt_rtx")
import pretend_gpu

pytestmark = pytest.mark.slow

CARD = Gpu("Pretend RTX", "00" * 16, "8.9", 16 * 10**9, "13.0")


@pytest.mark.parametrize(
    ("layout", "options"),
    [*((layout, {}) for layout in LAYOUTS), ("llava", {"precision": "fp16"})],
)
def test_real_engines_build(converted, layout, options, tmp_path):
    artifact = open_artifact(shutil.copytree(converted(layout, **options).folder, tmp_path / "m"))
    built = engines.obtain(artifact, unwatched)
    assert set(built.files) == {f"{name}.engine" for name in artifact.graphs()}
    for name, graph in artifact.graphs().items():
        weights = graph.with_suffix(".onnx.data").stat().st_size
        assert (built.folder / f"{name}.engine").stat().st_size > weights


def test_with_no_gpu_engines_are_built_but_never_audited(
    overread, published, chest, folders, no_gpu
):
    made = overread.json("convert", published("qwen3_vl"), "--name", "q", "--runtime", "tensorrt")
    assert (made["precision"], made["parity"]["result"]) == ("bf16", "pending")
    assert len(list((folders.models / "q").rglob("*.engine"))) == 5
    refused = overread("audit", "--model", "q", "--cohort", "chest", code=2)
    assert "needs an NVIDIA GPU" in refused.stderr
    assert overread.json("runs") == {"runs": []}


def test_a_driver_that_cannot_start_cuda_is_an_error_and_no_crash(tiny, no_gpu):
    target = engines.Target("", *engines.library(), None)
    with pytest.raises(ModelError, match="cudaStreamCreate"):
        engines.Engines(tiny, target, {}).load()


def test_a_graph_that_does_not_build_is_an_error_and_leaves_nothing(tiny):
    artifact = open_artifact(tiny)
    (tiny / "embed.onnx").write_bytes(b"no graph")
    with pytest.raises(ModelError, match=r"could not build embed\.onnx"):
        engines.obtain(replace(artifact, files={"embed.onnx": ""}), unwatched)
    assert list((tiny / "engines").iterdir()) == []


@pytest.fixture
def on_pretend_gpu(converted, folders, monkeypatch):
    """An artifact named `engine`, and the machine that runs it."""

    def install(layout, **options):
        folder = shutil.copytree(converted(layout, **options).folder, folders.models / "engine")
        artifact = replace(
            open_artifact(folder), runtime="tensorrt", parity=ParityPending(reason="no GPU")
        )
        artifact.write_manifest()
        machine = pretend_gpu.Machine(artifact.runtime_config)
        monkeypatch.setitem(sys.modules, "tensorrt_rtx", machine.trt)
        monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", machine.cuda.module)
        monkeypatch.setattr(engines, "installed", lambda: {engines.RTX: "1.7"})
        monkeypatch.setattr(engines, "_build", pretend_gpu.build)
        monkeypatch.setattr(gpu, "find", lambda: CARD)
        return artifact, machine

    return install


@pytest.mark.parametrize(
    ("layout", "options"),
    [("gemma3", {}), ("qwen2_5_vl", {}), ("qwen3_vl", {}), ("llava", {"precision": "fp16"})],
)
def test_the_runner_keeps_the_cache_on_the_device_and_frees_all(on_pretend_gpu, layout, options):
    artifact, machine = on_pretend_gpu(layout, **options)
    model = from_artifact(artifact).load()
    limits = parity.limits(artifact.runtime_config.precision, on_gpu=False)
    assert parity.read_parity_suite(artifact.folder).run(model, limits).passed

    def moved(addresses):
        return {machine.bound[address].partition("_")[0] for address in addresses}

    assert moved(machine.cuda.downloaded) == {"features", "embeds", "logits"}
    assert model.network.work["joins"] > 0
    assert "past" in moved(machine.bound) - moved(machine.cuda.uploaded)
    model.forget()  # the shared prefix that it keeps for a later turn
    gc.collect()
    assert machine.cuda.memory == {}


def test_work_stays_within_a_small_profile_and_past_it_fails(on_pretend_gpu, monkeypatch):
    artifact, _ = on_pretend_gpu("gemma3")
    small = replace(artifact, runtime_config=replace(artifact.runtime_config, pack=10, context=200))
    machine = pretend_gpu.Machine(small.runtime_config)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", machine.trt)
    monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", machine.cuda.module)
    assert from_artifact(small).check().result == "pass"
    with pytest.raises(ParityError, match="18 failed"):
        from_artifact(artifact).check()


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
    monkeypatch.setattr(
        engines,
        "_build",
        lambda _, graph, engine, __: engine.write_text(str(faulty.with_name(graph.name))),
    )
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
    assert len({portable, *rebuilt}) == 4
    (portable / "head.engine").write_bytes(b"changed")
    with pytest.raises(ModelError, match="has changed"):
        obtain(CARD)


def test_doctor_says_which_models_fit(on_pretend_gpu, folders):
    on_pretend_gpu("llava")
    details = {check.topic: check.detail for check in examine(folders)}
    assert details["Model engine"].endswith(": fits")
    assert details["MedGemma 4B"].endswith(": fits")
    assert details["Lingshu 7B"].endswith(": does not fit")
