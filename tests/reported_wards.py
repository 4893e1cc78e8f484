"""A ward whose labels a machine read from reports. Each report says what its grades are to be."""

import re
import shutil

import pytest

from exports import Site, film
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.folders import Folders
from overread.vault import keys, store
from support import PASSPHRASE

FINDINGS = ("effusion", "pneumothorax")
GRADES = {"y": "present", "n": "absent", "u": "uncertain"}


def report(number, read, truth):
    """`read` and `truth` have a letter for each finding, as a machine and a clinician take it."""
    said = (
        f"There is a large {finding}." if label == "y" else f"There is no {finding}."
        for finding, label in zip(FINDINGS, read, strict=False)
    )
    return f"FINDINGS: {' '.join(said)} Dictation {number} is coded {truth}."


def grade_of(item):
    """Return what a clinician makes of an item's report."""
    return GRADES[coded(item.reply, item.reference)]


def coded(text, finding):
    return re.search(r"coded (\w+)", text)[1][FINDINGS.index(finding)]


def truth_of(item):
    return {"y": "yes", "n": "no", "u": "no"}[coded(item.case.report, item.finding)]


def build(folders, vault, scratch, studies, *, twin=False):
    """Ingest a study for each (number, read, truth). With `twin`, a second cohort has the truth."""
    site, findings = Site(folders, vault, scratch), FINDINGS[: len(studies[0][1])]
    reports, truths = ["AccessionNumber,report"], [f"AccessionNumber,report,{','.join(findings)}"]
    for n, each in enumerate(studies):
        about = {"PatientID": f"P{n}", "PatientSex": "FM"[n % 2]}
        film(site.export / f"{n}.dcm", AccessionNumber=f"ACC{n:04}", **about)
        reports.append(f"ACC{n:04},{report(*each)}")
        truths.append(",".join([reports[-1], *({"y": "1", "n": "0"}.get(x, "") for x in each[2])]))
    (scratch / "reports.csv").write_text("\n".join(reports))
    site(reports=ReportOptions([scratch / "reports.csv"], findings))
    if twin:
        site("\n".join(truths), cohort="twin")
    return site


def site_with(studies, scratch):
    """Yield the folder of a closed site that has these studies, for a module's tests to copy."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    build(Folders(scratch / "site", scratch), vault, scratch, studies)
    vault.close()
    yield scratch / "site"
    shutil.rmtree(scratch)
