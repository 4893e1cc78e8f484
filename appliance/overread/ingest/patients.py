"""This module decides which studies are one patient's, from pseudonyms alone.

Intervals resample patients. To split one patient makes them too narrow, so studies that share an
ID are told apart only on good evidence, and are otherwise kept together and marked as doubtful.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import NamedTuple, TypeAlias

from overread.core.case_notes import CaseNote
from overread.core.cohort import UNKNOWN
from overread.core.hashing import digest
from overread.core.instance import Instance

_MANY = 4
"""This many names or birth dates are unlikely to be one patient's."""
_TOO_MANY_STUDIES = 10
"""This many studies are unlikely to be one patient's, if they are much of a cohort."""
_YEARS_APART = 30
"""Two decades of age this far apart are unlikely to be one patient's."""

_Study: TypeAlias = Sequence[Instance]


class Assignment(NamedTuple):
    patient: str
    notes: tuple[CaseNote, ...] = ()


class _Traits(NamedTuple):
    """What a study's images say of their patient. `named` is by a sheet, or else by a path."""

    named: str
    name: str
    born: str
    sex: str
    issuer: str
    universal_issuer: str


@dataclass(slots=True)
class _Patient:
    """A patient, with the traits of the study that says the most about them."""

    traits: _Traits
    members: list[_Traits] = field(default_factory=list)
    is_ambiguous: bool = False
    studies: list[_Study] = field(default_factory=list)


def assign_patients(cohort: Sequence[Instance], vault: Sequence[Instance]) -> dict[str, Assignment]:
    """Return the patient of each of a cohort's instances, by its id.

    `vault` holds them too, with any other cohort's that have their patient IDs, the oldest first.
    """
    by_id: dict[str, dict[str, list[Instance]]] = defaultdict(lambda: defaultdict(list))
    for each in cohort:
        by_id[each.identity.patient][each.identity.study].append(each)
    filed: dict[str, list[Instance]] = defaultdict(list)
    for each in vault:
        filed[each.identity.patient].append(each)
    total = sum(map(len, by_id.values()))
    unnamed: Iterable[_Study] = by_id.pop("", {}).values()
    found = [(study, _without_id(study)) for study in unnamed]
    for patient_id, studies in by_id.items():
        is_most = len(studies) >= 3 and 2 * len(studies) > total
        found += _under_one_id(list(studies.values()), filed[patient_id], is_most=is_most)

    counts = Counter(assignment.patient for _, assignment in found)
    assigned: dict[str, Assignment] = {}
    for study, (patient, notes) in found:
        count = counts[patient]
        is_too_many = count == total >= _MANY or (count >= _TOO_MANY_STUDIES and 4 * count > total)
        # A sheet can hold a dummy ID too, and a folder can be named like a patient.
        is_merged = is_too_many and patient == _traits(study).named
        merged = (CaseNote.PATIENT_MERGED,) if is_merged else ()
        assigned |= {each.id: Assignment(patient, notes + merged) for each in study}
    return assigned


def is_one_person(studies: Sequence[Instance]) -> bool:
    """Return whether studies that are filed under one patient can be shown as each other's priors.

    A patient who is in doubt only for having much of a small cohort still counts as one person.
    """
    if not any(CaseNote.PATIENT_MERGED in each.case.notes for each in studies):
        return True
    traits = [_traits([each]) for each in studies]
    has_dummy_id = any(each.identity.person.placeholder for each in studies)
    is_named = all(each.named for each in traits)
    is_known = not has_dummy_id and all(each.name and each.born for each in traits)
    if (has_dummy_id and not is_named) or (len(studies) >= _TOO_MANY_STUDIES and not is_known):
        return False
    cases = [each.case for each in studies]
    born = [int(case.date[:4]) - case.age for case in cases if case.date and case.age is not None]
    is_consistent = all(len({*values} - {""}) <= 1 for values in zip(*traits, strict=True))
    return is_consistent and max(born, default=0) - min(born, default=0) <= 2


