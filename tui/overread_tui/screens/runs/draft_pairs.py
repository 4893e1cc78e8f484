"""The screens that list two runs' drafts in pairs, and show one pair."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import Static

from overread.analysis.comparison import sentences as words
from overread.analysis.comparison.drafts import DraftPair
from overread.analysis.comparison.paired import Comparison
from overread.services.audit.comparing import open_drafts
from overread_tui.frame.page import Page
from overread_tui.frame.working import latest, opens
from overread_tui.widgets.drafts import DraftView
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import safe


class DraftPairsScreen(Page):
    TITLE = "Drafts"
    ABOUT = f"Each study that both runs drafted, the worsened ones first. {words.DRAFT_CHANGE}"
    COMMAND = "overread compare FIRST SECOND --all"
    BINDINGS: ClassVar[list[BindingType]] = [opens("Open", "See both drafts beside the report.")]

    def __init__(self, found: Comparison) -> None:
        super().__init__()
        self._found = found
        widths = zip(words.DRAFT_COLUMNS, (8, 8, 18, 18, 11), strict=True)
        columns = [TableColumn(heading, width, 1, width + 12) for heading, width in widths]
        self._rows = RowTable[DraftPair]("Drafts", columns, words.draft_cells)

    def body(self) -> ComposeResult:
        yield Static(safe(words.drafts_line(self._found)), classes="lead")
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._found.drafts or (), "No study has a draft in both runs.")

    def action_open(self) -> None:
        if self._rows.current:
            self.go(DraftPairScreen(self._found, self._rows))


class DraftPairScreen(Page):
    ABOUT = (
        "Each run's draft beside the signed report. Each error that the judge found is underlined, "
        "with its number, kind and weight after it. Each view is logged."
    )
    COMMAND = "overread compare FIRST SECOND --show CASE"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("left", "turn(-1)", "Previous", priority=True, tooltip="The previous study."),
        Binding("right", "turn(1)", "Next", priority=True, tooltip="The next study."),
    ]

    def __init__(self, found: Comparison, rows: RowTable[DraftPair]) -> None:
        super().__init__()
        self._found, self._rows, self._views = found, rows, (DraftView(), DraftView())

    def body(self) -> ComposeResult:
        yield Container(*self._views)

    def on_mount(self) -> None:
        self._show()

    def action_turn(self, step: int) -> None:
        if 0 <= self._rows.cursor + step < len(self._rows.items):
            self._rows.go_to(self._rows.cursor + step)
            self._show()

    @latest
    async def _show(self) -> None:
        if pair := self._rows.current:
            drafts = await self.session.do(open_drafts, self._found, pair)
            for view, draft in zip(self._views, drafts, strict=True):
                view.show(draft)
            place = f"{self._rows.cursor + 1:,} of {len(self._rows.items):,}"
            self.retitle(f"{place}, {pair.change}")
