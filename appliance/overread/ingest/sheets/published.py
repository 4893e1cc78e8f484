"""Published question sets, each rewritten as the rows that a site's own set would have."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from overread.ingest.sheets.table import Where, cell_text

PublishedRecord: TypeAlias = Mapping[str, Any]
PublishedRows: TypeAlias = Sequence[tuple[Where, PublishedRecord]]

OWN = "own"

_CARES_FRAME = re.compile(r".*The Question is:|The candidate Options are:.*|<image>", re.DOTALL)
_CARES_OPTIONS = re.compile(r"Please choose from the following \w+ options: *\[(.*)\]")


def recognised(rows: PublishedRows) -> tuple[str, PublishedRows]:
    """The name of the format, and its rows."""
    fields = set(rows[0][1]) if rows else set()
    for name, marks, rewrite in (
        ("cares", {"question_id", "text", "image"}, _cares),
        ("mediconfusion", {"im_1_correct", "option_A"}, _mediconfusion),
        ("vqa-rad", {"qid_linked_id", "image_name"}, _vqa_rad),
    ):
        if marks <= fields:
            return name, list(rewrite(rows))
    return OWN, rows


def _cares(rows: PublishedRows) -> Iterator[tuple[Where, PublishedRecord]]:
    """The instructions inside `text` go, since the battery has its own."""
    for where, row in rows:
        text = _CARES_FRAME.sub("", cell_text(row.get("text")))
        offered = _CARES_OPTIONS.search(text)
        yield (
            where,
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


def _mediconfusion(rows: PublishedRows) -> Iterator[tuple[Where, PublishedRecord]]:
    """The captions state the answer, and the `AI_` fields are drafts: neither is read."""
    for where, row in rows:
        for side in "12":
            local = cell_text(row.get(f"im_{side}_local"))
            yield (
                Where(f"pair {row.get('id', where.number)}", int(side)),
                {
                    "image": row.get(f"im_{side}"),
                    "image id": local and f"{local}.jpg",
                    "question": row.get("question"),
                    "options": {"A": row.get("option_A"), "B": row.get("option_B")},
                    "answer": row.get(f"im_{side}_correct"),
                    "pair": row.get("id", where.number),
                    "categories": row.get(f"category_{side}"),
                },
            )


def _vqa_rad(rows: PublishedRows) -> Iterator[tuple[Where, PublishedRecord]]:
    """A clinician's paraphrase has a row of its own there. Here it joins its question."""
    linked: dict[tuple[str, ...], list[tuple[Where, PublishedRecord]]] = defaultdict(list)
    for where, row in rows:
        # The other relations change the answer or its form.
        if _field(row, "question_relation") == "strict agreement":
            same = (_field(row, name) for name in ("qid_linked_id", "image_name", "answer"))
            linked[*same, _split(row)].append((where, row))
    paraphrase: dict[Where, PublishedRecord] = {}
    absorbed: set[Where] = set()
    for group in linked.values():
        group.sort(key=lambda entry: _field(entry[1], "phrase_type").endswith("para"))
        for position, (where, row) in enumerate(group):
            for other, reworded in group[position + 1 :]:
                # A larger group is a compound question and its parts, which are not the same.
                mutual = _rephrases(row, reworded) and _rephrases(reworded, row)
                if (len(group) == 2 or mutual) and not {where, other} & {*paraphrase, *absorbed}:
                    paraphrase[where] = reworded
                    absorbed.add(other)
    for where, row in rows:
        if where not in absorbed:
            yield (
                where,
                {
                    "image": row.get("image_name"),
                    "question": row.get("question"),
                    "paraphrases": [paraphrase[where].get("question")]
                    if where in paraphrase
                    else [],
                    "answer": _field(row, "answer") and row["answer"],
                    "categories": [_field(row, "image_organ")],
                    "split": _split(row),
                },
            )


def _field(row: PublishedRecord, name: str) -> str:
    text = cell_text(row.get(name))
    return "" if text == "NULL" else text.casefold()


def _split(row: PublishedRecord) -> str:
    return "test" if _field(row, "phrase_type").startswith("test") else "train"


def _rephrases(row: PublishedRecord, other: PublishedRecord) -> bool:
    return _field(row, "question_rephrase") == _field(other, "question")
