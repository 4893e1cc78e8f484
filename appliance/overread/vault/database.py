"""This module opens SQLCipher connections and runs transactions on them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlcipher3
from sqlite_utils import Database

from overread.core.errors import VaultError
from overread.core.files import Lock
from overread.vault.keys import made_by_newer
from overread.vault.schema import ERASED_FROM, migrations

PATIENCE = 60.0
"""Seconds to wait for another command's write, or for its change of the data key."""

PATIENCE_ALONE = 5.0
"""Seconds to wait for the other commands to close the vault."""


class Damaged(VaultError):
    """A page does not decrypt: the file has changed, or the key is not its key."""

    def __init__(self) -> None:
        super().__init__(
            "The vault is damaged, or does not belong with its keys.json.",
            remedy="Keep the site folder as it is, and bring a backup into a new one with "
            "`overread vault restore`.",
        )


class Encrypted:
    """An encrypted database file. Each thread gets a connection of its own.

    While it is open it shares a lock on its folder, so that nobody replaces the file under it. A
    `draft` is known to one command only, and takes no lock.
    """

    def __init__(self, path: Path, data_key: bytes, *, draft: bool = False) -> None:
        self.path = path
        self.data_key = data_key
        self._shares = not draft
        self._pages_are_sound = False
        self._lock: Lock | None = None
        self._threads = threading.local()

    def migrate(self) -> None:
        with _as_vault_errors():
            db = self._db()
            known = {migration.name for migration in migrations.pending(Database(memory=True))}
            if {migration.name for migration in migrations.applied(db)} - known:
                raise made_by_newer()
            db.enable_wal()
            if migrations.pending(db):
                migrations.apply(db)

    def rows(self, sql: str, *values: object) -> Iterator[dict[str, Any]]:
        with _as_vault_errors():
            for row in self._db().query(sql, values):
                # SQLCipher gives zeros, and no error, if a long row's last page is damaged.
                if any(isinstance(value, str) and value[-1:] == "\0" for value in row.values()):
                    self._check_pages()
                yield row

    def row(self, sql: str, *values: object) -> dict[str, Any] | None:
        found = list(self.rows(sql, *values))
        return found[0] if found else None

    @contextmanager
    def transaction(self) -> Iterator[Database]:
        """Open a transaction. It takes the write lock at once, so what it reads stays true."""
        with _as_vault_errors():
            db = self._db()
            if db.conn.in_transaction:
                yield db
                return
            db.execute("BEGIN IMMEDIATE")
            try:
                yield db
                db.commit()
            finally:
                db.rollback()
                for step in self._threads.__dict__.pop("waiting", ()):
                    step()

    @contextmanager
    def rehearsal(self) -> Iterator[None]:
        """Open a transaction that is always rolled back, for a dry run."""
        with self.transaction() as db:
            yield
            db.rollback()

    def afterwards(self, step: Callable[[], None]) -> None:
        """Run `step` once the current transaction is over, so that it outlasts a rollback."""
        with self.transaction():
            self._threads.__dict__.setdefault("waiting", []).append(step)

    def copy(self, path: Path, data_key: bytes) -> "Encrypted":
        """Return a draft copy with the rows of one moment, and no trace of deleted rows."""
        path.touch(0o600, exist_ok=False)
        with _as_vault_errors(), closing(self._connect().conn) as source:
            source.execute("ATTACH ? AS copy KEY ?", [bytes(path), f"x'{data_key.hex()}'"])
            source.execute("PRAGMA copy.journal_mode=OFF")  # a failed draft is thrown away
            source.execute("BEGIN")
            source.execute("SELECT sqlcipher_export('copy')")
            source.commit()
        return Encrypted(path, data_key, draft=True)

    def _check_pages(self) -> None:
        if not self._pages_are_sound:
            if self._db().execute("PRAGMA cipher_integrity_check").fetchall():
                raise Damaged
            self._pages_are_sound = True

    def check(self) -> None:
        """Read every page in use, and every index and reference, or raise `Damaged`."""
        with _as_vault_errors():
            run = self._db().execute
            whole = run("PRAGMA integrity_check").fetchall() == [("ok",)]
            if not whole or run("PRAGMA foreign_key_check").fetchall():
                raise Damaged

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Keep every other command out of the vault, or refuse if one has it open."""
        if not self._shares:
            yield
            return
        self.close()
        try:
            lock = Lock(self.path.parent, wait=PATIENCE_ALONE)
        except BlockingIOError:
            raise VaultError(
                "Another command has the vault open, and this one needs it to itself.",
                remedy="Let audits and ingests end, close `listen` and the terminal UI, and retry.",
            ) from None
        with lock:
            self._shares = False
            try:
                yield
            finally:
                self.close()
                self._shares = True

    def settle(self) -> None:
        """Move the write-ahead log into the file and close it, so that the file stands alone."""
        with _as_vault_errors():
            self._db().execute("PRAGMA wal_checkpoint(TRUNCATE)")
        self.close()
        if self.path.with_name(f"{self.path.name}-wal").exists():
            raise VaultError("Another program has the vault open.", remedy="Close it, and retry.")

    def close(self) -> None:
        """Close this thread's connection. The lock is released with the last connection."""
        if db := self._threads.__dict__.pop("db", None):
            db.close()
        self._lock = self._threads.lock = None

    def _db(self) -> Database:
        if not hasattr(self._threads, "db"):
            if self._shares:
                self._threads.lock = self._lock = self._lock or share(self.path.parent)
            self._threads.db = self._connect()
        db: Database = self._threads.db
        return db

    def _connect(self) -> Database:
        connection = sqlcipher3.connect(self.path, timeout=PATIENCE)
        try:
            connection.execute("PRAGMA cipher_log_level=NONE")
            connection.execute(f"PRAGMA key=\"x'{self.data_key.hex()}'\"")  # cannot be a parameter
            # Plain SQLite ignores the key, and would write in the clear.
            if not connection.execute("PRAGMA cipher_version").fetchone():
                raise VaultError(
                    "This sqlcipher3 was built without encryption.",
                    remedy="Install sqlcipher3 again, from its published wheel.",
                )
            for setting in _SETTINGS:
                connection.execute(f"PRAGMA {setting}")
        except BaseException:
            connection.close()
            raise
        return Database(connection, execute_plugins=False, strict=True)


_SETTINGS = ("foreign_keys=ON", "temp_store=MEMORY", "synchronous=FULL", "secure_delete=ON")


def share(home: Path) -> Lock:
    try:
        return Lock(home, shared=True, wait=PATIENCE)
    except BlockingIOError:
        raise VaultError(
            "Another command is replacing the vault's key.", remedy="Retry when it has ended."
        ) from None


@contextmanager
def _as_vault_errors() -> Iterator[None]:
    try:
        yield
    except sqlcipher3.OperationalError as error:
        if str(error) == "database disk image is malformed":  # as a copy reports it
            raise Damaged from error
        raise VaultError(
            f"The vault could not be used: {error}. What was stored is safe.",
            remedy="Check that the disk has room and that no other command is stuck, then retry.",
        ) from error
    except sqlcipher3.DatabaseError as error:
        if str(error) == ERASED_FROM:
            raise erased_from("That run") from None
        if type(error) is not sqlcipher3.DatabaseError:
            raise  # a broken constraint is our bug, not a damaged file
        raise Damaged from error


def erased_from(run: str) -> VaultError:
    return VaultError(
        f"{run} covered images that have since been erased, so it cannot be taken further.",
        remedy="Start a new run. It reuses every stored reply that still applies.",
    )
