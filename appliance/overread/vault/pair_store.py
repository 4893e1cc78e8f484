"""This module stores mined pairs, and the embeddings that they were mined from."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread.core.cohort import Cohort
from overread.core.errors import VaultError
from overread.core.pair import Pair, PairReview
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted


class _PairRow(NamedTuple):
    id: int
    first: str
    second: str
    easy: int
    medical: float | None
    general: float | None
    review: PairReview
    encoder: str


_COLUMNS = ", ".join(_PairRow._fields)


class PairStore:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def embedding(self, encoder: str, image: str) -> NDArray[np.float32] | None:
        row = self._store.row(
            "SELECT vector FROM embeddings WHERE image = ? AND encoder = ?", image, encoder
        )
        return np.frombuffer(row["vector"], "<f4") if row else None

    def encoders(self) -> list[str]:
        """Return the identities of the encoders that have an embedding stored."""
        rows = self._store.rows("SELECT DISTINCT encoder FROM embeddings ORDER BY encoder")
        return [row["encoder"] for row in rows]

    def add_embeddings(self, encoder: str, vectors: Mapping[str, Sequence[float]]) -> None:
        with self._store.transaction() as db:
            db.conn.executemany(
                "INSERT OR REPLACE INTO embeddings VALUES (?, ?, ?)",
                ((encoder, image, np.array(v, "<f4").tobytes()) for image, v in vectors.items()),
            )

    def add(self, cohort: str, miner: str, encoder: str, pairs: Sequence[Pair]) -> None:
        """Store mined pairs. A pair that was mined before, for any model, keeps its review."""
        with self._log.change("pairs.mine", cohort=cohort, miner=miner, pairs=len(pairs)) as db:
            db.conn.executemany(
                "INSERT OR IGNORE INTO pairs VALUES (NULL, ?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, "
                "coalesce((SELECT review FROM pairs WHERE first = ?5 AND second = ?6), "
                "'unreviewed'))",
                (
                    (cohort, miner, encoder, p.easy, p.first.id, p.second.id, p.medical, p.general)
                    for p in pairs
                ),
            )

    def among(self, cohort: Cohort, miner: str | None = None) -> list[Pair]:
        """Return the pairs with both questions in the cohort, from one miner or from all."""
        rows = self._store.rows(
            f"SELECT {_COLUMNS} FROM pairs WHERE cohort = ? AND miner = coalesce(?, miner) "
            "ORDER BY id",
            cohort.name,
            miner,
        )
        return list(_pairs((_PairRow(**row) for row in rows), cohort))

    def of_run(self, run: str, cohort: Cohort) -> list[Pair]:
        rows = self._store.rows(
            f"SELECT {_COLUMNS} FROM pairs JOIN run_pairs ON pair = id WHERE run = ? ORDER BY id",
            run,
        )
        return list(_pairs((_PairRow(**row) for row in rows), cohort))

    def review(self, numbers: Collection[int], review: PairReview) -> None:
        with self._log.change("pairs.review", pairs=sorted(numbers), review=review) as db:
            for number in numbers:
                changed = db.execute(
                    "UPDATE pairs SET review = ? WHERE (first, second) = "
                    "(SELECT first, second FROM pairs WHERE id = ?)",
                    [review, number],
                )
                if not changed.rowcount:
                    raise no_such_pair(number)


def no_such_pair(number: int) -> VaultError:
    return VaultError(f"There is no pair {number}.", remedy="`overread pairs list` lists them.")


def _pairs(rows: Iterable[_PairRow], cohort: Cohort) -> Iterator[Pair]:
    items = {item.id: item for item in cohort.items}
    seen = set()
    for row in rows:
        key = row.easy, row.first, row.second
        if key not in seen and row.first in items and row.second in items:
            seen.add(key)
            yield Pair(
                items[row.first],
                items[row.second],
                easy=bool(row.easy),
                medical=row.medical,
                general=row.general,
                id=row.id,
                review=row.review,
                encoder=row.encoder,
            )
