"""What a reader must know about the images that a run's figures come from."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from overread.battery.registry import probes
from overread.core.cohort_counts import Prediction
from overread.core.plan import Plan
from overread.core.run import RunSpec
from overread.stats.confounding import recorded_predictions
from overread.stats.subgroups import SMALLEST_GROUP

_DIRECTION = (
    "It favours images with rare or several findings, and patients with few images. Specificity "
    "is likely too low if other findings cause false alarms, and sensitivity too high if they "
    "draw the model's attention."
)


class Caution(NamedTuple):
    """One caution, in the parts that page 1 of a report needs.

    Attributes:
        effect: What follows from the `fact`, in a line.
        detail: The rest, with the remedy.
        probes: The only ones whose figures it bears on, if it does not bear on all.
    """

    fact: str
    effect: str
    detail: str
    probes: Sequence[str] = ()

    @property
    def text(self) -> str:
        return f"{self.fact} {self.effect} {self.detail}"


def cohort_cautions(run_spec: RunSpec) -> Iterator[str]:
    return (each.text for each in cautions_about(run_spec.cohort, run_spec.plan, run_spec.probes))


def cautions_about(
    census: Mapping[str, Any], plan: Plan, running: Collection[str]
) -> Iterator[Caution]:
    """Give the cautions for a selected cohort. A run of the first release lacks some keys."""
    yield from _of_confounders(recorded_predictions(census), "swap" in running)
    if slices := census.get("slices"):
        share = "Each image is" if slices == census["images"] else "Some images are"
        yield Caution(
            f"{share} a single slice or frame of a volume or a multi-frame study.",
            "A study's label may not show on it, so a miss may not be the model's fault.",
            "Sensitivity is likely too low, and no figure says how the model reads whole studies. "
            "Give labels that were made for these very images.",
        )
    yield from _of_the_limit(census, plan)
    yield from _of_probes_samples(census, plan, running)


def sample_of(census: Mapping[str, Any], plan: Plan) -> Mapping[str, Any] | None:
    """Describe the sample that the plan's limit drew, if it drew one."""
    if "sample" not in census and plan.limit == census["images"] < census["out_of"]:
        return {"of": census["out_of"], "disjoint": False}
    return census.get("sample")


def _of_confounders(found: Sequence[Prediction], swapped: bool) -> Iterator[Caution]:
    by_attribute: dict[str, list[Prediction]] = defaultdict(list)
    for each in found:
        if each.predicts:
            by_attribute[each.attribute].append(each)
    for attribute, own in by_attribute.items():
        names = [each.finding or "a question of the question set" for each in own]
        figures = ", ".join(
            f"{each.value:.0%} for {name}"
            for name, each in zip(names, own, strict=True)
            if each.patients >= SMALLEST_GROUP
        )
        yield Caution(
            f"The attribute {attribute} alone predicts the label for {', '.join(names)}.",
            "A model that only recognises this confounder would look accurate.",
            (f"Its balanced accuracy is {figures}. " if figures else "")
            + (
                f"The pairs of swap are matched on {attribute}, so limit swap by finding too, or "
                if swapped
                else f"Add the probe swap, whose pairs are matched on {attribute}, or "
            )
            + f"choose studies so that each label has the same mix of {attribute}.",
        )


def _of_the_limit(census: Mapping[str, Any], plan: Plan) -> Iterator[Caution]:
    if not (drawn := sample_of(census, plan)):
        return
    fact = f"A sample of {census['images']} of {drawn['of']} images favours rare labels."
    if drawn["disjoint"]:
        yield Caution(
            fact,
            "Accuracy, precision and F1 are not at the cohort's prevalence.",
            "Every other figure that pools the labels is biased too, towards its value on the "
            "rarer label. Sensitivity and specificity are unbiased, as the draw is random within "
            "each label. Leave out --limit to use every image.",
        )
    else:
        yield Caution(
            fact,
            "Sensitivity, specificity, accuracy, precision and F1 may all be biased.",
            f"So may the other figures, and none is at the cohort's prevalence. {_DIRECTION} "
            "Leave out --limit, or ask about one finding with --findings, which keeps sensitivity "
            "and specificity unbiased.",
        )


def _of_probes_samples(
    census: Mapping[str, Any], plan: Plan, running: Collection[str]
) -> Iterator[Caution]:
    sampled = [
        name
        for name, probe in probes().items()
        if name in running and not probe.samples_itself
        if (probe.costly or name in plan.samples) and plan.sample_size(name) < census["images"]
    ]
    if sampled:
        which = "Sensitivity, specificity and their other" if "factuality" in sampled else "Their"
        yield Caution(
            "Some probes use a sample that favours rare labels.",
            f"{which} figures may be biased towards harder images.",
            f"They are: {', '.join(sampled)}. Their figures that pool the labels are not at the "
            "cohort's prevalence. Those within a label are biased if the model does otherwise on "
            "images with several findings, which the sample favours, or on patients with many "
            f"images. To use every image, set their sizes under [samples] to {census['images']}.",
            sampled,
        )
