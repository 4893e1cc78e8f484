"""The task `errors`. The reports and the errors expected of them are model-written."""

import json

import pytest
from click.testing import CliRunner

from overread.battery.answers.free_text import describes_findings
from overread.battery.registry import probes
from overread.cli.judge import check
from overread.core.draft_errors import DraftErrors
from overread.core.errors import LabelError, ModelError
from overread.core.hashing import digest
from overread.core.messages import Judgement, Reply, Request, Turn
from overread.core.stored_requests import key_of, parse_request, request_as_json
from overread.judge import version
from overread.judge.clinical.site_vocabulary import SiteVocabulary
from overread.judge.compact.compact_judge import Classifiers, CompactJudge
from overread.judge.errors.weights import model_written_weights
from overread.judge.instruct import InstructJudge
from overread.judge.validation.error_counts import read_drafts
from overread.services.models.weights_file import error_weights
from support import DATA, FAILURE, Scripted

RULES = CompactJudge()
NORMAL = "The lungs are clear."


def asked(report, draft, prior_shown=False):
    want = Judgement("errors", reference=report, prior_shown=prior_shown)
    return Request((Turn("assistant", draft),), want, "judge")


def ruling(report, draft, judge=RULES, prior_shown=False):
    [reply] = judge.answer([asked(report, draft, prior_shown)], {})
    return DraftErrors.of(reply)


def kinds(*arguments, **keywords):
    return " ".join(sorted(each.kind for each in ruling(*arguments, **keywords).errors))


def headed(findings, impression):
    return f"FINDINGS: {findings}\nIMPRESSION: {impression}"


