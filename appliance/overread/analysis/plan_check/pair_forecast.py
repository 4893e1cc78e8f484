"""How many confusing pairs a run would have, as `overread plan check` gives it."""

from collections.abc import Iterator, Sequence
from typing import Literal, TypeAlias

from overread.core.records import Record

PairKind: TypeAlias = Literal["published", "medical", "neutral"]

_FOR_WHOM = {
    "published": "that came with the question set",
    "medical": "mined with a medical encoder or the model's own",
    "neutral": "neutral ones, as a server gets",
}


class PairCount(Record):
    """A count of confusing pairs. The easy control has as many again.

    Attributes:
        exact: They have been mined or published, and none is counted that a clinician rejected.
            Otherwise the count is an estimate, and likely to lie from `low` to `high`.
        encoder: The encoder that they were mined with, if they have been.
    """

    kind: PairKind
    pairs: int
    exact: bool
    low: int
    high: int
    encoder: str | None = None


class PairForecast(Record):
    """The counts that can be given with no model loaded.

    Attributes:
        at_most: No mining can give more, with these labels and this sample size.
        sample_limits: The sample size is what sets `at_most`.
        counts: There is no estimate under a plan's fixed cosines.
        union: The pairs that are stored for any model, if the plan adds those.
    """

    at_most: int
    sample_limits: bool
    counts: Sequence[PairCount]
    union: int | None = None

    def facts(self) -> Iterator[tuple[str, str]]:
        """Yield it as named lines."""
        name = "Confusing pairs"
        for line in self._lines():
            yield name, line
            name = ""

    def _lines(self) -> Iterator[str]:
        if not any(each.kind == "published" for each in self.counts):
            why = "by the labels and the patients"
            if self.sample_limits:
                why = "by the sample size: raise `pairs` under [samples] for more"
            yield f"At most {self.at_most}, {why}"
            if self.at_most and not self.counts:
                yield "No estimate under fixed cosines. `overread pairs mine` counts them"
        for each in self.counts:
            if not each.exact:
                likely = "" if each.low == each.high else f" ({each.low} to {each.high})"
                yield f"An estimate: about {each.pairs}{likely} {_FOR_WHOM[each.kind]}"
            elif each.kind == "medical":
                yield f"Exactly {each.pairs}, as already mined with {each.encoder}"
            else:
                yield f"Exactly {each.pairs} {_FOR_WHOM[each.kind]}"
        if self.union is not None:
            yield f"The union also has any others of the {self.union} stored for this cohort"
