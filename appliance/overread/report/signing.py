"""A report is a folder under a signed manifest, which `openssl` and `sha256sum` can check too.

A countersigned folder holds the folder that came before it, untouched, as `original/`.
"""

import hashlib
import json
import os
import re
import stat
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import ValidationError

from overread.core.documents import parse_json
from overread.core.errors import BadSignature, OverreadError, join_names
from overread.core.signer import fingerprint
from overread.report import pades
from overread.report.attestation import reason
from overread.report.signed_report import (
    AUDIT,
    MONITORING,
    CertificateNames,
    Signature,
    SignedReport,
    VerifiedSignature,
)

FORMAT = 1
MONITORING_FORMAT = 2
"""A monitoring report's versions begin at 2, so a release that knows only audits refuses one."""
REPORT, PDF, COUNTERSIGNATURE = "report.json", "report.pdf", "countersignature.json"
MANIFEST, SIGNATURE, PUBLIC_KEY = "SHA256SUMS", "SHA256SUMS.sig", "pub.pem"
ORIGINAL = "original/"
MOST_SIGNERS = 1 + len(pades.BOXES)
LARGEST_FILE = 256 << 20

Files = Mapping[str, bytes]
"""The content of each file of a folder, by its path."""

_ECDSA = ec.ECDSA(hashes.SHA256())
_FIRST = (REPORT, PDF, PUBLIC_KEY, MANIFEST, SIGNATURE)


def sign(files: Files, key: ec.EllipticCurvePrivateKey) -> dict[str, bytes]:
    """Return the files together with the public key, the manifest and its signature."""
    pem = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    files = {**files, PUBLIC_KEY: pem}
    manifest = "".join(f"{sha256(files[name])}  {name}\n" for name in sorted(files)).encode()
    return {**files, MANIFEST: manifest, SIGNATURE: key.sign(manifest, _ECDSA)}


def verify(
    folder: Path,
    *,
    trusted: str | Collection[str],
    authorities: Sequence[x509.Certificate] = (),
) -> SignedReport:
    """Return the report with its `signers`, or raise `BadSignature`.

    Every signature must hold, and every trusted fingerprint must be a signer's. A signer whom
    neither a fingerprint nor an authority stands behind has `vouched` false.
    """
    if not (wanted := parse_fingerprints(trusted)) and not authorities:
        raise OverreadError(
            "Anyone can sign a folder, so there must be someone to trust.",
            remedy="Give --fingerprint, or --authority with your site's root certificate.",
        )
    files = read(folder)
    found = verify_signers(files, wanted, authorities)
    if absent := wanted - {each.fingerprint for each in found}:
        raise _bad(f"no signer has the fingerprint {join_names(absent)}")
    if authorities and not any(each.certified for each in found):
        raise _bad("no signer has a certificate from that authority")
    return SignedReport(json.loads(files[REPORT]), found)


def parse_fingerprints(typed: str | Collection[str]) -> set[str]:
    """Return fingerprints in one spelling, however they were grouped or capitalised."""
    given = [typed] if isinstance(typed, str) else typed
    found = {re.sub(r"^sha256:|[\s:]", "", text.strip().lower()) for text in given}
    if not all(re.fullmatch("[0-9a-f]{64}", each) for each in found):
        raise OverreadError(
            "That is not a key fingerprint.",
            remedy="Give the 64 hexadecimal digits that `overread init` showed the signer.",
        )
    return found


def read(folder: Path) -> dict[str, bytes]:
    """Read each file once, from a folder that must hold a report's files and nothing else."""
    return {name: (folder / name).read_bytes() for name in _list_files(folder, "")}


