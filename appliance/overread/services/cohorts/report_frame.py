"""This module finds the reports that a list is drawn from, which is its sampling frame."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from overread.analysis.cohorts.enriched_sample import ReportedStudy
from overread.core.errors import OverreadError
from overread.core.plan import Plan
from overread.core.selection_rules import Selection
from overread.core.study_report import StudyReport
from overread.vault.store import Vault

NO_NUMBER = "with no accession number that can be listed"
_NOT_STATED = "not stated"


@dataclass(frozen=True, slots=True)
class FrameRules:
    """The rules that a report must meet. Its procedure must contain one of the `procedures`."""

    dates: Selection
    modalities: Sequence[str]
    procedures: Sequence[str]

    @classmethod
    def of(cls, plan: Plan, modalities: Sequence[str], procedures: Sequence[str]) -> "FrameRules":
        select = plan.select or Selection()
        return cls(
            Selection(first_date=select.first_date, last_date=select.last_date),
            sorted({each.upper() for each in modalities}),
            sorted({each.casefold() for each in procedures}),
        )

    def __str__(self) -> str:
        named = {"modality": self.modalities, "procedure with": self.procedures}
        rules = (f"{name} {' or '.join(kept)}" for name, kept in named.items() if kept)
        return "; ".join(filter(None, (str(self.dates), *rules)))

    def exclusion(self, report: StudyReport) -> str | None:
        """Return why a report is left out, in words that follow a count."""
        first, last = self.dates.first_date, self.dates.last_date
        if (first or last) and not report.date:
            return "with no date"
        if (first and report.date < first) or (last and report.date[:10] > last):
            return "outside the period"
        if self.modalities and report.modality.upper() not in self.modalities:
            return "of another modality" if report.modality else "with no modality"
        if self.procedures and not any(e in report.procedure.casefold() for e in self.procedures):
            return "of another procedure" if report.procedure else "with no procedure"
        return None


@dataclass(frozen=True, slots=True)
class Frame:
    """The studies that can be listed.

    Attributes:
        examinations: Their number for each modality and procedure, the commonest first.
        is_mixed: They are of several kinds, and no rule has said which are meant.
    """

    studies: Sequence[ReportedStudy]
    left_out: Mapping[str, int]
    examinations: Mapping[str, int]
    period: tuple[str, str] | None
    without_a_patient: int
    is_mixed: bool


def frame_of(vault: Vault, cohort: str, rules: FrameRules) -> Frame:
    """Return the frame, or raise if it is empty. No report's text is read."""
    studies: dict[str, ReportedStudy] = {}
    left_out, kinds, dates = Counter[str](), Counter[str](), set[str]()
    shared: dict[tuple[tuple[str, str], ...], Mapping[str, str]] = {}
    for report in vault.study_reports.all(cohort):
        number = vault.accessions.number(report.accession) or ""
        why = rules.exclusion(report)
        if not report.standing.is_usable:
            why = f"since {report.standing.meaning}"
        elif not why and not _can_be_listed(number):
            why = NO_NUMBER
        elif not why and report.accession in studies:
            why = "with another report's accession number"
        if why:
            left_out[why] += 1
            continue
        labels = tuple((f, each.label) for f, each in report.readings.items() if each.label)
        studies[report.accession] = ReportedStudy(
            report.accession,
            number,
            report.patient or report.accession,
            shared.setdefault(labels, dict(labels)),
        )
        kinds[f"{report.modality} {report.procedure}".strip() or _NOT_STATED] += 1
        dates.add(report.date[:10])
    if not studies:
        raise _nothing_to_list(cohort, left_out)
    dates.discard("")
    return Frame(
        list(studies.values()),
        dict(left_out.most_common()),
        dict(kinds.most_common()),
        (min(dates), max(dates)) if dates else None,
        without_a_patient=sum(each.patient == each.key for each in studies.values()),
        is_mixed=len(kinds.keys() - {_NOT_STATED}) > 1 and not rules.procedures,
    )


def _can_be_listed(number: str) -> bool:
    """Refuse what a spreadsheet would take for a formula, or an archive for a wildcard."""
    return number[:1].isalnum() and number.isprintable() and not set(number) & set('*?\\"')


def _nothing_to_list(cohort: str, left_out: Counter[str]) -> OverreadError:
    why = ", ".join(f"{count:,} {reason}" for reason, count in left_out.most_common())
    remedy = "Widen the dates, --modality or --procedure, or ingest other reports."
    if NO_NUMBER in left_out:
        remedy = (
            "Ingest reports that have accession numbers. If settings.toml has "
            "`keep_accession_numbers = false`, remove that and ingest them again."
        )
    return OverreadError(
        f"No report of cohort {cohort} can be listed{why and f'. Left out: {why}'}.", remedy=remedy
    )
