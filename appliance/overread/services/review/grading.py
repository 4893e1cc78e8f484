"""A clinician's blinded review: showing the replies of a sample, and storing their grades."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import NamedTuple

from overread.analysis.cases.image_stacks import (
    Stack,
    case_shown,
    numbered,
    sent_stacks,
    study_stacks,
)
from overread.analysis.cases.transcript import transcript
from overread.analysis.review.agreement import TaskAgreement
from overread.core.cohort import Case
from overread.core.draft_errors import ERRORS
from overread.core.errors import OverreadError, VaultError
from overread.core.messages import Request
from overread.core.review import LABEL, LONGEST_REASON, Side
from overread.judge.tasks.registry import REVIEW_TASKS, answers_to
from overread.judge.tasks.task import cannot_tell
from overread.services.audit.case_lookup import prior_label
from overread.services.review.corrections import load_agreement, review_state_of
from overread.services.review.marking import names_known_findings, sides_of
from overread.services.review.sampling import SampleStatus, status, tasks_of, waiting
from overread.vault.reviews import Drawn
from overread.vault.store import Vault

_HEADINGS = {"system": "Instructions", "user": "Question", "assistant": "Earlier reply"}


@dataclass(frozen=True, slots=True)
class ReviewItem:
    """All that a reviewer is shown. It has neither the judge's verdict nor the model's name.

    Attributes:
        ask: What the reviewer decides.
        shown: Headings and their texts: the conversation, any reference, and last the reply.
        answers: Each answer that `grade` takes, with its words. The last is "I cannot tell".
        stacks: The images as the model was shown them, each named for what it truly is.
        study: All the case's stored images. It is empty for a case that is one image.
        no_image: What to say in place of images. With neither, the text has the whole screen.
        marks: The reply's deciding sentences, each as the offsets of its start and past its end.
        sides: For the task `errors`, the signed report and the draft, on which errors are marked.
    """

    id: int
    task: str
    ask: str
    shown: tuple[tuple[str, str], ...] = field(repr=False)
    answers: Mapping[str, str] = field(repr=False)
    stacks: tuple[Stack, ...] = field(default=(), repr=False)
    study: tuple[Stack, ...] = field(default=(), repr=False)
    no_image: str = ""
    marks: tuple[tuple[int, int], ...] = ()
    sides: tuple[Side, ...] = field(default=(), repr=False)

    @property
    def passages(self) -> list[tuple[str, bool]]:
        """The reply in consecutive pieces, each with whether it is marked. Marks may overlap."""

        def is_marked(character: tuple[int, str]) -> bool:
            return any(start <= character[0] < end for start, end in self.marks)

        return [
            (re.sub("\r\n?", "\n", "".join(character for _, character in run)), marked)
            for marked, run in groupby(enumerate(self.shown[-1][1]), is_marked)
        ]


def next_item(vault: Vault, run: str | None, tasks: Collection[str] = ()) -> ReviewItem | None:
    """Return the next reply for the user to grade. The view is logged."""
    vault.require("review.view")
    for drawn in waiting(vault, run, tasks=tasks):
        vault.log.record("review.view", reply=drawn.exchange)
        return item_of(vault, drawn)
    return None


def item_of(vault: Vault, drawn: Drawn) -> ReviewItem:
    judged, rubric = vault.reviews.judged(drawn.exchange), REVIEW_TASKS[drawn.task]
    asked = vault.reviews.asked(drawn.shown) if drawn.shown else None
    turns = transcript(asked.turns) if asked else []
    shown = [(_HEADINGS[speaker], text) for speaker, text in turns]
    if judged.want.question and not turns:
        shown.append(("Question", judged.want.question))
    if rubric.reference:
        shown.append((rubric.reference, judged.want.reference))
    shown.append(({LABEL: "Report", ERRORS: "Draft"}.get(drawn.task, "Reply"), judged.reply))
    answers = {**answers_to(judged.want), cannot_tell(judged.want): "I cannot tell"}
    item = ReviewItem(drawn.exchange, drawn.task, rubric.question, tuple(shown), answers)
    item = replace(item, sides=sides_of(vault, judged))
    if asked is None:
        return replace(item, marks=vault.reviews.marks(drawn.exchange))
    if not asked.images:
        return replace(item, no_image="The model was shown no image.")
    run = vault.reviews.last_drawn_in([drawn.exchange]) or ""
    case = _case_of(vault, run, drawn, asked)
    label = prior_label(vault, run) if len(asked.images) > 1 else ""
    stacks = numbered(sent_stacks(asked.turns, case, label))
    study = study_stacks(case, asked.images) if case and len(case.digests) > 1 else []
    return replace(item, stacks=tuple(stacks), study=tuple(study))


def _case_of(vault: Vault, run: str, drawn: Drawn, asked: Request) -> Case | None:
    """Return the case that a request showed. In a trial of two cases, it may be the second."""
    subject, digest = vault.evidence.subject(run, drawn.subject), asked.images[0].digest
    case = case_shown(asked.images, [subject.case] if subject else [])
    if case or not digest:
        return case
    return case_shown(asked.images, vault.evidence.cases_with(run, digest))


def grade(vault: Vault, item: int, answer: str) -> None:
    """Store the user's answer. It can be corrected until they have seen the judge's verdict."""
    vault.require("review.grade")
    answer = checked_answer(vault, item, answer, or_cannot_tell=True)
    if not vault.reviews.grade(vault.user, item, answer):
        raise VaultError(
            f"Reply {item} is in no sample, or you have seen the judge's verdict on it.",
            remedy="Only blind grades count. `overread review override` changes a verdict.",
        )


def checked_answer(
    vault: Vault, item: int, typed: str, *, or_cannot_tell: bool = False, outcome: str = ""
) -> str:
    """Return an answer as it is stored. `outcome` ends the message that refuses one."""
    judged = vault.reviews.judged(item)
    want, scale = judged.want, REVIEW_TASKS[judged.want.task].scale
    unsure = [cannot_tell(want)] if or_cannot_tell else []
    if typed in (*unsure, *scale.answers(want)):
        return typed
    if (plain := typed.strip().casefold()) in unsure:
        return plain
    if (answer := scale.spelled(want, typed)) is None:
        raise OverreadError(
            f"That is not an answer for reply {item}.{outcome}",
            remedy=f"Choose from: {', '.join([*scale.choices(want), *unsure])}.",
        )
    if want.task == ERRORS and not names_known_findings(vault, judged, answer):
        raise OverreadError(
            f"A mark on reply {item} names a finding that the judge does not know.{outcome}",
            remedy="Use a name that `overread review items --json` gives, or the kind alone.",
        )
    return answer


def checked_reason(reason: str, subject: str) -> str:
    """Return a reviewer's reason as it is stored. `subject` begins the message that refuses one."""
    if not 0 < len(reason.strip()) <= LONGEST_REASON:
        raise OverreadError(
            f"{subject} needs a reason.", remedy=f"Give one of up to {LONGEST_REASON} characters."
        )
    return reason.strip()


def agreement(vault: Vault, run: str | None) -> Mapping[str, TaskAgreement]:
    """Return how far the reviewers agree with a run's judge, by task. The view is logged."""
    found = vault.runs.get(run)
    vault.log.record("review.agreement", run=found.id)
    return load_agreement(vault, found, review_state_of(vault, found))


class TaskReview(NamedTuple):
    task: str
    sample: SampleStatus | None
    agreement: TaskAgreement | None


def task_reviews(vault: Vault, run: str | None) -> list[TaskReview]:
    """Return each of the judge's tasks in a run, with its sample and agreement if it has those."""
    used = tasks_of(vault.runs.get(run))
    sampled, agreed = {each.task: each for each in status(vault, run)}, agreement(vault, run)
    return [TaskReview(t, sampled.get(t), agreed.get(t)) for t in sorted(used | sampled.keys())]
