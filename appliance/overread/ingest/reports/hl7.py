"""This module reads the reports in HL7 v2 ORU messages."""

import base64
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import dropwhile, groupby, zip_longest
from typing import BinaryIO

from overread.core.study_report import ReportStatus
from overread.ingest.reports.hl7_messages import Segment, messages_in
from overread.ingest.reports.payloads import plain, text_in
from overread.ingest.reports.sections import (
    ADDENDUM,
    assemble,
    opens_as_addendum,
    section_named,
    status_in_banner,
)
from overread.ingest.reports.version import (
    UID,
    ReportPatient,
    ReportVersion,
    Skipped,
    SkipReason,
    day_of,
    guarded,
    modality_named,
    moment,
    status_named,
    study_day,
)

USUAL_FIELDS = ("OBR-18", "OBR-3", "ORC-3")
"""Sites put the accession number in one of these. IHE's choice comes first."""
ACCESSION_FIELDS = (*USUAL_FIELDS, "OBR-2", "ORC-2", "OBR-20")

OTHER_DEPARTMENTS = frozenset(
    {"LAB", "BG", "BLB", "CH", "CP", "EC", "EN", "GE", "HM", "IMM", "MB", "MCB", "MYC", "OSL"}
    | {"PAT", "PF", "SP", "SR", "TX", "VR"}
)
"""The codes of table 0074 for departments that report on no images."""

_STUDY_UID = ("113014", "110180")
_CODED = ("CE", "CWE", "CNE", "NM")
_CLINICAL_CODES = ("SCT", "SNM", "SRT", "RADLEX")
_BASE64 = re.compile(r"[A-Za-z0-9+/]{60}[A-Za-z0-9+/=\s]*")
_CANCELS = ("CA", "OC", "CR")


@dataclass(slots=True, repr=False)
class _Order:
    """An OBR segment, with the segments that belong to it."""

    request: Segment
    common: Segment | None
    patient: ReportPatient
    results: list[Segment] = field(default_factory=list)
    notes: list[Segment] = field(default_factory=list)
    study_uid: str = ""

    def numbers(self, name: str) -> list[str]:
        segment = self.request if name.startswith("OBR") else self.common
        return list(filter(None, segment.repeats(int(name[4:])))) if segment else []

    @property
    def keys(self) -> list[list[str]]:
        return [self.numbers(name) for name in ACCESSION_FIELDS]


def read_hl7(stream: BinaryIO, encoding: str | None = None) -> Iterator[ReportVersion | Skipped]:
    for message in messages_in(stream, encoding):
        yield from [message] if isinstance(message, Skipped) else guarded(_in_message(message))


def _in_message(message: Sequence[Segment]) -> Iterator[ReportVersion | Skipped]:
    if not (kind := message[0].value(9).upper()).startswith("ORU"):
        raise Skipped(SkipReason.NOT_A_REPORT if kind else SkipReason.DAMAGED)
    if not (orders := _orders(message)) or _is_cut(message):
        raise Skipped(SkipReason.DAMAGED)
    for order in orders:
        yield from guarded(_versions(message[0], order, orders))


def _is_cut(message: Sequence[Segment]) -> bool:
    """Return whether a message goes on in another, or stops before its last line's status."""
    *earlier, last = message
    others = [each for each in earlier if each.name == "OBX"]
    stops = last.name == "OBX" and len(last.fields) <= 6 and bool(others)
    return last.name == "DSC" or (stops and all(each.raw(11) for each in others))


def _orders(message: Sequence[Segment]) -> list[_Order]:
    orders: list[_Order] = []
    patient, common, is_open = ReportPatient(), None, False
    for segment in message:
        if segment.name == "PID":
            patient, common, is_open = _patient(segment), None, False
        elif segment.name == "ORC":
            common = segment
        elif segment.name == "OBR":
            order, common, is_open = _Order(segment, common, patient), None, True
            orders.append(order)
        elif not is_open:
            continue
        elif segment.name == "ZDS":
            orders[-1].study_uid = segment.value(1)
        elif segment.name == "OBX" and segment.value(3) in _STUDY_UID:
            orders[-1].study_uid = segment.value(5)
        elif segment.name == "OBX":
            orders[-1].results.append(segment)
        elif segment.name == "NTE":
            orders[-1].notes.append(segment)
    return _with_shared_results(orders)


