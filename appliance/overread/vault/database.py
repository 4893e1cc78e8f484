"""SQLCipher connections and transactions."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlcipher3
from sqlite_utils import Database

from overread.core.errors import VaultError
from overread.vault.keys import made_by_newer
from overread.vault.schema import migrations


class Encrypted:
    """One database file. Each thread gets a connection of its own."""

    def __init__(self, path: Path, data_key: bytes) -> None:
        self._path = path
        self._data_key = data_key
        self._threads = threading.local()

    def migrate(self) -> None:
        with _translated():
            db = self._db()
            known = {migration.name for migration in migrations.pending(Database(memory=True))}
            if {migration.name for migration in migrations.applied(db)} - known:
                raise made_by_newer()
            if migrations.pending(db):
                db.enable_wal()
                migrations.apply(db)

    def rows(self, sql: str, *values: object) -> Iterator[dict[str, Any]]:
        with _translated():
            yield from self._db().query(sql, values)

    def row(self, sql: str, *values: object) -> dict[str, Any] | None:
        found = list(self.rows(sql, *values))
        return found[0] if found else None

    @contextmanager
    def transaction(self) -> Iterator[Database]:
        """All or nothing. It takes the write lock at once, so what it reads stays true."""
        with _translated():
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

    def close(self) -> None:
        """Close this thread's connection."""
        if db := self._threads.__dict__.pop("db", None):
            db.close()

    def _db(self) -> Database:
        if not hasattr(self._threads, "db"):
            self._threads.db = self._connect()
        db: Database = self._threads.db
        return db

    def _connect(self) -> Database:
        connection = sqlcipher3.connect(self._path, timeout=60)
        connection.execute("PRAGMA cipher_log_level=NONE")
        connection.execute(f"PRAGMA key=\"x'{self._data_key.hex()}'\"")  # cannot be a parameter
        # Plain SQLite ignores the key, and would write in the clear.
        if not connection.execute("PRAGMA cipher_version").fetchone():
            raise VaultError(
                "This sqlcipher3 was built without encryption.",
                remedy="Install sqlcipher3 again, from its published wheel.",
            )
        for setting in ("foreign_keys=ON", "temp_store=MEMORY", "synchronous=FULL"):
            connection.execute(f"PRAGMA {setting}")
        return Database(connection, execute_plugins=False, strict=True)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except sqlcipher3.OperationalError as error:
        raise VaultError(
            f"The vault could not be used: {error}.",
            remedy="Check that the disk has room and that no other command is stuck, then retry.",
        ) from error
    except sqlcipher3.DatabaseError as error:
        if type(error) is not sqlcipher3.DatabaseError:
            raise  # a broken constraint is our bug, not a damaged file
        raise VaultError(
            "The vault is damaged, or does not belong with its keys.json.",
            remedy="Restore vault.db and keys.json together from a backup.",
        ) from error
