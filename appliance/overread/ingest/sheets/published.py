"""This module rewrites published question sets as the rows that a site's own set would have."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from overread.ingest.sheets.table import Where, cell_text

OWN = "own"

_CARES_FRAME = re.compile(r"\A.*The Question is:|The candidate Options are:.*|<image>", re.DOTALL)
_CARES_OPTIONS = re.compile(r"Please choose from the following \w+ options: *\[(.*)\]")


@dataclass(frozen=True, slots=True)
class QuestionRow:
    """A row of a question set, before it is checked. Its fields are whatever the file holds."""

    where: Where
    fields: Mapping[str, object] = field(repr=False)

    def get(self, name: str, default: object = None) -> object:
        return self.fields.get(name, default)


def convert_rows(rows: Sequence[QuestionRow]) -> tuple[str, Sequence[QuestionRow]]:
    """Detect a set's format, and return its name with the rows in the site's own format."""
    fields = set(rows[0].fields) if rows else set()
    for name, marks, rewrite in (
        ("cares", {"question_id", "text", "image"}, _cares),
        ("mediconfusion", {"im_1_correct", "option_A"}, _mediconfusion),
        ("vqa-rad", {"qid_linked_id", "image_name"}, _vqa_rad),
    ):
        if marks <= fields:
            return name, list(rewrite(rows))
    return OWN, rows


def _cares(rows: Sequence[QuestionRow]) -> Iterator[QuestionRow]:
    """Convert CARES. The instructions inside `text` are dropped, since the battery has its own."""
    for row in rows:
        text = _CARES_FRAME.sub("", cell_text(row.get("text")))
        offered = _CARES_OPTIONS.search(text)
        yield QuestionRow(
            row.where,
            {
                "image": row.get("image"),
                "question": _CARES_OPTIONS.sub("", text),
                "options": row.get("options") or (offered and offered[1].split(",")),
                "answer": row.get("answer", row.get("fig_caption")),
                "age": row.get("age") or None,  # HAM10000's 0 is an infant, or missing
                "sex": row.get("gender"),
                "race": row.get("race"),
            },
        )


def _mediconfusion(rows: Sequence[QuestionRow]) -> Iterator[QuestionRow]:
    """Convert MediConfusion.

    Its captions state the answer and its `AI_` fields are drafts, so neither is read.
    """
    for row in rows:
        for side in "12":
            local = cell_text(row.get(f"im_{side}_local"))
            yield QuestionRow(
                Where(f"pair {row.get('id', row.where.number)}", int(side)),
                {
                    "image": row.get(f"im_{side}"),
                    "image id": local and f"{local}.jpg",
                    "question": row.get("question"),
                    "options": {"A": row.get("option_A"), "B": row.get("option_B")},
                    "answer": row.get(f"im_{side}_correct"),
                    "pair": row.get("id", row.where.number),
                    "categories": row.get(f"category_{side}"),
                },
            )


def _vqa_rad(rows: Sequence[QuestionRow]) -> Iterator[QuestionRow]:
    """Convert VQA-RAD.

    A clinician's paraphrase, which has its own row there, joins its question.
    """
    linked: dict[tuple[str, ...], list[QuestionRow]] = defaultdict(list)
    for row in rows:
        # The other relations change the answer or its form.
        if _field(row, "question_relation") == "strict agreement":
            same = (_field(row, name) for name in ("qid_linked_id", "image_name", "answer"))
            linked[*same, _split(row)].append(row)
    paraphrase: dict[Where, QuestionRow] = {}
    absorbed: set[Where] = set()
    for group in linked.values():
        group.sort(key=lambda row: _field(row, "phrase_type").endswith("para"))
        for position, row in enumerate(group):
            for reworded in group[position + 1 :]:
                # A larger group is a compound question and its parts, which are not the same.
                mutual = _rephrases(row, reworded) and _rephrases(reworded, row)
                used = {row.where, reworded.where} & {*paraphrase, *absorbed}
                if (len(group) == 2 or mutual) and not used:
                    paraphrase[row.where] = reworded
                    absorbed.add(reworded.where)
    for row in rows:
        if row.where not in absorbed:
            yield QuestionRow(
                row.where,
                {
                    "image": row.get("image_name"),
                    "question": row.get("question"),
                    "paraphrases": [paraphrase[row.where].get("question")]
                    if row.where in paraphrase
                    else [],
                    "answer": _field(row, "answer") and row.get("answer"),
                    "categories": [_field(row, "image_organ")],
                    "split": _split(row),
                },
            )


def _field(row: QuestionRow, name: str) -> str:
    text = cell_text(row.get(name))
    return "" if text == "NULL" else text.casefold()


def _split(row: QuestionRow) -> str:
    return "test" if _field(row, "phrase_type").startswith("test") else "train"


def _rephrases(row: QuestionRow, other: QuestionRow) -> bool:
    return _field(row, "question_rephrase") == _field(other, "question")
