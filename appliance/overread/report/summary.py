"""The key `summary` of a report: the verdict's grounds, the open limits, and the cautions."""

from collections.abc import Sequence

from overread.analysis.label_sources import sources_in_words
from overread.analysis.overview.evidence import Evidence
from overread.analysis.overview.limits import concerns
from overread.analysis.overview.record import Concern, Overview
from overread.core.plan import Result
from overread.core.records import Record
from overread.report import cautions
from overread.report.public_results import PublicCriterion
from overread.stats.subgroups import SMALLEST_GROUP


class FirstPage(Record):
    headline: str
    labels: str = ""
    """Where the labels came from, and how many a clinician has checked."""
    failures: list[Concern]
    undecided: list[Concern]
    cautions: list[cautions.CautionLine]


def first_page(
    evidence: Evidence,
    overview: Overview,
    criteria: Sequence[PublicCriterion],
    fixed_in_advance: bool,
) -> FirstPage:
    return FirstPage(
        headline=overview.use.grounds,
        labels=sources_in_words(evidence.results.labels, SMALLEST_GROUP),
        failures=overview.use.failures,
        undecided=concerns(evidence, overview.limits, Result.INCONCLUSIVE),
        cautions=cautions.on_page_1(evidence.results, criteria, fixed_in_advance),
    )
