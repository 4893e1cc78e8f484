"""Commands that make and look after the vault."""

import getpass

import click

from overread.cli.options import json_option, named_user, secret, unlocked, user_option
from overread.cli.output import emit, fields, say, table
from overread.core.names import is_name
from overread.site.folders import Folders


@click.command()
@user_option
@json_option
def init(as_json: bool) -> None:
    """Make the vault and its first user, who is named after your login unless --user is given.

    Example: overread init --user imaging-lead
    """
    from overread.site.results import fingerprint
    from overread.vault import store

    home = Folders.from_environment().home
    store.ensure_absent(home)
    made, key = store.create(home, named_user() or _login(), secret("New passphrase", new=True))
    signer = fingerprint(made)
    made.close()
    if as_json:
        return emit(
            {"home": str(home), "user": made.user, "recovery_key": key, "fingerprint": signer}
        )
    fields([("Vault", home), ("User", made.user), ("Fingerprint", signer), ("Recovery key", key)])
    say("\nThe recovery key is shown only now. Write it down, and keep it off this machine:")
    say("without it, a lost passphrase loses the vault.")
    say("Give the fingerprint to whoever will verify your reports.")


def _login() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # an account with no name
        name = ""
    return name if is_name(name) else "owner"


@click.group()
def vault() -> None:
    """Check the audit log, or recover from a lost passphrase.

    Example: overread vault log
    """


@vault.command()
@user_option
@json_option
def log(as_json: bool) -> None:
    """Verify the audit log's hash chain, and print its entries.

    Example: overread vault log --json
    """
    opened = unlocked(Folders.from_environment())
    head, entries = opened.log.verify(), list(opened.log.entries())
    if as_json:
        return emit({"length": head.length, "head": head.hash, "entries": entries})
    table(
        ("Entry", "Time", "User", "Action", "About"),
        (
            (
                *(entry[key] for key in ("number", "time", "user", "action")),
                entry["detail"].get("run") or entry["detail"].get("cohort") or "",
            )
            for entry in entries
        ),
        left=5,
    )
    say(f"\nThe chain of {head.length} entries is unbroken. Head: {head.hash}")


@vault.command()
@user_option
@json_option
def recover(as_json: bool) -> None:
    """Set a new passphrase with the recovery key. The user gets a new signing key too.

    The recovery key comes from a prompt, or from the file that OVERREAD_RECOVERY_KEY_FILE names.

    Example: overread vault recover
    """
    from overread.site.results import fingerprint
    from overread.vault import store

    home = Folders.from_environment().home
    user = store.key_ring(home).user(named_user())
    key = secret("Recovery key", variable="OVERREAD_RECOVERY_KEY_FILE")
    recovered = store.recover(home, user, key, secret("New passphrase", new=True))
    signer = fingerprint(recovered)
    recovered.close()
    if as_json:
        return emit({"user": user, "fingerprint": signer})
    say(f"{user} has a new passphrase, and a new fingerprint: {signer}")
    say("Earlier reports still verify with the earlier fingerprint.")


COMMANDS = (init, vault)
