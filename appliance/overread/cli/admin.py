"""These commands back the vault up, restore it, and erase from it."""

import sys
from contextlib import nullcontext
from pathlib import Path

import click

from overread.cli.options import (
    FILE,
    json_option,
    named_user,
    recovery_key,
    secret,
    user_option,
)
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, print_line, print_notice
from overread.core.errors import OverreadError
from overread.ingest.images.header import KeyKind
from overread.services.admin import erasing, maintenance
from overread.services.admin.maintenance import back_up
from overread.services.folders import Folders
from overread.vault.erasure_scope import ErasureCounts


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@user_option
@json_option
def backup(folder: Path, as_json: bool) -> None:
    """Write an encrypted copy of the vault to a new folder, and read it back. Audits may go on.

    Example: overread vault backup /mnt/backups/overread-2026-03-01
    """
    manifest = back_up(unlock_vault(Folders.from_environment()), folder)
    if as_json:
        return emit({"out": str(folder), **manifest.as_json()})
    print_line(f"The vault is backed up in {folder}, up to log entry {manifest.audit_log.length}.")
    print_line(
        "Today's passphrases and recovery key open it, even after they have been changed here."
    )


@click.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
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
        maintenance.temporary_site()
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


@click.command()
@click.option("--patient", "ids", metavar="ID", multiple=True, help="A patient's ID.")
@click.option(
    "--patients-file",
    type=FILE,
    help="A file of IDs, one a line. It keeps them out of shell history.",
)
@click.option("--accession", "accessions", multiple=True, help="The patient of this study.")
@click.option("--file", "files", multiple=True, help="The patient of the file with this name.")
@click.option("--cohort", metavar="NAME", help="A whole cohort, in place of patients.")
@click.option("--dry-run", is_flag=True, help="Only show what would be erased.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@user_option
@json_option
def erase(
    ids: tuple[str, ...],
    patients_file: Path | None,
    accessions: tuple[str, ...],
    files: tuple[str, ...],
    cohort: str | None,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase patients from every cohort, or erase a cohort: pixels, labels and replies, for good.

    Finished runs keep their figures, and the log and old reports still verify.

    Example: overread vault erase --patients-file withdrawn.txt
    """
    named = {f"--patient number {n}": each for n, each in enumerate(ids, 1)}
    named |= _read_ids(patients_file) if patients_file else {}
    keys: dict[str, tuple[KeyKind, str]] = {}
    keys |= {f"--accession number {n}": ("accession", a) for n, a in enumerate(accessions, 1)}
    keys |= {f"--file number {n}": ("file", name) for n, name in enumerate(files, 1)}
    if bool(cohort) == bool(named or keys):
        raise click.UsageError("Name either patients or one cohort.")
    if not (yes or dry_run or sys.stdin.isatty()):
        raise OverreadError(
            "Erasing cannot be undone, and there is no terminal to ask on.",
            remedy="See what would be erased with --dry-run, then give --yes.",
        )
    vault = unlock_vault(Folders.from_environment())
    patients = set() if cohort else erasing.find_patients(vault, named, keys)
    if not (yes or dry_run):
        print_notice("This will be erased, for good:")
        for line in _summary(erasing.erase(vault, patients=patients, cohort=cohort, dry_run=True)):
            print_notice("  {}: {}".format(*line))
        click.confirm("Erase it?", abort=True, err=True)
    erased = erasing.erase(vault, patients=patients, cohort=cohort, dry_run=dry_run)
    if as_json:
        return emit({"dry_run": dry_run, **erased.as_json()})
    fields(_summary(erased))
    if dry_run:
        return print_line("\nThat would be erased. Nothing has been.")
    print_line("\nThat is erased, and the vault has a new data key.")
    print_line("Backups and exported files still hold it: make a new backup, and destroy those.")


def _read_ids(path: Path) -> dict[str, str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError:
        raise OverreadError(
            f"{path} is not UTF-8 text.", remedy="Save it as that, with one ID a line."
        ) from None
    return {f"Line {n} of {path}": line for n, line in enumerate(lines, 1) if line.strip()}


def _summary(erased: ErasureCounts) -> list[tuple[str, object]]:
    cohorts = ", ".join(f"{count} from {name}" for name, count in erased.cohorts.items())
    shared = " (those that another cohort holds stay there)" if erased.cohort else ""
    return [
        ("Images, with their labels", cohorts or "none"),
        ("Stored pictures", f"{erased.images}{shared}"),
        *([("Radiologists' reports", erased.reports)] if erased.reports else []),
        ("Replies and verdicts", erased.replies),
        ("Runs that cannot be resumed", ", ".join(erased.runs) or "none"),
    ]


SUBCOMMANDS = (backup, restore, erase)
