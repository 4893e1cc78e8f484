"""This module reads an ingest's label sheet and question set, and attaches them to images."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from overread.analysis.cohorts import disagreement
from overread.analysis.cohorts.shortcuts import shortcuts
from overread.core.cohort_counts import LabelCounts, ReaderCounts
from overread.core.errors import LabelError
from overread.core.instance import Identity
from overread.ingest.redaction import Identifiers
from overread.ingest.sheets.columns import UNNAMED
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.labels import Hints, Sheet, read_sheet
from overread.ingest.sheets.questions import Question, QuestionSet, read_questions
from overread.ingest.sheets.table import Where
from overread.ingest.sheets.wording import Wording, read_wording
from overread.services.cohorts import labelling
from overread.services.cohorts.labelling import Join
from overread.services.cohorts.sheet_warnings import require_named_findings, sheet_warnings
from overread.services.cohorts.summaries import (
    ColumnSummary,
    ExcludedFile,
    IngestOutcome,
    QuestionSetSummary,
    RejectedQuestion,
    RowNumber,
)
from overread.vault.store import Vault

# Such as ")" or "0 cm?", left by a script that cut up a report.
_FRAGMENT = re.compile(r"[,;:.)]|\d.{0,12}$")

ImageIds = Sequence[str | None]
"""This gives the id of the image at each position that was searched, or None if it was left out."""


@dataclass(frozen=True, slots=True)
class Annotations:
    """The label sheet and the question set of one ingest, with the wording of the questions."""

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
        """Read the files. This needs no vault, so a sheet can be previewed on its own."""
        words = read_wording(wording)
        sheet = read_sheet(labels, words, hints) if labels else None
        encoding = hints.encoding if hints else None
        asked = read_questions(questions, split, encoding) if questions else None
        annotations = cls(words, sheet, asked)
        for finding in annotations.findings:
            words.phrasings(finding)
        useful = (
            e.labels or e.groups or e.report or e.moment.date or e.indication or e.patient
            for e in (sheet.entries if sheet else ())
        )
        # `match` refuses these, so that a preview can first show the column that needs a name.
        is_unnamed = any(column.why == UNNAMED for column in annotations.columns())
        if sheet and not questions and not is_unnamed and not any(useful):
            raise LabelError(
                "The label sheet has no finding column.",
                remedy="Head a column with each finding's name, and fill it with 1 and 0, or yes "
                "and no. Or name a column that lists them: --column HEADING=list.",
            )
        return annotations

    @property
    def findings(self) -> list[str]:
        return self.sheet.findings if self.sheet else []

    def columns(self) -> list[ColumnSummary]:
        """Return the role that each column of the sheet was given."""
        return [
            ColumnSummary(
                worksheet=worksheet, heading=c.heading, role=c.role, name=c.name, why=c.why
            )
            for worksheet, columns in (self.sheet.columns.items() if self.sheet else ())
            for c in columns
        ]

    def match(self, vault: Vault, images: Sequence[Identity]) -> "AnnotationMatches":
        rows = questions = None
        if self.sheet:
            require_named_findings(self.sheet)
        if self.sheet and images:
            rows = labelling.join(vault, self.sheet.entries, images, "label sheet")
        if self.asked and images:
            about = [question.about for question in self.asked.questions]
            questions = labelling.join(vault, about, images, "question set")
        matches = AnnotationMatches(self, rows, questions)
        matches.check([image.instance for image in images])
        return matches


@dataclass(frozen=True, slots=True)
class AnnotationMatches:
    """The images that each row of the annotations names, as positions in the searched list."""

    annotations: Annotations
    rows: Join | None
    questions: Join | None

    @property
    def named(self) -> set[int]:
        """Return the positions of the images that any row names."""
        return _positions(self.rows) | _positions(self.questions)

    @property
    def singled_out(self) -> set[int]:
        """Return the positions of the images that a row names directly, not by their study."""
        joins = (j for j in (self.rows, self.questions) if j and j.key in ("image", "file"))
        return {position for joined in joins for position in _positions(joined)}

    @property
    def public(self) -> set[int]:
        """Return the positions of the images that a published question set names."""
        asked = self.annotations.asked
        return _positions(self.questions) if asked and asked.published else set()

    def views(self, images: Sequence[Identity]) -> dict[int, str]:
        """Return the view that the sheet gives each position, if its row fits only that image."""
        views: dict[int, str] = {}
        for entry in self.rows.entries if self.rows else ():
            positions = self.rows.found.get(entry.where, ()) if self.rows else ()
            if len({images[n].instance for n in positions}) == 1 and (view := entry.view):
                views |= dict.fromkeys(positions, view)
        return views

    def without_identifiers(self, known: Sequence[Identifiers]) -> "AnnotationMatches":
        return replace(self, rows=self.rows and self.rows.without_identifiers(known))

    def by_study(self, images: Sequence[Identity]) -> "AnnotationMatches":
        """Return the matches for whole studies. A question stays with the image that it names."""
        return replace(self, rows=self.rows and self.rows.by_study(images))

    def check(self, image_ids: ImageIds) -> None:
        """Raise if the sheet and the question set contradict each other."""
        if self.rows and self.questions:
            asked = self.questions.by_image(image_ids)
            for image, entries in self.rows.by_image(image_ids).items():
                labelling.merge_rows([*entries, *asked.get(image, ())])

    def attach(self, vault: Vault, cohort: str, image_ids: ImageIds) -> list[str]:
        """Store the labels and questions with their images, and return any warnings."""
        if not self.rows and not self.questions:
            return []
        rows = self.rows.by_image(image_ids) if self.rows else {}
        contradicted = labelling.attach(
            vault, cohort, rows, self._asked(image_ids), self.annotations.wording
        )
        return [
            f"For {count} images the row's {what} is not the header's, which was kept. "
            "Check that the rows are on the right studies."
            for what, count in contradicted.items()
        ]

    def labels(self, image_ids: ImageIds, cases: Iterable[str]) -> dict[str, Mapping[str, str]]:
        """Return the sheet's labels for each of these cases."""
        rows = self.rows.by_image(image_ids) if self.rows else {}
        return {e: labelling.merge_rows(rows[e]).labels if e in rows else {} for e in cases}

    def label_counts(self, image_ids: ImageIds, cases: Mapping[str, str]) -> dict[str, LabelCounts]:
        return count_labels(self.labels(image_ids, cases).values(), self.annotations.findings)

    def reader_counts(self, image_ids: ImageIds, cases: Iterable[str]) -> dict[str, ReaderCounts]:
        rows = self.rows.by_image(image_ids) if self.rows else {}
        merged = (labelling.merge_rows(rows[image]) for image in cases if image in rows)
        return disagreement.count_readers(c for row in merged for c in row.consensus.values())

    def outcome(
        self, image_ids: ImageIds, cases: Mapping[str, str], excluded: list[ExcludedFile]
    ) -> IngestOutcome:
        """Return which rows and images found no match. `cases` gives each picked image a name."""
        sheet, asked = self.annotations.sheet, self.annotations.asked
        outcome = IngestOutcome(excluded=excluded, unmatched_rows=0, warnings=[])
        reached: set[str] = set()
        if sheet:
            rows = self.rows.by_image(image_ids) if self.rows else {}
            left = labelling.unmatched(sheet.entries, rows, cases)
            reached |= rows.keys()
            outcome = IngestOutcome(
                excluded=excluded,
                unmatched_rows=len(left),
                warnings=[
                    *sheet_warnings(sheet, self.label_counts(image_ids, cases)),
                    *disagreement.warnings_of(self.reader_counts(image_ids, cases)),
                    *_shared_row_warnings(rows, cases),
                ],
                key=self.rows.key if self.rows else None,
                columns=self.annotations.columns(),
                unmatched_row_numbers=_numbers(left),
                skipped_row_numbers=_numbers(sheet.skipped),
            )
            if sheet.combined:
                outcome = outcome.replace(combined_rows=sheet.combined)
        if asked:
            by_image = self._asked(image_ids)
            reached |= by_image.keys()
            placed = {q.about.where: q for image in cases for q in by_image.get(image, ())}
            summary = _summarise_questions(asked, placed)
            warnings = [*outcome.warnings, *_question_warnings(asked, list(placed.values()))]
            unmatched = outcome.unmatched_rows if sheet else len(summary.unmatched_row_numbers)
            outcome = outcome.replace(
                question_set=summary, warnings=warnings, unmatched_rows=unmatched
            )
        if sheet or asked:
            files = sorted(name for image, name in cases.items() if image not in reached)
            outcome = outcome.replace(unmatched_images=len(files), unmatched_files=files)
        return outcome

    def _asked(self, image_ids: ImageIds) -> dict[str, list[Question]]:
        if not self.questions or not self.annotations.asked:
            return {}
        at = {question.about.where: question for question in self.annotations.asked.questions}
        found = self.questions.by_image(image_ids)
        return {image: [at[entry.where] for entry in entries] for image, entries in found.items()}


