"""This module turns the rows of a cohort's tables into instances, cases and items."""

import json
import sys
from collections.abc import Iterable
from dataclasses import asdict, replace
from functools import lru_cache
from typing import Any, NamedTuple

from overread.core.case_notes import CaseNote
from overread.core.cohort import UNKNOWN, Case, Cohort, ImageRef, Item
from overread.core.consensus import Consensus, DisagreementRule, Label
from overread.core.hashing import canonical
from overread.core.instance import (
    Examination,
    Identity,
    ImageKind,
    Instance,
    Person,
    QuarantineReason,
    SeriesPosition,
)
from overread.core.label_origin import FROM_SHEET, LabelOrigin, LabelSource
from overread.core.study import Film, Prior, Volume

ITEM_TEXTS = ("finding", "question", "gold", "abnormal", "pair")
ITEM_LISTS = ("paraphrases", "options", "texts", "categories")
ITEM_COLUMNS = ", ".join((*ITEM_TEXTS, *ITEM_LISTS))


class InstanceRow(NamedTuple):
    id: str
    original: str
    record: str
    case_record: str
    picked: int
    hold: str | None
    kept: int

    def as_instance(self) -> Instance:
        record = json.loads(self.record)
        place = record["place"]
        kind, sources = ImageKind(place.get("kind", "original")), tuple(place.get("sources", ()))
        return Instance(
            self.id,
            parse_identity(record["identity"]),
            self.original,
            SeriesPosition(**{**place, "kind": kind, "sources": sources}),
            record["recorded"],
            parse_case(self.case_record),
            bool(self.picked),
            QuarantineReason(self.hold) if self.hold else None,
            record.get("as_stored", ""),
            Examination(**record.get("examination", {})),
            bool(self.kept),
        )


class CaseRow(NamedTuple):
    id: str
    instance_id: str
    record: str


class ItemRow(NamedTuple):
    id: str
    instance_id: str
    finding: str
    question: str
    gold: str
    abnormal: str
    pair: str
    paraphrases: str
    options: str
    texts: str
    categories: str
    origin: str
    current: int

    def as_item(self, case: Case) -> Item:
        # A cohort repeats a few wordings many times over, so its items share them to save memory.
        return Item(
            self.id,
            case,
            finding=sys.intern(self.finding),
            question=sys.intern(self.question),
            gold=sys.intern(self.gold),
            abnormal=sys.intern(self.abnormal),
            pair=sys.intern(self.pair),
            paraphrases=_parse_texts(self.paraphrases),
            options=_parse_texts(self.options),
            texts=_parse_texts(self.texts),
            categories=_parse_texts(self.categories),
            origin=parse_origin(self.origin),
        )


def record_of(instance: Instance) -> str:
    """Return the `record` of an instance's row."""
    record: dict[str, object] = {
        "identity": asdict(instance.identity),
        "place": asdict(instance.place),
        "recorded": instance.recorded,
    }
    if instance.examination != Examination():
        record["examination"] = instance.examination
    if instance.as_stored:
        record["as_stored"] = instance.as_stored
    return canonical(record)


def assemble(name: str, cases: Iterable[CaseRow], items: Iterable[ItemRow]) -> Cohort:
    """Build a cohort in a fixed order, in which every case has a group for every attribute."""
    found = {row.instance_id: parse_case(row.record) for row in cases}
    unknown = {attribute: UNKNOWN for case in found.values() for attribute in case.groups}
    found = {key: replace(case, groups={**unknown, **case.groups}) for key, case in found.items()}
    asked = [row.as_item(found[row.instance_id]) for row in items if row.instance_id in found]
    asked.sort(key=lambda i: (i.image.digest, i.finding, i.question, i.texts, i.gold, i.pair))
    ordered = sorted(found.values(), key=lambda case: case.image.digest)
    return Cohort(name, tuple(ordered), tuple(asked))


def parse_identity(fields: dict[str, Any]) -> Identity:
    keys, person = tuple(map(sys.intern, fields["keys"])), Person(**fields.get("person", {}))
    return Identity(**{**fields, "keys": keys, "person": person})


def parse_case(record: str) -> Case:
    fields = json.loads(record)
    parsed = {
        "image": ImageRef(**fields["image"]),
        "notes": tuple(map(CaseNote, fields.get("notes", ()))),
        "films": tuple(Film(**film) for film in fields.get("films", ())),
        "volume": _parse_volume(fields.get("volume")),
        "consensus": tuple(_parse_consensus(**each) for each in fields.get("consensus", ())),
    }
    if prior := fields.get("prior"):
        labels = tuple(map(tuple, prior.get("labels", ())))
        volume = _parse_volume(prior.get("volume"))
        parsed["prior"] = Prior(Film(**prior["film"]), prior["date"], volume, labels)
    return Case(**{**fields, **parsed})


@lru_cache(maxsize=1024)
def _parse_consensus(finding: str, rule: str, agreed: bool, label: Label) -> Consensus:
    return Consensus(finding, DisagreementRule(rule), agreed, label)


def _parse_volume(fields: dict[str, Any] | None) -> Volume | None:
    return Volume(**{**fields, "window": tuple(fields["window"])}) if fields else None


@lru_cache(maxsize=1024)
def _parse_texts(stored: str) -> tuple[str, ...]:
    return tuple(json.loads(stored))


@lru_cache(maxsize=1024)
def parse_origin(stored: str) -> LabelOrigin:
    fields = json.loads(stored)
    source = LabelSource(fields.get("source", FROM_SHEET.source))
    return LabelOrigin(source, tuple(map(tuple, fields.get("marks", ()))), fields.get("reader", ""))
