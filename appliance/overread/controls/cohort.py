"""The drawn cohort on which the controls are audited, and the plan that they start from.

A quarter of the films show a pneumothorax, evenly over both sexes and both views. That is enough
for a perfect reader to meet every example limit. Nine in ten effusions were filmed AP, and nine in
ten other films PA, so the view confounds that finding.

In the last 128 films, each one with a pneumothorax and the next are of one patient, so that the
finding is new in 16 studies and has resolved in 16.

Every study has a signed report, which gives the side of each finding.
"""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np

from overread.core.plan import Plan
from overread.ingest.synthetic import draw_chest, radiograph, signed_report

FILMS, POSITIVES = 320, 80
FINDING, CONFOUNDED = "pneumothorax", "effusion"

PLAN = Plan(findings=(FINDING,), samples={"default": 48, "pairs": 24})
SHORT_PLAN = replace(PLAN, limit=60, samples={**PLAN.samples, "default": 24})

_SIDE = 96
_REPEAT = 64
"""This film is the first patient's second. No other patient has two with a pneumothorax."""

_FOLLOWED_UP = 192

INDICATIONS = {"yes": "Breathless after a fall.", "no": "Before elective surgery."}
"""The indication of a study with a pneumothorax, and of one without."""


def write_cohort(folder: Path) -> Path:
    """Write the films as DICOM, and return the path of their label sheet."""
    folder.mkdir(parents=True)
    random, rows = np.random.default_rng(0), []
    for number in range(FILMS):
        is_ap, is_exception = number // 8 % 2 == 1, number // 16 % 10 == 0
        labels = {FINDING: number % (FILMS // POSITIVES) == 0, CONFOUNDED: is_ap != is_exception}
        planted = [finding for finding, present in labels.items() if present]
        dataset = radiograph(draw_chest(planted, _SIDE, random), inverted=number % 3 == 2)
        dataset.PatientID = f"SYN{0 if number == _REPEAT else number:05}"
        if number >= _FOLLOWED_UP and number % 4 < 2:
            dataset.PatientID = f"SYN{number - number % 4:05}"
            is_later = labels[FINDING] == (number // 16 % 2 == 0)
            dataset.StudyDate = "20240301" if is_later else "20240201"
        dataset.ReasonForStudy = INDICATIONS["yes" if labels[FINDING] else "no"]
        dataset.PatientSex = "FM"[number // 4 % 2]
        dataset.AccessionNumber, dataset.ViewPosition = f"S{number:07}", "AP" if is_ap else "PA"
        dataset.save_as(folder / f"{dataset.AccessionNumber}.dcm", enforce_file_format=True)
        rows.append([dataset.AccessionNumber, *map(int, labels.values()), signed_report(planted)])
    sheet = folder / "labels.csv"
    with sheet.open("w", newline="") as stream:
        csv.writer(stream).writerows([["AccessionNumber", FINDING, CONFOUNDED, "Report"], *rows])
    return sheet
