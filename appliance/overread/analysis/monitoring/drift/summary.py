"""What drift needs to know of a run, in counts of patients. It outlasts the studies' erasure.

Each patient counts once, by one of their studies that is taken at random.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import Literal

from overread.core.hashing import digest
from overread.core.records import Record
from overread.stats.subgroups import SMALLEST_GROUP


class Group(Record):
    """The patients in one group. A group of under 11 has no `name`, which could be anybody's."""

    name: str
    patients: int


class Answers(Record):
    """Of the `patients` who were asked about, those whose answer was yes."""

    patients: int = 0
    positive: int = 0


class FindingAnswers(Record):
    """The answers about one finding, for each label.

    Attributes:
        prevalence: Its share of the site's studies, if the plan or the reports give one.
        prevalence_error: The standard error of that. It is 0 for the plan's.
    """

    present: Answers = Answers()
    absent: Answers = Answers()
    unlabelled: Answers = Answers()
    prevalence: float | None = None
    prevalence_error: float = 0

    @property
    def labelled(self) -> int:
        return self.present.patients + self.absent.patients

    @property
    def total(self) -> Answers:
        parts = (self.present, self.absent, self.unlabelled)
        return Answers(
            patients=sum(each.patients for each in parts),
            positive=sum(each.positive for each in parts),
        )


class ModelFacts(Record):
    """What can be seen of a model's identity.

    Attributes:
        facts: Each part of it by name, as it is shown.
        build: A hash of all that could change a reply, where that holds from run to run.
    """

    kind: Literal["weights", "server", "drafts"]
    facts: Mapping[str, str] = {}
    build: str = ""


class DriftSummary(Record):
    """One run's aggregates. A group or a drafted finding is keyed by `key_of` its name.

    Attributes:
        is_enriched: Its studies were chosen by their labels, or by what their reports said.
        case_mix: For each attribute, its groups.
        scanners: Every scanner that made any of the studies. In `acquisition`, a patient who was
            on two scanners counts for one.
        images: For each feature, the patients at each of its steps.
        questions: The words in which each finding was asked about.
        answers: The answers to those. `answers_in_drafts` is what drafts said of each finding.
        drafted: The findings that the drafts state, of the `drafts` that were read.
    """

    format: Literal[1] = 1
    run: str
    patients: int
    is_enriched: bool = False
    model: ModelFacts
    case_mix: Mapping[str, Mapping[str, Group]] = {}
    acquisition: Mapping[str, Mapping[str, Group]] = {}
    scanners: Mapping[str, Group] = {}
    images: Mapping[str, Mapping[int, int]] = {}
    questions: Mapping[str, str] = {}
    answers: Mapping[str, FindingAnswers] = {}
    answers_in_drafts: Mapping[str, FindingAnswers] = {}
    drafts: int = 0
    drafted: Mapping[str, Group] = {}


def key_of(name: str) -> str:
    return digest(name.casefold())[:12]


def groups_of(names: Iterable[str]) -> dict[str, Group]:
    """Count the patients in each group, given each one's. Capitals make no difference."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for name, patients in sorted(Counter(names).items()):
        spellings[key_of(name)][name] = patients
    return {
        key: Group(
            name=spelt.most_common(1)[0][0] if spelt.total() >= SMALLEST_GROUP else "",
            patients=spelt.total(),
        )
        for key, spelt in spellings.items()
    }
