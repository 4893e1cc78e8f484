"""Tiny random checkpoints of architectures that have no family file, saved as they are published.

Each design returns a config and the parts of a processor. A video processor needs torchvision, so
the parts are saved one by one, as in most published folders.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import torch
import transformers
from tokenizers import processors

from random_checkpoints import _TEXT, _VISION, _qwen, _template, _tokenizer

_CHATML = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
_SIGLIP = {**_VISION, "model_type": "siglip_vision_model", "image_size": 32, "patch_size": 8}
_SQUARE = {"height": 32, "width": 32}


class Design(NamedTuple):
    config: Any
    images: Any
    words: Any
    template: str | None
    settings: dict[str, Any]


def _chatml(image: str) -> str:
    before = "'<|im_start|>' + turn.role + '\\n'"
    return _template("", before, image, "<|im_end|>\n", "<|im_start|>assistant\n")


def _text(words: Any, kind: str, **more: Any) -> dict[str, Any]:
    ids = {f"{n}_token_id": getattr(words, f"{n}_token_id") for n in ("bos", "eos", "pad")}
    return {**_TEXT, "model_type": kind, "vocab_size": len(words), **ids, **more}


def _of_qwen(kind: str, text: dict[str, Any], vision: dict[str, Any]) -> Design:
    config, made = _qwen("Qwen3VL", {}, {})
    ids = {name: value for name, value in vars(config).items() if name.endswith("_token_id")}
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    tower = {"num_heads": 2, "depth": 2, "patch_size": 8, "initializer_range": 0.15, **vision}
    base = {**_TEXT, "vocab_size": len(made.tokenizer), "rope_parameters": rope}
    config = getattr(transformers, f"{kind}Config")(
        text_config={**base, "bos_token_id": None, "eos_token_id": None, **text},
        vision_config=tower,
        **ids,
    )
    return Design(config, made.image_processor, made.tokenizer, made.chat_template, {})


_QWEN3_TOWER = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "out_hidden_size": 32,
    "num_position_embeddings": 25,
}


def qwen3_5() -> Design:
    """It has recurrent layers, and positions on three axes."""
    heads = {"linear_num_key_heads": 2, "linear_num_value_heads": 4}
    widths = {"head_dim": 32, "linear_key_head_dim": 8, "linear_value_head_dim": 8}
    layers = {"layer_types": ["linear_attention", "full_attention"]}
    return _of_qwen("Qwen3_5", {**heads, **widths, **layers}, _QWEN3_TOWER)


def qwen2_vl() -> Design:
    return _of_qwen("Qwen2VL", {}, {"embed_dim": 16, "hidden_size": 32})


def qwen3_vl_moe() -> Design:
    experts = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 16}
    tower = {**_QWEN3_TOWER, "deepstack_visual_indexes": [0]}
    return _of_qwen("Qwen3VLMoe", {"head_dim": 8, **experts}, tower)


def internvl() -> Design:
    marks = {
        "start_image_token": "<img>",
        "end_image_token": "</img>",
        "context_image_token": "<IMG_CONTEXT>",
        "video_token": "<video>",
    }
    special = [*_CHATML, *marks.values()]
    words = _tokenizer(special, eos_token="<|im_end|>", extra_special_tokens=marks)
    config = transformers.InternVLConfig(
        text_config=_text(words, "qwen2"),
        vision_config={**_VISION, "image_size": [32, 32], "patch_size": [8, 8]},
        image_token_id=words.context_image_token_id,
        image_seq_length=4,
    )
    images = transformers.GotOcr2ImageProcessorPil(size=_SQUARE, max_patches=4)
    return Design(config, images, words, _chatml("<IMG_CONTEXT>\n"), {"image_seq_length": 4})


def mistral3() -> Design:
    """Its template tells the date, as Mistral Small's does."""
    special = ["<pad>", "<s>", "</s>", "[INST]", "[/INST]", "[IMG]", "[IMG_BREAK]", "[IMG_END]"]
    words = _tokenizer(special, bos_token="<s>", eos_token="</s>")
    opening = "<s>Today is {{ strftime_now('%Y-%m-%d') }}."
    template = _template(opening, "'[INST]' + turn.role", "[IMG]", "</s>", "[/INST]")
    tower = {**_VISION, "model_type": "pixtral", "image_size": 64, "patch_size": 8, "head_dim": 8}
    config = transformers.Mistral3Config(
        text_config=_text(words, "mistral", head_dim=8, sliding_window=None),
        vision_config=tower,
        image_token_index=words.convert_tokens_to_ids("[IMG]"),
    )
    images = transformers.PixtralImageProcessorPil(size={"longest_edge": 64}, patch_size=8)
    return Design(config, images, words, template, {"patch_size": 8, "spatial_merge_size": 2})


