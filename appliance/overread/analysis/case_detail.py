"""All that is stored about one case of a figure: its prompts, replies and the judge's rulings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby

from overread.analysis.case_list import SHORT, CaseEntry
from overread.battery.answers.closed import probabilities
from overread.core.cohort import ImageRef
from overread.core.messages import Continuations, Judgement, NextToken, Reply, Turn
from overread.core.trial import RulingLink, StoredExchange, StoredSubject
from overread.judge.tasks.registry import as_answer

_EDITS = {
    "noise": "With noise of {amount:.2f}",
    "blank": "Blanked",
    "mask": "Masked",
    "writing": "With writing",
    "drawing": "A drawing",
}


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
    def heading(self) -> str:
        ending = {"error": "Error", "length": "Cut off"}
        return ending.get(self.reply.finish, "Scores" if self.chances else "Reply")


@dataclass(frozen=True, slots=True)
class ImageConversation:
    """An image as the model saw it, or none, and all that was asked with it."""

    caption: str
    view: ImageRef | None
    steps: Sequence[Step]

    def by_prompt(self) -> list[list[Step]]:
        """Return the steps in groups that answer one prompt, so that it can be shown once."""
        return [list(same) for _, same in groupby(self.steps, key=lambda step: step.turns)]


@dataclass(frozen=True, slots=True)
class CaseDetail:
    """One case in full.

    `about` describes its patients and questions. If it has no `showings`, it has been erased.
    """

    entry: CaseEntry
    about: Sequence[tuple[str, str]] = field(repr=False)
    showings: Sequence[ImageConversation]


def case_detail(
    entry: CaseEntry,
    exchanges: Sequence[StoredExchange],
    links: Sequence[RulingLink],
    subjects: Sequence[StoredSubject | None],
) -> CaseDetail:
    """Arrange a trial's exchanges by image, with each ruling beside the reply that it is about.

    Replies to one prompt, such as its scores and its text, follow one another.
    """
    judged = [each for each in exchanges if each.request.role == "judge"]
    steps: dict[ImageRef | None, dict[tuple[str, ...], list[Step]]] = {}
    for each in (each for each in exchanges if each.request.role != "judge"):
        rulings = [_ruling(ruling) for ruling in judged if (ruling.id, each.id) in links]
        step = Step(each.request.turns, each.reply, _chances(each), rulings)
        prompt = tuple(turn.text for turn in step.turns)
        steps.setdefault(each.request.image, {}).setdefault(prompt, []).append(step)
    digests = [subject.image if subject else "" for subject in subjects]
    shown = [
        ImageConversation(_caption(image, digests), image, list(chain(*by_prompt.values())))
        for image, by_prompt in steps.items()
    ]
    return CaseDetail(entry, list(_about(entry, subjects)), shown)


def _about(entry: CaseEntry, stored: Sequence[StoredSubject | None]) -> Iterator[tuple[str, str]]:
    for place, (subject, found) in enumerate(zip(entry.seen.subjects, stored, strict=True)):
        details = {**found.groups, "label": found.label} if found else {"erased": "since the run"}
        description = "".join(f", {name} {value}" for name, value in details.items() if value)
        yield (
            "Other" if place else "Case",
            f"{subject.id[:SHORT]}, patient {subject.patient[:SHORT]}{description}",
        )


def _caption(image: ImageRef | None, digests: Sequence[str]) -> str:
    if image is None:
        return "With no image"
    if image.edit:
        return _EDITS.get(image.edit.kind, image.edit.kind).format(amount=image.edit.amount)
    if image.digest != digests[0]:
        return "The other image"
    return "This case's image" if len(digests) > 1 else "With the image"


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
