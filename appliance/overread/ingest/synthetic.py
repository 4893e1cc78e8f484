"""This module draws chest radiographs with planted findings, and writes them as real DICOM."""

import csv
from collections.abc import Collection
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset

FINDINGS = ("cardiomegaly", "effusion", "pneumothorax")

SIDES = {"effusion": "left", "pneumothorax": "right"}
"""The side on which each finding is drawn."""

_STATED = {
    "cardiomegaly": "The heart is enlarged.",
    "effusion": f"There is a {SIDES['effusion']} pleural effusion.",
    "pneumothorax": f"There is a {SIDES['pneumothorax']} pneumothorax.",
}


def signed_report(planted: Collection[str]) -> str:
    """Return the report that a radiologist might sign for a drawing."""
    stated = (sentence for finding, sentence in _STATED.items() if finding in planted)
    return " ".join(stated) or "The lungs are clear."


def stated_in(report: str) -> list[str]:
    """Return the findings that `signed_report` was given. It needs no judge."""
    return [finding for finding, sentence in _STATED.items() if sentence in report]


def planted_in(number: int) -> list[str]:
    """Return the findings that `write_cohort` draws in the study of this number."""
    return [finding for bit, finding in enumerate(FINDINGS) if number >> bit & 1]


def write_cohort(
    folder: Path,
    studies: int,
    *,
    side: int = 512,
    seed: int = 0,
    reports: bool = False,
    balanced: bool = False,
    marked: Collection[int] = (),
) -> Path:
    """Write `folder/dicom`, and return the path of its label sheet.

    Every fourth study is a patient's second, and every third is stored inverted, as MONOCHROME1.
    With `reports`, the sheet holds each study's signed report too. The studies whose numbers are
    `marked` have a lead marker in a corner, and are otherwise the same as without it. If
    `balanced`, each patient has one study, and pneumothorax is even over the sexes and the views.
    """
    random = np.random.default_rng(seed)
    rows = []
    for number in range(studies):
        planted = planted_in(number)
        patient = number if balanced else number - (number + 1) // 4
        density = draw_chest(planted, side, random)
        if number in marked:  # a white square above the left shoulder
            np.fliplr(density)[side // 64 : side // 10, side // 64 : side // 10] = 1
        dataset = radiograph(density, inverted=number % 3 == 2)
        dataset.PatientID, dataset.PatientName = f"SYN{patient:05}", f"Synthetic^{patient}"
        dataset.PatientAge, dataset.PatientSex = f"{23 + patient * 17 % 60:03}Y", "FM"[patient % 2]
        dataset.AccessionNumber, dataset.ViewPosition = (
            f"S{number:07}",
            ("PA", "AP")[number // 2 % 2 if balanced else number % 3 % 2],
        )
        path = folder / "dicom" / dataset.PatientID / f"{dataset.AccessionNumber}.dcm"
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
        labels = [int(finding in planted) for finding in FINDINGS]
        rows.append([dataset.AccessionNumber, *labels, *[signed_report(planted)] * reports])
    sheet = folder / "labels.csv"
    with sheet.open("w", newline="") as stream:
        csv.writer(stream).writerows([["AccessionNumber", *FINDINGS, *["Report"] * reports], *rows])
    return sheet


def radiograph(density: NDArray[np.float64], *, inverted: bool = False) -> Dataset:
    """Return a 12-bit CR image of densities from 0 (air) to 1."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    dataset.SOPClassUID = uid.ComputedRadiographyImageStorage
    dataset.StudyInstanceUID = uid.generate_uid(None)
    dataset.SeriesInstanceUID = uid.generate_uid(None)
    dataset.Modality, dataset.BodyPartExamined, dataset.BurnedInAnnotation = "CR", "CHEST", "NO"
    dataset.WindowCenter, dataset.WindowWidth = 2048, 4096
    stored = np.rint((1 - density if inverted else density) * 4095).astype(np.uint16)
    dataset.set_pixel_data(stored, "MONOCHROME1" if inverted else "MONOCHROME2", bits_stored=12)
    return dataset


def draw_chest(
    planted: Collection[str], side: int, random: np.random.Generator
) -> NDArray[np.float64]:
    """Draw a frontal view, with the patient's right on the picture's left."""
    y, x = np.mgrid[-1 : 1 : side * 1j, -1 : 1 : side * 1j]
    x, y = x * random.uniform(0.95, 1.08), y * random.uniform(0.95, 1.05) + random.normal(0, 0.02)

    def step(inside: NDArray[np.float64], softness: float = 0.015) -> NDArray[np.float64]:
        return 0.5 + 0.5 * np.tanh(inside / softness)

    def oval(cx: float, cy: float, rx: float, ry: float) -> NDArray[np.float64]:
        return step(1 - np.hypot((x - cx) / rx, (y - cy) / ry), 0.04)

    shoulders = step(y + 0.92 - 0.3 * abs(x), 0.04) * step(0.88 - abs(x) - 0.25 * y * (y < 0), 0.05)
    body = np.maximum(shoulders, step(0.22 - abs(x), 0.04))
    lungs = oval(-0.37, 0.15, 0.36, 0.88) + oval(0.37, 0.15, 0.36, 0.88)
    lungs *= step(abs(x) - 0.11, 0.03) * step(0.48 + 1.3 * (abs(x) - 0.33) ** 2 + 0.04 * x - y)
    lungs *= 1 - oval(0.12, 0.3, 0.5 if "cardiomegaly" in planted else 0.29, 0.33)
    if "effusion" in planted:  # a meniscus that climbs the left chest wall
        lungs *= 1 - step(x) * step(y - 0.3 + 2.2 * np.maximum(x - 0.35, 0) ** 2, 0.04)

    angle = np.arctan2(y + 0.05, abs(x) - 0.1)
    vessels = np.cos(19 * angle + 7 * abs(x) + random.uniform(0, 6)) ** 8 * np.exp(-2.5 * abs(x))
    markings = 0.12 + 0.14 * vessels + 0.12 * np.exp(-(((abs(x) - 0.17) / 0.1) ** 2) - 12 * y**2)
    if "pneumothorax" in planted:  # the right lung has fallen away from the chest wall
        markings *= 1 - step(-x) * (1 - oval(-0.2, 0.15, 0.3, 0.55))
    ribs = step(np.cos(34 * (y - 0.55 * (abs(x) - 0.25) ** 2)) - 0.35, 0.3) * step(0.62 - y, 0.1)
    ribs *= oval(0, 0.15, 0.8, 0.98) * step(abs(x) - 0.08)
    spine = step(0.07 - abs(x), 0.02) * (0.85 + 0.15 * np.cos(55 * y))
    density = body * (0.58 + 0.1 * y) * (1 - lungs) + lungs * markings + 0.09 * ribs + 0.13 * spine
    return np.asarray(np.clip(0.04 + density + random.normal(0, 0.008, density.shape), 0, 1))
