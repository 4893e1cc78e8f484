"""This screen previews an ingest before anything is stored, and then runs it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from overread.core.progress import Progress
from overread.ingest.picking import Filters, RuleChoice
from overread.ingest.sheets import headings
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints
from overread.services.cohorts.annotations import Annotations
from overread.services.cohorts.ingest import ingest
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.cohorts.summaries import ColumnSummary, IngestPreview, IngestSummary
from overread.services.folders import Folders
from overread.vault.store import Vault
from overread_tui.frame.dialogs import AskDialog, Choose
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest, once, opens
from overread_tui.screens.cohorts.cohort import CohortScreen, ExcludedScreen, format_preview
from overread_tui.session import apart
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import MUTED, STRONG, safe

INGEST_COMMAND = (
    "overread ingest PATH --labels SHEET --cohort NAME [--dry-run]\n"
    "overread ingest --reports PATH --findings A,B --cohort NAME"
)
_ROLES = {
    "finding": "1 or 0 for one finding",
    "list": "the names of all findings present",
    "group": "a subgroup, such as scanner; reports show its values",
    "report": "the radiologist's text",
    "date": "the study's date",
    "indication": "why the study was asked for",
    "accession": "key: the accession number",
    "study": "key: the Study Instance UID",
    "image": "key: the SOP Instance UID",
    "file": "key: the file's name",
    "patient": "the patient's ID, stored as a pseudonym",
    "reader": "who gave the row's labels; not stored",
    "box": "a coordinate of the row's box; not stored",
    "ignore": "not stored",
}


@dataclass(frozen=True, slots=True)
class IngestRequest:
    """The content of the ingest form."""

    cohort: str
    paths: Sequence[Path]
    labels: Path | None
    questions: Path | None
    wording: Path | None
    split: str | None
    hints: Hints
    filters: Filters
    rule: RuleChoice
    reports: ReportOptions

    def read_annotations(self) -> Annotations:
        return Annotations.read(self.labels, self.hints, self.wording, self.questions, self.split)

    def run(
        self, folders: Folders, vault: Vault, dry_run: bool, progress: Progress
    ) -> IngestSummary | IngestPreview:
        return ingest(
            folders,
            vault,
            self.cohort,
            self.paths,
            labels=self.labels,
            hints=self.hints,
            wording=self.wording,
            questions=self.questions,
            split=self.split,
            reports=self.reports,
            filters=self.filters,
            rule=self.rule,
            dry_run=dry_run,
            progress=progress,
        )


class PreviewScreen(Page):
    TITLE = "Preview"
    ABOUT = (
        "Nothing is stored yet. Check what each column was taken for, and that the counts are the "
        "ones you expect. Only headers were read, so images may still be left out or held."
    )
    COMMAND = INGEST_COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("i,ctrl+s", "ingest", "Ingest", tooltip="Store the studies as shown here."),
        opens("Change column", "Say what this column is."),
        Binding("e", "excluded", "Left out", tooltip="List the files that would be left out."),
    ]

    def __init__(self, request: IngestRequest) -> None:
        super().__init__()
        self._request = request
        self._summary: IngestPreview | None = None
        self._columns = RowTable[ColumnSummary](
            "How the sheet was read",
            (
                TableColumn("Column", 14, grow=1),
                TableColumn("Taken as", 20, grow=1),
                TableColumn("Because", 14, 2),
            ),
            _cells,
        )

    @property
    def at_stake(self) -> str:
        stops = "The ingest would stop. What it has stored is kept; run it again to complete it."
        return stops if self.busy("action_ingest") else ""

    def body(self) -> ComposeResult:
        with Container(classes="split"):
            if self._request.labels:
                yield self._columns
            yield Prose("What would be stored")
        yield Meter()

    def on_mount(self) -> None:
        self._preview()

    def offers(self, action: str) -> bool:
        if action in ("ingest", "excluded", "open") and self.at_stake:
            return False
        if action in ("ingest", "excluded"):
            return bool(self._summary)
        return action != "open" or bool(self._request.labels)

    @latest
    async def _preview(self) -> None:
        self._summary = None
        self.refresh_bindings()
        self.query_one(Prose).show(safe(""))
        self._columns.show((), "The sheet could not be read." if self._columns.items else "")
        self._columns.show((await apart(self._request.read_annotations)).columns())
        preview = await self._run(dry_run=True)
        assert isinstance(preview, IngestPreview)
        self._summary = preview
        self.query_one(Prose).show(format_preview(preview))

    @once
    async def action_open(self) -> None:
        if column := self._columns.current:
            choose = Choose(f"What is “{column.heading}”?", _ROLES, column.role)
            if role := await self.app.push_screen_wait(choose):
                hints = self._request.hints
                roles = {**hints.roles, column.heading: ColumnRole(role)}
                names = dict(hints.findings)
                if role == ColumnRole.FINDING and headings.is_vague(column.heading):
                    ask = AskDialog("Which finding?", "A model is asked about it by this name.")
                    if not (name := (await self.app.push_screen_wait(ask) or "").strip()):
                        return
                    names[column.heading] = name
                request = replace(self._request, hints=replace(hints, roles=roles, findings=names))
                await apart(request.read_annotations)  # first, so a refused role changes nothing
                self._request = request
                self._preview()

    @once
    async def action_ingest(self) -> None:
        summary = await self._run(dry_run=False)
        assert isinstance(summary, IngestSummary)
        self.shell.go_home(CohortScreen(summary.cohort, summary))

    def action_excluded(self) -> None:
        if self._summary:
            self.go(ExcludedScreen(self._summary))

    async def _run(self, *, dry_run: bool) -> IngestSummary | IngestPreview:
        self.show_message()
        self.refresh_bindings()
        try:
            with self.query_one(Meter).watching("Looking for files") as progress:
                return await self.session.do(
                    lambda vault: self._request.run(self.folders, vault, dry_run, progress)
                )
        finally:
            self.call_later(self.refresh_bindings)


def _cells(column: ColumnSummary) -> Sequence[TableCell]:
    taken = safe(f"{column.role} {column.name}", STRONG if column.is_stored else MUTED)
    return column.title, taken, safe(column.why, MUTED)
