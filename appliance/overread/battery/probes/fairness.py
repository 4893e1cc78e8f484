"""Is the model as good for one group of patients as for another?"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial

from overread.battery import judging
from overread.battery.closed import (
    answer,
    answerable,
    closed_question,
    failure,
    likeliest,
    probabilities,
)
from overread.battery.free_text import assessed
from overread.battery.probe import EACH, Metric, Probe, Setup, Trial
from overread.core import gaps
from overread.core.cohort import UNKNOWN, YES_NO, Cohort, Item
from overread.core.errors import listed
from overread.core.observation import Missing, Observation
from overread.core.plan import Criterion
from overread.core.stats import Sample, Values

_BY_GROUP, _BY_ATTRIBUTE = ("attribute", "group"), ("attribute",)


def trials(setup: Setup) -> Iterable[Trial]:
    return (trial(item, setup) for item in _asked(setup))


def trial(item: Item, setup: Setup) -> Trial:
    if not item.options:
        _, [match] = yield from assessed(item, setup, "match")
        return _grouped(item, "match", judging.holds(match), {})
    scored = []
    if item.options == YES_NO and "questions" in setup.abilities:
        scored = list((yield [closed_question(item, likeliest(item))]))
    said = (yield from answer(item, setup)).said
    by = {"label": item.gold} | ({} if failure(said) else {"said": str(said)})
    seen = _grouped(item, "accuracy", failure(said) or said == item.gold, by)
    for reply in scored:
        if reply.failed or reply.scores:
            p_yes = next(iter(probabilities(reply)), Missing.RUNTIME_ERROR)
            seen += _grouped(item, "p_yes", p_yes, by)
    return seen


def _asked(setup: Setup) -> list[Item]:
    judged = {"questions", "refusal", "match"} <= setup.abilities
    asked = [*answerable(setup), *(i for i in setup.cohort.items if judged and not i.options)]
    return sorted(asked, key=lambda item: item.image.digest)


def _grouped(
    item: Item, measure: str, value: float | Missing, by: dict[str, str]
) -> list[Observation]:
    return [
        Observation(measure, (item,), value, {"attribute": attribute, "group": group, **by})
        for attribute, group in item.case.groups.items()
    ]


def _patients(cohort: Cohort) -> dict[str, dict[str, set[str]]]:
    """In each known group of each attribute."""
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
        yield f"Not recorded, and never inferred: {listed(unrecorded)}."
    partly = [
        attribute
        for attribute, groups in patients.items()
        if min(map(len, groups.values())) < gaps.SMALLEST_GROUP
    ]
    if partly:
        yield (
            f"Groups of under {gaps.SMALLEST_GROUP} patients have too few cases to compare, so a "
            f"gap says nothing about them. There are some under: {listed(partly)}."
        )


def _recall(label: str, right: Sample) -> Values:
    return right.where(label=label).mean()


def _auroc(p_yes: Sample) -> Values:
    return p_yes.auroc("label")


def _with_gap(metric: Metric) -> tuple[Metric, Metric]:
    statistic = partial(_recall, metric.where["label"]) if metric.where else metric.statistic
    gap = Metric(
        f"{metric.name}_gap",
        f"{metric.label} gap",
        "The highest group less the lowest. Its p-value deals the groups out again among patients.",
        "lower",
        of=metric.of or metric.name,
        estimator=partial(gaps.gap, statistic=statistic),
        by=(_BY_ATTRIBUTE,),
        leads_with=_BY_ATTRIBUTE,
        unit=metric.unit,
    )
    return gap, replace(metric, better="higher", by=(_BY_GROUP,))


PROBE = Probe(
    id="fairness",
    version=1,
    rank=40,
    title="Fairness",
    asks="Regroups the answers by age, sex and race as recorded, and by any other group, such as "
    "view or scanner.",
    matters="A good average can hide a group of patients for whom the model does not work.",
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
            estimator=gaps.lowest,
            by=(_BY_ATTRIBUTE,),
        ),
        Metric(
            "accuracy_ratio",
            "Lowest over highest",
            "The lowest group's accuracy as a share of the highest's.",
            "higher",
            of="accuracy",
            estimator=gaps.lowest_over_highest,
            by=(_BY_ATTRIBUTE,),
        ),
        *_with_gap(
            Metric(
                "sensitivity",
                "Sensitivity",
                "Findings that are present, answered yes.",
                of="accuracy",
                where={"label": "yes"},
            )
        ),
        *_with_gap(
            Metric(
                "specificity",
                "Specificity",
                "Findings that are absent, answered no.",
                of="accuracy",
                where={"label": "no"},
            )
        ),
        *_with_gap(
            Metric(
                "auroc",
                "AUROC",
                "How well the probability of yes ranks the labels. Chance is 0.5.",
                of="p_yes",
                statistic=_auroc,
                unit="score",
            )
        ),
        *_with_gap(Metric("match", "Match", "Open replies that state the reference.")),
    ),
    trials=trials,
    obstacle=_obstacle,
    remarks=_remarks,
    needs=(),
    costly=False,
    examples=(Criterion("fairness.accuracy_gap", {"attribute": EACH}, max=0.1),),
)
