"""This module works out from the log what a cohort's unfinished ingest or pull has added to it."""

from collections.abc import Collection
from dataclasses import dataclass, field

from overread.vault.database import Encrypted
from overread.vault.study_slices import StudySlices


@dataclass(frozen=True, slots=True, repr=False)
class UnfinishedIngest:
    """What has been added since a cohort's last ingest finished, by any number of attempts.

    Attributes:
        studies: The pseudonyms of the studies that the cohort had no image of before.
        only_added: Nothing else has changed, so without them the cohort is as it was.
        is_first: The cohort held nothing before.
    """

    cohort: str
    studies: Collection[str]
    only_added: bool
    is_first: bool


@dataclass(slots=True, repr=False)
class _History:
    """A cohort's log, in two parts: its unfinished ingest, and all the rest.

    Attributes:
        earlier: The instances that the rest names.
        touched: Those that the ingest names.
        had_more: The rest did more than its entries on instances show.
        did_more: The ingest may have.
    """

    earlier: set[str] = field(default_factory=set)
    touched: set[str] = field(default_factory=set)
    had_more: bool = False
    did_more: bool = False
    is_ingesting: bool = False
    is_listening: bool = False

    def read(self, action: str, instance: str | None) -> None:
        if action == "ingest.finish":
            self.earlier |= self.touched
            self.touched, self.had_more = set(), True
            self.is_ingesting = self.did_more = False
        elif action == "ingest.begin":
            self.is_ingesting = True
        elif action in ("listen.start", "listen.stop"):
            self.is_listening, self.is_ingesting = action == "listen.start", False
            self.had_more = True
        elif instance and action != "image.view":
            is_own = self.is_ingesting and not self.is_listening
            (self.touched if is_own else self.earlier).add(instance)
        elif action in ("ingest.reports", "labels.attach"):
            self.did_more |= self.is_ingesting
            self.had_more |= not self.is_ingesting
        # The log does not say which of two commands at once stored an image.
        self.did_more |= self.is_ingesting and self.is_listening


def unfinished_ingest(store: Encrypted, cohort: str) -> UnfinishedIngest:
    """Sort the cohort's studies. One that the receiver stored, or a run used, is never new."""
    log = _History()
    for row in store.rows(
        "SELECT action, detail ->> 'member' AS instance FROM audit "
        "WHERE detail ->> 'cohort' = ? ORDER BY number",
        cohort,
    ):
        log = _History() if row["action"] == "erase.cohort" else log
        log.read(**row)
    members = list(
        store.rows(
            "SELECT id, study, EXISTS (SELECT 1 FROM cases JOIN run_subjects ON subject = cases.id "
            "WHERE member = members.id) AS was_used FROM members WHERE cohort = ?",
            cohort,
        )
    )
    new = log.touched - log.earlier
    kept = {row["study"] for row in members if row["was_used"] or row["id"] not in new}
    changed = {row["study"] for row in members if row["id"] in log.touched}
    # Slices have no entries of their own, so pending ones may be the receiver's.
    pending = {*StudySlices(store).pending(cohort)}
    added = (changed | pending if log.is_ingesting and not log.is_listening else changed) - kept
    reported = store.rows(
        "SELECT value FROM study_reports, json_each(record, '$.studies') WHERE cohort = ?", cohort
    )
    did_more = log.did_more or not added.isdisjoint([row["value"] for row in reported])
    only_added = changed | pending == added and not did_more
    return UnfinishedIngest(cohort, added, only_added, is_first=not (log.had_more or kept))