def verify_signers(
    files: Files, trusted: Collection[str] = (), authorities: Sequence[x509.Certificate] = ()
) -> list[VerifiedSignature]:
    """Verify every signature, and return them in the order of signing."""
    statements = _verify_statements(files, "")
    try:
        pdf_signatures = pades.verify_signatures(files[PDF], authorities)
    except pades.InvalidPdf as error:
        raise _bad(f"{PDF} is unsound, as {error}") from None
    stated = [(each.fingerprint, reason(each)) for each, _ in statements]
    if [(in_pdf.fingerprint, in_pdf.reason) for in_pdf in pdf_signatures] != stated:
        raise _bad(f"the signatures in {PDF} are not those of the manifests")
    # These fields come last, so that a signer cannot state them about their own signature.
    return [
        VerifiedSignature.model_validate(
            {
                **signature.as_json(),
                "sha256": file_hash,
                "certificate": CertificateNames(subject=in_pdf.subject, issuer=in_pdf.issuer),
                "certified": in_pdf.certified,
                "vouched": in_pdf.certified or in_pdf.fingerprint in trusted,
            }
        )
        for (signature, file_hash), in_pdf in zip(statements, pdf_signatures, strict=True)
    ]


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _list_files(root: Path, within: str) -> Iterator[str]:
    """Yield a report's file names. Links are refused, since their targets could change unseen."""
    with os.scandir(root / within) as scan:
        entries = {entry.name: entry.stat(follow_symlinks=False) for entry in scan}
    inner = ORIGINAL.rstrip("/")
    countersigned = entries.keys() & {inner, COUNTERSIGNATURE}
    expected = {*_FIRST, *((inner, COUNTERSIGNATURE) if countersigned else ())}
    if missing := expected - entries.keys():
        raise _bad(f"{join_names(within + name for name in missing)} is missing")
    if added := entries.keys() - expected:
        raise _bad(f"these were not signed: {join_names(within + name for name in added)}")
    for name, status in entries.items():
        if name == inner and stat.S_ISDIR(status.st_mode):
            if within.count("/") + 2 > MOST_SIGNERS:
                raise _bad(f"it has over {MOST_SIGNERS} signers")
            yield from _list_files(root, within + ORIGINAL)
        elif name != inner and stat.S_ISREG(status.st_mode) and status.st_size <= LARGEST_FILE:
            yield within + name
        else:
            raise _bad(f"{within}{name} is a link, or not what was signed")


def _verify_statements(files: Files, within: str) -> list[tuple[Signature, str]]:
    """Return each signer's statement and its file's hash, checked against the manifest's key."""
    key = _verify_manifest(files, within)
    name = COUNTERSIGNATURE if COUNTERSIGNATURE in files else REPORT
    signature = _parse_signature(files[name], within + name)
    if signature.fingerprint != key:
        raise _bad(f"{within}{PUBLIC_KEY} is not the key with the fingerprint in {name}")
    own = signature, sha256(files[name])
    if name == REPORT:
        return [own]
    inner = {n.removeprefix(ORIGINAL): c for n, c in files.items() if n.startswith(ORIGINAL)}
    if files[REPORT] != inner[REPORT] or not files[PDF].startswith(inner[PDF]):
        raise _bad(f"the report is not the one in {within}{ORIGINAL}")
    return [*_verify_statements(inner, within + ORIGINAL), own]


def _verify_manifest(files: Files, within: str) -> str:
    """Return the fingerprint of the key that signed exactly these files."""
    try:
        key = serialization.load_pem_public_key(files[PUBLIC_KEY])
        if not isinstance(key, ec.EllipticCurvePublicKey):
            raise InvalidSignature
        key.verify(files[SIGNATURE], files[MANIFEST], _ECDSA)
        stated = {line[66:]: line[:64] for line in files[MANIFEST].decode().splitlines()}
    except (ValueError, UnsupportedAlgorithm, InvalidSignature):
        raise _bad(f"the signature of {within}{MANIFEST} does not hold") from None
    actual = {name: sha256(files[name]) for name in files.keys() - {MANIFEST, SIGNATURE}}
    if changed := {within + name for name, _ in stated.items() ^ actual.items()}:
        raise _bad(f"these have changed or gone since signing: {join_names(changed)}")
    return fingerprint(key)


def _parse_signature(content: bytes, name: str) -> Signature:
    try:
        stored = parse_json(content, name)
    except ValueError:
        stored = None
    match stored:
        case {"format": int(stated)} if stated > _newest_format(stored.get("kind", AUDIT)):
            raise OverreadError(
                "This report was written by a newer overread.",
                remedy="Verify it with that version.",
            )
        case {"format": int(), "signature": signature}:
            with suppress(ValidationError):
                return Signature.model_validate(signature)
    raise _bad(f"{name} does not say who signed it")


def _newest_format(kind: object) -> int:
    if kind == MONITORING:
        return MONITORING_FORMAT
    return FORMAT if kind == AUDIT else 0


def _bad(why: str) -> BadSignature:
    return BadSignature(
        f"The report does not verify: {why}.",
        remedy="Do not rely on it. Ask the signer for a fresh copy and for their fingerprint.",
    )
