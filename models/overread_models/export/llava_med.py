"""This module loads LLaVA-Med's published `llava_mistral` layout as transformers' LLaVA.

It follows the authors' own inference code: the `mistral_instruct` conversation, padding to a square
in CLIP's mean colour, and text tokenised afresh on each side of the image.
"""

import math
from collections.abc import Mapping
from typing import Any

import torch
import transformers

from overread_models.export import tensors
from overread_models.export.published import LOCAL, LoadingReport
from overread_models.families import unsupported
from overread_models.weights import Weights, unreadable

TEMPLATE = (
    "{% for turn in messages %}{{ '[INST] ' if turn.role == 'user' else ' ' }}"
    "{% for part in turn.content %}{{ '<image>\\n' if part.type == 'image' else part.text }}"
    "{% endfor %}{{ ' [/INST]' if turn.role == 'user' else ' ' + eos_token }}{% endfor %}"
)
_TOWER = "vision_tower.vision_model."
_NAMES = (
    (r"model\.vision_tower\.vision_tower\.(?:vision_model\.)?", _TOWER),
    (r"model\.mm_projector\.0\.", "multi_modal_projector.linear_1."),
    (r"model\.mm_projector\.2\.", "multi_modal_projector.linear_2."),
    (r"(model|lm_head)\.", r"language_model.\1."),
)
_PUBLISHED = {
    "mm_projector_type": "mlp2x_gelu",
    "mm_vision_select_feature": "patch",
    "mm_use_im_start_end": False,
}
_NOT_MISTRAL_SETTINGS = ("model_type", "architectures", "auto_map")
_OPENAI_HEAD_WIDTH = 64


def load(weights: Weights, options: Mapping[str, Any]) -> tuple[Any, LoadingReport, Any]:
    """Return the model, transformers' report on loading it, and its processor."""
    flat = weights.config()
    layout = flat.get("image_aspect_ratio") or "square"
    if layout not in ("pad", "square") or any(flat.get(k, v) != v for k, v in _PUBLISHED.items()):
        raise unsupported("A llava_mistral model with settings other than LLaVA-Med's")
    state = {tensors.renamed(n, _NAMES): t for n, t in tensors.read(weights.folder).items()}
    tower = _tower(weights, state)

    language = {key: value for key, value in flat.items() if key not in _NOT_MISTRAL_SETTINGS}
    text = transformers.MistralConfig(**language)
    tokenizer = transformers.AutoTokenizer.from_pretrained(weights.folder, config=text, **LOCAL)
    tokenizer.add_tokens(["<image>"], special_tokens=True)
    if hasattr(splitter := tokenizer.backend_tokenizer.pre_tokenizer, "prepend_scheme"):
        splitter.prepend_scheme = "always"
    tokenizer.add_bos_token = True
    side = tower.image_size
    images = transformers.LlavaImageProcessorPil(
        size={"shortest_edge": side},
        crop_size={"height": side, "width": side},
        do_pad=layout == "pad",
    )
    processor = transformers.LlavaProcessor(
        images, tokenizer, tower.patch_size, "default", TEMPLATE, num_additional_image_tokens=1
    )
    config = transformers.LlavaConfig(
        vision_config=tower,
        text_config=text,
        image_token_index=processor.image_token_id,
        vision_feature_layer=flat.get("mm_vision_select_layer", -2),
    )
    model, report = transformers.LlavaForConditionalGeneration.from_pretrained(
        None, config=config, state_dict=state, **options
    )
    model.generation_config.eos_token_id = tokenizer.eos_token_id
    # The stock model embeds `<image>` before replacing it. The head stays, so it is never written.
    table = model.get_input_embeddings()
    if (lacking := processor.image_token_id + 1 - len(table.weight)) > 0:
        table.weight = torch.nn.Parameter(torch.nn.functional.pad(table.weight, (0, 0, 0, lacking)))
    return model, report, processor


def _tower(weights: Weights, state: dict[str, torch.Tensor]) -> Any:
    """Return CLIP's config, which the checkpoint only names.

    If there is no local copy of it, it is inferred from the shapes of the tensors.
    """
    if named := weights.tower():
        if not any(name.startswith(_TOWER) for name in state):
            rule = [(r"(?:vision_model\.)?", _TOWER)]
            state.update({tensors.renamed(n, rule): t for n, t in tensors.read(named).items()})
        return transformers.CLIPVisionConfig.from_pretrained(named, local_files_only=True)
    if f"{_TOWER}embeddings.patch_embedding.weight" not in state:
        raise unreadable(weights.folder, "its vision tower is neither in it nor at mm_vision_tower")
    width, _, patch, _ = state[f"{_TOWER}embeddings.patch_embedding.weight"].shape
    places = len(state[f"{_TOWER}embeddings.position_embedding.weight"]) - 1
    return transformers.CLIPVisionConfig(
        hidden_size=width,
        intermediate_size=len(state[f"{_TOWER}encoder.layers.0.mlp.fc1.weight"]),
        num_hidden_layers=sum(name.endswith("mlp.fc1.weight") for name in state),
        num_attention_heads=max(width // _OPENAI_HEAD_WIDTH, 1),
        patch_size=patch,
        image_size=math.isqrt(places) * patch,
    )
