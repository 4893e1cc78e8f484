"""Archives, discs and pictures; one case for each study; and the limits."""

import os
import resource
import shutil
import signal
import struct
import subprocess
import sys
import time
import zipfile

import imagecodecs
import numpy as np
import pydicom
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.fileset import FileSet

from exports import encoded, film, picture, reasons, shades
from overread.core.cohort_counts import LabelCounts
from overread.core.errors import OverreadError
from overread.ingest.picking import Filters, RuleChoice, views_named
from overread.ingest.scan import load
from overread.ingest.synthetic import radiograph, write_cohort

STUDY = {"StudyInstanceUID": "1.2.3", "PatientID": "P", "AccessionNumber": "A"}


def shown(site, *paths, frame=0):
    """Whether the cohort's cases are exactly these files."""
    return {case.image for case in site.cohort.cases} == {load(p, frame)[1].view() for p in paths}


def slices(folder, depths, series="1.2.3.1", **attributes):
    place = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "SeriesInstanceUID": series}
    return [
        film(
            folder / f"{series}-{n}",
            Modality="CT",
            InstanceNumber=n,
            ImagePositionPatient=[0, 0, depth],
            **STUDY,
            **place,
            **attributes,
        )
        for n, depth in enumerate(depths)
    ]


def test_an_archive_gives_the_folders_cohort_and_writes_nothing(site, studies, tmp_path):
    with zipfile.ZipFile(archive := tmp_path / "pacs.zip", "w", zipfile.ZIP_DEFLATED) as packed:
        for number, path in enumerate(sorted(studies.rglob("*.dcm"))):
            packed.writestr(
                ("../", f"{tmp_path}/", "a/")[number % 3] + path.name, path.read_bytes()
            )
        packed.writestr("notes.txt", "hello")
        packed.writestr("more.zip", b"PK\3\4")
    summary = site(studies / "labels.csv", paths=[archive])
    assert reasons(summary) == {
        "pacs.zip/notes.txt": "not_dicom",
        "pacs.zip/more.zip": "closed_archive",
    }
    assert summary.findings["effusion"] == LabelCounts(positive=8, negative=8, unlabelled=0)
    assert not [*tmp_path.rglob("*.dcm"), *tmp_path.parent.glob("*.dcm")]
    assert site(paths=[studies / "dicom"]).added == 0

    (cut := tmp_path / "cut.zip").write_bytes(archive.read_bytes()[:-200])
    assert reasons(site(paths=[cut])) == {"cut.zip": "truncated"}


def test_a_dicomdir_stands_for_its_disc(site, tmp_path):
    disc = FileSet()
    filed = {"StudyDate": "20200101", "StudyTime": "0900", "StudyID": "1", "SeriesNumber": 1}
    for name in "abc":
        disc.add(film(tmp_path / name, InstanceNumber=1, **filed))
    disc.write(site.export)
    film(site.export / "unlisted")
    lost, lowered, _ = sorted(site.export.rglob("IM*"))
    lost.unlink()
    lowered.rename(lowered.with_name(lowered.name.lower()))
    summary = site(paths=[site.export / "DICOMDIR"])
    assert (summary.images, sorted(reasons(summary).values())) == (2, ["dicomdir", "missing"])


def test_pictures_are_turned_upright_and_brought_to_8_bits(tmp_path):
    values = np.arange(6, dtype=np.uint16).reshape(2, 3)
    Image.fromarray(values * 200 + 1000).save(tmp_path / "deep.png")
    assert np.array_equal(load(tmp_path / "deep.png")[1].image, values * 51)
    (exif := Image.Exif())[0x0112] = 6
    Image.fromarray(values.astype(np.uint8)).save(tmp_path / "turned.png", exif=exif)
    turned = load(tmp_path / "turned.png")[1].image
    assert (np.asarray(turned).tolist(), turned.info) == ([[3, 0], [4, 1], [5, 2]], {})


def test_each_picture_is_a_case_or_has_a_reason(site):
    whole = picture(site.export / "b.png")
    shutil.copy(whole, site.export / "a copy.png")
    (site.export / "cut.jpg").write_bytes(picture(site.export / "c.jpg").read_bytes()[:-40])
    Image.new("L", (8, 8)).save(site.export / "blank.png")
    summary = site("Image,Mass\nb.png,1\nc.jpg,0\n")
    assert reasons(summary) == {
        "b.png": "duplicate",
        "blank.png": "blank_image",
        "cut.jpg": "truncated",
    }
    assert summary.findings["mass"] == LabelCounts(positive=1, negative=1, unlabelled=0)


