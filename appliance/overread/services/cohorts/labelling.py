"""This module matches a sheet's rows and a set's questions to images, and attaches them."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from overread.core.cohort import UNKNOWN
from overread.core.errors import LabelError
from overread.core.instance import Identity, Instance
from overread.ingest.images.header import KeyKind
from overread.ingest.images.people import is_placeholder
from overread.ingest.redaction import REMOVED, Identifiers
from overread.ingest.sheets.columns import KEY_KINDS, ColumnRole
from overread.ingest.sheets.joining import Index, accession_pseudonym, is_rounded, rounded, same_key
from overread.ingest.sheets.label_row import LabelRow
from overread.ingest.sheets.questions import Question
from overread.ingest.sheets.table import Where
from overread.ingest.sheets.wording import Wording
from overread.vault.store import Vault


@dataclass(frozen=True, slots=True)
class Join:
    """A join gives each row's images, as positions in the list that was searched.

    `key` is the kind of key that matched them.
    """

    key: KeyKind
    found: Mapping[Where, Sequence[int]]
    entries: Sequence[LabelRow] = field(repr=False)

    def by_image(self, image_ids: Sequence[str | None]) -> dict[str, list[LabelRow]]:
        """Return the rows about each image. `image_ids` gives the image at each position."""
        rows: dict[str, list[LabelRow]] = defaultdict(list)
        for entry in self.entries:
            for image in {image_ids[position] for position in self.found.get(entry.where, ())}:
                if image:
                    rows[image].append(entry)
        return rows

    def without_identifiers(self, known: Sequence[Identifiers]) -> "Join":
        """Return the join with what the first positions' headers know cut from each indication."""
        entries = []
        for entry in self.entries:
            indication = entry.indication
            for each in {known[n] for n in self.found.get(entry.where, ()) if n < len(known)}:
                indication = indication and each.cut_from(indication)
            entries.append(replace(entry, indication=indication))
        return replace(self, entries=entries)

    def by_study(self, images: Sequence[Identity]) -> "Join":
        """Return the join in which a row that names one image is about all of its study."""
        studies: dict[str, list[int]] = defaultdict(list)
        for position, image in enumerate(images):
            studies[image.study].append(position)
        found = {
            where: [each for study in {images[n].study for n in named} for each in studies[study]]
            for where, named in self.found.items()
        }
        entries = [
            entry.without_view()
            if len({images[n].instance for n in found.get(entry.where, ())}) > 1
            else entry
            for entry in self.entries
        ]
        joined = Join(self.key, found, entries)
        for rows in joined.by_image([image.study for image in images]).values():
            merge_rows(rows)
        return joined


def join(vault: Vault, entries: Sequence[LabelRow], images: Sequence[Identity], what: str) -> Join:
    """Match by the key column that fits the most rows. Raise if any row could be misplaced."""
    index = Index(images, vault.pseudonym)
    columns: dict[tuple[ColumnRole, int], dict[Where, str]] = defaultdict(dict)
    for entry in entries:
        for column, key in entry.keys.items():
            columns[column][entry.where] = key
    fitting = {
        (column, kind): {
            where: positions
            for where, key in columns[column].items()
            if (positions := index.fitting(kind, key))
        }
        for column in sorted(columns, key=lambda column: list(KEY_KINDS).index(column[0]))
        for kind in KEY_KINDS[column[0]]
    }
    # File names repeat from one export to the next, so they serve only where nothing else does.
    usable = {way: fits for way, fits in fitting.items() if fits and way[1] != "file"} or fitting
    column, kind = max(
        usable, key=lambda way: len(usable[way]), default=((ColumnRole.FILE, 1), "file")
    )
    found = index.match(kind, columns[column])
    if not any(found.values()):
        for entry in entries:
            if any(map(is_rounded, entry.keys.values())):
                raise rounded(entry.where)
        raise LabelError(
            f"No row of the {what} matches an image.",
            remedy="Check that it is the right file, and that its key column holds what its "
            "heading says.",
        )
    joined = Join(kind, found, entries)
    repeats: dict[str, list[LabelRow]] = defaultdict(list)
    for entry in entries:
        if column in entry.keys:
            repeats[same_key(kind, entry.keys[column])].append(entry)
    for rows in (*repeats.values(), *joined.by_image([i.instance for i in images]).values()):
        merge_rows(rows)
    _check_patients(vault, joined, images)
    for other in usable.values() if kind != "file" else ():
        _check_agreement(found, other, images)
    return joined


def merge_rows(rows: Sequence[LabelRow]) -> LabelRow:
    """Merge all that the rows say of one image, or raise with the two rows that conflict."""
    whole, distinct = rows[0], [rows[0]]
    for row in rows[1:]:
        for earlier in distinct:
            earlier.merged(row)
        if (more := whole.merged(row)) != whole:
            whole, distinct = more, [*distinct, row]
    return whole


def _check_agreement(
    found: Mapping[Where, Sequence[int]],
    other: Mapping[Where, Sequence[int]],
    images: Sequence[Identity],
) -> None:
    for where in sorted(found.keys() & other.keys()):
        ours, theirs = ({images[n].study for n in way[where]} for way in (found, other))
        if ours and not ours & theirs:
            raise LabelError(
                f"Row {where}: its key columns name different studies.",
                remedy="Check that no column was sorted apart from the others, or leave one out "
                "with --column HEADING=ignore.",
            )


