"""This module words a report's signers, for both the command line and the terminal UI."""

from overread.report.attestation import needs_a_reason
from overread.report.signed_report import Signature, SignedReport, VerifiedSignature


def one_line(stated: str) -> str:
    """Put a signer's text on one line, so that it cannot pass for the program's own output."""
    return " ".join(stated.split())


def signer_lines(signer: Signature, verdict: str) -> list[tuple[str, str]]:
    """Return labelled lines with a signer's reason and conditions, and who they are."""
    lines = [("Condition", condition) for condition in signer.conditions]
    if signer.reason or needs_a_reason(signer.meaning, verdict):
        lines.insert(0, ("Reason", signer.reason or "NONE GIVEN, though the run did not pass"))
    if signer.review_date:
        lines.append(("Review by", signer.review_date))
    if (names := signer.certificate).subject != names.issuer:
        certificate = f"{names.subject}, from {names.issuer}"
        if isinstance(signer, VerifiedSignature) and not signer.certified:
            certificate += " (issuer not checked)"
        lines.append(("Certificate", certificate))
    lines.append(("Fingerprint", signer.fingerprint))
    if isinstance(signer, VerifiedSignature):
        lines.append(("Identity", _identity(signer)))
    return [(name, one_line(value)) for name, value in lines]


def clock_lines(report: SignedReport) -> list[str]:
    """Return a line for each signature whose time is in doubt, with what to do about it."""
    remedy = "Do not rely on its date. Check the clocks, and have it signed again if need be."
    return [f"{one_line(warning)} {remedy}" for warning in report.clock_warnings]


def is_unvouched(signer: Signature) -> bool:
    """Return whether verification found nobody trusted behind a signer's name.

    A signature that the user has only just made was not verified, and is their own.
    """
    return isinstance(signer, VerifiedSignature) and not signer.vouched


def _identity(signer: VerifiedSignature) -> str:
    if signer.certified:
        return "the authority vouches for the name in the certificate"
    if signer.vouched:
        return "vouched for by a fingerprint that you trust"
    return "NOT VOUCHED FOR: anyone could have signed under this name; ask for their fingerprint"
