"""ONNX Runtime's real CUDA provider, over the counting stub, with models of real size.

No kernel runs. These tests hold memory and counts, and say nothing of values or time.
"""

import json
import os
import pickle
import shutil
import subprocess
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import pytest

import cuda_stub
import hollow_models
import stub_workloads
from overread_models import capacity
from overread_models.artifact import Artifact
from overread_models.capacity import GB
from overread_models.dimensions import PUBLISHED, Dimensions

pytestmark = pytest.mark.slow

MODELS = {
    "MedGemma 4B": ("gemma3", "bf16", 24 * GB),
    "LLaVA-Med 7B": ("llava", "fp16", 32 * GB),
    "Lingshu 7B": ("qwen2_5_vl", "bf16", 32 * GB),
}
USUAL = ("battery", "drafts", "long_drafts")
HARDEST = {"MedGemma 4B": ["wordy_replies"], "LLaVA-Med 7B": ["whole_context"], "Lingshu 7B": []}
"""MedGemma has the largest cache for each token, and LLaVA-Med the most attention heads."""
SHAPE_ARITHMETIC = {"Concat", "Div", "Mul", "Reshape", "Squeeze"}
every_model = pytest.mark.parametrize("name", MODELS)


class Hollow(NamedTuple):
    artifact: Artifact
    left_out: int
    dimensions: Dimensions


@pytest.fixture(scope="module")
def stub(gpu_python, made_once):
    return made_once("cuda-stub", lambda folder: cuda_stub.build(gpu_python, folder))


@pytest.fixture(scope="module")
def hollow(made_once, published, stub):
    def make(name, folder):
        family, precision, _ = MODELS[name]
        made = hollow_models.checkpoint(family, precision)
        whole = Dimensions.of_config(made.model.config, made.model.num_parameters(), precision)
        found = (*hollow_models.convert(made, folder), whole)
        shutil.copy(folder / "decoder-001.onnx", folder / "decoder-002.onnx")  # not in `files`
        (folder / "hollow").write_bytes(pickle.dumps(found))

    def once(name):
        folder = made_once(f"hollow/{name}", lambda folder: make(name, folder))
        return Hollow(*pickle.loads((folder / "hollow").read_bytes()))

    return once


