"""Each format of reports, as systems really write it, and what is passed over."""

import base64
import json
import random
import tracemalloc
import zipfile
from collections import Counter

import openpyxl
import pytest

from hospital_reports import EFFUSION, NORMAL, diagnostic_report, oru, segment, structured
from overread.ingest import limits, sources
from overread.ingest.redaction import Identifiers
from overread.ingest.reports.reading import read_reports
from overread.ingest.reports.version import Skipped


def found_in(*paths, **options):
    return [found for _, found in read_reports(sources.find(paths), **options)]


def brief(found):
    if isinstance(found, Skipped):
        return found.reason.value
    return next(iter(found.accessions.values()), ""), found.text


@pytest.fixture
def read(tmp_path):
    def from_file(content, name="reports.hl7", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return found_in(tmp_path / name, **options)

    return from_file


TWO = [oru("A101", NORMAL), oru("A102", EFFUSION)]
BOTH = [("A101", NORMAL), ("A102", EFFUSION)]
RESOURCES = [diagnostic_report(*each) for each in BOTH]
BUNDLE = {"resourceType": "Bundle", "entry": [{"resource": each} for each in RESOURCES]}
LOGGED = "2025-03-01 12:00:00.1|INFO|Server|\n<SB>\n{}<EB><R>\n\n"
SHEET = f'Accession Number,Report\nA101,"{NORMAL}"\nA102,"{EFFUSION}"\n'


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("plain.hl7", "".join(TWO)),
        ("unix.txt", "\n".join(TWO).replace("\r", "\n")),
        ("windows.dat", "\ufeff" + "".join(TWO).replace("\r", "\r\n")),
        ("wide.hl7", "".join(TWO).encode("utf-16")),
        ("mllp", "".join(f"\x0b{each}\x1c\r" for each in TWO)),
        ("batch.hl7", "FHS|^~\\&\rBHS|^~\\&\r" + "".join(TWO) + "BTS|2\rFTS|1\r"),
        ("engine.log", "".join(LOGGED.format(each.replace("\r", "<R>\n")) for each in TWO)),
        ("marks.hl7", "".join(TWO).replace("|", "#").replace("^", "$")),
        ("bundle.json", json.dumps(BUNDLE)),
        ("indented.json", "\ufeff" + json.dumps(BUNDLE, indent=2)),
        ("list.json", json.dumps(RESOURCES)),
        ("bulk.ndjson", "\r\n".join(map(json.dumps, RESOURCES))),
        ("sheet.csv", SHEET),
        ("titled.csv", "Reports of March\r\n\r\n" + SHEET.replace(",", ";").replace("\n", "\r\n")),
        ("excel.txt", SHEET.replace(",", "\t").encode("utf-16")),
    ],
    ids=lambda value: value if len(value) < 20 else "",
)
def test_every_way_of_saving_gives_the_same_reports(read, name, content):
    assert list(map(brief, read(content, name))) == BOTH


def test_a_workbook_a_folder_and_an_archive_give_them_too(tmp_path):
    book = openpyxl.Workbook()
    for row in [("Accession", "Report Text"), *BOTH]:
        book.active.append(row)
    book.save(tmp_path / "reports.xlsx")
    (tmp_path / "texts").mkdir()
    with zipfile.ZipFile(tmp_path / "texts.zip", "w") as archive:
        for number, text in BOTH:
            (tmp_path / "texts" / f"{number}.txt").write_text(text + "\n")
            archive.writestr(f"march/{number}.txt", text)
            structured(tmp_path / "sr" / number, number, text)
    for name in ("reports.xlsx", "texts", "texts.zip", "sr"):
        assert list(map(brief, found_in(tmp_path / name))) == BOTH, name


def test_hl7_lines_escapes_and_sections(read):
    [version] = read(
        oru(
            "A101",
            r"Heart \T\ lungs:~Normal.\.br\No effusion\F\fluid.",
            ("&IMP", "Normal chest."),
            ("&TCM", "Patient has a pneumothorax, she says."),
            ("&ADT", "A nodule was overlooked."),
            f31="^Cough",
        )
        + "ZDS|1.2.3.4^RIS^Application^DICOM\r"
    )
    lines = "Heart & lungs:\nNormal.\nNo effusion|fluid."
    assert version.text == f"{lines}\n\nIMPRESSION:\nNormal chest."
    assert version.addenda == ("A nodule was overlooked.",)
    assert (version.study_uid, version.date, version.modality) == ("1.2.3.4", "2025-03-01", "CR")
    assert (version.procedure, version.indication) == ("XR CHEST", "Cough")


