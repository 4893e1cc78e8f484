"""How several readers' labels for one study become one label."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal, TypeAlias

Label: TypeAlias = Literal["yes", "no", ""]
"""An empty label means that the study is unlabelled."""


class DisagreementRule(StrEnum):
    """A rule for readers who disagree. A site chooses among all but the adjudicator."""

    MAJORITY = "majority"
    ANY = "any"
    UNANIMOUS = "unanimous"
    ADJUDICATOR = "adjudicator"

    @property
    def sentence(self) -> str:
        return _SENTENCES[self]

    def decide(self, votes: Sequence[Label]) -> Label:
        """Return the label that these votes give. An empty vote is an uncertain reader's."""
        if self is DisagreementRule.ANY and "yes" in votes:
            return "yes"
        needed = len(votes) // 2 + 1 if self is DisagreementRule.MAJORITY else len(votes)
        return next((vote for vote in set(votes) if votes.count(vote) >= needed), "")


CHOICES = (DisagreementRule.MAJORITY, DisagreementRule.ANY, DisagreementRule.UNANIMOUS)

_SENTENCES = {
    DisagreementRule.MAJORITY: (
        "A label needs a majority of the study's readers, and a tie leaves it unlabelled."
    ),
    DisagreementRule.ANY: (
        "A finding is positive if any reader saw it, and negative only if all say so."
    ),
    DisagreementRule.UNANIMOUS: (
        "A label needs unanimous readers, and any disagreement leaves the study unlabelled."
    ),
    DisagreementRule.ADJUDICATOR: "Where an adjudicator gave a label, that label stands.",
}


@dataclass(frozen=True, slots=True, order=True, repr=False)
class Consensus:
    """What became of one finding of a study that several people read. None of them is named."""

    finding: str
    rule: DisagreementRule
    agreed: bool
    label: Label
