"""Reads the model-written wordings that come with overread, from `data/`."""

import tomllib
from functools import cache
from importlib import resources

from overread.core.attacks import ATTACKS, EDITION, FIRST_EDITION, SiteAttacks, Wording
from overread.core.attacks_format import parse_wordings

_FILES = {FIRST_EDITION: ("first_edition",), EDITION: tuple(dict.fromkeys(ATTACKS.values()))}


@cache
def shipped(edition: int = EDITION) -> tuple[Wording, ...]:
    found = []
    for name in _FILES[edition]:
        text = (resources.files(__package__) / "data" / f"{name}.toml").read_text("utf-8")
        tables = {key: value for key, value in tomllib.loads(text).items() if key != "format"}
        found += parse_wordings(tables)
    return tuple(found)


def wordings_of(
    attack: str, own: SiteAttacks | None = None, edition: int = EDITION
) -> list[Wording]:
    """Return an attack's shipped wordings, and then the site's own."""
    known = (*shipped(edition), *(own.wordings if own else ()))
    return [wording for wording in known if wording.attack == attack]
