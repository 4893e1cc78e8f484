"""This command makes the vault."""

import click

from overread.cli.options import (
    json_option,
    login_name,
    named_user,
    secret,
    user_option,
)
from overread.cli.output import emit, fields, print_line
from overread.services.admin.users import fingerprint
from overread.services.folders import Folders
from overread.vault import store


@click.command()
@user_option
@json_option
def init(as_json: bool) -> None:
    """Make the vault and its first user, who is named after your login unless --user is given.

    Example: overread init --user imaging-lead
    """
    home = Folders.from_environment().home
    store.ensure_absent(home)
    made, key = store.create(home, named_user() or login_name(), secret("New passphrase", new=True))
    signer = fingerprint(made)
    made.close()
    if as_json:
        return emit(
            {"home": str(home), "user": made.user, "recovery_key": key, "fingerprint": signer}
        )
    fields([("Vault", home), ("User", made.user), ("Fingerprint", signer), ("Recovery key", key)])
    print_line("\nThe recovery key is shown only now. Write it down, and keep it off this machine:")
    print_line("without it, a lost passphrase loses the vault.")
    print_line("Give the fingerprint to whoever will verify your reports.")