def _check_patients(vault: Vault, joined: Join, images: Sequence[Identity]) -> None:
    """Raise if a row's patient is not its study's, as when one column was sorted on its own."""
    patients = {image.patient for image in images}
    for entry in joined.entries:
        stated = entry.patient and vault.pseudonym("patient", entry.patient)
        theirs = {images[position].patient for position in joined.found.get(entry.where, ())}
        if stated and stated in patients and theirs - {stated, ""}:
            raise LabelError(
                f"Row {entry.where}: the patient ID and the study belong to different patients.",
                remedy="Check that no column was sorted apart from the others. If these IDs are "
                "not the PACS's, give --column HEADING=ignore.",
            )


def apply_row(
    vault: Vault, instance: Instance, entry: LabelRow, spelling: dict[tuple[str, str], str]
) -> Instance:
    """Return the instance with a row's groups, patient, date, age and texts.

    The header's values win, except for its indication.
    """
    groups = dict(instance.case.groups)
    for attribute, group in entry.groups.items():
        if instance.recorded.get(attribute, UNKNOWN) == UNKNOWN:
            groups[attribute] = spelling.setdefault((attribute, group.casefold()), group)
    if groups.get("view") == UNKNOWN and instance.place.view:
        groups["view"] = instance.place.view
    # A sheet may number its patients from 0, and may repeat the images' own dummy ID.
    is_named = entry.patient.isdecimal() or not is_placeholder(entry.patient)
    stated = vault.pseudonym("patient", entry.patient) if is_named else ""
    if stated and stated != instance.identity.patient:
        person = replace(instance.identity.person, in_sheet=stated)
        instance = replace(instance, identity=replace(instance.identity, person=person))
    case = instance.case
    if entry.moment.date and not instance.examination.date:
        examination = replace(instance.examination, time=entry.moment.time)
        instance = replace(instance, examination=examination)
    is_aged = entry.age is None or instance.recorded.get("age", UNKNOWN) != UNKNOWN
    kept = (each for each in case.consensus if each.finding not in entry.labels)
    return instance.revised(
        consensus=tuple(sorted([*kept, *entry.consensus.values()])),
        groups=groups,
        report=entry.report or case.report,
        date=instance.examination.date or entry.moment.date or case.date,
        age=case.age if is_aged else entry.age,
        indication=_without_keys(vault, entry.indication, instance.identity) or case.indication,
    )


def _without_keys(vault: Vault, indication: str, identity: Identity) -> str:
    """Cut the patient's ID and the accession number, which are known only by pseudonyms."""

    def replacement(found: re.Match[str]) -> str:
        is_patient = vault.pseudonym("patient", found[0]) == identity.patient
        is_study = accession_pseudonym(found[0], vault.pseudonym) in identity.keys
        return REMOVED if is_patient or is_study else found[0]

    return re.sub(r"\w+(?:-\w+)*", replacement, indication)


def attach(
    vault: Vault,
    cohort: str,
    rows: Mapping[str, Sequence[LabelRow]],
    questions: Mapping[str, Sequence[Question]],
    wording: Wording,
) -> Counter[str]:
    """Store the rows and questions, which are keyed by instance id.

    Return how many instances have a header that contradicts their row, in `sex` and in `date`.
    """
    instances = vault.cohorts.instances(cohort)
    spelling = {
        (a, group.casefold()): group for each in instances for a, group in each.case.groups.items()
    }
    contradicted: Counter[str] = Counter()
    with vault.log.change("labels.attach", cohort=cohort, images=len({*rows, *questions})):
        for instance in instances:
            asked = questions.get(instance.id, ())
            if not (entries := [*rows.get(instance.id, ()), *(each.about for each in asked)]):
                continue
            entry = merge_rows(entries)
            if _contradicts(instance.recorded, entry.groups):
                contradicted["sex"] += 1
            if len({instance.examination.date, entry.moment.date} - {""}) > 1:
                contradicted["date"] += 1
            if (described := apply_row(vault, instance, entry, spelling)) != instance:
                vault.cohorts.save(cohort, described, "image.describe")
            # An item keeps its id when its case gains a film or a prior.
            case = described.revised(films=(), prior=None).case
            items = [wording.item(case, *said) for said in entry.labels.items() if said[1]]
            items += [each.item(case) for each in asked]
            # The questions of a question set are stored under an empty finding.
            findings = [*entry.labels, ""] if asked else list(entry.labels)
            vault.questions.replace(instance, findings, items)
    return contradicted


def _contradicts(recorded: Mapping[str, str], stated: Mapping[str, str]) -> bool:
    return len({recorded.get("sex", UNKNOWN), stated.get("sex", UNKNOWN)} - {UNKNOWN}) > 1


def unmatched(
    entries: Iterable[LabelRow], rows: Mapping[str, Iterable[LabelRow]], cases: Collection[str]
) -> list[Where]:
    """Return the rows that match none of the `cases`. A row that repeats another counts once."""
    reached = {entry.where for image in cases for entry in rows.get(image, ())}
    left: dict[object, Where] = {}
    for entry in entries:
        if entry.where not in reached:
            left.setdefault(tuple(entry.keys.values()) or entry.where, entry.where)
    return list(left.values())
