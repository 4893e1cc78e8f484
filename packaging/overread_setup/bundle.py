"""This module verifies a bundle, and checks that this machine can run it."""

import json
import platform
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NotRequired, TypedDict

from overread_setup import FORMAT, Refusal, signed

DESCRIPTION = "bundle.json"


class Requirements(TypedDict):
    """The Python, processor, glibc and free disk space that a bundle needs."""

    python: str
    machine: str
    glibc: str
    bytes: int


class ModelEntry(TypedDict):
    name: str
    form: str
    revision: str | None


class Description(TypedDict):
    """The content of `bundle.json`. `formats` are those of what its version stores in a site."""

    format: int
    version: str
    target: str
    extras: list[str]
    built: str
    needs: Requirements
    models: list[ModelEntry]
    formats: NotRequired[dict[str, int]]


@dataclass(frozen=True, slots=True)
class Bundle:
    folder: Path
    signer: str
    hashes: Mapping[str, str]
    about: Description

    @classmethod
    def verified(cls, folder: Path, *, trusted: str) -> "Bundle":
        hashes = signed.verify(folder, trusted=trusted)
        about = json.loads((folder / DESCRIPTION).read_bytes())
        if about["format"] > FORMAT:
            raise Refusal("This bundle is newer than its installer.", remedy="Run its install.sh.")
        return cls(folder, trusted, hashes, about)

    @property
    def name(self) -> str:
        """Return a name that is unique to this build, as one version can hold different models."""
        return f"{self.about['version']}-{self.about['target']}-{self.hashes[signed.MANIFEST][:8]}"

    def copy(self, name: str, target: Path) -> Path:
        signed.copy(self.folder / name, target, self.hashes[name])
        return target

    def require_this_machine(self) -> None:
        needs, (libc, version) = self.about["needs"], platform.libc_ver()
        python, machine = sysconfig.get_python_version(), platform.machine()
        recent = libc == "glibc" and _numbers(version) >= _numbers(needs["glibc"])
        if not recent or (python, machine) != (needs["python"], needs["machine"]):
            raise Refusal(
                f"This bundle needs Python {needs['python']} on {needs['machine']} Linux with "
                f"glibc {needs['glibc']} or newer. This is Python {python} on {machine} with "
                f"{f'{libc} {version}' if libc else 'no glibc'}.",
                remedy="Build the bundle on a machine like this one.",
            )


def _numbers(version: str) -> list[int]:
    return list(map(int, version.split(".")))
