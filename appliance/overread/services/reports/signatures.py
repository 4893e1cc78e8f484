"""This module signs a report, countersigns one, and verifies one at this site."""

import json
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cryptography import x509

from overread.analysis.monitoring.record import Monitoring
from overread.core import signer
from overread.core.clock import now
from overread.core.errors import BadSignature, OverreadError
from overread.core.files import atomic_folder
from overread.report import certificates, pades, pdf, signing
from overread.report.attestation import Attestation, attest, check_meaning
from overread.report.clock_check import run_times, signed_too_early
from overread.report.signed_report import (
    AUDIT,
    MONITORING,
    CertificateNames,
    Signature,
    SignedReport,
    VerifiedSignature,
    heading_of,
)
from overread.services.reports.content import monitoring_content, report_content
from overread.vault.store import Vault


@dataclass(frozen=True, slots=True)
class Signing:
    """A signer's statement. `certificates` are the files of their certificate and its chain."""

    meaning: str
    conditions: Sequence[str] = ()
    review_date: str | None = None
    certificates: Sequence[Path] = ()
    reason: str | None = None

    def attested(self, today: str) -> Attestation:
        conditions = tuple(self.conditions)
        return attest(self.meaning, conditions, self.review_date, self.reason, today=today)


def write(
    vault: Vault, run: str | None, out: Path, stated: Signing, compare_with: str | None = None
) -> SignedReport:
    """Write and sign a run's report, whole or not at all, and return it."""
    vault.require("report.sign")
    out = _require_empty(out)
    signature, chain = _make_signature(vault, stated)
    content = report_content(vault, vault.runs.get(run), compare_with)
    return _sign(vault, "report", {"format": signing.FORMAT}, content, out, signature, chain)


def write_monitoring(
    vault: Vault, monitoring: Monitoring, out: Path, stated: Signing
) -> SignedReport:
    """Write and sign the two-page report of monitoring, which is recorded under its baseline."""
    vault.require("report.sign")
    out = _require_empty(out)
    signature, chain = _make_signature(vault, stated)
    content = monitoring_content(vault, monitoring)
    version = {"format": signing.MONITORING_FORMAT, "kind": MONITORING}
    return _sign(vault, "monitoring", version, content, out, signature, chain)


def countersign(
    vault: Vault, folder: Path, out: Path, stated: Signing, trusted: Collection[str] = ()
) -> SignedReport:
    """Add a signature, in a new folder that keeps `folder` as it is. Return the report, verified.

    Each earlier signature must be in this vault's log, or be by a `trusted` fingerprint.
    """
    vault.require("report.countersign")
    out = _require_empty(out)
    if out.is_relative_to(folder.resolve()):
        raise OverreadError(
            "The new folder would lie inside the report, which would then not verify.",
            remedy="Give --out a folder beside it.",
        )
    signature, chain = _make_signature(vault, stated)
    original = signing.read(folder)
    earlier = signing.verify_signers(original, signing.parse_fingerprints(trusted))
    _check_can_countersign(vault, earlier, signature)

    report, key = json.loads(original[signing.REPORT]), vault.signing_key()
    heading = heading_of(report)
    check_meaning(signature.meaning, heading)
    follows = {"run": heading.run, "manifest": signing.sha256(original[signing.MANIFEST])}
    before = {**run_times(report), "the signature that it follows": earlier[-1].time}
    signature = with_clock_checked(vault, signature, before)
    stated_json = signature.as_json()
    statement = _as_text({"format": signing.FORMAT, **follows, "signature": stated_json}).encode()
    stamp = pdf.typeset("stamp", {**stated_json, "verdict": heading.outcome}, signature.time)
    files = {
        **{signing.ORIGINAL + name: content for name, content in original.items()},
        signing.REPORT: original[signing.REPORT],
        signing.PDF: pades.sign(original[signing.PDF], key, chain, signature, stamp),
        signing.COUNTERSIGNATURE: statement,
    }
    files = signing.sign(files, key)
    everyone = signing.verify_signers(files, [each.fingerprint for each in (*earlier, signature)])
    with _publishing(out, files):
        about = {"kind": report.get("kind", AUDIT), "meaning": signature.meaning}
        vault.log.record("report.countersign", **follows, **about, sha256=signing.sha256(statement))
    return SignedReport(report, everyone)


def verify_here(
    vault: Vault, folder: Path, trusted: Collection[str], authorities: Sequence[Path]
) -> SignedReport:
    """Verify a report. If no fingerprint or authority is given, trust the vault's current users."""
    if not (trusted or authorities):
        here = {user.fingerprint for user in vault.users.all() if not user.removed}
        trusted = here & {each.fingerprint for each in signing.verify_signers(signing.read(folder))}
        if not trusted:
            raise BadSignature(
                "No present user of this vault signed the report.",
                remedy="Do not rely on it until you get the signer's fingerprint another way.",
            )
    return signing.verify(folder, trusted=trusted, authorities=certificates.read(authorities))