def gemma4() -> Design:
    """It has a sliding window, layers that share a cache, and two-way attention in an image."""
    marks = {
        "boi_token": "<|image>",
        "eoi_token": "<image|>",
        "image_token": "<|image|>",
        "boa_token": "<|audio>",
        "eoa_token": "<audio|>",
        "audio_token": "<|audio|>",
    }
    turns = ["<|turn>", "<turn|>", "<|channel>", "<channel|>", "<|video|>"]
    special = ["<pad>", "<bos>", *turns, *marks.values()]
    words = _tokenizer(special, bos_token="<bos>", eos_token="<turn|>", extra_special_tokens=marks)
    prompt = "<|turn>model\n"
    template = _template("<bos>", "'<|turn>' + turn.role + '\\n'", "<|image|>", "<turn|>\n", prompt)
    text = _text(words, "gemma4_text", head_dim=8, global_head_dim=16, num_hidden_layers=4)
    text |= {"layer_types": ["sliding_attention", "full_attention"] * 2, "sliding_window": 12}
    text |= {"vocab_size_per_layer_input": len(words), "hidden_size_per_layer_input": 4}
    text |= {"num_kv_shared_layers": 2, "use_bidirectional_attention": "vision"}
    tower = {**_VISION, "num_key_value_heads": 2, "head_dim": 8, "patch_size": 4}
    config = transformers.Gemma4Config(
        text_config=text,
        vision_config={**tower, "pooling_kernel_size": 2, "position_embedding_size": 64},
        video_token_id=words.convert_tokens_to_ids("<|video|>"),
        initializer_range=0.15,
        **{f"{n}_token_id": getattr(words, f"{n}_token_id") for n in ("boi", "eoi", "image")},
    )
    images = transformers.Gemma4ImageProcessorPil(
        patch_size=4, pooling_kernel_size=2, max_soft_tokens=70
    )
    return Design(config, images, words, template, {})


def deepseek_vl() -> Design:
    """Its question follows the image's last token directly."""
    marks = {"image_token": "<image_placeholder>"}
    special = ["<pad>", "<s>", "</s>", *marks.values()]
    words = _tokenizer(special, bos_token="<s>", eos_token="</s>", extra_special_tokens=marks)
    role = "turn.role | capitalize + ': '"
    template = _template("", role, "<image_placeholder>", "\n\n", "Assistant:")
    config = transformers.DeepseekVLConfig(
        text_config=_text(words, "llama"),
        vision_config={**_SIGLIP, "vision_use_head": False},
        image_token_id=words.image_token_id,
    )
    images = transformers.DeepseekVLImageProcessorPil(size=_SQUARE, min_size=4)
    return Design(config, images, words, template, {"num_image_tokens": 16})


