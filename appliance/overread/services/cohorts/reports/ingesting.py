"""This module is the part of an ingest, or of its dry run, that deals with reports."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from overread.core.cohort_counts import LabelCounts
from overread.core.label_origin import LabelSource
from overread.core.progress import Progress
from overread.core.study_report import ReportSettings
from overread.ingest.sources import Source
from overread.services.cohorts.annotations import count_labels
from overread.services.cohorts.header_scan import HeaderScan
from overread.services.cohorts.reports.keys import note_study
from overread.services.cohorts.reports.matching import Matcher
from overread.services.cohorts.reports.summary import ReportCounts, ReportsRead, count_reports
from overread.services.cohorts.reports.taking import take_files
from overread.services.cohorts.reports.updating import update_reports
from overread.services.cohorts.summaries import IngestOutcome


@dataclass(slots=True)
class ReportIngest:
    """The reports of one ingest. It keeps what it learns at each step, for `outcome`."""

    settings: ReportSettings
    files: Sequence[Source]
    encoding: str | None
    progress: Progress
    read: ReportsRead = field(default_factory=ReportsRead)
    counts: ReportCounts | None = None
    guessed: Sequence[str] = ()

    def take(self, header_scan: HeaderScan) -> None:
        """Store the reports that were given, and those that lie among the images."""
        intake = header_scan.intake
        files = {each.location: each for each in (*self.files, *header_scan.structured)}
        self.read = take_files(
            *(intake.vault, intake.cohort, self.settings),
            *(list(files.values()), self.encoding, self.progress),
        )

    def count(self, header_scan: HeaderScan, matcher: Matcher | None) -> None:
        self.counts = count_reports(header_scan.intake.vault, header_scan.intake.cohort)
        if matcher:
            fields = sorted({ranked[0] for ranked in matcher.fields.values()})
            self.read = self.read.replace(accession_fields=fields)
            self.guessed = sorted(matcher.guessed)

    def preview(
        self, header_scan: HeaderScan, sheet: Mapping[str, Mapping[str, str]]
    ) -> dict[str, LabelCounts]:
        """Return the counts of the labels that the cases would have, and store nothing.

        `sheet` has the label sheet's labels for each case, by its `Identity.instance`.
        """
        vault, cohort = header_scan.intake.vault, header_scan.intake.cohort
        with vault.database.rehearsal():
            vault.cohorts.create(cohort, header_scan.intake.rule)
            for each in header_scan.found:
                note_study(vault, each.header, each.identity)
            self.take(header_scan)
            matcher = update_reports(vault, cohort, header_scan.identities, self.progress)
            self.count(header_scan, matcher)
            read: dict[str, dict[str, str]] = {
                study: {finding: reading.label for finding, reading in each.readings.items()}
                for each in vault.study_reports.all(cohort)
                for study in each.studies
            }
        said = {e.instance: dict(read.get(e.study, {})) for e in header_scan.identities}
        for case, labels in sheet.items():
            said[case] |= {finding: label for finding, label in labels.items() if label}
        stored = vault.questions.labels(cohort)
        for instance in header_scan.instances:
            origins, case = vault.questions.label_origins(instance), instance.identity.instance
            for finding, label in stored.get(instance.id, ()):
                new = LabelSource.SHEET if finding in sheet.get(case, {}) else LabelSource.REPORT
                if origins[finding][1].source.beats(new):
                    said[case][finding] = label
        return count_labels([said[case] for case in sheet], self.settings.findings)

    def outcome(self, outcome: IngestOutcome, images: int) -> IngestOutcome:
        """Return an ingest's outcome with what became of the reports."""
        return outcome.replace(
            reports_read=self.read,
            study_reports=self.counts,
            warnings=[*outcome.warnings, *self._warnings(images)],
        )

    def _warnings(self, images: int) -> Iterator[str]:
        if self.counts:
            yield from self.counts.warnings()
            if images and self.counts.studies and not self.counts.with_images:
                yield "No report fits an image of the cohort. Check their accession numbers."
        for name in self.guessed:
            yield (
                f"The accession number was taken from {name}, but another field could hold it too, "
                "and no image decides. If it is the other, give --accession-field."
            )
