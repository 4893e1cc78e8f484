"""Answers monitoring's queries, and keeps what it needs of a run whose cases may be erased."""

import json
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from overread.vault.database import Encrypted

# A study is known by its pixels, and a dated one also by its UID, whichever image was picked.
_STUDY = """cases.id AS case_id, original, members.record ->> '$.as_stored' AS as_stored,
    study || (cases.record ->> '$.patient') || nullif(cases.record ->> '$.date', '') AS named"""


class KnownStudy(NamedTuple):
    """A case, and the keys by which its study is recognised in any cohort."""

    case: str
    keys: frozenset[str]


class MonitoringStore:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def summary(self, run: str) -> str | None:
        row = self._store.row("SELECT document FROM run_summaries WHERE run = ?", run)
        return row["document"] if row else None

    def keep_summary(self, run: str, document: str) -> None:
        with self._store.transaction() as db:
            db.execute("INSERT OR REPLACE INTO run_summaries VALUES (?, ?)", [run, document])

    def studies_in(self, cohort: str) -> list[KnownStudy]:
        """Return the studies that a cohort holds now."""
        return _known(
            self._store.rows(
                f"SELECT {_STUDY} FROM members JOIN cases ON cases.id = members.case_id "
                "WHERE cohort = ? AND picked",
                cohort,
            )
        )

    def studies_counted(self, run: str, cohort: str) -> list[KnownStudy]:
        """Return the studies that are evidence in a run, and have not been erased.

        One with neither a label nor a report, as a prior often is, counts in no figure.
        """
        return _known(
            self._store.rows(
                f"SELECT {_STUDY} FROM run_subjects JOIN cases ON cases.id = subject "
                "JOIN members ON members.id = member WHERE run = ?1 AND cohort = ?2 AND ("
                " cases.record ->> '$.report' != '' OR EXISTS ("
                "  SELECT 1 FROM items JOIN run_subjects AS asked ON asked.subject = items.id"
                "  WHERE items.member = members.id AND asked.run = ?1))",
                *(run, cohort),
            )
        )

    def keys_counted(self, run: str, cohort: str) -> set[str]:
        return {key for study in self.studies_counted(run, cohort) for key in study.keys}

    def replies_about_images(self, run: str, probes: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Yield the digest of the image and the text of each reply that these probes used."""
        rows = self._store.rows(
            "SELECT image, text FROM exchanges WHERE image IS NOT NULL AND id IN ("
            " SELECT value FROM trials, json_each(trials.exchanges)"
            " WHERE run = ? AND probe IN (SELECT value FROM json_each(?)))",
            *(run, json.dumps(list(probes))),
        )
        return ((row["image"], row["text"]) for row in rows)

    def signatures(self, run: str) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yield the kind of each report that was signed for a run, and its signer's statement."""
        rows = self._store.rows(
            "SELECT coalesce(document ->> '$.kind', '') AS kind, "
            "document -> '$.signature' AS signature FROM reports WHERE run = ? ORDER BY id",
            run,
        )
        return ((row["kind"], json.loads(row["signature"] or "{}")) for row in rows)

    def logged(self, action: str, run: str) -> Iterator[dict[str, Any]]:
        """Yield the details of the log's entries about a run, each with its `user` and `time`."""
        rows = self._store.rows(
            "SELECT user, time, detail FROM audit WHERE action = ? AND detail ->> 'run' = ? "
            "ORDER BY number",
            *(action, run),
        )
        return ({**json.loads(r["detail"]), "user": r["user"], "time": r["time"]} for r in rows)


def _known(rows: Iterable[dict[str, Any]]) -> list[KnownStudy]:
    names = ("original", "as_stored", "named")
    return [
        KnownStudy(row["case_id"], frozenset(filter(None, (row[name] for name in names))))
        for row in rows
    ]
