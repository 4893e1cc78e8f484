"""A label sheet gives the clean sheet's result or a message, and is never misread."""

import csv
import io

import openpyxl
import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from exports import film, picture
from overread.core.cohort_counts import LabelCounts
from overread.core.errors import LabelError
from overread.ingest.scan import load
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints, read_sheet
from overread.ingest.sheets.wording import read_wording

WORDING = read_wording()
SPELLINGS = {
    "yes": [1, 1.0, True, "1", "1.0", "1,00", "Yes", " y ", "POS", "TRUE", "present"],
    "no": [0, 0.0, False, "0", "0.0", "0,0", "No", "n", "neg ", "false", "Absent"],
    "": [None, "", " ", -1, "-1", "-1,0", "\u22121", "?", "n/a", "Uncertain"],
}
labels = st.sampled_from(list(SPELLINGS)).flatmap(
    lambda label: st.tuples(st.just(label), st.sampled_from(SPELLINGS[label]))
)


def saved(path, worksheets, form):
    if form == "xlsx":
        book = openpyxl.Workbook()
        for name, rows in worksheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        book.save(path)
    elif form == "xls":
        book = xlwt.Workbook()
        for name, rows in worksheets.items():
            sheet = book.add_sheet(name)
            for number, row in enumerate(rows):
                for column, cell in enumerate(row):
                    sheet.write(number, column, cell)
        book.save(path)
    else:
        separator, encoding = form
        csv.writer(text := io.StringIO(), delimiter=separator).writerows([*worksheets.values()][-1])
        path.write_bytes(text.getvalue().encode(encoding))
    return path


@pytest.fixture
def read(tmp_path):
    def sheet_of(text, **hints):
        (tmp_path / "sheet.csv").write_text(text)
        return read_sheet(tmp_path / "sheet.csv", WORDING, Hints(**hints))

    return sheet_of


def said(sheet):
    return [dict(entry.labels) for entry in sheet.entries]


def labels_by_file(site):
    files = {load(path)[1].view(): path.name for path in site.export.rglob("*") if path.is_file()}
    return {files[item.image]: item.gold for item in site.cohort.items}


@given(
    rows=st.lists(st.tuples(labels, labels, st.booleans()), min_size=1, max_size=6),
    key=st.sampled_from(["AccessionNumber", " accession no. ", "ACC #", "Accession_Number"]),
    title=st.sampled_from([[], [["Chest audit, März; v2"], []], [[], ["Key", "Accession"]]]),
    order=st.permutations(range(4)),
    form=st.sampled_from(["xlsx", "xls"])
    | st.tuples(
        st.sampled_from(",;\t|"), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    ),
)
def test_every_spelling_gives_the_same_labels(tmp_path_factory, rows, key, title, order, form):
    grid, expected = [*title, [[key, "Name", " EFFUSION", "Mass (Y/N)"][n] for n in order]], {}
    for number, (effusion, mass, gap) in enumerate(rows):
        cells = [f"A{number}", "Müller, Jo", effusion[1], mass[1]]
        grid += [*[[]] * gap, [cells[n] for n in order]]
        expected[len(grid)] = (f"A{number}", {"effusion": effusion[0], "mass": mass[0]})
    path = saved(tmp_path_factory.mktemp("s") / "labels", {"Notes": [["Read me"]], "L": grid}, form)
    found = read_sheet(path.rename(path.with_suffix(".dat")), WORDING).entries
    assert {e.where.number: (*e.keys.values(), e.labels) for e in found} == expected


@given(
    st.binary(max_size=60) | st.text(',;"\n\t01?xA', max_size=60).map(str.encode),
    st.sampled_from([b"", b"PK\3\4", b"\xd0\xcf\x11\xe0", b"Accession,Mass\n", b"File;Findings\n"]),
)
def test_any_bytes_give_a_sheet_or_a_message(tmp_path_factory, noise, start):
    (path := tmp_path_factory.mktemp("s") / "labels.csv").write_bytes(start + noise)
    try:
        found = {label for row in said(read_sheet(path, WORDING)) for label in row.values()}
    except LabelError:
        return
    assert found <= {"yes", "no", ""}
    assert "yes" not in found or noise.strip(b',;"\n\t0?')


def test_blank_and_uncertain_mean_what_the_user_says(read):
    text = "Accession,Mass\nA,\nB,-1\nC,x\nD,n/a\n"
    with pytest.raises(LabelError, match="Row 4"):
        read(text)
    sheet = read(text, vocabulary=Vocabulary("no", "yes", {"X": "yes"}))
    assert [row["mass"] for row in said(sheet)] == ["no", "yes", "yes", ""]


