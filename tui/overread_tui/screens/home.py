"""The home screen: the site's runs, cohorts and models, and the machine's health."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal
from textual.content import Content
from textual.widgets import Static

from overread.analysis import formatting, main_figures
from overread.analysis.main_figures import ListedRun
from overread.core.errors import OverreadError, join_names
from overread.services import doctor, inventory
from overread.services.audit import following
from overread.services.audit.viewing import list_runs
from overread.services.inventory import ModelLine
from overread.services.jobs import processes
from overread.services.monitoring.viewing import has_alarm
from overread.vault.cohorts import CohortLine
from overread_tui.frame.page import Page
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import latest, once
from overread_tui.screens.cohorts.cohort import CohortScreen
from overread_tui.screens.cohorts.ingest import IngestScreen
from overread_tui.screens.cohorts.pull import PullingScreen, PullScreen
from overread_tui.screens.convert import ConvertingScreen, ConvertScreen, parity
from overread_tui.screens.health import HealthScreen, checks_table
from overread_tui.screens.log import LogScreen
from overread_tui.screens.reports.verify import VerifyScreen
from overread_tui.screens.runs.ranking import ChooseRuns, comparison_of
from overread_tui.screens.runs.run import RunScreen
from overread_tui.screens.runs.start import StartScreen
from overread_tui.session import apart
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import (
    DOUBTFUL,
    HEADING,
    KEY,
    MUTED,
    STRONG,
    badge,
    line,
    press,
    safe,
)

_POLL_SECONDS = 3


class HomeScreen(Page):
    TITLE = "Home"
    ABOUT = (
        "An audit asks one model about one cohort of your studies, and checks its answers against "
        "a plan. Ingest studies, convert a model, start an audit, read its results, and sign. "
        "Sens. and Spec. are sensitivity and specificity: the lowest among a run's primary "
        "findings, or over all if it names none. Acc. is accuracy, and Errs. the share of drafts "
        "with a significant error. A figure with * awaits grades, or lacks too many replies. "
        "A run marked ↳ is a period that monitors the baseline beside the mark."
    )
    COMMAND = "overread runs\noverread doctor"
    NEEDS: ClassVar = {
        "audit": "run.start",
        "ingest": "ingest.begin",
        "pull": "pull.start",
        "convert": "run.start",
        "log": "log.view",
    }
    ANYWHERE: ClassVar[list[Binding]] = [
        Binding("a", "audit", "Audit", tooltip="Start an audit, or watch the one under way."),
        Binding("i", "ingest", "Ingest", tooltip="Take studies and their labels into a cohort."),
        Binding("p", "pull", "Pull", tooltip="Fetch a list of studies from the PACS."),
        Binding("c", "convert", "Convert", tooltip="Convert a model's weights, and check parity."),
        Binding("d", "compare", "Compare", tooltip="Compare the marked run, or rank several."),
        Binding("v", "verify", "Verify", tooltip="Check a signed report, or countersign it."),
        Binding("l", "log", "Log", tooltip="Read and verify the audit log."),
        Binding("m", "monitor", "Monitor", tooltip="Set later periods against a run's limits."),
        Binding("h", "health", "Health", show=False, tooltip="Check this machine."),
    ]
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("enter", "open", "Open", show=False, tooltip="Open what the cursor is on."),
        *ANYWHERE,
        Binding("q", "app.quit", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._figures: Sequence[str] = ()
        self._runs = RowTable[ListedRun]("Runs", _run_columns(()), self._run_cells, id="runs")
        self._cohorts = RowTable[CohortLine](
            "Cohorts",
            (
                TableColumn("Name", 10, grow=1, most=30),
                TableColumn("Images", 6, right=True),
                TableColumn("", 11),
            ),
            _cohort_cells,
        )
        self._models = RowTable[ModelLine](
            "Models",
            (
                TableColumn("Name", 8, grow=1, most=30),
                TableColumn("Runtime", 13),
                TableColumn("Parity", 9),
            ),
            lambda m: (m.name, f"{m.runtime} {m.precision}", badge(m.state)),
        )
        self._health = checks_table()
        self._under_way: str | None = None
        self._had_jobs = False
        self._monitored: Sequence[ListedRun] = []
        self._alarmed: Sequence[str] = ()

    def body(self) -> ComposeResult:
        yield Static(id="next")
        yield Static(id="alarms", classes="lead")
        yield self._runs
        with Horizontal(id="inventory", classes="beside"):
            yield self._cohorts
            yield self._models
        yield self._health

    def on_mount(self) -> None:
        self._examine()
        self.set_interval(_POLL_SECONDS, self._poll_jobs)

    def on_screen_resume(self) -> None:
        self._load()

    def offers(self, action: str) -> bool:
        return action != "back"

    @once
    async def _poll_jobs(self) -> None:
        if self.is_active:
            has_jobs = any([await self._is_running(kind) for kind in processes.KINDS])
            if has_jobs or self._had_jobs:
                self._load()
            self._had_jobs = has_jobs

    async def _is_running(self, kind: processes.JobKind) -> bool:
        job = await apart(processes.latest, self.folders, kind)
        return bool(job and job.pid)

    @latest
    async def _load(self) -> None:
        runs = await self.session.do(list_runs)
        cohorts = await self.session.do(inventory.cohorts)
        models = await apart(inventory.models, self.folders)
        converting = await self._is_running("convert")
        audit = await self.session.do(following.state, self.folders)
        self._under_way = audit.run.id if audit.run and audit.running else None
        self._had_jobs = audit.running or converting
        self._figures = main_figures.keys_of(runs)
        self._runs.columns = _run_columns(self._figures)
        self._runs.show(runs, line("No audit has run yet. ", press("a", "start one.")))
        self._cohorts.show(cohorts, line("None yet. ", press("i", "ingest studies.")))
        self._models.show(models, line("None yet. ", press("c", "convert one.")))
        step = _next_step(runs, cohorts, models, converting)
        if await self._is_running("pull"):
            self._had_jobs = True
            step = line("Studies are being pulled. ", press("p", "watch it."))
        if audit.running:
            step = line("An audit is under way. ", press("a", "watch it."))
        self.query_one("#next", Static).update(line(safe("Next  ", HEADING), step))
        if (monitored := _monitored(runs)) != self._monitored:
            self._monitored = monitored
            self._show_alarms(monitored)

    @latest
    async def _show_alarms(self, runs: Sequence[ListedRun]) -> None:
        """Name the baselines with a standing alarm. It reads every period, so it comes last."""
        baselines = [run.run for run in runs if not run.monitors]
        raised = [each for each in baselines if await self.session.do(has_alarm, each)]
        said = f" A limit of {join_names(raised)} is shown to be broken. " if raised else ""
        banner = self.query_one("#alarms", Static)
        banner.update(line(badge("alarm"), said, press("m", "see it.")))
        self._alarmed, banner.display = raised, bool(raised)

    @once
    async def _examine(self) -> None:
        checks = await apart(doctor.examine, self.folders)
        self._health.show(sorted(checks, key=lambda check: check.status != "problem"))

    def _run_cells(self, run: ListedRun) -> Sequence[TableCell]:
        name, started, model, cohort, images, outcome = formatting.run_cells(run)
        state = badge("running" if name == self._under_way else outcome)
        if run.monitors and run.complete:  # one period's verdict decides nothing
            state = safe(f"↳ of {run.monitors}", MUTED)
        figures = (main_figures.cell(run, key) for key in self._figures)
        return safe(name, STRONG), state, model, cohort, *figures, images, safe(started, MUTED)

    def action_open(self) -> None:
        """Open the selected row. In an empty list, start the action that would fill it."""
        focused = self.focused
        if focused is self._health:
            self.action_health()
        elif focused is self._cohorts and (cohort := self._cohorts.current):
            self.go(CohortScreen(cohort.name))
        elif focused is self._cohorts:
            self.app.simulate_key("i")
        elif focused is self._models and (model := self._models.current):
            self.go(TextPage(model.name, parity(model), "overread doctor"))
        elif focused is self._models:
            self.app.simulate_key("c")
        elif run := self._runs.current:
            self.go(RunScreen(run.run))
        else:
            self.app.simulate_key("a")

    @once
    async def action_audit(self) -> None:
        audit = await self.session.do(following.state, self.folders)
        if audit.running:
            return self.go(RunScreen(audit.run.id if audit.run else None))
        model, cohort = self._models.current, self._cohorts.current
        self.go(StartScreen(model.name if model else None, cohort.name if cohort else None))

    @once
    async def action_compare(self) -> None:
        """Compare the selected run with others. The earlier of two is the reference."""
        run, runs = self._runs.current, list(self._runs.items)
        others = {
            other.run: f"{other.model}, started {other.started[:10]}"
            for other in runs
            if run and other is not run and other.cohort == run.cohort
        }
        if not (run and others):
            raise OverreadError(
                "A comparison takes two runs on one cohort.", remedy="Press a to start another."
            )
        if chosen := await self.app.push_screen_wait(ChooseRuns(run.run, others)):
            self.go(comparison_of([r.run for r in reversed(runs) if r.run in (*chosen, run.run)]))

    def action_monitor(self) -> None:
        """Open a baseline: one with an alarm, the marked run's, the latest period's, or any run."""
        marked, runs = self._runs.current, self._runs.items
        monitored = [run.monitors for run in runs if run.monitors]
        own = [marked.monitors, marked.run if marked.run in monitored else None] if marked else []
        alarmed = sorted(self._alarmed, key=lambda baseline: baseline not in own)
        eligible = [run.run for run in (marked, *runs) if run and run.complete]
        if not (baseline := next(filter(None, [*alarmed, *own, *monitored, *eligible]), None)):
            raise OverreadError(
                "Monitoring needs a finished run as its baseline.", remedy="Press a to audit."
            )
        self.shell.monitor(baseline)

    def action_verify(self) -> None:
        self.go(VerifyScreen())

    def action_ingest(self) -> None:
        self.go(IngestScreen())

    @once
    async def action_pull(self, cohort: str = "", accessions: Path | None = None) -> None:
        if await self._is_running("pull"):
            return self.go(PullingScreen())
        marked, last = self._cohorts.current, await apart(processes.latest, self.folders, "pull")
        self.go(PullScreen(cohort or (marked.name if marked else ""), last, accessions))

    @once
    async def action_convert(self) -> None:
        self.go(ConvertingScreen() if await self._is_running("convert") else ConvertScreen())

    def action_log(self) -> None:
        self.go(LogScreen())

    def action_health(self) -> None:
        self.go(HealthScreen())


def _monitored(runs: Sequence[ListedRun]) -> list[ListedRun]:
    """Return the finished monitoring runs and their baselines."""
    baselines = {run.monitors for run in runs if run.complete}
    return [run for run in runs if run.complete and (run.monitors or run.run in baselines)]


def _run_columns(figures: Sequence[str]) -> Sequence[TableColumn]:
    room = 7 * len(figures)
    return (
        TableColumn("Run", 6),
        TableColumn("Verdict", 14),
        TableColumn("Model", 10, grow=2, most=44),
        TableColumn("Cohort", 8, grow=1, most=30),
        *(TableColumn(main_figures.HEADINGS[key], 5, right=True) for key in figures),
        TableColumn("Images", 6, right=True, needs=90 + room),
        TableColumn("Started (UTC)", 16, needs=72 + room),
    )


def _cohort_cells(cohort: CohortLine) -> Sequence[TableCell]:
    if cohort.ingesting:
        note = "! unfinished"
    elif cohort.held:
        note = f"! {cohort.held:,} held"
    else:
        note = ""
    return cohort.name, f"{cohort.images:,}", safe(note, DOUBTFUL)


def _next_step(
    runs: Sequence[ListedRun],
    cohorts: Sequence[CohortLine],
    models: Sequence[ModelLine],
    converting: bool,
) -> Content:
    if converting:
        return line("A model is being converted. ", press("c", "watch it."))
    if runs:
        monitor = line(" ", press("m", "monitor.")) if any(e.complete for e in runs) else ""
        return line(press("enter", "open a run, or "), safe("a", KEY), " for a new audit.", monitor)
    if not cohorts:
        return press("i", "ingest your studies, with their reports or a label sheet.")
    if not any(each.images or each.held for each in cohorts):
        return line("No cohort has images. Open one to choose studies. ", press("p", "pull them."))
    if not models:
        return line(press("c", "convert a model. "), press("a", "audit a server instead."))
    return press("a", "start an audit.")
