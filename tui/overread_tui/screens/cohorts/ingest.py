"""Taking in studies: the form, then a preview of how all was read, before anything is stored."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container

from overread.core.names import checked_name
from overread.ingest.picking import Filters, views_named
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints
from overread.services.cohorts.annotations import Annotations
from overread.services.cohorts.ingest import ingest
from overread_tui.frame.dialogs import Choose
from overread_tui.frame.form import Form, sends
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest, once, opens
from overread_tui.screens.cohorts.cohort import CohortScreen, ExcludedScreen, described
from overread_tui.session import apart
from overread_tui.widgets.fields import ChoiceField, PathEntry, TextEntry
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import MUTED, STRONG, safe

_COMMAND = "overread ingest PATH --labels SHEET --cohort NAME [--dry-run]"
_MEANINGS: Mapping[str, Any] = {"unlabelled": "", "negative": "no", "positive": "yes"}
_KEPT = "the cohort's own, or middle"
_ROLES = {
    "finding": "1 or 0 for one finding",
    "list": "the names of all findings present",
    "group": "a subgroup, such as scanner; reports show its values",
    "report": "the radiologist's text",
    "accession": "key: the accession number",
    "study": "key: the Study Instance UID",
    "image": "key: the SOP Instance UID",
    "file": "key: the file's name",
    "patient": "the patient's ID, stored as a pseudonym",
    "ignore": "not stored",
}


class IngestScreen(Form):
    TITLE = "Ingest"
    BUTTON = "Preview"
    ABOUT = (
        "Images are rendered, pseudonymised and stored in the vault; the files stay as they are. "
        "A preview comes first. Ingesting again adds only what is new."
    )
    COMMAND = _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [sends("Preview", "See how all would be read.")]

    def __init__(self) -> None:
        super().__init__()
        self._studies = PathEntry(
            "Studies",
            "A folder, a ZIP archive, a DICOMDIR or one file. Ctrl-O browses. Leave it blank to "
            "label the images that the cohort has.",
            folders=True,
        )
        self._labels = PathEntry(
            "Label sheet",
            "CSV or Excel: a row for each study, with its accession number and a column for each "
            "finding.",
            blank="none",
        )
        self._cohort = TextEntry(
            "Cohort", "A name for this set of studies, new or not, such as chest."
        )
        self._questions = PathEntry(
            "Question set", "Your own, CARES, MediConfusion or VQA-RAD.", blank="none"
        )
        self._split = TextEntry(
            "Split", "Only this split of the questions, such as test.", blank="all"
        )
        self._blank = ChoiceField("A blank is", "What an empty label means.", list(_MEANINGS)[:2])
        self._unsure = ChoiceField("-1 or ? is", "What an uncertain label means.", _MEANINGS)
        self._words = TextEntry("Other labels", "Such as x=positive, nil=negative.", blank="none")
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
            "Which is a study's case. `all` makes each file a case.",
            (_KEPT, "middle", "first", "last", "all"),
        )

    def fields(self) -> ComposeResult:
        yield from (self._studies, self._labels, self._cohort)

    def extras(self) -> ComposeResult:
        yield from (self._questions, self._split, self._blank, self._unsure, self._words)
        yield from (self._worksheet, self._encoding, self._wording, self._modality, self._view)
        yield from (self._part, self._prefer, self._pick)

    @once
    async def action_submit(self) -> None:
        papers = {
            "labels": self._labels.existing(),
            "questions": self._questions.existing(),
            "wording": self._wording.existing(),
            "split": self._split.text or None,
            "hints": self._hints(),
        }
        if not (papers["labels"] or papers["questions"]):
            self._studies.required()
        if papers["split"]:
            self._questions.required()
        studies, views = self._studies.existing(), views_named(tuple(self._view.names))
        images = {
            "paths": [studies] if studies else [],
            "cohort": checked_name(self._cohort.required(), "cohort"),
            "filters": Filters(tuple(self._modality.names), views, tuple(self._part.names)),
            "rule": {
                "pick": self._pick.text.removeprefix(_KEPT),
                "views": views_named(tuple(self._prefer.names)),
            },
        }
        self.go(PreviewScreen(images, papers))

    def _hints(self) -> Hints:
        stated = [entry.rpartition("=") for entry in self._words.names]
        if any(not word or meaning.strip() not in _MEANINGS for word, _, meaning in stated):
            raise self._words.refusal("are not valid.", self._words.hint)
        words = {word.strip(): _MEANINGS[meaning.strip()] for word, _, meaning in stated}
        vocabulary = Vocabulary(_MEANINGS[self._blank.text], _MEANINGS[self._unsure.text], words)
        return Hints({}, self._worksheet.text or None, vocabulary, self._encoding.text or None)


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

    def __init__(self, images: Mapping[str, Any], papers: Mapping[str, Any]) -> None:
        super().__init__()
        self._images, self._papers = images, dict(papers)
        self._summary: Mapping[str, Any] | None = None
        self._columns = RowTable[Mapping[str, str]](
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
            if self._papers["labels"]:
                yield self._columns
            yield Prose("What would be stored")
        yield Meter()

    def on_mount(self) -> None:
        self._rehearse()

    def offers(self, action: str) -> bool:
        if action in ("ingest", "excluded", "open") and self.at_stake:
            return False
        if action in ("ingest", "excluded"):
            return bool(self._summary)
        return action != "open" or bool(self._papers["labels"])

    @latest
    async def _rehearse(self) -> None:
        self._summary = None
        self.refresh_bindings()
        self.query_one(Prose).show(safe(""))
        self._columns.show((), "The sheet could not be read." if self._columns.items else "")
        self._columns.show((await apart(Annotations.read, **self._papers)).columns())
        self._summary = await self._carry_out(dry_run=True)
        self.query_one(Prose).show(described(self._summary))

    @once
    async def action_open(self) -> None:
        if column := self._columns.current:
            choose = Choose(f"What is “{column['heading']}”?", _ROLES, column["role"])
            if role := await self.app.push_screen_wait(choose):
                hints = self._papers["hints"]
                roles = {**hints.roles, column["heading"]: ColumnRole(role)}
                papers = {**self._papers, "hints": replace(hints, roles=roles)}
                await apart(Annotations.read, **papers)  # a role that cannot be changes nothing
                self._papers = papers
                self._rehearse()

    @once
    async def action_ingest(self) -> None:
        summary = await self._carry_out(dry_run=False)
        self.shell.go_home(CohortScreen(summary["cohort"], summary))

    def action_excluded(self) -> None:
        if self._summary:
            self.go(ExcludedScreen(self._summary["excluded"]))

    async def _carry_out(self, *, dry_run: bool) -> dict[str, Any]:
        self.show_message()
        self.refresh_bindings()
        try:
            with self.query_one(Meter).watching("Looking for files") as progress:
                order = {**self._images, **self._papers, "dry_run": dry_run, "progress": progress}
                return await self.session.do(lambda vault: ingest(self.folders, vault, **order))
        finally:
            self.call_later(self.refresh_bindings)


def _cells(column: Mapping[str, str]) -> Sequence[TableCell]:
    heading = f"{column['worksheet']}: {column['heading']}".removeprefix(": ")
    unused = column["role"] in ("ignore", "private")
    taken = safe(f"{column['role']} {column['name']}", MUTED if unused else STRONG)
    return heading, taken, safe(column["why"], MUTED)
