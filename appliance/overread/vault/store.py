"""A site's vault: making one, opening it as a user, and recovering it."""

import hmac
import secrets
from functools import cached_property
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

from overread.core import signer
from overread.core.errors import VaultError
from overread.core.files import locked, write_private
from overread.core.hashing import canonical
from overread.core.names import checked_name
from overread.vault.audit import AuditLog
from overread.vault.cohorts import Cohorts
from overread.vault.database import Encrypted
from overread.vault.evidence import Evidence
from overread.vault.exchanges import Exchanges
from overread.vault.keys import RECOVERY, KeyRing, Unlocked, new_recovery_key, read_ring
from overread.vault.pairs import Pairs
from overread.vault.runs import Runs

KEYS, DATABASE = "keys.json", "vault.db"
ROLES = ("operator", "reviewer", "signer", "auditor")
SHORTEST_PASSPHRASE = 8


class Vault:
    """An open vault, and the user who opened it."""

    def __init__(self, path: Path, slot: Unlocked) -> None:
        self.user = slot.name
        self._slot = slot
        self._store = Encrypted(path, slot.data_key)
        self._store.migrate()
        self.log = AuditLog(self._store, slot.name)
        self.cohorts = Cohorts(self._store, self.log)
        self.runs = Runs(self._store, self.log)
        self.exchanges = Exchanges(self._store)
        self.pairs = Pairs(self._store, self.log)
        self.evidence = Evidence(self._store, self.log)

    def pseudonym(self, kind: str, identifier: str) -> str:
        """The same for the same identifier in this vault, and meaningless outside it."""
        message = canonical([kind, identifier]).encode()
        return hmac.digest(self._pseudonym_key, message, "sha256").hex()[:32]

    @cached_property
    def _pseudonym_key(self) -> bytes:
        [key] = self._store.rows("SELECT value FROM secrets WHERE name = 'pseudonyms'")
        return bytes(key["value"])

    def signing_key(self) -> EllipticCurvePrivateKey:
        [user] = self._store.rows(
            "SELECT sealed_signing_key FROM users WHERE slot_public_key = ?", self._slot.public_key
        )
        return signer.from_bytes(self._slot.unseal(user["sealed_signing_key"], "signing key"))

    def close(self) -> None:
        self._store.close()

    def _enrol(self, action: str) -> None:
        """Record this slot's user, with a new signing key that only their passphrase opens."""
        key = signer.generate()
        fingerprint = signer.fingerprint(key.public_key())
        with self.log.change(action, fingerprint=fingerprint) as db:
            db.table("users").insert(
                {
                    "slot_public_key": self._slot.public_key,
                    "name": self.user,
                    "roles": canonical(ROLES),
                    "fingerprint": fingerprint,
                    "sealed_signing_key": self._slot.seal(signer.to_bytes(key), "signing key"),
                }
            )


def ensure_absent(home: Path) -> None:
    if (home / KEYS).exists() or (home / DATABASE).exists():
        raise VaultError(
            f"{home} holds a vault already.",
            remedy="Use it, or set OVERREAD_HOME to another folder for a new one.",
        )


def create(home: Path, user: str, passphrase: str) -> tuple[Vault, str]:
    """Make a vault. Return it open, with its recovery key, which is stored nowhere."""
    checked_name(user, "user")
    _check_strength(passphrase)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(home):
        ensure_absent(home)
        data_key, recovery_key = secrets.token_bytes(32), new_recovery_key()
        ring, slot = KeyRing(secrets.token_hex(16)).with_slot(user, passphrase, data_key)
        ring, recovery = ring.with_slot(RECOVERY, recovery_key, data_key)

        draft = home / f".{DATABASE}.{ring.vault}"
        write_private(draft, b"")
        vault = Vault(draft, slot)
        with vault.log.change("vault.create", vault=ring.vault) as db:
            db.table("secrets").insert_all(
                [
                    {"name": "pseudonyms", "value": secrets.token_bytes(32)},
                    {"name": "recovery public key", "value": bytes.fromhex(recovery.public_key)},
                ]
            )
        vault._enrol("user.add")
        vault.close()
        draft.replace(home / DATABASE)
        ring.write(home / KEYS)
    return Vault(home / DATABASE, slot), recovery_key


def key_ring(home: Path) -> KeyRing:
    match [name for name in (KEYS, DATABASE) if not (home / name).is_file()]:
        case []:
            return read_ring(home / KEYS)
        case [missing]:
            raise VaultError(f"{home} has lost its {missing}.", remedy="Restore it from a backup.")
    raise VaultError(
        f"There is no vault in {home}.",
        remedy="Run `overread init`, or set OVERREAD_HOME to the site folder.",
    )


def unlock(home: Path, user: str | None, passphrase: str) -> Vault:
    ring = key_ring(home)
    vault = Vault(home / DATABASE, ring.unlock(ring.user(user), passphrase))
    vault.log.record("vault.unlock")
    return vault


def recover(home: Path, user: str | None, recovery_key: str, passphrase: str) -> Vault:
    """Give a user a new passphrase. Their signing key went with the old one, so it is new too."""
    _check_strength(passphrase)
    ring = key_ring(home)
    data_key = ring.unlock(RECOVERY, recovery_key).data_key
    ring, slot = ring.with_slot(ring.user(user), passphrase, data_key)
    vault = Vault(home / DATABASE, slot)
    vault._enrol("user.recover")  # first, so that a crash leaves the old slot whole
    ring.write(home / KEYS)
    return vault


def _check_strength(passphrase: str) -> None:
    if len(passphrase) < SHORTEST_PASSPHRASE:
        raise VaultError(
            "The passphrase is too short.",
            remedy=f"Use at least {SHORTEST_PASSPHRASE} characters; several words are better.",
        )
