"""These screens take in studies: a form, then a preview before anything is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar, Literal, get_args

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from overread.core.consensus import CHOICES, Label
from overread.core.names import checked_name
from overread.core.pick_rule import SlicePick
from overread.core.progress import Progress
from overread.ingest.picking import Filters, RuleChoice, views_named
from overread.ingest.sheets import headings
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints
from overread.services.cohorts.annotations import Annotations
from overread.services.cohorts.ingest import ingest
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.cohorts.summaries import (
    ColumnSummary,
    IngestPreview,
    IngestSummary,
)
from overread.services.folders import Folders
from overread.vault.store import Vault
from overread_tui.frame.dialogs import AskDialog, Choose
from overread_tui.frame.form import Form, sends
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest, once, opens
from overread_tui.screens.cohorts.cohort import CohortScreen, ExcludedScreen, format_preview
from overread_tui.session import apart
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import MUTED, STRONG, safe

_COMMAND = (
    "overread ingest PATH --labels SHEET --cohort NAME [--dry-run]\n"
    "overread ingest --reports PATH --findings A,B --cohort NAME"
)
# A choice that is not listed in one of these leaves the cohort's own setting as it is.
_UNMENTIONED: Mapping[str, Literal["absent", "unlabelled"]] = {
    "absent": "absent",
    "unlabelled": "unlabelled",
}
_YES_OR_NO = {"yes": True, "no": False}
_MEANINGS: Mapping[str, Label] = {"unlabelled": "", "negative": "no", "positive": "yes"}
_KEPT = "the cohort's own, or middle"
_WHOLE = "whole studies"
_PICKS: Mapping[str, SlicePick] = {pick: pick for pick in get_args(SlicePick)}
_RULES = {"majority, if readers are named": None, **{rule.value: rule for rule in CHOICES}}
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


class IngestScreen(Form):
    TITLE = "Ingest"
    BUTTON = "Preview"
    ABOUT = (
        "Images are rendered, pseudonymised and stored in the vault; the files stay as they are. "
        "A preview comes first. Ingesting again adds only what is new."
    )
    COMMAND = _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [sends("Preview", "See how the input would be read.")]

    def __init__(self) -> None:
        super().__init__()
        self._studies = PathEntry(
            "Studies",
            "A folder, a ZIP archive, a DICOMDIR or one file. Ctrl-O browses. Leave it blank to "
            "give only labels or reports.",
            folders=True,
        )
        self._labels = PathEntry(
            "Label sheet",
            "CSV or Excel: a row for each study, with its accession number and a column for each "
            "finding.",
            blank="none",
        )
        self._reports = PathEntry(
            "Reports",
            "Radiologists' reports: a sheet, HL7, FHIR, DICOM SR, or a folder. They may come "
            "before their images.",
            blank="none",
            folders=True,
        )
        self._findings = TextEntry(
            "Findings",
            "The labels to read from the reports, such as pneumothorax,effusion.",
            blank="the cohort's own, or none",
        )
        self._unmentioned = ChoiceField(
            "Not mentioned is",
            "What a finding that a report leaves out is.",
            ("the cohort's own, or absent", *_UNMENTIONED),
        )
        self._preliminary = ChoiceField(
            "Preliminary too",
            "Use a preliminary report where a study has no final one.",
            ("the cohort's own, or no", *_YES_OR_NO),
        )
        self._match = ChoiceField(
            "Match patients",
            "Attach a report only if its patient is the study's. Say no for de-identified images.",
            ("the cohort's own, or yes", *_YES_OR_NO),
        )
        self._accession = TextEntry(
            "Accession field",
            "The HL7 field with the accession number, such as OBR-18, or auto.",
            blank="the cohort's own, or detected",
        )
        self._cohort = TextEntry("Cohort", "The name of a new or existing cohort, such as chest.")
        self._questions = PathEntry(
            "Question set", "Your own, CARES, MediConfusion or VQA-RAD.", blank="none"
        )
        self._split = TextEntry(
            "Split", "Only this split of the questions, such as test.", blank="all"
        )
        self._blank = ChoiceField("A blank is", "What an empty label means.", list(_MEANINGS)[:2])
        self._unsure = ChoiceField("-1 or ? is", "What an uncertain label means.", _MEANINGS)
        self._words = TextEntry("Other labels", "Such as x=positive, nil=negative.", blank="none")
        self._disagreement = ChoiceField(
            "Readers disagree",
            "Take the majority's label, a positive from any reader, or only unanimous labels.",
            _RULES,
        )
        self._worksheet = TextEntry("Worksheet", "Read only this worksheet.", blank="all")
        self._encoding = TextEntry(
            "Encoding", "A text sheet's code page: cp1250.", blank="detected"
        )
        self._wording = PathEntry("Wording", "Your own words for findings.", blank="built in")
        self._modality = TextEntry("Modalities", "Take only these, such as CR,DX.", blank="all")
        self._view = TextEntry("Views", "Take only these, such as PA or frontal.", blank="all")
        self._part = TextEntry("Body parts", "Take only these, such as CHEST.", blank="all")
        self._prefer = TextEntry("Preferred view", "Which view is a study's case.", blank="frontal")
        self._pick = ChoiceField(
            "Slice or frame",
            "Which one becomes the study's case. `all` makes each file a case.",
            (_KEPT, *_PICKS),
        )
        self._keep = ChoiceField(
            "Keep",
            "Whole studies keep every view, each CT or MR as a volume, and each study's prior.",
            ("the cohort's own, or one image", _WHOLE),
        )
        self._series = TextEntry(
            "Preferred series",
            "Words in the description of the series that is a whole study's volume, such as FLAIR.",
            blank="the fullest axial one",
        )

    def fields(self) -> ComposeResult:
        yield from (self._studies, self._labels, self._reports, self._findings, self._cohort)

    def extras(self) -> ComposeResult:
        yield from (self._questions, self._split, self._blank, self._unsure, self._words)
        yield self._disagreement
        yield from (self._worksheet, self._encoding, self._wording, self._modality, self._view)
        yield from (self._part, self._prefer, self._pick, self._keep, self._series)
        yield from (self._unmentioned, self._preliminary, self._match, self._accession)

    @once
    async def action_submit(self) -> None:
        labels, questions = self._labels.existing(), self._questions.existing()
        wording, hints = self._wording.existing(), self._hints()
        reports = self._report_options()
        if not (labels or questions or reports):
            self._studies.required()
        if self._split.text:
            self._questions.required()
        studies, views = self._studies.existing(), views_named(tuple(self._view.names))
        request = IngestRequest(
            cohort=checked_name(self._cohort.required(), "cohort"),
            paths=[studies] if studies else [],
            labels=labels,
            questions=questions,
            wording=wording,
            split=self._split.text or None,
            hints=hints,
            filters=Filters(tuple(self._modality.names), views, tuple(self._part.names)),
            rule=RuleChoice(
                _PICKS.get(self._pick.text),
                views_named(tuple(self._prefer.names)),
                self._keep.text == _WHOLE,
                tuple(self._series.names),
            ),
            reports=reports,
        )
        self.go(PreviewScreen(request))

    def _report_options(self) -> ReportOptions:
        path = self._reports.existing()
        return ReportOptions(
            paths=[path] if path else [],
            findings=self._findings.names,
            unmentioned=_UNMENTIONED.get(self._unmentioned.text),
            preliminary=_YES_OR_NO.get(self._preliminary.text),
            accession_field=self._accession.text or None,
            match_patients=_YES_OR_NO.get(self._match.text),
        )

    def _hints(self) -> Hints:
        stated = [entry.rpartition("=") for entry in self._words.names]
        if any(not word or meaning.strip() not in _MEANINGS for word, _, meaning in stated):
            raise self._words.refusal("are not valid.", self._words.hint)
        words = {word.strip(): _MEANINGS[meaning.strip()] for word, _, meaning in stated}
        vocabulary = Vocabulary(_MEANINGS[self._blank.text], _MEANINGS[self._unsure.text], words)
        return Hints(
            worksheet=self._worksheet.text or None,
            vocabulary=vocabulary,
            encoding=self._encoding.text or None,
            disagreement=_RULES[self._disagreement.text],
        )


class PreviewScreen(Page):
    TITLE = "Preview"
    ABOUT = (
        "Nothing is stored yet. Check what each column was taken for, and that the counts are the "
        "ones you expect. Only headers were read, so images may still be left out or held."
    )
    COMMAND = _COMMAND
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
