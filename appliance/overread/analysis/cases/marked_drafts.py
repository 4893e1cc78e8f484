"""A draft beside the signed report, with each error marked in both texts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple

from overread.analysis.overview.words import several
from overread.core.draft_errors import ERRORS, DraftErrors, ErrorKind, Quote, Weight
from overread.core.draft_marks import answer_of
from overread.core.messages import Judgement
from overread.core.trial import StoredExchange
from overread.judge.errors.weights import ErrorWeights

REPORT, DRAFT = "Signed report", "Draft"

_KINDS = {ErrorKind.WRONG_SEVERITY: "wrong size or severity"}


@dataclass(frozen=True, slots=True)
class MarkedError:
    """An error. `number` counts from 1, the gravest first."""

    number: int
    kind: ErrorKind
    weight: Weight
    finding: str = field(repr=False)
    report: Sequence[Quote] = field(repr=False)
    draft: Sequence[Quote] = field(repr=False)

    @property
    def name(self) -> str:
        return _KINDS.get(self.kind, self.kind.replace("_", " "))

    @property
    def mark(self) -> str:
        """What follows its sentence in the text, so that colour is never the only signal."""
        return f"[{self.number} {self.name}, {self.weight}]"

    @property
    def words(self) -> str:
        """Its line in the list. That quotes any sentence which has no place in its text."""
        unplaced = (
            f" {side}: “{' '.join(quote.words.split())}”"
            for side, quotes in (("Report", self.report), (DRAFT, self.draft))
            for quote in quotes
            if quote.span is None
        )
        about = f": {self.finding}" if self.finding else ""
        return f"{self.number}. {self.name.capitalize()}{about} ({self.weight}).{''.join(unplaced)}"


class Piece(NamedTuple):
    """Part of a text. `weight` is that of the gravest error in it, and `marks` come after it."""

    text: str
    weight: Weight | None
    marks: Sequence[MarkedError]


@dataclass(frozen=True, slots=True)
class MarkedDraft:
    """The two texts, whole and as stored. `summary` counts the errors, or says why not."""

    title: str
    report: str = field(repr=False)
    draft: str = field(repr=False)
    errors: Sequence[MarkedError]
    summary: str

    @property
    def sides(self) -> list[tuple[str, list[Piece]]]:
        """The report and then the draft, each with its heading."""
        return [
            (REPORT, list(_pieces(self.report, [(e, e.report) for e in self.errors]))),
            (self.title, list(_pieces(self.draft, [(e, e.draft) for e in self.errors]))),
        ]


def lists_errors(exchange: StoredExchange) -> bool:
    want = exchange.request.want
    return isinstance(want, Judgement) and want.task == ERRORS


def marked_draft(
    ruling: StoredExchange,
    weights: ErrorWeights,
    title: str = DRAFT,
    graded: DraftErrors | None = None,
) -> MarkedDraft:
    """Return the texts of a ruling of the task `errors`. `graded` errors replace the judge's."""
    want, ruled = ruling.request.want, DraftErrors.of(ruling.reply)
    assert isinstance(want, Judgement)
    found = graded or ruled
    weighed = [(weights.of(error), error) for error in (found.errors if found else ())]
    weighed.sort(key=lambda both: list(Weight).index(both[0]))
    errors = [
        MarkedError(number, error.kind, weight, error.finding, error.report, error.draft)
        for number, (weight, error) in enumerate(weighed, start=1)
    ]
    draft = ruling.request.turns[-1].text
    summary = _summary(found, errors, "The review" if graded else "The judge")
    if graded and ruled and answer_of(graded) != answer_of(ruled):
        summary += f" The judge had listed {len(ruled.errors) or 'none'}."
    return MarkedDraft(title, want.reference, draft, errors, summary)


def _summary(found: DraftErrors | None, errors: Sequence[MarkedError], who: str) -> str:
    if found is None:
        return "The judge failed on this draft, so its errors are not known."
    if found.report_is_silent:
        return "The signed report states and denies nothing, so this draft is in no count."
    silence = " The draft states and denies nothing." if found.draft_is_silent else ""
    if not errors:
        return f"{silence.strip()} That earns no credit." if silence else f"{who} found no error."
    significant = sum(error.weight.is_significant for error in errors)
    count = several(len(errors), "error")
    return f"{who} found {count}: {significant or 'none'} significant.{silence}"


def _pieces(text: str, quoted: Sequence[tuple[MarkedError, Sequence[Quote]]]) -> Iterator[Piece]:
    """Cut a text wherever a quoted sentence starts or ends. The errors come gravest first."""
    spans = [
        (error, span[0], span[1] + text.startswith(".", span[1]))  # with its full stop
        for error, quotes in quoted
        for quote in quotes
        if (span := quote.span)
    ]
    cuts = sorted({0, len(text), *(place for _, *ends in spans for place in ends)})
    for start, end in pairwise(cuts):
        within = (error.weight for error, low, high in spans if low <= start and end <= high)
        ending = {error.number: error for error, _, high in spans if high == end}
        yield Piece(text[start:end], next(within, None), list(ending.values()))
