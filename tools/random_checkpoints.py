"""Checkpoints with random weights, saved as their makers publish them. No download is needed."""

import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

from overread_models.export.checkpoint import without_video

_CORPUS = [
    "Answer the question with yes or no.\nIs there a pleural effusion on this chest X-ray?",
    "Does this radiograph show a pneumothorax, or cardiomegaly? Describe the image.",
    *["Yes", "No", "yes", "no", "User: Yes No yes no Assistant: user assistant model"] * 4,
]
_TEXT = {
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "initializer_range": 0.15,  # large enough for a mistake to move the logits
}
_VISION = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "initializer_range": 0.15,
}


def _tokenizer(special: list[str], **roles: Any) -> Any:
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    core.train_from_iterator(_CORPUS, trainer)
    core.add_special_tokens(special)
    if opening := roles.get("bos_token"):
        ids = [(opening, core.token_to_id(opening))]
        core.post_processor = processors.TemplateProcessing(f"{opening} $A", special_tokens=ids)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, pad_token=special[0], **roles
    )


def _template(opening: str, before: str, image: str, after: str, prompt: str) -> str:
    """Return a chat template. `before` is a Jinja expression of `turn`; the rest are literal."""
    return (
        f"{opening}{{% for turn in messages %}}{{{{ {before} }}}}{{% for part in turn.content %}}"
        f"{{{{ {image!r} if part.type == 'image' else part.text }}}}{{% endfor %}}"
        f"{{{{ {after!r} }}}}{{% endfor %}}{{{{ {prompt!r} if add_generation_prompt }}}}"
    )


