"""The screen that sets a baseline's later periods against its limits."""

from collections.abc import Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content

from overread.analysis.monitoring import display, sentences
from overread.analysis.monitoring.cautions import EDITED_REPORTS
from overread.analysis.monitoring.record import MonitoredRun, Monitoring, Period, Trend
from overread.analysis.overview.words import several
from overread.core.errors import OverreadError
from overread.services.audit import case_lookup
from overread.services.audit.viewing import list_runs
from overread.services.monitoring.viewing import view_monitoring
from overread_tui.frame.dialogs import Choose
from overread_tui.frame.page import Page
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import latest, once, opens
from overread_tui.screens.monitoring import notes
from overread_tui.screens.monitoring.choosing import ChoosePeriods, baselines, described
from overread_tui.screens.reports.sign import SignMonitoringScreen
from overread_tui.screens.runs.cases import CasesScreen
from overread_tui.screens.runs.run import RunScreen
from overread_tui.screens.runs.start import StartScreen
from overread_tui.widgets.charts import Chart
from overread_tui.widgets.metric_tables import ChartView
from overread_tui.widgets.panels import Drawing, Meter, Prose
from overread_tui.widgets.text import (
    BAD,
    DOUBTFUL,
    KEY,
    MUTED,
    STRONG,
    caution,
    chip,
    joined,
    line,
    press,
    safe,
    see_notes,
    spread,
)
from overread_tui.widgets.trends import LEGEND, Trends, trend_chart


class MonitoringScreen(Page):
    TITLE = "Monitoring"
    ABOUT = (
        "Each later period is set against the limits of the baseline's plan. An alarm means that a "
        "limit is shown to be broken, allowing for every look so far, and it stands from then on. "
        "No alarm is no pass. In a chart ✗ is an alarm, ◇ a value beyond the limit that may be "
        "chance, ● one within it, and ? a period with no figure or under 11 patients. A bar is one "
        "period's 95% interval, ━━━ the limit and ■ the baseline. A figure with * awaits grades. "
        f"Drift is a warning, and never a verdict. {EDITED_REPORTS}"
    )
    COMMAND = (
        "overread monitor BASELINE [RUN...] [--out DIR]\n"
        "overread audit --monitors BASELINE --model MODEL --cohort NAME"
    )
    AUTO_FOCUS = "RowTable"
    NEEDS: ClassVar = {"sign": "report.sign", "cases": "case.view", "add": "run.start"}
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Run", "Open the run of the period at the arrow."),
        Binding(
            "right",
            "turn(1)",
            "Period",
            key_display="←→",
            priority=True,
            tooltip="Move the arrow to another period, or to the baseline.",
        ),
        Binding("left", "turn(-1)", show=False, priority=True),
        Binding("c", "cases", "Cases", tooltip="See the cases behind the figure at the arrow."),
        Binding("s", "sign", "Sign", tooltip="Write the two-page report, and sign it."),
        Binding("a", "add", "Add", tooltip="Audit a new period under the baseline's plan."),
        Binding("n", "notes", "Notes", tooltip="Alarms, drift, cautions and what to do next."),
        Binding("d", "drift", "Drift", tooltip="Read each period's drift from the baseline."),
        Binding("p", "periods", "Periods", tooltip="Choose the runs that are the periods."),
        Binding("b", "baseline", "Baseline", tooltip="Choose another baseline."),
        Binding("g", "chart", "Chart", tooltip="Give the chart the whole screen, or share it."),
    ]

    def __init__(self, baseline: str) -> None:
        super().__init__()
        self.baseline = baseline
        self._runs: Sequence[str] = ()
        self._found: Monitoring | None = None
        self._chosen = -1
        self._is_stale = True
        self._trends, self._chart = Trends(), ChartView()

    def body(self) -> ComposeResult:
        yield Drawing(id="status")
        yield Meter()
        yield self._trends
        yield Container(self._chart, id="trend", classes="panel")
        yield Drawing(id="point")
        yield Prose("Drift and cautions", id="notes").add_class("if-tall")

    def on_screen_resume(self) -> None:
        if self._is_stale:
            self._load()

    def offers(self, action: str) -> bool:
        if action in ("back", "add", "periods", "baseline"):
            return True
        if action in ("sign", "drift"):
            return bool(self._found and self._found.periods)
        return self._found is not None

    @latest
    async def _load(self) -> None:
        before, self._found, self._is_stale = self._found, None, False
        self._trends.show((), "")
        self._show()
        self.show_message()
        with self.query_one(Meter).watching("Reading the periods") as progress:
            found = await self.session.do(view_monitoring, self.baseline, self._runs, progress)
        if not before or [e.run for e in before.periods] != [e.run for e in found.periods]:
            self._chosen = len(found.periods) - 1
        self._found = found
        no_limits = "The baseline's plan sets no limits, so nothing can raise an alarm."
        self._trends.show(display.worst_first(found), no_limits)
        self._show()

    def on_row_table_highlighted(self) -> None:
        self._show()

    def _show(self) -> None:
        found, trend, panel = self._found, self._trends.current, self.query_one("#trend")
        self.query_one("#status", Drawing).show(partial(_status, found) if found else Content())
        self._chart.chart, said = None, Content()
        if found and trend:
            title = f"{display.title(trend)}, {sentences.limit(trend)}"
            draw = partial(trend_chart, trend, found.periods, self._chosen)
            self._chart.chart, said = Chart(title, draw), _point(found, trend, self._chosen)
        if found and not found.periods:
            said = line("No period has been audited yet. ", press("a", "add one."))
        panel.border_title = safe(self._chart.chart.title if self._chart.chart else "")
        panel.border_subtitle = safe(LEGEND if self._chart.chart else "")
        self._chart.refresh(layout=True)
        self.query_one("#point", Drawing).show(said)
        self.query_one(Prose).show(notes.in_brief(found, self._period) if found else Content())
        self.refresh_bindings()

    @property
    def _period(self) -> Period | None:
        return self._found.periods[self._chosen] if self._found and self._chosen >= 0 else None

    @property
    def _run(self) -> str:
        return self._period.run if self._period else self.baseline

    def action_turn(self, step: int) -> None:
        assert self._found
        self._chosen = max(min(self._chosen + step, len(self._found.periods) - 1), -1)
        self._show()

    def action_chart(self) -> None:
        self.toggle_class("-chart")
        self.call_after_refresh(self._trends.focus)

    def action_open(self) -> None:
        self._is_stale = True  # grades or a signature there would change what is shown here
        self.go(RunScreen(self._run))

    @once
    async def action_cases(self) -> None:
        if trend := self._trends.current:
            find = case_lookup.find_metric
            self.go(CasesScreen(await self.session.do(find, self._run, trend.metric, trend.by)))

    def action_notes(self) -> None:
        assert self._found
        self.go(TextPage("Notes", notes.in_full(self._found), self.COMMAND))

    def action_drift(self) -> None:
        assert self._found
        self.go(TextPage("Drift", notes.drift_by_period(self._found), self.COMMAND))

    @once
    async def action_sign(self) -> None:
        """Open the signing form with the figures as they are now, since others may have graded."""
        self.go(
            SignMonitoringScreen(await self.session.do(view_monitoring, self.baseline, self._runs))
        )

    def action_add(self) -> None:
        model = self._found.baseline.model if self._found else None
        self.go(StartScreen(model, None, self.baseline))

    @once
    async def action_baseline(self) -> None:
        choose = Choose("The baseline", baselines(await self.session.do(list_runs)), self.baseline)
        if chosen := await self.app.push_screen_wait(choose):
            self.baseline, self._runs, self._trends.cursor = chosen, (), 0
            self._load()

    @once
    async def action_periods(self) -> None:
        runs = reversed(await self.session.do(list_runs))
        if not (options := {e.run: described(e) for e in runs if e.run != self.baseline}):
            raise OverreadError("There is no other run.", remedy="Press a to audit a period.")
        ticked = [each.run for each in self._found.periods] if self._found else self._runs
        chosen = await self.app.push_screen_wait(ChoosePeriods(self.baseline, options, ticked))
        if chosen is not None:
            self._runs = chosen
            self._load()


