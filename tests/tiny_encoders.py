"""Tiny random-weight encoders and a tiny text-only chat model, saved as their makers would."""

import string

import torch
import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

_SIZES = {
    "hidden_size": 16,
    "intermediate_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "initializer_range": 0.3,
}
_SEEING = {**_SIZES, "image_size": 32, "patch_size": 16}


def _tokenizer():
    words = [
        "[UNK]",
        "[CLS]",
        "[SEP]",
        "[PAD]",
        "yes",
        "no",
        *string.ascii_uppercase,
        *"0123456789",
        "maybe",
        "unknown",
        "none",
    ]
    backend = Tokenizer(models.WordLevel({word: n for n, word in enumerate(words)}, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    backend.post_processor = processors.TemplateProcessing(
        "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1", [("[CLS]", 1), ("[SEP]", 2)]
    )
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend,
        unk_token="[UNK]",
        sep_token="[SEP]",
        pad_token="[PAD]",
        model_input_names=["input_ids", "token_type_ids"],
    )


def _saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return folder


def classifier(folder, labels, **settings):
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=64, id2label=dict(enumerate(labels)), **_SIZES, **settings
    )
    return _saved(folder, transformers.BertForSequenceClassification(config), _tokenizer())


def chat_model(folder):
    torch.manual_seed(0)
    tokenizer = _tokenizer()
    tokenizer.chat_template = "{% for m in messages %}{{ m.content }} [SEP] {% endfor %}"
    config = transformers.LlamaConfig(vocab_size=len(tokenizer), **_SIZES)
    return _saved(folder, transformers.LlamaForCausalLM(config), tokenizer)


def image_model(folder, kind):
    torch.manual_seed(0)
    square = {"height": 32, "width": 32}
    towers = {"text_config": {**_SIZES, "vocab_size": 8}, "vision_config": _SEEING}
    if kind == "vit":
        model = transformers.ViTForImageClassification(transformers.ViTConfig(**_SEEING))
        processor = transformers.ViTImageProcessorPil(size=square)
    elif kind == "resnet":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
        model = transformers.ResNetForImageClassification(config)
        processor = transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32})
    elif kind == "clip":
        model = transformers.CLIPModel(transformers.CLIPConfig(**towers, projection_dim=16))
        processor = transformers.CLIPImageProcessorPil(size={"shortest_edge": 32}, crop_size=square)
    else:
        model = transformers.SiglipModel(transformers.SiglipConfig(**towers))
        processor = transformers.SiglipImageProcessorPil(size=square)
    return _saved(folder, model, processor)
