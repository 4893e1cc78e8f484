"""What a version must show before it is used: `doctor`, and then `selftest`."""

import json
import os
import subprocess
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from overread_setup.unpacking import clean_environment


def qualify(version: Path) -> dict[str, Any]:
    """Each command's JSON. The self-test gets no models folder, so it tests the bundle's judge."""
    return {
        "doctor": _asked(version, "doctor"),
        "selftest": _asked(version, "selftest", OVERREAD_MODELS=os.devnull),
    }


def passed(found: Mapping[str, Any]) -> bool:
    """What `doctor` finds wrong is the machine's or the site's, so it need only have run."""
    return "checks" in found["doctor"] and found["selftest"]["ok"] is True


def lines(found: Mapping[str, Any]) -> Iterator[str]:
    for check in found["doctor"].get("checks", ()):
        yield f"  {check['status'].upper():8} {check['topic']}: {check['detail']}"
        if check["status"] == "problem":
            yield f"  {'':8} {check['remedy']}"
    if controls := found["selftest"].get("controls"):
        right = sum(control["ok"] for control in controls)
        status = "OK" if found["selftest"]["ok"] else "PROBLEM"
        yield f"  {status:8} Self-test: {right} of {len(controls)} controls were judged rightly"
    for command, outcome in found.items():
        if "error" in outcome:
            yield f"  {'PROBLEM':8} `overread {command}` failed. {outcome['error']}"


def _asked(version: Path, command: str, **variables: str) -> dict[str, Any]:
    done = subprocess.run(
        [version / "bin" / "overread", command, "--json"],
        env=clean_environment() | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    try:
        printed = dict(json.loads(done.stdout))
    except ValueError:
        printed = {}
    if done.returncode or not printed:
        said = done.stderr.rpartition("Error: ")[2].strip()[-600:]
        return {**printed, "ok": False, "error": said or f"It ended with {done.returncode}."}
    return printed
