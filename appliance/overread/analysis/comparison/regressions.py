"""Searches every finding and group for a figure in which the second run is worse than the first."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import Enum
from statistics import NormalDist

import numpy as np

from overread.analysis.comparison.differences import Both, PairedSlice, difference_in
from overread.analysis.comparison.imputations import adjustment_of, with_imputations
from overread.analysis.comparison.noninferiority import is_unchecked, why_undecided
from overread.analysis.metric_values import counts_in
from overread.analysis.results import Results
from overread.core.cohort import YES_NO, Cohort
from overread.core.definitions import probe_of
from overread.core.difference import Difference
from overread.core.observation import Missing
from overread.core.plan import Result
from overread.core.threshold import ROC
from overread.stats.intervals import Values, Z
from overread.stats.multiplicity import max_t, standardised
from overread.stats.resampling import ONE_ERROR
from overread.stats.subgroups import SMALLEST_GROUP

FALSE_ALARMS = 0.05
"""The greatest chance that a whole search shows a regression between two equal models."""

_SUSPECT_Z = NormalDist().inv_cdf(1 - FALSE_ALARMS)
_SUSPECT_FALL, _STEEP_FALL = 0.05, 0.15
_STEEPER = 1.5
"""A slice that fell so many times as far as those that explain it is still listed by itself."""


class Family(Enum):
    """Figures that are searched together. The value is their share of the false alarms.

    Findings are rare, so misses would drown among the many negatives without a share of their own.
    """

    MISSES = 0.5
    OTHER_ERRORS = 0.3
    OTHER_MEASURES = 0.2


_ACCURACY = "factuality.accuracy"
_CLINICAL = {
    "factuality.sensitivity": Family.MISSES,
    "drafting.sensitivity": Family.MISSES,
    "drafting.urgent_missed": Family.MISSES,
    "drafting.significant_error": Family.MISSES,
    "factuality.specificity": Family.OTHER_ERRORS,
    "drafting.specificity": Family.OTHER_ERRORS,
    "drafting.error_free": Family.OTHER_ERRORS,
    "open.match": Family.OTHER_ERRORS,
    _ACCURACY: Family.OTHER_ERRORS,
}
"""The figures that are searched by group, and by finding within a group, whatever else ran."""
_RESTATED = ("factuality", "fairness")
"""Probes whose other figures are made from the same answers as those above."""
_BY_GROUP = {"fairness.sensitivity": Family.MISSES, "fairness.specificity": Family.OTHER_ERRORS}
"""The figures that stand in for factuality's, where the runs do not share those."""
_AUROC = f"{ROC}.auroc"


@dataclass(frozen=True, slots=True)
class Regression:
    """A figure that is worse in the second run. Its `p_adjusted` allows for the whole search.

    Attributes:
        leads: It says something that the regressions before it do not.
        doubt: Why it is only suspected, however small its p-value.
        unchecked: It rests on prose that no clinician has graded.
    """

    difference: Difference
    leads: bool = True
    doubt: str | None = None
    unchecked: bool = False


@dataclass(frozen=True, slots=True)
class Search:
    """The regressions that are `shown` beyond chance, and those that are only `suspected`.

    Attributes:
        comparisons: The number of figures that were searched.
        incomplete: A run, or some clinical figure, lacks enough replies to hide a regression.
        steepest: The clearest steep rise in misses, if neither list has any rise in misses.
    """

    shown: Sequence[Regression] = ()
    suspected: Sequence[Regression] = ()
    comparisons: int = 0
    incomplete: bool = False
    steepest: Regression | None = None


@dataclass(frozen=True, slots=True)
class _Case:
    """What both runs made of one question. `loss` is how much worse the second did."""

    key: Hashable
    patient: str
    groups: Mapping[str, str]
    both: Both
    count: int
    loss: float


@dataclass(frozen=True)
class Candidate:
    """One figure of the search: a run's own figure, or the part of it that is in one `group`."""

    whole: PairedSlice
    group: Mapping[str, str]
    cases: Sequence[_Case]

    @property
    def family(self) -> Family:
        return (_CLINICAL | _BY_GROUP).get(self.whole.name, Family.OTHER_MEASURES)

    @property
    def patients(self) -> int:
        return len({case.patient for case in self.cases if case.count})

    @property
    def fall(self) -> float:
        mean = sum(case.loss for case in self.cases) / sum(case.count for case in self.cases)
        return mean / ONE_ERROR.get(self.whole.metric.unit, 1)


