"""This module says what stands in the way of going back to an earlier version.

The installer never opens a site, so it compares only the formats that two versions write.
"""

import json
import shlex
from collections.abc import Iterator

from overread_setup.bundle import DESCRIPTION, Description
from overread_setup.layout import UNITS, Installation

_FIRST = 1
"""A bundle that states no formats is taken to write the first of each."""


def after_upgrade(installation: Installation, earlier: str, later: str) -> Iterator[str]:
    yield "To go back: overread-setup rollback"
    if _is_newer("vault", installation, earlier, later):
        yield (
            "The first command that opens a vault brings it to this version's format, and "
            f"{earlier} may then refuse it. To be able to go back, first make a backup with that "
            "version, unless you have one:"
        )
        program = installation.folder(earlier) / "bin" / "overread"
        yield f"  {shlex.quote(str(program))} vault backup FOLDER"


def after_rollback(installation: Installation, earlier: str, later: str) -> Iterator[str]:
    if _is_newer("vault", installation, earlier, later):
        yield (
            f"It may refuse a vault that {later} has opened: a vault cannot go back to an earlier "
            "format. Then move vault.db* and keys.json out of the site folder, and run `overread "
            "vault restore` on a backup from before the upgrade. That lacks what was done since."
        )
    if _is_newer("converted_model", installation, earlier, later):
        yield f"It may refuse a model that {later} has converted. Then convert that again."
    if lost := sorted(_units(installation, later) - _units(installation, earlier)):
        yield f"It lacks these services, so disable any that you use: {' '.join(lost)}"


def _is_newer(stored: str, installation: Installation, earlier: str, later: str) -> bool:
    def written_by(version: str) -> int:
        about: Description = json.loads((installation.folder(version) / DESCRIPTION).read_bytes())
        return about.get("formats", {}).get(stored, _FIRST)

    return written_by(later) > written_by(earlier)


def _units(installation: Installation, version: str) -> set[str]:
    return {unit.name for unit in (installation.folder(version) / UNITS).iterdir()}
