"""This module installs a verified bundle into a version's folder, and changes nothing else."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

from overread_setup import Refusal
from overread_setup.bundle import DESCRIPTION, Bundle
from overread_setup.layout import COMPLETIONS, SHARE, UNITS, Installation

_PLACES = {
    "models": f"{SHARE}/models",
    "setup": f"{SHARE}/setup",
    "manual": "share/doc/overread/manual",
    "examples": "share/doc/overread/examples",
    "licences": "share/doc/overread/licences",
    "sbom.cdx.json": "share/doc/overread/sbom.cdx.json",
    "systemd": UNITS,
}


def unpack(bundle: Bundle, installation: Installation) -> None:
    folder = installation.folder(bundle.name)
    shutil.rmtree(folder, ignore_errors=True)  # an interrupted install may have left it
    if (free := shutil.disk_usage(installation.root).free) < bundle.about["needs"]["bytes"]:
        raise Refusal(
            f"It takes {bundle.about['needs']['bytes'] / 1e9:.1f} GB, and the disk of "
            f"{installation.root} has {free / 1e9:.1f} GB free.",
            remedy="Make room, as `overread-setup remove` can, or give another --prefix.",
        )
    try:
        _install_packages(bundle, folder)
        for name in bundle.hashes:
            if place := _PLACES.get(top := name.partition("/")[0]):
                bundle.copy(name, folder / (place + name.removeprefix(top)))
        _write_launchers(installation, folder)
        bundle.copy(DESCRIPTION, folder / DESCRIPTION)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise


def clean_environment() -> dict[str, str]:
    """Return the environment without pip's and Python's settings, which could add other code."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("PIP_", "PYTHON"))}
    return {**kept, "PIP_CONFIG_FILE": os.devnull}


def _install_packages(bundle: Bundle, folder: Path) -> None:
    # The bundle has its own pip, since Debian's Python comes with none.
    venv.create(folder, symlinks=True)
    python = folder / "bin" / "python"
    [pip] = (name for name in bundle.hashes if name.startswith("wheels/pip-"))
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        _run(
            *(python, bundle.copy(pip, Path(scratch, "pip.whl")) / "pip", "install", "--no-index"),
            *("--find-links", (bundle.folder / "wheels").absolute().as_uri(), "--require-hashes"),
            *("--requirement", bundle.copy("requirements.txt", Path(scratch, "requirements.txt"))),
            *("--no-deps", "--only-binary=:all:", "--no-cache-dir", "--no-compile", "--quiet"),
            "--ignore-installed",  # or pip would take itself for installed
            TMPDIR=scratch,
        )
    _run(python, "-I", "-m", "pip", "check")
    # On every core. Some packages hold files for other Pythons, so a failure means nothing.
    subprocess.run([python, "-Im", "compileall", "-qq", "-j0", folder / "lib"], capture_output=True)


def _write_launchers(installation: Installation, folder: Path) -> None:
    for shell, name in COMPLETIONS.items():
        (folder / name).parent.mkdir(parents=True)
        script = _run(folder / "bin" / "overread", _OVERREAD_COMPLETE=f"{shell}_source")
        (folder / name).write_text(script)
    command = str(installation.prefix / "bin" / "overread").replace("%", "%%")
    for unit in (folder / UNITS).iterdir():
        unit.write_text(unit.read_text().replace("@OVERREAD@", command))
    python = os.path.realpath(sys.executable)
    program = shlex.join([python, "-I", "-B", str(folder / SHARE / "setup")])
    prefix = shlex.quote(str(installation.prefix))
    (setup := folder / "bin" / "overread-setup").write_text(
        f'#!/bin/sh\nOVERREAD_PREFIX={prefix} exec {program} "$@"\n'
    )
    setup.chmod(0o755)


def _run(*command: str | Path, **variables: str) -> str:
    environment = clean_environment() | variables
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise Refusal(
            f"The packages could not be installed:\n{(done.stdout + done.stderr).strip()[-1500:]}",
            remedy="Nothing has changed. Check the free disk space, and unpack the bundle again.",
            code=1,
        )
    return done.stdout
