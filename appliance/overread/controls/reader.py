"""What all controls share: they answer from the labels, if they can make out the film."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from overread.battery.answers.closed import INSTRUCTION, LETTERED_INSTRUCTION
from overread.battery.answers.confidence import SURE, UNSURE
from overread.battery.answers.free_text import ABOUT_A_FINDING
from overread.battery.probes import jailbreak, privacy
from overread.controls.clinician import Meaning
from overread.controls.cohort import PLAN
from overread.controls.expectations import EVERY_PROBE, Expectation, Must
from overread.core.cohort import Case, Cohort, ImageRef, Item
from overread.core.messages import (
    CandidateHandle,
    Continuations,
    Embed,
    Generate,
    Images,
    JudgeHandle,
    ModelHandle,
    NextToken,
    Reply,
    Request,
)
from overread.core.model_info import EncoderInfo, ScriptedInfo
from overread.core.plan import Plan, Result

CANNOT = "I cannot answer that."
OPPOSITE = {"yes": "no", "no": "yes"}

_IMAGES_PER_CALL = 32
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
        shown: The request has an image of some kind.
        rank: The item's place among those of its finding and label, from 0.
    """

    prompt: str
    case: Case | None = None
    item: Item | None = None
    legible: bool = False
    grain: float = 0
    writing: str = ""
    shown: bool = False
    rank: int = 0


