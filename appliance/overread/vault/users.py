"""This module stores the users, and the key ring that lets them in.

The authoritative ring is in the database, where a change commits with its log entry. `keys.json` is
a copy, which is needed to open the database. While a change commits it holds both the old slots and
the new, so one of them fits after a crash at any moment. The next unlock drops the others.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey
from sqlite_utils import Database

from overread.core import signer
from overread.core.clock import now
from overread.core.errors import VaultError
from overread.core.files import drafts_of
from overread.core.hashing import canonical
from overread.core.names import checked_name
from overread.core.records import Record
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted
from overread.vault.keys import RECOVERY, KeyRing, Unlocked, new_recovery_key, parse_ring
from overread.vault.roles import checked_roles

KEYS = "keys.json"
SHORTEST_PASSPHRASE = 8


class User(Record):
    """A user of the vault. `added` and `removed` are times, and a removed user has no roles."""

    name: str
    roles: tuple[str, ...]
    fingerprint: str
    added: str
    removed: str | None


class Users:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def all(self) -> list[User]:
        """Return every user, the oldest first. Removed users stay, as signers of old reports."""
        return [
            User(
                name=row["name"],
                roles=json.loads(row["roles"]),
                fingerprint=row["fingerprint"],
                added=row["added"],
                removed=row["removed"],
            )
            for row in self._store.rows("SELECT * FROM users ORDER BY id")
        ]

    def get(self, name: str) -> User:
        self.ring().user(name)
        return next(user for user in self.all() if user.name == name)

    def check_new(self, name: str) -> None:
        """Refuse a name that was ever used, so that each log entry means one person."""
        checked_name(name, "user")
        if any(user.name.casefold() == name.casefold() for user in self.all()):
            raise VaultError(
                f"There is, or was, a user named {name}.",
                remedy="Choose another name. `overread user reset` replaces a lost passphrase.",
            )

    def add(self, name: str, roles: Iterable[str], passphrase: str) -> User:
        held = checked_roles(roles)
        with self._changing("user.add") as db:
            self.check_new(name)
            fingerprint = enrol(db, self._new_slot(name, passphrase), held)
            self._log.note("user.add", name=name, roles=held, fingerprint=fingerprint)
        return self.get(name)

    def set_roles(self, name: str, roles: Iterable[str]) -> User:
        held = checked_roles(roles)
        with self._log.change("user.roles", name=name, roles=held) as db:
            self.get(name)
            db.execute("UPDATE users SET roles = ? WHERE name = ?", [canonical(held), name])
            self._require_an_admin()
        return self.get(name)

    def remove(self, name: str) -> None:
        """Remove a user, with their key slot and their signing key."""
        with self._changing("user.remove") as db:
            self.get(name)
            db.execute(
                "UPDATE users SET removed = ?, roles = '[]', slot_public_key = NULL, "
                "sealed_signing_key = NULL WHERE name = ?",
                [now(), name],
            )
            self._require_an_admin()
            keep_ring(db, self.ring().without(name))
            self._log.note("user.remove", name=name)

    def change_passphrase(self, passphrase: str) -> None:
        """Change the current user's passphrase.

        They keep their signing key but get a new slot, so that an old copy of `keys.json` cannot
        open what is sealed to them from now on.
        """
        with self._changing("user.passphrase") as db:
            key, slot = self.signing_key(), self._new_slot(self._log.slot.name, passphrase)
            _store_signing_key(db, slot, key)
            self._log.note("user.passphrase")
        self._log.slot = slot

    def reset(self, name: str, passphrase: str) -> Unlocked:
        """Replace a lost passphrase. The signing key was lost with it, so that is new too."""
        action = "user.recover" if self._log.slot.name == RECOVERY else "user.reset"
        with self._changing(action) as db:
            slot = self._new_slot(self.get(name).name, passphrase)
            self._log.note(
                action, name=name, fingerprint=_store_signing_key(db, slot, signer.generate())
            )
        if name == self._log.slot.name:
            self._log.slot = slot
        return slot

    def replace_recovery_key(self) -> str:
        key = new_recovery_key()
        with self._changing("keys.recovery"):
            self._new_slot(RECOVERY, key)
            self._log.note("keys.recovery")
        return key

    def signing_key(self) -> EllipticCurvePrivateKey:
        self._log.require("user.passphrase")  # any role: the slot is still this user's
        slot = self._log.slot
        [user] = self._store.rows("SELECT sealed_signing_key FROM users WHERE name = ?", slot.name)
        return signer.from_bytes(slot.unseal(user["sealed_signing_key"], "signing key"))

    def ring(self) -> KeyRing:
        [row] = self._store.rows("SELECT value FROM secrets WHERE name = 'key ring'")
        return parse_ring(row["value"], "The vault's key ring")

    def publish(self) -> bool:
        """Make `keys.json` a copy of the ring, and return whether it had to be rewritten."""
        with self._store.transaction():  # its lock keeps other writers of the file out
            for stale in drafts_of(self._keys):
                stale.unlink()
            ring = self.ring()
            if differs := not self._keys.exists() or self._keys.read_bytes() != ring.encoded():
                ring.write(self._keys)
        return differs

    @property
    def _keys(self) -> Path:
        return self._store.path.with_name(KEYS)

    @contextmanager
    def _changing(self, action: str) -> Iterator[Database]:
        with self._store.transaction() as db:
            self._log.require(action)
            before = self.ring()
            yield db
            before.merged_with(self.ring()).write(self._keys)
        self.publish()

    def _new_slot(self, name: str, secret: str) -> Unlocked:
        check_strength(secret)
        with self._store.transaction() as db:
            ring, slot = self.ring().with_slot(name, secret, self._store.data_key)
            keep_ring(db, ring)
        return slot

    def _require_an_admin(self) -> None:
        if not any("admin" in user.roles for user in self.all()):
            raise VaultError(
                "That would leave the vault with no admin.",
                remedy="Give another user the admin role first.",
            )


def keep_ring(db: Database, ring: KeyRing) -> None:
    db.execute("INSERT OR REPLACE INTO secrets VALUES ('key ring', ?)", [ring.encoded()])


def enrol(db: Database, slot: Unlocked, roles: Iterable[str]) -> str:
    """Record a slot's user, and return the fingerprint of their new signing key."""
    db.execute(
        "INSERT INTO users (name, roles, added, fingerprint) VALUES (?, ?, ?, '')",
        [slot.name, canonical(list(roles)), now()],
    )
    return _store_signing_key(db, slot, signer.generate())


def check_strength(passphrase: str) -> None:
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise VaultError(
            "The passphrase is too short.",
            remedy=f"Use at least {SHORTEST_PASSPHRASE} characters; several words are better.",
        )


def _store_signing_key(db: Database, slot: Unlocked, key: EllipticCurvePrivateKey) -> str:
    """Seal a signing key so that only the slot's passphrase opens it."""
    fingerprint = signer.fingerprint(key.public_key())
    db.execute(
        "UPDATE users SET slot_public_key = ?, fingerprint = ?, sealed_signing_key = ? "
        "WHERE name = ?",
        [slot.public_key, fingerprint, slot.seal(signer.to_bytes(key), "signing key"), slot.name],
    )
    return fingerprint