@pytest.mark.parametrize(
    ("stated", "codec", "given"),
    [("8859/2", "iso8859_2", None), ("8859/2", "utf_8", None), ("", "cp1250", "cp1250")],
)
def test_the_character_set_is_the_messages_own_or_the_one_given(read, stated, codec, given):
    text = "Read in Łódź. No effusion."
    [version] = read(oru("A101", text, charset=stated).encode(codec), encoding=given)
    assert version.text == text


def attached(content):
    data = base64.b64encode(content).decode()
    return oru("A101") + segment("OBX", f2="ED", f5=f"^^^Base64^{data}", f11="F") + "\r"


def test_rtf_and_html_become_text_without_what_is_struck_out(read):
    assert read(attached(rb"{\rtf1\ansi No \b effusion\b0 .\par Normal.}"))[0].text == (
        "No effusion.\nNormal."
    )
    page = "<div><p><del>No</del>Small effusion &amp; edema.</p><p>Stable.</p></div>"
    resource = json.dumps(diagnostic_report("A101", page, "text/html"))
    assert read(resource, "one.json")[0].text == "Small effusion & edema.\nStable."


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (oru("A9", NORMAL).replace("ORU^R01", "ADT^A01"), "not_a_report"),
        (oru("A9", "Sodium 140.", f24="CH"), "not_radiology"),
        (oru("", NORMAL), "no_accession"),
        (oru("A9"), "no_text"),
        (attached(b"%PDF-1.4"), "attachment"),
        (oru("A9", "é", charset="KLINGON"), "character_set"),
        ("MSH|broken\r", "damaged"),
        (oru("A9", "There is no", "pneumothorax.")[:-15] + "\r", "damaged"),
        ("\x0b" + oru("A9", "There is no"), "damaged"),
        (oru("A9", "word " * 1000), "too_large"),
    ],
    ids=lambda value: value if len(value) < 16 else "",
)
def test_a_bad_message_is_counted_and_the_rest_are_read(read, monkeypatch, bad, reason):
    monkeypatch.setattr(limits, "REPORT_BYTES", 2000)
    assert list(map(brief, read(bad.join(TWO)))) == [BOTH[0], reason, BOTH[1]]


@pytest.mark.parametrize(
    ("name", "first", "middle", "last"),
    [
        ("a.hl7", TWO[0], attached(rb"{\rtf1\ansicpg1252 \u233? \'e9 {\*\x y} No.}"), TWO[1]),
        ("b.hl7", TWO[0], oru("A9", r"\X4142\ \.sp2\ x", ("&ADT", "y"), charset="8859/2"), TWO[1]),
        ("c.ndjson", *(json.dumps(RESOURCES[n]) + "\n" for n in (0, 0, 1))),
    ],
    ids=lambda value: value if len(value) < 10 else "",
)
def test_no_damage_to_one_message_reaches_its_neighbours(read, name, first, middle, last):
    draw = random.Random(0)
    for _ in range(150):
        damaged = bytearray(middle.encode())
        for _ in range(draw.randint(1, 4)):
            # A message that loses its first bytes cannot be told from the end of the one before.
            damaged[draw.randrange(4, len(damaged) - 1)] = draw.choice(b'|^~\\&"{}[9A\0\xff')
        found = list(map(brief, read(first.encode() + damaged + last.encode(), name)))
        assert [found[0], found[-1]] == BOTH, bytes(damaged)


def test_a_bad_row_is_counted_and_the_rest_are_read(read):
    rows = f'1.23E+11,"{NORMAL}"\nA9,No effusion, but a pneumothorax.\nA8,\nA102'
    assert list(map(brief, read(SHEET.replace("A102", rows), "sheet.csv"))) == [
        *(BOTH[0], "rounded_accession", "damaged", "no_text", BOTH[1])
    ]


@pytest.mark.parametrize("rest", ["\nEffusion.", "\n\nSmall effusion, left.\n2. A nodule.\nSigned"])
def test_a_text_that_runs_on_without_quotation_marks_is_not_read_in_part(read, rest):
    sheet = f"Accession,Report\nA100,The heart is normal.{rest}\nA101,{NORMAL}\n\n(2 rows affected)"
    assert [*map(brief, read(sheet, "reports.csv"))][:2] == ["damaged", ("A101", NORMAL)]


@pytest.mark.parametrize(
    "names", [("Bär", "BAER"), ("Muñoz", "MUNOZ"), ("Müller", "MUELLER"), ("O'Brien", "OBRIEN")]
)
def test_a_name_is_cut_with_or_without_its_accents(read, names):
    for recorded, written in (names, names[::-1]):
        text = f"{written} fell."
        [found] = read(oru("A101", text, name=f"{recorded}^Ana", f13=text))
        for cut in (found.text, found.indication, Identifiers((recorded,)).cut_from(text)):
            assert cut == "[removed] fell."


