"""This screen shows the audit log, and whether its chain is unbroken."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Static

from overread.core.errors import CheckFailed
from overread.services.admin import audit_log
from overread.vault.audit_log import LogEntry
from overread_tui.frame.dialogs import AskDialog
from overread_tui.frame.page import Page
from overread_tui.frame.working import once
from overread_tui.session import apart
from overread_tui.widgets.fields import path_of
from overread_tui.widgets.panels import Prose
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import BAD, GOOD, MUTED, caution, facts, line, safe


class LogScreen(Page):
    TITLE = "Audit log"
    ABOUT = (
        "Every unlock, view, change and export, by id and hash only. Each entry's hash covers the "
        "one before, and each signed report records the last hash at that time."
    )
    COMMAND = "overread vault log [--out FILE]"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("slash", "search", "Search", tooltip="Show only the entries with some text."),
        Binding("v", "verify", "Verify", tooltip="Read the log again, and verify its chain."),
        Binding("e", "export", "Export", tooltip="Write the log as JSON Lines."),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._all: Sequence[LogEntry] = ()
        self._sought = ""
        self._entries = RowTable[LogEntry](
            "Latest first",
            (
                TableColumn("Entry", 6, right=True),
                TableColumn("Time (UTC)", 19),
                TableColumn("User", 8, grow=1, most=20),
                TableColumn("Action", 15, grow=1, most=24),
                TableColumn("About", 10, grow=4),
            ),
            _cells,
        )

    def body(self) -> ComposeResult:
        yield Static(id="chain", classes="lead")
        yield self._entries
        yield Prose(id="detail")

    def on_mount(self) -> None:
        self.action_verify()

    @once
    async def action_verify(self) -> None:
        chain = self.query_one("#chain", Static)
        chain.update(safe("Verifying the chain…", MUTED))
        entries = await self.session.do(audit_log.view_entries)
        self._all = entries[::-1]
        await self._filter()
        try:
            found = await apart(audit_log.check, entries)
        except CheckFailed as error:
            chain.update(line(safe(f"✗ {error.cause}", f"bold {BAD}"), f" {error.remedy}"))
        else:
            held = safe(f"✓ The chain of {found.length:,} entries is unbroken.", f"bold {GOOD}")
            chain.update(line(held, safe(f" Head {found.head[:16]}…", MUTED)))
            if setbacks := ", ".join(map(str, found.clock_set_back_at[:10])):
                self.show_message(caution(f"The clock went back at entry {setbacks}."))

    @once
    async def action_export(self) -> None:
        ask = AskDialog(
            "Export", "A new file, for JSON Lines.", str(Path.cwd() / "audit-log.jsonl")
        )
        if out := await self.app.push_screen_wait(ask):
            written = await self.session.do(audit_log.export, path_of(out))
            self.show_message(safe(f"✓ Wrote {written.length:,} entries to {out}", GOOD))

    @once
    async def action_search(self) -> None:
        ask = AskDialog(
            "Search", "A user, an action, an id or a date. Blank shows all.", self._sought
        )
        if (sought := await self.app.push_screen_wait(ask)) is not None:
            self._sought, self._entries.cursor = sought.strip(), 0
            await self._filter()

    async def _filter(self) -> None:
        found = await apart(_matching, self._all, self._sought) if self._sought else self._all
        self._entries.border_title = safe(
            f"With “{self._sought}”" if self._sought else "Latest first"
        )
        self._entries.show(found, "No entry has that text.")

    def on_row_table_highlighted(self) -> None:
        entry = self._entries.current
        about = {**entry.detail, "hash": entry.hash} if entry else {}
        self.query_one(Prose).show(facts(about.items()), entry.action if entry else "")


def _matching(entries: Sequence[LogEntry], text: str) -> list[LogEntry]:
    return [e for e in entries if text.casefold() in str(list(dict(e).values())).casefold()]


def _cells(entry: LogEntry) -> Sequence[TableCell]:
    about = ", ".join(f"{name} {str(value)[:24]}" for name, value in entry.detail.items())
    time = entry.time[:19].replace("T", " ")
    return str(entry.number), time, entry.user, entry.action, safe(about, MUTED)
