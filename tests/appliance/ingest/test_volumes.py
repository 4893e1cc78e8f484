"""A CT or MR study keeps one series as a volume, in order and with its values intact."""

import os
import random
from itertools import product
from pathlib import Path

import numpy as np
import pydicom
import pytest

from exports import lettered, reasons
from overread.core.cohort import ImageRef, Slice
from overread.core.errors import OverreadError, VaultError
from overread.core.slices import SliceValues
from overread.ingest.burned_in.lettering import Box
from overread.ingest.picking import Filters, RuleChoice
from overread.services.admin import erasing, maintenance
from overread.services.cohorts import held
from overread.services.cohorts.intake import Intake, resolve_rule
from overread.services.cohorts.listen import ReceiverSession
from overread.services.cohorts.volumes import settle
from overread.vault import store
from support import PASSPHRASE
from whole_studies import (
    CORONAL,
    WHOLE,
    enhanced_scan,
    radiographs,
    save,
    scan,
    slice_dataset,
    stored_values,
)


def values(vault):
    [case] = vault.cohorts.load("chest").cases
    return [vault.cohorts.volumes.values(case.volume.digest, n) for n in range(case.volume.slices)]


def hounsfield(numbers, series=1):
    return [stored_values("A", number, series).astype(int) - 1024 for number in numbers]


def write(site, name, number, **attributes):
    return save(slice_dataset("A", "P", "", number, **attributes), site.export / name)


def receiver(vault):
    intake = Intake(vault, "chest", resolve_rule(vault, "chest", WHOLE))
    vault.cohorts.create("chest", intake.rule)
    return ReceiverSession(intake, Filters(), lambda line: None)


def test_slices_are_ordered_by_position_and_survive_rotation_and_backup(site, tmp_path):
    for number, instance in enumerate((3, 1, 5, 2, 4)):
        write(site, str(instance), number, InstanceNumber=instance)
    assert site(rule=WHOLE).case_notes == {}
    volume = site.cohort.cases[0].volume
    assert (volume.window, volume.is_hounsfield, volume.plane) == ((-560, 639), True, "axial")
    shown = site.vault.cohorts.image(ImageRef(volume.digest, slice=Slice(1, ((0, 255),))))
    assert np.array_equal(shown, hounsfield([1])[0].clip(0, 255))
    site.vault.rotate()
    maintenance.back_up(site.vault, tmp_path / "backup")
    maintenance.restore(tmp_path / "backup", tmp_path / "other", None, lambda: PASSPHRASE)
    restored = store.unlock(tmp_path / "other", None, PASSPHRASE)
    assert np.array_equal(values(restored), hounsfield(range(5)))


def test_an_enhanced_file_gives_the_same_volume(site):
    enhanced_scan(site.export / "all", "A", "P")
    site(rule=WHOLE)
    assert np.array_equal(values(site.vault), hounsfield(range(4)))


def test_an_mr_keeps_fractions_and_takes_the_preferred_series(site):
    mr = {"Modality": "MR", "RescaleSlope": "0.1"}
    scan(site.export, "A", "P", slices=8, SeriesDescription="T1", **mr)
    scan(site.export, "A", "P", slices=5, series=2, SeriesDescription="Ax Flair", **mr)
    site(rule=RuleChoice(whole_studies=True, series=("FLAIR",)))
    expected = np.array([stored_values("A", n, 2) * 0.1 for n in range(5)])
    assert np.array_equal(values(site.vault), expected)
    volume = site.cohort.cases[0].volume
    assert (volume.window, volume.is_hounsfield) == ((expected.min(), expected.max()), False)


