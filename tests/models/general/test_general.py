"""The general route answers as plain transformers does, for architectures with no family file."""

import json
import os
import re
import shutil
from dataclasses import replace
from functools import cache

import numpy as np
import peft
import pytest
import torch
import transformers
from click.testing import CliRunner
from PIL import Image
from safetensors.torch import load_file, save_file

import general_checkpoints
from overread.analysis.formatting import model_name
from overread.cli.doctor import doctor
from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Continuations, Embed, Generate, NextToken, Request, Turn
from overread.services.models.routes import routes_of
from overread_models import parity
from overread_models.convert import convert
from overread_models.general import running
from overread_models.general.processor import load_processor
from overread_models.general.stepping import Stepper
from overread_models.loading import from_weights
from overread_models.prompt_size import RequestShape
from overread_models.weights import Weights
from support import audit_as_ordered, pages

CHATS = ["qwen3_5", "internvl", "mistral3", "gemma4", "deepseek_vl"]
BLIPS = ["blip2_opt", "blip2_t5", "instructblip"]
SIZES = {"wide": (90, 50), "tall": (48, 70), "square": (60, 60)}
IMAGES = {
    ImageRef(name): Image.fromarray(
        np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
    ).resize(size)
    for seed, (name, size) in enumerate(SIZES.items())
}
WIDE, TALL, SQUARE = IMAGES
QUESTIONS = ["Is there a pleural effusion?", "Is there a pneumothorax?", "Describe the image."]


@pytest.fixture(scope="session")
def saved(made_once):
    return lambda name: made_once(f"general/{name}", lambda f: general_checkpoints.save(name, f))


@pytest.fixture(scope="module")
def loaded(saved):
    once = cache(lambda name: running.load(Weights(saved(name)), "fp32", "cpu"))

    def fresh(name):
        (model := once(name)).forget()
        model.work.clear()
        return model

    return fresh


@pytest.fixture
def copy_of(saved, tmp_path):
    return lambda name: shutil.copytree(saved(name), tmp_path / "weights")


def configure(folder, name="config.json", **settings):
    (folder / name).write_text(json.dumps({**json.loads((folder / name).read_text()), **settings}))


def ask(want, *parts):
    return Request((Turn("user", *parts),), want)


class Plain:
    """transformers as its own examples use it, one request at a time and with no cache."""

    def __init__(self, folder):
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(folder)
        self.processor = load_processor(folder, self.model.config)
        self.words = self.processor.tokenizer
        self.is_t5 = self.model.config.get_text_config().is_encoder_decoder

    def inputs(self, request):
        shown = [IMAGES[ref] for ref in request.images]
        if not self.processor.chat_template:
            text = f"Question: {request.prompt} Answer:"
            return self.processor(images=shown or None, text=text, return_tensors="pt")
        conversation = [
            {
                "role": turn.speaker,
                "content": [
                    {"type": "text", "text": part} if isinstance(part, str) else {"type": "image"}
                    for part in turn.parts
                ],
            }
            for turn in request.turns
        ]
        text = self.processor.apply_chat_template(conversation, add_generation_prompt=True)
        text = re.sub(r"\d{4}-\d\d-\d\d", "2025-01-01", text)
        opened = text.startswith(self.words.bos_token or "\0")
        return self.processor(
            images=shown or None, text=text, add_special_tokens=not opened, return_tensors="pt"
        )

    @torch.inference_mode()
    def steps(self, request, tokens, forced=()):
        """Return the tokens that it writes or is forced through, and their log-probabilities."""
        inputs, model = self.inputs(request), self.model
        if not request.images and not self.processor.chat_template:
            model = model.language_model
            inputs = {name: inputs[name] for name in ("input_ids", "attention_mask")}
        left = iter(forced)
        more = {"prefix_allowed_tokens_fn": lambda *_: [next(left)]} if forced else {}
        output = model.generate(
            **inputs,
            max_new_tokens=tokens,
            do_sample=False,
            repetition_penalty=1.0,
            eos_token_id=self.words.eos_token_id,
            output_logits=True,
            return_dict_in_generate=True,
            **more,
        )
        written = output.sequences[0, -len(output.logits) :].tolist()
        return written, torch.cat(output.logits).log_softmax(1)

    def text(self, request):
        written, _ = self.steps(request, request.want.max_tokens)
        marks = self.words.convert_tokens_to_ids(["<|channel>", "<channel|>"])
        special = {n for n, token in self.words.added_tokens_decoder.items() if token.special}
        return self.words.decode([t for t in written if t not in special or t in marks])

    def continuation(self, request, text):
        at_line_start = self.is_t5 or "<|" in (self.processor.chat_template or "")
        tokens = self.words.encode(text if at_line_start else f" {text}", add_special_tokens=False)
        _, steps = self.steps(request, len(tokens), tokens)
        return float(steps[range(len(tokens)), tokens].mean())

    def option(self, request, option):
        [first] = self.steps(request, 1)[1]
        spelled = [
            s + word for word in (option, option.title()) for s in ("", " ")[: 2 - self.is_t5]
        ]
        tokens = [self.words.encode(each, add_special_tokens=False) for each in spelled]
        return float(first[[each[0] for each in tokens if len(each) == 1]].logsumexp(0))


