"""The screen that lists where a reviewer and the judge differ, and overrides the judge."""

from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType

from overread.services.review.overrides import Disputed, disagreements, history, override
from overread_tui.frame.dialogs import AskDialog
from overread_tui.frame.working import once, opens
from overread_tui.screens.review.applying import ApplyingPage
from overread_tui.widgets.panels import Meter, Prose
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import GOOD, HEADING, MUTED, joined, safe


class OverridesScreen(ApplyingPage):
    TITLE = "Disagreements"
    ABOUT = (
        "An override keeps its author, its reason and the judge's own verdict. It changes no run: "
        "applying the overrides scores the same replies again, as a new run."
    )
    COMMAND = (
        "overread review disagreements RUN\noverread review override\noverread review apply RUN"
    )
    NEEDS: ClassVar = {"open": "review.override", "apply": "run.start"}
    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Override", "Put your answer in the place of the judge's."),
        Binding("a", "apply", "Apply", tooltip="Score the run again with the overrides."),
    ]

    def __init__(self, run: str) -> None:
        super().__init__(run)
        self._overrides: dict[int, str] = {}
        columns = [TableColumn(name, 10) for name in ("Task", "Judge", "You", "Overridden")]
        self._rows = RowTable[Disputed](
            "Replies that you graded differently",
            (*columns, TableColumn("Cases", 5, right=True), TableColumn("Reply", 10, grow=1)),
            lambda each: (
                *(getattr(each, key) for key in ("task", "judge", "reviewer")),
                safe(self._overrides.get(each.id, ""), GOOD),
                str(each.cases),
                each.shown[-1][1],
            ),
        )

    def body(self) -> ComposeResult:
        yield self._rows
        yield Prose()
        yield Meter()

    @once
    async def on_mount(self) -> None:
        self._rows.show(())
        found = await self.session.do(disagreements, self._run)
        made = await self.session.do(history, self._run)
        self._overrides = {each.exchange: each.answer for each in made}
        self._rows.show(found, "You and the judge agree on all that you have graded.")

    def on_row_table_highlighted(self) -> None:
        if each := self._rows.current:
            parts = (joined([safe(heading, HEADING), text]) for heading, text in each.shown)
            self.query_one(Prose).show(joined([safe(each.ask, MUTED), *parts]), each.task)

    @once
    async def action_open(self) -> None:
        if each := self._rows.current:
            ask = AskDialog("Override", f"Why is it “{each.reviewer}”, and not “{each.judge}”?")
            if (reason := await self.app.push_screen_wait(ask)) is not None:
                await self.session.do(override, self._run, each.id, each.reviewer, reason)
                self._overrides[each.id] = each.reviewer
                self._rows.refresh()

    @once
    async def action_apply(self) -> None:
        await self.rescore("the overrides")
