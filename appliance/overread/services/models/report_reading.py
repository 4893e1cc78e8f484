"""Shows how the judge reads one report, so that a site can try its templates and its vocabulary."""

from collections.abc import Sequence
from pathlib import Path

from overread.battery.answers.cleaning import as_read
from overread.core.errors import LabelError
from overread.core.records import Record
from overread.ingest.sheets.table import decoded
from overread.judge.reports.finding import finding_in
from overread.judge.reports.report import parse_report
from overread.judge.reports.sections import READ, SectionKind
from overread.judge.reports.statements import Presence
from overread.judge.tasks.requests import LONGEST
from overread.services.folders import Folders
from overread.services.models.vocabulary_file import site_vocabulary

_BYTES_A_CHARACTER = 4


class SectionShown(Record):
    kind: SectionKind
    read: bool
    text: str


class StatementShown(Record):
    finding: str
    presence: Presence
    side: str
    place: tuple[str, ...]
    size_mm: tuple[float, ...]
    severity: str
    change: str
    section: SectionKind
    sentence: str


class ReportReading(Record):
    """A report's sections and statements, and the ruling on each finding that was asked about."""

    sections: list[SectionShown]
    statements: list[StatementShown]
    findings: dict[str, str]


def read_report(folders: Folders, path: Path, findings: Sequence[str]) -> ReportReading:
    with path.open("rb") as stream:
        text = decoded(stream.read(_BYTES_A_CHARACTER * (LONGEST + 2)))
    if len(text) > LONGEST:
        raise LabelError(
            f"{path.name} is too long: the judge reads at most {LONGEST:,} characters.",
            remedy="Give it a text file that holds one report.",
        )
    vocabulary, text = site_vocabulary(folders), as_read(text)
    report = parse_report(text, vocabulary)
    return ReportReading(
        sections=[
            SectionShown(kind=each.kind, read=each.kind in READ, text=each.text)
            for each in report.sections
        ],
        statements=[
            StatementShown.model_validate(each, from_attributes=True) for each in report.statements
        ],
        findings={name: finding_in(text, name, vocabulary) for name in findings},
    )
