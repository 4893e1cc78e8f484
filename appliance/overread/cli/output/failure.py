"""How a command ends when it cannot go on."""

from typing import Any, NoReturn

import click

from overread.core.errors import CRASHED, OverreadError
from overread.core.text import crash_summary, printable

INTERRUPTED = 130


class Explaining(click.Group):
    """Prints a cause and a remedy, never a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except OverreadError as error:
            _stop(f"Error: {error.cause}\n{error.remedy}", error.exit_code)
        except (KeyboardInterrupt, click.Abort):
            _stop("Stopped.", INTERRUPTED)
        except BlockingIOError:
            _stop("Error: Another command is writing there.\nWait for it, or stop it.", 2)
        except OSError as error:
            where = f": {error.filename}" if error.filename else ""
            _stop(
                f"Error: {error.strerror or type(error).__name__}{where}.\n"
                "Check the path, its permissions and the free disk space.",
                2,
            )
        except Exception as error:
            _stop(crash_summary(error), CRASHED)


def _stop(message: str, code: int) -> NoReturn:
    click.echo(printable(message), err=True)
    raise click.exceptions.Exit(code)
