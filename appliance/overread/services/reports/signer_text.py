"""Who signed a report, in words, the same on the command line and in the terminal UI."""

from collections.abc import Mapping
from typing import Any


def signers(report: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    """Of a report as it was written, or as it was verified. The first is first."""
    return list(report.get("signers", [report["signature"]]))


def one_line(stated: str) -> str:
    """Whoever signs chooses these words, so they must not pass for a line of the program's own."""
    return " ".join(stated.split())


def signer_lines(signer: Mapping[str, Any]) -> list[tuple[str, str]]:
    """What a signer stated beside their meaning, and what stands behind their name."""
    lines = [("Condition", condition) for condition in signer["conditions"]]
    if signer["review_date"]:
        lines.append(("Review by", signer["review_date"]))
    if (named := signer["certificate"])["subject"] != named["issuer"]:
        unchecked = "" if signer.get("certified", True) else " (issuer not checked)"
        lines.append(("Certificate", f"{named['subject']}, from {named['issuer']}{unchecked}"))
    lines.append(("Fingerprint", signer["fingerprint"]))
    if "vouched" in signer:
        lines.append(("Identity", _identity(signer)))
    return [(name, one_line(value)) for name, value in lines]


def _identity(signer: Mapping[str, Any]) -> str:
    if signer["certified"]:
        return "the authority vouches for the name in the certificate"
    if signer["vouched"]:
        return "vouched for by a fingerprint that you trust"
    return "NOT VOUCHED FOR: anyone could have signed under this name; ask for their fingerprint"
