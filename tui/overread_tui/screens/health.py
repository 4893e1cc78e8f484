"""The screen that shows what this machine can do, with a remedy for each thing that it cannot."""

from textual.app import ComposeResult

from overread.services import doctor
from overread.services.doctor import HealthCheck
from overread_tui.frame.page import Page
from overread_tui.frame.working import once
from overread_tui.session import apart
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.rows import RowTable, TableColumn
from overread_tui.widgets.text import STRONG, badge, joined, safe


def checks_table() -> RowTable[HealthCheck]:
    return RowTable(
        "This machine",
        (TableColumn("", 9), TableColumn("", 14, grow=1, most=24), TableColumn("", 20, grow=6)),
        lambda check: (badge(check.status), check.topic, check.detail),
        id="health",
    )


class HealthScreen(Page):
    TITLE = "Health"
    ABOUT = (
        "A note limits what can be done here. A problem breaks something that should work. "
        "GPU memory needs are calculated from each model's dimensions, not measured."
    )
    COMMAND = "overread doctor"

    def body(self) -> ComposeResult:
        self._checks = checks_table()
        yield self._checks
        yield Prose(id="detail")

    @once
    async def on_mount(self) -> None:
        self._checks.show(await apart(doctor.examine, self.folders))

    def on_row_table_highlighted(self) -> None:
        if check := self._checks.current:
            text = joined([check.detail, safe(check.remedy or "", STRONG)])
            self.query_one(Prose).show(text, check.topic)
