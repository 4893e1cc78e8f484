"""This module holds what every reader yields: a version of a report, or why there is none."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, timedelta, timezone
from typing import TypeVar

from overread.core.explained import Explained
from overread.core.study_report import ReportStatus
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.examination import is_real_date

T = TypeVar("T")

ACCESSION = "accession"
"""The field of the accession number, in a format that has just one place for it."""

UID = re.compile(r"\d+(\.\d+){3,}")

_MODALITIES = {"CR", "DX", "CT", "MR", "US", "MG", "NM", "PT", "XA", "RF", "BMD"}
_OTHER_CODES = {"MRI": "MR", "NMR": "MR", "RUS": "US", "NMS": "NM", "PET": "PT", "DR": "DX"}
_SIGNED = r"(final\w*|signed|verified|approved|auth|authori[sz]ed|authenticated)"
_ALSO = rf"( ({_SIGNED}|report|result))*"
_STATUSES = {
    ReportStatus.FINAL: rf"f|{_SIGNED}{_ALSO}",
    ReportStatus.APPENDED: rf"({_SIGNED}{_ALSO} (with )?)?(addend\w+|appended){_ALSO}",
    ReportStatus.CORRECTED: (
        rf"c|({_SIGNED}{_ALSO} )?(correct\w+|amended|revised|edited|modified){_ALSO}"
    ),
    ReportStatus.CANCELLED: (
        r"x|d|w|cancel\w*|deleted|(entered )?in error|retracted|withdrawn|void\w*"
    ),
}
_MOMENT = re.compile(
    r"(\d{4})-?(\d\d)-?(\d\d)(?:[T ]?(\d\d)(?::?(\d\d)(?::?(\d\d)(\.\d+)?)?)?)?"
    r"(?:(Z)|([+-])(\d\d):?(\d\d))?"
)


class SkipReason(Explained):
    """A reason to pass over a file or a message. Its value is for JSON, and `meaning` for text."""

    UNREADABLE = "unreadable", "it could not be opened"
    UNKNOWN_FORMAT = "unknown_format", "it is no report in a known format"
    DAMAGED = "damaged", "it is damaged, or ends early"
    TOO_LARGE = "too_large", "it is past a size limit"
    NOT_A_REPORT = "not_a_report", "it is another kind of message or object"
    NOT_RADIOLOGY = "not_radiology", "it is a laboratory's or another department's report"
    MACHINE_MADE = "machine_made", "it holds measurements or a product's results"
    NO_KEY = "no_accession", "it has no accession number and no study UID"
    ROUNDED_KEY = "rounded_accession", "a spreadsheet has rounded its accession number"
    TWO_KEYS = "other_accession", "its text states another accession number than its name"
    NO_TEXT = "no_text", "it has no text"
    ATTACHMENT = "attachment", "its text is only in a PDF, a picture or a link"
    CHARACTER_SET = "character_set", "its character set is not supported"


class Skipped(Exception):
    """A file, or one message in it, gives no report. Readers yield this as well as raise it."""

    def __init__(self, reason: SkipReason) -> None:
        super().__init__(reason.meaning)
        self.reason = reason


_FAULTS = {
    Reason.UNREADABLE: SkipReason.UNREADABLE,
    Reason.MISSING: SkipReason.UNREADABLE,
    Reason.CLOSED_ARCHIVE: SkipReason.UNREADABLE,
    Reason.TOO_LARGE: SkipReason.TOO_LARGE,
    Reason.NOT_AN_IMAGE: SkipReason.NOT_A_REPORT,
    Reason.DICOMDIR: SkipReason.NOT_A_REPORT,
}


def guarded(steps: Iterable[T]) -> Iterator[T | Skipped]:
    """Yield a generator's steps, and then a `Skipped` for whatever ends it early.

    A library's own message is dropped, since it may quote the patient.
    """
    try:
        yield from steps
    except Skipped as skipped:
        yield Skipped(skipped.reason)
    except Excluded as exclusion:
        yield Skipped(_FAULTS.get(exclusion.reason, SkipReason.DAMAGED))
    except Exception:
        yield Skipped(SkipReason.DAMAGED)


@dataclass(frozen=True, slots=True, repr=False)
class ReportPatient:
    """The patient as a report names them, in the clear.

    Attributes:
        names: Each as DICOM writes it: family^given^middle.
        born: In ISO 8601, or empty.
        numbers: Whatever else identifies them, and is only cut from the text.
    """

    ids: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    born: str = ""
    numbers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True, repr=False)
class ReportVersion:
    """One version of the report on one study. Its keys and its patient are in the clear.

    Attributes:
        accessions: What may be the accession number, by the field that holds it.
        text: Empty if the version has only addenda, or only cancels the report.
        issued: When it was signed or last changed, as `moment` gives it, or empty.
        sent: When its message was sent.
        date: The study's, in ISO 8601.
        sender: The system that sent it, which always uses one field for the accession number.
        states_status: False where the status is only assumed, since nothing states one.
    """

    accessions: Mapping[str, str]
    status: ReportStatus
    text: str
    addenda: tuple[str, ...] = ()
    study_uid: str = ""
    patient: ReportPatient = field(default=ReportPatient())
    issued: str = ""
    sent: str = ""
    date: str = ""
    modality: str = ""
    procedure: str = ""
    indication: str = ""
    sender: str = ""
    states_status: bool = True


def status_named(written: str) -> ReportStatus | None:
    """Return the status that a code or a word states. One that is not known is not final."""
    word = " ".join(re.findall(r"[^\W_]+", written.casefold()))
    fits = (status for status, usual in _STATUSES.items() if re.fullmatch(usual, word))
    return next(fits, ReportStatus.PRELIMINARY) if word else None


def says_unsigned(written: str) -> bool:
    """Return whether a status itself says so. A word that is not known may mean signed."""
    return bool(re.search(r"(?i)^p$|draft|prelim|provisional|un(?:signed|verified)", written))


def modality_named(written: str) -> str:
    """Return DICOM's code for a modality, or an empty string for any other word."""
    code = _OTHER_CODES.get(written.upper(), written.upper())
    return code if code in _MODALITIES else ""


def moment(written: str) -> str:
    """Return a time of HL7, DICOM or FHIR as text that sorts, in UTC if it states its zone."""
    if not (found := _MOMENT.fullmatch(written.strip())):
        return ""
    year, month, day, hour, minute, second = (int(part or 0) for part in found.groups()[:6])
    offset = timedelta(hours=int(found[10] or 0), minutes=int(found[11] or 0))
    try:
        zone = timezone(-offset if found[9] == "-" else offset)
        time = datetime(year, month, day, hour, minute, min(second, 59), tzinfo=zone)
        return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%S}{(found[7] or '').rstrip('0.')}"
    except (ValueError, OverflowError):
        return ""


def day_of(written: str) -> str:
    """Return the date with which a time of HL7, DICOM or FHIR opens, in ISO 8601."""
    try:
        return date.fromisoformat(written.strip().replace("-", "")[:8]).isoformat()
    except ValueError:
        return ""


def study_day(*written: str) -> str:
    """Return the first of these dates that is neither empty nor a dummy."""
    days = filter(None, map(day_of, written))
    return next((day for day in days if is_real_date(date.fromisoformat(day))), "")