LEFT = "Left effusion."
CASES = {
    "": [
        (NORMAL, "No effusion. No pneumothorax. The heart is normal. The airways are patent."),
        (NORMAL, "COMPARISON: None.\nFINDINGS: No prior study is available for comparison."),
        ("Bilateral effusions.", "Left effusion. Right effusion."),
        (headed(LEFT, LEFT), "There is fluid in the left pleural space."),
        (LEFT, "There is an effusion."),
        ("8 mm nodule.", "0.8 cm nodule."),
        ("Right lower lobe opacity, consistent with pneumonia.", "RLL pneumonia."),
        ("Right lower lobe opacity.", "Right lower lobe consolidation."),
        ("Increased interstitial markings.", "Interstitial opacities."),
        ("ETT tip 4 cm above the carina.", "Endotracheal tube 3.5 cm above the carina."),
        ("Right PICC ends at the cavoatrial junction.", "Right PICC ends in the SVC."),
        ("Stable cardiomegaly.", "The heart is enlarged, unchanged."),
        ("An azygos lobe is noted.", "There is an azygos lobe."),
        ("Left effusion.", "Left effusion. Abnormal chest radiograph."),
        ("Abnormal chest.", "This is not a normal chest X-ray."),
        (NORMAL, "Evaluated for abnormalities. The lungs are clear."),
        (NORMAL, "The film was assessed for pneumothorax and effusion. The lungs are clear."),
        (NORMAL, "The lungs are clear. The spine is not seen on the lateral view."),
        ("Left basal opacity. The left hemidiaphragm is not seen.", "Left basal opacity."),
        ("Left pneumothorax.", "The left pleural space is filled with air."),
        ("Left effusion.", "The left pleural space is full of fluid."),
        (NORMAL, "The lungs are filled with air. The pleural space is not filled with air."),
        ("Basal opacity, atelectasis or pneumonia.", "Basal pneumonia or atelectasis."),
        ("Right nodule, likely a granuloma.", "Right granuloma."),
        (headed("Right upper lobe nodule.", "Right granuloma."), "Right upper lobe granuloma."),
        ("Right IJ catheter.", "Right central line."),
        ("Right chest port.", "Right jugular port."),
        ("Lingular pneumonia.", "Pneumonia in the left lower zone."),
        ("Bilateral cervical ribs.", "There are cervical ribs on both sides."),
        (NORMAL, "No cervical rib or dextrocardia. The lungs are clear."),
        ("Artifact from EKG leads. The lungs are clear.", NORMAL),
        ("Artifact from EKG leads.", "EKG leads overlie the chest."),
        (NORMAL, "Pleural spaces appear free. Tracheal air column lies centrally. Lungs clear."),
        (NORMAL, "Symmetric nodular densities represent nipple shadows. The lungs are clear."),
        (NORMAL, "There is gas in the bowel loops in the upper abdomen. Air is in the trachea."),
        ("Atelectasis or infiltrate.", "An opacity may represent atelectasis or infiltrate."),
        ("Prominent hila.", "Bilateral hilar enlargement."),
        ("Hyperinflated lungs.", "Lung volumes are increased."),
        ("Compression fracture of T12.", "Wedge compression deformity of T12."),
    ],
    "missed": [
        (headed(LEFT, LEFT), NORMAL),
        ("Left effusion. Right effusion.", LEFT),
        ("Right lower lobe pneumonia.", "Right lower lobe opacity."),
        ("Left basal opacity, which may be atelectasis or scarring.", NORMAL),
        ("Hydropneumothorax on the left.", LEFT),
        ("An azygos lobe is noted.", NORMAL),
        ("Abnormal chest radiograph.", NORMAL),
        ("Atelectasis or pneumonia.", "Possible atelectasis."),
        ("Pneumonia or atelectasis.", "Possible atelectasis."),
        ("Left apical bulla or pneumothorax.", "Possible left apical bulla."),
        ("Right lung nodule and a calcified granuloma.", "Right calcified granuloma."),
        ("Right calcified granuloma. Right upper lobe opacity.", "Right calcified granuloma."),
        ("Right lung opacity. Right lung scarring.", "Right lung scarring."),
        ("Right IJ catheter. Right PICC.", "Right PICC."),
        ("Right IJ line. Right subclavian line.", "Right IJ line."),
        ("Right dialysis catheter and a right port.", "Right port."),
        ("Cardiomegaly and a left cervical rib.", "Cardiomegaly."),
        ("Right-sided aortic arch, no effusion.", NORMAL),
        ("Monitoring leads overlie the chest.", NORMAL),
        ("Left pneumothorax.", "<think>A left pneumothorax?</think>The lungs are clear."),
    ],
    "false_finding": [
        (NORMAL, "A pacemaker is present, with leads in the right atrium and right ventricle."),
        (LEFT, "Left effusion. Right effusion."),
        (NORMAL, "Abnormal chest radiograph."),
        (NORMAL, "The lungs do not look normal."),
        (NORMAL, "The lungs are clear. The heart is not visible in this X-ray."),
        (NORMAL, "The lungs are clear. There is no heart."),
        ("Thoracic scoliosis.", "Thoracic scoliosis. Abnormal chest."),
        ("Cardiomegaly.", "Cardiomegaly. The right hilum is abnormal."),
        (NORMAL, "The pleural space is filled with air."),
        (NORMAL, "The heart, which pumps blood throughout the body, is enlarged."),
        (NORMAL, "The pleura is a membrane, and there is air in the left pleural space."),
        (NORMAL, "There is free air in the abdomen beside the colon."),
        (NORMAL, "Gas under the diaphragm above the stomach."),
        (NORMAL, "There is a tube that carries air into the trachea."),
        (NORMAL, "The left lung appears white, and the background is black."),
        (NORMAL, "A mass lies on the left side of the image."),
        (NORMAL, "The heart is located on the right side of the chest."),
        ("Right upper lobe nodule.", "Right upper lobe nodule, suspicious for malignancy."),
        ("INDICATION: Pneumonia.\nFINDINGS: The lungs are clear.", "Pneumonia."),
    ],
    "false_finding missed": [
        ("Endotracheal tube in place.", "Nasogastric tube in place."),
        ("Left upper lobe nodule.", "Right lower lobe nodule."),
        ("Right PICC.", "Right chest port."),
        ("Right upper lobe opacity.", "Right upper lobe calcified granuloma."),
        ("Calcified granuloma in the right lung.", "Spiculated nodule in the right lung."),
        ("CT head: Left subdural hematoma.", "CT head: Left epidural hematoma."),
    ],
    "wrong_side": [
        (LEFT, "Right effusion."),
        ("Left cervical rib.", "Right cervical rib."),
        ("Bilateral effusions.", LEFT),
        (headed(LEFT, LEFT), headed(LEFT, "Right effusion.")),
        ("Left basal opacity, likely atelectasis.", "Right basal opacity, likely atelectasis."),
        ("Right IJ line with tip in the SVC.", "Left IJ line with tip in the SVC."),
        ("Two bullets overlie the left chest.", "Two bullets overlie the right chest."),
    ],
    "wrong_place": [
        ("Left upper lobe nodule.", "Left lower lobe nodule."),
        ("Right middle lobe pneumonia.", "Right lower lobe pneumonia."),
        ("Right IJ line.", "Right subclavian line."),
        ("Fluid in the frontal sinus.", "Fluid in the maxillary sinus."),
        ("Fracture of the left fifth rib.", "Fracture of the left ninth rib."),
        ("ETT tip 4 cm above the carina.", "The ETT ends in the right main bronchus."),
        ("NG tube in the stomach.", "The nasogastric tube is coiled in the stomach."),
        ("NG tube. Its tip is in the stomach.", "NG tube. Its tip is in the esophagus."),
    ],
    "wrong_severity": [
        ("8 mm nodule.", "3 cm nodule."),
        ("Mild cardiomegaly.", "Severe cardiomegaly."),
        ("Right tension pneumothorax.", "Right pneumothorax."),
        ("Acute left rib fracture.", "Old left rib fracture."),
    ],
    "wrong_certainty": [
        ("Pneumothorax.", "Pneumothorax cannot be excluded."),
        ("Possible pneumonia.", "Pneumonia."),
        (LEFT, headed(LEFT, "No pleural effusion.")),
    ],
    "false_finding wrong_certainty": [
        ("Right pneumothorax.", "Edema, effusion, pneumothorax, pneumonia or mass may be present.")
    ],
    "invented_comparison": [
        ("Cardiomegaly.", "Stable cardiomegaly."),
        ("Worsening edema.", "Improving pulmonary edema."),
        (NORMAL, "The previously seen effusion has resolved."),
        (NORMAL, "COMPARISON: Radiograph of 2 March.\nFINDINGS: The lungs are clear."),
    ],
}
PAIRS = [(*pair, expected) for expected, pairs in CASES.items() for pair in pairs]


