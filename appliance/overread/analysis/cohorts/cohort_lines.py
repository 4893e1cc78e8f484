"""A run's period, what it left out and what it showed, in the words that every view shares."""

import calendar
import math
from collections.abc import Iterator, Mapping

from overread.analysis.local_prevalence import LocalPrevalence
from overread.battery.layout import PART_NAMES
from overread.core.cohort_counts import LeftOut, Period, RunCohort, Showing, Tally
from overread.core.enrichment import Enrichment
from overread.core.selection_rules import Exclusion
from overread.stats.subgroups import SMALLEST_GROUP

_RULES = {
    "list": "not on the list that was drawn from the reports",
    "findings": "with no label for the planned findings",
    "limit": "not drawn by the limit",
}


def facts(cohort: RunCohort) -> Iterator[tuple[str, str]]:
    """Yield labelled lines with exact counts, which stay at the site."""
    if cohort.enrichment:
        yield "Drawn", drawn(cohort.enrichment)
    if left_out := cohort.left_out:
        total = f"{sum(each.cases for each in left_out):,} of {cohort.out_of:,} cases:"
        yield "Left out", "\n".join([total, *(f"{e.cases:,} {reason(e)}" for e in left_out)])
    if cohort.period:
        yield "Period", _period(cohort.period)
    if shown := cohort.shown:
        for part, tally in shown.lacking.items():
            yield without(part), f"{share(tally, cohort.images)} cases"
        if shown.main_image_only.cases:
            yield "Main image only", f"{share(shown.main_image_only, cohort.images)} cases"
        if shown.volumes:
            yield "Shown as volumes", f"{shown.volumes:,} cases, with {slices(shown)}"


def prevalence_facts(shares: Mapping[str, LocalPrevalence]) -> Iterator[tuple[str, str]]:
    if shares:
        yield "Prevalence", "\n".join(f"{name} {share}" for name, share in sorted(shares.items()))


def drawn(design: Enrichment) -> str:
    rules = f" ({design.limited_to})" if design.limited_to else ""
    kind = "an enriched sample" if design.is_enriched else "a random sample"
    if design.listed == design.reports:
        return f"all {design.reports:,} reported studies{rules}"
    size = f"{design.listed:,} of {design.reports:,} reported studies{rules}"
    return f"{size}: {kind}, by seed {design.seed}"


def month_grid(period: Period | None) -> list[str]:
    """Return a table of the cases by month, with a line for each year that has any."""
    if not (period and period.months):
        return []
    width = max(3, len(str(max(period.months.values()))))
    rows = [["    ", *calendar.month_abbr[1:]]]
    for year in sorted({month[:4] for month in period.months}):
        rows.append([year, *(str(period.months.get(f"{year}-{n:02}", ".")) for n in range(1, 13))])
    return ["  ".join(cell.rjust(width) for cell in row) for row in rows]


def reason(left_out: LeftOut) -> str:
    """Return why cases were left out, in words that follow their count."""
    return _RULES.get(left_out.rule) or str(Exclusion(left_out.attribute, left_out.unknown))


def without(part: str) -> str:
    return f"Without {PART_NAMES[part]}"


def slices(shown: Showing) -> str:
    """Return how much of a volume is shown. The rounding never hides that some of it is not."""
    if shown.slices_shown == shown.slices_held:
        return "every slice"
    held = math.ceil(shown.slices_held / shown.volumes)
    return f"{shown.slices_shown // shown.volumes:,} of {held:,} slices on average"


def share(tally: Tally, total: int, *, public: bool = False) -> str:
    """Return a count out of a total. A `public` one says nothing exact about a few patients."""
    if public and 0 < tally.cases < total:
        if tally.patients < SMALLEST_GROUP:
            return f"under {SMALLEST_GROUP} patients"
        if tally.other_patients < SMALLEST_GROUP:
            return f"all but under {SMALLEST_GROUP} patients"
    return f"{tally.cases:,} of {total:,}"


def _period(period: Period) -> str:
    if not period.months:
        return "no study has a date"
    first, last = min(period.months), max(period.months)
    undated = f", and {period.undated.cases:,} with no date" if period.undated.cases else ""
    return (first if first == last else f"{first} to {last}") + undated
