"""Checks the torch backend on a GPU at real size: parity, then whole studies and their memory.

All weights are random. `gpu_check.py` calls it.
"""

import gc
import time
from collections.abc import Sequence

import numpy as np
import torch
from PIL import Image

import random_checkpoints
from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import OverreadError
from overread.core.messages import NextToken, Request, Turn
from overread_models import capacity, parity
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


def check_real_size(questions: Sequence[str], device: str, *, tiny: bool) -> bool:
    passed = []
    for family in MODELS:
        try:
            passed.append(_check(family, questions, device, tiny=tiny))
        except OverreadError as error:
            print(f"    FAIL: {error.cause}", flush=True)
            passed.append(False)
        gc.collect()
        torch.cuda.empty_cache()
    return all(passed)


def _check(family: str, questions: Sequence[str], device: str, *, tiny: bool) -> bool:
    name, precision, studies = MODELS[family]
    precision = precision if device == "cuda" else "fp32"
    config, processor = random_checkpoints.DESIGNS[family](real_size=not tiny)
    with torch.device(device):
        model = random_checkpoints.random_model(config, processor, DTYPES[precision])
    checkpoint = assemble(family_named(family), model, processor, precision)
    advised = capacity.on_gpu(capacity.half_precision_graphs(model.num_parameters()))
    print(f"  {name}, {precision}; `doctor` advises {advised / capacity.GB:.1f} GB", flush=True)
    allowed = parity.limits(precision, on_gpu=device == "cuda")
    found = record_parity_suite(checkpoint).run(running.decoder(checkpoint), allowed)
    print(
        f"    parity     {'pass' if found.passed else 'FAIL'}, margins within "
        f"{found.max_margin_shift:.1e}, {found.changed_texts} texts changed",
        flush=True,
    )
    shifts = [_ask_about_a_study(checkpoint, questions, count) for count in studies]
    return found.passed and max(shifts) <= allowed.max_shift


def _ask_about_a_study(checkpoint: Checkpoint, questions: Sequence[str], count: int) -> float:
    """Print a study's time and peak memory. Return how far a margin is from `generate`'s."""
    images = {ImageRef(str(n)): Image.effect_noise((1024, 1024), 40 + n) for n in range(count)}
    requests = [Request((Turn("user", *images, text),), NextToken(YES_NO)) for text in questions]
    on_gpu = checkpoint.model.device.type == "cuda"
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    replies = running.decoder(checkpoint).answer(requests, images)
    seconds = time.perf_counter() - started
    peak = torch.cuda.max_memory_allocated() if on_gpu else 0
    if failed := next((reply for reply in replies if reply.failed), None):
        raise OverreadError(failed.text, remedy="")
    # Eager attention over a whole volume would not fit on the GPU.
    checkpoint.model.set_attn_implementation("sdpa")
    with torch.inference_mode():
        expected = Reference(checkpoint).answer(requests[0], images).reply
    checkpoint.model.set_attn_implementation("eager")
    shift = float(np.ptp(np.subtract(replies[0].scores, expected.scores)))
    print(
        f"    {count:2} images  {len(requests)} questions in {seconds:.1f} s, "
        f"peak {peak / capacity.GB:.1f} GB, margin within {shift:.1e}",
        flush=True,
    )
    return shift
