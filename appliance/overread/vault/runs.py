"""Stores runs, and the observations of their trials."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, cast

from pydantic import TypeAdapter

from overread.core.clock import now
from overread.core.cohort import Cohort
from overread.core.errors import VaultError
from overread.core.hashing import canonical, digest
from overread.core.observation import MetricValue, Missing, Observation
from overread.core.pair import Pair
from overread.core.run import Run, RunSpec, RunStats
from overread.core.trial import ObservationRow, TrialRecord
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted
from overread.vault.ruling_links import ruling_links

_STATS, _METRIC_VALUES = TypeAdapter(RunStats), TypeAdapter(list[MetricValue])


_INTERIM = "unfinished"
"""An unfinished run's figures are cached where a finished one's corrections are, in this state."""


class StoredTrials(NamedTuple):
    """Some of a probe's trials. Storing any trial, even one that replaces another, changes this.

    Attributes:
        last: The place among the probe's trials of the last of them.
        newest: The row that was written last.
    """

    number: int
    last: int
    newest: int


class _Subject(NamedTuple):
    id: str
    patient: str


class _Unparsed(Sequence[MetricValue]):
    """A run's figures, parsed on first use, since listing runs seldom needs them."""

    def __init__(self, stored: str) -> None:
        self._stored = stored

    @cached_property
    def _figures(self) -> list[MetricValue]:
        return _figures(self._stored)

    def __getitem__(self, place: Any) -> Any:
        return self._figures[place]

    def __iter__(self) -> Iterator[MetricValue]:
        return iter(self._figures)

    def __len__(self) -> int:
        return len(self._figures)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._figures == list(other)