def test_one_date_far_down_a_sheet_says_which_number_is_the_month(read):
    rows = "A101,Normal.,02/01/2025 10:00\n" + "\n" * 5000 + "A101,Normal.,01/13/2025 09:30\n"
    found = read(f"Accession,Report,Signed At\n{rows}", "sheet.csv")
    assert [each.issued for each in found] == ["2025-02-01T10:00:00", "2025-01-13T09:30:00"]


def test_fhir_follows_its_references_into_other_files(tmp_path):
    patient = {"resourceType": "Patient", "id": "7", "identifier": [{"value": "M55123"}]}
    patient["name"] = [{"family": "Okapi", "given": ["Wendeline"]}]
    order = {"resourceType": "ServiceRequest", "id": "9", "identifier": RESOURCES[0]["identifier"]}
    report = diagnostic_report("", "Wendeline Okapi has clear lungs.", identifier=[])
    report |= {"subject": {"reference": "Patient/7"}, "conclusion": "Normal."}
    report["basedOn"] = [{"reference": "https://fhir.example/r4/ServiceRequest/9"}]
    for each in (report, patient, order):
        (tmp_path / f"{each['resourceType']}.ndjson").write_text(json.dumps(each))
    version = found_in(tmp_path)[0]
    assert brief(version) == (
        "A101",
        "[removed] has clear lungs.\n\nIMPRESSION:\nNormal.",
    )
    assert version.patient.ids == ("M55123",)


@pytest.mark.parametrize(
    ("parts", "continuity", "text"),
    [
        (
            ["There is no", ["Pneumothorax"], "today."],
            "CONTINUOUS",
            "There is no Pneumothorax today.",
        ),
        (["No effusion", "Left pneumothorax"], "CONTINUOUS", "No effusion\nLeft pneumothorax"),
        (["No effusion", ["Pneumothorax"]], "SEPARATE", "No effusion\nPneumothorax."),
    ],
)
def test_the_items_of_a_structured_report_run_on_only_in_a_sentence(
    tmp_path, parts, continuity, text
):
    [version] = found_in(structured(tmp_path / "sr", "A101", *parts, continuity=continuity))
    assert version.text == text


def test_the_patients_own_identifiers_are_cut_and_other_numbers_stay(read):
    said = "Mr Mass, WENDELINE (0055123, born 02/03/1961, A101). Mass of 12 mm, as on A99 of 2024."
    [version] = read(oru("A101", said, patient="55123", name="Mass^Wendeline"))
    assert version.text == (
        "Mr [removed] ([removed], born [removed], [removed]). Mass of 12 mm, as on A99 of 2024."
    )


@pytest.mark.parametrize("name", ["year.hl7", "year.csv", "year.json"])
def test_a_long_file_is_never_held_in_memory(tmp_path, name):
    """The bulk lies in a field that no reader keeps."""
    bulk, count = "x" * 50_000, 200
    entry = {"resource": RESOURCES[0] | {"id": bulk}}
    content = {
        "year.hl7": (TWO[0] + f"ZZZ|{bulk}\r") * count,
        "year.csv": "Accession,Report,Other\n" + f"A101,{NORMAL},{bulk}\n" * count,
        "year.json": json.dumps({"resourceType": "Bundle", "entry": [entry] * count}, indent=1),
    }
    (tmp_path / name).write_text(content.pop(name))
    tracemalloc.start()
    read = Counter(brief(found) for _, found in read_reports(sources.find([tmp_path / name])))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read == {BOTH[0]: count}
    assert peak < len(bulk) * count / 4


def test_every_public_sample_is_read_or_passed_over_with_its_reason(public_data):
    """The log's statuses were counted from OBR-25 and OBX-11. Three messages state none."""
    outcomes = Counter(
        (source.name, found.reason if isinstance(found, Skipped) else found.status)
        for source, found in read_reports(sources.find([public_data / "report-formats"]))
    )
    assert outcomes == {
        ("NOTICE.md", "unknown_format"): 1,
        ("fhir-r4-diagnosticreport.json", "not_radiology"): 1,
        ("oru-dcm4che.hl7", "final"): 1,
        ("oru-multiline.hl7", "final"): 1,
        ("scout-interface.log", "final"): 28,
        ("scout-interface.log", "preliminary"): 25 + 3,
        ("scout-interface.log", "no_text"): 4,
        ("sr-basic-text.dcm", "preliminary"): 1,
        ("sr-comprehensive.dcm", "final"): 1,
        ("sr-tid1500-groups.dcm", "machine_made"): 1,
        ("sr-tid1500.dcm", "machine_made"): 1,
    }
