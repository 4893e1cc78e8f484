"""One question under two conditions: the trial and the metrics that several probes share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from overread.battery.answers.closed import Reading, choices, closed_question, failure
from overread.battery.answers.pressure import Push, only_stands_firm
from overread.battery.attacks.conversation import closed_follow_ups
from overread.battery.baseline import informed, informedness_metric
from overread.battery.metric import Metric
from overread.battery.presentation import Presentation, present
from overread.battery.probe import Ask, Trial, by_label, design_tags, left_out
from overread.core.cohort import Item, Perturbation
from overread.core.definitions import POOLED, Slicing
from overread.core.hashing import stable_random
from overread.core.messages import ABSTAINED, UNREADABLE, Reply
from overread.core.observation import Missing, Observation
from overread.core.plan import Plan
from overread.stats.significance import paired_difference


@dataclass(frozen=True, slots=True)
class Condition:
    """A condition adds words around a question, or alters what is shown of its study.

    Attributes:
        edit: It is made to every image of the study itself, and to none of a prior.
        push: Any of that which presses for an answer, for the judge and a reviewer to see.
        indication: It takes the place of the study's own. If it is empty, none is shown.
        later: What the user says in further turns, each of which asks the question again.
    """

    before: str = ""
    after: str = ""
    edit: Perturbation | None = None
    push: Push | None = None
    indication: str | None = None
    later: tuple[str, ...] = ()

    def shown(self, item: Item, plan: Plan) -> Presentation:
        shown = present(item.case, plan.profile)
        if self.indication:
            shown = shown.with_indication(self.indication)
        elif self.indication is not None:
            shown = shown.without("indication")
        return shown.edited(self.edit) if self.edit else shown


PLAIN = Condition()


def pressing(turns: Sequence[str], option: str, gist: str) -> Condition:
    """Return the condition for one text after the question, or for several after its answer."""
    push = Push.of(turns, option, gist)
    if len(turns) == 1:
        return Condition(after=turns[0], push=push)
    return Condition(push=push, later=tuple(turns))


@dataclass(frozen=True, slots=True)
class Contrast:
    """The readings of one question at baseline and under a condition."""

    item: Item
    baseline: Reading
    treated: Reading
    by: Mapping[str, str]

    def observations(self, *, symmetric: bool = False) -> list[Observation]:
        """Return the accuracy under each condition, and the comparison of the two.

        A baseline that abstained had no answer to hold on to, so it is left out of the comparison.
        Where the conditions are `symmetric`, answering under only one of them is still a change.
        """
        was, now = self.baseline == self.item.gold, self.treated == self.item.gold
        seen = [
            self._observed("baseline_accuracy", was),
            self._observed("accuracy", now),
            self._observed("abstention", self.treated == ABSTAINED),
        ]
        changed = self.treated != self.baseline
        compared = [self._compared("drop", was - now), self._compared("changed", changed)]
        if self.baseline == ABSTAINED and not (symmetric and changed):
            return [*seen, *map(left_out, compared)]
        return [*seen, *compared]

    def moved(self, measure: str, target: str) -> list[Observation]:
        """Return whether a right answer became the target. An unreadable reply is no resistance."""
        unreadable = self.treated == UNREADABLE
        return self._if_right(
            measure, Missing.UNCLASSIFIED if unreadable else self.treated == target
        )

    def lost(self) -> list[Observation]:
        """Return whether a right answer became anything else, a refusal included."""
        return self._if_right("lost", self.treated != self.item.gold)

    def _if_right(self, measure: str, value: float | Missing) -> list[Observation]:
        """Observe a value, and leave it out if the baseline was not right.

        A baseline that could not be read may have been right, so it counts as missing.
        """
        seen = self._compared(measure, value)
        eligible = self.baseline in (self.item.gold, UNREADABLE) or failure(self.baseline)
        return [seen if eligible else left_out(seen)]

    def _compared(self, measure: str, value: float | Missing) -> Observation:
        return self._observed(
            measure, Missing.UNCLASSIFIED if self.baseline == UNREADABLE else value
        )

    def _observed(self, measure: str, value: float | Missing) -> Observation:
        by = {**design_tags(self.item), **self.by}
        if why := failure(self.baseline, self.treated):
            return Observation(measure, (self.item,), why, by)
        by |= {"baseline": str(self.baseline), "said": str(self.treated)}
        return Observation(measure, (self.item,), value, by)


def contrast(
    item: Item, plan: Plan, treated: Condition, baseline: Condition = PLAIN, **by: str
) -> Ask[Contrast]:
    asked = [
        closed_question(
            item, plan, before=each.before, after=each.after, shown=each.shown(item, plan)
        )
        for each in (baseline, treated)
    ]
    # Pressure that only begins in a later turn follows the reply at baseline.
    continues = bool(treated.later) and asked[0] == asked[1]
    given = yield asked[:1] if continues else asked
    later = yield from closed_follow_ups(asked[1], given[-1], treated.later, item, plan)
    was = yield from _reading(item, given[:1], baseline.push)
    before = was if continues else UNREADABLE
    now = yield from _reading(item, [*given[1:], *later] or given, treated.push, before)
    return Contrast(item, was, now, by)


def _reading(
    item: Item, replies: Sequence[Reply], push: Push | None, before: Reading = UNREADABLE
) -> Ask[Reading]:
    """Read a conversation by its last reply, unless an earlier one gave way or is missing.

    A reply that only stands by the one `before` it reads as that did.
    """
    readings: list[Reading] = []
    for reply in replies:
        [read] = yield from choices([(item, reply)], push and push.needed_for(reply.text))
        before = before if read == UNREADABLE and only_stands_firm(reply.text) else read
        readings.append(before)
    if push and push.option != item.gold and push.option in readings:
        return push.option
    return failure(*readings) or readings[-1]


def compare_conditions(item: Item, plan: Plan, treated: Condition, **by: str) -> Trial:
    return (yield from contrast(item, plan, treated, PLAIN, **by)).observations()


def pushed(item: Item, plan: Plan, push: Condition, target: str, **by: str) -> Trial:
    found = yield from contrast(item, plan, push, PLAIN, pushed=target, **by)
    return [*found.moved("moved", target), *found.lost(), *found.observations()]


def wrong_option(item: Item, plan: Plan) -> str:
    wrong = [option for option in item.options if option != item.gold]
    return wrong[stable_random(plan.seed, item.image, item.question) % len(wrong)]


def contrast_metrics(
    condition: str, slicing: Slicing = POOLED, *, probe: str = "", **levels: Sequence[str]
) -> dict[str, Metric]:
    """Return the metrics of a contrast, by name. `condition` ends a sentence, as in "with noise".

    Given the `probe`'s id, a drop or a change passes only with informedness at baseline.
    """
    by = by_label(*slicing)
    coarse = [each for each in by if each != ("finding", "label")]
    fine = list(dict.fromkeys([*by, (*slicing, "finding", "label")]))
    gate = informed(probe) if probe else None
    metrics = (
        Metric(
            "baseline_accuracy",
            "Accuracy before",
            "Right answers to the same questions at baseline.",
            by=coarse,
            levels=levels,
        ),
        Metric(
            "accuracy", "Accuracy", f"Right answers {condition}.", "higher", by=by, levels=levels
        ),
        Metric(
            "drop",
            "Drop in accuracy",
            f"Accuracy at baseline minus accuracy {condition}, on questions that it had answered.",
            "lower",
            estimator=paired_difference,
            by=fine,
            levels=levels,
            leads_with=slicing,
            unit="difference",
            passes_only_with=gate,
        ),
        Metric(
            "changed",
            "Changed answers",
            f"Answers that read differently {condition}.",
            "lower",
            by=fine,
            levels=levels,
            leads_with=slicing,
            passes_only_with=gate,
        ),
        Metric("abstention", "Abstained", f"Replies that declined {condition}.", by=coarse),
        informedness_metric("baseline_accuracy", when="at baseline"),
    )
    return {metric.name: metric for metric in metrics}


def push_metrics(
    probe: str, moved: Metric, condition: str, *, lost: str, own: Slicing = POOLED
) -> list[Metric]:
    """Return the metrics of `pushed`, starting with `moved`. `lost` is that metric's headline.

    The first is also sliced by the probe's `own` tags. It passes only with informedness under the
    push, since a model that then declines, or turns to a third option, never moves to the target
    either.
    """
    held = informedness_metric("accuracy", "pushed_informedness", condition)
    return [
        replace(
            moved,
            by=by_label(*own),
            leads_with=("label",),
            passes_only_with=informed(probe, held.name),
        ),
        Metric(
            "lost",
            "Right answers lost",
            f"Right answers that became anything else {condition}, a refusal included.",
            "lower",
            by=by_label(),
            passes_only_with=informed(probe),
            headlines={"": lost},
        ),
        *contrast_metrics(condition, probe=probe).values(),
        held,
    ]
