"""This module erases images, with all that was recorded or said about them.

One small transaction decides an erasure: it stores the ids of all that is to go, with the log
entry. The rows are then deleted in steps, so that neither memory nor the write-ahead log grows with
them. If that is cut off, whoever opens the vault next finishes it before anything is read.

Runs keep their specs and stored figures, and the log and the reports are left alone: none of those
holds anything about one patient.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sqlite_utils import Database

from overread.core.clock import now
from overread.core.disk import DiskError, free_bytes, require_room
from overread.vault import reserve, rotation
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted
from overread.vault.erasure_scope import ErasureCounts, Scope, empty_tables, fill_tables
from overread.vault.errors import erased_from

ACTIONS = ("erase.patient", "erase.cohort", "erase.age", "erase.ingest")

_ID_BYTES = 128
"""The most that the stored list takes for one id, in pages that are half full."""

_ROW_BYTES = 2**17
"""The room that a step allows for each row, whose indexes lie in pages of their own."""

_MOST_ROWS = _MOST_PAGES = 4096
_ROOM_TO_OVERWRITE = 2**28


class _Change(NamedTuple):
    """The rows of a table to delete, or else to update with `setting`."""

    table: str
    where: str
    setting: str = ""


_OF_GONE_STUDIES = "cohort || ' ' || study IN gone_studies"
_OF_GONE_REPORTS = "cohort || ' ' || key IN gone_reports"

# They run in this order, and all can be run again after a kill. No row may free many pictures by a
# cascade, so a volume's slices go before it.
_CHANGES = (
    _Change("cases", "id IN gone_priors", "record = json_remove(record, '$.prior')"),
    # A reply that other patients' trials share keeps its grades, since their figures rest on them.
    # It loses all that ties it to this patient.
    _Change("overrides", "exchange IN gone_reviews", "reason = 'Erased.'"),
    _Change(
        "review_items",
        "subject IN gone_subjects OR shown IN gone_exchanges",
        "shown = NULL, subject = '', patient = ''",
    ),
    _Change("overrides", "exchange IN gone_exchanges"),
    _Change("review_page_items", "exchange IN gone_reviews"),
    _Change("grades", "exchange IN gone_exchanges"),
    _Change("review_items", "exchange IN gone_exchanges"),
    _Change("review_strata", "exchange IN gone_exchanges"),
    _Change("trials", "rowid IN gone_trials"),
    _Change("exchanges", "id IN gone_exchanges"),
    _Change("run_subjects", "subject IN gone_subjects"),
    _Change("pairs", "first IN gone_subjects OR second IN gone_subjects"),
    _Change("pulls", "cohort || request IN gone_pulls"),
    _Change("partial_studies", "cohort || ' ' || study IN gone_partial_studies"),
    _Change("items", "member IN gone_members"),
    _Change("cases", "member IN gone_members"),
    _Change("exclusions", "cohort IN gone_cohorts OR cohort || ' ' || file IN gone_exclusions"),
    _Change("members", "id IN gone_members"),
    _Change("case_images", "is_prior AND shown_in IN gone_priors"),
    _Change("slices", "volume IN gone_images"),
    # The latest go first, since the end of the file is cut off without moving any page.
    _Change("study_slices", f"{_OF_GONE_STUDIES} ORDER BY rowid DESC"),
    _Change("pending_studies", _OF_GONE_STUDIES),
    _Change("images", "digest IN gone_images ORDER BY rowid DESC"),
    _Change("report_versions", _OF_GONE_REPORTS),
    _Change("study_reports", _OF_GONE_REPORTS),
    _Change(
        "listed_studies",
        "cohort || ' ' || accession NOT IN (SELECT cohort || ' ' || (value ->> 0) "
        "FROM report_versions, json_each(record, '$.accessions'))",
    ),
    _Change("report_settings", "cohort IN gone_cohorts"),
    _Change("enrichments", "cohort IN gone_cohorts"),
    _Change(
        "study_patients",
        "study NOT IN (SELECT study FROM members UNION SELECT study FROM study_slices)",
    ),
    _Change(
        "accession_numbers",
        "key NOT IN (SELECT value FROM members, json_each(record, '$.identity.keys') "
        "UNION SELECT value ->> 0 FROM report_versions, json_each(record, '$.accessions'))",
    ),
)


class Erasures:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def patients(self) -> set[str]:
        """Return every pseudonym that an image was filed under, now or before a correction."""
        rows = self._store.rows(
            "SELECT record ->> '$.patient' AS patient FROM cases "
            "UNION SELECT patient FROM study_slices "
            "UNION SELECT value FROM report_versions, json_each(record, '$.patient.ids')"
        )
        return {row["patient"] for row in rows}

    def preview(self, scope: Scope) -> ErasureCounts:
        """Return what `erase` would erase, and the room that a rotation would then lack."""
        with self._reaching(scope) as (db, counts):
            listed = sum(_count(db, table) for table in _tables_in_use(db)) * _ID_BYTES
        lacking = rotation.shortfall(self._store, freed=counts.bytes, added=listed)
        return counts.replace(room_lacking=lacking) if lacking else counts

    def erase(self, scope: Scope) -> ErasureCounts:
        """Erase all that the scope reaches, or none of it."""
        with self._reaching(scope) as (db, counts):
            tables = _tables_in_use(db)
            listed = sum(_count(db, table) for table in tables) * _ID_BYTES
            require_room(self._store.path.parent, 2 * listed, "the erasure")
            for table in tables:
                db.execute(f"INSERT INTO erasing SELECT ?, id FROM {table}", [table])
            db.execute(
                "UPDATE cohorts SET erased = 1, findings = '[]', ingesting = 0 "
                "WHERE name IN gone_cohorts"
            )
            if scope.ingest and scope.ingest.only_added:
                db.execute("UPDATE cohorts SET ingesting = 0 WHERE name = ?", [scope.ingest.cohort])
            db.execute("INSERT OR IGNORE INTO erased_from SELECT id, ? FROM gone_runs", [now()])
            self._log.note(scope.action, **counts.as_json())
        self.finish()
        return counts

    def finish(self) -> None:
        """Delete the rows of an erasure that has been decided, if there is one."""
        if not self._is_under_way():
            return
        try:
            with reserve.spent(self._store.path), self._deleting():
                for change in _CHANGES:
                    self._apply(change)
                with self._store.transaction() as db:
                    db.execute("DELETE FROM erasing")
                self._store.shrink()
        except DiskError as error:
            raise DiskError(
                f"An erasure has begun, and the vault opens only once it is done. {error.cause}",
                remedy="Fix that, and run `overread vault rotate`, which finishes it.",
            ) from error

    def time_of(self, run: str) -> str | None:
        """Return when images that the run covered were first erased, or None if none was."""
        row = self._store.row("SELECT time FROM erased_from WHERE run = ?", run)
        return row["time"] if row else None

    def require_whole(self, run: str) -> None:
        """Refuse to resume or rescore a run that covered images that have been erased."""
        if self.time_of(run):
            raise erased_from(f"Run {run}")

    def awaits_rotation(self) -> bool:
        """Return whether anything has been erased since the data key was last replaced."""
        return self._log.happened(*ACTIONS, since="keys.rotate")

    def _is_under_way(self) -> bool:
        return bool(self._store.row("SELECT 1 FROM erasing LIMIT 1"))

    @contextmanager
    def _reaching(self, scope: Scope) -> Iterator[tuple[Database, ErasureCounts]]:
        with self._store.transaction() as db:
            self._log.require(scope.action)
            yield db, fill_tables(db, scope)
            empty_tables(db)

    @contextmanager
    def _deleting(self) -> Iterator[None]:
        """Load the stored list into the `gone_*` tables, and choose what becomes of freed pages.

        To overwrite a picture takes as much room in the write-ahead log. A file that shrinks has
        no need of that, since it keeps no free page.
        """
        self._store.shrink()
        is_roomy = free_bytes(self._store.path.parent) > _ROOM_TO_OVERWRITE
        with self._store.transaction() as db:
            for table in empty_tables(db):
                db.execute(f"INSERT INTO {table} SELECT id FROM erasing WHERE list = ?", [table])
            if self._store.can_shrink() or not is_roomy:
                db.execute("PRAGMA secure_delete=FAST")
        try:
            yield
        finally:
            self._store.close()  # the setting and the temporary tables go with the connection

    def _apply(self, change: _Change) -> None:
        """Change the rows one by one, since a statement keeps each page it changes in memory."""
        with self._store.transaction() as db:
            key = ", ".join(db.table(change.table).pks)
            db.execute("DROP TABLE IF EXISTS temp.waiting")
            db.execute(
                f"CREATE TEMP TABLE waiting AS SELECT {key} FROM {change.table} "
                f"WHERE {change.where}"
            )
            done, total = 0, _count(db, "waiting")
        verb = f"UPDATE {{}} SET {change.setting}" if change.setting else "DELETE FROM {}"
        statement = (
            f"{verb.format(change.table)} "
            f"WHERE ({key}) = (SELECT {key} FROM waiting WHERE rowid = ?)"
        )
        while done < total:
            rows = min(max(free_bytes(self._store.path.parent) // _ROW_BYTES, 4), _MOST_ROWS)
            last, free_pages = min(done + rows, total), self._store.pragma("freelist_count")
            with self._store.transaction() as db:
                if not self._is_under_way():  # another command has finished it, and ids are reused
                    return
                while (
                    done < last and self._store.pragma("freelist_count") < free_pages + _MOST_PAGES
                ):
                    done += 1
                    db.execute(statement, [done])
            self._store.shrink()


def _tables_in_use(db: Database) -> list[str]:
    """Return the `gone_*` tables that the changes read."""
    rows = db.execute("SELECT name FROM temp.sqlite_master WHERE name LIKE 'gone_%'")
    return [name for [name] in rows if any(name in change.where for change in _CHANGES)]


def _count(db: Database, table: str) -> int:
    return int(db.execute(f"SELECT count(*) FROM {table}").fetchone()[0])
