"""What pages and dialogs share: work in the background, and saying why it failed."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

from textual.binding import Binding
from textual.content import Content
from textual.css.query import NoMatches
from textual.screen import Screen
from textual.widgets import Static
from textual.worker import Worker

from overread.core.errors import OverreadError
from overread.services.failures import explain_os_error
from overread.services.folders import Folders
from overread.vault.roles import Refused
from overread_tui.frame.shell import Shell
from overread_tui.widgets.text import BAD, line, safe

P = ParamSpec("P")
T = TypeVar("T")

_ANOTHER_USER = "Ctrl-L locks the vault, for another user to unlock. An admin can change roles."


def opens(label: str, tooltip: str) -> Binding:
    """Return a binding of Enter to the `open` action, which a double click also runs."""
    return Binding("enter", "open", label, key_display="enter", tooltip=tooltip)


class Working(Screen[T]):
    """A screen whose methods can run in the background, through `latest` and `once`."""

    @property
    def shell(self) -> Shell:
        return cast(Shell, self.app)

    @property
    def folders(self) -> Folders:
        return self.shell.folders

    @property
    def closed(self) -> bool:
        return not self.app.is_running or self not in self.app.screen_stack

    def begin(self, work: Callable[[], Coroutine[None, None, None]], group: str) -> Worker[None]:
        # A worker's description is otherwise made of its arguments.
        return self.run_worker(work, group=group, description=group, exclusive=True)

    def busy(self, group: str) -> bool:
        return any(w.node is self and w.group == group and not w.is_finished for w in self.workers)

    def failed(self, error: OverreadError) -> None:
        remedy = _ANOTHER_USER if isinstance(error, Refused) else error.remedy
        self.show_message(line(safe(f"✗ {error.cause}", f"bold {BAD}"), f" {remedy}"))

    def show_message(self, message: Content | str = "") -> None:
        """Put a message above the footer, or take it away."""
        for notice in self.query("#notice").results(Static):
            notice.update(line(message))
            notice.display = bool(message)


W = TypeVar("W", bound=Working[Any])
Method = Callable[Concatenate[W, P], Awaitable[None]]


def latest(method: Method[W, P]) -> Callable[Concatenate[W, P], None]:
    """Run a method in the background. A new call takes the place of one under way."""

    @wraps(method)
    def start(screen: W, /, *args: P.args, **kwargs: P.kwargs) -> None:
        async def explaining() -> None:
            try:
                await method(screen, *args, **kwargs)
            except OverreadError as error:
                screen.failed(error)
            except OSError as error:
                screen.failed(explain_os_error(error))
            except NoMatches:
                if not screen.closed:  # a closing screen loses its widgets before its workers
                    raise

        screen.begin(explaining, method.__name__)

    return start


def once(method: Method[W, P]) -> Callable[Concatenate[W, P], None]:
    """Run a method in the background, unless it is under way: a key may be pressed twice."""

    @wraps(method)
    def start(screen: W, /, *args: P.args, **kwargs: P.kwargs) -> None:
        if not screen.busy(method.__name__):
            latest(method)(screen, *args, **kwargs)

    return start