def _status(found: Monitoring, width: int) -> Content:
    baseline, warnings = found.baseline, len(found.drift_warnings)
    approval = safe("approved") if baseline.approved else safe("NOT APPROVED", f"bold {DOUBTFUL}")
    about = line(
        safe("Baseline ", MUTED), safe(baseline.run, STRONG), ", ", approval, f": {baseline.model}"
    )
    drift = line(caution(f"Drift, {warnings}: "), safe("d", KEY), "  ") if warnings else line()
    hints = line(drift, see_notes(len(display.cautions(found))))
    status = line(chip(sentences.STATUS_WORDS[found.status]), " ", sentences.headline(found))
    return joined([status.truncate(2 * width - 16, ellipsis=True), spread(about, hints, width)])


def _point(found: Monitoring, trend: Trend, chosen: int) -> Content:
    """Describe the figure at the arrow, and then any alarm of its criterion."""
    run: MonitoredRun = found.baseline
    patients, said, remedy = trend.baseline.patients, sentences.figure(trend.baseline, trend), None
    if chosen >= 0:
        run, point = found.periods[chosen], trend.points[chosen]
        patients, said, remedy = point.patients, sentences.point_line(point, trend), point.remedy
    name = f"{run.label if chosen >= 0 else 'Baseline'} ({run.run}, {several(patients, 'patient')})"
    own = line(safe(f"{name}: ", STRONG), f"{said}. ", safe(remedy or "", MUTED))
    return joined(filter(None, [own, safe(sentences.alarm_line(trend), BAD)]))
