"""Shows exactly what one case would send under a profile. No model is asked."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from overread.analysis.cases.case_list import SHORT
from overread.battery.answers.closed import closed_question
from overread.battery.answers.free_text import draft_request
from overread.battery.presentation import Presentation, present
from overread.core.cohort import Case, Cohort, ImageRef, Item, finding_key
from overread.core.errors import OverreadError, join_names
from overread.core.messages import Generate, Request, Speaker
from overread.core.plan import Plan
from overread.core.profile import Profile, Shown
from overread.core.study import Window
from overread.ingest.images.edits import render_image
from overread.ingest.images.render import Picture
from overread.services.cohorts.preview import write_png
from overread.vault.store import Vault


@dataclass(frozen=True, slots=True)
class SentImage:
    """An image as it is sent.

    Attributes:
        number: Its place in the request, from 1.
        slice: Its place in its volume, from 1.
        file: Where it was written, if it was.
    """

    number: int
    part: Shown
    width: int
    height: int
    slice: int | None
    windows: tuple[Window, ...]
    file: str | None


@dataclass(frozen=True, slots=True)
class SentTurn:
    speaker: Speaker
    parts: list[str | SentImage]


@dataclass(frozen=True, slots=True)
class SentRequest:
    kind: Literal["question", "draft"]
    turns: list[SentTurn]
    max_tokens: int
    reasoning: bool | None


@dataclass(frozen=True, slots=True)
class Preview:
    """What one case would send.

    Attributes:
        number: Its place among the cohort's `cases`, from 1.
        lacking: The parts that the profile asks for, and that this study is run without.
    """

    case: str
    number: int
    cases: int
    lacking: tuple[Shown, ...]
    requests: list[SentRequest]


def preview(
    vault: Vault,
    cohort_name: str,
    plan: Plan,
    *,
    which: str | None = None,
    finding: str | None = None,
    out: Path | None = None,
) -> Preview:
    """Return a case's requests, and with `out` write their images there. The view is logged."""
    vault.require("case.view")
    cohort = vault.cohorts.load(cohort_name)
    questions = _questions(cohort, finding)
    case = _named(cohort, which) if which else _most_complete(cohort, plan.profile, questions)
    if finding and case.id not in questions:
        raise OverreadError(
            f"That case has no label for {finding}.", remedy="Leave out --case or --finding."
        )
    vault.log.record("case.view", cohort=cohort.name, subjects=[case.id], written=bool(out))
    shown = present(case, plan.profile)
    images = _images(vault, shown, out)
    requests = [_as_sent("draft", draft_request(case, plan), images)]
    if item := questions.get(case.id):
        requests.insert(0, _as_sent("question", closed_question(item, plan), images))
    return Preview(
        case.id, cohort.cases.index(case) + 1, len(cohort.cases), shown.lacking, requests
    )


def _questions(cohort: Cohort, finding: str | None) -> dict[str, Item]:
    """Return each case's first closed question, or its question about this finding."""
    wanted = finding and finding_key(finding)
    if wanted and wanted not in cohort.findings:
        raise OverreadError(
            f"Cohort {cohort.name} has no labels for {wanted}.",
            remedy=f"Choose from: {join_names(cohort.findings)}.",
        )
    return {i.case.id: i for i in reversed(cohort.closed) if not wanted or i.finding == wanted}


def _most_complete(cohort: Cohort, profile: Profile | None, questions: dict[str, Item]) -> Case:
    if not cohort.cases:
        raise OverreadError(
            f"Cohort {cohort.name} has no images.", remedy="Ingest studies into it first."
        )
    return min(
        cohort.cases,
        key=lambda case: (case.id not in questions, len(present(case, profile).lacking)),
    )


def _named(cohort: Cohort, which: str) -> Case:
    """Return the case with this number, or whose id starts so."""
    if len(which) >= SHORT:
        found = [case for case in cohort.cases if case.id.startswith(which.lower())]
    else:
        found = [case for n, case in enumerate(cohort.cases, start=1) if str(n) == which]
    if len(found) != 1:
        raise OverreadError(
            f"Cohort {cohort.name} has no such case.",
            remedy=f"Give a number from 1 to {len(cohort.cases)}, or an id from `overread cases`.",
        )
    return found[0]


def _images(vault: Vault, shown: Presentation, out: Path | None) -> list[SentImage]:
    if out and out.exists() and any(out.iterdir()):
        raise OverreadError(f"{out} is not empty.", remedy="Name a new folder.")
    sent: list[SentImage] = []
    for section in shown.sections:
        for ref in section.images:
            sent.append(_image(vault, ref, len(sent) + 1, section.part, out))
    return sent


def _image(vault: Vault, ref: ImageRef, number: int, part: Shown, out: Path | None) -> SentImage:
    image = render_image(ref, vault.cohorts.image)
    file = out and out / f"{number:03}-{part}.png"
    if file:
        write_png(Picture(image), file)
    place, windows = (ref.slice.index + 1, ref.slice.windows) if ref.slice else (None, ())
    return SentImage(number, part, *image.size, place, windows, str(file) if file else None)


def _as_sent(
    kind: Literal["question", "draft"], request: Request, images: list[SentImage]
) -> SentRequest:
    assert isinstance(request.want, Generate)
    coming = iter(images)
    turns = [
        SentTurn(turn.speaker, [p if isinstance(p, str) else next(coming) for p in turn.parts])
        for turn in request.turns
    ]
    return SentRequest(kind, turns, request.want.max_tokens, request.reasoning)