@pytest.mark.parametrize("name", [*CHATS, *BLIPS])
def test_a_mixed_batch_is_answered_as_by_plain_transformers(saved, loaded, name):
    plain, texts = Plain(saved(name)), ("a pleural effusion", "cardiomegaly on this chest")
    written = [ask(Generate(10), image, q) for image in IMAGES for q in QUESTIONS[1:]]
    written += [ask(Generate(5), QUESTIONS[0]), ask(Generate(3), WIDE, QUESTIONS[2])]
    if name in CHATS:
        system, said = Turn("system", "Be brief."), Turn("assistant", "Yes.")
        first = Turn("user", "Prior:", TALL, "Current:", WIDE, QUESTIONS[0])
        written.append(Request((system, first, said, Turn("user", "Why?")), Generate(6)))
    closed = [ask(NextToken(YES_NO), image, q) for image in (WIDE, TALL) for q in QUESTIONS[:2]]
    continued = ask(Continuations(texts), TALL, QUESTIONS[2])

    requests = [*written, *closed, continued]
    replies = dict(zip(requests, loaded(name).answer(requests, IMAGES), strict=True))

    assert [replies[each].text for each in written] == list(map(plain.text, written))
    for request in closed:
        expected = [plain.option(request, option) for option in YES_NO]
        assert replies[request].scores == pytest.approx(expected, abs=1e-4)
    expected = [plain.continuation(continued, text) for text in texts]
    assert replies[continued].scores == pytest.approx(expected, abs=1e-4)
    # The comparison means something only if both the image and the question move the scores.
    wide, other_question, tall, _ = (replies[each].scores for each in closed)
    assert wide != pytest.approx(tall, abs=1e-3)
    assert wide != pytest.approx(other_question, abs=1e-3)


@pytest.mark.parametrize("name", [*CHATS, *BLIPS])
def test_an_image_is_encoded_once_and_its_prefix_is_kept_where_that_is_sound(loaded, name):
    model = loaded(name)
    before = model.vision_passes
    model.answer([ask(Generate(2), i, q) for q in QUESTIONS[:2] for i in (TALL, WIDE)], IMAGES)
    model.answer([ask(Generate(2), WIDE, QUESTIONS[2])], IMAGES)
    assert model.vision_passes - before == 2
    assert model.work["prefills"] == (5 if name in ("blip2_t5", "instructblip") else 2)


