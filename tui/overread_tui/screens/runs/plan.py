"""The screen that edits a plan as text, and checks it against a cohort."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.widgets import TextArea

from overread.analysis import formatting
from overread.analysis.cohorts import cohort_lines
from overread.analysis.overview.words import several
from overread.core.text import printable
from overread.services.audit import plans
from overread.services.audit.settings_files import text_of
from overread.services.cohorts.choosing import ChoiceOptions, choose
from overread_tui.frame.page import Page
from overread_tui.frame.working import once
from overread_tui.session import apart
from overread_tui.widgets import prospects
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.text import GOOD, MUTED, caution, facts, joined, safe


class PlanEditor(Page):
    TITLE = "Plan"
    ABOUT = (
        "A new plan begins as a commented starter. Set each limit to your site's own, and delete "
        "its `example = true`: example limits can never give a pass."
    )
    COMMAND = "overread plan new FILE --cohort NAME\noverread plan check FILE --cohort NAME"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+s", "save", "Save and check", tooltip="Write the file, and check it."),
    ]

    def __init__(self, file: Path, cohort: str) -> None:
        super().__init__()
        self._file, self._cohort = file, cohort
        self._saved: str | None = None
        self._editor = TextArea(show_line_numbers=True, read_only=True, classes="panel")
        self._editor.border_title = safe(file)

    @property
    def at_stake(self) -> str:
        changed = not self._editor.read_only and self._editor.text != self._saved
        return "The plan has changes that are not saved." if changed else ""

    def body(self) -> ComposeResult:
        with Container(classes="split"):
            yield self._editor
            yield Prose(f"Against cohort {self._cohort}")

    @once
    async def on_mount(self) -> None:
        if stored := self._file.exists():
            text = await apart(text_of, self._file, "plan")
        else:
            text = await self.session.do(plans.starter, self._cohort)
        self._editor.text, self._editor.read_only = printable(text), False
        self._saved = self._editor.text if stored else None
        self.query_one(Prose).show(safe("Ctrl-S saves it, and checks it.", MUTED))

    @once
    async def action_save(self) -> None:
        if self._editor.read_only:
            return
        await apart(self._file.write_text, text := self._editor.text, "utf-8")
        self._saved = text
        self.show_message()
        self.query_one(Prose).show(safe("Saved.", MUTED))
        plan = await apart(plans.read_plan, self._file)
        if await self.session.do(plans.awaits_images, self._cohort):
            choice = await self.session.do(choose, self._cohort, ChoiceOptions(plan))
            said = map(caution, choice.warnings)
            valid = safe(f"✓ Saved, and valid. {choice.sizing}", GOOD)
            return self.query_one(Prose).show(joined([valid, *said]))
        check = await self.session.do(plans.check_plan, self._cohort, plan)
        counts, warnings = check.counts, several(len(check.warnings), "warning")
        size = f"{counts.images:,} of {several(counts.out_of, formatting.case_noun(plan))}"
        outcome = safe(f"✓ Saved, and valid. It takes {size}, with {warnings}.", GOOD)
        about = [*formatting.plan_heading(plan, counts), *cohort_lines.facts(counts)]
        selected = facts([*about, *(check.pairs.facts() if check.pairs else ())])
        above = joined([outcome, prospects.headline(check)])
        self.query_one(Prose).show(prospects.drawn(check, above, selected))
