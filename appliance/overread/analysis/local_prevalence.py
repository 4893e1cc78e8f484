"""The prevalence behind each finding's predictive values, and where it came from."""

from collections.abc import Mapping
from typing import Literal

from overread.core.enrichment import Prevalence
from overread.core.records import Record
from overread.core.run import RunSpec

_SOURCES = {
    "plan": "as the plan states",
    "reports": "as a machine read the reports",
    "corrected": "from the reports, corrected by people's labels of a sample",
}


class LocalPrevalence(Record):
    """A finding's share of the site's studies. A plan's has no interval."""

    value: float
    low: float | None = None
    high: float | None = None
    source: Literal["plan", "reports", "corrected"]

    def __str__(self) -> str:
        interval = "" if self.low is None else f" ({self.low:.1%} to {self.high:.1%})"
        share = f"{self.value * 100:.2g}%" if 0 < self.value < 0.0099 else f"{self.value:.1%}"
        return f"{share}{interval}, {_SOURCES[self.source]}"


def local_prevalence(
    run_spec: RunSpec, graded: Mapping[str, Prevalence | None]
) -> dict[str, LocalPrevalence]:
    """Return each finding's prevalence, if it has one. `graded` is what a review has made of it."""
    found, design = {}, run_spec.cohort.enrichment
    for name, drawn in design.findings.items() if design else ():
        if name in run_spec.cohort.findings and (share := graded.get(name, drawn.prevalence)):
            is_corrected = name in graded or drawn.yes.by_people or drawn.no.by_people
            source: Literal["corrected", "reports"] = "corrected" if is_corrected else "reports"
            found[name] = LocalPrevalence(**share._asdict(), source=source)
    stated = run_spec.plan.prevalence.items()
    return found | {name: LocalPrevalence(value=share, source="plan") for name, share in stated}
