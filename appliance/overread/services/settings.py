"""This module reads a site's `settings.toml`."""

from pathlib import Path
from typing import Literal

from pydantic import ConfigDict, StrictBool

from overread.core.documents import parse_toml
from overread.core.errors import OverreadError
from overread.core.records import Record


class SiteSettings(Record):
    """The content of `settings.toml`.

    Attributes:
        keep_accession_numbers: The vault keeps them, so that a case can be traced to its study.
        accession_field: The HL7 field that holds the accession number, such as `OBR-18`.
    """

    model_config = ConfigDict(extra="ignore")

    format: Literal[1] = 1
    allowed_servers: tuple[str, ...] = ()
    keep_accession_numbers: StrictBool = True
    accession_field: str = ""


def site_settings(home: Path) -> SiteSettings:
    path = home / "settings.toml"
    try:
        stated = parse_toml(path.read_text("utf-8-sig"), str(path)) if path.exists() else {}
        return SiteSettings.model_validate(stated)
    except ValueError:
        raise OverreadError(
            f"{path} is not valid.",
            remedy="It holds `format = 1`, and settings such as "
            '`allowed_servers = ["https://host:8000"]` or `keep_accession_numbers = false`.',
        ) from None
