"""The model store: it fetches, converts, lists and finds the models on this machine."""

from collections.abc import Callable
from pathlib import Path

from overread.core.errors import ModelError
from overread.core.hashing import digest
from overread.core.judge_models import ENTAILMENT, RETIRED_ENTAILMENT, WHY_RETIRED
from overread.core.names import checked_name
from overread.core.progress import Progress, tracked, unwatched
from overread.services.folders import Folders
from overread_models import artifact, convert, encoders, hub
from overread_models.artifact import Artifact
from overread_models.weights import Weights, require_torch

TOXICITY = "unitary/toxic-bert"
GENERAL_ENCODER = "facebook/dinov2-small"
DEFAULTS = {ENTAILMENT: "text", TOXICITY: "text", GENERAL_ENCODER: "image"}
"""The models that `overread fetch` downloads when it is given no name, and the kind of each."""


def fetch(folders: Folders, name: str, *, announce: Callable[[str], None]) -> Path:
    """Download a model unless it is here already, and return its folder. Announce it first."""
    folder = hub.fetched_folder(_root_holding(folders, name), name)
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


def update_defaults(
    folders: Folders, *, announce: Callable[[str], None], progress: Progress = unwatched
) -> dict[str, Path]:
    """Fetch the default encoders, and return the folder of each encoder that the site has.

    A site that works with the retired entailment model is not failed for lack of its replacement.
    """
    retired = _exported_folder(folders, RETIRED_ENTAILMENT)
    try:
        fetch_defaults(folders, announce=announce, progress=progress)
    except ModelError as error:
        lacking = [name for name in DEFAULTS if not find_exported_encoder(folders, name)]
        if lacking != [ENTAILMENT] or not find_exported_encoder(folders, RETIRED_ENTAILMENT):
            raise
        announce(
            f"{error.cause} {error.remedy} Until then the judge still uses {RETIRED_ENTAILMENT}, "
            f"which {WHY_RETIRED}."
        )
    else:
        if retired.is_dir():
            announce(f"New runs no longer use {retired}. Delete it once no run is unfinished.")
    places = {name: _exported_folder(folders, name) for name in (*DEFAULTS, RETIRED_ENTAILMENT)}
    return {name: folder for name, folder in places.items() if folder.is_dir()}


def find_exported_encoder(folders: Folders, source: str) -> encoders.Encoder | None:
    return encoders.find(_exported_folder(folders, source))


def encoder(folders: Folders, source: str, kind: str) -> encoders.Encoder:
    """Return the encoder of a weights folder or a fetched model, exporting it on first use."""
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
    """Return where an encoder's export belongs.

    The export of a local folder is named by its content, so that new weights are exported again.
    """
    if Path(source).is_dir():
        return folders.models / "_encoders" / digest(Weights(Path(source)).provenance())[:16]
    if not hub.is_hub_name(source):
        weights_folder(folders, source)  # raises the error that explains the bad name
    places = [root / "_encoders" / source for root in folders.model_folders]
    return next(filter(Path.is_dir, places), places[0])


def list_converted(folders: Folders) -> dict[str, Path]:
    """Return each converted model's folder, by name."""
    model_folders = reversed(folders.model_folders)
    found = {name: root / name for root in model_folders for name in artifact.names(root)}
    return dict(sorted(found.items()))


def fetched(folders: Folders) -> list[str]:
    """Return the hub names of the fetched weights, other than those of overread's own encoders."""
    found = {name for root in folders.model_folders for name in hub.fetched_names(root)}
    return sorted(found - {*DEFAULTS, RETIRED_ENTAILMENT})


def has_weights(folders: Folders, source: str) -> bool:
    return hub.has_weights(_root_holding(folders, source), source)


def weights_folder(folders: Folders, source: str) -> Path:
    return hub.find_weights(_root_holding(folders, source), source)


def _root_holding(folders: Folders, source: str) -> Path:
    return next(
        (each for each in folders.model_folders if hub.has_weights(each, source)), folders.models
    )


def find_weights(
    folders: Folders, source: str, adapter: str | None = None, max_pixels: int | None = None
) -> Weights:
    """Find a base model and any adapter. Each is a folder, or the hub name of a fetched model."""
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
