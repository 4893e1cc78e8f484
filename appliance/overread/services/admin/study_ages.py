"""This module dates each study in the vault, and finds those from before a day.

Where dates differ the latest counts, so that a study is never taken for older than it is.
"""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, timedelta

from overread.ingest.images.examination import is_real_date
from overread.vault.erasure_scope import Scope
from overread.vault.store import Vault
from overread.vault.study_dates import DatedImage, DatedReport, IngestTimes


@dataclass(frozen=True, slots=True)
class Ages:
    """How the vault's studies lie about a day. A report with no image counts as a study.

    Attributes:
        scope: What erases the old ones.
        old: The studies from before the day, those that go by their ingest included.
        newer: The dated studies that stay.
        by_ingest: The old studies that have no date, and were taken in before the day.
        undated: The studies that have no date, and stay.
    """

    scope: Scope
    old: int
    newer: int
    by_ingest: int
    undated: int


@dataclass(slots=True, repr=False)
class _Study:
    """A study's date and the day of its last ingest, each in ISO 8601 or empty."""

    date: str = ""
    ingested: str = ""
    images: list[DatedImage] = field(default_factory=list)


def ages_of(vault: Vault, before: date, today: date, *, by_ingest: bool) -> Ages:
    """Sort the studies. With `by_ingest`, one with no date is as old as its last ingest."""
    times, day = vault.study_dates.ingest_times(), before.isoformat()
    reports: dict[str, list[DatedReport]] = defaultdict(list)
    for version in vault.study_dates.reports():
        reports[f"{version.cohort} {version.key}"].append(version)
    studies = _with_images(vault.study_dates.images(), reports.values(), times, today)
    by_key: dict[str, list[_Study]] = defaultdict(list)
    for study in studies.values() if reports else ():
        for key in {key for image in study.images for key in image.keys}:
            by_key[key].append(study)

    def is_old(study: _Study) -> bool:
        return "" < (study.date or (study.ingested if by_ingest else "")) < day

    old_reports, without_images = [], {}
    for name, versions in reports.items():
        about = [studies[each] for v in versions for each in v.studies if each in studies]
        if not about:
            # Another cohort may have the images of a report that states no date.
            namesakes = (study for each in versions for study in by_key.get(each.accession, ()))
            dated = _date_of(versions, today) or max((s.date for s in namesakes), default="")
            about = [_Study(dated, max(_ingest_of(each, times) for each in versions))]
            without_images[name] = about[0]
        if all(map(is_old, about)):
            old_reports.append(name)

    everything = [*studies.values(), *without_images.values()]
    old = [each for each in everything if is_old(each)]
    old_studies = [name for name, each in studies.items() if is_old(each)]
    return Ages(
        Scope(before=day, studies=old_studies, reports=old_reports),
        old=len(old),
        newer=sum(each.date >= day for each in everything),
        by_ingest=sum(not each.date for each in old),
        undated=sum(not (each.date or is_old(each)) for each in everything),
    )


def _with_images(
    images: Iterable[DatedImage],
    reports: Iterable[list[DatedReport]],
    times: IngestTimes,
    today: date,
) -> dict[str, _Study]:
    """Date each study by its images, or else by its report, or else by a copy of its pixels."""
    studies: dict[str, _Study] = defaultdict(_Study)
    for image in images:
        studies[image.study].images.append(image)
    for study in studies.values():
        study.date = _latest((each.date for each in study.images), today)
        added = [times.instances.get(each.instance, "") for each in study.images]
        study.ingested = (max(added) or max(times.cohorts.get(e.cohort, "") for e in study.images))[
            :10
        ]
    reported: dict[str, list[DatedReport]] = defaultdict(list)
    for versions in reports:
        for name in {name for each in versions for name in each.studies}:
            reported[name] += versions
    of_pixels: dict[str, str] = defaultdict(str)
    for name, study in studies.items():
        study.date = study.date or _date_of(reported.get(name, []), today)
        for image in study.images:
            of_pixels[image.pixels] = max(of_pixels[image.pixels], study.date)
    for study in studies.values():
        copies = (of_pixels[each.pixels] for each in study.images if each.pixels)
        study.date = study.date or max(copies, default="")
    return dict(studies)


def _date_of(versions: list[DatedReport], today: date) -> str:
    """Return the date that a report gives its study, or else the day on which it was signed."""
    stated = _latest((each.date for each in versions), today)
    return stated or _latest((each.issued for each in versions), today)


def _ingest_of(version: DatedReport, times: IngestTimes) -> str:
    batch = times.batches.get(version.cohort, [])[version.batch - 1 : version.batch]
    return max(batch, default=times.cohorts.get(version.cohort, ""))[:10]


def _latest(dates: Iterable[str], today: date) -> str:
    """Return the latest date that can be a study's. An anonymiser's may lie in the future."""
    credible = [""]
    for each in dates:
        with suppress(ValueError):
            if is_real_date(day := date.fromisoformat(each[:10])) and day <= today + timedelta(1):
                credible.append(day.isoformat())
    return max(credible)
