"""The command that opens the terminal UI."""

import click

from overread.cli.options import named_user, user_option
from overread.site.folders import Folders, filed_secret


@click.command()
@user_option
def tui() -> None:
    """Browse runs and their figures in the terminal UI.

    Example: overread tui
    """
    from overread.vault.store import key_ring
    from overread_tui.app import OverreadApp

    folders = Folders.from_environment()
    user = key_ring(folders.home).user(named_user())
    app = OverreadApp(folders, user, filed_secret())
    app.run()
    click.get_current_context().exit(app.return_code or 0)


COMMANDS = (tui,)
