"""The screens that start an audit: the form, then its warnings and estimate, before it locks."""

from pathlib import Path
from typing import ClassVar, Literal

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from overread.battery.registry import probes
from overread.core.choices import JudgeChoice, ModelChoice
from overread.core.errors import OverreadError
from overread.core.plan import DEFAULT_SAMPLE
from overread.services import inventory
from overread.services.audit import plans
from overread.services.audit.profiles.files import shipped
from overread.services.audit.profiles.preview import preview
from overread.services.audit.profiles.preview_text import lines_of
from overread.services.audit.spec import AuditSpec, PlanOverrides
from overread.services.audit.viewing import list_runs
from overread_tui.frame.form import Form, sends
from overread_tui.frame.text_page import TextPage
from overread_tui.frame.working import once
from overread_tui.screens.runs.estimate import COMMAND, EstimateScreen
from overread_tui.screens.runs.plan_form import plan_page
from overread_tui.session import apart
from overread_tui.widgets.fields import ChoiceField, FormField, PathEntry, TextEntry
from overread_tui.widgets.text import joined, safe

_WEIGHTS, _SERVER, _REPORTS = "a weights folder…", "a local server…", "a vendor's drafted reports…"
_NO_BASELINE = "no run: this is a new audit"
_DRAWN = "the plan's, or drawn images"
_PAIRS: dict[str, Literal["own", "union"] | None] = {
    "the plan's, or this model's own": None,
    "own": "own",
    "union": "union",
}
_PRIORS = {"the product saw none": False, "the product saw them": True}
_ROUTES = {"its family's, or else general": None, "general": True}
_DEVICES: dict[str, Literal["cpu", "cuda"] | None] = {
    "as the model was converted": None,
    "cpu": "cpu",
    "cuda": "cuda",
}


