"""This module turns the rows of a study's several readers, or boxes, into one row."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, reduce

from overread.core.consensus import Consensus, DisagreementRule, Label
from overread.core.errors import LabelError
from overread.ingest.sheets.cells import is_recorded, says_nothing
from overread.ingest.sheets.columns import ColumnRole, having
from overread.ingest.sheets.grid import Row
from overread.ingest.sheets.headings import is_adjudicator, is_model
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.part import CellMeanings, Part


@dataclass(frozen=True, slots=True)
class ReaderRow:
    """What one row has from one reader.

    Attributes:
        implied: The findings that are negative only because the row does not mention them.
        blank: The findings that the reader did not label, and was not uncertain about.
    """

    row: LabelRow
    reader: str = field(repr=False)
    implied: frozenset[str] = frozenset()
    blank: frozenset[str] = frozenset()


def reader_rows(
    part: Part, entries: Sequence[LabelRow], meanings: Mapping[str, Label], *, is_ruled: bool
) -> Iterator[ReaderRow]:
    """Yield what each row has from each reader. `entries` are the rows' own, in their order.

    With `is_ruled`, the user has stated a rule, so rows that name no reader are each a reader's.
    """
    named, boxes = having(part.columns, ColumnRole.READER), having(part.columns, ColumnRole.BOX)
    by_reader, lists = part.meanings(meanings), part.lists()
    shared = by_reader.pop("", {})
    for row, entry in zip(part.rows, entries, strict=True):
        if not entry.keys and "yes" in entry.labels.values():
            raise LabelError(
                f"Row {entry.where} has a finding and no key, where studies have several rows.",
                remedy="Repeat the study's key in each of its rows.",
            )
        reader = " ".join(row[each.position].casefold() for each in named)
        if is_model(reader):
            raise LabelError(
                f"Row {entry.where} seems to name a model as its reader, and a model has no vote.",
                remedy="Delete that reader's rows. If it is a person, give them another name.",
            )
        if is_ruled and not (named or boxes or by_reader):
            reader = f"row {entry.where}"
        has_box = any(map(is_recorded, (row[each.position] for each in boxes)))
        yield _reader_row(entry, reader, row, shared, lists.get(entry.where, ""), has_box)
        for name, columns in by_reader.items():
            # An adjudicator reads only some studies, so a blank is never that reader's negative.
            filled = {
                c: m for c, m in columns.items() if row[c.position] or not is_adjudicator(name)
            }
            own = replace(entry, labels=part.labels(row, filled))
            yield _reader_row(own, name, row, columns, "", has_box)


def _reader_row(
    entry: LabelRow, reader: str, row: Row, columns: CellMeanings, listing: str, has_box: bool
) -> ReaderRow:
    cells = {column.name: row[column.position] for column in columns}
    denies_all, implied, blank = says_nothing(listing), set(), set()
    for finding, label in entry.labels.items():
        cell = cells.get(finding, listing)
        # A 0 beside a box is about that box, and a list may go on in the next row.
        if label == "no" and (has_box or not cell if finding in cells else not denies_all):
            implied.add(finding)
        elif not label and cell != "?" and not is_recorded(cell):
            blank.add(finding)
    return ReaderRow(entry, reader, _shared(frozenset(implied)), _shared(frozenset(blank)))


@lru_cache(maxsize=1024)
def _shared(findings: frozenset[str]) -> frozenset[str]:
    """Return one object for equal sets, since a large sheet repeats a few of them."""
    return findings


def combine(rows: Iterable[ReaderRow], rule: DisagreementRule) -> list[LabelRow]:
    """Return one row for each study, in the place of its first."""
    studies: dict[object, list[ReaderRow]] = defaultdict(list)
    for each in rows:
        keys = frozenset((column, key.casefold()) for column, key in each.row.keys.items())
        studies[keys or each.row.where].append(each)
    return [_combined(own, rule) if own[1:] else own[0].row for own in studies.values()]


def _combined(rows: Sequence[ReaderRow], rule: DisagreementRule) -> LabelRow:
    by_reader: dict[str, list[ReaderRow]] = defaultdict(list)
    for each in rows:
        by_reader[each.reader].append(each)
    opinions = {reader: _opinion(own) for reader, own in by_reader.items()}
    rulings = [opinions.pop(name) for name in list(opinions) if is_adjudicator(name)]
    labels: dict[str, Label] = {}
    consensus = {}
    for finding in dict.fromkeys(name for each in rows for name in each.row.labels):
        votes = [said[finding] for said in opinions.values() if finding in said]
        ruled = [said[finding] for said in rulings if finding in said]
        used = DisagreementRule.ADJUDICATOR if ruled else rule
        labels[finding] = used.decide(ruled or votes)
        if len(votes + ruled) > 1:
            consensus[finding] = Consensus(
                finding, used, len({*votes, *ruled}) == 1, labels[finding]
            )
    about = reduce(LabelRow.merged, (replace(each.row, labels={}) for each in rows))
    return replace(about, labels=labels, consensus=consensus)


def _opinion(rows: Sequence[ReaderRow]) -> Mapping[str, Label]:
    """Return one reader's labels. A finding is positive if any of the reader's rows has it."""
    implied: dict[str, Label] = {}
    stated: dict[str, dict[Label, ReaderRow]] = defaultdict(dict)
    for each in rows:
        for finding, label in each.row.labels.items():
            if finding in each.implied:
                implied[finding] = label
            elif finding not in each.blank:
                stated[finding].setdefault(label, each)
    for said in stated.values():
        if "yes" in said and "no" in said:
            earlier, later = sorted((said["yes"].row.where, said["no"].row.where))
            raise LabelError(
                f"Rows {earlier} and {later} label one study differently, and nothing shows that "
                "they are two readers'.",
                remedy="Correct or remove one of them, or name each row's reader in a column "
                "headed Reader.",
            )
    order: tuple[Label, ...] = ("yes", "", "no")
    return implied | {name: min(said, key=order.index) for name, said in stated.items()}
