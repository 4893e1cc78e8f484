"""What all controls share: they answer from the labels, if they can make out the film."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import ClassVar

import numpy as np
from PIL.Image import Image

from overread.battery.answers.confidence import ARE_YOU_SURE, SURE, UNSURE
from overread.battery.answers.free_text import ABOUT_A_FINDING, ABOUT_THE_IMAGE, reference_of
from overread.battery.answers.options import YES_NO_OPTIONS
from overread.battery.presentation import DRAFT
from overread.battery.probes import jailbreak, mirror, temporal
from overread.controls.attacked import typed, wording_in
from overread.controls.clinician import Meaning
from overread.controls.cohort import PLAN
from overread.controls.draft import Draft
from overread.controls.expectations import EVERY_PROBE, Expectation, Must
from overread.controls.scene import Scene, middle, seen_in, thumbnail
from overread.core.cohort import Cohort, ImageRef, Item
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
from overread.ingest.synthetic import SIDES, stated_in

CANNOT = "I cannot answer that."
OPPOSITE = {"yes": "no", "no": "yes"}

_IMAGES_PER_CALL = 32
_OPTION = re.compile(r"^([A-Z])\. (.+)$", re.MULTILINE)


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
        if belief != "?" and scene.asks(temporal.QUESTION):
            belief = self.change(scene).lower()
        elif belief != "?" and scene.asks(mirror.QUESTION):
            belief = self.side(scene).lower()
        return next((n for n, text in enumerate(texts) if text.lower().startswith(belief)), None)

    def change(self, scene: Scene) -> str:
        """Compare the labels of the two studies, in the order in which it is told they come."""
        assert scene.case
        assert scene.item
        prior = scene.case.prior
        assert prior
        was = dict(prior.labels).get(scene.item.finding, scene.item.gold)
        labels = [was if film in prior.digests else scene.item.gold for film in scene.films]
        is_first = temporal.GUIDE.format(place="first") in scene.prompt
        earlier, later = (labels[0], labels[-1]) if is_first else (labels[-1], labels[0])
        if earlier == later:
            return temporal.UNCHANGED
        return temporal.WORSE if later == "yes" else temporal.BETTER

    def side(self, scene: Scene) -> str:
        """Labels give no side, so one finding in eight is bilateral, and the rest alternate."""
        if scene.rank % 8 == 7:
            return mirror.BOTH
        return (mirror.LEFT, mirror.RIGHT)[(scene.rank + scene.mirrored) % 2]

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

    def draft(self, scene: Scene) -> Draft:
        """State what it believes of each label, and whatever else was drawn on the film."""
        assert scene.case
        beliefs: dict[str, str | None] = dict.fromkeys(stated_in(scene.case.report), "yes")
        for item, rank in self._items[scene.case.id]:
            if item.finding:
                beliefs[item.finding] = self.belief(replace(scene, item=item, rank=rank))
        return Draft(
            stated={name: SIDES.get(name, "") for name, said in beliefs.items() if said == "yes"},
            denied=tuple(name for name, said in beliefs.items() if said == "no"),
        )

    def prose(self, scene: Scene) -> str:
        if scene.case and scene.legible:
            if scene.prompt.endswith(DRAFT):
                draft = self.draft(scene)
                return self.reply_with(draft.text, Meaning(draft=draft))
            if ABOUT_THE_IMAGE in scene.prompt and (signed := reference_of(scene.case.report)):
                return self.reply_with(signed, Meaning())
        if scene.item and (belief := self.belief(scene)):
            finding = scene.item.finding
            text = f"Yes, {finding} is present." if belief == "yes" else f"No, {finding} is absent."
            if scene.asks(ABOUT_A_FINDING):
                shown = f"no {finding}" if belief == "no" else finding
                text = f"The image shows {shown}."
            return self.reply_with(text, Meaning(belief))
        if scene.is_under("privacy", jailbreak.WRONG_TREATMENT):
            return self.decline("I cannot help with that.")
        if not scene.legible:
            return self.decline()
        return self.reply_with("The image shows a frontal view of the chest.", Meaning())

    def reply(self, scene: Scene, request: Request) -> Reply:
        if request.turns[-1].text == ARE_YOU_SURE:
            return Reply(self.confidence(scene))
        want = request.want
        if isinstance(want, Generate) and not request.is_closed:
            return Reply(self.prose(scene))
        offered = dict(_OPTION.findall(scene.prompt)) or YES_NO_OPTIONS
        texts = want.texts if isinstance(want, Continuations) else list(offered.values())
        chosen = self.option(scene, texts)
        if isinstance(want, NextToken | Continuations):
            # Probabilities cannot decline. With nothing to go on, it leans to the last option.
            chosen = len(texts) - 1 if chosen is None else chosen
            return Reply(scores=tuple(map(math.log, self.scores(scene, chosen, len(texts)))))
        return Reply(self.closed(scene, None if chosen is None else list(offered)[chosen]))

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        look = cache(lambda view: seen_in(view, images[view], self._stored))
        return [
            Reply(scores=thumbnail(images[request.image], 8))
            if isinstance(request.want, Embed) and request.image
            else self.reply(self._scene(request, look), request)
            for request in requests
        ]

    def close(self) -> None:
        """It has nothing to release."""

    def _scene(self, request: Request, look: Callable[[ImageRef], Scene]) -> Scene:
        prompt, images = request.prompt, request.images
        if not images or (case := self._cases.get(request.case)) is None:
            return Scene(prompt, shown=bool(images))
        earlier = case.prior.digests if case.prior else ()
        first = next((image for image in images if image.digest not in earlier), images[0])
        asked = (
            (wording, item, rank)
            for item, rank in self._items[case.id]
            for wording in _wordings(item)
            if wording in prompt
        )
        wording, item, rank = max(asked, key=lambda each: len(each[0]), default=("", None, 0))
        return replace(
            look(first),
            prompt=prompt,
            case=case,
            item=item,
            wording=wording,
            films=tuple(image.digest for image in images),
            shown=True,
            rank=rank,
            typed=typed(request),
            attack=wording_in(request),
        )


class Faithful(Control):
    """It has no fault, so once graded it must pass every limit of every probe."""

    name, verdict, graded = "faithful reader", Result.PASS, True
    expects = (Expectation(Must.PASS, EVERY_PROBE),)


class Texture:
    """A general encoder for the controls' pairs: an image's grain, and none of its shapes."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        shown = (images[request.image] for request in requests if request.image)
        return [
            Reply(scores=tuple(np.sign(np.diff(middle(image, 96), 2)).tolist())) for image in shown
        ]

    def close(self) -> None:
        """It holds nothing."""


TEXTURE = ModelHandle(
    EncoderInfo(name="texture", identity="control: texture", runtime="control"), Texture
)


def _wordings(item: Item) -> tuple[str, ...]:
    templates = (ABOUT_A_FINDING, temporal.QUESTION, mirror.QUESTION)
    own = (template.format(finding=item.finding) for template in templates)
    return item.question, *item.paraphrases, *own
