"""Loads a checkpoint's own processor, for images and text alone, and limits its images' size."""

import json
import math
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import transformers

from overread_models.export.published import LOCAL, fill_in_patch_settings
from overread_models.families import family_named, require_pixels
from overread_models.weights import unreadable

_PREPARED_LIKE = {
    "Idefics3": "idefics3",
    "SmolVLM": "idefics3",
    "Qwen2VL": "qwen2_5_vl",
    "LlavaNext": "llava_next",
    "LlavaOnevision": "llava_next",
}
"""The family whose limit on pixels suits an image processor, by the start of its class's name."""


class _Absent:
    """Stands for a video or audio processor, which would need torchvision or torchaudio."""


def load_processor(folder: Path, config: Any) -> Any:
    stock = _named_class(folder) or transformers.PROCESSOR_MAPPING.get(type(config), None)
    if stock is None:
        raise unreadable(folder, "it names no processor that transformers has")
    if stock.__name__ == "PixtralProcessor" and not find_spec("torchvision"):
        stock = _pixtral_without_torchvision()
    absent = {
        name: _Absent()
        for name in stock.get_attributes()
        if name.startswith(("video", "audio")) or name == "feature_extractor"
    }
    lenient = {"check_argument_for_proper_class": lambda *_: None, "__repr__": object.__repr__}
    own: Any = type(stock.__name__, (stock,), lenient)
    processor = own.from_pretrained(folder, backend="pil", **absent, **LOCAL)
    for name in stock.get_attributes():
        # With no files, transformers makes a tokenizer that knows only its special tokens.
        if name.endswith("tokenizer") and not _has_words(getattr(processor, name)):
            raise unreadable(folder, f"its {name.replace('_', ' ')}'s vocabulary is missing")
    fill_in_patch_settings(processor, config)
    # Older BLIP-2 checkpoints keep this in the model's config alone.
    if getattr(processor, "num_query_tokens", 0) is None:
        processor.num_query_tokens = config.num_query_tokens
    return processor


def _has_words(tokenizer: Any) -> bool:
    return len(tokenizer) - len(tokenizer.added_tokens_decoder) > 16


def _pixtral_without_torchvision() -> Any:
    """Return Mistral's processor. It imports one function on sizes, which Pillow's edition has."""
    package = "transformers.models.pixtral"
    hidden = f"{package}.image_processing_pixtral"
    sys.modules[hidden] = import_module(f"{package}.image_processing_pil_pixtral")
    try:
        return import_module(f"{package}.processing_pixtral").PixtralProcessor
    finally:
        del sys.modules[hidden]


def _named_class(folder: Path) -> Any:
    """Return the processor that the checkpoint names, if it is one of transformers' own."""
    for name in ("processor_config.json", "preprocessor_config.json"):
        if (path := folder / name).is_file():
            stated = str(json.loads(path.read_bytes()).get("processor_class"))
            found = getattr(transformers, stated, None) if stated.endswith("Processor") else None
            # A class that lacks a package is a dummy, whose use names that package.
            if getattr(found, "is_dummy", False) or hasattr(found, "get_attributes"):
                return found
    return None


def limit_pixels(processor: Any, config: Any, max_pixels: int) -> bool:
    """Limit the tiles or patches that the processor makes. Say whether it has such a setting."""
    images = processor.image_processor
    for start, family in _PREPARED_LIKE.items():
        if type(images).__name__.startswith(start):
            family_named(family).limit_pixels(processor, config, max_pixels)
            return True
    if type(images).__name__.startswith("GotOcr2"):  # InternVL's
        tile = images.size.height * images.size.width
        require_pixels(max_pixels, tile)
        images.max_patches = min(images.max_patches, max_pixels // tile)
        images.min_patches = min(images.min_patches, images.max_patches)
        return True
    return False


def shrunk_size(size: tuple[int, int], max_pixels: int) -> tuple[int, int]:
    scale = min(1.0, math.sqrt(max_pixels / math.prod(size)))
    return max(1, int(size[0] * scale)), max(1, int(size[1] * scale))
