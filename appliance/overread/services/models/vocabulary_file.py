"""Reads the `vocabulary.toml` in which a site teaches the judge its own words."""

from typing import Any

from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, SiteVocabulary
from overread.services.folders import Folders
from overread.services.models.site_file import read_site_file

_FORM = (
    "It starts with `format = 1`, and may have the tables [abbreviations], [synonyms] and "
    "[findings]."
)


def site_vocabulary(folders: Folders) -> SiteVocabulary:
    """Return the site's vocabulary, or an empty one if it has no such file."""
    return read_site_file(folders.home / "vocabulary.toml", _parse, _FORM) or NO_VOCABULARY


def _parse(content: dict[str, Any]) -> SiteVocabulary:
    found = SiteVocabulary.model_validate(content)
    if fault := found.fault():
        raise ValueError(fault)
    return found
