"""Every request and its raw reply: the evidence."""

import json
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from overread.core.cohort import PERTURBATION_VERSIONS, ImageRef, Perturbation
from overread.core.hashing import digest
from overread.core.messages import STORED_TAGS, Reply, Request
from overread.vault.database import Encrypted


class Exchange(NamedTuple):
    id: int
    reply: Reply


class Exchanges:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def find(self, model: str, request: Request) -> Exchange | None:
        """This model's reply to an equal request, in any run. An error is never used again."""
        key = key_of(model, request)
        return self.with_keys([key]).get(key)

    def with_keys(self, keys: Collection[str]) -> dict[str, Exchange]:
        """What `find` would give for each of many requests that has a reply."""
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
                whole = {**_fields(request), "kind": STORED_TAGS[type(request.want)]}
                cursor = db.conn.execute(
                    "INSERT INTO exchanges VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                    [
                        *(keys[request], model, run),
                        (request.image and request.image.digest) or None,  # a drawing has none
                        _ENCODER.encode(whole),
                        *(reply.text, json.dumps(reply.scores), reply.finish),
                        seconds / len(replies),
                    ],
                )
                stored[request] = Exchange(cursor.lastrowid or 0, reply)
        return stored

    def pace(self, model: str) -> tuple[int, float]:
        """The requests that this model has answered, and the seconds that they took."""
        [row] = self._store.rows(
            "SELECT count(*) AS requests, total(seconds) AS seconds FROM exchanges "
            "WHERE model = ? AND finish != 'error'",
            model,
        )
        return row["requests"], row["seconds"]


def key_of(model: str, request: Request) -> str:
    """Return the key of a model's reply to a request. An edit's first version adds nothing."""
    edit = request.image and request.image.edit
    version = (
        [PERTURBATION_VERSIONS[edit.kind]] if edit and PERTURBATION_VERSIONS[edit.kind] > 1 else []
    )
    return digest([model, STORED_TAGS[type(request.want)], request, *version])


def reply_of(row: Mapping[str, Any]) -> Reply:
    return Reply(row["text"], tuple(json.loads(row["scores"])), row["finish"])


def view_of(request: Mapping[str, Any]) -> ImageRef | None:
    """The image of a request as it was stored."""
    if (image := request["image"]) is None:
        return None
    return ImageRef(image["digest"], Perturbation(**edit) if (edit := image["edit"]) else None)


def _fields(record: Any) -> dict[str, Any]:
    """As `asdict` would give them, without its copies."""
    return {name: getattr(record, name) for name in record.__dataclass_fields__}


_ENCODER = json.JSONEncoder(default=_fields)
