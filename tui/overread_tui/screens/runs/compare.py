"""The screens that compare two runs: regressions, differences, and the cases that changed."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from overread.analysis.cases.case_list import SHORT, Query
from overread.analysis.comparison import regression_text
from overread.analysis.comparison import sentences as words
from overread.analysis.comparison.changes import ChangedCase
from overread.analysis.comparison.paired import Comparison
from overread.analysis.comparison.regressions import Regression, namesake_by_group
from overread.battery.registry import metrics, probes
from overread.core.definitions import MetricDefinition, ProbeDefinition, probe_of
from overread.core.difference import Difference
from overread.core.errors import OverreadError
from overread.core.plan import Criterion
from overread.services.audit import case_lookup
from overread.services.audit.comparing import compare
from overread_tui.frame.dialogs import AskDialog
from overread_tui.frame.page import Page
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import latest, once, opens
from overread_tui.screens.runs.cases import CasesScreen
from overread_tui.screens.runs.draft_pairs import DraftPairsScreen
from overread_tui.widgets.charts import INK, interval
from overread_tui.widgets.metric_tables import WORST_FIRST
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import (
    BAD,
    DOUBTFUL,
    MUTED,
    STRONG,
    colour,
    facts,
    joined,
    line,
    mark,
    safe,
    see_notes,
)

_MOST_SUSPECTED = 3
_COMMAND = "overread compare FIRST SECOND --margin 0.05 --all"

Row = tuple[ProbeDefinition, MetricDefinition, Difference]


class CompareScreen(Page):
    ABOUT = (
        "Regressions come first: ▼ is shown beyond chance, allowing for the whole search, and ▽ is "
        "only suspected. Change is the second run minus the first, over the cases that both "
        "answered. A percentage changes in points. The second is non-inferior if each deciding "
        "interval stays within the margin ┃; ┆ is no change. The column p is not adjusted for the "
        "other rows."
    )
    COMMAND = _COMMAND
    NEEDS: ClassVar = {"open": "case.view", "changed": "case.view", "drafts": "case.view"}
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Cases", "See the cases behind this figure in the second run."),
        Binding(
            "c", "changed", "Changed", tooltip="List the cases that were answered differently."
        ),
        Binding("d", "drafts", "Drafts", tooltip="List both runs' drafts of each study."),
        Binding("n", "notes", "Notes", tooltip="Warnings, and what was not compared."),
        Binding("m", "margin", "Margin", tooltip="Try a margin other than the plan's."),
        Binding("w", "swap", "Swap", tooltip="Make the other run the reference."),
        Binding("a", "slices", "All slices", tooltip="Show every slice, or the main ones."),
    ]

    def __init__(self, first: str, second: str) -> None:
        super().__init__()
        self._runs, self._every_slice = (first, second), False
        self._margin: float | None = None
        self._found: Comparison | None = None
        self._regressions: dict[int, tuple[Regression, bool]] = {}
        columns = (
            TableColumn("Figure", 32, grow=1, most=64),
            *(TableColumn(heading, 6, right=True) for heading in words.COLUMNS[:3]),
            TableColumn(words.COLUMNS[3], 16, right=True, needs=104),
            *(TableColumn(heading, 8, right=True, needs=130) for heading in words.COLUMNS[4:]),
            TableColumn("", 15, grow=1, most=51),
        )
        self._rows = RowTable[Row]("Regressions, then the deciding figures", columns, self._cells)

    def body(self) -> ComposeResult:
        yield Static(id="heading", classes="lead")
        yield Meter()
        yield self._rows
        yield Prose(id="detail")

    def on_mount(self) -> None:
        self._compare()

    def offers(self, action: str) -> bool:
        if action == "drafts":
            return bool(self._found and self._found.draft_changes)
        return action in ("back", "margin") or self._found is not None

    @latest
    async def _compare(self) -> None:
        self._found = None
        self.show_message()
        self.retitle(" against ".join(reversed(self._runs)))
        self.query_one("#heading", Static).update("")
        self._rows.show(())
        with self.query_one(Meter).watching("Pairing the cases"):
            self._found = found = await self.session.do(compare, *self._runs, self._margin)
        heading: dict[str, object] = dict(words.heading(found))
        heading["Result"] = safe(heading["Result"], f"bold {colour(found.result)}")
        said = [facts(heading.items()), _lead(found)]
        if notes := len([*found.callouts, *words.notes(found)]):
            lead = "".join(f"{callout.partition('. ')[0]}. " for callout in found.callouts)
            said.append(see_notes(notes, lead))
        self.query_one("#heading", Static).update(joined(said))
        self._list()
        self.refresh_bindings()

    def _list(self) -> None:
        assert self._found
        rank = {id(c.difference): WORST_FIRST.index(c.result) for c in self._found.checks}
        rows = [
            (probe, metric, each)
            for probe, differences in words.sections(self._found)
            for metric, each in differences
            if self._every_slice
            or id(each) in rank
            or (
                metric.better
                and each.value is not None
                and tuple(each.by) in ((), metric.leads_with)
            )
        ]
        # A deciding figure that one run lacks is the reason for the result, so it is listed too.
        lacking = (check.difference for check in self._found.checks if not check.difference.n)
        rows += [(probes()[probe_of(d.id)], metrics()[d.id], d) for d in lacking]
        rows.sort(key=lambda row: rank.get(id(row[2]), len(WORST_FIRST)))
        self._rows.show([*self._regression_rows(), *rows])

    def _regression_rows(self) -> list[Row]:
        assert self._found
        search, most = self._found.regressions, None if self._every_slice else _MOST_SUSPECTED
        shown, suspected = (
            [each for each in own if each.leads or self._every_slice]
            for own in (search.shown, regression_text.possible(search))
        )
        marked = [*((each, True) for each in shown), *((each, False) for each in suspected[:most])]
        self._regressions = {id(both[0].difference): both for both in marked}
        found = (each.difference for each, _ in marked)
        return [(probes()[probe_of(each.id)], metrics()[each.id], each) for each in found]

    def _cells(self, row: Row) -> Sequence[TableCell]:
        assert self._found
        (probe, metric, each), margin = row, self._found.margin
        check = next((c for c in self._found.checks if c.difference is each), None)
        limit = -margin.value if check and margin else None
        first, second, change, *rest = words.cells(metric, each)
        most = {"grade": 9, "count": 3, "per_100": 100}.get(metric.unit, 1)
        drawn = partial(
            interval,
            (each.value, each.low, each.high),
            (-most, most),
            limit=limit,
            style=colour(check.result) if check else INK,
        )
        sign, title = mark(check.result) if check else " ", words.row_name(metric, each)
        if regression := self._regressions.get(id(each)):
            sign = safe("▼", f"bold {BAD}") if regression[1] else safe("▽", DOUBTFUL)

        def name(width: int) -> Content:
            """Name the figure. A leading one leaves out its probe if there is no room."""
            is_leading = check or (regression and metric.clinical)
            with_probe = not is_leading or len(f"  {probe.id}: {title}") <= width
            return line(sign, " ", safe(f"{probe.id}: " if with_probe else "", MUTED), title)

        return name, first, second, safe(change, STRONG), *(safe(c, MUTED) for c in rest), drawn

    def on_row_table_highlighted(self) -> None:
        if not (self._found and self._rows.current):
            return self.query_one(Prose).show(Content(), "")
        probe, metric, each = self._rows.current
        if marked := self._regressions.get(id(each)):
            return self.query_one(Prose).show(*_about_regression(*marked))
        *_, change, bounds, p, patients = words.cells(metric, each)
        said = [
            line(
                safe(words.OUTCOMES[c.result], f"bold {colour(c.result)}"),
                f": {words.check_line(c)}",
            )
            for c in self._found.checks
            if c.difference is each
        ]
        p_text = f"; p {p}" if p else ""
        basis = f"{change} ({bounds}) over {patients} patients{p_text}."
        better = f" {metric.better.capitalize()} is better." if metric.better else ""
        text = joined([*said, f"{metric.meaning}{better}", safe(basis, MUTED)])
        self.query_one(Prose).show(text, f"{probe.title}: {words.row_name(metric, each)}")

    @once
    async def action_open(self) -> None:
        if not (self._found and (row := self._rows.current)):
            return
        name, by = namesake_by_group(row[2]), row[2].by
        if not self._found.second.rules.named(Criterion(name, by)):
            # The run has no figure for this group, so open the figure that it is part of.
            name, by = row[2].id, {t: v for t, v in by.items() if t not in ("attribute", "group")}
        run_metric = await self.session.do(case_lookup.find_metric, self._runs[1], name, by)
        self.go(CasesScreen(run_metric))

    @once
    async def action_margin(self) -> None:
        ask = AskDialog(
            "Margin", "A fraction, such as 0.05. Blank is the plan's.", str(self._margin or "")
        )
        if (typed := await self.app.push_screen_wait(ask)) is not None:
            try:
                self._margin = float(typed) if typed.strip() else None
            except ValueError:
                raise OverreadError(
                    "That is not a number.", remedy="Write 5 points as 0.05."
                ) from None
            self._compare()

    def action_swap(self) -> None:
        self._runs = self._runs[1], self._runs[0]
        self._compare()

    def action_slices(self) -> None:
        self._every_slice = not self._every_slice
        self._list()

    def action_changed(self) -> None:
        assert self._found
        self.go(ChangedScreen(self._found))

    def action_drafts(self) -> None:
        assert self._found
        self.go(DraftPairsScreen(self._found))

    def action_notes(self) -> None:
        assert self._found
        found = self._found
        searched = regression_text.summary(found.regressions)
        notes = [searched, *found.callouts, words.readings_line(found), *words.notes(found)]
        self.go(TextPage("Notes", joined(notes, "\n\n"), _COMMAND))


def _lead(found: Comparison) -> Content:
    """Name the gravest regression, shown or suspected, or say that there is none."""
    headline = regression_text.headline(found.regressions)
    if found.regressions.shown:
        return safe(f"▼ {headline}", f"bold {BAD}")
    return safe(headline, "bold" if regression_text.possible(found.regressions) else MUTED)


def _about_regression(regression: Regression, is_shown: bool) -> tuple[Content, str]:
    said = [
        safe(regression_text.sentence(regression)),
        safe(words.regression_basis(regression), MUTED),
    ]
    if is_shown:
        return joined(said), "Regression, shown beyond chance"
    by_chance = [] if regression.doubt else [regression_text.SUSPECTED]
    return joined([*said, *by_chance]), "Suspected regression"


class ChangedScreen(Page):
    TITLE = "Changed cases"
    ABOUT = "The plain questions that the two runs answered differently, worse ones first."
    COMMAND = _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("In the second run", "See this case in the second run."),
        Binding("f", "open(0)", "In the first", tooltip="See this case in the first run."),
    ]

    def __init__(self, found: Comparison) -> None:
        super().__init__()
        self._found = found
        widths = (8, 8, 12, 5, 7, 7, 11)
        columns = [
            TableColumn(h, w, 1, w + 12) for h, w in zip(words.CASE_COLUMNS, widths, strict=True)
        ]
        self._rows = RowTable[ChangedCase]("Changed cases", columns, words.case_cells)

    def body(self) -> ComposeResult:
        yield Static(safe(words.readings_line(self._found)), classes="lead")
        yield self._rows

    def on_mount(self) -> None:
        self._rows.show(self._found.cases or (), "No reading changed.")

    @once
    async def action_open(self, which: int = 1) -> None:
        if (case := self._rows.current) and (read := self._found.readings):
            run = (self._found.first, self._found.second)[which].run.id
            run_metric = await self.session.do(
                case_lookup.find_metric,
                run,
                f"{read.probe}.{probes()[read.probe].plain_answers}",
                {},
            )
            self.go(CasesScreen(run_metric, Query(search=case.item[:SHORT])))