def count_labels(
    cases: Collection[Mapping[str, str]], findings: Iterable[str]
) -> dict[str, LabelCounts]:
    """Count each finding's labels, given those of each case."""
    counts = Counter(label for labels in cases for label in labels.items())
    return {
        finding: LabelCounts(
            positive=counts[finding, "yes"],
            negative=counts[finding, "no"],
            unlabelled=len(cases) - counts[finding, "yes"] - counts[finding, "no"],
        )
        for finding in findings
    }


def _positions(joined: Join | None) -> set[int]:
    return {position for found in joined.found.values() for position in found} if joined else set()


def _numbers(rows: Sequence[Where]) -> list[RowNumber]:
    return [where.cited for where in rows]


def _shared_row_warnings(
    rows: Mapping[str, Sequence[LabelRow]], cases: Iterable[str]
) -> Iterator[str]:
    counts = Counter(entry.where for image in cases for entry in rows.get(image, ()))
    if shared := [where for where, count in counts.items() if count > 1]:
        yield (
            f"Rows that label more than one case each: {len(shared)}. "
            f"The first is row {min(shared)}."
        )


def _summarise_questions(
    asked: QuestionSet, placed: Mapping[Where, Question]
) -> QuestionSetSummary:
    unmatched = [each.about.where for each in asked.questions if each.about.where not in placed]
    return QuestionSetSummary(
        format=asked.format,
        read=len(asked.questions),
        matched=len(placed),
        repeated=asked.repeated,
        rejected=[
            RejectedQuestion(row=where.cited, reason=why) for where, why in asked.rejected.items()
        ],
        unmatched_row_numbers=_numbers(unmatched),
    )


def _question_warnings(asked: QuestionSet, placed: Sequence[Question]) -> Iterator[str]:
    yield from shortcuts(placed) or (f"In the whole file: {s}" for s in shortcuts(asked.questions))
    pairs: dict[str, list[str]] = {}
    for question in placed:
        pairs.setdefault(question.pair, []).append(question.gold)
    complete = {pair for pair, golds in pairs.items() if len(golds) == 2 and golds[0] != golds[1]}
    if broken := pairs.keys() - complete - {""}:
        yield f"{len(broken)} pairs lack one of their two images, or have one answer for both."
    if cut := [str(each.about.where) for each in placed if _FRAGMENT.match(each.question)]:
        yield f"These rows may hold only a fragment of a question: {', '.join(cut[:10])}."
