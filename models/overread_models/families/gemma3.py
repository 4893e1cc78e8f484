"""Gemma 3 and MedGemma squeeze the image into one square, whose tokens all see each other."""

from collections.abc import Callable, Sequence
from typing import Any, cast

from PIL.Image import Image

from overread_models.families import (
    Family,
    FamilySettings,
    ImageFeatures,
    Size,
    Vision,
    require_pixels,
)
from overread_models.pixels import Scaling, normalised, scaling
from overread_models.runtime_config import RuntimeConfig


class Gemma3Preprocessing(Scaling):
    side: int
    text: str


class Gemma3(Family):
    name = "gemma3"
    precisions = ("bf16", "fp32")  # its activations overflow fp16

    def limit_pixels(self, processor: Any, config: Any, max_pixels: int) -> None:
        require_pixels(max_pixels, config.vision_config.image_size**2)

    def settings(self, processor: Any, config: Any) -> FamilySettings:
        preprocessing: Gemma3Preprocessing = {
            **scaling(processor.image_processor),
            "side": config.vision_config.image_size,
            "text": processor.full_image_sequence,
        }
        return {
            "preprocessing": preprocessing,
            "image_placeholder": processor.boi_token,
            "two_way_image": True,
        }

    def encode_image(self, image: Image, runtime: RuntimeConfig, vision: Vision) -> ImageFeatures:
        settings = cast(Gemma3Preprocessing, runtime.preprocessing)
        square = image.resize((settings["side"], settings["side"]), settings["resample"])
        return ImageFeatures(settings["text"], vision(pixels=normalised(square, settings)))

    def image_text(self, size: Size, runtime: RuntimeConfig, tile_tokens: Callable[[], int]) -> str:
        return cast(Gemma3Preprocessing, runtime.preprocessing)["text"]

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        hidden = model.model.vision_tower(pixel_values=inputs["pixels"]).last_hidden_state
        return [model.model.multi_modal_projector(hidden)[0]]


FAMILY = Gemma3()