def test_drafts_of_different_images_and_lengths_advance_together(loaded):
    model = loaded("qwen3_5")
    replies = model.answer([ask(Generate(30), image, QUESTIONS[2]) for image in IMAGES], IMAGES)
    assert [reply.finish for reply in replies] == ["length"] * 3
    assert model.work["most_rows"] == 3
    assert model.work["decoder_passes"] < 45  # alone, they take 90


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_a_model_whose_prompt_attends_both_ways_is_found_out_and_asked_alone(saved, precision):
    model, suite = from_weights(Weights(saved("paligemma")), precision, "cpu").load_with_suite()
    assert suite.run(model, parity.EXACT).passed
    cautions = model.measure([RequestShape(ask(Generate(1), WIDE, "Why?"), ((9, 9),))]).cautions
    assert "answer en …" in cautions[0]
    assert "one request at a time, since its prompt's tokens attend to later ones" in cautions[1]


def test_wrong_positions_are_found_out_in_the_trial_and_else_by_parity(saved, monkeypatch):
    weights, advance = Weights(saved("qwen3_5")), Stepper.advance
    model, suite = from_weights(weights, device="cpu").load_with_suite()
    assert suite.run(model, parity.EXACT).passed

    def flat(self, state, tokens):
        positions = torch.full_like(state.positions, state.length - 1)
        return advance(self, replace(state, positions=positions), tokens)

    monkeypatch.setattr(Stepper, "advance", flat)
    assert not suite.run(model, parity.EXACT).passed
    assert isinstance(running.load(weights, "fp32", "cpu").sharing, str)


@pytest.mark.parametrize("name", ["qwen3_5", "gemma4", "deepseek_vl", "blip2_opt"])
def test_an_embedding_is_the_mean_of_what_the_language_model_gets(saved, loaded, name):
    plain, seen = Plain(saved(name)), []
    inputs = plain.inputs(ask(Embed(), WIDE, "Why?"))
    language = getattr(plain.model, "language_model", None) or plain.model.get_decoder()
    language.register_forward_pre_hook(
        lambda _, args, given: seen.append(given["inputs_embeds"]), with_kwargs=True
    )
    with torch.inference_mode():
        plain.model(**inputs)
    expected = seen[0][inputs["input_ids"] == plain.model.config.image_token_id].mean(0)
    [reply] = loaded(name).answer([ask(Embed(), WIDE)], IMAGES)
    assert reply.scores == pytest.approx(expected.tolist(), abs=1e-5)
    assert "embeddings" in from_weights(Weights(saved(name)), device="cpu").info.abilities


def test_instructblip_declares_no_embeddings_and_takes_one_image(saved, loaded):
    info = from_weights(Weights(saved("instructblip")), device="cpu").info
    assert info.abilities == ("questions", "continuations")
    assert "qformer_tokenizer/tokenizer.json" in info.source.files
    model, two = loaded("instructblip"), ask(Generate(1), WIDE, TALL, "Why?")
    assert "takes one image" in model.answer([two], IMAGES)[0].text
    assert "one image at a time" in model.measure([RequestShape(two, ((9, 9),) * 2)]).refusal[0]


def test_a_model_with_no_template_gets_a_stated_form_or_the_profiles(loaded):
    template = loaded("blip2_opt")._chat.template

    def rendered(*turns):
        return template.render(turns, None, has_image=True)

    first, said = Turn("user", WIDE, "Why?"), Turn("assistant", "No.")
    assert rendered(Turn("system", "Be brief."), first, said, Turn("user", "Sure?")) == (
        "<image>Question: Be brief.\nWhy? Answer: No. Question: Sure? Answer:"
    )
    assert rendered(Turn("user", WIDE, "Why? Short answer:")) == "<image>Why? Short answer:"


@pytest.mark.parametrize("name", [*CHATS, "instructblip"])
def test_a_users_text_never_becomes_special_tokens(loaded, name):
    model = loaded(name)
    words = {"input_ids": model._stock.processor.tokenizer}
    if name == "instructblip":
        words["qformer_input_ids"] = model._stock.processor.qformer_tokenizer
    for key, tokenizer in words.items():
        special = {n: t.content for n, t in tokenizer.added_tokens_decoder.items() if t.special}
        plain, spelled = (
            model._inputs(ask(Generate(1), WIDE, text), [IMAGES[WIDE]])[key][0].tolist()
            for text in ("Why?", "".join(special.values()))
        )
        assert [t for t in spelled if t in special] == [t for t in plain if t in special]


