"""One run: its verdict, and a tab of figures for each probe."""

from collections.abc import Sequence
from typing import ClassVar

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.screen import Screen
from textual.widgets import ContentSwitcher, DataTable, Footer, Header, Static, Tab, Tabs

from overread.battery.probe import Metric
from overread.core.observation import Figure
from overread.findings import words
from overread.findings.results import Results
from overread_tui.widgets import interval_bar, safe_text

_TABLE_WIDTH = 70
"""What the columns other than the bar need."""


class FiguresTable(DataTable[Text]):
    def __init__(self, probe: str, figures: Sequence[tuple[Metric, Figure]]) -> None:
        super().__init__(cursor_type="row", id=probe)
        self.figures = figures

    def on_mount(self) -> None:
        width = min(self.app.size.width - _TABLE_WIDTH, 41)
        numbers = (safe_text(name, right=True) for name in words.FIGURE_COLUMNS)
        self.add_columns("", *numbers, "0" + "100%".rjust(width - 1))
        for metric, figure in self.figures:
            self.add_row(
                safe_text(words.row_name(metric, figure), "" if figure.by else "bold"),
                *(safe_text(cell, right=True) for cell in words.cells(metric, figure)),
                interval_bar(figure, width) if metric.unit == "rate" else Text(),
            )


class FiguresScreen(Screen[None]):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "dismiss", "Back", tooltip="Return to the runs."),
        Binding("left", "turn(-1)", "Previous", priority=True, tooltip="The previous tab."),
        Binding("right", "turn(1)", "Next", priority=True, tooltip="The next tab."),
    ]

    def __init__(self, results: Results) -> None:
        super().__init__()
        self._results = results
        self.sub_title = f"Run {results.run.id}"

    def compose(self) -> ComposeResult:
        yield Header()
        with VerticalScroll(id="summary", can_focus=False):
            lines = (f"{name:9} {value}" for name, value in words.heading(self._results))
            yield Static(safe_text("\n".join(lines)), classes="note")
        sections = list(words.sections(self._results))
        tabs = (Tab(probe.title, id=probe.id) for probe, _ in sections)
        yield Tabs(*tabs, Tab("Criteria and notes", id="notes"))
        with ContentSwitcher():
            for probe, figures in sections:
                yield FiguresTable(probe.id, figures)
            with VerticalScroll(id="notes"):
                yield Static(safe_text(self._notes()), classes="note")
        yield Static(id="meaning")
        yield Footer()

    def _notes(self) -> str:
        results = self._results
        decided = (f"{words.result(d.result)}: {words.decision_line(d)}" for d in results.decisions)
        about = (f"{p.title}. {p.asks} {p.matters}" for p, _ in words.sections(results))
        return "\n\n".join([*decided, *words.notes(results), *about])

    def action_turn(self, step: int) -> None:
        tabs = self.query_one(Tabs)
        tabs.action_next_tab() if step > 0 else tabs.action_previous_tab()

    def on_tabs_tab_activated(self, event: Tabs.TabActivated) -> None:
        switcher = self.query_one(ContentSwitcher)
        switcher.current = event.tab.id
        self.set_focus(switcher.visible_content)
        self._explain()

    def on_data_table_row_highlighted(self) -> None:
        self._explain()

    def _explain(self) -> None:
        table, meaning = self.query_one(ContentSwitcher).visible_content, ""
        if isinstance(table, FiguresTable):
            metric, figure = table.figures[table.cursor_row]
            within = f" ({words.slice_name(figure.by)})" if figure.by else ""
            better = f" {metric.better.capitalize()} is better." if metric.better else ""
            meaning = f"{metric.label}{within}: {metric.meaning}{better}"
        self.query_one("#meaning", Static).update(safe_text(meaning))
