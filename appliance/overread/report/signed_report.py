"""The records of a signed report: its signatures, and the few facts that are shown beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ConfigDict

from overread.core.clock import now
from overread.core.log_anchor import LogAnchor
from overread.core.records import Record, SparseRecord
from overread.report.clock_check import run_times, signed_in_the_future, signed_too_early


class CertificateNames(Record):
    """The subject and the issuer of a certificate, as RFC 4514 writes them."""

    subject: str
    issuer: str


class Signature(SparseRecord):
    """A signature as its signer stated it, in `report.json` or `countersignature.json`.

    `reason` is why the signer decided so. Signatures of earlier releases have none.
    `clock_warning` is there only if the signing machine's clock could not be right.
    """

    signer: str
    time: str
    meaning: str
    conditions: list[str]
    review_date: str | None
    fingerprint: str
    certificate: CertificateNames
    audit_log: LogAnchor
    reason: str | None = None
    clock_warning: str | None = None


class VerifiedSignature(Signature):
    """A signature that has been checked against the report's files.

    Attributes:
        certificate: The names in the PDF's certificate, whatever the signer stated.
        sha256: The hash of the file that holds the signer's statement.
        certified: The certificate leads to a trusted authority.
        vouched: It is certified, or its fingerprint is a trusted one.
    """

    sha256: str
    certified: bool
    vouched: bool


class _Named(Record):
    model_config = ConfigDict(extra="ignore")

    name: str


class ReportHeading(Record):
    """The fields that every version of `report.json` has, and that say which report it is."""

    model_config = ConfigDict(extra="ignore")

    run: str
    complete: bool
    verdict: str
    model: _Named
    cohort: _Named


@dataclass(frozen=True, slots=True)
class SignedReport:
    """A report that was just signed, or that has been verified.

    Attributes:
        content: All of `report.json`, as the version that signed it wrote it.
        signers: The signatures, in the order of signing.
    """

    content: Mapping[str, Any] = field(repr=False)
    signers: Sequence[Signature]

    @property
    def heading(self) -> ReportHeading:
        return ReportHeading.model_validate(self.content)

    @property
    def clock_warnings(self) -> list[str]:
        """A warning for each signature whose time is in doubt, whether or not it says so itself."""
        warnings, before = [], run_times(self.content)
        for each in self.signers:
            doubt = signed_too_early(each.time, before) or each.clock_warning
            if doubt := doubt or signed_in_the_future(each.time, now()):
                warnings.append(f"A clock was wrong for the signature of {each.signer}. {doubt}")
            before["the signature that it follows"] = each.time
        return warnings

    @property
    def answer(self) -> str | None:
        """Whether the model may be used, and for what. Earlier releases' reports do not say."""
        match self.content:
            case {"overview": {"use": {"brief": str(brief)}}}:
                return brief
        return None
