"""A run's figures and criteria as they may leave the vault, in a report or a spreadsheet."""

import re
from dataclasses import fields

from overread.analysis.formatting import slice_name
from overread.analysis.overview.answering import overview_of
from overread.analysis.overview.evidence import Evidence
from overread.analysis.overview.record import Overview
from overread.analysis.results import Results
from overread.analysis.results_record import CriterionResult
from overread.core.definitions import Unit
from overread.core.observation import MetricValue
from overread.core.records import Record
from overread.report.provenance import without_places
from overread.report.suppression import CellSuppression, SuppressionLevel, public


class PublicFigure(Record):
    """A figure. One that is `suppressed` has no numbers, and one that is `rounded` no counts."""

    id: str
    by: dict[str, str]
    slice: str
    value: float | None
    low: float | None
    high: float | None
    k: int | None
    n: int | None
    patients: int | None
    missing: int | None
    p: float | None
    p_adjusted: float | None
    judged: list[str]
    checked: list[str]
    unchecked: list[str]
    too_few: bool
    incomplete: bool
    unread: bool
    lacks_probabilities: bool
    uncorrected: float | None
    uncorrected_low: float | None
    uncorrected_high: float | None
    unclear: int | None = 0
    awaits_grades: bool = False
    suppressed: bool
    rounded: bool
    imprecise: bool


class PublicCriterion(CriterionResult):
    """A criterion and its result, with no figure. `probe` is its probe's title."""

    slice: str
    probe: str
    label: str
    unit: Unit

    def is_on(self, figure: PublicFigure) -> bool:
        return (self.metric, self.by) == (figure.id, figure.by)


def suppression_of(results: Results) -> CellSuppression:
    return CellSuppression(results.run.spec.cohort, results.figures, results.definitions)


def public_figures(results: Results) -> list[PublicFigure]:
    suppression, names = suppression_of(results), [each.name for each in fields(MetricValue)]
    found = []
    for figure in results.figures:
        level, unit = suppression.level_of(figure), results.definitions.metrics[figure.id].unit
        shown = public({name: getattr(figure, name) for name in names}, level, unit)
        if level is SuppressionLevel.ROUND:
            shown |= suppression.printed_elsewhere(figure)
        found.append(
            PublicFigure(**shown, slice=slice_name(figure.by), unchecked=results.unchecked(figure))
        )
    return found


def public_evidence(results: Results) -> Evidence:
    return Evidence(results, public_figures(results))


def public_overview(results: Results) -> Overview:
    """Return the four answers. They are the same on screen as in a report, so hide as much."""
    return overview_of(public_evidence(results))


def public_criteria(results: Results) -> list[PublicCriterion]:
    """Return the criteria. Each one's `by` is spelled as its figure's is, so that it finds it."""
    found, suppression = [], suppression_of(results)
    for decision in results.decisions:
        criterion, reason, grades = decision.criterion, decision.reason, decision.grades_needed
        if reason and decision.figure and suppression.level_of(decision.figure):
            # The number of grades needed could equal the number of cases, and so reveal it.
            reason, grades = re.sub(r"about \d+ more grades?", "more grades", reason), None
        by = (decision.figure or criterion).by
        stated = CriterionResult.of(decision).replace(
            by=by, reason=reason and without_places(reason), grades_needed=grades
        )
        found.append(
            PublicCriterion(
                **stated.as_json(),
                slice=slice_name(by),
                probe=results.definitions.probes[criterion.probe].title,
                label=decision.metric.label,
                unit=decision.metric.unit,
            )
        )
    return found
