"""The form that builds a plan from its use, and adopts its limits."""

from collections.abc import Callable, Mapping
from itertools import combinations
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from overread.battery.uses.criteria import MOST_UNNAMED
from overread.battery.uses.limits import Limit, limits_of
from overread.core.errors import OverreadError
from overread.core.plan import Plan, Use
from overread.services.audit import use_plans
from overread_tui.frame.dialogs import Confirm
from overread_tui.frame.form import Form, sends
from overread_tui.frame.page import Page
from overread_tui.frame.working import once
from overread_tui.screens.runs.plan import PlanEditor
from overread_tui.session import apart
from overread_tui.widgets.fields import ChoiceField, TextEntry
from overread_tui.widgets.text import MUTED, safe

_USES = {
    ", ".join(use.phrase for use in uses): uses
    for size in range(1, len(Use) + 1)
    for uses in combinations(Use, size)
}
_FINDINGS_LISTED = 6


async def plan_page(file: Path, cohort: str, then: Callable[[], object] = lambda: None) -> Page:
    """Return the form, or the editor for a file that holds more than the form could keep."""
    if not file.exists():
        return PlanForm(file, cohort, None, then)
    built = await apart(use_plans.as_built, file)
    return PlanForm(file, cohort, built, then) if built else PlanEditor(file, cohort)


class LimitEntry(TextEntry):
    def __init__(self, limit: Limit, value: float | None) -> None:
        hint = f"{limit.bound.capitalize()} this share: {limit.meaning}."
        stated = use_plans.as_percentage(value) if value else ""
        usual = use_plans.as_percentage(limit.default) if limit.default else "none"
        super().__init__(limit.label, hint, stated, blank=usual)
        self._side = f"or {'more' if limit.side == 'min' else 'less'}: {limit.meaning}"

    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield Static(safe(self._side, MUTED), classes="meaning")

    def share(self) -> float | None:
        try:
            return use_plans.share_in(self.text, self.label) if self.text else None
        except OverreadError:
            self.control.focus()
            raise


class PlanForm(Form):
    TITLE = "Plan"
    BUTTON = "Adopt"
    ABOUT = (
        "Each use brings about ten criteria, and the other probes run as exploratory. The limits "
        "begin as examples, which no clinician chose. Agree them with yours, and then adopt them: "
        "until you do, nothing can pass."
    )
    COMMAND = (
        "overread plan new FILE --cohort NAME --use flagging --findings A,B\n"
        "  --limits sensitivity=85% --prevalence A=2%,B=8% --adopt"
    )
    BINDINGS: ClassVar[list[BindingType]] = [
        sends("Adopt", "Adopt the limits, and save the plan."),
        Binding("ctrl+n", "text", "As text", tooltip="Edit the plan's file, with every setting."),
    ]

    def __init__(
        self, file: Path, cohort: str, was: Plan | None, then: Callable[[], object]
    ) -> None:
        """Set up the form. `then` is called once an adopted plan has been saved."""
        super().__init__()
        self._file, self._cohort, self._was, self._then = file, cohort, was, then
        plan = was or Plan()
        shares = (f"{name}={use_plans.as_percentage(v)}" for name, v in plan.prevalence.items())
        self._use = ChoiceField("Use", "What the model would be used for. Enter lists the uses.")
        self._findings = TextEntry("Findings", "", ", ".join(plan.findings))
        self._prevalence = TextEntry(
            "Prevalence",
            "Each finding's share among all your patients, not in this cohort, in the order "
            "above: 2%, 8%. With it the report counts false alarms in 1,000 patients.",
            ", ".join(shares),
            blank="not known",
        )
        self._limits = {
            name: LimitEntry(limit, plan.limits.get(name, limit.default))
            for name, limit in limits_of(Use).items()
        }
        self._intended = TextEntry(
            "In your words", "On whom, and by whom. The report prints it.", plan.intended_use
        )
        self._threshold = TextEntry(
            "Threshold",
            "The probability from which it flags, such as 0.3. Or sensitivity=90% picks one, on "
            "half of the patients.",
            use_plans.threshold_in_words(plan),
            blank="its own answers",
        )
        self._opened_with: list[str] | None = None

    def fields(self) -> ComposeResult:
        yield from (self._use, self._findings, self._prevalence, *self._limits.values())
        yield self._intended

    def extras(self) -> ComposeResult:
        yield self._threshold

    @property
    def at_stake(self) -> str:
        changed = self._opened_with not in (None, self._entered())
        return "The plan has changes that are not saved." if changed else ""

    @once
    async def on_mount(self) -> None:
        wanted = set(self._was.uses) if self._was else {Use.FLAGGING}
        self._use.offer(_USES, next(name for name, uses in _USES.items() if set(uses) == wanted))
        self.on_select_changed()
        self._threshold.display = bool(self._threshold.text)
        found = await self.session.do(use_plans.positive_patients, self._cohort)
        self._findings.hint = _about_findings(found)
        if len(found) > MOST_UNNAMED:
            self._findings.control.placeholder = f"such as {next(iter(found))}"
        else:
            self._findings.control.placeholder = ", ".join(sorted(found)) or "none"
        self._opened_with = self._entered()

    def on_select_changed(self) -> None:
        shown = limits_of(_USES.get(self._use.text, ()))
        for name, entry in self._limits.items():
            entry.display = name in shown

    def action_text(self) -> None:
        self.go(PlanEditor(self._file, self._cohort), instead=not self.at_stake)

    @once
    async def action_submit(self) -> None:
        shares = {name: entry.share() for name, entry in self._limits.items() if entry.display}
        choices = use_plans.Choices(
            uses=_USES[self._use.text],
            findings=self._findings.names,
            limits={name: share for name, share in shares.items() if share},
            prevalence=self._prevalence.names,
            threshold=self._threshold.text,
            intended_use=self._intended.text,
            adopted=True,
        )
        plan = await self.session.do(use_plans.build_plan, self._cohort, choices)
        self.show_message()
        if await self.app.push_screen_wait(Confirm("Adopt these limits?", self._summary(plan))):
            await apart(self._file.write_text, use_plans.as_text(plan), "utf-8", "replace")
            self.dismiss()
            self.app.call_later(self._then)

    def _entered(self) -> list[str]:
        fields = (self._use, self._findings, self._prevalence, self._intended, self._threshold)
        return [each.text for each in (*fields, *self._limits.values())]

    def _summary(self, plan: Plan) -> str:
        findings = (
            f"{name}, in {use_plans.as_percentage(plan.prevalence[name])} of patients"
            if name in plan.prevalence
            else name
            for name in plan.findings
        )
        about = f" ({'; '.join(findings)})" if plan.findings else ""
        return (
            f"The limits become your site's own for {self._use.text}{about}. A model that meets "
            f"them all will pass.\n\nThe plan is saved as {self._file}."
        )


def _about_findings(positive: Mapping[str, int | None]) -> str:
    if not positive:
        return "This cohort has no labelled findings."
    listed = [name if n is None else f"{name} ({n})" for name, n in positive.items()]
    more = ", …" if len(listed) > _FINDINGS_LISTED else "."
    return f"With commas between. Patients: {', '.join(listed[:_FINDINGS_LISTED])}{more}"
