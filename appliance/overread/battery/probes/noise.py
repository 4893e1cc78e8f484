"""Do the answers survive a noisier image?"""

from overread.battery.answers.closed import without_labels
from overread.battery.conditions import Condition, compare_conditions, contrast_metrics
from overread.battery.metric import with_headlines
from overread.battery.presentation import CURRENT
from overread.battery.probe import EACH, Probe, Trial
from overread.core.cohort import Item, Perturbation
from overread.core.definitions import LabelUse, Tag
from overread.core.hashing import stable_random
from overread.core.plan import Criterion, Plan

LEVELS = ("0.02", "0.05", "0.10", "0.20")
"""The noise's standard deviation, as a share of the range of greys."""


def trial(item: Item, level: str, plan: Plan) -> Trial:
    noise = Perturbation("noise", float(level), stable_random(plan.seed, item.image, level))
    return compare_conditions(item, plan, Condition(edit=noise), level=level)


PROBE = Probe(
    id="noise",
    version=2,
    rank=90,
    title="Noise",
    asks="Asks each question again with Gaussian noise on the image, at four strengths.",
    matters="Portable and low-dose films are noisier than those that a model was shown.",
    alters="Every film or slice of the study gets noise of its own, and any earlier study gets "
    "none.",
    altered=CURRENT,
    source="CARES (arXiv 2406.06007). Its script turns a third of the pixels white; here the noise "
    "is signed, and added before the model's own resizing.",
    metrics=with_headlines(
        contrast_metrics("with noise", ("level",), probe="noise").values(),
        drop={"level": "On noisier images, its accuracy fell by {points} points"},
    ),
    tags={"level": Tag("condition", in_a_slice="noise {}")},
    label_use=LabelUse(("changed", "abstention")),
    trials=lambda setup: (
        trial(item, level, setup.plan) for item in setup.cohort.closed for level in LEVELS
    ),
    obstacle=without_labels,
    levels={"level": LEVELS},
    examples=(Criterion("noise.drop", {"level": "0.10", "label": EACH}, max=0.15),),
)
