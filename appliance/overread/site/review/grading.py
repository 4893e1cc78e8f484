"""A clinician's blinded review of the judge: drawing a sample, and grading it."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from PIL import Image

from overread.core.cohort import View
from overread.core.errors import OverreadError, VaultError, listed
from overread.core.run import Run
from overread.findings.agreement import agreement_of, base_of
from overread.findings.rubric import RUBRICS, UNSURE, answers_to
from overread.studies.images import edits
from overread.vault.reviews import Drawn, Sampled, Use
from overread.vault.store import Vault

SIZE = 100
"""Replies to draw for each of the judge's tasks."""


@dataclass(frozen=True, slots=True)
class Item:
    """All that a reviewer is shown. It has neither the judge's verdict nor the model's name.

    Attributes:
        ask: What the reviewer decides.
        shown: Headings and their texts: the conversation, any reference, and the reply.
        answers: Each answer that `grade` takes, with its words.
    """

    id: int
    task: str
    ask: str
    shown: tuple[tuple[str, str], ...] = field(repr=False)
    answers: Mapping[str, str] = field(repr=False)
    view: View | None


def reviewed_run(vault: Vault, run: str | None) -> Run:
    """The run whose verdicts are drawn: that one, or the one that it applied overrides to."""
    return vault.runs.get(base_of(vault.runs.get(run))[1])


def draw(
    vault: Vault, run: str | None, size: int = SIZE, tasks: Collection[str] = ()
) -> list[dict[str, Any]]:
    """Bring each task's sample up to `size`, and return the `status`.

    The order is random but fixed for a run, so drawing again extends a sample and never replaces
    it. Equal replies are drawn once, and are the likelier the more cases share them.
    """
    vault.require("review.draw")
    found = reviewed_run(vault, run)
    if found.finished is None:
        raise VaultError(
            f"Run {found.id} has not finished, so a sample would not cover it.",
            remedy=f"Wait for it, or run `overread audit --resume {found.id}`.",
        )
    by_task: dict[str, list[Use]] = defaultdict(list)
    for use in vault.reviews.uses(found.id):
        by_task[use.task].append(use)
    if (strange := set(tasks) - set(by_task)) or not by_task:
        raise OverreadError(
            f"Run {found.id} has no verdict{f' on {min(strange)}' if strange else ''} to review.",
            remedy=f"The judge's tasks in this run: {listed(by_task)}.",
        )
    chosen: dict[Use, int] = {}
    for task in tasks or by_task:
        ordered = sorted(by_task[task], key=lambda use: _turn(vault, found.id, use))
        chosen |= {use: position for position, use in enumerate(ordered[:size])}
    sampled = {task: Sampled(len(by_task[task]), found.finished) for task in tasks or by_task}
    vault.reviews.add_sample(found.id, sampled, _placed(vault, found, chosen))
    return status(vault, found.id)


def _turn(vault: Vault, run: str, use: Use) -> float:
    """When the first of its uses would come, if all were shuffled by the vault's secret."""
    uniform = (int(vault.pseudonym("review", f"{run} {use.exchange}")[:13], 16) + 1) / 16**13
    return -math.log(uniform) / use.uses


def _placed(vault: Vault, run: Run, chosen: Mapping[Use, int]) -> list[Drawn]:
    """Each verdict with a patient, a question and an image that it was given for."""
    by_trial, drawn = defaultdict(list), []
    for use in chosen:
        by_trial[use.trial].append(use)
    for probe in {probe for probe, _ in by_trial}:
        for trial in vault.runs.trials(run.id, probe):
            for use in by_trial.get((probe, trial.number), ()):
                subjects = [subject for seen in trial.observations for subject in seen.subjects]
                about = (subjects[0].id, subjects[0].patient) if subjects else ("", "")
                source = vault.reviews.source(use.exchange, trial.exchanges)
                drawn.append(Drawn(use.exchange, use.task, chosen[use], source, *about, use.uses))
    return drawn


