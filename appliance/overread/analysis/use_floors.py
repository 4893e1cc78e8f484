"""What a model must show to pass for a use, however lax or narrow the plan's own limits are.

A limit on accuracy, or one that pools findings, can be met by a model that misses nearly every
case of the finding that matters.
"""

from collections.abc import Mapping, Sequence

from overread.analysis.decisions import Rules
from overread.battery.uses.coverage import HALF, findings_at_stake
from overread.core.cohort import YES_NO
from overread.core.errors import join_names
from overread.core.observation import MetricValue
from overread.core.plan import Criterion, Use

_GUESSES = "it was not shown to do better than a model that always gives the same answer"
_OF_DRAFTS = {
    "drafting.urgent_missed": "its drafts left out most of the urgent findings",
    "drafting.significant_error": "most of its drafts had a significant error",
}


def why_below_floor(use: Use, rules: Rules, covering: Sequence[Criterion]) -> str | None:
    """Say why a use cannot pass although these criteria, which cover it, have."""
    if use is Use.FLAGGING:
        return _of_flagging(rules, findings_at_stake(rules.run.spec.plan, covering))
    if use is Use.DRAFTING:
        return _of_drafting(rules)
    return next(filter(None, (_of_questions(rules, each) for each in covering)), None)


def _of_flagging(rules: Rules, findings: Sequence[str]) -> str | None:
    slices = [{"finding": name} for name in findings] or [{}]
    missed = (by for by in slices if _low(rules, "factuality.sensitivity", by) < HALF)
    if names := [by.get("finding", "the findings") for by in missed]:
        return f"it was not shown to catch even half of the cases of {join_names(names)}"
    if any(_low(rules, "factuality.informedness", by) <= 0 for by in slices):
        return _GUESSES
    # Among many findings, only an interval that is wholly under half tells against the model.
    others = () if findings else rules.run.spec.cohort.findings
    if names := _mostly_missed(rules, "factuality.sensitivity", list(others)):
        return f"it missed most cases of {join_names(names)}"
    return None


def _of_drafting(rules: Rules) -> str | None:
    """Each limit on drafts already passes only a model that beats a normal report for everyone."""
    for metric, why in _OF_DRAFTS.items():
        if (figure := _whole(rules, metric, {})) and (figure.value or 0) > HALF:
            return why
    if names := _mostly_missed(rules, "drafting.sensitivity", rules.run.spec.plan.primary_findings):
        return f"its drafts left out most cases of {join_names(names)}"
    return None


def _of_questions(rules: Rules, criterion: Criterion) -> str | None:
    rate = "open.match" if criterion.probe == "open" else "factuality.accuracy"
    finding = {tag: level for tag, level in criterion.by.items() if tag == "finding"}
    named = {label: rules.named(Criterion(rate, finding | {"label": label})) for label in YES_NO}
    figures = {label: figure for label, figure in named.items() if figure}
    if figures and sum(each.low or 0 for each in figures.values()) <= 1:
        return _GUESSES
    if wrong := [label for label, each in figures.items() if (each.value or 0) < HALF]:
        return f"it got most questions wrong whose answer is {wrong[0]}"
    return None


def _mostly_missed(rules: Rules, metric: str, findings: Sequence[str]) -> list[str]:
    figures = {name: _whole(rules, metric, {"finding": name}) for name in findings}
    return [name for name, e in figures.items() if e and e.high is not None and e.high < HALF]


def _whole(rules: Rules, metric: str, by: Mapping[str, str]) -> MetricValue | None:
    """Return a figure, unless so many of its replies are missing that it says nothing."""
    figure = rules.named(Criterion(metric, by))
    return None if figure is None or figure.lacks_replies else figure


def _low(rules: Rules, metric: str, by: Mapping[str, str]) -> float:
    figure = _whole(rules, metric, by)
    return (figure.low or 0) if figure else 0
