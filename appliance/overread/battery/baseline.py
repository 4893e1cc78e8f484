"""The figure that shows whether a model's answers follow the labels at all.

A model that answers at random, or always the same, loses nothing under noise or pressure and serves
all groups alike. A limit on such a change therefore passes only with informedness above 0.
"""

from overread.battery.metric import Metric
from overread.core.definitions import POOLED
from overread.stats import estimators


def informedness_metric(of: str, name: str = "informedness", when: str = "") -> Metric:
    """Return the metric for a measure that is 1 for a right answer. `when` ends its label."""
    return Metric(
        name,
        f"Informedness {when}".strip(),
        f"How far the answers {when}".strip()
        + " follow the labels, within each finding or recurring question. Guessing gives at most "
        "0, and a perfect reader of yes and no gets 50%.",
        "higher",
        of=of,
        statistic=estimators.informedness,
        estimator=estimators.informedness_interval,
        by=(POOLED, ("finding",)),
        unit="difference",
    )


def informed(probe: str, name: str = "informedness") -> tuple[str, float]:
    """Return the `passes_only_with` that requires this probe's informedness to be above 0."""
    return f"{probe}.{name}", 0.0
