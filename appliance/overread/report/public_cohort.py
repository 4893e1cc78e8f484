"""A run's period, exclusions and missing parts as a report may give them.

No count is about 1 to 10 patients, and none that is withheld follows from those that are shown.
"""

from collections.abc import Iterator

from overread.analysis.cohorts import cohort_lines
from overread.core.cohort import YES_NO
from overread.core.cohort_counts import Period, RunCohort, Showing, Tally
from overread.core.enrichment import Enrichment
from overread.core.records import Record
from overread.report.suppression import is_small
from overread.stats.subgroups import SMALLEST_GROUP


class PublicLeftOut(Record):
    rule: str
    attribute: str
    unknown: bool
    reason: str
    cases: int | None


class PublicSpan(Record):
    first: str
    last: str
    cases: int | None


class PublicPeriod(Record):
    """The cases by month, in spans of at least 11 patients. A count that is withheld is None."""

    months: list[PublicSpan]
    undated: int | None


class PublicLack(Record):
    """The cases without one part. `share` says what may be said if `cases` is withheld."""

    part: str
    label: str
    cases: int | None
    share: str


class PublicShowing(Record):
    lacking: list[PublicLack]
    slices: str | None


class PublicDraw(Record):
    """The reports that were read as having one label, and those of them that were drawn for it."""

    finding: str
    label: str
    reports: int | None
    drawn: int | None


class PublicList(Record):
    """How the studies were chosen from the reports."""

    in_words: str
    is_enriched: bool
    seed: int
    number: int
    labels: list[PublicDraw]


def public_counts(cohort: RunCohort) -> dict[str, object]:
    """Return the keys of a report's `cohort` that say which cases the run had, and how shown."""
    left_out = list(_left_out(cohort))
    return {
        # The size of the whole cohort, minus the other counts, would be the withheld ones.
        "out_of": None if any(each.cases is None for each in left_out) else cohort.out_of,
        "left_out": None if cohort.left_out is None else left_out,
        "enrichment": cohort.enrichment and _list(cohort.enrichment, cohort),
        "period": cohort.period and _period(cohort.period),
        "shown": cohort.shown and _showing(cohort.shown, cohort.images),
    }


def _left_out(cohort: RunCohort) -> Iterator[PublicLeftOut]:
    for each in cohort.left_out or ():
        # A missing label, or not being drawn, is nothing that patients have in common.
        is_withheld = each.rule == "select" and is_small(each.patients)
        yield PublicLeftOut(
            **each.model_dump(include={"rule", "attribute", "unknown"}),
            reason=cohort_lines.reason(each),
            cases=None if is_withheld else each.cases,
        )


def _list(design: Enrichment, cohort: RunCohort) -> PublicList:
    """Withhold all of a finding's counts if the reports or the run have few of either label."""
    labels = []
    for name, finding in design.findings.items():
        if not (audited := cohort.findings.get(name)):
            continue
        unlabelled = design.reports - finding.yes.reports - finding.no.reports
        sizes = [finding.yes.patients, finding.no.patients, finding.yes.drawn, finding.no.drawn]
        is_withheld = any(map(is_small, [*sizes, unlabelled, audited.positive, audited.negative]))
        for label in YES_NO:
            own = finding.of(label)
            reports, drawn = (None, None) if is_withheld else (own.reports, own.drawn)
            labels.append(PublicDraw(finding=name, label=label, reports=reports, drawn=drawn))
    return PublicList(
        in_words=cohort_lines.drawn(design),
        is_enriched=design.is_enriched,
        seed=design.seed,
        number=design.number,
        labels=labels,
    )


def _period(period: Period) -> PublicPeriod:
    spans, undated = period.spans, period.undated
    if any(is_small(span.patients) for span in spans):  # so few have a date that it is one span
        return PublicPeriod(months=[], undated=None if undated.cases else 0)
    withheld = []
    if is_small(undated.patients) and spans:
        # Withhold spans too, until what is left to subtract could hold any small number.
        for span in sorted(spans, key=lambda span: span.cases):
            withheld.append(span)
            if undated.cases + sum(each.cases for each in withheld) >= 2 * SMALLEST_GROUP:
                break
    return PublicPeriod(
        months=[
            PublicSpan(first=s.first, last=s.last, cases=None if s in withheld else s.cases)
            for s in spans
        ],
        undated=None if withheld else undated.cases,
    )


def _showing(shown: Showing, total: int) -> PublicShowing:
    return PublicShowing(
        lacking=[
            PublicLack(
                part=part,
                label=cohort_lines.without(part),
                cases=None if _points_to_a_few(tally, total) else tally.cases,
                share=cohort_lines.share(tally, total, public=True),
            )
            for part, tally in shown.lacking.items()
        ],
        slices=cohort_lines.slices(shown) if shown.volumes else None,
    )


def _points_to_a_few(tally: Tally, total: int) -> bool:
    return 0 < tally.cases < total and is_small(min(tally.patients, tally.other_patients))
