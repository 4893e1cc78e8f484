"""This module stores images, and the cohorts that hold them."""

import io
import json
import warnings
from collections.abc import Collection, Iterable, Iterator
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

from PIL import Image

from overread.core.cohort import Cohort, ImageRef
from overread.core.errors import VaultError, join_names
from overread.core.hashing import canonical
from overread.core.instance import Instance
from overread.core.pick_rule import PickRule
from overread.vault.audit_log import AuditLog
from overread.vault.cohort_rows import (
    ITEM_COLUMNS,
    CaseRow,
    InstanceRow,
    ItemRow,
    assemble,
    record_of,
)
from overread.vault.database import Encrypted
from overread.vault.study_slices import StudySlices
from overread.vault.volumes import Volumes

_INSTANCE = "members.id, original, members.record, cases.record AS case_record, picked, hold, kept"

# Ingest has held every stored picture to our own limit on pixels, which is above Pillow's.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


class CohortLine(NamedTuple):
    name: str
    images: int
    held: int
    ingesting: bool


class Cohorts:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log
        self.volumes = Volumes(store)
        self.slices = StudySlices(store)

    def transaction(self) -> AbstractContextManager[object]:
        """Return a transaction: its reads stay true, and its writes all land or none does."""
        return self._store.transaction()

    def names(self) -> list[str]:
        rows = self._store.rows("SELECT name FROM cohorts WHERE NOT erased ORDER BY name")
        return [row["name"] for row in rows]

    def lines(self) -> list[CohortLine]:
        rows = self._store.rows(
            "SELECT name, count(id) FILTER (WHERE picked AND hold IS NULL) AS images, "
            "count(id) FILTER (WHERE hold != 'discarded') AS held, ingesting FROM cohorts "
            "LEFT JOIN members ON cohort = name AND (picked OR kept) WHERE NOT erased "
            "GROUP BY name ORDER BY name"
        )
        return [CohortLine(**row) for row in rows]

    def require(self, name: str) -> None:
        if name not in (names := self.names()):
            raise VaultError(
                f"There is no cohort named {name}.",
                remedy=f"Cohorts here: {join_names(names)}. `overread ingest` makes one.",
            )

    def findings(self, name: str) -> list[str]:
        """Return every finding that a sheet or `--findings` has named, even one with no label."""
        row = self._store.row("SELECT findings FROM cohorts WHERE name = ?", name)
        return list(json.loads(row["findings"])) if row else []

    def rule(self, name: str) -> PickRule | None:
        """Return the rule by which the cohort picks each study's case, or None for no cohort."""
        row = self._store.row("SELECT rule FROM cohorts WHERE name = ? AND NOT erased", name)
        return PickRule.model_validate_json(row["rule"]) if row else None

    def has_only_reports(self, name: str) -> bool:
        """Return whether the cohort began with reports and has no image, so its rule is open."""
        return bool(
            self._store.row(
                "SELECT 1 FROM report_settings WHERE cohort = ?1 "
                "AND NOT EXISTS (SELECT 1 FROM members WHERE cohort = ?1) "
                "AND NOT EXISTS (SELECT 1 FROM study_slices WHERE cohort = ?1)",
                name,
            )
        )

    def _has(self, name: str, rule: PickRule) -> bool:
        return canonical(self.rule(name)) == canonical(rule)

    def create(self, name: str, rule: PickRule) -> None:
        if self.rule(name) is None or (self.has_only_reports(name) and not self._has(name, rule)):
            with self._log.change("cohort.create", cohort=name) as db:
                db.execute(
                    "INSERT INTO cohorts VALUES (?, '[]', ?, 0, 0) "
                    "ON CONFLICT (name) DO UPDATE SET rule = ?2, erased = 0",
                    [name, canonical(rule)],
                )

    def begin_ingest(self, name: str, rule: PickRule) -> None:
        with self._log.change("ingest.begin", cohort=name) as db:
            self.create(name, rule)
            db.execute("UPDATE cohorts SET ingesting = 1 WHERE name = ?", [name])

    def finish_ingest(self, name: str, findings: Iterable[str]) -> None:
        with self._log.change("ingest.finish", cohort=name) as db:
            known = canonical(list(dict.fromkeys([*self.findings(name), *findings])))
            db.execute(
                "UPDATE cohorts SET ingesting = 0, findings = ? WHERE name = ?", [known, name]
            )

    def ingesting(self, name: str) -> bool:
        return bool(self._store.row("SELECT 1 FROM cohorts WHERE name = ? AND ingesting", name))

    def instances(
        self,
        cohort: str,
        by: Literal["cohort", "study", "uid", "original"] = "cohort",
        of: str = "",
    ) -> list[Instance]:
        """Return a cohort's instances: all of them, or those of one study, UID or picture."""
        rows = self._store.rows(
            f"SELECT {_INSTANCE} FROM members JOIN cases ON cases.id = case_id "
            f"WHERE cohort = ? AND {by} = ?",
            cohort,
            cohort if by == "cohort" else of,
        )
        found = (InstanceRow(**row).as_instance() for row in rows)
        return sorted(found, key=lambda instance: instance.original)

    def sharing_patient_ids(self, cohort: str) -> Iterator[tuple[bool, Instance]]:
        """Yield a cohort's instances and any other with one of its patient IDs, the oldest first.

        Each comes after whether it is this cohort's.
        """
        rows = self._store.rows(
            f"SELECT cohort, {_INSTANCE} FROM members JOIN cases ON cases.id = case_id "
            "WHERE cohort = ?1 OR members.record ->> '$.identity.patient' IN ("
            " SELECT nullif(record ->> '$.identity.patient', '') FROM members WHERE cohort = ?1"
            ") ORDER BY members.rowid",
            cohort,
        )
        for row in map(dict, rows):
            yield row.pop("cohort") == cohort, InstanceRow(**row).as_instance()

    def save(self, cohort: str, instance: Instance, action: str, png: bytes | None = None) -> None:
        """Add or change an instance. `png` is its image, if that is new."""
        case, identity = instance.case, instance.identity
        with self._log.change(action, cohort=cohort, member=instance.id, case=case.id) as db:
            if png is not None:
                db.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", [case.image.digest, png])
            db.execute(
                "INSERT INTO members VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (id) "
                "DO UPDATE SET original = ?5, record = ?6, case_id = ?7, picked = ?8, hold = ?9, "
                "kept = ?10",
                [
                    *(instance.id, cohort, identity.study, identity.uid, instance.original),
                    *(record_of(instance), case.id, instance.picked, instance.hold, instance.kept),
                ],
            )
            # An id stands for one record, unless an erasure has since cut a prior out of that.
            db.execute(
                "INSERT INTO cases VALUES (?, ?, ?) "
                "ON CONFLICT (id) DO UPDATE SET record = ?3 WHERE record != ?3",
                [case.id, instance.id, canonical(case)],
            )
            of_prior = case.prior.digests if case.prior else []
            db.conn.executemany(
                "INSERT OR IGNORE INTO case_images VALUES (?, ?, ?)",
                [(case.id, each, each in of_prior) for each in case.digests],
            )

    def revise(
        self, cohort: str, old: Instance, new: Instance, action: str, png: bytes | None = None
    ) -> None:
        """Save a change, and delete the pixels that only the old case showed."""
        with self._store.transaction():
            self.save(cohort, new, action, png)
            for dropped in {*old.case.digests} - {*new.case.digests}:
                self.erase_if_unused(ImageRef(dropped))

    def erase_if_unused(self, image: ImageRef) -> None:
        """Delete the pixels of an image that no instance shows and no run has selected."""
        with self._store.transaction() as db:
            db.execute(
                "DELETE FROM images WHERE digest = ?1 AND NOT EXISTS ("
                " SELECT 1 FROM case_images JOIN cases ON cases.id = shown_in"
                " JOIN members ON members.id = member WHERE image = ?1 AND ("
                "  cases.id = case_id AND hold IS NOT 'discarded'"
                "  OR EXISTS (SELECT 1 FROM run_subjects WHERE subject = cases.id)))",
                [image.digest],
            )

    def load(self, name: str, *, only_to_count: bool = False) -> Cohort:
        """Return the cohort as it is now. While whole studies arrive, it can only be counted."""
        self.require(name)
        if not only_to_count and not self.ingesting(name) and self.slices.pending(name):
            raise VaultError(
                f"Cohort {name} has received images that are not yet part of their studies.",
                remedy="Stop `overread listen`. If it was cut off, start it and stop it again.",
            )
        if self.ingesting(name):
            raise VaultError(
                f"An ingest into cohort {name} has not finished.",
                remedy="Wait for it, or run the same `overread ingest` or `pull` again.",
            )
        self._store.check_long_rows("members")  # a zeroed `case_id` would just drop its case
        rows = self._cases(name, "cases.id = case_id AND picked AND hold IS NULL")
        return assemble(name, rows, (row for row in self._items(name) if row.current))

    def load_part(self, name: str, subjects: Collection[str]) -> Cohort:
        """Return the cases and items with these ids, whatever has been ingested since."""
        cases = (row for row in self._cases(name) if row.id in subjects)
        return assemble(name, cases, (row for row in self._items(name) if row.id in subjects))

    def has_image(self, digest: str) -> bool:
        return bool(self._store.row("SELECT 1 FROM images WHERE digest = ?", digest))

    def image(self, image: ImageRef) -> Image.Image:
        """Return a stored image, or a volume's slice through its windows."""
        if image.slice:
            if found := self.volumes.slice(image.digest, image.slice.index):
                return found.picture(image.slice.windows)
        elif row := self._store.row("SELECT png FROM images WHERE digest = ?", image.digest):
            return Image.open(io.BytesIO(row["png"]), formats=["PNG"])
        raise VaultError("That image has been erased.", remedy="Choose another case.")

    def _cases(self, name: str, condition: str = "1") -> Iterator[CaseRow]:
        rows = self._store.rows(
            "SELECT cases.id, member AS instance_id, cases.record "
            f"FROM cases JOIN members ON members.id = member WHERE cohort = ? AND {condition}",
            name,
        )
        return (CaseRow(**row) for row in rows)

    def _items(self, name: str) -> Iterator[ItemRow]:
        rows = self._store.rows(
            f"SELECT items.id, member AS instance_id, {ITEM_COLUMNS}, origin, current "
            "FROM items JOIN members ON members.id = member WHERE cohort = ?",
            name,
        )
        return (ItemRow(**row) for row in rows)
