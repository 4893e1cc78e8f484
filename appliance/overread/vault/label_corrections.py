"""This module stores the labels that reviewers corrected, each with its author and its reason."""

import json
from typing import NamedTuple

from overread.core.clock import now
from overread.core.cohort import corrected_item_id
from overread.core.hashing import canonical
from overread.core.instance import Identity
from overread.core.label_origin import BY_REVIEWER
from overread.core.review import LabelCorrection
from overread.vault.audit_log import AuditLog
from overread.vault.cohort_rows import parse_identity, parse_origin
from overread.vault.database import Encrypted

_WORDING = "finding, question, abnormal, pair, paraphrases, options, texts, categories"


class FoundCase(NamedTuple):
    """An instance that an id leads to. `finding` is empty if the id names no single label."""

    instance: str
    cohort: str
    identity: Identity
    finding: str


class LabelCorrections:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def find(self, prefix: str) -> list[FoundCase]:
        """Return each instance that has an item or a case whose id starts with this."""
        rows = self._store.rows(
            "SELECT members.id, cohort, record ->> '$.identity' AS identity, "
            "iif(count(DISTINCT finding) = 1, finding, '') AS finding FROM ("
            " SELECT member, finding FROM items WHERE id >= ?1 AND id < ?1 || '~' UNION"
            " SELECT member, '' FROM cases WHERE id >= ?1 AND id < ?1 || '~'"
            ") JOIN members ON members.id = member GROUP BY member",
            prefix,
        )
        return [
            FoundCase(r["id"], r["cohort"], parse_identity(json.loads(r["identity"])), r["finding"])
            for r in rows
        ]

    def labels_of(self, instance: str) -> dict[str, str]:
        """Return the label that an instance has, or last had, for each finding."""
        rows = self._store.rows(
            "SELECT finding, gold FROM items WHERE member = ? AND finding != '' "
            "ORDER BY current, rowid",
            instance,
        )
        return {row["finding"]: row["gold"] for row in rows}

    def correct(self, case: FoundCase, finding: str, label: str, reason: str) -> None:
        """Make this the instance's label. The log gets neither the label nor the reason."""
        with self._log.change("review.correct", cohort=case.cohort, member=case.instance) as db:
            [was] = self._store.rows(
                "SELECT id, gold, origin FROM items WHERE member = ? AND finding = ? "
                "ORDER BY current DESC, rowid DESC LIMIT 1",
                *(case.instance, finding),
            )
            item = self.add_item(was["id"], label)
            db.execute(
                "UPDATE items SET current = id = ? WHERE member = ? AND finding = ?",
                [item, case.instance, finding],
            )
            replaced = was["id"], was["gold"], parse_origin(was["origin"]).source
            author = self._log.slot.name
            db.execute(
                "INSERT INTO label_corrections VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                [case.instance, finding, *replaced, label, author, reason, now()],
            )

    def add_item(self, like: str, label: str) -> str:
        """Store an item's question with a reviewer's label, and return the new item's id."""
        with self._store.transaction() as db:
            [row] = self._store.rows("SELECT * FROM items WHERE id = ?", like)
            phrasings = [row["question"], *json.loads(row["paraphrases"])]
            name = corrected_item_id(row["member"], row["finding"], phrasings, label)
            db.execute(
                f"INSERT OR IGNORE INTO items (id, member, gold, current, origin, {_WORDING}) "
                f"SELECT ?, member, ?, 0, ?, {_WORDING} FROM items WHERE id = ?",
                [name, label, canonical(BY_REVIEWER), like],
            )
        return name

    def since(self, run: str) -> dict[str, str]:
        """Return the corrected label of each of a run's items that has another, by its id."""
        rows = self._store.rows(
            "SELECT items.id, label FROM ("
            " SELECT member, finding, label, max(id) FROM label_corrections GROUP BY 1, 2"
            ") CROSS JOIN items USING (member, finding) "
            "CROSS JOIN run_subjects ON run = ? AND subject = items.id WHERE gold != label",
            run,
        )
        return {row["id"]: row["label"] for row in rows}

    def of_cohort(self, cohort: str) -> list[LabelCorrection]:
        """Return every correction, the oldest first."""
        rows = self._store.rows(
            "SELECT item AS 'case', finding, was, source, label, author, reason, time "
            "FROM label_corrections JOIN members ON members.id = member WHERE cohort = ? "
            "ORDER BY label_corrections.id",
            cohort,
        )
        return [LabelCorrection(**row) for row in rows]
