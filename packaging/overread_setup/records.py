"""This module writes a signed record of each change to an installation, for IT to file."""

import json
import os
import platform
import pwd
import sys
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from typing import TypedDict, Unpack

from overread_setup import FORMAT, qualifying, signed
from overread_setup.bundle import Description
from overread_setup.layout import Installation

OWN_KEY = "record-key.pem"


class Change(TypedDict, total=False):
    """The facts that a record states about one change. Each action gives those that apply."""

    result: str
    version: str
    in_use_before: str | None
    in_use: str | None
    bundle_manifest: str
    bundle_signer: str
    bundle: Description
    checks: qualifying.Qualification


class InstallationRecord(Change):
    """The content of `installation.json`."""

    format: int
    action: str
    time: str
    by: str
    host: str
    system: str
    python: str
    prefix: str


def signing_key(installation: Installation, given: Path | None) -> Path:
    """Return the given key, or else the installation's own, after checking that it can sign."""
    key = given or installation.root / OWN_KEY
    if not (given or key.exists()):
        signed.make_key(key)
    signed.sign({}, key)
    return key


def write(installation: Installation, key: Path, action: str, **facts: Unpack[Change]) -> str:
    """Write and sign a record, and return a message that says where it is."""
    now = datetime.now(UTC)
    record: InstallationRecord = {
        "format": FORMAT,
        "action": action,
        "time": now.isoformat(timespec="seconds"),
        "by": _user(),
        "host": platform.node(),
        "system": _system(),
        "python": f"{platform.python_version()}, {os.path.realpath(sys.executable)}",
        "prefix": str(installation.prefix),
        **facts,
    }
    places = (installation.root / "records" / f"{number:04}" for number in count(1))
    (folder := next(place for place in places if not place.exists())).mkdir(parents=True)
    (folder / "installation.json").write_text(json.dumps(record, indent=1) + "\n")
    (folder / "installation.txt").write_text("\n".join(_lines(record)) + "\n")
    files = signed.sign({path.name: signed.sha256(path) for path in folder.iterdir()}, key)
    for name, content in files.items():
        (folder / name).write_bytes(content)
    fingerprint = signed.fingerprint(files[signed.PUBLIC_KEY])
    return f"The record is in {folder}\nIts key's fingerprint, to file with it: {fingerprint}"


def _lines(record: InstallationRecord) -> Iterator[str]:
    yield "overread installation record\n"
    for name, value in record.items():
        if isinstance(value, str):
            yield f"{name.replace('_', ' ').capitalize():18} {value}"
    if "checks" in record:
        yield "\nChecks"
        yield from qualifying.lines(record["checks"])
    yield "\nThe time is this machine's clock. This record certifies no compliance."


def _user() -> str:
    name = f"user {os.getuid()}"
    with suppress(KeyError):
        name = pwd.getpwuid(os.getuid()).pw_name
    return f"{behind}, as {name}" if (behind := os.environ.get("SUDO_USER")) else name


def _system() -> str:
    name = "Linux"
    with suppress(OSError):
        name = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{name}, kernel {platform.release()}, {platform.machine()}"
