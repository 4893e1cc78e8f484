"""These commands erase from the vault, and set how long it keeps studies."""

import sys
from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import get_args

import click

from overread.cli.options import FILE, json_option, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, fields, print_line, print_notice
from overread.core.disk import megabytes
from overread.core.errors import OverreadError
from overread.ingest.images.header import KeyKind
from overread.services.admin import erasing
from overread.services.admin import retention as retaining
from overread.services.admin.retention import AgeErasure, Retention, RetentionStatus, Undated
from overread.services.folders import Folders
from overread.vault.erasure_scope import ErasureCounts

_DAY = click.DateTime(["%Y-%m-%d"])

_undated_option = click.option(
    "--undated",
    type=click.Choice(get_args(Undated)),
    help="Keep studies that have no date (the default), or date them by their ingest.",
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
@click.option("--unfinished", is_flag=True, help="Only what the cohort's unfinished ingest added.")
@click.option("--expired", is_flag=True, help="The studies that are past the retention period.")
@click.option("--older-than", metavar="PERIOD", help="The studies older than 5y, 18m or 90d.")
@click.option("--before", type=_DAY, metavar="DATE", help="The studies from before YYYY-MM-DD.")
@_undated_option
@click.option("--today", type=_DAY, metavar="DATE", help="Today's date, to confirm the clock.")
@click.option("--rotate-later", is_flag=True, help="Erase even with no room to replace the key.")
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
    unfinished: bool,
    expired: bool,
    older_than: str | None,
    before: datetime | None,
    undated: Undated | None,
    today: datetime | None,
    rotate_later: bool,
    dry_run: bool,
    yes: bool,
    as_json: bool,
) -> None:
    """Erase patients, a cohort or old studies: pixels, labels, reports and replies, for good.

    Finished runs keep their figures, and the log and old reports still verify.

    Example: overread vault erase --patients-file withdrawn.txt
    """
    named = {f"--patient number {n}": each for n, each in enumerate(ids, 1)}
    named |= _read_ids(patients_file) if patients_file else {}
    keys: dict[str, tuple[KeyKind, str]] = {}
    keys |= {f"--accession number {n}": ("accession", a) for n, a in enumerate(accessions, 1)}
    keys |= {f"--file number {n}": ("file", name) for n, name in enumerate(files, 1)}
    if sum(map(bool, (named or keys, cohort, expired, older_than, before))) != 1:
        raise click.UsageError(
            "Name either patients or one cohort, or give one of --expired, --older-than and "
            "--before."
        )
    limit: str | date | None = before.date() if before else older_than
    if (undated or today) and not (expired or limit):
        raise click.UsageError("--undated and --today go with --expired, --older-than or --before.")
    if unfinished and not cohort:
        raise click.UsageError("--unfinished goes with --cohort.")
    if not (yes or dry_run or sys.stdin.isatty()):
        raise OverreadError(
            "Erasing cannot be undone, and there is no terminal to ask on.",
            remedy="See what would be erased with --dry-run, then give --yes.",
        )
    vault = unlock_vault(Folders.from_environment(), with_reserve=True)
    if expired:
        kept = retaining.required_setting(vault)
        limit, undated = kept.period, undated or kept.undated
    work: Callable[..., ErasureCounts]
    if limit:
        stated = today.date() if today else None
        work = partial(retaining.erase_old, vault, limit, undated or "keep", stated_today=stated)
    else:
        patients = set() if cohort else erasing.find_patients(vault, named, keys)
        work = partial(
            erasing.erase, vault, patients=patients, cohort=cohort, unfinished=unfinished
        )
    if not (yes or dry_run):
        _confirm(work(dry_run=True))
    erased = work(dry_run=dry_run, rotate_later=rotate_later)
    for warning in _warnings(erased, dry_run=dry_run):
        print_notice(f"Warning: {warning}")
    if as_json:
        return emit({"dry_run": dry_run, **erased.as_json()})
    if _is_nothing(erased):
        return print_line(f"No study is from before {erased.before}. Nothing was erased.")
    fields(_summary(erased))
    if dry_run:
        return print_line("\nThat would be erased. Nothing has been.")
    key = "" if erased.room_lacking else ", and the vault has a new data key"
    print_line(f"\nThat is erased{key}.")
    print_line("Backups and exported files still hold it: make a new backup, and destroy those.")