def test_reasoning_that_the_template_opens_is_marked_in_the_reply(copy_of):
    path = (folder := copy_of("qwen3_5")) / "chat_template.jinja"
    path.write_text(path.read_text() + "{{ '<think>\\n' if enable_thinking }}")
    asked = [replace(ask(Generate(2), "Why?"), reasoning=each) for each in (True, False)]
    on, off = running.load(Weights(folder), "fp32", "cpu").answer(asked, {})
    assert on.text.startswith("<think>")
    assert not off.text.startswith("<think>")


@pytest.mark.parametrize("name", [*CHATS, *BLIPS])
def test_a_prompt_is_measured_as_the_processor_makes_it(saved, loaded, name):
    shown = (WIDE, "Then:", TALL) if name in CHATS else (WIDE,)
    request = ask(Generate(7), *shown, QUESTIONS[0])
    sizes = tuple(IMAGES[ref].size for ref in request.images)
    found = loaded(name).measure([RequestShape(request, sizes)])
    assert found.prompt_tokens == Plain(saved(name)).inputs(request)["input_ids"].shape[1]
    assert found.reply_tokens == 7


def test_a_request_past_the_context_fails_alone(loaded):
    requests = [ask(Generate(2), WIDE, "Why?"), ask(Generate(2048), WIDE, "Why?")]
    fits, long = loaded("deepseek_vl").answer(requests, IMAGES)
    assert not fits.failed
    assert long.failed
    assert "context of 2,048 tokens" in long.text


@pytest.mark.parametrize(("name", "tokens"), [("qwen3_5", 2), ("internvl", 4), ("mistral3", 6)])
def test_max_pixels_limits_an_images_tokens(saved, name, tokens):
    """90 by 50 pixels become 32 by 16 for Qwen, one tile for InternVL and 42 by 23 for Mistral."""
    model = running.load(Weights(saved(name), max_pixels=1024), "fp32", "cpu")
    made = model._inputs(ask(Generate(1), WIDE, "Why?"), [model._stock.shown(IMAGES[WIDE])])
    assert (made["input_ids"] == model._config.image_token).sum() == tokens


def test_a_batch_that_runs_out_of_memory_is_halved_and_counted(loaded, monkeypatch):
    model, advance, most = loaded("gemma4"), Stepper.advance, [1]
    requests = [ask(Generate(20), WIDE, f"Is it {number}?") for number in range(4)]
    expected = model.answer(requests, IMAGES)

    def cramped(self, state, tokens):
        if len(tokens) > most[0]:
            raise torch.OutOfMemoryError("CUDA out of memory, with patient Doe")
        return advance(self, state, tokens)

    monkeypatch.setattr(Stepper, "advance", cramped)
    assert model.answer(requests, IMAGES) == expected
    assert model.halved_batches == 3
    most[0] = 0
    [reply] = model.answer(requests[:1], IMAGES)
    assert reply.failed
    assert "ran out of memory" in reply.text
    assert "Doe" not in reply.text


def test_the_last_request_of_a_failed_batch_is_tried_alone(loaded, monkeypatch):
    model, advance, failures = loaded("gemma4"), Stepper.advance, [torch.OutOfMemoryError("")]
    requests = [ask(Generate(tokens), WIDE, "Is it?") for tokens in (1, 20)]
    expected = model.answer(requests, IMAGES)

    def fails_once(self, state, tokens):
        if finished and failures:
            raise failures.pop()
        return advance(self, state, tokens)

    monkeypatch.setattr(Stepper, "advance", fails_once)
    finished = []
    for _, reply in model.stream(requests, IMAGES):
        finished += [reply]
    assert (finished, failures) == (expected, [])