def _blip(kind: str, language: str) -> Design:
    special = ["<pad>", "</s>", "<image>"]
    if language == "t5":
        words = _tokenizer(special, eos_token="</s>")
        words.backend_tokenizer.post_processor = processors.TemplateProcessing(
            "$A </s>", special_tokens=[("</s>", words.eos_token_id)]
        )
        text = {"model_type": "t5", "vocab_size": len(words), "d_model": 32, "d_kv": 8, "d_ff": 64}
        text |= {"num_layers": 2, "num_heads": 4, "eos_token_id": words.eos_token_id}
        text |= dict.fromkeys(("pad_token_id", "decoder_start_token_id"), words.pad_token_id)
    else:
        words = _tokenizer(special, bos_token="</s>", eos_token="</s>")
        opt = {"ffn_dim": 64, "word_embed_proj_dim": 32, "init_std": 0.15}
        text = _text(words, language, **(opt if language == "opt" else {}))
    config = getattr(transformers, f"{kind}Config")(
        text_config=text,
        vision_config={**_VISION, "image_size": 32, "patch_size": 8},
        qformer_config={**_VISION, "vocab_size": len(words) + 2, "encoder_hidden_size": 16},
        num_query_tokens=4,
        image_token_index=words.convert_tokens_to_ids("<image>"),
        initializer_range=0.15,
    )
    images = transformers.BlipImageProcessorPil(size=_SQUARE)
    return Design(config, images, words, None, {"num_query_tokens": 4})


def blip2_opt() -> Design:
    return _blip("Blip2", "opt")


def blip2_t5() -> Design:
    """It is an encoder and a decoder."""
    return _blip("Blip2", "t5")


def instructblip() -> Design:
    """Its Q-Former reads the question, so an image's features depend on that."""
    return _blip("InstructBlip", "llama")


def llava_onevision() -> Design:
    words = _tokenizer([*_CHATML, "<image>", "<video>"], eos_token="<|im_end|>")
    grids = [[32, 32], [32, 64], [64, 32], [64, 64]]
    config = transformers.LlavaOnevisionConfig(
        text_config=_text(words, "qwen2"),
        vision_config={**_SIGLIP, "vision_use_head": False},
        image_token_index=words.convert_tokens_to_ids("<image>"),
        video_token_index=words.convert_tokens_to_ids("<video>"),
        image_grid_pinpoints=grids,
    )
    images = transformers.LlavaOnevisionImageProcessorPil(size=_SQUARE, image_grid_pinpoints=grids)
    settings = {"num_image_tokens": 16, "vision_feature_select_strategy": "full"}
    return Design(config, images, words, _chatml("<image>\n"), settings)


def paligemma() -> Design:
    """All of its prompt's tokens attend to each other."""
    words = _tokenizer(["<pad>", "<bos>", "<eos>", "<image>"], bos_token="<bos>", eos_token="<eos>")
    config = transformers.PaliGemmaConfig(
        text_config=_text(words, "gemma", head_dim=8),
        vision_config={**_SIGLIP, "vision_use_head": False},
        image_token_index=words.convert_tokens_to_ids("<image>"),
        projection_dim=32,
        hidden_size=32,
    )
    images = transformers.SiglipImageProcessorPil(size=_SQUARE)
    images.image_seq_length = 16
    return Design(config, images, words, None, {})


DESIGNS: dict[str, Callable[[], Design]] = {
    design.__name__: design
    for design in (
        *(qwen3_5, internvl, mistral3, gemma4, blip2_opt, blip2_t5, instructblip, deepseek_vl),
        *(qwen2_vl, qwen3_vl_moe, llava_onevision, paligemma),
    )
}


def save(name: str, folder: Path) -> Path:
    """Save a tiny checkpoint, and return its folder. It asks for sampling, as published ones do."""
    design = DESIGNS[name]()
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(design.config)
    for part, weights in model.named_parameters():
        # Some start at zero or nearly so, which would hide the image.
        if weights.ndim > 1 and weights.std() < 0.05 and "conv1d" not in part:
            torch.nn.init.normal_(weights, std=0.15)
    model.generation_config.update(do_sample=True, repetition_penalty=1.5)
    model.save_pretrained(folder)
    design.images.save_pretrained(folder)
    design.words.save_pretrained(folder)
    (folder / "processor_config.json").write_text(json.dumps(design.settings))
    if design.template:
        (folder / "chat_template.jinja").write_text(design.template)
    if name == "instructblip":
        asking = _tokenizer(["[PAD]", "[CLS]", "[SEP]"], cls_token="[CLS]", sep_token="[SEP]")
        asking.save_pretrained(folder / "qformer_tokenizer")
    return folder