def test_a_picture_among_dicom_needs_a_row(site):
    film(site.export / "a")
    picture(site.export / "viewer/logo.png")
    picture(site.export / "b.png")
    assert reasons(site("File,Mass\nb.png,1\n")) == {"viewer/logo.png": "stray_picture"}


@pytest.mark.parametrize(
    "views",
    [
        ({"ViewPosition": "LL"}, {"ViewPosition": "PA"}),
        ({"ViewPosition": "AP"}, {"ViewPosition": "PA"}),
        ({"SeriesDescription": "Chest_lat"}, {}),
        ({"PatientOrientation": ["A", "F"]}, {"PatientOrientation": ["L", "F"]}),
        ({"SeriesDescription": "Thorax seitlich"}, {"SeriesDescription": "Thorax p.a."}),
    ],
)
def test_a_study_gives_its_frontal_view(site, views):
    _, frontal = (
        film(site.export / n, **STUDY, **view) for n, view in zip("ab", views, strict=True)
    )
    summary = site("Accession,Mass\nA,1\n")
    assert (reasons(summary), summary.findings["mass"].positive) == ({"a": "not_picked"}, 1)
    assert shown(site, frontal)
    assert site().added == 0


def test_a_later_frontal_takes_the_place_of_a_lateral_and_not_the_reverse(site):
    lateral = film(site.export / "a", ViewPosition="LL", **STUDY)
    assert "lateral" in site().warnings[0]
    frontal = film(site.export / "b", ViewPosition="PA", **STUDY)
    assert "a new image has become the case" in site(paths=[frontal]).warnings[0]
    assert reasons(site(paths=[lateral])) == {"a": "not_picked"}
    assert shown(site, frontal)
    assert site.vault.exclusions.counts("chest") == {"not_picked": 1}


def test_the_site_can_change_the_rule_but_not_within_a_cohort(site):
    lateral = film(site.export / "a", ViewPosition="LL", **STUDY)
    film(site.export / "b", ViewPosition="PA", **STUDY)
    site(rule=RuleChoice(views=views_named(("lateral",))))
    assert (site().added, shown(site, lateral)) == (0, True)
    with pytest.raises(OverreadError, match="was made with"):
        site(rule=RuleChoice("all"))
    assert site(rule=RuleChoice("all"), cohort="both").images == 2
    assert "--pick all" in site("File,Mass\nb,1\n").warnings[0]