class Runs:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def start(
        self,
        run_spec: RunSpec,
        cohort: Cohort,
        pairs: Sequence[Pair] = (),
        outside: Cohort | None = None,
    ) -> Run:
        """Create a run, and lock its spec with the cases, items and pairs that it applies to."""
        with self._store.transaction():
            [last] = self._store.rows("SELECT coalesce(max(rowid), 0) AS number FROM runs")
            run, stored = f"r-{last['number'] + 1:04}", run_spec.as_json()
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

    def reopen(self, run: Run, environment: Mapping[str, str]) -> None:
        """Reopen an unfinished run. In its spec, only the record of its sandbox can change."""
        stored = run.spec.replace(environment=environment).as_json()
        with self._log.change("run.resume", run=run.id, terms=digest(stored)) as db:
            self._require_unfinished(run.id)
            db.execute("UPDATE runs SET terms = ? WHERE id = ?", [json.dumps(stored), run.id])

    def save(self, run: str, trials: Iterable[TrialRecord], stats: RunStats) -> None:
        with self._store.transaction() as db:
            self._require_unfinished(run)
            db.conn.executemany(
                "INSERT OR REPLACE INTO trials VALUES (?, ?, ?, ?, ?, ?)",
                map(partial(_trial_row, run), trials),
            )
            db.execute("UPDATE runs SET tally = ? WHERE id = ?", [canonical(stats), run])

    def finish(self, run: str, figures: Sequence[MetricValue]) -> None:
        with self._log.change("run.finish", run=run, figures=digest(figures)) as db:
            self._require_unfinished(run)
            db.execute(
                "UPDATE runs SET finished = ?, figures = ? WHERE id = ?",
                [now(), canonical(figures), run],
            )
            db.execute("DELETE FROM corrections WHERE run = ?", [run])

    def interim(self, run: str) -> str | None:
        """Return the figures that were last stored for an unfinished run, as JSON."""
        row = self._store.row(
            "SELECT document FROM corrections WHERE run = ? AND state = ?", run, _INTERIM
        )
        return row["document"] if row else None

    def keep_interim(self, run: str, document: str) -> None:
        """Store a run's figures so far, unless it has finished in the meantime."""
        with self._store.transaction() as db:
            db.execute(
                "INSERT OR REPLACE INTO corrections "
                "SELECT id, ?, ? FROM runs WHERE id = ? AND finished IS NULL",
                [_INTERIM, document, run],
            )

    def stored_trials(self, run: str, probe: str, most: int = -1) -> StoredTrials:
        """Describe a probe's stored trials, or only the first so many. Only an index is read."""
        [row] = self._store.rows(
            "SELECT count(*), coalesce(max(number), -1), coalesce(max(place), 0) FROM (SELECT "
            "number, rowid AS place FROM trials WHERE run = ? AND probe = ? ORDER BY 1 LIMIT ?)",
            *(run, probe, most),
        )
        return StoredTrials(*row.values())

    def all(self) -> list[Run]:
        """Return every run, the latest first."""
        rows = self._store.rows("SELECT * FROM runs ORDER BY rowid DESC")
        return [_run(row, _Unparsed) for row in rows]

    def get(self, run: str | None) -> Run:
        """Return the run with that id, or else the latest."""
        row = self._store.row(
            "SELECT * FROM runs WHERE id = coalesce(?, id) ORDER BY rowid DESC LIMIT 1", run
        )
        if row is None:
            raise VaultError(
                f"There is no run {run}." if run else "There is no run yet.",
                remedy="`overread runs` lists the runs, and `overread audit` starts one.",
            )
        return _run(row, _figures)

    def subjects(self, run: str) -> set[str]:
        rows = self._store.rows("SELECT subject FROM run_subjects WHERE run = ?", run)
        return {row["subject"] for row in rows}

    def has_cases(self, run: Run) -> bool:
        """Say whether any case of the run's own cohort has not been erased."""
        found = self._store.row(
            "SELECT 1 FROM run_subjects JOIN cases ON cases.id = subject "
            "JOIN members ON members.id = member WHERE run = ? AND cohort = ? LIMIT 1",
            *(run.id, run.spec.cohort.name),
        )
        return found is not None

    def overlapping_cohorts(self, run: Run) -> set[str]:
        """Return the cohorts that share an image with the run's, however either has masked it."""
        rows = self._store.rows(
            "SELECT DISTINCT cohort FROM members "
            "WHERE original IN (SELECT original FROM members WHERE cohort = ?)",
            run.spec.cohort.name,
        )
        return {row["cohort"] for row in rows}

    def trials(self, run: str, probe: str) -> Iterator[TrialRecord]:
        for row in self._store.rows(
            "SELECT * FROM trials WHERE run = ? AND probe = ? ORDER BY number", run, probe
        ):
            seen = [unpacked(*packed) for packed in json.loads(row["observations"])]
            exchanges = json.loads(row["exchanges"])
            rulings = ruling_links(self._store, row["rulings"], exchanges)
            yield TrialRecord(probe, row["number"], exchanges, rulings, seen)

    def observation_rows(
        self, run: str, probe: str, only: StoredTrials | None = None
    ) -> Iterator[ObservationRow]:
        """Yield the trials' observations in order, as the rows that figures are computed from."""
        for row in self._store.rows(
            "SELECT observations FROM trials WHERE run = ? AND probe = ? AND number <= ? "
            "AND +rowid <= ? ORDER BY number",
            *(run, probe, *((only.last, only.newest) if only else (sys.maxsize, sys.maxsize))),
        ):
            about, patients = None, cast(tuple[str, ...], ())
            for measure, subjects, value, by, *judged in json.loads(row["observations"]):
                if subjects != about:
                    about, patients = subjects, tuple(patient for _, patient in subjects)
                found = Missing(value) if isinstance(value, str) else value
                yield measure, patients, found, by, judged

    def add_report(self, run: str, sha256: str, document: str) -> None:
        with self._log.change("report.sign", run=run, sha256=sha256) as db:
            db.table("reports").insert({"run": run, "sha256": sha256, "document": document})

    def _require_unfinished(self, run: str) -> None:
        if self._store.row("SELECT 1 FROM runs WHERE id = ? AND finished IS NOT NULL", run):
            raise VaultError(
                f"Run {run} has finished, and a finished run never changes.",
                remedy=f"`overread audit --resume {run}` retries its failures in a new run.",
            )


def _figures(stored: str) -> list[MetricValue]:
    return _METRIC_VALUES.validate_python(json.loads(stored))


def _run(row: Mapping[str, Any], parsed: Callable[[str], Sequence[MetricValue]]) -> Run:
    return Run(
        row["id"],
        row["started"],
        row["finished"],
        RunSpec.model_validate(json.loads(row["terms"])),
        _STATS.validate_python(json.loads(row["tally"])),
        parsed(row["figures"] or "[]") if row["finished"] else None,
    )


def _trial_row(run: str, trial: TrialRecord) -> tuple[str | int, ...]:
    seen = list(map(_packed, trial.observations))
    return run, trial.probe, trial.number, *map(canonical, (trial.exchanges, seen, trial.rulings))


def _packed(seen: Observation) -> list[object]:
    value = seen.value.value if isinstance(seen.value, Missing) else float(seen.value)
    return [seen.measure, [[s.id, s.patient] for s in seen.subjects], value, seen.by, *seen.judged]


def unpacked(
    measure: str, subjects: list[list[str]], value: float | str, by: dict[str, str], *judged: str
) -> Observation:
    about = tuple(_Subject(*subject) for subject in subjects)
    found = Missing(value) if isinstance(value, str) else value
    return Observation(measure, about, found, by, judged)