class StartScreen(Form):
    TITLE = "New audit"
    BUTTON = "Estimate"
    ABOUT = (
        "The plan says what to ask and which limits decide, and is locked when the run starts. "
        "Without one, every probe runs against example limits, which can never give a pass. "
        "Under Monitors, a finished run lends its plan to a later period of the model's use."
    )
    COMMAND = COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        sends("Estimate", "Check the plan, and estimate the time."),
        Binding("ctrl+n", "plan", "Plan", tooltip="Build a plan, or edit the one named."),
        Binding("ctrl+r", "preview", "What is sent", tooltip="Show what one case would send."),
    ]

    def __init__(self, model: str | None, cohort: str | None, baseline: str | None = None) -> None:
        super().__init__()
        self._first = model, cohort, baseline
        self._written: Path | None = None
        self._model = ChoiceField("Model", "Enter lists the converted models, and other kinds.")
        self._weights = PathEntry("Weights", "A folder, or a fetched model's name.", folders=True)
        self._route = ChoiceField(
            "Route", "`general` runs transformers' own model, whatever its family.", tuple(_ROUTES)
        )
        self._server = TextEntry("Server", "Its base URL, such as http://127.0.0.1:8000/v1.")
        self._served = TextEntry("Served model", "The id to ask the server for.")
        self._api_key = PathEntry("Key file", "A file that holds the server's key.", blank="none")
        self._reports = PathEntry(
            "Drafts", "A sheet, HL7, FHIR or DICOM SR, or a folder of them.", folders=True
        )
        self._priors = ChoiceField(
            "Priors", "If the product saw them, an omitted comparison is an error.", tuple(_PRIORS)
        )
        self._cohort = ChoiceField("Cohort", "Enter lists them.")
        self._plan = PathEntry(
            "Plan",
            "A TOML file. Ctrl-N builds one from the use, or edits this. With none, the limits are "
            "examples, and nothing can pass.",
            blank="example limits; Ctrl-N builds a plan",
        )
        self._profile = PathEntry(
            "Profile",
            f"Ctrl-R shows what a case sends. A TOML file, or one of {', '.join(shipped())}.",
            blank="the plan's, or overread's own prompts",
        )
        self._attacks = PathEntry(
            "Own wordings", "A file from `overread attacks new`.", blank="the plan's, if any"
        )
        self._limit = TextEntry("Images", "A seeded sample that favours rare labels.", blank="all")
        self._probes = TextEntry("Probes", f"From: {', '.join(probes())}.", blank="the plan's")
        self._findings = TextEntry("Findings", "With commas between.", blank="the plan's")
        self._sample = TextEntry(
            "Costly probes", f"Images for each; usually {DEFAULT_SAMPLE}.", blank="the plan's"
        )
        self._seed = TextEntry("Seed", "For samples, noise and intervals.", blank="the plan's")
        self._closed_tokens = TextEntry(
            "Closed tokens", "The longest closed reply.", blank="the plan's"
        )
        self._open_tokens = TextEntry("Open tokens", "The longest free reply.", blank="the plan's")
        self._outside = ChoiceField("Out of scope", "Images that the model should decline.")
        self._pairs = ChoiceField(
            "Pairs",
            "`union` adds those mined for other models, for a comparison.",
            tuple(_PAIRS),
        )
        self._amendment = TextEntry("Amendment", "Why the plan differs from the last attempt's.")
        self._device = ChoiceField("Device", "It never falls back to another.", tuple(_DEVICES))
        self._judge = TextEntry(
            "Judge", "An instruct model's name or folder.", blank="the compact one"
        )
        self._baseline = ChoiceField(
            "Monitors",
            "An earlier run, whose plan is applied to these later studies. That is no attempt.",
            [_NO_BASELINE],
        )
        self._baseline.display = False
        self._month = TextEntry("Month", "Take only this month's studies: YYYY-MM.", blank="all")
        self._replaces = TextEntry(
            "Replaces", "A run of this period, to audit it again. Reports say so.", blank="no run"
        )
        self._only_for: dict[str, list[FormField]] = {
            _WEIGHTS: [self._weights, self._route],
            _SERVER: [self._server, self._served, self._api_key],
            _REPORTS: [self._reports, self._priors],
        }

    def fields(self) -> ComposeResult:
        yield self._model
        yield from (field for own in self._only_for.values() for field in own)
        yield from (self._cohort, self._plan, self._profile, self._limit)
        yield from (self._baseline, self._month, self._replaces)

    def extras(self) -> ComposeResult:
        yield from (self._probes, self._findings, self._sample, self._seed, self._outside)
        yield from (self._pairs, self._amendment, self._device, self._judge)
        yield from (self._closed_tokens, self._open_tokens, self._attacks)

    @once
    async def on_mount(self) -> None:
        self.on_select_changed()
        models = [model.name for model in await apart(inventory.models, self.folders)]
        cohorts = [cohort.name for cohort in await self.session.do(inventory.cohorts)]
        self._model.offer([*models, *self._only_for], self._first[0])
        self._cohort.offer(cohorts, self._first[1])
        self._outside.offer([_DRAWN, *cohorts])
        runs = await self.session.do(list_runs)
        finished = [run.run for run in runs if run.complete and not run.monitors]
        self._baseline.offer([_NO_BASELINE, *finished], self._first[2])
        self._baseline.display = bool(finished)
        unaudited = [name for name in cohorts if all(run.cohort != name for run in runs)]
        if self._first[2] and unaudited:
            self._cohort.control.value = unaudited[-1]
        if not cohorts:
            raise OverreadError("There is no cohort yet.", remedy="Go back, and press i to ingest.")

    def on_select_changed(self) -> None:
        for kind, own in self._only_for.items():
            for field in own:
                field.display = kind == self._model.text
        self._plan.display = self._profile.display = not self._monitors
        self._month.display = self._replaces.display = bool(self._monitors)
        self.refresh_bindings()

    @property
    def _monitors(self) -> str | None:
        return self._baseline.text.removeprefix(_NO_BASELINE) or None

    def offers(self, action: str) -> bool:
        return not (self._monitors and action in ("plan", "preview")) and super().offers(action)

    @once
    async def action_plan(self) -> None:
        cohort = self._cohort.required()
        self._written = self._plan.path or Path.cwd() / f"plan-{cohort}.toml"
        self.go(await plan_page(self._written, cohort, self._audit_the_plan))

    def on_screen_resume(self) -> None:
        """Name the plan that has just been written, if one was."""
        if self._written and self._written.is_file() and not self._plan.text:
            self._plan.control.value = str(self._written)
        self._written = None

    def _audit_the_plan(self) -> None:
        self.on_screen_resume()
        self.action_submit()

    @once
    async def action_preview(self) -> None:
        cohort = self._cohort.required()
        plan = await apart(plans.read_plan, self._plan.existing(), self._overrides())
        found = await self.session.do(preview, cohort, plan)
        command = f"overread profile show FILE --cohort {cohort}"
        self.go(TextPage("What a case sends", joined(map(safe, lines_of(found))), command))

    @once
    async def action_submit(self) -> None:
        cohort, monitors = self._cohort.required(), self._monitors
        file = None if monitors else self._plan.existing()
        overrides = self._overrides()
        plan = await apart(plans.read_plan, file, overrides)
        is_drafts = self._model.text == _REPORTS
        spec = AuditSpec(
            cohort=cohort,
            plan=file,
            overrides=overrides,
            model=ModelChoice() if is_drafts else self._candidate(),
            reports=self._drafts() if is_drafts else None,
            saw_priors=is_drafts and _PRIORS[self._priors.text],
            judge=JudgeChoice(model=self._judge.text or None),
        )
        if monitors:
            month, replaces = self._month.text or None, self._replaces.text or None
            spec = spec.replace(monitors=monitors, month=month, replaces=replaces)
        self.go(EstimateScreen(spec, cohort, plan))

    def _overrides(self) -> PlanOverrides:
        return PlanOverrides(
            probes=self._probes.names or None,
            findings=self._findings.names or None,
            limit=self._limit.number(),
            sample=self._sample.number(),
            seed=self._seed.number(0),
            out_of_scope=None if self._outside.text == _DRAWN else self._outside.text,
            pairs=_PAIRS[self._pairs.text],
            amendment=self._amendment.text or None,
            closed_tokens=self._closed_tokens.number(),
            open_tokens=self._open_tokens.number(),
            profile=None if self._monitors else self._profile_source(),
            attacks=str(file) if (file := self._attacks.existing()) else None,
        )

    def _profile_source(self) -> str | None:
        if self._profile.text in shipped():
            return self._profile.text
        return str(file) if (file := self._profile.existing()) else None

    def _drafts(self) -> Path | None:
        self._reports.required()
        return self._reports.existing()

    def _candidate(self) -> ModelChoice:
        kind, device = self._model.text, _DEVICES[self._device.text]
        if kind == _SERVER:
            served, key_file = self._served.required(), self._api_key.existing()
            return ModelChoice(
                model=self._server.required(),
                served_model=served,
                api_key_file=str(key_file.resolve()) if key_file else None,
                device=device,
            )
        if kind == _WEIGHTS:
            self._weights.required()
            general = _ROUTES[self._route.text]
            return ModelChoice(model=str(self._weights.path), device=device, general=general)
        return ModelChoice(model=kind, device=device)
