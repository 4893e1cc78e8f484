"""This module reads and writes `keys.json`, whose key slots hold wrapped keys only.

Each slot has an X25519 key pair. Its private half is wrapped by a passphrase or the recovery key,
and the vault's data key is sealed to its public half. So the data key can be replaced without
anyone else's passphrase.
"""

import base64
import json
import re
import secrets
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from pydantic import StrictInt

from overread.core.documents import parse_json
from overread.core.errors import VaultError, WrongSecret, join_names
from overread.core.files import write_private
from overread.core.hashing import canonical
from overread.core.records import Record, SparseRecord

FORMAT = 1
RECOVERY = "_recovery"
"""The recovery slot has this name. No user's name can start with an underscore."""

ARGON2ID = {"name": "argon2id", "memory_kib": 256 * 1024, "passes": 3, "lanes": 4}
_HKDF = "hkdf-sha256"
_MOST_MEMORY_KIB, _MOST_PASSES, _MOST_LANES = 4 * 1024 * 1024, 32, 64
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


class KeyDerivation(SparseRecord):
    """The settings that turn a slot's secret into a key. Only Argon2id has costs.

    A slot that lacks a setting fails to open, and leaves the other slots usable. The settings are
    authenticated together with the wrapped key, so a changed or added one fails too.
    """

    name: str = ""
    memory_kib: StrictInt = 0
    passes: StrictInt = 0
    lanes: StrictInt = 0
    salt: str = ""


class Slot(Record):
    """A slot holds the keys that one secret opens. Its bytes are in hexadecimal."""

    name: str
    kdf: KeyDerivation
    public_key: str
    nonce: str
    wrapped_private_key: str
    sealed_data_key: str


@dataclass(frozen=True, slots=True)
class Unlocked:
    """A slot that has been opened with its secret."""

    vault: str
    name: str
    private_key: X25519PrivateKey = field(repr=False)
    data_key: bytes = field(repr=False)

    @property
    def public_key(self) -> str:
        return self.private_key.public_key().public_bytes_raw().hex()

    def seal(self, secret: bytes, purpose: str) -> bytes:
        """Encrypt so that only this slot's passphrase can open it."""
        return _SUITE.encrypt(secret, self.private_key.public_key(), _info(self.vault, purpose))

    def unseal(self, sealed: bytes, purpose: str) -> bytes:
        return _SUITE.decrypt(sealed, self.private_key, _info(self.vault, purpose))


@dataclass(frozen=True, slots=True)
class KeyRing:
    vault: str
    slots: tuple[Slot, ...] = ()

    @property
    def users(self) -> list[str]:
        return list(dict.fromkeys(slot.name for slot in self.slots if slot.name != RECOVERY))

    def holds(self, opened: Unlocked) -> bool:
        return any((s.name, s.public_key) == (opened.name, opened.public_key) for s in self.slots)

    def without(self, name: str) -> "KeyRing":
        return replace(self, slots=tuple(slot for slot in self.slots if slot.name != name))

    def merged_with(self, other: "KeyRing") -> "KeyRing":
        """Return a ring with the slots of both."""
        return replace(self, slots=(*self.slots, *(s for s in other.slots if s not in self.slots)))

    def with_data_key(self, data_key: bytes) -> "KeyRing":
        """Return the same slots with another data key sealed to each."""

        def reseal(slot: Slot) -> Slot:
            to = X25519PublicKey.from_public_bytes(bytes.fromhex(slot.public_key))
            sealed = _SUITE.encrypt(data_key, to, _info(self.vault, "data key"))
            return slot.replace(sealed_data_key=sealed.hex())

        return replace(self, slots=tuple(map(reseal, self.slots)))

    def with_slot(self, name: str, secret: str, data_key: bytes) -> tuple["KeyRing", Unlocked]:
        """Add a slot, or replace the one of that name. Return the new ring and the open slot."""
        opened = Unlocked(self.vault, name, X25519PrivateKey.generate(), data_key)
        salt, nonce = secrets.token_hex(16), secrets.token_bytes(12)
        method = {"name": _HKDF} if name == RECOVERY else ARGON2ID
        kdf = KeyDerivation.model_validate({**method, "salt": salt})
        wrapped = _derive_cipher(kdf, secret).encrypt(
            nonce,
            opened.private_key.private_bytes_raw(),
            self._associated_data(name, kdf, opened.public_key),
        )
        sealed = opened.seal(data_key, "data key")
        new = Slot(
            name=name,
            kdf=kdf,
            public_key=opened.public_key,
            nonce=nonce.hex(),
            wrapped_private_key=wrapped.hex(),
            sealed_data_key=sealed.hex(),
        )
        slots = {slot.name: slot for slot in (*self.slots, new)}
        return replace(self, slots=tuple(slots.values())), opened

    def user(self, name: str | None) -> str:
        """Return the user of that name, or the first user if no name is given."""
        if name is not None and name not in self.users:
            raise VaultError(
                f"There is no user named {name}.", remedy=f"Choose from: {join_names(self.users)}."
            )
        return name or self.users[0]

    def unlock(self, name: str, secret: str) -> Iterator[Unlocked]:
        """Yield each slot of that name that the secret opens."""
        return filter(None, (self._open(slot, secret) for slot in self.slots if slot.name == name))

    def _open(self, slot: Slot, secret: str) -> Unlocked | None:
        try:
            private_key = X25519PrivateKey.from_private_bytes(
                _derive_cipher(slot.kdf, secret).decrypt(
                    bytes.fromhex(slot.nonce),
                    bytes.fromhex(slot.wrapped_private_key),
                    self._associated_data(slot.name, slot.kdf, slot.public_key),
                )
            )
            sealed = bytes.fromhex(slot.sealed_data_key)
            data_key = _SUITE.decrypt(sealed, private_key, _info(self.vault, "data key"))
        except (InvalidTag, ValueError, TypeError):
            return None
        return Unlocked(self.vault, slot.name, private_key, data_key)

    def encoded(self) -> bytes:
        slots = [slot.as_json() for slot in self.slots]
        stored = {"format": FORMAT, "vault": self.vault, "slots": slots}
        return json.dumps(stored, indent=1).encode()

    def write(self, path: Path) -> None:
        write_private(path, self.encoded())

    def _associated_data(self, name: str, kdf: KeyDerivation, public_key: str) -> bytes:
        return canonical([self.vault, name, kdf, public_key]).encode()


