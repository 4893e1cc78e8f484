"""This module stores the slices of CT and MR volumes.

A volume has a row in `images`, under its own digest, so its slices go when that row is erased.
"""

import io
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread.vault.database import Encrypted


class Volumes:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def add(self, digest: str, png: bytes, slices: Iterable[NDArray[Any]]) -> None:
        """Store a volume's slices in order. `png` stands for it where one picture must."""
        with self._store.transaction() as db:
            db.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", [digest, png])
            for position, values in enumerate(slices):
                np.savez_compressed(packed := io.BytesIO(), values=values)
                db.execute(
                    "INSERT OR IGNORE INTO slices VALUES (?, ?, ?)",
                    [digest, position, packed.getvalue()],
                )

    def values(self, digest: str, position: int) -> NDArray[Any] | None:
        query = "SELECT data FROM slices WHERE volume = ? AND position = ?"
        row = self._store.row(query, digest, position)
        return np.load(io.BytesIO(row["data"]))["values"] if row else None