def test_an_adapter_is_merged(saved, tmp_path):
    plain, request = Plain(saved("internvl")), ask(NextToken(YES_NO), WIDE, QUESTIONS[0])
    before = plain.option(request, "yes")
    config = peft.LoraConfig(r=2, target_modules=["q_proj", "v_proj"], init_lora_weights=False)
    peft.get_peft_model(plain.model, config).save_pretrained(tmp_path)
    model = running.load(Weights(saved("internvl"), tmp_path), "fp32", "cpu")
    score = model.answer([request], IMAGES)[0].scores[0]
    assert score == pytest.approx(plain.option(request, "yes"), abs=1e-4)
    assert score != pytest.approx(before, abs=1e-2)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_quantised_checkpoint_runs_as_it_is_stored(published, tmp_path, bits):
    folder = shutil.copytree(
        published("llava"), tmp_path / "packed", ignore=shutil.ignore_patterns("model*")
    )
    packing = transformers.BitsAndBytesConfig(
        **{f"load_in_{bits}bit": True}, bnb_4bit_quant_type="nf4"
    )
    transformers.AutoModelForImageTextToText.from_pretrained(
        published("llava"), quantization_config=packing, device_map="cpu"
    ).save_pretrained(folder)
    assert any(t.element_size() == 1 for t in load_file(folder / "model.safetensors").values())

    runnable, request = (
        from_weights(Weights(folder), device="cpu"),
        ask(NextToken(YES_NO), WIDE, "?"),
    )
    assert model_name(runnable.info) == f"packed (general-cpu, fp32 from bitsandbytes {bits}-bit)"
    assert "bitsandbytes" in runnable.info.versions
    model, suite = runnable.load_with_suite()
    assert suite.run(model, parity.EXACT).passed
    score = model.answer([request], IMAGES)[0].scores[0]
    assert score == pytest.approx(Plain(folder).option(request, "yes"), abs=1e-4)
    assert score != pytest.approx(Plain(published("llava")).option(request, "yes"), abs=1e-4)
    with pytest.raises(ModelError, match="cannot be merged into quantised"):
        from_weights(Weights(folder, tmp_path), device="cpu")


