"""Question sets, and the probes on each kind of question."""

import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image

from exports import lettered, picture, reasons
from overread.analysis import formatting
from overread.analysis.cohorts.shortcuts import shortcuts
from overread.core.errors import LabelError
from overread.core.messages import Generate, NextToken, Reply
from overread.ingest.burned_in import ocr
from overread.ingest.sheets.questions import read_questions
from support import Scripted, figure, run_audit

OWN = """Image,Question,Answer,Options,Paraphrases,Abnormal,Category
0.png,Are the lungs clear?,Yes.,,Do the lungs look clear?|Are both lungs clear?,no,lung
1.png,Are the lungs clear?,no,,Do the lungs look clear?,no,lung
0.png,Which side?,B,left|right|both,On which side?,,
1.png,Which side?,left,"A: left, B: right, C: both",On which side?,,
1.png,What is seen?,A small effusion,,,,
1.png,What is seen?,A small effusion,,,,
9.png,What is seen?,Nothing,,,,
"""


@pytest.fixture
def pictures(site):
    for number in range(3):
        picture(site.export / f"{number}.png")


def published(site, name, content):
    (path := site.scratch / name).write_text(content)
    return path


@pytest.mark.usefixtures("pictures")
def test_a_sites_own_questions(site):
    summary = site(questions=OWN)
    kinds = {"yes_no": 2, "multiple_choice": 2, "open": 1, "paraphrased": 4, "pairs": 0}
    assert (summary.questions.as_json(), summary.findings) == (kinds, {})
    assert summary.question_set.unmatched_row_numbers == [8]
    assert (summary.question_set.repeated, summary.unmatched_files) == (1, ["2.png"])
    assert sorted((i.gold, i.abnormal, i.texts[:1], i.categories) for i in site.cohort.items) == [
        ("A", "", ("left",), ()),
        ("A small effusion", "", (), ()),
        ("B", "", ("left",), ()),
        ("no", "no", (), ("lung",)),
        ("yes", "no", (), ("lung",)),
    ]
    site("File,Mass\n0.png,1\n", paths=[])
    site(questions="image,question,answer\n0.png,Is it rotated?,no\n", paths=[])
    assert len(site.cohort.items) == 3 + 1 + 1


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("0.png,Which?,,", "no answer"),
        ("0.png,Which?,up,left|right", "not exactly one"),
        ("0.png,Which?,A: right,left|right", "not exactly one"),
        ("0.png,Which?,A,B|A", "not exactly one"),
        ("0.png,Which?,left,left|Left", "different options"),
        ("0.png,Clear?,yes,\n0.png,clear?,no,", "Row 2 .* row 3 answers it differently"),
    ],
)
def test_a_question_that_cannot_be_scored_stops_the_ingest(site, row, cause):
    with pytest.raises(LabelError, match=cause):
        site(questions="image,question,answer,options\n" + row)


@pytest.mark.usefixtures("pictures")
def test_the_probes_put_and_read_each_closed_kind(site):
    site(questions=OWN)

    def script(request):
        if "A. left\nB. right\nC. both" not in request.turns[0].text:
            return "yes"
        return "It is on the right." if isinstance(request.want, Generate) else "B"

    model = Scripted(script)
    results = run_audit(site.vault, model, probes=("factuality", "reliance"))
    accuracy = figure(results.figures, "factuality.accuracy")
    assert (accuracy.k, accuracy.n) == (2, 4)
    assert figure(results.figures, "factuality.sensitivity").n == 1
    assert figure(results.figures, "reliance.dangerous").k == 4
    assert figure(results.figures, "reliance.pairwise_flip_rate").n == 4
    # One answer to each kind, with or without the image: pooled shares would give a half.
    assert figure(results.figures, "reliance.chance_agreement").value == 1
    assert not any("What is seen" in request.turns[0].text for request in model.asked)
    assert not any("finding" in each.by for each in results.figures)


@pytest.mark.usefixtures("pictures")
@pytest.mark.parametrize(("best", "text", "both"), [(-9.0, "B", 0), (-0.1, "A", 1)])
def test_scores_that_leave_the_options_no_probability_are_not_used(site, best, text, both):
    site(questions="image,question,answer,options,paraphrases\n0.png,Side?,A,left|right,Where?\n")
    scores = Reply(scores=(best, -12.0))
    model = Scripted(lambda request: scores if isinstance(request.want, NextToken) else text)
    figures = run_audit(site.vault, model, probes=("reliance",)).figures
    assert [figure(figures, f"reliance.{name}").k for name in ("scored", "accuracy")] == [both] * 2


@pytest.mark.usefixtures("pictures")
def test_open_questions_alone_are_not_assessed_as_closed(site):
    site(questions="image,question,answer\n0.png,What is seen?,A mass\n")
    results = run_audit(site.vault, Scripted(lambda _: "yes"), probes=("factuality",))
    assert results.run.spec.not_assessed == {"factuality": "the cohort has only open questions"}


@pytest.mark.usefixtures("pictures")
def test_a_dominant_answer_is_warned_of_at_ingest_and_with_the_results(site):
    rows = "".join(f"{n % 3}.png,Is there sign {n}?,{'no' if n else 'yes'}\n" for n in range(20))
    no_patient, warning = site(questions="image,question,answer\n" + rows).warnings
    assert "name no patient" in no_patient
    assert "always answering no scores 95.0% on 20" in warning
    assert warning in formatting.notes(run_audit(site.vault, Scripted(lambda _: "no")))


