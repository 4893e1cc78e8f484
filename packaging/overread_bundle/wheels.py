"""This module reads a wheel's metadata, and finds the licences, libraries and weights in it."""

import base64
import csv
import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import PathDistribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from overread.core.files import file_digest

_LICENCE_FILE = re.compile(
    r"(?i)(\.dist-info/licenses/.+|(^|/)(licen[cs]e|copying|notice|third.?party.?notices)[^/]*)$"
)
_CODE = re.compile(r"\.(pyc?|pyi|h|hpp|so)$")
_NATIVE_LIBRARY = re.compile(r"(^|/)lib[^/]*(?<!-gnu)(?<!\.abi3)\.so(\.[\d.]+)?$")
_WEIGHTS = re.compile(r"\.(onnx|safetensors|gguf|tflite)$")
_TOY_BYTES = 100_000
"""A smaller model file is a package's test data."""
_OLD_MANYLINUX = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}


@dataclass(frozen=True, slots=True)
class Wheel:
    """A package's wheel.

    Attributes:
        expression: Its licence in SPDX terms, if it states one that way.
        licences: Otherwise, the names that it gives.
        libraries: The native libraries inside it, each with its hash. `weights` likewise.
        glibc: The least minor version of glibc 2 that it runs on.
        size: Its size in bytes, unpacked.
    """

    path: Path
    sha256: str
    name: str
    version: str
    expression: str | None
    licences: Sequence[str]
    licence_files: Mapping[str, bytes]
    requires: Sequence[Requirement]
    libraries: Mapping[str, str]
    weights: Mapping[str, str]
    glibc: int
    size: int

    @property
    def licence(self) -> str:
        return self.expression or "; ".join(self.licences) or "not stated"

    @property
    def is_gpl(self) -> bool:
        """Return whether every choice of licence that it offers is the GPL or the AGPL."""
        choices = self.expression.split(" OR ") if self.expression else self.licences
        gpl = r"(?<![A-Z])A?GPL(?![\w.-]* WITH)|GNU (Affero )?General Public"
        return bool(choices) and all(re.search(gpl, choice) for choice in choices)


def read(path: Path) -> Wheel:
    name, _, _, tags = parse_wheel_filename(path.name)
    with zipfile.ZipFile(path) as archive:
        sizes = {
            entry.filename: entry.file_size for entry in archive.infolist() if not entry.is_dir()
        }
        [record] = (each for each in sizes if re.fullmatch(r"[^/]+\.dist-info/RECORD", each))
        own = PathDistribution(zipfile.Path(archive, record.removesuffix("RECORD")))
        about = own.metadata
        hashes = {
            row[0]: base64.urlsafe_b64decode(row[1].removeprefix("sha256=") + "==").hex()
            for row in csv.reader(archive.read(record).decode().splitlines())
            if row and row[1].startswith("sha256=")
        }
        texts = {
            each: archive.read(each)
            for each in sizes
            if _LICENCE_FILE.search(each) and not _CODE.search(each) and ".." not in each
        }
    classified = [
        each.rpartition(" :: ")[2]
        for each in about.get_all("Classifier", [])
        if each.startswith("License ::") and not each.endswith("OSI Approved")
    ]
    written = "".join(about.get_all("License", [])).strip().partition("\n")[0][:100]
    return Wheel(
        path=path,
        sha256=file_digest(path),
        name=canonicalize_name(name),
        version=about["Version"],
        expression="".join(about.get_all("License-Expression", [])) or None,
        licences=classified or ([written] if written else []),
        licence_files=texts,
        requires=list(map(Requirement, about.get_all("Requires-Dist", []))),
        libraries={k: v for k, v in hashes.items() if _NATIVE_LIBRARY.search(k)},
        weights={k: v for k, v in hashes.items() if _WEIGHTS.search(k) and sizes[k] > _TOY_BYTES},
        glibc=min(_glibc(tag.platform) for tag in tags),
        size=sum(sizes.values()),
    )


def _glibc(platform: str) -> int:
    if found := re.match(r"manylinux_2_(\d+)", platform):
        return int(found[1])
    return _OLD_MANYLINUX.get(platform.partition("_")[0], 0)
