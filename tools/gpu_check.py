"""Checks each route on a GPU: parity of tiny models, then speed and memory at real size.

All weights are random. It downloads nothing, and needs no vault.
"""

import argparse
import os
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

os.environ.update(ORT_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1")

import general_checkpoints
import random_checkpoints
from gpu_log import attempt, written_to
from gpu_parity import check_family, check_general
from gpu_real_size import check_real_size
from gpu_speed import check_speed
from overread.core import onnx_runtime
from overread.core.errors import OverreadError
from overread_models import engines
from overread_models.export import running
from overread_models.export.published import hush

BACKENDS = ("torch", "onnx", "tensorrt")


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


def check(options: argparse.Namespace) -> int:
    """Run the checks, and return the exit status."""
    device = options.device
    try:
        print(f"On {running.require_cuda().name if device == 'cuda' else 'the CPU'}")
    except OverreadError as error:
        print(f"NOT CHECKED. {error.cause}")
        return 2
    reasons = {backend: why_unavailable(backend, device) for backend in options.backends}
    for backend, reason in reasons.items():
        print(f"  {backend}: {f'NOT CHECKED, {reason}' if reason else 'will be checked'}")
    if not (backends := [backend for backend, reason in reasons.items() if not reason]):
        return 2

    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        print("Parity with generate")
        passed = [
            check_family(backend, layout, device, scratch, options.drafts)
            for backend in backends
            for layout in options.layouts
        ]
        if "torch" in backends:
            passed += [check_general(name, device, scratch) for name in options.general]
        passed.append(attempt("Speed", partial(check_speed, backends, options, scratch)))
    if "torch" in backends and not options.no_real_size:
        print("At real size, on torch")
        passed.append(check_real_size(options))
    print(f"Finished: {sum(passed)} of {len(passed)} checks passed, on {', '.join(backends)}.")
    return int(not all(passed))


def main() -> int:
    layouts, general = random_checkpoints.LAYOUTS, list(general_checkpoints.DESIGNS)
    readable = layouts if find_spec("sentencepiece") else list(random_checkpoints.DESIGNS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backends", nargs="+", choices=BACKENDS, default=BACKENDS)
    parser.add_argument("--layouts", nargs="*", choices=layouts, default=readable)
    parser.add_argument("--general", nargs="*", choices=general, default=general)
    parser.add_argument("--images", type=int, default=3, help="how many films to time")
    parser.add_argument("--drafts", type=int, default=40, help="how many to write together")
    parser.add_argument("--tokens", type=int, default=512, help="the length of a timed draft")
    parser.add_argument("--device", choices=("cuda", "cpu"), default="cuda")
    parser.add_argument("--tiny", action="store_true", help="time a tiny model, to try this script")
    parser.add_argument("--no-real-size", action="store_true", help="skip the last check")
    parser.add_argument("--out", type=Path, default=Path("out/gpu-check.txt"))
    options = parser.parse_args()
    hush()
    with written_to(options.out):
        return check(options)


if __name__ == "__main__":
    sys.exit(main())
