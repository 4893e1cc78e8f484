"""Audits of whole studies for the viewers' tests, with images that tell which they are."""

from dataclasses import replace

import numpy as np

from overread.core.hashing import canonical
from overread.core.plan import Plan
from overread.core.profile import Profile, VolumeRecipe
from overread.core.study import Film, Prior, Volume
from support import Scripted, run_plan

SYSTEM = "You are an expert radiologist."
PROSE = "The lungs are clear."
FILMS = Profile(system_prompt=SYSTEM, show=("frontal", "lateral", "prior", "indication"))
WINDOWS = ((0, 255), (0, 510), (0, 1020))
SLICES = Profile(show=("volume",), volume=VolumeRecipe(slices=5, windows=WINDOWS))


def rewrite(vault, case, **changes):
    with vault.database.transaction() as db:
        record = canonical(replace(case, **changes))
        db.execute("UPDATE cases SET record = ? WHERE id = ?", [record, case.id])


def audit_films(vault, cohort, probes=("overcaution",), limit=2):
    """Give each case the next one's image as its lateral, and the one after as its prior."""
    digests = [case.image.digest for case in cohort.cases] * 2
    for n, case in enumerate(cohort.cases):
        parts = {
            "films": (Film(digests[n + 1], "LL"),),
            "prior": Prior(Film(digests[n + 2], "PA"), "2021-01-15"),
        }
        rewrite(vault, case, **parts, date="2021-03-20", indication="Fever")
    return _audit(vault, Plan(probes=probes, limit=limit, profile=FILMS))


def audit_volumes(vault, cohort, probes=("overcaution",), limit=2):
    """Give each case 9 slices. Slice n, from 0, is 20 n HU throughout."""
    for case in cohort.cases:
        volume = Volume(case.id * 2, 9, (0, 200), is_hounsfield=True, plane="axial")
        slices = (np.full((32, 32), 20 * n, np.int16) for n in range(9))
        vault.cohorts.volumes.add(volume.digest, b"", slices)
        rewrite(vault, case, volume=volume, modality="CT", partial=True)
    return _audit(vault, Plan(probes=probes, limit=limit, profile=SLICES))


def _audit(vault, plan):
    model = Scripted(lambda request: f"{PROSE} Study {(request.case or '')[:6]}.", "secret-model")
    return run_plan(vault, plan, model.handle)
