"""How a cohort's studies were chosen from its reports.

The reports are put in one random order. Each label of each finding takes its studies from the start
of that order, as far as its `reach`, so it has a simple random sample. The list is their union. A
study counts towards a finding only within the reach of its label, since the studies that were
listed for one finding are no fair sample of another's.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from overread.core.records import Record


class Prevalence(NamedTuple):
    """A finding's share of the site's studies, with its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def as_tag(self) -> str:
        return " ".join(map(str, self))


class LabelDraw(Record):
    """The studies whose reports were read as having one label of one finding.

    Attributes:
        effective: Kish's effective number of patients among those `reports`.
        reach: The length of the part of the random order in which they were all `drawn`.
        found: In a run, those drawn whose images the cohort holds, with a label.
        by_people: Those found whose label is now a sheet's or a reviewer's.
        turned: Those found whose label is now the other one.
    """

    reports: int
    patients: int
    effective: float
    reach: int
    drawn: int
    found: int = 0
    by_people: int = 0
    turned: int = 0


class FindingDraw(Record):
    """One finding in the reports. `prevalence` is None where too little is known of it."""

    yes: LabelDraw
    no: LabelDraw
    prevalence: Prevalence | None = None

    def of(self, label: str) -> LabelDraw:
        return self.yes if label == "yes" else self.no

    @property
    def share_read(self) -> float | None:
        """The share of the reports that give a label in which the finding was read as present."""
        labelled = self.yes.reports + self.no.reports
        return self.yes.reports / labelled if labelled else None


class Enrichment(Record):
    """A list of studies that was drawn from a cohort's reports.

    Attributes:
        number: It is the first, second or later different list that was drawn for its cohort.
        limited_to: The rules that the `reports` had to meet, in words.
        base: The length of the part of the random order that is listed whole.
        is_narrowed: A run's `[select]` leaves out listed studies, so no prevalence is about it.
        is_dropped: Audits no longer go by it. It is kept, so that they can say what that risks.
    """

    format: Literal[1] = 1
    seed: int
    number: int = 1
    limited_to: str = ""
    reports: int
    listed: int
    base: int
    findings: Mapping[str, FindingDraw]
    is_narrowed: bool = False
    is_dropped: bool = False

    @property
    def is_enriched(self) -> bool:
        return self.listed > self.base

    @property
    def prevalence(self) -> dict[str, Prevalence]:
        return {name: each.prevalence for name, each in self.findings.items() if each.prevalence}

    def reach(self, finding: str, label: str) -> int:
        """Return a label's reach. A finding that was not read from the reports has the base."""
        return self.findings[finding].of(label).reach if finding in self.findings else self.base