def images_of_patient(named: Sequence[Instance], sharing: Sequence[Instance]) -> list[Instance]:
    """Return those of `sharing`, which have one ID in any cohort, that are `named`'s patient's."""
    studies: dict[str, list[Instance]] = defaultdict(list)
    for each in sharing:
        studies[each.identity.study].append(each)
    traits = {study: _traits(images) for study, images in studies.items()}
    known = {each.identity.study for each in named}
    copies = [each for each in sharing if each.identity.study in known]
    pseudonyms, own = {each.case.patient for each in copies}, _traits(copies)
    is_placeholder = any(each.identity.person.placeholder for each in sharing)
    is_shared = is_placeholder or _is_shared(list(traits.values()), is_most=True)
    # A name and a birth date say nothing if a sheet gives them to several patients.
    is_distinct = len({e.named for e in traits.values() if not _differ(own, e)} - {""}) <= 1

    def is_theirs(each: Instance) -> bool:
        other, filed = traits[each.identity.study], each.case.patient
        same, conflicts = _agreements(own, other), _conflicts(own, other)
        if each.identity.study in known or filed in pseudonyms - {each.identity.patient}:
            return True
        # Each cohort files someone under a dummy ID itself, and not always the same person.
        if own.named in pseudonyms:
            return "named" in same or (is_distinct and {"name", "born"} <= same)
        if is_placeholder:
            is_filed_alike = filed in pseudonyms and not _differ(own, other)
            return is_filed_alike or (is_distinct and {"name", "born"} <= same)
        if filed in pseudonyms:
            return not (_have_two_issuers(own, other) and _are_two_people(own, other))
        if is_shared:
            return bool(same - {"sex"}) and not conflicts
        return bool(same - {"sex"}) and not _are_two_people(own, other)

    return list(filter(is_theirs, sharing))


def _traits(study: _Study) -> _Traits:
    def first(values: Iterable[str]) -> str:
        return min((value for value in values if value not in ("", UNKNOWN)), default="")

    people = [each.identity.person for each in study]
    sexes = (each.recorded.get("sex", "") for each in study)
    return _Traits(
        named=first(p.in_sheet for p in people) or first(p.in_path for p in people),
        name=first(p.name for p in people),
        born=first(p.born for p in people),
        # DICOM has no code for an unknown sex, so many systems write O.
        sex=first(sex for sex in sexes if sex != "O"),
        issuer=first(p.issuer for p in people),
        universal_issuer=first(p.universal_issuer for p in people),
    )


def _without_id(study: _Study) -> Assignment:
    named, own = _traits(study).named, study[0].identity.study
    # An earlier release kept the sheet's patient only in the case.
    earlier = min((each.case.patient for each in study if each.case.patient != own), default="")
    in_sheet = any(each.identity.person.in_sheet for each in study)
    if patient := named if in_sheet else earlier or named:
        return Assignment(patient, _if_from_path(patient, study))
    return Assignment(own, (CaseNote.PATIENT_UNSTATED,))


def _if_from_path(patient: str, study: _Study) -> tuple[CaseNote, ...]:
    people = [each.identity.person for each in study]
    is_guess = any(p.in_path == patient for p in people) and not any(p.in_sheet for p in people)
    return (CaseNote.PATIENT_FROM_PATH,) if is_guess else ()


