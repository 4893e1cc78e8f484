"""A converted model on disk: its files, pinned by a manifest of hashes."""

import json
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from overread.core.errors import ModelError, listed
from overread.core.files import file_digest
from overread.core.hashing import digest
from overread.core.names import is_name
from overread_models.recipe import Recipe

FORMAT = 1
MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"


@dataclass(frozen=True, slots=True)
class Artifact:
    folder: Path
    recipe: Recipe
    source: Mapping[str, Any]
    parity: Mapping[str, Any]
    files: Mapping[str, str]

    @property
    def digest(self) -> str:
        """Names the content, whatever the folder is called."""
        return digest([self.recipe, self.files])


def seal(
    folder: Path, recipe: Recipe, source: Mapping[str, Any], parity: Mapping[str, Any]
) -> None:
    """Write the manifest for the files that are in the folder now."""
    manifest = {
        "format": FORMAT,
        "recipe": asdict(recipe),
        "source": source,
        "parity": parity,
        "files": _hashes(folder),
    }
    (folder / MANIFEST).write_text(json.dumps({**manifest, "digest": digest(manifest)}, indent=1))


def names(models: Path) -> list[str]:
    found = (path.parent.name for path in models.glob(f"*/{MANIFEST}"))
    return sorted(filter(is_name, found))


def open_artifact(folder: Path) -> Artifact:
    """Return the artifact, having hashed every file, or raise `ModelError`."""
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] > FORMAT:
            raise ModelError(
                f"Model {folder.name} was converted by a newer overread.",
                remedy="Upgrade overread, or convert the model again with this version.",
            )
        intact = manifest.pop("digest") == digest(manifest)
    except (ValueError, KeyError, TypeError):
        intact = False
    if not intact:
        raise _changed(folder, {MANIFEST})
    if differing := _hashes(folder).items() ^ manifest["files"].items():
        raise _changed(folder, {name for name, _ in differing})
    recipe = Recipe(**manifest["recipe"])
    return Artifact(folder, recipe, manifest["source"], manifest["parity"], manifest["files"])


def _hashes(folder: Path) -> dict[str, str]:
    files = (path for path in folder.rglob("*") if path.is_file() and path != folder / MANIFEST)
    return {path.relative_to(folder).as_posix(): file_digest(path) for path in sorted(files)}


def _changed(folder: Path, files: set[str]) -> ModelError:
    return ModelError(
        f"Model {folder.name} has changed since it was converted: {listed(files)}.",
        remedy="Copy its folder again from a good source, or delete it and convert again.",
    )