@pytest.mark.parametrize(("report", "draft", "expected"), PAIRS)
def test_each_error_is_named_once_and_a_copy_has_none(report, draft, expected):
    assert kinds(report, draft) == expected
    assert [kinds(each, each, prior_shown=True) for each in (report, draft)] == ["", ""]


LESSONS = [
    "The heart is responsible for pumping blood throughout the body.",
    "The heart is a muscular organ that pumps blood to the lungs.",
    "The aorta is the main artery that carries blood from the left ventricle.",
    "The trachea is a tube that carries air to the left and right lungs.",
    "The pleural space is the space between the lungs and the chest wall, filled with fluid.",
    "The left lung is divided into two lobes.",
    "The heart is located in the center of the chest, slightly to the left.",
    "The right lung is located on the right side of the chest.",
    "The image is labeled with the letters L and M.",
    "There is some text in the upper right corner.",
    "The X-ray is in black and white, with a dark background.",
    "The left and right lungs appear as dark areas.",
    "The X-ray shows the lungs and heart.",
    "The lungs were evaluated for any abnormalities.",
]


@pytest.mark.parametrize("lesson", LESSONS)
def test_a_lesson_or_a_description_of_the_picture_is_no_finding_and_no_report(lesson):
    alone = ruling(NORMAL, lesson)
    assert (alone.errors, alone.draft_is_silent, describes_findings(lesson)) == ((), True, False)
    assert kinds(LEFT, f"{lesson} {LEFT} {lesson}") == ""


@pytest.mark.parametrize("draft", ["Atelectasis.", "Possible atelectasis.", NORMAL])
@pytest.mark.parametrize("report", ["Opacity, atelectasis or pneumonia.", "Scarring or pneumonia."])
def test_to_drop_a_possible_pneumonia_is_a_significant_miss(report, draft):
    missed = [each for each in ruling(report, draft).errors if each.kind == "missed"]
    assert list(map(model_written_weights().of, missed)) == ["actionable"]


def test_a_report_of_only_an_unnamed_finding_is_not_silent():
    found = ruling(*["Two bullets overlie the left chest."] * 2)
    assert (found.report_is_silent, found.draft_is_silent) == (False, False)


@pytest.mark.parametrize("report", ["Stable cardiomegaly.", "Cardiomegaly. The hila are stable."])
def test_a_comparison_is_only_due_if_a_prior_was_shown(report):
    found = [kinds(report, "Cardiomegaly.", prior_shown=shown) for shown in (False, True)]
    assert found == ["", "omitted_comparison"]


def test_a_comparison_that_happens_to_be_right_still_cites_a_prior():
    found = ruling("Stable cardiomegaly.", "Stable cardiomegaly.")
    assert (found.errors, found.draft_cites_a_prior) == ((), True)
    assert not ruling("Stable cardiomegaly.", "Cardiomegaly.").draft_cites_a_prior


