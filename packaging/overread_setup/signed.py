"""This module signs and verifies a folder in the way of a report: ECDSA over `SHA256SUMS`."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from pathlib import Path

from overread_setup import Refusal

MANIFEST, SIGNATURE, PUBLIC_KEY = "SHA256SUMS", "SHA256SUMS.sig", "pub.pem"

_MOST_NAMED = 5


def sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def make_key(path: Path) -> None:
    """Write a new P-256 key that only its owner can read."""
    key = _openssl("genpkey", "-algorithm", "EC", "-pkeyopt", "ec_paramgen_curve:P-256")
    assert key
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as stream:
        stream.write(key)


def public_key(key: Path) -> bytes:
    if not (public := _openssl("pkey", "-pubout", "-in", key)):
        raise Refusal(f"{key} is not a private key.", remedy="Give a P-256 or RSA key in PEM.")
    return public


def fingerprint(public: bytes) -> str:
    encoded = _openssl("pkey", "-pubin", "-outform", "DER", given=public)
    return hashlib.sha256(encoded).hexdigest() if encoded else "none"


def sign(hashes: Mapping[str, str], key: Path) -> dict[str, bytes]:
    """Return the public key, the manifest and the signature for the files with these hashes."""
    public = public_key(key)
    hashes = {**hashes, PUBLIC_KEY: hashlib.sha256(public).hexdigest()}
    manifest = "".join(f"{hashes[name]}  {name}\n" for name in sorted(hashes)).encode()
    if not (signature := _openssl("dgst", "-sha256", "-sign", key, given=manifest)):
        raise Refusal(f"{key} cannot sign.", remedy="Give a P-256 or RSA key in PEM.")
    return {PUBLIC_KEY: public, MANIFEST: manifest, SIGNATURE: signature}


def verify(folder: Path, *, trusted: str) -> dict[str, str]:
    """Return each file's hash, or raise unless the trusted key signed exactly this folder."""
    found = set(_files(folder))
    _refuse_any("missing", {MANIFEST, SIGNATURE, PUBLIC_KEY} - found)
    public, manifest = ((folder / name).read_bytes() for name in (PUBLIC_KEY, MANIFEST))
    if fingerprint(public) != trusted:
        raise _unsound("it is not signed by the key with that fingerprint")
    with tempfile.NamedTemporaryFile() as key:
        key.write(public)
        key.flush()
        flags = ("-sha256", "-verify", key.name, "-signature", (folder / SIGNATURE).absolute())
        if _openssl("dgst", *flags, given=manifest) is None:
            raise _unsound(f"the signature of {MANIFEST} does not hold")
    stated = {line[66:]: line[:64] for line in manifest.decode().splitlines()}
    _refuse_any("missing", stated.keys() - found)
    _refuse_any("not signed", found - stated.keys() - {MANIFEST, SIGNATURE})
    _refuse_any("changed", {name for name in stated if sha256(folder / name) != stated[name]})
    return {**stated, MANIFEST: hashlib.sha256(manifest).hexdigest()}


def copy(source: Path, target: Path, expected: str) -> None:
    """Copy a file and check the copy's hash, since a drive can give other bytes the second time."""
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(source, target)
    _refuse_any("changed", {source.name} if sha256(target) != expected else ())


def parse_fingerprint(text: str) -> str:
    plain = re.sub(r"^sha256:|[\s:]", "", text.strip().lower())
    if not re.fullmatch("[0-9a-f]{64}", plain):
        raise Refusal(
            "That is not a key's fingerprint.",
            remedy="Give the 64 hexadecimal digits that `make bundle` showed its builder.",
        )
    return plain


def _files(folder: Path) -> Iterable[str]:
    for path in folder.rglob("*"):
        name = path.relative_to(folder).as_posix()
        if path.is_symlink() or not (path.is_file() or path.is_dir()):
            _refuse_any("not plain files", {name})
        if path.is_file():
            yield name


def _refuse_any(fault: str, names: Iterable[str]) -> None:
    if names := sorted(names):
        more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        raise _unsound(f"these are {fault}: {', '.join(map(ascii, names[:_MOST_NAMED]))}{more}")


def _unsound(why: str) -> Refusal:
    return Refusal(
        f"The bundle does not verify: {why}.",
        remedy="Nothing was installed. Check the fingerprint, and unpack a fresh copy into an "
        "empty folder.",
        code=1,
    )


def _openssl(*arguments: str | Path, given: bytes = b"") -> bytes | None:
    if not shutil.which("openssl"):
        raise Refusal(
            "Signatures need the `openssl` command.",
            remedy="Install your system's openssl package.",
        )
    done = subprocess.run(["openssl", *arguments], input=given, capture_output=True)
    return None if done.returncode else done.stdout
