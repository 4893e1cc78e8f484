"""Creates a site's vault, opens it as a user, and recovers it."""

import hmac
import secrets
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePrivateKey

from overread.core.errors import VaultError
from overread.core.files import Lock, drafts_of, put_in_place
from overread.core.hashing import canonical
from overread.core.names import checked_name
from overread.vault import rotation
from overread.vault.accessions import Accessions
from overread.vault.audit_log import AuditLog
from overread.vault.cohorts import Cohorts
from overread.vault.corrections import Corrections
from overread.vault.database import Encrypted, share
from overread.vault.enrichments import Enrichments
from overread.vault.erasure import Erasures
from overread.vault.errors import Damaged
from overread.vault.exchanges import Exchanges
from overread.vault.exclusions import Exclusions
from overread.vault.keys import (
    RECOVERY,
    KeyRing,
    Unlocked,
    new_recovery_key,
    read_ring,
    wrong_secret,
)
from overread.vault.label_corrections import LabelCorrections
from overread.vault.monitoring import MonitoringStore
from overread.vault.pair_store import PairStore
from overread.vault.pulls import Pulls
from overread.vault.questions import Questions
from overread.vault.reviews import Reviews
from overread.vault.roles import ROLES, allows
from overread.vault.runs import Runs
from overread.vault.study_dates import StudyDates
from overread.vault.study_reports import StudyReports
from overread.vault.trial_queries import TrialQueries
from overread.vault.users import KEYS as KEYS
from overread.vault.users import Users, check_strength, enrol, keep_ring

DATABASE = "vault.db"
_FIRST = f".{DATABASE}-first"


class Vault:
    """An open vault, and the user who opened it."""

    def __init__(self, path: Path, slot: Unlocked, *, draft: bool = False) -> None:
        self.user = slot.name
        self.database = Encrypted(path, slot.data_key, draft=draft)
        self.log = AuditLog(self.database, slot)
        self.users = Users(self.database, self.log)
        self.cohorts = Cohorts(self.database, self.log)
        self.exclusions = Exclusions(self.database)
        self.questions = Questions(self.database)
        self.study_reports = StudyReports(self.database, self.log)
        self.study_dates = StudyDates(self.database)
        self.accessions = Accessions(self.database)
        self.enrichments = Enrichments(self.database, self.log)
        self.label_corrections = LabelCorrections(self.database, self.log)
        self.pulls = Pulls(self.database, self.log)
        self.runs = Runs(self.database, self.log)
        self.exchanges = Exchanges(self.database)
        self.pairs = PairStore(self.database, self.log)
        self.evidence = TrialQueries(self.database)
        self.reviews = Reviews(self.database, self.log)
        self.corrections = Corrections(self.database)
        self.monitoring = MonitoringStore(self.database)
        self.erasures = Erasures(self.database, self.log)
        try:
            self.database.migrate()
            self.erasures.finish()
        except BaseException:
            self.close()
            raise

    @property
    def roles(self) -> tuple[str, ...]:
        return self.log.roles()

    def may(self, action: str) -> bool:
        return allows(self.roles, action)

    def require(self, action: str) -> None:
        """Refuse now an action that the log would refuse only after long work."""
        self.log.require(action)

    def pseudonym(self, kind: str, identifier: str) -> str:
        """Return a pseudonym that is stable within this vault, and meaningless outside it."""
        message = canonical([kind, identifier]).encode()
        return hmac.digest(self._pseudonym_key, message, "sha256").hex()[:32]

    @cached_property
    def _pseudonym_key(self) -> bytes:
        [key] = self.database.rows("SELECT value FROM secrets WHERE name = 'pseudonyms'")
        return bytes(key["value"])

    def signing_key(self) -> EllipticCurvePrivateKey:
        return self.users.signing_key()

    def check(self) -> None:
        """Read everything, or raise `Damaged`."""
        self.database.check()

    def rotate(self) -> None:
        rotation.rotate(self.database, self.log)

    def close(self) -> None:
        self.database.close()


