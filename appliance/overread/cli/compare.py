"""The command that compares two runs, or ranks more."""

import click

from overread.analysis.comparison import ranking_text, regression_text
from overread.cli.options import json_option, user_option
from overread.cli.options.unlocking import unlock_vault
from overread.cli.output import emit
from overread.cli.output.comparisons import show_comparison, show_ranking
from overread.cli.output.drafts import show_draft
from overread.core.errors import CheckFailed, OverreadError
from overread.services.audit import comparing


@click.command()
@click.argument("first")
@click.argument("second")
@click.argument("more", nargs=-1)
@click.option(
    "--margin",
    type=float,
    help="How much worse the second may be, such as 0.05. Default: the plan's.",
)
@click.option("--all", "everything", is_flag=True, help="Every regression, slice and case.")
@click.option("--show", metavar="CASE", help="Show both runs' drafts of this study. It is logged.")
@click.option(
    "--fail-on",
    type=click.Choice(["fail", "inconclusive", "regression"]),
    help="Exit 1 if the second is inferior (`fail`), is not shown to be non-inferior "
    "(`inconclusive`), or is shown to be worse in any finding or group (`regression`).",
)
@user_option
@json_option
def compare(
    first: str,
    second: str,
    more: tuple[str, ...],
    margin: float | None,
    everything: bool,
    show: str | None,
    fail_on: str | None,
    as_json: bool,
) -> None:
    """Compare two runs on one cohort, case by case, or rank three or more.

    Of two, FIRST is the reference, and any regression in a finding or a group comes first. More
    are ranked on the cases that all have, whatever their order.

    Example: overread compare r-0001 r-0002
    """
    if more and (margin is not None or show is not None or fail_on):
        raise OverreadError(
            "--margin, --show and --fail-on take two runs, of which the first is the reference.",
            remedy="Leave them out to rank the runs, or give two.",
        )
    vault = unlock_vault()
    if more:
        ranking = comparing.rank(vault, [first, second, *more])
        return emit(ranking_text.as_json(ranking)) if as_json else show_ranking(ranking)
    found = comparing.compare(vault, first, second, margin)
    if show is not None:
        drafts = comparing.open_drafts(vault, found, comparing.pair_of(vault, found, show))
        if as_json:
            emit({"drafts": drafts})
        else:
            for draft in drafts:
                show_draft(draft)
    elif as_json:
        headline = {"headline": regression_text.headline(found.regressions)}
        emit({**headline, **regression_text.as_json(found.regressions), **found.as_json()})
    else:
        show_comparison(found, everything)
    if fail_on == "regression" and found.regressions.shown:
        raise CheckFailed(
            f"Run {second} is shown to be worse than {first} in some figure.",
            remedy="Its regressions are above.",
        )
    if fail_on and found.result != "pass" and fail_on in (found.result, "inconclusive"):
        raise CheckFailed(
            f"Run {second} is not shown to be non-inferior to {first}.",
            remedy="Its differences are above." if found.margin else "Set a margin in the plan.",
        )
