"""One stratum of a review, and the figures that rest on it."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread.core.definitions import MetricDefinition
from overread.core.messages import UNCLEAR
from overread.core.observation import Observation
from overread.core.trial import TrialRecord
from overread.stats.two_phase import Stratum


class Variant(NamedTuple):
    """A trial's observations under one set of rulings, and the imputations that have that set.

    `is_overruled` says that the imputed rulings change what the trial observes.
    """

    observations: Sequence[Observation]
    occurs: NDArray[np.bool_] | None
    has_open_ruling: bool = False
    is_overruled: bool = False


class Use(NamedTuple):
    """A trial's use of a ruling. `turn` is the judged reply's index among the model's replies."""

    trial: TrialRecord
    shown: int | None
    turn: int


@dataclass(frozen=True, eq=False)
class ReplyStratum:
    """A stratum of one probe's replies. Its units are the keys of rulings.

    Attributes:
        attribute: For figures by group, the attribute whose groups divide the replies.
        id: The same in every run that has exactly these replies in a stratum.
        measures: The measures of the observations that depend on it.
        circumstances: Those observations' tags that are known before the model replies.
        design: The names of the probe's tags that keep a case in one slice, whatever the grades.
        cell: Shared by the strata that differ only in their finding and their ruling.
        family: Shared by the strata that differ only in their finding.
    """

    probe: str
    attribute: str
    task: str
    id: str
    measures: Set[str]
    circumstances: Sequence[Mapping[str, str]]
    design: Sequence[str]
    cell: object
    family: object
    units: Stratum = field(repr=False)

    @property
    def is_unclear(self) -> bool:
        """Whether the judge left its replies to a reviewer, so that their cases are missing."""
        return self.units.ruled == UNCLEAR

    @property
    def frame(self) -> "ReplyStratum":
        """The stratum from which its first sample is drawn."""
        return self

    def is_behind(self, probe: str, metric: MetricDefinition, by: Mapping[str, str]) -> bool:
        """Say whether a wrong ruling in this stratum could move that figure."""
        wanted = [each for each in {**metric.where, **by}.items() if each[0] in self.design]
        return (
            probe == self.probe
            and metric.measure in self.measures
            and not metric.by_rule
            and any(all(tags.get(t) == level for t, level in wanted) for tags in self.circumstances)
        )


def attribute_of(seen: Observation) -> str:
    """Return the attribute by whose groups an observation is sliced, or else nothing."""
    return seen.by.get("attribute", "") if "group" in seen.by else ""
