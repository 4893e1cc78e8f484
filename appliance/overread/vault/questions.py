"""This module stores the questions about each image, and the labels that answer them."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterable

from overread.core.cohort import Item, corrected_item_id
from overread.core.hashing import canonical
from overread.core.instance import Instance
from overread.core.label_origin import BY_REVIEWER, FROM_SHEET, LabelOrigin, LabelSource
from overread.vault.cohort_rows import (
    ITEM_COLUMNS,
    ITEM_LISTS,
    ITEM_TEXTS,
    parse_origin,
)
from overread.vault.database import Encrypted

_CORRECTED = canonical(BY_REVIEWER)


class Questions:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def labels(self, cohort: str) -> dict[str, tuple[tuple[str, str], ...]]:
        """Return each finding that an instance has a label for, with that label, by its id."""
        found = defaultdict(list)
        for row in self._store.rows(
            "SELECT DISTINCT member, finding, gold FROM items JOIN members ON members.id = member "
            "WHERE cohort = ? AND current AND finding != '' ORDER BY finding",
            cohort,
        ):
            found[row["member"]].append((row["finding"], row["gold"]))
        return {instance: tuple(labels) for instance, labels in found.items()}

    def copy_labels(self, source: Instance, target: Instance) -> None:
        """Give `target` the labels of `source`, for each finding that it has never had one for.

        A machine's labels follow the report, so they are neither copied nor in the way.
        """
        human = "origin ->> 'source' IS NOT 'report'"
        with self._store.transaction() as db:
            db.execute(
                f"INSERT INTO items SELECT substr(?2, 1, 16) || substr(id, -16), ?2, "
                f"{ITEM_COLUMNS}, 1, "
                f"origin FROM items WHERE member = ?1 AND current AND finding != '' AND {human} "
                f"AND finding NOT IN (SELECT finding FROM items WHERE member = ?2 AND {human})",
                [source.id, target.id],
            )
            db.execute(
                f"UPDATE items SET current = 0 WHERE member = ?1 AND NOT {human} AND finding IN "
                f"(SELECT finding FROM items WHERE member = ?1 AND current AND {human})",
                [target.id],
            )

    def label_origins(self, instance: Instance) -> dict[str, tuple[str, LabelOrigin]]:
        """Return the id and the origin of an instance's label for each finding that has one."""
        rows = self._store.rows(
            "SELECT id, finding, origin FROM items WHERE member = ? AND current AND finding != ''",
            instance.id,
        )
        return {row["finding"]: (row["id"], parse_origin(row["origin"])) for row in rows}

    def replace(
        self,
        instance: Instance,
        findings: Iterable[str],
        items: Iterable[Item],
        source: LabelSource = LabelSource.SHEET,
    ) -> None:
        """Make `items` the instance's only questions about these findings.

        A label stays if its source beats the new one's. `source` speaks for a finding with no item.
        """
        with self._store.transaction() as db:
            items = [self._as_corrected(instance, item) for item in items]
            sources = dict.fromkeys(findings, source) | {i.finding: i.origin.source for i in items}
            for finding, (_, origin) in self.label_origins(instance).items():
                if finding in sources and origin.source.beats(sources[finding]):
                    del sources[finding]
            db.conn.executemany(
                "UPDATE items SET current = 0 WHERE member = ? AND finding = ?",
                ((instance.id, finding) for finding in sources),
            )
            db.conn.executemany(
                "INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, 1, ?) "
                "ON CONFLICT (id) DO UPDATE SET current = 1",
                (
                    (
                        *(item.id, instance.id),
                        *(getattr(item, name) for name in ITEM_TEXTS),
                        *(canonical(getattr(item, name)) for name in (*ITEM_LISTS, "origin")),
                    )
                    for item in items
                    if item.finding in sources
                ),
            )

    def _as_corrected(self, instance: Instance, item: Item) -> Item:
        """Give a sheet's item the reviewer's label, if it has one, so that its wording counts."""
        query = "SELECT gold FROM items WHERE member = ? AND finding = ? AND current AND origin = ?"
        about = instance.id, item.finding
        if item.origin != FROM_SHEET or not (row := self._store.row(query, *about, _CORRECTED)):
            return item
        name = corrected_item_id(*about, [item.question, *item.paraphrases], row["gold"])
        return dataclasses.replace(item, id=name, gold=row["gold"], origin=BY_REVIEWER)
