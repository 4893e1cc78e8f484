"""The `overread` command. Each command parses its options, calls one service and prints.

A command's module is imported only when it runs, and after the sandbox has been entered. So
`--help` is quick, and no library starts a thread or opens a connection first.
"""

import importlib
import sys
from collections.abc import Iterator, Mapping
from typing import cast

import click

from overread import __version__, sandbox
from overread.cli.failure import Explaining
from overread.cli.options import user_option
from overread.cli.registry import COMMANDS, CommandEntry
from overread.sandbox import egress


class _LazyCommands(Mapping[str, click.Command]):
    """The listed commands by name. Looking one up imports its module."""

    def __getitem__(self, name: str) -> click.Command:
        module = importlib.import_module(f"{__name__}.{COMMANDS[name].module}")
        return cast(click.Command, getattr(module, name.replace("-", "_")))

    def __iter__(self) -> Iterator[str]:
        return (name for name, entry in COMMANDS.items() if entry.summary)

    def __len__(self) -> int:
        return sum(1 for _ in self)


class _SandboxingGroup(Explaining):
    """The root command group. It enters the sandbox before it imports the chosen command."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] in COMMANDS and not ctx.resilient_parsing:
            _enter_sandbox(COMMANDS[args[0]])
        return super().resolve_command(ctx, args)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return self.commands[cmd_name] if cmd_name in COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, COMMANDS[name].summary) for name in self.commands])


def _enter_sandbox(entry: CommandEntry) -> None:
    if not entry.downloads:
        egress.prepare(wanted=entry.uses_egress)
        sandbox.enter(cuda=entry.uses_a_gpu, warn=lambda warning: click.echo(warning, err=True))


@click.group(cls=_SandboxingGroup, commands=_LazyCommands(), invoke_without_command=True)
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
    if context.invoked_subcommand is not None:
        return
    if sys.stdin.isatty() and sys.stdout.isatty():
        _enter_sandbox(COMMANDS["tui"])
        context.invoke(cli.commands["tui"])
    else:
        click.echo(context.get_help())
