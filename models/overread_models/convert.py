"""Published weights to an artifact, which exists only if it answers as they do."""

from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path

from overread.core.errors import ModelError, ParityError
from overread.core.files import file_digest, staged
from overread.core.progress import Progress, tracked, unwatched
from overread_models import artifact, hub, parity
from overread_models.graphs import ort
from overread_models.loading import load


def convert(
    weights: Path, folder: Path, *, max_pixels: int | None = None, progress: Progress = unwatched
) -> artifact.Artifact:
    if folder.exists():
        raise ModelError(
            f"A model named {folder.name} exists already.",
            remedy=f"Choose another --name, or delete {folder}.",
        )
    if not all(map(find_spec, ("torch", "transformers", "onnxscript"))):
        raise ModelError(
            "Converting needs torch, transformers and onnxscript.",
            remedy="Install overread with its `convert` extra.",
        )
    ort.version()

    progress("Loading the weights", 0, 1)
    from overread_models.source.checkpoint import load_checkpoint
    from overread_models.source.export import export
    from overread_models.source.reference import Reference
    from overread_models.source.stages import stages

    checkpoint = load_checkpoint(weights, max_pixels)
    progress("Loading the weights", 1, 1)
    requests, images, reference = parity.requests(), parity.images(), Reference(checkpoint)
    expected = [
        reference.answer([request], images)[0]
        for request in tracked(requests, "Asking the source model", progress)
    ]
    with staged(folder) as draft:
        for name, stage in tracked(stages(checkpoint).items(), "Exporting graphs", progress):
            export(stage, draft / f"{name}.onnx")
        checkpoint.tokenizer().save(str(draft / artifact.TOKENIZER), pretty=False)

        progress("Checking parity", 0, 1)
        found = parity.compare(expected, load(draft, checkpoint.recipe).answer(requests, images))
        progress("Checking parity", 1, 1)
        if not found.passed:
            raise ParityError(
                f"The converted model answers unlike its source: {found.changed_texts} changed "
                f"texts, {found.errors} errors, and log-probabilities moved by up to "
                f"{found.max_log_probability_shift:.2g} (the limit is {parity.TOLERANCE:g}).",
                remedy="Nothing was kept. Convert with the library versions that overread pins.",
            )
        files = sorted(path for path in weights.iterdir() if path.is_file())
        source = {**hub.origin(weights), "files": {path.name: file_digest(path) for path in files}}
        artifact.seal(draft, checkpoint.recipe, source, {"result": "pass", **asdict(found)})
    return artifact.open_artifact(folder)
