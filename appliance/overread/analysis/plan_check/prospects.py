"""Sets each criterion of a plan against the cohort, the model's route and the judge."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from overread.analysis.label_sources import PRIORS_LABELS, rests_on_read_labels
from overread.analysis.plan_check import chances, readiness
from overread.analysis.plan_check.hindrances import Counted, counted_by, hindrance_to, rate_to_show
from overread.analysis.plan_check.record import (
    Cause,
    Decidable,
    Grades,
    Hindrance,
    PlanCheck,
    Prospect,
    Route,
    UseProspect,
)
from overread.analysis.plan_check.routes import hindrance_of
from overread.analysis.review.grade_forecast import LABELS_A_FINDING, MOST_LABELS
from overread.battery.holdout import targets
from overread.battery.metric import Metric
from overread.battery.probe import Setup
from overread.battery.probes import pairs
from overread.battery.registry import metrics, obstacle, planned_probes, probes
from overread.battery.uses.coverage import COVERS, bears_on
from overread.core.cohort_counts import RunCohort
from overread.core.definitions import MISMATCHED
from overread.core.plan import Criterion, Use
from overread.stats import estimators
from overread.stats.resampling import Statistic

_OF_THE_ANSWER: Mapping[Statistic, tuple[str, str]] = {
    estimators.ppv: ("yes", "no"),
    estimators.npv: ("no", "yes"),
}
"""For a predictive value, the label that its answer names, and the other."""

_A_GOOD_MODEL = f"a model that is right {chances.GOOD:.0%} of the time"


def prospects_of(setup: Setup, counts: RunCohort, route: Route, *, exact: bool = True) -> PlanCheck:
    """Check the plan. Unless `exact`, the setup's pairs only stand in for those to be mined."""
    plan = setup.plan
    obstacles = {probe.id: obstacle(probe, setup) for probe in planned_probes(plan)}
    criteria = [_prospect(each, setup, counts, route, obstacles) for each in plan.criteria]
    criteria = criteria if exact else list(map(_on_estimated_pairs, criteria))
    uses = [_of_use(use, setup, criteria) for use in plan.uses]
    return PlanCheck(plan, counts, route, criteria, uses, list(readiness.warnings(setup, counts)))


def _on_estimated_pairs(found: Prospect) -> Prospect:
    """Return a prospect in which an estimated count of pairs rules nothing out."""
    if found.criterion.probe != pairs.PROBE.id or found.cause != "cohort" or found.patients is None:
        return found
    return found.replace(decidable=Decidable.DOUBTFUL, reason=f"by an estimate, {found.reason}")


def _prospect(
    criterion: Criterion,
    setup: Setup,
    counts: RunCohort,
    route: Route,
    obstacles: Mapping[str, str | None],
) -> Prospect:
    found = Prospect(**asdict(criterion), decidable=Decidable.YES)
    if barred := _bar_to(criterion, setup, counts, route, obstacles):
        return _hindered(found, *barred)
    metric, probe = metrics()[criterion.metric], probes()[criterion.probe]
    own = probe.narrowed(setup)
    counted = counted_by(criterion, own)
    hindrance = hindrance_to(criterion, setup, [n for n, why in obstacles.items() if not why])
    found = found.replace(patients=len(set(counted.patients)))
    if hindrance and hindrance.is_certain:
        return _hindered(found, "cohort", _allowing_for_a_target(hindrance, criterion, setup))
    found = found.replace(grades=_grades(criterion, counted, counts, route))
    if metric.statistic in _OF_THE_ANSWER and criterion.min is not None:
        chance, hindrance = _of_predictive_value(criterion, own)
    elif _is_a_plain_rate(criterion, metric) and counted.patients and not probe.wordings:
        chance, hindrance = _of_rate(criterion, counted)
    else:
        chance = None
    if hindrance and (chance is None or chance < chances.LIKELY):
        found = _hindered(found, "cohort", _allowing_for_a_target(hindrance, criterion, setup))
    return found.replace(chance=chance)


def _allowing_for_a_target(hindrance: Hindrance, criterion: Criterion, setup: Setup) -> Hindrance:
    if not (probes()[criterion.probe].heeds_threshold and targets(setup.cohort, setup.plan)):
        return hindrance
    doubled = "Half of the patients go to picking the threshold, so add twice as many."
    return hindrance._replace(remedy=f"{hindrance.remedy} {doubled}")


def _hindered(found: Prospect, cause: Cause, hindrance: Hindrance) -> Prospect:
    decidable = Decidable.NO if hindrance.is_certain else Decidable.DOUBTFUL
    return found.replace(
        decidable=decidable, cause=cause, reason=hindrance.reason, remedy=hindrance.remedy
    )


