"""Reading a report. Apart from Open-i, all texts are model-written and model-labelled."""

import re
import textwrap

import pytest
from hypothesis import given
from hypothesis import strategies as st

import open_i
from overread.battery.answers.free_text import ABOUT_THE_IMAGE, describes_findings, reference_of
from overread.core.messages import Judgement, Request, Turn
from overread.judge.compact.compact_judge import RULES_ONLY, Classifiers, CompactJudge
from overread.judge.reports.finding import finding_in
from overread.judge.reports.report import parse_report
from overread.judge.validation import labelled_rows
from overread.services.cohorts.ingest import ingest
from overread.services.models.report_reading import read_report
from support import DATA

FIELD_CASES = DATA / "field-cases"
REPORT = """\
EXAM: Chest, two views.
CLINICAL HISTORY: Pneumonia last month. Known lung nodule.
COMPARISON: Radiograph of 3/5/2021, which showed pulmonary edema.
FINDINGS: There has been no significant interval change in the moderate left pleural effusion. \
There is no evidence of focal consolidation, displaced rib fracture or pneumothorax. The cardiac \
silhouette is mildly enlarged. A small hiatal hernia cannot be excluded. The right chest tube has \
been removed. Incomplete resolution of the right lower lobe atelectasis. No suspicious pulmonary \
mass is seen.
IMPRESSION: Stable effusion."""
RULINGS = {
    **dict.fromkeys(("pneumonia", "nodule", "edema"), "not_mentioned"),
    **dict.fromkeys(("effusion", "cardiomegaly", "atelectasis"), "present"),
    **dict.fromkeys(("consolidation", "fracture", "pneumothorax", "chest tube", "mass"), "absent"),
    "hernia": "uncertain",
}


def misread(path):
    rows = labelled_rows.read_rows(path, "finding")
    said, _ = labelled_rows.timed_verdicts(rows, RULES_ONLY.load(), lambda *_: None)
    return {row.id: word for row, word in zip(rows, said, strict=True) if word != row.label}


@pytest.mark.parametrize(
    "case",
    [
        *("no_change_in", "nearly_resolved", "template_answers", "history_is_not_findings"),
        *("findings_after_preamble", "capitals_wrapped", "lower_case_lines"),
    ],
)
def test_a_field_case_holds(case):
    assert misread(FIELD_CASES / case / "rows.jsonl") == {}


def test_the_rules_keep_to_their_own_rows():
    assert misread(DATA / "judge" / "reports.jsonl") == {}


@pytest.mark.parametrize("case", [str, str.upper, str.lower])
@pytest.mark.parametrize("end", ["\n", "\r\n", "\\.br\\", "~", "_x000D_\n", "<br/>"])
def test_a_report_reads_the_same_however_it_is_wrapped(case, end):
    for width in range(20 + len(end), 100, 17):
        lines = [part for line in case(REPORT).split("\n") for part in textwrap.wrap(line, width)]
        assert {name: finding_in(end.join(lines), name) for name in RULINGS} == RULINGS, width


def test_a_report_is_divided_into_its_sections():
    report = parse_report(f"{REPORT}\nADDENDUM: No hernia.\nSigned by: Dr Grey")
    assert [section.kind for section in report.sections] == [
        *("technique", "history", "comparison", "findings", "impression", "addendum"),
        "administrative",
    ]
    assert report.text_of("impression") == "Stable effusion."
    assert [(s.presence, s.section) for s in report.statements if "hernia" in s.finding] == [
        ("absent", "addendum")
    ]