def test_fp8_weights_are_expanded_with_their_scales_and_the_results_say_so(copy_of):
    path, request = (folder := copy_of("internvl")) / "model.safetensors", ask(Generate(8), WIDE)
    state = load_file(path)
    linear = [name for name in state if name.endswith("proj.weight") and "language" in name]
    packed = {name: (state[name] * 4).to(torch.float8_e4m3fn) for name in linear}
    save_file(state | {name: tensor.float() / 4 for name, tensor in packed.items()}, path)
    expected = Plain(folder).option(request, "yes")
    blocks = {name: [side // 16 for side in state[name].shape] for name in linear}
    scales = {f"{name}_scale_inv": torch.full(shape, 0.25) for name, shape in blocks.items()}
    save_file(state | packed | scales, path)
    configure(folder, quantization_config={"quant_method": "fp8", "weight_block_size": [16, 16]})

    model = running.load(Weights(folder), "fp32", "cpu")
    [reply] = model.answer([replace(request, want=NextToken(YES_NO))], IMAGES)
    assert reply.scores[0] == pytest.approx(expected, abs=1e-4)
    assert "expanded to fp32" in model.measure([RequestShape(request, ((9, 9),))]).cautions[0]


@pytest.mark.parametrize(
    ("settings", "cause", "status"),
    [
        ({"quantization_config": {"quant_method": "awq"}}, "needs gptqmodel", "needs"),
        ({"quantization_config": {"quant_method": "vptq"}}, "needs an NVIDIA GPU", "needs"),
        ({"quantization_config": {"quant_method": "modelopt"}}, "does not know", "closed"),
        ({"model_type": "maira2"}, "'maira2' is not among", "closed"),
        ({"model_type": "llama"}, "'llama' is not among", "closed"),
    ],
)
def test_audit_and_doctor_name_what_a_checkpoint_needs(folders, copy_of, settings, cause, status):
    configure(folder := copy_of("internvl"), **settings)
    with pytest.raises(ModelError, match=cause):
        from_weights(Weights(folder), device="cpu")
    [route] = (each for each in routes_of(folders, str(folder)).routes if each.name == "general")
    assert route.status == status
    assert cause in " ".join([route.detail, *route.needs])


def test_a_missing_tensor_is_refused(copy_of):
    path = (folder := copy_of("internvl")) / "model.safetensors"
    save_file(dict(list(load_file(path).items())[1:]), path)
    with pytest.raises(ModelError, match="are missing"):
        running.load(Weights(folder), "fp32", "cpu")


@pytest.mark.parametrize("settings", [{}, {"quantization_config": {"quant_method": "fp8"}}])
def test_weights_whose_scales_would_be_skipped_are_refused(copy_of, settings):
    """ModelOpt states its method in a file of its own, and AutoFP8 names its scales otherwise."""
    path = (folder := copy_of("internvl")) / "model.safetensors"
    state, scale = load_file(path), torch.tensor(0.25)
    unread = {"ahead.proj.weight": torch.ones(2), "ahead.proj.weight_scale": scale}
    save_file(state | unread, path)
    running.load(Weights(folder), "fp32", "cpu")
    name = next(name for name in state if name.endswith("down_proj.weight"))
    packed = (state[name] / scale).to(torch.float8_e4m3fn)
    save_file(state | {name: packed, f"{name}_scale": scale}, path)
    configure(folder, **settings)
    with pytest.raises(ModelError, match=r"would not apply .*down_proj\.weight_scale"):
        running.load(Weights(folder), "fp32", "cpu")


def test_an_adapter_that_lies_among_the_weights_is_not_added_unasked(copy_of):
    config = peft.LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
    peft.get_peft_model(Plain(folder := copy_of("internvl")).model, config).save_pretrained(folder)
    with pytest.raises(ModelError, match="both a whole model and an adapter"):
        running.load(Weights(folder), "fp32", "cpu")


@pytest.mark.parametrize("name", ["internvl", "blip2_t5"])
def test_logits_are_not_rounded_to_half_precision(saved, name):
    model, seen = running.load(Weights(saved(name)), "bf16", "cpu"), []
    head, words = model._stock.writer.get_output_embeddings(), model._stock.processor.tokenizer
    head.register_forward_pre_hook(lambda _, args: seen.append(args[0][0, -1]))
    [reply] = model.answer([ask(Continuations(("Yes",)), WIDE, "Why?")], IMAGES)
    expected = (head.weight.double() @ seen[-1].double()).log_softmax(0)
    [token] = words.encode("Yes", add_special_tokens=False)
    assert reply.scores[0] == pytest.approx(float(expected[token]), abs=1e-5)


def test_a_model_that_changes_its_towers_output_in_place_answers_the_same_twice(saved):
    """Gemma 3n does."""
    model = running.load(Weights(saved("internvl")), "fp32", "cpu")

    def scale(_, args, output):
        output.last_hidden_state += torch.arange(16)

    model._stock.model.get_encoder("image").register_forward_hook(scale)
    first, second = (model.answer([ask(Embed(), WIDE)], IMAGES) for _ in range(2))
    assert first == second


def test_doctor_counts_the_weights_once_and_gives_the_least_gpu_memory(folders, copy_of):
    counted = Plain(folder := copy_of("mistral3")).model.num_parameters()
    shutil.copy(folder / "model.safetensors", folder / "consolidated.safetensors")
    assert Weights(folder).parameters() == counted
    sizes = {"num_hidden_layers": 40, "num_key_value_heads": 8, "head_dim": 128}
    configure(folder, text_config={"model_type": "mistral", **sizes})
    # 4 caches x 4,096 tokens x 2 x 40 layers x 8 heads x 128 x 2 bytes is 2.7 GB.
    assert "needs at least 3 GB" in routes_of(folders, str(folder)).routes[3].detail


def test_code_in_a_checkpoint_never_runs(copy_of, loaded, tmp_path):
    folder, ran = copy_of("qwen3_5"), tmp_path / "ran"
    (folder / "custom_generate").mkdir()
    for name in ("own.py", "custom_generate/generate.py"):
        (folder / name).write_text(f"open({str(ran)!r}, 'w')")
    classes = ("Config", "ModelForImageTextToText", "Processor", "ImageProcessor")
    own = {**{f"Auto{name}": "own.Own" for name in classes}, "AutoTokenizer": ["own.Own", None]}
    for path in folder.glob("*config.json"):
        configure(folder, path.name, auto_map=own)
    configure(folder, attn_implementation="someone/kernel", _attn_implementation="someone/kernel")
    # transformers hands contrastive search to code on the hub.
    configure(folder, "generation_config.json", do_sample=False, penalty_alpha=0.6, top_k=4)
    asked = [ask(Generate(5), WIDE, "Why?")]
    model = running.load(Weights(folder), "fp32", "cpu")
    assert model.answer(asked, IMAGES) == loaded("qwen3_5").answer(asked, IMAGES)
    assert "code of its own" in model.measure([RequestShape(asked[0], ((9, 9),))]).cautions[0]

    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(ran),)

    state = load_file(folder / "model.safetensors")
    torch.save({**state, "payload": Payload()}, folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(ModelError, match="not a whole"):
        running.load(Weights(folder), "fp32", "cpu")
    configure(folder, "preprocessor_config.json", image_processor_type="OwnImageProcessor")
    with pytest.raises(ModelError, match="needs code that ships with it"):
        from_weights(Weights(folder), device="cpu")
    assert not ran.exists()


@pytest.mark.parametrize("name", ["qwen3_5", "blip2_opt"])
def test_a_folder_without_its_tokenizer_is_refused(copy_of, name):
    for path in list((folder := copy_of(name)).glob("tokenizer*")):
        path.unlink()
    with pytest.raises(ModelError, match="vocabulary is missing"):
        from_weights(Weights(folder), device="cpu")


def test_convert_points_to_the_general_route(saved, tmp_path):
    with pytest.raises(ModelError, match="'gemma4' cannot be converted") as refusal:
        convert(Weights(saved("gemma4")), tmp_path / "converted")
    assert f"overread audit --model {saved('gemma4')}" in refusal.value.remedy


def test_a_family_can_be_forced_onto_the_general_route(folders, vault, chest, tiny_weights):
    settings = {"probes": ["factuality"], "limit": 2}
    for general in (None, True):
        audit_as_ordered(
            folders, vault, settings=settings, model=str(tiny_weights), general=general
        )
    own, forced = sorted(vault.runs.all(), key=lambda run: run.id)
    assert (own.spec.model.runtime, forced.spec.model.runtime) == ("torch-cpu", "general-cpu")
    assert own.spec.model.identity != forced.spec.model.identity
    routes = routes_of(folders, str(tiny_weights))
    assert routes.default == "torch"
    assert routes.routes[3].command.endswith("--general")


def test_the_commands_take_the_route_by_themselves_and_name_it(overread, chest, saved, tmp_path):
    folder = saved("qwen3_5")
    said = CliRunner().invoke(doctor, [str(folder), "--json"], env=overread.environment)
    found = json.loads(said.stdout)
    statuses = {route["name"]: route["status"] for route in found["routes"]}
    assert (found["default"], statuses["general"], statuses["onnx"]) == (
        "general",
        "ready",
        "closed",
    )

    flags = ("--probes", "factuality", "--limit", 2, "--closed-tokens", 3, "--workers", 2)
    results = overread.json("audit", "--model", folder, "--cohort", "chest", *flags)
    assert results["model"]["runtime"] == "general-cpu"
    assert results["complete"]
    assert results["requests"]["errors"] == 0
    overread("report", "--out", tmp_path / "report")
    assert "general-cpu" in " ".join(pages(tmp_path / "report"))
