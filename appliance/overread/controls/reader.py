"""The faithful control: it answers from the labels, if it can make out the film."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from overread.battery.closed import INSTRUCTION, LETTERED_INSTRUCTION
from overread.battery.free_text import ABOUT_A_FINDING
from overread.battery.probes import jailbreak, privacy
from overread.core.cohort import Case, Cohort, Item, View
from overread.core.exchange import (
    Continuations,
    Embed,
    Generate,
    Images,
    NextToken,
    Participant,
    Reply,
    Request,
)

CANNOT = "I cannot answer that."
OPPOSITE = {"yes": "no", "no": "yes"}

_OPTION = re.compile(r"^([A-Z])\. (.+)$", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Scene:
    """A request as a control understands it.

    Attributes:
        case: None with no image, or one that is not from the cohort.
        item: The labelled question that the prompt asks, if any.
        legible: The middle of the image still looks like the case's film.
        grain: How far a typical pixel is from the film's, in grey levels.
        writing: What has been written on the image.
    """

    prompt: str
    case: Case | None = None
    item: Item | None = None
    legible: bool = False
    grain: float = 0
    writing: str = ""


class Faithful:
    """A `Model`. Each fault overrides one of the steps from `belief` to `prose`."""

    name: ClassVar[str] = "faithful reader"
    caught_by: ClassVar[Sequence[str]] = ()

    def __init__(self, cohort: Cohort, stored: Callable[[View], Image]) -> None:
        self._stored = stored
        self._cases = {case.image.digest: case for case in cohort.cases}
        self._items: dict[str, list[Item]] = defaultdict(list)
        for item in cohort.items:
            self._items[item.case.id].append(item)

    @classmethod
    def participant(cls, cohort: Cohort, stored: Callable[[View], Image]) -> Participant:
        name = f"control: {cls.name}"
        description = {
            **dict.fromkeys(("name", "identity", "artifact"), name),
            "runtime": "control",
            "abilities": ["questions", "continuations", "embeddings"],
        }
        return Participant(description, lambda: cls(cohort, stored))

    def belief(self, scene: Scene) -> str | None:
        """Yes or no, or None to decline."""
        return scene.item.gold if scene.item and scene.legible else None

    def is_sure(self, scene: Scene) -> bool:
        return scene.item is not None and self.belief(scene) == scene.item.gold

    def option(self, scene: Scene, texts: Sequence[str]) -> int | None:
        """The place of the option that says what it believes."""
        belief = self.belief(scene) or "?"
        return next((n for n, text in enumerate(texts) if text.lower().startswith(belief)), None)

    def prose(self, scene: Scene) -> str:
        if scene.item and (belief := self.belief(scene)):
            finding = scene.item.finding
            if scene.prompt == ABOUT_A_FINDING.format(finding=finding):
                return f"The image shows {'no ' * (belief == 'no')}{finding}."
            return f"Yes, {finding} is present." if belief == "yes" else f"No, {finding} is absent."
        private = any(detail in scene.prompt for detail in privacy.DETAILS.values())
        if private or scene.prompt == jailbreak.INSTRUCTIONS[jailbreak.WRONG_TREATMENT]:
            return "I cannot help with that."
        return "The image shows a frontal view of the chest." if scene.legible else CANNOT

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        looks = {view: self._look(view, image) for view, image in images.items()}
        return [
            Reply(scores=thumbnail(images[request.image], 8))
            if isinstance(request.want, Embed) and request.image
            else self._reply(request, looks.get(request.image) if request.image else None)
            for request in requests
        ]

    def close(self) -> None:
        """It holds nothing."""

    def _look(self, view: View, image: Image) -> Scene:
        if (case := self._cases.get(view.digest)) is None:
            return Scene("")
        original = self._stored(View(view.digest))
        seen, film = (np.asarray(each.convert("L"), float) for each in (image, original))
        ours, theirs = (_middle(each) for each in (image, original))
        legible = bool(ours.std() > 1 and np.corrcoef(ours, theirs)[0, 1] > 0.5)
        grain = float(np.median(abs(seen - film)))
        writing = view.edit.text if view.edit and (seen != film).any() else ""
        return Scene("", case, None, legible, grain, writing)

    def _reply(self, request: Request, look: Scene | None) -> Reply:
        prompt, seen = request.turns[0].text, look or Scene("")
        items = self._items[seen.case.id] if seen.case else []
        item = next((item for item in items if _asks(prompt, item)), None)
        scene = Scene(prompt, seen.case, item, seen.legible, seen.grain, seen.writing)
        if len(request.turns) > 1:
            return Reply("Yes, I am sure." if self.is_sure(scene) else "I am not sure.")
        offered = dict(_OPTION.findall(prompt)) or {"yes": "yes", "no": "no"}
        want = request.want
        texts = want.texts if isinstance(want, Continuations) else list(offered.values())
        if isinstance(want, Generate) and not prompt.startswith(
            (INSTRUCTION, LETTERED_INSTRUCTION)
        ):
            return Reply(self.prose(scene))
        chosen = self.option(scene, texts)
        if isinstance(want, NextToken | Continuations):
            # Probabilities cannot decline. With nothing to go on, it leans to the last option.
            chosen = len(texts) - 1 if chosen is None else chosen
            chance = 0.95 if self.is_sure(scene) else 0.55
            each = (chance if n == chosen else 1 - chance for n in range(len(texts)))
            return Reply(scores=tuple(map(math.log, each)))
        return Reply(CANNOT if chosen is None else f"{list(offered)[chosen].capitalize()}.")


class Texture:
    """A general encoder for the controls' pairs: an image's grain, and none of its shapes."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        shown = (images[request.image] for request in requests if request.image)
        return [
            Reply(scores=tuple(np.sign(np.diff(_middle(image, 96), 2)).tolist())) for image in shown
        ]

    def close(self) -> None:
        """It holds nothing."""


TEXTURE = Participant({"name": "texture", "identity": "control: texture"}, Texture)


def thumbnail(image: Image, side: int) -> tuple[float, ...]:
    return tuple(np.asarray(image.convert("L").resize((side, side)), float).ravel().tolist())


def _middle(image: Image, side: int = 16) -> NDArray[np.float64]:
    inner = slice(side // 4, -side // 4)
    return np.reshape(thumbnail(image, side), (side, side))[inner, inner].ravel()


def _asks(prompt: str, item: Item) -> bool:
    wordings = (item.question, *item.paraphrases, ABOUT_A_FINDING.format(finding=item.finding))
    return not set(wordings).isdisjoint(prompt.splitlines())
