"""The scales on which a judge rules: yes or no, a mark out of ten, or one of several categories.

A ruling is a `Reply`. An answer is the same thing as a word, which a clinician can also give.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overread.core import draft_marks
from overread.core.draft_errors import DraftErrors, ErrorKind
from overread.core.draft_marks import NO_ERRORS, NO_REPORT
from overread.core.messages import Judgement, Reply


class Scale(ABC):
    """What a task's rulings may be, and how they are parsed and compared."""

    positive: tuple[str, ...] = ()
    """The answers that a judge's sensitivity is measured on."""

    @abstractmethod
    def answers(self, want: Judgement) -> dict[str, str]:
        """Return each possible answer, with the words that a clinician is shown for it."""

    @abstractmethod
    def answer_of(self, ruling: Reply) -> str:
        """Return a ruling as an answer."""

    @abstractmethod
    def ruling_of(self, answer: str) -> Reply:
        """Return an answer as a ruling."""

    @abstractmethod
    def tokens(self, want: Judgement) -> Mapping[str, str]:
        """Return what an instruct judge may write, with the answer that each token stands for."""

    def parse(self, want: Judgement, chances: Mapping[str, float]) -> Reply:
        """Return an instruct judge's ruling, given the probability of each of its tokens."""
        return self.ruling_of(self.tokens(want)[max(chances, key=chances.__getitem__)])

    def amended(self, ruling: Reply, answer: str, reference: str) -> Reply:
        """Return a ruling as a reviewer's answer changes it."""
        return self.ruling_of(answer)

    def gist(self, answer: str) -> str:
        """Return the part of an answer on which agreement is measured."""
        return answer

    def consensus(self, answers: Sequence[str]) -> str | None:
        """Return what most of a reply's reviewers said, unless they are split."""
        return next((each for each in answers if 2 * answers.count(each) > len(answers)), None)

    def spelled(self, want: Judgement, typed: str) -> str | None:
        """Return the answer that was typed, ignoring case and outer spaces, if it is one."""
        return {each.casefold(): each for each in self.answers(want)}.get(typed.strip().casefold())

    def choices(self, want: Judgement) -> list[str]:
        """Return what may be typed, for a message."""
        return list(self.answers(want))

    def holds_score(self, score: float) -> bool:
        """Say whether a score lies on this scale."""
        return False

    def distance(self, first: str, second: str) -> float:
        """Return the weight of a disagreement, for Cohen's kappa."""
        return float(first != second)

    def agree(self, first: str, second: str) -> bool:
        return first == second


class YesOrNo(Scale):
    """A score from 0 to 1, which means yes from 0.5."""

    positive = ("yes",)

    def answers(self, want: Judgement) -> dict[str, str]:
        return {"yes": "Yes", "no": "No"}

    def answer_of(self, ruling: Reply) -> str:
        if not ruling.scores:
            return ruling.text
        return "yes" if ruling.scores[0] >= 0.5 else "no"

    def ruling_of(self, answer: str) -> Reply:
        return Reply(scores=(float(answer == "yes"),))

    def tokens(self, want: Judgement) -> Mapping[str, str]:
        return {"yes": "yes", "no": "no"}

    def parse(self, want: Judgement, chances: Mapping[str, float]) -> Reply:
        return Reply(scores=(chances["yes"] / sum(chances.values()),))

    def holds_score(self, score: float) -> bool:
        return 0 <= score <= 1


class ErrorCount(YesOrNo):
    """A number of errors, which the ruling's text lists. As an answer, it is that list's marks.

    An instruct judge's yes or no is about one finding, and is not itself the ruling.
    """

    def answers(self, want: Judgement) -> dict[str, str]:
        """Return the answers that mark nothing. Any list of marks is an answer too."""
        return {NO_ERRORS: "No errors", NO_REPORT: "The draft is no report"}

    def answer_of(self, ruling: Reply) -> str:
        found = DraftErrors.of(ruling)
        return draft_marks.answer_of(found) if found else ruling.text

    def ruling_of(self, answer: str) -> Reply:
        return draft_marks.as_graded(None, answer).as_ruling()

    def amended(self, ruling: Reply, answer: str, reference: str) -> Reply:
        return draft_marks.as_graded(DraftErrors.of(ruling), answer, reference).as_ruling()

    def gist(self, answer: str) -> str:
        return "no" if answer == NO_ERRORS else "yes"

    def consensus(self, answers: Sequence[str]) -> str | None:
        return draft_marks.agreed(answers) if answers else None

    def spelled(self, want: Judgement, typed: str) -> str | None:
        try:
            marks = draft_marks.marks_in(answer := typed.strip().lower())
        except ValueError:
            return None
        return draft_marks.written(marks) if marks else answer

    def choices(self, want: Judgement) -> list[str]:
        kinds = ", ".join(ErrorKind)
        return [*self.answers(want), f'or marks like "missed:nodule; wrong_side", of {kinds}']

    def holds_score(self, score: float) -> bool:
        return score >= 0 and float(score).is_integer()


@dataclass(frozen=True)
class MarkOutOfTen(Scale):
    """A mark from 1 to 10. `lowest` and `highest` say what its ends mean."""

    lowest: str
    highest: str
    whole_numbers: bool

    positive = ("6", "7", "8", "9", "10")

    def answers(self, want: Judgement) -> dict[str, str]:
        return {str(mark): "" for mark in range(1, 11)} | {"1": self.lowest, "10": self.highest}

    def answer_of(self, ruling: Reply) -> str:
        return f"{ruling.scores[0]:.0f}" if ruling.scores else ruling.text

    def ruling_of(self, answer: str) -> Reply:
        return Reply(scores=(float(answer),))

    def tokens(self, want: Judgement) -> Mapping[str, str]:
        # Each mark is one digit, since "1" is also how "10" begins.
        return {str(digit): str(digit + 1) for digit in range(10)}

    def holds_score(self, score: float) -> bool:
        return 1 <= score <= 10 and (score == int(score) or not self.whole_numbers)

    def distance(self, first: str, second: str) -> float:
        ours, theirs = (int(mark) if mark.isdecimal() else 0 for mark in (first, second))
        return (ours - theirs) ** 2

    def agree(self, first: str, second: str) -> bool:
        """Marks agree if they are within two points."""
        if first.isdecimal() and second.isdecimal():
            return abs(int(first) - int(second)) <= 2
        return first == second


@dataclass(frozen=True)
class Categories(Scale):
    """One of the request's own options, or one of some fixed categories, in the ruling's text.

    Attributes:
        fixed: For each fixed category, an instruct judge's letter for it and a clinician's words.
    """

    fixed: Mapping[str, tuple[str, str]]
    positive: tuple[str, ...] = ()

    def answers(self, want: Judgement) -> dict[str, str]:
        return dict(want.options) | {name: words for name, (_, words) in self.fixed.items()}

    def answer_of(self, ruling: Reply) -> str:
        return ruling.text

    def ruling_of(self, answer: str) -> Reply:
        return Reply(answer)

    def tokens(self, want: Judgement) -> Mapping[str, str]:
        own = {key: key for key, _ in want.options}
        return own | {letter: name for name, (letter, _) in self.fixed.items()}
