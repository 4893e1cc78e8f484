"""A ward with signed reports, and models whose drafts of them have known errors."""

from exports import Site, film
from overread.core.plan import Plan
from support import Scripted, run_plan

NORMAL = "The lungs are clear. No pneumothorax."
EFFUSION = "The heart is normal.\r\nSmall right pleural effusion."
PNEUMOTHORAX = "Large left pneumothorax. Thistlewick was told."
CARELESS = {
    NORMAL: NORMAL,
    EFFUSION: "The heart is normal. Small left pleural effusion. Right rib fracture. "
    "A pacemaker is present. [bold]#panic()\x1b[2J",
    PNEUMOTHORAX: NORMAL,
}


def build(folders, vault, scratch, reports=(NORMAL, EFFUSION, PNEUMOTHORAX, NORMAL), labels=True):
    site, rows = Site(folders, vault, scratch), ["AccessionNumber,report" + ",effusion" * labels]
    for n, report in enumerate(reports):
        about = {"PatientID": f"P{n}", "PatientSex": "FM"[n % 2]}
        film(site.export / f"{n}.dcm", AccessionNumber=f"ACC{n:04}", **about)
        rows.append(f'ACC{n:04},"{report}"' + f",{int(report == EFFUSION)}" * labels)
    site("\n".join(rows), cohort="ward")


def draft(vault, drafts=CARELESS, name="careless", probes=("drafting",), **plan):
    """Audit a model that drafts what `drafts` has for a study's report, or else copies that."""
    known = {" ".join(report.split()): text for report, text in drafts.items()}
    by_image = {
        case.image.digest: known.get(" ".join(case.report.split()), case.report)
        for case in vault.cohorts.load("ward").cases
    }
    model = Scripted(lambda request: by_image[request.image.digest], name)
    return run_plan(vault, Plan(probes=probes, **plan), model.handle, cohort="ward")