def idefics3() -> tuple[Any, Any]:
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    special = ["<s>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
    words = _tokenizer(special + tiles, bos_token="<s>", eos_token="<end_of_utterance>")
    template = _template(
        "<s>", "turn.role | capitalize + ': '", "<image>", "<end_of_utterance>\n", "Assistant:"
    )
    images = transformers.models.idefics3.Idefics3ImageProcessorPil(
        size={"longest_edge": 64}, max_image_size={"longest_edge": 32}
    )
    config = transformers.Idefics3Config(
        text_config={**_TEXT, "model_type": "llama", "vocab_size": len(words), "pad_token_id": 0},
        vision_config={**_VISION, "image_size": 32, "patch_size": 8},
        image_token_id=words.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    return config, transformers.Idefics3Processor(images, words, 4, chat_template=template)


def gemma3(*, real_size: bool = False) -> tuple[Any, Any]:
    """Return a Gemma 3 config and processor. At real size, it has MedGemma 4B's dimensions."""
    marks = {
        "boi_token": "<start_of_image>",
        "eoi_token": "<end_of_image>",
        "image_token": "<image_soft_token>",
    }
    special = ["<pad>", "<bos>", "<start_of_turn>", "<end_of_turn>", *marks.values()]
    words = _tokenizer(
        special, bos_token="<bos>", eos_token="<end_of_turn>", extra_special_tokens=marks
    )
    role = "'<start_of_turn>' + turn.role | replace('assistant', 'model') + '\\n'"
    template = _template(
        "<bos>", role, "<start_of_image>", "<end_of_turn>\n", "<start_of_turn>model\n"
    )
    text = {
        **_TEXT,
        "vocab_size": len(words) - 1,  # the image's id lies outside it
        "head_dim": 8,
        "query_pre_attn_scalar": 8,
        "sliding_window": 12,
        "layer_types": ["sliding_attention", "full_attention"],
    }
    vision, tokens = {**_VISION, "image_size": 48, "patch_size": 8}, 9
    if real_size:
        text = {**_sizes(2560, 10240, 34, 8), "num_key_value_heads": 4, "head_dim": 256}
        text |= {"vocab_size": 262208, "sliding_window": 1024}
        vision, tokens = {**_sizes(1152, 4304, 27, 16), "image_size": 896, "patch_size": 14}, 256
    config = transformers.Gemma3Config(
        text_config=text,
        vision_config={**vision, "vision_use_head": False},
        mm_tokens_per_image=tokens,
        boi_token_index=words.boi_token_id,
        eoi_token_index=words.eoi_token_id,
        image_token_index=words.image_token_id,
    )
    side = vision["image_size"]
    images = transformers.Gemma3ImageProcessorPil(size={"height": side, "width": side})
    return config, transformers.Gemma3Processor(images, words, template, tokens)


def _sizes(width: int, inner: int, layers: int, heads: int) -> dict[str, int]:
    names = ("hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")
    return dict(zip(names, (width, inner, layers, heads), strict=True))


def _llava(kind: str, text: dict[str, Any], vision: dict[str, Any], **more: Any) -> tuple[Any, Any]:
    words = _tokenizer(["<s>", "</s>", "<image>"], bos_token="<s>", eos_token="</s>")
    template = _template("", "turn.role | upper + ': '", "<image>\n", " ", "ASSISTANT:")
    config = getattr(transformers, f"{kind}Config")(
        text_config={"vocab_size": len(words), **text},
        vision_config={**vision, "model_type": "clip_vision_model"},
        image_token_index=words.convert_tokens_to_ids("<image>"),
        **more,
    )
    side = vision["image_size"]
    images = getattr(transformers, f"{'CLIP' if kind == 'Llava' else kind}ImageProcessorPil")(
        size={"shortest_edge": side}, crop_size={"height": side, "width": side}, **more
    )
    processor = getattr(transformers, f"{kind}Processor")(
        images, words, vision["patch_size"], "default", template, num_additional_image_tokens=1
    )
    return config, processor


_CLIP = {**_VISION, "num_hidden_layers": 3, "image_size": 32, "patch_size": 8}


def llava(*, real_size: bool = False) -> tuple[Any, Any]:
    """Return a LLaVA config and processor. At real size, it has LLaVA-Med 7B's dimensions."""
    if not real_size:
        return _llava("Llava", {**_TEXT, "model_type": "llama"}, _CLIP)
    text = {**_sizes(4096, 14336, 32, 32), "model_type": "mistral", "num_key_value_heads": 8}
    vision = {**_sizes(1024, 4096, 24, 16), "image_size": 336, "patch_size": 14}
    return _llava("Llava", {**text, "vocab_size": 32000, "sliding_window": None}, vision)


def llava_next() -> tuple[Any, Any]:
    text = {**_TEXT, "model_type": "mistral", "sliding_window": 64}
    return _llava(
        "LlavaNext", text, _CLIP, image_grid_pinpoints=[[32, 64], [64, 32], [64, 64], [96, 32]]
    )


def _qwen(
    kind: str, text: dict[str, Any], vision: dict[str, Any], side: int = 80
) -> tuple[Any, Any]:
    marks = [f"<|{name}|>" for name in ("vision_start", "vision_end", "image_pad", "video_pad")]
    words = _tokenizer(
        ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *marks], eos_token="<|im_end|>"
    )
    template = _template(
        "<|im_start|>system\nYou are helpful.<|im_end|>\n",
        "'<|im_start|>' + turn.role + '\\n'",
        "<|vision_start|><|image_pad|><|vision_end|>",
        "<|im_end|>\n",
        "<|im_start|>assistant\n",
    )
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [2, 1, 1]}
    tower = {
        "hidden_size": 16,
        "intermediate_size": 32,
        "num_heads": 2,
        "depth": 3,
        "patch_size": 8,
    }
    roles = ("vision_start_token_id", "vision_end_token_id", "image_token_id", "video_token_id")
    config = getattr(transformers, f"{kind}Config")(
        text_config={**_TEXT, "vocab_size": len(words), "rope_parameters": rope, **text},
        vision_config={**tower, "out_hidden_size": 32, "initializer_range": 0.15, **vision},
        **dict(zip(roles, words.convert_tokens_to_ids(marks), strict=True)),
    )
    images = transformers.Qwen2VLImageProcessorPil(
        patch_size=config.vision_config.patch_size, min_pixels=32**2, max_pixels=side**2
    )
    processor = without_video(getattr(transformers, f"{kind}Processor"))
    return config, processor(images, words, chat_template=template)


