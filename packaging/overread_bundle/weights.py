"""This module gathers a bundle's models: the judge's, the pair encoder, and any that are named."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.core.errors import ModelError
from overread.core.provenance import Origin
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_models import artifact, hub

_CARDS = ("README.md", "LICENSE", "LICENCE", "NOTICE")
_KINDS = "Give a weights folder, a hub name, or the name of a converted model."


@dataclass(frozen=True, slots=True)
class BundledModel:
    """A model that goes into the bundle.

    Attributes:
        name: What commands call it on the workstation.
        form: The kind of files that it has, in words.
        place: Its folder's path within a models folder.
        source: The name, revision and licence of its weights.
        cards: Its model card and licence files.
    """

    name: str
    form: str
    folder: Path
    place: str
    source: Origin
    cards: Sequence[Path]

    @property
    def files(self) -> dict[str, Path]:
        """Return its files by their names in the bundle, without hidden ones such as `.git`."""
        inside = sorted(path.relative_to(self.folder) for path in self.folder.rglob("*"))
        return {
            f"models/{self.place}/{path.as_posix()}": self.folder / path
            for path in inside
            if (self.folder / path).is_file() and not any(p.startswith(".") for p in path.parts)
        }


def gather(
    folders: Folders, names: Sequence[str], announce: Callable[[str], None]
) -> list[BundledModel]:
    """Return the models. Missing ones are downloaded into the models folder, and kept there."""
    models = [find_model(folders, name, announce) for name in dict.fromkeys(names)]
    if len({model.place for model in models}) < len(models):
        raise ModelError("Two of the models have one name.", remedy="Rename a folder.")
    return [*_encoders(folders, announce), *models]


def _encoders(folders: Folders, announce: Callable[[str], None]) -> Iterator[BundledModel]:
    model_store.fetch_defaults(folders, announce=announce)
    for name, kind in model_store.DEFAULTS.items():
        (found := model_store.encoder(folders, name, kind)).verify()
        cards = _cards(model_store.fetch(folders, name, announce=announce))
        source = found.source
        yield BundledModel(name, "ONNX encoder", found.folder, f"_encoders/{name}", source, cards)


def find_model(folders: Folders, name: str, announce: Callable[[str], None]) -> BundledModel:
    if folder := model_store.list_converted(folders).get(name):
        return _converted(folders, artifact.open_artifact(folder))
    if Path(name).is_dir():
        folder = Path(name).resolve()
        name = f"local/{folder.name}"
    elif hub.is_hub_name(name):
        folder = model_store.fetch(folders, name, announce=announce)
    else:
        raise ModelError(f"There is no model or folder {name}.", remedy=_KINDS)
    if not any((folder / each).is_file() for each in ("config.json", "adapter_config.json")):
        raise ModelError(f"{folder} has no config.json, so it holds no weights.", remedy=_KINDS)
    place = hub.fetched_folder(Path(), name).as_posix()
    source = hub.origin(folder)
    return BundledModel(name, "published weights", folder, place, source, _cards(folder))


def _converted(folders: Folders, found: artifact.Artifact) -> BundledModel:
    name, source = found.folder.name, found.source
    if found.runtime != "onnx":
        raise ModelError(
            f"{name} needs engines, which are built for the workstation's own GPU.",
            remedy="Name its weights, and convert them there.",
        )
    here = hub.is_hub_name(source.name) and model_store.has_weights(folders, source.name)
    cards = _cards(model_store.weights_folder(folders, source.name)) if here else []
    return BundledModel(name, "converted to ONNX", found.folder, name, source, cards)


def _cards(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if path.name.startswith(_CARDS) and path.is_file()
    )
