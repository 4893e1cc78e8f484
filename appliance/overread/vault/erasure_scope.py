"""This module works out all that an erasure reaches, as temporary tables of ids: `gone_*`."""

import json
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlite_utils import Database

from overread.core.records import SparseRecord
from overread.vault.database import PAGE
from overread.vault.unfinished_ingest import UnfinishedIngest

# Each query fills a temporary table, in memory, with ids to erase. It may read the earlier tables.
_TO_ERASE = {
    "cohorts": "SELECT name FROM cohorts WHERE name = :cohort",
    "old_studies": "SELECT value FROM json_each(:studies)",
    "added": "SELECT value FROM json_each(:added)",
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
            OR study IN gone_old_studies OR cohort || ' ' || study IN gone_added
            OR original IN pixels OR record ->> '$.as_stored' IN pixels""",
    # A request is forgotten as a whole, so that another pull does not take it for complete.
    "pulls": """
        SELECT cohort || request FROM pulls WHERE cohort = :cohort
            OR cohort || ' ' || study IN gone_added
            OR patient IN (SELECT value FROM json_each(:patients)) OR study IN gone_old_studies
            OR (cohort, study) IN (SELECT cohort, study FROM members WHERE id IN gone_members)""",
    "partial_studies": """
        SELECT cohort || ' ' || study FROM partial_studies WHERE cohort = :cohort
            OR cohort || ' ' || study IN gone_added
            OR patient IN (SELECT value FROM json_each(:patients)) OR study IN gone_old_studies
            OR (cohort, study) IN (SELECT cohort, study FROM members WHERE id IN gone_members)""",
    # What another cohort has noted of the same study stays with that cohort.
    "exclusions": """
        WITH named AS (
            SELECT cohort, study AS file FROM members WHERE id IN gone_members
            UNION SELECT cohort, uid FROM members WHERE id IN gone_members)
        SELECT cohort || ' ' || file FROM exclusions
        WHERE (cohort, file) IN named OR :everywhere AND file IN (SELECT file FROM named)""",
    "subjects": """
        SELECT id FROM cases WHERE member IN gone_members
        UNION SELECT id FROM items WHERE member IN gone_members""",
    # Pixels stay while another cohort shows them, or one of its runs did.
    "images": """
        SELECT image FROM case_images WHERE shown_in IN gone_subjects
        EXCEPT SELECT image FROM case_images JOIN cases ON cases.id = shown_in
        JOIN members ON members.id = member
        WHERE member NOT IN gone_members AND NOT (is_prior AND :everywhere) AND (
            cases.id = case_id AND hold IS NOT 'discarded'
            OR cases.id IN (SELECT subject FROM run_subjects))""",
    # A case that stays can have a prior that is too old, or that was filed under another patient.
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
            OR cohort || ' ' || study IN gone_added
            OR study IN gone_old_studies OR :everywhere AND (
                study IN (SELECT study FROM members WHERE id IN gone_members)
                -- The slices of a duplicate study have no case. A blank slice is nobody's.
                OR content IN (SELECT content FROM slices WHERE volume IN gone_images)
                    AND record ->> '$.extremes[0]' < record ->> '$.extremes[1]'
                    AND (cohort, study) NOT IN (SELECT cohort, study FROM members))
        """,
    # A report that names no patient is known by its keys, or by another version of itself.
    "reports": """
        WITH named AS (SELECT value FROM json_each(:patients)),
        theirs AS (SELECT * FROM members WHERE id IN gone_members AND :patients != '[]'),
        keys AS (
            SELECT value FROM named
            UNION SELECT value FROM theirs, json_each(theirs.record, '$.identity.keys'))
        SELECT cohort || ' ' || key FROM report_versions WHERE cohort = :cohort
            OR key IN (SELECT study FROM theirs) OR key IN named
            OR cohort || ' ' || key IN (SELECT value FROM json_each(:reports))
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
        EXCEPT SELECT exchange FROM drawn_labels WHERE item NOT IN gone_subjects
        EXCEPT SELECT value FROM json_each(:spared)""",
    "reviews": """
        SELECT exchange FROM review_items
        WHERE subject IN gone_subjects OR shown IN gone_exchanges
        UNION SELECT id FROM gone_exchanges""",
}

_PAYLOAD = PAGE - 84
"""What a page holds of a long row, beside its IV, its HMAC and the number of the next page."""

