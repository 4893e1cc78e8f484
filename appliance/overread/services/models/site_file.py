"""Reads a TOML file in which a site adjusts the judge."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from overread.core.documents import parse_toml
from overread.core.errors import ModelError

LARGEST = 2**18

Content = TypeVar("Content")


def read_site_file(
    path: Path, parse: Callable[[dict[str, Any]], Content], form: str
) -> Content | None:
    """Return what `parse` makes of a file, or None if there is none. `form` is advice on it."""
    try:
        if not path.exists():
            return None
        if path.stat().st_size > LARGEST:
            raise ValueError(f"it is over {LARGEST >> 10} KiB")
        return parse(parse_toml(path.read_text("utf-8-sig"), str(path)))
    except ValidationError as error:
        first = error.errors()[0]
        why = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except (OSError, ValueError) as error:
        why = str(error)
    raise ModelError(
        f"The {path.stem} in {path} cannot be used ({why}).",
        remedy=f"Correct it and save it as UTF-8. {form}",
    )
