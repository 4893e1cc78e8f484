"""Checks the torch backend on a GPU at real size: parity, whole studies, drafts and their memory.

All weights are random. `gpu_check.py` calls it.
"""

import argparse
import time
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

import random_checkpoints
from gpu_log import attempt
from gpu_workloads import answered, closed, drafts
from overread.core.messages import Images, Reply, Request
from overread_models import capacity, neighbours, parity
from overread_models.dimensions import Dimensions
from overread_models.export import running
from overread_models.export.checkpoint import Checkpoint, assemble
from overread_models.export.published import DTYPES
from overread_models.export.reference import Reference, record_parity_suite
from overread_models.families import family_named

MODELS = {
    "gemma3": ("MedGemma 4B", "bf16", (1, 3, 85)),
    "llava": ("LLaVA-Med 7B", "fp16", (1, 3)),
    "qwen2_5_vl": ("Lingshu 7B", "bf16", (1, 3)),
}
"""Each family's model of that size, its precision, and the images of each study that is tried."""


def check_real_size(options: argparse.Namespace) -> bool:
    passed = [attempt(f"  {each}", partial(_check, each, options)) for each in MODELS]
    return all(passed)


def _check(family: str, options: argparse.Namespace) -> bool:
    (name, precision, studies), device = MODELS[family], options.device
    precision = precision if device == "cuda" else "fp32"
    config, processor = random_checkpoints.DESIGNS[family](real_size=not options.tiny)
    with torch.device(device):
        model = random_checkpoints.random_model(config, processor, DTYPES[precision])
    checkpoint = assemble(family_named(family), model, processor, precision)
    sizes = Dimensions.of_config(config, model.num_parameters(), precision)
    advised = capacity.on_gpu(sizes, "torch", capacity.usual_tokens(sizes)).total
    print(f"  {name}, {precision}; `doctor` advises {advised / capacity.GB:.1f} GB")
    allowed = parity.limits(precision, on_gpu=device == "cuda")
    found = record_parity_suite(checkpoint).run(running.decoder(checkpoint), allowed)
    print(
        f"    parity     {'pass' if found.passed else 'FAIL'}, margins within "
        f"{found.max_margin_shift:.1e}, {found.changed_texts} texts changed; "
        f"{neighbours.measure(running.decoder(checkpoint), f'torch-{device}')}"
    )
    label = f"{options.drafts} drafts of {options.tokens} tokens"
    _, peak = _measured(checkpoint, label, *drafts([options.tokens] * options.drafts))
    if peak > advised:
        print("    FAIL: the drafts took more memory than `doctor` advises")
    shifts = [_ask_about_a_study(checkpoint, count) for count in studies]
    return found.passed and peak <= advised and max(shifts) <= allowed.max_shift


def _ask_about_a_study(checkpoint: Checkpoint, count: int) -> float:
    """Return how far a margin is from `generate`'s."""
    requests, images = closed(0, count)
    label = f"{len(requests)} questions on {count} images"
    replies, _ = _measured(checkpoint, label, requests, images)
    # Eager attention over a whole volume would not fit on the GPU.
    checkpoint.model.set_attn_implementation("sdpa")
    with torch.inference_mode():
        expected = Reference(checkpoint).answer(requests[0], images).reply
    checkpoint.model.set_attn_implementation("eager")
    shift = float(np.ptp(np.subtract(replies[0].scores, expected.scores)))
    print(f"      margin within {shift:.1e}")
    return shift


def _measured(
    checkpoint: Checkpoint, label: str, requests: Sequence[Request], images: Images
) -> tuple[Sequence[Reply], int]:
    """Print the time and the peak memory that requests take. Return their replies and that peak."""
    on_gpu = checkpoint.model.device.type == "cuda"
    if on_gpu:
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    decoder, started = running.decoder(checkpoint), time.perf_counter()
    replies = answered(decoder, requests, images)
    seconds = time.perf_counter() - started
    peak = torch.cuda.max_memory_reserved() if on_gpu else 0
    print(
        f"    {label}: {seconds:.1f} s, peak {peak / capacity.GB:.1f} GB, "
        f"{decoder.halved_batches} batches halved"
    )
    return replies, peak
