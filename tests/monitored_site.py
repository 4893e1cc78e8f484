"""A site with a baseline's studies and three later months, and a model that reads them."""

import pytest

from exports import film, shades
from overread.core.plan import Criterion, Plan
from overread.services.audit.preparing import Models
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.vault import keys, store
from support import PASSPHRASE, Scripted, audited

STUDIES, POSITIVES = 48, 24
MONTHS = {"base": "2025-12", "jan": "2026-01", "feb": "2026-02", "mar": "2026-03"}
SENSITIVE = Criterion("factuality.sensitivity", {"finding": "pneumothorax"}, min=0.8)
PLAN = Plan(probes=("factuality", "reliance"), criteria=(SENSITIVE,), samples={"reliance": 2})
PRESENT, ABSENT = "There is a right pneumothorax.", "No pneumothorax."


def write_month(export, name, month, studies=STUDIES):
    """Write a month's films and sheet. Each patient has one, and the even ones a pneumothorax."""
    rows = ["AccessionNumber,pneumothorax,Report"]
    for n in range(studies):
        about = {"PatientID": f"{name}{n}", "AccessionNumber": f"{name}{n}"}
        dated = {"StudyDate": f"{month.replace('-', '')}{1 + n % 28:02}"} if month else {}
        film(export / name / f"{n}.dcm", shades(f"{name}{n}"), **about, **dated)
        rows.append(f"{name}{n},{1 - n % 2},{ABSENT if n % 2 else PRESENT}")
    (export / f"{name}.csv").write_text("\n".join(rows))


def build_site(scratch):
    """Make `site`, with a cohort for each of `MONTHS`, from the files in `export`."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    export, folders = scratch / "export", Folders(scratch / "site", scratch)
    for name, month in MONTHS.items():
        write_month(export, name, month)
        ingest(folders, vault, name, [export / name], labels=export / f"{name}.csv")
    reading(vault, "base", plan=PLAN)
    vault.close()


def reader(vault, cohort, misses=0, name="reader"):
    """A model that is right about a cohort, but for so many of its positives."""
    positives = [i.image.digest for i in vault.cohorts.load(cohort).items if i.gold == "yes"]
    found = set(positives[misses:])
    return Scripted(lambda r: "yes" if r.image and r.image.digest in found else "no", name)


def reading(vault, cohort, misses=0, name="reader", **spec):
    """Audit a cohort with that model, and return the results."""
    return audited(vault, Models(reader(vault, cohort, misses, name).handle), cohort=cohort, **spec)
