"""What stands between a limit and its decision, and how many more studies would remove that."""

import math
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from overread.analysis import thresholds
from overread.analysis.decisions import Decision
from overread.analysis.label_sources import PRIORS_LABELS
from overread.analysis.overview.evidence import Evidence, Span
from overread.analysis.plan_check.hindrances import rate_to_show
from overread.analysis.plan_check.wording_counts import wordings_behind
from overread.battery.registry import metrics
from overread.core.definitions import MISMATCHED, probe_of
from overread.core.model_info import awaits_parity
from overread.core.observation import MetricValue
from overread.core.plan import Criterion, Result
from overread.core.run import METHOD
from overread.stats import intervals
from overread.stats.power import patients_needed

MOST_STUDIES = 5000
"""A limit that takes more studies than this is too close to call."""


class Obstacle(Enum):
    UNFINISHED = auto()
    NOT_MEASURED = auto()
    PARITY = auto()
    OLD_METHOD = auto()
    NO_THRESHOLD = auto()
    UNREAD = auto()
    NO_PROBABILITIES = auto()
    EMPTY_REPLIES = auto()
    PRIORS = auto()
    UNDECIDABLE = auto()
    NO_SUPPORT = auto()
    TOO_CLOSE = auto()
    GRADES = auto()
    STUDIES = auto()


class Forecast(NamedTuple):
    """The obstacle to one limit.

    Attributes:
        studies: The further studies that would decide it, if they go as those so far have.
        of: The figure that those studies must count in, which may be one that the limit needs.
        in_all: The figure is withheld, so `studies` is what a good model takes in all.
        needs_both: It takes grades as well as studies, and not either.
        wordings: The further wordings of an attack that it takes too, since they are a sample.
        at_large: The studies are counted over all that the probe used, and not of one kind.
    """

    obstacle: Obstacle
    studies: int | None = None
    grades: int | None = None
    of: MetricValue | None = None
    in_all: bool = False
    needs_both: bool = False
    wordings: int = 0
    at_large: bool = False


def forecast(evidence: Evidence, decision: Decision) -> Forecast:
    """Return the forecast for a limit that has neither passed nor failed."""
    figure, rules, criterion = decision.figure, evidence.results.rules, decision.criterion
    if not evidence.results.complete:
        return Forecast(Obstacle.UNFINISHED)
    if figure is None:
        return Forecast(Obstacle.NOT_MEASURED)
    if MISMATCHED in decision.metric.where or _is_perfection(decision):
        return Forecast(Obstacle.UNDECIDABLE)
    if obstacle := _beyond_more_cases(evidence, figure):
        return Forecast(obstacle)
    grades = grades_needed(evidence, decision)
    if figure.awaits_grades or rules.awaits_labels(figure):
        return Forecast(Obstacle.GRADES, grades=grades)
    if criterion.decide(figure.low, figure.high) is not Result.INCONCLUSIVE:
        if decision.unchecked:
            return Forecast(Obstacle.GRADES, grades=grades)
        return _of_the_support(evidence, decision, figure, grades)
    return _more_studies(evidence, decision, figure, criterion, grades)


def grades_needed(evidence: Evidence, decision: Decision) -> int | None:
    """Return the grades that a limit takes, unless that number could count a small group."""
    is_hidden = decision.figure is None or evidence.shown(decision.figure).n is None
    if is_hidden and decision.grades_needed:
        return 50 * math.ceil(decision.grades_needed / 50)
    return decision.grades_needed


def _is_perfection(decision: Decision) -> bool:
    criterion, figure = decision.criterion, decision.figure
    is_flawless = figure is not None and figure.value in (None, criterion.min, criterion.max)
    is_end = criterion.min == 1 or criterion.max == 0
    return decision.metric.unit == "rate" and is_end and is_flawless


def _beyond_more_cases(evidence: Evidence, figure: MetricValue) -> Obstacle | None:
    points = evidence.results.run.stats.thresholds
    if evidence.results.rules.lacks_threshold(figure) or thresholds.bars_every_pass(points):
        return Obstacle.NO_THRESHOLD
    if figure.unread and not figure.awaits_grades:
        return Obstacle.NO_PROBABILITIES if figure.lacks_probabilities else Obstacle.UNREAD
    if evidence.spec.method < METHOD:
        return Obstacle.OLD_METHOD
    if awaits_parity(evidence.spec.model):
        return Obstacle.PARITY
    if evidence.results.rules.awaits_labels(figure) == PRIORS_LABELS:
        return Obstacle.PRIORS
    return Obstacle.EMPTY_REPLIES if figure.incomplete and not figure.awaits_grades else None


