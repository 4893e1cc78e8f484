"""This module reads a radiologist's report from a DICOM Structured Report (PS3.16 TID 2000)."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from pydicom import Dataset

from overread.core.study_report import ReportStatus
from overread.ingest.images.dicom import first_item, items, text
from overread.ingest.images.examination import read_indication
from overread.ingest.reports.payloads import plain
from overread.ingest.reports.sections import ADDENDUM, FINDINGS, assemble, section_named
from overread.ingest.reports.version import (
    ACCESSION,
    ReportPatient,
    ReportVersion,
    Skipped,
    SkipReason,
    day_of,
    modality_named,
    moment,
    study_day,
)

# Basic Text, Enhanced, Comprehensive and Comprehensive 3D. The others are for CAD, dose and logs.
_GENERAL = {f"1.2.840.10008.5.1.4.1.1.88.{number}" for number in (11, 22, 33, 34)}
_REPORT_TEMPLATES = ("", "2000", "2005", "2006")
_MEASUREMENT_TITLES = {"126000", "126001", "126002", "126003", "113701", "111036", "112000"}
_PERSON, _DEVICE = "121006", "121007"
_DEEPEST = 20


def read_structured(dataset: Dataset, *, drafts: bool = False) -> Iterator[ReportVersion]:
    """Yield the report for each study that it names, or raise `Skipped`.

    With `drafts`, one that a device wrote is read too. It is preliminary, whatever it says.
    """
    by_device = _is_a_devices(dataset)
    if _is_no_report(dataset) or (by_device and not drafts):
        raise Skipped(SkipReason.MACHINE_MADE)
    title = section_named(*_concept(dataset))
    body, addenda = assemble(_pieces(dataset, title if title == ADDENDUM else "", 0))
    requests = items(dataset, "ReferencedRequestSequence")
    studies = {text(dataset, "AccessionNumber"): text(dataset, "StudyInstanceUID")}
    for request in requests:
        studies.setdefault(text(request, "AccessionNumber"), text(request, "StudyInstanceUID"))
    studies = {number: uid for number, uid in studies.items() if number} or studies
    observers = items(dataset, "VerifyingObserverSequence")
    written = text(dataset, "ContentDate") + text(dataset, "ContentTime")
    times = (written, *(text(each, "VerificationDateTime") for each in observers))
    reasons = (read_indication(each) for each in (dataset, *requests))
    version = ReportVersion(
        accessions={},
        status=ReportStatus.PRELIMINARY if by_device else _status(dataset),
        text=body,
        addenda=addenda,
        patient=ReportPatient(
            ids=tuple(filter(None, [text(dataset, "PatientID")])),
            names=tuple(filter(None, text(dataset, "PatientName").split("="))),
            born=day_of(text(dataset, "PatientBirthDate")),
            numbers=(*studies, *text(dataset, "OtherPatientIDs").split("\\")),
        ),
        issued=max(map(moment, times)),
        date=study_day(text(dataset, "StudyDate"), written),
        modality=modality_named(text(dataset, "ModalitiesInStudy").split("\\")[0]),
        procedure=text(dataset, "StudyDescription"),
        indication=next(filter(None, reasons), ""),
    )
    for number, uid in studies.items():
        yield replace(version, accessions={ACCESSION: number} if number else {}, study_uid=uid)


def _is_no_report(dataset: Dataset) -> bool:
    """Return whether its class, its template or its title is for measurements, CAD or dose."""
    template = text(first_item(dataset, "ContentTemplateSequence"), "TemplateIdentifier")
    return (
        text(dataset, "SOPClassUID") not in _GENERAL
        or template not in _REPORT_TEMPLATES
        or _concept(dataset)[0] in _MEASUREMENT_TITLES
    )


def _is_a_devices(dataset: Dataset) -> bool:
    """Return whether a device is its only author, and nobody has verified it."""
    authors = {_code(each, "CodeValue") for each in items(dataset, "ContentSequence")}
    kinds = {text(each, "ObserverType") for each in items(dataset, "AuthorObserverSequence")}
    by_person = _PERSON in authors or "PSN" in kinds
    is_verified = text(dataset, "VerificationFlag") == "VERIFIED"
    return (_DEVICE in authors or "DEV" in kinds) and not by_person and not is_verified


def _status(dataset: Dataset) -> ReportStatus:
    """Return final only if the document says so, or is verified (PS3.3 C.17.2)."""
    stated = text(dataset, "PreliminaryFlag")
    is_final = stated == "FINAL" or (not stated and text(dataset, "VerificationFlag") == "VERIFIED")
    if not is_final or text(dataset, "CompletionFlag") == "PARTIAL":
        return ReportStatus.PRELIMINARY
    return ReportStatus.FINAL


def _concept(item: Dataset) -> tuple[str, str]:
    name = first_item(item, "ConceptNameCodeSequence")
    return text(name, "CodeValue"), text(name, "CodeMeaning")


def _code(item: Dataset, keyword: str = "CodeMeaning") -> str:
    return text(first_item(item, "ConceptCodeSequence"), keyword)


def _pieces(container: Dataset, section: str, depth: int) -> Iterator[tuple[str, str]]:
    if depth > _DEEPEST:
        raise Skipped(SkipReason.TOO_LARGE)
    content = items(container, "ContentSequence")
    content = [each for each in content if text(each, "RelationshipType") in ("CONTAINS", "")]
    for item, *rest in _sentences(content, text(container, "ContinuityOfContent") == "CONTINUOUS"):
        named = section_named(*_concept(item))
        own = (section or named) if section != FINDINGS else (named or section)
        if text(item, "ValueType") == "CONTAINER":
            yield from _pieces(item, own, depth + 1)
        elif rest:
            *parts, last = (_value(each, is_named=True) for each in (item, *rest))
            yield own, " ".join([*(part.rstrip(".") for part in parts), last])
        elif value := _value(item, is_named=bool(named)):
            yield own, value


def _sentences(content: Sequence[Dataset], is_continuous: bool) -> list[list[Dataset]]:
    """Group the items that make one sentence, such as "There is no" and a coded finding.

    Many systems mark whole sentences as continuous too, so the words must also run on.
    """
    groups: list[list[Dataset]] = []
    for item in content:
        if is_continuous and groups and _runs_on(groups[-1][-1], item):
            groups[-1].append(item)
        else:
            groups.append([item])
    return groups


def _runs_on(before: Dataset, item: Dataset) -> bool:
    kinds = text(before, "ValueType"), text(item, "ValueType")
    if not {*kinds} <= {"TEXT", "CODE", "NUM"} or text(before, "TextValue").endswith("."):
        return False
    return text(item, "TextValue")[:1].islower() if kinds[1] == "TEXT" else kinds[0] == "TEXT"


def _value(item: Dataset, *, is_named: bool) -> str:
    """Return an item as a line. `is_named` says that its name is only that of a section."""
    name, kind = _concept(item)[1], text(item, "ValueType")
    if kind == "TEXT":
        value = plain(text(item, "TextValue"))
        # A short value such as "None" answers its name.
        return value if is_named or len(value.split()) > 2 or not value else f"{name}: {value}"
    if kind == "NUM":
        measured = first_item(item, "MeasuredValueSequence")
        unit = text(first_item(measured, "MeasurementUnitsCodeSequence"), "CodeValue")
        size = f"{text(measured, 'NumericValue')} {unit}"
        return size if is_named else f"{name}: {size}"
    if kind != "CODE":
        return ""
    # A modifier may deny the finding, or doubt it.
    modifiers = ", ".join(filter(None, map(_code, items(item, "ContentSequence"))))
    said = f"{_code(item)}: {modifiers}." if modifiers else f"{_code(item)}."
    return said if is_named else f"{name}: {said}"
