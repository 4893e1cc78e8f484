"""From a figure to the stored trials and exchanges behind it. Nothing here writes."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from overread.core.messages import Reply
from overread.core.observation import Observation
from overread.vault.database import Encrypted
from overread.vault.exchanges import reply_of
from overread.vault.runs import unpacked


class StoredExchange(NamedTuple):
    """An exchange. `request` is as `Exchanges.add` wrote it."""

    request: dict[str, Any]
    reply: Reply


class Answered(NamedTuple):
    """A reply, with the key of its request and the role of the model that gave it."""

    key: str
    role: str
    reply: Reply


class StoredSubject(NamedTuple):
    """What a trial asked about. A case that has no question has no `label`."""

    image: str
    groups: dict[str, str]
    label: str


class TrialQueries:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def measured(
        self, run: str, probe: str, measure: str
    ) -> Iterator[tuple[list[int], Observation]]:
        """One measure's observations, with their trials' exchanges. No others are unpacked."""
        for row in self._store.rows(
            "SELECT exchanges, seen.value FROM trials CROSS JOIN json_each(observations) AS seen "
            "WHERE run = ? AND probe = ? AND seen.value ->> 0 = ? ORDER BY number",
            *(run, probe, measure),
        ):
            yield json.loads(row["exchanges"]), unpacked(*json.loads(row["value"]))

    def exchanges(self, ids: Iterable[int]) -> list[StoredExchange]:
        """In the order given, each once, without any that have been erased."""
        rows = self._store.rows(
            "SELECT request, text, scores, finish FROM json_each(?) AS asked "
            "JOIN exchanges ON exchanges.id = asked.value ORDER BY asked.key",
            json.dumps(list(dict.fromkeys(ids))),
        )
        return [StoredExchange(json.loads(row["request"]), reply_of(row)) for row in rows]

    def replies(self, ids: Iterable[int]) -> dict[int, Answered]:
        """The replies of these exchanges, failed ones too, without any that have been erased."""
        rows = self._store.rows(
            "SELECT exchanges.id, exchanges.key, request ->> '$.role' AS role, text, scores, "
            "finish FROM json_each(?) AS asked JOIN exchanges ON exchanges.id = asked.value",
            json.dumps(sorted(set(ids))),
        )
        return {row["id"]: Answered(row["key"], row["role"], reply_of(row)) for row in rows}

    def mentioning(self, ids: Iterable[int], text: str) -> set[int]:
        """Those of the exchanges whose prompt or reply has the text, in any case."""
        rows = self._store.rows(
            "SELECT exchanges.id, text, (SELECT group_concat(turn.value ->> 'text', char(10)) "
            " FROM json_each(request, '$.turns') AS turn) AS prompt "
            "FROM json_each(?) AS asked JOIN exchanges ON exchanges.id = asked.value",
            json.dumps(sorted(set(ids))),
        )
        sought = text.casefold()  # SQLite folds only ASCII
        return {row["id"] for row in rows if sought in f"{row['prompt']}\n{row['text']}".casefold()}

    def subject(self, run: str, subject: str) -> StoredSubject | None:
        """An item or a case as the run had it, unless it has been erased."""
        item = self._store.row("SELECT * FROM items WHERE id = ?", subject)
        case = self._store.row(
            "SELECT record FROM cases WHERE id = ?2 OR member = ?3 "
            "ORDER BY EXISTS (SELECT 1 FROM run_subjects WHERE run = ?1 AND subject = id) DESC",
            *(run, subject, item and item["member"]),
        )
        if case is None:
            return None
        record, label = json.loads(case["record"]), ""
        if item:
            texts = zip(json.loads(item["options"]), json.loads(item["texts"]), strict=False)
            label = dict(texts).get(item["gold"], item["gold"])
        return StoredSubject(record["image"]["digest"], record["groups"], label)
