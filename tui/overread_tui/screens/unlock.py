"""Asks for the passphrase."""

from textual import work
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Footer, Header, Input, Static

from overread.core.errors import WrongSecret
from overread.site.folders import Folders
from overread.vault.store import Vault, unlock
from overread_tui.widgets import safe_text


class UnlockScreen(Screen[Vault]):
    def __init__(self, folders: Folders, user: str, passphrase: str | None) -> None:
        super().__init__()
        self._folders = folders
        self._user = user
        self._filed = passphrase

    def compose(self) -> ComposeResult:
        yield Header()
        with Vertical(id="unlock"):
            yield Static(safe_text(f"Passphrase for {self._user}"), classes="note")
            yield Input(password=True)
            yield Static(id="problem")
        yield Footer()

    def on_mount(self) -> None:
        if self._filed is not None:
            self._try(self._filed)
            self._filed = None

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self._try(event.value)

    def _try(self, passphrase: str) -> None:
        field = self.query_one(Input)
        field.clear()
        field.disabled = True
        self.query_one("#problem", Static).update("Unlocking...")
        self._unlock(passphrase)

    # A worker's description is otherwise made of its arguments.
    @work(thread=True, description="unlock")
    def _unlock(self, passphrase: str) -> None:
        try:
            vault = unlock(self._folders.home, self._user, passphrase)
        except WrongSecret as error:
            self.app.call_from_thread(self._refuse, error)
        else:
            self.app.call_from_thread(self._enter, vault)

    def _enter(self, vault: Vault) -> None:
        self.dismiss(vault)

    def _refuse(self, error: WrongSecret) -> None:
        self.query_one("#problem", Static).update(safe_text(f"{error.cause} {error.remedy}"))
        field = self.query_one(Input)
        field.disabled = False
        field.focus()
