"""This module reads what the vault knows of when each study was made, and when it was taken in."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from overread.vault.database import Encrypted


class DatedImage(NamedTuple):
    """An image, or the slices of a study, which have no `instance` and no `pixels`.

    Attributes:
        date: Its header's or else its sheet's, in ISO 8601, or empty.
        keys: The pseudonyms that name it, its accession number's among them.
    """

    cohort: str
    study: str
    instance: str
    pixels: str
    date: str
    keys: list[str]


class DatedReport(NamedTuple):
    """A version of a report.

    Attributes:
        studies: Those with images that it is about.
        date: The study's, or empty.
        issued: When it was signed, or empty.
        batch: The number of the cohort's ingest that last gave it.
    """

    cohort: str
    key: str
    accession: str
    studies: list[str]
    date: str
    issued: str
    batch: int


class IngestTimes(NamedTuple):
    """When things were last taken in, as the log has it.

    Attributes:
        batches: For each cohort, the time of each batch of reports, the first first.
        cohorts: When anything last entered each cohort.
    """

    instances: dict[str, str]
    batches: dict[str, list[str]]
    cohorts: dict[str, str]


class StudyDates:
    def __init__(self, store: Encrypted) -> None:
        self._store = store

    def images(self) -> Iterator[DatedImage]:
        for row in self._store.rows(
            "SELECT cohort, study, members.id AS instance, original AS pixels, "
            "coalesce(cases.record ->> '$.date', '') AS date, "
            "members.record -> '$.identity.keys' AS keys "
            "FROM members JOIN cases ON cases.id = case_id UNION ALL "
            "SELECT DISTINCT cohort, study, '', '', coalesce(case_record ->> '$.date', ''), '[]' "
            "FROM study_slices"
        ):
            yield DatedImage(**{**row, "keys": json.loads(row["keys"])})

    def reports(self) -> Iterator[DatedReport]:
        for row in self._store.rows(
            "SELECT cohort, key, link ->> 1 AS accession, link -> 2 AS studies, batch, "
            "coalesce(record ->> '$.date', '') AS date, "
            "coalesce(record ->> '$.issued', '') AS issued FROM report_versions"
        ):
            yield DatedReport(**{**row, "studies": json.loads(row["studies"])})

    def ingest_times(self) -> IngestTimes:
        times = IngestTimes({}, defaultdict(list), {})
        for row in self._store.rows(
            "SELECT time, action, detail ->> 'cohort' AS cohort, detail ->> 'member' AS member "
            "FROM audit WHERE action IN ('image.add', 'erase.cohort', 'cohort.create') "
            "OR action GLOB 'ingest.*' OR action GLOB 'listen.*' ORDER BY number"
        ):
            times.cohorts[row["cohort"]] = row["time"]
            if row["action"] == "image.add":
                times.instances[row["member"]] = row["time"]
            elif row["action"] == "ingest.reports":
                times.batches[row["cohort"]].append(row["time"])
            elif row["action"] == "erase.cohort":  # its batches are counted from 1 again
                times.batches.pop(row["cohort"], None)
        return times
