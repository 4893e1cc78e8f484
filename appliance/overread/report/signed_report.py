"""The records of a signed report: its signatures, and the few facts that are shown beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import ConfigDict

from overread.core.log_anchor import LogAnchor
from overread.core.records import Record, SparseRecord


class CertificateNames(Record):
    """The subject and the issuer of a certificate, as RFC 4514 writes them."""

    subject: str
    issuer: str


class Signature(SparseRecord):
    """A signature as its signer stated it, in `report.json` or `countersignature.json`.

    `reason` is why the signer decided so. Signatures of earlier releases have none.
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
    def answer(self) -> str | None:
        """Whether the model may be used, and for what. Earlier releases' reports do not say."""
        match self.content:
            case {"overview": {"use": {"brief": str(brief)}}}:
                return brief
        return None
