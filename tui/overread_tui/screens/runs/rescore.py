"""The form that rescores a finished run's stored replies, under an amended plan or judge."""

from collections.abc import Callable
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from overread.core.choices import JudgeChoice
from overread.services.audit.spec import AuditSpec, PlanOverrides
from overread.services.jobs.specs import AuditJob
from overread_tui.frame.form import Form, sends
from overread_tui.frame.page import Page
from overread_tui.frame.working import once
from overread_tui.screens.runs.plan_form import plan_page
from overread_tui.widgets.fields import PathEntry, TextEntry


class RescoreScreen(Form):
    TITLE = "Rescore"
    BUTTON = "Rescore"
    ABOUT = (
        "A new run scores this one's stored replies again, and the model is not asked. It is "
        "listed as another attempt. With an amended plan, it says that its limits were set after "
        "the replies were known."
    )
    COMMAND = "overread audit --rescore RUN [--plan FILE] [--amendment WHY]"
    BINDINGS: ClassVar[list[BindingType]] = [
        sends("Rescore", "Start the new run."),
        Binding("ctrl+n", "plan", "Plan", tooltip="Build the amended plan, or edit the one named."),
    ]

    def __init__(self, run: str, follow: Callable[[], Page]) -> None:
        """Set up the form. `follow` makes the page that waits for the new run."""
        super().__init__()
        self._run, self._follow = run, follow
        self._plan = PathEntry("Plan", "An amended plan. Ctrl-N builds one.", blank="the run's")
        self._amendment = TextEntry("Amendment", "Why the plan differs from this run's.")
        self._judge = TextEntry(
            "Judge", "A model's name or folder, or `compact`.", blank="the run's"
        )

    def fields(self) -> ComposeResult:
        yield from (self._plan, self._amendment, self._judge)

    @once
    async def action_plan(self) -> None:
        run = await self.session.do(lambda vault: vault.runs.get(self._run))
        file = self._plan.path or Path.cwd() / f"plan-after-{run.id}.toml"
        self._plan.control.value = str(file)
        self.go(await plan_page(file, run.spec.cohort.name, self._amendment.control.focus))

    @once
    async def action_submit(self) -> None:
        spec = AuditSpec(
            rescore=self._run,
            plan=self._plan.existing(),
            overrides=PlanOverrides(amendment=self._amendment.text or None),
            judge=JudgeChoice(model=self._judge.text or None),
        )
        job = AuditJob(user=self.session.user, audit=spec)
        await self.require("run.start")
        await self.launch(job)
        self.shell.go_home(self._follow())
