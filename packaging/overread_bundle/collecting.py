"""This module asks pip for a target's packages, at their pinned versions."""

import json
import subprocess
import sys
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from overread.core.errors import OverreadError
from overread_bundle import PACKAGING, PROJECT

PINS = PACKAGING / "constraints.txt"
MORE_PINS = PACKAGING / "constraints-bundle.txt"
"""This file pins the packages that only a bundle holds."""

_EXTRAS = {"cpu": ("cpu", "convert"), "gpu": ("gpu", "convert", "tensorrt-rtx")}
TARGETS = tuple(_EXTRAS)


@dataclass(frozen=True, slots=True)
class BundleSpec:
    """The kind of bundle to build. `tensorrt` is a folder with full TensorRT's wheels."""

    target: str
    cluster: bool = False
    tensorrt: Path | None = None

    @property
    def extras(self) -> list[str]:
        more = {"cluster": self.cluster, "tensorrt": self.tensorrt}
        return [*_EXTRAS[self.target], *(name for name, asked in more.items() if asked)]

    @property
    def requirements(self) -> list[str]:
        found = [f"{PROJECT}[{','.join(self.extras)}]", "pip"]
        if self.target == "gpu":
            # `===` passes over a CPU build. The workstation then needs only NVIDIA's driver.
            found += [_torch().replace("==", "==="), "onnxruntime-gpu[cuda,cudnn]"]
        return [*found, *(["--find-links", str(self.tensorrt)] if self.tensorrt else [])]


def collect(spec: BundleSpec, folder: Path) -> list[Path]:
    """Collect wheels, building one for any package that is published as source, as TensorRT is."""
    _pip("wheel", "--wheel-dir", str(folder), *spec.requirements, pins=(PINS, MORE_PINS))
    return sorted(folder.glob("*.whl"), key=lambda path: path.name.lower())


def resolve(spec: BundleSpec, pins: Sequence[Path] = (PINS, MORE_PINS)) -> dict[str, str]:
    """Return each package's version, or raise if they cannot all be installed together."""
    flags = ("--dry-run", "--ignore-installed", "--report", "-")
    report = json.loads(_pip("install", *flags, *spec.requirements, pins=pins))
    about = (each["metadata"] for each in report["install"])
    return {canonicalize_name(each["name"]): each["version"] for each in about}


def pinned(*files: Path) -> set[str]:
    """Return the names that have a pin. overread's and torch's are in `pyproject.toml`."""
    lines = (line for file in files for line in file.read_text().splitlines())
    return {"overread", "torch", *(canonicalize_name(line.partition("==")[0]) for line in lines)}


def lock() -> None:
    found, known = resolve(BundleSpec("gpu", cluster=True), [PINS]), pinned(PINS)
    MORE_PINS.write_text(
        "".join(f"{name}=={found[name]}\n" for name in sorted(found.keys() - known))
    )


def _torch() -> str:
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    [pin] = (each for each in project["optional-dependencies"]["convert"] if "torch==" in each)
    return str(pin)


def _pip(*arguments: str, pins: Sequence[Path]) -> str:
    command = [sys.executable, "-m", "pip", *arguments, "--quiet", "--prefer-binary"]
    command += [f"--constraint={file}" for file in pins]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        said = [line for line in done.stderr.splitlines() if not line.startswith("WARNING")]
        raise OverreadError(
            "pip could not collect the packages:\n" + "\n".join(said[-20:]),
            remedy="Check the connection and the free disk space.",
        )
    return done.stdout
