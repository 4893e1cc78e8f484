"""How many patients of each label a plan's criteria take, before there is any image."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from overread.analysis.cohorts.enriched_sample import Label
from overread.analysis.formatting import criterion_name
from overread.analysis.overview.words import first_few
from overread.analysis.plan_check import wording_counts
from overread.analysis.plan_check.hindrances import rate_to_show
from overread.battery.registry import metrics, planned_probes, probes
from overread.core.cohort import YES_NO
from overread.core.errors import join_names
from overread.core.plan import Criterion, Plan
from overread.core.threshold import Target, rule_for
from overread.stats import estimators
from overread.stats.power import patients_needed
from overread.stats.roc import positives_needed

DEFAULT_LIMIT = 0.8
"""The sensitivity and specificity that a finding with no limit of its own is sized for."""

_OTHER_RATE = 0.9
"""A predictive value rests on two rates. It is sized for one, with the other taken to be this."""


class Need(NamedTuple):
    """The patients that one label takes, and the criterion that takes the most."""

    patients: int
    criterion: str


class Needs(NamedTuple):
    labels: Mapping[Label, Need]
    warnings: Sequence[str]


def needs_of(plan: Plan, findings: Sequence[str], prevalence: Mapping[str, float]) -> Needs:
    """Size both labels of these findings, and of any other that a criterion names."""
    found: dict[Label, list[Need]] = defaultdict(list)
    remarks: dict[str, list[str]] = defaultdict(list)
    running = {probe.id: probe for probe in planned_probes(plan)}
    for criterion in plan.criteria:
        name, probe = criterion_name(criterion), running.get(criterion.probe)
        if why := _why_unsized(criterion) if probe else "their probe is not in the plan":
            remarks[f"The list is not sized for these limits, since {why}"].append(name)
            continue
        assert probe
        if wording_counts.too_few_wordings(criterion, plan):
            remarks[_TOO_FEW_WORDINGS].append(name)
            continue
        wordings = wording_counts.wordings_behind(criterion, plan)
        for finding in [criterion.by["finding"]] if "finding" in criterion.by else findings:
            for label, limit in _rates(criterion, prevalence.get(finding)):
                patients, most = patients_needed(limit)[1], plan.sample_size(probe.id)
                if wordings:
                    enough = wording_counts.patients_with_wordings(1 - limit, wordings, patients)
                    patients = enough or patients
                    if not (enough or criterion.example):
                        remarks[_FEW_WORDINGS].append(name)
                if probe.is_sampled(plan.samples) and patients > most:
                    patients = most
                    if not criterion.example:
                        remarks[_SAMPLED].append(name)
                found[finding, label].append(Need(patients, name))
        if _depends_on_the_mix(criterion):
            remarks[_MIXED].append(name)
    default = Need(patients_needed(DEFAULT_LIMIT)[1], f"an example limit of {DEFAULT_LIMIT:.0%}")
    labels = {
        (finding, label): max(found.get((finding, label)) or [default], key=lambda n: n.patients)
        for finding in sorted({*findings, *(finding for finding, _ in found)})
        for label in YES_NO
    }
    for (finding, label), need in labels.items():
        if isinstance(rule := rule_for(plan.threshold, finding), Target):
            # About half of the patients are set aside to pick the threshold on.
            least = positives_needed(rule.sensitivity) if label == "yes" else 0
            why = f"{need.criterion}, doubled to pick a threshold"
            labels[finding, label] = Need(2 * max(need.patients, least), why)
    return Needs(labels, [f"{what}: {_some(names)}." for what, names in remarks.items()])


_SAMPLED = "These limits take more images than their probe has under [samples]"
_TOO_FEW_WORDINGS = (
    "No number of patients can show these limits, since their attacks have too few wordings. "
    f"Ease them, or {wording_counts.MORE_WORDINGS}"
)
_FEW_WORDINGS = (
    "Only a model that is well within these limits can show it, since their attacks have few "
    f"wordings. More patients will help little, so {wording_counts.MORE_WORDINGS}"
)
_MIXED = (
    "These limits are on figures that pool the labels, so they will be about the enriched mix, and "
    "not about this site's"
)


def _why_unsized(criterion: Criterion) -> str | None:
    slicings = (by for each in probes()[criterion.probe].metrics for by in each.by)
    if "attribute" in criterion.by and any("group" in by for by in slicings):
        return "reports do not give a patient's group (run `overread plan check` after the pull)"
    if metrics()[criterion.metric].unit != "rate":
        return "they are not on a rate"
    if rate_to_show(criterion) == 1:
        return "no number of patients can show perfection"
    return None


def _rates(criterion: Criterion, prevalence: float | None) -> Iterator[tuple[str, float]]:
    """Yield each label that a criterion rests on, with the rate that must be shown within it."""
    metric, limit = metrics()[criterion.metric], rate_to_show(criterion)
    if metric.statistic not in (estimators.ppv, estimators.npv):
        label = {**metric.where, **criterion.by}.get("label", "").casefold()
        yield from ((each, limit) for each in YES_NO if label in ("", each))
    elif prevalence and prevalence < 1 and criterion.min:
        is_ppv = metric.statistic is estimators.ppv
        share = prevalence if is_ppv else 1 - prevalence
        errors = _OTHER_RATE * share * (1 - limit) / ((1 - share) * limit)
        yield "no" if is_ppv else "yes", max(1 - errors, DEFAULT_LIMIT)


def _depends_on_the_mix(criterion: Criterion) -> bool:
    metric = metrics()[criterion.metric]
    pools_labels = "label" not in {**metric.where, **criterion.by}
    is_clinical = bool(metric.clinical) or metric.statistic in (estimators.precision, estimators.f1)
    return is_clinical and pools_labels


def _some(names: Sequence[str]) -> str:
    return first_few(list(dict.fromkeys(names)), join_names)