@pytest.mark.parametrize(
    ("text", "stated"),
    [
        (
            "No change in the moderate left pleural effusion.",
            [("pleural effusion", "present", "left", (), (), "moderate", "unchanged")],
        ),
        (
            "New 1.2 x 0.8 cm nodule in the RUL, which was not seen on the prior study.",
            [("nodule", "present", "right", ("lobe", "upper"), (12, 8), "", "new")],
        ),
        (
            "Right apical pneumothorax, nearly resolved. No left pneumothorax.",
            [
                ("pneumothorax", "present", "right", ("upper",), (), "", "better"),
                ("pneumothorax", "absent", "left", (), (), "", ""),
            ],
        ),
        (
            "Left basal opacity may represent atelectasis.",
            [
                ("opacity", "present", "left", ("lower",), (), "", ""),
                ("atelectasis", "uncertain", "left", ("lower",), (), "", ""),
            ],
        ),
        (
            "Effusion:\nSmall, bilateral, increased",
            [("pleural effusion", "present", "bilateral", (), (), "small", "worse")],
        ),
        (
            "ETT 4 cm above the carina.",
            [("endotracheal tube", "present", "", ("above", "carina"), (40,), "", "")],
        ),
        (
            "Enlarging 9 mm left parietal subdural hematoma.",
            [("subdural hemorrhage", "present", "left", ("brain", "parietal"), (9,), "", "worse")],
        ),
        (
            "Small right pneumothorax has markedly improved.",
            [("pneumothorax", "present", "right", (), (), "small", "better")],
        ),
        (
            "Rt. nodule measures 1,5 cm, previously 9 mm.",
            [("nodule", "present", "right", (), (15,), "", "")],
        ),
        ("B/L effusions.", [("pleural effusion", "present", "bilateral", (), (), "", "")]),
        (
            "Left PICC ends in the right atrium.",
            [("central venous catheter", "present", "left", ("atrium",), (), "", "")],
        ),
        ("Renal osteodystrophy.", [("osteodystrophy", "present", "", ("kidney",), (), "", "")]),
    ],
)
def test_a_statement_has_its_finding_and_details(text, stated):
    assert [
        (s.finding, s.presence, s.side, s.place, s.size_mm, s.severity, s.change)
        for s in parse_report(text).statements
    ] == stated


PIECES = [*".,:;?|~-\n\t ", "no ", "or ", "left ", "effusion ", "[x]", "[ ]", "Findings:", "<br>"]


@given(st.text() | st.lists(st.sampled_from([*PIECES, "Addendum ", '{"a":', "}"])).map("".join))
def test_any_text_is_read_and_none_gives_a_finding_that_it_does_not_name(text):
    assert finding_in(text, "pneumothorax") in ("absent", "not_mentioned")


@pytest.mark.parametrize("sulcus", ["Blunting of the posterior sulcus.", "Deep sulcus sign."])
def test_a_sulcus_of_the_chest_does_not_make_a_report_one_of_the_head(sulcus):
    assert finding_in(f"{sulcus} Mild edema.", "pulmonary edema") == "present"
    assert finding_in("Effaced sulci. Mild edema.", "pulmonary edema") == "not_mentioned"


@pytest.mark.parametrize(
    ("addendum", "mention"),
    [
        ("This is a skin fold and not a pneumothorax.", "absent"),
        ("The lucency is a bulla rather than a pneumothorax.", "absent"),
        ("It should read effusion instead of pneumothorax.", "absent"),
        ("It should read right pneumothorax instead of left pneumothorax.", "present"),
        ("The pneumothorax is on the right and not the left.", "present"),
        ("The basal opacity is atelectasis rather than pneumonia.", "present"),
    ],
)
def test_an_addendum_takes_back_the_finding_that_it_replaces(addendum, mention):
    assert finding_in(f"Left pneumothorax.\nADDENDUM: {addendum}", "pneumothorax") == mention


def test_drafts_with_hl7_escapes_are_scored_as_they_read(overread, vault):
    case = FIELD_CASES / "drafts_from_hl7"
    overread("ingest", case / "export", "--cohort", "hl7", "--labels", case / "labels.csv")
    found = overread.json(
        "audit", "--cohort", "hl7", "--reports", case / "drafts.csv", "--probes", "factuality"
    )
    [accuracy] = (m for m in found["metrics"] if m["id"] == "factuality.accuracy" and not m["by"])
    assert (accuracy["value"], accuracy["n"]) == (1, 4)


def test_a_carriage_return_in_a_cell_is_a_line_break(overread, vault):
    case = FIELD_CASES / "carriage_returns_in_list"
    found = overread.json(
        "ingest", case / "export", "--cohort", "c", "--labels", case / "labels.xlsx"
    )
    assert not any("x000d" in name for name in found["findings"])
    assert (
        found["findings"]["effusion"]["positive"],
        found["findings"]["effusion"]["negative"],
    ) == (2, 2)


def test_judge_read_shows_sections_statements_and_rulings(overread, tmp_path):
    (file := tmp_path / "report.txt").write_bytes(REPORT.replace("\n", "\r\n").encode("utf-16"))
    found = overread.json("judge", "read", file, "--findings", "nodule,No Finding,effusion")
    assert found["findings"] == {
        "nodule": "not_mentioned",
        "No Finding": "absent",
        "effusion": "present",
    }
    assert [each["read"] for each in found["sections"]] == [False, False, False, True, True]
    assert found["statements"][0]["finding"] == "pleural effusion"
    file.write_text("History: \x1b[31mfall\nFindings: Small left effusion.")
    shown = overread("judge", "read", file).stdout
    assert "History (not read)" in shown
    assert "\x1b" not in shown
    assert re.search(r"pleural effusion +present +left, small", shown)