def test_localisers_reports_and_reformats_are_left_out(site):
    scan(site.export, "A", "P", slices=5, series=2)
    scan(site.export, "A", "P", slices=7, series=3, ImageType=["DERIVED", "SECONDARY"])
    write(site, "scout", 0, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    write(site, "dose", 0, series=9, SeriesDescription="Dose Report")
    summary = site("accession,effusion\nA,1\n", rule=WHOLE)
    assert (list(reasons(summary).values()), summary.held) == (["not_picked"] * 9, 0)
    assert np.array_equal(values(site.vault), hounsfield(range(5), 2))
    assert [item.gold for item in site.cohort.items] == ["yes"]


def test_a_second_phase_and_another_orientation_are_dropped_and_said(site):
    scan(site.export, "A", "P", slices=5, AcquisitionNumber=1)
    for n in range(5):
        late = {"AcquisitionNumber": 2, "ImagePositionPatient": [0, 0, 5 * n], "InstanceNumber": 0}
        write(site, f"late{n}", 10 + n, **late)
    write(site, "coronal", 20, ImageOrientationPatient=list(CORONAL))
    summary = site(rule=WHOLE)
    assert summary.case_notes == {"mixed_series": 1, "repeated_positions": 1}
    assert sum(each.startswith("Volumes") for each in summary.warnings) == 2
    assert np.array_equal(values(site.vault), hounsfield(range(5)))


@pytest.mark.parametrize(("lost", "is_cut"), [(1, False), (3, False), (5, True)])
def test_a_missing_or_damaged_slice_is_said_until_it_arrives(site, lost, is_cut):
    path = scan(site.export, "A", "P")[lost]
    whole = path.read_bytes()
    path.write_bytes(whole[:-200]) if is_cut else path.unlink()
    summary = site("accession,effusion\nA,1\n", rule=WHOLE)
    assert summary.case_notes == {"missing_slices": 1}
    assert list(reasons(summary).values()) == ["truncated"] * is_cut
    path.write_bytes(whole)
    assert site(paths=[path]).case_notes == {}
    assert np.array_equal(values(site.vault), hounsfield(range(6)))
    assert [item.gold for item in site.cohort.items] == ["yes"]
    assert site.vault.database.row("SELECT count(*) AS n FROM slices")["n"] == 6


def test_a_copy_under_new_uids_is_no_case_and_no_prior(site):
    scan(site.export, "A", "P", "20210101")
    site(rule=WHOLE)
    for n in range(6):
        copy = slice_dataset("B", "P", "20210202", n, pixels=stored_values("A", n))
        save(copy, site.export / f"copy{n}")
    summary = site()
    assert (summary.images, list(reasons(summary).values())) == (1, ["duplicate"] * 6)
    erasing.erase(site.vault, patients=erasing.find_patients(site.vault, {"ID": "P"}, {}))
    assert not site.vault.database.row("SELECT 1 FROM slice_values")


def test_a_row_can_name_any_slice_and_a_filter_takes_the_whole_series(site):
    paths = scan(site.export, "A", "P")
    assert site(f"file,effusion\n{paths[4].name},1\n", rule=WHOLE).unmatched_rows == 0
    assert [item.gold for item in site.cohort.items] == ["yes"]
    with pytest.raises(OverreadError, match="6 since it is of another modality"):
        site(cohort="films", rule=WHOLE, filters=Filters(modalities=("CR",)))


@pytest.mark.parametrize("decision", ["mask", "release", "discard"])
def test_writing_on_one_slice_holds_the_volume(site, decision):
    for n in range(3):
        drawn = lettered("SMITH JOHN 0012345" if n == 0 else "", side=256)
        write(site, str(n), n, pixels=np.uint16(drawn * 1200 + 460 + n))
    assert (site(rule=WHOLE).held, site.cohort.cases) == (1, ())
    [waiting] = held.list_held(site.vault, "chest")
    _, boxes = held.view_image(site.vault, "chest", waiting.id)
    assert any(box.top < 20 < box.bottom for box in boxes)
    if decision == "mask":
        held.mask(site.vault, "chest", waiting.id, [Box(0, 0, 256, 40)])
    else:
        getattr(held, decision)(site.vault, "chest", [waiting.id])
    assert site().held == 0
    stored = list(site.vault.database.rows("SELECT 1 FROM slice_values"))
    assert len(stored) == (0 if decision == "discard" else 3)
    if decision != "discard":
        assert [bool(each[:40].any()) for each in values(site.vault)] == [decision != "mask"] * 3


def test_the_receiver_gives_the_same_cases_as_an_ingest_in_any_order(site):
    paths = scan(site.export, "A", "P", "20210101") + scan(site.export, "B", "P", "20210201")
    paths += radiographs(site.export, "C", "P", "20210301")
    paths += [write(site, "scout", 0, series=7, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])]
    site(cohort="files", rule=WHOLE)
    random.Random(0).shuffle(paths)
    session = receiver(site.vault)
    for path in (*paths, site.export / "A-1-0.dcm"):
        session.store(path.read_bytes())
    assert session.outcomes == {"stored": 15, "duplicate": 1}
    with pytest.raises(VaultError, match="not yet part of their studies"):
        site.vault.cohorts.load("chest")
    settle(session.intake)
    files = site.vault.cohorts.load("files").cases
    assert [case.digests for case in site.cohort.cases] == [case.digests for case in files]
    assert sum(bool(case.prior and case.prior.volume) for case in files) == 1


def test_a_rejected_slice_leaves_its_volume(site):
    scan(site.export, "A", "P")
    site(rule=WHOLE)
    intake = receiver(site.vault).intake
    study = site.vault.cohorts.instances("chest")[0].identity.study
    slices = site.vault.cohorts.slices.of_study("chest", study)
    intake.withdraw(each.uid for each in slices if each.instance_number == 6)
    settle(intake)
    assert np.array_equal(values(site.vault), hounsfield(range(5)))
    intake.withdraw(each.uid for each in slices)
    settle(intake)
    assert site.cohort.cases == ()


def test_slices_of_a_receiver_that_was_cut_off_can_be_erased(site):
    receiver(site.vault).store(scan(site.export, "A", "P")[0].read_bytes())
    erasing.erase(site.vault, patients=erasing.find_patients(site.vault, {"ID": "P"}, {}))
    assert not site.vault.database.row("SELECT 1 FROM slice_values")
    assert site.cohort.cases == ()


