"""This module counts a cohort's reports, and words the warnings about them."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from overread.core.cohort_counts import LabelCounts
from overread.core.errors import join_names
from overread.core.records import Record
from overread.core.study_report import Mention, Standing
from overread.ingest.reports.version import SkipReason
from overread.vault.store import Vault

ONLY_REPORTS = "no images yet, so the counts are those of its reports"
READING_HEADINGS = ("In the reports", *(e.replace("_", " ").capitalize() for e in Mention))


class SkippedFile(Record):
    """A file that gave no report at all. Its name can hold a patient's, and is never stored."""

    file: str
    reason: SkipReason


class ReportsRead(Record):
    """What one ingest found in the reports that it was given.

    Attributes:
        versions: The versions that were read. `added` counts those that the cohort lacked.
        passed_over: The messages, rows and files that gave none, by reason.
        accession_fields: The HL7 fields that were taken for the accession number.
    """

    versions: int = 0
    added: int = 0
    passed_over: Mapping[SkipReason, int] = {}
    files_passed_over: Sequence[SkippedFile] = ()
    accession_fields: Sequence[str] = ()


class ReportCounts(Record):
    """The reports that a cohort holds, counted by study.

    Attributes:
        studies: Those with a report to go by, of which some are `preliminary` or `with_images`.
        not_used: The others, by reason.
        readings: For each finding, how many of those reports say what.
        labels: For each finding, the labels that they give, whether or not they have images.
    """

    studies: int
    preliminary: int
    with_images: int
    not_used: Mapping[Standing, int]
    readings: Mapping[str, Mapping[Mention, int]]
    labels: Mapping[str, LabelCounts]
    unmentioned: str

    def warnings(self) -> Iterator[str]:
        if others := self.not_used.get(Standing.OTHER_PATIENT):
            yield (
                f"Reports that were not attached, since their accession number is another "
                f"patient's in the images: {others}. If the images have patient IDs of their own, "
                "as after de-identification, give --no-match-patients."
            )
        if not self.studies:
            yield "The cohort has no report that can be used. Give reports with --reports."
        if unread := max((n[Mention.UNREADABLE] for n in self.readings.values()), default=0):
            yield (
                f"Reports that give no label, since they describe nothing, are not in English or "
                f"are too long: {unread}."
            )
        named = (Mention.PRESENT, Mention.ABSENT, Mention.UNCERTAIN)
        silent = [f for f, n in self.readings.items() if not any(n[each] for each in named)]
        if silent and self.studies:
            yield (
                f"No report speaks of: {join_names(silent)}. Try one with `overread judge read`, "
                "and put your own words for it in vocabulary.toml."
            )


def count_reports(vault: Vault, cohort: str) -> ReportCounts | None:
    """Return the counts of a cohort's reports, or None if it was never given any."""
    if (settings := vault.study_reports.settings(cohort)) is None:
        return None
    standings: Counter[Standing] = Counter()
    said: Counter[tuple[str, str]] = Counter()
    with_images = 0
    for report in vault.study_reports.all(cohort):
        standings[report.standing] += 1
        if report.standing.is_usable and report.studies:
            with_images += 1
        for finding, reading in report.readings.items():
            said.update([(finding, reading.mention), (finding, reading.label)])
    return ReportCounts(
        studies=standings[Standing.FINAL] + standings[Standing.PRELIMINARY],
        preliminary=standings[Standing.PRELIMINARY],
        with_images=with_images,
        not_used={
            each: standings[each] for each in Standing if not each.is_usable and standings[each]
        },
        readings={f: {each: said[f, each] for each in Mention} for f in settings.findings},
        labels={
            f: LabelCounts(positive=said[f, "yes"], negative=said[f, "no"], unlabelled=said[f, ""])
            for f in settings.findings
        },
        unmentioned=settings.unmentioned,
    )


def report_lines(counts: ReportCounts, read: ReportsRead | None) -> Iterator[str]:
    """Yield what the command and the UI say of the reports, but for the table of readings."""
    if read and (read.versions or read.passed_over):
        yield f"Versions of reports read: {read.versions:,}, of which {read.added:,} are new."
        for reason, count in read.passed_over.items():
            yield f"  Passed over, since {reason.meaning}: {count:,}"
    if read and read.accession_fields:
        yield f"The accession number was taken from {join_names(read.accession_fields)}."
    drafts = f" ({counts.preliminary:,} preliminary)" if counts.preliminary else ""
    yield (
        f"Studies with a report: {counts.studies:,}{drafts}. With images too: "
        f"{counts.with_images:,}."
    )
    for standing, count in counts.not_used.items():
        yield f"  Not used, since {standing.meaning}: {count:,}"
    if counts.readings:
        yield labelling_rule(counts.unmentioned)


def labelling_rule(unmentioned: str) -> str:
    silence = "counts as absent" if unmentioned == "absent" else "gives no label"
    return f"Uncertain gives no label. A finding that is not mentioned {silence}."
