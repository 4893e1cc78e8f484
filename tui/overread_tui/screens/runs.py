"""The runs, the latest first."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.widgets import DataTable, Footer, Header, Static

from overread.findings import words
from overread.findings.results import Results
from overread.site.results import overview, view
from overread.vault.store import Vault
from overread_tui.screens.figures import FiguresScreen
from overread_tui.widgets import safe_text

_EMPTY = (
    "There is no run yet. Quit with Ctrl-Q, then start one:\n\n"
    "  overread audit --model NAME --cohort NAME"
)


class RunsScreen(Screen[None]):
    SUB_TITLE = "Runs"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("r", "reload", "Reload", tooltip="Read the list of runs again."),
    ]

    def __init__(self, vault: Vault) -> None:
        super().__init__()
        self._vault = vault

    def compose(self) -> ComposeResult:
        yield Header()
        yield Static(id="hint", classes="note")
        yield DataTable(cursor_type="row", zebra_stripes=True)
        yield Footer()

    def on_mount(self) -> None:
        self.query_one(DataTable).add_columns(*words.RUN_COLUMNS)
        self.action_reload()

    @work(thread=True)
    def action_reload(self) -> None:
        self.app.call_from_thread(self._show, overview(self._vault))

    def _show(self, runs: Sequence[Mapping[str, Any]]) -> None:
        table = self.query_one(DataTable).clear()
        for run in runs:
            table.add_row(*map(safe_text, words.run_cells(run)), key=run["run"])
        table.display = bool(runs)
        table.focus()
        self.query_one("#hint", Static).update("Enter opens a run's figures." if runs else _EMPTY)

    def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        self._open(event.row_key.value)

    @work(thread=True)
    def _open(self, run: str | None) -> None:
        self.app.call_from_thread(self._enter, view(self._vault, run))

    def _enter(self, results: Results) -> None:
        if self.is_current:  # Enter may have been pressed twice
            self.app.push_screen(FiguresScreen(results))
