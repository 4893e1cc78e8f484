import json
import shutil
from importlib import metadata
from types import SimpleNamespace

import onnx
import pytest
from safetensors.torch import load_file, save_file

from overread.core.errors import ModelError, ParityError
from overread_models.artifact import open_artifact
from overread_models.convert import convert
from overread_models.families import idefics3
from overread_models.graphs import ort
from overread_models.loading import describe


def test_the_graphs_are_standard_onnx_and_name_no_path(tiny_artifact):
    graphs = sorted(tiny_artifact.folder.glob("*.onnx"))
    assert [path.stem for path in graphs] == ["decoder", "embed", "vision"]
    for path in graphs:
        onnx.checker.check_model(path)
        assert {node.domain for node in onnx.load(path).graph.node} == {""}
        assert b"site-packages" not in path.read_bytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "decoder.onnx.data").write_bytes(b"other weights"),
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
    identity = describe(open_artifact(tiny))["identity"]
    renamed = open_artifact(tiny.rename(tiny.with_name("other")))
    assert describe(renamed)["identity"] == identity
    monkeypatch.setattr(ort, "version", lambda: "99")
    assert describe(renamed)["identity"] != identity


def test_a_conversion_that_fails_parity_leaves_nothing(tiny_weights, tmp_path, monkeypatch):
    right = idefics3.normalised
    monkeypatch.setattr(idefics3, "normalised", lambda *arguments: -right(*arguments))
    with pytest.raises(ParityError):
        convert(tiny_weights, tmp_path / "inverted", max_pixels=32 * 32)
    assert list(tmp_path.iterdir()) == []


def drop_a_tensor(weights):
    tensors = load_file(weights / "model.safetensors")
    tensors.popitem()
    save_file(tensors, weights / "model.safetensors")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (drop_a_tensor, "tensors are missing"),
        (lambda weights: (weights / "model.safetensors").write_bytes(b"cut"), "not a whole"),
        (lambda weights: (weights / "config.json").unlink(), "not a whole"),
        (
            lambda weights: (weights / "config.json").write_text(
                json.dumps({"model_type": "radfm"})
            ),
            "not supported",
        ),
    ],
)
def test_a_faulty_checkpoint_is_refused(tiny_weights, tmp_path, damage, cause):
    damage(weights := shutil.copytree(tiny_weights, tmp_path / "weights"))
    with pytest.raises(ModelError, match=cause):
        convert(weights, tmp_path / "converted")


def test_two_builds_of_onnx_runtime_are_refused(monkeypatch):
    monkeypatch.setattr(metadata, "distributions", lambda name: [SimpleNamespace(name=name)])
    with pytest.raises(ModelError, match="both installed"):
        ort.version()
