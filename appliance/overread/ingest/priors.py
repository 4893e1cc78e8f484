"""This module finds each study's prior: its patient's latest earlier study of the same kind.

A wrong prior is worse than none, so a study has none where the patient or the order is in doubt.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from overread.core.cohort import Case
from overread.core.instance import ImageKind, Instance
from overread.ingest.patients import is_one_person

_ONE_VISIT_SECONDS = 5 * 60
_MOST_YEARS_OFF = 10


def find_priors(studies: Iterable[Instance]) -> dict[str, Instance]:
    """Return the prior of each study that has one, by id. Each study is given as its main image."""
    by_patient: dict[str, list[Instance]] = defaultdict(list)
    for each in studies:
        by_patient[each.case.patient].append(each)
    priors = {}
    for theirs in by_patient.values():
        if len(theirs) < 2 or not is_one_person(theirs):
            continue
        by_kind: dict[str, list[Instance]] = defaultdict(list)
        for each in theirs:
            if each.case.date and each.place.kind is not ImageKind.LOCALIZER:
                by_kind[each.examination.kind].append(each)
        for alike in by_kind.values():
            for earlier, later in pairwise(_in_time(alike)):
                if len(earlier) == len(later) == 1 and _ages_fit(earlier[0].case, later[0].case):
                    priors[later[0].id] = earlier[0]
    return priors


def _in_time(studies: Sequence[Instance]) -> Iterator[list[Instance]]:
    """Yield the studies from the earliest on. Those whose order is unknown come together."""
    ordered = sorted(studies, key=lambda each: (each.case.date, each.examination.time))
    for _, found in groupby(ordered, lambda each: each.case.date):
        day = list(found)
        # Some devices file each view of one examination as a study of its own.
        orders = [each.examination.accession or each.id for each in day]
        if len(set(orders)) < len(orders) or not all(each.examination.time for each in day):
            yield day
        else:
            yield from _visits(day)


def _visits(day: Sequence[Instance]) -> list[list[Instance]]:
    """Group a day's studies that follow each other so closely that they may be one examination."""
    visits = [[day[0]]]
    for before, after in pairwise(day):
        if _seconds(after) - _seconds(before) >= _ONE_VISIT_SECONDS:
            visits.append([])
        visits[-1].append(after)
    return visits


def _seconds(study: Instance) -> int:
    time = study.examination.time
    return 3600 * int(time[:2]) + 60 * int(time[2:4]) + int(time[4:])


def _ages_fit(*cases: Case) -> bool:
    """Return whether the ages and dates can be one person's. Ages over 89 are often capped."""
    born = [int(e.date[:4]) - e.age for e in cases if e.age is not None and e.age < 90]
    return max(born, default=0) - min(born, default=0) <= _MOST_YEARS_OFF
