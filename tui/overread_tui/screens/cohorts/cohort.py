"""These screens show what a cohort holds, and what was left out of it."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from overread.analysis.cohorts import disagreement
from overread.analysis.overview.words import several
from overread.core.cohort_counts import LabelCounts, ReaderCounts
from overread.ingest.exclusion import Reason
from overread.services import inventory
from overread.services.cohorts.listing import describe_cohort
from overread.services.cohorts.no_image import no_image
from overread.services.cohorts.reports.summary import (
    ONLY_REPORTS,
    READING_HEADINGS,
    ReportCounts,
    ReportsRead,
    SkippedFile,
    report_lines,
)
from overread.services.cohorts.summaries import (
    CohortOverview,
    ExcludedFile,
    IngestOutcome,
    IngestPreview,
    IngestSummary,
    RowNumber,
)
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest
from overread_tui.screens.cohorts.choose import ChooseScreen
from overread_tui.screens.cohorts.held import HeldScreen
from overread_tui.screens.cohorts.pairs import PairsScreen
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import (
    HEADING,
    MUTED,
    STRONG,
    caution,
    facts,
    joined,
    line,
    press,
    safe,
)

_FIRST_FEW = 10


class CohortScreen(Page):
    ABOUT = (
        "A case is one image of one study, or a whole study with its films, volume and prior. "
        "A held image may show identifiers, and no model sees it "
        "until you release or mask it. The names of left-out files are not stored, since they can "
        "name patients: they are shown only straight after an ingest."
    )
    COMMAND = "overread ingest PATH --cohort NAME\noverread held list --cohort NAME"
    NEEDS: ClassVar = {"held": "image.view", "pairs": "pairs.view", "choose": "cohort.count"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "choose", "Choose studies", tooltip="List the studies to pull, by reports."),
        Binding("h", "held", "Held images", tooltip="Release, mask or discard held images."),
        Binding("p", "pairs", "Pairs", tooltip="Accept or reject the confusing pairs mined here."),
        Binding("e", "excluded", "Left out", tooltip="List the files that this ingest left out."),
    ]

    def __init__(self, name: str, ingested: IngestSummary | None = None) -> None:
        super().__init__()
        self.title, self._cohort, self._ingested = f"Cohort {name}", name, ingested
        self._has_findings = False

    def body(self) -> ComposeResult:
        yield Prose(self._cohort)

    def offers(self, action: str) -> bool:
        if action == "choose":
            return self._has_findings
        return action != "excluded" or bool(self._ingested)

    def on_screen_resume(self) -> None:
        self._load()

    @latest
    async def _load(self) -> None:
        for each in await self.session.do(inventory.cohorts):
            if each.name == self._cohort:
                size = safe(several(each.images, "image"), STRONG)
                self.query_one(Prose).show(line(size, safe(". Counting the labels…", MUTED)))
        counts = await self.session.do(describe_cohort, self._cohort)
        self._has_findings = bool(counts.study_reports and counts.study_reports.readings)
        self.refresh_bindings()
        self.query_one(Prose).show(format_cohort(counts, self._ingested))

    def action_choose(self) -> None:
        self.go(ChooseScreen(self._cohort))

    def action_held(self) -> None:
        self.go(HeldScreen(self._cohort))

    def action_pairs(self) -> None:
        self.go(PairsScreen(self._cohort))

    def action_excluded(self) -> None:
        if self._ingested:
            self.go(ExcludedScreen(self._ingested))


class ExcludedScreen(Page):
    TITLE = "Left out"
    ABOUT = "Every file that did not become a case, or gave no report, with the reason."
    COMMAND = "overread ingest PATH --cohort NAME --json"

    def __init__(self, outcome: IngestOutcome) -> None:
        super().__init__()
        passed_over = outcome.reports_read.files_passed_over if outcome.reports_read else ()
        self._files: list[ExcludedFile | SkippedFile] = [*outcome.excluded, *passed_over]
        self._rows = RowTable[ExcludedFile | SkippedFile](
            several(len(self._files), "file"),
            (TableColumn("File", 24, grow=1), TableColumn("Because", 40, grow=1, most=70)),
            lambda file: (lambda width: _tail(file.file, width), file.reason.meaning),
        )

    def body(self) -> ComposeResult:
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._files, "No file is left out.")


def _tail(path: str, width: int) -> Content:
    return safe(path if len(path) <= width else f"…{path[1 - width :]}")


def format_preview(preview: IngestPreview) -> Content:
    """Return the text that describes a dry run."""
    images = several(preview.images, "image")
    stored = f"Up to {images} would be cases. "
    if preview.study_reports and not preview.images:
        stored = f"The cohort would have {several(preview.study_reports.studies, 'report')}. "
    lead = line(safe(stored, STRONG), press("i", "ingest."))
    return _paragraphs(
        joined([lead, *_cautions(_warnings(preview))]),
        _label_table(preview.findings),
        *_about_reports(preview.study_reports, preview.reports_read),
        _reader_table(preview.readers),
        _exclusion_table(Counter(file.reason for file in preview.excluded)),
        joined(_match_lines(preview)),
    )


def format_cohort(cohort: CohortOverview, ingested: IngestSummary | None) -> Content:
    """Return the text that describes a cohort, and the ingest that has just ended, if one has."""
    size = f"{several(cohort.images, 'image')} of {several(cohort.patients, 'patient')}"
    new = f", {ingested.added:,} of them new" if ingested else ""
    lead = [safe(f"{size}{new}.", STRONG)]
    if cohort.study_reports and not cohort.images:
        lead = [safe(f"It has {ONLY_REPORTS}.", STRONG)]
        if cohort.study_reports.readings:
            lead.append(press("s", "choose the studies to pull."))
    if cohort.held:
        waiting = caution(f"{several(cohort.held, 'image')} held for review. ")
        lead.append(line(waiting, press("h", "decide.")))
    warnings, exclusions, notes = [*cohort.warnings, *cohort.shortcuts], cohort.exclusions, []
    if ingested:
        warnings = [*_warnings(ingested), *warnings]
        exclusions = exclusions or Counter(file.reason for file in ingested.excluded)
        notes = list(_match_lines(ingested))
        if ignored := ingested.windows_ignored:
            notes.append(
                f"Images whose window was unusable, shown over their full range: {ignored:,}"
            )
    if reports := cohort.study_reports:
        warnings += reports.warnings()
    counts_by_kind = {
        **cohort.groups,
        "studies": cohort.study_parts.counts,
        "questions": dict(cohort.questions),
    }
    return _paragraphs(
        joined([*lead, *_cautions(warnings)]),
        _label_table(cohort.findings if cohort.images or not reports else reports.labels),
        *_about_reports(reports, ingested.reports_read if ingested else None),
        _reader_table(cohort.readers),
        facts(
            (name.capitalize(), ", ".join(f"{kind} ({n:,})" for kind, n in counts.items() if n))
            for name, counts in counts_by_kind.items()
            if any(counts.values())
        ),
        _exclusion_table(exclusions),
        joined(notes),
    )


def _paragraphs(*parts: Content | None) -> Content:
    return joined(filter(None, parts), "\n\n")


def _warnings(summary: IngestSummary | IngestPreview) -> list[str]:
    failure = no_image(summary) if summary.excluded else None
    return [failure.cause, *summary.warnings] if failure else summary.warnings


def _cautions(texts: Sequence[str]) -> list[Content]:
    return list(map(caution, dict.fromkeys(texts)))


def _label_table(findings: Mapping[str, LabelCounts]) -> Content | None:
    if not findings:
        return None
    width = min(max(map(len, ["Finding", *findings])), 36)
    head = safe(f"{'Finding':{width}}{'Positive':>10}{'Negative':>10}{'Unlabelled':>12}", HEADING)
    rows = (
        f"{name[:width]:{width}}{n.positive:10,}{n.negative:10,}{n.unlabelled:12,}"
        for name, n in findings.items()
    )
    return joined([head, *rows])


def _about_reports(counts: ReportCounts | None, read: ReportsRead | None) -> Iterator[Content]:
    if counts:
        yield joined(report_lines(counts, read))
    if counts and counts.readings:
        first, *others = READING_HEADINGS
        width = min(max(map(len, [first, *counts.readings])), 24)
        head = safe(f"{first:{width}}" + "".join(f"  {each}" for each in others), HEADING)
        rows = (
            f"{name[:width]:{width}}"
            + "".join(f"{n:{len(e) + 2},}" for e, n in zip(others, said.values(), strict=True))
            for name, said in counts.readings.items()
        )
        yield joined([head, *rows])


def _reader_table(readers: Mapping[str, ReaderCounts]) -> Content | None:
    if not readers:
        return None
    rows = (
        f"{finding}: {disagreed:,} of {cases:,} ({yes:,} positive, {no:,} negative, {left:,} "
        "unlabelled)"
        for finding, cases, disagreed, yes, no, left in disagreement.rows(readers)
    )
    head = safe("Cases on which the readers disagreed", HEADING)
    return joined([head, safe(disagreement.rules_of(readers), MUTED), *rows])


def _exclusion_table(reasons: Counter[str]) -> Content | None:
    if not reasons:
        return None
    meanings = {reason.value: reason.meaning for reason in Reason}
    rows = (f"{n:6,}  {meanings[reason]}" for reason, n in reasons.most_common())
    return joined([safe("Files left out", HEADING), *rows])


def _match_lines(outcome: IngestOutcome) -> Iterator[str]:
    if outcome.key:
        yield f"Rows were matched by their {outcome.key} key."
    if outcome.combining:
        yield outcome.combining
    if asked := outcome.question_set:
        yield f"Question set ({asked.format}): {asked.read} read, {asked.matched} matched."
    yield from _first_few("Rows that match no case", outcome.unmatched_row_numbers)
    yield from _first_few("Rows taken for notes or totals", outcome.skipped_row_numbers)
    if asked:
        yield from _first_few("Questions that match no case", asked.unmatched_row_numbers)
        rejected = [f"row {each.row} ({each.reason})" for each in asked.rejected]
        yield from _first_few("Questions that cannot be scored", rejected)
    yield from _first_few("Images that no row names", outcome.unmatched_files)


def _first_few(what: str, entries: Sequence[RowNumber]) -> Iterator[str]:
    if entries:
        more = ", …" if len(entries) > _FIRST_FEW else ""
        yield f"{what}, {len(entries):,}: {', '.join(map(str, entries[:_FIRST_FEW]))}{more}"
