"""Rendering, against the references in each `expected.json`."""

import json

import numpy as np
import pydicom
import pytest
from PIL import Image

from overread.studies.exclusion import Excluded
from overread.studies.header import age_in_years
from overread.studies.scan import load
from support import DATA

CASES = DATA / "dicom-cases"


def entries(folder):
    return json.loads((folder / "expected.json").read_text())["files"]


def check(folder, entry):
    try:
        _, picture = load(folder / entry["file"], show_held=folder != CASES)
    except Excluded as exclusion:
        reason = exclusion.reason
    else:
        assert entry["expect"] in ("image", "either"), entry["file"]
        reference = Image.open(folder / entry["reference"])
        ours = picture.image.convert(reference.mode).resize(reference.size, Image.Resampling.BOX)
        difference = np.abs(np.asarray(ours, float) - np.asarray(reference)).mean()
        assert difference <= entry.get("max_mean_diff", 1.5), entry["file"]
        if shape := entry.get("display_width_over_height"):
            assert picture.image.width / picture.image.height == pytest.approx(shape, rel=0.02)
        return
    assert reason == ("burned_in" if entry["expect"] == "hold" else entry.get("reason")), entry[
        "file"
    ]


@pytest.mark.parametrize(
    "entry", [e for e in entries(CASES) if "duplicate_of" not in e], ids=lambda e: e["file"]
)
def test_pitfalls(entry):
    check(CASES, entry)


def test_public_formats(public_data):
    for entry in entries(public_data / "dicom-formats"):
        check(public_data / "dicom-formats", entry)


@pytest.mark.parametrize(
    "entry", [e for e in entries(CASES) if "age_years" in e], ids=lambda e: e["file"]
)
def test_ages(entry):
    age = age_in_years(pydicom.dcmread(CASES / entry["file"]))
    assert age == pytest.approx(entry["age_years"], abs=0.05)