def _with_shared_results(orders: Sequence[_Order]) -> list[_Order]:
    """Join the orders that have one number, and give linked orders the text that follows them."""
    joined: list[_Order] = []
    for order in orders:
        last = joined[-1] if joined else None
        if last and (last.keys, last.request.raw(25)) == (order.keys, order.request.raw(25)):
            heading = order.request.raw(4)
            last.results += [_under(heading, each) for each in order.results]
        else:
            joined.append(order)
    for order, following in zip(joined[-2::-1], joined[:0:-1], strict=True):
        is_linked = order.patient == following.patient and all(
            order.request.raw(field) in ("", following.request.raw(field)) for field in (22, 25)
        )
        if is_linked and not order.results and not order.notes:
            order.results = following.results
    return joined


def _under(heading: str, result: Segment) -> Segment:
    """Return a result that names no section with the one that its order names, if that does."""
    if _section(result) or not section_named(*heading.split(result.syntax.component)[:2]):
        return result
    return replace(result, fields=[*result.fields[:3], heading, *result.fields[4:]])


def _patient(pid: Segment) -> ReportPatient:
    parts = (pid.repeats(field, part) for field in (5, 9) for part in (1, 2, 3))
    family, given, middle, *alias = parts
    names = [*zip(family, given, middle, strict=True), *zip(*alias, strict=True)]
    return ReportPatient(
        ids=tuple(filter(None, (each for field in (3, 2, 4) for each in pid.repeats(field)))),
        names=tuple("^".join(name).replace("&", " ") for name in names if any(name)),
        born=day_of(pid.value(7)),
        numbers=tuple(each for field in (13, 14, 18, 19) for each in pid.repeats(field)),
    )


def _versions(header: Segment, order: _Order, orders: Sequence[_Order]) -> Iterator[ReportVersion]:
    request = order.request
    if request.value(24).upper() in OTHER_DEPARTMENTS:
        raise Skipped(SkipReason.NOT_RADIOLOGY)
    status = _status(order)
    results = [each for each in order.results if _own_status(each) is not ReportStatus.CANCELLED]
    unsigned = [each for each in results if _is_unsigned_addendum(each, status)]
    signed = [each for each in results if not _is_unsigned_addendum(each, status)]
    text, addenda = ("", ()) if status is ReportStatus.CANCELLED else _text(signed, order.notes)
    status = status or status_in_banner(text)
    # The text of linked studies quotes the number of each.
    numbers = (number for each in orders for key in each.keys[:3] for number in key)
    version = ReportVersion(
        accessions={},
        status=status or ReportStatus.PRELIMINARY,
        states_status=bool(status),
        text=text,
        addenda=addenda,
        study_uid=order.study_uid,
        patient=replace(order.patient, numbers=(*order.patient.numbers, *numbers)),
        issued=moment(request.value(22)),
        sent=moment(header.value(7)),
        date=study_day(request.value(7), request.value(6), request.value(22)),
        modality=modality_named(request.value(24)),
        procedure=request.value(4, 2) or request.value(4),
        indication="; ".join(filter(None, request.repeats(31, 2)))
        or request.value(31)
        or request.text(13),
        sender=f"{header.value(3)} {header.value(4)}",
    )
    for values in list(zip_longest(*order.keys)) or [()]:
        accessions = {name: n for name, n in zip(ACCESSION_FIELDS, values, strict=False) if n}
        if text or addenda or not unsigned:
            yield replace(version, accessions=accessions)
        if unsigned:
            pending = _text(unsigned, ())[1]
            status = ReportStatus.PRELIMINARY
            yield replace(version, accessions=accessions, status=status, text="", addenda=pending)


def _status(order: _Order) -> ReportStatus | None:
    """Return the report's status: the order's, or else the least advanced of its lines'."""
    if order.common and order.common.value(1).upper() in _CANCELS:
        return ReportStatus.CANCELLED
    stated = status_named(order.request.value(25))
    own = {_own_status(each) for each in order.results if _section(each) != ADDENDUM} - {None}
    own = own or {_own_status(each) for each in order.results} - {None}
    if own == {ReportStatus.CANCELLED}:
        return ReportStatus.CANCELLED
    # The standard's A says that some results are available, but many systems mean an addendum.
    if order.request.value(25).upper() == "A" and ReportStatus.PRELIMINARY not in own:
        return ReportStatus.APPENDED
    if stated is ReportStatus.FINAL and ReportStatus.CORRECTED in own:
        return ReportStatus.CORRECTED
    ranked = (ReportStatus.PRELIMINARY, ReportStatus.CORRECTED, ReportStatus.APPENDED)
    by_lines = next((each for each in (*ranked, ReportStatus.FINAL) if each in own), None)
    return stated or by_lines or (_order_status(order.common.value(5)) if order.common else None)


