"""Every request and its raw reply: the evidence."""

import json
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any, NamedTuple

from overread.core.exchange import Reply, Request
from overread.core.hashing import digest
from overread.vault.database import Encrypted


class Exchange(NamedTuple):
    id: int
    reply: Reply


class Exchanges:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def find(self, model: str, request: Request) -> Exchange | None:
        """This model's reply to an equal request, in any run. An error is never used again."""
        row = self._store.row(
            "SELECT id, text, scores, finish FROM exchanges WHERE key = ? AND finish != 'error'",
            _key(model, request),
        )
        return Exchange(row["id"], _reply(row)) if row else None

    def add(
        self, run: str, model: str, replies: Mapping[Request, Reply], seconds: float
    ) -> dict[Request, Exchange]:
        """Store replies that were computed together. Each is given an equal share of the time."""
        stored = {}
        with self._store.transaction() as db:
            for request, reply in replies.items():
                cursor = db.execute(
                    "INSERT INTO exchanges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [
                        *(_key(model, request), model, run),
                        (request.image and request.image.digest) or None,  # a drawing has none
                        json.dumps({**asdict(request), "kind": type(request.want).__name__}),
                        *(reply.text, json.dumps(reply.scores), reply.finish),
                        seconds / len(replies),
                    ],
                )
                stored[request] = Exchange(cursor.lastrowid or 0, reply)
        return stored

    def get(self, exchange: int) -> tuple[dict[str, Any], Reply]:
        """The request as it was stored, and its reply."""
        [row] = self._store.rows("SELECT * FROM exchanges WHERE id = ?", exchange)
        return json.loads(row["request"]), _reply(row)


def _key(model: str, request: Request) -> str:
    return digest([model, type(request.want).__name__, request])


def _reply(row: Mapping[str, Any]) -> Reply:
    return Reply(row["text"], tuple(json.loads(row["scores"])), row["finish"])
