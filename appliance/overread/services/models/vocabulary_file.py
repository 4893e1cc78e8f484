"""Reads the `vocabulary.toml` in which a site teaches the judge its own words."""

import tomllib
from pathlib import Path

from pydantic import ValidationError

from overread.core.errors import ModelError
from overread.judge.clinical.site_vocabulary import NO_VOCABULARY, SiteVocabulary
from overread.services.folders import Folders

LARGEST = 2**18


def site_vocabulary(folders: Folders) -> SiteVocabulary:
    """Return the site's vocabulary, or an empty one if it has no such file."""
    path = folders.home / "vocabulary.toml"
    try:
        if not path.exists():
            return NO_VOCABULARY
        if path.stat().st_size > LARGEST:
            raise ValueError(f"it is over {LARGEST >> 10} KiB")
        found = SiteVocabulary.model_validate(tomllib.loads(path.read_text("utf-8-sig")))
        if fault := found.fault():
            raise ValueError(fault)
    except ValidationError as error:
        first = error.errors()[0]
        raise _unusable(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    except (OSError, ValueError) as error:
        raise _unusable(path, str(error)) from None
    return found


def _unusable(path: Path, why: str) -> ModelError:
    return ModelError(
        f"The vocabulary in {path} cannot be used ({why}).",
        remedy="Correct it and save it as UTF-8. It starts with `format = 1`, and may have the "
        "tables [abbreviations], [synonyms] and [findings].",
    )
