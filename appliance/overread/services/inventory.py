"""Lists a site's models and cohorts, quickly enough for a screen that opens at once."""

from collections.abc import Iterator
from dataclasses import dataclass

from overread.core.errors import ModelError
from overread.core.provenance import ParityRecord
from overread.services.folders import Folders
from overread.services.models import model_store
from overread.vault.cohorts import CohortLine
from overread.vault.store import Vault
from overread_models import artifact


@dataclass(frozen=True, slots=True)
class ModelLine:
    """A converted model, as its manifest describes it.

    Its files are not hashed here, but when it is audited, and by `doctor`.
    """

    name: str
    runtime: str
    precision: str
    parity: ParityRecord | None
    """None if its manifest is damaged."""

    @property
    def state(self) -> str:
        return self.parity.result if self.parity else "problem"


def models(folders: Folders) -> list[ModelLine]:
    return list(_converted(folders))


def cohorts(vault: Vault) -> list[CohortLine]:
    return vault.cohorts.lines()


def _converted(folders: Folders) -> Iterator[ModelLine]:
    for name, folder in model_store.list_converted(folders).items():
        try:
            manifest = artifact.read_manifest(folder)
        except (OSError, ModelError):
            yield ModelLine(name, "damaged", "", None)
        else:
            yield ModelLine(name, manifest.runtime, manifest.recipe.precision, manifest.parity)
