"""These screens count the findings in a cohort's reports, and list the studies to pull."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.content import Content

from overread.services.audit.plans import read_plan
from overread.services.cohorts import choosing
from overread.services.cohorts.choice_summary import COUNT_HEADINGS, Choice
from overread.services.cohorts.choosing import ChoiceOptions
from overread_tui.frame.dialogs import Confirm
from overread_tui.frame.form import Form, sends
from overread_tui.frame.page import Page
from overread_tui.frame.working import once
from overread_tui.screens.runs.plan_form import plan_page
from overread_tui.session import apart
from overread_tui.widgets.fields import PathEntry, TextEntry
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.text import (
    GOOD,
    HEADING,
    MUTED,
    STRONG,
    caution,
    facts,
    joined,
    line,
    press,
    safe,
)

_ABOUT = (
    "Findings are rare, so a list takes as many studies of each label as the plan needs, at random "
    "within that label. The vault records how, and audits then go by it: predictive values take "
    "the prevalence in all the reports. Counting writes nothing."
)
_COMMAND = "overread cohort NAME --plan FILE --out accessions.csv"


class ChooseScreen(Form):
    TITLE = "Choose studies"
    BUTTON = "Count"
    ABOUT, COMMAND = _ABOUT, _COMMAND
    BINDINGS: ClassVar[list[BindingType]] = [
        sends("Count", "Count each finding, and size the list."),
        Binding("ctrl+n", "plan", "Plan", tooltip="Write the plan, or edit it."),
    ]

    def __init__(self, cohort: str) -> None:
        super().__init__()
        self._cohort = cohort
        self._plan = PathEntry(
            "Plan", "Its limits size the list. Ctrl-N writes one.", blank="example limits"
        )
        self._out = PathEntry(
            "List", "A new CSV file for the numbers.", str(Path.cwd() / f"accessions-{cohort}.csv")
        )
        self._findings = TextEntry("Findings", "Enrich for these: a,b.", blank="the plan's")
        self._modality = TextEntry("Modalities", "Only these, such as CR,DX.", blank="all")
        self._procedure = TextEntry(
            "Procedures", "Only those with one of these texts, such as chest.", blank="all"
        )
        self._seed = TextEntry("Seed", "The same seed gives the same list.", blank="the plan's")
        self._patients = TextEntry(
            "Patients", "So many of each label, whatever the plan takes.", blank="as needed"
        )
        self._spare = TextEntry(
            "Spare", "A percentage, for lost studies and wrong labels.", blank=str(choosing.SPARE)
        )

    def fields(self) -> ComposeResult:
        yield from (self._plan, self._out, self._findings, self._modality, self._procedure)

    def extras(self) -> ComposeResult:
        yield from (self._seed, self._patients, self._spare)

    @once
    async def action_plan(self) -> None:
        if not self._plan.text:
            self._plan.control.value = str(Path.cwd() / f"plan-{self._cohort}.toml")
        self.go(await plan_page(Path(self._plan.path or ""), self._cohort))

    @once
    async def action_submit(self) -> None:
        out, spare = self._out.path or Path(self._out.required()), self._spare.number(0)
        options = ChoiceOptions(
            await apart(read_plan, self._plan.existing()),
            *(self._findings.names, self._modality.names, self._procedure.names),
            seed=self._seed.number(0),
            patients=self._patients.number(),
            spare=choosing.SPARE if spare is None else spare,
        )
        self.show_message("Counting…")
        choice = await self.session.do(choosing.choose, self._cohort, options)
        self.go(ChoiceScreen(choice, options, out))


class ChoiceScreen(Page):
    TITLE = "The list"
    ABOUT, COMMAND = _ABOUT, _COMMAND
    NEEDS: ClassVar = {"write": "cohort.draw", "pull": "pull.start", "forget": "cohort.forget"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "write", "Write the list", tooltip="Write it, and record how it was drawn."),
        Binding("p", "pull", "Pull", tooltip="Fetch the listed studies from the PACS."),
        Binding("f", "forget", "Forget", tooltip="Drop the list in force, so audits take all."),
    ]

    def __init__(self, choice: Choice, options: ChoiceOptions, out: Path) -> None:
        super().__init__()
        self._choice, self._options, self._out = choice, options, out

    def body(self) -> ComposeResult:
        yield Prose(self._choice.cohort)

    def on_mount(self) -> None:
        self._show(self._choice)

    def offers(self, action: str) -> bool:
        offered = {"write": not self._choice.out, "forget": bool(self._choice.recorded)}
        offered["pull"] = bool(self._choice.out)
        return offered.get(action, True) and not (action == "forget" and self._choice.out)

    @once
    async def action_write(self) -> None:
        cohort = self._choice.cohort
        self._show(await self.session.do(choosing.choose, cohort, self._options, self._out))

    def action_pull(self) -> None:
        self.shell.pull(self._choice.cohort, self._out.absolute())

    @once
    async def action_forget(self) -> None:
        asked = Confirm("Forget the list?", "Audits will then take every study and every label.")
        if await self.app.push_screen_wait(asked):
            await self.session.do(choosing.forget, self._choice.cohort)
            self._show(self._choice.replace(recorded=None))

    def _show(self, choice: Choice) -> None:
        self._choice = choice
        self.query_one(Prose).show(_format(choice), choice.cohort)
        self.refresh_bindings()


def _format(choice: Choice) -> Content:
    step = press("w", "write it.")
    if choice.out:
        wrote = safe(f"✓ Wrote {choice.out}. It is not encrypted: delete it after the pull. ", GOOD)
        step = line(wrote, press("p", "pull it."))
    rows = list(choice.size_rows())
    sizes = _table(("Finding", "Label", "Patients needed", "Listed"), (r[:2] + r[3:] for r in rows))
    reasons = [safe(f"{r[0]} {r[1]}: {r[2]}", MUTED) for r in rows if r[3] != "-"]
    paragraphs = (
        joined([safe(choice.sizing, STRONG), step]),
        joined([_table(COUNT_HEADINGS, choice.count_rows()), safe(choice.reading, MUTED)]),
        joined(map(caution, choice.warnings)),
        sizes,
        joined([safe("Sized for", HEADING), *reasons]),
        facts(choice.facts()),
    )
    return joined(filter(None, paragraphs), "\n\n")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> Content:
    cells = [headings, *rows]
    first, *widths = (max(map(len, column)) for column in zip(*cells, strict=True))
    head, *body = (
        name.ljust(first) + "".join(c.rjust(w + 3) for c, w in zip(rest, widths, strict=True))
        for name, *rest in cells
    )
    return joined([safe(head, HEADING), *body])
