"""Formulas, merged and hidden cells, and vague headings never become a wrong label."""

import io
import zipfile

import openpyxl
import pytest
import xlwt

from exports import film
from overread.core.errors import LabelError
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints, read_sheet
from overread.ingest.sheets.table import read_tables
from overread.ingest.sheets.wording import read_wording
from overread.services.cohorts.sheet_warnings import require_named_findings, sheet_warnings
from support import DATA

FIELD = DATA / "field-cases"
WORDING = read_wording()
NEGATIVE = Vocabulary(blank="no")
FORMS = ["xlsx", "xls", "ods"]
_ODF = " ".join(
    f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for name in ("office", "table", "text")
)


def zipped(parts):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content)
    return stream.getvalue()


def ods(rows):
    table = f'<table:table table:name="L">{rows}</table:table>'
    return zipped({"content.xml": f"<office:document {_ODF}>{table}</office:document>"})


def workbook(form, rows, merged=(), hidden=()):
    """`merged` holds each range's top, bottom, left and right. Everything counts from 0."""
    stream = io.BytesIO()
    if form == "xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for top, bottom, left, right in merged:
            book.active.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
        for number in hidden:
            book.active.row_dimensions[number + 1].hidden = True
    elif form == "xls":
        book = xlwt.Workbook()
        sheet = book.add_sheet("L", cell_overwrite_ok=True)
        for number, row in enumerate(rows):
            sheet.row(number).hidden = number in hidden
            for column, cell in enumerate(row):
                sheet.write(number, column, xlwt.Formula(cell[1:]) if str(cell)[0] == "=" else cell)
        for each in merged:
            sheet.merge(*each)
    else:
        spans = {
            (top, left): f' table:number-rows-spanned="{bottom - top + 1}"'
            f' table:number-columns-spanned="{right - left + 1}"'
            for top, bottom, left, right in merged
        }

        def cell(place, value):
            formula = f' table:formula="of:{value}"' if str(value)[0] == "=" else ""
            text = "" if value is None or formula else f"<text:p>{value}</text:p>"
            return f"<table:table-cell{spans.get(place, '')}{formula}>{text}</table:table-cell>"

        return ods(
            "".join(
                f'<table:table-row table:visibility="{"filter" if n in hidden else "visible"}">'
                + "".join(cell((n, column), value) for column, value in enumerate(row))
                + "</table:table-row>"
                for n, row in enumerate(rows)
            )
        )
    book.save(stream)
    return stream.getvalue()


