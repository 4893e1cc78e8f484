"""What one period's figure can say about one limit, by the rules of an audit."""

from typing import NamedTuple

from overread.analysis import decisions
from overread.analysis.decisions import Rules
from overread.analysis.label_sources import UNCHECKED_LABELS
from overread.analysis.monitoring.record import LACKING, Point, Reading, State
from overread.core.observation import MetricValue
from overread.core.plan import Criterion
from overread.core.run import METHOD, Run
from overread.stats.repeated_looks import Limit, Observed
from overread.stats.subgroups import SMALLEST_GROUP

EARLIER_METHOD = "an earlier release made its figures, by another method"
NO_VALUE = "the period has too few of the cases that it needs"
TOO_FEW = f"it rests on under {SMALLEST_GROUP} patients"
NOT_SHOWN = "chance could explain that"
FAILS_ALONE = "its whole interval is, but an alarm takes stronger evidence"

_REMEDIES = {
    decisions.INCOMPLETE: "Finish it with `overread audit --resume {run}`.",
    decisions.UNREAD: "`overread results {run}` gives the cause. Fix that, and then retry with "
    "`overread audit --resume {run}`.",
    decisions.AWAITS_GRADES: "Draw them with `overread review draw {run}`, and grade them.",
    decisions.TOO_MANY_MISSING: "Read the model's replies in run {run}: it may have stopped "
    "answering the question.",
    decisions.NO_PROBABILITIES: "Serve the model so that it gives the options' probabilities.",
    UNCHECKED_LABELS: "Draw a sample with `overread review draw {run}`, and grade it.",
    EARLIER_METHOD: "Score it again with `overread audit --rescore {run}`.",
    NO_VALUE: "Give each period more studies, or make the periods longer.",
    TOO_FEW: "Give each period more studies, or make the periods longer.",
}
_ANY_REMEDY = "`overread results {run}` says what the run lacks."


class Appraisal(NamedTuple):
    """A period's point as it stands unless it raises an alarm.

    Attributes:
        observed: What it adds to the evidence, if anything.
        may_alarm: Nothing bars an alarm at this look.
        alarms_unchecked: An alarm would rest on rulings that no review has covered.
    """

    point: Point
    observed: Observed | None = None
    may_alarm: bool = False
    alarms_unchecked: bool = False


def reading_of(run: Run, figure: MetricValue | None, *, unchecked: bool) -> Reading:
    if figure is None:
        return Reading(run=run.id)
    names = ("value", "low", "high", "k", "n", "patients", "missing", "uncorrected")
    return Reading(run=run.id, unchecked=unchecked, **{n: getattr(figure, n) for n in names})


def appraise(rules: Rules, criterion: Criterion, limit: Limit, barred: str | None) -> Appraisal:
    """Appraise a period's figure. `barred` says why it is not the baseline's quantity, if so."""
    run, figure = rules.run, rules.named(criterion)
    reading = reading_of(run, figure, unchecked=bool(figure and rules.unchecked(figure)))

    def point(state: State, reason: str | None) -> Point:
        remedy = _remedy(reason, run) if state in LACKING and reason and not barred else None
        return Point(**dict(reading.replace(reason=reason)), state=state, remedy=remedy)

    why = barred or _why_unusable(rules, criterion, figure)
    if why or figure is None:
        return Appraisal(point(State.UNUSABLE, why))
    # Whether a period counts must not depend on its value, or only the poor ones would add up.
    observed = _observed(rules.at_best(figure, criterion) if figure.incomplete else figure)
    unsupported = rules.awaits_supporting_labels(figure) or rules.lacks_support_to_fail(figure)
    if figure.incomplete:
        found = point(State.UNUSABLE, decisions.TOO_MANY_MISSING)
    elif figure.too_few or figure.patients < SMALLEST_GROUP:
        found = point(State.TOO_FEW, TOO_FEW)
    elif observed is None:
        found = point(State.UNUSABLE, NO_VALUE)
    elif not limit.is_broken_by(observed.value):
        found = point(State.WITHIN, rules.bars_a_pass(figure))
    elif unsupported and not unsupported.endswith(decisions.USES_THE_IMAGE):
        found = point(State.UNUSABLE, unsupported)
    else:
        ends = (figure.low, figure.high)
        is_wholly = all(end is not None and limit.is_broken_by(end) for end in ends)
        found = point(State.BEYOND, unsupported or (FAILS_ALONE if is_wholly else NOT_SHOWN))
    return Appraisal(found, observed, not unsupported, rules.fails_unchecked(figure))


def _why_unusable(rules: Rules, criterion: Criterion, figure: MetricValue | None) -> str | None:
    if rules.run.finished is None:
        return decisions.INCOMPLETE
    if rules.run.spec.method < METHOD:
        return EARLIER_METHOD
    if figure is None:
        return rules.why_absent(criterion)
    return rules.bars_any_result(figure)


def _observed(figure: MetricValue | None) -> Observed | None:
    if figure is None or figure.value is None or figure.low is None or figure.high is None:
        return None
    return Observed(figure.value, figure.low, figure.high, figure.n)


def _remedy(reason: str, run: Run) -> str:
    own = (remedy for cause, remedy in _REMEDIES.items() if cause in reason)
    return next(own, _ANY_REMEDY).format(run=run.id)
