"""This module keeps accession numbers, so that a case can be traced back to its study.

Nothing here logs or checks a role. Whoever shows a number does both.
"""

import json
from collections.abc import Iterable

from overread.core.instance import Identity
from overread.vault.database import Encrypted


class Accessions:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def keep(self, numbers: Iterable[tuple[str, str]]) -> None:
        """Store each number, which comes after its pseudonym."""
        with self._store.transaction() as db:
            db.conn.executemany("INSERT OR IGNORE INTO accession_numbers VALUES (?, ?)", numbers)

    def count(self) -> int:
        [row] = self._store.rows("SELECT count(*) AS kept FROM accession_numbers")
        return int(row["kept"])

    def forget(self) -> None:
        """Delete every number. Their pseudonyms stay, so reports and sheets still match."""
        with self._store.transaction() as db:
            db.execute("DELETE FROM accession_numbers")

    def number(self, key: str) -> str | None:
        """Return the number with this pseudonym, or None if it was not kept."""
        row = self._store.row("SELECT number FROM accession_numbers WHERE key = ?", key)
        return row["number"] if row else None

    def of_image(self, identity: Identity) -> str | None:
        """Return the accession number of an image's study, or None if it was not kept."""
        row = self._store.row(
            "SELECT number FROM accession_numbers WHERE key IN (SELECT value FROM json_each(?))",
            json.dumps(identity.keys),
        )
        return row["number"] if row else None