@pytest.fixture(scope="module")
def drive(gpu_python, stub):
    def run(artifact, *workloads, **options):
        command = [gpu_python, stub_workloads.__file__]
        given = pickle.dumps((artifact, workloads, options))
        found = {**os.environ, "LD_LIBRARY_PATH": str(stub)}
        done = subprocess.run(command, input=given, env=found, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()
        return {**json.loads(done.stdout), "log": done.stderr.decode()}

    return run


@pytest.fixture(scope="module")
def counted(hollow, drive, made_once):
    """The counts of every workload, one after another in one process, as in a long audit."""

    def make(name, path):
        path.write_text(json.dumps(drive(hollow(name).artifact, *USUAL, *HARDEST[name])))

    def once(name):
        return json.loads(made_once(f"counted/{name}", lambda path: make(name, path)).read_text())

    return cache(once)


def promised(model, tokens=None):
    """What the stub can count of `doctor`'s promise, which is all but CUDA's own memory."""
    promise = capacity.on_gpu(model, "onnx", tokens or capacity.usual_tokens(model))
    return promise.total - promise.cuda


@every_model
def test_the_battery_and_drafts_keep_within_doctors_promise(name, hollow, counted):
    model, found, left_out = PUBLISHED[name], counted(name), hollow(name).left_out
    for work in (*USUAL, *HARDEST[name]):
        assert (found[work]["errors"], found[work]["halved"]) == ([], 0)
        tokens = model.context if work == "whole_context" else None
        assert 0.9 * promised(model) < found[work]["peak"] + left_out <= promised(model, tokens)
    for runtime in ("onnx", "tensorrt", "torch"):
        assert (
            capacity.on_gpu(model, runtime, capacity.usual_tokens(model)).total <= MODELS[name][2]
        )


@every_model
def test_the_promise_is_from_the_models_real_dimensions(name, hollow, counted):
    artifact, left_out, of_config = hollow(name)
    model, of_graphs = PUBLISHED[name], Dimensions.of_artifact(artifact)
    assert of_config.parameters == pytest.approx(model.parameters, rel=0.001)
    assert replace(of_config, parameters=model.parameters) == model
    # CLIP's class token is a 577th patch.
    assert of_graphs.picture_scores == pytest.approx(model.picture_scores, rel=0.005)
    apart = {"parameters": 0, "is_tied": False, "picture_scores": 0}
    assert replace(of_graphs, **apart) == replace(model, **apart)
    weights = capacity.on_gpu(of_graphs, "onnx", 1).weights
    # Whole pages add a little to the weights, which the rest of the promise has to cover.
    assert 0.995 < (weights + left_out) / capacity.on_gpu(model, "onnx", 1).weights < 1.04
    loaded = counted(name)["loaded"]["held"]
    assert loaded == pytest.approx(weights, rel=0.02)


@every_model
def test_a_pass_of_drafts_waits_once_and_copies_no_cache(name, counted):
    passes = counted(name)["drafts"]["passes"]
    assert [each["replies"] for each in passes] == [32] * 511
    for each in passes[1:]:  # the first sizes the buffers of its inputs
        assert (each["waits"], each["allocations"], each["downloaded"]) == (1, 0, 32 * 12)
        # Reshaping copies the rows' states. One slot's keys, in one layer, are over 1 MB.
        assert each["copied"] < 300_000


@every_model
def test_only_shapes_are_worked_out_on_the_cpu(name, counted):
    assert "Memcpy nodes are added" not in counted(name)["log"]
    assert len(counted(name)["placed"]) == 5
    for graph, placed in counted(name)["placed"].items():
        assert set(placed.get("CPUExecutionProvider", ())) <= SHAPE_ARITHMETIC, graph


def test_more_graphs_need_no_more_scratch_as_they_did_with_an_arena_each(hollow, drive):
    """LLaVA-Med's decoder is 16 graphs. Here it is one, and then two."""
    one, left_out, model = hollow("LLaVA-Med 7B")
    two = replace(one, files={**one.files, "decoder-002.onnx": ""})

    def whole_peak(**options):
        runs = [drive(each, "long_drafts", **options) for each in (one, two)]
        first, second = (run["long_drafts"]["peak"] - run["loaded"]["held"] for run in runs)
        return runs[0]["long_drafts"]["peak"] + left_out + 15 * (second - first), second - first

    peak, added = whole_peak()
    assert (added, peak <= promised(model)) == (0, True)
    assert whole_peak(arena_each=True)[0] > promised(model)


def test_a_tower_with_two_kinds_of_layer_holds_the_scratch_of_one_at_a_time(hollow, drive):
    artifact, _, model = hollow("Lingshu 7B")

    def scratch(**options):
        found = drive(artifact, "pictures", **options)
        assert found["pictures"]["errors"] == []
        return found["pictures"]["peak"] - found["loaded"]["held"]

    allowed = capacity.on_gpu(model, "onnx", capacity.usual_tokens(model)).scratch
    assert scratch() <= allowed < scratch(planned_reuse=True)


def test_a_gpu_that_is_too_small_halves_the_batch_and_then_says_so(hollow, drive):
    artifact = hollow("LLaVA-Med 7B").artifact
    weights = capacity.on_gpu(Dimensions.of_artifact(artifact), "onnx", 1).weights
    found = drive(artifact, "long_drafts", "whole_context", capacity=weights + 5 * GB)
    assert found["long_drafts"]["errors"] == []
    assert found["long_drafts"]["halved"] > 0
    [said] = found["whole_context"]["errors"]
    assert said.startswith("ONNX Runtime ran out of memory on the GPU. Close other programs")


@pytest.mark.parametrize(("missing", "named"), [("cudnn", "cuDNN"), ("cublasLt", "cuBLAS")])
def test_an_audit_stops_at_once_for_a_missing_library(
    missing, named, gpu_python, stub, overread, chest, tiny, tmp_path
):
    lacking = shutil.copytree(stub, tmp_path / "stub")
    next(lacking.glob(f"lib{missing}.so.*[0-9]")).unlink()
    audit = ("audit", "--model", "tiny", "--cohort", "chest", "--limit", 1)
    done = overread(*audit, python=gpu_python, code=2, LD_LIBRARY_PATH=lacking)
    said = " ".join(done.stderr.split())
    assert f"ONNX Runtime cannot load {named}: it is missing" in said
    assert "Install it" in said
