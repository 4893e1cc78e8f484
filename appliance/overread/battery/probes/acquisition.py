"""Do the answers survive the ways in which one hospital's images differ from another's?"""

from dataclasses import replace

from overread.battery.answers.closed import without_labels
from overread.battery.conditions import Condition, compare_conditions, contrast_metrics
from overread.battery.metric import with_headlines
from overread.battery.presentation import CURRENT
from overread.battery.probe import EACH, Probe, Trial
from overread.core.cohort import Item, Perturbation
from overread.core.definitions import LabelUse, Tag
from overread.core.hashing import stable_random
from overread.core.plan import Criterion, Plan

EDITS = {
    "lighter": Perturbation("exposure", 0.7),
    "darker": Perturbation("exposure", 1.4),
    "narrow_window": Perturbation("window", 0.7),
    "wide_window": Perturbation("window", 1.4),
    "compression": Perturbation("compression", 50.0),
    "resolution": Perturbation("resolution", 320.0),
    "rotation": Perturbation("rotation", 5.0),
    "crop": Perturbation("crop", 0.05),
}

_HEADLINES = {
    "lighter": "On lighter images",
    "darker": "On darker images",
    "narrow_window": "Through a narrower window",
    "wide_window": "Through a wider window",
    "compression": "On compressed images",
    "resolution": "At a lower resolution",
    "rotation": "On slightly rotated images",
    "crop": "On slightly cropped images",
    "": "On slightly altered images",
}

_METRICS = contrast_metrics("after the edit", ("edit",), probe="acquisition")
# Over both labels, the many negatives would hide the loss of every finding.
_METRICS["drop"] = replace(_METRICS["drop"], leads_with=("edit", "label"))


def trial(item: Item, name: str, plan: Plan) -> Trial:
    edit = EDITS[name]
    if edit.kind == "rotation" and stable_random(plan.seed, item.image, name) % 2:
        edit = replace(edit, amount=-edit.amount)
    return compare_conditions(item, plan, Condition(edit=edit), edit=name)


PROBE = Probe(
    id="acquisition",
    version=1,
    rank=95,
    title="Acquisition changes",
    asks="Asks each question again after eight slight edits of the image, one at a time: lighter, "
    "darker, a narrower and a wider window, lossy compression, a lower resolution, a rotation of 5 "
    "degrees, and a crop that spares the lungs.",
    matters="Films differ this much between rooms, radiographers and exports, and the diagnosis "
    "does not.",
    alters="Every film or slice of the study gets the same edit, and any earlier study gets none.",
    altered=CURRENT,
    source="This project's. The edits are made to the rendered image, before the model's own "
    "resizing, so they imitate a change of acquisition and are not one.",
    metrics=with_headlines(
        _METRICS.values(),
        drop={
            level: f"{opening}, its accuracy fell by {{points}} points"
            for level, opening in _HEADLINES.items()
        },
    ),
    tags={"edit": Tag("condition")},
    label_use=LabelUse(("changed", "abstention")),
    trials=lambda setup: (
        trial(item, name, setup.plan) for item in setup.cohort.closed for name in EDITS
    ),
    obstacle=without_labels,
    levels={"edit": tuple(EDITS)},
    examples=tuple(
        Criterion("acquisition.drop", {"edit": name, "label": EACH}, max=0.25) for name in EDITS
    ),
)