def candidates_in(slices: Sequence[PairedSlice], cohort: Cohort) -> Iterator[Candidate]:
    """Yield the figures to search. Either of factuality and fairness is enough for the groups."""
    groups = {case.id: case.groups for case in cohort.cases}
    groups |= {item.id: item.case.groups for item in cohort.items}
    has_letters = any(item.options != YES_NO for item in cohort.closed)
    is_one_finding = len({item.finding for item in cohort.closed}) == len(cohort.findings) == 1
    has_factuality = any(whole.name == _ACCURACY for whole in slices)
    for whole in slices:
        is_repeat = is_one_finding and "label" in whole.metric.where and "finding" not in whole.by
        if is_repeat or not _is_searched(whole, has_letters, has_factuality):
            continue
        cases = list(_cases(whole, groups))
        entire = Candidate(whole, {}, cases)
        if entire.patients >= (SMALLEST_GROUP if "group" in whole.by else 1):
            yield entire
        parts = defaultdict(list)
        for case in cases if whole.name in _CLINICAL else ():
            for group in case.groups.items():
                parts[group].append(case)
        for (attribute, name), own in sorted(parts.items()):
            part = Candidate(whole, {"attribute": attribute, "group": name}, own)
            if part.patients >= SMALLEST_GROUP and len(own) < len(cases):
                yield part


def search(candidates: Sequence[Candidate], first: Results, second: Results) -> Search:
    """Test every candidate, and return those that are worse, the gravest first."""
    families: dict[tuple[Family, bool], list[Candidate]] = defaultdict(list)
    for each in candidates:
        families[each.family, _goes_by_interval(each, first, second)].append(each)
    halves = Counter(family for family, _ in families)
    primary = second.run.spec.plan.primary_findings
    found: list[tuple[tuple[float, ...], Candidate, Regression]] = []
    steep: list[tuple[tuple[float, float], Candidate, float]] = []
    for (family, by_interval), own in families.items():
        if by_interval:
            strength = np.array([_z_of(_difference(each, first, second), each) for each in own])
            p = np.array([NormalDist().cdf(-z) * len(own) for z in strength])
        else:
            losses = _losses([each.cases for each in own])
            strength, p = standardised(losses), max_t(losses, second.run.spec.plan.seed)
        p = np.minimum(p * halves[family] / family.value, 1)
        for each, z, adjusted in zip(own, strength, p.tolist(), strict=True):
            is_large = family is not Family.OTHER_MEASURES and (
                by_interval or each.fall >= _SUSPECT_FALL
            )
            if family is Family.MISSES and z > 0 and _is_steep(each):
                steep.append(((round(z, 6), each.fall), each, adjusted))
            if z >= _SUSPECT_Z and (adjusted <= FALSE_ALARMS or is_large):
                regression = _regression(each, adjusted, first, second)
                is_minor = adjusted > FALSE_ALARMS and each.whole.by.get("finding") not in primary
                order = -family.value, is_minor, -round(z, 6), -each.fall, -len(each.whole.by)
                found.append((order, each, regression))
    ranked = [(each, regression) for _, each, regression in sorted(found, key=lambda f: f[0])]
    shown = [both for both in ranked if _is_shown(*both)]
    suspected = [
        (each, regression)
        for each, regression in ranked
        if not _is_shown(each, regression)
        and (each.family is not Family.OTHER_MEASURES or regression.doubt)
        and _worse_by(each, regression.difference.value) > 0
    ]
    marked = list(_with_leads([*shown, *suspected]))
    is_incomplete = not (first.complete and second.complete) or any(
        difference_in(each.whole, second.run.spec.plan.seed).incomplete
        for each in candidates
        if each.family is not Family.OTHER_MEASURES and not each.group
        if not all(case.count for case in each.cases)
    )
    steepest = None
    if steep and not any(each.family is Family.MISSES for each, _ in (*shown, *suspected)):
        _, each, adjusted = max(steep, key=lambda listed: listed[0])
        steepest = _regression(each, adjusted, first, second)
    certain = len(shown)
    return Search(marked[:certain], marked[certain:], len(candidates), is_incomplete, steepest)


def namesake_by_group(difference: Difference) -> str:
    """Return the id under which a run gives this figure, which for a group is often fairness's."""
    probe, _, measure = difference.id.partition(".")
    is_fairness = "group" in difference.by and probe in ("factuality", "open")
    return f"fairness.{measure}" if is_fairness else difference.id


def _is_searched(whole: PairedSlice, has_letters: bool, has_factuality: bool) -> bool:
    if whole.name in _BY_GROUP:
        return not has_factuality
    if whole.name == _ACCURACY:
        return has_letters and not whole.by
    if whole.name in (*_CLINICAL, _AUROC):
        return whole.by.keys() <= {"finding"}
    return bool(
        whole.metric.better and whole.metric.is_mean and probe_of(whole.name) not in _RESTATED
    )


