"""A folder of files under one signed manifest, which `openssl` and `sha256sum` can check too."""

import hashlib
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from overread.core.errors import BadSignature, OverreadError, listed
from overread.core.signer import fingerprint

FORMAT = 1
REPORT, MANIFEST, SIGNATURE, PUBLIC_KEY = "report.json", "SHA256SUMS", "SHA256SUMS.sig", "pub.pem"
MEANINGS = ("reviewed", "approved", "approved with conditions", "rejected")

_ECDSA = ec.ECDSA(hashes.SHA256())


def sign(files: Mapping[str, bytes], key: ec.EllipticCurvePrivateKey) -> dict[str, bytes]:
    """The files, with the public key, the manifest and its signature."""
    pem = key.public_key().public_bytes(
        serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
    )
    files = {**files, PUBLIC_KEY: pem}
    manifest = "".join(f"{_sha256(files[name])}  {name}\n" for name in sorted(files)).encode()
    return {**files, MANIFEST: manifest, SIGNATURE: key.sign(manifest, _ECDSA)}


def verify(folder: Path, *, trusted: str) -> dict[str, Any]:
    """Return the report that the trusted key signed, or raise `BadSignature`."""
    trusted = re.sub(r"^sha256:|[\s:]", "", trusted.lower())
    if not re.fullmatch("[0-9a-f]{64}", trusted):
        raise OverreadError(
            "That is not a key fingerprint.",
            remedy="Give the 64 hexadecimal digits that `overread init` showed the signer.",
        )
    manifest, signature, pem = (_read(folder, name) for name in (MANIFEST, SIGNATURE, PUBLIC_KEY))
    try:
        key = serialization.load_pem_public_key(pem)
        if not isinstance(key, ec.EllipticCurvePublicKey) or fingerprint(key) != trusted:
            raise _bad(f"{PUBLIC_KEY} is not the key with that fingerprint")
        key.verify(signature, manifest, _ECDSA)
    except (ValueError, UnsupportedAlgorithm, InvalidSignature):
        raise _bad(f"the signature of {MANIFEST} does not hold") from None

    stated = {line[66:]: line[:64] for line in manifest.decode().splitlines()}
    if added := {path.name for path in folder.iterdir()} - {*stated, MANIFEST, SIGNATURE}:
        raise _bad(f"these were not signed: {listed(added)}")
    files = {name: _read(folder, name) for name in {*stated, REPORT}}
    if changed := [name for name, content in files.items() if _sha256(content) != stated.get(name)]:
        raise _bad(f"these have changed since signing: {listed(changed)}")
    report: dict[str, Any] = json.loads(files[REPORT])
    if report["format"] > FORMAT:
        raise OverreadError(
            "This report was written by a newer overread.", remedy="Verify it with that version."
        )
    return report


def _read(folder: Path, name: str) -> bytes:
    if not (folder / name).is_file():
        raise _bad(f"{name} is missing")
    return (folder / name).read_bytes()


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _bad(why: str) -> BadSignature:
    return BadSignature(
        f"The report does not verify: {why}.",
        remedy="Do not rely on it. Ask the signer for a fresh copy and for their fingerprint.",
    )
