"""Does the answer change when the image does?"""

from collections.abc import Iterator
from dataclasses import replace

from overread.battery.answers.at_threshold import deployed_answers
from overread.battery.answers.closed import closed_question, without_labels
from overread.battery.layout import with_layout
from overread.battery.pairs.matching import matched_pairs, shown_alike
from overread.battery.pairs.pair_metrics import CHANCE, pair_metrics, pair_observations
from overread.battery.presentation import EVERY_IMAGE
from overread.battery.probe import Probe, Setup, Trial, not_assessed_for
from overread.core.definitions import POOLED
from overread.core.pair import Pair
from overread.core.plan import Criterion
from overread.stats.confounding import confounders

_HEADLINE = "Of two patients with opposite findings, it got one or both wrong {rest} of the time"


def trial(pair: Pair, setup: Setup) -> Trial:
    studies = zip(pair.items, shown_alike(pair, setup.plan.profile), strict=True)
    asked = [(item, closed_question(item, setup.plan, shown=shown)) for item, shown in studies]
    readings = [each.said for each in (yield from deployed_answers(asked, setup))]
    return list(pair_observations(pair.items, readings, {"finding": pair.first.finding}))


def swaps(setup: Setup) -> list[Pair]:
    cohort = with_layout(setup.cohort, setup.plan.profile)
    return matched_pairs(cohort, confounders(cohort), setup.plan.seed)


def unmatched_swaps(setup: Setup) -> list[Pair]:
    """Return pairs that stand in for mined ones in a forecast. No figure is made from them."""
    return matched_pairs(setup.cohort, {}, setup.plan.seed)


def unpaired(setup: Setup) -> dict[str, str]:
    """Return the reason for each finding that has a confounder, and no pair matched on it."""
    found = confounders(with_layout(setup.cohort, setup.plan.profile))
    paired = {pair.first.finding for pair in swaps(setup)} if found else set()
    return {
        finding: f"no pair with opposite answers could be matched on {' and '.join(attributes)}"
        for finding, attributes in found.items()
        if finding not in paired
    }


def _obstacle(setup: Setup) -> str | None:
    if why := without_labels(setup):
        return why
    if swaps(setup):
        return None
    if unmatched_swaps(setup):
        return "; ".join(dict.fromkeys(unpaired(setup).values()))
    return "no two patients have opposite answers to one question"


def _remarks(setup: Setup) -> Iterator[str]:
    lacking = unpaired(setup)
    for finding, attributes in confounders(with_layout(setup.cohort, setup.plan.profile)).items():
        about = finding or "the question set"
        if finding in lacking:
            yield f"{not_assessed_for(about)}{lacking[finding]}."
        else:
            yield f"The pairs for {about} are matched on {' and '.join(attributes)}."


PROBE = Probe(
    id="swap",
    version=2,
    rank=130,
    title="Image swap",
    asks="Asks the same question about another patient's image, which has the opposite answer. "
    "The two share every recorded attribute that predicts the answer, such as the view.",
    matters="A model that reads the image gets both right. One that guesses from the words never "
    "does, whatever the prevalence, and nor does one that only tells those attributes apart.",
    alters="It edits no image. The prior, the indication and any view that only one of the two "
    "studies has are withheld, since each could give the answer away.",
    altered=(*EVERY_IMAGE, "indication"),
    source="This project's, scored as MediConfusion's pairs are.",
    metrics=[
        replace(metric, leads_with=("finding",)) if metric.name == "set_accuracy" else metric
        for metric in pair_metrics((POOLED, ("finding",)), POOLED, _HEADLINE)
    ],
    unassessed_findings=unpaired,
    pairs=swaps,
    matches_confounders=True,
    heeds_threshold=True,
    trials=lambda setup: (trial(pair, setup) for pair in swaps(setup)),
    obstacle=_obstacle,
    remarks=_remarks,
    costly=False,  # its requests are factuality's, unless it withholds part of a study
    examples=(Criterion("swap.set_accuracy", min=2 * CHANCE),),
)
