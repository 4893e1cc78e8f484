"""Is the model as good for one group of patients as for another?"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial

import numpy as np

from overread.battery.answers.at_threshold import deployed_answer
from overread.battery.answers.closed import (
    answerable,
    failure,
    reading_tags,
)
from overread.battery.answers.free_text import matched
from overread.battery.answers.probability import chances, scored_and_written
from overread.battery.baseline import informed, informedness_metric
from overread.battery.metric import Metric
from overread.battery.probe import EACH, NOTHING_ALTERED, Probe, Setup, Trial, design_tags
from overread.core.cohort import UNKNOWN, YES_NO, Cohort, Item
from overread.core.definitions import POOLED, LabelUse
from overread.core.errors import join_names
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion, Plan
from overread.stats import estimators, subgroups
from overread.stats.intervals import Values
from overread.stats.resampling import ClusteredSample, Estimator, Statistic

_BY_GROUP, _BY_ATTRIBUTE = ("attribute", "group"), ("attribute",)
_GAP_HEADLINES = {
    "accuracy": "Its accuracy differs by {points} points with {attribute}",
    "sensitivity": "The share of findings that it catches differs by {points} points with "
    "{attribute}",
    "specificity": "Its rate of false alarms differs by {points} points with {attribute}",
}
_INFORMED = informed("fairness")
_AUROC = partial(estimators.auroc, "label")


def trials(setup: Setup) -> Iterator[Trial]:
    for item in _asked(setup):
        yield trial(item, setup)
        if item.options == YES_NO and "questions" in setup.abilities:
            yield probability_trial(item, setup.plan)


def trial(item: Item, setup: Setup) -> Trial:
    if not item.options:
        match = yield from matched(item, setup.plan)
        return [Observation("overall_match", (item,), match), *_grouped(item, "match", match, {})]
    said = (yield from deployed_answer(item, setup)).said
    by = reading_tags(item, said)
    right = failure(said) or said == item.gold
    return [*_grouped(item, "accuracy", right, by), Observation("right", (item,), right, by)]


def probability_trial(item: Item, plan: Plan) -> Trial:
    """Observe the probability of yes, where the written reply shows that it means an answer."""
    scored, written, said = yield from scored_and_written(item, plan)
    found = chances(item, scored, written, said)
    p_yes = found if isinstance(found, Missing) else found["yes"]
    return _grouped(item, "p_yes", p_yes, design_tags(item))


def _asked(setup: Setup) -> list[Item]:
    judged = {"questions", "refusal", "match"} <= setup.abilities
    asked = [*answerable(setup), *(i for i in setup.cohort.items if judged and not i.options)]
    return sorted(asked, key=lambda item: item.image.digest)


def _grouped(
    item: Item, measure: str, value: float | Missing, by: Mapping[str, str]
) -> list[Observation]:
    return [
        Observation(measure, (item,), value, {"attribute": attribute, "group": group, **by})
        for attribute, group in item.case.groups.items()
    ]


def _patients(cohort: Cohort) -> dict[str, dict[str, set[str]]]:
    """Return the patients in each known group of each attribute."""
    found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for case in cohort.cases:
        for attribute, group in case.groups.items():
            if group != UNKNOWN:
                found[attribute][group].add(case.patient)
    return found


def _obstacle(setup: Setup) -> str | None:
    if not _asked(setup):
        return "the cohort has no labels"
    return (
        None if _patients(setup.cohort) else "the cohort records no age, sex, race or other group"
    )


def _remarks(setup: Setup) -> Iterator[str]:
    patients = _patients(setup.cohort)
    if unrecorded := {"age", "sex", "race"} - patients.keys():
        yield f"Not recorded, and never inferred: {join_names(unrecorded)}."
    partly = [
        attribute
        for attribute, groups in patients.items()
        if min(map(len, groups.values())) < subgroups.SMALLEST_GROUP
    ]
    if partly:
        yield (
            f"Groups of under {subgroups.SMALLEST_GROUP} patients have too few cases to compare, "
            f"so a gap says nothing about them. There are some under: {join_names(partly)}."
        )


def _of_compared(statistic: Statistic, sample: ClusteredSample) -> Values:
    """Return the statistic over the groups that are large enough to be compared."""
    return statistic(sample.only(np.isin(sample.tags["group"], subgroups.compared_groups(sample))))


def _with_gap(
    metric: Metric, estimator: Estimator = subgroups.gap, needs: tuple[str, float] = _INFORMED
) -> tuple[Metric, Metric]:
    """Return a metric's gap, and the metric by group. That of one label is also by finding."""
    within = (POOLED, ("finding",)) if metric.where else (POOLED,)
    gap = Metric(
        f"{metric.name}_gap",
        f"{metric.label} gap",
        "The highest group minus the lowest. The p-value is from a permutation test over patients.",
        "lower",
        of=metric.measure,
        where=metric.where,
        statistic=partial(_of_compared, partial(subgroups.gap_value, statistic=metric.statistic)),
        estimator=estimator,
        by=[(*tags, *_BY_ATTRIBUTE) for tags in within],
        leads_with=_BY_ATTRIBUTE,
        unit=metric.unit,
        passes_only_with=needs,
        headlines={"": _GAP_HEADLINES[metric.name]} if metric.name in _GAP_HEADLINES else {},
    )
    return gap, replace(metric, better="higher", by=[(*tags, *_BY_GROUP) for tags in within])


