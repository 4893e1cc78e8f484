"""A criterion's trend over the periods, as a chart and as a row. No mark relies on colour."""

from collections.abc import Sequence
from functools import partial

from textual.content import Content

from overread.analysis.monitoring import display, sentences
from overread.analysis.monitoring.record import Period, Point, Reading, State, Trend
from overread.stats.subgroups import SMALLEST_GROUP
from overread_tui.widgets.charts import FAINT, INK, LIMIT, Mark, inked
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import BAD, DOUBTFUL, KEY, MUTED, STRONG, badge, joined, line, safe

LEGEND = "✗ alarm  ◇ beyond  ● within  ? no figure  ■ baseline  ━ limit"
_MARKS = {
    State.ALARM: ("✗", BAD),
    State.BEYOND: ("◇", DOUBTFUL),
    State.WITHIN: ("●", INK),
    State.TOO_FEW: ("?", MUTED),
    State.UNUSABLE: ("?", MUTED),
}
_BASELINE = "■", MUTED
_MARGIN, _FIRST, _WIDEST_STEP = 7, 7, 14
"""The columns of the scale, those of the baseline, and the most between two periods."""


class Trends(RowTable[Trend]):
    def __init__(self) -> None:
        columns = (
            TableColumn("Status", 14),
            TableColumn("Figure", 24, grow=2, most=60),
            TableColumn("Limit", 7, right=True),
            TableColumn("Baseline", 8, right=True, needs=100),
            TableColumn("Latest", 7, right=True),
            TableColumn("Periods", 8, grow=1, most=48),
        )
        super().__init__("Criteria, the worst first", columns, _cells, id="trends")


def _cells(trend: Trend) -> Sequence[TableCell]:
    latest = trend.points[-1] if trend.points else None
    star = safe(" *" if latest and latest.unchecked else "", DOUBTFUL)
    return (
        badge(sentences.STATUS_WORDS[trend.status]),
        line(display.title(trend), star),
        f"{'≤' if trend.min is None else '≥'} {_short(trend.limit, trend)}",
        safe(sentences.number(_value(trend.baseline), trend), MUTED),
        safe(sentences.number(_value(latest) if latest else None, trend), STRONG),
        partial(_strip, trend.points),
    )


def _strip(points: Sequence[Point], width: int) -> Content:
    marks = [_MARKS[point.state] for point in points]
    return inked(marks if len(marks) <= width else [("…", MUTED), *marks[1 - width :]])


def _value(reading: Reading) -> float | None:
    return reading.value if reading.patients >= SMALLEST_GROUP else None


def _short(value: float, trend: Trend) -> str:
    return sentences.number(value, trend).replace(".0%", "%")


def trend_chart(
    trend: Trend, periods: Sequence[Period], chosen: int, width: int, height: int
) -> Content:
    """Draw a trend, with an arrow under the `chosen` period. The baseline's place is -1.

    If the periods do not all fit, those up to the chosen one are drawn.
    """
    rows, columns = max(min(height - 2, 25), 3), width - _MARGIN
    room = max(columns - _FIRST - 4, 1)
    start = max(min(len(periods) - room, chosen), 0)
    places = range(start, min(start + room, len(periods)))
    step = min(room / max(len(places), 1), _WIDEST_STEP)
    across = {-1: 2, **{n: _FIRST + int((n - start + 0.5) * step) for n in places}}
    readings: dict[int, Reading] = {-1: trend.baseline, **{n: trend.points[n] for n in places}}
    ticks = display.ticks(trend, (each for each in readings.values() if _value(each) is not None))

    def row_of(value: float) -> int:
        share = (ticks[-1] - value) / (ticks[-1] - ticks[0])
        return min(max(round(share * (rows - 1)), 0), rows - 1)

    grid: list[list[Mark]] = [[(" ", "")] * columns for _ in range(rows)]
    axis: list[Mark] = [("─", MUTED)] * columns
    if (baseline := _value(trend.baseline)) is not None:
        grid[row_of(baseline)] = [("·", FAINT)] * columns
    grid[row_of(trend.limit)] = [("━", MUTED)] * columns
    for place, each in readings.items():
        glyph, style = _MARKS[each.state] if isinstance(each, Point) else _BASELINE
        if (value := _value(each)) is None:
            axis[across[place]] = (glyph if place >= 0 else "?"), f"bold {style}"
            continue
        if each.low is not None and each.high is not None:
            top, bottom = row_of(each.high), row_of(each.low)
            for row in range(top, bottom + 1):
                grid[row][across[place]] = {top: "┬", bottom: "┴"}.get(row, "│"), style
        grid[row_of(value)][across[place]] = glyph, f"bold {style}"

    scale = {
        0: safe(_short(ticks[-1], trend), MUTED),
        rows - 1: safe(_short(ticks[0], trend), MUTED),
    }
    if baseline is not None:
        scale.setdefault(row_of(baseline), safe("base", MUTED))
    scale[row_of(trend.limit)] = safe(_short(trend.limit, trend), LIMIT)
    lines = [
        line(_right(scale.get(n, safe(""))), safe("┤" if n in scale else "│", MUTED), inked(marks))
        for n, marks in enumerate(grid)
    ]
    names = {n: "Base" if n < 0 else periods[n].last or periods[n].run for n in across}
    return joined([*lines, *_labelled(axis, across, names, chosen)])


def _right(text: Content) -> Content:
    return text.truncate(_MARGIN - 1).pad_left(max(_MARGIN - 1 - text.cell_length, 0))


def _labelled(
    axis: list[Mark], across: dict[int, int], names: dict[int, str], chosen: int
) -> list[Content]:
    """Label the axis. The chosen period is named first, and then the others that have room."""
    width = len(axis)
    labels: list[Mark] = [(" ", "")] * width
    for place in (chosen, -1, *reversed(across)):
        name = names[place]
        start = max(min(across[place] - len(name) // 2, width - len(name)), 0)
        if all(glyph == " " for glyph, _ in labels[max(start - 2, 0) : start + len(name) + 2]):
            style = KEY if place == chosen else MUTED
            labels[start : start + len(name)] = [(letter, style) for letter in name]
    axis[across[chosen]] = "↑", KEY
    corner = safe(f"{'└':>{_MARGIN}}", MUTED)
    return [line(corner, inked(axis)), line(" " * _MARGIN, inked(labels))]
