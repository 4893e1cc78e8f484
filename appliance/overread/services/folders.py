"""A site's folders and job locks, and reading a secret from a file."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from overread.core.errors import OverreadError, VaultError
from overread.core.files import Lock

_HOLDER = "pid"


@dataclass(frozen=True, slots=True)
class Folders:
    home: Path
    models: Path

    @classmethod
    def from_environment(cls, home: Path | None = None) -> "Folders":
        home = home or _setting("OVERREAD_HOME") or platformdirs.user_data_path("overread")
        return cls(home, _setting("OVERREAD_MODELS") or home / "models")

    @property
    def model_folders(self) -> tuple[Path, Path]:
        """The folders that are searched for models: the site's, then an installed bundle's."""
        return self.models, Path(sys.prefix, "share", "overread", "models")

    @contextmanager
    def only_one(self, job: str) -> Iterator[None]:
        """Hold a lock that stops a second job of this kind. It is released even on a kill."""
        folder = self.home / ".locks" / job
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as held:
            try:
                held.enter_context(Lock(folder))
            except BlockingIOError:
                raise VaultError(
                    f"Another {job} is under way at this site.", remedy="Wait for it, or stop it."
                ) from None
            (folder / _HOLDER).write_text(str(os.getpid()))
            yield

    def holder(self, job: str) -> int | None:
        """Return the id of the process that holds the `only_one` lock, if any.

        It reads /proc/locks, since trying the lock could turn away a job that is starting.
        """
        folder = self.home / ".locks" / job
        try:
            pid, inode = int((folder / _HOLDER).read_text()), folder.stat().st_ino
            held = Path("/proc/locks").read_text()
        except (OSError, ValueError):
            return None
        return pid if re.search(rf"FLOCK +ADVISORY +WRITE +{pid} +\w+:\w+:{inode} ", held) else None


def filed_secret(variable: str = "OVERREAD_PASSPHRASE_FILE") -> str | None:
    """Return the first line of the file that the variable names, or None if it is not set."""
    if (path := _setting(variable)) is None:
        return None
    try:
        return path.read_text("utf-8-sig").partition("\n")[0]
    except (OSError, UnicodeError):
        raise OverreadError(
            f"{variable} names {path}, which cannot be read as text.",
            remedy="Point it at a UTF-8 file with the secret on its first line, or unset it.",
        ) from None


def _setting(variable: str) -> Path | None:
    return Path(value).expanduser() if (value := os.environ.get(variable)) else None
