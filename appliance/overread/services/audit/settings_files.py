"""Reads and writes the TOML files that a user names: a plan, a profile, attacks or a schedule."""

from pathlib import Path

from overread.core.documents import parse_toml
from overread.core.errors import PlanError

_LARGEST = 1_000_000


def settings_in(path: Path, what: str, version: int) -> dict[str, object]:
    """Return a file's settings, once its format number is checked. `what` names it in messages."""
    try:
        settings = parse_toml(text_of(path, what), f"The {what}")
    except ValueError as error:
        raise PlanError(
            f"The {what} is not TOML in UTF-8: {error}.", remedy="Fix that place in the file."
        ) from None
    stated = settings.pop("format", version)
    if isinstance(stated, str):
        raise PlanError(
            f"The {what}'s format is text, and must be a number.",
            remedy=f"Write `format = {version}`, with no quotes.",
        )
    if stated != version:
        raise PlanError(
            f"The {what} has format {stated}.", remedy=f"This version reads format {version}."
        )
    return settings


def text_of(path: Path, what: str) -> str:
    with path.open(encoding="utf-8-sig") as stream:
        try:
            text = stream.read(_LARGEST + 1)
        except UnicodeError:
            raise PlanError(
                f"The {what} is not TOML in UTF-8.", remedy="Save the file as UTF-8."
            ) from None
    if len(text) > _LARGEST:
        raise PlanError(f"The {what} is over 1 MB.", remedy="Check that it is the right file.")
    return text


def write_new(path: Path, text: str) -> None:
    """Write a file for the user to edit. One that exists may hold their work, and is refused."""
    if path.exists():
        raise PlanError(f"{path} exists, and is left as it is.", remedy="Give a new name.")
    path.write_text(text, "utf-8", "replace")
