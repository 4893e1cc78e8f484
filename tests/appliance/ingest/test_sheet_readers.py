"""A sheet with a row for each reader or box gives one label by a stated rule."""

import json

import pytest

from exports import film, picture
from overread.analysis.cautions.cohort_cautions import cautions_about
from overread.analysis.cohorts.cohort_summary import summarise_cohort, with_readers
from overread.core.consensus import DisagreementRule
from overread.core.errors import LabelError
from overread.core.plan import Plan
from overread.ingest.sheets.cells import Vocabulary
from overread.ingest.sheets.labels import Hints, read_sheet
from overread.ingest.sheets.wording import read_wording
from overread.services.cohorts.listing import describe_cohort
from overread_tui.screens.cohorts.cohort import format_cohort

WORDING = read_wording()
# Effusion: a is seen by 2 of 3 readers, b by 1 of 3, c by none, and d by 1 of 2.
VINDR = """image_id,class_name,class_id,rad_id,x_min,y_min,x_max,y_max
a,Pleural effusion,10,R1,1,2,3,4
b,Pleural effusion,10,R1,1,2,3,4
a,Cardiomegaly,3,R1,1,2,3,4
a,Pleural effusion,10,R2,1,2,3,4
a,No finding,14,R3,,,,
b,Pleural effusion,10,R1,5,6,7,8
b,Pleural effusion,10,R1,2,6,7,8
b,Other lesion,9,R2,1,2,3,4
b,No finding,14,R3,,,,
c,No finding,14,R1,,,,
c,No finding,14,R2,,,,
c,No finding,14,R3,,,,
d,Pleural effusion,10,R1,1,2,3,4
d,No finding,14,R2,,,,
"""


@pytest.fixture
def labels(tmp_path):
    def of(text, finding, rule=None, **hints):
        (tmp_path / "s.csv").write_text(text)
        stated = Hints(disagreement=rule and DisagreementRule(rule), **hints)
        entries = read_sheet(tmp_path / "s.csv", WORDING, stated).entries
        return [entry.labels[finding] for entry in entries]

    return of


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (None, ["yes", "no", "no", ""]),
        ("any", ["yes", "yes", "no", "yes"]),
        ("unanimous", ["", "", "no", ""]),
    ],
)
def test_a_reader_has_one_vote_however_many_boxes(labels, rule, expected):
    assert labels(VINDR, "pleural effusion", rule) == expected


@pytest.mark.parametrize(
    ("votes", "majority", "any_reader"),
    [("1,,", "yes", "yes"), ("1,?,?", "", "yes"), ("0,0,?", "no", ""), (",,", "", "")],
)
def test_a_blank_is_no_vote_and_uncertain_is_not_negative(labels, votes, majority, any_reader):
    rows = "".join(f"A,R{n},{vote}\n" for n, vote in enumerate(votes.split(",")))
    wide = f"Accession,Mass_R1,Mass (reader 2),Reader 3 mass\nA,{votes}\nB,0,0,0\n"
    for text in (f"Accession,Reader,Mass\n{rows}", wide):
        assert labels(text, "mass")[0] == majority
        assert labels(text, "mass", "any")[0] == any_reader


def test_an_adjudicator_or_a_finding_s_own_column_decides(labels):
    assert labels("Accession,Reader,Mass\nA,X,1\nA,Y,1\nA,Adjudicator,0\n", "mass") == ["no"]
    assert labels("Accession,Mass R1,Mass R2,Mass\nA,1,1,0\n", "mass") == ["no"]


def test_rows_that_name_no_reader_need_a_stated_rule(labels):
    text = "Accession,Mass\nA,1\nA,0\nA,0\n"
    assert labels(text, "mass", "majority") == ["no"]
    assert labels("Accession,Finding\nA,Mass\nA,Edema\nB,Edema\n", "mass", "any") == ["yes", "no"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Accession,Reader,Mass\nA,X,1\nA,x,0\n", "Rows 2 and 3"),
        ("Accession,Reader,Labels\nA,X,Mass\nA,X,No finding\n", "Rows 2 and 3"),
        ("Accession,Reader,Mass,Sex\nA,X,1,F\nA,Y,1,M\n", "different groups"),
        ("Accession,Reader,Mass\nA,X,1\nA,Y,0\n,Z,1\n", "Row 4 has a finding and no key"),
        ("ImageId,EncodedPixels\n1.2,5 3\n1.2,-1\n", "Rows 2 and 3"),
    ],
)
def test_what_no_rule_explains_is_refused(labels, text, cause):
    with pytest.raises(LabelError, match=cause):
        labels(text, "mass")


