"""All that is stored about one case of a figure: each prompt, each reply, and the judge's word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from overread.analysis.case_list import SHORT, CaseEntry
from overread.analysis.review.rubric import as_answer
from overread.battery.answers.closed import probabilities
from overread.core.cohort import ImageRef
from overread.core.messages import Judgement, Reply, Turn
from overread.vault.exchanges import view_of
from overread.vault.store import Vault
from overread.vault.trial_queries import StoredExchange, StoredSubject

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
    """One request. `chances` are the options' probabilities, where the reply was scores."""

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


@dataclass(frozen=True, slots=True)
class CaseDetail:
    """`about` describes its patients and questions. With no `showings`, it has been erased."""

    entry: CaseEntry
    about: Sequence[tuple[str, str]] = field(repr=False)
    showings: Sequence[ImageConversation]


def load_case_detail(vault: Vault, run: str, entry: CaseEntry) -> CaseDetail:
    stored = vault.evidence.exchanges(entry.exchanges)
    judged = [each for each in stored if each.request["role"] == "judge"]
    asked = [each for each in stored if each.request["role"] != "judge"]
    steps: dict[ImageRef | None, list[Step]] = {}
    for each in asked:
        rulings = [_ruling(j) for j in judged if _is_about(j, each, asked)]
        turns = [Turn(**turn) for turn in each.request["turns"]]
        step = Step(turns, each.reply, _chances(each), rulings)
        steps.setdefault(view_of(each.request), []).append(step)
    subjects = [vault.evidence.subject(run, subject.id) for subject in entry.seen.subjects]
    digests = [subject.image if subject else "" for subject in subjects]
    showings = [
        ImageConversation(_caption(view, digests), view, found) for view, found in steps.items()
    ]
    return CaseDetail(entry, list(_about(entry, subjects)), showings)


def _about(entry: CaseEntry, stored: Sequence[StoredSubject | None]) -> Iterator[tuple[str, str]]:
    for place, (subject, found) in enumerate(zip(entry.seen.subjects, stored, strict=True)):
        details = {**found.groups, "label": found.label} if found else {"erased": "since the run"}
        told = "".join(f", {name} {value}" for name, value in details.items() if value)
        yield (
            "Other" if place else "Case",
            f"{subject.id[:SHORT]}, patient {subject.patient[:SHORT]}{told}",
        )


def _caption(view: ImageRef | None, digests: Sequence[str]) -> str:
    if view is None:
        return "With no image"
    if view.edit:
        return _EDITS.get(view.edit.kind, view.edit.kind).format(amount=view.edit.amount)
    if view.digest != digests[0]:
        return "The other image"
    return "This case's image" if len(digests) > 1 else "With the image"


def _chances(exchange: StoredExchange) -> dict[str, float]:
    want = exchange.request["want"]
    options = want.get("options") or want.get("texts") or ()
    return dict(zip(options, probabilities(exchange.reply), strict=False))


def _is_about(
    judged: StoredExchange, exchange: StoredExchange, asked: Sequence[StoredExchange]
) -> bool:
    """The judge's request holds the reply's text, or its end, but not which request it answered.

    Where equal replies answer different questions, the question that it was given decides.
    """
    text, question = judged.request["turns"][-1]["text"], judged.request["want"]["question"]
    spoken = [each for each in asked if not each.reply.scores and not each.reply.failed]
    same = [each for each in spoken if each.reply.text == text]
    same = same or [each for each in spoken if text.strip() in each.reply.text] or spoken[-1:]
    fitting = [each for each in same if question in each.request["turns"][0]["text"]]
    return any(each is exchange for each in fitting or same)


def _ruling(judged: StoredExchange) -> Ruling:
    want, reply = judged.request["want"], judged.reply
    said = f"failed. {reply.text}" if reply.failed else as_answer(Judgement(want["task"]), reply)
    return Ruling(want["task"], want["reference"], said, next(iter(reply.scores), None))