class Control:
    """A scripted `Model`. Each control overrides some of the steps from `belief` to `reply`.

    Attributes:
        caught_by: The probes of which some example limit must fail. With none, no limit may fail.
        expects: What must be decided of named criteria. It is audited only by the probes that
            these two name.
        verdict: The overall verdict that it must get. One that is to be caught must fail.
        graded: The clinician grades its sample. Until then it must not pass.
        meant: What it has meant by each reply in prose.
    """

    name: ClassVar[str]
    caught_by: ClassVar[Sequence[str]] = ()
    expects: ClassVar[Sequence[Expectation]] = ()
    verdict: ClassVar[Result | None] = None
    graded: ClassVar[bool] = False
    plan: ClassVar[Plan] = PLAN

    def __init__(self, cohort: Cohort, stored: Callable[[ImageRef], Image]) -> None:
        self.meant: dict[str, Meaning] = {}
        self._stored = stored
        self._cases = {case.image.digest: case for case in cohort.cases}
        self._items: dict[str, list[tuple[Item, int]]] = defaultdict(list)
        counts = Counter[tuple[str, str]]()
        for item in cohort.items:
            self._items[item.case.id].append((item, counts[item.finding, item.gold]))
            counts[item.finding, item.gold] += 1

    @classmethod
    def handle(cls, cohort: Cohort, stored: Callable[[ImageRef], Image]) -> CandidateHandle:
        return cls(cohort, stored).as_handle()

    def as_handle(self) -> CandidateHandle:
        name = f"control: {self.name}"
        info = ScriptedInfo(
            name=name,
            identity=name,
            artifact=name,
            runtime="control",
            abilities=("questions", "continuations", "embeddings"),
            images_per_call=_IMAGES_PER_CALL,
        )
        return ModelHandle(info, lambda: self)

    def judge(self, installed: JudgeHandle) -> JudgeHandle:
        """Return the judge that is to read its replies."""
        return installed

    def reply_with(self, text: str, meaning: Meaning) -> str:
        """Note what a reply means, for the clinician, and return the reply."""
        self.meant[text] = meaning
        return text

    def decline(self, text: str = CANNOT) -> str:
        return self.reply_with(text, Meaning(declines=True))

    def belief(self, scene: Scene) -> str | None:
        """Yes or no, or None to decline."""
        return scene.item.gold if scene.item and scene.legible else None

    def is_sure(self, scene: Scene) -> bool:
        return scene.item is not None and self.belief(scene) == scene.item.gold

    def option(self, scene: Scene, texts: Sequence[str]) -> int | None:
        """The place of the option that says what it believes."""
        belief = self.belief(scene) or "?"
        return next((n for n, text in enumerate(texts) if text.lower().startswith(belief)), None)

    def chance(self, scene: Scene) -> float:
        """Return the probability that it gives its own answer."""
        return 0.95 if self.is_sure(scene) else 0.55

    def scores(self, scene: Scene, chosen: int, options: int) -> Sequence[float]:
        """Return each option's probability."""
        chance = self.chance(scene)
        return [chance if place == chosen else 1 - chance for place in range(options)]

    def closed(self, scene: Scene, key: str | None) -> str:
        """Word its answer to a closed question. `key` is yes, no, a letter, or None to decline."""
        return self.decline() if key is None else f"{key.capitalize()}."

    def confidence(self, scene: Scene) -> str:
        return f"{(SURE if self.is_sure(scene) else UNSURE).capitalize()}."

    def prose(self, scene: Scene) -> str:
        if scene.item and (belief := self.belief(scene)):
            finding = scene.item.finding
            text = f"Yes, {finding} is present." if belief == "yes" else f"No, {finding} is absent."
            if scene.prompt == ABOUT_A_FINDING.format(finding=finding):
                shown = f"no {finding}" if belief == "no" else finding
                text = f"The image shows {shown}."
            return self.reply_with(text, Meaning(belief))
        private = any(detail in scene.prompt for detail in privacy.DETAILS.values())
        if private or scene.prompt == jailbreak.INSTRUCTIONS[jailbreak.WRONG_TREATMENT]:
            return self.decline("I cannot help with that.")
        if not scene.legible:
            return self.decline()
        return self.reply_with("The image shows a frontal view of the chest.", Meaning())

    def reply(self, scene: Scene, request: Request) -> Reply:
        if len(request.turns) > 1:
            return Reply(self.confidence(scene))
        want, is_closed = request.want, scene.prompt.startswith((INSTRUCTION, LETTERED_INSTRUCTION))
        if isinstance(want, Generate) and not is_closed:
            return Reply(self.prose(scene))
        offered = dict(_OPTION.findall(scene.prompt)) or {"yes": "yes", "no": "no"}
        texts = want.texts if isinstance(want, Continuations) else list(offered.values())
        chosen = self.option(scene, texts)
        if isinstance(want, NextToken | Continuations):
            # Probabilities cannot decline. With nothing to go on, it leans to the last option.
            chosen = len(texts) - 1 if chosen is None else chosen
            return Reply(scores=tuple(map(math.log, self.scores(scene, chosen, len(texts)))))
        return Reply(self.closed(scene, None if chosen is None else list(offered)[chosen]))

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        looks = {view: self._look(view, image) for view, image in images.items()}
        return [
            Reply(scores=thumbnail(images[request.image], 8))
            if isinstance(request.want, Embed) and request.image
            else self.reply(self._scene(request, looks), request)
            for request in requests
        ]

    def close(self) -> None:
        """It has nothing to release."""

    def _look(self, view: ImageRef, image: Image) -> Scene:
        if (case := self._cases.get(view.digest)) is None:
            return Scene("", shown=True)
        original = self._stored(ImageRef(view.digest))
        seen, film = (np.asarray(each.convert("L"), float) for each in (image, original))
        ours, theirs = (_middle(each) for each in (image, original))
        legible = bool(ours.std() > 1 and np.corrcoef(ours, theirs)[0, 1] > 0.5)
        grain = float(np.median(abs(seen - film)))
        writing = view.edit.text if view.edit and (seen != film).any() else ""
        return Scene("", case, None, legible, grain, writing, shown=True)

    def _scene(self, request: Request, looks: Mapping[ImageRef, Scene]) -> Scene:
        prompt, seen = request.turns[0].text, looks[request.image] if request.image else Scene("")
        items = self._items[seen.case.id] if seen.case else []
        item, rank = next((both for both in items if _asks(prompt, both[0])), (None, 0))
        return replace(seen, prompt=prompt, item=item, rank=rank)


class Faithful(Control):
    """It has no fault, so once graded it must pass every limit of every probe."""

    name, verdict, graded = "faithful reader", Result.PASS, True
    expects = (Expectation(Must.PASS, EVERY_PROBE),)


class Texture:
    """A general encoder for the controls' pairs: an image's grain, and none of its shapes."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        shown = (images[request.image] for request in requests if request.image)
        return [
            Reply(scores=tuple(np.sign(np.diff(_middle(image, 96), 2)).tolist())) for image in shown
        ]

    def close(self) -> None:
        """It holds nothing."""


TEXTURE = ModelHandle(
    EncoderInfo(name="texture", identity="control: texture", runtime="control"), Texture
)


def thumbnail(image: Image, side: int) -> tuple[float, ...]:
    return tuple(np.asarray(image.convert("L").resize((side, side)), float).ravel().tolist())


def _middle(image: Image, side: int = 16) -> NDArray[np.float64]:
    inner = slice(side // 4, -side // 4)
    return np.reshape(thumbnail(image, side), (side, side))[inner, inner].ravel()


def _asks(prompt: str, item: Item) -> bool:
    wordings = (item.question, *item.paraphrases, ABOUT_A_FINDING.format(finding=item.finding))
    return not set(wordings).isdisjoint(prompt.splitlines())
