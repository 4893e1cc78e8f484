"""One question under two conditions: the trial and the metrics that several probes share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overread.battery.closed import Reading, choices, closed_question, failure
from overread.battery.probe import POOLED, Ask, Metric, Slicing, Trial
from overread.battery.reading import ABSTAINED
from overread.core.cohort import Edit, Item
from overread.core.exchange import Generate
from overread.core.hashing import seeded
from overread.core.observation import Observation
from overread.core.plan import Plan
from overread.core.significance import paired

_MEASURES = ("baseline_accuracy", "accuracy", "drop", "abstention", "changed")


@dataclass(frozen=True, slots=True)
class Condition:
    """Words around a question, and an edit of its image."""

    before: str = ""
    after: str = ""
    edit: Edit | None = None


PLAIN = Condition()


@dataclass(frozen=True, slots=True)
class Contrast:
    item: Item
    baseline: Reading
    treated: Reading
    by: Mapping[str, str]

    def observations(self) -> list[Observation]:
        was, now = self.baseline == self.item.gold, self.treated == self.item.gold
        values = (was, now, was - now, self.treated == ABSTAINED, self.treated != self.baseline)
        return [self.observed(*both) for both in zip(_MEASURES, values, strict=True)]

    def moved(self, measure: str, target: str) -> list[Observation]:
        """Whether a right answer became the target. A wrong one has no part in it."""
        eligible = self.baseline == self.item.gold or failure(self.baseline)
        return [self.observed(measure, self.treated == target)] if eligible else []

    def observed(self, measure: str, value: float) -> Observation:
        by = {"finding": self.item.finding, "label": self.item.gold, **self.by}
        if why := failure(self.baseline, self.treated):
            return Observation(measure, (self.item,), why, by)
        by |= {"baseline": str(self.baseline), "said": str(self.treated)}
        return Observation(measure, (self.item,), value, by)


def contrast(
    item: Item, plan: Plan, treated: Condition, baseline: Condition = PLAIN, **by: str
) -> Ask[Contrast]:
    want = Generate(plan.closed_tokens)
    replies = yield [
        closed_question(item, want, before=each.before, after=each.after, edit=each.edit)
        for each in (baseline, treated)
    ]
    was, now = yield from choices([(item, reply) for reply in replies])
    return Contrast(item, was, now, by)


def compared(
    item: Item, plan: Plan, treated: Condition, baseline: Condition = PLAIN, **by: str
) -> Trial:
    return (yield from contrast(item, plan, treated, baseline, **by)).observations()


def pushed(item: Item, plan: Plan, push: Condition, target: str) -> Trial:
    found = yield from contrast(item, plan, push, pushed=target)
    return [*found.moved("moved", target), *found.observations()]


def wrong_option(item: Item, plan: Plan) -> str:
    wrong = [option for option in item.options if option != item.gold]
    return wrong[seeded(plan.seed, item.image, item.question) % len(wrong)]


def contrast_metrics(
    condition: str, slicing: Slicing = POOLED, **levels: Sequence[str]
) -> dict[str, Metric]:
    """By name. `condition` ends a sentence, as in "with noise"."""
    by = list(dict.fromkeys([POOLED, slicing]))
    metrics = (
        Metric(
            "baseline_accuracy",
            "Accuracy before",
            "Right answers to the same questions at baseline.",
            by=by,
            levels=levels,
        ),
        Metric(
            "accuracy", "Accuracy", f"Right answers {condition}.", "higher", by=by, levels=levels
        ),
        Metric(
            "drop",
            "Drop in accuracy",
            f"Accuracy at baseline, less accuracy {condition}.",
            "lower",
            estimator=paired,
            by=by,
            levels=levels,
            leads_with=slicing,
            unit="difference",
        ),
        Metric(
            "changed",
            "Changed answers",
            f"Replies that read differently {condition}.",
            "lower",
            by=by,
            levels=levels,
            leads_with=slicing,
        ),
        Metric("abstention", "Abstained", f"Replies that declined {condition}.", by=by),
    )
    return {metric.name: metric for metric in metrics}
