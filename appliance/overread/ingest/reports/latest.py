"""This module finds which of a study's versions stands, whatever the order of their arrival."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from overread.core.study_report import ReportStatus, Standing, StoredVersion
from overread.ingest.reports.sections import ADDENDUM, has_a_body, opens_as_addendum

_RANKS = {status: rank for rank, status in enumerate(ReportStatus)}
_OWN_ADDENDA = re.compile(r"(?is)\b(?:addend|amendment).*")
_RETRACTS = re.compile(
    r"(?i)\b(?:wrong|incorrect) patient\b(?! position)"
    r"|\b(?:disregard|ignore) (?:the|this) (?:(?:above|previous|prior|original|entire) )?"
    r"(?:report|dictation)\b"
    r"|\b(?:report|dictation) (?:above )?(?:was|is|has been) (?:\w+ed in error|retracted|void)"
)


class Latest(NamedTuple):
    """The version that stands, or else the last one, and its text with all of its addenda."""

    standing: Standing
    version: StoredVersion
    text: str = ""


def latest(versions: Sequence[StoredVersion], *, preliminary: bool = False) -> Latest:
    """Return the latest final version. With `preliminary`, one that is not final may stand in."""
    ordered = sorted(versions, key=lambda each: (_order(each), len(each.text), each.text))
    # A number that two patients' reports have is the later one's.
    ordered = [each for each in ordered if not each.patient.contradicts(ordered[-1].patient)]
    if _may_be_superseded(ordered):
        return Latest(Standing.CONFLICTING, ordered[-1])
    while cancels := [n for n, e in enumerate(ordered) if e.status is ReportStatus.CANCELLED]:
        if not ordered[cancels[-1] + 1 :]:
            return Latest(Standing.CANCELLED, ordered[-1])
        ordered = ordered[cancels[-1] + 1 :]
    signed = [each for each in ordered if each.status is not ReportStatus.PRELIMINARY]
    if any(each.text for each in signed):
        return _with_addenda(signed, Standing.FINAL)
    if not any(each.text for each in ordered):
        return Latest(Standing.ADDENDUM_ONLY, ordered[-1])
    if preliminary:
        return _with_addenda(ordered, Standing.PRELIMINARY)
    return Latest(Standing.NOT_FINAL, ordered[-1])


def _order(version: StoredVersion) -> tuple[str, int, int, str]:
    """Return what orders versions. Of those with no time at all, the one given last is latest."""
    time = version.issued or version.sent
    return time, 0 if time else version.batch, _RANKS[version.status], version.sent


def _may_be_superseded(ordered: Sequence[StoredVersion]) -> bool:
    """Return whether a correction or a cancellation with no time may be later than the timed."""
    timed = [each for each in ordered if _order(each)[0]]
    known = {(each.status, _plain(each.text)) for each in timed}
    return bool(timed) and any(
        _replaces(each)
        and (each.status, _plain(each.text)) not in known
        and _plain(each.text) != _plain(timed[-1].text)
        for each in ordered
    )


def _replaces(version: StoredVersion) -> bool:
    """Return whether a version says that it takes the place of an earlier one."""
    if version.status is ReportStatus.APPENDED:
        return has_a_body(version.text)
    return version.status in (ReportStatus.CORRECTED, ReportStatus.CANCELLED)


def _with_addenda(ordered: Sequence[StoredVersion], standing: Standing) -> Latest:
    bodies: list[StoredVersion] = []
    addenda: list[tuple[str, str]] = []
    # An addendum with no time sorts before its report.
    first = [e for e in ordered if e.text and e.status is not ReportStatus.APPENDED][:1]
    for each in ordered:
        time, own = _order(each)[0], list(each.addenda)
        earlier = bodies if time else bodies or first
        if each.text and earlier and _only_adds(each, earlier[-1]):
            own.insert(0, each.text)
        elif each.text:
            bodies.append(each)
        addenda += [(time, text) for text in own]
    winner = bodies[-1]
    # A backlog is sent in any order, so only its signing time puts a final after a correction.
    may_be_resent = winner.status is ReportStatus.FINAL and not winner.issued
    rivals = (e for e in bodies if _order(e) == _order(winner) or (may_be_resent and _replaces(e)))
    if not all(_repeats(winner.text, each.text) for each in rivals):
        return Latest(Standing.CONFLICTING, winner)
    # A report that is only sent again keeps its addenda. One that is rewritten supersedes them.
    since = min(_order(each)[0] for each in bodies if _plain(each.text) == _plain(winner.text))
    is_rewritten = any(_plain(each.text) not in _plain(winner.text) for each in bodies)
    texts = [text for time, text in addenda if time >= since or not (time and is_rewritten)]
    kept: list[str] = []
    # An addendum that repeats a sentence of the body may still overrule another.
    included = _OWN_ADDENDA.findall(winner.text)
    for text in texts:
        if not any(_repeats(other, text) for other in (*included, *kept)):
            kept = [*(other for other in kept if not _repeats(text, other)), text]
    headed = (text if opens_as_addendum(text) else f"{ADDENDUM}:\n{text}" for text in kept)
    if _RETRACTS.search(" ".join(" ".join([winner.text, *kept]).split())):
        return Latest(Standing.CANCELLED, winner)
    return Latest(standing, winner, "\n\n".join([winner.text, *headed]))


def _repeats(whole: str, part: str) -> bool:
    """Return whether a text has another from the start of a sentence, and not after a "No"."""
    opening = _plain(part)
    starts = re.finditer(r"\A|[.:!?*]|\n(?=\n|[A-Z][a-z]|[A-Z ]+:)", whole)
    plain, done, offset = _plain(whole), 0, 0
    for start in starts:
        done, offset = start.end(), offset + len(_plain(whole[done : start.end()]))
        if plain.startswith(opening, offset):
            return True
    return False


def _only_adds(version: StoredVersion, earlier: StoredVersion) -> bool:
    """Return whether the text of a version is an addendum that does not say so."""
    is_whole = has_a_body(version.text) or _plain(earlier.text) in _plain(version.text)
    return version.status is ReportStatus.APPENDED and not is_whole and not version.addenda


def _plain(text: str) -> str:
    return "".join(text.casefold().split())
