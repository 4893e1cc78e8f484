"""The label sheet and the question set of one ingest: read, matched, attached and accounted for."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from overread.analysis.shortcuts import shortcuts
from overread.core.errors import LabelError, join_names
from overread.core.instance import Identity
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints, LabelRow, Sheet, read_sheet
from overread.ingest.sheets.questions import Question, QuestionSet, read_questions
from overread.ingest.sheets.table import Where
from overread.ingest.sheets.wording import Wording, read_wording
from overread.services.cohorts import labelling
from overread.services.cohorts.labelling import Join
from overread.vault.store import Vault

# Such as ")" or "0 cm?", left by a script that cut up a report.
_FRAGMENT = re.compile(r"[,;:.)]|\d.{0,12}$")

Same = Sequence[str | None]
"""For each position that was searched, the image that it turned out to be, if it was taken."""


@dataclass(frozen=True, slots=True)
class Annotations:
    wording: Wording
    sheet: Sheet | None
    asked: QuestionSet | None

    @classmethod
    def read(
        cls,
        labels: Path | None = None,
        hints: Hints | None = None,
        wording: Path | None = None,
        questions: Path | None = None,
        split: str | None = None,
    ) -> "Annotations":
        """It needs no vault, so a sheet can be previewed on its own."""
        words = read_wording(wording)
        sheet = read_sheet(labels, words, hints) if labels else None
        encoding = hints.encoding if hints else None
        asked = read_questions(questions, split, encoding) if questions else None
        papers = cls(words, sheet, asked)
        for finding in papers.findings:
            words.phrasings(finding)
        useful = (e.labels or e.groups or e.report for e in (sheet.entries if sheet else ()))
        if sheet and not questions and not any(useful):
            raise LabelError(
                "The label sheet has no finding column.",
                remedy="Head a column with each finding's name, and fill it with 1 and 0, or yes "
                "and no. Or name a column that lists them: --column HEADING=list.",
            )
        return papers

    @property
    def findings(self) -> list[str]:
        return self.sheet.findings if self.sheet else []

    def columns(self) -> list[dict[str, str]]:
        """How each column of the sheet was understood."""
        return [
            {
                "worksheet": worksheet,
                "heading": c.heading,
                "role": c.role,
                "name": c.name,
                "why": c.why,
            }
            for worksheet, columns in (self.sheet.columns.items() if self.sheet else ())
            for c in columns
        ]

    def matched(self, vault: Vault, images: Sequence[Identity]) -> "Attachments":
        rows = questions = None
        if self.sheet and images:
            rows = labelling.join(vault, self.sheet.entries, images, "label sheet")
        if self.asked and images:
            about = [question.about for question in self.asked.questions]
            questions = labelling.join(vault, about, images, "question set")
        attachments = Attachments(self, rows, questions)
        attachments.check([image.instance for image in images])
        return attachments


@dataclass(frozen=True, slots=True)
class Attachments:
    papers: Annotations
    rows: Join | None
    questions: Join | None

    @property
    def named(self) -> set[int]:
        return _positions(self.rows) | _positions(self.questions)

    @property
    def singled_out(self) -> set[int]:
        """Those that a row names by themselves, not by their study."""
        joins = (j for j in (self.rows, self.questions) if j and j.key in ("image", "file"))
        return {position for joined in joins for position in _positions(joined)}

    @property
    def public(self) -> set[int]:
        asked = self.papers.asked
        return _positions(self.questions) if asked and asked.published else set()

    def check(self, same: Same) -> None:
        """The sheet and the question set must not contradict each other."""
        if self.rows and self.questions:
            asked = self.questions.by_image(same)
            for image, entries in self.rows.by_image(same).items():
                labelling.merged([*entries, *asked.get(image, ())])

    def attach(self, vault: Vault, cohort: str, same: Same) -> list[str]:
        """Return any warnings."""
        if not self.rows and not self.questions:
            return []
        rows = self.rows.by_image(same) if self.rows else {}
        at_odds = labelling.attach(vault, cohort, rows, self._asked(same), self.papers.wording)
        warning = (
            f"For {at_odds} images the row's sex is not the header's, which was kept. "
            "Check that the rows are on the right studies."
        )
        return [warning] if at_odds else []

    def label_counts(self, same: Same, cases: Mapping[str, str]) -> dict[str, dict[str, int]]:
        rows = self.rows.by_image(same) if self.rows else {}
        said = (labelling.merged(rows[image]).labels for image in cases if image in rows)
        counts = Counter(label for labels in said for label in labels.items())
        return {
            finding: {
                "positive": counts[finding, "yes"],
                "negative": counts[finding, "no"],
                "unlabelled": len(cases) - counts[finding, "yes"] - counts[finding, "no"],
            }
            for finding in self.papers.findings
        }

    def outcome(self, same: Same, cases: Mapping[str, str]) -> dict[str, Any]:
        """What found its match and what did not. `cases` names each picked image."""
        sheet, asked = self.papers.sheet, self.papers.asked
        outcome: dict[str, Any] = {"unmatched_rows": 0, "warnings": []}
        reached: set[str] = set()
        if sheet:
            rows = self.rows.by_image(same) if self.rows else {}
            left = labelling.unmatched(sheet.entries, rows, cases)
            reached |= rows.keys()
            outcome |= {
                "key": self.rows and self.rows.key,
                "columns": self.papers.columns(),
                "unmatched_rows": len(left),
                "unmatched_row_numbers": _numbers(left),
                "skipped_row_numbers": _numbers(sheet.skipped),
                "warnings": [
                    *_sheet_warnings(sheet, self.label_counts(same, cases)),
                    *_spread(rows, cases),
                ],
            }
        if asked:
            by_image = self._asked(same)
            reached |= by_image.keys()
            placed = {q.about.where: q for image in cases for q in by_image.get(image, ())}
            outcome["question_set"] = account = _account(asked, placed)
            outcome["warnings"] += _set_warnings(asked, list(placed.values()))
            if not sheet:
                outcome["unmatched_rows"] = len(account["unmatched_row_numbers"])
        if sheet or asked:
            files = sorted(name for image, name in cases.items() if image not in reached)
            outcome |= {"unmatched_images": len(files), "unmatched_files": files}
        return outcome

    def _asked(self, same: Same) -> dict[str, list[Question]]:
        if not self.questions or not self.papers.asked:
            return {}
        at = {question.about.where: question for question in self.papers.asked.questions}
        found = self.questions.by_image(same)
        return {image: [at[entry.where] for entry in entries] for image, entries in found.items()}


def _positions(joined: Join | None) -> set[int]:
    return {position for found in joined.found.values() for position in found} if joined else set()


def _numbers(rows: Sequence[Where]) -> list[int | str]:
    return [where.cited for where in rows]


def _sheet_warnings(sheet: Sheet, counts: Mapping[str, Mapping[str, int]]) -> Iterator[str]:
    if len(sheet.columns) > 1:
        yield f"Worksheets read together: {join_names(sheet.columns)}. --worksheet picks one."
    if not counts:
        yield "The label sheet has no finding column, so it gives no questions."
    one_sided = (f for f, n in counts.items() if n["positive"] and not n["negative"])
    if ticked := [finding for finding in one_sided if counts[finding]["unlabelled"]]:
        yield (
            f"No study is negative for: {join_names(ticked)}. "
            "If a blank means absent, give --blank negative."
        )
    columns = (column for found in sheet.columns.values() for column in found)
    if guessed := {
        c.heading for c in columns if c.role is ColumnRole.GROUP and c.why.endswith("values")
    }:
        yield (
            f"Taken for groups, whose values reports will show: {join_names(guessed)}. "
            "--column HEADING=ROLE says otherwise."
        )


def _spread(rows: Mapping[str, Sequence[LabelRow]], cases: Iterable[str]) -> Iterator[str]:
    counts = Counter(entry.where for image in cases for entry in rows.get(image, ()))
    if shared := [where for where, count in counts.items() if count > 1]:
        yield f"{len(shared)} rows label more than one case each, beginning with {min(shared)}."


def _account(asked: QuestionSet, placed: Mapping[Where, Question]) -> dict[str, Any]:
    return {
        "format": asked.format,
        "read": len(asked.questions),
        "matched": len(placed),
        "repeated": asked.repeated,
        "rejected": [{"row": where.cited, "reason": why} for where, why in asked.rejected.items()],
        "unmatched_row_numbers": _numbers(
            [each.about.where for each in asked.questions if each.about.where not in placed]
        ),
    }


def _set_warnings(asked: QuestionSet, placed: Sequence[Question]) -> Iterator[str]:
    yield from shortcuts(placed) or (f"In the whole file: {s}" for s in shortcuts(asked.questions))
    pairs: dict[str, list[str]] = {}
    for question in placed:
        pairs.setdefault(question.pair, []).append(question.gold)
    if broken := [p for p, golds in pairs.items() if p and (len(golds), len({*golds})) != (2, 2)]:
        yield f"{len(broken)} pairs lack one of their two images, or have one answer for both."
    if cut := [str(each.about.where) for each in placed if _FRAGMENT.match(each.question)]:
        yield f"These rows may hold only a fragment of a question: {', '.join(cut[:10])}."
