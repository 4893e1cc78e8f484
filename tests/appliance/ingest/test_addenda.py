"""An addendum or a correction reaches the label, however a hospital's system sends it."""

import base64
import json

import pytest

from hospital_reports import NORMAL, PNEUMOTHORAX, diagnostic_report, oru
from overread.services.cohorts.reports.taking import ReportOptions

LATER, SEEN = "202503021200", "There is a small pneumothorax."
SLIP = "FINDINGS: No pneumothorax. IMPRESSION: Pneumothorax."


def hl7(*messages):
    return {"r.hl7": "".join(messages)}


def added(body, addendum):
    return hl7(oru("A1", body), oru("A1", ("&ADT", addendum), at=LATER))


def sheet(status, signed, text):
    rows = f"A1,Final,2025-03-01 10:00,{NORMAL}\nA1,{status},{signed},{text}"
    return {"r.csv": f"Accession,Status,Signed At,Report\n{rows}\n"}


def fhir(*forms, **fields):
    report = diagnostic_report("A1", f"{NORMAL}\nIMPRESSION: Normal.", **fields)
    report["presentedForm"] += forms
    return {"r.json": json.dumps(report)}


PAGE = {"contentType": "text/html", "data": base64.b64encode(f"<p>{SEEN}</p>".encode()).decode()}
CASES = {
    "words that the body denies": (added(NORMAL, "Pneumothorax."), "yes"),
    "a sentence that the body has": (added(SLIP, "No pneumothorax."), "no"),
    "in a note": (hl7(oru("A1", NORMAL), f"NTE|1||Read.\rNTE|2||ADDENDUM: {SEEN}\r"), "yes"),
    "a correction of something else": (
        hl7(oru("A1", PNEUMOTHORAX), oru("A1", "Correction: The heart is enlarged.", at=LATER)),
        "yes",
    ),
    "with a heading of its own": (
        hl7(oru("A1", PNEUMOTHORAX), oru("A1", "ADDENDUM:", "FINDINGS: A nodule.", at=LATER)),
        "yes",
    ),
    "with no time": (sheet("Addendum", "", SEEN), "yes"),
    "a status of several words": (sheet("Final - Addended", "2025-03-02 10:00", SEEN), "yes"),
    "a modified report": (sheet("Modified", "2025-03-02 10:00", PNEUMOTHORAX), "yes"),
    "a column": ({"r.csv": f"Accession,Report,Addendum 1 Text\nA1,{NORMAL},{SEEN}\n"}, "yes"),
    "an amended file": ({"A1.txt": NORMAL, "A1_amended.txt": PNEUMOTHORAX}, "yes"),
    "a form of another type": (fhir(PAGE | {"title": "Addendum"}), "yes"),
    "in the conclusion": (fhir(conclusion=f"Normal. Addendum: {SEEN}"), "yes"),
    "a whole report with no time": (sheet("Addended", "", PNEUMOTHORAX), "conflicting"),
    "one word apart": (
        hl7(oru("A1", "Pneumothorax."), oru("A1", "No pneumothorax.")),
        "conflicting",
    ),
    "the old text sent last": (
        hl7(oru("A1", NORMAL, status="C", f22=""), oru("A1", PNEUMOTHORAX, at=LATER, f22="")),
        "conflicting",
    ),
    "the wrong patient": (added(PNEUMOTHORAX, "Dictated on the wrong patient."), "cancelled"),
    "an error": (added(PNEUMOTHORAX, "This report was entered in error."), "cancelled"),
    "a banner": ({"A1.txt": f"PRELIMINARY REPORT - NOT YET REVIEWED\n{NORMAL}"}, "not_final"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_last_word_decides_or_there_is_no_label(site, case):
    files, expected = CASES[case]
    (folder := site.scratch / "reports").mkdir()
    for name, text in files.items():
        (folder / name).write_text(text, newline="")
    site(paths=[], reports=ReportOptions([folder], ["pneumothorax"]))
    [report] = site.vault.study_reports.all("chest")
    reading = report.readings.get("pneumothorax")
    assert (reading.label if reading else report.standing) == expected
