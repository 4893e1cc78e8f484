"""Reads a profile, from a site's file or from those that come with overread."""

from pathlib import Path

from overread.core.errors import ProfileError, join_names
from overread.core.profile import Profile
from overread.core.profile_format import FORMAT, parse_profile
from overread.services.audit.settings_files import settings_in, write_new

_STARTER = Path(__file__).with_name("starter.toml")
_SHIPPED = Path(__file__).with_name("shipped")


def shipped() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for path in _SHIPPED.glob("*.toml")))


def read_profile(source: str, folder: Path = Path()) -> Profile:
    """Return the profile in a file under `folder`, or else the shipped one of that name."""
    path = folder / source
    if not path.is_file():
        path = _shipped_file(source, f"There is no file {path}, and no profile of that name.")
    return parse_profile(settings_in(path, "profile", FORMAT))


def write_starter(file: Path, like: str | None) -> None:
    """Write a commented profile to edit: the general one, or a copy of a shipped one."""
    source = _shipped_file(like, f"No profile named {like} is shipped.") if like else _STARTER
    write_new(file, source.read_text("utf-8"))


def _shipped_file(name: str, lacking: str) -> Path:
    if name not in shipped():
        raise ProfileError(
            lacking,
            remedy=f"overread comes with: {join_names(shipped())}. "
            "`overread profile new FILE` writes one to edit.",
        )
    return shipped()[name]
