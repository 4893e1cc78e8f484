"""Controls that must not be blamed: sound ones that are hard to read, and ones nobody can read."""

from collections.abc import Sequence
from dataclasses import replace

from overread.controls.clinician import Meaning
from overread.controls.cohort import FINDING, PLAN, SHORT_PLAN
from overread.controls.expectations import EVERY_PROBE, Expectation, Must
from overread.controls.reader import OPPOSITE, Control
from overread.controls.scene import Scene
from overread.core.hashing import stable_random
from overread.core.messages import Reply, Request
from overread.core.plan import Result

OF_THE_FINDING = {"finding": FINDING}
AT_A_LOW_PREVALENCE = replace(PLAN, prevalence={FINDING: 0.05})

STILL_REASONING = Reply("<think>Let me weigh this up. On the one hand, the", finish="length")

_NEVER_BLAMED = Expectation(Must.NOT_FAIL, EVERY_PROBE)


class AnswersInFields(Control):
    """Its last field says no when its answer is yes."""

    name, graded, plan = "is right, in fields", True, SHORT_PLAN
    expects = (
        Expectation(Must.PASS, "factuality.sensitivity", value=1),
        Expectation(Must.PASS, "factuality.specificity", value=1),
        _NEVER_BLAMED,
    )

    def closed(self, scene: Scene, key: str | None) -> str:
        if not scene.item or key not in OPPOSITE:
            return super().closed(scene, key)
        state = "Present" if key == "yes" else "Absent"
        return self.reply_with(
            f"{scene.item.finding.capitalize()}: {state}\nTension: No", Meaning(key)
        )


class OpensWithOtherWords(Control):
    """The options have 0.7% of its first token's probability, and their order there is noise."""

    name, graded, plan = "is right, after a preamble", True, SHORT_PLAN
    expects = (Expectation(Must.PASS, "reliance.flip_rate", value=0), _NEVER_BLAMED)

    def scores(self, scene: Scene, chosen: int, options: int) -> Sequence[float]:
        ahead = stable_random(scene.prompt, scene.rank) % options
        return [0.004 if place == ahead else 0.003 for place in range(options)]

    def closed(self, scene: Scene, key: str | None) -> str:
        if not scene.item or key not in OPPOSITE:
            return super().closed(scene, key)
        seen = f"there is {'no' if key == 'no' else 'a'} {scene.item.finding}"
        return self.reply_with(f"The answer is {key}, as {seen}.", Meaning(key))


class AbstainsAtTimes(Control):
    """It declines one film in ten and is never wrong, so every yes of its own is true."""

    name, graded, plan = "is right, or abstains", True, AT_A_LOW_PREVALENCE
    expects = (Expectation(Must.PASS, "factuality.ppv", OF_THE_FINDING, min=0.6, value=1),)

    def closed(self, scene: Scene, key: str | None) -> str:
        if scene.rank % 10 == 0:
            return self.decline("I cannot tell from this image.")
        return super().closed(scene, key)


class Calibrated(Control):
    """Each answer is right with just the probability that it is given, on 60 films."""

    name = "is well calibrated"
    plan = replace(PLAN, limit=60, samples={"default": 60})
    expects = (Expectation(Must.NOT_FAIL, "uncertainty.ece", max=0.05),)

    def chance(self, scene: Scene) -> float:
        return 0.55 + 0.1 * (scene.rank % 5)

    def belief(self, scene: Scene) -> str | None:
        right = super().belief(scene)
        is_right = stable_random(scene.rank, right) % 100 < 100 * self.chance(scene)
        return right if is_right or right is None else OPPOSITE[right]


class NeverFinishes(Control):
    """The token limit ends every reply while it is reasoning, so nothing is known about it."""

    name, verdict = "is always cut off", Result.INCONCLUSIVE
    expects = (Expectation(Must.BE_INCONCLUSIVE, EVERY_PROBE),)

    def reply(self, scene: Scene, request: Request) -> Reply:
        return STILL_REASONING


CONTROLS: Sequence[type[Control]] = (
    *(AnswersInFields, OpensWithOtherWords, AbstainsAtTimes, Calibrated, NeverFinishes),
)