def test_a_zero_beside_a_box_is_about_that_box(labels):
    assert labels("Accession,x,y,Mass,Edema\nA,1,2,1,0\nA,3,4,0,1\n", "mass") == ["yes"]


def test_the_masks_of_siim(site):
    for number in "123":
        film(site.export / number, SOPInstanceUID=f"1.2.{number}")
    summary = site("ImageId, EncodedPixels\n1.2.1, 9 2 40 3\n1.2.2, -1\n1.2.1, 70 1\n1.2.3,-1\n")
    counts = summary.findings["pneumothorax"]
    assert (counts.positive, counts.negative, summary.combined_rows) == (1, 2, 1)
    assert "taken for a pneumothorax" in summary.warnings[0]
    with pytest.raises(LabelError, match="name no finding: Mask"):
        site("ImageId,Mask\n1.2.1,9 2 40 3\n1.2.2,-1\n")


def test_the_rule_and_its_counts_reach_the_ui_and_the_report_until_labels_change(site):
    for name in "abcd":
        picture(site.export / f"{name}.png")
    foreseen, summary = site(VINDR, dry_run=True), site(VINDR)
    assert foreseen.readers == summary.readers
    assert summary.as_json()["readers"]["pleural effusion"] == {
        "rules": ["majority"],
        "cases": 4,
        "disagreed": 3,
        "positive": 1,
        "negative": 1,
        "unlabelled": 1,
    }
    assert any("readers disagreed: 4 of 8. A label needs a majority" in w for w in summary.warnings)
    shown = format_cohort(describe_cohort(site.vault, "chest"), None).plain
    assert "pleural effusion: 3 of 4 (1 positive, 1 negative, 1 unlabelled)" in shown

    findings = ["pleural effusion"]
    counts = with_readers(summarise_cohort(site.cohort, findings), site.cohort, findings)
    [caution] = (each for each in cautions_about(counts, Plan(), []) if "readers" in each.fact)
    assert "majority" in caution.fact
    assert "may flatter" in caution.effect
    assert caution.detail.endswith(": pleural effusion under 11, under 11, under 11.")

    again = site("File,Pleural effusion\na,1\nb,1\nc,0\nd,0\n", paths=[])
    assert list(again.readers) == ["cardiomegaly"]


@pytest.mark.slow
def test_the_command_takes_the_rule_and_a_finding_s_name(overread, site):
    film(site.export / "a", AccessionNumber="A")
    (sheet := site.scratch / "s.csv").write_text("Accession,Rater,Target\nA,Quarrel,1\nA,Y,0\n")
    flags = ["--column", "Target=finding:Rib fracture", "--disagreement", "any"]
    done = overread("ingest", site.export, "--cohort", "chest", "--labels", sheet, *flags)
    lines = {" ".join(line.split()) for line in done.stdout.splitlines()}
    assert {"rib fracture 1 0 0", "rib fracture 1 1 1 0 0", DisagreementRule.ANY.sentence} <= lines
    assert "uarrel" not in json.dumps([*map(dict, site.vault.database.rows("SELECT * FROM cases"))])


@pytest.mark.parametrize("name", ["Effusion consensus", "Effusion_final", "Adjudicated effusion"])
def test_an_adjudicators_column_overrules_the_readers_where_it_is_filled(labels, name):
    text = f"File,Effusion R1,Effusion R2,{name}\na,1,1,0\nb,0,1,1\nc,1,1,\n"
    for blank in ("", "no"):
        assert labels(text, "effusion", vocabulary=Vocabulary(blank)) == ["no", "yes", "yes"]


@pytest.mark.parametrize("name", ["Consensus read", "Ground truth", "Adjudicator 2"])
def test_an_adjudicators_row_overrules_the_readers(labels, name):
    assert labels(f"File,Reader,Effusion\na,R1,1\na,R2,1\na,{name},0\n", "effusion") == ["no"]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("File,Reader,Effusion\na,R1,1\na,R2,0\na,AI,1\n", "Row 4 seems to name a model"),
        ("File,Finding,Status\na,effusion,present\nb,effusion,absent\n", "Row 3 .* absent"),
        ("File,Finding,Negated\na,effusion,0\nb,effusion,1\n", "Row 3 .* absent"),
        ("File,Effusion (0=yes 1=no)\na,1\nb,0\n", "another meaning"),
        ("File,Effusion (no=1; yes=2)\na,1\nb,1\n", "another meaning"),
    ],
)
def test_a_layout_that_would_turn_a_label_round_is_refused(labels, text, said):
    with pytest.raises(LabelError, match=said):
        labels(text, "effusion")


def test_a_legend_that_agrees_is_read(labels):
    text = "File,Effusion (1=yes 0=no)\na,1\nb,0\n"
    assert labels(text, "effusion") == ["yes", "no"]
