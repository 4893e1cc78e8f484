"""A judge's rulings, and what clinicians say of them."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from pydantic import Field

from overread.core.cohort import Item
from overread.core.hashing import digest
from overread.core.label_origin import LabelSource
from overread.core.messages import Judgement, Reply
from overread.core.records import Record

LABEL = "label"
"""The task in which a clinician checks a label that a machine read from a report."""

GOLD_OF = {"present": "yes", "absent": "no"}
"""The label that each of that task's answers gives. An uncertain report gives none."""

WORD_FOR = {label: word for word, label in GOLD_OF.items()}

LONGEST_REASON = 2000


@dataclass(frozen=True, slots=True)
class Judged:
    """One of the judge's exchanges: what it was asked about which reply, and its verdict."""

    id: int
    judge: str
    want: Judgement
    reply: str = field(repr=False)
    verdict: Reply

    @property
    def key(self) -> str:
        """A key for this question about this reply, the same under any judge and in any run."""
        return ruling_key(self.want, self.reply)


class Grade(NamedTuple):
    judged: Judged
    reviewer: str
    answer: str
    patient: str


@dataclass(frozen=True, slots=True)
class Override:
    id: int
    exchange: int
    original: str
    answer: str
    author: str
    reason: str
    time: str


class LabelCorrection(Record):
    """A reviewer's change of one case's label. `source` is that of the label that it replaced."""

    case: str
    finding: str
    was: str = Field(repr=False)
    source: LabelSource
    label: str = Field(repr=False)
    author: str
    reason: str = Field(repr=False)
    time: str


def ruling_key(want: Judgement, reply: str) -> str:
    return digest([want, reply])


def label_reading(item: Item) -> Judged:
    """Return a machine-read label as a ruling on its report. It has no id until it is drawn."""
    verdict = Reply("present" if item.gold == GOLD_OF["present"] else "absent")
    want = Judgement(LABEL, reference=item.finding)
    return Judged(0, f"{LABEL} {item.origin.reader}", want, item.case.report, verdict)


class Line(Record):
    """A sentence that a reviewer can mark, with the findings that it asserts or denies."""

    words: str = Field(repr=False)
    findings: tuple[str, ...] = Field(repr=False)


class Side(Record):
    """The signed report or the draft. `kinds` are the errors that are marked on it, in words."""

    heading: str
    lines: tuple[Line, ...]
    kinds: dict[str, str]


class ItemToGrade(Record):
    """One reply of a sample, as `overread review items` gives it to a site's own grading tool."""

    id: int
    task: str
    question: str = Field(repr=False)
    reply: str = Field(repr=False)
    reference: str = Field(repr=False)
    answers: list[str]
    ask: str
    meanings: dict[str, str]
    cannot_tell: str
    marks: tuple[tuple[int, int], ...] = ()
    """Where the sentences that decided a label start and end in `reply`."""
    sides: tuple[Side, ...] = ()
    """For the task `errors`, the signed report and then the draft."""


class PageAnswer(NamedTuple):
    """An answer from a review page. `time` is in milliseconds, by the reviewer's own clock."""

    answer: str
    time: int


class RefusedAnswer(Record):
    """An answer that an import did not store. `number` counts the page's items from 1.

    Either its reviewer has seen the ruling, or a later answer of theirs is stored.
    """

    id: int
    number: int
    reason: Literal["unblinded", "superseded"]
