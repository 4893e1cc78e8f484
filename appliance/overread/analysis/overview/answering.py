"""Works out a run's four answers."""

from overread.analysis.overview.evidence import Evidence
from overread.analysis.overview.forecast import forecast
from overread.analysis.overview.groups import for_whom
from overread.analysis.overview.limits import limits_in_words
from overread.analysis.overview.may_use import may_it_be_used
from overread.analysis.overview.next_steps import what_next
from overread.analysis.overview.per_thousand import per_thousand
from overread.analysis.overview.record import Overview
from overread.core.plan import Result


def overview_of(evidence: Evidence) -> Overview:
    forecasts = {
        place: forecast(evidence, decision)
        for place, decision in enumerate(evidence.results.decisions)
        if decision.result not in (Result.PASS, Result.FAIL)
    }
    limits, thousand = limits_in_words(evidence, forecasts), per_thousand(evidence)
    return Overview(
        use=may_it_be_used(evidence, limits),
        thousand=thousand,
        groups=for_whom(evidence, limits),
        next_steps=what_next(evidence, limits, forecasts, thousand),
        limits=limits,
    )