_PICTURE_PAGES = f"""
    SELECT total(size / {_PAYLOAD}) FROM (
        SELECT length(png) AS size FROM images WHERE digest IN gone_images
        UNION ALL SELECT length(data) FROM slice_values WHERE digest IN (
            SELECT content FROM slices UNION SELECT content FROM study_slices
            EXCEPT SELECT content FROM slices WHERE volume NOT IN gone_images
            EXCEPT SELECT content FROM study_slices
                WHERE cohort || ' ' || study NOT IN gone_studies))"""


@dataclass(frozen=True, slots=True, repr=False)
class Scope:
    """What is to be erased: a cohort, an ingest, patients, or what is older than a date.

    Attributes:
        patients: Each one's pseudonym, or the ids of their instances if they share it.
        before: The date by which `studies` and `reports` were chosen.
        studies: Their pseudonyms.
        reports: Each one's cohort and key, with a space between.
        ingest: What an unfinished ingest added, which goes from its own cohort only.
        spared: The judge's exchanges that stay, since other runs' figures rest on their grades.
    """

    patients: Collection[str] = ()
    cohort: str | None = None
    before: str | None = None
    studies: Collection[str] = ()
    reports: Collection[str] = ()
    ingest: UnfinishedIngest | None = None
    spared: Collection[int] = ()

    @property
    def action(self) -> str:
        if self.ingest:
            return "erase.ingest"
        return "erase.cohort" if self.cohort else "erase.age" if self.before else "erase.patient"


class ErasureCounts(SparseRecord):
    """The counts of what an erasure removed, or would remove.

    Attributes:
        cohorts: The number of images that each cohort loses.
        images: The stored pictures that are deleted. One that another cohort holds is not.
        runs: The runs that can no longer be resumed or rescored.
        bytes: The least room that those pictures took.
        reports: The studies whose radiologist's report is deleted. It is absent if there is none.
        cohort: The cohort that is erased as a whole, if one is.
        before: The day before which studies are erased, if they are erased by age.
        unfinished: The cohort that stays unfinished, since its ingest changed earlier studies too.
        room_lacking: The bytes that the disk lacks for replacing the key, which is then still due.
    """

    cohorts: dict[str, int]
    images: int
    replies: int
    runs: list[str]
    bytes: int = 0
    reports: int = 0
    cohort: str | None = None
    before: str | None = None
    unfinished: str | None = None
    room_lacking: int = 0


def empty_tables(db: Database) -> list[str]:
    """Make every `gone_*` table anew, and return their names."""
    for name in _TO_ERASE:
        db.execute(f"DROP TABLE IF EXISTS temp.gone_{name}")
        db.execute(f"CREATE TEMP TABLE gone_{name} (id PRIMARY KEY) WITHOUT ROWID")
    return [f"gone_{name}" for name in _TO_ERASE]


def fill_tables(db: Database, scope: Scope) -> ErasureCounts:
    """Fill the `gone_*` tables, and count what they reach."""
    lists = ("patients", "studies", "reports", "spared")
    values: dict[str, object] = {name: json.dumps(list(getattr(scope, name))) for name in lists}
    added = [f"{it.cohort} {study}" for study in it.studies] if (it := scope.ingest) else []
    values |= {"added": json.dumps(added), "cohort": scope.cohort}
    values["everywhere"] = not (scope.cohort or scope.ingest)
    for table, query in zip(empty_tables(db), _TO_ERASE.values(), strict=True):
        db.execute(f"INSERT OR IGNORE INTO {table} {query}", values)

    def count(rows: str) -> int:
        return int(db.execute(f"SELECT count(*) FROM {rows}").fetchone()[0])

    cohorts = db.execute("SELECT cohort, count(*) FROM members WHERE id IN gone_members GROUP BY 1")
    optional: dict[str, Any] = {
        "bytes": int(db.execute(_PICTURE_PAGES).fetchone()[0]) * PAGE,
        "reports": count("gone_reports"),
        "cohort": scope.cohort,
        "before": scope.before,
        "unfinished": scope.ingest and not scope.ingest.only_added and scope.ingest.cohort,
    }
    return ErasureCounts(
        cohorts=dict(cohorts.fetchall()),
        images=count("images WHERE digest IN gone_images"),
        replies=count("gone_exchanges"),
        runs=[run for [run] in db.execute("SELECT id FROM gone_runs ORDER BY 1")],
        **{name: value for name, value in optional.items() if value},
    )
