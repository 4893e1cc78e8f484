"""A converted model on disk: its files, pinned by a manifest of hashes."""

import json
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from overread.core.documents import parse_json
from overread.core.errors import ModelError, join_names
from overread.core.files import file_digest
from overread.core.hashing import digest
from overread.core.names import is_name
from overread.core.provenance import ParityRecord, Provenance
from overread.core.records import Record
from overread_models.runtime_config import RuntimeConfig

FORMAT = 3
MANIFEST = "manifest.json"
TOKENIZER = "tokenizer.json"
ENGINES = "engines"
"""The one subfolder outside the manifest. Each set of engines in it has a record of its own."""


class Manifest(Record):
    """The contents of `manifest.json`, apart from its own digest."""

    format: int
    runtime: str
    recipe: RuntimeConfig
    source: Provenance
    parity: ParityRecord
    files: dict[str, str]


@dataclass(frozen=True, slots=True)
class Artifact:
    """A converted model.

    `runtime` is `onnx` or `tensorrt`. `parity` is the result when the conversion ended.
    """

    folder: Path
    runtime: str
    runtime_config: RuntimeConfig
    source: Provenance
    parity: ParityRecord
    files: Mapping[str, str]

    @property
    def digest(self) -> str:
        """A hash of the model's content, which does not depend on its folder's name."""
        return digest([self.runtime_config, self.files])

    def graphs(self) -> dict[str, Path]:
        return {
            Path(name).stem: self.folder / name for name in self.files if name.endswith(".onnx")
        }

    def write_manifest(self) -> None:
        manifest = Manifest(
            format=FORMAT,
            runtime=self.runtime,
            recipe=self.runtime_config,
            source=self.source,
            parity=self.parity,
            files=dict(self.files),
        ).as_json()
        with_digest = {**manifest, "digest": digest(manifest)}
        (self.folder / MANIFEST).write_text(json.dumps(with_digest, indent=1))


def names(models: Path) -> list[str]:
    found = (path.parent.name for path in models.glob(f"*/{MANIFEST}"))
    return sorted(filter(is_name, found))


def read_manifest(folder: Path) -> Manifest:
    """Return a converted model's manifest, or raise `ModelError`. No other file is read."""
    try:
        stored = parse_json((folder / MANIFEST).read_bytes(), str(folder / MANIFEST))
        if stored["format"] > FORMAT:
            raise ModelError(
                f"Model {folder.name} was converted by a newer overread.",
                remedy="Upgrade overread, or convert the model again with this version.",
            )
        if stored.pop("digest") == digest(stored):
            return Manifest.model_validate(stored)
    except (ValueError, KeyError, TypeError):
        pass
    raise changed(folder, {MANIFEST})


def open_artifact(folder: Path) -> Artifact:
    """Return the artifact, having hashed every file, or raise `ModelError`."""
    found = read_manifest(folder)
    if differing := hashes(folder).items() ^ found.files.items():
        raise changed(folder, {name for name, _ in differing})
    return Artifact(folder, found.runtime, found.recipe, found.source, found.parity, found.files)


def hashes(folder: Path) -> dict[str, str]:
    files = {p.relative_to(folder).as_posix(): p for p in sorted(folder.rglob("*")) if p.is_file()}
    pinned = [name for name in files if name != MANIFEST and not name.startswith(f"{ENGINES}/")]
    with ThreadPoolExecutor(4) as pool:  # every audit waits for this
        return dict(zip(pinned, pool.map(file_digest, map(files.__getitem__, pinned)), strict=True))


def changed(folder: Path, files: set[str]) -> ModelError:
    return ModelError(
        f"Model {folder.name} has changed since it was converted: {join_names(files)}.",
        remedy="Copy its folder again from a good source, or delete it and convert again.",
    )
