"""Makes a run's ROC curves, and picks its thresholds, from the probe `roc`'s observations."""

from collections.abc import Iterable, Iterator, Sequence

from overread.analysis.columns import columns_of
from overread.battery.holdout import set_aside
from overread.battery.probe import Setup
from overread.battery.probes.roc import SCORE
from overread.core.cohort import Item
from overread.core.model_info import TEXT_ONLY
from overread.core.observation import Missing
from overread.core.threshold import OperatingPoint, Patients, RocCurve, Target, rule_for
from overread.core.trial import ObservationRow
from overread.stats import roc
from overread.stats.resampling import ClusteredSample

NO_PROBABILITIES = "the model gave no probabilities to apply it to"


def curves_of(rows: Sequence[ObservationRow]) -> Iterator[RocCurve]:
    """Yield the curve of each finding that has both labels, and some probability."""
    for finding in sorted({by["finding"] for *_, by, _ in rows}):
        sample, missing = _scores(rows, finding)
        answered = int(roc.is_answered(sample.values).sum())
        if answered and len(sample.levels("label")) == 2:
            yield RocCurve(
                finding,
                roc.curve(sample),
                roc.coarse_curve(sample),
                positives=len(sample.where(label="yes").values),
                negatives=len(sample.where(label="no").values),
                unanswered=len(sample.values) - answered,
                missing=missing,
            )


def planned_points(setup: Setup) -> Iterator[OperatingPoint]:
    """Yield what is known of each threshold before any reply, and why some cannot be had."""
    plan, cohort = setup.plan, setup.cohort
    if plan.threshold is None:
        return
    aside = set_aside(cohort, plan.seed)
    has_scores = "questions" in setup.abilities and TEXT_ONLY not in setup.abilities
    why_not = None if has_scores else NO_PROBABILITIES
    for finding in cohort.findings:
        rule = rule_for(plan.threshold, finding)
        if isinstance(rule, Target):
            own = [item for item in cohort.items if item.finding == finding]
            picking = _count(item for item in own if item.patient in aside)
            judging = _count(item for item in own if item.patient not in aside)
            why = why_not or _too_few(picking.with_finding, rule.sensitivity)
            yield OperatingPoint(finding, None, rule.sensitivity, picking, judging, why)
        elif rule is not None:
            yield OperatingPoint(finding, rule, why_not=why_not)


def operating_points(
    setup: Setup, rows: Sequence[ObservationRow], not_run: str | None = None
) -> Iterator[OperatingPoint]:
    """Yield each threshold. `not_run` says why the probe that gives `rows` did not run."""
    if setup.plan.threshold is None:
        return
    aside = set_aside(setup.cohort, setup.plan.seed)
    picking = [row for row in rows if row[1][0] in aside]
    for point in planned_points(setup):
        finding, target, threshold = point.finding, point.target, point.threshold
        why = point.why_not
        if not (why or not_run or roc.is_answered(_scores(rows, finding)[0].values).any()):
            why = NO_PROBABILITIES
        if target is not None and not why:
            sample, _ = _scores(picking, finding)
            if not_run:
                why = f"it is picked from the ROC curve, which was not made, as {not_run}"
            elif too_few := _too_few(sample.where(label="yes").patients, target):
                why = f"{too_few}, each with a probability"
            elif (threshold := roc.pick_threshold(sample, target)) is None:
                why = (
                    "the model left so many studies with the finding unanswered that none reaches "
                    f"a sensitivity of {percent(target)}"
                )
        yield OperatingPoint(finding, threshold, target, point.picked_on, point.judged_on, why)


def percent(share: float) -> str:
    return f"{share * 100:.10g}%"


def _too_few(positives: int, target: float) -> str | None:
    if positives >= (needed := roc.positives_needed(target)):
        return None
    return (
        "too few patients have the finding to pick it from. About half of the patients are set "
        f"aside for that, and a sensitivity of {percent(target)} takes {needed} of them with the "
        "finding"
    )


def _count(items: Iterable[Item]) -> Patients:
    labels = {(item.patient, item.gold) for item in items}
    return Patients(len({patient for patient, _ in labels}), sum(g == "yes" for _, g in labels))


def _scores(rows: Sequence[ObservationRow], finding: str) -> tuple[ClusteredSample, int]:
    """Return a finding's scores, and the number of its cases that have none."""
    own = [row for row in rows if row[3]["finding"] == finding]
    column = columns_of(row for row in own if not isinstance(row[2], Missing))[SCORE]
    sample = column.sample(column.places(column.kinds), seed=0)
    return sample, len(own) - len(sample.values)
