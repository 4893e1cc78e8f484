"""Stores samples of the judge's verdicts, clinicians' grades of them, and overrides."""

import json
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, cast

from overread.core.clock import now
from overread.core.cohort import Item
from overread.core.errors import VaultError
from overread.core.hashing import digest
from overread.core.messages import Judgement, Request, Turn
from overread.core.review import Grade, Judged, Override, PageAnswer, RefusedAnswer
from overread.core.stored_requests import parse_request, request_as_json
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted
from overread.vault.exchanges import reply_of

# CROSS JOIN fixes the order. Left to itself, SQLite reads every trial for each exchange.
_VERDICTS_OF_A_RUN = (
    "FROM trials CROSS JOIN json_each(trials.exchanges) AS used "
    "CROSS JOIN exchanges ON exchanges.id = used.value WHERE trials.run = ? "
    "AND finish != 'error' AND request ->> '$.role' = 'judge' GROUP BY exchanges.id"
)


class Drawn(NamedTuple):
    """A ruling drawn for review. `shown` is the audited model's exchange whose reply was judged."""

    exchange: int
    task: str
    position: int
    shown: int | None
    subject: str
    patient: str
    uses: int


class Sampled(NamedTuple):
    replies: int
    finished: str


class OfflinePage(NamedTuple):
    """An exported review page. `exchanges` maps its positions to exchanges, unless since erased."""

    id: str
    run: str
    reviewer: str
    key: bytes
    exchanges: Mapping[int, int]