def _of_the_support(
    evidence: Evidence, decision: Decision, figure: MetricValue, grades: int | None
) -> Forecast:
    """Forecast a limit whose own interval is decided, but which needs another figure too."""
    rules = evidence.results.rules
    is_met = decision.criterion.decide(figure.low, figure.high) is Result.PASS
    needed = rules.supporting_limit(figure) if is_met else None
    if needed is None or (supporting := rules.named(needed)) is None:
        return Forecast(Obstacle.GRADES if grades else Obstacle.NO_SUPPORT, grades=grades)
    if obstacle := _beyond_more_cases(evidence, supporting):
        return Forecast(obstacle)
    now = needed.decide(supporting.low, supporting.high)
    if grades or (now is Result.PASS and rules.unchecked(supporting)):
        return Forecast(Obstacle.GRADES, grades=grades)
    if now is not Result.INCONCLUSIVE or (supporting.value or 0) <= (needed.min or 0):
        return Forecast(Obstacle.NO_SUPPORT)
    return _more_studies(evidence, decision, supporting, needed, None)


def _more_studies(
    evidence: Evidence,
    decision: Decision,
    figure: MetricValue,
    criterion: Criterion,
    grades: int | None,
) -> Forecast:
    """Count from the figure as it is shown, so that the number reveals no withheld count."""
    metric, shown = evidence.results.definitions.metrics[figure.id], evidence.shown(figure)
    factor = 2 if _has_patients_set_aside(evidence, figure) else 1
    both = decision.unchecked and not grades
    is_a_rate = metric.unit == "rate" and (metric.is_mean or metric.averages is not None)
    if (span := evidence.span(figure)) is None:
        limit = rate_to_show(criterion)
        total = factor * patients_needed(limit)[1] if is_a_rate and 0 < limit < 1 else None
        return Forecast(Obstacle.STUDIES, total, None, figure, in_all=True, needs_both=both)
    growth = _growth_of_a_rate(span, criterion) if is_a_rate else _growth(span, criterion)
    at_large = not (shown.patients or is_a_rate)
    now = shown.patients or span.effective_size
    if at_large:
        now = evidence.cases_of(probe_of(figure.id))
    if (more := factor * now * (growth - 1)) > MOST_STUDIES:
        return Forecast(Obstacle.GRADES if grades else Obstacle.TOO_CLOSE, grades=grades)
    studies = max(math.ceil(round(more, 6)), 1)
    if studies > 100 or not (is_a_rate and shown.patients):
        studies = 10 * math.ceil(studies / 10)
    dealt = wordings_behind(criterion, evidence.spec.plan) if figure.id in metrics() else 0
    wordings = math.ceil(min(dealt, now) * growth) - dealt if dealt else 0
    found = Forecast(Obstacle.STUDIES, studies, grades, figure, needs_both=both)
    return found._replace(wordings=max(wordings, 0), at_large=at_large)


def _has_patients_set_aside(evidence: Evidence, figure: MetricValue) -> bool:
    """Say whether half of any new patients would go to picking a threshold, and not be judged."""
    picked = {each.finding for each in evidence.results.run.stats.thresholds if each.target}
    is_about = figure.by["finding"] in picked if "finding" in figure.by else bool(picked)
    return is_about and thresholds.is_governed(probe_of(figure.id))


def _growth(span: Span, criterion: Criterion) -> float:
    """Return how many times the cases it takes, if the interval shrinks with their square root."""
    limit = criterion.limit
    reach = span.value - span.low if span.value > limit else span.high - span.value
    return math.inf if math.isclose(span.value, limit) else (reach / (span.value - limit)) ** 2


def _growth_of_a_rate(span: Span, criterion: Criterion) -> float:
    """Return how many times the cases it takes for the audit's own interval to clear the limit."""

    def decides(size: int) -> bool:
        found = intervals.rate(np.full(size, span.value), np.ones(size))
        return criterion.decide(float(found.low), float(found.high)) is not Result.INCONCLUSIVE

    now = max(span.effective_size, 1)
    too_few, enough = math.floor(now + 1e-6), math.ceil(now) + 2 * MOST_STUDIES
    if not decides(enough):
        return math.inf
    while enough - too_few > 1:
        middle = (too_few + enough) // 2
        too_few, enough = (too_few, middle) if decides(middle) else (middle, enough)
    return enough / now