def test_judge_read_rules_as_the_judge_does(folders, tmp_path):
    text = "A pneumothorax is air in the pleural space. The heart is enlarged."
    (file := tmp_path / "report.txt").write_text(text)
    assert read_report(folders, file, ["pneumothorax"]).findings == {
        "pneumothorax": "not_mentioned"
    }


def test_judge_read_refuses_a_file_that_is_no_single_report(overread, tmp_path):
    (file := tmp_path / "all.txt").write_text("No effusion.\n" * 20_000)
    assert "one report" in overread("judge", "read", file, code=2).stderr


@pytest.mark.slow
def test_it_agrees_with_the_people_who_coded_open_i(public_data):
    rows = open_i.coded_reports(public_data / "radiology-reports" / "openi.jsonl", "set-aside")
    for names, least in ((open_i.FINDINGS, 0.88), (["No Finding"], 0.8)):
        said = open_i.ours([(open_i.as_text(r, headed=True), n) for r in rows for n in names])
        assert open_i.f1(open_i.counts(rows, names, said).sum(axis=(0, 1))) >= least


@pytest.mark.parametrize(
    ("report", "conclusion"),
    [
        (f"{REPORT}\nSigned by: Dr Grey", "Stable effusion."),
        ("History: cough.\nFindings: Left mass.\nImpression: As above.", "Left mass.\nAs above."),
        ("IMPRESSION\n1. Left mass.\n2. Edema.\nADDENDUM: No mass.", "Edema.\nNo mass."),
        ("Indication: pneumonia.\nFindings:", ""),
        ("Impression: Left mass. Discussed with Dr Grey. CT is recommended.", "Left mass."),
    ],
)
def test_an_open_questions_reference_is_what_the_report_concludes(report, conclusion):
    assert reference_of(report) == conclusion


def test_a_draft_that_only_repeats_the_indication_describes_nothing():
    assert not describes_findings("Indication: Suspected pneumothorax.\nFindings: Report pending.")
    assert describes_findings("Indication: Fall.\nFindings: The lungs are clear.")


@pytest.mark.parametrize("question", [ABOUT_THE_IMAGE, "What are the findings?", ""])
@pytest.mark.parametrize(
    ("draft", "reference", "matches"),
    [
        ("Pneumothorax:\nNone", "Pneumothorax.", False),
        ("Pneumothorax:\nNone", "No pneumothorax.", True),
        ("THERE IS NO EVIDENCE OF\nPNEUMOTHORAX.", "Pneumothorax.", False),
        ("HISTORY: Left pneumothorax.\nFINDINGS: The heart is enlarged.", "Pneumothorax.", False),
        ("HISTORY: Left pneumothorax.\nFINDINGS: The heart is enlarged.", "Cardiomegaly.", True),
        ("No effusion\\.br\\Large right pneumothorax", "Right pneumothorax.", True),
        ("**Negative for:**\n* Effusion\n* Edema", "Edema.", False),
        ("| Finding | Seen |\n|---|---|\n| Edema | No |\n| Effusion | Yes |", "Effusion.", True),
        ("[ ] Edema\n[x] Effusion", "Edema.", False),
        ("Study: Chest radiograph showing a large left effusion.", "Effusion.", True),
        ("Cardiomegaly, often due to heart failure.\nThe lungs are clear.", "Cardiomegaly.", True),
        ("Left effusion.\nADDENDUM: There is no effusion.", "Left effusion.", False),
        ("Left effusion.", "Indication: Pneumonia.\nImpression: Left effusion.", True),
        ("A left pneumothorax.", "Pneumothorax:\nNone", False),
    ],
)
def test_a_draft_is_matched_as_a_report(draft, reference, matches, question):
    """The stand-in for the entailment model gives the wrong answer, so the rules must decide."""
    judge = CompactJudge(Classifiers(lambda *_: {"entailment": float(not matches)}, dict))
    request = Request((Turn("assistant", draft),), Judgement("match", question, reference), "judge")
    assert judge.answer([request], {})[0].scores == (float(matches),)


def test_a_sheets_columns_are_the_sections_of_its_report(folders, vault, tmp_path):
    (sheet := tmp_path / "labels.csv").write_text(
        "AccessionNumber,Impression,Findings,Edema\n"
        "A1001,Left effusion.,There is an old rib fracture. There is a small left effusion.,0\n"
    )
    ingest(folders, vault, "c", [FIELD_CASES / "drafts_from_hl7" / "export"], labels=sheet)
    [report] = (case.report for case in vault.cohorts.load("c").cases if case.report)
    assert reference_of(report) == "Left effusion."
    assert finding_in(report, "fracture") == "present"
