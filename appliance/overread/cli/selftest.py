"""The appliance's own qualification."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import click

from overread.cli.options import json_option
from overread.cli.options.judges import judge_choice, judge_options
from overread.cli.output import emit, paragraph, say, watching
from overread.core.errors import CheckFailed, listed
from overread.site.folders import Folders

if TYPE_CHECKING:
    from overread.site.selftest import Outcome

_KEY = "X caught by its probe   + also flagged   ! MISSED or FALSE ALARM   ? did not run"


@click.command()
@judge_options
@json_option
def selftest(as_json: bool, **flags: Any) -> None:
    """Audit control models with planted faults, and check that each is caught. Needs no vault.

    Example: overread selftest
    """
    from overread.site.models.judges import JudgeChoice, chosen_judge
    from overread.site.selftest import qualify

    with watching() as progress:
        choice = JudgeChoice(**judge_choice(flags))
        judge = chosen_judge(Folders.from_environment(), choice, progress=progress)
        outcomes = qualify(judge, progress)
    wrong = [outcome.control for outcome in outcomes if not outcome.ok]
    if as_json:
        controls = [{**asdict(each), "missed": each.missed, "ok": each.ok} for each in outcomes]
        emit({"ok": not wrong, "judge": judge.description["name"], "controls": controls})
    else:
        _show(outcomes)
    if skipped := outcomes[0].not_assessed:
        raise CheckFailed(
            f"The self-test is incomplete. Not assessed: {listed(skipped)}.",
            remedy="Run `overread fetch` on a connected machine, and bring its models folder here.",
        )
    if wrong:
        raise CheckFailed(
            f"The self-test failed on: {listed(wrong)}.",
            remedy="Do not rely on this installation's figures. Install it and its judge again.",
        )
    if not as_json:
        say(f"All {len(outcomes) - 1} faults were caught, and the faithful reader was not flagged.")


def _show(outcomes: Sequence["Outcome"]) -> None:
    """Probes are named down the page, so that the table fits in 80 columns."""
    from overread.battery.catalogue import probes

    width = max(len(outcome.control) for outcome in outcomes) + 2
    for place, name in enumerate(probes()):
        say(f"{'':{width}}{'| ' * place}{name}")
    for outcome in outcomes:
        marks = " ".join(_mark(outcome, name) for name in probes())
        say(f"{outcome.control:{width}}{marks}  {'ok' if outcome.ok else 'FAILED'}")
    say()
    paragraph(_KEY)


def _mark(outcome: "Outcome", probe: str) -> str:
    if probe in outcome.not_assessed:
        return "?"
    if probe in outcome.expected:
        return "X" if probe in outcome.flagged else "!"
    return "." if probe not in outcome.flagged else "+" if outcome.expected else "!"


COMMANDS = (selftest,)
