"""Read-only queries that lead from a figure to the stored trials and exchanges behind it."""

import json
from collections.abc import Iterable, Iterator

from overread.core.cohort import Case
from overread.core.messages import Reply
from overread.core.observation import Observation
from overread.core.stored_requests import parse_request
from overread.core.trial import RulingLink, StoredExchange, StoredSubject
from overread.vault.cohort_rows import parse_case, parse_origin
from overread.vault.database import Encrypted
from overread.vault.exchanges import reply_of
from overread.vault.ruling_links import ruling_links
from overread.vault.runs import unpacked


class TrialQueries:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def measured(
        self, run: str, probe: str, measure: str
    ) -> Iterator[tuple[int, list[int], Observation]]:
        """Yield one measure's observations, each with its trial's number and exchanges."""
        for row in self._store.rows(
            "SELECT number, exchanges, seen.value FROM trials "
            "CROSS JOIN json_each(observations) AS seen "
            "WHERE run = ? AND probe = ? AND seen.value ->> 0 = ? ORDER BY number",
            *(run, probe, measure),
        ):
            yield row["number"], json.loads(row["exchanges"]), unpacked(*json.loads(row["value"]))

    def rulings(self, run: str, probe: str, trial: int) -> list[RulingLink]:
        row = self._store.row(
            "SELECT * FROM trials WHERE run = ? AND probe = ? AND number = ?", run, probe, trial
        )
        return (
            ruling_links(self._store, row["rulings"], json.loads(row["exchanges"])) if row else []
        )

    def trials_with(self, run: str, probe: str, exchange: int) -> list[int]:
        """Return the numbers of the trials that used an exchange."""
        rows = self._store.rows(
            "SELECT DISTINCT number FROM trials CROSS JOIN json_each(exchanges) AS used "
            "WHERE run = ? AND probe = ? AND used.value = ? ORDER BY number",
            *(run, probe, exchange),
        )
        return [row["number"] for row in rows]

    def exchanges(self, ids: Iterable[int]) -> list[StoredExchange]:
        """Return these exchanges in the order given, each once, without any that are erased."""
        rows = self._store.rows(
            "SELECT exchanges.id, request, text, scores, finish FROM json_each(?) AS asked "
            "JOIN exchanges ON exchanges.id = asked.value ORDER BY asked.key",
            json.dumps(list(dict.fromkeys(ids))),
        )
        return [StoredExchange(r["id"], parse_request(r["request"]), reply_of(r)) for r in rows]

    def replies(self, ids: Iterable[int]) -> dict[str, Reply]:
        """Return the replies of these exchanges by their keys, failed ones too."""
        rows = self._store.rows(
            "SELECT exchanges.id, exchanges.key, text, scores, finish FROM json_each(?) AS asked "
            "JOIN exchanges ON exchanges.id = asked.value",
            json.dumps(sorted(set(ids))),
        )
        return {row["key"]: reply_of(row) for row in rows}

    def mentioning(self, ids: Iterable[int], text: str) -> set[int]:
        """Return the ids of the exchanges whose prompt or reply has the text, ignoring case."""
        rows = self._store.rows(
            "SELECT exchanges.id, text, (SELECT group_concat(turn.value ->> 'text', char(10)) "
            " FROM json_each(request, '$.turns') AS turn) AS prompt "
            "FROM json_each(?) AS asked JOIN exchanges ON exchanges.id = asked.value",
            json.dumps(sorted(set(ids))),
        )
        sought = text.casefold()  # SQLite folds only ASCII
        return {row["id"] for row in rows if sought in f"{row['prompt']}\n{row['text']}".casefold()}

    def subject(self, run: str, subject: str) -> StoredSubject | None:
        """Return an item or a case as the run had it, unless it has been erased."""
        item = self._store.row("SELECT * FROM items WHERE id = ?", subject)
        case = self._store.row(
            "SELECT record FROM cases WHERE id = ?2 OR member = ?3 "
            "ORDER BY EXISTS (SELECT 1 FROM run_subjects WHERE run = ?1 AND subject = id) DESC",
            *(run, subject, item and item["member"]),
        )
        if case is None:
            return None
        if item is None:
            return StoredSubject(parse_case(case["record"]), "")
        texts = zip(json.loads(item["options"]), json.loads(item["texts"]), strict=False)
        label = dict(texts).get(item["gold"], item["gold"])
        return StoredSubject(parse_case(case["record"]), label, parse_origin(item["origin"]))

    def cases_with(self, run: str, digest: str) -> list[Case]:
        """Return the run's cases that have this stored image, as their own or as their prior."""
        rows = self._store.rows(
            "SELECT record FROM run_subjects CROSS JOIN cases ON id = subject "
            "WHERE run = ? AND instr(record, ?) ORDER BY id",
            *(run, digest),
        )
        return [parse_case(row["record"]) for row in rows]
