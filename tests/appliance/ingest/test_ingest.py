import csv
import json
import os
import shutil
from collections import Counter

import openpyxl
import pydicom
import pytest

from overread.cli.output import emit
from overread.core.cohort_counts import LabelCounts
from overread.core.errors import LabelError, VaultError
from overread.ingest.scan import load
from overread.ingest.sheets.wording import built_in_text, read_wording
from overread.ingest.synthetic import write_cohort
from overread.services.cohorts.ingest import ingest
from support import DATA

BALANCED = LabelCounts(positive=8, negative=8, unlabelled=0)


@pytest.fixture
def take(folders, vault, studies, tmp_path):
    def ingest_with(sheet=None, path=studies / "dicom", cohort="chest", **options):
        if isinstance(sheet, str):
            (tmp_path / "sheet.csv").write_text(sheet)
            sheet = tmp_path / "sheet.csv"
        return ingest(folders, vault, cohort, [path], labels=sheet, **options)

    return ingest_with


def test_a_folder_and_a_sheet_become_a_cohort(take, studies, vault):
    summary = take(studies / "labels.csv")
    assert (summary.images, summary.patients, summary.unmatched_rows) == (16, 12, 0)
    assert summary.findings == dict.fromkeys(["cardiomegaly", "effusion", "pneumothorax"], BALANCED)
    assert summary.groups["view"] == {"AP": 5, "PA": 11}
    assert {len(item.paraphrases) for item in vault.cohorts.load("chest").items} == {5}


def test_each_label_lands_on_its_own_image(chest, vault, studies):
    for row in csv.DictReader((studies / "labels.csv").open()):
        _, picture = load(next(studies.rglob(row.pop("AccessionNumber") + ".dcm")))
        items = [item for item in chest.items if item.image == picture.view()]
        assert {item.finding: str(int(item.gold == "yes")) for item in items} == row
        assert vault.cohorts.image(items[0].image).tobytes() == picture.image.tobytes()


def test_a_workbook_gives_the_same_cohort(take, studies, vault, tmp_path):
    book = openpyxl.Workbook()
    for row in csv.reader((studies / "labels.csv").open()):
        book.active.append([int(cell) if cell.isdigit() else cell for cell in row])
    book.save(tmp_path / "labels.xlsx")
    take(studies / "labels.csv")
    from_csv = vault.cohorts.load("chest")
    assert take(tmp_path / "labels.xlsx").added == 0
    assert vault.cohorts.load("chest") == from_csv


def test_blank_and_uncertain_are_not_negative_and_no_finding_is_no_finding(take, vault):
    summary = take(
        "Accession No;Rib_Notching;No Finding;Sex\n"
        "S0000000;1;0;1\nS0000001;0;1;0\nS0000002;;0;1\nS0000003;-1;0;0\nS9999999;1;0;0\n"
    )
    assert summary.findings == {"rib notching": LabelCounts(positive=1, negative=1, unlabelled=14)}
    assert (summary.unmatched_rows, summary.unmatched_row_numbers) == (1, [6])
    assert vault.cohorts.load("chest").items[0].question == "Does this image show rib notching?"


@pytest.mark.parametrize(
    ("sheet", "cause"),
    [
        ("", "key column"),
        ("Who,Mass\nS0000000,1", "key column"),
        ("Accession,Notes\nS0000000,fine", "no finding column"),
        ("Accession,Mass\nS0000000,1\n\nS0000000,0", "Rows 2 and 4"),
        ("Accession,Mass\nS0000000,1\nS0000001,0\nS0000002,Smith", "Row 4"),
        ("Accession,Mass,mass\nS0000000,1,0", "Two columns"),
        ("Accession,Mass\nX1,1", "No row"),
    ],
)
def test_a_faulty_sheet_changes_nothing_and_is_not_quoted(take, vault, sheet, cause):
    with pytest.raises(LabelError, match=cause) as refusal:
        take(sheet)
    assert vault.cohorts.names() == []
    assert not any(cell in refusal.value.cause for cell in ("Smith", "S0000"))


