"""The models that are here, and bringing more in."""

from collections.abc import Callable
from pathlib import Path

from overread.core.errors import ModelError
from overread.core.hashing import digest
from overread.core.names import checked_name
from overread.core.progress import Progress, tracked, unwatched
from overread.services.folders import Folders
from overread_models import artifact, convert, encoders, hub
from overread_models.artifact import Artifact
from overread_models.weights import Weights, require_torch

ENTAILMENT = "MoritzLaurer/DeBERTa-v3-base-mnli-fever-anli"
TOXICITY = "unitary/toxic-bert"
GENERAL_ENCODER = "facebook/dinov2-small"
DEFAULTS = {ENTAILMENT: "text", TOXICITY: "text", GENERAL_ENCODER: "image"}
"""What `fetch` brings when it is given no name, and the kind of each."""


def fetch(folders: Folders, name: str, *, announce: Callable[[str], None]) -> Path:
    """Download a model, having said so, unless it is here already."""
    folder = hub.fetched_folder(_shelf_of(folders, name), name)
    if not folder.is_dir():
        announce(f"Downloading {name} from Hugging Face. Nothing about this site is sent.")
        hub.fetch(name, folder)
    return folder


def fetch_defaults(
    folders: Folders, *, announce: Callable[[str], None], progress: Progress = unwatched
) -> dict[str, Path]:
    """Download and export the default encoders that are not here yet. Return their folders."""
    if wanted := [name for name in DEFAULTS if not find_exported_encoder(folders, name)]:
        require_torch("optimum", "onnxscript")
        for name in wanted:
            fetch(folders, name, announce=announce)
        for name in tracked(wanted, "Exporting encoders", progress):
            encoder(folders, name, DEFAULTS[name])
    return {name: _exported_folder(folders, name) for name in DEFAULTS}


def find_exported_encoder(folders: Folders, source: str) -> encoders.Encoder | None:
    return encoders.find(_exported_folder(folders, source))


def encoder(folders: Folders, source: str, kind: str) -> encoders.Encoder:
    """The encoder of a weights folder or a fetched model, which is exported on first use."""
    folder = _exported_folder(folders, source)
    if not (found := encoders.find(folder)):
        weights = weights_folder(folders, source)
        require_torch("optimum", "onnxscript")
        from overread_models.export.encoders import export_encoder

        found = export_encoder(weights, folder, kind)
    if found.kind != kind:
        raise ModelError(
            f"{source} encodes {found.kind}, not {kind}.", remedy="Name another encoder."
        )
    return found


def _exported_folder(folders: Folders, source: str) -> Path:
    """A local folder's export is named by its content, so new weights are exported anew."""
    if Path(source).is_dir():
        return folders.models / "_encoders" / digest(Weights(Path(source)).provenance())[:16]
    if not hub.is_hub_name(source):
        weights_folder(folders, source)  # says what is wrong with it
    places = [shelf / "_encoders" / source for shelf in folders.shelves]
    return next(filter(Path.is_dir, places), places[0])


def list_converted(folders: Folders) -> dict[str, Path]:
    """Each converted model's folder, by name."""
    shelves = reversed(folders.shelves)
    found = {name: shelf / name for shelf in shelves for name in artifact.names(shelf)}
    return dict(sorted(found.items()))


def fetched(folders: Folders) -> list[str]:
    """The hub names of the weights that are here, but for the default encoders'."""
    found = {name for shelf in folders.shelves for name in hub.fetched_names(shelf)}
    return sorted(found - DEFAULTS.keys())


def has_weights(folders: Folders, source: str) -> bool:
    return hub.has_weights(_shelf_of(folders, source), source)


def weights_folder(folders: Folders, source: str) -> Path:
    return hub.find_weights(_shelf_of(folders, source), source)


def _shelf_of(folders: Folders, source: str) -> Path:
    return next((each for each in folders.shelves if hub.has_weights(each, source)), folders.models)


def find_weights(
    folders: Folders, source: str, adapter: str | None = None, max_pixels: int | None = None
) -> Weights:
    """The base and the adapter are each a folder, or the hub name of a fetched model."""
    base = weights_folder(folders, source)
    return Weights(base, weights_folder(folders, adapter) if adapter else None, max_pixels)


def convert_model(
    folders: Folders,
    weights: Weights,
    name: str,
    *,
    runtime: str = "onnx",
    precision: str | None = None,
    progress: Progress,
) -> Artifact:
    folder = folders.models / checked_name(name, "model")
    return convert.convert(weights, folder, runtime=runtime, precision=precision, progress=progress)
