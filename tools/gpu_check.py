"""Checks each backend on a GPU: parity for a tiny model of every family, then speed at 7B.

All weights are random. It downloads nothing, and needs no vault.
"""

import argparse
import gc
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")

import torch
import transformers
from PIL import Image

import random_checkpoints
from gpu_real_size import check_real_size
from overread.core import onnx_runtime
from overread.core.cohort import YES_NO, ImageRef
from overread.core.errors import OverreadError
from overread.core.messages import Images, NextToken, Request, Turn
from overread.core.progress import unwatched
from overread.core.provenance import ParityPending, Provenance
from overread_models import engines, loading
from overread_models.artifact import Artifact, hashes
from overread_models.convert import convert
from overread_models.decoding.decode import Decoder
from overread_models.export import running
from overread_models.export.checkpoint import Checkpoint, assemble
from overread_models.export.onnx_graphs import write_graphs
from overread_models.export.published import DTYPES, hush
from overread_models.export.reference import Reference
from overread_models.families import family_named
from overread_models.weights import Weights

BACKENDS = ("torch", "onnx", "tensorrt")
FINDINGS = (
    "a mass",
    "a nodule",
    "edema",
    "pneumonia",
    "an effusion",
    "a fracture",
    "a pneumothorax",
)
WORDINGS = (
    "Is there",
    "Can you see",
    "Does it show",
    "Would you report",
    "Is that",
    "Did you find",
)
BATCH = len(WORDINGS)
QUESTIONS = [f"Answer the question with yes or no.\n{w} {f}?" for f in FINDINGS for w in WORDINGS]


def why_unavailable(backend: str, device: str) -> str | None:
    """Return the reason why a backend cannot be checked here, or None if it can."""
    if backend == "torch":
        return None
    if not find_spec("onnxscript"):
        return "onnxscript, which exports the graphs, is not installed"
    if backend == "tensorrt":
        return (
            None if device == "cuda" and engines.installed() else "it is not installed, or no GPU"
        )
    try:
        build, _ = onnx_runtime.build()
    except OverreadError as error:
        return error.cause
    return None if device == "cpu" or build == onnx_runtime.GPU_BUILD else "its build has no CUDA"


def check_parity(backend: str, layout: str, device: str, scratch: Path) -> bool:
    weights = Weights(random_checkpoints.save(layout, scratch / layout))
    passed = True
    for precision in dict.fromkeys(["fp32", weights.precision(None, on_gpu=device == "cuda")]):
        try:
            if backend == "torch":
                runnable = loading.from_weights(weights, precision, device)
            else:
                folder = scratch / f"{layout}-{backend}-{precision}"
                made = convert(weights, folder, runtime=backend, precision=precision)
                runnable = loading.from_artifact(made, device)
            outcome = f"pass, margins within {runnable.check().max_margin_shift:.1e}"
        except OverreadError as error:
            outcome, passed = f"FAIL: {error.cause}", False
        print(f"  {backend:9}{layout:14}{precision}  {outcome}", flush=True)
    return passed


def workload(images: int) -> Iterator[tuple[list[Request], Images]]:
    """Yield 42 closed questions about each image."""
    for number in range(images):
        ref = ImageRef(str(number))
        requests = [
            Request((Turn("user", text),), NextToken(YES_NO)).with_image(ref) for text in QUESTIONS
        ]
        yield requests, {ref: Image.effect_noise((1024, 1024), 40 + number)}


def rate(answer: Callable[[Sequence[Request], Images], object], images: int) -> float:
    """Return questions per second, including preprocessing, after one image to warm up."""
    warm_up, *timed = workload(images + 1)
    answer(*warm_up)
    started = time.perf_counter()
    for requests, pictures in timed:
        answer(requests, pictures)
    return sum(len(requests) for requests, _ in timed) / (time.perf_counter() - started)


def generate(
    checkpoint: Checkpoint, batch: int, requests: Sequence[Request], images: Images
) -> None:
    for first in range(0, len(requests), batch):
        inputs = Reference(checkpoint).inputs(requests[first : first + batch], images)
        checkpoint.model.generate(**inputs, max_new_tokens=1, do_sample=False).cpu()