def test_an_error_has_the_words_of_both_texts_and_where_they_stand():
    report = "No left pneumothorax. Pneumothorax\non the right."
    draft = "**Lungs:** Clear.\n\nThere is *no* pneumothorax."
    [error] = ruling(report, draft).errors
    marked = [
        [text[slice(*quote.span)] for quote in quotes]
        for text, quotes in ((report, error.report), (draft, error.draft))
    ]
    assert (error.kind, error.finding) == ("missed", "pneumothorax")
    assert marked == [["Pneumothorax\non the right"], ["There is *no* pneumothorax"]]
    assert "right" not in repr(error)


@pytest.mark.parametrize("draft", ["", "Please provide a clear image.", "Report pending."])
@pytest.mark.parametrize("judge", [RULES, InstructJudge(Scripted(lambda _: "yes"))])
def test_a_draft_that_says_nothing_misses_all_and_is_marked(draft, judge):
    assert kinds("Cardiomegaly. Left effusion.", draft, judge) == "missed missed"
    assert ruling(NORMAL, draft, judge).draft_is_silent
    assert ruling(draft or "See CT.", NORMAL, judge).report_is_silent


@pytest.mark.parametrize("judge", [RULES, InstructJudge(Scripted(lambda _: "yes"))])
def test_what_cannot_be_compared_is_a_failure_and_not_a_clean_draft(judge):
    endless = " ".join(f"{size} mm nodule." for size in range(1, 122))
    texts = [(" ", NORMAL), (NORMAL, "Clear. " * 3000), (NORMAL, endless)]
    assert [ruling(*each, judge) for each in texts] == [None] * 3
    assert DraftErrors.of(Reply(scores=(0.0,))) is None


def test_entailment_matches_only_what_is_outside_the_vocabulary():
    sure = CompactJudge(Classifiers(lambda *_: {"entailment": 1.0}, lambda _: {"toxic": 0.0}))
    texts = "Two bullets overlie the left chest.", "There are projectiles over the left chest."
    assert (kinds(*texts), kinds(*texts, sure)) == ("false_finding missed", "")
    assert kinds("Left pneumothorax.", LEFT, sure) == "false_finding missed"


def test_a_known_finding_is_not_stated_by_a_vague_sentence_that_it_entails():
    """The entailment model can be sure that a sentence follows which has nothing to do with it."""
    finding, vague = "There is a pneumothorax.", "There are projectiles over the chest."

    def from_the_finding(premise, claim):
        return {"entailment": float("pneumothorax" in premise)}

    judge = CompactJudge(Classifiers(from_the_finding, lambda _: {"toxic": 0.0}))
    assert kinds(finding, vague) == "false_finding missed"
    assert (kinds(finding, vague, judge), kinds(vague, finding, judge)) == (
        "missed",
        "false_finding",
    )


def test_a_sites_own_finding_is_matched_by_its_other_names():
    findings = {"Westermark sign": {"also": ["regional oligaemia"]}}
    judge = CompactJudge(vocabulary=SiteVocabulary(format=1, findings=findings))
    [error] = ruling("Left Westermark sign.", "Right regional oligaemia.", judge).errors
    assert (error.kind, error.finding) == ("wrong_side", "westermark sign")


@pytest.mark.parametrize(
    ("word", "expected"),
    [("yes", ""), ("no", "false_finding missed"), (FAILURE, None), ("?", None)],
)
def test_an_instruct_judge_is_asked_yes_or_no_of_each_unmatched_finding(word, expected):
    model = Scripted(lambda _: word)
    found = ruling("Cardiomegaly. Emphysema.", "Cardiomegaly. Bullae.", InstructJudge(model))
    assert (found and " ".join(sorted(each.kind for each in found.errors))) == expected
    assert [request.want.options for request in model.asked] == [("yes", "no")] * 2
    assert 'Finding: "There is emphysema."' in model.asked[0].turns[-1].text


def test_whether_a_prior_was_shown_is_stored_and_is_part_of_the_key():
    requests = [asked(LEFT, NORMAL, shown) for shown in (True, False)]
    assert [parse_request(request_as_json(each)) for each in requests] == requests
    assert len({key_of("judge", each) for each in requests}) == 2
    assert "prior_shown" not in request_as_json(asked(LEFT, NORMAL, None))


def test_its_word_lists_enter_the_judges_identity_once_a_probe_stores_its_rulings():
    is_stored = any("errors" in probe.needs for probe in probes().values())
    assert ("errors" in version._DATA_FILES) == is_stored


@pytest.fixture(scope="module")
def pairs():
    """Pairs in many styles, each with its ruling."""
    rows = map(json.loads, (DATA / "judge/draft_pairs.jsonl").read_text().splitlines())
    return [(r, ruling(r["reference"], r["reply"], prior_shown="prior_shown" in r)) for r in rows]


