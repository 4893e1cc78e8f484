"""Checkpoints with random weights, saved as their makers publish them. No download is needed."""

from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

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


def tokenizer(special: list[str], **roles: Any) -> Any:
    core = Tokenizer(models.BPE())
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet, show_progress=False)
    core.train_from_iterator(_CORPUS, trainer)
    core.add_special_tokens(special)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=core, **roles)


def idefics3(folder: Path) -> Path:
    tiles = [f"<row_{row}_col_{column}>" for row in (1, 2) for column in (1, 2)]
    special = ["<s>", "<end_of_utterance>", "<image>", "<fake_token_around_image>", "<global-img>"]
    words = tokenizer(special + tiles, bos_token="<s>", eos_token="<end_of_utterance>")
    template = (
        "<s>{% for turn in messages %}{{ turn.role | capitalize }}:{% for part in turn.content %}"
        "{{ '<image>' if part.type == 'image' else ' ' + part.text }}{% endfor %}"
        "<end_of_utterance>\n{% endfor %}{{ 'Assistant:' if add_generation_prompt }}"
    )
    images = transformers.Idefics3ImageProcessorPil(
        size={"longest_edge": 64}, max_image_size={"longest_edge": 32}
    )
    processor = transformers.Idefics3Processor(
        images, words, image_seq_len=4, chat_template=template
    )
    config = transformers.Idefics3Config(
        text_config={**_TEXT, "model_type": "llama", "vocab_size": len(words), "pad_token_id": 0},
        vision_config={**_VISION, "image_size": 32, "patch_size": 8},
        image_token_id=words.convert_tokens_to_ids("<image>"),
        pad_token_id=0,
        scale_factor=2,
    )
    return _save(folder, config, processor)


def _save(folder: Path, config: Any, processor: Any) -> Path:
    torch.manual_seed(0)
    model = transformers.AutoModelForImageTextToText.from_config(config)
    model.generation_config.eos_token_id = processor.tokenizer.eos_token_id
    model.save_pretrained(folder)
    processor.save_pretrained(folder)
    return folder
