"""The front page in order, from an HL7 file and an Orthanc to a signed pass and a month's alarm."""

import csv
import json

import pytest

import manual_hospital
from exports import film, shades
from hospital_reports import oru
from manual_pages import BY_PACS, FRONT, ROOT, Page
from manual_reader import Reader
from overread.vault import store
from page_grades import write_grades
from reported_wards import GRADES, coded, report
from support import PASSPHRASE

pytestmark = pytest.mark.slow

MODEL = """
def generate_greedily(turns, image, max_tokens):
    return "yes" if image and image.convert("L").getpixel((0, 0)) > 128 else "no"
"""

CHANGES = {
    "--model small": "--model http://127.0.0.1:8000/v1 --served-model vendor",
    "overread pull ": "overread pull --rate 60000 ",
    "--cohort chest --plan": "--probes factuality,fairness,swap --cohort chest --plan",
}
"""The model is on a server, as step 5 allows. The pull is hurried, and few probes run."""


def lay_out(folder):
    """Of 200 reports, 36 are read as pneumothorax, 6 wrongly. The model finds 29 of the 30.

    In June it finds 2 of the 20 among 40.
    """
    year = [(n, n < 36, n < 30, n < 29) for n in range(200)]
    june = [(n, n < 220, n < 220, n < 202) for n in range(200, 240)]
    for name, date, studies in (("reports", "20250301", year), ("june", "20260610", june)):
        messages = []
        for n, read, truth, is_seen in studies:
            about = {"AccessionNumber": f"A{n}", "PatientID": f"PA{n}", "StudyDate": date}
            film(folder / "export" / f"{n}.dcm", 0.4 * shades(n) + 0.6 * is_seen, **about)
            text = report(n, "n" + "ny"[read], "n" + "ny"[truth])
            messages.append(oru(f"A{n}", text, at=f"{date}1200", f7=f"{date}0800"))
        (folder / f"{name}.hl7").write_text("".join(messages))
    (folder / "vendor.py").write_text(MODEL)
    (folder / "examples").symlink_to(ROOT / "examples")


def is_not_needed(command):
    return "overread-*" in command or "overread convert" in command


def test_from_hl7_and_orthanc_to_a_signed_pass_and_an_alarm(folders, tmp_path, monkeypatch):
    def grades_the_labels(name):
        def grade(reader):
            assert "INCONCLUSIVE" in reader.run("overread results")
            vault = store.unlock(folders.home, "ada", PASSPHRASE)
            page = manual_hospital.exported_page(reader, vault, name)
            texts = (vault.reviews.judged(each).reply for _, each in sorted(page.exchanges.items()))
            answers = [GRADES[coded(text, "pneumothorax")] for text in texts]
            vault.close()
            write_grades(tmp_path / "GRADES.json", page, answers=answers, times=[1] * len(answers))

        return grade

    monkeypatch.delitem(manual_hospital.AFTER, "overread review export")
    for name in ("review.html", "june.html"):
        monkeypatch.setitem(manual_hospital.AFTER, name, grades_the_labels(name))
    text = FRONT.text
    for old, new in CHANGES.items():
        assert old in text
        text = text.replace(old, new)
    (page := tmp_path / "page.md").write_text(text)
    lay_out(tmp_path)
    with Reader(folders, tmp_path) as reader:
        reader.follow(Page(page), is_not_needed, BY_PACS)
        results = json.loads(reader.run("overread results r-0001 --json 2>/dev/null"))
        monitored = json.loads(reader.run("overread monitor r-0001 --json 2>/dev/null"))

    rows = csv.DictReader((tmp_path / "accessions.csv").read_text().splitlines())
    listed = [row["AccessionNumber"] for row in rows]
    assert {f"A{n}" for n in range(36)} < set(listed)
    assert results["cohort"]["images"] == len(listed) < 200
    figures = {m["id"]: m for m in results["metrics"] if m["by"] == {"finding": "pneumothorax"}}
    sensitivity, specificity = (figures[f"factuality.{m}"] for m in ("sensitivity", "specificity"))
    assert [sensitivity["uncorrected"], sensitivity["value"]] == pytest.approx([29 / 36, 29 / 30])
    assert (specificity["value"], results["verdict"]) == (1, "pass")
    assert "The report is exactly what was signed." in reader.seen
    assert monitored["status"] == "alarm"
    assert (tmp_path / "june-report" / "report.pdf").exists()
