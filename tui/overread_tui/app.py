"""The application: its keys, its way in, and its crash handler."""

from collections.abc import Iterable
from typing import Any, ClassVar

from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.screen import Screen
from textual.worker import WorkerFailed

from overread.core.errors import CRASHED, OverreadError
from overread.core.text import crash_summary
from overread.site.folders import Folders
from overread.vault.store import Vault
from overread_tui.screens.runs import RunsScreen
from overread_tui.screens.unlock import UnlockScreen
from overread_tui.widgets import safe_text


class OverreadApp(App[None]):
    TITLE = "overread"
    CSS_PATH = "app.tcss"
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("ctrl+q", "quit", "Quit", priority=True, tooltip="Leave, and lock the vault."),
        Binding("q", "quit", "Quit", show=False),
    ]

    def __init__(self, folders: Folders, user: str, passphrase: str | None = None) -> None:
        super().__init__()
        self._way_in = UnlockScreen(folders, user, passphrase)

    def on_mount(self) -> None:
        self.push_screen(self._way_in, self._unlocked)

    def _unlocked(self, vault: Vault | None) -> None:
        if vault:
            self.push_screen(RunsScreen(vault))

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        # A screenshot would write what is on the screen to disk, in the clear.
        return (c for c in super().get_system_commands(screen) if c.title != "Screenshot")

    def _handle_exception(self, error: Exception) -> None:
        """Textual would print the error with its local variables, and so patient data."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        self._return_code = getattr(cause, "exit_code", CRASHED)
        if self._exception is None:
            self._exception = error
            self._exception_event.set()
        expected = isinstance(cause, OverreadError) and f"Error: {cause.cause}\n{cause.remedy}"
        self.panic(safe_text(expected or crash_summary(cause)))
