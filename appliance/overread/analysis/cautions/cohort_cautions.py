"""What a reader must know about the images that a run's figures come from."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from overread.analysis.cautions import study_cautions
from overread.analysis.cautions.caution import Caution
from overread.analysis.cautions.enrichment_cautions import of_an_unheeded_list, of_the_list
from overread.analysis.cautions.ingest_cautions import worded
from overread.analysis.cohorts import disagreement
from overread.battery.layout import HAVING, IMAGE_COUNT
from overread.battery.registry import Definitions, probes
from overread.core.cohort_counts import CohortCounts, Prediction, RunCohort, SampleSource
from overread.core.definitions import ProbeDefinition
from overread.core.plan import Plan
from overread.core.run import RunSpec
from overread.stats.subgroups import SMALLEST_GROUP

_DIRECTION = (
    "It favours images with rare or several findings, and patients with few images. Specificity "
    "is likely too low if other findings cause false alarms, and sensitivity too high if they "
    "draw the model's attention."
)


def cohort_cautions(run_spec: RunSpec, definitions: Definitions) -> list[Caution]:
    running = [definitions.probes[name] for name in run_spec.probes]
    if "questions" not in run_spec.abilities:  # only a probe's own size samples a vendor's drafts
        running = [replace(probe, costly=False) for probe in running]
    found = list(cautions_about(run_spec.cohort, run_spec.plan, running))
    if "questions" in run_spec.abilities:
        found += study_cautions.of_the_prompts(run_spec.plan.profile)
    return found


def cautions_about(
    counts: CohortCounts, plan: Plan, running: Collection[ProbeDefinition]
) -> Iterator[Caution]:
    """Give the cautions for a selected cohort."""
    slices = counts.slices
    if isinstance(counts, RunCohort):
        yield from study_cautions.of_the_cases(counts, plan)
        if counts.enrichment:
            yield from of_the_list(counts.enrichment, plan)
        if counts.unheeded_list:
            yield of_an_unheeded_list(counts.unheeded_list)
        slices = counts.shown.single_slices if counts.shown else slices
    yield from _of_confounders(counts.predictors or (), plan, running)
    if counts.shortcuts:
        yield Caution(
            "The question set's wording or usual answers give some answers away.",
            "A model that never looks at the image would look accurate.",
            "Read accuracy beside informedness, which only the image can raise.",
        )
    if slices:
        share = "Each image is" if slices == counts.images else "Some images are"
        yield Caution(
            f"{share} a single slice or frame of a volume or a multi-frame study.",
            "A study's label may not show on it, so a miss may not be the model's fault.",
            "Sensitivity is likely too low, and no figure says how the model reads those studies "
            "whole. Give labels that were made for these very images. Or, for CT and MR, ingest "
            "with --whole-studies and give a profile that shows the volume.",
        )
    readers = {name: n for name, n in counts.readers.items() if name in counts.findings}
    yield from disagreement.cautions_of(readers)
    yield from _of_the_ingest(counts)
    yield from _of_the_limit(counts, plan)
    yield from _of_probes_samples(counts, plan, running)


def sample_of(counts: CohortCounts, plan: Plan) -> SampleSource | None:
    """Describe the sample that the plan's limit drew, if it drew one."""
    if isinstance(counts, RunCohort) and counts.predictors is None:  # as the first release drew it
        is_sample = plan.limit == counts.images < counts.out_of
        return SampleSource(of=counts.out_of, disjoint=False) if is_sample else None
    return counts.sample