def _bar_to(
    criterion: Criterion,
    setup: Setup,
    counts: RunCohort,
    route: Route,
    obstacles: Mapping[str, str | None],
) -> tuple[Cause, Hindrance] | None:
    """Say why a criterion will have no figure that could decide it, however many the patients."""
    metric, probe = metrics()[criterion.metric], probes()[criterion.probe]
    if probe.id not in obstacles:
        return "plan", Hindrance("its probe is not in the plan", f"Add {probe.id} to the probes.")
    if MISMATCHED in metric.where:
        return "plan", Hindrance("the judge alone rules on this baseline", "Drop the limit.")
    if found := hindrance_of(route, criterion, setup.plan):
        return found
    if probe is pairs.PROBE and not (route.can_mine or pairs.published(setup.cohort)):
        return "route", Hindrance("mining needs DINOv2", "Bring it with `overread fetch`.")
    if why := obstacles[probe.id]:
        return "cohort", Hindrance(why, "Provide what is lacking, or drop the limit.")
    if metric.statistic in _OF_THE_ANSWER and criterion.by["finding"] not in setup.prevalence:
        return "plan", Hindrance("the finding has no prevalence", "State it in the plan.")
    if probe.label_use.of_priors and rests_on_read_labels(counts, probe, metric, criterion.by):
        return "cohort", Hindrance(PRIORS_LABELS, "Give the priors' labels in a label sheet.")
    return None


def _is_a_plain_rate(criterion: Criterion, metric: Metric) -> bool:
    """Say whether it limits a share of cases from the side on which a good model lies."""
    side = "lower" if criterion.min is None else "higher"
    return metric.unit == "rate" and metric.is_mean and metric.better == side


def _of_rate(criterion: Criterion, counted: Counted) -> tuple[float, Hindrance | None]:
    limit = rate_to_show(criterion)
    if (chance := chances.chance_of_rate(counted.patients, limit)) >= chances.LIKELY:
        return chance, None
    more = chances.more_for_rate(counted.patients, limit)
    return chance, Hindrance(
        f"with {len(set(counted.patients))} {counted.what}, {_A_GOOD_MODEL} passes it in "
        f"{chance:.0%} of audits",
        f"About {more} more would make that {chances.ASSURED:.0%}."
        if more
        else "Only a better model, or an easier limit, would change that.",
        is_certain=False,
    )


def _of_predictive_value(criterion: Criterion, own: Setup) -> tuple[float | None, Hindrance | None]:
    finding, limit = criterion.by["finding"], criterion.min or 0
    labels = _OF_THE_ANSWER[metrics()[criterion.metric].statistic]
    asked = [item for item in own.cohort.closed if item.finding == finding]
    ours, others = ([each.patient for each in asked if each.gold == label] for label in labels)
    if not (ours and others):
        return None, Hindrance("it needs studies with and without the finding", "Add the others.")
    stated = own.plan.prevalence.get(finding)
    if stated is None:
        return None, None
    share = stated if labels[0] == "yes" else 1 - stated
    chance = chances.chance_of_predictive_value(ours, others, share, limit)
    good = chances.good_predictive_value(share)
    return chance, Hindrance(
        f"at a prevalence of {stated:.1%}, {_A_GOOD_MODEL} reaches {good:.0%}, and passes it in "
        f"{chance:.0%} of audits",
        f"Add patients {'without' if labels[0] == 'yes' else 'with'} it, or ease the limit."
        if good > limit
        else "Only a better model, or an easier limit, would change that.",
        is_certain=False,
    )


def _grades(criterion: Criterion, counted: Counted, counts: RunCohort, route: Route) -> Grades:
    metric, probe = metrics()[criterion.metric], probes()[criterion.probe]
    labels = replies = 0
    if rests_on_read_labels(counts, probe, metric, criterion.by):
        findings = 1 if "finding" in criterion.by else len(counts.machine_read)
        labels = min(LABELS_A_FINDING * findings, MOST_LABELS, counts.images * findings)
    if counted.patients and not metric.by_rule:
        replies = len(counted.patients)
        if _is_a_plain_rate(criterion, metric):
            replies = chances.grades_for_rate(counted.patients, rate_to_show(criterion))
    is_closed = set(probe.needs) <= {"questions"} and route.kind != "drafts"
    return Grades(replies=replies, if_prose=is_closed, labels=labels)


def _of_use(use: Use, setup: Setup, criteria: Sequence[Prospect]) -> UseProspect:
    if why := readiness.uncovered(use, setup):
        remedy = (
            "Set `adopted = true`, which brings the use's own limits, or set a firm limit on "
            f"{next(iter(COVERS[use]))}."
        )
        if use is Use.FLAGGING and not setup.cohort.findings:
            remedy = "Ingest a label sheet, or read findings from the reports."
        elif use is Use.QUESTIONS and "questions" not in setup.abilities:
            remedy = "Audit the model itself, or drop the use."
        return UseProspect(use=use, decidable=Decidable.NO, reason=why, remedy=remedy)
    if why := readiness.lacks_a_label(use, setup):
        remedy = "Add the studies that are lacking."
        return UseProspect(use=use, decidable=Decidable.NO, reason=why, remedy=remedy)
    own = [each.decidable for each in criteria if bears_on(use, each.criterion, setup.plan.uses)]
    worst = max(own, key=list(Decidable).index)
    return UseProspect(use=use, decidable=worst, reason=None, remedy=None)