def packed(model: Decoder, requests: Sequence[Request], images: Images) -> None:
    for reply in model.answer(requests, images):
        if reply.failed:
            raise OverreadError(reply.text, remedy="")


@contextmanager
def quickest_attention(checkpoint: Checkpoint) -> Iterator[None]:
    """Give the baseline the attention that a user of `generate` would have by default."""
    checkpoint.model.set_attn_implementation("sdpa")
    yield
    checkpoint.model.set_attn_implementation("eager")


def check_speed(backends: Sequence[str], options: argparse.Namespace, scratch: Path) -> bool:
    device, precision = options.device, "fp16" if options.device == "cuda" else "fp32"
    config, processor = random_checkpoints.llava(real_size=not options.tiny)
    with torch.device(device):
        model = random_checkpoints.random_model(config, processor, DTYPES[precision])
    checkpoint = assemble(family_named("llava"), model, processor, precision)
    print(f"Questions a second: LLaVA, {model.num_parameters() / 1e9:.2f}B parameters, {precision}")
    with quickest_attention(checkpoint):
        alone, batched = (
            rate(partial(generate, checkpoint, n), options.images) for n in (1, BATCH)
        )
    print(f"  generate, alone        {alone:9.1f}\n  generate, batches of {BATCH} {batched:9.1f}")

    def measure(backend: str, load: Callable[[], Decoder]) -> bool:
        try:
            ours = rate(partial(packed, load()), options.images)
        except OverreadError as error:
            print(f"  {backend:22} FAIL: {error.cause}", flush=True)
            return False
        gains = f"{ours / alone:.1f}x alone, {ours / batched:.1f}x batched"
        print(f"  {backend:22} {ours:9.1f}   {gains}", flush=True)
        return True

    passed = ["torch" not in backends or measure("torch", partial(running.decoder, checkpoint))]
    if converted := [backend for backend in backends if backend != "torch"]:
        (folder := scratch / "speed").mkdir()
        checkpoint.model.cpu()  # the GPU has memory for one copy
        torch.cuda.empty_cache()
        write_graphs(checkpoint, folder, unwatched)
        runtime_config, files = checkpoint.runtime_config, hashes(folder)
        source = Provenance(name="random", revision=None, licence=None, files={})
        unchecked = ParityPending(reason="it is only timed")
        del checkpoint, model
        gc.collect()
        for backend in converted:
            made = Artifact(folder, backend, runtime_config, source, unchecked, files)
            passed.append(measure(backend, lambda m=made: loading.from_artifact(m, device).load()))
    return all(passed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--layouts", nargs="*", choices=random_checkpoints.LAYOUTS)
    parser.add_argument("--images", type=int, default=3, help="how many to time")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--tiny", action="store_true", help="time a tiny model, to try this script")
    parser.add_argument("--no-real-size", action="store_true", help="skip the last check")
    options = parser.parse_args()
    hush()
    try:
        where = running.require_cuda().name if options.device == "cuda" else "CPU"
    except OverreadError as error:
        print(error.cause, file=sys.stderr)
        return 2
    print(f"{where}; torch {torch.__version__}, transformers {transformers.__version__}")
    reasons = {backend: why_unavailable(backend, options.device) for backend in options.backends}
    for backend, reason in reasons.items():
        print(f"  {backend}: {f'NOT CHECKED, {reason}' if reason else 'will be checked'}")
    if not (backends := [backend for backend, reason in reasons.items() if not reason]):
        return 2
    layouts = options.layouts
    if layouts is None:
        layouts = (
            random_checkpoints.LAYOUTS if find_spec("sentencepiece") else random_checkpoints.DESIGNS
        )

    with tempfile.TemporaryDirectory() as scratch:
        print("Parity with generate")
        passed = [
            check_parity(b, name, options.device, Path(scratch))
            for b in backends
            for name in layouts
        ]
        passed.append(check_speed(backends, options, Path(scratch)))
    if "torch" in backends and not options.no_real_size:
        print("At real size, on torch")
        passed.append(check_real_size(QUESTIONS, options.device, tiny=options.tiny))
    return int(not all(passed))


if __name__ == "__main__":
    sys.exit(main())
