"""Framed text that scrolls, and the progress bar of a long task."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.content import Content
from textual.widget import Widget
from textual.widgets import Static

from overread.core.progress import Progress
from overread_tui.widgets.text import MUTED, STRONG, joined, line, safe


class Drawing(Widget):
    """Text that is made anew for the width that it is given."""

    def __init__(self, *, id: str | None = None) -> None:
        super().__init__(id=id)
        self._draw: Callable[[int], Content] = lambda width: Content()

    def show(self, drawn: Content | Callable[[int], Content]) -> None:
        self._draw = (lambda width: drawn) if isinstance(drawn, Content) else drawn
        self.refresh(layout=True)

    def render(self) -> Content:
        return self._draw(self.size.width or 40)

    def get_content_height(self, container: object, viewport: object, width: int) -> int:
        return self._draw(width).get_height(self.styles.get_rules(), width) if width else 0


class Prose(VerticalScroll):
    def __init__(self, title: str = "", *, id: str | None = None) -> None:
        super().__init__(id=id, classes="panel")
        self.border_title = safe(title)
        self._text = Drawing()

    def compose(self) -> ComposeResult:
        yield self._text

    def show(self, text: Content | Callable[[int], Content], title: str | None = None) -> None:
        self._text.show(text)
        if title is not None:
            self.border_title = safe(title)
            self.scroll_home(animate=False)


class Excerpt(Prose):
    """Text that opens at a place within it, and returns there whenever it is wrapped anew."""

    _opening = Content()

    def show_from(self, opening: Content, rest: Content, title: str) -> None:
        self._opening, self.border_title = opening, safe(title)
        self.show(opening + rest)
        self.call_after_refresh(self._scroll_past_opening)

    def watch_virtual_size(self) -> None:
        self.call_after_refresh(self._scroll_past_opening)

    def _scroll_past_opening(self) -> None:
        width = max(self._text.size.width, 1)
        lines = self._opening.get_height(self._text.styles.get_rules(), width)
        self.scroll_to(y=max(lines - 3, 0), animate=False)


class Stopped(Exception):
    """Raised in a task's own thread, when it next reports its progress."""


class Meter(Static):
    """A progress bar. It is also a `Progress` callback, which any thread may call."""

    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self._at = "", 0, 0
        self._since, self._moved = (0.0, 0), 0.0

    def on_mount(self) -> None:
        self._timer = self.set_interval(0.2, self.refresh, pause=True)

    def start(self, stage: str) -> None:
        if not self.display:
            self._at, self.display = (stage, 0, 0), True
            self._timer.resume()

    def stop(self) -> None:
        self.display = False
        self._timer.pause()

    @contextmanager
    def watching(self, stage: str) -> Iterator[Progress]:
        """Show the bar, and yield a callback that stops its thread's work once the block ends."""
        left = False

        def progress(named: str, done: int, total: int) -> None:
            if left:
                raise Stopped
            self(named or stage, done, total)

        self.start(stage)
        try:
            yield progress
        finally:
            left = True
            self.stop()

    def __call__(self, stage: str, done: int, total: int) -> None:
        if stage != self._at[0] or not self._at[2]:
            self._since = time.monotonic(), done
        if (stage, done, total) != self._at:
            self._at, self._moved = (stage, done, total), time.monotonic()

    def render(self) -> Content:
        (stage, done, total), (since, first), width = self._at, self._since, self.size.width
        if total <= 1 or done == total:  # its length is unknown
            start, length = int(time.monotonic() * 20) % max(width, 1), 8
            count = ""
        else:
            start, length = 0, width * done // total
            count = f"  {done:,} of {total:,}"
            if total > done > first:
                left = (self._moved - since) * (total - done) / (done - first)
                count += f", about {timedelta(seconds=round(left))} left"
        rule = "$border-blurred"
        bar = line(safe("─" * start, rule), safe("━" * length, "$primary"), safe("─" * width, rule))
        return joined([line(safe(stage, STRONG), safe(count, MUTED)), bar.truncate(width)])
