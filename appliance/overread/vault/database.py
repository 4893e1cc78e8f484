"""This module opens SQLCipher connections and runs transactions on them."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import sqlcipher3
from sqlite_utils import Database

from overread.core.disk import free_bytes
from overread.core.errors import VaultError
from overread.core.files import Lock
from overread.vault import reserve
from overread.vault.errors import Damaged, InUse, as_vault_errors, disk_full
from overread.vault.keys import made_by_newer
from overread.vault.schema import migrations, versions

PAGE = 4096
"""The bytes in a page of the file."""

PATIENCE = 60.0
"""Seconds to wait for another command's write, or for its change of the data key."""

PATIENCE_ALONE = 5.0
"""Seconds to wait for the other commands to close the vault."""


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
        with as_vault_errors(self.path):
            db = self._db()
            if not self.pragma("page_count"):
                db.execute(f"PRAGMA {_SHRINKABLE}")
            if {migration.name for migration in migrations.applied(db)} - versions():
                raise made_by_newer()
            db.enable_wal()
            if migrations.pending(db):
                migrations.apply(db)

    def rows(self, sql: str, *values: object) -> Iterator[dict[str, Any]]:
        with as_vault_errors(self.path):
            for row in self._db().query(sql, values):
                if any(map(_ends_in_zeros, row.values())):
                    self._check_pages()
                yield row

    def row(self, sql: str, *values: object) -> dict[str, Any] | None:
        found = list(self.rows(sql, *values))
        return found[0] if found else None

    @contextmanager
    def transaction(self) -> Iterator[Database]:
        """Open a transaction. It takes the write lock at once, so what it reads stays true."""
        with as_vault_errors(self.path):
            db = self._db()
            if db.conn.in_transaction:
                yield db
                return
            db.execute("BEGIN IMMEDIATE")
            try:
                yield db
                self._commit(db)
            finally:
                db.rollback()
                for step in self._threads.__dict__.pop("waiting", ()):
                    step()

    def _commit(self, db: Database) -> None:
        """Commit, unless the disk could not take the new pages both in the log and in the file.

        A write-ahead log that cannot be moved into the file would stop every later command.
        """
        home, size = self.path.parent, self.pragma("page_count") * PAGE
        growth = max(size - self.path.stat().st_size, 0)
        if free_bytes(home) < 2 * growth:
            raise disk_full(home)
        db.commit()
        if self._shares:
            reserve.keep(self.path, growth)

    def pragma(self, name: str) -> int:
        """Return a number that SQLite keeps about the file."""
        with as_vault_errors(self.path):
            return int(self._db().execute(f"PRAGMA {name}").fetchone()[0])

    def used_bytes(self) -> int:
        """Return the size of the pages in use, which is the most that a copy takes."""
        used = self.pragma("page_count") - self.pragma("freelist_count")
        return (used + used // 500) * PAGE  # a copy also has a map of its pages

    def can_shrink(self) -> bool:
        """Say whether the file can. One from the first release cannot, until it is copied."""
        return bool(self.pragma("auto_vacuum"))

    def shrink(self) -> None:
        """Empty the write-ahead log, and give the disk the free pages in steps that it can take."""
        while True:
            with as_vault_errors(self.path):
                self._db().execute("PRAGMA wal_checkpoint").fetchall()
            if not (self.can_shrink() and self.pragma("freelist_count")):
                return
            pages = min(max(free_bytes(self.path.parent) // PAGE // 8, 16), 4096)
            with self.transaction() as db:
                db.execute(f"PRAGMA incremental_vacuum({pages})").fetchall()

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
        self.check_long_rows()
        with as_vault_errors(path), closing(self._connect().conn) as source:
            source.execute("ATTACH ? AS copy KEY ?", [bytes(path), f"x'{data_key.hex()}'"])
            source.execute("PRAGMA copy.journal_mode=OFF")  # a failed draft is thrown away
            source.execute(f"PRAGMA copy.{_SHRINKABLE}")
            source.execute("BEGIN")
            source.execute("SELECT sqlcipher_export('copy')")
            source.commit()
        return Encrypted(path, data_key, draft=True)

    def _check_pages(self) -> None:
        if not self._pages_are_sound:
            if self._db().execute("PRAGMA cipher_integrity_check").fetchall():
                raise Damaged
            self._pages_are_sound = True

    def check_long_rows(self, table: str | None = None) -> None:
        """Raise `Damaged` if the disk has zeroed the last page of a long row, in any table or one.

        In a file that can shrink, SQLCipher reads a page of zeros without checking its HMAC. Any
        other such page breaks the file's structure, and is found by that.
        """
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name = coalesce(?, name)"
        for owner in [each["name"] for each in self.rows(query, table)]:
            columns = self.rows("SELECT name FROM pragma_table_info(?)", owner)
            zeroed = " OR ".join(
                f'substr(CAST("{each["name"]}" AS BLOB), -{_TAIL}) = zeroblob({_TAIL})'
                for each in columns
            )
            if self.row(f"SELECT 1 FROM {owner} WHERE {zeroed} LIMIT 1"):
                self._check_pages()

    def check(self) -> None:
        """Read every page in use, and every index and reference, or raise `Damaged`."""
        if self._shares:  # a draft was copied from a file that was checked, or has its hash
            self.check_long_rows()
        with as_vault_errors(self.path):
            run = self._db().execute
            whole = run("PRAGMA integrity_check").fetchall() == [("ok",)]
            if not whole or run("PRAGMA foreign_key_check").fetchall():
                raise Damaged

    @contextmanager
    def alone(self, *, at_once: bool = False) -> Iterator[None]:
        """Keep every other command out of the vault, or refuse if one has it open."""
        if not self._shares:
            yield
            return
        self.close()
        try:
            lock = Lock(self.path.parent, wait=0 if at_once else PATIENCE_ALONE)
        except BlockingIOError:
            raise InUse from None
        with lock:
            self._shares = False
            try:
                yield
            finally:
                self.close()
                self._shares = True

    def settle(self) -> None:
        """Move the write-ahead log into the file and close it, so that the file stands alone."""
        with as_vault_errors(self.path):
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


_TAIL = 32
"""So many zeros at the end of a value may be a zeroed page, which holds far more of its row."""

_SHRINKABLE = "auto_vacuum=INCREMENTAL"
# Temporary tables and statement journals stay in memory, since their files would not be encrypted.
_SETTINGS = ("foreign_keys=ON", "temp_store=MEMORY", "synchronous=FULL", "secure_delete=ON")


def _ends_in_zeros(value: object) -> bool:
    """SQLCipher gives zeros, and no error, if the last page of a long row is damaged."""
    if isinstance(value, bytes):
        return value.endswith(bytes(_TAIL))
    return isinstance(value, str) and value.endswith("\0")


def share(home: Path) -> Lock:
    try:
        return Lock(home, shared=True, wait=PATIENCE)
    except BlockingIOError:
        raise VaultError(
            "Another command is replacing the vault's key.", remedy="Retry when it has ended."
        ) from None
