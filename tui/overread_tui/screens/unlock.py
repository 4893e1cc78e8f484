"""The screens that create the vault on the first run, and unlock it afterwards."""

from pathlib import Path
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import BindingType
from textual.widgets import Input, Static

from overread.core.errors import OverreadError
from overread.services.admin.users import fingerprint
from overread.vault import store
from overread.vault.store import Vault
from overread.vault.users import SHORTEST_PASSPHRASE
from overread_tui.frame.form import Form, sends
from overread_tui.frame.working import once
from overread_tui.session import apart
from overread_tui.widgets.fields import TextEntry
from overread_tui.widgets.text import HEADING, KEY, MUTED, STRONG, joined, safe


class Gate(Form):
    """A form that is shown while the vault is locked. No key leads past it to another screen."""

    def offers(self, action: str) -> bool:
        return action != "back" and super().offers(action)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        if event.input is self.query(Input).last():
            event.prevent_default()
            self.call_later(self.run_action, "submit")


def unlock_vault(home: Path, user: str | None, passphrase: str) -> Vault:
    vault = store.unlock(home, user, passphrase)
    vault.close()
    return vault


class UnlockScreen(Gate):
    TITLE = BUTTON = "Unlock"
    ABOUT = (
        "The vault holds every image, label and reply, encrypted. Your passphrase opens it. "
        "If that is lost, `overread vault recover` sets a new one with the recovery key."
    )
    AUTO_FOCUS = ""
    BINDINGS: ClassVar[list[BindingType]] = [sends("Unlock", "Open the vault.")]

    def __init__(self, user: str, given_passphrase: str | None = None, why: str = "") -> None:
        super().__init__()
        self._given_passphrase = given_passphrase
        self._user = TextEntry("User", "Your name in this vault.", user)
        self._secret = TextEntry("Passphrase", why, secret=True)

    def fields(self) -> ComposeResult:
        yield Static(safe(f"The vault in {self.folders.home} is locked.", MUTED), classes="intro")
        yield self._user
        yield self._secret

    def on_mount(self) -> None:
        self._secret.control.focus()
        if self._given_passphrase is not None:
            self.call_after_refresh(self.action_submit)

    @once
    async def action_submit(self) -> None:
        passphrase, self._given_passphrase = self._given_passphrase or self._secret.take(), None
        self._secret.control.focus()
        self.show_message(safe("Unlocking…", MUTED))
        vault = await apart(unlock_vault, self.folders.home, self._user.required(), passphrase)
        self.shell.enter(vault, passphrase)


class WelcomeScreen(Gate):
    TITLE = "Welcome"
    BUTTON = "Create the vault"
    ABOUT = (
        "The vault is one encrypted file on this machine. The first user holds every role, and "
        "gets a key that signs reports. OVERREAD_HOME chooses another folder."
    )
    COMMAND = "overread init --user NAME"
    BINDINGS: ClassVar[list[BindingType]] = [sends("Create", "Make the vault.")]

    def __init__(self, user: str, given_passphrase: str | None) -> None:
        super().__init__()
        least = f"At least {SHORTEST_PASSPHRASE} characters; several words are better."
        self._user = TextEntry(
            "Your name", "It appears in the audit log and on what you sign.", user
        )
        self._secret = TextEntry("Passphrase", least, given_passphrase or "", secret=True)
        self._again = TextEntry(
            "Once more", "The same passphrase.", given_passphrase or "", secret=True
        )

    def fields(self) -> ComposeResult:
        intro = (
            safe("Can this model be trusted on your patients?", HEADING),
            "overread tests it on your own studies, and nothing leaves this site. Images, labels "
            f"and replies are kept in an encrypted vault, which will be in {self.folders.home}.",
        )
        yield Static(joined(intro), classes="intro")
        yield from (self._user, self._secret, self._again)

    @once
    async def action_submit(self) -> None:
        user, passphrase = self._user.required(), self._secret.take()
        self._secret.control.focus()
        if passphrase != self._again.take():
            raise OverreadError("The two passphrases differ.", remedy="Type both again.")
        self.show_message(safe("Creating the vault…", MUTED))
        vault, key, signer = await apart(_create_vault, self.folders.home, user, passphrase)
        self.app.switch_screen(RecoveryKeyScreen(vault, passphrase, key, signer))


def _create_vault(home: Path, user: str, passphrase: str) -> tuple[Vault, str, str]:
    vault, key = store.create(home, user, passphrase)
    signer = fingerprint(vault)
    vault.close()
    return vault, key, signer


class RecoveryKeyScreen(Gate):
    TITLE = "Recovery key"
    BUTTON = "I have written it down"
    ABOUT = "The recovery key opens the vault when a passphrase is lost. It is stored nowhere."
    BINDINGS: ClassVar[list[BindingType]] = [sends("Go on", "Go on. The key is never shown again.")]

    def __init__(self, vault: Vault, passphrase: str, key: str, signer: str) -> None:
        super().__init__()
        self._credentials, self._key, self._signer = (vault, passphrase), key, signer
        self._last_four = TextEntry(
            "Key's last four", "Type the recovery key's last four characters from your copy."
        )

    @property
    def at_stake(self) -> str:
        return "The recovery key will never be shown again."

    def fields(self) -> ComposeResult:
        text = (
            safe("The vault has been created.", STRONG),
            "Give this signing fingerprint to whoever will verify your reports:",
            safe(f"{self._signer}\n", MUTED),
            safe("This is the vault's recovery key, shown only now:", STRONG),
            safe(f"\n    {self._key}\n", KEY),
            "Write it down, and keep it off this machine. Without it, a lost passphrase loses the "
            "vault. Then type the recovery key's last four characters.",
        )
        yield Static(joined(text), classes="intro")
        yield self._last_four

    @once
    async def action_submit(self) -> None:
        if self._last_four.text.upper() != self._key[-4:].upper():
            raise self._last_four.refusal("do not match.", self._last_four.hint)
        self.shell.enter(*self._credentials)