def test_one_accession_on_two_patients_is_refused(take, studies, tmp_path):
    export = shutil.copytree(studies / "dicom", tmp_path / "export")
    dataset = pydicom.dcmread(path := export / "SYN00001/S0000001.dcm")
    dataset.AccessionNumber = "S0000000"
    dataset.save_as(path)
    with pytest.raises(LabelError, match="more than one patient"):
        take(studies / "labels.csv", export)


def test_no_bad_file_stops_an_ingest(take, tmp_path):
    export = shutil.copytree(DATA / "dicom-cases/files", tmp_path / "export")
    os.mkfifo(export / "pipe")
    (export / "loop").symlink_to(export)
    (export / "dangling").symlink_to("nowhere")
    summary = take(path=export)
    assert Counter(entry.reason for entry in summary.excluded) == {
        "not_dicom": 5,
        "truncated": 2,
        "unreadable": 2,
        "duplicate": 1,
        "uid_conflict": 1,
        "burned_in": 1,
    }
    assert summary.images == 29
    again = take(path=export)
    assert (again.added, again.excluded) == (0, summary.excluded)


def test_an_interrupted_ingest_cannot_be_audited_until_it_is_run_again(take, studies, vault):
    def interrupt(stage, done, total):
        if (stage, done) == ("Rendering images", 5):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        take(studies / "labels.csv", progress=interrupt)
    with pytest.raises(VaultError, match="not finished"):
        vault.cohorts.load("chest")
    summary = take(studies / "labels.csv")
    assert (summary.images, summary.findings["effusion"]) == (16, BALANCED)


def test_labels_belong_to_one_cohort(take, studies, vault):
    take(studies / "labels.csv")
    assert take("Accession,Effusion\nS0000000,1", cohort="other").images == 16
    assert [len(vault.cohorts.load(name).items) for name in ("chest", "other")] == [48, 1]


def test_a_site_can_use_its_own_wording(take, studies, vault, tmp_path):
    (path := tmp_path / "own.toml").write_text(built_in_text().replace("chest X-ray", "CXR"))
    take(studies / "labels.csv", wording=path)
    assert all(item.question.endswith("CXR?") for item in vault.cohorts.load("chest").items)


@pytest.mark.parametrize(
    "edit",
    [
        ("format = 1", "format = "),
        ("format = 1", "format = 2"),
        ('    "Is the heart enlarged in this image?",\n', ""),
        ("Can {finding} be", "Can it be"),
        ("Is the heart enlarged in this image?", "Is there cardiomegaly on this chest X-ray?"),
    ],
)
def test_faulty_wording_is_refused(tmp_path, edit):
    (path := tmp_path / "own.toml").write_text(built_in_text().replace(*edit))
    with pytest.raises(LabelError, match="wording file"):
        read_wording(path)


@pytest.mark.slow
def test_the_public_chest_cohort_matches_its_provenance(take, public_data):
    folder = public_data / "chest-cohort"
    summary = take(folder / "labels.xlsx", folder / "dicom")
    assert (summary.images, summary.patients, summary.excluded) == (280, 219, [])
    assert summary.findings["pneumothorax"] == LabelCounts(positive=44, negative=236, unlabelled=0)
    assert summary.groups["sex"] == {"F": 139, "M": 141}
    assert len(summary.findings) == 14


def test_a_folder_that_holds_the_site_leaves_the_vault_unopened(folders, vault, tmp_path):
    write_cohort(tmp_path / "export", 2, side=32)
    taken = ingest(folders, vault, "chest", [tmp_path])
    assert taken.images == 2
    assert [each.file for each in taken.excluded if "vault.db" in each.file] == []


def test_a_file_name_that_is_not_unicode_is_listed(take, studies, tmp_path, capsys):
    export = shutil.copytree(studies / "dicom", tmp_path / "export")
    name = os.fsdecode(b"M\xfcller.txt")
    (export / name).write_text("not an image")
    emit(take(path=export))
    assert json.loads(capsys.readouterr().out)["excluded"] == [
        {"file": name, "reason": "not_dicom"}
    ]
