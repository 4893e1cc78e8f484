"""What a label sheet says about one study."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from overread.core.cohort import UNKNOWN
from overread.core.consensus import Consensus, Label
from overread.core.errors import LabelError
from overread.ingest.images.views import view_in
from overread.ingest.sheets.columns import ColumnRole, squashed
from overread.ingest.sheets.dates import Moment
from overread.ingest.sheets.table import Where


@dataclass(frozen=True, slots=True)
class LabelRow:
    """One row of a sheet. `keys` are as `numbered` gives them, and an empty label is unlabelled."""

    where: Where
    keys: Mapping[tuple[ColumnRole, int], str] = field(repr=False)
    labels: Mapping[str, Label] = field(default_factory=dict, repr=False)
    groups: Mapping[str, str] = field(default_factory=dict, repr=False)
    patient: str = field(default="", repr=False)
    report: str = field(default="", repr=False)
    moment: Moment = field(default=Moment(), repr=False)
    age: int | None = field(default=None, repr=False)
    indication: str = field(default="", repr=False)
    consensus: Mapping[str, Consensus] = field(default_factory=dict, repr=False)

    @property
    def view(self) -> str:
        """The view that the row states, in a column of views or in CheXpert's Frontal/Lateral."""
        planes = (
            view_in(v) for name, v in self.groups.items() if squashed(name) == "frontallateral"
        )
        return _known(self.groups).get("view") or next(planes, "")

    def without_view(self) -> "LabelRow":
        """Return the row without what it says of one image alone."""
        kept = {
            a: g for a, g in self.groups.items() if squashed(a) not in ("view", "frontallateral")
        }
        return replace(self, groups=kept)

    def merged(self, other: "LabelRow") -> "LabelRow":
        """Merge two rows about one study. Where both have a column, they must agree in it."""
        for what, ours, theirs in (
            ("label one study differently", self.labels, other.labels),
            ("put one study in different groups", _known(self.groups), _known(other.groups)),
            ("give one study two patients", _filled(self.patient), _filled(other.patient)),
            ("give one study two dates", _filled(self.moment.date), _filled(other.moment.date)),
        ):
            if any(theirs.get(name, value) != value for name, value in ours.items()):
                remedy = "Correct or remove one of them"
                if self.where.worksheet != other.where.worksheet:
                    remedy += ", or give --worksheet"
                if ours is self.labels:
                    remedy += (
                        ". If each row is one reader's, give --disagreement majority; if each is "
                        "one finding's, --disagreement any"
                    )
                raise LabelError(
                    f"Rows {self.where} and {other.where} {what}.", remedy=f"{remedy}."
                )
        return replace(
            self,
            labels={**self.labels, **other.labels},
            consensus={**self.consensus, **other.consensus},
            groups={**other.groups, **self.groups, **_known(other.groups)},
            patient=self.patient or other.patient,
            report=_both(self.report, other.report),
            moment=max(self.moment, other.moment),
            age=other.age if self.age is None else self.age,
            indication=_both(self.indication, other.indication),
        )


def _known(groups: Mapping[str, str]) -> dict[str, str]:
    return {attribute: group for attribute, group in groups.items() if group != UNKNOWN}


def _filled(text: str) -> dict[str, str]:
    return {"": text} if text else {}


def _both(one: str, other: str) -> str:
    return one if other in one else f"{one}\n{other}".strip()
