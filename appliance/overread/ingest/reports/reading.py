"""This module tells each file's format by its content, and yields the reports of any mix."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from pathlib import PurePosixPath
from typing import BinaryIO, TypeAlias

from pydicom import Dataset

from overread.core.progress import Progress, unwatched
from overread.core.study_report import ReportStatus
from overread.ingest.exclusion import StructuredReport
from overread.ingest.images.dicom import read_dataset, untrusted
from overread.ingest.images.examination import is_indication
from overread.ingest.images.people import is_placeholder
from overread.ingest.redaction import REMOVED, Identifiers, without_secrets
from overread.ingest.reports import hl7_messages, sheets
from overread.ingest.reports.fhir import References, read_fhir
from overread.ingest.reports.hl7 import read_hl7
from overread.ingest.reports.payloads import chunks_of, plain
from overread.ingest.reports.structured import read_structured
from overread.ingest.reports.text_files import read_text_file
from overread.ingest.reports.version import (
    ReportPatient,
    ReportVersion,
    Skipped,
    SkipReason,
    guarded,
)
from overread.ingest.sheets.workbooks import WORKBOOK_SIGNATURES
from overread.ingest.sources import Source

Found: TypeAlias = ReportVersion | Skipped

_STAGE = "Reading reports, in percent"
_LONGEST_FACT = 500
_JSON = re.compile(rb'\s*(?:\[\s*)?\{\s*"')
_NAME_LINE = re.compile(
    r"(?m)(?:^|\t|  )\W{0,4}(?i:patient(?:'s)? name|pt name|name|patient) *: *"
    r"([^\W\da-z][\w'.-]*(?:(?:, ?| |\^)[^\W\da-z][\w'.-]*(?![\w'.-]*:)){1,3})(?=$|\t|  | \w+:| \()"
)
_NUMBER_FIELD = re.compile(
    r"(?i)\b(?:mrn|patient id|medical record (?:number|no\.?)|dob|d\.o\.b\.?|date of birth"
    r"|birth ?date|accession(?: number| no\.?)?) *[:#]+ *"
    r"([a-z]{3,9}\.? \d\d?,? \d{4}|\d\d? [a-z]{3,9} \d{4}|[\w/.-]*\d(?:[\w/.-]*\w)?)"
)


def read_reports(
    sources: Sequence[Source],
    encoding: str | None = None,
    progress: Progress = unwatched,
    *,
    drafts: bool = False,
) -> Iterator[tuple[Source, Found]]:
    """Yield each version of a report, or the reason for none, with its file. Nothing is raised.

    Every file yields at least once. The patient's identifiers have been cut from each text.
    With `drafts`, a device's Structured Report and a sheet's column of drafts are read.
    """
    references = References()
    for source in sources:
        if source.location.lower().endswith(("json", "jsonl")):
            # Whatever is wrong with the file is counted when its reports are read.
            with suppress(Exception), source.open() as stream:
                references.collect(stream)
    for done, source in enumerate(sources):
        for step in guarded(_with_shares(source, encoding, references, drafts)):
            share, found = (1.0, step) if isinstance(step, Skipped) else step
            progress(_STAGE, min(int(100 * (done + share) / len(sources)), 99), 100)
            yield source, found
    if sources:
        progress(_STAGE, 100, 100)


def versions_in(dataset: Dataset) -> list[ReportVersion]:
    """Return the versions in a Structured Report that is in memory, if it is a radiologist's."""
    found = _finished(guarded(read_structured(dataset)))
    return [each for each in found if not isinstance(each, Skipped)]


def holds_messages(source: Source) -> bool:
    """Return whether a file opens as DICOM, FHIR or HL7 does."""
    with suppress(Exception), source.open() as stream:
        start = next(chunks_of(stream), b"")
        return _is_dicom(start) or bool(_JSON.match(start) or hl7_messages.HEADER.search(start))
    return False


def _is_dicom(start: bytes) -> bool:
    return start[128:132] == b"DICM" or start[:2] in (b"\x02\x00", b"\x08\x00")


def _with_shares(
    source: Source, encoding: str | None, references: References, drafts: bool
) -> Iterator[tuple[float, Found]]:
    """Yield what a file holds, each with the share of the file that has been read."""
    has_any = False
    with source.open() as stream:
        size = max(stream.seek(0, os.SEEK_END), 1)
        for found in _finished(_in_file(source, stream, encoding, references, drafts)):
            has_any = True
            yield min(stream.tell() / size, 1.0), found
    if not has_any:
        raise Skipped(SkipReason.NO_TEXT)


def _finished(found: Iterable[Found]) -> Iterator[Found]:
    for each in found:
        yield from [each] if isinstance(each, Skipped) else guarded(map(redacted, [each]))


def _in_file(
    source: Source, stream: BinaryIO, encoding: str | None, references: References, drafts: bool
) -> Iterable[Found]:
    start = next(chunks_of(stream), b"")
    stream.seek(0)
    if _is_dicom(start):
        try:
            with untrusted():
                read_dataset(stream, lazily=True)
        except StructuredReport as report:
            return read_structured(report.dataset, drafts=drafts)
        raise Skipped(SkipReason.NOT_A_REPORT)
    suffix = PurePosixPath(source.location).suffix.lower()
    if start.startswith(WORKBOOK_SIGNATURES) and not source.entry and not suffix.startswith(".doc"):
        return sheets.read_workbook(source.path, drafts)
    if _JSON.match(start) or suffix in (".ndjson", ".jsonl"):
        if not suffix.endswith(("json", "jsonl")):
            references.collect(stream)
        return read_fhir(stream, references)
    if hl7_messages.HEADER.search(start) or suffix == ".hl7":
        return read_hl7(stream, encoding)
    if separator := sheets.separator_in(start, encoding, drafts):
        return sheets.read_delimited(stream, separator, encoding, drafts)
    return [read_text_file(stream, source.location, encoding)]


def redacted(version: ReportVersion) -> Found:
    """Return a version without the identifiers that it states, or why it is no report."""
    if not version.accessions and not version.study_uid:
        return Skipped(SkipReason.NO_KEY)
    has_words = any(re.search(r"[^\W\d_]", text) for text in (version.text, *version.addenda))
    if not has_words and version.status is not ReportStatus.CANCELLED:
        return Skipped(SkipReason.NO_TEXT)
    patient, whole = version.patient, "\n".join((version.text, *version.addenda))
    names = (*patient.names, *_NAME_LINE.findall(whole))
    ids = tuple(each for each in patient.ids if not is_placeholder(each))
    # A field that may hold the accession number may hold a word such as CHEST instead.
    others = (*patient.numbers, *version.accessions.values(), *_NUMBER_FIELD.findall(whole))
    known = Identifiers(
        tuple(name for name in names if not is_placeholder(name)),
        (*ids, *(each for each in others if re.search(r"\d", each))),
        date.fromisoformat(patient.born) if patient.born else None,
    )
    is_secret = known.secrets().__contains__

    def line(text: str, *, in_any_case: bool = False) -> str:
        cut = without_secrets(" ".join(plain(text).split()), is_secret, in_any_case=in_any_case)
        return cut[:_LONGEST_FACT] if is_indication(cut.replace(REMOVED, "")) else ""

    return replace(
        version,
        text=without_secrets(version.text, is_secret),
        addenda=tuple(without_secrets(each, is_secret) for each in version.addenda),
        patient=ReportPatient(ids, patient.names, patient.born),
        procedure=line(version.procedure),
        indication=line(version.indication, in_any_case=True),
    )
