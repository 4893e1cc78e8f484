"""This module erases images, with all that was recorded or said about them.

Runs keep their specs and stored figures, and the log and the reports are left alone: none of those
holds anything about one patient.
"""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress

from sqlite_utils import Database

from overread.core.clock import now
from overread.core.records import SparseRecord
from overread.vault.audit_log import AuditLog
from overread.vault.database import Encrypted, erased_from

ACTIONS = ("erase.patient", "erase.cohort")

# Each query fills a temporary table, in memory, with ids to erase. It may read the earlier tables.
_TO_ERASE = {
    # A patient's pixels are erased even from a cohort that holds them with no ID, such as a PNG.
    "members": """
        WITH theirs AS (
            SELECT study, original, cases.record ->> '$.image.digest' AS shown,
                members.record ->> '$.as_stored' AS as_stored
            FROM members JOIN cases ON member = members.id
            WHERE cases.record ->> '$.patient' IN (SELECT value FROM json_each(:patients))
                OR member IN (SELECT value FROM json_each(:patients))),
        pixels AS (
            SELECT original FROM theirs UNION SELECT shown FROM theirs
            UNION SELECT as_stored FROM theirs WHERE as_stored IS NOT NULL)
        SELECT id FROM members WHERE cohort = :cohort OR study IN (SELECT study FROM theirs)
            OR original IN pixels OR record ->> '$.as_stored' IN pixels""",
    # A request is forgotten as a whole, so that another pull does not take it for complete.
    "pulls": """
        SELECT cohort || request FROM pulls WHERE cohort = :cohort
            OR patient IN (SELECT value FROM json_each(:patients))
            OR (cohort, study) IN (SELECT cohort, study FROM members WHERE id IN gone_members)""",
    "partial_studies": """
        SELECT cohort || ' ' || study FROM partial_studies WHERE cohort = :cohort
            OR patient IN (SELECT value FROM json_each(:patients))
            OR (cohort, study) IN (SELECT cohort, study FROM members WHERE id IN gone_members)""",
    "subjects": """
        SELECT id FROM cases WHERE member IN gone_members
        UNION SELECT id FROM items WHERE member IN gone_members""",
    # Pixels stay while another cohort shows them, or one of its runs did.
    "images": """
        SELECT image FROM case_images WHERE shown_in IN gone_subjects
        INTERSECT SELECT digest FROM images
        EXCEPT SELECT image FROM case_images JOIN cases ON cases.id = shown_in
        JOIN members ON members.id = member
        WHERE member NOT IN gone_members AND (NOT is_prior OR :cohort IS NOT NULL) AND (
            cases.id = case_id AND hold IS NOT 'discarded'
            OR cases.id IN (SELECT subject FROM run_subjects))""",
    # A case that stays can have an erased prior, if the two were once filed under one patient.
    "priors": """
        SELECT shown_in FROM case_images
        WHERE is_prior AND image IN gone_images AND shown_in NOT IN gone_subjects""",
    "showings": """
        SELECT id FROM exchanges WHERE image IN gone_images
        UNION SELECT exchange FROM further_images WHERE image IN gone_images""",
    "studies": """
        SELECT cohort || ' ' || study FROM members WHERE id IN gone_members
        UNION SELECT cohort || ' ' || study FROM study_slices
        WHERE cohort = :cohort OR patient IN (SELECT value FROM json_each(:patients))
            OR :cohort IS NULL AND (
                study IN (SELECT study FROM members WHERE id IN gone_members)
                -- The slices of a duplicate study have no case. A blank slice is nobody's.
                OR content IN (SELECT content FROM slices WHERE volume IN gone_images)
                    AND record ->> '$.extremes[0]' < record ->> '$.extremes[1]'
                    AND (cohort, study) NOT IN (SELECT cohort, study FROM members))
        """,
    # A report that names no patient is known by its keys, or by another version of itself.
    "reports": """
        WITH named AS (SELECT value FROM json_each(:patients)),
        theirs AS (SELECT * FROM members WHERE id IN gone_members AND :cohort IS NULL),
        keys AS (
            SELECT value FROM named
            UNION SELECT value FROM theirs, json_each(theirs.record, '$.identity.keys'))
        SELECT cohort || ' ' || key FROM report_versions WHERE cohort = :cohort
            OR key IN (SELECT study FROM theirs) OR key IN named
            OR EXISTS (SELECT 1 FROM json_each(record, '$.patient.ids') WHERE value IN named)
            OR record -> '$.patient.ids' IS NULL
                AND EXISTS (SELECT 1 FROM json_tree(record) WHERE atom IN keys)""",
    # A trial about one patient may show another's image, as a swap or a pair does.
    "trials": """
        SELECT rowid FROM trials WHERE EXISTS (
            SELECT 1 FROM json_tree(observations) WHERE type = 'text' AND atom IN gone_subjects
        ) OR EXISTS (
            SELECT 1 FROM json_each(trials.exchanges) WHERE value IN gone_showings)""",
    "runs": """
        SELECT run FROM run_subjects WHERE subject IN gone_subjects OR subject IN gone_priors
        UNION SELECT run FROM trials WHERE rowid IN gone_trials""",
    # An exchange with no image, such as the judge's, can quote a reply, and one with another
    # patient's image can borrow an indication. If its trial never ended, nothing says whose, so it
    # stays only if a trial that stays has used it. A report that was drawn for review stays only if
    # a study that stays has one that is worded alike.
    "exchanges": """
        SELECT id FROM exchanges WHERE image IS NULL OR id IN gone_showings
            OR run IN gone_runs OR run IN (SELECT id FROM runs WHERE cohort = :cohort)
        UNION SELECT value FROM trials, json_each(exchanges) WHERE trials.rowid IN gone_trials
        EXCEPT SELECT value FROM trials, json_each(exchanges)
            WHERE trials.rowid NOT IN gone_trials
        EXCEPT SELECT exchange FROM drawn_labels WHERE item NOT IN gone_subjects""",
    "reviews": """
        SELECT exchange FROM review_items
        WHERE subject IN gone_subjects OR shown IN gone_exchanges
        UNION SELECT id FROM gone_exchanges""",
}
# A reply that other patients' trials share keeps its grades, since their figures rest on them. It
# loses all that ties it to this patient.
_DETACHMENTS = (
    "UPDATE cases SET record = json_remove(record, '$.prior') WHERE id IN gone_priors",
    "UPDATE overrides SET reason = 'Erased.' WHERE exchange IN gone_reviews",
    "UPDATE review_items SET shown = NULL, subject = '', patient = '' "
    "WHERE subject IN gone_subjects OR shown IN gone_exchanges",
)
_DELETIONS = (
    "overrides WHERE exchange IN gone_exchanges",
    "review_page_items WHERE exchange IN gone_reviews",
    "grades WHERE exchange IN gone_exchanges",
    "review_items WHERE exchange IN gone_exchanges",
    "review_strata WHERE exchange IN gone_exchanges",
    "trials WHERE rowid IN gone_trials",
    "exchanges WHERE id IN gone_exchanges",
    "run_subjects WHERE subject IN gone_subjects",
    "pairs WHERE first IN gone_subjects OR second IN gone_subjects",
    "pulls WHERE cohort || request IN gone_pulls",
    "partial_studies WHERE cohort || ' ' || study IN gone_partial_studies",
    "items WHERE member IN gone_members",
    "cases WHERE member IN gone_members",
    "exclusions WHERE file IN (SELECT study FROM members WHERE id IN gone_members "
    "UNION SELECT uid FROM members WHERE id IN gone_members)",
    "members WHERE id IN gone_members",
    "case_images WHERE is_prior AND shown_in IN gone_priors",
    "study_slices WHERE cohort || ' ' || study IN gone_studies",
    "pending_studies WHERE cohort || ' ' || study IN gone_studies",
    "images WHERE digest IN gone_images",
    "report_versions WHERE cohort || ' ' || key IN gone_reports",
    "study_reports WHERE cohort || ' ' || key IN gone_reports",
    "listed_studies WHERE (cohort, accession) NOT IN "
    "(SELECT cohort, value ->> 0 FROM report_versions, json_each(record, '$.accessions'))",
    "study_patients WHERE study NOT IN "
    "(SELECT study FROM members UNION SELECT study FROM study_slices)",
    "accession_numbers WHERE key NOT IN (SELECT value FROM members, "
    "json_each(record, '$.identity.keys') UNION SELECT value ->> 0 FROM report_versions, "
    "json_each(record, '$.accessions'))",
)


