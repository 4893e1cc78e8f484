"""The overview of a run, which page 1 of the report, `results` and the UI all show."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from overread.core.plan import Result
from overread.core.records import Record

PartKind: TypeAlias = Literal["missed", "false_alarm", "no_answer", "found", "rest"]


class Answer(Record):
    """One answer. `brief` fits a line, `lead` says it whole, and `details` follow by importance."""

    question: str
    brief: str
    lead: str
    details: list[str]


class Limit(Record):
    """One criterion in plain words.

    Attributes:
        criterion: Its place among the run's criteria.
        subject: What it decides, as a clause that follows "whether".
        sentence: What the model did, if it failed. Otherwise it is the subject.
        measure: The figure's name, with its slice.
        why: For one that neither passed nor failed, what stands in the way.
    """

    criterion: int
    result: Result
    subject: str
    sentence: str
    measure: str
    found: str
    limit: str
    why: str
    unchecked: bool


class Concern(Record):
    """A metric that failed or is undecided, in its worst slice. `also` names its other slices."""

    metric: str
    by: dict[str, str]
    text: str
    figure: str
    also: list[str]
    unchecked: bool


class UseLine(Record):
    """One use, with its result in a few words and the ground for that."""

    use: str
    name: str
    result: Result
    status: str
    ground: str


class UseAnswer(Answer):
    """Whether the model may be used.

    Attributes:
        grounds: The rest of the `lead`, after the `brief`.
        passed_for: The uses that a passing verdict is about. It is empty if it covers none.
        stray_claim: A warning, if the plan's own words name a use that a pass does not cover.
    """

    grounds: str
    passed_for: str
    stray_claim: str
    uses: list[UseLine]
    failures: list[Concern]


class Part(Record):
    """Some of the 1,000. `dots` are whole, and those of a picture's parts sum to 1,000."""

    kind: PartKind
    label: str
    expected: float
    low: int | None
    high: int | None
    dots: int
    count: str
    range: str

    @property
    def text(self) -> str:
        return f"{self.count} {self.label}" + (f" ({self.range})" if self.range else "")


class Picture(Record):
    """What would happen to 1,000 patients, drafts or questions. With no `parts`, `basis` says why.

    Attributes:
        basis: Who the 1,000 are, and where any prevalence came from.
        alarm: The chance that an alarm is right, as a sentence.
        unchecked: A clinician has yet to grade the replies or the labels behind it.
        is_aside: It is a finding for which the plan has no limit and no prevalence, among others.
    """

    title: str
    finding: str | None = None
    basis: str
    parts: Sequence[Part] = ()
    prevalence: float | None = None
    alarm: str = ""
    notes: Sequence[str] = ()
    unchecked: bool = False
    is_aside: bool = False


class ThousandAnswer(Answer):
    pictures: list[Picture]


class WorseGroup(Record):
    """A group for which the model is shown to do worse than for the others."""

    attribute: str
    group: str
    text: str


class GroupsAnswer(Answer):
    """For whom it works worse. `doubts` say where the cases are too few, or were not compared."""

    worse: list[WorseGroup]
    doubts: list[str]


class Step(Record):
    """Something to do next, with the studies or the grades that it takes and what it decides."""

    text: str
    brief: str
    studies: int | None = None
    grades: int | None = None
    criteria: Sequence[int] = ()


class NextAnswer(Answer):
    steps: list[Step]


class Overview(Record):
    format: Literal[1] = 1
    use: UseAnswer
    thousand: ThousandAnswer
    groups: GroupsAnswer
    next_steps: NextAnswer
    limits: list[Limit]

    @property
    def answers(self) -> tuple[Answer, ...]:
        return self.use, self.thousand, self.groups, self.next_steps
