"""Decides which of a study's versions is the product's draft.

A signed report that was scored as the draft would have no error, so a study in doubt gets no draft.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from overread.core.explained import Explained
from overread.core.study_report import ReportStatus, StoredVersion

_NEARLY_ALL = 0.95
_LAYOUT = {"findings", "impression", "conclusion", "removed"}


class NoDraft(Explained):
    """Why a study that the files name has no draft. `meaning` completes "Cases with no draft"."""

    SIGNED = "signed", "since the files hold only what may be the signed report"
    CANCELLED = "cancelled", "since it was cancelled"
    CONFLICTING = "conflicting", "since several differ, and nothing says which came first"
    OWN_REFERENCE = "own_reference", "since the cohort's report is that same unsigned text"


class Offered(NamedTuple):
    """A version that may be a study's draft.

    Attributes:
        is_a_row: It is from a sheet with one text for each study.
        is_headed: That sheet's heading says that the text is a product's.
    """

    version: StoredVersion
    states_status: bool
    is_a_row: bool = False
    is_headed: bool = False

    @property
    def is_marked(self) -> bool:
        return self.states_status and self.version.status is ReportStatus.PRELIMINARY

    @property
    def time(self) -> str:
        return self.version.issued or self.version.sent

    @property
    def words(self) -> str:
        return words_of(self.version.text)


class Reference(NamedTuple):
    """The `words_of` each signed version of a case's report, and of an unsigned one that stands."""

    signed: Collection[str] = ()
    unsigned: str = ""

    def resembles(self, words: str) -> bool:
        """Say whether a text is a signed one, give or take a letterhead or a signature."""
        return any(
            each in words or (words in each and 2 * len(words) > len(each)) for each in self.signed
        )


@dataclass(slots=True)
class Chosen:
    """Each case's draft, or why it has none.

    Attributes:
        redrafted: How many of the cases had a later draft that differs.
        copies: How many drafts have the words of the signed report.
        are_signed: The texts are no product's, but a sheet of the cohort's own signed reports.
    """

    drafts: dict[str, Offered] = field(default_factory=dict)
    without: Counter[NoDraft] = field(default_factory=Counter)
    redrafted: int = 0
    copies: int = 0
    are_signed: bool = False


def words_of(text: str) -> str:
    """Return a text in a form that is the same in every format."""
    return " ".join(w for w in re.findall(r"[^\W_]+", text.casefold()) if w not in _LAYOUT)


def choose_drafts(
    offered: Mapping[str, Sequence[Offered]], references: Mapping[str, Reference]
) -> Chosen:
    """Return each case's first draft. A later one may have been edited by a person."""
    chosen = Chosen()
    for case, drafts in _unsigned(offered, references).items():
        cancels = [e.time for e in offered[case] if e.version.status is ReportStatus.CANCELLED]
        left = [e for e in drafts if all(time and e.time > time for time in cancels)]
        if not left:
            chosen.without[NoDraft.CANCELLED if cancels else NoDraft.SIGNED] += 1
            continue
        first = min(left, key=lambda each: (not each.time, each.time, each.version.text))
        others = [each for each in left if each.words != first.words]
        if any(each.time in ("", first.time) for each in others):
            chosen.without[NoDraft.CONFLICTING] += 1
        elif first.words == references[case].unsigned:
            chosen.without[NoDraft.OWN_REFERENCE] += 1
        else:
            chosen.drafts[case] = first
            chosen.redrafted += bool(others)
            chosen.copies += first.words in references[case].signed
    return chosen


def signed_sheet(
    offered: Mapping[str, Sequence[Offered]], references: Mapping[str, Reference]
) -> Chosen | None:
    """Return the texts of a sheet that holds the cohort's signed reports, if it is one."""
    rows = {case: own[0] for case, own in offered.items() if own[0].is_a_row}
    copied = [references[c].resembles(e.words) for c, e in rows.items() if references[c].signed]
    if any(each.is_headed for each in rows.values()) or not _nearly_all(copied):
        return None
    return Chosen(rows, are_signed=True)


def _nearly_all(copied: Sequence[bool]) -> bool:
    return sum(copied) > _NEARLY_ALL * len(copied)


def _without_radiologists(
    texts: Mapping[str, Sequence[Offered]], references: Mapping[str, Reference]
) -> dict[str, list[Offered]]:
    """Leave out a sender's preliminary texts if they are the reports that were then signed.

    They are if nearly all are copies, or most of those whose report is not a template that several
    studies share. A product may well write the site's own normal template.
    """
    uses = Counter(words for each in references.values() for words in each.signed)
    copied, of_own_words = defaultdict(list), defaultdict(list)
    for case, own in texts.items():
        reference, first = references[case], dict[str, Offered]()
        for each in sorted(own, key=lambda each: (not each.time, each.time)):
            if each.is_marked and not each.is_headed and reference.signed:
                first.setdefault(each.version.sender, each)
        for sender, each in first.items():
            copied[sender].append(is_a_copy := reference.resembles(each.words))
            if all(uses[words] == 1 for words in reference.signed):
                of_own_words[sender].append(is_a_copy)
    people = {
        sender
        for sender, own in copied.items()
        if _nearly_all(own) or 2 * sum(of_own_words[sender]) > len(of_own_words[sender])
    }
    return {
        case: [e for e in own if not (e.is_marked and e.version.sender in people)]
        for case, own in texts.items()
    }


def _unsigned(
    offered: Mapping[str, Sequence[Offered]], references: Mapping[str, Reference]
) -> dict[str, list[Offered]]:
    """Return the versions that can be drafts.

    Some products call their drafts final, and some formats have no status. Such a text counts only
    if nothing shows that the files hold signed reports too.
    """
    whole = {case: [e for e in own if _is_whole(e, own)] for case, own in offered.items()}
    texts = _without_radiologists(whole, references)
    kinds = [{each.is_marked for each in own} for own in texts.values()]
    has_marked, has_both = any(True in own for own in kinds), {True, False} in kinds
    unmarked = {case: {e.words for e in own if not e.is_marked} for case, own in texts.items()}
    copied = [
        any(map(references[case].resembles, own))
        for case, own in unmarked.items()
        if own and references[case].signed
    ]
    are_signed = _nearly_all(copied)
    has_rivals = any(len(own) > 1 for own in unmarked.values())

    def can_be_a_draft(each: Offered, case: str) -> bool:
        reference = references[case]
        if each.is_marked:
            return True
        if each.is_a_row and has_marked and each.states_status:
            return each.words not in reference.signed
        if has_both or (has_marked and each.states_status):
            return False
        if has_rivals:
            if unmarked[case].isdisjoint(reference.signed):  # the signed one is set out otherwise
                return bool(reference.signed) and not reference.resembles(each.words)
            return bool(reference.signed) and each.words not in reference.signed
        return not are_signed

    return {
        case: [each for each in own if can_be_a_draft(each, case)] for case, own in texts.items()
    }


def _is_whole(each: Offered, own: Sequence[Offered]) -> bool:
    """Return whether it has a text, and is not a signed report that was opened again."""
    version = each.version
    if not version.text or version.status is ReportStatus.CANCELLED:
        return False
    signed = (e for e in own if not e.is_marked and e.version.text and e.time)
    return not each.is_marked or not any(
        e.time < each.time
        and e.words in each.words
        and (version.addenda or (version.sender and version.sender == e.version.sender))
        for e in signed
    )
