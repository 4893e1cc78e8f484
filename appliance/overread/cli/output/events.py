"""Prints an audit's events on standard error."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from overread.cli.output import print_notice, print_warnings, show_progress
from overread.core.events import Estimated, Event, Listener, Notice, Progressed, RunStarted
from overread.core.progress import Progress


@contextmanager
def printing_events() -> Iterator[Listener]:
    """Yield a listener that draws progress bars, and ends them before it prints anything else."""
    progress: Progress | None = None

    def listen(event: Event) -> None:
        nonlocal progress
        if isinstance(event, Progressed):
            progress = progress or bars.enter_context(show_progress())
            return progress(event.stage, event.done, event.total)
        bars.close()
        progress = None
        match event:
            case Notice(text=text, is_warning=True):
                print_warnings(text)
            case Notice(text=text):
                print_notice(text)
            case Estimated(forecast=forecast):
                print_notice(str(forecast))
            case RunStarted(run=run):
                print_notice(f"Run {run}. If it stops, go on with: overread audit --resume {run}")

    with ExitStack() as bars:
        yield listen
