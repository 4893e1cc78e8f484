"""The command that checks the judge against labelled replies."""

from pathlib import Path
from typing import Any

import click

from overread.cli.options import FILE, json_option
from overread.cli.options.judges import judge_choice, judge_options
from overread.cli.output import emit, fields, print_line, show_progress, table
from overread.judge.validation.labelled_rows import ALL, LABELLED_TASKS
from overread.services.folders import Folders
from overread.services.models.judge_checks import check_judge

_TASKS = (*LABELLED_TASKS, ALL)
_RATES = ("accuracy", "kappa", "sensitivity", "specificity")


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
@click.option("--disagreements", is_flag=True, help="List the rows where the judge differs.")
@judge_options
@json_option
def check(file: Path, task: str, disagreements: bool, as_json: bool, **flags: Any) -> None:
    """Compare the judge with a JSON Lines file of labelled replies. Needs no vault.

    Example: overread judge check labelled.jsonl --task equivalence
    """
    choice = judge_choice(flags)
    with show_progress() as progress:
        found = check_judge(Folders.from_environment(), file, task, choice, progress)
    if as_json:
        return emit(found)
    about, interval = found.judge, found.kappa_interval
    within = f" (95%: {interval[0]:.2f} to {interval[1]:.2f})" if interval else ""
    lines = [
        ("Judge", f"{about.name} ({about.runtime}, {about.identity[:12]})"),
        ("Rows", f"{found.n} judged, {found.failures} failed"),
        ("Accuracy", _rate(found.accuracy)),
        ("Kappa", _rate(found.kappa) + within),
    ]
    optional_rates = {
        "Sensitivity": found.sensitivity,
        "Specificity": found.specificity,
        "Kappa between raters": found.raters_kappa,
    }
    lines += [(name, _rate(rate)) for name, rate in optional_rates.items() if rate is not None]
    fields(lines)
    if found.slices:
        print_line()
        rows = (
            [" ".join(*part.by.items()), part.n, *(_rate(getattr(part, rate)) for rate in _RATES)]
            for part in found.slices
        )
        table(["Rows of", "n", *map(str.capitalize, _RATES)], rows)
    if disagreements and found.disagreements:
        print_line()
        table(
            ["Row", "Label", "Judge"],
            ((row.id, row.label, row.judge) for row in found.disagreements),
        )


def _rate(value: float | None) -> str:
    return "-" if value is None else f"{value:.2f}"
