"""Commands that sign and check reports."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import click

from overread.cli.options import json_option, unlocked, user_option
from overread.cli.output import emit, fields, say
from overread.core.errors import OverreadError
from overread.site.folders import Folders


@click.command()
@click.argument("run", required=False)
@click.option(
    "--out", required=True, type=click.Path(path_type=Path), help="A new or empty folder."
)
@click.option(
    "--meaning",
    default="reviewed",
    help="What the signature means: reviewed (the default), approved, "
    "approved-with-conditions or rejected.",
)
@user_option
@json_option
def report(run: str | None, out: Path, meaning: str, as_json: bool) -> None:
    """Write and sign a run's report; the latest run's by default.

    Example: overread report r-0003 --out committee --meaning approved
    """
    from overread.report.signing import MEANINGS
    from overread.site.results import write_report

    meaning = meaning.lower().replace("-", " ").replace("_", " ")
    if meaning not in MEANINGS:
        raise OverreadError(
            f"A signature cannot mean {meaning!r}.", remedy=f"Choose from: {', '.join(MEANINGS)}."
        )
    written = write_report(unlocked(Folders.from_environment()), run, out, meaning)
    if as_json:
        return emit({"out": str(out), **_summary(written)})
    show_signed(written)
    fingerprint = written["signature"]["fingerprint"]
    say(f"\nTo check it: overread verify {shlex.quote(str(out))} --fingerprint {fingerprint}")


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--fingerprint", required=True, help="The signer's, obtained apart from the report.")
@json_option
def verify(folder: Path, fingerprint: str, as_json: bool) -> None:
    """Check a report's signature and files. Needs no vault.

    Example: overread verify committee --fingerprint 3f9a...
    """
    from overread.report import signing

    checked = signing.verify(folder, trusted=fingerprint)
    if as_json:
        return emit({"verified": True, **_summary(checked)})
    say("The report is exactly what that key signed.")
    show_signed(checked)


def _summary(report: Mapping[str, Any]) -> dict[str, Any]:
    return {**{key: report[key] for key in ("run", "complete", "verdict")}, **report["signature"]}


def show_signed(report: Mapping[str, Any]) -> None:
    signature = report["signature"]
    state = "" if report["complete"] else " (INCOMPLETE)"
    fields(
        [
            (
                "Run",
                f"{report['run']}{state}: {report['model']['name']} on {report['cohort']['name']}",
            ),
            ("Verdict", report["verdict"].replace("_", " ").upper()),
            ("Signed", f"{signature['meaning']}, by {signature['signer']} at {signature['time']}"),
            ("Fingerprint", signature["fingerprint"]),
        ]
    )


COMMANDS = (report, verify)
