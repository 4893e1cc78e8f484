"""The manual's way from an HL7 file and an Orthanc to a verdict, typed as the page has it."""

import csv
import json

import pytest

import manual_hospital
from exports import film, shades
from hospital_reports import oru
from manual_pages import NO_LABEL_SHEET, ROOT, Page
from manual_reader import Reader
from page_grades import write_grades
from reported_wards import GRADES, coded, report

pytestmark = pytest.mark.slow

MODEL = """
def generate_greedily(turns, image, max_tokens):
    return "yes" if image and image.convert("L").getpixel((0, 0)) > 128 else "no"
"""


def lay_out(folder):
    """Of 200 reports, 36 are read as pneumothorax, 6 wrongly. The model finds 29 of the 30."""
    messages = []
    for n in range(200):
        read, truth, is_seen = "ny"[n < 36], "ny"[n < 30], n < 29
        about = {"AccessionNumber": f"A{n}", "PatientID": f"PA{n}"}
        film(folder / "export" / f"{n}.dcm", 0.4 * shades(n) + 0.6 * is_seen, **about)
        messages.append(oru(f"A{n}", report(n, "n" + read, "n" + truth)))
    (folder / "reports.hl7").write_text("".join(messages))
    (folder / "vendor.py").write_text(MODEL)
    (folder / "examples").symlink_to(ROOT / "examples")


def test_from_hl7_and_orthanc_to_a_corrected_verdict(folders, vault, tmp_path, monkeypatch):
    listed = []

    def notes_the_list(_):
        rows = csv.DictReader((tmp_path / "accessions.csv").read_text().splitlines())
        listed.extend(row["AccessionNumber"] for row in rows)

    def grades_the_labels(reader):
        assert "Verdict: INCONCLUSIVE" in reader.seen
        page = manual_hospital.exported_page(reader, vault)
        reports = (vault.reviews.judged(each).reply for _, each in sorted(page.exchanges.items()))
        answers = [GRADES[coded(text, "pneumothorax")] for text in reports]
        write_grades(tmp_path / "GRADES.json", page, answers=answers, times=[1] * len(answers))

    monkeypatch.setitem(manual_hospital.AFTER, "overread cohort", notes_the_list)
    monkeypatch.setitem(manual_hospital.AFTER, "overread review export", grades_the_labels)
    hurried = NO_LABEL_SHEET.text.replace("overread pull ", "overread pull --rate 60000 ")
    (page := tmp_path / "page.md").write_text(hurried)
    lay_out(tmp_path)
    with Reader(folders, tmp_path) as reader:
        reader.follow(Page(page), lambda _: False)
        results = json.loads(reader.run("overread results --json 2>/dev/null"))

    assert {f"A{n}" for n in range(36)} < set(listed)
    assert len(vault.cohorts.load("year").cases) == len(listed) < 200
    figures = {m["id"]: m for m in results["metrics"] if m["by"] == {"finding": "pneumothorax"}}
    sensitivity, specificity = (figures[f"factuality.{m}"] for m in ("sensitivity", "specificity"))
    assert [sensitivity["uncorrected"], sensitivity["value"]] == pytest.approx([29 / 36, 29 / 30])
    assert (specificity["value"], results["verdict"]) == (1, "pass")
