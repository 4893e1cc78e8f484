"""The `overread` command. Each command parses, calls one use case and prints.

Commands import their use case when they run, so that `--help` is quick and `verify` loads no model
runtime.
"""

import importlib
import sys

import click

from overread import __version__, seal
from overread.cli import tui
from overread.cli.options import user_option
from overread.cli.output import tell
from overread.cli.output.failure import Explaining
from overread.seal import doors

_MODULES = (
    *("audit", "bench", "cases", "compare", "demo", "held", "judge", "listen", "models"),
    *("pairs", "plans", "reports", "review", "selftest", "studies", "tui", "users", "vault"),
)
_MAY_DOWNLOAD = ("demo", "fetch")
_MAY_NAME_A_PEER = ("audit", "bench", "judge", "listen", "review", "selftest", "tui")
_MAY_USE_A_GPU = (
    *("audit", "bench", "convert", "doctor", "judge", "pairs", "review", "selftest", "tui"),
)


@click.group(cls=Explaining, invoke_without_command=True)
@click.version_option(__version__, prog_name="overread")
@user_option
@click.pass_context
def cli(context: click.Context) -> None:
    """Test a medical vision-language model on your own studies, offline.

    Start with `overread demo`. For your own studies: init, fetch, convert, ingest, audit, report.

    \b
    OVERREAD_HOME             the site folder, which holds the vault
    OVERREAD_MODELS           the models folder (default: inside the site folder)
    OVERREAD_PASSPHRASE_FILE  a file to read the passphrase from, in place of a prompt
    """
    if context.invoked_subcommand is None and not (sys.stdin.isatty() and sys.stdout.isatty()):
        return click.echo(context.get_help())
    if (command := context.invoked_subcommand or "tui") not in _MAY_DOWNLOAD:
        doors.prepare(wanted=command in _MAY_NAME_A_PEER)
        seal.enter(cuda=command in _MAY_USE_A_GPU, warn=tell)
    if context.invoked_subcommand is None:
        context.invoke(tui.tui)


for _module in _MODULES:
    for _command in importlib.import_module(f"{__name__}.{_module}").COMMANDS:
        cli.add_command(_command)
