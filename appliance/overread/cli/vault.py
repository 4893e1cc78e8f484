"""These commands check the vault, show its log and replace its keys."""

from pathlib import Path

import click

from overread.cli.backup import backup, restore
from overread.cli.erase import erase, retention, retention_field
from overread.cli.options import (
    FILE,
    NEW_PASSPHRASE,
    json_option,
    named_user,
    recovery_key,
    secret,
    user_option,
)
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, print_line, print_warnings
from overread.core.disk import megabytes
from overread.core.errors import CheckFailed
from overread.services.admin import audit_log, maintenance
from overread.services.admin.audit_log import VerifiedLog, check_exported
from overread.services.admin.users import fingerprint
from overread.services.folders import Folders, filed_secret
from overread.vault import store
from overread.vault.errors import Damaged


@click.group(commands=(backup, restore, erase, retention))
def vault() -> None:
    """Look after the vault: its keys, its backups, erasure and the audit log.

    Example: overread vault check
    """


@vault.command()
@user_option
@json_option
def check(as_json: bool) -> None:
    """Read every page of the vault and the whole audit log, and say what is due.

    Example: overread vault check
    """
    try:
        found = maintenance.check(unlock_vault())
    except Damaged as error:
        raise CheckFailed(error.cause, remedy=error.remedy) from None
    if as_json:
        return emit(found)
    fields(
        [
            ("Vault", f"sound, {megabytes(found.bytes)}"),
            ("Audit log", f"unbroken, {found.audit_log.length} entries"),
            ("Last backup", found.backed_up or "never"),
            ("Key last rotated", found.rotated or "never"),
            retention_field(found.retention),
        ]
    )
    for line in found.due:
        print_line(f"Due: {line}")


_head_option = click.option(
    "--head",
    metavar="HASH",
    help="A head from a signed report or a backup. The log must still contain it.",
)


@vault.command()
@click.option("--out", type=click.Path(path_type=Path), help="Export to this JSON Lines file.")
@click.option("--last", type=click.IntRange(min=0), help="Print only the last N entries.")
@_head_option
@user_option
@json_option
def log(out: Path | None, last: int | None, head: str | None, as_json: bool) -> None:
    """Verify the audit log's hash chain, and print or export its entries.

    Example: overread vault log --out audit.jsonl
    """
    opened = unlock_vault()
    found = audit_log.export(opened, out, head) if out else audit_log.read(opened, head)
    if last is not None and not out:
        found = found.replace(entries=found.entries[max(found.length - last, 0) :])
    _show_log(found, as_json)
    if out and not as_json:
        print_line(f"Wrote {out}.")


@vault.command(name="verify-log")
@click.argument("file", type=FILE)
@_head_option
@json_option
def verify_log(file: Path, head: str | None, as_json: bool) -> None:
    """Verify an exported audit log. Needs no vault.

    Example: overread vault verify-log audit.jsonl --head 5be1...
    """
    _show_log(check_exported(file, head), as_json)


def _show_log(found: VerifiedLog, as_json: bool) -> None:
    if as_json:
        return emit(found)
    entries = found.entries
    width = max((len(entry.user) for entry in entries), default=0)
    for entry in entries:
        named = (entry.detail.get(key) for key in ("run", "cohort", "name", "wanted"))
        about = " ".join(str(each) for each in named if each)
        print_line(
            f"{entry.number:>6}  {entry.time}  {entry.user:{width}}  "
            f"{entry.action:16}  {about}".rstrip()
        )
    print_line(f"The chain of {found.length} entries is unbroken. Head: {found.head}")
    if setbacks := found.clock_set_back_at:
        print_warnings(f"the clock went back at entry {', '.join(map(str, setbacks[:10]))}.")


@vault.command()
@user_option
@json_option
def rotate(as_json: bool) -> None:
    """Encrypt the vault under a new data key. Passphrases and the recovery key stay as they are.

    It needs the vault to itself, and room for a second copy.

    Example: overread vault rotate
    """
    maintenance.rotate(unlock_vault(with_reserve=True))
    if as_json:
        return emit({"rotated": True})
    print_line("The vault has a new data key. Earlier backups are still under the old one.")


@vault.command(name="new-recovery-key")
@user_option
@json_option
def new_recovery_key(as_json: bool) -> None:
    """Replace the recovery key, and show the new one once.

    Example: overread vault new-recovery-key
    """
    key = maintenance.replace_recovery_key(unlock_vault())
    if as_json:
        return emit({"recovery_key": key})
    fields([("Recovery key", key)])
    print_line("\nIt is shown only now. Earlier backups still need the earlier one.")
    print_line("If someone else may have that, run `overread vault rotate` too.")


@vault.command()
@user_option
@json_option
def recover(as_json: bool) -> None:
    """Set a new passphrase with the recovery key. The user gets a new signing key too.

    The recovery key comes from a prompt, or from the file that OVERREAD_RECOVERY_KEY_FILE names.

    Example: overread vault recover
    """
    home = Folders.from_environment().home
    user = store.key_ring(home).user(named_user())
    key = recovery_key()
    passphrase = filed_secret(NEW_PASSPHRASE) or secret("New passphrase", new=True)
    recovered = store.recover(home, user, key, passphrase)
    signer = fingerprint(recovered)
    recovered.close()
    if as_json:
        return emit({"user": user, "fingerprint": signer})
    print_line(f"{user} has a new passphrase, and a new fingerprint: {signer}")
    print_line("Earlier reports still verify with the earlier fingerprint.")
