"""A reviewer's grade of a draft: the errors that they marked, each as its kind and its finding.

As text it is `missed:pneumothorax; wrong_side:pleural effusion`. A finding with no name leaves the
kind alone. Two answers mark nothing: `NO_ERRORS` and `NO_REPORT`.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from overread.core.draft_errors import DraftError, DraftErrors, ErrorKind

NO_ERRORS = "none"
NO_REPORT = "no_report"
"""The draft is no report at all, as a refusal is not. It misses all that the signed one finds."""

MOST_MARKS = 240

_NO_PRIOR = re.compile(
    r"(?i)\bcomparisons?\W+(?:none|no\b[^.\n]*|not available)"
    r"|\bno (?:\w+ )?(?:prior|previous|comparison)s?\b[^.\n]*\b(?:available|comparison)"
)
_MAY_COMPARE = re.compile(
    r"(?i)\b(?:prior|previous|compar|earlier|preceding|last\b|since|interval|again|still|now\b|new"
    r"|(?:un)?(?:chang|alter)|stable|similar|same|persist|remain|residual|redemonstr|re-|continu"
    r"|improv|wors|better|(?:in|de)creas|larger|smaller|grow|resol|progress|regress|longer|known"
    r"|yesterday|before|remov)"
)
"""Far more than the judge takes for a comparison, since it is asked where the judge was wrong."""

_NOTHING = DraftErrors(
    errors=(),
    report_findings=(),
    draft_findings=(),
    draft_cites_a_prior=False,
    draft_is_silent=False,
    report_is_silent=False,
)


class Mark(NamedTuple):
    kind: ErrorKind
    finding: str = ""


def written(marks: Iterable[Mark]) -> str:
    """Return marks as an answer. The same marks in any order give the same text."""
    parts = (f"{kind}:{finding}" if finding else kind for kind, finding in sorted(marks))
    return "; ".join(parts) or NO_ERRORS


def marks_in(answer: str) -> list[Mark]:
    """Return an answer's marks, or raise `ValueError` if it is not a list of them."""
    if answer in (NO_ERRORS, NO_REPORT):
        return []
    parts = [each.partition(":") for each in answer.split(";")]
    if len(parts) > MOST_MARKS:
        raise ValueError("There are too many marks.")
    return [Mark(ErrorKind(kind.strip()), " ".join(name.split())) for kind, _, name in parts]


def answer_of(found: DraftErrors) -> str:
    """Return a ruling as the grade of a reviewer who agrees with it."""
    if found.draft_is_silent:
        return NO_REPORT
    return written(Mark(each.kind, each.finding) for each in found.errors)


def agreed(answers: Sequence[str]) -> str:
    """Return what at least half of a draft's reviewers marked."""
    if 2 * answers.count(NO_REPORT) >= len(answers):
        return NO_REPORT
    own = [Counter(marks_in(each)) for each in answers if each != NO_REPORT]
    counts = {mark: sorted(each[mark] for each in own) for marks in own for mark in marks}
    return written(mark for mark, each in counts.items() for _ in range(each[len(own) // 2]))


def as_graded(ruled: DraftErrors | None, answer: str, report: str | None = None) -> DraftErrors:
    """Return a ruling with the reviewer's errors in place of the judge's.

    A reviewer marks only errors, so the report's other findings stay as the judge read them. The
    draft is taken to have each of those that is not marked as missed. But where the reviewer drops
    one of the judge's misses, the judge may have misread the report, and the draft gets credit for
    that finding only if it has one that the judge failed to match.

    The signed `report` is needed to clear a draft of citing a prior study.
    """
    ruled = ruled or _NOTHING
    marks, reported = marks_in(answer), Counter(ruled.report_findings)
    if answer == NO_REPORT:
        marks = [Mark(ErrorKind.MISSED, name) for name in ruled.report_findings]
    missed, false, judges_missed, judges_false = (
        Counter(each.finding for each in errors if each.kind is kind)
        for errors in (marks, ruled.errors)
        for kind in (ErrorKind.MISSED, ErrorKind.FALSE_FINDING)
    )
    in_both = reported - missed - (false - judges_false)
    if judges_false.total() <= false.total():
        in_both -= judges_missed - missed
    for kind, name in marks:
        is_a_detail = kind.startswith("wrong_")
        if is_a_detail and not in_both[name]:
            in_both[name] = 1
    return ruled.replace(
        errors=tuple(_with_words(marks, list(ruled.errors))),
        report_findings=tuple((in_both + missed).elements()),
        draft_findings=tuple((in_both + false).elements()),
        draft_cites_a_prior=answer != NO_REPORT and _cites_a_prior(ruled, marks, report),
        draft_is_silent=answer == NO_REPORT,
    )


def _cites_a_prior(ruled: DraftErrors, marks: Sequence[Mark], report: str | None) -> bool:
    """Say whether a draft compares with a prior study, given its marks.

    Against a report that compares nothing, any comparison is invented, so a reviewer who marks none
    has found none. But one that is part of a false finding needs no mark of its own.
    """
    if any(each.kind is ErrorKind.INVENTED_COMPARISON for each in marks):
        return True
    if not ruled.draft_cites_a_prior:
        return False
    if report is None or _MAY_COMPARE.search(_NO_PRIOR.sub("", report)):
        return True
    false = (e for e in _with_words(marks, list(ruled.errors)) if e.kind is ErrorKind.FALSE_FINDING)
    return any(
        not error.draft or any(_MAY_COMPARE.search(quote.words) for quote in error.draft)
        for error in false
    )


def _with_words(marks: Iterable[Mark], judges: list[DraftError]) -> Iterator[DraftError]:
    """Yield each mark as an error. One that the judge found too keeps the judge's quotes."""
    for mark in marks:
        same = next((each for each in judges if (each.kind, each.finding) == mark), None)
        if same:
            judges.remove(same)
        yield same or DraftError(kind=mark.kind, finding=mark.finding, report=(), draft=())
