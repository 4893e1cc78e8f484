"""This command takes in a site's studies."""

from pathlib import Path
from typing import Unpack

import click

from overread.cli.options import FILE, FILE_OR_FOLDER, json_option, user_option
from overread.cli.options.cohorts import (
    ImageFlags,
    ReportFlags,
    SheetFlags,
    cohort_option,
    image_options,
    parse_filters,
    parse_hints,
    parse_reports,
    parse_rule,
    report_options,
    sheet_options,
)
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit, print_warnings, show_progress
from overread.cli.output.cohorts import show_columns, show_ingested
from overread.services.cohorts import ingest as use_case
from overread.services.cohorts.annotations import Annotations
from overread.services.cohorts.no_image import no_image, no_report
from overread.services.folders import Folders

_NEED_LABELS = ("worksheet", "column", "blank", "uncertain", "word", "disagreement")


class _Flags(ImageFlags, ReportFlags, SheetFlags):
    """The values that Click passes for the groups of options."""


@click.command()
@click.argument("paths", nargs=-1, type=FILE_OR_FOLDER)
@cohort_option
@click.option("--labels", type=FILE, help="A label sheet: CSV, TSV, XLSX, XLS or ODS.")
@click.option(
    "--questions", type=FILE, help="A question set: your own, CARES, MediConfusion or VQA-RAD."
)
@click.option("--split", metavar="NAME", help="Only this split of the questions, such as test.")
@click.option(
    "--dry-run", is_flag=True, help="Show how the input would be read, and store nothing."
)
@report_options
@image_options
@sheet_options
@click.option("--wording", type=FILE, help="Your own words for findings; see `overread wording`.")
@user_option
@json_option
def ingest(
    paths: tuple[Path, ...],
    cohort: str,
    labels: Path | None,
    questions: Path | None,
    split: str | None,
    wording: Path | None,
    dry_run: bool,
    as_json: bool,
    **flags: Unpack[_Flags],
) -> None:
    """Take studies, their reports and their labels into the vault.

    PATHS are folders, ZIP archives, a DICOMDIR, or files of DICOM, PNG or JPEG. With none, the
    rest goes to the images that the cohort has. Reports may also come before their images.

    Example: overread ingest export/ --labels labels.xlsx --cohort chest

    Example: overread ingest --reports year.hl7 --findings pneumothorax,effusion --cohort chest
    """
    reports = parse_reports(flags)
    if not (labels or reports.findings) and wording:
        raise click.UsageError("--wording needs --labels or --findings.")
    if not labels and (given := [name for name in _NEED_LABELS if flags.get(name)]):
        raise click.UsageError(f"--{given[0]} needs --labels.")
    if split and not questions:
        raise click.UsageError("--split needs --questions.")
    if flags["encoding"] and not (labels or questions or reports.paths):
        raise click.UsageError("--encoding needs --labels, --questions or --reports.")
    if not (paths or labels or questions or reports):
        raise click.UsageError("Give the studies' PATHS, or --labels, --questions or --reports.")
    hints = parse_hints(flags)
    if dry_run and not as_json:  # first, so that it is seen even if no row matches
        show_columns(Annotations.read(labels, hints, wording, questions, split).columns())
    folders = Folders.from_environment()
    vault = unlock_vault(folders)
    with show_progress() as progress:
        summary = use_case.ingest(
            folders,
            vault,
            cohort,
            paths,
            labels=labels,
            hints=hints,
            wording=wording,
            questions=questions,
            split=split,
            reports=reports,
            filters=parse_filters(flags),
            rule=parse_rule(flags),
            dry_run=dry_run,
            progress=progress,
        )
    if as_json:
        emit(summary)
    else:
        show_ingested(summary)
    print_warnings(*summary.warnings)
    if failure := (no_image(summary) if paths else no_report(summary)):
        raise failure
