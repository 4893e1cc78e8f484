"""This module tests a version before it is used, with `doctor` and then `selftest`."""

import json
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict, cast

from overread_setup.unpacking import clean_environment


class DoctorCheck(TypedDict):
    status: str
    topic: str
    detail: str
    remedy: str


class ControlOutcome(TypedDict):
    ok: bool


class CommandOutput(TypedDict, total=False):
    """The keys that the installer reads from a command's JSON. The record keeps the others too.

    `checks` comes from `doctor`, and `controls` from `selftest`. `error` says why a command failed.
    """

    ok: bool
    checks: list[DoctorCheck]
    controls: list[ControlOutcome]
    error: str


class Qualification(TypedDict):
    doctor: CommandOutput
    selftest: CommandOutput


def qualify(version: Path) -> Qualification:
    """Return each command's JSON.

    The self-test gets no models folder, so it tests the bundle's judge.
    """
    return {
        "doctor": _run_command(version, "doctor"),
        "selftest": _run_command(version, "selftest", OVERREAD_MODELS=os.devnull),
    }


def passed(found: Qualification) -> bool:
    """Return whether the self-test passed and `doctor` ran.

    What `doctor` finds wrong is a fault of the machine or the site, not of the bundle.
    """
    return "checks" in found["doctor"] and found["selftest"]["ok"] is True


def lines(found: Qualification) -> Iterator[str]:
    for check in found["doctor"].get("checks", ()):
        yield f"  {check['status'].upper():8} {check['topic']}: {check['detail']}"
        if check["status"] == "problem":
            yield f"  {'':8} {check['remedy']}"
    if controls := found["selftest"].get("controls"):
        right = sum(control["ok"] for control in controls)
        status = "OK" if found["selftest"]["ok"] else "PROBLEM"
        yield f"  {status:8} Self-test: {right} of {len(controls)} controls were judged rightly"
    for command, outcome in (("doctor", found["doctor"]), ("selftest", found["selftest"])):
        if "error" in outcome:
            yield f"  {'PROBLEM':8} `overread {command}` failed. {outcome['error']}"


def _run_command(version: Path, command: str, **variables: str) -> CommandOutput:
    done = subprocess.run(
        [version / "bin" / "overread", command, "--json"],
        env=clean_environment() | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    try:
        printed = cast(CommandOutput, dict(json.loads(done.stdout)))
    except ValueError:
        printed = {}
    if done.returncode or not printed:
        said = done.stderr.rpartition("Error: ")[2].strip()[-600:]
        return {**printed, "ok": False, "error": said or f"It ended with {done.returncode}."}
    return printed
