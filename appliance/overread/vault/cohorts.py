"""Images, cases and labels."""

import io
import json
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from PIL import Image

from overread.core.cohort import Case, Cohort, Item, View
from overread.core.errors import VaultError, listed
from overread.core.hashing import canonical
from overread.vault.audit import AuditLog
from overread.vault.database import Encrypted


class Cohorts:
    def __init__(self, store: Encrypted, log: AuditLog) -> None:
        self._store = store
        self._log = log

    def names(self) -> list[str]:
        return [row["name"] for row in self._store.rows("SELECT name FROM cohorts ORDER BY name")]

    def findings(self, name: str) -> list[str]:
        """Every finding that a sheet has named, even one with no label."""
        row = self._store.row("SELECT findings FROM cohorts WHERE name = ?", name)
        return list(json.loads(row["findings"])) if row else []

    def begin_ingest(self, name: str, findings: Iterable[str]) -> None:
        with self._log.change("ingest.begin", cohort=name) as db:
            known = list(dict.fromkeys([*self.findings(name), *findings]))
            row = {"name": name, "findings": canonical(known), "ingesting": 1}
            db.table("cohorts").upsert(row, pk="name")

    def finish_ingest(self, name: str, exclusions: Mapping[str, str | None]) -> None:
        """`exclusions` gives each file's reason by its pseudonym; None if it was taken."""
        with self._log.change("ingest.finish", cohort=name) as db:
            for file, reason in exclusions.items():
                db.execute("DELETE FROM exclusions WHERE cohort = ? AND file = ?", [name, file])
                if reason:
                    db.execute("INSERT INTO exclusions VALUES (?, ?, ?)", [name, file, reason])
            db.execute("UPDATE cohorts SET ingesting = 0 WHERE name = ?", [name])

    def add(self, cohort: str, case: Case, keys: Mapping[str, str], image: Image.Image) -> None:
        """`keys` are the pseudonyms by which a label sheet can name the case."""
        png = io.BytesIO()
        image.save(png, "PNG", compress_level=1)
        with self._log.change("case.add", cohort=cohort, case=case.id) as db:
            digest = case.image.digest
            db.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", [digest, png.getvalue()])
            db.execute(
                "INSERT INTO cases VALUES (?, ?, ?, ?, ?, ?)",
                [case.id, cohort, digest, case.patient, canonical(case.groups), canonical(keys)],
            )

    def keyed_cases(self, cohort: str) -> list[tuple[Case, dict[str, str]]]:
        rows = self._store.rows("SELECT * FROM cases WHERE cohort = ? ORDER BY image", cohort)
        return [(_case(row), json.loads(row["keys"])) for row in rows]

    def label(
        self, cohort: str, cases: Collection[Case], findings: Sequence[str], items: Iterable[Item]
    ) -> None:
        """Make `items` the cases' only questions about these findings."""
        with self._log.change("labels.attach", cohort=cohort, cases=len(cases)) as db:
            db.conn.executemany(
                "UPDATE items SET current = 0 WHERE case_id = ? AND finding = ?",
                ((case.id, finding) for case in cases for finding in findings),
            )
            db.conn.executemany(
                "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, 1) "
                "ON CONFLICT (id) DO UPDATE SET current = 1",
                map(_item_row, items),
            )

    def load(self, name: str) -> Cohort:
        """The cohort as it is now."""
        row = self._store.row("SELECT ingesting FROM cohorts WHERE name = ?", name)
        if row is None:
            raise VaultError(
                f"There is no cohort named {name}.",
                remedy=f"Run `overread ingest` first. Cohorts here: {listed(self.names())}.",
            )
        if row["ingesting"]:
            raise VaultError(
                f"An ingest into cohort {name} has not finished.",
                remedy="Wait for it, or run the same `overread ingest` again to complete it.",
            )
        return self._read(name, None)

    def load_part(self, name: str, subjects: Collection[str]) -> Cohort:
        """The cases and items with these ids, whatever has been ingested since."""
        return self._read(name, subjects).only(subjects)

    def exclusions(self, name: str) -> Counter[str]:
        rows = self._store.rows("SELECT reason FROM exclusions WHERE cohort = ?", name)
        return Counter(row["reason"] for row in rows)

    def image(self, view: View) -> Image.Image:
        [row] = self._store.rows("SELECT png FROM images WHERE digest = ?", view.digest)
        return Image.open(io.BytesIO(row["png"]), formats=["PNG"])

    def _read(self, name: str, subjects: Collection[str] | None) -> Cohort:
        cases = {case.id: case for case, _ in self.keyed_cases(name)}
        rows = self._store.rows(
            "SELECT items.* FROM items JOIN cases ON cases.id = case_id WHERE cohort = ? "
            "ORDER BY image, finding, question",
            name,
        )
        wanted = (r for r in rows if (r["current"] if subjects is None else r["id"] in subjects))
        return Cohort(name, tuple(cases.values()), tuple(_item(row, cases) for row in wanted))


def _case(row: Mapping[str, Any]) -> Case:
    return Case(row["id"], row["patient"], View(row["image"]), json.loads(row["groups"]))


def _item(row: Mapping[str, Any], cases: Mapping[str, Case]) -> Item:
    paraphrases, options = (tuple(json.loads(row[name])) for name in ("paraphrases", "options"))
    case = cases[row["case_id"]]
    return Item(row["id"], case, row["finding"], row["question"], paraphrases, options, row["gold"])


def _item_row(item: Item) -> tuple[str, ...]:
    lists = canonical(item.paraphrases), canonical(item.options)
    return item.id, item.case.id, item.finding, item.question, *lists, item.gold
