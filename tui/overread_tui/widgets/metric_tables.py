"""Criteria and figures as tables, each interval drawn beside its numbers."""

from collections.abc import Iterable, Mapping, Sequence

from textual.content import Content
from textual.geometry import Size
from textual.widget import Widget

from overread.analysis import formatting
from overread.analysis.decisions import Decision
from overread.analysis.flip_floor import is_flip_rate
from overread.analysis.label_sources import unchecked_in_words
from overread.analysis.results import Results
from overread.battery.registry import Definitions
from overread.core.definitions import MetricDefinition
from overread.core.observation import MetricValue
from overread.core.plan import Criterion, Result
from overread_tui.widgets.charts import INK, Chart, Figures, bar
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import (
    DOUBTFUL,
    MUTED,
    STRONG,
    badge,
    colour,
    joined,
    line,
    mark,
    safe,
)

WORST_FIRST = (Result.FAIL, Result.INCONCLUSIVE, Result.NOT_ASSESSED, Result.PASS)


def worst_first(decisions: Iterable[Decision]) -> list[Decision]:
    return sorted(decisions, key=lambda each: WORST_FIRST.index(each.result))


def limit_in_brief(criterion: Criterion, metric: MetricDefinition) -> str:
    side = "≤" if criterion.min is None else "≥"
    return f"{side} {formatting.number(criterion.limit, metric)}".replace(".0%", "%")


def full_name(metric: MetricDefinition, by: Mapping[str, str]) -> str:
    return metric.label + (f" ({formatting.slice_name(by)})" if by else "")


class Criteria(RowTable[Decision]):
    def __init__(self) -> None:
        columns = (
            TableColumn("Result", 14),
            TableColumn("Figure", 26, grow=1, most=60),
            TableColumn("Value", 7, right=True),
            TableColumn("95% interval", 16, right=True, needs=110),
            TableColumn("Before grades", 13, right=True, needs=130),
            TableColumn("Limit", 7, right=True),
            TableColumn("Against ┃", 11, grow=1, most=60),
        )
        super().__init__("Criteria, the worst first", columns, self._of, id="criteria")
        self._definitions = Definitions()

    def of(self, results: Results) -> None:
        self._definitions = results.definitions
        self.show(
            worst_first(results.decisions), "The plan sets no limits, so nothing passes or fails."
        )

    def _of(self, decision: Decision) -> Sequence[TableCell]:
        criterion, figure = decision.criterion, decision.figure
        metric, limit = decision.metric, criterion.limit
        value, bounds, *_ = formatting.cells(metric, figure) if figure else ("-", "-")
        title = self._definitions.probes[criterion.probe].title
        name = full_name(metric, criterion.by)

        def named(width: int) -> Content:
            fitting = (p for p in (f"{title}: ", f"{criterion.probe}: ") if len(p + name) <= width)
            star = safe(" *" if decision.unchecked else "", DOUBTFUL)
            return line(safe(next(fitting, ""), MUTED), name, star)

        return (
            badge(decision.result),
            named,
            safe("-" if figure and figure.value is None else value, STRONG),
            safe(bounds, MUTED),
            safe(formatting.uncorrected(metric, figure) if figure else "", MUTED),
            limit_in_brief(criterion, metric),
            bar(metric, figure, limit, colour(decision.result)),
        )


class FigureRows(RowTable[tuple[MetricDefinition, MetricValue]]):
    def __init__(self, title: str) -> None:
        columns = (
            TableColumn("", 24, grow=1, most=40),
            TableColumn("Value", 7, right=True),
            TableColumn("95% interval", 16, right=True),
            TableColumn("k/n", 11, right=True, needs=92),
            TableColumn("Patients", 8, right=True, needs=108),
            TableColumn("", 12, grow=2, most=60),
            TableColumn("", 1),
            TableColumn("", 12, needs=120),
        )
        super().__init__(title, columns, self._of, id="figures")
        self._decided: dict[int, Decision] = {}
        self._heads: set[int] = set()
        self._results: Results | None = None

    def of(self, results: Results, figures: Figures) -> None:
        """Show these figures. A metric with no pooled figure is named on its first slice.

        A figure with two limits, such as a minimum and a maximum, shows the one with the worse
        result.
        """
        self._results = results
        self._decided = {id(each.figure): each for each in worst_first(results.decisions)[::-1]}
        self._heads = {id(figure) for figure in {f.id: f for _, f in reversed(figures)}.values()}
        self.show(figures, "Nothing has been answered yet.")

    def _of(self, both: tuple[MetricDefinition, MetricValue]) -> Sequence[TableCell]:
        metric, figure = both
        value, bounds, count, patients = formatting.cells(metric, figure)
        name = safe(formatting.row_name(metric, figure))
        if id(figure) in self._heads:
            within = f": {formatting.slice_name(figure.by)}" if figure.by else ""
            name = line(safe(metric.label, STRONG), within)
        decided = self._decided.get(id(figure))
        limit = decided.criterion.limit if decided else None
        drawn = bar(metric, figure, limit, colour(decided.result) if decided else INK)
        if figure.value is None:
            value, bounds = "-", value
        if self._results and self._results.unchecked(figure):
            name = line(name, safe(" *", DOUBTFUL))
        numbers = safe(value, STRONG), safe(bounds, MUTED), count, patients
        outcome = (mark(decided.result), badge(decided.result)[2:]) if decided else ("", "")
        return name, *numbers, drawn, *outcome


class ChartView(Widget):
    """A widget that draws a chart at the height of its panel, or taller."""

    def __init__(self) -> None:
        super().__init__()
        self.chart: Chart | None = None
        self._room = 0

    def render(self) -> Content:
        return self._drawn(self.size.width)

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        self._room = container.height
        return self._drawn(width).plain.count("\n") + 1

    def _drawn(self, width: int) -> Content:
        return self.chart.draw(width, self._room) if self.chart and width > 20 else Content()


def explained(results: Results, metric: MetricDefinition, figure: MetricValue | None) -> Content:
    """Return what a figure means, what it rests on, and whether grades have corrected it."""
    better = f" {metric.better.capitalize()} is better." if metric.better else ""
    said = [line(f"{metric.meaning}{better}")]
    if figure:
        _, bounds, count, patients = formatting.cells(metric, figure)
        basis = f"{count} from {patients} patients"
        if figure.low is not None:
            basis = f"95% interval {bounds}; {basis}"
        basis += f"; adjusted p {p}" if (p := formatting.p_value(figure)) else ""
        said.append(safe(f"{basis}.", MUTED))
        if is_flip_rate(figure.id):  # first, since a small screen shows only two lines
            said.insert(0, line(f"Floor from rounding: {results.flip_floor.in_brief()}."))
        if tasks := results.unchecked(figure):
            basis = f"{unchecked_in_words(tasks)}: {', '.join(tasks)}"
            said.append(safe(f"* It rests on ungraded {basis}.", DOUBTFUL))
        if first := formatting.uncorrected(metric, figure):
            said.append(safe(f"A clinician's grades have corrected it from {first}.", MUTED))
    return joined(said)


def why(decision: Decision) -> Content:
    reasons = {
        Result.PASS: "the whole interval meets the limit",
        Result.FAIL: "no part of the interval meets the limit",
    }
    spans = decision.figure and decision.figure.low is not None
    otherwise = "the interval spans the limit" if spans else "there are too few cases"
    reason = decision.reason
    if not reason:
        reason = reasons.get(decision.result, otherwise)
        if spans and decision.criterion.example:
            reason += ", which is an example"
    return line(badge(decision.result), f": {reason}.")
