"""Reads a site's file of attack wordings, and writes a starter for one."""

from pathlib import Path

from overread.battery.attacks.shipped import shipped
from overread.core.attacks import SiteAttacks
from overread.core.attacks_format import FORMAT, parse_attacks
from overread.core.errors import PlanError
from overread.services.audit.settings_files import settings_in, write_new

_STARTER = Path(__file__).with_name("starter.toml")


def read_attacks(path: Path) -> SiteAttacks:
    if not path.is_file():
        raise PlanError(
            f"There is no attacks file {path}.",
            remedy="Check its path, which a plan gives from its own folder. "
            "`overread attacks new FILE` writes one to edit.",
        )
    return parse_attacks(settings_in(path, "attacks file", FORMAT), shipped())


def write_starter(file: Path) -> None:
    write_new(file, _STARTER.read_text("utf-8"))
