"""The commands that check the judge, and show how it reads a report."""

from pathlib import Path
from typing import Any

import click

from overread.cli.options import FILE, json_option, names
from overread.cli.options.judges import against_options, choice_from, judge_choice, judge_options
from overread.cli.output import emit, show_progress
from overread.cli.output.judge_checks import show_check, show_errors_check, show_side_by_side
from overread.cli.output.report_reading import show_reading
from overread.core.draft_errors import ERRORS
from overread.judge.validation.labelled_rows import ALL, LABELLED_TASKS
from overread.services.folders import Folders
from overread.services.models.error_checks import ErrorsCheck, check_errors
from overread.services.models.judge_checks import (
    JudgeCheck,
    SecondJudgeChoice,
    SideBySide,
    check_judge,
    compare_judges,
)
from overread.services.models.report_reading import read_report

_TASKS = (*LABELLED_TASKS, ERRORS, ALL)


@click.group()
def judge() -> None:
    """Measure the judge, which reads the audited model's replies.

    Example: overread judge check labelled.jsonl --task refusal
    """


@judge.command()
@click.argument("file", type=FILE)
@click.option(
    "--task",
    type=click.Choice(_TASKS),
    required=True,
    help="Rows that name another task are left out. With `all`, each row's own task is used.",
)
@click.option("--disagreements", is_flag=True, help="List the rows where a judge differs.")
@judge_options
@against_options
@json_option
def check(file: Path, task: str, disagreements: bool, as_json: bool, **flags: Any) -> None:
    """Compare the judge with a JSON Lines file of labelled replies. Needs no vault.

    With --against, measure a second judge on the same rows, and say which of the two is better.
    With --task errors, compare the errors that it finds in drafted reports with people's counts.

    Example: overread judge check labelled.jsonl --task equivalence --judge qwen --against compact
    """
    choice, against = judge_choice(flags), choice_from(flags, SecondJudgeChoice)
    if against.given and against.model is None:
        raise click.UsageError(f"{against.flag(min(against.given))} needs --against.")
    if against.given and task == ERRORS:
        raise click.UsageError("--against cannot be used with this task. Check each judge alone.")
    folders = Folders.from_environment()
    found: JudgeCheck | ErrorsCheck
    with show_progress() as progress:
        if task == ERRORS:
            found = check_errors(folders, file, choice, progress, disagreements=disagreements)
        elif against.given:
            found = compare_judges(folders, file, task, choice, against, progress)
        else:
            found = check_judge(folders, file, task, choice, progress)
    if as_json:
        emit(found)
    elif isinstance(found, ErrorsCheck):
        show_errors_check(found)
    elif isinstance(found, SideBySide):
        show_side_by_side(found, disagreements=disagreements)
    else:
        show_check(found, disagreements=disagreements)


@judge.command()
@click.argument("file", type=FILE)
@click.option("--findings", callback=names, metavar="A,B", help="Also rule on each of these.")
@json_option
def read(file: Path, findings: list[str] | None, as_json: bool) -> None:
    """Show the sections and statements that the judge finds in one report. Needs no vault.

    Use it to try this site's templates and its vocabulary.toml. Nothing is stored.

    Example: overread judge read report.txt --findings pneumothorax,effusion
    """
    reading = read_report(Folders.from_environment(), file, findings or ())
    if as_json:
        emit(reading)
    else:
        show_reading(reading)
