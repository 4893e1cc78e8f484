"""The last screen before an audit locks: what its plan can decide, and how long it will take."""

from collections.abc import Sequence
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content
from textual.widgets import Static

from overread.analysis.plan_check.record import PlanCheck
from overread.battery.registry import planned_probes, probes
from overread.core.errors import OverreadError
from overread.core.events import Estimated
from overread.core.plan import Plan
from overread.services.audit import plans
from overread.services.audit.routes import route_of, with_drafts
from overread.services.audit.spec import AuditSpec
from overread.services.jobs import processes
from overread.services.jobs.specs import AuditJob, EstimateJob
from overread_tui.frame.page import Page
from overread_tui.frame.working import once, opens
from overread_tui.screens.runs.run import RunScreen
from overread_tui.session import apart
from overread_tui.widgets import prospects
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.text import DOUBTFUL, STRONG, caution, facts, joined, press, safe

COMMAND = (
    "overread plan check FILE --cohort NAME --model MODEL\n"
    "overread audit --model MODEL --cohort NAME --plan FILE [--dry-run]"
)


class EstimateScreen(Page):
    TITLE = "Estimate"
    ABOUT = (
        "Nothing is locked yet. Each criterion is set against the cohort, the model and the judge. "
        "Then the requests are counted, and the model is timed on one image. You need not wait "
        "for that."
    )
    COMMAND = COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Start", "Lock the plan, and start the audit."),
        Binding("ctrl+s", "open", show=False),
    ]

    def __init__(self, spec: AuditSpec, cohort: str, plan: Plan) -> None:
        super().__init__()
        self._spec, self._cohort, self._plan = spec, cohort, plan
        self._may_start = False

    def body(self) -> ComposeResult:
        yield Static(id="estimate", classes="lead")
        yield Meter()
        yield Prose("Before you start")

    def on_mount(self) -> None:
        self._estimate()

    def offers(self, action: str) -> bool:
        return action != "open" or self._may_start

    @once
    async def _estimate(self) -> None:
        with self.query_one(Meter).watching("Loading the model, and timing it") as progress:
            check = None if self._spec.monitors else await self._checked()
            self._show(check)
            self._allow(True)
            _, passphrase = await self.session.unlocked()
            job = EstimateJob(user=self.session.user, audit=self._spec)
            try:
                found = await apart(
                    processes.wait_for, self.folders, job, passphrase, progress, Estimated
                )
            except OverreadError:
                self._allow(False)
                raise
        self._show(check, found.forecast.warnings)
        summary = joined([safe(found.forecast, STRONG), press("enter", "lock the plan and start.")])
        self.query_one("#estimate", Static).update(summary)

    def _allow(self, may_start: bool) -> None:
        self._may_start = may_start
        self.refresh_bindings()

    async def _checked(self) -> PlanCheck:
        """Check the plan. The server is greeted apart, so that a slow one holds up no screen."""
        plan = self._plan
        if self._spec.plan is None:
            plan = await self.session.do(plans.with_examples_for, self._cohort, plan)
        route = await apart(route_of, self.folders, self._spec)
        if drafts := self._spec.reports:
            route = await self.session.do(with_drafts, route, self._cohort, drafts)
        return await self.session.do(plans.check_plan, self._cohort, plan, route)

    def _show(self, check: PlanCheck | None, warnings: Sequence[str] = ()) -> None:
        """Show the plan's check. A monitoring run has none, since it is not meant to pass."""
        if check is None:
            lead = f"It applies the plan of run {self._spec.monitors} to a later period."
            said = joined([lead, *map(caution, warnings), "", facts(self._given())])
            return self.query_one(Prose).show(said)
        above: list[Content | str] = [prospects.headline(check)]
        if self._spec.plan is None:
            advice = "Its limits are examples. Go back, and press Ctrl-N to build a plan."
            above += [safe(advice, DOUBTFUL), "", self._settings(check)]
        below = self._settings(check) if self._spec.plan else Content()
        self.query_one(Prose).show(prospects.drawn(check, joined(above), below, warnings))

    def _given(self) -> list[tuple[str, str]]:
        spec = self._spec
        given = {
            **dict(spec.model.replace(general=None)),
            "route": "general" if spec.model.general else None,
            "drafts": spec.reports,
            "priors": "the product saw them" if spec.saw_priors else None,
            "cohort": spec.cohort,
            **spec.model_dump(include={"monitors", "month", "replaces"}),
            "plan": spec.plan,
            "images": spec.overrides.limit,
            **spec.overrides.model_dump(exclude={"limit", "probes"}),
            "judge": spec.judge.model,
        }
        return [
            (name.replace("_", " ").capitalize(), ", ".join(v) if isinstance(v, list) else str(v))
            for name, v in given.items()
            if v is not None
        ]

    def _settings(self, check: PlanCheck) -> Content:
        of_the_plan = [
            ("Probes", f"{len(planned_probes(check.plan))} of {len(probes())}"),
            ("Criteria", str(len(check.plan.criteria))),
        ]
        return facts([*self._given(), *of_the_plan, ("Checked for", check.route.model)])

    @once
    async def action_open(self) -> None:
        await self.require("run.start")
        self.workers.cancel_group(self, "_estimate")
        job = AuditJob(user=self.session.user, audit=self._spec)
        await self.launch(job)
        self.shell.go_home(RunScreen())
