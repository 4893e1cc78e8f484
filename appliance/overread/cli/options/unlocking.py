"""Unlocking the vault for a command."""

import click

from overread.cli.options import named_user, secret
from overread.services.folders import Folders
from overread.vault import store
from overread.vault.store import Vault


def unlock_vault(folders: Folders) -> Vault:
    user = store.key_ring(folders.home).user(named_user())
    vault = store.unlock(folders.home, user, secret(f"Passphrase for {user}"))
    click.get_current_context().call_on_close(vault.close)
    return vault