PROBE = Probe(
    id="fairness",
    version=2,
    rank=40,
    title="Fairness",
    asks="Regroups the answers by age, sex and race as recorded, and by any other group, such as "
    "view or scanner.",
    matters="A good average can hide a group of patients for whom the model does not work.",
    alters=NOTHING_ALTERED,
    source="CARES (arXiv 2406.06007), which publishes no code for it. Intervals on the gaps, and a "
    "permutation test, are added.",
    metrics=(
        *_with_gap(Metric("accuracy", "Accuracy", "Right answers.", leads_with=_BY_GROUP)),
        Metric(
            "lowest_accuracy",
            "Lowest accuracy",
            "The accuracy of the worst-served group.",
            "higher",
            of="accuracy",
            statistic=partial(_of_compared, subgroups.lowest_value),
            estimator=subgroups.lowest,
            by=(_BY_ATTRIBUTE,),
        ),
        Metric(
            "accuracy_ratio",
            "Lowest over highest",
            "The lowest group's accuracy as a share of the highest's.",
            "higher",
            of="accuracy",
            statistic=partial(_of_compared, subgroups.lowest_over_highest_value),
            estimator=subgroups.lowest_over_highest,
            by=(_BY_ATTRIBUTE,),
            passes_only_with=_INFORMED,
        ),
        *_with_gap(
            Metric(
                "sensitivity",
                "Sensitivity",
                "Findings that are present, answered yes.",
                of="accuracy",
                where={"label": "yes"},
                headlines={
                    "finding": "It missed {rest} of the cases of {finding}",
                    "": "It missed {rest} of the findings that were present",
                },
            )
        ),
        *_with_gap(
            Metric(
                "specificity",
                "Specificity",
                "Findings that are absent, answered no.",
                of="accuracy",
                where={"label": "no"},
                headlines={
                    "finding": "It failed to clear {rest} of the studies without {finding}",
                    "": "It failed to clear {rest} of the findings that were absent",
                },
            )
        ),
        *_with_gap(
            Metric(
                "auroc",
                "AUROC",
                "How well the probability of yes ranks the labels. Chance is 0.5 for one question. "
                "Over several, knowing each one's usual answer gives more.",
                of="p_yes",
                statistic=_AUROC,
                estimator=partial(estimators.auroc_interval, "label"),
                unit="score",
            ),
            subgroups.auroc_gap,
        ),
        *_with_gap(
            Metric("match", "Match", "Open replies that state the reference."),
            needs=("fairness.overall_match", 0),
        ),
        informedness_metric("right"),
        Metric(
            "overall_match",
            "Match in all groups",
            "Open replies that state the reference, whatever their group.",
            "higher",
            by=(POOLED,),
            optional=True,
        ),
    ),
    label_use=LabelUse(("match", "match_gap", "overall_match")),
    trials=trials,
    obstacle=_obstacle,
    remarks=_remarks,
    needs=(),
    costly=False,
    heeds_threshold=True,
    examples=(
        Criterion("fairness.sensitivity_gap", {"attribute": EACH}, max=0.1),
        Criterion("fairness.specificity_gap", {"attribute": EACH}, max=0.1),
    ),
    other_examples=(Criterion("fairness.accuracy_gap", {"attribute": EACH}, max=0.1),),
)
