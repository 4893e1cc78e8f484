"""The screen that lists the labels that reviewers corrected, and amends a run with them."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from overread.analysis.cases.case_list import SHORT
from overread.analysis.label_sources import CORRECTED_LABELS
from overread.core.review import WORD_FOR, LabelCorrection
from overread.services.review import studies
from overread_tui.frame.working import once
from overread_tui.screens.review.applying import ApplyingPage
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import MUTED, caution, facts, safe


class CorrectionsScreen(ApplyingPage):
    TITLE = "Corrected labels"
    ABOUT = (
        "A reviewer corrects a label from its case, and the cohort has it from then on. A finished "
        "run keeps its labels: applying the corrections scores the same replies again, as an "
        "amended run. The reasons stay in the vault."
    )
    COMMAND = "overread review correct --run RUN\noverread review apply RUN"
    NEEDS: ClassVar = {"apply": "run.start"}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("a", "apply", "Apply", tooltip="Score the run again with the corrected labels."),
    ]

    def __init__(self, run: str, *, is_outdated: bool) -> None:
        """Set up the screen. `is_outdated` says that the run lacks some of the corrections."""
        super().__init__(run)
        self._is_outdated = is_outdated
        self._rows = RowTable[LabelCorrection](
            "Corrections in this run's cohort",
            (
                *(TableColumn("Case", SHORT), TableColumn("Finding", 16)),
                *(TableColumn("Was", 7), TableColumn("Now", 7), TableColumn("Reason", 10, grow=1)),
            ),
            lambda each: (
                safe(each.case[:SHORT], MUTED),
                *(each.finding, WORD_FOR[each.was], WORD_FOR[each.label], each.reason),
            ),
        )

    def offers(self, action: str) -> bool:
        return self._is_outdated or action != "apply"

    def body(self) -> ComposeResult:
        yield Static(caution(CORRECTED_LABELS[1]), classes="lead")
        yield self._rows
        yield Prose()
        yield Meter()

    @once
    async def on_mount(self) -> None:
        self._rows.show(())
        made = await self.session.do(studies.corrections, self._run)
        self._rows.show(made, "No label has been corrected.")

    def on_row_table_highlighted(self) -> None:
        if each := self._rows.current:
            about = {
                "By": each.author,
                "Time": each.time,
                "It replaced": f"a {each.source}'s label",
            }
            self.query_one(Prose).show(facts([*about.items(), ("Reason", each.reason)]))

    @once
    async def action_apply(self) -> None:
        await self.rescore("the corrected labels")
        self._is_outdated = False
        self.refresh_bindings()
