"""The rules by which a figure may pass or fail a criterion."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from overread.analysis import thresholds
from overread.analysis.label_sources import PRIORS_LABELS, UNCHECKED_LABELS, rests_on_read_labels
from overread.battery.probe import not_assessed_for
from overread.battery.registry import Definitions, definitions_of
from overread.core.definitions import MISMATCHED, MetricDefinition
from overread.core.model_info import awaits_parity
from overread.core.observation import MOST_MISSING, MetricValue
from overread.core.plan import Criterion, Result
from overread.core.review import LABEL
from overread.core.run import METHOD, Run
from overread.stats.intervals import wilson
from overread.stats.resampling import RANGES
from overread.stats.subgroups import SMALLEST_GROUP

INCOMPLETE = "the run is incomplete"
TOO_MANY_MISSING = f"over {MOST_MISSING:.0%} of the cases of a label have no value"
USES_THE_IMAGE = "is above chance, so it does use the image"
UNGRADED = "it rests on prose that no clinician has graded in this run"
UNREAD = (
    f"the audit could not get or read the replies in over {MOST_MISSING:.0%} of the cases of a "
    "label, which is not held against the model"
)
AWAITS_GRADES = (
    f"the judge found the replies unclear in over {MOST_MISSING:.0%} of the cases of a label, and "
    "a clinician has yet to grade them"
)
NO_PROBABILITIES = (
    "it is made from the options' probabilities, and the model gave none or gave them too little"
)


@dataclass(frozen=True, slots=True)
class Decision:
    """A criterion's result.

    Attributes:
        unchecked: Its figure rests on rulings that no review has covered.
        grades_needed: About how many more grades would decide it, if any number would.
    """

    criterion: Criterion
    metric: MetricDefinition
    figure: MetricValue | None
    result: Result
    reason: str | None = None
    unchecked: bool = False
    grades_needed: int | None = None


def unchecked(figure: MetricValue, metric: MetricDefinition) -> list[str]:
    """Return the judge's tasks that a figure rests on, and that no review has covered for it.

    No review can cover the baseline of another patient's draft, which decides nothing.
    """
    if metric.by_rule or MISMATCHED in metric.where:
        return []
    return [task for task in figure.judged if task not in figure.checked]


def why_unread(figure: MetricValue) -> str | None:
    if not figure.unread:
        return None
    if figure.awaits_grades:
        return AWAITS_GRADES
    return NO_PROBABILITIES if figure.lacks_probabilities else UNREAD


@dataclass(frozen=True)
class Rules:
    """The rules for passing and failing, applied to one run's figures."""

    run: Run
    figures: Sequence[MetricValue]

    @cached_property
    def definitions(self) -> Definitions:
        return definitions_of(self.run)

    def unchecked(self, figure: MetricValue) -> list[str]:
        """Return the tasks that a figure rests on, and that no review has covered for it."""
        metric, probe = self.definitions.metrics[figure.id], self.definitions.probe_with(figure.id)
        tasks = unchecked(figure, metric)
        is_read = rests_on_read_labels(self.run.spec.cohort, probe, metric, figure.by)
        return [*tasks, LABEL] if is_read and LABEL not in figure.checked else tasks

    def has_priors_labels(self, figure: MetricValue) -> bool:
        return self.definitions.probe_with(figure.id).label_use.of_priors

    def awaits_labels(self, figure: MetricValue) -> str | None:
        """Say why a figure's labels keep it from passing and from failing, if they do."""
        if LABEL not in self.unchecked(figure):
            return None
        return PRIORS_LABELS if self.has_priors_labels(figure) else UNCHECKED_LABELS

    def lacks_threshold(self, figure: MetricValue) -> str | None:
        """Say why a figure can neither pass nor fail, if a threshold that it needs is lacking."""
        return thresholds.why_undecided(self.run.stats.thresholds, figure.id, figure.by)

    def decide(self, criterion: Criterion) -> Decision:
        metric = self.definitions.metrics[criterion.metric]
        if (figure := self.named(criterion)) is None:
            return Decision(
                criterion, metric, None, Result.NOT_ASSESSED, self.why_absent(criterion)
            )
        result, ungraded = criterion.decide(figure.low, figure.high), bool(self.unchecked(figure))
        why_not = self.bars_any_result(figure)
        if result is Result.PASS:
            why_not = why_not or self.bars_a_pass(figure)
        elif result is Result.FAIL:
            why_not = why_not or self.awaits_supporting_labels(figure)
            why_not = why_not or self.bars_a_fail(figure, criterion)
        if result is not Result.INCONCLUSIVE and self._is_too_narrow(figure, criterion, result):
            why_not = why_not or "too few patients"
        if why_not:
            return Decision(criterion, metric, figure, Result.INCONCLUSIVE, why_not, ungraded)
        ungraded = self.fails_unchecked(figure) if result is Result.FAIL else ungraded
        reason = f"unchecked: {UNGRADED}" if ungraded and result is Result.FAIL else None
        return Decision(criterion, metric, figure, result, reason, ungraded)

    def named(self, criterion: Criterion) -> MetricValue | None:
        own = self._by_id.get(criterion.metric, ())
        named = [figure for figure in own if criterion.is_about(figure.id, figure.by)]
        return max(named, key=lambda figure: figure.by == criterion.by, default=None)

    def bars_any_result(self, figure: MetricValue) -> str | None:
        """Say why a figure can neither pass nor fail, wherever it lies."""
        if MISMATCHED in self.definitions.metrics[figure.id].where:
            return "the judge alone rules on this baseline, so it decides no limit"
        return self.lacks_threshold(figure) or why_unread(figure) or self.awaits_labels(figure)

    def fails_unchecked(self, figure: MetricValue) -> bool:
        """Say whether a fail would rest on rulings that no review has covered."""
        supporting = self._supporting_figure_of_a_fail(figure)
        return bool(self.unchecked(figure) or (supporting and self.unchecked(supporting)))

    def bars_a_pass(self, figure: MetricValue) -> str | None:
        """Say why a figure cannot support a pass, however good it is."""
        if why := self.beyond_grades(figure):
            return why
        if self.unchecked(figure):
            return self.awaits_labels(figure) or UNGRADED
        if (needed := self.supporting_limit(figure)) is None:
            return None
        supporting, name = self.named(needed), needed.metric
        if supporting is None or supporting.low is None:
            return f"a model that ignores the image could meet it, and the run has no {name}"
        if needed.min is not None and supporting.low <= needed.min:
            return f"a model that ignores the image could meet it, and {name} is not above chance"
        why = self.bars_a_pass(supporting)
        return why and f"it needs {name} to be above chance, and for that {why}"

    def beyond_grades(self, figure: MetricValue) -> str | None:
        """Say what bars a pass and would not be lifted by grading more replies."""
        run_spec = self.run.spec
        if self.run.finished is None:
            return INCOMPLETE
        if awaits_parity(run_spec.model):
            return "the model's parity with its source is pending"
        if why := self.lacks_threshold(figure) or thresholds.bars_every_pass(
            self.run.stats.thresholds
        ):
            return why
        if figure.unread:
            return why_unread(figure)
        if self.awaits_labels(figure) == PRIORS_LABELS:
            return PRIORS_LABELS
        # The first method did not count missing cases by label, so its figures use the total.
        pooled = figure.missing > MOST_MISSING * (figure.n + figure.missing)
        if figure.incomplete or (pooled and run_spec.method < METHOD):
            return TOO_MANY_MISSING
        if run_spec.method < METHOD and self.unchecked(figure):
            return "it rests on the judge, and grades correct only a run of the present method"
        return None

    def bars_a_fail(self, figure: MetricValue, criterion: Criterion) -> str | None:
        """Say why a figure that is outside its limit cannot be held against the model."""
        if self.run.finished is None:
            return INCOMPLETE  # the trials that still wait for the judge are not a random subset
        if figure.unread:
            return why_unread(figure)
        if figure.incomplete and not self._fails_whatever_is_missing(figure, criterion):
            return f"{TOO_MANY_MISSING}, and with them it might meet the limit"
        return self.lacks_support_to_fail(figure)

    def lacks_support_to_fail(self, figure: MetricValue) -> str | None:
        """Say why a figure that fails a model only beside another does not do so here."""
        if not (needed := self.definitions.metrics[figure.id].fails_only_with):
            return None
        name, chance = needed
        supporting = self._in_slice(name, figure)
        if (
            supporting is None
            or supporting.low is None
            or supporting.high is None
            or supporting.unread
        ):
            return f"this alone fails no model, and the run has no {name}"
        if supporting.low > chance:
            return f"{name} {USES_THE_IMAGE}"
        if supporting.high >= 2 * chance:
            return f"this alone fails no model, and {name} has too few cases to be shown poor"
        return None

    def supporting_limit(self, figure: MetricValue) -> Criterion | None:
        """Return the limit that another figure must meet before this one may pass."""
        if not (needed := self.definitions.metrics[figure.id].needed_to_pass(figure.by)):
            return None
        name, chance = needed
        found = self._in_slice(name, figure)
        return Criterion(name, found.by if found else {}, min=chance)

    def _supporting_figure_of_a_fail(self, figure: MetricValue) -> MetricValue | None:
        needed = self.definitions.metrics[figure.id].fails_only_with
        return self._in_slice(needed[0], figure) if needed else None

    def awaits_supporting_labels(self, figure: MetricValue) -> str | None:
        supporting = self._supporting_figure_of_a_fail(figure)
        if supporting and (why := self.awaits_labels(supporting)):
            return f"it can fail only beside {supporting.id}, and for that {why}"
        return None

    def at_best(self, figure: MetricValue, criterion: Criterion) -> MetricValue | None:
        """Return a mean as it would be if every missing case had the best value for this limit.

        A case can be missing because of what the model said, so those that are left may be only
        its worst.
        """
        metric = self.definitions.metrics[figure.id]
        value, low, high = figure.value, figure.low, figure.high
        if not (metric.is_mean or metric.averages) or value is None or low is None or high is None:
            return None
        (floor, ceiling), share = RANGES[metric.unit], figure.n / (figure.n + figure.missing)
        filled = (1 - share) * (floor if criterion.min is None else ceiling)
        value, low, high = (share * each + filled for each in (value, low, high))
        return replace(figure, value=value, low=low, high=high)

    def _fails_whatever_is_missing(self, figure: MetricValue, criterion: Criterion) -> bool:
        best = self.at_best(figure, criterion)
        return best is not None and criterion.decide(best.low, best.high) is Result.FAIL

    def _is_too_narrow(self, figure: MetricValue, criterion: Criterion, result: Result) -> bool:
        """Say whether a result comes only from the first method's bootstrap of a few patients."""
        if self.run.spec.method == METHOD or figure.patients >= SMALLEST_GROUP:
            return False
        if figure.value is None or self.definitions.metrics[figure.id].unit != "rate":
            return True
        return criterion.decide(*wilson(figure.value, figure.patients)) is not result

    def why_absent(self, criterion: Criterion) -> str:
        run_spec, opening = self.run.spec, not_assessed_for(criterion.by.get("finding", ""))
        for remark in run_spec.remarks.get(criterion.probe, ()):
            if remark.startswith(opening):
                return remark.removeprefix(opening).removesuffix(".")
        return run_spec.not_assessed.get(criterion.probe, "the run has no such figure")

    def _in_slice(self, name: str, figure: MetricValue) -> MetricValue | None:
        """Return that metric for the figure's own finding if it has one, and else pooled."""
        by_finding = "finding" in figure.by and ("finding",) in self.definitions.metrics[name].by
        return self.named(Criterion(name, {"finding": figure.by["finding"]} if by_finding else {}))

    @cached_property
    def _by_id(self) -> dict[str, list[MetricValue]]:
        found: dict[str, list[MetricValue]] = {}
        for figure in self.figures:
            found.setdefault(figure.id, []).append(figure)
        return found