def _order_status(written: str) -> ReportStatus | None:
    """Return the status in ORC-5, if it is a word. Its codes are about the examination."""
    return status_named(written) if len(written) > 2 else None


def _own_status(result: Segment) -> ReportStatus | None:
    written = result.value(11).upper()
    # U makes a result final without changing it.
    own = {"A": ReportStatus.APPENDED, "U": ReportStatus.FINAL}
    return own.get(written) or status_named(written)


def _is_unsigned_addendum(result: Segment, status: ReportStatus | None) -> bool:
    is_unsigned = _own_status(result) is ReportStatus.PRELIMINARY
    return is_unsigned and status is not ReportStatus.PRELIMINARY and _section(result) == ADDENDUM


def _section(result: Segment) -> str:
    code, _, suffix = result.value(3).partition(result.syntax.subcomponent)
    title, _, title_suffix = result.value(3, 2).partition(result.syntax.subcomponent)
    return section_named(suffix, title_suffix, code, title)


def _text(results: Sequence[Segment], notes: Sequence[Segment]) -> tuple[str, tuple[str, ...]]:
    """Return the text and the addenda. A document serves only where there are no lines of text."""
    pieces: list[tuple[str, str]] = []
    documents: list[tuple[str, str]] = []
    fault = None
    for (_, kind), run in groupby(results, key=lambda each: (each.raw(3), each.value(2).upper())):
        lines = list(run)
        section = _section(lines[0])
        try:
            if kind in ("ED", "RP"):
                documents.append((section, _document(lines)))
            else:
                pieces.append((section, _lines(lines, kind)))
        except Skipped as skipped:
            fault = skipped
    has_prose = any(each.value(2).upper() not in (*_CODED, "ED", "RP") for each in results)
    covered = {section for section, text in pieces if text}
    if not has_prose or not covered - {ADDENDUM}:
        pieces += documents
        if fault and not any(text for _, text in documents):
            raise fault
    else:
        pieces += [each for each in documents if each[0] == ADDENDUM and ADDENDUM not in covered]
    remarks = [note.text(3) for note in notes]
    if any(text for _, text in pieces):
        added = dropwhile(lambda remark: not opens_as_addendum(remark), remarks)
        pieces.append((ADDENDUM, plain("\n".join(added))))
    else:
        pieces = [("", plain("\n".join(remarks)))]
    return assemble(pieces)


def _lines(results: Sequence[Segment], kind: str) -> str:
    first = results[0]
    title = first.value(3, 2)
    is_finding = first.value(3, 3).upper() in _CLINICAL_CODES or kind == "NM"
    if kind in _CODED:
        values = [f"{r.value(5, 2) or r.value(5)} {r.value(6)}".strip() for r in results]
        is_finding = is_finding or bool(
            re.fullmatch(r"(?i)yes|no|present|absent|\w+tive", values[0])
        )
    elif kind in ("", "TX", "FT", "ST"):
        values = [each.text(5) for each in results if not UID.fullmatch(each.raw(5))]
    else:
        return ""
    if values and _BASE64.fullmatch(values[0]):
        return _decoded("".join(values), "BASE64", first)
    if is_finding and title and not _section(first):
        values = [f"{title}: {value}" for value in values]
    return plain("\n".join(values))


def _document(results: Sequence[Segment]) -> str:
    """Return the text of an encapsulated document, which may be spread over several segments."""
    first, syntax = results[0], results[0].syntax
    if first.value(2).upper() == "RP":
        raise Skipped(SkipReason.ATTACHMENT)
    data = (syntax.unescaped(each.raw(5).split(syntax.component, 4)[-1]) for each in results)
    return _decoded("".join(data), first.value(5, 4).upper(), first)


def _decoded(data: str, how: str, result: Segment) -> str:
    if how == "A" or (not how and not _BASE64.fullmatch(data)):
        return plain(data)
    try:
        if how == "HEX":
            content = bytes.fromhex(data)
        else:  # each segment's part may have padding of its own
            parts = re.findall(r"[^=]+=*", "".join(data.split()))
            content = b"".join(base64.b64decode(part, validate=True) for part in parts)
    except ValueError:
        is_pdf = data.startswith("JVBER")
        raise Skipped(SkipReason.ATTACHMENT if is_pdf else SkipReason.DAMAGED) from None
    return text_in(content, result.syntax.encoding)
