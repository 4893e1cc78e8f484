"""What a site has to work with, read quickly enough for a screen that opens at once."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from overread.services.folders import Folders
from overread.services.models import model_store
from overread.vault.cohorts import CohortLine
from overread.vault.store import Vault
from overread_models import artifact


@dataclass(frozen=True, slots=True)
class ModelLine:
    """As its manifest says. Its files are hashed when it is audited, and by `doctor`."""

    name: str
    runtime: str
    precision: str
    parity: dict[str, Any]


def models(folders: Folders) -> list[ModelLine]:
    return list(_converted(folders))


def cohorts(vault: Vault) -> list[CohortLine]:
    return vault.cohorts.lines()


def _converted(folders: Folders) -> Iterator[ModelLine]:
    for name, folder in model_store.list_converted(folders).items():
        try:
            manifest = json.loads((folder / artifact.MANIFEST).read_bytes())
            parity = {"result": manifest["parity"]["result"], **manifest["parity"]}
            yield ModelLine(name, manifest["runtime"], manifest["recipe"]["precision"], parity)
        except (OSError, ValueError, KeyError, TypeError):
            yield ModelLine(name, "damaged", "", {"result": "problem"})
