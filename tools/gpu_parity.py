"""The GPU check's tiny models: each family on each backend, and the general route."""

from functools import cache, partial
from pathlib import Path

import torch

import general_checkpoints
import random_checkpoints
from gpu_log import attempt
from gpu_workloads import drafts
from overread.core.provenance import ParityPass
from overread_models import loading, parity
from overread_models.convert import convert
from overread_models.decoding.slots import SHORT_REPLY
from overread_models.export.checkpoint import load_checkpoint
from overread_models.export.reference import Reference
from overread_models.weights import Weights


def check_family(backend: str, layout: str, device: str, scratch: Path, studies: int) -> bool:
    """Check parity in fp32 and in the GPU's precision, and in fp32 the drafts of many studies."""
    folder = scratch / layout
    weights = Weights(folder if folder.exists() else random_checkpoints.save(layout, folder))

    def check(label: str, precision: str) -> bool:
        if backend == "torch":
            runnable = loading.from_weights(weights, precision, device)
        else:
            target = scratch / f"{layout}-{backend}-{precision}"
            made = convert(weights, target, runtime=backend, precision=precision)
            runnable = loading.from_artifact(made, device)
        print(f"{label}  {_passed(runnable.check())}")
        if precision != "fp32":
            return True
        model, allowed = runnable.load(), parity.limits(precision, on_gpu=device == "cuda")
        found = _drafts_by_generate(folder, studies).run(model, allowed)
        passed = found.passed and not model.halved_batches
        print(
            f"{label}  {studies} drafts together: {'right' if passed else 'FAIL'}, "
            f"{found.changed_texts} changed, {model.halved_batches} batches halved"
        )
        return passed

    precisions = dict.fromkeys(["fp32", weights.precision(None, on_gpu=device == "cuda")])
    labels = {f"  {backend:9}{layout:16}{each}": each for each in precisions}
    passed = [attempt(label, partial(check, label, each)) for label, each in labels.items()]
    return all(passed)


def check_general(name: str, device: str, scratch: Path) -> bool:
    def check(precision: str) -> bool:
        weights = Weights(general_checkpoints.save(name, scratch / f"{name}-{precision}"))
        passed = loading.from_weights(weights, precision, device).check()
        print(f"{label}{precision}  {_passed(passed)}")
        return True

    label = f"  {'general':9}{name:16}"
    precisions = ("fp32", "bf16") if device == "cuda" else ("fp32",)
    passed = [attempt(label + each, partial(check, each)) for each in precisions]
    return all(passed)


def _passed(record: ParityPass) -> str:
    return f"pass, margins within {record.max_margin_shift:.1e}; {record.neighbours}"


@cache
def _drafts_by_generate(folder: Path, studies: int) -> parity.ParitySuite:
    """Return the source's drafts, one at a time on the CPU. Their lengths differ, so slots free."""
    requests, images = drafts([SHORT_REPLY + 1 + 7 * n % 16 for n in range(studies)], side=96)
    reference = Reference(load_checkpoint(Weights(folder), "fp32"))
    with torch.inference_mode():
        return parity.ParitySuite([reference.answer(each, images) for each in requests], images)
