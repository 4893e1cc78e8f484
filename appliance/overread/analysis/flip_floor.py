"""The floor under a run's flip rates: how much of them the model's own rounding could explain."""

import math
from collections.abc import Sequence

from overread.analysis.decisions import Decision
from overread.battery.registry import probes
from overread.core.definitions import probe_of
from overread.core.model_info import LocalModelInfo, ServerInfo, neighbour_shift_of
from overread.core.plan import Result
from overread.core.provenance import NeighbourShift
from overread.core.records import Record
from overread.core.run import Run

DOUBTFUL_FAILURE = (
    "A flip rate failed its limit, but rounding could account for the excess.",
    "The result stands. To settle it, audit the model again in fp32.",
)


class FlipFloor(Record):
    """The floor of a run. If it was not measured, `reason` says why, and the rest is None.

    Attributes:
        value: The share of the flip rate's questions in which some wording's margin is within the
            largest shift that neighbours were seen to cause.
        without_margin: The share of them that were read from text, so that this is not known.
    """

    value: float | None = None
    without_margin: float | None = None
    questions: int | None = None
    neighbours: NeighbourShift | None = None
    reason: str | None = None

    def rounded_up(self) -> "FlipFloor":
        """Return it in whole percents and without its count, as it may leave the vault."""
        shares = {
            name: math.ceil(round(share * 100, 9)) / 100
            for name in ("value", "without_margin")
            if (share := getattr(self, name)) is not None
        }
        return self.replace(**shares, questions=None)

    def in_brief(self, digits: int = 1) -> str:
        if self.value is None:
            return "not measured"
        rest = (
            f", and not known for {self.without_margin:.{digits}%}" if self.without_margin else ""
        )
        return f"{self.value:.{digits}%} of questions{rest}"

    def in_words(self, digits: int = 1) -> str:
        if self.value is None or self.neighbours is None:
            return f"The floor under the flip rates was not measured, as {self.reason}."
        said = (
            f"Floor under the flip rates: {self.value:.{digits}%}. That share of the questions has "
            "an answer so near a tie that rounding alone could flip it: on made-up questions, the "
            f"others in a batch moved a margin by up to {self.neighbours.max_margin_shift:.2g}."
        )
        if self.without_margin:
            said += (
                f" It is not known for a further {self.without_margin:.{digits}%}, which were read "
                "from text and have no margin."
            )
        return said


def is_flip_rate(metric: str) -> bool:
    probe = probes().get(probe_of(metric))
    return bool(probe and metric.partition(".")[2] in probe.flip_rates)


def flip_floor(run: Run) -> FlipFloor:
    model, counts = run.spec.model, run.stats.near_ties
    shift = neighbour_shift_of(model)
    if isinstance(model, ServerInfo):
        return FlipFloor(reason="a server decides for itself which requests share a batch")
    if not isinstance(model, LocalModelInfo):
        return FlipFloor(reason="overread did not run the model's weights")
    if shift is None:
        return FlipFloor(reason="the version that asked the model did not measure it")
    if not counts.questions:
        return FlipFloor(neighbours=shift, reason="no question counts towards a flip rate")
    if counts.without_margin == counts.questions:
        return FlipFloor(neighbours=shift, reason="the answers were read from text, with no margin")
    return FlipFloor(
        value=counts.near / counts.questions,
        without_margin=counts.without_margin / counts.questions,
        questions=counts.questions,
        neighbours=shift,
    )


def has_doubtful_failure(run: Run, decisions: Sequence[Decision]) -> bool:
    """Say whether a limit on a flip rate might not have failed, had no near tie flipped.

    All of the near ties may lie in its slice, which has at least a question for each patient.
    """
    near = run.stats.near_ties.near
    return any(
        figure.low - near / figure.patients <= each.criterion.max
        for each in decisions
        if near and each.result is Result.FAIL and each.criterion.max is not None
        if (figure := each.figure) and figure.low is not None and is_flip_rate(figure.id)
    )
