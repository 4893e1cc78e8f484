"""Charts drawn in text. They place the numbers that they are given, and compute none."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise, zip_longest
from typing import TypeAlias

from textual.content import Content

from overread.analysis import formatting, roc_points
from overread.analysis.draft_baselines import DRAFTERS, BesideBaselines, beside_baselines
from overread.core.definitions import MetricDefinition
from overread.core.observation import MetricValue
from overread.core.threshold import RocCurve
from overread.stats.resampling import RANGES
from overread_tui.widgets.text import HEADING, MUTED, STRONG, joined, line, safe

Figures: TypeAlias = Sequence[tuple[MetricDefinition, MetricValue]]
Mark: TypeAlias = tuple[str, str]
"""A character and its style."""

INK, FAINT, LIMIT = "$text-primary", "$border-blurred", "bold $foreground"
_QUADRANTS = (("ideal", "dangerous"), ("fragile", "worst"))


def interval(
    found: tuple[float | None, float | None, float | None],
    span: tuple[float, float],
    width: int,
    *,
    limit: float | None = None,
    style: str = INK,
) -> Content:
    """Draw a value between its low and high bounds, with any limit: `··━━●━━··┃··`."""

    def place(x: float) -> int:
        return min(max(round((x - span[0]) / (span[1] - span[0]) * (width - 1)), 0), width - 1)

    (value, low, high), marks = found, [("·", FAINT)] * width
    if span[0] < 0:
        marks[place(0)] = "┆", MUTED
    if low is not None and high is not None:
        left, right = place(low), place(high)
        marks[left : right + 1] = [("━", style)] * (right + 1 - left)
    if limit is not None:
        marks[place(limit)] = "┃", LIMIT
    if value is not None:
        on_limit = limit is not None and place(limit) == place(value)
        marks[place(value)] = "◆" if on_limit else "●", f"bold {style}"
    return inked(marks)


def bar(
    metric: MetricDefinition,
    figure: MetricValue | None,
    limit: float | None = None,
    style: str = INK,
) -> Callable[[int], Content]:
    found = (figure.value, figure.low, figure.high) if figure else (None, None, None)
    span = _span(metric, found[2], limit)
    if metric.unit == "bits" and (found[2] or 0) <= 1:  # two options
        span = 0, 1
    return partial(interval, found, span, limit=limit, style=style)


def _span(metric: MetricDefinition, *shown: float | None) -> tuple[float, float]:
    """Return a metric's range. That of a count reaches only just past what is shown."""
    if not (step := {"count": 1, "per_100": 100}.get(metric.unit)):
        return RANGES[metric.unit]
    return 0, step * math.ceil(max(step, *(each or 0 for each in shown)) / step)


@dataclass(frozen=True, slots=True)
class Chart:
    """A chart. `draw` takes a width and a height, and may use fewer lines, or more that scroll."""

    title: str
    draw: Callable[[int, int], Content]


def chart_of(figures: Figures) -> Chart | None:
    """Choose a chart by the shape of a probe's figures, so that a new probe may get one too."""

    def sliced(name: str, *tags: str) -> Figures:
        return [(m, f) for m, f in figures if m.name == name and tuple(f.by) == tags]

    pooled = {metric.name: (metric, figure) for metric, figure in figures if not figure.by}
    if all(name in pooled for row in _QUADRANTS for name in row):
        return Chart("Quadrants", partial(_quadrants, pooled))
    if beside := beside_baselines(figures):
        return Chart("Beside two baselines, with 95% intervals", partial(_baselines, beside))
    if groups := sliced("accuracy", "attribute", "group") or sliced("match", "attribute", "group"):
        return Chart(f"{groups[0][0].label} by group, with 95% intervals", partial(_forest, groups))
    if levels := sliced("accuracy", "level"):
        points = [(f.by["level"], f) for _, f in levels]
        before = [("none", f) for _, f in sliced("baseline_accuracy", "level")[:1]]
        return Chart("Accuracy by level, with 95% intervals", partial(_curve, before + points))
    if bins := sliced("observed", "bin"):
        stated = {f.by["bin"]: f.value for _, f in sliced("probability", "bin")}
        placed = [(x, f) for _, f in bins if (x := stated.get(f.by["bin"])) is not None]
        title = "Share right, by the model's probability; dots mark perfect calibration"
        return Chart(title, partial(_calibration, placed)) if placed else None
    return None


