"""The `--fail-on` option, and the last step of a command that shows a run's results."""

import click

from overread.analysis.results import Results
from overread.cli.output import emit
from overread.cli.output.results import show_results
from overread.core.errors import CheckFailed
from overread.report.public_results import public_overview

_FAILS_ON = {"fail": {"fail"}, "inconclusive": {"fail", "inconclusive", "not_assessed"}}


fail_on_option = click.option(
    "--fail-on",
    type=click.Choice(list(_FAILS_ON)),
    help="Exit 1 on this verdict or a worse one; `inconclusive` means anything but a pass.",
)


def conclude(found: Results, fail_on: str | None, as_json: bool, every_slice: bool = False) -> None:
    """Print a run's results, and fail if `--fail-on` names its verdict."""
    if as_json:
        emit({**found.as_record().as_json(), "overview": public_overview(found)})
    else:
        show_results(found, every_slice=every_slice)
    if fail_on and found.verdict in _FAILS_ON[fail_on]:
        raise CheckFailed(
            f"The verdict is {found.verdict}.", remedy="The criteria in the results say why."
        )