def _under_one_id(
    studies: Sequence[_Study], filed: Sequence[Instance], *, is_most: bool
) -> Iterator[tuple[_Study, Assignment]]:
    """Yield each study with its patient. With `is_most`, over half of the cohort has this ID."""
    traits = [_traits(study) for study in studies]
    is_placeholder = any(each.identity.person.placeholder for study in studies for each in study)
    is_shared = is_placeholder or _is_shared(traits, is_most=is_most)
    has_names = len({each.name for each in traits} - {""}) > 1
    patients = _by_any_trait(traits) if is_shared else _by_strong_evidence(traits)
    owners = {member: patient for patient in patients for member in patient.members}
    for study, own in zip(studies, traits, strict=True):
        owners[own].studies.append(study)

    for patient, pseudonym in _with_pseudonyms(patients, filed, is_shared=is_shared):
        own, count = patient.traits, len(patient.studies)
        if is_shared:
            is_unproven = not (own.named or (has_names and own.name))
        else:
            is_anonymous = not (own.name or own.born)
            is_too_many = is_most and count >= (_MANY if is_anonymous else _TOO_MANY_STUDIES)
            is_unproven = is_too_many or _spread_of_ages(patient.studies) >= _YEARS_APART
        notes = [CaseNote.PATIENT_TOLD_APART] if len(patients) > 1 else []
        if count > 1 and (patient.is_ambiguous or is_unproven):
            notes.append(CaseNote.PATIENT_MERGED)
        for study in patient.studies:
            yield study, Assignment(pseudonym, (*notes, *_if_from_path(pseudonym, study)))


def _spread_of_ages(studies: Iterable[_Study]) -> int:
    decades = {study[0].recorded.get("age", UNKNOWN) for study in studies} - {UNKNOWN}
    ages = [int(decade.rstrip("+").partition("-")[0]) for decade in decades]
    return max(ages, default=0) - min(ages, default=0)


def _with_pseudonyms(
    patients: Sequence[_Patient], filed: Sequence[Instance], *, is_shared: bool
) -> Iterator[tuple[_Patient, str]]:
    """Yield each patient of one ID with the pseudonym that their oldest image in the vault has.

    A new image is filed under the ID, so the first to come keeps that, and the others get their
    own. Under a dummy ID, a patient whom a sheet or a path names goes by that name.
    """
    of_study: dict[str, list[int]] = defaultdict(list)
    for position, each in enumerate(filed):
        of_study[each.identity.study].append(position)
    named = {
        name for e in filed for name in (e.identity.person.in_sheet, e.identity.person.in_path)
    }
    here = {study[0].identity.study for patient in patients for study in patient.studies}
    elsewhere: dict[_Traits, int] = {}
    for position, each in enumerate(() if is_shared else filed):
        if each.identity.study not in here:
            elsewhere.setdefault(_traits([each]), position)

    def history(patient: _Patient) -> list[int]:
        own = (at for study in patient.studies for at in of_study[study[0].identity.study])
        alike = (at for other, at in elsewhere.items() if not _conflicts(patient.traits, other))
        return sorted((*own, *alike))

    taken: set[str] = set()
    for positions, patient in sorted(((history(p), p) for p in patients), key=lambda e: e[0]):
        if is_shared and patient.traits.named:
            yield patient, patient.traits.named
            continue
        first = patient.studies[0][0].identity
        had = [name for at in positions if (name := filed[at].case.patient) not in named]
        # A later image that has only just been filed under the ID is no claim to it.
        choices = [*had[:1], *(each for each in had if each != first.patient)]
        choices += (digest([first.patient, key])[:32] for key in (patient.traits[1:], first.study))
        pseudonym = next(each for each in choices if each not in taken)
        taken.add(pseudonym)
        yield patient, pseudonym


def _is_shared(traits: Sequence[_Traits], *, is_most: bool) -> bool:
    """Return whether an ID that looks real is a dummy.

    That takes two signs, since an anonymiser may give each study a name or a date of its own.
    """
    names, births, sexes, named = (
        len({getattr(each, trait) for each in traits} - {""})
        for trait in ("name", "born", "sex", "named")
    )
    has_many = max(names, births) >= _MANY or named > 1
    return min(names, births) >= _MANY or (has_many and (is_most or sexes > 1))