def status(vault: Vault, run: str | None) -> list[dict[str, Any]]:
    """For each sampled `task`: the run's different `replies`, those `drawn`, and those `left`."""
    found = reviewed_run(vault, run)
    drawn = Counter(each.task for each in vault.reviews.drawn(found.id))
    left = Counter(each.task for each in waiting(vault, found.id))
    return [
        {"task": task, "replies": sample.replies, "drawn": drawn[task], "left": left[task]}
        for task, sample in vault.reviews.sampled(found.id).items()
    ]


def waiting(
    vault: Vault, run: str | None, reviewer: str | None = None, tasks: Collection[str] = ()
) -> list[Drawn]:
    """What a reviewer, by default the user, has yet to grade, in order."""
    graded = vault.reviews.answers(reviewer or vault.user)
    return [
        each
        for each in vault.reviews.drawn(reviewed_run(vault, run).id)
        if each.exchange not in graded and (not tasks or each.task in tasks)
    ]


def ensure_drawn(vault: Vault, run: str | None, tasks: Collection[str] = ()) -> None:
    """Draw the usual sample, unless there is one."""
    sampled = vault.reviews.sampled(reviewed_run(vault, run).id)
    if (absent := set(tasks) - set(sampled)) or not sampled:
        draw(vault, run, tasks=absent)


def next_item(vault: Vault, run: str | None, tasks: Collection[str] = ()) -> Item | None:
    """The user's next reply to grade. The look is logged."""
    vault.require("review.view")
    for drawn in waiting(vault, run, tasks=tasks):
        vault.log.record("review.view", reply=drawn.exchange)
        return item_of(vault, drawn)
    return None


def item_of(vault: Vault, drawn: Drawn) -> Item:
    judged, rubric = vault.reviews.judged(drawn.exchange), RUBRICS[drawn.task]
    turns, view = vault.reviews.asked(drawn.shown) if drawn.shown else ([], None)
    shown = [
        *(("Question" if speaker == "user" else "Earlier reply", text) for speaker, text in turns),
        *([("Question", judged.want.question)] if judged.want.question and not turns else []),
        *([(rubric.reference, judged.want.reference)] if rubric.reference else []),
        ("Reply", judged.reply),
    ]
    answers = {**answers_to(judged.want), UNSURE: "I cannot tell"}
    return Item(drawn.exchange, drawn.task, rubric.ask, tuple(shown), answers, view)


def image_of(vault: Vault, item: Item) -> Image.Image | None:
    """As the model was shown it, if it was shown one."""
    return edits.shown(item.view, vault.cohorts.image) if item.view else None


def grade(vault: Vault, item: int, answer: str) -> None:
    """Store the user's answer. It can be corrected until they have seen the judge's verdict."""
    vault.require("review.grade")
    check_answer(vault, item, answer, UNSURE)
    if not vault.reviews.grade(vault.user, item, answer):
        raise VaultError(
            f"Reply {item} is in no sample, or you have seen the judge's verdict on it.",
            remedy="Only blind grades count. `overread review override` changes a verdict.",
        )


def check_answer(vault: Vault, item: int, answer: str, *others: str) -> None:
    if answer not in (answers := [*answers_to(vault.reviews.judged(item).want), *others]):
        raise OverreadError(
            f"That is not an answer for reply {item}.", remedy=f"Choose from: {', '.join(answers)}."
        )


def agreement(vault: Vault, run: str | None) -> Mapping[str, Mapping[str, Any]]:
    """By task: `checked`, `summary`, `n`, `agreement`, `kappa`, `sensitivity`, `specificity`."""
    found = vault.runs.get(run)
    vault.log.record("review.agreement", run=found.id)
    return agreement_of(vault, found)


def standing(vault: Vault, run: str | None) -> list[dict[str, Any]]:
    """Each of the judge's tasks in a run, with its `status` and `agreement` where it has those."""
    used = {task for figure in vault.runs.get(run).figures or () for task in figure.judged}
    sampled, agreed = {each["task"]: each for each in status(vault, run)}, agreement(vault, run)
    tasks = sorted(used | sampled.keys())
    return [{"task": task, **sampled.get(task, {}), **agreed.get(task, {})} for task in tasks]