def _cases(whole: PairedSlice, groups: Mapping[str, Mapping[str, str]]) -> Iterator[_Case]:
    """Yield each unit of a slice. One that lacks a value in either run has no `count`."""
    sign = 1 if whole.metric.better == "higher" else -1
    for both in whole.units:
        was, now = ([o for o in side if counts_in(o, whole.metric, whole.by)] for side in both)
        if not (was or now):
            continue
        before, after = (
            [seen.value for seen in side if not isinstance(seen.value, Missing)]
            for side in (was, now)
        )
        is_paired = len(before) == len(after) == len(was) == len(now)
        seen = (now or was)[0]
        subject = seen.subjects[0]
        yield _Case(
            (subject.id, seen.by.get("finding")),
            subject.patient,
            groups.get(subject.id, {}),
            both,
            len(now) if is_paired else 0,
            sign * (sum(before) - sum(after)) if is_paired else 0,
        )


def _losses(comparisons: Sequence[Iterable[_Case]]) -> Values:
    """Return each patient's loss in each comparison, with the patients in order of appearance."""
    rows: dict[str, int] = {}
    cells = [
        (rows.setdefault(case.patient, len(rows)), column, case.loss)
        for column, cases in enumerate(comparisons)
        for case in cases
        if case.loss
    ]
    losses = np.zeros((len(rows), len(comparisons)))
    for row, column, loss in cells:
        losses[row, column] += loss
    return losses


def _goes_by_interval(candidate: Candidate, first: Results, second: Results) -> bool:
    """Say whether a figure has no test by patient, as an AUROC and one that grades correct do not.

    Its p-value is then that which its interval implies, adjusted by Bonferroni.
    """
    name, by = candidate.whole.name, candidate.whole.by
    return name == _AUROC or any(adjustment_of(name, by, each) for each in (first, second))


def _is_steep(candidate: Candidate) -> bool:
    return candidate.fall >= _STEEP_FALL and candidate.patients >= SMALLEST_GROUP


def _difference(candidate: Candidate, first: Results, second: Results) -> Difference:
    """Return a candidate's difference, under the id and slice of the whole figure."""
    part = candidate.whole._replace(units=[case.both for case in candidate.cases])
    return with_imputations(difference_in(part, second.run.spec.plan.seed), first, second)


def _regression(candidate: Candidate, p: float, first: Results, second: Results) -> Regression:
    found = _difference(candidate, first, second)
    return Regression(
        replace(found, by={**found.by, **candidate.group}, p_adjusted=p),
        doubt=why_undecided(first, second, found, Result.FAIL),
        unchecked=any(is_unchecked(results, found) for results in (first, second)),
    )


def _worse_by(candidate: Candidate, change: float | None) -> float:
    return (change or 0) * (-1 if candidate.whole.metric.better == "higher" else 1)


def _z_of(difference: Difference, candidate: Candidate) -> float:
    """Return how many standard errors worse a figure is, as its interval implies."""
    worse = _worse_by(candidate, difference.value)
    least = min(_worse_by(candidate, end) for end in (difference.low, difference.high))
    return Z * worse / (worse - least) if worse > least else 0


def _is_shown(candidate: Candidate, regression: Regression) -> bool:
    """Ask for the interval too, which allows for grades and wordings as the test does not."""
    found = regression.difference
    is_significant = found.p_adjusted is not None and found.p_adjusted <= FALSE_ALARMS
    return is_significant and _z_of(found, candidate) > Z and not regression.doubt


def _with_leads(ranked: Iterable[tuple[Candidate, Regression]]) -> Iterator[Regression]:
    """Mark those that only repeat an earlier one, as a fall on AP films shows again in each sex.

    Of a probe's other measures, only the first leads.
    """
    covered: dict[str, set[Hashable]] = defaultdict(set)
    steepest: dict[str, float] = defaultdict(float)
    probes: set[str] = set()
    for each, regression in ranked:
        name = each.whole.name
        rest = [case for case in each.cases if case.key not in covered[name]]
        if each.family is Family.OTHER_MEASURES:
            leads = probe_of(name) not in probes
            probes.add(probe_of(name))
        else:
            leads = (
                len(rest) == len(each.cases)
                or standardised(_losses([rest]))[0] >= Z
                or each.fall >= _STEEPER * steepest[name]
            )
        if leads:
            covered[name].update(case.key for case in each.cases)
            steepest[name] = max(steepest[name], each.fall)
        yield replace(regression, leads=bool(leads))
