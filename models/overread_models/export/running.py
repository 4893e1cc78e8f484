"""Runs unconverted weights on torch, with the same decode loop as a converted model."""

import torch

from overread.core.errors import ModelError
from overread.core.model_info import Gpu
from overread.core.progress import Progress
from overread_models import gpu
from overread_models.backends.eager import EagerGraph
from overread_models.decoding.decode import Decoder
from overread_models.export.checkpoint import Checkpoint, load_checkpoint
from overread_models.export.reference import record_parity_suite
from overread_models.export.stages import stages
from overread_models.parity import ParitySuite
from overread_models.weights import Weights


def default_device() -> str:
    """Choose by the hardware, since PyPI's torch is a CUDA build even on a laptop."""
    return "cuda" if gpu.find() else "cpu"


def require_cuda() -> Gpu:
    card = gpu.require("torch on CUDA")
    if not torch.cuda.is_available():
        raise ModelError(
            "The installed torch cannot use this GPU.",
            remedy="Install a CUDA build of torch that suits the driver, or give --device cpu.",
        )
    return card


def decoder(checkpoint: Checkpoint) -> Decoder:
    graphs = {name: EagerGraph(stage) for name, stage in stages(checkpoint).items()}
    return Decoder(
        checkpoint.runtime_config,
        checkpoint.tokenizer(),
        graphs,
        on_gpu=checkpoint.model.device.type != "cpu",
    )


def load(weights: Weights, precision: str, device: str) -> Decoder:
    return decoder(load_checkpoint(weights, precision, device))


def load_with_parity_suite(
    weights: Weights, precision: str, device: str, progress: Progress
) -> tuple[Decoder, ParitySuite]:
    checkpoint = load_checkpoint(weights, precision, device)
    return decoder(checkpoint), record_parity_suite(checkpoint, progress)
