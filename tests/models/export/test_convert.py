import shutil
from dataclasses import replace
from importlib import metadata
from types import SimpleNamespace

import numpy as np
import onnx
import pytest

from overread.core import onnx_runtime
from overread.core.errors import ModelError, ParityError
from overread.core.files import atomic_folder
from overread.core.messages import Reply
from overread.core.provenance import ParityPending
from overread_models import capacity
from overread_models.artifact import hashes, names, open_artifact
from overread_models.convert import convert
from overread_models.families import idefics3
from overread_models.loading import from_artifact
from overread_models.parity import Expected, ParitySuite, limits, requests
from overread_models.weights import Weights
from random_checkpoints import LAYOUTS
from support import audit_as_ordered


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "decoder-001.onnx.data").write_bytes(b"other weights"),
        lambda folder: (folder / "tokenizer.json").unlink(),
        lambda folder: (folder / "extra.onnx").touch(),
        lambda folder: (folder / "manifest.json").write_text("[]"),
        lambda folder: (folder / "manifest.json").write_text(
            (folder / "manifest.json").read_text().replace("Assistant:", "Doctor:")
        ),
    ],
)
def test_an_artifact_whose_files_changed_is_refused(tiny, damage):
    open_artifact(tiny)
    damage(tiny)
    with pytest.raises(ModelError, match="has changed"):
        open_artifact(tiny)


def test_identity_follows_content_and_runtime_but_not_the_name(tiny, monkeypatch):
    identity = from_artifact(open_artifact(tiny)).info.identity
    renamed = open_artifact(tiny.rename(tiny.with_name("other")))
    assert from_artifact(renamed).info.identity == identity
    monkeypatch.setattr(onnx_runtime, "build", lambda: ("onnxruntime", "99"))
    assert from_artifact(renamed).info.identity != identity


@pytest.mark.slow
def test_a_conversion_that_fails_parity_leaves_nothing(
    tiny_weights, tiny_artifact, tmp_path, monkeypatch
):
    def copy_graph(_, path):  # a cap on pixels changes no graph
        for file in tiny_artifact.folder.glob(f"{path.name}*"):
            shutil.copy(file, path.parent)

    monkeypatch.setattr("overread_models.export.onnx_graphs.export", copy_graph)
    right = idefics3.normalised
    monkeypatch.setattr(idefics3, "normalised", lambda *arguments: -right(*arguments))
    with pytest.raises(ParityError, match=" 0 failed"):
        convert(Weights(tiny_weights, max_pixels=32 * 32), tmp_path / "inverted")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("graph", ["vision", "decoder-001", "head"])
def test_a_damaged_graph_fails_the_gate_before_its_first_audit(chest, vault, folders, tiny, graph):
    """The manifest is made to agree, as after a faulty build: only the exam can tell."""
    artifact = open_artifact(tiny)
    weights = np.fromfile(path := tiny / f"{graph}.onnx.data", np.float32)
    (weights * np.float32(1.05)).tofile(path)
    replace(artifact, files=hashes(tiny)).write_manifest()
    with pytest.raises(ParityError, match="differently from its source"):
        audit_as_ordered(folders, vault, model="tiny")
    assert vault.runs.all() == []


def test_the_gate_runs_once_for_an_identity_and_is_stored(chest, vault, folders, tiny, monkeypatch):
    replace(open_artifact(tiny), parity=ParityPending(reason="no GPU")).write_manifest()
    first = audit_as_ordered(folders, vault, model="tiny", settings={"limit": 1}).run.spec.model
    assert (first.parity.result, first.parity.identity) == ("pass", first.identity)
    monkeypatch.delattr(ParitySuite, "run")
    again = audit_as_ordered(folders, vault, model="tiny", settings={"limit": 1})
    assert again.run.spec.model.parity == first.parity


@pytest.mark.parametrize(
    ("margins", "text", "passed"),
    [
        ([3.0, -3.0, 0.1, 0.1], "It is a film.", True),
        ([3.5, -2.5, -0.1, 0.1], "It is an X-ray.", True),
        ([3.0, -3.0, -0.1, -0.1], "It is a film.", False),  # two answers changed
        ([4.1, -3.0, 0.1, 0.1], "It is a film.", False),  # one margin moved too far
        ([3.5, -2.5, 0.6, 0.6], "It is a film.", False),  # they all moved
        ([3.0, -3.0, 0.1, 0.1], "It was a film.", False),  # where the source had no doubt
    ],
)
def test_the_limits_of_half_precision(margins, text, passed):
    def replies(margins, text):
        return [*(Reply(scores=(m - 9, -9)) for m in margins), Reply(text)]

    *closed, written = replies([3.0, -3.0, 0.1, 0.1], "It is a film.")
    asked = requests()[0]
    suite = ParitySuite(
        [*(Expected(asked, reply) for reply in closed), Expected(asked, written, "It is")], {}
    )
    model = SimpleNamespace(answer=lambda *_: replies(margins, text))
    assert suite.run(model, limits("bf16", on_gpu=True)).passed is passed


@pytest.mark.slow
def test_fp16_converts_and_passes_on_the_cpu(converted):
    parity = converted("llava", precision="fp16").parity
    assert parity.result == "pass"
    assert 0 < parity.max_margin_shift < 0.05


@pytest.mark.slow
def test_bf16_is_valid_onnx_but_pending_on_a_cpu(converted, chest, vault, folders, no_gpu):
    artifact = converted("gemma3", precision="bf16")
    assert artifact.parity.result == "pending"
    for path in artifact.graphs().values():
        onnx.checker.check_model(path, full_check=True)
    shutil.copytree(artifact.folder, folders.models / "pending")
    with pytest.raises(ModelError, match="parity is pending"):
        audit_as_ordered(folders, vault, model="pending")


def test_each_family_has_a_safe_default(published):
    defaults = {name: Weights(published(name)).precision(None, on_gpu=True) for name in LAYOUTS}
    assert (defaults["gemma3"], defaults["qwen2_5_vl"], defaults["llava_mistral"]) == (
        "bf16",
        "bf16",
        "fp16",
    )
    with pytest.raises(ModelError, match="overflow"):
        Weights(published("gemma3")).precision("fp16", on_gpu=True)


@pytest.mark.parametrize("short_of", ["disk", "memory"])
def test_too_little_room_is_refused_first(tiny_weights, tmp_path, monkeypatch, short_of):
    monkeypatch.setattr(capacity, f"free_{short_of}", lambda *_: 1000)
    with pytest.raises(ModelError, match=f"GB of {short_of}"):
        convert(Weights(tiny_weights), tmp_path / "large")
    assert list(tmp_path.iterdir()) == []


def test_what_a_kill_left_is_no_model_and_is_cleared(tmp_path):
    (left := tmp_path / ".m.partial").mkdir()
    (left / "manifest.json").touch()
    assert names(tmp_path) == []
    with atomic_folder(tmp_path / "m"):
        assert not left.exists()


def test_two_builds_of_onnx_runtime_are_refused(monkeypatch):
    monkeypatch.setattr(
        metadata, "distributions", lambda name: [SimpleNamespace(name=name, version=1)]
    )
    with pytest.raises(ModelError, match="both installed"):
        onnx_runtime.build()
