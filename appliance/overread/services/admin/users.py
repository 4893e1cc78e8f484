"""Named users: listing, adding, changing and removing them."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from overread.core import signer
from overread.vault.roles import checked_roles
from overread.vault.store import Vault


def everyone(vault: Vault) -> list[dict[str, Any]]:
    """`name`, `roles`, `fingerprint`, `added` and `removed`, for each user past or present."""
    return list(map(asdict, vault.users.all()))


def fingerprint(vault: Vault) -> str:
    """Of the user's own signing key."""
    return signer.fingerprint(vault.signing_key().public_key())


def check_new(vault: Vault, name: str, roles: Iterable[str]) -> None:
    """Refuse what `add` would, before anyone types a passphrase."""
    vault.require("user.add")
    checked_roles(roles)
    vault.users.check_new(name)


def add(vault: Vault, name: str, roles: Iterable[str], passphrase: str) -> dict[str, Any]:
    return asdict(vault.users.add(name, roles, passphrase))


def set_roles(vault: Vault, name: str, roles: Iterable[str]) -> dict[str, Any]:
    return asdict(vault.users.set_roles(name, roles))


def remove(vault: Vault, name: str) -> None:
    """Until the key is rotated, their passphrase still opens an old copy of `keys.json`."""
    vault.users.remove(name)


def change_passphrase(vault: Vault, passphrase: str) -> None:
    """The user's own. Their signing key stays."""
    vault.users.change_passphrase(passphrase)


def check_reset(vault: Vault, name: str) -> None:
    """Refuse what `reset` would, before anyone types a passphrase."""
    vault.require("user.reset")
    vault.users.get(name)


def reset(vault: Vault, name: str, passphrase: str) -> dict[str, Any]:
    """For a user who has lost theirs. They get a new signing key."""
    vault.users.reset(name, passphrase)
    return asdict(vault.users.get(name))
