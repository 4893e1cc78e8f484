"""This module takes reports into a cohort, from files or from the DICOM receiver."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from pathlib import Path
from typing import Literal

from overread.core.cohort import finding_key
from overread.core.errors import LabelError, join_names
from overread.core.hashing import digest
from overread.core.progress import Progress, unwatched
from overread.core.study_report import ReportSettings, StoredVersion
from overread.ingest.reports.hl7 import ACCESSION_FIELDS, USUAL_FIELDS
from overread.ingest.reports.reading import read_reports
from overread.ingest.reports.version import ACCESSION, ReportVersion, Skipped, SkipReason
from overread.ingest.sheets.wording import Wording
from overread.ingest.sources import Source
from overread.services.cohorts.reports.keys import keeps_accessions, pseudonymous
from overread.services.cohorts.reports.labelling import require_known
from overread.services.cohorts.reports.summary import ReportsRead, SkippedFile
from overread.services.cohorts.reports.updating import in_batches
from overread.services.folders import Folders
from overread.services.models.vocabulary_file import site_vocabulary
from overread.services.settings import site_settings
from overread.vault.store import Vault
from overread.vault.study_reports import Link

DETECTED = "auto"


@dataclass(frozen=True, slots=True)
class ReportOptions:
    """What an ingest is told of reports. Where it is told nothing, the cohort's setting stays."""

    paths: Sequence[Path] = field(default=(), repr=False)
    findings: Sequence[str] = ()
    unmentioned: Literal["absent", "unlabelled"] | None = None
    preliminary: bool | None = None
    accession_field: str | None = None
    match_patients: bool | None = None

    def __bool__(self) -> bool:
        return bool(self.paths or self.findings or self._stated())

    def settings(
        self, folders: Folders, stored: ReportSettings | None, wording: Wording
    ) -> ReportSettings:
        """Return the cohort's settings with these options, or raise if one cannot be used."""
        settings, vocabulary = stored or ReportSettings(), site_vocabulary(folders)
        named = {key: wording.phrasings(key) for key in map(finding_key, self.findings)}
        settings = settings.replace(
            **self._stated(),
            findings={**settings.findings, **named},
            vocabulary=vocabulary.as_json(),
        )
        require_known(settings.findings, vocabulary)
        by_site = site_settings(folders.home).accession_field
        chosen = (self.accession_field or by_site or settings.accession_field).upper()
        if chosen not in ("", DETECTED.upper(), *ACCESSION_FIELDS):
            raise LabelError(
                f"The accession number cannot be read from {chosen}.",
                remedy=f"Choose from: {join_names([*ACCESSION_FIELDS, DETECTED])}.",
            )
        return settings.replace(accession_field=chosen if chosen in ACCESSION_FIELDS else "")

    def _stated(self) -> dict[str, object]:
        names = ("unmentioned", "preliminary", "accession_field", "match_patients")
        return {name: value for name in names if (value := getattr(self, name)) is not None}


def take_files(
    vault: Vault,
    cohort: str,
    settings: ReportSettings,
    files: Sequence[Source],
    encoding: str | None = None,
    progress: Progress = unwatched,
) -> ReportsRead:
    """Store the settings, and every version in these files."""
    counts: Counter[SkipReason | None] = Counter()
    skipped: list[SkippedFile] = []

    def versions() -> Iterator[ReportVersion]:
        found = groupby(read_reports(files, encoding, progress), key=lambda each: each[0])
        for source, own in found:
            reasons: Counter[SkipReason | None] = Counter()
            for _, each in own:
                reasons[each.reason if isinstance(each, Skipped) else None] += 1
                if not isinstance(each, Skipped):
                    yield each
            counts.update(reasons)
            if None not in reasons and (reason := reasons.most_common(1)[0][0]):
                skipped.append(SkippedFile(file=source.name, reason=reason))

    added = take_versions(vault, cohort, settings, versions())
    return ReportsRead(
        versions=counts[None],
        added=added,
        passed_over={reason: counts[reason] for reason in SkipReason if counts[reason]},
        files_passed_over=skipped,
    )


def take_versions(
    vault: Vault, cohort: str, settings: ReportSettings, versions: Iterable[ReportVersion]
) -> int:
    """Store the settings and these versions, and return how many of those are new."""
    store, added, is_kept = vault.study_reports, 0, keeps_accessions(vault)
    number = store.begin(cohort, settings)
    for batch in in_batches(versions):
        stored = [pseudonymous(vault, each, number) for each in batch]
        names = (digest(replace(each, batch=0))[:32] for each in stored)
        with vault.cohorts.transaction():
            added += store.add(cohort, zip(names, map(_first_link, stored), stored, strict=True))
            vault.accessions.keep(
                (key.exact, clear.accessions[name])
                for clear, own in zip(batch, stored, strict=True)
                for name, key in own.accessions.items()
                if is_kept
            )
    return added


def _first_link(version: StoredVersion) -> Link:
    """Return the likeliest link, which stands until the version is matched with the rest."""
    keys = (version.accessions.get(name) for name in (ACCESSION, *USUAL_FIELDS, *ACCESSION_FIELDS))
    accession = min(filter(None, keys), key=lambda key: not key.has_digits, default=None)
    return Link(accession.exact, accession.exact) if accession else Link(version.study_uid)
