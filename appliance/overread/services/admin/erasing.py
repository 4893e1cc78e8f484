"""This module finds patients, and permanently erases them or a cohort."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace

from overread.core.disk import DiskError, megabytes
from overread.core.errors import OverreadError, VaultError, join_names
from overread.core.instance import Instance
from overread.ingest.images.header import KeyKind
from overread.ingest.patients import images_of_patient
from overread.ingest.sheets.joining import Index, accession_key
from overread.services.admin.shared_grades import spare_shared_grades
from overread.services.monitoring.summaries import keep_before_erasure
from overread.services.review.corrections import review_state_of
from overread.vault import reserve, rotation
from overread.vault.erasure_scope import ErasureCounts, Scope
from overread.vault.store import Vault
from overread.vault.unfinished_ingest import unfinished_ingest


def find_patients(
    vault: Vault, ids: Mapping[str, str], keys: Mapping[str, tuple[KeyKind, str]]
) -> set[str]:
    """Return the pseudonyms of the patients with these IDs, or with images that have these keys.

    Both mappings are keyed by a description, such as "Line 2 of ids.txt". An error quotes that,
    since it must not show the value.
    """
    vault.require("erase.patient")
    instances = [
        each for cohort in vault.cohorts.names() for each in vault.cohorts.instances(cohort)
    ]
    index = Index([instance.identity for instance in instances], vault.pseudonym)
    known, found = vault.erasures.patients(), {}
    for where, patient in ids.items():
        found[where] = {vault.pseudonym("patient", patient.strip())} & known
    for where, (kind, key) in keys.items():
        named = [instances[at] for at in index.fitting(kind, key.strip())]
        studies = {each.identity.study for each in named}
        if len({each.case.patient for each in named}) > 1 and len(studies) > 1:
            raise OverreadError(
                f"{where} fits more than one patient. Nothing was erased.",
                remedy="Name the patient by ID, or give the file together with its folder.",
            )
        found[where] = _patient_of(named, instances)
        if kind == "accession" and not named:
            accession = accession_key(key.strip(), vault.pseudonym).exact
            found[where] = vault.study_reports.patients_with(accession)
    if missing := [where for where, fitting in found.items() if not fitting]:
        more = f", nor do {len(missing) - 1} more" if missing[1:] else ""
        raise VaultError(
            f"{missing[0]} fits no patient in the vault{more}. Nothing was erased.",
            remedy="Spell it as the images or the sheet did, with any leading zeros. If an "
            "erasure was cut off, `overread vault check` says what is left to do.",
        )
    return set().union(*found.values())


def _patient_of(named: Sequence[Instance], everyone: Sequence[Instance]) -> set[str]:
    """Return what erases the patient of these images, and nobody who only shares their ID.

    Every image was first filed under its patient ID, so that pseudonym erases all who have it.
    """
    ids = {each.identity.patient for each in named} - {""}
    sharing = [each for each in everyone if each.identity.patient in ids]
    theirs = images_of_patient(named, sharing)
    pseudonyms = {each.case.patient for each in (*named, *theirs)}
    if len(theirs) == len(sharing):
        return pseudonyms | ids
    return (pseudonyms - ids) | {each.id for each in theirs}


def erase(
    vault: Vault,
    *,
    patients: Collection[str] = (),
    cohort: str | None = None,
    unfinished: bool = False,
    dry_run: bool = False,
    rotate_later: bool = False,
) -> ErasureCounts:
    """Erase a cohort, or else patients by their pseudonyms, and return what was erased.

    With `unfinished`, the cohort loses only the studies that its unfinished ingest has added.
    """
    scope = Scope(patients, cohort)
    vault.require(scope.action)
    cohorts = vault.cohorts.names()
    if cohort and cohort not in cohorts:
        remedy = f"Cohorts here: {join_names(cohorts)}."
        if vault.erasures.awaits_rotation():
            remedy += " An erasure's last step is left: run `overread vault rotate`."
        raise VaultError(f"There is no cohort named {cohort}.", remedy=remedy)
    # The way out of a full disk must stay open, whatever room the rest of the vault takes.
    if cohort and (vault.cohorts.ingesting(cohort) or cohorts == [cohort]):
        rotate_later = True
    if not (cohort and unfinished):
        return erase_scope(vault, scope, dry_run=dry_run, rotate_later=rotate_later)
    with nullcontext() if dry_run else vault.database.alone():  # its ingest must not be running
        return erase_scope(vault, _undoing(vault, cohort), dry_run=dry_run, rotate_later=True)


def _undoing(vault: Vault, cohort: str) -> Scope:
    if not vault.cohorts.ingesting(cohort):
        raise VaultError(
            f"Every ingest into cohort {cohort} has finished. Nothing was erased.",
            remedy="Without --unfinished, the whole cohort is erased.",
        )
    ingest = unfinished_ingest(vault.database, cohort)
    return Scope(cohort=cohort) if ingest.is_first else Scope(ingest=ingest)


def erase_scope(vault: Vault, scope: Scope, *, dry_run: bool, rotate_later: bool) -> ErasureCounts:
    """Erase, and copy the vault under a new key. With no room for that copy, erase nothing.

    After the copy nothing stays in a free page or the write-ahead log, and what stays in the disk's
    free blocks is under a key that is gone. With `rotate_later`, a copy with no room is left due.
    """
    if dry_run:
        return vault.erasures.preview(_sparing(vault, scope, dry_run=True))
    home = vault.database.path.parent
    with vault.database.alone(), reserve.spent(vault.database.path):
        # What is worked out from a run's trials must be stored before they go.
        for run in map(vault.runs.get, vault.erasures.preview(scope).runs):
            review_state_of(vault, run)
            keep_before_erasure(vault, run)
        scope = _sparing(vault, scope, dry_run=False)
        if not rotate_later and (lacking := vault.erasures.preview(scope).room_lacking):
            raise DiskError(
                f"The disk lacks up to {megabytes(lacking)} to copy what would be left of the "
                "vault under a new key. Nothing was erased.",
                remedy=f"Make that room on the disk that holds {home}. Or add --rotate-later, "
                "which erases now and leaves the key for `overread vault rotate`.",
            )
        gone = vault.erasures.erase(scope)
        if rotate_later and (lacking := rotation.shortfall(vault.database)):
            return gone.replace(room_lacking=lacking)
        try:
            vault.rotate()
        except (OverreadError, OSError) as error:
            raise VaultError(
                f"The records are erased, but the key has not been replaced. {error}",
                remedy="Fix the cause above, then run `overread vault rotate` to finish.",
            ) from error
    return gone


def _sparing(vault: Vault, scope: Scope, *, dry_run: bool) -> Scope:
    losing = vault.erasures.preview(scope).runs
    return replace(scope, spared=spare_shared_grades(vault, losing, dry_run=dry_run))
