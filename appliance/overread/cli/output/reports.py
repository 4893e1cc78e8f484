"""This module prints a signed report's run and signers, as text or as JSON."""

import shlex
from pathlib import Path

from overread.cli.output import emit, fields, print_warnings
from overread.report.signed_report import SignedReport
from overread.services.reports import signer_text


def show_signed(report: SignedReport) -> None:
    """Print what a report is about, how that came out, and every signer."""
    heading = report.heading
    lines = heading.facts()
    if report.answer:
        lines.append(("May it be used?", report.answer))
    for number, each in enumerate(report.signers):
        act = f"{each.meaning}, by {each.signer} at {each.time}"
        lines.append(("Countersigned" if number else "Signed", act))
        stated = signer_text.signer_lines(each, heading.outcome)
        lines += [(f"  {name}", value) for name, value in stated]
    fields((name, signer_text.one_line(value)) for name, value in lines)
    print_warnings(*signer_text.clock_lines(report))


def emit_signed(report: SignedReport, **first: str | bool) -> None:
    """Print a report's run, verdict and signers as JSON, after the keys in `first`.

    The signature at the top level is the latest that can be relied on.
    """
    *_, latest = (each for each in report.signers if not signer_text.is_unvouched(each))
    run = report.heading.for_scripts()
    clocks = {"clock_warnings": report.clock_warnings}
    emit({**first, **run, **latest.as_json(), "signers": report.signers, **clocks})
    print_warnings(*signer_text.clock_lines(report))


def verify_command(report: SignedReport, folder: Path) -> str:
    trusted = " ".join(f"--fingerprint {each.fingerprint}" for each in report.signers)
    return f"overread verify {shlex.quote(str(folder))} {trusted}"
