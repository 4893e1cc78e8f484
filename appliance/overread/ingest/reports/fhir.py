"""This module reads FHIR DiagnosticReports in JSON: a resource, a Bundle, or one on each line."""

import base64
import codecs
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, BinaryIO, NamedTuple, TypeAlias

import ijson

from overread.core.documents import TooDeep, parse_json, shallow_events
from overread.core.study_report import ReportStatus
from overread.ingest.reports.hl7 import OTHER_DEPARTMENTS
from overread.ingest.reports.payloads import chunks_of, decode, lines_of, plain, text_in
from overread.ingest.reports.sections import ADDENDUM, IMPRESSION, assemble, section_named
from overread.ingest.reports.version import (
    ACCESSION,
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

Json: TypeAlias = Mapping[str, Any]

_NOT_IMAGING = OTHER_DEPARTMENTS | {"LABORATORY", "LP29693-6", "LP7839-6", "LP29708-2"}
_FAULTS = (ValueError, TypeError, AttributeError, LookupError, TooDeep)
"""What a resource of the wrong shape raises."""


class _Order(NamedTuple):
    """What a ServiceRequest or an ImagingStudy says of its study."""

    accessions: tuple[str, ...] = ()
    study_uid: str = ""
    modality: str = ""
    indication: str = ""


@dataclass(slots=True, repr=False)
class References:
    """The patients and orders that reports refer to. A bulk export has them in other files."""

    known: dict[str, ReportPatient | _Order] = field(default_factory=dict)

    def collect(self, stream: BinaryIO) -> None:
        for entry in _entries(stream):
            try:
                if not isinstance(entry, Skipped) and (found := _referable(entry["resource"])):
                    names = (_name(entry["resource"]), entry.get("fullUrl"))
                    self.known |= {_local(name): found for name in names if name}
            except _FAULTS:
                continue  # it is counted when the reports are read

    def target(self, reference: Json, report: Json) -> ReportPatient | _Order | None:
        name = reference.get("reference", "")
        inside = (each for each in report.get("contained", ()) if f"#{each.get('id')}" == name)
        return next(map(_referable, inside), None) or self.known.get(_local(name))


def read_fhir(stream: BinaryIO, references: References) -> Iterator[ReportVersion | Skipped]:
    """Yield the reports. Resources of other types only support those, and are not counted."""
    has_any = False
    for entry in _entries(stream):
        found = [entry] if isinstance(entry, Skipped) else [*guarded(_in_entry(entry, references))]
        has_any = has_any or bool(found)
        yield from found
    if not has_any:
        yield Skipped(SkipReason.NOT_A_REPORT)


def _in_entry(entry: Json, references: References) -> Iterator[ReportVersion]:
    if entry["resource"]["resourceType"] == "DiagnosticReport":
        yield from _versions(entry["resource"], references)


def _entries(stream: BinaryIO) -> Iterator[Json | Skipped]:
    """Yield each resource as an entry of a Bundle."""
    top = [line for line in islice(lines_of(stream), 4) if line is None or line.strip()]
    is_line = [bool(line and re.fullmatch(rb'(?s)\{\s*".*\}\s*', line)) for line in top]
    if top[1:] and any(is_line):
        for line in lines_of(stream):
            if line is None:
                yield Skipped(SkipReason.TOO_LARGE)
            elif line.strip():
                try:
                    yield from _unbundled({"resource": parse_json(decode(line), "A resource")})
                except _FAULTS:
                    yield Skipped(SkipReason.DAMAGED)
        return
    start = next(chunks_of(stream), b"").lstrip()
    is_list = start.startswith(b"[")
    try:
        has_any = False
        for each in _items(stream, "item" if is_list else "entry.item"):
            has_any = True
            yield from _unbundled({"resource": each} if is_list else each)
        for each in () if has_any else _items(stream, ""):
            yield {"resource": each}
    except (ijson.JSONError, *_FAULTS):
        yield Skipped(SkipReason.DAMAGED)


def _items(stream: BinaryIO, path: str) -> Iterator[Any]:
    text = codecs.iterdecode(chunks_of(stream), "utf_8", "replace")
    chunks = (each.encode() for each in text)
    events = ijson.basic_parse(_Chunks(chunks), multiple_values=True)
    yield from ijson.items(ijson.parse(shallow_events(events, "A resource")), path)


class _Chunks(io.RawIOBase):
    """A file that gives one chunk at each read, which is all that the parser asks of it."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks
        self._rest = b""

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or next(self._chunks, b"")
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size


def _unbundled(entry: Any) -> Iterator[Json | Skipped]:
    if not isinstance(entry, dict) or not isinstance(entry.get("resource", {}), dict):
        yield Skipped(SkipReason.DAMAGED)
    elif entry.get("resource", {}).get("resourceType") == "Bundle":
        for inner in entry["resource"].get("entry", ()):
            yield from _unbundled(inner)
    elif "resource" in entry:
        yield entry


def _name(resource: Json) -> str:
    return f"{resource['resourceType']}/{resource['id']}" if "id" in resource else ""


def _local(reference: str) -> str:
    """Return a reference without its server and its version: `Patient/7`."""
    return "/".join(reference.partition("/_history")[0].split("/")[-2:])


def _many(value: Any) -> list[Any]:
    """Return a field as a list, since releases of FHIR differ in which fields repeat."""
    return value if isinstance(value, list) else [value] if value else []


def _codes(concepts: Any) -> list[str]:
    codings = (c for each in _many(concepts) for c in each.get("coding", [each]))
    return [str(coding.get("code", "")).upper() for coding in codings]


def _words(concept: Json) -> str:
    concept = concept.get("concept", concept)
    displays = (coding.get("display", "") for coding in concept.get("coding", ()))
    return str(concept.get("text") or next(filter(None, displays), ""))


def _accessions(identifiers: Any) -> list[str]:
    def is_accession(each: Json) -> bool:
        kind = each.get("type", {})
        return (
            "ACSN" in _codes(kind) or "accession" in f"{_words(kind)} {each.get('system')}".lower()
        )

    return [str(e["value"]).strip() for e in _many(identifiers) if is_accession(e) and "value" in e]


def _referable(resource: Json) -> ReportPatient | _Order | None:
    identifiers = _many(resource.get("identifier"))
    values = [str(each["value"]) for each in identifiers if "value" in each]
    if resource["resourceType"] == "Patient":
        names = (
            "^".join([" ".join(_many(name.get("family"))), *name.get("given", ())])
            if "family" in name
            else name.get("text", "")
            for name in resource.get("name", ())
        )
        born = day_of(resource.get("birthDate", ""))
        return ReportPatient(tuple(values), tuple(filter(None, names)), born)
    if resource["resourceType"] not in ("ServiceRequest", "ProcedureRequest", "ImagingStudy"):
        return None
    uids = (each.removeprefix("urn:oid:") for each in values if each.startswith("urn:oid:"))
    reasons = (*resource.get("reasonCode", ()), *_many(resource.get("reason")))
    based_on = [each.get("identifier", {}) for each in resource.get("basedOn", ())]
    return _Order(
        tuple(_accessions([*identifiers, *based_on])),
        next(uids, "") if resource["resourceType"] == "ImagingStudy" else "",
        next(filter(None, map(modality_named, _codes(resource.get("modality")))), ""),
        "; ".join(filter(None, map(_words, reasons))),
    )


def _versions(report: Json, references: References) -> list[ReportVersion]:
    categories = set(_codes(report.get("category")))
    if categories and categories <= _NOT_IMAGING:
        raise Skipped(SkipReason.NOT_RADIOLOGY)
    links = [each for name in ("basedOn", "imagingStudy", "study") for each in report.get(name, ())]
    targets = (references.target(link, report) for link in links)
    orders = [each for each in targets if isinstance(each, _Order)]
    numbers = _accessions(report.get("identifier"))
    numbers += _accessions([link.get("identifier", {}) for link in links])
    numbers = list(dict.fromkeys(numbers or (n for order in orders for n in order.accessions)))
    status = status_named(report.get("status", "")) or ReportStatus.PRELIMINARY
    text, addenda = ("", ()) if status is ReportStatus.CANCELLED else _text(report)
    patient = _patient(report, references)
    when = report.get("effectiveDateTime") or report.get("effectivePeriod", {}).get("start", "")
    modalities = (*(order.modality for order in orders), *map(modality_named, sorted(categories)))
    version = ReportVersion(
        accessions={},
        status=status,
        states_status=report.get("status", "") not in ("", "unknown"),
        text=text,
        addenda=addenda,
        study_uid=next(filter(None, (order.study_uid for order in orders)), ""),
        patient=replace(patient, numbers=(*patient.numbers, *numbers)),
        issued=moment(report.get("issued", "")),
        sent=moment(report.get("meta", {}).get("lastUpdated", "")),
        date=study_day(when, report.get("issued", "")),
        modality=next(filter(None, modalities), ""),
        procedure=_words(report.get("code", {})),
        indication=next(filter(None, (order.indication for order in orders)), ""),
    )
    return [replace(version, accessions={ACCESSION: each}) for each in numbers] or [version]


def _patient(report: Json, references: References) -> ReportPatient:
    subject = report.get("subject", {})
    known = references.target(subject, report)
    patient = known if isinstance(known, ReportPatient) else ReportPatient()
    stated = str(subject.get("identifier", {}).get("value", ""))
    return replace(
        patient,
        ids=tuple(filter(None, (*patient.ids, stated))),
        names=tuple(filter(None, (*patient.names, subject.get("display", "")))),
        # A server's own id for the patient is often not the hospital's, so it decides nothing.
        numbers=(_local(subject.get("reference", "")).rpartition("/")[2],),
    )


def _text(report: Json) -> tuple[str, tuple[str, ...]]:
    """Return the text and the addenda. The conclusion is added if the text lacks it."""
    forms: dict[str, list[tuple[str, str]]] = {}
    fault = None
    for form in report.get("presentedForm", ()):
        kind, _, parameters = form.get("contentType", "").lower().partition(";")
        charset = re.search(r'charset="?([\w-]+)', parameters)
        try:
            if "data" not in form:
                raise Skipped(SkipReason.ATTACHMENT)
            content = base64.b64decode("".join(form["data"].split()), validate=True)
            if text := text_in(content, charset[1] if charset else None):
                forms.setdefault(kind.strip(), []).append((section_named(form.get("title")), text))
        except Skipped as skipped:
            fault = skipped
    # Forms of different types are the same report again.
    pieces = forms.get("text/plain") or next(iter(forms.values()), [])
    if not any(section == ADDENDUM for section, _ in pieces):
        pieces = [*pieces, *(each for own in forms.values() for each in own if each[0] == ADDENDUM)]
    elif all(section == ADDENDUM for section, _ in pieces):
        pieces = [*(e for own in forms.values() for e in own if e[0] != ADDENDUM), *pieces]
    narrative = report.get("text", {})
    if not pieces and narrative.get("status") != "empty":
        pieces = [("", plain(narrative.get("div", "")))]
    conclusion = plain(report.get("conclusion", ""))
    whole = "".join("".join(text for _, text in pieces).split()).casefold()
    has_own = re.search(r"(impression|conclusion)s?:", whole)
    if not has_own and "".join(conclusion.split()).casefold() not in whole:
        pieces = [*pieces, (IMPRESSION, conclusion)]
    elif "addendum" not in whole and (added := re.search(r"(?is)\baddendum\b.*", conclusion)):
        pieces = [*pieces, (ADDENDUM, added[0])]
    if fault and not (whole or conclusion):
        raise fault
    return assemble(pieces)
