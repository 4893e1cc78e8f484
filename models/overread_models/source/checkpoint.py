"""Loads published weights with their processor. Code shipped beside them never runs."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer

from overread.core.errors import ModelError
from overread_models.families import Family, family_named
from overread_models.recipe import Recipe

_LOCAL = {"local_files_only": True, "trust_remote_code": False}


@dataclass(frozen=True, slots=True)
class Checkpoint:
    family: Family
    model: Any
    processor: Any
    recipe: Recipe

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.processor.tokenizer.backend_tokenizer.to_str())


def load_checkpoint(weights: Path, max_pixels: int | None) -> Checkpoint:
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        family = family_named(json.loads((weights / "config.json").read_bytes())["model_type"])
        processor = transformers.AutoProcessor.from_pretrained(weights, backend="pil", **_LOCAL)
        if max_pixels is not None:
            family.cap(processor, max_pixels)
        model, report = transformers.AutoModelForImageTextToText.from_pretrained(
            weights,
            dtype=torch.float32,
            attn_implementation="eager",
            weights_only=True,
            output_loading_info=True,
            **_LOCAL,
        )
    except ModelError:
        raise
    except Exception as error:  # each file format's reader has errors of its own
        raise _unreadable(weights, f"{type(error).__name__}: {error}".splitlines()[0]) from error
    if report["missing_keys"]:
        # transformers would fill them with random numbers, and parity would not notice.
        raise _unreadable(weights, f"{len(report['missing_keys'])} tensors are missing")
    if not processor.chat_template:
        raise _unreadable(weights, "it has no chat template")

    tokenizer = processor.tokenizer
    stops = model.generation_config.eos_token_id
    stops = tokenizer.eos_token_id if stops is None else stops
    recipe = Recipe(
        family=family.name,
        precision="fp32",
        template=processor.chat_template,
        template_tokens={
            name: token
            for name, token in tokenizer.special_tokens_map.items()
            if isinstance(token, str)
        },
        image_placeholder=processor.image_token,
        image_token=model.config.image_token_id,
        stop_tokens=[stops] if isinstance(stops, int) else list(stops),
        context=model.config.get_text_config().max_position_embeddings,
        max_pixels=max_pixels,
        preprocessing=family.preprocessing(processor),
    )
    return Checkpoint(family, model.eval().requires_grad_(False), processor, recipe)


def _unreadable(weights: Path, why: str) -> ModelError:
    return ModelError(
        f"{weights} is not a whole checkpoint: {why}.",
        remedy="Copy or fetch the model again, with its config, tokenizer and processor files.",
    )
