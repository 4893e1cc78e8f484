"""These commands back the vault up, and restore it."""

from contextlib import nullcontext
from pathlib import Path

import click

from overread.cli.options import FOLDER, json_option, named_user, recovery_key, secret, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_line
from overread.core.files import scratch_folder
from overread.services.admin import maintenance
from overread.services.folders import Folders


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@user_option
@json_option
def backup(folder: Path, as_json: bool) -> None:
    """Write an encrypted copy of the vault to a new folder, and read it back. Audits may go on.

    Example: overread vault backup /mnt/backups/overread-2026-03-01
    """
    manifest = maintenance.back_up(unlock_vault(with_reserve=True), folder)
    if as_json:
        return emit({"out": str(folder), **manifest.as_json()})
    print_line(f"The vault is backed up in {folder}, up to log entry {manifest.audit_log.length}.")
    print_line(
        "Today's passphrases and recovery key open it, even after they have been changed here."
    )


@click.command()
@click.argument("folder", type=FOLDER)
@click.option("--dry-run", is_flag=True, help="Restore into a temporary folder, then delete that.")
@click.option("--with-recovery-key", is_flag=True, help="Use it instead of an admin's passphrase.")
@user_option
@json_option
def restore(folder: Path, dry_run: bool, with_recovery_key: bool, as_json: bool) -> None:
    """Check a backup, and make it the vault of a site folder that has none.

    Example: overread vault restore /mnt/backups/overread-2026-03-01 --dry-run
    """
    ask = recovery_key if with_recovery_key else lambda: secret("Passphrase")
    with (
        scratch_folder("restore")
        if dry_run
        else nullcontext(Folders.from_environment().home) as home
    ):
        manifest = maintenance.restore(folder, home, named_user(), ask, recovery=with_recovery_key)
    if as_json:
        return emit({"restored": not dry_run, **manifest.as_json()})
    print_line(
        f"The backup of {manifest.time} is sound, up to log entry {manifest.audit_log.length}."
    )
    if not dry_run:
        print_line(f"It is now the vault in {home}.")
        print_line(
            "Repeat any erasure, and any change of users or passphrases, made since that time."
        )
