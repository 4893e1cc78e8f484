"""Files that are nested too deep, or that hold text too long for a prompt, are refused by name."""

import io
import json
import zipfile

import pytest

from overread.core.documents import TooDeep
from overread.core.errors import LabelError, OverreadError
from overread.ingest.reports.fhir import References, read_fhir
from overread.ingest.reports.version import SkipReason
from overread.ingest.sheets.labels import read_sheet
from overread.ingest.sheets.questions import read_questions
from overread.ingest.sheets.wording import read_wording
from overread.judge.validation.labelled_rows import parsed_rows
from overread.report import signing
from overread.report.chai import card
from overread.services.audit.attacks.files import read_attacks
from overread.services.audit.plans import read_plan
from overread.services.audit.profiles.files import read_profile
from overread.services.folders import Folders
from overread.services.models.vocabulary_file import site_vocabulary
from overread.services.models.weights_file import error_weights
from overread.services.review import offline, submissions
from overread.services.settings import site_settings
from overread.vault import backup, keys
from overread_models.artifact import read_manifest
from overread_models.weights import Weights

READERS = {
    "plan.toml": read_plan,
    "profile.toml": lambda path: read_profile(str(path)),
    "attacks.toml": read_attacks,
    "wording.toml": read_wording,
    "settings.toml": lambda path: site_settings(path.parent),
    "vocabulary.toml": lambda path: site_vocabulary(Folders(path.parent, path.parent)),
    "weights.toml": lambda path: error_weights(Folders(path.parent, path.parent)),
    "questions.json": read_questions,
    "grades.json": submissions._read,
    "page-grades.json": lambda path: offline._decrypt_grades(None, path),
    "rows.jsonl": lambda path: parsed_rows(path, "reading", lambda row, _: row, ""),
    "report.json": lambda path: signing._parse_signature(path.read_bytes(), path.name),
    "backup.json": lambda path: backup._read_manifest(path.parent),
    "keys.json": keys.read_ring,
    "config.json": lambda path: Weights(path.parent).config(),
    "manifest.json": lambda path: read_manifest(path.parent),
    "card.xml": lambda path: card.parse(path.read_bytes()),
}


@pytest.mark.parametrize("depth", [300, 5000])
@pytest.mark.parametrize("name", READERS)
def test_a_deeply_nested_file_is_bad_input(tmp_path, name, depth):
    lists = "[" * depth + "]" * depth
    texts = {".toml": f"format = 1\nname = {lists}", ".xml": "<a>" * depth + "</a>" * depth}
    path = tmp_path / name
    path.write_text(texts.get(path.suffix, f'{{"format": 1, "question": {lists}}}'))
    with pytest.raises(TooDeep, match="nested more than 64 levels") as refusal:
        READERS[name](path)
    assert refusal.value.exit_code == 2


def test_a_deeply_nested_line_or_cell_is_refused(tmp_path):
    (lines := tmp_path / "questions.jsonl").write_text('{"image": "a.png"}\n' + "[" * 5000)
    with pytest.raises(TooDeep, match="Line 2 of the question set"):
        read_questions(lines)
    names = {"t": "table", "x": "text"}.items()
    spaces = " ".join(
        f'xmlns:{k}="urn:oasis:names:tc:opendocument:xmlns:{v}:1.0"' for k, v in names
    )
    cell = f"<t:table-cell><x:p>{'<x:span>' * 5000}{'</x:span>' * 5000}</x:p></t:table-cell>"
    with zipfile.ZipFile(sheet := tmp_path / "labels.ods", "w") as archive:
        archive.writestr(
            "content.xml", f"<t:table {spaces}><t:table-row>{cell}</t:table-row></t:table>"
        )
    with pytest.raises(OverreadError, match="The sheet cannot be read"):
        read_sheet(sheet, read_wording())


@pytest.mark.parametrize("after", ["", '\n{"resourceType": "Patient"}'])
def test_a_deeply_nested_fhir_resource_is_counted_as_damaged(after):
    lists = "[" * 300 + "]" * 300
    text = f'{{"resourceType": "DiagnosticReport", "conclusion": "Clear.", "note": {lists}}}{after}'
    [found] = read_fhir(io.BytesIO(text.encode()), References())
    assert found.reason is SkipReason.DAMAGED