def _fullest_first(traits: Iterable[_Traits]) -> list[_Traits]:
    return sorted(set(traits), key=lambda each: ([not value for value in each], each))


def _conflicts(one: _Traits, other: _Traits) -> set[str]:
    pairs = zip(_Traits._fields, one, other, strict=True)
    return {trait for trait, ours, theirs in pairs if ours and theirs and ours != theirs}


def _agreements(one: _Traits, other: _Traits) -> set[str]:
    pairs = zip(_Traits._fields, one, other, strict=True)
    return {trait for trait, ours, theirs in pairs if ours and ours == theirs}


def _by_any_trait(traits: Iterable[_Traits]) -> list[_Patient]:
    """Group the studies of an ID that says nothing, so that any difference tells two apart."""
    patients: list[_Patient] = []
    index: dict[tuple[str, ...], list[_Patient]] = defaultdict(list)
    for own in _fullest_first(traits):
        if own.named:
            fitting = index["named", own.named]
        else:
            found = (each for key in _keys_to_seek(own) for each in index[key])
            fitting = [each for each in found if not _differ(own, each.traits)]
        if not fitting:
            patients.append(patient := _Patient(own))
            fitting = [patient]
            for trait in ("named", "name", "born"):
                index[trait, getattr(own, trait)].append(patient)
            if own.name or own.born or not own.named:
                index["both", own.name, own.born].append(patient)
        fitting[0].members.append(own)
        if fitting[1:]:
            fitting[0].is_ambiguous = True
    return patients


def _keys_to_seek(own: _Traits) -> list[tuple[str, ...]]:
    """Return where to look for a patient, without meeting all who share a dummy name or date."""
    if own.name and own.born:
        return [("both", own.name, own.born), ("both", own.name, ""), ("both", "", own.born)]
    if own.name or own.born:
        return [("name", own.name) if own.name else ("born", own.born)]
    return [("both", "", "")]


def _differ(one: _Traits, other: _Traits) -> bool:
    if {"name", "born"} <= _agreements(one, other):
        return False
    return bool(_conflicts(one, other) & {"name", "born", "sex"})


def _by_strong_evidence(traits: Iterable[_Traits]) -> list[_Patient]:
    """Group the studies of a real ID, allowing for a changed name or one mistyped value."""
    patients: list[_Patient] = []
    for own in _fullest_first(traits):
        fitting = [
            patient
            for patient in patients
            if not all(_are_two_people(own, member) for member in patient.members)
        ]
        fitting.sort(key=lambda patient: -len(_agreements(own, patient.traits)))
        if not fitting:
            patients.append(_Patient(own, [own]))
            continue
        fitting[0].members.append(own)
        if fitting[1:]:
            fitting[0].is_ambiguous = True
    for patient in patients:
        has_many_names = len({member.name for member in patient.members} - {""}) >= _MANY
        pairs = combinations(patient.members, 2)
        if has_many_names or any(_may_be_two_people(*pair) for pair in pairs):
            patient.is_ambiguous = True
    return patients


def _have_two_issuers(one: _Traits, other: _Traits) -> bool:
    is_same = "universal_issuer" in _agreements(one, other)
    return not is_same and bool(_conflicts(one, other) & {"issuer", "universal_issuer"})


def _are_two_people(one: _Traits, other: _Traits) -> bool:
    differing = _conflicts(one, other) & {"name", "born", "sex"}
    same = _agreements(one, other)
    if _have_two_issuers(one, other) and not same & {"name", "born", "named"}:
        return True
    return len(differing) >= 2 and "born" not in same


def _may_be_two_people(one: _Traits, other: _Traits) -> bool:
    conflicts, same = _conflicts(one, other), _agreements(one, other)
    if "born" in same and not conflicts & {"named", "sex"}:
        return "name" not in same and _have_two_issuers(one, other)
    return bool(conflicts & {"named", "name", "born", "sex"}) or _have_two_issuers(one, other)