def write_certificate_request(vault: Vault, out: Path, subject: str | None = None) -> None:
    """Write a request that the site's authority can issue the user's certificate for."""
    if out.exists():
        raise OverreadError(f"{out} exists already.", remedy="Give --out a new file.")
    out.write_bytes(certificates.signing_request(vault.signing_key(), vault.user, subject))


def _sign(
    vault: Vault,
    template: str,
    version: Mapping[str, object],
    content: Mapping[str, Any],
    out: Path,
    signature: Signature,
    chain: Sequence[x509.Certificate],
) -> SignedReport:
    heading = heading_of({**version, **content})
    check_meaning(signature.meaning, heading)
    signature = with_clock_checked(vault, signature, run_times(content))
    text = _as_text({**version, "signature": signature.as_json(), **content})
    report = json.loads(text)
    typeset, key = pdf.typeset(template, report, signature.time, text), vault.signing_key()
    files = {signing.REPORT: text.encode(), signing.PDF: pades.sign(typeset, key, chain, signature)}
    files = signing.sign(files, key)
    signing.verify_signers(files)  # never write what would not verify
    with _publishing(out, files):
        vault.runs.add_report(heading.run, signing.sha256(text.encode()), text)
    return SignedReport(report, [signature])


def _make_signature(vault: Vault, stated: Signing) -> tuple[Signature, list[x509.Certificate]]:
    time, key = now(), vault.signing_key()
    attested = stated.attested(today=time[:10])
    if stated.certificates:
        chain = certificates.build_chain(key.public_key(), certificates.read(stated.certificates))
    else:
        chain = [certificates.self_signed(key, vault.user)]
    signature = Signature(
        signer=vault.user,
        time=time,
        meaning=attested.meaning,
        conditions=list(attested.conditions),
        review_date=attested.review_date,
        reason=attested.reason,
        fingerprint=signer.fingerprint(key.public_key()),
        certificate=CertificateNames(
            subject=chain[0].subject.rfc4514_string(), issuer=chain[0].issuer.rfc4514_string()
        ),
        audit_log=vault.log.verify().as_anchor(),
    )
    return signature, chain


def with_clock_checked(
    vault: Vault, signature: Signature, before: Mapping[str, object]
) -> Signature:
    """Add a warning if the signature is dated before these events, or before a log entry.

    The last entry may itself be by the wrong clock, so all since the latest run began are read.
    Older ones are not, or a clock that was once years ahead would mark every later report.
    """
    start = vault.log.latest("run.start")
    recent = (each for each in vault.log.entries() if not start or each.number >= start.number)
    logged = max((each.time for each in recent), default=None)
    warning = signed_too_early(signature.time, {**before, "an entry of the audit log": logged})
    return signature.replace(clock_warning=warning) if warning else signature


def _check_can_countersign(
    vault: Vault, earlier: Sequence[VerifiedSignature], signature: Signature
) -> None:
    if len(earlier) >= signing.MOST_SIGNERS:
        raise OverreadError(
            f"This report has {signing.MOST_SIGNERS} signatures already, which is the limit.",
            remedy="Countersign its `original` folder instead.",
        )
    logged = {
        entry.detail.get("sha256")
        for entry in vault.log.entries()
        if entry.action in ("report.sign", "report.countersign")
    }
    for each in earlier:
        here = each.sha256 in logged
        if each.fingerprint == signature.fingerprint or (here and each.signer == vault.user):
            raise OverreadError(
                "You have signed this report already.",
                remedy="A second person countersigns it, with their own --user.",
            )
        if not (here or each.vouched):
            raise OverreadError(
                f"This vault has no record of the signature in the name of {each.signer}.",
                remedy="Give that signer's --fingerprint, obtained separately from the report.",
            )


def _require_empty(out: Path) -> Path:
    out = out.resolve()
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise OverreadError(
            f"{out} is not an empty folder, and a report never replaces anything.",
            remedy="Give --out a new folder.",
        )
    return out


@contextmanager
def _publishing(out: Path, files: signing.Files) -> Iterator[None]:
    """Write the files. Their folder appears only if the block, which logs it, succeeds."""
    with atomic_folder(out) as draft:
        for name, content in files.items():
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)
        yield


def _as_text(content: object) -> str:
    return json.dumps(content, indent=1, allow_nan=False) + "\n"
