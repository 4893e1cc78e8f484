"""Exports any text classifier or image encoder, with no code for each model.

optimum picks the class for the task and makes the example inputs. The export is then run on ONNX
Runtime, with overread's own tokenising or preprocessing, and compared with the source model.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers
from optimum.exporters.tasks import TasksManager
from optimum.utils import (
    DummyTextInputGenerator,
    DummyVisionInputGenerator,
    NormalizedConfigManager,
    NormalizedTextConfig,
    NormalizedVisionConfig,
)
from PIL import Image

from overread.core.errors import ModelError, OverreadError, ParityError
from overread.core.files import atomic_folder
from overread_models import artifact, hub, pixels
from overread_models.backends import Floats
from overread_models.encoders import GRAPH, Encoder, ImageEncoder, TextClassifier
from overread_models.export.onnx_graphs import export
from overread_models.export.published import LOCAL, hush, in_brief
from overread_models.export.stages import Stage

LONGEST = 256
"""The most tokens in a pass, which then takes under a second on a core. The judge splits more."""

TOLERANCE = 2e-3
"""The largest allowed difference from the source model, as a share of its largest output."""

_SENTENCES = (
    ("There is a small effusion at the left base, and no pneumothorax.", "The lungs are clear."),
    ("No.", None),
)

Compared = Iterable[tuple[Floats, torch.Tensor]]
Prepared = tuple[Stage, dict[str, Any], Callable[[Encoder], Compared]]


def export_encoder(weights: Path, folder: Path, kind: str) -> Encoder:
    """Write the encoder to `folder`, whole or not at all."""
    hush()
    with atomic_folder(folder) as draft, torch.no_grad():
        try:
            stage, settings, compare = (
                _prepare_text(weights, draft) if kind == "text" else _prepare_image(weights)
            )
            export(stage, draft / GRAPH)
            made = Encoder(draft, kind, hub.origin(weights), settings, artifact.hashes(draft))
            shift = max(
                float(np.abs(ours - expected.numpy()).max() / expected.abs().max())
                for ours, expected in compare(made)
            )
        except Exception as error:  # transformers and the exporter each have errors of their own
            if isinstance(error, OverreadError) or getattr(error, "errno", None):
                raise  # a full disk is not the model's fault
            raise _cannot_export(weights, kind, error) from error
        if not shift <= TOLERANCE:
            raise ParityError(
                f"Exported, {weights.name} differs from its source by {shift:.1e}.",
                remedy="Its preprocessing may be of a kind that overread lacks. Use another.",
            )
        made = replace(made, parity=shift)
        made.write_record()
    return replace(made, folder=folder)


def _cannot_export(weights: Path, kind: str, error: Exception) -> ModelError:
    what = "an image encoder" if kind == "image" else "a text classifier"
    return ModelError(
        f"{weights} cannot be exported as {what} ({in_brief(error)}).",
        remedy="Give a whole transformers checkpoint, with its processor or tokenizer. Image "
        "encoders that work include DINOv2, ViT, ResNet, CLIP and SigLIP.",
    )


def _load(weights: Path, task: str) -> tuple[Any, set[str]]:
    """Return the model, and the names of the tensors that its checkpoint lacks."""
    model_class = TasksManager.get_model_class_for_task(task, "pt", library="transformers")
    model, report = model_class.from_pretrained(
        weights,
        dtype=torch.float32,
        attn_implementation="eager",
        weights_only=True,
        output_loading_info=True,
        **LOCAL,
    )
    return model.eval().requires_grad_(False), set(report["missing_keys"])


def _normalised(config: Any, otherwise: Any) -> Any:
    try:
        return NormalizedConfigManager.get_normalized_config_class(config.model_type)(config)
    except KeyError:
        return otherwise(config)


def _prepare_text(weights: Path, draft: Path) -> Prepared:
    model, missing = _load(weights, "text-classification")
    if missing:  # transformers would fill them with random numbers
        raise ValueError(f"{len(missing)} tensors are missing")
    config = model.config
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights, **LOCAL)
    tokenizer.backend_tokenizer.save(str(draft / artifact.TOKENIZER), pretty=False)
    examples = DummyTextInputGenerator(
        "text-classification", _normalised(config, NormalizedTextConfig), batch_size=1
    )
    names = ["input_ids"]
    if getattr(config, "type_vocab_size", 0) > 1:
        names.append("token_type_ids")
    inputs = {name: examples.generate(name) for name in names}

    def classify(model: Any, **feeds: torch.Tensor) -> list[torch.Tensor]:
        return [model(**feeds).logits]

    def compare(made: Encoder) -> Compared:
        ours = TextClassifier(made)
        for text, pair in _SENTENCES:
            expected = model(**tokenizer(text, pair, return_tensors="pt"))
            yield ours.logits(text, pair), expected.logits[0]

    settings = {
        "labels": [config.id2label[place].lower() for place in range(config.num_labels)],
        "multi_label": config.problem_type == "multi_label_classification",
        "longest": min(LONGEST, config.max_position_embeddings - 2),
    }
    axes = {name: {1: "tokens"} for name in names}
    return Stage(model, classify, inputs, ["logits"], axes), settings, compare


def _prepare_image(weights: Path) -> Prepared:
    processor = _image_processor(weights)
    model, missing = _load(weights, "feature-extraction")
    # A ViT classifier has no pooler, so its class token stands for the image.
    pooled = not any(name.startswith("pooler.") for name in missing)
    if missing := {name for name in missing if not name.startswith(("pooler.", "text_", "logit"))}:
        raise ValueError(f"{len(missing)} tensors are missing")
    picture = _picture()
    source_pixels = processor(images=picture, return_tensors="pt")["pixel_values"]
    height, width = source_pixels.shape[-2:]
    config = getattr(model.config, "vision_config", model.config)
    examples = DummyVisionInputGenerator(
        "feature-extraction", _normalised(config, NormalizedVisionConfig), batch_size=1
    )
    examples.height, examples.width = height, width  # the processor's, not the config's

    def embed(model: Any, pixel_values: torch.Tensor) -> list[torch.Tensor]:
        seen = getattr(model, "get_image_features", model)(pixel_values=pixel_values)
        vector = getattr(seen, "pooler_output", None) if pooled else None
        return [(seen.last_hidden_state[:, 0] if vector is None else vector).flatten(1)]

    def compare(made: Encoder) -> Compared:
        yield ImageEncoder(made).vector(picture), embed(model, source_pixels)[0][0]

    size = processor.size
    shortest = size.get("shortest_edge")
    resize = None if shortest else [size["width"], size["height"]]
    if shortest and (share := getattr(processor, "crop_pct", None)):  # ResNet and ConvNeXt
        if shortest < 384:
            shortest = int(shortest / share)
        else:
            shortest, resize = None, [width, width]
    settings = {
        "size": [width, height],
        "shortest_edge": shortest,
        "resize": resize,
        **pixels.scaling(processor),
    }
    inputs = {"pixel_values": examples.generate("pixel_values")}
    return Stage(model, embed, inputs, ["features"]), settings, compare


def _image_processor(weights: Path) -> Any:
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    return AutoImageProcessor.from_pretrained(weights, backend="pil", **LOCAL)


def _picture() -> Image.Image:
    """Return a test image, neither square nor symmetric, so that a wrong resize or crop shows."""
    coarse = np.random.default_rng(0).integers(0, 256, (9, 12, 3), dtype=np.uint8)
    return Image.fromarray(coarse).resize((411, 307), Image.Resampling.BICUBIC)
