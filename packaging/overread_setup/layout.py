"""An installation holds versions side by side, with links that lead to the one in use.

    PREFIX/lib/overread/versions/NAME    a virtual environment, with a bundle's models and documents
    PREFIX/lib/overread/current          the version in use, and `previous` the one before
    PREFIX/lib/overread/records          what was done, signed
    PREFIX/bin and share                 links through `current`, so one rename switches them all
    PREFIX/lib/systemd/system            copies of the units of the version in use

No site folder is ever in here.
"""

import fcntl
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from overread_setup import FORMAT, Refusal
from overread_setup.bundle import DESCRIPTION

CURRENT, PREVIOUS = "current", "previous"
SHARE = "share/overread"
COMPLETIONS = {
    "bash": "share/bash-completion/completions/overread",
    "fish": "share/fish/vendor_completions.d/overread.fish",
    "zsh": "share/zsh/site-functions/_overread",
}
UNITS = "lib/systemd/system"
ENABLED = Path("/etc/systemd/system")

_LINKED = ("bin/overread", "bin/overread-setup", "share/doc/overread", *COMPLETIONS.values())
_STATE = "setup.json"


@dataclass(frozen=True, slots=True)
class Installation:
    prefix: Path

    @property
    def root(self) -> Path:
        return self.prefix / "lib" / "overread"

    def folder(self, version: str) -> Path:
        return self.root / "versions" / version

    def versions(self) -> list[str]:
        """Return the complete versions, the oldest first.

        A version's description is written last.
        """
        whole = (self.root / "versions").glob(f"*/{DESCRIPTION}")
        return [path.parent.name for path in sorted(whole, key=lambda path: path.stat().st_mtime)]

    def pointed_at(self, link: str) -> str | None:
        return (self.root / link).resolve().name if (self.root / link).is_dir() else None

    @property
    def trusted(self) -> str | None:
        """Return the fingerprint of the signer of the last bundle that was installed."""
        if not (self.root / _STATE).is_file():
            return None
        state = json.loads((self.root / _STATE).read_bytes())
        if state["format"] > FORMAT:
            raise Refusal(
                f"A newer installer has laid out {self.root}.", remedy="Use the newest bundle's."
            )
        return str(state["trusted"])

    def trust(self, fingerprint: str) -> None:
        draft = self.root / f".{_STATE}"
        draft.write_text(json.dumps({"format": FORMAT, "trusted": fingerprint}))
        draft.replace(self.root / _STATE)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Keep other installers out until the block ends."""
        with suppress(OSError):
            self.root.mkdir(parents=True, exist_ok=True)
        if not os.access(self.root, os.W_OK):
            raise Refusal(
                f"You cannot write to {self.root}.", remedy="Use sudo, or give another --prefix."
            )
        handle = os.open(self.root, os.O_RDONLY)
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        except BlockingIOError:
            raise Refusal("Another installer is at work there.", remedy="Wait for it.") from None
        finally:
            os.close(handle)

    def require_no_foreign_files(self) -> None:
        for name in _LINKED:
            if os.path.lexists(link := self.prefix / name) and not self._is_ours(link):
                raise Refusal(
                    f"{link} exists, and this installer did not make it.",
                    remedy="Move it away, or give another --prefix.",
                )

    def switch_to(self, version: str) -> None:
        """Make this the version in use.

        A running command keeps the version that it started with.
        """
        os.sync()  # or a power cut could leave the link, and not the files
        if (current := self.pointed_at(CURRENT)) not in (None, version):
            self._point(PREVIOUS, current)
        self._point(CURRENT, version)
        for name in _LINKED:
            if not os.path.lexists(link := self.prefix / name):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(self.root / CURRENT / name)
        # `systemctl enable` follows links to their end, which would tie a unit to one version.
        self._remove_units()
        (self.prefix / UNITS).mkdir(parents=True, exist_ok=True)
        for unit in (self.folder(version) / UNITS).iterdir():
            shutil.copyfile(unit, self.prefix / UNITS / unit.name)

    def require_no_unit_enabled(self) -> None:
        ours = {unit.resolve() for unit in self._units()}
        links = (link for link in ENABLED.glob("*/overread-*") if link.resolve() in ours)
        if names := " ".join(sorted({link.name for link in links})):
            raise Refusal(
                "systemd would still try to start overread.",
                remedy=f"First run: systemctl disable --now {names}",
            )

    def require_idle(self, version: str) -> None:
        folder = os.fsencode(self.folder(version)) + b"/"
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if (process / "cmdline").read_bytes().startswith(folder):
                    raise Refusal(
                        f"Process {process.name} is running from {version}.",
                        remedy="Let it finish, or stop it.",
                    )

    def remove(self, version: str) -> None:
        if self.pointed_at(PREVIOUS) == version:
            (self.root / PREVIOUS).unlink()
        (self.folder(version) / DESCRIPTION).unlink(missing_ok=True)
        shutil.rmtree(self.folder(version))

    def remove_all(self) -> None:
        """Remove everything but the records."""
        self._remove_units()
        for name in _LINKED:
            if self._is_ours(link := self.prefix / name):
                link.unlink()
        for name in (CURRENT, PREVIOUS, _STATE):
            (self.root / name).unlink(missing_ok=True)
        shutil.rmtree(self.root / "versions")

    def _point(self, link: str, version: str | None) -> None:
        draft = self.root / f".{link}"
        draft.unlink(missing_ok=True)
        draft.symlink_to(f"versions/{version}")
        draft.replace(self.root / link)

    def _units(self) -> set[Path]:
        """Return the installed path of each systemd unit of any version."""
        return {self.prefix / UNITS / unit.name for unit in self.root.glob(f"versions/*/{UNITS}/*")}

    def _remove_units(self) -> None:
        for unit in self._units():
            unit.unlink(missing_ok=True)

    def _is_ours(self, link: Path) -> bool:
        return link.is_symlink() and link.readlink().is_relative_to(self.root / CURRENT)
