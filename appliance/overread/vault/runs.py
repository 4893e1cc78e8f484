"""Runs, with what each of their trials saw."""

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from overread.core.clock import now
from overread.core.cohort import Cohort
from overread.core.errors import VaultError
from overread.core.hashing import canonical, digest
from overread.core.observation import Figure, Missing, Observation
from overread.core.pair import Pair
from overread.core.plan_format import parse_plan
from overread.core.run import Run, Tally, Terms
from overread.vault.audit import AuditLog
from overread.vault.database import Encrypted


class TrialRecord(NamedTuple):
    probe: str
    number: int
    exchanges: Sequence[int]
    observations: Sequence[Observation]


class _Subject(NamedTuple):
    id: str
    patient: str


class Runs:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def start(
        self,
        terms: Terms,
        cohort: Cohort,
        pairs: Sequence[Pair] = (),
        outside: Cohort | None = None,
    ) -> Run:
        """Lock the terms, and the cases, items and pairs that they apply to."""
        with self._store.transaction():
            [last] = self._store.rows("SELECT coalesce(max(rowid), 0) AS number FROM runs")
            run, stored = f"r-{last['number'] + 1:04}", asdict(terms)
            with self._log.change("run.start", run=run, terms=digest(stored)) as db:
                db.execute(
                    "INSERT INTO runs VALUES (?, ?, ?, NULL, ?, '{}', NULL)",
                    [run, cohort.name, now(), json.dumps(stored)],
                )
                cases = [*cohort.cases, *(outside.cases if outside else ())]
                ids = [*(case.id for case in cases), *(item.id for item in cohort.items)]
                db.conn.executemany(
                    "INSERT INTO run_subjects VALUES (?, ?)", ((run, s) for s in ids)
                )
                db.conn.executemany(
                    "INSERT INTO run_pairs VALUES (?, ?)", ((run, pair.id) for pair in pairs)
                )
        return self.get(run)

    def reopen(self, run: str) -> None:
        with self._log.change("run.resume", run=run) as db:
            db.execute("UPDATE runs SET finished = NULL, figures = NULL WHERE id = ?", [run])

    def save(self, run: str, trials: Iterable[TrialRecord], tally: Tally) -> None:
        with self._store.transaction() as db:
            db.conn.executemany(
                "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?)",
                (
                    (run, probe, number, canonical(exchanges), canonical(list(map(_packed, seen))))
                    for probe, number, exchanges, seen in trials
                ),
            )
            db.execute("UPDATE runs SET tally = ? WHERE id = ?", [canonical(tally), run])

    def finish(self, run: str, figures: Sequence[Figure]) -> None:
        with self._log.change("run.finish", run=run, figures=digest(figures)) as db:
            db.execute(
                "UPDATE runs SET finished = ?, figures = ? WHERE id = ?",
                [now(), canonical(figures), run],
            )

    def all(self) -> list[Run]:
        """The latest first."""
        return list(map(_run, self._store.rows("SELECT * FROM runs ORDER BY rowid DESC")))

    def get(self, run: str | None) -> Run:
        """The run with that id, or else the latest."""
        row = self._store.row(
            "SELECT * FROM runs WHERE id = coalesce(?, id) ORDER BY rowid DESC LIMIT 1", run
        )
        if row is None:
            raise VaultError(
                f"There is no run {run}." if run else "There is no run yet.",
                remedy="`overread runs` lists the runs, and `overread audit` starts one.",
            )
        return _run(row)

    def subjects(self, run: str) -> set[str]:
        rows = self._store.rows("SELECT subject FROM run_subjects WHERE run = ?", run)
        return {row["subject"] for row in rows}

    def trials(self, run: str, probe: str) -> Iterator[TrialRecord]:
        for row in self._store.rows(
            "SELECT * FROM trials WHERE run = ? AND probe = ? ORDER BY number", run, probe
        ):
            seen = [_unpacked(*packed) for packed in json.loads(row["observations"])]
            yield TrialRecord(probe, row["number"], json.loads(row["exchanges"]), seen)

    def add_report(self, run: str, sha256: str, document: str) -> None:
        with self._log.change("report.sign", run=run, sha256=sha256) as db:
            db.table("reports").insert({"run": run, "sha256": sha256, "document": document})


def _run(row: Mapping[str, Any]) -> Run:
    terms = json.loads(row["terms"])
    figures = [Figure(**figure) for figure in json.loads(row["figures"] or "[]")]
    return Run(
        row["id"],
        row["started"],
        row["finished"],
        Terms(**{**terms, "plan": parse_plan(terms["plan"])}),
        Tally(**json.loads(row["tally"])),
        figures if row["finished"] else None,
    )


def _packed(seen: Observation) -> list[object]:
    value = seen.value.value if isinstance(seen.value, Missing) else float(seen.value)
    return [seen.measure, [[s.id, s.patient] for s in seen.subjects], value, seen.by, *seen.judged]


def _unpacked(
    measure: str, subjects: list[list[str]], value: float | str, by: dict[str, str], *judged: str
) -> Observation:
    about = tuple(_Subject(*subject) for subject in subjects)
    found = Missing(value) if isinstance(value, str) else value
    return Observation(measure, about, found, by, judged)
