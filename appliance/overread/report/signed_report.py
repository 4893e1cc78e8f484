"""The records of a signed report: its signatures, and the few facts that are shown beside them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from pydantic import ConfigDict

from overread.core.clock import now
from overread.core.log_anchor import LogAnchor
from overread.core.records import Record, SparseRecord
from overread.report.clock_check import run_times, signed_in_the_future, signed_too_early

AUDIT, MONITORING = "audit", "monitoring"
"""The kinds of report. A `report.json` that states no `kind` is of an audit."""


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


class _Part(Record):
    model_config = ConfigDict(extra="ignore")


class _Named(_Part):
    name: str


class ReportHeading(_Part):
    """The fields that every version of a run's `report.json` has, and that say which it is."""

    run: str
    complete: bool
    verdict: str
    model: _Named
    cohort: _Named
    monitors: str | None = None

    @property
    def outcome(self) -> str:
        return self.verdict

    def facts(self) -> list[tuple[str, str]]:
        """Return labelled lines that say what the report is about."""
        state = "" if self.complete else " (INCOMPLETE)"
        return [
            ("Run", f"{self.run}{state}: {self.model.name} on {self.cohort.name}"),
            *([("Monitors", self.monitors)] if self.monitors else []),
            ("Verdict", self.verdict.replace("_", " ").upper()),
        ]

    def for_scripts(self) -> dict[str, Any]:
        return {"kind": AUDIT, **self.model_dump(include={"run", "complete", "verdict"})}


class _Monitored(_Part):
    run: str
    label: str
    model: str
    complete: bool
    approval: str = ""


class MonitoringHeading(_Part):
    """The fields that say which monitoring report it is. Its `run` is the baseline."""

    run: str
    status: str
    status_in_words: str
    headline: str
    baseline: _Monitored
    periods: Sequence[_Monitored]

    @property
    def outcome(self) -> str:
        """The status in words, since `ok` would read as a pass."""
        return self.status_in_words.lower()

    def facts(self) -> list[tuple[str, str]]:
        latest = f", the latest being {self.periods[-1].label}" if self.periods else ""
        return [
            ("Kind", "a monitoring report, which approves nothing"),
            ("Baseline", f"{self.run}: {self.baseline.model}. {self.baseline.approval}"),
            ("Periods", f"{len(self.periods)}{latest}"),
            ("Status", f"{self.status_in_words}. {self.headline}"),
        ]

    def for_scripts(self) -> dict[str, Any]:
        return {
            "kind": MONITORING,
            "run": self.run,
            "complete": all(each.complete for each in self.periods),
            "verdict": None,
            "status": self.status,
            "periods": [each.run for each in self.periods],
        }


Heading: TypeAlias = ReportHeading | MonitoringHeading


def heading_of(content: Mapping[str, Any]) -> Heading:
    is_monitoring = content.get("kind") == MONITORING
    return (MonitoringHeading if is_monitoring else ReportHeading).model_validate(content)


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
    def heading(self) -> Heading:
        return heading_of(self.content)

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
