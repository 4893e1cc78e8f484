"""These commands manage users and their roles."""

import click

from overread.cli.options import NEW_PASSPHRASE, json_option, names, secret, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, print_line, table
from overread.services.admin import users
from overread.vault.users import User

_roles_option = click.option(
    "--roles",
    "--role",
    "roles",
    required=True,
    metavar="A,B",
    multiple=True,
    callback=lambda ctx, param, given: names(ctx, param, ",".join(given)),
    help="From: admin, operator, reviewer, signer, auditor.",
)


@click.group()
def user() -> None:
    """Add, change and remove users.

    \b
    admin     manages users and keys, backs up, erases
    operator  takes in studies, runs audits, backs up
    reviewer  grades replies and pairs, overrides the judge
    signer    signs reports
    auditor   reads results and the log, and sees no patient's data

    A new passphrase comes from a prompt, or from the file that OVERREAD_NEW_PASSPHRASE_FILE names.

    Example: overread user add dr-rao --roles reviewer,signer
    """


@user.command(name="list")
@user_option
@json_option
def list_(as_json: bool) -> None:
    """List the users, with their roles and the fingerprints of their signing keys.

    Example: overread user list
    """
    found = users.list_users(unlock_vault())
    if as_json:
        return emit({"users": found})
    table(
        ("User", "Roles", "Added"),
        ((each.name, _describe_roles(each), each.added[:10]) for each in found),
        left=3,
    )
    print_line("\nFingerprints")
    fields((each.name, each.fingerprint) for each in found)


@user.command()
@click.argument("name")
@_roles_option
@user_option
@json_option
def add(name: str, roles: list[str], as_json: bool) -> None:
    """Add a user. Let them type their own passphrase: whoever knows it can sign as them.

    Example: overread user add dr-rao --roles reviewer,signer
    """
    vault = unlock_vault()
    users.check_new(vault, name, roles)
    _show(users.add(vault, name, roles, _new_passphrase(name)), as_json)


@user.command(name="roles")
@click.argument("name")
@_roles_option
@user_option
@json_option
def set_roles(name: str, roles: list[str], as_json: bool) -> None:
    """Replace a user's roles.

    Example: overread user roles dr-rao --roles reviewer
    """
    _show(users.set_roles(unlock_vault(), name, roles), as_json)


@user.command()
@click.argument("name")
@user_option
@json_option
def remove(name: str, as_json: bool) -> None:
    """Remove a user, with their signing key. The reports that they signed still verify.

    Example: overread user remove dr-rao
    """
    users.remove(unlock_vault(), name)
    if as_json:
        return emit({"removed": name})
    print_line(f"{name} is removed.")
    print_line(
        "Run `overread vault rotate`, or an old copy of keys.json would still give them the key."
    )


@user.command()
@user_option
@json_option
def passphrase(as_json: bool) -> None:
    """Change your own passphrase. You keep your signing key.

    Example: overread user passphrase --user dr-rao
    """
    vault = unlock_vault()
    users.change_passphrase(vault, _new_passphrase(vault.user))
    if as_json:
        return emit({"user": vault.user})
    print_line(f"{vault.user} has a new passphrase.")
    print_line("If someone else may know the old one, have an admin run `overread vault rotate`.")


@user.command()
@click.argument("name")
@user_option
@json_option
def reset(name: str, as_json: bool) -> None:
    """Replace a user's lost passphrase. They get a new signing key, with a new fingerprint.

    Example: overread user reset dr-rao
    """
    vault = unlock_vault()
    users.check_reset(vault, name)
    _show(users.reset(vault, name, _new_passphrase(name)), as_json)


def _describe_roles(listed: User) -> str:
    return f"removed on {listed.removed[:10]}" if listed.removed else ", ".join(listed.roles)


def _new_passphrase(name: str) -> str:
    return secret(f"New passphrase for {name}", variable=NEW_PASSPHRASE, new=True)


def _show(changed: User, as_json: bool) -> None:
    if as_json:
        return emit(changed)
    roles = ", ".join(changed.roles)
    fields([("User", changed.name), ("Roles", roles), ("Fingerprint", changed.fingerprint)])
