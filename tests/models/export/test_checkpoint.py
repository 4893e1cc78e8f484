"""Published weights are untrusted, and an adapter must never be half applied."""

import json
import os
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file

from overread.core.errors import ModelError, ParityError
from overread_models import parity
from overread_models.convert import convert
from overread_models.export import running, tensors
from overread_models.export.checkpoint import assemble, load_checkpoint
from overread_models.export.reference import record_parity_suite
from overread_models.loading import from_artifact, from_weights
from overread_models.weights import Weights


@pytest.fixture
def copy_of(published, tmp_path):
    return lambda layout: shutil.copytree(published(layout), tmp_path / "weights")


def configure(folder, name="config.json", **settings):
    (folder / name).write_text(json.dumps({**json.loads((folder / name).read_text()), **settings}))


def first_shard(folder):
    return min(folder.glob("*.safetensors"))


def edit_tensors(path, edit):
    save_file(edit(load_file(path)), path)


def as_pickle(folder, **more):
    state = tensors.read(folder)
    for shard in folder.glob("model*.safetensors*"):
        shard.unlink()
    torch.save({**state, **more}, folder / "pytorch_model.bin")


def test_the_checkpoints_under_test_are_sharded(published):
    assert len(list(published("llava").glob("*.safetensors"))) > 1


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda f: edit_tensors(first_shard(f), lambda t: dict(list(t.items())[1:])),
            "are missing",
        ),
        (lambda f: first_shard(f).write_bytes(b"cut"), "not a whole"),
        (lambda f: first_shard(f).unlink(), "not a whole"),
        (lambda f: (f / "config.json").unlink(), "config.json"),
        (lambda f: (f / "chat_template.jinja").unlink(), "chat template"),
        (lambda f: configure(f, quantization_config={"bits": 4}), "quantised"),
        (lambda f: configure(f, mm_vision_tower="clip"), "original LLaVA layout"),
    ],
)
def test_a_faulty_checkpoint_is_refused(copy_of, tmp_path, damage, cause):
    damage(folder := copy_of("llava"))
    with pytest.raises(ModelError, match=cause):
        convert(Weights(folder), tmp_path / "converted")


def test_an_unknown_architecture_is_refused_with_the_routes_that_remain(copy_of, tmp_path):
    configure(folder := copy_of("llava"), model_type="maira2")
    with pytest.raises(ModelError, match="maira2") as refusal:
        convert(Weights(folder), tmp_path / "converted")
    assert all(route in refusal.value.remedy for route in ("gemma3", "--served-model"))


def test_weights_that_overflow_fail_loudly(copy_of, tmp_path):
    for shard in (folder := copy_of("llava")).glob("*.safetensors"):
        edit_tensors(shard, lambda state: {name: t * 1e3 for name, t in state.items()})
    with pytest.raises(ParityError, match="not finite in fp16"):
        convert(Weights(folder), tmp_path / "converted", precision="fp16")


@pytest.mark.parametrize("layout", ["llava", "llava_mistral"])
def test_code_that_ships_with_a_checkpoint_never_runs(copy_of, tmp_path, layout):
    folder, ran = copy_of(layout), tmp_path / "ran"
    (folder / "own.py").write_text(f"open({str(ran)!r}, 'w')")
    classes = ("Config", "ModelForImageTextToText", "Processor", "ImageProcessor")
    own = {**{f"Auto{name}": "own.Own" for name in classes}, "AutoTokenizer": ["own.Own", None]}
    for path in folder.glob("*config.json"):
        configure(folder, path.name, auto_map=own)
    load_checkpoint(Weights(folder), "fp32")
    assert not ran.exists()


@pytest.mark.slow
@pytest.mark.parametrize("layout", ["llava", "llava_mistral"])
def test_a_pickle_may_hold_tensors_and_nothing_else(copy_of, published, tmp_path, layout):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    as_pickle(folder := copy_of(layout))
    suite = record_parity_suite(load_checkpoint(Weights(published(layout)), "fp32"))
    assert suite.run(from_weights(Weights(folder), device="cpu").load(), parity.EXACT).passed
    as_pickle(folder, payload=Payload())
    with pytest.raises(ModelError, match="not a whole"):
        load_checkpoint(Weights(folder), "fp32")
    assert not (tmp_path / "ran").exists()