def read_ring(path: Path) -> KeyRing:
    return parse_ring(path.read_bytes(), str(path))


def parse_ring(encoded: bytes, source: str) -> KeyRing:
    try:
        stored = parse_json(encoded, source)
        if stored["format"] > FORMAT:
            raise made_by_newer()
        ring = KeyRing(stored["vault"], tuple(map(Slot.model_validate, stored["slots"])))
        ring.user(None)
    except (ValueError, LookupError, TypeError):
        raise VaultError(f"{source} is damaged.", remedy="Restore it from a backup.") from None
    return ring


def wrong_secret(name: str) -> WrongSecret:
    return WrongSecret(
        f"The {'recovery key' if name == RECOVERY else 'passphrase'} is wrong, "
        "or keys.json was changed.",
        remedy="Try again. If a passphrase is lost, an admin can run `overread user reset`, or "
        "whoever holds the recovery key can run `overread vault recover`.",
    )


def made_by_newer() -> VaultError:
    return VaultError(
        "This vault was written by a newer overread, and has been left untouched.",
        remedy="Open it with that version or a later one.",
    )


def new_recovery_key() -> str:
    """Return 160 random bits, in groups of letters that can be written down."""
    return "-".join(re.findall("....", base64.b32encode(secrets.token_bytes(20)).decode()))


def _derive_cipher(kdf: KeyDerivation, secret: str) -> AESGCM:
    salt = bytes.fromhex(kdf.salt)
    if kdf.name == _HKDF:
        # Base32 has no 0, 1 or 8, so those are misread letters.
        typed = re.sub(r"[\s-]", "", secret).upper().translate(str.maketrans("018", "OIB"))
        return AESGCM(HKDF(hashes.SHA256(), 32, salt, b"overread").derive(base64.b32decode(typed)))
    if kdf.memory_kib > _MOST_MEMORY_KIB or kdf.passes > _MOST_PASSES or kdf.lanes > _MOST_LANES:
        raise ValueError("The costs would exhaust this machine.")
    argon2 = Argon2id(
        salt=salt,
        length=32,
        iterations=kdf.passes,
        lanes=kdf.lanes,
        memory_cost=kdf.memory_kib,
    )
    return AESGCM(
        argon2.derive(unicodedata.normalize("NFKC", secret).encode(errors="surrogateescape"))
    )


def _info(vault: str, purpose: str) -> bytes:
    return canonical(["overread", vault, purpose]).encode()
