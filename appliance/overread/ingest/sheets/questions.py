"""This module reads a question set: a site's own, as a table or JSON, or a published one."""

import codecs
import re
import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import JsonValue

from overread.core.cohort import YES_NO, Case, Item
from overread.core.documents import parse_json
from overread.core.errors import LabelError, join_names
from overread.core.hashing import digest
from overread.ingest import limits
from overread.ingest.sheets import published
from overread.ingest.sheets.columns import ColumnRole, attribute_of, role_by_heading, squashed
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.labels import group_value, numbered
from overread.ingest.sheets.published import QuestionRow
from overread.ingest.sheets.table import Where, cell_text, decoded, read_bounded, read_tables

LETTERS = string.ascii_uppercase[:8]

_LETTERED = re.compile(r"(?:^|[,;|\n])\s*\(?([A-Z])[:)]\s*")
_YES_OR_NO = re.compile(r"(?:- *)?(yes|no) *(?:$|[.,;(:-])", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Question:
    """A question is an `Item` with no case yet. `about` names its image and gives its groups."""

    about: LabelRow
    question: str
    paraphrases: tuple[str, ...]
    options: tuple[str, ...]
    gold: str = field(repr=False)
    texts: tuple[str, ...]
    abnormal: str
    pair: str
    categories: tuple[str, ...]

    def item(self, case: Case) -> Item:
        asked = (self.question, self.paraphrases, self.options, self.gold)
        more = (self.texts, self.abnormal, self.pair, self.categories)
        return Item(digest([case.id, asked, more])[:32], case, "", *asked, *more)


@dataclass(frozen=True, slots=True)
class QuestionSet:
    """A question set. `rejected` says why each unscorable row of a published set is left out."""

    format: str
    questions: Sequence[Question]
    rejected: Mapping[Where, str]
    repeated: int

    @property
    def published(self) -> bool:
        return self.format != published.OWN


class _Unscorable(Exception):
    """A row cannot be scored, and the message says why."""


def read_questions(
    path: Path, split: str | None = None, encoding: str | None = None
) -> QuestionSet:
    """Read a question set.

    `encoding` may be meant for the label sheet, so it is ignored for a file that is valid Unicode.
    """
    format_, records = published.convert_rows(
        _read_rows(path, None if _is_unicode(path) else encoding)
    )
    if split is not None:
        splits = set(map(_split, records))
        if split.casefold() not in splits:
            raise LabelError(
                f"The question set has no split {split!r}.",
                remedy=f"Its splits are: {join_names(splits - {''})}.",
            )
        records = [record for record in records if _split(record) == split.casefold()]

    questions: dict[object, Question] = {}
    rejected: dict[Where, str] = {}
    for record in records:
        where = record.where
        try:
            asked = _parse_question(record)
        except _Unscorable as cause:
            rejected[where] = str(cause)
            continue
        # Two references for an open question can both be right.
        reference = None if asked.options else asked.gold
        images = tuple(asked.about.keys.values())
        same = images, asked.question.casefold(), asked.texts, asked.pair, reference
        first = questions.setdefault(same, asked)
        if first.gold != asked.gold:
            rejected.setdefault(where, f"row {first.about.where} answers it differently")
            rejected.setdefault(first.about.where, f"row {where} answers it differently")
        elif asked.paraphrases and not first.paraphrases:
            questions[same] = asked
    if rejected and format_ == published.OWN:
        where = min(rejected)
        raise LabelError(
            f"Row {where} of the question set cannot be scored: {rejected[where]}.",
            remedy="Correct or remove it.",
        )
    kept = [asked for asked in questions.values() if asked.about.where not in rejected]
    if not kept:
        raise _unreadable("holds no question that can be scored")
    repeated = max(len(records) - len(kept) - len(rejected), 0)
    return QuestionSet(format_, kept, dict(sorted(rejected.items())), repeated)


def _is_unicode(path: Path) -> bool:
    content = read_bounded(path)
    marked = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return marked or content.decode(errors="replace").encode() == content


def _split(record: QuestionRow) -> str:
    return next(
        (_text(v).casefold() for name, v in record.fields.items() if squashed(name) == "split"), ""
    )


def _read_rows(path: Path, encoding: str | None) -> list[QuestionRow]:
    """Return the rows, numbered by line, by position in a JSON document, or as in a spreadsheet."""
    if path.suffix.lower() not in (".json", ".jsonl", ".ndjson"):
        return list(_table_rows(path, encoding))
    text = decoded(read_bounded(path), encoding).lstrip("\ufeff")
    if text.count("{") + text.count("[") > limits.JSON_NESTS:
        raise _unreadable(f"is past the limit of {limits.JSON_NESTS:,} objects and lists")
    try:
        whole = parse_json(text, "The question set")
    except ValueError:
        rows = dict(_json_lines(text))
    else:
        is_keyed = isinstance(whole, dict) and all(isinstance(v, dict) for v in whole.values())
        whole = [{**row, "id": key} for key, row in whole.items()] if is_keyed else whole
        rows = dict(enumerate(whole if isinstance(whole, list) else [whole], start=1))
    if len(rows) > limits.SHEET_ROWS:
        raise _unreadable(f"is past the limit of {limits.SHEET_ROWS:,} rows")
    records = []
    for number, row in rows.items():
        if not isinstance(row, dict):
            raise _unreadable(f"has no JSON object at row {number}")
        records.append(QuestionRow(Where("", number), row))
    return records


def _json_lines(text: str) -> Iterator[tuple[int, JsonValue]]:
    for number, line in enumerate(re.split(r"\r\n?|\n", text), start=1):
        try:
            if line.strip():
                yield number, parse_json(line, f"Line {number} of the question set")
        except ValueError:
            raise _unreadable(f"is neither JSON nor, at line {number}, JSON Lines") from None


def _table_rows(path: Path, encoding: str | None) -> Iterator[QuestionRow]:
    tables = read_tables(path, lambda heading: squashed(heading) == "question", encoding=encoding)
    for table in tables:
        for row in table.rows:
            where = Where(table.worksheet if len(tables) > 1 else "", row.number)
            if table.is_overfull(row):
                raise _unreadable(f"has more cells than headings in row {where}")
            if row.cells != table.header.cells:
                cells = {heading: row[n] for n, heading in enumerate(table.header.cells)}
                yield QuestionRow(where, cells)


def _unreadable(fault: str) -> LabelError:
    return LabelError(
        f"The question set {fault}.",
        remedy="Give CARES's JSON Lines, MediConfusion's dataset.json, VQA-RAD's JSON, or rows "
        "of your own with an image, a question and an answer.",
    )


def _parse_question(record: QuestionRow) -> Question:
    fields = QuestionRow(
        record.where, {squashed(name): value for name, value in record.fields.items()}
    )
    question, answer = (_text(fields.get(name)) for name in ("question", "answer"))
    about = _about(record)
    if not (question and answer and about.keys):
        raise _Unscorable(
            f"it has no {'answer' if question and about.keys else 'question or image'}"
        )
    _require_short("question", [question], limits.PROMPT_TEXT)
    _require_short("answer", [answer], limits.ANSWER_TEXT)
    _require_short("group", about.groups.values(), limits.NAME_TEXT)

    offered = fields.get("options") or fields.get("choices") or _series(fields, "option[a-h]")
    texts = _parse_options(offered)
    _require_short("option", texts, limits.PROMPT_TEXT)
    options = tuple(LETTERS[: len(texts)])
    says_yes_or_no = not texts and answer.casefold().rstrip(".") in YES_NO
    lettered = _LETTERED.match(_text(fields.get("options")))
    if says_yes_or_no or (
        not lettered
        and sorted(map(str.casefold, texts)) == ["no", "yes"]
        and not _is_letter(answer)
    ):
        options, texts = YES_NO, ()
    abnormal = _text(fields.get("abnormal"))
    paraphrases = _entries(fields.get("paraphrases") or _series(fields, r"paraphrase\d*"))
    if len(paraphrases) > limits.PARAPHRASES:
        raise _Unscorable(f"it has over {limits.PARAPHRASES} paraphrases")
    categories = _entries(fields.get("categories") or fields.get("category"))
    _require_short("paraphrase", paraphrases, limits.PROMPT_TEXT)
    _require_short("category", categories, limits.NAME_TEXT)
    return Question(
        about,
        question,
        tuple(dict.fromkeys(p for p in paraphrases if p.casefold() != question.casefold())),
        options,
        _match_option(answer, options, texts, "answer") if options else answer,
        texts,
        _match_option(abnormal, options, texts, "abnormal option") if abnormal and options else "",
        _text(fields.get("pair")) and digest([question, texts, _text(fields.get("pair"))])[:16],
        categories,
    )


def _require_short(what: str, texts: Iterable[str], longest: int) -> None:
    if (length := max(map(len, texts), default=0)) > longest:
        raise _Unscorable(f"its {what} has {length:,} characters, and the limit is {longest:,}")


def _about(record: QuestionRow) -> LabelRow:
    cells = {name: text for name, value in record.fields.items() if (text := _text(value))}
    roles = [(role, cell) for name, cell in cells.items() if (role := role_by_heading(name))]
    groups = {group: cell for name, cell in cells.items() if (group := attribute_of(name))}
    return LabelRow(
        record.where,
        numbered(roles),
        groups={name: group_value(name, cell) for name, cell in groups.items()},
        patient=next((cell for role, cell in roles if role is ColumnRole.PATIENT), ""),
    )


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return " ".join(cell_text(value).encode(errors="replace").decode().split())


def _series(row: QuestionRow, pattern: str) -> list[object]:
    """Return the values of a series of columns, such as `Option A` and `Option B`."""
    return [row.get(name) for name in sorted(row.fields) if re.fullmatch(pattern, name)]


def _entries(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list) else re.split(r"[|\n]", cell_text(value))
    return tuple(filter(None, map(_text, parts)))


def _parse_options(value: object) -> tuple[str, ...]:
    """Parse options from a list, `a|b`, `{"A": "a"}` or `A:a, B:b`. An option can hold commas."""
    letters: Sequence[str] = ()
    if isinstance(value, str):
        _require_short("list of options", [value], (len(LETTERS) + 1) * limits.PROMPT_TEXT)
    if isinstance(value, dict):
        letters, value = [letter.upper() for letter in value], list(value.values())
    elif isinstance(value, str) and _LETTERED.match(value):
        _, *parts = _LETTERED.split(value)
        letters, value = parts[::2], parts[1::2]
    texts = _entries(value)
    given = [_text(text) for text in value] if isinstance(value, list) else list(texts)
    in_order = "".join(letters) == LETTERS[: len(letters)] and given[: len(texts)] == list(texts)
    distinct = len({text.casefold() for text in texts}) == len(texts)
    if texts and not (2 <= len(texts) <= len(LETTERS) and in_order and distinct):
        raise _Unscorable(f"it needs 2 to {len(LETTERS)} different options, lettered from A")
    return texts


def _is_letter(answer: str) -> bool:
    return bool(re.fullmatch(r"\(?[A-Ha-h][.:)]?", answer))


def _match_option(answer: str, options: Sequence[str], texts: Sequence[str], what: str) -> str:
    """Return the option that an answer names by its text, its letter, or both."""
    if not texts:
        if said := _YES_OR_NO.match(answer):
            return said[1].lower()
        raise _Unscorable(f"its {what} is neither yes nor no")
    spelt = {
        text.casefold().rstrip("."): option for option, text in zip(options, texts, strict=True)
    }
    named = {spelt.get(answer.casefold().rstrip("."))}
    if lettered := re.fullmatch(r"\(?([A-Ha-h])(?:[.:)] *(.*))?", answer):
        letter, text = lettered[1].upper(), (lettered[2] or "").casefold().rstrip(".")
        named.add(letter if not text or spelt.get(text) == letter else None)
    match [option for option in options if option in named]:
        case [option]:
            return option
    raise _Unscorable(f"its {what} is not exactly one of its options")
