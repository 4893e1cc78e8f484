"""Rendering, against the references in each `expected.json`."""

import io
import json
import subprocess

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate

from exports import dcmtk, encoded
from overread.ingest.exclusion import Excluded
from overread.ingest.images.header import age_in_years
from overread.ingest.scan import load, read_dicom
from overread.ingest.synthetic import radiograph
from support import DATA

pytestmark = pytest.mark.filterwarnings("ignore:::pydicom.*")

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


@pytest.mark.slow
def test_public_formats(public_data):
    for entry in entries(public_data / "dicom-formats"):
        check(public_data / "dicom-formats", entry)


@pytest.mark.parametrize(
    "command",
    ["dcmconv +tb", "dcmconv +td", "dcmconv -F +ti", "dcmcrle", "dcmcjpeg +fs 1", "dcmcjpls"],
)
def test_every_lossless_form_renders_alike(command, tmp_path):
    tool, *flags = command.split()
    for name in ("mono1_offcentre_window", "voi_lut_after_rescale", "per_frame_window"):
        original = CASES / "files" / name / "image.dcm"
        subprocess.run([dcmtk(tool), *flags, original, tmp_path / name], check=True)
        assert load(tmp_path / name)[1].view() == load(original)[1].view()


@pytest.mark.parametrize(
    "entry", [e for e in entries(CASES) if "age_years" in e], ids=lambda e: e["file"]
)
def test_ages(entry):
    age = age_in_years(pydicom.dcmread(CASES / entry["file"]))
    assert age == pytest.approx(entry["age_years"], abs=0.05)


@given(
    bits=st.integers(2, 16),
    signed=st.booleans(),
    inverted=st.booleans(),
    slope=st.sampled_from([1, 0.25, 3, -2]),
    window=st.none() | st.tuples(st.floats(0.2, 0.8), st.floats(0.3, 2)),
    syntax=st.sampled_from([uid.ImplicitVRLittleEndian, uid.RLELossless, uid.JPEG2000Lossless]),
    seed=st.integers(0, 99),
)
def test_any_grey_image_renders_as_the_standard_says(
    bits, signed, inverted, slope, window, syntax, seed
):
    random = np.random.default_rng(seed)
    least = -(1 << bits - 1) if signed else 0
    stored = random.integers(least, least + (1 << bits), (8, 9))
    stored[0, :2] = least, least + (1 << bits) - 1
    junk = random.integers(0, 1 << 16, stored.shape) >> bits << bits
    words = (stored & (1 << bits) - 1 | junk).astype("<u2")

    dataset = radiograph(np.zeros(stored.shape), inverted=inverted)
    dataset.RescaleSlope, dataset.RescaleIntercept = slope, -1024
    del dataset.WindowCenter, dataset.WindowWidth
    values = stored * slope - 1024.0
    expected = (values - values.min()) / np.ptp(values)
    if window:
        centre = round(values.min() + window[0] * np.ptp(values), 2)
        width = round(2 + window[1] * np.ptp(values), 2)
        dataset.WindowCenter, dataset.WindowWidth = centre, width
        expected = np.clip((values - (centre - 0.5)) / (width - 1) + 0.5, 0, 1)
    dataset.PixelData, dataset.BitsStored = words.tobytes(), 16
    if syntax == uid.RLELossless:
        dataset.compress(syntax, encoding_plugin="pydicom")
    elif syntax == uid.JPEG2000Lossless:
        dataset.PixelData = encapsulate([imagecodecs.jpeg2k_encode(words, reversible=True)])
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = bits, bits - 1, int(signed)

    _, picture = read_dicom(io.BytesIO(encoded(dataset)), lambda frames: 0)
    expected = 255 * (1 - expected if inverted else expected)
    assert np.abs(np.asarray(picture.image) - expected).max() <= 0.501


@given(st.sampled_from([e for e in entries(CASES) if e["expect"] == "image"]), st.data())
def test_a_file_that_is_cut_anywhere_is_never_a_picture(entry, data):
    content = (CASES / entry["file"]).read_bytes()
    cut = data.draw(st.integers(0, len(content) - 12))
    with pytest.raises(Excluded):
        read_dicom(io.BytesIO(content[:cut]), lambda frames: 0)


@given(st.sampled_from([e for e in entries(CASES) if e["expect"] == "image"]), st.data())
def test_a_damaged_header_gives_8_bits_or_a_reason(entry, data):
    content = bytearray((CASES / entry["file"]).read_bytes())
    for at in data.draw(st.lists(st.integers(128, 1200), min_size=1, max_size=4)):
        content[at] = data.draw(st.integers(0, 255))
    try:
        _, picture = read_dicom(io.BytesIO(content), lambda frames: 0)
    except Excluded:
        return
    assert picture.image.mode in ("L", "RGB")
