"""The screen for one run: its verdict, criteria and probes, updated while it is under way."""

import time
from collections import Counter
from functools import partial
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from overread.analysis import formatting
from overread.analysis.cohorts import cohort_lines
from overread.analysis.overview.record import Overview
from overread.analysis.overview.words import several
from overread.analysis.profile_summary import label_of
from overread.analysis.results import Results
from overread.report.public_results import public_overview
from overread.services.audit import following
from overread.services.audit.case_lookup import RunMetric
from overread.services.audit.resuming import goes_on_in_place
from overread.services.audit.spec import AuditSpec
from overread.services.audit.viewing import view_results
from overread.services.jobs.specs import AuditJob
from overread_tui.frame.dialogs import Confirm
from overread_tui.frame.page import Page
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import once, opens
from overread_tui.screens.reports.export import ExportScreen
from overread_tui.screens.reports.sign import SignScreen
from overread_tui.screens.review.corrections import CorrectionsScreen
from overread_tui.screens.review.tasks import ReviewScreen
from overread_tui.screens.runs.cases import CasesScreen
from overread_tui.screens.runs.probe_detail import ProbeScreen
from overread_tui.screens.runs.rescore import RescoreScreen
from overread_tui.session import apart
from overread_tui.widgets.metric_tables import WORST_FIRST, Criteria, explained, full_name, why
from overread_tui.widgets.overview import in_brief, in_full
from overread_tui.widgets.panels import Drawing, Meter, Prose
from overread_tui.widgets.probes import Probes
from overread_tui.widgets.rows import RowTable
from overread_tui.widgets.text import (
    HEADING,
    MUTED,
    STRONG,
    badge,
    caution,
    chip,
    colour,
    facts,
    joined,
    line,
    press,
    safe,
    see_notes,
    spread,
)

_POLL_SECONDS = 1
_IDLE_SHARE = 5
"""Live figures wait this many times as long as they took, to leave the processor to the run."""
_LONGEST_REST = 180