def test_llava_meds_tensors_land_where_they_belong(published):
    theirs = tensors.read(published("llava_mistral"))
    model = load_checkpoint(Weights(published("llava_mistral")), "fp32").model
    assert model.config.text_config.rope_parameters["rope_theta"] == 1e6
    for name, ours in {
        "model.mm_projector.2.weight": model.model.multi_modal_projector.linear_2,
        "model.layers.1.mlp.up_proj.weight": model.get_decoder().layers[1].mlp.up_proj,
        "lm_head.weight": model.lm_head,
    }.items():
        assert torch.equal(theirs[name], ours.weight)


def test_a_vision_tower_in_a_folder_of_its_own_is_part_of_the_identity(copy_of):
    folder = copy_of("llava_mistral")
    tower = load_checkpoint(Weights(folder), "fp32").model.model.vision_tower
    (folder / "model-00002-of-00003.safetensors").unlink()
    configure(folder, mm_vision_tower="clip")
    identities = set()
    for _ in range(2):
        tower.embeddings.class_embedding += 1
        tower.save_pretrained(folder / "clip")
        loaded = load_checkpoint(Weights(folder), "fp32").model.model.vision_tower
        assert torch.equal(loaded.embeddings.class_embedding, tower.embeddings.class_embedding)
        identities.add(from_weights(Weights(folder), device="cpu").info.identity)
    assert len(identities) == 2


def fine_tune(base, folder, **options):
    """Save an adapter, and return the answers of PEFT's own model with it, not merged."""
    checkpoint = load_checkpoint(Weights(base), "fp32")
    torch.manual_seed(1)
    settings = {"r": 4, "lora_alpha": 12, "target_modules": ["q_proj", "down_proj"], **options}
    tuned = peft.get_peft_model(checkpoint.model, peft.LoraConfig(**settings))
    for weights in tuned.parameters():
        if weights.requires_grad:
            weights.data += 0.05 * torch.randn_like(weights)
    tuned.save_pretrained(folder, save_embedding_layers=False)
    return record_parity_suite(
        assemble(checkpoint.family, checkpoint.model, checkpoint.processor, "fp32")
    )


@pytest.mark.slow
def test_an_adapter_converts_to_the_fine_tune_and_not_the_base(published, converted, tmp_path):
    suite = fine_tune(published("gemma3"), tmp_path / "lora")
    tuned = convert(Weights(published("gemma3"), tmp_path / "lora"), tmp_path / "tuned")
    assert "adapter_model.safetensors" in tuned.source.adapter.files
    assert suite.run(from_artifact(tuned).load(), parity.EXACT).passed
    assert not suite.run(from_artifact(converted("gemma3")).load(), parity.EXACT).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("layout", "options", "earlier_names"),
    [
        ("gemma3", {"modules_to_save": ["lm_head", "embed_tokens"]}, ()),
        ("gemma3", {"use_rslora": True}, [("model.language_model.", "language_model.model.")]),
        (
            "qwen2_5_vl",
            {"use_dora": True},
            [("model.language_model.", "model."), ("model.visual", "visual")],
        ),
        ("llava", {"rank_pattern": {"q_proj": 2}, "alpha_pattern": {"q_proj": 3}}, ()),
        (
            "llava_mistral",
            {},
            [
                ("model.language_model.", "model."),
                ("model.vision_tower.", "model.vision_tower.vision_tower.vision_model."),
            ],
        ),
    ],
)
def test_adapters_as_they_are_published(published, tmp_path, layout, options, earlier_names):
    suite = fine_tune(published(layout), tmp_path, **options)
    for now, then in earlier_names:
        prefixes = f"base_model.model.{now}", f"base_model.model.{then}"
        edit_tensors(
            tmp_path / "adapter_model.safetensors",
            lambda state, p=prefixes: {name.replace(*p): t for name, t in state.items()},
        )
    merged = running.load(Weights(published(layout), tmp_path), "fp32", "cpu")
    assert suite.run(merged, parity.EXACT).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (
            lambda state: {n.replace("layers.1.", "layers.7."): t for n, t in state.items()},
            "fits nothing",
        ),
        (lambda state: {n: t for n, t in state.items() if "lora_B" not in n}, "lacks tensors"),
        (lambda state: {n: t[:1].clone() for n, t in state.items()}, "not a whole"),
    ],
)
def test_an_adapter_for_another_base_is_refused(published, tmp_path, edit, cause):
    fine_tune(published("llava"), tmp_path)
    edit_tensors(tmp_path / "adapter_model.safetensors", edit)
    with pytest.raises(ModelError, match=cause):
        load_checkpoint(Weights(published("llava"), tmp_path), "fp32")
    with pytest.raises(ModelError, match="is an adapter"):
        load_checkpoint(Weights(tmp_path), "fp32")
