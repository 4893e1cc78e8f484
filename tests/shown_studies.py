"""Audits of whole studies for the viewers' tests. The model replies in prose, for a review."""

from overread.core.plan import Plan
from overread.core.profile import Profile, VolumeRecipe
from overread.services.cohorts.ingest import ingest
from support import Scripted, run_plan
from whole_studies import WHOLE, radiographs, save, slice_dataset, stored_values

SYSTEM = "You are an expert radiologist."
PROSE = "There is no effusion."
FILMS = Profile(system_prompt=SYSTEM, show=("frontal", "lateral", "prior", "indication"))
WINDOWS = ((0, 255), (0, 510), (0, 1020))
SLICES = Profile(show=("volume",), volume=VolumeRecipe(slices=5, windows=WINDOWS))


def audit_films(folders, vault, patients=2):
    """Each patient has a frontal and a lateral of March, and an unlabelled prior of January."""
    dicom = folders.home.parent / "films"
    for n in range(patients):
        radiographs(dicom, f"A{n}", f"P{n}", "20210115", ("PA",))
        radiographs(dicom, f"B{n}", f"P{n}", "20210320", ReasonForStudy="Fever")
    return _audit(folders, vault, dicom, patients, FILMS)


def audit_volumes(folders, vault, patients=2):
    """Each patient has a CT of 9 slices. The first pixel of slice n, from 0, is 20 n HU."""
    dicom = folders.home.parent / "volumes"
    for patient in range(patients):
        for n in range(9):
            pixels = stored_values(patient, n)
            pixels[0, 0] = 1024 + 20 * n
            dataset = slice_dataset(f"B{patient}", f"P{patient}", "20210320", n, pixels=pixels)
            save(dataset, dicom / f"{patient}-{n}.dcm")
    return _audit(folders, vault, dicom, patients, SLICES)


def _audit(folders, vault, dicom, patients, profile):
    labels = dicom.with_suffix(".csv")
    labels.write_text("AccessionNumber,effusion\n" + "".join(f"B{n},1\n" for n in range(patients)))
    ingest(folders, vault, dicom.name, [dicom], labels=labels, rule=WHOLE)
    model = Scripted(lambda request: f"{PROSE} Study {request.case[:6]}.", "secret-model")
    plan = Plan(probes=("factuality",), profile=profile)
    return run_plan(vault, plan, model.handle, cohort=dicom.name)
