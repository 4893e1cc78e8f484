"""What all pages share: a title bar, a footer of keys, help, and the roles that they need."""

import asyncio
from collections.abc import Iterator, Mapping
from typing import ClassVar

from textual import events
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Horizontal, Vertical
from textual.content import Content
from textual.widgets import Static

from overread.services.jobs import processes
from overread.services.jobs.specs import AuditJob, PullJob
from overread.vault.store import Vault
from overread_tui.frame.dialogs import Confirm
from overread_tui.frame.working import Working, once
from overread_tui.session import Session, apart
from overread_tui.widgets.keys import Keys
from overread_tui.widgets.panels import Drawing
from overread_tui.widgets.text import HEADING, MUTED, STRONG, joined, safe


class Page(Working[None]):
    """A full screen. The help that `?` opens shows its `ABOUT`, its `COMMAND` and its keys.

    `NEEDS` maps an action of the page to the vault action that the user's roles must allow.
    """

    ABOUT = ""
    COMMAND = ""
    NEEDS: ClassVar[Mapping[str, str]] = {}
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("escape", "back", "Back", tooltip="Go back one screen."),
    ]

    @property
    def session(self) -> Session:
        assert self.shell.session
        return self.shell.session

    @property
    def at_stake(self) -> str:
        """What leaving now would lose, if anything."""
        return ""

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        with Horizontal(id="bar"):
            yield Drawing(id="breadcrumbs")
            yield Static(id="who")
        with Vertical(id="body"):
            yield from self.body()
        yield Static(id="notice")
        yield Keys()

    def on_screen_resume(self) -> None:
        self.retitle(self.title or "")

    def retitle(self, title: str) -> None:
        self.title, session = title, self.shell.session
        inside = self.shell.inside
        titles = list(self._open_titles()) if inside else [title]
        self.query_one("#breadcrumbs", Drawing).show(lambda width: _breadcrumbs(titles, width))
        self.query_one("#who", Static).update(safe(session.user if session and inside else ""))

    def go(self, page: "Page", *, instead: bool = False) -> None:
        """Open a page, unless the user has moved on while it was being fetched."""
        if self.is_active:
            self.show_message()
            if instead:
                self.app.switch_screen(page)
            else:
                self.app.push_screen(page)

    async def announce(self, outcome: "Page", *, instead: bool = False) -> None:
        """Open a page that must not be missed, once help or the lock no longer covers this."""
        while not self.is_active:
            await asyncio.sleep(0.1)
        self.go(outcome, instead=instead)

    async def require(self, action: str) -> None:
        """Refuse, and log that, unless the user's roles allow it."""
        await self.session.do(Vault.require, action)

    async def launch(self, job: AuditJob | PullJob) -> None:
        """Start a job that needs the vault, and return once the user is at the screen."""
        _, passphrase = await self.session.unlocked()
        await apart(processes.launch, self.folders, job, passphrase)
        await self.session.unlocked()

    def offers(self, action: str) -> bool:
        """Say whether the action makes sense just now."""
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        if not self.offers(action):
            return False
        return None if self._barred(action) else True  # None shows the key, but dimmed

    def on_key(self, event: events.Key) -> None:
        """Explain the refusal if the key is for an action that the user's roles do not allow."""
        if (active := self.active_bindings.get(event.key)) and self._barred(active.binding.action):
            self._refuse(self.NEEDS[active.binding.action])

    def _barred(self, action: str) -> bool:
        return action in self.NEEDS and not self.session.may(self.NEEDS[action])

    @once
    async def _refuse(self, action: str) -> None:
        await self.require(action)

    def action_back(self) -> None:
        def leave(sure: bool | None = True) -> None:
            if sure:
                self.dismiss()

        if self.is_active and self.at_stake:
            self.app.push_screen(Confirm("Leave?", self.at_stake), leave)
        elif self.is_active:
            leave()

    def _open_titles(self) -> Iterator[str]:
        for screen in self.app.screen_stack:
            if isinstance(screen, Page) and screen.title:
                yield screen.title


def _breadcrumbs(titles: list[str], width: int) -> Content:
    *before, last = titles or [""]
    while before and len(" ▸ ".join(["overread", *before, last])) > width:
        before = before[1:]
    parts = [
        safe("overread", HEADING),
        *(safe(title_above, MUTED) for title_above in before),
        safe(last, STRONG),
    ]
    return joined(parts, " ▸ ").truncate(width, ellipsis=True)