def test_a_real_head_ct_with_a_tilt_and_two_thicknesses_is_whole(site):
    folder = Path(os.environ.get("OVERREAD_TEST_DATA", "absent"), "ct-head")
    if not folder.is_dir():
        pytest.skip("OVERREAD_TEST_DATA has no ct-head")
    paths = sorted(folder.glob("*.dcm"))
    summary = site(paths=paths, rule=WHOLE)
    assert (summary.held, summary.case_notes) == (0, {})
    read = sorted(map(pydicom.dcmread, paths), key=lambda each: each.ImagePositionPatient[2])
    expected = [pydicom.pixels.apply_modality_lut(each.pixel_array, each) for each in read]
    assert np.array_equal(values(site.vault), expected)


@pytest.mark.parametrize(
    ("modality", "second", "kept", "notes"),
    [
        ("CT", [25, 30, 35, 40], [0, 1, 2, 3, 4, 5, 7, 8, 9], {"repeated_positions": 1}),
        ("CT", [1, 6, 11, 16, 21, 26], range(6), {"repeated_positions": 1}),
        ("CT", [35, 40], range(8), {"missing_slices": 1}),
        ("MR", [2.5, 7.5, 12.5, 17.5], [0, 6, 1, 7, 2, 8, 3, 9, 4, 5], None),
    ],
    ids=["overlapping", "a second pass", "after a gap", "interleaved"],
)
def test_acquisitions_are_joined_unless_they_repeat_a_place(site, modality, second, kept, notes):
    usual = {"Modality": modality, "RescaleSlope": 1, "RescaleIntercept": -1024}
    scan(site.export, "A", "P", AcquisitionNumber=1, **usual)
    for n, depth in enumerate(second, start=6):
        write(site, str(n), n, AcquisitionNumber=2, ImagePositionPatient=[0, 0, depth], **usual)
    summary = site(rule=WHOLE)
    assert notes is None or summary.case_notes == notes
    assert np.array_equal(values(site.vault), hounsfield(kept))


@pytest.mark.parametrize(
    ("attributes", "is_hounsfield"),
    [
        ({"RescaleType": "US"}, True),
        ({"RescaleType": "Hounsfield Unit"}, True),
        ({"RescaleType": "US", "ImageType": ["DERIVED", "PRIMARY"]}, False),
        ({"RescaleType": "MGML"}, False),
        ({"RescaleIntercept": None}, False),
    ],
)
def test_a_ct_takes_windows_or_says_that_it_does_not(site, attributes, is_hounsfield):
    scan(site.export, "A", "P", slices=2, **attributes)
    assert site(rule=WHOLE).case_notes == ({} if is_hounsfield else {"not_hounsfield": 1})
    assert site.cohort.cases[0].volume.is_hounsfield is is_hounsfield


def test_an_ai_products_series_does_not_displace_a_scanners_reformat(site):
    derived = {"ImageType": ["DERIVED", "PRIMARY", "AXIAL"]}
    scan(site.export, "A", "P", slices=5, **derived)
    scan(site.export, "A", "P", series=2, Manufacturer="Aidoc", **derived)
    assert set(reasons(site(rule=WHOLE)).values()) == {"marked_up"}
    assert np.array_equal(values(site.vault), hounsfield(range(5)))


def test_a_duplicate_study_does_not_keep_what_was_masked(site):
    for accession, n in product("AB", range(2)):
        pixels = np.uint16(lettered("SMITH JOHN 0012345", side=256) * 1200 + 460 + n)
        save(slice_dataset(accession, "P", "", n, pixels=pixels), site.export / f"{accession}{n}")
    site(rule=WHOLE)
    [waiting] = held.list_held(site.vault, "chest")
    held.mask(site.vault, "chest", waiting.id, [Box(0, 0, 256, 40)])
    assert list(reasons(site()).values()) == ["duplicate"] * 2
    rows = site.vault.database.rows("SELECT data FROM slice_values")
    assert [SliceValues.unpacked(row["data"]).values[:40].any() for row in rows] == [False] * 2


def test_a_mask_erases_the_suspect_slices_of_another_series(site):
    for n in range(2):
        pixels = np.uint16(lettered("SMITH JOHN 0012345", side=256) * 1200 + 460 + n)
        write(site, f"axial{n}", n, pixels=pixels)
        write(site, f"reformat{n}", n, series=2, pixels=pixels[:200], ImageType=["DERIVED"])
    site(rule=WHOLE)
    [waiting] = held.list_held(site.vault, "chest")
    held.mask(site.vault, "chest", waiting.id, [Box(0, 0, 256, 40)])
    assert (site().held, len(values(site.vault))) == (0, 2)
    rows = site.vault.database.rows("SELECT data FROM slice_values")
    assert [SliceValues.unpacked(row["data"]).values[:40].any() for row in rows] == [False] * 2


def test_an_abandoned_scan_is_no_prior(site):
    scan(site.export, "A", "P", "20210101", slices=2)
    scan(site.export, "B", "P", "20210201", 1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    scan(site.export, "C", "P", "20210301", slices=2)
    site(rule=WHOLE)
    priors = {case.date: case.prior.date for case in site.cohort.cases if case.prior}
    assert priors == {"2021-03-01": "2021-01-01"}