def _of_confounders(
    found: Sequence[Prediction], plan: Plan, running: Collection[ProbeDefinition]
) -> Iterator[Caution]:
    matching = next(probe for probe in (*running, *probes().values()) if probe.matches_confounders)
    by_attribute: dict[str, list[Prediction]] = defaultdict(list)
    for each in found:
        if each.predicts:
            by_attribute[each.attribute].append(each)
    by_a_part = {each.finding for name in HAVING.values() for each in by_attribute.get(name, ())}
    for attribute, own in by_attribute.items():
        if attribute == IMAGE_COUNT and by_a_part.issuperset(each.finding for each in own):
            continue  # the caution about that part has said it
        is_layout = attribute in (*HAVING.values(), IMAGE_COUNT)
        subject = attribute.capitalize() if is_layout else f"The attribute {attribute}"
        names = [each.finding or "a question of the question set" for each in own]
        figures = ", ".join(
            f"{each.value:.0%} for {name}"
            for name, each in zip(names, own, strict=True)
            if each.patients >= SMALLEST_GROUP
        )
        if matching in running:
            remedy = (
                f"The pairs of {matching.id} are matched on {attribute}, so limit {matching.id} by "
                "finding too, or "
            )
        elif not plan.includes(matching.id):
            remedy = f"Add the probe {matching.id}, whose pairs are matched on {attribute}, or "
        else:
            remedy = f"The probe {matching.id} cannot be assessed here, so "
        yield Caution(
            f"{subject} alone predicts the label for {', '.join(names)}.",
            "A model that only recognises this confounder would look accurate.",
            (f"Its balanced accuracy is {figures}. " if figures else "")
            + remedy
            + "choose studies so that each label has the same mix"
            + ("." if is_layout else f" of {attribute}."),
        )


def _of_the_ingest(counts: CohortCounts) -> Iterator[Caution]:
    without_a_case = counts.studies_without_a_case if isinstance(counts, RunCohort) else 0
    partial = counts.partial_studies if isinstance(counts, RunCohort) else 0
    for count, words in worded(counts.case_notes, without_a_case, partial):
        # A report gives no count that could point to a patient.
        shown = f"{count:,}" if count >= SMALLEST_GROUP else f"under {SMALLEST_GROUP}"
        yield Caution(f"{words.counted}: {shown}.", words.effect, words.detail)


def _of_the_limit(counts: CohortCounts, plan: Plan) -> Iterator[Caution]:
    if not (drawn := sample_of(counts, plan)):
        return
    fact = f"A sample of {counts.images} of {drawn.of} images favours rare labels."
    questions = counts.questions.yes_no + counts.questions.multiple_choice
    design = counts.enrichment if isinstance(counts, RunCohort) else None
    if counts.machine_read and not (design and design.is_enriched):
        yield Caution(
            "The sample was drawn by labels that a machine read.",
            "Sensitivity says little about findings that it overlooked in a report.",
            "If the model misses those more often and the sample holds none, it is too high.",
        )
    if drawn.disjoint and len(counts.findings) + bool(questions) > 1:
        yield Caution(
            fact,
            "Figures that pool the findings or the labels may be biased either way.",
            "That includes pooled sensitivity and specificity, since the sample changes the mix of "
            "findings. Each finding's own sensitivity and specificity are unbiased, as the draw is "
            "random within each of its labels. Leave out --limit to use every image.",
        )
    elif drawn.disjoint:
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
    counts: CohortCounts, plan: Plan, running: Collection[ProbeDefinition]
) -> Iterator[Caution]:
    own = [
        probe
        for probe in running
        if probe.is_sampled(plan.samples) and plan.sample_size(probe.id) < counts.images
    ]
    if sampled := [probe.id for probe in own]:
        is_clinical = any(metric.clinical for probe in own for metric in probe.metrics)
        which = "Sensitivity, specificity and their other" if is_clinical else "Their"
        yield Caution(
            "Some probes use a sample that favours rare labels.",
            f"{which} figures may be biased either way.",
            f"They are: {', '.join(sampled)}. Their figures that pool the labels are not at the "
            "cohort's prevalence. Those within a label are biased if the model does otherwise on "
            "images with several findings, which the sample favours, or on patients with many "
            f"images. To use every image, set their sizes under [samples] to {counts.images}.",
            sampled,
        )
