"""The command that opens the terminal UI."""

import sys

import click

from overread.cli.options import login_name, named_user, user_option
from overread.core.errors import OverreadError
from overread.services.folders import Folders, filed_secret
from overread.vault import store
from overread_tui.app import OverreadApp
from overread_tui.terminal import Terminal


@click.command()
@click.option(
    "--theme",
    type=click.Choice(["dark", "light", "terminal"]),
    help="`terminal` uses the terminal's own 16 colours. Default: dark, if it has more colours.",
)
@click.option("--ascii", "ascii_only", is_flag=True, help="Draw with ASCII characters only.")
@click.option(
    "--lock-after",
    type=click.FloatRange(0.01, 24 * 60),
    default=10,
    show_default=True,
    metavar="MINUTES",
    help="Lock the vault when no key has been pressed for this long.",
)
@user_option
def tui(theme: str | None, ascii_only: bool, lock_after: float) -> None:
    """Do a whole audit in the terminal UI, from making the vault to signing the report.

    Example: overread tui --theme light
    """
    folders = Folders.from_environment()
    new = not store.holds_a_vault(folders.home)
    named = named_user()
    user = (named or login_name()) if new else store.key_ring(folders.home).user(named)
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise OverreadError(
            "The terminal UI needs a terminal.",
            remedy="Over SSH, connect with `ssh -t`. For scripts, see `overread --help`.",
        )
    app = OverreadApp(
        folders,
        user,
        filed_secret(),
        new=new,
        theme=theme,
        terminal=Terminal.detect(ascii_only=ascii_only),
        idle_seconds=60 * lock_after,
    )
    app.run()
    click.get_current_context().exit(app.return_code or 0)
