"""This module lists, adds, changes and removes users."""

from collections.abc import Iterable

from overread.core import signer
from overread.vault.roles import checked_roles
from overread.vault.store import Vault
from overread.vault.users import User


def list_users(vault: Vault) -> list[User]:
    """Return every user, past or present."""
    return vault.users.all()


def fingerprint(vault: Vault) -> str:
    """Return the fingerprint of the current user's signing key."""
    return signer.fingerprint(vault.signing_key().public_key())


def check_new(vault: Vault, name: str, roles: Iterable[str]) -> None:
    """Refuse what `add` would, before anyone types a passphrase."""
    vault.require("user.add")
    checked_roles(roles)
    vault.users.check_new(name)


def add(vault: Vault, name: str, roles: Iterable[str], passphrase: str) -> User:
    return vault.users.add(name, roles, passphrase)


def set_roles(vault: Vault, name: str, roles: Iterable[str]) -> User:
    return vault.users.set_roles(name, roles)


def remove(vault: Vault, name: str) -> None:
    """Remove a user.

    Until the key is rotated, their passphrase still opens an old copy of `keys.json`.
    """
    vault.users.remove(name)


def change_passphrase(vault: Vault, passphrase: str) -> None:
    """Change the current user's passphrase. Their signing key stays."""
    vault.users.change_passphrase(passphrase)


def check_reset(vault: Vault, name: str) -> None:
    """Refuse what `reset` would, before anyone types a passphrase."""
    vault.require("user.reset")
    vault.users.get(name)


def reset(vault: Vault, name: str, passphrase: str) -> User:
    """Replace a user's lost passphrase. They get a new signing key."""
    vault.users.reset(name, passphrase)
    return vault.users.get(name)
