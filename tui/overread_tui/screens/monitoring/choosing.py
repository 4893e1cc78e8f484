"""Which runs can be a baseline, and the dialog that chooses its periods."""

from collections.abc import Collection, Mapping, Sequence
from typing import ClassVar

from textual.binding import Binding, BindingType

from overread.analysis import formatting
from overread.analysis.main_figures import ListedRun
from overread_tui.frame.dialogs import ChooseSeveral
from overread_tui.frame.working import opens


def described(run: ListedRun) -> str:
    _, started, model, cohort, _, outcome = formatting.run_cells(run)
    return f"{'period, ' * bool(run.monitors)}{model} on {cohort}, {started[:10]}, {outcome}"


def baselines(runs: Sequence[ListedRun]) -> dict[str, str]:
    """Return each run that can be a baseline, with a note on it."""
    return {run.run: described(run) for run in runs if run.complete and not run.monitors}


class ChoosePeriods(ChooseSeveral):
    """Its answer is the ticked runs. With none, the baseline's own monitoring runs are taken."""

    BINDINGS: ClassVar[list[BindingType]] = [
        opens("Show", "Monitor the ticked runs."),
        Binding("o", "answer([])", "Its own", tooltip="Take the baseline's monitoring runs."),
    ]

    def __init__(self, baseline: str, options: Mapping[str, str], ticked: Collection[str]) -> None:
        super().__init__(f"The periods to set against {baseline}", options, ticked)