def test_a_key_with_a_space_and_no_tick_is_no_note(read):
    text = "Accession,Mass\nCR 101,1\nCR 102,\nChecked by the night shift,\n"
    sheet = read(text, vocabulary=Vocabulary(blank="no"))
    assert said(sheet) == [{"mass": "yes"}, {"mass": "no"}]
    assert [where.number for where in sheet.skipped] == [4]


def test_a_dash_is_negative_only_beside_a_plus(read):
    sheet = read("Accession,Mass,Edema\nA,+,1\nB,-,-\n")
    assert said(sheet)[1] == {"mass": "no", "edema": ""}


def test_an_error_cell_of_an_old_workbook_is_no_negative(tmp_path):
    book = xlwt.Workbook()
    sheet = book.add_sheet("L")
    for number, row in enumerate([["Accession", "Mass"], ["A", 1], ["B"]]):
        for column, cell in enumerate(row):
            sheet.write(number, column, cell)
    sheet.row(2).set_cell_error(1, "#NULL!")  # stored as the number 0
    book.save(tmp_path / "old.xls")
    with pytest.raises(LabelError, match="Row 3"):
        read_sheet(tmp_path / "old.xls", WORDING)


def test_one_column_can_list_the_findings(read):
    sheet = read(
        "Accession,Finding Labels\nA,Effusion|Rib_Fracture\nB,No Finding\nC,\nD,effusion?\n"
        'E,"no effusion, rib fracture"\nF,pending\n'
    )
    assert [(row["effusion"], row["rib fracture"]) for row in said(sheet)] == [
        *[("yes", "yes"), ("no", "no"), ("", ""), ("", "no"), ("no", "yes"), ("", "")]
    ]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("A,Effusion\nB,Efusion", "Rows 2 and 3"),
        ("A,Effusion\nB,Mass\nC,left effusion", "Rows 2 and 4"),
        ("A,Cardiomegaly\nB,Enlarged heart", "Rows 2 and 3"),
        ("A,Mass\nB,Mass\nC,Mass is not seen", "Row 4"),
        ("A,Mass|No Finding", "Row 2"),
        ("A,Mass\n,Effusion", "Row 3"),
        ("A,Mass\n,Pleural effusion\nB,Pleural effusion", "Row 3"),
        ("A,Mass,Effusion", "Row 2"),
        ('A,Mass\nB,"Mass\nC,Mass', "After row 2"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(read, rows, cause):
    with pytest.raises(LabelError, match=cause):
        read("Accession,Findings\n" + rows)


def test_each_column_gets_its_role_and_a_flag_overrides_it(read):
    head = "No,Ref,Name,DOB,Site Name,Shift,Drain,Findings,Reader,No Finding,Who\n"
    text = head + "".join(
        f"{n},A{n},Doe,1950-01-01,East,{'day' if n % 2 else 'night'},1,Lungs are clear.,1,0,W{n}\n"
        for n in range(8)
    )
    [columns] = read(
        text, roles={"ref": ColumnRole.ACCESSION, "Drain": ColumnRole.GROUP}
    ).columns.values()
    assert " ".join(column.role for column in columns) == (
        "ignore accession private private group group group report ignore ignore ignore"
    )
    for heading in ("Name", "DOB"):
        with pytest.raises(LabelError, match="never stored"):
            read(text, roles={"Ref": ColumnRole.ACCESSION, heading: ColumnRole.GROUP})


def test_groups_and_reports_are_kept_and_names_are_not(site):
    film(site.export / "a", AccessionNumber="A1", PatientSex="F")
    film(site.export / "b", AccessionNumber="A2")
    film(site.export / "c", AccessionNumber="A3")
    summary = site(
        "Accession,Patient Name,Birth Date,Mass,Race,Sex,Age,Report\n"
        "A1,Ina Small,1931-02-03,1,White,M,94,Mrs SMALL born 1931-02-03: small mass.\n"
        "A2,Bo Quarrel,1980-05-06,0,white.,male,45,Normal.\n"
    )
    assert summary.groups == {
        "age": {"40-49": 1, "90+": 1, "unknown": 1},
        "race": {"White": 2, "unknown": 1},
        "sex": {"F": 1, "M": 1, "unknown": 1},
        "view": {"unknown": 3},
    }
    assert "not the header's" in summary.warnings[0]
    reports = {case.report for case in site.cohort.cases}
    assert reports == {"Mrs [removed] born [removed]: small mass.", "Normal.", ""}
    tables = ("members", "cases", "items", "audit")
    stored = str([list(site.vault.database.rows(f"SELECT * FROM {name}")) for name in tables])
    assert "small mass" in stored
    assert not any(secret in stored for secret in ("Quarrel", "Ina", "1931-02", "1980-05"))


def test_repeats_count_once_and_the_unmatched_are_listed(site):
    for name in "abc":
        film(site.export / name, AccessionNumber=name)
    summary = site("Title\n\nAcc,Mass\nA,1\na,yes\nZ,0\nZ,0\nAcc,Mass\nb,0\n,1\nTotal,3\n")
    assert summary.findings["mass"] == LabelCounts(positive=1, negative=1, unlabelled=1)
    assert (summary.unmatched_rows, summary.unmatched_row_numbers) == (2, [6, 10])
    assert (summary.skipped_row_numbers, summary.unmatched_files) == ([8, 11], ["c"])


def test_worksheets_are_read_together_unless_they_conflict(site, tmp_path):
    for name in "ab":
        film(site.export / name, AccessionNumber=name)
    sheets = {
        "Labels": [["Accession", "Mass"], ["a", 1], ["b", 0]],
        "People": [["Accession", "Race"], ["b", "Asian"]],
    }
    summary = site(saved(tmp_path / "l.xlsx", sheets, "xlsx"))
    assert (labels_by_file(site), summary.groups["race"]["Asian"]) == (
        {"a": "yes", "b": "no"},
        1,
    )
    path = saved(tmp_path / "l.xlsx", {**sheets, "Draft": [["Acc", "Mass"], [], ["b", 1]]}, "xlsx")
    with pytest.raises(LabelError, match="Rows 3 of 'Labels' and 3 of 'Draft'"):
        site(path)
    site(path, hints=Hints(worksheet="draft"))
    assert labels_by_file(site) == {"a": "yes", "b": "yes"}


@pytest.mark.parametrize(
    ("accessions", "rows", "outcome"),
    [
        (["00123", "00124"], "123,1\n124.0,0", {"00123": "yes", "00124": "no"}),
        (["0123", "123"], "123,1\n0123,0", {"123": "yes", "0123": "no"}),
        (["0123", "00123"], "123,1", "Row 2: without its leading zeros"),
        (["0123", "123"], "123,1", "Row 2: without its leading zeros"),
        (["0123"], "123,1\n0123,0", {"0123": "no"}),
        (["123456789012"], "1.23457E+11,1", "Row 2: a spreadsheet has rounded"),
        (["1234567890123456", "7"], "7,0\n1234567890123450,1", "Row 3: a spreadsheet has rounded"),
        (["1234567890123456", "1234567890123450"], "1234567890123450,1", "rounded"),
        (["1234567890123456"], "1234567890123456,1", {"1234567890123456": "yes"}),
    ],
)
def test_numbers_that_a_spreadsheet_has_changed(site, accessions, rows, outcome):
    for accession in accessions:
        film(site.export / accession, AccessionNumber=accession)
    if isinstance(outcome, str):
        with pytest.raises(LabelError, match=outcome):
            site("Accession,Mass\n" + rows)
    else:
        site("Accession,Mass\n" + rows)
        assert labels_by_file(site) == outcome


def test_a_long_number_in_a_workbook_is_refused_as_rounded(site, tmp_path):
    film(site.export / "a", AccessionNumber="1234567890123456")
    rows = [["Accession", "Mass"], [1234567890123456, 1]]
    with pytest.raises(LabelError, match="rounded"):
        site(saved(tmp_path / "l.xlsx", {"L": rows}, "xlsx"))


@pytest.mark.parametrize(
    ("heading", "key"),
    [
        ("Study Instance UID", "1.2.3"),
        ("SOPInstanceUID", "1.2.4"),
        ("File name", "IM1"),
        ("path", "D:\\old\\export\\p1\\im1"),
        ("Study ID", "A1"),
    ],
)
def test_each_kind_of_key(site, heading, key):
    uids = {"StudyInstanceUID": "1.2.3", "SOPInstanceUID": "1.2.4"}
    film(site.export / "p1/IM1", AccessionNumber="A1", **uids)
    film(site.export / "p2/IM2")
    site(f"{heading},Mass\n{key},1\n")
    assert labels_by_file(site) == {"IM1": "yes"}


def test_a_file_name_must_mean_one_file(site):
    for name in ("p1/0.png", "p2/0.png", "p2/1.jpg"):
        picture(site.export / name)
    with pytest.raises(LabelError, match="more than one image"):
        site("File,Mass\n0.png,1\n")
    summary = site("File,Mass,Patient ID\np2/0.png,1,7\np9/1.jpg,1,8\n1,0,7\n")
    assert (summary.unmatched_row_numbers, summary.patients) == ([3], 2)
    assert labels_by_file(site) == {"0.png": "yes", "1.jpg": "no"}


def test_the_sheet_tells_patients_apart_where_the_headers_do_not(site):
    for name in "abc":
        film(site.export / name, AccessionNumber=name, PatientID="")
    assert site("Accession,MRN,Mass\na,1,1\nb,1,0\nc,2,0\n").patients == 2


def test_an_accession_on_two_studies_of_one_patient_is_warned_of(site):
    for name in "ab":
        film(site.export / name, AccessionNumber="A", PatientID="P")
    [warning] = site("Accession,Mass\nA,1\n").warnings
    assert warning == "Rows that label more than one case each: 1. The first is row 2."


def test_a_column_that_was_sorted_alone_is_caught_by_the_patient_id(site):
    for number in "12":
        film(site.export / f"P{number}", AccessionNumber=f"A{number}")
    with pytest.raises(LabelError, match="Row 2: the patient ID"):
        site("Accession,PatientID,Mass\nA2,P1,1\nA1,P2,0\n")


def test_two_key_columns_must_agree_and_a_file_name_is_the_last_resort(site):
    for number in "12":
        film(site.export / number, AccessionNumber=f"A{number}", StudyInstanceUID=f"1.{number}")
    with pytest.raises(LabelError, match="Row 2: its key columns"):
        site("Accession,StudyUID,Mass\nA2,1.1,1\nA1,1.2,0\n")
    site("File,Accession,Mass\n1,A1,1\n2,A7,0\n")
    assert labels_by_file(site) == {"1": "yes"}


def test_a_diagnosis_beside_finding_columns_gives_no_labels(read):
    assert said(read("Accession,Diagnosis,Mass\nA,COPD,1\n")) == [{"mass": "yes"}]


def test_a_run_keeps_the_groups_and_labels_that_it_started_with(site):
    film(site.export / "a", AccessionNumber="A")
    site("Accession,Mass,Site\nA,1,East\n")
    before = site.cohort
    site("Accession,Mass,Site\nA,0,West\n", paths=[])
    [item] = site.cohort.items
    assert (item.gold, item.case.groups["site"]) == ("no", "West")
    subjects = {before.cases[0].id, before.items[0].id}
    assert site.vault.cohorts.load_part("chest", subjects) == before


@pytest.mark.slow
def test_a_dry_run_shows_the_columns_and_stores_nothing(overread, site):
    film(site.export / "a", AccessionNumber="A")
    (sheet := site.scratch / "s.csv").write_text("Ref;Name;Mass;Drain\nA;Doe;;1\nB;Roe;x;0\n")
    flags = ["--column", "Ref=accession", "--column", "drain=group", "--word", "x=positive"]
    command = ["ingest", site.export, "--cohort", "chest", "--labels", sheet, *flags]
    shown = overread(*command, "--blank", "negative", "--dry-run").stdout
    lines = [" ".join(line.split()) for line in shown.splitlines()]
    assert {
        "Drain group drain --column says so",
        "mass 0 1 0",
        "Rows that match no case, 1: 3",
    } <= {*lines}
    assert "Doe" not in shown
    assert site.vault.cohorts.names() == []


@pytest.mark.parametrize(
    ("heading", "encoding", "stated"),
    [
        *(
            (word, e, None)
            for word in ("ödem", "épanchement", "lesão")
            for e in ("cp1252", "utf-8")
        ),
        ("気胸", "utf-16", None),
        ("płyn", "cp1250", "cp1250"),
        ("выпот", "cp1251", "windows-1251"),
    ],
)
def test_a_few_accented_words_survive(tmp_path, heading, encoding, stated):
    (path := tmp_path / "labels.csv").write_text(f"Accession,{heading}\nA1,1\nA2,0\n", encoding)
    assert list(read_sheet(path, WORDING, Hints(encoding=stated)).findings) == [heading]


def test_a_finding_or_a_size_that_spells_the_rows_name_or_id_stays_in_its_report(site):
    film(site.export / "a", AccessionNumber="A1", PatientID="120")
    said = "Mr Mass, ID 120. Mass of 120 mm in the right lung."
    site(f'Accession,Patient ID,Patient Name,Effusion,Report\nA1,120,Al Mass,0,"{said}"\n')
    [case] = site.cohort.cases
    assert case.report == "Mr [removed], ID [removed]. Mass of 120 mm in the right lung."


@pytest.mark.parametrize(
    ("given", "family", "said", "kept"),
    [
        ("May", "Small", "May Small fell. Small effusion.", "# # fell. Small effusion."),
        ("Neil", "Head", "Head, Neil. Head is turned.", "#, #. Head is turned."),
        ("Will", "Long", "Patient Will fell. Will's film.", "Patient # fell. #'s film."),
        ("\u0130brahim", "Kaya", "\u0130brahim fell. MRN 1234 cc: GP", "# fell. MRN # cc: GP"),
    ],
)
def test_an_ordinary_word_is_cut_where_it_stands_as_a_name(tmp_path, given, family, said, kept):
    (path := tmp_path / "labels.csv").write_text(
        f'Accession,MRN,First Name,Last Name,Effusion,Report\nA1,1234,{given},{family},0,"{said}"\n'
    )
    [row] = read_sheet(path, WORDING, Hints()).entries
    assert row.report == kept.replace("#", "[removed]")
