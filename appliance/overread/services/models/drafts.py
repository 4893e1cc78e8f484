"""Treats a vendor's drafted reports as the audited model, for a product that takes no questions."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from overread.core.errors import LabelError, join_names
from overread.core.hashing import digest
from overread.core.messages import Generate, Images, ModelHandle, Reply, Request
from overread.core.model_info import DraftsInfo, SheetChoice
from overread.ingest.sheets.columns import KEY_KINDS, ColumnRole, role_by_heading, squashed
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.labels import Hints, read_sheet
from overread.ingest.sheets.table import Table, read_tables
from overread.ingest.sheets.wording import read_wording
from overread.services.cohorts import labelling
from overread.vault.store import Vault

_SECTION = r"(findings?|impressions?|conclusions?)"
_REPORT = re.compile(
    rf"(ai|vendors?|model|product|auto(mated)?|generated|draft(ed)?|preliminary|full|final|radiology)*"
    rf"((reports?|drafts?|narrative|output|text|{_SECTION})(text|body|draft)?)"
)
_DRAFTED = re.compile(r"ai|vendor|model|product|auto|generated|.*draft")


class Drafts:
    """A `Model` whose only reply about an image is the report that was drafted for it."""

    def __init__(self, reports: Mapping[str, str]) -> None:
        self._reports = reports

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return list(map(self._answer, requests))

    def close(self) -> None:
        """Do nothing, since there is nothing to free."""

    def _answer(self, request: Request) -> Reply:
        image_ref = request.image
        if not isinstance(request.want, Generate) or image_ref is None or image_ref.edit:
            return Reply("A sheet of reports takes no questions.", finish="error")
        if image_ref.digest not in self._reports:
            return Reply("The sheet has no report for this study.", finish="error")
        return Reply(self._reports[image_ref.digest])


def load_drafts(vault: Vault, cohort: str, sheet: Path) -> ModelHandle[DraftsInfo]:
    """Return a sheet of drafts as the audited model. Rows are matched to studies as labels are."""
    cases = {case.id: case.image.digest for case in vault.cohorts.load(cohort).cases}
    members = vault.cohorts.instances(cohort)
    entries = read_sheet(sheet, read_wording(), Hints(_roles(sheet))).entries
    joined = labelling.join(vault, entries, [m.identity for m in members], "sheet of reports")
    rows = joined.by_image([cases.get(member.case.id) for member in members])
    reports = {image: text for image, about in rows.items() if (text := _one_report(about))}
    if not reports:
        raise LabelError(
            f"The sheet has a report for no case of the cohort {cohort}.",
            remedy="Check that it is the right sheet, and that its reports are filled in.",
        )
    content = digest(reports)
    matched = sum(image in reports for image in cases.values())
    info = DraftsInfo(
        name=sheet.stem,
        runtime="reports",
        identity=content,
        artifact=content,
        abilities=(),
        matched=matched,
        cases_without_report=len(cases) - matched,
        unmatched_rows=len(labelling.unmatched(entries, rows, rows)),
        choice=SheetChoice(reports=str(sheet.resolve())),
    )
    return ModelHandle(info, partial(Drafts, reports))


def _one_report(rows: Sequence[LabelRow]) -> str:
    first: dict[str, LabelRow] = {}
    for row in rows:
        if row.report:
            first.setdefault(" ".join(row.report.split()), row)
    if len(first) > 1:
        one, other, *_ = first.values()
        raise LabelError(
            f"Rows {one.where} and {other.where} give one study different reports.",
            remedy="Keep the one that the product drafted first, and remove the other.",
        )
    return next((row.report for row in first.values()), "")


def _roles(sheet: Path) -> dict[str, ColumnRole]:
    """Return the columns' roles. Only the report, the keys and the patient IDs are read."""
    read = read_tables(sheet, lambda h: role_by_heading(h) in KEY_KINDS, mark_uncalculated=True)
    if not (tables := [table for table in read if table.rows]):
        raise LabelError(
            "The sheet of reports has no rows under a key column.",
            remedy="Give it the columns AccessionNumber and Report.",
        )
    roles: dict[str, ColumnRole] = {}
    for table in tables:
        kept = (*KEY_KINDS, ColumnRole.PATIENT)
        roles |= {
            h: ColumnRole.IGNORE for h in table.header.cells if h and role_by_heading(h) not in kept
        }
        roles |= dict.fromkeys(_report_headings(table), ColumnRole.REPORT)
    return roles


def _report_headings(table: Table) -> list[str]:
    """Return the heading of the drafted report, or the headings of its sections.

    A radiologist's report in the same sheet must never be scored, so headings that mark a draft are
    preferred, and an ambiguous sheet is refused.
    """
    found = [heading for heading in table.header.cells if _REPORT.fullmatch(squashed(heading))]
    found = [heading for heading in found if _DRAFTED.match(squashed(heading))] or found
    kinds = defaultdict(list)
    for heading in found:
        section = re.search(_SECTION, squashed(heading))
        kinds[section[0].rstrip("s") if section else "whole"].append(heading)
    remedy = "Head it `Draft`, or head its sections `Draft findings` and `Draft impression`."
    if not found:
        raise LabelError("The sheet has no column of drafted reports.", remedy=remedy)
    if any(len(same) > 1 for same in kinds.values()):
        raise LabelError(
            f"Several columns could hold the drafted reports: {join_names(found)}.",
            remedy=f"Keep one. {remedy}",
        )
    return kinds.get("whole") or found
