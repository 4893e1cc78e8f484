"""This module finds each study's prior: its patient's latest earlier study of the same kind.

A wrong prior is worse than none, so a study has none where the patient or the order is in doubt.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise

from overread.core.instance import Instance
from overread.ingest.patients import is_one_person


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
            if each.case.date:
                by_kind[each.examination.kind].append(each)
        for alike in by_kind.values():
            for earlier, later in pairwise(_in_time(alike)):
                if len(earlier) == len(later) == 1:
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
            yield from (list(tied) for _, tied in groupby(day, lambda each: each.examination.time))
