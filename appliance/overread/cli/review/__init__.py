"""The commands with which a clinician grades replies, to check and correct the judge."""

from collections.abc import Sequence

import click

from overread.cli.options import json_option, user_option
from overread.cli.options.reviews import run_argument, tasks_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit
from overread.cli.output.review import show_agreement, show_judged_criteria, show_sample
from overread.cli.review import corrections, grades
from overread.services.audit.viewing import view_results
from overread.services.review import grading, sampling


@click.group(commands=[*grades.SUBCOMMANDS, *corrections.SUBCOMMANDS], invoke_without_command=True)
@user_option
@click.pass_context
def review(context: click.Context) -> None:
    """Correct a run's figures by a clinician's grades of a blinded random sample of its replies.

    Labels that a machine read from reports are graded too, as the task `label`.

    With no subcommand, it draws the latest run's sample if there is none, and shows the review's
    progress. There are three ways to grade: `grade` in this terminal; `export` a page for a browser
    and `import` its grades; or take the `items` to your own tool and `submit` its grades.

    Example: overread review export --for dr-rao --out review.html
    """
    if context.invoked_subcommand is None:
        vault = unlock_vault()
        if vault.may("review.draw"):
            sampling.ensure_drawn(vault, None)
        show_sample(sampling.status(vault, None))
        show_agreement(grading.agreement(vault, None))
        show_judged_criteria(view_results(vault, None))


@review.command()
@run_argument
@click.option(
    "--size",
    type=click.IntRange(1, 10_000),
    help="How many to draw for each task. Default: 100 replies, and 200 labels a finding.",
)
@click.option(
    "--needed", is_flag=True, help="Draw as many as each undecided criterion is estimated to need."
)
@click.option("--metric", metavar="ID", help="With --needed: only for this metric or probe.")
@tasks_option
@user_option
@json_option
def draw(
    run: str | None,
    size: int | None,
    needed: bool,
    metric: str | None,
    tasks: Sequence[str],
    as_json: bool,
) -> None:
    """Draw a run's sample, or extend it. Replies that were drawn are never replaced.

    Example: overread review draw r-0003 --needed --metric factuality.sensitivity
    """
    if (needed and size) or (metric and not needed):
        raise click.UsageError("Give either --size, or --needed with or without --metric.")
    vault = unlock_vault()
    if needed:
        sample = sampling.draw_needed(vault, run, metric, tasks)
    else:
        sample = sampling.draw(vault, run, size, tasks)
    if as_json:
        emit({"sample": sample})
    else:
        show_sample(sample)


@review.command()
@run_argument
@user_option
@json_option
def agreement(run: str | None, as_json: bool) -> None:
    """Show how far the run's judge agrees with this site's reviewers, and they with each other.

    Example: overread review agreement r-0003
    """
    found = grading.agreement(unlock_vault(), run)
    if as_json:
        emit({"tasks": found})
    else:
        show_agreement(found)
