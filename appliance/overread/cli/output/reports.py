"""A signed report's run and signers, as text and as JSON."""

from collections.abc import Mapping
from typing import Any

from overread.cli.output import fields
from overread.services.reports import signer_text


def show_signed(report: Mapping[str, Any]) -> None:
    """A report as it was written, or as `verify` returns it, with every signer."""
    state = "" if report["complete"] else " (INCOMPLETE)"
    model, cohort = report["model"]["name"], report["cohort"]["name"]
    lines = [
        ("Run", f"{report['run']}{state}: {model} on {cohort}"),
        ("Verdict", report["verdict"].replace("_", " ").upper()),
    ]
    for number, each in enumerate(signer_text.signers(report)):
        act = f"{each['meaning']}, by {each['signer']} at {each['time']}"
        lines.append(("Countersigned" if number else "Signed", act))
        lines += [(f"  {name}", value) for name, value in signer_text.signer_lines(each)]
    fields((name, signer_text.one_line(value)) for name, value in lines)


def signed_summary(report: Mapping[str, Any]) -> dict[str, Any]:
    """The signature at the top level is the latest that can be relied on."""
    signers = signer_text.signers(report)
    *_, latest = (each for each in signers if each.get("vouched", True))
    run = {key: report[key] for key in ("run", "complete", "verdict")}
    return {**run, **latest, "signers": signers}