class ErasureCounts(SparseRecord):
    """The counts of what an erasure removed, or would remove.

    Attributes:
        cohorts: The number of images that each cohort loses.
        images: The stored pictures that are deleted. One that another cohort holds is not.
        runs: The runs that can no longer be resumed or rescored.
        reports: The studies whose radiologist's report is deleted. It is absent if there is none.
        cohort: The cohort that is erased as a whole. It is absent when patients are erased.
    """

    cohorts: dict[str, int]
    images: int
    replies: int
    runs: list[str]
    reports: int = 0
    cohort: str | None = None


class _DryRun(Exception):
    """This is raised to roll a dry run back."""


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

    def erase(
        self, patients: Iterable[str], cohort: str | None, *, dry_run: bool = False
    ) -> ErasureCounts:
        """Erase a cohort, or patients from every cohort, and return what was erased.

        A patient is given by a pseudonym, or by the ids of their instances if they share it.
        """
        action = "erase.cohort" if cohort else "erase.patient"
        with (
            suppress(_DryRun),
            self._store.transaction() as db,
            _tables_to_erase(db, patients, cohort),
        ):
            self._log.require(action)
            counts = self._counts()
            if reports := db.execute("SELECT count(*) FROM gone_reports").fetchone()[0]:
                counts = counts.model_copy(update={"reports": reports})
            if cohort:
                counts = counts.model_copy(update={"cohort": cohort})
            if dry_run:
                raise _DryRun
            for statement in _DETACHMENTS:
                db.execute(statement)
            for rows in _DELETIONS:
                db.execute(f"DELETE FROM {rows}")
            for table in ("exclusions", "report_settings", "enrichments"):
                db.execute(f"DELETE FROM {table} WHERE cohort = ?", [cohort])
            db.execute(
                "UPDATE cohorts SET erased = 1, findings = '[]', ingesting = 0 WHERE name = ?",
                [cohort],
            )
            db.execute("INSERT OR IGNORE INTO erased_from SELECT id, ? FROM gone_runs", [now()])
            self._log.note(action, **counts.as_json())
        return counts

    def time_of(self, run: str) -> str | None:
        """Return when images that the run covered were first erased, or None if none was."""
        row = self._store.row("SELECT time FROM erased_from WHERE run = ?", run)
        return row["time"] if row else None

    def require_whole(self, run: str) -> None:
        """Refuse to resume or rescore a run that covered images that have been erased."""
        if self.time_of(run):
            raise erased_from(f"Run {run}")

    def _counts(self) -> ErasureCounts:
        def count(table: str) -> int:
            [row] = self._store.rows(f"SELECT count(*) AS n FROM {table}")
            return int(row["n"])

        cohorts = self._store.rows(
            "SELECT cohort, count(*) AS n FROM members WHERE id IN gone_members GROUP BY 1"
        )
        return ErasureCounts(
            cohorts={row["cohort"]: row["n"] for row in cohorts},
            images=count("gone_images"),
            replies=count("gone_exchanges"),
            runs=[row["id"] for row in self._store.rows("SELECT id FROM gone_runs ORDER BY 1")],
        )


@contextmanager
def _tables_to_erase(db: Database, patients: Iterable[str], cohort: str | None) -> Iterator[None]:
    """Fill the temporary `gone_*` tables, and drop them afterwards. A rollback drops them too."""
    values = {"patients": json.dumps(list(patients)), "cohort": cohort}
    for name, query in _TO_ERASE.items():
        db.execute(f"CREATE TEMP TABLE gone_{name} (id PRIMARY KEY) WITHOUT ROWID")
        db.execute(f"INSERT OR IGNORE INTO gone_{name} {query}", values)
    yield
    for name in _TO_ERASE:
        db.execute(f"DROP TABLE gone_{name}")
