"""A metric: its definition, and the arithmetic that turns observations into its value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, replace

from overread.core.definitions import MetricDefinition
from overread.stats.resampling import ClusteredSample, Estimator, Statistic
from overread.stats.significance import paired_difference


@dataclass(frozen=True)
class Metric(MetricDefinition):
    """A metric as a probe declares it.

    Attributes:
        statistic: Gives its value, under many weightings of the observations at once.
        estimator: Gives that same value with its interval, where the usual one will not do.
    """

    statistic: Statistic = ClusteredSample.mean
    estimator: Estimator | None = None

    def __post_init__(self) -> None:
        is_mean = self.statistic is ClusteredSample.mean
        object.__setattr__(self, "is_mean", is_mean and self.estimator in (None, paired_difference))

    def definition(self) -> MetricDefinition:
        """Return all of it that is data."""
        return MetricDefinition(**{f.name: getattr(self, f.name) for f in fields(MetricDefinition)})


def with_headlines(metrics: Iterable[Metric], **headlines: Mapping[str, str]) -> list[Metric]:
    """Return metrics that several probes share, with one probe's own headlines by their names."""
    return [replace(each, headlines=headlines.get(each.name, each.headlines)) for each in metrics]