class Reviews:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def judged(self, exchange: int) -> Judged:
        row = self._store.row(
            "SELECT * FROM exchanges WHERE id = ? AND request ->> '$.role' = 'judge'", exchange
        )
        if row is None:
            raise VaultError(
                f"There is no judged reply {exchange}.",
                remedy="`overread review disagreements` gives the numbers.",
            )
        return _judged(row)

    def under(self, judge: str, exchange: int) -> Judged:
        """Return that judge's verdict on the same request, or else this exchange's own."""
        row = self._store.row(
            "SELECT * FROM exchanges WHERE model = ? AND finish != 'error' "
            "AND request = (SELECT request FROM exchanges WHERE id = ?)",
            *(judge, exchange),
        )
        return _judged(row) if row else self.judged(exchange)

    def in_run(self, run: str) -> dict[int, Judged]:
        """Return the verdicts that a run's trials used, by exchange id."""
        rows = self._store.rows(f"SELECT exchanges.* {_VERDICTS_OF_A_RUN}", run)
        return {row["id"]: _judged(row) for row in rows}

    def uses(self, run: str) -> dict[str, dict[int, int]]:
        """Return, for each task, how often the run's trials used each verdict, by exchange id."""
        found: dict[str, dict[int, int]] = defaultdict(dict)
        for row in self._store.rows(
            "SELECT exchanges.id, request ->> '$.want.task' AS task, count(*) AS uses "
            + _VERDICTS_OF_A_RUN,
            run,
        ):
            found[row["task"]][row["id"]] = row["uses"]
        return dict(found)

    def asked(self, exchange: int) -> Request:
        """Return what the audited model was given."""
        [row] = self._store.rows("SELECT request FROM exchanges WHERE id = ?", exchange)
        return parse_request(row["request"])

    def add_sample(
        self,
        run: str,
        sampled: Mapping[str, Sampled],
        drawn: Sequence[Drawn],
        strata: Iterable[tuple[str, int, int]],
    ) -> None:
        """Store a sample. `strata` has each new random draw's stratum, exchange and position."""
        with self._log.change("review.draw", run=run, replies=len(drawn)) as db:
            db.conn.executemany("INSERT INTO review_strata VALUES (?, ?, ?)", strata)
            db.conn.executemany(
                "INSERT INTO review_samples VALUES (?, ?, ?, ?) "
                "ON CONFLICT DO UPDATE SET replies = ?3, finished = ?4",
                ((run, task, *sample) for task, sample in sampled.items()),
            )
            db.conn.executemany(
                "INSERT OR IGNORE INTO review_items VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
                ((run, *each) for each in drawn),
            )

    def add_label(self, run: str, reading: Judged, items: Iterable[Item]) -> int:
        """Store a machine-read label as an exchange, so that it can be drawn. Return its id."""
        key = digest([reading.judge, reading.key, reading.verdict.text])
        request = Request((Turn("user", reading.reply),), reading.want, "judge")
        with self._store.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO exchanges "
                "VALUES (NULL, ?, ?, ?, NULL, ?, ?, '[]', 'stop', 0)",
                [key, reading.judge, run, request_as_json(request), reading.verdict.text],
            )
            query = "SELECT id FROM exchanges WHERE key = ? AND finish != 'error'"
            [row] = self._store.rows(query, key)
            db.conn.executemany(
                "INSERT OR IGNORE INTO drawn_labels VALUES (?, ?, ?)",
                ((row["id"], item.id, json.dumps(item.origin.marks)) for item in items),
            )
        return int(row["id"])

    def add_frame(self, stratum: str, labels: Mapping[str, Iterable[Item]]) -> None:
        """Store which labels a sample was drawn from. `labels` has the items of each by its key."""
        with self._store.transaction() as db:
            db.conn.executemany(
                "INSERT OR IGNORE INTO label_frames VALUES (?, ?, ?)",
                ((item.id, stratum, key) for key, items in labels.items() for item in items),
            )

    def frames(self) -> dict[str, set[str]]:
        """Return the strata, of any run, from which each label could have been drawn."""
        found = defaultdict(set)
        for row in self._store.rows("SELECT DISTINCT unit, stratum FROM label_frames"):
            found[row["unit"]].add(row["stratum"])
        return dict(found)

    def marks(self, exchange: int) -> tuple[tuple[int, int], ...]:
        """Return where the deciding sentences lie in a drawn label's report."""
        row = self._store.row("SELECT marks FROM drawn_labels WHERE exchange = ?", exchange)
        return tuple((start, end) for start, end in json.loads(row["marks"])) if row else ()

    def labels_in(self, run: str) -> dict[int, int]:
        """Return how many of a run's items share each label that was drawn, by exchange id."""
        rows = self._store.rows(
            "SELECT exchange, count(*) AS uses FROM drawn_labels "
            "CROSS JOIN run_subjects ON run = ? AND subject = item GROUP BY exchange",
            run,
        )
        return {row["exchange"]: row["uses"] for row in rows}

    def last_drawn_in(self, exchanges: Iterable[int]) -> str | None:
        """Return the latest run whose sample has any of these exchanges."""
        [row] = self._store.rows(
            "SELECT max(run) AS run FROM review_items "
            "WHERE exchange IN (SELECT value FROM json_each(?))",
            json.dumps(list(exchanges)),
        )
        return cast(str | None, row["run"])

    def next_position(self) -> int:
        """Return the next free position. It is vault-wide, since runs can share a sample."""
        [row] = self._store.rows("SELECT coalesce(max(position), -1) + 1 AS next FROM review_items")
        return int(row["next"])

    def sampled(self, run: str) -> dict[str, Sampled]:
        rows = self._store.rows("SELECT * FROM review_samples WHERE run = ? ORDER BY task", run)
        return {row["task"]: Sampled(row["replies"], row["finished"]) for row in rows}

    def drawn(self, run: str) -> list[Drawn]:
        """Return a run's sample, task by task, in the order of the draw."""
        rows = self._store.rows(
            f"SELECT {', '.join(Drawn._fields)} FROM review_items WHERE run = ? "
            "ORDER BY task, position",
            run,
        )
        return [Drawn(**row) for row in rows]

    def samples(self) -> dict[str, list[str]]:
        """Return the keys of the replies drawn at random from each stratum, in order."""
        found = defaultdict(list)
        for row in self._store.rows(
            "SELECT exchanges.*, stratum FROM review_strata CROSS JOIN exchanges ON id = exchange "
            "ORDER BY position"
        ):
            found[row["stratum"]].append(_judged(row).key)
        return dict(found)

    def reviewed(self) -> list[Judged]:
        """Return every ruling that was drawn at random or has a grade."""
        rows = self._store.rows(
            "SELECT * FROM exchanges WHERE image IS NULL "
            "AND id IN (SELECT exchange FROM review_strata UNION SELECT exchange FROM grades)"
        )
        return list(map(_judged, rows))

    def graded(self, reviewer: str | None) -> set[str]:
        """Return the keys of the replies that this reviewer has graded or been unblinded to.

        With no reviewer, return those that anyone has graded.
        """
        rows = self._store.rows(
            "SELECT exchanges.* FROM grades CROSS JOIN exchanges ON id = exchange "
            "WHERE reviewer = ?1 OR (?1 IS NULL AND answer IS NOT NULL)",
            reviewer,
        )
        return {_judged(row).key for row in rows}

    def answers(self, reviewer: str) -> dict[int, str | None]:
        rows = self._store.rows("SELECT exchange, answer FROM grades WHERE reviewer = ?", reviewer)
        return {row["exchange"]: row["answer"] for row in rows}

    def grades(self, judge: str | None = None) -> Iterator[Grade]:
        """Yield the grades of that judge's rulings, or else of every judge's, the latest last."""
        for row in self._store.rows(
            "SELECT exchanges.*, reviewer, answer, (SELECT patient FROM review_items "
            " WHERE review_items.exchange = grades.exchange) AS patient "
            "FROM grades CROSS JOIN exchanges ON id = exchange "
            "WHERE model = coalesce(?, model) AND answer IS NOT NULL "
            "ORDER BY time, exchange, reviewer",
            judge,
        ):
            yield Grade(_judged(row), row["reviewer"], row["answer"], row["patient"])

    def grade(self, reviewer: str, exchange: int, answer: str) -> bool:
        """Store or correct a grade, unless the reviewer has seen the judge's verdict."""
        with self._store.transaction() as db:
            self._log.require("review.grade")
            stored = db.execute(
                "INSERT INTO grades SELECT ?1, ?2, ?3, ?4, 0 "
                "WHERE ?1 IN (SELECT exchange FROM review_items) "
                "ON CONFLICT DO UPDATE SET answer = ?3, time = ?4 WHERE NOT final",
                [exchange, reviewer, answer, now()],
            ).rowcount
            if stored:
                self._log.note("review.grade", reviewer=reviewer, reply=exchange)
        return bool(stored)

    def unblind(self, reviewers: Iterable[str], exchanges: Sequence[int]) -> None:
        """Record that these reviewers will see these verdicts, and can no longer grade them."""
        reviewers = sorted(set(reviewers))
        with self._log.change("review.unblind", reviewers=reviewers, replies=len(exchanges)) as db:
            db.conn.executemany(
                "INSERT INTO grades VALUES (?, ?, NULL, ?, 1) ON CONFLICT DO UPDATE SET final = 1",
                ((exchange, reviewer, now()) for exchange in exchanges for reviewer in reviewers),
            )

    def override(self, exchange: int, original: str, answer: str, reason: str) -> None:
        """Store an override. Its reason may name a patient, so it stays out of the log."""
        with self._log.change("review.override", reply=exchange) as db:
            self.unblind([self._log.slot.name], [exchange])
            db.execute(
                "INSERT INTO overrides VALUES (NULL, ?, ?, ?, ?, ?, ?)",
                [exchange, original, answer, self._log.slot.name, reason, now()],
            )

    def overrides(self, judge: str) -> list[Override]:
        """Return every override of that judge's verdicts, the oldest first."""
        rows = self._store.rows(
            "SELECT overrides.* FROM overrides CROSS JOIN exchanges ON exchanges.id = exchange "
            "WHERE model = ? ORDER BY overrides.id",
            judge,
        )
        return [Override(**row) for row in rows]

    def add_page(self, name: str, run: str, reviewer: str, exchanges: Sequence[int]) -> OfflinePage:
        key = secrets.token_bytes(32)
        detail = {"run": run, "reviewer": reviewer, "page": name, "replies": len(exchanges)}
        with self._log.change("review.export", **detail) as db:
            db.execute("INSERT INTO review_pages VALUES (?, ?, ?, ?)", [name, run, reviewer, key])
            db.conn.executemany(
                "INSERT INTO review_page_items VALUES (?, ?, ?, 0)",
                ((exchange, name, position) for position, exchange in enumerate(exchanges)),
            )
        return OfflinePage(name, run, reviewer, key, dict(enumerate(exchanges)))

    def page(self, name: str) -> OfflinePage | None:
        if (row := self._store.row("SELECT * FROM review_pages WHERE id = ?", name)) is None:
            return None
        items = self._store.rows("SELECT * FROM review_page_items WHERE page = ?", name)
        return OfflinePage(**row, exchanges={item["position"]: item["exchange"] for item in items})

    def import_page(
        self, page: OfflinePage, answers: Mapping[int, PageAnswer]
    ) -> tuple[int, list[RefusedAnswer]]:
        """Store a page's answers, which are given by position. An older answer undoes nothing.

        Return how many were new, and those that differ from the stored grade but were refused.
        """
        new, refused = 0, []
        with self._log.change("review.import", page=page.id) as db:
            known, latest = self.answers(page.reviewer), self._answer_times(page.reviewer)
            for position, (answer, time) in answers.items():
                exchange = page.exchanges[position]
                stored, about = known.get(exchange), {"id": exchange, "number": position + 1}
                if stored not in (None, answer) and time <= latest[exchange]:
                    refused.append(RefusedAnswer(**about, reason="superseded"))
                elif stored != answer and not self.grade(page.reviewer, exchange, answer):
                    refused.append(RefusedAnswer(**about, reason="unblinded"))
                else:
                    new += stored != answer
                    db.execute(
                        "UPDATE review_page_items SET answered = max(answered, ?) "
                        "WHERE exchange = ? AND page = ?",
                        [time, exchange, page.id],
                    )
        return new, refused

    def _answer_times(self, reviewer: str) -> dict[int, int]:
        """Return when each imported answer was given, on whichever of the reviewer's pages."""
        rows = self._store.rows(
            "SELECT exchange, max(answered) AS time FROM review_page_items "
            "JOIN review_pages ON id = page WHERE reviewer = ? GROUP BY exchange",
            reviewer,
        )
        return {row["exchange"]: row["time"] for row in rows}


def _judged(row: Mapping[str, Any]) -> Judged:
    request = parse_request(row["request"])
    assert isinstance(request.want, Judgement)
    return Judged(row["id"], row["model"], request.want, request.turns[-1].text, reply_of(row))