def holds_a_vault(home: Path) -> bool:
    """Say whether the folder holds a vault, or what is left of one.

    A `keys.json` beside a first draft does not count: an interrupted `init` or `restore` left it.
    """
    names = [DATABASE, f"{DATABASE}-wal"]
    if not (home / _FIRST).exists():
        names.append(KEYS)
    return any((home / name).exists() for name in names)


def ensure_absent(home: Path) -> None:
    if holds_a_vault(home):
        raise VaultError(
            f"{home} holds a vault already.",
            remedy="Use it, or set OVERREAD_HOME to another folder for a new one.",
        )


@contextmanager
def first_draft(home: Path) -> Iterator[Path]:
    """Yield an empty file that becomes the vault on success. The block writes `keys.json`."""
    ensure_absent(home)
    home.mkdir(mode=0o700, parents=True, exist_ok=True)

    def clear() -> None:
        for stale in (home / KEYS, *drafts_of(home / KEYS), *home.glob(f"{_FIRST}*")):
            stale.unlink(missing_ok=True)

    with Lock(home):
        ensure_absent(home)
        clear()
        try:
            (home / _FIRST).touch(0o600)
            yield home / _FIRST
        except BaseException:
            clear()
            raise
        put_in_place(home / _FIRST, home / DATABASE)


def create(home: Path, user: str, passphrase: str) -> tuple[Vault, str]:
    """Make a vault. Return it open, with its recovery key, which is stored nowhere."""
    checked_name(user, "user")
    check_strength(passphrase)
    data_key, recovery_key = secrets.token_bytes(32), new_recovery_key()
    ring, slot = KeyRing(secrets.token_hex(16)).with_slot(user, passphrase, data_key)
    ring, _ = ring.with_slot(RECOVERY, recovery_key, data_key)
    with first_draft(home) as draft, closing(Vault(draft, slot, draft=True)) as vault:
        with vault.database.transaction() as db:
            db.execute("INSERT INTO secrets VALUES ('pseudonyms', ?)", [secrets.token_bytes(32)])
            keep_ring(db, ring)
            fingerprint = enrol(db, slot, ROLES)
            vault.log.record("vault.create", vault=ring.vault)
            vault.log.record("user.add", name=user, roles=list(ROLES), fingerprint=fingerprint)
        vault.users.publish()
        vault.database.settle()
    return Vault(home / DATABASE, slot), recovery_key


def key_ring(home: Path) -> KeyRing:
    match [name for name in (KEYS, DATABASE) if not (home / name).is_file()]:
        case []:
            return read_ring(home / KEYS)
        case [missing] if not (home / _FIRST).exists():
            raise VaultError(f"{home} has lost its {missing}.", remedy="Restore it from a backup.")
    raise VaultError(
        f"There is no vault in {home}.",
        remedy="Run `overread init`, or set OVERREAD_HOME to the site folder.",
    )


def unlock(home: Path, user: str | None, passphrase: str) -> Vault:
    vault = _open_vault(home, key_ring(home).user(user), passphrase)
    vault.log.record("vault.unlock")
    return vault


def recover(home: Path, user: str | None, recovery_key: str, passphrase: str) -> Vault:
    """Give a user a new passphrase, and with it a new signing key."""
    check_strength(passphrase)
    name = key_ring(home).user(user)
    with closing(_open_vault(home, RECOVERY, recovery_key)) as vault:
        return Vault(home / DATABASE, vault.users.reset(name, passphrase))


def _open_vault(home: Path, name: str, secret: str) -> Vault:
    """Open the vault with the key slot of this name that it holds. A crash can leave two."""
    failure: VaultError = wrong_secret(name)
    with share(home):
        for slot in key_ring(home).unlock(name, secret):
            try:
                vault = Vault(home / DATABASE, slot)
            except Damaged as error:
                failure = error
                continue
            rotation.discard_draft(home / DATABASE)
            if vault.users.publish():
                vault.log.note("keys.repair")
            if vault.users.ring().holds(slot):
                return vault
            vault.log.note("access.refuse", wanted="vault.unlock")
            vault.close()
    raise failure
