"""Text-only chat models, which can be the judge but not the audited model."""

from functools import partial
from importlib import metadata

from overread.core.hashing import digest
from overread.core.messages import ModelHandle
from overread.core.model_info import WeightsInfo
from overread_models.server.endpoint import Endpoint
from overread_models.weights import Weights, require_torch


class TextEndpoint(Endpoint):
    """A server that is never sent an image, not even in the first test request."""

    is_judge = True


def is_text_only(weights: Weights) -> bool:
    return not {"vision_config", "mm_vision_tower"} & weights.config().keys()


def from_weights(weights: Weights, device: str | None) -> ModelHandle[WeightsInfo]:
    """Return a text-only model. It runs as published, on torch, so it needs no parity check."""
    require_torch()
    from overread_models.export import running, text_chat

    device = device or running.default_device()
    card = running.require_cuda() if device == "cuda" else None
    text_chat.require_chat_model(weights.folder)
    source = weights.provenance()
    artifact, runtime = digest(source.files), f"torch-{device}"
    precision = "bf16" if card else "fp32"
    versions = {name: metadata.version(name) for name in ("torch", "transformers")}
    decisive = {
        "artifact": artifact,
        "runtime": runtime,
        "precision": precision,
        "versions": versions,
    }
    info = WeightsInfo.model_validate(
        {"name": source.name, "source": source, "identity": digest([decisive, card]), **decisive}
    )
    return ModelHandle(info, partial(text_chat.TextChat, weights.folder, precision, device))
