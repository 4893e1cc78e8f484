"""This module gives each column of a sheet a role, by its heading and then by its cells."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

from overread.core.cohort import finding_key
from overread.core.consensus import Label
from overread.core.errors import LabelError
from overread.ingest import limits
from overread.ingest.images.header import KeyKind
from overread.ingest.sheets import headings
from overread.ingest.sheets.cells import is_error, is_list, is_recorded, listed, word
from overread.ingest.sheets.dates import read_dates
from overread.ingest.sheets.grid import UNCALCULATED

MOST_GROUPS = 12
"""A column with an unknown heading is taken for a group only if it has at most so many values."""
UNREAD_DATES = "its dates are not all plain; write them as YYYY-MM-DD"
UNNAMED = "its heading names no finding"
BY_ITS_CELLS = "its cells are labels"
LIST_UNREAD = "findings have columns of their own"
SIIM_MASKS = "it holds masks, as the SIIM-ACR sheet does"
STATED = "--column says so"


class ColumnRole(StrEnum):
    IMAGE = "image"
    STUDY = "study"
    ACCESSION = "accession"
    FILE = "file"
    PATIENT = "patient"
    FINDING = "finding"
    LIST = "list"
    GROUP = "group"
    REPORT = "report"
    DATE = "date"
    INDICATION = "indication"
    READER = "reader"
    BOX = "box"
    PRIVATE = "private"
    IGNORE = "ignore"


KEY_KINDS: Mapping[ColumnRole, tuple[KeyKind, ...]] = {
    ColumnRole.IMAGE: ("image", "file"),
    ColumnRole.STUDY: ("study", "accession"),
    ColumnRole.ACCESSION: ("accession",),
    ColumnRole.FILE: ("file",),
}
"""A key column may hold these kinds of key, the likelier first. "Image ID" often heads files."""

_STORED_AS_WRITTEN = (
    *(ColumnRole.GROUP, ColumnRole.LIST, ColumnRole.REPORT),
    *(ColumnRole.DATE, ColumnRole.INDICATION),
)

_NUMBER = r"(number|num|nbr|no|nr|n|id|code)"
_HEADINGS = {
    ColumnRole.IMAGE: r"(sop|image|img|dicom|instance)(instance)?u?id",
    ColumnRole.STUDY: r"(study|exam)(instance)?u?id|studyinstance|stuid",
    ColumnRole.ACCESSION: (
        rf"(study|exam|ris|pacs)?(accession|accn|acc){_NUMBER}?|{_NUMBER}accession"
    ),
    ColumnRole.FILE: r"(image|img|dicom|png|jpe?g)?(file)?(name|path)|(image|img|dicom)?file"
    r"|image(index)?|img|relativepath",
    ColumnRole.PATIENT: rf"(patient|pat|pt|subject){_NUMBER}|mrn|pid|medicalrecord{_NUMBER}",
    ColumnRole.LIST: (
        r"(finding|nih)?labels?|findings?(list)?|diagnos[ie]s|patholog(y|ies)|abnormalities"
        r"|(class|label|finding|category)name|(finding|label|diagnosis)\d\d?"
    ),
    ColumnRole.REPORT: (
        r"(radiology|radiologists?|final|full)?report(text)?|impressions?|conclusion"
    ),
    ColumnRole.DATE: (
        r"(study|exam|examination|scan|acquisition|imaging)date(andtime|time)?"
        r"|dateof(study|exam|examination|scan)|untersuchungsdatum"
    ),
    ColumnRole.INDICATION: (
        r"(clinical|study|exam)?indications?|(clinical)?history|indikation|fragestellung"
        r"|clinical(info|information|details|question)|reasonfor(the)?(study|exam|examination)"
    ),
}
_GROUPS = {
    "age": r"(patient|pt)?age(in|at)?(years|yrs|y|study|exam|scan)?",
    "sex": r"(patient|pt)?(sex|gender)",
    "view": r"view(position)?|projection|appa",
    "race": r"(patient|selfreported)?race(andethnicity|ethnicity)?",
    "ethnicity": r"(patient)?ethnic(ity|group)",
    "site": r"(hospital)?site(name|id|code)?",
    "": r"(hospital|institution|facility|campus|clinic|cent(er|re)|department|ward|scanner|device"
    r"|manufacturer|vendor)(name|id|model)?|(care)?setting|patient(class|type)|insurance|language"
    r"|portable|inpatient|outpatient|icu|smok(er|ing)|pregnant|agegroup|frontallateral",
}
_PRIVATE = re.compile(
    r"name|birth|\b(dob|d o b|born|patient|pt|initials|nom|pr[eé]nom|nombre|apellidos?|nome|naam"
    r"|ssn|nhs|address|street|zip|postcode|phone|telephone|e ?mail)\b|geb(urt|oorte)|naissance"
    r"|nacimiento"
)
_NOT_DATA = re.compile(
    r"\b(date|time|datum|year|id|uid|number|index|row|notes?|comments?|remarks?|reason|description"
    r"|radiologist|reader|rater|annotator|reviewer|physician|doctor|dr|technologist|operator|by"
    r"|reviewed|checked|verified|done|included?|excluded?|status|split|fold|follow up|total|count"
    r"|unnamed|ai|model|algorithm|vendor|pred|predicted|prediction|score|probability|confidence)\b"
    r"|^(no findings?|normal|no|nr|n|\W*\d*)$"
)


@dataclass(frozen=True, slots=True)
class SheetColumn:
    """A column with its role.

    Attributes:
        name: Its finding or attribute.
        why: The evidence for the role.
        reader: Whose labels it holds, where each reader has a column.
    """

    position: int
    heading: str
    role: ColumnRole
    name: str
    why: str
    reader: str = ""

    @property
    def is_guessed_group(self) -> bool:
        return self.role is ColumnRole.GROUP and self.why.endswith("values")


def having(columns: Iterable[SheetColumn], *roles: ColumnRole) -> list[SheetColumn]:
    return [column for column in columns if column.role in roles]


@lru_cache(maxsize=4096)
def squashed(heading: str) -> str:
    """Return a heading in one spelling: `Accession No.` and `ACCESSION_NO` give `accessionno`."""
    plain = re.sub(r"\(\w{4}, ?\w{4}\)", "", unicodedata.normalize("NFKC", heading).casefold())
    return re.sub(r"[\W_]", "", plain)


def role_by_heading(heading: str) -> ColumnRole | None:
    spelt = squashed(heading)
    fits = (role for role, usual in _HEADINGS.items() if re.fullmatch(usual, spelt))
    return None if spelt == "name" else next(fits, None)


def attribute_of(heading: str) -> str | None:
    """Return the attribute that a usual group heading names, or None for any other heading."""
    fits = (name for name, usual in _GROUPS.items() if re.fullmatch(usual, squashed(heading)))
    return next((name or finding_key(heading) for name in fits), None)


def classify_column(
    position: int,
    heading: str,
    cells: Sequence[str],
    stated: ColumnRole | None,
    meanings: Mapping[str, Label],
    known: Collection[str],
    finding: str = "",
) -> SheetColumn:
    """Return a column with its role.

    `stated` and `finding` are the role and the name that the user gave it, and `known` are the
    findings that have wording.
    """
    filled = [cell for cell in cells if cell and cell != UNCALCULATED and not is_error(cell)]
    is_faulty = not filled and any(cell and word(cell) not in meanings for cell in cells)
    # With no value to go by, the column is taken for labels, so that its faults are reported.
    evidence = ["1"] if is_faulty and not role_by_heading(heading) else filled
    role, why = _role(heading, evidence, meanings, known)
    subject, reader = headings.finding_and_reader(heading) or ("", "")
    if subject and _role(subject, evidence, meanings, known)[0] is ColumnRole.FINDING:
        role, why = ColumnRole.FINDING, "its heading names a reader too"
    else:
        subject = reader = ""
    if stated and role is ColumnRole.PRIVATE and stated in _STORED_AS_WRITTEN:
        raise LabelError(
            f"The column {heading!r} may name a person, and such a column is never stored.",
            remedy="If it holds something else, give it another heading.",
        )
    if stated and (role, stated) != (ColumnRole.PRIVATE, ColumnRole.IGNORE):
        role, why = stated, STATED
    if stated is ColumnRole.DATE and read_dates(filled) is None:
        raise LabelError(
            f"The column {heading!r} holds something other than dates, or leaves day and month "
            "in doubt.",
            remedy="Write each date as YYYY-MM-DD.",
        )
    name = ""
    if role is ColumnRole.FINDING:
        name = finding_key(finding) or headings.named(subject or heading)
    elif role is ColumnRole.GROUP:
        name = attribute_of(heading) or headings.named(heading)
    limits.require_short(name, limits.NAME_TEXT, f"The heading of column {position + 1}")
    if finding and not reader and (found := headings.finding_and_reader(f"x {heading}")):
        reader = found[1]
    shown = heading or f"(column {position + 1})"
    return SheetColumn(
        position, shown, role, name, why, reader if role is ColumnRole.FINDING else ""
    )


def _role(
    heading: str, cells: Sequence[str], meanings: Mapping[str, Label], known: Collection[str]
) -> tuple[ColumnRole, str]:
    if not heading:
        return ColumnRole.IGNORE, "it has no heading"
    recorded = [cell for cell in cells if is_recorded(cell)]
    labels, recorded_labels = (sum(word(c) in meanings for c in own) for own in (cells, recorded))
    role = role_by_heading(heading)
    if role is ColumnRole.LIST:
        if recorded and all(word(cell) in meanings or cell.isdecimal() for cell in recorded):
            return ColumnRole.IGNORE, UNNAMED
        if 2 * sum(map(is_list, recorded)) < len(recorded):
            return ColumnRole.REPORT, "it holds sentences"
    if role is ColumnRole.REPORT and 2 * labels > len(cells):
        return ColumnRole.IGNORE, "it holds no text"
    if role is ColumnRole.DATE and read_dates(recorded) is None:
        return ColumnRole.IGNORE, UNREAD_DATES
    if role is ColumnRole.INDICATION and 2 * recorded_labels > len(recorded):
        role = None
    if role or attribute_of(heading):
        return role or ColumnRole.GROUP, "its heading"

    words = re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)).casefold().strip()
    if headings.named(heading) in known:
        return ColumnRole.FINDING, "its heading"
    if _PRIVATE.search(words):
        return ColumnRole.PRIVATE, "it may identify someone"
    if _NOT_DATA.search(words):
        return ColumnRole.IGNORE, "its heading"
    if headings.is_mask(heading) and recorded:
        return ColumnRole.IGNORE, UNNAMED
    if headings.is_answer(heading) and any(n in known for c in {*recorded} for n in listed(c)):
        return ColumnRole.LIST, "its cells name findings"
    # The odd cell that is no label is a typo, and is reported.
    if cells and 2 * labels >= len(cells) and len(recorded) - (len(cells) - labels) > 0:
        if headings.is_vague(heading) or headings.is_circumstance(heading, known):
            return ColumnRole.IGNORE, UNNAMED
        return ColumnRole.FINDING, BY_ITS_CELLS
    values = {cell.casefold() for cell in recorded}
    plain = all(len(value) <= 40 and not re.search(r"[\^,@]|\d\d", value) for value in values)
    if 2 <= len(values) <= min(MOST_GROUPS, len(recorded) // 3) and plain:
        return ColumnRole.GROUP, f"it has {len(values)} values"
    return (
        ColumnRole.IGNORE,
        "it holds neither labels nor a few values" if recorded else "it is empty",
    )
