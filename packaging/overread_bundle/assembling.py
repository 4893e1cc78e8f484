"""This module packs wheels and models into one signed file."""

import hashlib
import io
import json
import platform
import sysconfig
import tarfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from overread.core.clock import now
from overread.core.disk import require_room
from overread.core.errors import OverreadError
from overread.core.files import atomic_file
from overread.vault import schema
from overread_bundle import PACKAGING, PROJECT, licences, sbom
from overread_bundle.collecting import BundleSpec
from overread_bundle.weights import BundledModel
from overread_bundle.wheels import Wheel
from overread_models import artifact
from overread_setup import FORMAT, signed
from overread_setup.bundle import DESCRIPTION, Description

Files: TypeAlias = dict[str, Path | bytes]

_WITH_BYTECODE = 1.4
"""Packages grow by at most this factor when they are installed."""


def assemble(
    spec: BundleSpec,
    wheels: Sequence[Wheel],
    models: Sequence[BundledModel],
    *,
    key: Path,
    out: Path,
) -> Path:
    weights = {name: path for model in models for name, path in model.files.items()}
    about = _description(spec, wheels, models)
    hashes = _hashes(weights) | {f"wheels/{wheel.path.name}": wheel.sha256 for wheel in wheels}
    pins = (f"{each.name}=={each.version} --hash=sha256:{each.sha256}\n" for each in wheels)
    documents: Files = {
        DESCRIPTION: _json(about),
        "requirements.txt": "".join(pins).encode(),
        "sbom.cdx.json": _json(sbom.build(wheels, models, hashes, time=about["built"])),
        **licences.folder(wheels, models),
        **_under("manual", PROJECT / "docs", "**/*.*"),
        **_under("examples", PROJECT / "examples", "*.py"),
        **_installer(about),
    }
    files: Files = {
        **documents,
        **{f"wheels/{each.path.name}": each.path for each in wheels},
        **weights,
    }
    if odd := [name for name in files if not name.isprintable() or "\\" in name]:
        raise OverreadError(f"A manifest cannot name {odd[0]!a}.", remedy="Rename that file.")
    files |= signed.sign(hashes | _hashes(documents), key)
    python = about["needs"]["python"].replace(".", "")
    name = f"overread-{about['version']}-{spec.target}-py{python}-{about['needs']['machine']}"
    return _write_archive(files, out / f"{name}.tar")


def _description(
    spec: BundleSpec, wheels: Sequence[Wheel], models: Sequence[BundledModel]
) -> Description:
    weights = sum(_size(path) for model in models for path in model.files.values())
    return {
        "format": FORMAT,
        "version": next(wheel.version for wheel in wheels if wheel.name == "overread"),
        "target": spec.target,
        "extras": spec.extras,
        "built": now(),
        "needs": {
            "python": sysconfig.get_python_version(),
            "machine": platform.machine(),
            "glibc": f"2.{max(wheel.glibc for wheel in wheels)}",
            "bytes": weights + round(_WITH_BYTECODE * sum(wheel.size for wheel in wheels)),
        },
        "models": [
            {"name": model.name, "form": model.form, "revision": model.source.revision}
            for model in models
        ],
        "formats": {"vault": len(schema.versions()), "converted_model": artifact.FORMAT},
    }


def _installer(about: Description) -> Files:
    files = _under("setup/overread_setup", PACKAGING / "overread_setup", "*.py")
    files["setup/__main__.py"] = files.pop("setup/overread_setup/__main__.py")
    for name in ("install.sh", "README.txt"):
        text = (PACKAGING / name).read_text()
        for blank, value in {**about, **about["needs"]}.items():
            text = text.replace(f"@{blank.upper()}@", str(value))
        files[name] = text.encode()
    hardening = (PACKAGING / "systemd" / "hardening.conf").read_bytes()
    for unit in (PACKAGING / "systemd").glob("overread-*"):
        content = unit.read_bytes()
        if b"@OVERREAD@" in content:
            content += hardening
        files[f"systemd/{unit.name}"] = content
    return files


def _write_archive(files: Files, path: Path) -> Path:
    """Write a tar file, uncompressed: wheels are compressed already, and weights barely shrink."""
    path.parent.mkdir(parents=True, exist_ok=True)
    require_room(path.parent, sum(map(_size, files.values())), "the bundle")
    with atomic_file(path, replace=True) as draft, tarfile.open(draft, "w") as archive:
        for name, content in files.items():
            entry = tarfile.TarInfo(f"{path.stem}/{name}")
            entry.size, entry.mtime = _size(content), int(time.time())
            entry.mode = 0o755 if name == "install.sh" else 0o644
            with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as stream:
                archive.addfile(entry, stream)
    path.chmod(0o644)
    return path


def _under(place: str, folder: Path, pattern: str) -> Files:
    found = (path for path in sorted(folder.glob(pattern)) if path.is_file())
    return {f"{place}/{path.relative_to(folder).as_posix()}": path.read_bytes() for path in found}


def _hashes(files: Mapping[str, Path | bytes]) -> dict[str, str]:
    return {
        name: signed.sha256(each) if isinstance(each, Path) else hashlib.sha256(each).hexdigest()
        for name, each in files.items()
    }


def _size(content: Path | bytes) -> int:
    return content.stat().st_size if isinstance(content, Path) else len(content)


def _json(document: object) -> bytes:
    return (json.dumps(document, indent=1) + "\n").encode()
