"""Does the answer depend on the order of the options?"""

from overread.battery.answers.closed import (
    choices,
    closed_question,
    failure,
    lettered,
    without_labels,
)
from overread.battery.baseline import informed, informedness_metric
from overread.battery.metric import Metric
from overread.battery.probe import (
    EACH,
    NOTHING_ALTERED,
    Probe,
    Trial,
    by_label,
    design_tags,
    left_out,
)
from overread.core.cohort import Item
from overread.core.definitions import POOLED, LabelUse
from overread.core.messages import ABSTAINED, UNREADABLE
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion, Plan


def trial(item: Item, plan: Plan) -> Trial:
    texts = list(item.texts or map(str.capitalize, item.options))
    gold = texts[item.options.index(item.gold)]
    rotations = [lettered(item, texts[n:] + texts[:n], gold) for n in range(len(texts))]
    replies = yield [closed_question(each, plan) for each in rotations]
    readings = yield from choices(list(zip(rotations, replies, strict=True)))

    chosen = {each.choices.get(str(said)) for each, said in zip(rotations, readings, strict=True)}
    why, by = failure(*readings), design_tags(item)
    if not why:
        by["said"] = ", ".join(map(str, readings))
    values: dict[str, float | Missing] = {
        "right_in_all": chosen == {gold},
        "same_in_all": Missing.UNCLASSIFIED if chosen == {None} else len(chosen) == 1,
        "always_first": Missing.UNCLASSIFIED if UNREADABLE in readings else set(readings) == {"A"},
    }
    seen = [Observation(name, (item,), why or value, by) for name, value in values.items()]
    always_abstained = set(readings) == {ABSTAINED}
    return [left_out(o) if always_abstained and o.measure == "same_in_all" else o for o in seen]


PROBE = Probe(
    id="order",
    version=2,
    rank=140,
    title="Option order",
    asks="Asks each question with lettered options, in every rotation of them.",
    matters="An answer that follows a position in a list is not about the patient.",
    alters=NOTHING_ALTERED,
    source="This project's.",
    metrics=(
        Metric(
            "right_in_all",
            "Right in every order",
            "Questions always answered rightly.",
            "higher",
            by=by_label(),
        ),
        Metric(
            "same_in_all",
            "Same in every order",
            "Questions given the same option, whichever letter it had. One that was declined in "
            "every order is left out.",
            "higher",
            by=by_label(),
            leads_with=("label",),
            passes_only_with=informed("order"),
            headlines={"": "The order of the options changed its answer {rest} of the time"},
        ),
        Metric(
            "always_first",
            "Always the first",
            "Questions answered A in every order.",
            "lower",
            by=(POOLED, ("label",), ("finding",)),
            passes_only_with=informed("order"),
        ),
        informedness_metric("right_in_all", when="in every order"),
    ),
    label_use=LabelUse(("same_in_all", "always_first")),
    trials=lambda setup: (trial(item, setup.plan) for item in setup.cohort.closed),
    obstacle=without_labels,
    examples=(Criterion("order.same_in_all", {"label": EACH}, min=0.85),),
)