class RunScreen(Page):
    ABOUT = (
        "A criterion passes only if its whole 95% interval meets the limit, and fails only if none "
        "of it does. In each drawing ● is the value, ━━━ the interval and ┃ the limit. An audit "
        "is a process of its own: it goes on if you leave, lock or close the terminal."
    )
    COMMAND = "overread results RUN\noverread audit --resume RUN"
    NEEDS: ClassVar = {
        "stop": "run.resume",
        "resume": "run.resume",
        "sign": "report.sign",
        "rescore": "run.start",
        "corrections": "case.view",
    }
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Open", "See a criterion's cases, or a probe's figures."),
        Binding("x", "stop", "Stop", tooltip="Stop the audit. Every stored reply is kept."),
        Binding("r", "resume", "Resume", tooltip="Go on with the run, and retry failed requests."),
        Binding("l", "corrections", "Labels", tooltip="See corrected labels, and apply them."),
        Binding("s", "sign", "Sign", tooltip="Write this run's report, and sign it."),
        Binding("b", "review", "Review", tooltip="Review the judge blind, and see its agreement."),
        Binding("e", "export", "Export", tooltip="Write the figures as CSV, or example failures."),
        Binding("n", "notes", "Notes", tooltip="Cautions, the cases, the plan and attempts."),
        Binding("a", "rescore", "Amend", tooltip="Rescore the replies, under an amended plan."),
        Binding("m", "monitor", "Monitor", tooltip="See the later periods against the limits."),
        Binding("o", "overview", "Overview", tooltip="Read the four answers of page 1 in full."),
    ]

    def __init__(self, run: str | None = None) -> None:
        """Show a run. With no id, wait for the run that has just been launched."""
        super().__init__()
        self.title, self._id = run or "Starting", run
        self._results: Results | None = None
        self._overview: Overview | None = None
        self._state: following.AuditState | None = None
        self._stale, self._not_before = True, 0.0
        self._criteria = Criteria()
        self._probes = Probes()

    def body(self) -> ComposeResult:
        yield Drawing(id="verdict")
        yield Drawing(id="overview")
        yield Meter()
        yield self._criteria
        yield self._probes
        yield Prose(id="detail")

    def on_mount(self) -> None:
        self.set_interval(_POLL_SECONDS, lambda: self.is_active and self._poll())

    def on_screen_resume(self) -> None:
        """Reload the results, since a review can change the verdict of a finished run."""
        self._stale |= bool(self._results and self._results.complete)
        self._poll()

    def offers(self, action: str) -> bool:
        state, results = self._state, self._results
        running = bool(state and state.running)
        if action == "stop":
            return running
        if action == "resume":
            run = state and state.run
            return bool(run and not running and run.can_be_resumed)
        if action == "corrections":
            return bool(results and (results.labels.outdated or results.labels.reviewer))
        if action == "monitor":
            return bool(state and state.run and (state.run.finished or state.run.spec.monitors))
        if action == "rescore":
            return bool(state and state.run and state.run.finished and not running)
        if action in ("sign", "review", "export"):  # only of what is on the screen
            return bool(state and results and results.run == state.run and not running)
        return action == "back" or results is not None

    @once
    async def _poll(self) -> None:
        before, meter = self._state, self.query_one(Meter)
        self._state = state = await self.session.do(following.state, self.folders, self._id)
        if state.run and not self._id:
            self._id = state.run.id
            self.retitle(self._id)
        if state.job and state.running:
            meter.start("")
            meter(*state.job.progress or ("Starting" if state.job.spec else "Under way", 0, 0))
        else:
            meter.stop()
        if state != before:
            self._stale |= state.run != (before.run if before else None)
            self._show_verdict()
            self.refresh_bindings()
            if state.job and (failure := state.job.failure):
                self.failed(failure)
            elif state.run and (warnings := state.run.stats.warnings):
                self.show_message(joined(map(caution, warnings)))
        if (
            state.run
            and self._stale
            and (not state.running or time.monotonic() >= self._not_before)
        ):
            self._compute()

    @once
    async def _compute(self) -> None:
        """Load the results and show them. Only the first load is logged as a view."""
        began, self._stale = time.monotonic(), False
        assert self._id
        if not self._results:
            for rows in (self._criteria, self._probes):
                rows.show((), "Working out the figures…")
        results = await self.session.do(
            following.results if self._results else view_results, self._id
        )
        self._results, self._overview = results, await apart(public_overview, results)
        rest = min(_IDLE_SHARE * (time.monotonic() - began), _LONGEST_REST)
        self._not_before = time.monotonic() + rest
        self._criteria.of(self._results)
        self._probes.of(self._results)
        drawn = self.query_one("#overview", Drawing)
        drawn.display = results.complete
        drawn.show(partial(in_brief, self._overview))
        if not self._results.decisions:
            self._probes.focus()
        self._show_verdict()
        self.refresh_bindings()

    def _show_verdict(self) -> None:
        state, results = self._state, self._results
        running = bool(state and state.running)
        if not (state and state.run):
            waiting = "Loading the model and checking the plan." if running else "No run began."
            for rows in (self._criteria, self._probes):
                rows.show((), "Figures appear as the replies come in." if running else "")
            return self.query_one("#verdict", Drawing).show(safe(waiting, MUTED))
        run, cohort = state.run, state.run.spec.cohort
        first: list[Content | str] = []
        if running or not run.finished:
            first += [
                badge("running" if running else "incomplete"),
                f"{run.stats.total:,} requests answered",
            ]
        elif results and results.complete:
            first += [chip(results.verdict), _result_counts(results)]
        plan = run.spec.plan
        cases = several(cohort.images, formatting.case_noun(plan))
        size = f"{cases} of {several(cohort.patients, 'patient')}"
        model = safe(run.spec.model.name, STRONG)
        second = line(model, f" on {cohort.name}", safe(f", {size}", MUTED))
        stated = {"Profile": plan.profile and label_of(plan.profile), "Limited to": plan.select}
        terms = [line(safe(f"{name}: ", MUTED), str(v)) for name, v in stated.items() if v]
        if baseline := run.spec.monitors:
            period = safe(f"One period that monitors {baseline}. ", MUTED)
            terms.insert(0, line(period, press("m", "see whether it raises an alarm.")))
        if results and results.coverage and not results.coverage.current:
            terms.insert(0, caution(f"Figures {results.coverage.in_words()}"))
        notes = see_notes(len(formatting.notes(results)) if results else 0)
        self.query_one("#verdict", Drawing).show(
            lambda width: joined(
                [
                    joined(first, "  "),
                    spread(second, notes, width),
                    *(each.truncate(width, ellipsis=True) for each in terms),
                ]
            )
        )

    def on_row_table_highlighted(self) -> None:
        self._explain()

    def on_descendant_focus(self, event: events.DescendantFocus) -> None:
        self._explain()

    def on_row_table_edge(self, event: RowTable.Edge) -> None:
        (self._probes if event.step > 0 else self._criteria).focus()

    def _explain(self) -> None:
        detail, results = self.query_one(Prose), self._results
        if results and self.focused is self._criteria and (decision := self._criteria.current):
            criterion = decision.criterion
            meaning = explained(results, decision.metric, decision.figure)
            figure = full_name(decision.metric, criterion.by)
            title = f"{results.definitions.probes[criterion.probe].title}: {figure}"
            detail.show(joined([why(decision), meaning]), title)
        elif results and self.focused is self._probes and (name := self._probes.current):
            detail.show(self._probes.described(name), results.definitions.probes[name].title)

    @once
    async def action_open(self) -> None:
        assert self._results
        run, decision, name = self._results.run, self._criteria.current, self._probes.current
        if self.focused is self._criteria and decision and decision.figure:
            await self.require("case.view")
            self.go(CasesScreen(RunMetric(run.id, decision.figure, decision.metric)))
        elif self.focused is self._probes and name and name in run.spec.probes:
            self.go(ProbeScreen(self._results, name))

    def action_corrections(self) -> None:
        if results := self._results:
            self.go(CorrectionsScreen(results.run.id, is_outdated=bool(results.labels.outdated)))

    @once
    async def action_stop(self) -> None:
        confirm = Confirm(
            "Stop the audit?", "Only the requests in flight are lost, and it can be resumed."
        )
        if await self.app.push_screen_wait(confirm):
            self.show_message(safe("Stopping…", MUTED))
            await self.session.do(following.stop, self.folders)
            self.show_message()

    @once
    async def action_resume(self) -> None:
        self.show_message()
        await self.require("run.resume")
        job = AuditJob(user=self.session.user, audit=AuditSpec(resume=self._id))
        await self.launch(job)
        if self._state and self._state.run and goes_on_in_place(self._state.run):
            self._poll()
        else:
            self.shell.go_home(RunScreen())  # it waits for the new run that resumes this one

    @once
    async def action_sign(self) -> None:
        """Open the signing form with the current verdict.

        An incomplete run's results are not reloaded: that is slow, and it cannot pass anyway.
        """
        results = self._results
        assert self._id
        assert results
        if results.complete:
            results = await self.session.do(following.results, self._id)
        self.go(SignScreen(results))

    def action_rescore(self) -> None:
        assert self._id
        self.go(RescoreScreen(self._id, RunScreen))

    def action_monitor(self) -> None:
        if run := self._state and self._state.run:
            self.shell.monitor(run.spec.monitors or run.id)

    def action_export(self) -> None:
        assert self._id
        self.go(ExportScreen(self._id))

    def action_review(self) -> None:
        assert self._id
        self.go(ReviewScreen(self._id))

    def action_overview(self) -> None:
        assert self._overview
        self.go(TextPage("Overview", partial(in_full, self._overview), self.COMMAND))

    def action_notes(self) -> None:
        assert self._results
        self.go(TextPage("Notes", _notes(self._results), self.COMMAND))


def _result_counts(results: Results) -> Content:
    counts = Counter(decision.result for decision in results.decisions)
    said = (
        safe(f"{counts[r]} {formatting.result(r).lower()}", colour(r))
        for r in WORST_FIRST
        if counts[r]
    )
    examples = safe(" (example limits)" if results.has_examples else "", MUTED)
    return line(joined(said, ", "), examples) or safe("The plan sets no limits.")


def _notes(results: Results) -> Content:
    plan, cohort = results.run.spec.plan, results.run.spec.cohort
    stated = {"scope": plan.scope, **plan.declared}
    sections = {
        "Before you rely on it": joined(f"• {note}" for note in formatting.notes(results)),
        "The run": facts(formatting.heading(results)),
        "The cases": facts(
            [*cohort_lines.facts(cohort), *cohort_lines.prevalence_facts(results.prevalence)]
        ),
        "Cases by month": joined(cohort_lines.month_grid(cohort.period)),
        "Stated in the plan": facts(
            (n.replace("_", " ").capitalize(), v) for n, v in stated.items() if v
        ),
    }
    return joined(
        (joined([safe(h, HEADING), text]) for h, text in sections.items() if text), "\n\n"
    )
