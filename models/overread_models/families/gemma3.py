"""Gemma 3 and MedGemma: the image squeezed into one square, whose tokens all see each other."""

from collections.abc import Mapping, Sequence
from typing import Any

from PIL.Image import Image

from overread_models.families import Family, ImageFeatures, Vision, require_pixels
from overread_models.pixels import normalised, scaling
from overread_models.runtime_config import RuntimeConfig


class Gemma3(Family):
    name = "gemma3"
    precisions = ("bf16", "fp32")  # its activations overflow fp16

    def cap(self, processor: Any, config: Any, max_pixels: int) -> None:
        require_pixels(max_pixels, config.vision_config.image_size**2)

    def settings(self, processor: Any, config: Any) -> Mapping[str, Any]:
        preprocessing = {
            **scaling(processor.image_processor),
            "side": config.vision_config.image_size,
            "text": processor.full_image_sequence,
        }
        return {
            "preprocessing": preprocessing,
            "image_placeholder": processor.boi_token,
            "two_way_image": True,
        }

    def see(self, image: Image, recipe: RuntimeConfig, vision: Vision) -> ImageFeatures:
        settings = recipe.preprocessing
        square = image.resize((settings["side"], settings["side"]), settings["resample"])
        return ImageFeatures(settings["text"], vision(pixels=normalised(square, settings)))

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        hidden = model.model.vision_tower(pixel_values=inputs["pixels"]).last_hidden_state
        return [model.model.multi_modal_projector(hidden)[0]]


FAMILY = Gemma3()
