"""Converts published weights into an artifact, which is discarded if it fails parity."""

import gc
from dataclasses import replace
from pathlib import Path

from overread.core.errors import ModelError
from overread.core.files import atomic_folder
from overread.core.progress import Progress, unwatched
from overread.core.provenance import ParityPending, ParityRecord
from overread_models import capacity, engines, gpu, loading
from overread_models.artifact import Artifact, hashes
from overread_models.weights import Weights, require_torch


def convert(
    weights: Weights,
    folder: Path,
    *,
    runtime: str = "onnx",
    precision: str | None = None,
    progress: Progress = unwatched,
) -> Artifact:
    if folder.exists():
        raise ModelError(
            f"A model named {folder.name} exists already.",
            remedy=f"Choose another --name, or delete {folder}.",
        )
    weights.family()  # or else it is refused, with the route that remains
    device = loading.default_device(runtime)
    precision = weights.precision(precision, on_gpu=device == "cuda")
    require_torch("onnxscript", *(["peft"] if weights.adapter else []))
    if runtime == "tensorrt":
        engines.library()
    capacity.check(folder, weights.parameters(), precision, engines=runtime == "tensorrt")

    with atomic_folder(folder) as draft:
        progress("Loading the weights", 0, 1)
        from overread_models.export.checkpoint import load_checkpoint
        from overread_models.export.onnx_graphs import write_graphs
        from overread_models.export.reference import record_parity_suite

        checkpoint = load_checkpoint(weights, precision)
        progress("Loading the weights", 1, 1)
        record_parity_suite(checkpoint, progress).save(draft)
        write_graphs(checkpoint, draft, progress)
        source, unchecked = weights.provenance(), ParityPending(reason="it is being converted")
        made = Artifact(draft, runtime, checkpoint.runtime_config, source, unchecked, hashes(draft))
        del checkpoint
        gc.collect()  # the runtime and the engine builder need its memory

        made = replace(made, parity=_check_parity(made, device, progress))
        made.write_manifest()
    return replace(made, folder=folder)


def _check_parity(made: Artifact, device: str, progress: Progress) -> ParityRecord:
    """Return the parity pass, or a pending record if this machine cannot run the model."""
    if gpu.find() is None and made.runtime == "tensorrt":
        engines.obtain(made, progress)
        return ParityPending(reason="this machine has no GPU to run the engines")
    device = device if gpu.find() else "cpu"
    if device == "cpu" and made.runtime_config.precision == "bf16":
        return ParityPending(reason="ONNX Runtime cannot run bf16 on a CPU")
    return loading.from_artifact(made, device, progress).check(progress)
