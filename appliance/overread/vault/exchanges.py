"""Stores every request with its raw reply. These exchanges are an audit's evidence."""

import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from overread.core.messages import Reply, Request
from overread.core.stored_requests import key_of, request_as_json
from overread.vault.database import Encrypted


class Exchange(NamedTuple):
    id: int
    reply: Reply


class Exchanges:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def find(self, model: str, request: Request) -> Exchange | None:
        """Return this model's reply to an equal request, from any run. Errors are never reused."""
        key = key_of(model, request)
        return self.with_keys([key]).get(key)

    def with_keys(self, keys: Collection[str]) -> dict[str, Exchange]:
        """Return the stored reply for each of these keys that has one, as `find` would."""
        if not keys:
            return {}
        rows = self._store.rows(
            "SELECT key, id, text, scores, finish FROM exchanges "
            "WHERE key IN (SELECT value FROM json_each(?)) AND finish != 'error'",
            json.dumps(list(keys)),
        )
        return {row["key"]: Exchange(row["id"], reply_of(row)) for row in rows}

    def failures(self, run: str) -> dict[str, Exchange]:
        """Return, by key, the failed requests that the run's trials ended with."""
        rows = self._store.rows(
            "SELECT key, id, text, scores, finish FROM exchanges WHERE finish = 'error' "
            "AND id IN (SELECT value FROM trials, json_each(trials.exchanges) "
            "WHERE trials.run = ?)",
            run,
        )
        return {row["key"]: Exchange(row["id"], reply_of(row)) for row in rows}

    def add(
        self,
        run: str,
        model: str,
        replies: Mapping[Request, Reply],
        seconds: float,
        keys: Mapping[Request, str],
    ) -> dict[Request, Exchange]:
        """Store replies that were computed together. Each is given an equal share of the time."""
        stored = {}
        with self._store.transaction() as db:
            for request, reply in replies.items():
                # A drawing has no digest.
                shown = list(dict.fromkeys(each.digest for each in request.images if each.digest))
                cursor = db.conn.execute(
                    "INSERT INTO exchanges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [
                        *(keys[request], model, run),
                        shown[0] if shown else None,
                        request_as_json(request),
                        *(reply.text, json.dumps(reply.scores), reply.finish),
                        seconds / len(replies),
                    ],
                )
                db.conn.executemany(
                    "INSERT INTO further_images VALUES (?, ?)",
                    [(cursor.lastrowid, digest) for digest in shown[1:]],
                )
                stored[request] = Exchange(
                    cursor.lastrowid or 0, replace(reply, exchange=cursor.lastrowid)
                )
        return stored

    def pace(self, model: str) -> tuple[int, float]:
        """Return how many requests this model has answered, and the seconds that they took."""
        [row] = self._store.rows(
            "SELECT count(*) AS requests, total(seconds) AS seconds FROM exchanges "
            "WHERE model = ? AND finish != 'error'",
            model,
        )
        return row["requests"], row["seconds"]


def reply_of(row: Mapping[str, Any]) -> Reply:
    return Reply(row["text"], tuple(json.loads(row["scores"])), row["finish"], row["id"])
