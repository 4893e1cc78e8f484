"""This module stores CT and MR volumes, as lists of their slices' values.

A volume has a row in `images`, under its own digest, so its slices go when that row is erased.
"""

from collections.abc import Iterable
from typing import Any

from numpy.typing import NDArray

from overread.core.slices import PackedValues, SliceValues
from overread.vault.database import Encrypted


class Volumes:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def add(self, digest: str, png: bytes, slices: Iterable[NDArray[Any]]) -> None:
        """Store a volume's slices in order. `png` stands for it where one picture must."""
        with self._store.transaction():
            self.compose(digest, png, [self.keep(SliceValues(each).packed()) for each in slices])

    def keep(self, packed: PackedValues) -> str:
        """Store one slice's values, and return their digest."""
        with self._store.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO slice_values VALUES (?, ?)", [packed.digest, packed.data]
            )
        return packed.digest

    def compose(self, digest: str, png: bytes, contents: Iterable[str]) -> None:
        """Store a volume of values that are stored already, which are given by their digests."""
        with self._store.transaction() as db:
            db.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", [digest, png])
            db.conn.executemany(
                "INSERT OR IGNORE INTO slices VALUES (?, ?, ?)",
                ((digest, position, content) for position, content in enumerate(contents)),
            )

    def slice(self, digest: str, position: int) -> SliceValues | None:
        row = self._store.row(
            "SELECT data FROM slices JOIN slice_values ON digest = content "
            "WHERE volume = ? AND position = ?",
            *(digest, position),
        )
        return SliceValues.unpacked(row["data"]) if row else None

    def values(self, digest: str, position: int) -> NDArray[Any] | None:
        found = self.slice(digest, position)
        return found.values if found else None
