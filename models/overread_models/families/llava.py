"""LLaVA 1.5 and LLaVA-Med take one square, padded or cropped as the checkpoint says."""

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
from overread_models.pixels import Scaling, centred, normalised, scaling
from overread_models.runtime_config import RuntimeConfig


class LlavaPreprocessing(Scaling):
    side: int
    pad: list[int] | None
    shortest_edge: int | None


class Llava(Family):
    name = "llava"
    precisions = ("fp16", "bf16", "fp32")

    def limit_pixels(self, processor: Any, config: Any, max_pixels: int) -> None:
        require_pixels(max_pixels, config.vision_config.image_size**2)

    def settings(self, processor: Any, config: Any) -> FamilySettings:
        images = processor.image_processor
        # CLIP's processor has a `do_pad` too, which is about batches.
        pads = images.do_pad and hasattr(images, "pad_to_square")
        preprocessing: LlavaPreprocessing = {
            **scaling(images),
            "side": config.vision_config.image_size,
            "pad": [int(level * 255) for level in images.image_mean] if pads else None,
            "shortest_edge": images.size.shortest_edge,
        }
        return {"preprocessing": preprocessing}

    def encode_image(self, image: Image, runtime: RuntimeConfig, vision: Vision) -> ImageFeatures:
        settings = cast(LlavaPreprocessing, runtime.preprocessing)
        side = settings["side"]
        if settings["pad"]:
            image = centred(image, (max(image.size), max(image.size)), tuple(settings["pad"]))
        width = height = side
        if shortest := settings["shortest_edge"]:
            width, height = (int(shortest * edge / min(image.size)) for edge in image.size)
        left, top = (width - side) // 2, (height - side) // 2
        image = image.resize((width, height), settings["resample"])
        square = image.crop((left, top, left + side, top + side))
        features = vision(pixels=normalised(square, settings))
        return ImageFeatures(runtime.image_placeholder * len(features), features)

    def image_text(self, size: Size, runtime: RuntimeConfig, tile_tokens: Callable[[], int]) -> str:
        return runtime.image_placeholder * tile_tokens()

    def vision(self, model: Any, **inputs: Any) -> Sequence[Any]:
        config = model.config
        states = model.model.vision_tower(inputs["pixels"], output_hidden_states=True).hidden_states
        class_tokens = int(config.vision_feature_select_strategy == "default")
        hidden = states[config.vision_feature_layer][0, class_tokens:]
        return [model.model.multi_modal_projector(hidden)]


FAMILY = Llava()
