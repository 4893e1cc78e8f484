"""This module finds which of a study's versions stands, whatever the order of their arrival."""

from collections.abc import Sequence
from typing import NamedTuple

from overread.core.study_report import ReportStatus, Standing, StoredVersion
from overread.ingest.reports.sections import ADDENDUM, has_a_body, opens_as_addendum

_RANKS = {status: rank for rank, status in enumerate(ReportStatus)}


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
        each.status in (ReportStatus.CORRECTED, ReportStatus.CANCELLED)
        and (each.status, _plain(each.text)) not in known
        and _plain(each.text) != _plain(timed[-1].text)
        for each in ordered
    )


def _with_addenda(ordered: Sequence[StoredVersion], standing: Standing) -> Latest:
    bodies: list[StoredVersion] = []
    addenda: list[tuple[str, str]] = []
    for each in ordered:
        time, own = _order(each)[0], list(each.addenda)
        if each.text and bodies and _only_adds(each, bodies[-1]):
            own.insert(0, each.text)
        elif each.text:
            bodies.append(each)
        addenda += [(time, text) for text in own]
    winner = bodies[-1]
    rivals = (each for each in bodies if _order(each) == _order(winner))
    if any(_plain(each.text) not in _plain(winner.text) for each in rivals):
        return Latest(Standing.CONFLICTING, winner)
    # A report that is only sent again keeps its addenda. One that is rewritten supersedes them.
    since = min(_order(each)[0] for each in bodies if _plain(each.text) == _plain(winner.text))
    is_rewritten = any(_plain(each.text) not in _plain(winner.text) for each in bodies)
    texts = [text for time, text in addenda if time >= since or not is_rewritten]
    kept: list[str] = []
    for text in texts:
        if not any(_plain(text) in _plain(other) for other in (winner.text, *kept)):
            kept = [*(other for other in kept if _plain(other) not in _plain(text)), text]
    headed = (text if opens_as_addendum(text) else f"{ADDENDUM}:\n{text}" for text in kept)
    return Latest(standing, winner, "\n\n".join([winner.text, *headed]))


def _only_adds(version: StoredVersion, earlier: StoredVersion) -> bool:
    """Return whether the text of a version is an addendum that does not say so."""
    is_whole = has_a_body(version.text) or _plain(earlier.text) in _plain(version.text)
    return version.status is ReportStatus.APPENDED and not is_whole and not version.addenda


def _plain(text: str) -> str:
    return "".join(text.casefold().split())
