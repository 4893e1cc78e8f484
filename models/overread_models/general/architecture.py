"""Says whether the installed transformers has a checkpoint's architecture, and what it can do."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers

from overread.core.errors import ModelError
from overread_models.export.published import LOCAL, reading
from overread_models.general.processor import load_processor
from overread_models.general.quantisation import SERVE_IT, version_of
from overread_models.weights import LLAVA_MED, Weights


def model_class(weights: Weights) -> Any:
    """Return transformers' own class for the model, or raise `ModelError` if it has none."""
    stated = weights.config()
    kind = str(stated["model_type"])
    if kind == LLAVA_MED:
        return transformers.LlavaForConditionalGeneration
    known = transformers.models.auto.modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES
    if kind not in known or "mm_vision_tower" in stated:
        what = "The original LLaVA layout of" if "mm_vision_tower" in stated else "The architecture"
        raise ModelError(
            f"{what} {kind!r} is not among the image-text models of transformers "
            f"{transformers.__version__}, and code that ships with a checkpoint is never run.",
            remedy="Use an edition for transformers, whose name often ends in -hf. Or: " + SERVE_IT,
        )
    with reading(weights.folder), naming_packages():
        return transformers.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING[type(read_config(weights))]


def require(weights: Weights, *, on_gpu: bool) -> dict[str, str]:
    """Return the versions of any more packages that it uses, or raise if it cannot run here."""
    quantisation = weights.quantisation()
    versions = quantisation.require(on_gpu=on_gpu) if quantisation else {}
    model_class(weights)
    if quantisation and weights.adapter:
        raise ModelError(
            "An adapter cannot be merged into quantised weights, since rounding would change it.",
            remedy="Give the base unquantised, or merge the adapter first and quantise the result.",
        )
    if weights.config()["model_type"] != LLAVA_MED:
        with reading(weights.folder), naming_packages():
            load_processor(weights.folder, read_config(weights))
    # Where they are installed, some models resize with the one or take a tower from the other.
    return versions | {name: v for name in ("torchvision", "timm") if (v := version_of(name))}


def read_config(weights: Weights) -> Any:
    return transformers.AutoConfig.from_pretrained(weights.folder, **LOCAL)


def token_bytes(weights: Weights, itemsize: int) -> int:
    """Return what a token takes in the layers that attend to all others, or 0 if not known."""
    try:
        with reading(weights.folder):
            text = read_config(weights).get_text_config()
            heads = text.num_attention_heads
            width = getattr(text, "head_dim", None) or text.hidden_size // heads
            kinds = getattr(text, "layer_types", None)
            layers = kinds.count("full_attention") if kinds else text.num_hidden_layers
            heads = getattr(text, "num_key_value_heads", None) or heads
            return int(2 * layers * heads * width * itemsize)
    except ModelError:
        return 0


@contextmanager
def naming_packages() -> Iterator[None]:
    """Report transformers' complaint about a missing package as such."""
    try:
        yield
    except (ImportError, ValueError) as error:
        said = " ".join(str(error).split()).partition(". ")[0][:200].rstrip(".")
        if "torchvision" in str(error).lower():
            said = "torchvision"
        elif isinstance(error, ValueError):
            raise
        raise ModelError(
            f"This model needs a package that is not installed: {said}.",
            remedy="Install that package beside overread, or audit the model as a server.",
        ) from error


def embedder(*owners: Any) -> Any:
    """Return their method for the features of an image alone. InstructBLIP's needs a question."""
    for owner in owners:
        if features := getattr(owner, "get_image_features", None):
            takes = inspect.signature(features).parameters
            reads_text = any(name.endswith("input_ids") for name in takes)
            return features if "pixel_values" in takes and not reads_text else None
    return None


def abilities(weights: Weights) -> tuple[str, ...]:
    kind = model_class(weights)
    embeds = embedder(kind, transformers.MODEL_MAPPING.get(kind.config_class, None))
    return ("questions", "continuations", *(["embeddings"] if embeds else []))