def edited(content, *changes):
    """An XLSX file as another program would have written it."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = {name: archive.read(name).replace(b" />", b"/>") for name in archive.namelist()}
    for old, new in changes:
        parts = {name: part.replace(b"<v/>", b"<v></v>") for name, part in parts.items()}
        assert any(old in part for part in parts.values())
        parts = {name: part.replace(old, new) for name, part in parts.items()}
    return zipped(parts)


@pytest.fixture
def read(tmp_path):
    def sheet_of(content, **hints):
        (tmp_path / "s").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_sheet(tmp_path / "s", WORDING, Hints(**hints))

    return sheet_of


def said(sheet):
    return {next(iter(entry.keys.values())): dict(entry.labels) for entry in sheet.entries}


def warned(sheet):
    return " ".join(sheet_warnings(sheet, {}))


def field_case(site, name, **hints):
    [sheet] = (FIELD / name).glob("labels.*")
    summary = site(sheet, paths=[FIELD / name / "export"], hints=Hints(**hints), dry_run=True)
    return {name: (n.positive, n.negative) for name, n in summary.findings.items()}


def test_the_field_cases(site):
    with pytest.raises(LabelError, match=r"Row 2: .* 'Pneumothorax' .* never calculated"):
        field_case(site, "formulas_never_calculated", vocabulary=NEGATIVE)
    assert field_case(site, "merged_header_key_below") == {
        "left pneumothorax": (1, 2),
        "right pneumothorax": (1, 2),
    }
    assert field_case(site, "padchest_flag_columns") == {
        "cardiomegaly": (2, 2),
        "pleural effusion": (1, 3),
    }
    assert field_case(site, "padchest_unchanged_and_exclude") == {"pleural effusion": (1, 1)}
    assert field_case(site, "carriage_returns_in_list")["effusion"] == (2, 2)
    roles = {"patientId": ColumnRole.FILE}
    with pytest.raises(LabelError, match="name no finding: Target"):
        field_case(site, "rsna_target", roles=roles)
    roles["Target"] = ColumnRole.FINDING
    named = field_case(site, "rsna_target", roles=roles, findings={"Target": "Pneumonia"})
    assert named == {"pneumonia": (2, 2)}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("heading", ["Mass", "Hyperinflation", "Findings", "Race", "File"])
def test_a_formula_with_no_result_is_refused_in_any_column_that_is_used(read, form, heading):
    content = workbook(form, [["Accession", "Edema", heading], ["A", 1, "=B2"], ["B", 0, "=B3"]])
    with pytest.raises(LabelError, match=f"Row 2: the cell under '{heading}' holds a formula"):
        read(content, vocabulary=NEGATIVE)
    sheet = read(content, roles={heading: ColumnRole.IGNORE})
    assert said(sheet) == {"A": {"edema": "yes"}, "B": {"edema": "no"}}


def test_a_stored_result_is_used_unless_its_writer_made_it_up(read):
    content = workbook("xlsx", [["Accession", "Mass"], ["A", "=C2"], ["B", "=C3"]])
    zeros = (b"<v></v>", b"<v>0</v>")
    with pytest.raises(LabelError, match="never calculated"):
        read(edited(content, zeros))  # as XlsxWriter writes it
    with pytest.raises(LabelError, match="never calculated"):
        read("Accession,Hyperinflation\nA,=MAX(C2:D2)\n")
    by_excel = read(edited(content, zeros, (b'fullCalcOnLoad="1"', b"")))
    assert said(by_excel) == {"A": {"mass": "no"}, "B": {"mass": "no"}}
    one = (b"C2</f><v></v>", b"C2</f><v>1</v>")
    empty_text = (b'<c r="B3">', b'<c r="B3" t="str">')
    assert said(read(edited(content, one, empty_text))) == {"A": {"mass": "yes"}, "B": {"mass": ""}}
    manual = read(edited(content, one, zeros, (b'fullCalcOnLoad="1"', b'calcMode="manual"')))
    assert "may be out of date" in warned(manual)


def test_a_total_that_was_never_calculated_does_no_harm(read):
    rows = [["Accession", "Mass"], ["A", 1], ["Total", "=SUM(B2:B2)"]]
    assert said(read(workbook("xlsx", rows))) == {"A": {"mass": "yes"}}


def test_other_sheets_refuse_a_key_that_was_never_calculated(tmp_path):
    (path := tmp_path / "s").write_bytes(workbook("xlsx", [["Key", "Note"], ["A", "=A2"]]))
    assert read_tables(path, "Key".__eq__)[0].rows[0].cells == ("A", "")
    with pytest.raises(LabelError, match="never calculated"):
        read_tables(path, "Note".__eq__)


@pytest.mark.parametrize("error", ["#REF!", "#DIV/0!", "#NAME?", "#WERT!", "Err:502", "#####"])
def test_an_error_is_no_label_finding_group_or_patient(read, error):
    for heading in ("Mass", "Hyperinflation", "Findings", "MRN", "Report"):
        with pytest.raises(LabelError, match=f"Row 2: the cell under '{heading}' holds a spread"):
            read(f"Accession,Edema,{heading}\nA,1,{error}\n", vocabulary=NEGATIVE)
    [entry] = read(f"Accession,Edema,Race,Age\nA,1,{error},{error}\n").entries
    assert (entry.groups, entry.age) == ({"race": "unknown", "age": "unknown"}, None)


def test_a_failed_look_up_is_unlabelled_and_names_no_patient(read):
    [entry] = read("Accession,Mass,MRN,Report\nA,#N/A,#N/A,#NV\n", vocabulary=NEGATIVE).entries
    assert (entry.labels, entry.patient, entry.report) == ({"mass": ""}, "", "")


@pytest.mark.parametrize("form", FORMS)
def test_hidden_rows_are_read_with_a_warning(read, form):
    sheet = read(workbook(form, [["Accession", "Mass"], ["A", 1], ["B", 0]], hidden=[2]))
    assert said(sheet) == {"A": {"mass": "yes"}, "B": {"mass": "no"}}
    assert "Hidden or filtered rows that were read: 1. The first is row 3." in warned(sheet)


@pytest.mark.parametrize("form", FORMS)
def test_a_merged_cell_holds_for_all_that_it_covers(read, form):
    rows = [
        ["Accession", "Mass", "Edema"],
        *(["A", 1, None], [None, None, 1]),
        *(["B", 1, 0], ["C", None, 0]),
        ["D", "n/a", None],
        ["Read on the night shift", None, None],
    ]
    merged = [(1, 2, 0, 0), (3, 4, 1, 1), (5, 5, 1, 2), (6, 6, 0, 2)]
    assert said(read(workbook(form, rows, merged), vocabulary=NEGATIVE)) == {
        "A": {"mass": "yes", "edema": "yes"},
        "B": {"mass": "yes", "edema": "no"},
        "C": {"mass": "yes", "edema": "no"},
        "D": {"mass": "", "edema": ""},
    }


def test_a_merged_key_that_was_saved_as_csv_gives_no_false_negative(read):
    text = "Accession,Mass,Edema\nA,1,\n,,1\n"
    with pytest.raises(LabelError, match="Row 3 has a finding and no key"):
        read(text, vocabulary=NEGATIVE)
    assert "Rows with labels and no key, which were not used: 1." in warned(read(text))


def test_a_list_may_run_down_a_merged_key_or_across_a_merged_heading(read):
    expected = {"A": {"edema": "yes", "mass": "yes"}, "B": {"edema": "no", "mass": "no"}}
    down = [["Accession", "Findings"], ["A", "Mass"], [None, "Edema"], ["B", "Normal"]]
    across = [["Accession", "Findings", None], ["A", "Mass", "Edema"], ["B", "Normal"]]
    assert said(read(workbook("xlsx", down, [(1, 2, 0, 0)]))) == expected
    assert said(read(workbook("xlsx", across, [(0, 0, 1, 2)]))) == expected
    assert said(read("Accession,Finding 1,Finding 2\nA,Mass,Edema\nB,Normal,\n")) == expected
    with pytest.raises(LabelError, match="Rows 2 and 3"):
        read(workbook("xlsx", [["Accession", "Mass"], ["A", 1], [None, 0]], [(1, 2, 0, 0)]))


@pytest.mark.parametrize("form", [*FORMS, "csv"])
@pytest.mark.parametrize("key_is_above", [True, False])
def test_a_header_of_two_rows(read, form, key_is_above):
    upper, lower = [None, "Effusion", None, "Mass"], ["Accession", "L", "R", None]
    merged = [(0, 0, 1, 2), (0, 1, 3, 3)]
    if key_is_above:
        upper[0], lower[0] = "Accession", None
        merged.append((0, 1, 0, 0))
    rows = [upper, lower, ["A", "1", "0", "1"]]
    text = "\n".join(",".join(cell or "" for cell in row) for row in rows)
    assert said(read(text if form == "csv" else workbook(form, rows, merged))) == {
        "A": {"left effusion": "yes", "right effusion": "no", "mass": "yes"}
    }


@pytest.mark.parametrize(
    ("upper", "lower", "labels"),
    [
        ("Findings,", "Mass,Edema", {"mass": "yes", "edema": "no"}),
        ("AI validation,", "Mass,Edema", {"mass": "yes", "edema": "no"}),
        ("Radiologist,AI", "Mass,Mass", {"mass": "yes"}),
        ("Left,Right", "Mass,Mass", {"left mass": "yes", "right mass": "no"}),
        ("Mass,", "Present,Absent", {"mass": "yes"}),
        ("Mass,", "Y/N,Side", {"mass": "yes"}),
        ("Mass,", "Reader 1,Reader 2", {"mass": ""}),
        ("Reader A,Reader B", "Mass,Mass", {"mass": ""}),
    ],
)
def test_an_upper_heading_is_used_where_it_changes_the_meaning(read, upper, lower, labels):
    assert said(read(f",{upper}\nAccession,{lower}\nA,1,0\n")) == {"A": labels}


@pytest.mark.parametrize(
    "heading",
    [
        "Target",
        "Label",
        "class",
        "y_true",
        "GT",
        "Ground Truth",
        "Result",
        "Column1",
        "Left",
        "RUL",
    ],
)
def test_a_vague_heading_is_no_finding(read, heading):
    with pytest.raises(LabelError, match=f"name no finding: {heading}"):
        require_named_findings(read(f"Accession,{heading}\nA,1\nB,0\n"))
    beside = read(f"Accession,Mass,{heading}\nA,1,1\nB,1,0\n")
    assert beside.findings == ["mass"]
    assert f"were not used: {heading}." in warned(beside)


def test_a_circumstance_is_no_finding_and_a_guess_is_warned_of(read):
    sheet = read("Accession,Pediatric,AP,is_train,BitsStored,No Mass,Left PICC\nA,1,1,1,1,1,1\n")
    assert sheet.findings == ["left picc"]
    assert "whether an image shows: Left PICC." in warned(sheet)


def test_a_list_is_read_beside_finding_columns(read):
    sheet = read("Accession,Effusion,Labels\nA,,Pleural effusion|Mass\nB,0,normal\n")
    assert said(sheet) == {
        "A": {"mass": "yes", "effusion": "yes"},
        "B": {"mass": "no", "effusion": "no"},
    }
    with pytest.raises(LabelError, match="Row 2: the list of findings contradicts"):
        read("Accession,Effusion,Labels\nA,0,Pleural effusion\n")
    assert "Diagnosis was not read" in warned(read("Accession,Mass,Diagnosis\nA,1,Pneumonia\n"))


def test_a_listed_finding_is_not_positive_beside_a_column_that_denies_it(read):
    with pytest.raises(LabelError, match=r"Row 3 .* 'Present' may say that it is absent"):
        read("Accession,Finding,Present\nA,Mass,1\nB,Mass,0\n")


def test_an_unchanged_study_is_negative_for_nothing(read):
    sheet = read("Accession,Labels\nA,Mass|unchanged\nB,Edema\nC,Mass|exclude\n")
    assert said(sheet)["A"] == {"edema": "", "mass": "yes"}
    assert said(sheet)["C"] == {"edema": "", "mass": ""}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"<html><table><tr><td>Accession", "web page"),
        (zipped({"xl/workbook.bin": ""}), "XLSB"),
        (zipped({"Index/Document.iwa": ""}), "Numbers"),
        (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "has a password"),
        (
            ods(
                '<table:table-row table:number-rows-repeated="999999999"><table:table-cell>'
                "<text:p>1</text:p></table:table-cell></table:table-row>"
            ),
            "past the limit",
        ),
    ],
    ids=range(5),
)
def test_a_file_that_cannot_be_read_is_told_why(read, content, cause):
    with pytest.raises(LabelError, match=cause):
        read(content)


@pytest.mark.slow
def test_an_ingest_that_ends_with_no_image_exits_2(overread, site):
    film(site.export / "a", PresentationIntentType="FOR PROCESSING")
    done = overread("ingest", site.export, "--cohort", "chest", "--json", code=2)
    assert '"for_processing"' in done.stdout
    assert "1 since it is a raw image" in done.stderr