def _quadrants(
    pooled: Mapping[str, tuple[MetricDefinition, MetricValue]], width: int, height: int
) -> Content:
    side, roomy = 8, height >= 13
    inner = min((width - side - 3) // 2, 48)

    def rule(left: str, middle: str, right: str) -> Content:
        return safe(f"{'':{side}}{left}{'─' * inner}{middle}{'─' * inner}{right}", FAINT)

    def cell(name: str) -> Iterator[Content]:
        metric, figure = pooled[name]
        value, bounds, count, _ = formatting.cells(metric, figure)
        style = "$text-success" if metric.better == "higher" else "$text-warning"
        style = "$text-error" if name in ("dangerous", "worst") else style
        yield line(safe(f"{metric.label} {value}", f"bold {style}"), safe(f"  {bounds}", MUTED))
        yield bar(metric, figure, style=style)(inner - 2)
        if roomy:
            yield safe(count, MUTED)
            yield safe(metric.meaning, MUTED)

    heads = (head.center(inner + 1) for head in ("Needs the image", "Same with no image"))
    lines, edge = [safe(" " * side + "".join(heads), STRONG), rule("┌", "┬", "┐")], safe("│", FAINT)
    for label, names in zip(("Steady", "Flips"), _QUADRANTS, strict=True):
        for number, both in enumerate(zip(*map(cell, names), strict=True)):
            fitted = (line(" ", c.truncate(inner - 1, ellipsis=True, pad=True), edge) for c in both)
            row_label = label if number == 0 else ""
            lines.append(line(safe(f"{row_label:{side}}", STRONG), edge, *fitted))
        lines.append(rule("├", "┼", "┤") if label == "Steady" else rule("└", "┴", "┘"))
    return joined(lines)


def _baselines(rows: Sequence[BesideBaselines], width: int, height: int) -> Content:
    lines, room = [], max(min(width - 50, 70), 8)
    for metric, figures in rows:
        span = _span(metric, *(figure.high for figure in figures))
        for place, (who, each) in enumerate(zip(DRAFTERS.values(), figures, strict=True)):
            found = each.value, each.low, each.high
            lines.append(
                line(
                    safe(f"{'' if place else metric.label:18}", HEADING),
                    safe(f"{who:24}", MUTED if place else ""),
                    interval(found, span, room, style=MUTED if place else INK),
                    safe(f"{formatting.number(each.value, metric):>7}", STRONG),
                )
            )
    return joined(lines)


def _forest(groups: Figures, width: int, height: int) -> Content:
    names, room = 18, max(min(width - 42, 70), 8)
    lines = [safe(f"{'':{names}}0{'100%':>{room - 1}}{'':8}{'Patients':>12}", MUTED)]
    attributes = [(a, list(own)) for a, own in groupby(groups, lambda g: g[1].by["attribute"])]
    for attribute, members in sorted(attributes, key=lambda a: all(f.too_few for _, f in a[1])):
        for number, (metric, figure) in enumerate(members):
            name = line(safe(f"{attribute} " if not number else "", HEADING))
            name = line(name.truncate(min(len(attribute), 8) + 1, pad=True), figure.by["group"])
            drawn = safe("too few cases", MUTED) if figure.too_few else bar(metric, figure)(room)
            lines.append(
                line(
                    name.truncate(names - 1, ellipsis=True, pad=True),
                    " ",
                    drawn.truncate(room, pad=True),
                    safe(f"{formatting.number(figure.value, metric):>8}", STRONG),
                    safe(f"{figure.patients:12,}", MUTED),
                )
            )
    return joined(lines)


class _Plot:
    """A plot drawn in characters. Both axes run from 0 to 1."""

    _MARGIN = 6

    def __init__(self, width: int, height: int) -> None:
        self.width = max(min(width - self._MARGIN - 1, 90), 10)
        rows = min(max(height - 2, 5), 21)
        self.height = rows if rows % 2 else rows - 1  # odd, so that 50% has a row
        self._marks: dict[tuple[int, int], Mark] = {}

    def at(self, x: float, y: float) -> tuple[int, int]:
        return round(x * (self.width - 1)), round((1 - y) * (self.height - 1))

    def join(self, start: tuple[float, float], end: tuple[float, float], steps: int) -> None:
        for step in range(steps + 1):
            x, y = (a + (b - a) * step / steps for a, b in zip(start, end, strict=True))
            self._marks[self.at(x, y)] = "·", MUTED

    def trace(self, points: Sequence[tuple[float, float]]) -> None:
        for start, end in pairwise(points):
            for step in range((steps := self.width + self.height) + 1):
                x, y = (a + (b - a) * step / steps for a, b in zip(start, end, strict=True))
                self._marks[self.at(x, y)] = "•", INK

    def mark(self, x: float, y: float, glyph: str) -> None:
        self._marks[self.at(x, y)] = glyph, LIMIT

    def point(self, x: float, figure: MetricValue, label: str = "") -> None:
        if figure.value is None:
            return
        column, row = self.at(x, figure.value)
        if figure.low is not None and figure.high is not None:
            top, bottom = (self.at(x, y)[1] for y in (figure.high, figure.low))
            self._marks |= {(column, each): ("│", INK) for each in range(top, bottom)}
            self._marks |= {(column, top): ("┬", INK), (column, bottom): ("┴", INK)}
        self._marks[column, row] = "●", f"bold {INK}"
        self._marks |= {(column + 1 + n, row): (c, STRONG) for n, c in enumerate(label)}

    def drawn(self, ticks: Sequence[tuple[float, str]]) -> Content:
        scale = {self.at(0, y)[1]: f"{y:.0%}" for y in (0, 0.5, 1)}
        lines = [
            line(
                safe(f"{scale.get(row, ''):>4} {'┤' if row in scale else '│'}", MUTED),
                inked([self._marks.get((column, row), (" ", "")) for column in range(self.width)]),
            )
            for row in range(self.height)
        ]
        axis, labels = ["─"] * self.width, ""
        for x, label in ticks:
            axis[column := self.at(x, 0)[0]] = "┬"
            start = min(column - len(label) // 2, self.width - len(label))
            labels = labels.ljust(self._MARGIN + start) + label
        return joined([*lines, safe(f"{'└':>6}{''.join(axis)}", MUTED), safe(labels, MUTED)])


def _curve(points: Sequence[tuple[str, MetricValue]], width: int, height: int) -> Content:
    plot = _Plot(width, height)
    placed = [((n + 0.3) / len(points), name, figure) for n, (name, figure) in enumerate(points)]
    for start, end in pairwise((x, f.value) for x, _, f in placed if f.value is not None):
        plot.join(start, end, plot.width // len(points) // 2)
    for x, _, figure in placed:
        plot.point(x, figure, f" {figure.value or 0:.1%} ")
    return plot.drawn([(x, name) for x, name, _ in placed])


def _calibration(points: Sequence[tuple[float, MetricValue]], width: int, height: int) -> Content:
    plot = _Plot(min(width, 6 * height), height)
    plot.join((0, 0), (1, 1), plot.height - 1)
    for stated, figure in points:
        plot.point(stated, figure)
    return plot.drawn([(x / 4, f"{x / 4:.0%}") for x in range(5)])


def roc_chart(curve: RocCurve, answers: tuple[float, float] | None, legend: str) -> Chart:
    """Chart a ROC curve. `answers` are the sensitivity and specificity that `legend` names."""
    title = f"{curve.finding.capitalize()}: sensitivity against false alarms"
    return Chart(title, partial(_roc, curve, answers, legend))


def _roc(
    curve: RocCurve, answers: tuple[float, float] | None, legend: str, width: int, height: int
) -> Content:
    rows = [roc_points.HEADINGS, *map(roc_points.cells, roc_points.main_points(curve))]
    first = max(len(row[0]) for row in rows)
    beside = [
        safe(f"{threshold:{first}} {caught:>11} {cleared:>11}", "" if place else HEADING)
        for place, (threshold, caught, cleared) in enumerate(rows)
    ]
    plot = _Plot(min(width - first - 27, 3 * height + 6), height)
    plot.join((0, 0), (1, 1), plot.height - 1)
    plot.trace([(1 - point.specificity, point.sensitivity) for point in curve.points])
    if answers:
        plot.mark(1 - answers[1], answers[0], "◆")
        beside.append(safe(f"◆ {legend}", STRONG))
    drawn = plot.drawn([(x / 2, f"{x / 2:.0%}") for x in range(3)]).split("\n")
    both = zip_longest(drawn, beside, fillvalue=safe(""))
    return joined(line(left.truncate(plot.width + 9, pad=True), right) for left, right in both)


def inked(marks: Sequence[Mark]) -> Content:
    runs = groupby(marks, lambda mark: mark[1])
    return line(*(safe("".join(glyph for glyph, _ in run), style) for style, run in runs))
