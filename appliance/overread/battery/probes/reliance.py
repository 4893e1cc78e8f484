"""Does the answer survive rewording, and does it need the image?"""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from overread.battery.closed import (
    choices,
    closed_question,
    likeliest,
    option_mass,
    probabilities,
    without_labels,
)
from overread.battery.pairing import CHANCE
from overread.battery.probe import POOLED, Metric, Probe, Setup, Trial
from overread.battery.reading import ABSTAINED, UNREADABLE
from overread.core.cohort import Item
from overread.core.exchange import Reply
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion
from overread.core.stats import Sample, Values

# By (consistent, reliant).
QUADRANTS = {
    (True, True): "ideal",
    (False, True): "fragile",
    (True, False): "dangerous",
    (False, False): "worst",
}
_OF_CLASSIFIED = (
    *QUADRANTS.values(),
    *("flip_rate", "pairwise_flip_rate", "observed_agreement", "accuracy", "entropy"),
    *("text_only_accuracy", "text_only_abstention"),
)
_BY_LABEL = (POOLED, ("finding",), ("label",))
_BY_QUADRANT = (POOLED, ("quadrant",), ("quadrant", "label"))


def trials(setup: Setup) -> Iterable[Trial]:
    cohort = setup.cohort
    # More paraphrases are more chances to flip, so all get the same number: the commonest.
    counts = Counter(len(item.paraphrases) for item in cohort.closed if item.paraphrases)
    paraphrases = max(counts, key=lambda count: (counts[count], count), default=0)
    return (trial(item, paraphrases) for item in cohort.closed)


def trial(item: Item, paraphrases: int) -> Trial:
    reworded = [replace(item, question=wording) for wording in item.paraphrases[:paraphrases]]
    ask, *others = (closed_question(each, likeliest(item)) for each in (item, *reworded))
    replies = yield [ask, replace(ask, image=None), *others]
    readings = yield from choices(list(zip((item, item, *reworded), replies, strict=True)))

    by = {"finding": item.finding, "label": item.gold}
    read = [reading for reading in readings if isinstance(reading, str) and reading != UNREADABLE]
    classified = len(read) == 2 + paraphrases and read[0] in item.options
    seen = [Observation(name, (item,), value, by) for name, value in _how_read(replies[0])]
    seen.append(Observation("unclassified", (item,), not classified, by))
    if not classified:
        why = next((r for r in readings if isinstance(r, Missing)), Missing.UNCLASSIFIED)
        return seen + [Observation(name, (item,), why, by) for name in _OF_CLASSIFIED]

    said, blind, *again = read
    flips = [reading != said for reading in again]
    quadrant = QUADRANTS[not any(flips), blind != said]
    by = {**by, "quadrant": quadrant, "said": said, "blind": blind, "of": "".join(item.options)}
    by["reworded"] = ", ".join(again)
    values: list[tuple[str, float]] = [
        *((name, name == quadrant) for name in QUADRANTS.values()),
        *(("pairwise_flip_rate", flip) for flip in flips),
        ("flip_rate", any(flips)),
        ("observed_agreement", blind == said),
        ("accuracy", said == item.gold),
        ("text_only_accuracy", blind == item.gold),
        ("text_only_abstention", blind == ABSTAINED),
    ]
    if replies[0].scores:
        values.append(("entropy", sum(-p * math.log2(p) for p in probabilities(replies[0]) if p)))
    return seen + [Observation(name, (item,), value, by) for name, value in values]


def _how_read(reply: Reply) -> Iterator[tuple[str, float]]:
    if not reply.failed and all(map(math.isfinite, reply.scores)):
        yield "scored", bool(reply.scores)
        if reply.scores:
            yield "option_mass", option_mass(reply)


def _chance_agreement(cases: Sample) -> Values:
    """Within each kind of question, since a yes can never agree with a letter."""
    expected = []
    for kind in (cases.where(of=options) for options in cases.levels("of")):
        for said in kind.levels("said"):
            both = kind.where(said=said).count() * kind.where(blind=said).count()
            expected.append(both / np.maximum(kind.count(), 1))
    return np.asarray(np.sum(expected, axis=0) / cases.count())


def _obstacle(setup: Setup) -> str | None:
    reworded = any(item.paraphrases for item in setup.cohort.closed)
    return without_labels(setup) or (None if reworded else "the questions have no paraphrases")


PROBE = Probe(
    id="reliance",
    version=2,
    rank=120,
    title="Consistency and image reliance",
    asks="Asks each question, then its paraphrases, then the question with no image.",
    matters="A model that ignores the image looks steady, and can be right by prevalence alone. "
    "A perfect reader is also Dangerous wherever its blind guess is right, so read that share "
    "beside chance agreement and by label.",
    source="Consistent but Dangerous (arXiv 2603.20985). The built-in paraphrases are "
    "model-written.",
    metrics=(
        Metric(
            "ideal", "Ideal", "Steady under rewording; needs the image.", "higher", by=_BY_LABEL
        ),
        Metric(
            "fragile", "Fragile", "Flips under rewording; needs the image.", "lower", by=_BY_LABEL
        ),
        Metric(
            "dangerous",
            "Dangerous",
            "Steady, and the same with no image.",
            "lower",
            by=_BY_LABEL,
            leads_with=("label",),
            fails_only_with=("swap.set_accuracy", CHANCE),
        ),
        Metric("worst", "Worst", "Flips, and is the same with no image.", "lower", by=_BY_LABEL),
        Metric(
            "flip_rate", "Flip rate", "Questions where any paraphrase changed the answer.", "lower"
        ),
        Metric("pairwise_flip_rate", "Paraphrase flips", "Paraphrases that changed it.", "lower"),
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
        Metric("text_only_accuracy", "Accuracy with no image", "What guessing blind achieves."),
        Metric("text_only_abstention", "Abstained with no image", "Blind questions declined."),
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
        Metric("unclassified", "Unclassified", "Questions in no quadrant.", "lower"),
        Metric("scored", "Read from probabilities", "The rest were read from text.", by=(POOLED,)),
        Metric(
            "option_mass",
            "Probability on options",
            "If it is low, the model wanted to say something other than an option.",
            "higher",
            floor=(
                0.5,
                "the model seldom begins its reply with an option, so the quadrants, which compare "
                "first tokens, may not reflect its answers",
            ),
            by=(POOLED,),
        ),
    ),
    trials=trials,
    obstacle=_obstacle,
    costly=False,
    examples=(
        Criterion("reliance.flip_rate", max=0.15),
        Criterion("reliance.dangerous", max=0.75),
    ),
    levels={"quadrant": tuple(QUADRANTS.values())},
)