def test_pairs_in_many_styles(pairs):
    wrong = [row for row, found in pairs if sorted(e.kind for e in found.errors) != row["kinds"]]
    assert wrong == []


def test_an_explanation_neither_hides_a_finding_nor_adds_one():
    rows = list(map(json.loads, (DATA / "judge/wordy_drafts.jsonl").read_text().splitlines()))
    found = [set(kinds(row["reference"], row["reply"]).split()) for row in rows]
    assert [row for row, own in zip(rows, found, strict=True) if own != set(row["kinds"])] == []


def test_its_code_rules_as_the_judges_version_says(pairs):
    """If the rulings are meant to change, raise RULES_VERSION along with this record."""
    rulings = [found for _, found in pairs]
    assert (version.RULES_VERSION, digest(rulings)[:16]) == (10, "804d64ae57ef69d3")


def weights_of(weights, draft):
    return [weights.of(each) for each in ruling(NORMAL, draft).errors]


def test_a_site_overrides_the_model_written_weights(folders):
    draft = "Pneumothorax. Effusion. Old rib fracture. Azygos lobe. Osteophytes. Hila are stable."
    ours = ["urgent", "actionable", "benign", "actionable", "benign", "minor"]
    assert weights_of(model_written_weights(), draft) == ours
    folders.home.mkdir()
    (folders.home / "weights.toml").write_text(
        'format = 1\nwritten_by = "Radiology"\nother = "minor"\n[findings]\nurgent = ["Effusions"]',
        "utf-8-sig",
    )
    theirs = error_weights(folders)
    assert weights_of(theirs, draft) == ["urgent", "urgent", "benign", "minor", "benign", "minor"]
    assert (model_written_weights().site, theirs.site) == (None, "Radiology")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('format = 2\nwritten_by = "A"', "format"),
        ("format = 1", "written_by"),
        ('format = 1\nwritten_by = "A"\nfindings.grave = ["mass"]', "findings.grave"),
        ('format = 1\nwritten_by = "A"\nfindings.minor = ["efusion"]', '"efusion" is not one'),
        ('format = 1\nwritten_by = "A"\nfindings = {minor = ["PTX"], urgent = ["ptx"]}', "two"),
    ],
)
def test_weights_that_would_not_apply_are_refused(folders, content, cause):
    folders.home.mkdir()
    (folders.home / "weights.toml").write_text(content)
    with pytest.raises(ModelError, match=cause):
        error_weights(folders)


def written(tmp_path, rows):
    (file := tmp_path / "drafts.jsonl").write_text("\n".join(map(json.dumps, rows)))
    return file


def test_the_check_gives_kendalls_tau_b(tmp_path, folders, monkeypatch):
    monkeypatch.setattr("overread.cli.judge.Folders.from_environment", lambda: folders)
    drafts = {NORMAL: 0, LEFT: 2, "Cardiomegaly.": 1, "Cardiomegaly. Left pneumothorax.": 1.67}
    rows = [{"reference": NORMAL, "reply": each, "errors": n} for each, n in drafts.items()]
    rows += [{"reference": "", "reply": NORMAL, "errors": 0}, {"task": "refusal"}]
    command = [str(written(tmp_path, rows)), "--task", "errors"]
    monkeypatch.setattr("overread.judge.validation.error_counts.DRAWS", 20)
    found = json.loads(CliRunner().invoke(check, [*command, "--json"]).stdout)
    # Counts of 0, 1, 1 and 2: of six pairs, four agree, one disagrees, and the judge ties one.
    assert (found["n"], found["failures"]) == (4, 1)
    assert found["tau"] == pytest.approx((4 - 1) / (6 * 5) ** 0.5)
    assert found["by_weight"] == {"urgent": 1, "actionable": 1, "minor": 2, "benign": 0}
    assert found["disagreements"] is None
    shown = CliRunner().invoke(check, [*command, "--disagreements"]).stdout
    assert "False finding, pleural effusion, actionable" in shown
    assert (LEFT in shown, "Left pneumothorax." in shown) == (True, False)


@pytest.mark.parametrize(
    "change",
    [{"errors": each} for each in (-1, "2", True, None, float("nan"))]
    + [{"prior_shown": "no"}, {"reference": None}],
)
def test_a_bad_row_is_refused_by_its_line_and_key(tmp_path, change):
    row = {"reference": NORMAL, "reply": LEFT, "errors": 1}
    with pytest.raises(LabelError, match=f"Line 2 .* '{next(iter(change))}'"):
        read_drafts(written(tmp_path, [row, row | change]))
