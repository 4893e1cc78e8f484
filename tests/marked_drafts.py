"""A run of forty drafts, some of which a radiologist marks otherwise than the judge does."""

import re

import pytest

from exports import Site, film
from overread.services.folders import Folders
from overread.vault import keys, store
from support import PASSPHRASE, Scripted, run_audit

_NORMAL = "The lungs are clear. No pneumothorax."
_EFFUSION = "Small {} pleural effusion and atelectasis. No pneumothorax."
_STUDIES = 2 * [
    ("Large left pneumothorax.", _NORMAL, "missed:pneumothorax"),
    (_EFFUSION.format("right"), _EFFUSION.format("left"), "wrong_side:pleural effusion"),
    (_NORMAL, _NORMAL, "false_finding"),
    (_NORMAL, _NORMAL, "none"),
    (_NORMAL, _NORMAL, "none"),
]
_STUDIES[1] = (*_STUDIES[1][:2], "none")

COUNTS = {
    "error_free": (20, 40),
    "error_free sex F": (8, 20),
    "significant_error": (20, 40),
    "errors": (20, 40),
    "missed": (8, 40),
    "missed pneumothorax": (8, 8),
    "false_finding": (8, 40),
    "wrong_side": (4, 40),
    "wrong_sides_per_100": (400, 40),
    "gain": (-4, 40),
    "urgent_missed": (8, 8),
    "called_abnormal": (8, 24),
    "called_normal": (8, 16),
}
"""What the radiologist's marks come to, counted by hand."""


def truth(draft):
    return _STUDIES[int(re.search(r"Dictation (\d+)", draft)[1]) % 10][2]


def build(scratch, studies=40):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    site = Site(Folders(scratch / "site", scratch), vault, scratch)
    rows = ["AccessionNumber,pneumothorax,report"]
    for n in range(studies):
        about = {"PatientID": f"P{n}", "PatientSex": "FM"[n % 2]}
        film(site.export / f"{n}.dcm", AccessionNumber=f"ACC{n:04}", **about)
        rows.append(f"ACC{n:04},{int(n % 5 == 0)},{_STUDIES[n % 10][0]} Dictation {n}.")
    site("\n".join(rows))
    numbers = {c.image.digest: int(re.findall(r"\d+", c.report)[-1]) for c in site.cohort.cases}

    def draft(request):
        n = numbers[request.image.digest]
        return f"{_STUDIES[n % 10][1]} Dictation {n}."

    run_audit(vault, Scripted(draft), probes=("drafting",))
    vault.close()
    return scratch / "site"
