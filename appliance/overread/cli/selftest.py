"""The command that checks this installation on control models with known faults."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import click

from overread.battery.registry import probes
from overread.cli.options import json_option
from overread.cli.options.judges import judge_choice, judge_options
from overread.cli.output import emit, paragraph, print_line, show_progress
from overread.core.errors import CheckFailed, join_names
from overread.core.plan import Result
from overread.services.folders import Folders
from overread.services.models.judges import choose_judge
from overread.services.selftest import Outcome, qualify

_KEY = (
    "X: caught by its probe. P: passed, as it must. +: also flagged. A dot: not flagged. "
    "!: DECIDED WRONGLY. ?: could not run. A blank: not asked."
)


@click.command()
@judge_options
@json_option
def selftest(as_json: bool, **flags: Any) -> None:
    """Check that planted faults are caught, and that a sound model passes. Needs no vault.

    Example: overread selftest
    """
    with show_progress() as progress:
        choice = judge_choice(flags)
        judge = choose_judge(Folders.from_environment(), choice, progress=progress)
        outcomes = qualify(judge, progress)
    wrong = [outcome.control for outcome in outcomes if not outcome.ok]
    if as_json:
        controls = [
            {**asdict(each), "missed": each.missed, "problems": each.problems, "ok": each.ok}
            for each in outcomes
        ]
        emit({"ok": not wrong, "judge": judge.info.name, "controls": controls})
    else:
        _show(outcomes)
    if skipped := outcomes[0].not_assessed:
        raise CheckFailed(
            f"The self-test is incomplete. Not assessed: {join_names(skipped)}.",
            remedy="Run `overread fetch` on a connected machine, and bring its models folder here.",
        )
    if wrong:
        raise CheckFailed(
            f"The self-test failed on: {join_names(wrong)}.",
            remedy="Do not rely on this installation's figures. Install it and its judge again.",
        )
    if not as_json:
        faithful = outcomes[0]
        paragraph(
            f"All {len(outcomes)} controls were judged rightly. The faithful reader's verdict was "
            f"{faithful.before_grades} until a scripted clinician had graded {faithful.grades} of "
            f"its replies, and then {faithful.verdict.upper()}."
        )


def _show(outcomes: Sequence[Outcome]) -> None:
    """Print a grid of controls by probes. Each probe's name gets a line, to fit in 80 columns."""
    width = max(len(outcome.control) for outcome in outcomes) + 1
    for place, name in enumerate(probes()):
        print_line(f"{'':{width}}{'| ' * place}{name}")
    for outcome in outcomes:
        marks = " ".join(_mark(outcome, name) for name in probes())
        print_line(f"{outcome.control:{width}}{marks}  {'ok' if outcome.ok else 'FAILED'}")
    print_line()
    paragraph(_KEY)
    for outcome in outcomes:
        if not outcome.ok and not outcome.not_assessed:
            paragraph(f"{outcome.control}: {'; '.join(outcome.problems)}.")


def _mark(outcome: Outcome, probe: str) -> str:
    """Return the symbol for one cell of the grid. `_KEY` explains the symbols."""
    if probe in outcome.not_assessed:
        return "?"
    if probe not in outcome.probes:
        return " "
    checks = [check for check in outcome.checks if check.probe == probe]
    if probe in outcome.missed or not all(check.ok for check in checks):
        return "!"
    if probe in outcome.flagged:
        if probe in outcome.expected:
            return "X"
        return "+" if outcome.expected else "!"
    return "P" if checks and all(check.result is Result.PASS for check in checks) else "."