def _is_nothing(erased: ErasureCounts) -> bool:
    return isinstance(erased, AgeErasure) and not erased.studies


def _confirm(planned: ErasureCounts) -> None:
    if _is_nothing(planned) or (isinstance(planned, AgeErasure) and planned.doubt):
        return  # there is nothing to ask, since nothing will be erased
    print_notice("This will be erased, for good:")
    for line in _summary(planned):
        print_notice("  {}: {}".format(*line))
    click.confirm("Erase it?", abort=True, err=True)


def _read_ids(path: Path) -> dict[str, str]:
    try:
        lines = path.read_text("utf-8-sig").splitlines()
    except UnicodeError:
        raise OverreadError(
            f"{path} is not UTF-8 text.", remedy="Save it as that, with one ID a line."
        ) from None
    return {f"Line {n} of {path}": line for n, line in enumerate(lines, 1) if line.strip()}


def _summary(erased: ErasureCounts) -> list[tuple[str, object]]:
    lines: list[tuple[str, object]] = []
    if isinstance(erased, AgeErasure):
        undated = f" ({erased.undated_erased} with no date, by their ingest)"
        studies = f"{erased.studies}{undated if erased.undated_erased else ''}"
        lines.append((f"Studies from before {erased.before}", studies))
    cohorts = ", ".join(f"{count} from {name}" for name, count in erased.cohorts.items())
    shared = " (those that another cohort holds stay there)" if erased.cohort else ""
    return [
        *lines,
        ("Images, with their labels", cohorts or "none"),
        ("Stored pictures", f"{erased.images}{shared}"),
        *([("Radiologists' reports", erased.reports)] if erased.reports else []),
        ("Replies and verdicts", erased.replies),
        ("Runs that cannot be resumed", ", ".join(erased.runs) or "none"),
    ]


def _warnings(erased: ErasureCounts, *, dry_run: bool) -> list[str]:
    warnings = []
    if isinstance(erased, AgeErasure):
        if erased.undated_kept:
            warnings.append(retaining.about_undated(erased.undated_kept))
        if erased.doubt:
            warnings.append(f"{erased.doubt} So the erasure needs --today, with today's date.")
    if erased.unfinished:
        warnings.append(
            f"That ingest also changed earlier studies, labels or reports, so cohort "
            f"{erased.unfinished} stays unfinished. To finish it, run `overread ingest` with its "
            "label sheet, its reports or any of its earlier files."
        )
    if erased.room_lacking:
        lack = f"The disk lacks {megabytes(erased.room_lacking)} to replace the data key."
        warnings.append(
            f"{lack} Make that room first, or add --rotate-later."
            if dry_run
            else f"{lack} Until it is replaced, it fits what the disk's free blocks still hold. "
            "Make that room, and run `overread vault rotate`. If none can be made, back the vault "
            "up to another disk, restore it there, and rotate that."
        )
    return warnings


@click.command()
@click.argument("period", required=False)
@_undated_option
@user_option
@json_option
def retention(period: str | None, undated: Undated | None, as_json: bool) -> None:
    """Show how long studies are kept, or set it to a PERIOD such as 5y, 18m or 90d, or to `off`.

    It erases nothing: `overread vault erase --expired` does.

    Example: overread vault retention 5y
    """
    if undated and period in (None, "off"):
        raise click.UsageError("--undated goes with a period, such as 5y.")
    vault = unlock_vault(Folders.from_environment())
    if period == "off":
        retaining.change(vault, None)
    elif period is not None:
        earlier = retaining.setting(vault)
        rule = undated or (earlier.undated if earlier else "keep")
        retaining.change(vault, Retention(period=period.strip(), undated=rule))
    found = retaining.status(vault)
    if as_json:
        return emit({"retention": found and found.as_json()})
    fields([retention_field(found)])
    for line in found.due() if found else ():
        print_line(f"Due: {line}")


def retention_field(found: RetentionStatus | None) -> tuple[str, str]:
    if found is None:
        return "Retention", "none: studies are kept until they are erased"
    undated = "; one with no date goes by its ingest" if found.undated == "by-ingest" else ""
    return "Retention", f"{found.period}: studies from before {found.before} have expired{undated}"
