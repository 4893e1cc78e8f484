"""A run's thresholds and ROC curves as they may leave the vault."""

from collections.abc import Iterator, Sequence

from overread.analysis import thresholds
from overread.analysis.results import Results
from overread.core.records import Record
from overread.core.threshold import ROC, Patients
from overread.report.provenance import without_places
from overread.report.public_results import PublicFigure, suppression_of
from overread.report.suppression import is_small


class PublicPatients(Record):
    """A count is None if it is withheld."""

    patients: int | None
    with_finding: int | None


class PublicThreshold(Record):
    """An `OperatingPoint`. `text` is its threshold with every digit."""

    finding: str
    threshold: float | None
    text: str
    target: float | None
    picked_on: PublicPatients | None
    judged_on: PublicPatients | None
    why_not: str | None


class PublicPoint(Record):
    sensitivity: float
    specificity: float


class PublicCurve(Record):
    """Some points of a ROC curve, in whole percents, with no threshold and no count."""

    finding: str
    points: list[PublicPoint]
    has_unanswered: bool


def public_thresholds(results: Results) -> Iterator[PublicThreshold]:
    """Yield each threshold. If one half has a small count, the other's would reveal it too."""
    rare = suppression_of(results).rare
    for point in results.run.stats.thresholds:
        halves = [each for each in (point.picked_on, point.judged_on) if each]
        is_few = any(is_small(each.patients) for each in halves)
        is_rare = is_few or point.finding in rare or any(map(_has_a_small_label, halves))
        picked_on, judged_on = [
            PublicPatients(
                patients=None if is_few else each.patients,
                with_finding=None if is_rare else each.with_finding,
            )
            for each in halves
        ] or (None, None)
        yield PublicThreshold(
            finding=point.finding,
            threshold=point.threshold,
            text=thresholds.number(point),
            target=point.target,
            picked_on=picked_on,
            judged_on=judged_on,
            why_not=point.why_not and without_places(point.why_not),
        )


def public_curves(results: Results, figures: Sequence[PublicFigure]) -> Iterator[PublicCurve]:
    """Yield the curves whose AUROC may be shown exactly, with the primary findings first."""
    areas = (each for each in figures if each.id == f"{ROC}.auroc" and not each.rounded)
    shown = {each.by["finding"] for each in areas if each.value is not None}
    primary = results.run.spec.plan.primary_findings
    for curve in sorted(results.run.stats.curves, key=lambda each: each.finding not in primary):
        is_few = is_small(curve.positives) or is_small(curve.negatives)
        if curve.finding in shown and curve.coarse and not is_few:
            rates = ((round(e.sensitivity, 2), round(e.specificity, 2)) for e in curve.coarse)
            yield PublicCurve(
                finding=curve.finding,
                points=[PublicPoint(sensitivity=s, specificity=p) for s, p in dict.fromkeys(rates)],
                has_unanswered=curve.unanswered > 0,
            )


def _has_a_small_label(half: Patients) -> bool:
    return is_small(half.with_finding) or is_small(half.patients - half.with_finding)
