"""The models that a bundle carries: the judge's, the pair encoder, and any that are named."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overread.core.errors import ModelError
from overread.services.folders import Folders
from overread.services.models import model_store
from overread_models import artifact, hub

_CARDS = ("README.md", "LICENSE", "LICENCE", "NOTICE")
_KINDS = "Give a weights folder, a hub name, or the name of a converted model."


@dataclass(frozen=True, slots=True)
class Carried:
    """A model.

    Attributes:
        name: What commands call it on the workstation.
        form: What its files are.
        place: Its folder's path within a models folder.
        source: The name, revision and licence of its weights.
        cards: Its makers' own statements about it.
    """

    name: str
    form: str
    folder: Path
    place: str
    source: Mapping[str, Any]
    cards: Sequence[Path]

    @property
    def files(self) -> dict[str, Path]:
        """By their names in the bundle. Hidden ones, such as a clone's history, stay behind."""
        inside = sorted(path.relative_to(self.folder) for path in self.folder.rglob("*"))
        return {
            f"models/{self.place}/{path.as_posix()}": self.folder / path
            for path in inside
            if (self.folder / path).is_file() and not any(p.startswith(".") for p in path.parts)
        }


def gather(folders: Folders, names: Sequence[str], say: Callable[[str], None]) -> list[Carried]:
    """What the models folder lacks is downloaded into it, so a second bundle is quicker."""
    models = [named(folders, name, say) for name in dict.fromkeys(names)]
    if len({model.place for model in models}) < len(models):
        raise ModelError("Two of the models have one name.", remedy="Rename a folder.")
    return [*_encoders(folders, say), *models]


def _encoders(folders: Folders, say: Callable[[str], None]) -> Iterator[Carried]:
    model_store.fetch_defaults(folders, announce=say)
    for name, kind in model_store.DEFAULTS.items():
        (found := model_store.encoder(folders, name, kind)).verify()
        cards = _cards(model_store.fetch(folders, name, announce=say))
        yield Carried(name, "ONNX encoder", found.folder, f"_encoders/{name}", found.source, cards)


def named(folders: Folders, name: str, say: Callable[[str], None]) -> Carried:
    if folder := model_store.list_converted(folders).get(name):
        return _converted(folders, artifact.open_artifact(folder))
    if Path(name).is_dir():
        folder = Path(name).resolve()
        name = f"local/{folder.name}"
    elif hub.is_hub_name(name):
        folder = model_store.fetch(folders, name, announce=say)
    else:
        raise ModelError(f"There is no model or folder {name}.", remedy=_KINDS)
    if not any((folder / each).is_file() for each in ("config.json", "adapter_config.json")):
        raise ModelError(f"{folder} has no config.json, so it holds no weights.", remedy=_KINDS)
    place = hub.fetched_folder(Path(), name).as_posix()
    return Carried(name, "published weights", folder, place, hub.origin(folder), _cards(folder))


def _converted(folders: Folders, found: artifact.Artifact) -> Carried:
    name, source = found.folder.name, found.source
    if found.runtime != "onnx":
        raise ModelError(
            f"{name} needs engines, which are built for the workstation's own GPU.",
            remedy="Name its weights, and convert them there.",
        )
    here = hub.is_hub_name(source["name"]) and model_store.has_weights(folders, source["name"])
    cards = _cards(model_store.weights_folder(folders, source["name"])) if here else []
    return Carried(name, "converted to ONNX", found.folder, name, source, cards)


def _cards(folder: Path) -> list[Path]:
    return sorted(
        path for path in folder.iterdir() if path.name.startswith(_CARDS) and path.is_file()
    )
