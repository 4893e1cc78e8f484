"""Filling the models folder."""

from collections.abc import Callable
from pathlib import Path

from overread.core.names import checked_name
from overread.core.progress import Progress
from overread.site.folders import Folders
from overread_models import convert, hub
from overread_models.artifact import Artifact
from overread_models.weights import Weights


def fetch(folders: Folders, name: str, *, announce: Callable[[str], None]) -> Path:
    """Download a model, having said so, unless it is here already."""
    folder = hub.fetched_folder(folders.models, name)
    if not folder.is_dir():
        announce(f"Downloading {name} from Hugging Face. Nothing about this site is sent.")
        hub.fetch(name, folder)
    return folder


def find_weights(
    folders: Folders, source: str, adapter: str | None = None, max_pixels: int | None = None
) -> Weights:
    """The base and the adapter are each a folder, or the hub name of a fetched model."""
    base = hub.find_weights(folders.models, source)
    return Weights(base, hub.find_weights(folders.models, adapter) if adapter else None, max_pixels)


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
