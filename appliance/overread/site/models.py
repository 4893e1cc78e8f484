"""The models folder: filling it, and taking a model from it to audit."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from overread.core.errors import ModelError, listed
from overread.core.names import checked_name
from overread.core.progress import Progress
from overread.runner import Participant
from overread.site.folders import Folders
from overread_models import artifact, convert, hub, loading


def fetch(folders: Folders, name: str, *, announce: Callable[[str], None]) -> Path:
    """Download a model, having said so, unless it is here already."""
    folder = hub.fetched_folder(folders.models, name)
    if not folder.is_dir():
        announce(f"Downloading {name} from Hugging Face. Nothing about this site is sent.")
        hub.fetch(name, folder)
    return folder


def convert_model(
    folders: Folders, source: str, name: str, *, max_pixels: int | None, progress: Progress
) -> artifact.Artifact:
    folder = folders.models / checked_name(name, "model")
    weights = hub.find_weights(folders.models, source)
    return convert.convert(weights, folder, max_pixels=max_pixels, progress=progress)


def candidate(folders: Folders, name: str) -> Participant:
    converted = artifact.names(folders.models)
    if name not in converted:
        raise ModelError(
            f"There is no converted model named {name}.",
            remedy=f"Run `overread convert` first. Models here: {listed(converted)}.",
        )
    found = artifact.open_artifact(folders.models / name)
    return Participant(loading.describe(found), partial(loading.load, found.folder, found.recipe))
