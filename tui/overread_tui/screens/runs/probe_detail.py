"""The screen for one probe of one run: what it asks, its chart and its figures."""

from collections.abc import Iterator
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from overread.analysis import formatting, roc_points
from overread.analysis.overview.words import several
from overread.analysis.results import Results
from overread.core.definitions import probe_of
from overread.core.observation import MetricValue
from overread.core.threshold import ROC, RocCurve, usable
from overread.services.audit.case_lookup import RunMetric
from overread_tui.frame.page import Page
from overread_tui.frame.working import opens
from overread_tui.screens.runs.cases import CasesScreen
from overread_tui.widgets.charts import Chart, chart_of, roc_chart
from overread_tui.widgets.metric_tables import (
    ChartView,
    FigureRows,
    explained,
    full_name,
    why,
    worst_first,
)
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.probes import stated
from overread_tui.widgets.text import DOUBTFUL, caution, joined, line, safe

_SCALES = (
    "A drawing runs over its figure's whole range: 0 to 100% for a rate, and -100 to 100% for a "
    "difference, where ┆ marks zero. A count runs from 0 to just past its interval. "
    "● is the value, ━━━ its interval and ┃ any limit."
)


class ProbeScreen(Page):
    COMMAND = "overread results RUN --all\noverread probes"
    AUTO_FOCUS = "RowTable"
    NEEDS: ClassVar = {"open": "case.view"}
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Cases", "See the cases behind this figure."),
        Binding(
            "right", "turn(1)", "Next", key_display="←→", priority=True, tooltip="The next probe."
        ),
        Binding("left", "turn(-1)", show=False, priority=True),
        Binding("a", "slices", "All slices", tooltip="Show every slice, or the main ones."),
        Binding("g", "chart", "Chart", tooltip="Give the chart the whole screen, or share it."),
    ]

    def __init__(self, results: Results, probe: str) -> None:
        super().__init__()
        self._results, self._sections = results, list(formatting.sections(results))
        self._place = [each.id for each, _ in self._sections].index(probe)
        self._every_slice = False
        self._figures, self._chart = FigureRows("Figures"), ChartView()

    def body(self) -> ComposeResult:
        yield Static(id="statement", classes="lead")
        yield VerticalScroll(self._chart, id="chart", classes="panel")
        yield self._figures
        yield Prose(id="detail")

    def on_mount(self) -> None:
        self._show()

    def offers(self, action: str) -> bool:
        return action != "chart" or self._chart.chart is not None

    def action_turn(self, step: int) -> None:
        self._place, self._figures.cursor = (self._place + step) % len(self._sections), 0
        self.remove_class("-chart")
        self._show()

    def action_slices(self) -> None:
        self._every_slice, current = not self._every_slice, self._figures.current
        self._show()
        if current in self._figures.items:
            self._figures.go_to(self._figures.items.index(current))

    def action_chart(self) -> None:
        self.toggle_class("-chart")
        self.query_one("#chart" if self.has_class("-chart") else "#figures").focus()

    def action_open(self) -> None:
        if current := self._figures.current:
            self.go(CasesScreen(RunMetric(self._results.run.id, current[1], current[0])))

    def on_row_table_highlighted(self) -> None:
        if current := self._figures.current:
            metric, figure = current
            decisions = worst_first(self._results.decisions)
            decided = [why(each) for each in decisions if each.figure is figure]
            curve = self._curve(figure)
            notes = [safe(note) for note in self._curve_notes(curve)] if curve else []
            text = joined([*decided, explained(self._results, *current), *notes])
            self.query_one(Prose).show(text, full_name(metric, figure.by))
            if probe_of(figure.id) == ROC:
                self._show_chart(self._roc_chart(curve) if curve else None)

    def _curve(self, figure: MetricValue) -> RocCurve | None:
        curves = self._results.run.stats.curves if probe_of(figure.id) == ROC else ()
        return next((each for each in curves if each.finding == figure.by["finding"]), None)

    def _curve_notes(self, curve: RocCurve) -> Iterator[str]:
        yield roc_points.counts(curve)
        if roc_points.is_before_grades(self._results, curve.finding):
            yield roc_points.BEFORE_GRADES
        yield roc_points.NOT_JUDGED

    def _roc_chart(self, curve: RocCurve) -> Chart:
        threshold = usable(self._results.run.stats.thresholds).get(curve.finding)
        legend = "its own answers" if threshold is None else f"as judged at {threshold}"
        return roc_chart(curve, roc_points.as_judged(self._results, curve.finding), legend)

    def _show_chart(self, chart: Chart | None) -> None:
        self._chart.chart = chart
        self._chart.refresh(layout=True)
        self.set_class(chart is not None, "-charted")
        self.query_one("#chart").border_title = safe(chart.title if chart else "")
        self.refresh_bindings()

    def _show(self) -> None:
        probe, figures = self._sections[self._place]
        remarks = self._results.remarks(probe.id)
        self.retitle(probe.title + ("" if self._results.complete else ", so far"))
        self.ABOUT = "\n\n".join([probe.statement, *remarks, f"Source: {probe.source}", _SCALES])
        notes = map(caution, remarks)
        self.query_one("#statement", Static).update(joined([stated(probe), *notes]))

        self._show_chart(chart_of(figures))

        decided = {id(each.figure) for each in self._results.decisions}
        main = [
            (metric, figure)
            for metric, figure in figures
            if self._every_slice
            or id(figure) in decided
            or tuple(figure.by) in ((), metric.leads_with)
        ]
        place = f"probe {self._place + 1} of {len(self._sections)}"
        title = f"{'All' if self._every_slice else 'Main'} figures of {place}"
        # The remarks may not fit on the screen, so point to the help, which has them all.
        hint = f"  ! {several(len(remarks), 'remark')}: ?" if remarks else ""
        self._figures.border_title = line(title, safe(hint, DOUBTFUL))
        self._figures.of(self._results, main)
        self._figures.focus()