@pytest.mark.parametrize(("pick", "position"), [("middle", 1), ("first", 0), ("last", 4)])
def test_a_series_gives_its_middle_slice_by_position(site, pick, position):
    body = slices(site.export, [0, -20, -10, -30, -40])
    slices(site.export, range(7), "1.2.3.2", ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    slices(site.export, range(2), "1.2.3.3")
    for copy in "xyz":
        shutil.copy(body[3], site.export / copy)
    assert len(site(rule=RuleChoice(pick)).excluded) == 16
    assert shown(site, body[position])


def test_a_damaged_middle_slice_gives_way_to_its_neighbour(site):
    body = slices(site.export, range(5))
    body[2].write_bytes(body[2].read_bytes()[:-100])
    assert reasons(site())[body[2].name] == "truncated"
    assert shown(site, body[1])


def test_a_file_of_many_frames_gives_its_middle_one(site):
    path = film(site.export / "cine", np.stack([shades(n) for n in range(5)]))
    site()
    assert shown(site, path, frame=2)


def test_filters(site):
    film(site.export / "kept", ViewPosition="AP", BodyPartExamined="THORAX")
    film(site.export / "ct", Modality="CT", ViewPosition="AP")
    film(site.export / "hip", ViewPosition="AP", BodyPartExamined="HIP")
    film(site.export / "side", ViewPosition="LL")
    film(site.export / "unsaid")
    summary = site(filters=Filters(("cr", "dx"), views_named(("frontal",)), ("chest",)))
    assert reasons(summary) == dict.fromkeys(["ct", "hip", "side", "unsaid"], "filtered")
    assert site(filters=Filters(views=views_named(("unknown",)))).added == 1


@pytest.mark.slow
def test_a_killed_ingest_leaves_the_vault_whole(overread, site):
    sheet = write_cohort(site.export, 150, side=64)
    command = ("ingest", site.export, "--labels", sheet, "--cohort", "chest")
    process = overread.start(*command)
    while process.poll() is None and not site.vault.cohorts.instances("chest"):
        time.sleep(0.005)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    stored = site.vault.cohorts.instances("chest")
    assert 0 < len(stored) < 150
    assert all(site.vault.cohorts.image(member.case.image).size == (64, 64) for member in stored)
    site.vault.log.verify()
    summary = overread.json(*command)
    assert (summary["images"], summary["added"]) == (150, 150 - len(stored))
    assert summary["findings"]["cardiomegaly"] == {"positive": 75, "negative": 75, "unlabelled": 0}


def oversized(folder):
    """Small files that claim, or expand to, far more than a limit."""

    def compressed(name, syntax, stream):
        dataset = radiograph(shades(name))
        dataset.file_meta.TransferSyntaxUID, dataset.PixelData = (
            syntax,
            encapsulate([bytes(stream)]),
        )
        dataset["PixelData"].VR = "OB"
        (folder / name).write_bytes(encoded(dataset))

    film(folder / "rows", Rows=60_000, Columns=60_000)
    film(folder / "frames", NumberOfFrames=2_000_000_000)
    film(folder / "stretch", PixelSpacing=[1e6, 1])
    pixels = np.uint8(shades(0) * 255)
    jpeg = bytearray(imagecodecs.jpeg8_encode(pixels))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60_000, 60_000)
    (folder / "wide.jpg").write_bytes(jpeg)
    compressed("jpeg", uid.JPEGBaseline8Bit, jpeg)
    j2k = bytearray(imagecodecs.jpeg2k_encode(pixels, codecformat="j2k"))
    struct.pack_into(">II", j2k, 8, 60_000, 60_000)
    compressed("j2k", uid.JPEG2000, j2k)
    deflated = radiograph(np.zeros((6000, 6000), np.float32))
    deflated.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    (folder / "deflated").write_bytes(encoded(deflated))
    with zipfile.ZipFile(folder / "bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as bomb:
        bomb.writestr("xl/worksheets/sheet1.xml", bytes(140 << 20))


@pytest.mark.slow
def test_what_is_past_a_limit_is_refused_within_a_gibibyte(tmp_path):
    oversized(export := tmp_path / "export")
    (tmp_path / "cells.csv").write_text("Accession,Mass\n" + "," * 11_000_000)
    (tmp_path / "rows.csv").write_text("Accession,Mass\n" + "A,1\n" * 500_001)
    (tmp_path / "columns.csv").write_text("Accession" + ",x" * 1000 + "\nA,1\n")
    with (tmp_path / "bytes.csv").open("wb") as sparse:
        sparse.truncate(8 << 30)
    # A MemoryError would be reported as too_large too, so the program says if there was one.
    program = """
import sys
from pathlib import Path
from overread.ingest import exclusion, scan, sources
from overread.ingest.sheets import labels, wording
export, *sheets = map(Path, sys.argv[1:])
for source in sources.find([export]):
    try:
        scan.read(source, lambda frames: 0)
    except exclusion.Excluded as refusal:
        print(refusal.reason, type(refusal.__context__) is MemoryError)
for sheet in sheets:
    try:
        labels.read_sheet(sheet, wording.read_wording())
    except labels.LabelError as refusal:
        print("past the limit" in refusal.cause)
"""
    sheets = [*tmp_path.glob("*.csv"), export / "bomb.zip"]
    printed = subprocess.check_output(
        [sys.executable, "-c", program, export, *sheets],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30)),
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        text=True,
    )
    assert printed.splitlines() == ["too_large False"] * 8 + ["True"] * 5


def test_the_public_disc_gives_one_case_for_each_study(site, public_data):
    disc = public_data / "dicom-formats/files/cd"
    summary = site(paths=[disc])
    assert (summary.images, summary.patients, len(summary.excluded)) == (6, 2, 26)
    taken = {str(p.relative_to(disc)) for p in disc.rglob("*") if p.is_file()} - {*reasons(summary)}
    assert len({pydicom.dcmread(disc / name).StudyInstanceUID for name in taken}) == 6