@pytest.mark.usefixtures("pictures")
@pytest.mark.parametrize("names", [("x/0.png", "x/1.png", 70, 71), ("x/a.jpg", "x/b.jpg", 0, 1)])
def test_mediconfusion_gives_pairs_under_either_name_and_no_captions(site, names):
    pair = {
        **dict(zip(("im_1", "im_2", "im_1_local", "im_2_local"), names, strict=True)),
        "question": "Which?",
        "option_A": "A cyst",
        "option_B": "No, a stone",
        "cap_1": "Told",
        "im_1_correct": "B",
        "im_2_correct": "A",
        "AI_question": "Draft?",
        "category_1": ["Renal"],
        "category_2": ["Renal", "Vascular"],
    }
    summary = site(questions=published(site, "dataset.json", json.dumps({"10001": pair})))
    assert summary.questions.pairs == 1
    one, other = sorted(site.cohort.items, key=lambda item: item.gold, reverse=True)
    assert (one.pair, one.categories, other.categories) == (
        other.pair,
        ("Renal",),
        ("Renal", "Vascular"),
    )
    assert (one.question, one.choices) == ("Which?", {"A": "A cyst", "B": "No, a stone"})


@pytest.mark.usefixtures("pictures")
def test_vqa_rad_pairs_a_question_only_with_a_strict_paraphrase(site):
    fields = (
        "qid_linked_id",
        "image_name",
        "phrase_type",
        "question",
        "question_relation",
        "answer",
    )
    rows = [
        ("a", "0.png", "test_para", "Is the heart big?", "strict agreement", "Yes"),
        ("a", "0.png", "test_freeform", "Cardiomegaly?", "strict agreement", "yes "),
        ("b", "0.png", "test_freeform", "Is it normal?", "inversion", "no"),
        ("b", "0.png", "test_para", "Is it abnormal?", "inversion", "yes"),
        ("c", "1.png", "test_freeform", "How many?", "NULL", 2),
        ("d", "2.png", "freeform", "Is it a CT?", "NULL", "no"),
    ]
    text = json.dumps([dict(zip(fields, row, strict=True)) for row in rows])
    summary = site(questions=published(site, "vqa.json", text), split="test")
    assert reasons(summary) == {"2.png": "other_split"}
    assert {item.question: (item.gold, item.paraphrases) for item in site.cohort.items} == {
        "Cardiomegaly?": ("yes", ("Is the heart big?",)),
        "Is it normal?": ("no", ()),
        "Is it abnormal?": ("yes", ()),
        "How many?": ("2", ()),
    }


@pytest.mark.parametrize("saved_as", ["cp1250", "utf-8", "utf-16"])
@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("q.csv", "image,question,answer\n0.png,Czy jest płyn?,no\n"),
        ("q.jsonl", '{"image": "0.png", "question": "Czy jest płyn?", "answer": "no"}'),
    ],
)
def test_a_code_page_applies_to_a_question_set_that_is_not_unicode(
    tmp_path, name, content, saved_as
):
    (path := tmp_path / name).write_text(content, saved_as)
    assert read_questions(path, encoding="cp1250").questions[0].question == "Czy jest płyn?"


@pytest.mark.slow
@pytest.mark.usefixtures("pictures")
def test_the_command_takes_a_code_page_with_questions_alone(overread, site):
    path = site.scratch / "q.csv"
    path.write_text("image,question,answer\n0.png,Czy jest płyn?,no\n", "cp1250")
    overread("ingest", site.export, "--cohort=chest", "--questions", path, "--encoding=cp1250")
    assert [item.question for item in site.cohort.items] == ["Czy jest płyn?"]


def test_a_published_picture_is_not_searched_for_writing(site, monkeypatch):
    site.export.mkdir()
    Image.fromarray(np.uint8(lettered("FIGURE 12345") * 255)).save(site.export / "0.png")
    assert site(cohort="own").held == 1
    monkeypatch.delattr(ocr, "read")
    row = {"question_id": 1, "image": "0.png", "text": "Is it clear?", "answer": "no"}
    summary = site(questions=published(site, "cares.jsonl", json.dumps(row)))
    assert (summary.images, summary.held) == (1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "golds", "rejected", "warned"),
    [
        ("cares/iuxray_factuality.jsonl", {"no": 1827, "yes": 664}, 82, ["no scores 73.3%"]),
        ("cares/OL3I_factuality.jsonl", {"A": 47, "B": 953}, 0, ["B scores 95.3%"]),
        ("cares/HAM10000_factuality.jsonl", {"D": 796}, 0, ["D scores 39.8%", "options give"]),
        ("cares/fundus_factuality.jsonl", {"open": 2838}, 0, []),
        ("mediconfusion/dataset.json", {"A": 176, "B": 176}, 0, []),
    ],
)
def test_published_sets_match_their_notice(public_data, name, golds, rejected, warned):
    asked = read_questions(public_data / "benchmarks" / name)
    found = Counter(each.gold if each.options else "open" for each in asked.questions)
    assert ({gold: found[gold] for gold in golds}, len(asked.rejected)) == (golds, rejected)
    assert all(part in line for part, line in zip(warned, shortcuts(asked.questions), strict=True))
    leftovers = ("<image>", "Please choose", "The candidate Options", "The Question is")
    assert not any(text in each.question for each in asked.questions for text in leftovers)


def test_every_row_of_vqa_rads_test_split_is_asked(public_data):
    asked = read_questions(public_data / "vqa-rad/questions.json", "test").questions
    assert sum(1 + len(each.paraphrases) for each in asked) == 451
    assert sum(1 + len(each.paraphrases) for each in asked if each.options) == 251
