"""All that is stored about one case of a figure: its prompts, replies and the judge's rulings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby

from overread.analysis.cases.case_list import SHORT, CaseEntry
from overread.analysis.cases.image_stacks import (
    AS_CURRENT,
    Stack,
    case_shown,
    edit_words,
    is_repeated,
    listed,
    numbered,
    sent_stacks,
)
from overread.analysis.cases.marked_drafts import MarkedDraft, lists_errors
from overread.analysis.cases.transcript import Message, transcript
from overread.analysis.overview.words import capitalised
from overread.battery.answers.probability import probabilities
from overread.core.cohort import Case, ImageRef
from overread.core.label_origin import BY_REVIEWER
from overread.core.messages import Continuations, Judgement, NextToken, Reply, Turn
from overread.core.trial import RulingLink, StoredExchange, StoredSubject
from overread.judge.tasks.registry import as_answer


@dataclass(frozen=True, slots=True)
class Ruling:
    """What the judge was asked about a reply, and what it said."""

    task: str
    reference: str = field(repr=False)
    said: str = field(repr=False)
    score: float | None

    @property
    def words(self) -> str:
        against = f" against “{self.reference}”" if self.reference else ""
        score = "" if self.score is None else f" ({self.score:.2f})"
        return f"{self.task}{against}: {self.said}{score}"


@dataclass(frozen=True, slots=True)
class Step:
    """One request and its reply. `chances` are the options' probabilities, if it gave scores."""

    turns: Sequence[Turn]
    reply: Reply
    chances: Mapping[str, float] = field(repr=False)
    rulings: Sequence[Ruling]

    @property
    def messages(self) -> list[Message]:
        """Its turns as text, with the places of its images marked."""
        return transcript(self.turns)

    @property
    def heading(self) -> str:
        ending = {"error": "Error", "length": "Cut off"}
        return ending.get(self.reply.finish, "Scores" if self.chances else "Reply")


@dataclass(frozen=True, slots=True)
class ImageConversation:
    """Images as the model saw them together, or none, and all that was asked with them.

    `case` is the one that the images are of.
    """

    caption: str
    stacks: Sequence[Stack]
    steps: Sequence[Step]
    case: Case | None = field(default=None, repr=False)

    @property
    def images(self) -> list[ImageRef]:
        return [image for stack in self.stacks for image in stack.images]

    def by_prompt(self) -> list[list[Step]]:
        """Return the steps in groups that answer one prompt, so that it can be shown once."""
        return [list(same) for _, same in groupby(self.steps, key=lambda step: step.turns)]


@dataclass(frozen=True, slots=True)
class CaseDetail:
    """One case in full.

    `about` describes its patients and questions. If it has no `showings`, it has been erased.
    `drafts` are those of its replies that were compared with a signed report.
    """

    entry: CaseEntry
    about: Sequence[tuple[str, str]] = field(repr=False)
    showings: Sequence[ImageConversation]
    drafts: Sequence[MarkedDraft] = ()

    @property
    def is_single_images(self) -> bool:
        """Whether no request had more than a case's main image."""
        return not any(stack.name for each in self.showings for stack in each.stacks)

    def marks(self, step: Step) -> bool:
        """Say whether a step's reply is among the `drafts`, and so need not be shown twice."""
        return any(draft.draft == step.reply.text for draft in self.drafts)


def case_detail(
    entry: CaseEntry,
    exchanges: Sequence[StoredExchange],
    links: Sequence[RulingLink],
    subjects: Sequence[StoredSubject | None],
    prior_label: str = "",
) -> CaseDetail:
    """Arrange a trial's exchanges by their images, with each ruling beside its reply.

    Replies to one prompt, such as its scores and its text, follow one another. `prior_label` is
    what tells the model that an image is a prior.
    """
    judged = [each for each in exchanges if each.request.role == "judge" and not lists_errors(each)]
    steps: dict[tuple[ImageRef, ...], dict[tuple[Turn, ...], list[Step]]] = {}
    for each in (each for each in exchanges if each.request.role != "judge"):
        rulings = [_ruling(ruling) for ruling in judged if (ruling.id, each.id) in links]
        step = Step(each.request.turns, each.reply, _chances(each), rulings)
        by_prompt = steps.setdefault(tuple(each.request.images), {})
        by_prompt.setdefault(each.request.turns, []).append(step)
    cases, shown = [subject.case for subject in subjects if subject], []
    for images, by_prompt in steps.items():
        case = case_shown(images, cases)
        stacks = numbered(sent_stacks(next(iter(by_prompt)), case, prior_label))
        caption = _caption(stacks, case, subjects)
        shown.append(ImageConversation(caption, stacks, list(chain(*by_prompt.values())), case))
    return CaseDetail(entry, list(_about(entry, subjects)), shown)


def _about(entry: CaseEntry, stored: Sequence[StoredSubject | None]) -> Iterator[tuple[str, str]]:
    for place, (subject, found) in enumerate(zip(entry.seen.subjects, stored, strict=True)):
        details = {"erased": "since the run"}
        if found:
            details = {**found.case.groups, "label": found.label}
        description = "".join(f", {name} {value}" for name, value in details.items() if value)
        yield (
            "Other" if place else "Case",
            f"{subject.id[:SHORT]}, patient {subject.patient[:SHORT]}{description}",
        )
    if stored and stored[0] and (source := _label_source(stored[0])):
        yield "Label", source


def _label_source(subject: StoredSubject) -> str:
    """Say where a label came from, unless that is a sheet, with the sentences that decided it."""
    origin, report = subject.origin, subject.case.report
    if not origin.is_machine_read:
        return "corrected by a reviewer" if origin == BY_REVIEWER else ""
    quoted = " ".join(f"“{' '.join(report[start:end].split())}”" for start, end in origin.marks)
    return (
        f"machine-read from the report{f': {quoted}' if quoted else ', where no sentence names it'}"
    )


def _caption(
    stacks: Sequence[Stack], case: Case | None, subjects: Sequence[StoredSubject | None]
) -> str:
    """Say what sets these images apart from the others of the trial."""
    if not stacks:
        return "With no image"
    changes = [edit_words(edit) for stack in stacks if (edit := stack.images[0].edit)]
    if any(AS_CURRENT in stack.notes for stack in stacks) and not is_repeated(stacks):
        changes.append("swapped in time")
    if is_repeated(stacks):
        changes.append("one volume twice" if stacks[0].windows else "one film twice")
    noun = "images" if len(stacks) > 1 else "slices" if stacks[0].windows else "image"
    if changed := listed(*dict.fromkeys(changes)):
        return capitalised(changed)
    if not (subjects[0] and case == subjects[0].case):
        return "The other image" if noun == "image" else f"The other case's {noun}"
    return f"This case's {noun}" if len(subjects) > 1 else f"With the {noun}"


def _chances(exchange: StoredExchange) -> dict[str, float]:
    match exchange.request.want:
        case NextToken(options) | Continuations(options):
            return dict(zip(options, probabilities(exchange.reply), strict=False))
    return {}


def _ruling(judged: StoredExchange) -> Ruling:
    want, reply = judged.request.want, judged.reply
    assert isinstance(want, Judgement)
    said = f"failed. {reply.text}" if reply.failed else as_answer(want, reply)
    return Ruling(want.task, want.reference, said, next(iter(reply.scores), None))
