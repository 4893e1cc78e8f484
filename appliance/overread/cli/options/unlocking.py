"""Unlocking the vault for a command."""

import click

from overread.cli.options import named_user, secret
from overread.core.disk import SPARE_BYTES, free_bytes
from overread.services.folders import Folders
from overread.vault import reserve, store
from overread.vault.store import Vault


def unlock_vault(folders: Folders | None = None, *, with_reserve: bool = False) -> Vault:
    """Open the vault until the command ends. With the reserve's room it opens on a full disk."""
    context, home = click.get_current_context(), (folders or Folders.from_environment()).home
    user = store.key_ring(home).user(named_user())
    passphrase = secret(f"Passphrase for {user}")
    if with_reserve and free_bytes(home) < SPARE_BYTES:
        context.with_resource(reserve.spent(home / store.DATABASE))
    vault = store.unlock(home, user, passphrase)
    context.call_on_close(vault.close)
    return vault