def qwen2_5_vl(*, real_size: bool = False) -> tuple[Any, Any]:
    """Return a Qwen2.5-VL config and processor. At real size, it has Lingshu 7B's dimensions."""
    if not real_size:
        return _qwen("Qwen2_5_VL", {}, {"window_size": 32, "fullatt_block_indexes": [1]})
    rope = {"rope_type": "default", "rope_theta": 1e6, "mrope_section": [16, 24, 24]}
    text = {**_sizes(3584, 18944, 28, 28), "num_key_value_heads": 4, "vocab_size": 152064}
    text |= {"rope_parameters": rope, "initializer_range": 0.02}
    vision = {"hidden_size": 1280, "intermediate_size": 3420, "num_heads": 16, "depth": 32}
    vision |= {"patch_size": 14, "out_hidden_size": 3584, "initializer_range": 0.02}
    vision |= {"window_size": 112, "fullatt_block_indexes": [7, 15, 23, 31]}
    return _qwen("Qwen2_5_VL", text, vision, side=1008)


def qwen3_vl() -> tuple[Any, Any]:
    vision = {"num_position_embeddings": 25, "deepstack_visual_indexes": [0, 1]}
    return _qwen("Qwen3VL", {"head_dim": 8, "num_hidden_layers": 3}, vision)


DESIGNS: dict[str, Callable[[], tuple[Any, Any]]] = {
    design.__name__: design
    for design in (gemma3, idefics3, llava, llava_next, qwen2_5_vl, qwen3_vl)
}
LAYOUTS = (*DESIGNS, "llava_mistral")


def random_model(config: Any, processor: Any, dtype: torch.dtype = torch.float32) -> Any:
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(
        config, dtype=dtype, attn_implementation="eager"
    )
    for name, weights in model.named_parameters():
        if "projector" in name and weights.ndim == 2:  # some start at zero, which hides the image
            torch.nn.init.normal_(weights, std=len(weights) ** -0.5)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    return model


def save(layout: str, folder: Path) -> Path:
    """Save a tiny checkpoint in several shards, and return its folder."""
    if layout == "llava_mistral":
        return _save_llava_med(folder)
    config, processor = DESIGNS[layout]()
    random_model(config, processor).save_pretrained(folder, max_shard_size="100KB")
    processor.save_pretrained(folder)
    return folder


def _save_llava_med(folder: Path) -> Path:
    """Save a checkpoint in LLaVA-Med's layout.

    That has a flat config, the authors' tensor names, a SentencePiece model and no processor.
    """
    import sentencepiece

    folder.mkdir(parents=True, exist_ok=True)
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*" ".join(_CORPUS).splitlines(), "[INST] [/INST]"]),
        model_writer=(pieces := io.BytesIO()),
        model_type="bpe",
        vocab_size=380,
        byte_fallback=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(pieces.getvalue())
    marks = {"bos_token": "<s>", "eos_token": "</s>", "unk_token": "<unk>", "pad_token": "<unk>"}
    words = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "legacy": True, **marks}
    (folder / "tokenizer_config.json").write_text(json.dumps(words))

    text = {**_TEXT, "vocab_size": 380, "rope_theta": 1e6, "sliding_window": None}
    flat = {
        **text,
        "model_type": "llava_mistral",
        "architectures": ["LlavaMistralForCausalLM"],
        "image_aspect_ratio": "pad",
        "mm_projector_type": "mlp2x_gelu",
        "mm_vision_select_layer": -2,
        "mm_vision_tower": "openai/clip-vit-large-patch14-336",
    }
    (folder / "config.json").write_text(json.dumps(flat))
    torch.manual_seed(0)
    clip = transformers.CLIPVisionConfig(**{**_CLIP, "num_attention_heads": 1})
    parts = {
        "": transformers.MistralForCausalLM(transformers.MistralConfig(**text)),
        "model.vision_tower.vision_tower.vision_model.": transformers.CLIPVisionModel(clip),
        "model.mm_projector.": torch.nn.Sequential(
            torch.nn.Linear(16, 32), torch.nn.GELU(), torch.nn.Linear(32, 32)
        ),
    }
    for shard, (prefix, part) in enumerate(parts.items(), start=1):
        state = {prefix + n.removeprefix("vision_model."): t for n, t in part.state_dict().items()}
        save_file(state, folder / f"model-{shard:05}-of-00003.safetensors")
    return folder
