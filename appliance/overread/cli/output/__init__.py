"""Printing. Results go to standard output; progress and warnings go to standard error."""

import json
import sys
import time
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

import click
from pydantic_core import to_jsonable_python
from rich import box, progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from overread.core.progress import Progress
from overread.core.text import printable

_SECONDS_BETWEEN_LINES = 15


def emit(document: object) -> None:
    """Print JSON values, records and dataclasses as one JSON document."""
    click.echo(json.dumps(document, indent=1, allow_nan=False, default=to_jsonable_python))


def print_line(text: str = "") -> None:
    """Print a line without wrapping it, so that a command or a key in it can be copied."""
    click.echo(printable(text))


def print_notice(text: str) -> None:
    click.echo(printable(text), err=True)


def print_warnings(*warnings: str) -> None:
    for warning in warnings:
        print_notice(f"Warning: {warning}")


def paragraph(text: str, style: str = "", opening: str = "") -> None:
    """Print wrapped text. Its later lines are indented by the width of any `opening`."""
    console = Console()
    width = max(min(console.width, 100) - len(opening), 20)
    for number, line in enumerate(Text(printable(text), style).wrap(console, width)):
        line.rstrip()
        console.print(Text(" " * len(opening) if number else opening, style) + line)


def fields(pairs: Iterable[tuple[str, object]]) -> None:
    """Print names and values in two columns.

    A value's later lines are indented to its column, so that none can be mistaken for a field.
    """
    pairs = list(pairs)
    width = max(len(name) for name, _ in pairs)
    for name, value in pairs:
        print_line(f"{name:{width}}  {value}".replace("\n", "\n" + " " * (width + 2)))


def table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], *, left: int = 1, piped: int = 100
) -> None:
    """Print a table whose first `left` columns are aligned left. No cell is read as markup.

    It is as wide as the terminal, or else as `piped`.
    """
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column, heading in enumerate(headings):
        grid.add_column(
            Text(printable(heading)), justify="left" if column < left else "right", overflow="fold"
        )
    for row in rows:
        grid.add_row(*(Text(printable(str(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else piped).print(grid)


def narrow_table(
    headings: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    left: Container[int],
    folding: Container[int] = (),
) -> None:
    """Print a table in 80 columns, or a terminal's own. Only the `folding` columns give way."""
    grid = Table(box=None, pad_edge=False)
    for column, heading in enumerate(headings):
        grid.add_column(
            Text(heading),
            justify="left" if column in left else "right",
            overflow="fold",
            no_wrap=column not in folding,
        )
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 80).print(grid)


def wrote_png(out: Path, size: tuple[int, int]) -> None:
    width, height = size
    print_line(f"Wrote {out}, {width} x {height}. It is not encrypted: delete it after viewing.")


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Yield a progress callback. It draws bars on a terminal, and prints lines elsewhere."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield _ProgressLines()
        return
    with progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("left"),
        progress.TimeRemainingColumn(),
        console=console,
        speed_estimate_period=180,
        refresh_per_second=2,
        redirect_stdout=False,
    ) as bars:
        tasks: dict[str, progress.TaskID] = {}

        def update(stage: str, done: int, total: int) -> None:
            if stage not in tasks:
                tasks[stage] = bars.add_task(printable(stage), total=total)
            bars.update(tasks[stage], completed=done, total=total)

        yield update


class _ProgressLines:
    """Prints progress as occasional lines, for a log."""

    def __init__(self) -> None:
        self._stage, self._done = "", 0
        self._started = self._printed = 0.0

    def __call__(self, stage: str, done: int, total: int) -> None:
        now, is_last = time.monotonic(), done == total != self._done
        self._done = done
        if stage != self._stage:
            self._stage, self._started, self._printed = stage, now, now
            print_notice(f"{stage}: {done}/{total}")
        elif done and (is_last or now - self._printed >= _SECONDS_BETWEEN_LINES):
            self._printed = now
            left = timedelta(seconds=round((now - self._started) * (total - done) / done))
            print_notice(f"{stage}: {done}/{total}, {left} left")


def show_step(number: int, title: str) -> None:
    print_line()
    paragraph(f"{number}. {title}", "bold")
