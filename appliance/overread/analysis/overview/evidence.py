"""A run's results beside its figures as they may be shown, so that no answer reveals another."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from overread.analysis.cautions.cohort_cautions import sample_of
from overread.analysis.results import Results
from overread.core.observation import MetricValue, figure_key
from overread.stats.intervals import Z


class ShownFigure(Protocol):
    """A figure after small groups have been suppressed. What is withheld is None."""

    @property
    def id(self) -> str: ...
    @property
    def by(self) -> dict[str, str]: ...
    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...
    @property
    def uncorrected(self) -> float | None: ...
    @property
    def patients(self) -> int | None: ...
    @property
    def n(self) -> int | None: ...
    @property
    def suppressed(self) -> bool: ...


class Span(NamedTuple):
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def rest(self) -> "Span":
        return Span(1 - self.value, 1 - self.high, 1 - self.low)

    @property
    def effective_size(self) -> float:
        """The number of independent cases for which Wilson's interval of a rate is this wide."""
        bound = self.low if self.value >= 0.5 else self.high
        return Z**2 * bound * (1 - bound) / max((self.value - bound) ** 2, 1e-12)


class Evidence:
    """Looks up a run's figures. Every number that an answer gives comes from `shown` or `span`."""

    def __init__(self, results: Results, shown: Iterable[ShownFigure]) -> None:
        self.results, self.spec = results, results.run.spec
        self._exact = {figure.key: figure for figure in results.figures}
        self._shown = {figure_key(figure.id, figure.by): figure for figure in shown}

    def find(self, metric: str, **by: str) -> MetricValue | None:
        return self._exact.get(figure_key(metric, by))

    def shown(self, figure: MetricValue) -> ShownFigure:
        return self._shown[figure.key]

    def span(self, figure: MetricValue | None) -> Span | None:
        """Return a figure's value and interval as they may be shown, if it has them."""
        if figure is None:
            return None
        shown = self.shown(figure)
        if shown.value is None or shown.low is None or shown.high is None:
            return None
        return Span(shown.value, shown.low, shown.high)

    def sound(self, figure: MetricValue | None) -> Span | None:
        """Return the span, unless so many replies are missing that the rest may mislead."""
        return None if figure is None or figure.lacks_replies else self.span(figure)

    def is_unchecked(self, *figures: MetricValue | None) -> bool:
        return any(figure and self.results.unchecked(figure) for figure in figures)

    def cases_of(self, probe: str) -> int:
        """Return how many of the run's cases a probe could use."""
        plan, cases = self.spec.plan, self.spec.cohort.images
        samples = self.results.definitions.probes[probe].is_sampled(plan.samples)
        samples &= "questions" in self.spec.abilities or probe in plan.samples
        return min(plan.sample_size(probe), cases) if samples else cases

    def is_sampled(self, probe: str) -> bool:
        """Say whether a probe used only a sample of the cohort, which favours rare labels."""
        cohort = self.spec.cohort
        return bool(sample_of(cohort, self.spec.plan)) or self.cases_of(probe) < cohort.images
