"""A table of a run's probes, each with its worst result and its headline figure."""

from collections.abc import Sequence

from textual.content import Content

from overread.analysis import formatting
from overread.analysis.decisions import Decision
from overread.analysis.results import Results
from overread.core.definitions import ProbeDefinition
from overread.core.observation import MetricValue
from overread.core.plan import Result
from overread_tui.widgets.metric_tables import full_name, worst_first
from overread_tui.widgets.rows import RowTable, TableCell, TableColumn
from overread_tui.widgets.text import DOUBTFUL, MUTED, STRONG, badge, joined, line, safe


def stated(probe: ProbeDefinition) -> Content:
    """Return what a probe asks and alters, and then why that matters."""
    return line(safe(f"{probe.asks} {probe.alters}".strip()), " ", safe(probe.matters, MUTED))


class Probes(RowTable[str]):
    _results: Results

    def __init__(self) -> None:
        columns = (
            TableColumn("", 14),
            TableColumn("", 20, grow=1, most=31),
            TableColumn("", 26, grow=1, most=48),
            TableColumn("", 30, grow=2, needs=130),
        )
        super().__init__("Probes", columns, self._of, id="probes")

    def of(self, results: Results) -> None:
        self._results = results
        self.show([*results.run.spec.probes, *results.run.spec.not_assessed])

    def described(self, name: str) -> Content:
        probe, said = self._results.definitions.probes[name], []
        if obstacle := self._results.run.spec.not_assessed.get(name):
            said.append(safe(f"Not assessed, as {obstacle}.", DOUBTFUL))
        elif figure := self._headline(name):
            metric = self._results.definitions.metrics[figure.id]
            value, bounds, count, _ = formatting.cells(metric, figure)
            named = f"{full_name(metric, figure.by)} {value}"
            said.append(line(safe(named, STRONG), safe(f"  {bounds}  {count}", MUTED)))
        return joined([*said, stated(probe)])

    def _of(self, name: str) -> Sequence[TableCell]:
        probe, worst, found = self._results.definitions.probes[name], self._worst(name), Content()
        asks = safe(probe.asks, MUTED)
        if obstacle := self._results.run.spec.not_assessed.get(name):
            return badge(Result.NOT_ASSESSED), probe.title, safe(obstacle, MUTED), asks
        if figure := self._headline(name):
            metric = self._results.definitions.metrics[figure.id]
            value = formatting.number(figure.value, metric)
            found = line(safe(f"{value:>7}  ", STRONG), full_name(metric, figure.by))
        result = badge(worst.result) if worst else safe("  no limit", MUTED)
        return result, safe(probe.title, STRONG), found, asks

    def _worst(self, name: str) -> Decision | None:
        own = (each for each in self._results.decisions if each.criterion.probe == name)
        return next(iter(worst_first(own)), None)

    def _headline(self, name: str) -> MetricValue | None:
        """Return the figure of the probe's worst criterion, or else its first figure."""
        if worst := self._worst(name):
            return worst.figure
        return next((f for f in self._results.figures if f.id.startswith(f"{name}.")), None)
