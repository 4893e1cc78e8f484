"""A few points of a ROC curve in words, the same on the command line and in the terminal UI."""

from overread.analysis.results import Results
from overread.core.plan import Criterion
from overread.core.threshold import ROC, RocCurve, RocPoint

HEADINGS = ("Threshold", "Sensitivity", "Specificity")
NOT_JUDGED = (
    "A threshold that is read from a curve looks better on these patients than it will on others. "
    "To judge one fairly, put a target sensitivity in the plan."
)
BEFORE_GRADES = "The curve is from before the grades that corrected its AUROC."

_SENSITIVITIES = (0.5, 0.7, 0.8, 0.9, 0.95, 1)


def main_points(curve: RocCurve) -> list[RocPoint]:
    """Return the most specific point that reaches each of some usual sensitivities."""
    flagging = [point for point in curve.points if point.threshold is not None]
    most = flagging[-1].sensitivity
    reaching = (next(p for p in flagging if p.sensitivity >= min(s, most)) for s in _SENSITIVITIES)
    return list(dict.fromkeys(reaching))


def cells(point: RocPoint) -> tuple[str, str, str]:
    return repr(point.threshold), f"{point.sensitivity:.1%}", f"{point.specificity:.1%}"


def counts(curve: RocCurve) -> str:
    """Say what a curve is made from, and what became of the studies with no probability."""
    text = f"{curve.positives:,} studies with it, and {curve.negatives:,} without."
    if curve.unanswered:
        text += f" Unanswered, and so wrong at every threshold: {curve.unanswered:,}."
    if curve.missing:
        text += f" Left out, for want of a probability: {curve.missing:,}."
    return text


def as_judged(results: Results, finding: str) -> tuple[float, float] | None:
    """Return the sensitivity and the specificity that the run reports for a finding."""
    names = results.definitions.clinical("sensitivity"), results.definitions.clinical("specificity")
    figures = (results.rules.named(Criterion(name, {"finding": finding})) for name in names)
    caught, cleared = (figure.value if figure else None for figure in figures)
    return None if caught is None or cleared is None else (caught, cleared)


def is_before_grades(results: Results, finding: str) -> bool:
    """Say whether grades have corrected a finding's AUROC, which its curve does not follow."""
    own = (each for each in results.figures if each.id == f"{ROC}.auroc")
    return any(each.by["finding"] == finding and each.uncorrected is not None for each in own)
