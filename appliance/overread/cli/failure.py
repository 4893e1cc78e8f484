"""Turns an exception into a message and an exit code."""

from typing import Any, NoReturn

import click

from overread.core.errors import CRASHED, OverreadError
from overread.core.text import crash_summary, printable
from overread.services.failures import explain_os_error

_INTERRUPTED = 130


class Explaining(click.Group):
    """A command group that prints an error's cause and remedy, and never a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (click.ClickException, click.exceptions.Exit, BrokenPipeError):
            raise
        except (OverreadError, OSError) as error:
            known = explain_os_error(error) if isinstance(error, OSError) else error
            _stop(f"Error: {known.cause}\n{known.remedy}", known.exit_code)
        except (KeyboardInterrupt, click.Abort):
            _stop("Stopped.", _INTERRUPTED)
        except Exception as error:
            _stop(crash_summary(error), CRASHED)


def _stop(message: str, code: int) -> NoReturn:
    click.echo(printable(message), err=True)
    raise click.exceptions.Exit(code)