def secret(length):
    return ("Mrs Secret " * length)[: length - 1] + "?"


@pytest.mark.parametrize(
    ("field", "longest", "holding"),
    [
        ("question", 2000, secret),
        ("answer", 20_000, secret),
        ("options", 2000, lambda n: ["yes", secret(n)]),
        ("paraphrases", 2000, lambda n: [secret(n)]),
        ("paraphrases", 20, lambda n: [f"Secret {each}?" for each in range(n)]),
        ("category", 200, secret),
        ("race", 200, secret),
    ],
)
def test_a_question_set_has_limits_and_names_the_row(tmp_path, field, longest, holding):
    def read(size):
        row = {"image": "a.png", "question": "Is it clear?", "answer": "yes"}
        rows = [row, {**row, "image": "b.png", field: holding(size)}]
        (path := tmp_path / "questions.json").write_text(json.dumps(rows))
        return read_questions(path)

    assert len(read(longest).questions) == 2
    with pytest.raises(LabelError, match=f"Row 2 .*{longest:,}") as refusal:
        read(longest + 1)
    assert "Secret" not in refusal.value.cause + refusal.value.remedy


@pytest.mark.parametrize("above", [0, 60])
def test_a_huge_cell_of_a_csv_file_is_called_that(tmp_path, above):
    rows = ["image,question,answer", *(f"{n}.dcm,Is it?,yes" for n in range(above))]
    (path := tmp_path / "set.csv").write_text("\n".join([*rows, f"a.dcm,{'x' * 2**21},yes"]))
    with pytest.raises(OverreadError, match=f"After row {above + 1}, a cell has over"):
        read_questions(path)


def test_a_published_set_leaves_a_huge_question_out(tmp_path):
    row = {"question_id": 1, "image": "a.png", "text": "Is it clear?", "answer": "yes"}
    rows = [row, {**row, "text": secret(1_000_000)}]
    (path := tmp_path / "cares.jsonl").write_text("\n".join(map(json.dumps, rows)))
    found = read_questions(path)
    assert (len(found.questions), [each.number for each in found.rejected]) == (1, [2])


@pytest.mark.parametrize(
    ("sheet", "where"),
    [
        (f"Accession,mass,Indication\nA1,1,Cough\nA2,0,{secret(2001)}", "indication in row 3"),
        (f"Accession,{'x' * 201}\nA1,1\nA2,0", "column 2"),
        (f"Accession,Finding Labels\nA1,mass\nA2,{'secret' * 40}", "finding in row 3"),
        (f"Accession,mass,race\nA1,1,Asian\nA2,0,{secret(201)}", "group in row 3"),
    ],
    ids=["indication", "heading", "list", "group"],
)
def test_a_label_sheet_has_limits_on_what_goes_into_a_prompt(tmp_path, sheet, where):
    (path := tmp_path / "labels.csv").write_text(sheet)
    with pytest.raises(LabelError, match=f"{where} has .* characters, and the limit") as refusal:
        read_sheet(path, read_wording())
    assert "secret" not in refusal.value.cause.lower()


@pytest.mark.parametrize(
    ("question", "paraphrases", "fault"),
    [(secret(2001), 1, "limit is 2,000"), ("Is there a mass?", 21, "over 20 paraphrases")],
    ids=["long", "many"],
)
def test_a_wording_file_has_limits(tmp_path, question, paraphrases, fault):
    lines = json.dumps([f"Mass {n}?" for n in range(paraphrases)])
    text = f'format = 1\n[findings.mass]\nquestion = "{question}"\nparaphrases = {lines}'
    (path := tmp_path / "wording.toml").write_text(text)
    with pytest.raises(LabelError, match=fault):
        read_wording(path)


def test_no_finding_has_a_name_too_long_for_a_question():
    with pytest.raises(LabelError, match="limit is 200"):
        read_wording().phrasings("x" * 201)
