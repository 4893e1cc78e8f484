"""A site's own words. All texts are model-written and model-labelled."""

import json

import pytest

from overread.core.choices import JudgeChoice
from overread.core.errors import ModelError
from overread.core.messages import Judgement, Request, Turn
from overread.judge.clinical.site_vocabulary import SiteVocabulary, site_name
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.judge.instruct import InstructJudge
from overread.services.folders import Folders
from overread.services.models.judges import choose_judge
from overread.services.models.vocabulary_file import site_vocabulary
from support import DATA, Scripted, pages

WORDS = """\
format = 1
[abbreviations]
PEFF = "pleural effusion"
[synonyms]
pneumothorax = ["dropped lung"]
[findings]
"Westermark sign" = { also = ["regional oligaemia"] }
"Rigler cord" = { device = true }
"ranke focus" = { kind_of = "granuloma" }
"""


def site(folder, text=WORDS):
    folder.mkdir(exist_ok=True)
    (folder / "vocabulary.toml").write_text(text, "utf-8-sig", newline="\r\n")
    return Folders(folder, folder / "models")


def ruling(judge, text, want):
    [reply] = judge.answer([Request((Turn("assistant", text),), want, "judge")], {})
    return reply.text


@pytest.mark.parametrize(
    ("report", "finding", "expected"),
    [
        ("Small left PEFF.", "effusion", "present"),
        ("No PEFFs.", "effusion", "absent"),
        ("Small left peff.", "effusion", "not_mentioned"),
        ("There is a dropped\nlung on the left.", "pneumothorax", "present"),
        ("Small pneumothorax.", "dropped_lung", "present"),
        ("Possible regional oligaemia.", "Westermark sign", "uncertain"),
        ("No Westermark sign. Rigler cord in place.", "westermark sign", "absent"),
        ("No Westermark sign. Rigler cord in place.", "Rigler cord", "present"),
        ("Ranke focus on the right.", "granuloma", "present"),
        ("Granuloma on the right.", "ranke focus", "not_mentioned"),
        ("Westermark sign. No effusion, edema or pneumothorax.", "No Finding", "absent"),
    ],
)
def test_a_report_is_read_in_the_sites_words(report, finding, expected, tmp_path):
    judge = choose_judge(site(tmp_path), JudgeChoice()).load()
    assert ruling(judge, report, Judgement("finding", reference=finding)) == expected


def test_a_reply_is_read_in_the_sites_words(tmp_path):
    want = Judgement("reading", "Is there an effusion?", options=(("yes", "yes"), ("no", "no")))
    judge = choose_judge(site(tmp_path), JudgeChoice()).load()
    assert ruling(judge, "There is a large PEFF.", want) == "yes"
    assert ruling(RULES_ONLY.load(), "There is a large PEFF.", want) != "yes"


def test_an_instruct_judge_is_shown_only_the_findings_and_in_known_words(tmp_path):
    prompts = []
    model = Scripted(lambda request: prompts.append(request.turns[-1].text) or "yes")
    judge = InstructJudge(model, site_vocabulary(site(tmp_path)))
    want = Judgement("finding", reference="PEFF")
    ruling(judge, "History: pneumonia.\nFindings: Left PEFF.\nAddendum: No mass.", want)
    assert prompts[0].splitlines()[:2] == [
        'Report: "Left pleural effusion.\\nAddendum: No mass."',
        'Finding: "pleural effusion"',
    ]
    assert ruling(judge, "History: effusion.\nFindings:", want) == "not_mentioned"
    assert len(prompts) == 1


def test_the_identity_follows_the_entries_and_not_the_comments(tmp_path):
    def identity(text):
        return choose_judge(site(tmp_path, text), JudgeChoice()).info.identity

    assert identity("format = 1") == RULES_ONLY.info.identity
    assert identity(WORDS) == identity(f"# Ours.\n{WORDS}") != RULES_ONLY.info.identity
    assert identity(WORDS) != identity(WORDS.replace("PEFF", "PLEF"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[synonyms]\nmass = ['lump']", "format"),
        ("format = 2", "format"),
        ("format = 1\n[synonym]", "synonym"),
        ("format = 1\n[synonyms]\nmass = ['spot']\nnodule = ['Spot']", "two meanings"),
        ("format = 1\n[abbreviations]\nB = 'bilateral'", "a model's answer"),
        ("format = 1\n[findings]\nblob = { kind_of = 'blip' }", "does not know"),
        ("format = 1\n[findings]\n'ranke nodule' = {}", "needs `kind_of`"),
        ("format = 1\n" + "#" * 2**18, "256 KiB"),
    ],
    ids=range(8),
)
def test_a_vocabulary_that_cannot_be_used_is_refused(text, cause, tmp_path):
    with pytest.raises(ModelError, match=cause):
        site_vocabulary(site(tmp_path, text))


@pytest.mark.slow
def test_an_audit_uses_it_and_the_report_names_it(overread, vault, tmp_path):
    case = DATA / "field-cases" / "drafts_from_hl7"
    overread("ingest", case / "export", "--cohort", "hl7", "--labels", case / "labels.csv")
    audit = ("audit", "--cohort", "hl7", "--reports", case / "drafts.csv", "--probes", "factuality")

    def accuracy():
        found = overread.json(*audit)["metrics"]
        return next(m["value"] for m in found if m["id"] == "factuality.accuracy" and not m["by"])

    assert accuracy() == 1
    site(vault.database.path.parent, "format = 1\n[abbreviations]\nsmall = 'no'\nlarge = 'no'")
    assert accuracy() < 1, "a ruling made without the vocabulary was used again"
    assert "entries of this site's own: 2" in overread("doctor").stdout
    overread("report", "--out", tmp_path / "out")
    assert "this site's vocabulary (2 entries)" in " ".join(pages(tmp_path / "out")).replace(
        "\u2019", "'"
    )
    assert (
        json.loads((tmp_path / "out/report.json").read_text())["judge"]["vocabulary"]["entries"]
        == 2
    )


@pytest.mark.parametrize("name", ["covid 19 pattern", "grade 9 90 sign", "sign 99"])
def test_a_findings_name_keeps_its_digits(name):
    marked = SiteVocabulary(format=1, findings={name: {}}).marked(name)
    assert site_name(marked.split()[-1]) == name
