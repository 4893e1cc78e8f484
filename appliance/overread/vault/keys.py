"""Key slots: `keys.json`, which holds wrapped keys only.

Each slot has an X25519 key pair. Its private half is wrapped by a passphrase or the recovery key,
and the vault's data key is sealed to its public half. So the data key can be replaced without
anyone else's passphrase.
"""

import base64
import json
import re
import secrets
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes, hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from overread.core.errors import VaultError, WrongSecret, join_names
from overread.core.files import write_private
from overread.core.hashing import canonical

FORMAT = 1
RECOVERY = "_recovery"
"""The recovery slot's name. No user's can start with an underscore."""

ARGON2ID = {"name": "argon2id", "memory_kib": 256 * 1024, "passes": 3, "lanes": 4}
_MOST = {"memory_kib": 4 * 1024 * 1024, "passes": 32, "lanes": 64}
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)


@dataclass(frozen=True, slots=True)
class Slot:
    """Bytes are in hexadecimal."""

    name: str
    kdf: Mapping[str, Any]
    public_key: str
    nonce: str
    wrapped_private_key: str
    sealed_data_key: str


@dataclass(frozen=True, slots=True)
class Unlocked:
    """An open slot."""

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

    def beside(self, other: "KeyRing") -> "KeyRing":
        """The slots of both."""
        return replace(self, slots=(*self.slots, *(s for s in other.slots if s not in self.slots)))

    def sealing(self, data_key: bytes) -> "KeyRing":
        """The same slots, with another data key."""

        def sealed(slot: Slot) -> Slot:
            to = X25519PublicKey.from_public_bytes(bytes.fromhex(slot.public_key))
            sealed = _SUITE.encrypt(data_key, to, _info(self.vault, "data key"))
            return replace(slot, sealed_data_key=sealed.hex())

        return replace(self, slots=tuple(map(sealed, self.slots)))

    def with_slot(self, name: str, secret: str, data_key: bytes) -> tuple["KeyRing", Unlocked]:
        """Add a slot, or put a new one in the place of its namesake."""
        opened = Unlocked(self.vault, name, X25519PrivateKey.generate(), data_key)
        salt, nonce = secrets.token_hex(16), secrets.token_bytes(12)
        kdf = {**({"name": "hkdf-sha256"} if name == RECOVERY else ARGON2ID), "salt": salt}
        wrapped = _wrapper(kdf, secret).encrypt(
            nonce, opened.private_key.private_bytes_raw(), self._bound(name, kdf, opened.public_key)
        )
        sealed = opened.seal(data_key, "data key")
        new = Slot(name, kdf, opened.public_key, nonce.hex(), wrapped.hex(), sealed.hex())
        slots = {slot.name: slot for slot in (*self.slots, new)}
        return replace(self, slots=tuple(slots.values())), opened

    def user(self, name: str | None) -> str:
        """The user of that name, or else the first."""
        if name is not None and name not in self.users:
            raise VaultError(
                f"There is no user named {name}.", remedy=f"Choose from: {join_names(self.users)}."
            )
        return name or self.users[0]

    def unlock(self, name: str, secret: str) -> Iterator[Unlocked]:
        """Each slot of that name that the secret opens."""
        return filter(None, (self._open(slot, secret) for slot in self.slots if slot.name == name))

    def _open(self, slot: Slot, secret: str) -> Unlocked | None:
        try:
            private_key = X25519PrivateKey.from_private_bytes(
                _wrapper(slot.kdf, secret).decrypt(
                    bytes.fromhex(slot.nonce),
                    bytes.fromhex(slot.wrapped_private_key),
                    self._bound(slot.name, slot.kdf, slot.public_key),
                )
            )
            sealed = bytes.fromhex(slot.sealed_data_key)
            data_key = _SUITE.decrypt(sealed, private_key, _info(self.vault, "data key"))
        except (InvalidTag, ValueError, KeyError, TypeError):
            return None
        return Unlocked(self.vault, slot.name, private_key, data_key)

    def encoded(self) -> bytes:
        return json.dumps({"format": FORMAT, **asdict(self)}, indent=1).encode()

    def write(self, path: Path) -> None:
        write_private(path, self.encoded())

    def _bound(self, name: str, kdf: Mapping[str, Any], public_key: str) -> bytes:
        return canonical([self.vault, name, kdf, public_key]).encode()


def read_ring(path: Path) -> KeyRing:
    return parse_ring(path.read_bytes(), str(path))


def parse_ring(encoded: bytes, source: str) -> KeyRing:
    try:
        stored = json.loads(encoded)
        if stored["format"] > FORMAT:
            raise made_by_newer()
        ring = KeyRing(stored["vault"], tuple(Slot(**slot) for slot in stored["slots"]))
        ring.user(None)
    except (ValueError, LookupError, TypeError):
        raise VaultError(f"{source} is damaged.", remedy="Restore it from a backup.") from None
    return ring


def wrong_secret(name: str) -> WrongSecret:
    return WrongSecret(
        f"The {'recovery key' if name == RECOVERY else 'passphrase'} is wrong, "
        "or keys.json was changed.",
        remedy="Try again. If a passphrase is lost, an admin can run `overread user reset`, or "
        "the holder of the recovery key `overread vault recover`.",
    )


def made_by_newer() -> VaultError:
    return VaultError(
        "This vault was written by a newer overread, and has been left untouched.",
        remedy="Open it with that version or a later one.",
    )


def new_recovery_key() -> str:
    """160 random bits, in groups that can be written down."""
    return "-".join(re.findall("....", base64.b32encode(secrets.token_bytes(20)).decode()))


def _wrapper(kdf: Mapping[str, Any], secret: str) -> AESGCM:
    salt = bytes.fromhex(kdf["salt"])
    if kdf["name"] == "hkdf-sha256":
        # Base32 has no 0, 1 or 8, so those are misread letters.
        typed = re.sub(r"[\s-]", "", secret).upper().translate(str.maketrans("018", "OIB"))
        return AESGCM(HKDF(hashes.SHA256(), 32, salt, b"overread").derive(base64.b32decode(typed)))
    if any(kdf[cost] > most for cost, most in _MOST.items()):
        raise ValueError("The costs would exhaust this machine.")
    argon2 = Argon2id(
        salt=salt,
        length=32,
        iterations=kdf["passes"],
        lanes=kdf["lanes"],
        memory_cost=kdf["memory_kib"],
    )
    return AESGCM(
        argon2.derive(unicodedata.normalize("NFKC", secret).encode(errors="surrogateescape"))
    )


def _info(vault: str, purpose: str) -> bytes:
    return canonical(["overread", vault, purpose]).encode()
