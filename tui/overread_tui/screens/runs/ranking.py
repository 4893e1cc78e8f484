"""The screen that ranks three or more runs, and the dialog that chooses which runs to compare."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from overread.analysis.comparison import ranking_text as words
from overread.analysis.comparison.ranking import Gap, Ranked, Ranking
from overread.services.audit.comparing import rank
from overread_tui.frame.dialogs import ChooseSeveral
from overread_tui.frame.page import Page
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import latest, opens
from overread_tui.screens.runs.compare import CompareScreen
from overread_tui.widgets.panels import Meter
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import MUTED, STRONG, joined, safe, see_notes

_COMMAND = "overread compare RUN RUN RUN..."


def comparison_of(runs: Sequence[str]) -> Page:
    """Return the page for these runs. Of two, the first is the reference."""
    return RankingScreen(runs) if len(runs) > 2 else CompareScreen(*runs)


class ChooseRuns(ChooseSeveral):
    """A dialog that offers the runs to compare one with."""

    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Compare", "Compare with the ticked runs, or else with this one."),
        Binding("a", "all", "Rank all", tooltip="Rank every run on this cohort."),
    ]

    def __init__(self, run: str, options: Mapping[str, str]) -> None:
        super().__init__(f"Compare {run} with", options)

    def action_all(self) -> None:
        self.action_answer(self._options)


class RankingScreen(Page):
    TITLE = "Ranking"
    ABOUT = f"The runs are ranked on the cases that all of them have. {words.GAP_NOTE}"
    COMMAND = _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Regressions", "Compare this pair case by case, with the lower as the reference."),
        Binding("n", "notes", "Notes", tooltip="What the score is, and any warnings."),
    ]

    def __init__(self, runs: Sequence[str]) -> None:
        super().__init__()
        self._runs = runs
        self._found: Ranking | None = None
        self._ranked = RowTable[Ranked](
            "Best first", [TableColumn("#", 2)], self._cells, id="ranked"
        )
        widths = (6, 6, 6, 16, 10, 9)
        columns = [
            TableColumn(heading, width, right=1 < place < 5)
            for place, (heading, width) in enumerate(zip(words.GAP_COLUMNS, widths, strict=True))
        ]
        self._gaps = RowTable[Gap]("Which differences are real", columns, _gap_cells)

    def body(self) -> ComposeResult:
        yield Static(id="heading", classes="lead")
        yield Meter()
        yield self._ranked
        yield self._gaps

    def on_mount(self) -> None:
        self._rank()

    def offers(self, action: str) -> bool:
        return action == "back" or self._found is not None

    @latest
    async def _rank(self) -> None:
        with self.query_one(Meter).watching("Pairing the cases"):
            self._found = found = await self.session.do(rank, self._runs)
        said = [safe(words.conclusion(found), STRONG)]
        said += (safe(f"{name} {text}", MUTED) for name, text in words.heading(found))
        if notes := len(words.notes(found)):
            said.append(see_notes(notes))
        self.query_one("#heading", Static).update(joined(said))
        place, run, model, score, interval, *figures = words.columns(found)
        self._ranked.columns = (
            TableColumn(place, 2),
            TableColumn(run, 6),
            TableColumn(model, 8, grow=1, most=44),
            TableColumn(score, 6, right=True),
            TableColumn(interval, 14, right=True, needs=58 + 9 * len(figures)),
            *(TableColumn(heading, 7, right=True) for heading in figures),
        )
        self._ranked.show(found.runs)
        self._gaps.show(found.gaps)
        self.refresh_bindings()

    def _cells(self, ranked: Ranked) -> Sequence[TableCell]:
        assert self._found
        place, run, model, score, interval, *figures = words.cells(self._found, ranked)
        return place, safe(run, STRONG), model, safe(score, STRONG), safe(interval, MUTED), *figures

    def action_open(self) -> None:
        """Compare the marked pair, or the best run with the marked one."""
        assert self._found
        if self.focused is self._gaps and (gap := self._gaps.current):
            return self.go(CompareScreen(gap.lower, gap.higher))
        best, other = self._found.runs[0], self._found.runs[max(self._ranked.cursor, 1)]
        self.go(CompareScreen(other.results.run.id, best.results.run.id))

    def action_notes(self) -> None:
        assert self._found
        notes = [words.basis(self._found), words.GAP_NOTE, *words.notes(self._found)]
        self.go(TextPage("Notes", joined(notes, "\n\n"), _COMMAND))


def _gap_cells(gap: Gap) -> Sequence[TableCell]:
    *cells, outcome = words.gap_cells(gap)
    return *cells, safe(outcome, STRONG if gap.real else MUTED)
