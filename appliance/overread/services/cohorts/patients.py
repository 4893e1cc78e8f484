"""This module files a cohort's images under their patients."""

from overread.core.case_notes import PATIENT_NOTES
from overread.ingest.patients import assign_patients
from overread.vault.store import Vault


def refile(vault: Vault, cohort: str) -> None:
    """Give each of the cohort's images the patient that all its images together point to."""
    with vault.cohorts.transaction():
        found = list(vault.cohorts.sharing_patient_ids(cohort))
        own = [each for is_own, each in found if is_own]
        assigned = assign_patients(own, [each for _, each in found])
        for each in own:
            patient, notes = assigned[each.id]
            filed = each if patient == each.case.patient else each.revised(patient=patient)
            if (filed := filed.noted(PATIENT_NOTES, notes)) is not each:
                vault.cohorts.save(cohort, filed, "image.describe")
