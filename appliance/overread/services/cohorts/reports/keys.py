"""This module turns what names a study or its patient, in a report or a header, into pseudonyms."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from overread.core.instance import Identity
from overread.core.study_report import PatientKeys, StoredVersion, StudyPatient
from overread.ingest.images.header import Header
from overread.ingest.images.people import plain_name
from overread.ingest.redaction import without_secrets
from overread.ingest.reports.version import ReportVersion
from overread.ingest.sheets.joining import accession_key
from overread.services.settings import site_settings
from overread.vault.store import Vault


def keeps_accessions(vault: Vault) -> bool:
    return site_settings(vault.database.path.parent).keep_accession_numbers


def pseudonymous(vault: Vault, version: ReportVersion, batch: int) -> StoredVersion:
    patient, pseudonym = version.patient, vault.pseudonym
    name = plain_name(next(iter(patient.names), ""))
    return StoredVersion(
        version.status,
        {field: accession_key(number, pseudonym) for field, number in version.accessions.items()},
        version.study_uid and pseudonym("study", version.study_uid),
        _patient_keys(vault, patient.ids, name, patient.born.replace("-", "")),
        version.sender and pseudonym("sender", version.sender)[:8],
        issued=version.issued,
        sent=version.sent,
        date=version.date,
        modality=version.modality,
        procedure=version.procedure,
        indication=version.indication,
        text=version.text,
        addenda=version.addenda,
        batch=batch,
    )


def note_study(vault: Vault, header: Header, identity: Identity) -> None:
    """Keep what ties an image's study to its report: its accession number, and its patient."""
    if not header.dicom:
        return
    number = header.keys.get("accession")
    if number and not vault.accessions.of_image(identity) and keeps_accessions(vault):
        vault.accessions.keep([(accession_key(number, vault.pseudonym).exact, number)])
    if vault.study_reports.patient_of(identity.study) is None:
        person, known = header.person, header.identifiers
        # The first name is the patient's own. The others include the referrer's.
        secrets = replace(known, names=known.names[: bool(person.name)]).secrets()
        ids = [] if person.placeholder else [header.patient]
        keys = _patient_keys(vault, ids, person.name, person.born)
        hashes = frozenset(map(_hasher(vault, identity.study), secrets))
        vault.study_reports.note_patient(identity.study, StudyPatient(keys, hashes))


def without_patient_of(vault: Vault, study: str, version: StoredVersion) -> StoredVersion:
    """Return a version without the identifiers in a study's header, which it may not have known."""
    if not (is_secret := _secrets_of(vault, study)):
        return version
    return replace(
        version,
        text=without_secrets(version.text, is_secret),
        addenda=tuple(without_secrets(each, is_secret) for each in version.addenda),
        indication=without_secrets(version.indication, is_secret, in_any_case=True),
    )


def redactor_of(vault: Vault, study: str) -> Callable[[str], str]:
    """Return a function that cuts the identifiers in a study's header out of any text."""
    is_secret = _secrets_of(vault, study)
    return partial(without_secrets, is_secret=is_secret) if is_secret else str


def _secrets_of(vault: Vault, study: str) -> Callable[[str], bool] | None:
    if not (patient := vault.study_reports.patient_of(study)):
        return None
    hashed = _hasher(vault, study)
    return lambda phrase: hashed(phrase) in patient.secrets


def _patient_keys(vault: Vault, ids: Iterable[str], name: str, born: str) -> PatientKeys:
    forms = dict.fromkeys(form for each in ids for form in (each, each.upper().lstrip("0")))
    return PatientKeys(
        tuple(vault.pseudonym("patient", form) for form in forms if form),
        name and born and vault.pseudonym("person", f"{name} {born}"),
    )


def _hasher(vault: Vault, study: str) -> Callable[[str], str]:
    """Return a keyed hash of its own for each study, so that two do not show a shared name."""
    key = vault.pseudonym("identifiers", study).encode()
    return lambda phrase: hashlib.blake2s(phrase.encode(), digest_size=5, key=key).hexdigest()
