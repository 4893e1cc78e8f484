"""Turns an exception into a message and an exit code."""

import sys
import threading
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
        except (KeyboardInterrupt, click.Abort):
            _stop("Stopped.", _INTERRUPTED)
        except Exception as error:
            _stop(*_explain(error))


def explain_stray_errors() -> None:
    """Print no traceback for an error that ends a thread or is raised in a finaliser either."""

    def report(failure: "threading.ExceptHookArgs | sys.UnraisableHookArgs") -> None:
        if isinstance(error := failure.exc_value, Exception):
            click.echo(printable(_explain(error)[0]), err=True)

    threading.excepthook = sys.unraisablehook = report


def _explain(error: Exception) -> tuple[str, int]:
    known = explain_os_error(error) if isinstance(error, OSError) else error
    if isinstance(known, OverreadError):
        return f"Error: {known.cause}\n{known.remedy}", known.exit_code
    return crash_summary(error), CRASHED


def _stop(message: str, code: int) -> NoReturn:
    click.echo(printable(message), err=True)
    raise click.exceptions.Exit(code)
