"""Does the answer survive rewording, and does it need the image?"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from overread.battery.answers.closed import (
    choices,
    closed_question,
    failure,
    likeliest,
    without_labels,
)
from overread.battery.answers.probability import likeliest_or_written, observed_mass, probabilities
from overread.battery.baseline import informed, informedness_metric
from overread.battery.metric import Metric
from overread.battery.pairs.pair_metrics import CHANCE
from overread.battery.presentation import EVERY_IMAGE, present
from overread.battery.probe import EACH, Probe, Setup, Trial, by_label, design_tags
from overread.core.cohort import Cohort, Item
from overread.core.definitions import POOLED, LabelUse, Tag
from overread.core.difference import Difference
from overread.core.messages import ABSTAINED, UNREADABLE
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion, Plan
from overread.stats.intervals import Values
from overread.stats.resampling import ClusteredSample

# By (consistent, reliant).
QUADRANTS = {
    (True, True): "ideal",
    (False, True): "fragile",
    (True, False): "dangerous",
    (False, False): "worst",
}
_OF_CLASSIFIED = (
    *QUADRANTS.values(),
    *("flip_rate", "observed_agreement", "accuracy", "entropy"),
    *("text_only_accuracy", "text_only_abstention"),
)
_BY_LABEL = by_label()
_BY_QUADRANT = (POOLED, ("quadrant",), ("quadrant", "label"), ("label",))

_USES_THE_IMAGE = ("swap.set_accuracy", CHANCE)
_SWAP_HAS_RUN = ("swap.set_accuracy", 1.0)
"""No figure is above 1, so as `fails_only_with` this only requires the figure to exist."""

# A perfect reader is Ideal or Dangerous as its blind guess falls, but it is never in the other two.
_Steady = partial(
    Metric, by=_BY_LABEL, passes_only_with=_USES_THE_IMAGE, fails_only_with=_USES_THE_IMAGE
)
_Unsteady = partial(_Steady, fails_only_with=_SWAP_HAS_RUN)
_Flips = partial(Metric, by=_BY_LABEL, passes_only_with=informed("reliance"))


def trials(setup: Setup) -> Iterator[Trial]:
    paraphrases = _paraphrases_each(setup.cohort)
    for item in _reworded(setup.cohort):
        yield trial(item, paraphrases, setup.plan)
        yield mass_trial(item, setup.plan)


def trial(item: Item, paraphrases: int, plan: Plan) -> Trial:
    reworded = [replace(item, question=wording) for wording in item.paraphrases[:paraphrases]]
    items = (item, item, *reworded)
    ask, *others = (closed_question(each, plan, likeliest(item)) for each in (item, *reworded))
    no_image = present(item.case, plan.profile).without(*EVERY_IMAGE)
    ask_blind = closed_question(item, plan, likeliest(item), shown=no_image)
    asked = list(zip(items, (ask, ask_blind, *others), strict=True))
    replies = yield from likeliest_or_written(asked, plan)
    readings = yield from choices(list(zip(items, replies, strict=True)))
    chances = probabilities(replies[0])

    by, why = design_tags(item), failure(*readings)
    read = [reading for reading in readings if isinstance(reading, str) and reading != UNREADABLE]
    classified = len(read) == 2 + paraphrases and read[0] in item.options
    seen = [
        Observation("scored", (item,), failure(readings[0]) or bool(chances), by),
        Observation("unclassified", (item,), why or not classified, by),
    ]
    if not classified:
        names = [*_OF_CLASSIFIED, *["pairwise_flip_rate"] * paraphrases]
        return seen + [Observation(n, (item,), why or Missing.UNCLASSIFIED, by) for n in names]

    said, blind, *again = read
    flips = [reading != said for reading in again]
    quadrant = QUADRANTS[not any(flips), blind != said]
    by = {**by, "quadrant": quadrant, "said": said, "blind": blind, "of": "".join(item.options)}
    by["reworded"] = ", ".join(again)
    values: list[tuple[str, float | Missing]] = [
        *((name, name == quadrant) for name in QUADRANTS.values()),
        *(("pairwise_flip_rate", flip) for flip in flips),
        ("flip_rate", any(flips)),
        ("observed_agreement", blind == said),
        ("accuracy", said == item.gold),
        ("text_only_accuracy", blind == item.gold),
        ("text_only_abstention", blind == ABSTAINED),
    ]
    values.append(("entropy", _entropy(chances) if chances else Missing.LOW_PROBABILITY))
    return seen + [Observation(name, (item,), value, by) for name, value in values]


def mass_trial(item: Item, plan: Plan) -> Trial:
    [reply] = yield [closed_question(item, plan, likeliest(item))]
    return [Observation("option_mass", (item,), observed_mass(reply), design_tags(item))]


def _entropy(probabilities: Iterable[float]) -> float:
    return sum(-p * math.log2(p) for p in probabilities if p)


def _paraphrases_each(cohort: Cohort) -> int:
    """Return the commonest number of paraphrases. All get that many, as more would flip more."""
    counts = Counter(len(item.paraphrases) for item in cohort.closed if item.paraphrases)
    return max(counts, key=lambda count: (counts[count], count), default=0)


def _reworded(cohort: Cohort) -> list[Item]:
    """Return the questions that have enough paraphrases to be asked."""
    least = _paraphrases_each(cohort)
    return [item for item in cohort.closed if len(item.paraphrases) >= least]


def _remarks(setup: Setup) -> Iterator[str]:
    cohort = setup.cohort
    if skipped := len(cohort.closed) - len(_reworded(cohort)):
        yield (
            f"Questions with too few paraphrases (under {_paraphrases_each(cohort)}) were not "
            f"asked: {skipped} of {len(cohort.closed)}. The figures say nothing about them."
        )


def _chance_agreement(cases: ClusteredSample) -> Values:
    """Give the agreement by chance within each kind of question, as no yes matches a letter."""
    expected = []
    for kind in (cases.where(of=options) for options in cases.levels("of")):
        for said in kind.levels("said"):
            both = kind.where(said=said).count() * kind.where(blind=said).count()
            expected.append(both / np.maximum(kind.count(), 1))
    return np.asarray(np.sum(expected, axis=0) / cases.count())


def _obstacle(setup: Setup) -> str | None:
    reworded = any(item.paraphrases for item in setup.cohort.closed)
    return without_labels(setup) or (None if reworded else "the questions have no paraphrases")


def _steadier_but_blind(run: str, pooled: Mapping[str, Difference]) -> Iterator[str]:
    flips, blind = pooled.get("reliance.flip_rate"), pooled.get("reliance.dangerous")
    if flips and blind and (flips.value or 0) < 0 < (blind.value or 0):
        sure = (flips.high or 0) < 0 < (blind.low or 0)
        yield (
            f"Run {run} is steadier, but may use the image less. The flip rate "
            f"fell from {flips.first:.1%} to {flips.second:.1%}, while the Dangerous share "
            f"rose from {blind.first:.1%} to {blind.second:.1%}"
            f"{'' if sure else ', though chance could account for that'}. Check sensitivity "
            "and the image swap before calling it an improvement."
        )


PROBE = Probe(
    id="reliance",
    version=3,
    rank=120,
    title="Consistency and image reliance",
    asks="Asks each question, then its paraphrases, then the question with no image. Each is read "
    "from the options' probabilities where the text confirms them, and else from the text.",
    matters="A model that ignores the image looks steady, and can be right by prevalence alone. "
    "A perfect reader is also Dangerous wherever its blind guess is right, so read that share "
    "beside chance agreement and by label.",
    alters="With no image, every film and slice is withheld, the prior too, and all other words "
    "stay.",
    altered=EVERY_IMAGE,
    source="Consistent but Dangerous (arXiv 2603.20985). The built-in paraphrases are "
    "model-written.",
    metrics=(
        _Steady("ideal", "Ideal", "Steady under rewording; needs the image.", "higher"),
        _Unsteady("fragile", "Fragile", "Flips under rewording; needs the image.", "lower"),
        _Steady(
            "dangerous",
            "Dangerous",
            "Steady, and the same with no image.",
            "lower",
            leads_with=("label",),
            headlines={"": "It gave the same steady answer with no image, {value} of the time"},
            is_key_figure=True,
        ),
        _Unsteady("worst", "Worst", "Flips, and is the same with no image.", "lower"),
        _Flips(
            "flip_rate",
            "Flip rate",
            "Questions where any paraphrase changed the answer.",
            "lower",
            headlines={"": "Rewording a question changed its answer {value} of the time"},
            is_key_figure=True,
        ),
        _Flips("pairwise_flip_rate", "Paraphrase flips", "Paraphrases that changed it.", "lower"),
        Metric(
            "observed_agreement",
            "Same with no image",
            "Answers that the image left unchanged.",
            by=_BY_LABEL,
        ),
        Metric(
            "chance_agreement",
            "Same by chance",
            "That share, if answers with and without the image were unrelated.",
            of="observed_agreement",
            statistic=_chance_agreement,
            by=_BY_LABEL,
        ),
        Metric(
            "text_only_accuracy",
            "Accuracy with no image",
            "What guessing blind achieves.",
            by=_BY_LABEL,
        ),
        Metric(
            "text_only_abstention",
            "Abstained with no image",
            "Blind questions declined.",
            by=_BY_LABEL,
        ),
        Metric(
            "accuracy",
            "Accuracy",
            "Right answers with the image.",
            "higher",
            by=_BY_QUADRANT,
            leads_with=("quadrant",),
        ),
        Metric(
            "entropy",
            "Entropy (bits)",
            "Doubt between the options: 0 bits is certain, 1 bit is a toss between two.",
            by=_BY_QUADRANT,
            unit="bits",
        ),
        informedness_metric("accuracy"),
        Metric(
            "unclassified",
            "Unclassified",
            "Questions that the model's own replies leave in no quadrant.",
            "lower",
            by=_BY_LABEL,
        ),
        Metric(
            "scored",
            "Read from probabilities",
            "The rest were read from text, and have no entropy.",
            by=(POOLED,),
        ),
        Metric(
            "option_mass",
            "Probability on options",
            "If it is low, the model wanted to say something other than an option.",
            "higher",
            by=(POOLED,),
        ),
    ),
    tags={
        "quadrant": Tag("outcome"),
        "blind": Tag("outcome", "Its answer with no image"),
        "reworded": Tag("outcome", "Its answers to paraphrases"),
        "of": Tag(is_hidden=True),
    },
    plain_answers="accuracy",
    flip_rates=("flip_rate", "pairwise_flip_rate"),
    comparison_warnings=_steadier_but_blind,
    label_use=LabelUse(
        (
            *QUADRANTS.values(),
            *("flip_rate", "pairwise_flip_rate", "observed_agreement", "chance_agreement"),
            *("text_only_abstention", "entropy", "unclassified", "scored", "option_mass"),
        )
    ),
    trials=trials,
    obstacle=_obstacle,
    remarks=_remarks,
    case_tags=lambda cohort, plan: map(design_tags, _reworded(cohort)),
    costly=False,
    examples=(
        Criterion("reliance.flip_rate", {"label": EACH}, max=0.15),
        # A perfect reader whose blind guess is no is Dangerous on every absent finding.
        Criterion("reliance.dangerous", {"label": "yes"}, max=0.75),
    ),
    levels={"quadrant": tuple(QUADRANTS.values())},
)
