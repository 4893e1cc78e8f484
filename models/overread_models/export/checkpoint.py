"""Loads published weights with their processor, and reads the `RuntimeConfig` from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from tokenizers import Tokenizer
from transformers.models import idefics3
from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

from overread_models.export import llava_med
from overread_models.export.published import (
    DTYPES,
    LOCAL,
    fill_in_patch_settings,
    reading,
    require_every_tensor,
)
from overread_models.families import Family
from overread_models.runtime_config import CONTEXT, PACK, RuntimeConfig
from overread_models.weights import LLAVA_MED, Weights, unreadable

# transformers 5.17 misreads a docstring, and hides this class unless torchvision is installed.
idefics3.Idefics3ImageProcessorPil = Idefics3ImageProcessorPil


@dataclass(frozen=True, slots=True)
class Checkpoint:
    family: Family
    model: Any
    processor: Any
    runtime_config: RuntimeConfig

    def tokenizer(self) -> Tokenizer:
        return Tokenizer.from_str(self.processor.tokenizer.backend_tokenizer.to_str())


def load_checkpoint(weights: Weights, precision: str, device: str = "cpu") -> Checkpoint:
    family, folder = weights.family(), weights.folder
    options = {
        "dtype": DTYPES[precision],
        "attn_implementation": "eager",
        "output_loading_info": True,
    }
    with reading(folder):
        if weights.config()["model_type"] == LLAVA_MED:
            model, report, processor = llava_med.load(weights, options)
        else:
            processor = _processor(folder)
            model, report = transformers.AutoModelForImageTextToText.from_pretrained(
                folder, weights_only=True, **options, **LOCAL
            )
    require_every_tensor(folder, report)
    if weights.adapter:
        from overread_models.export.adapter import merge

        with reading(weights.adapter):
            model = merge(model, weights.adapter)
    processor.chat_template = processor.chat_template or processor.tokenizer.chat_template
    if not isinstance(processor.chat_template, str):
        raise unreadable(folder, "it has no chat template")
    with reading(folder):
        return assemble(family, model.to(device), processor, precision, weights.max_pixels)


def assemble(
    family: Family, model: Any, processor: Any, precision: str, max_pixels: int | None = None
) -> Checkpoint:
    if max_pixels is not None:
        family.limit_pixels(processor, model.config, max_pixels)
    tokenizer, text = processor.tokenizer, model.config.get_text_config()
    stops = model.generation_config.eos_token_id
    stops = tokenizer.eos_token_id if stops is None else stops
    named = tokenizer.special_tokens_map
    fields = {
        "family": family.name,
        "precision": precision,
        "template": processor.chat_template,
        "template_tokens": {name: token for name, token in named.items() if isinstance(token, str)},
        "image_placeholder": processor.image_token,
        "image_token": model.config.image_token_id,
        "stop_tokens": [stops] if isinstance(stops, int) else list(stops),
        "context": min(text.max_position_embeddings, CONTEXT),
        "pack": max(PACK, getattr(model.config, "mm_tokens_per_image", 0)),
        "max_pixels": max_pixels,
        "window": text.sliding_window if any(sliding_layers(text)) else None,
    }
    config = RuntimeConfig(**{**fields, **family.settings(processor, model.config)})
    return Checkpoint(family, model.eval().requires_grad_(False), processor, config)


def sliding_layers(text: Any) -> list[bool]:
    """Say for each layer whether it has sliding-window attention. In Mistral, all do or none."""
    if kinds := getattr(text, "layer_types", None):
        return [kind == "sliding_attention" for kind in kinds]
    return [bool(getattr(text, "sliding_window", None))] * int(text.num_hidden_layers)


def without_video(processor_class: Any) -> Any:
    """Return a subclass of a processor without its video part, which needs torchvision."""
    parts = classmethod(lambda _: ["image_processor", "tokenizer"])
    return type(processor_class.__name__, (processor_class,), {"get_attributes": parts})


def _processor(folder: Path) -> Any:
    config = transformers.AutoConfig.from_pretrained(folder, **LOCAL)
    processor_class = transformers.PROCESSOR_MAPPING[type(config)]
    processor = without_video(processor_class).from_pretrained(folder, backend="pil", **LOCAL)
    fill_in_patch_settings(processor, config)
    return processor
