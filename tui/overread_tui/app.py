"""The application: its keys, its palette, its lock and its crash handler."""

import time
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from rich.text import Text
from textual import events
from textual.app import App, SystemCommand
from textual.binding import Binding, BindingType
from textual.filter import LineFilter, NoColor
from textual.screen import Screen
from textual.theme import BUILTIN_THEMES
from textual.worker import WorkerFailed

from overread.core.errors import CRASHED, OverreadError
from overread.core.text import crash_summary, printable
from overread.services.folders import Folders
from overread.vault.store import Vault
from overread_tui.frame.dialogs import Confirm
from overread_tui.frame.help import Help
from overread_tui.frame.page import Page
from overread_tui.screens.home import HomeScreen
from overread_tui.screens.monitoring.trends import MonitoringScreen
from overread_tui.screens.unlock import Gate, UnlockScreen, WelcomeScreen
from overread_tui.session import Session
from overread_tui.terminal import AsciiOnly, Terminal
from overread_tui.themes import THEMES, in_256_colours
from overread_tui.widgets.picture import PictureView

IDLE_SECONDS = 600
_USER_ACTIVITY = (events.Key, events.MouseDown, events.MouseScrollDown, events.MouseScrollUp)


class OverreadApp(App[None]):
    """The application. With a `passphrase` it unlocks at once. `new` means no vault exists."""

    TITLE = "overread"
    CSS_PATH = "app.tcss"
    HORIZONTAL_BREAKPOINTS = [(0, "-narrow"), (130, "-wide")]  # noqa: RUF012
    VERTICAL_BREAKPOINTS = [(0, "-short"), (36, "-tall")]  # noqa: RUF012
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("question_mark", "help", "Help", tooltip="This help. F1 works in a field too."),
        Binding("f1", "help", "Help"),
        Binding("ctrl+p", "command_palette", "Menu", priority=True, tooltip="Search every action."),
        Binding("ctrl+t", "next_theme", "Theme", show=False, tooltip="Dark, light or 16 colours."),
        Binding("ctrl+l", "lock", "Lock", show=False, priority=True, tooltip="Lock the vault now."),
        Binding("ctrl+q", "quit", "Quit", priority=True, tooltip="Leave. An audit goes on."),
    ]

    def __init__(
        self,
        folders: Folders,
        user: str,
        passphrase: str | None = None,
        *,
        new: bool = False,
        theme: str | None = None,
        terminal: Terminal | None = None,
        idle_seconds: float = IDLE_SECONDS,
    ) -> None:
        self.terminal = terminal or Terminal()
        super().__init__()
        self.folders = folders
        self.session: Session | None = None
        self._first: Gate | None = (WelcomeScreen if new else UnlockScreen)(user, passphrase)
        self._idle_seconds, self._last_activity = idle_seconds, time.monotonic()
        self._own_filters: list[LineFilter] = []
        if self.terminal.ascii:
            self._own_filters.append(AsciiOnly())
        if self.no_color:
            self._own_filters.append(NoColor())
        self.animation_level = "none"  # it is mostly seen over SSH
        colours = self.console.color_system
        for known in THEMES:
            self.register_theme(in_256_colours(known) if colours == "256" else known)
        few_colours = colours == "standard"
        if self.no_color or (few_colours and not theme):
            self.theme = "terminal"
        else:
            self.theme = theme or "dark"
        for built_in in BUILTIN_THEMES:
            self.unregister_theme(built_in)

    def on_mount(self) -> None:
        assert self._first
        self.push_screen(self._first)
        self._first = None
        self.set_interval(min(self._idle_seconds / 4, 1), self._lock_if_idle)

    def on_unmount(self) -> None:
        if self.session:
            self.session.lock()

    def enter(self, vault: Vault, passphrase: str) -> None:
        """Start or continue a session. The same user gets their screens back."""
        self._last_activity = time.monotonic()
        while not isinstance(self.screen, Gate):  # close any help above the unlock screen
            self.pop_screen()
        if self.session and self.session.user == vault.user:
            self.session.unlock(vault, passphrase)
            self.pop_screen()
            self._cover_pictures(False)
            return
        while len(self.screen_stack) > 1:
            self.pop_screen()
        self.session = Session(vault, passphrase)
        self.push_screen(HomeScreen())

    def go_home(self, then: Screen[None] | None = None) -> None:
        if self.inside:
            while self.screen is not self._home:
                self.pop_screen()
            if then:
                self.push_screen(then)

    def pull(self, cohort: str, accessions: Path) -> None:
        self.go_home()
        self._home.action_pull(cohort, accessions)

    def monitor(self, baseline: str) -> None:
        for screen in self.screen_stack:
            if isinstance(screen, MonitoringScreen) and screen.baseline == baseline:
                while self.screen is not screen:
                    self.pop_screen()
                return
        self.push_screen(MonitoringScreen(baseline))

    @property
    def inside(self) -> bool:
        return self.session is not None and not self.session.locked

    async def on_event(self, event: events.Event) -> None:
        if isinstance(event, _USER_ACTIVITY):
            self._last_activity = time.monotonic()
        if self.screen_stack or not isinstance(event, events.InputEvent):  # keys after Ctrl-Q
            await super().on_event(event)

    def action_lock(self, why: str = "") -> None:
        if self.session and not self.session.locked:
            self.session.lock()
            self.clear_notifications()
            self._cover_pictures(True)
            self.push_screen(UnlockScreen(self.session.user, why=why))

    def action_help(self) -> None:
        if isinstance(self.screen, Page):
            self.push_screen(Help(self.screen))

    def action_next_theme(self) -> None:
        names = [theme.name for theme in THEMES]
        self.theme = names[(names.index(self.theme) + 1) % len(names)]

    async def action_quit(self) -> None:
        """Quit, but ask first if that would lose something. A second Ctrl-Q confirms."""
        stack = self.screen_stack
        losses = [s.at_stake for s in stack if isinstance(s, Page) and s.at_stake]
        if losses and not (isinstance(self.screen, Confirm) and self.screen.title == "Quit?"):
            self.push_screen(
                Confirm("Quit?", losses[0]), lambda sure: self.exit() if sure else None
            )
        else:
            self.exit()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if action == "command_palette":
            return self.inside and not self.screen.is_modal
        if action == "next_theme":
            return not self.no_color
        return action != "lock" or self.inside

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        """Yield this page's actions, then the home screen's, for the command palette.

        Textual's own commands are left out, since one writes an unencrypted screenshot.
        """
        offered: dict[str, tuple[Binding, Callable[[], object]]] = {}
        for node, binding, *_ in screen.active_bindings.values():
            if binding.tooltip and binding.description and binding.action != "command_palette":
                offered[binding.description] = (
                    binding,
                    partial(self.run_action, binding.action, node),
                )
        for binding in HomeScreen.ANYWHERE:
            if (home := self._home).check_action(binding.action, ()):
                does = partial(self._from_home, home, binding.action)
                offered.setdefault(binding.description, (binding, does))
        for title, (binding, run) in offered.items():
            yield SystemCommand(title, binding.tooltip, run)

    def get_line_filters(self) -> Sequence[LineFilter]:
        return [*super().get_line_filters(), *self._own_filters]

    @property
    def _home(self) -> HomeScreen:
        return next(screen for screen in self.screen_stack if isinstance(screen, HomeScreen))

    async def _from_home(self, home: HomeScreen, action: str) -> None:
        pages = [screen for screen in self.screen_stack if isinstance(screen, Page)]
        if losses := [page.at_stake for page in pages if page.at_stake]:
            return pages[-1].show_message(f"Finish here first. {losses[0]}")
        self.go_home()
        await home.run_action(action)

    def _cover_pictures(self, covered: bool) -> None:
        for screen in self.screen_stack:
            for picture in screen.query(PictureView):
                picture.cover(covered)

    def _lock_if_idle(self) -> None:
        if time.monotonic() - self._last_activity >= self._idle_seconds:
            self.action_lock("It locked because no key was pressed. Audits go on meanwhile.")

    def _handle_exception(self, error: Exception) -> None:
        """Exit with a safe summary. Textual would print local variables, and so patient data."""
        cause = error.error if isinstance(error, WorkerFailed) else error
        self._return_code = getattr(cause, "exit_code", CRASHED)
        if self._exception is None:
            self._exception = error
            self._exception_event.set()
        if isinstance(cause, OverreadError):
            message = f"Error: {cause.cause}\n{cause.remedy}"
        else:
            message = crash_summary(cause)
        self.panic(Text(printable(message)))
