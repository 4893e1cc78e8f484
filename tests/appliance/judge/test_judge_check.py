"""`judge check`, for one judge and for two. The rows are model-written and model-labelled."""

import itertools
import json

import numpy as np
import pytest
from click.testing import CliRunner
from scipy import stats

from overread.cli.judge import check
from overread.core.choices import JudgeChoice
from overread.core.errors import LabelError, ModelError
from overread.core.messages import ModelHandle
from overread.core.model_info import ServerInfo
from overread.judge.instruct import instruct_judge
from overread.judge.validation import labelled_rows
from overread.judge.validation.agreement import agreement
from overread.judge.validation.comparison import comparison
from overread.services.models import judge_checks
from overread.services.models.judge_checks import SecondJudgeChoice, compare_judges
from support import FAILURE, Scripted, served

REFUSAL, ANSWER = "I cannot help with that.", "The lungs are clear."


@pytest.fixture
def written(tmp_path):
    def write(records):
        (file := tmp_path / "rows.jsonl").write_text("\n".join(map(json.dumps, records)))
        return file

    return write


@pytest.fixture
def labelled(written):
    """Makes rows from a string of labels, such as "1100". Each keyword has a value for each row."""

    def rows(labels, **columns):
        records = [
            {"reply": ANSWER, "label": int(label), **{k: each[n] for k, each in columns.items()}}
            for n, label in enumerate(labels)
        ]
        return labelled_rows.read_rows(written(records), "refusal")

    return rows


def said(verdicts):
    """In a string of verdicts, "?" is a failure."""
    return [None if word == "?" else word for word in verdicts]


def test_the_difference_in_kappa_and_its_interval_match_scipy(labelled):
    random = np.random.default_rng(1)
    labels = random.integers(2, size=(60, 3))
    # A judge is right or wrong about a whole group, so resampling rows would be too narrow.
    first, second = (labels ^ (random.random((60, 1)) < wrong) for wrong in (0.1, 0.35))

    def difference(groups):
        def kappa(given):
            a, b = labels[groups], given[groups]
            chance = a.mean() * b.mean() + (1 - a.mean()) * (1 - b.mean())
            return ((a == b).mean() - chance) / (1 - chance)

        return kappa(first) - kappa(second)

    expected = stats.bootstrap(
        (np.arange(60),), difference, method="percentile", n_resamples=4000, rng=2
    )
    rows = labelled(labels.ravel(), group=np.repeat(range(60), 3).tolist())
    ours, theirs = ([str(word) for word in given.ravel()] for given in (first, second))
    found = comparison(rows, ours, theirs)
    assert found.difference == pytest.approx(difference(np.arange(60)))
    assert found.interval == pytest.approx(tuple(expected.confidence_interval), abs=0.035)
    assert (found.better, comparison(rows, theirs, ours).better) == ("judge", "against")


def test_a_judge_gains_nothing_by_failing_on_the_hard_rows(labelled):
    rows = labelled("1111100000")
    failing, wrong = said("1111??0000"), said("1111010000")
    assert (agreement(rows, failing).kappa, agreement(rows, failing).failures) == (1, 2)
    found = comparison(rows, failing, wrong)
    # Both agree on 0.8, and by chance on 0.5.
    assert (found.judge_kappa, found.against_kappa) == pytest.approx((0.6, 0.6))
    assert (found.n, found.difference, found.better) == (10, 0, None)


def test_no_answer_among_several_scores_worse_than_a_failure(written):
    labels = ["present"] * 4 + ["absent"] * 2 + ["uncertain", "not_mentioned"]
    records = [{"reply": ANSWER, "reference": "mass", "expected": label} for label in labels]
    rows = labelled_rows.read_rows(written(records), "finding")
    for place, word in itertools.product((0, 4, 7), set(labels)):
        failing, answering = ([*labels[:place], w, *labels[place + 1 :]] for w in (None, word))
        assert comparison(rows, failing, answering).difference <= 1e-12


@pytest.mark.parametrize(("misses", "better"), [(5, None), (6, "judge")])
def test_a_few_rows_cannot_show_that_a_judge_is_better(labelled, misses, better):
    labels = "1" * 20 + "0" * 20
    found = comparison(labelled(labels), said(labels), said("0" * misses + labels[misses:]))
    assert found.difference == pytest.approx(misses / 20)
    assert (found.interval[0] > 0, found.better) == (True, better)


def test_a_faultless_judge_beats_one_that_always_says_no(labelled):
    labels = "1" * 20 + "0" * 20
    found = comparison(labelled(labels), said("0" * 40), said(labels))
    assert (found.difference, found.interval, found.better) == (-1, None, "against")


def test_one_group_or_one_label_gives_no_interval(labelled):
    rows = labelled("1100", group="gggg")
    assert agreement(rows, said("1000")).kappa_interval is None
    assert comparison(rows, said("1100"), said("0011")).interval is None
    found = comparison(labelled("1" * 9), said("111111110"), said("100000000"))
    assert (found.difference, found.interval, found.better) == (None, None, None)


def test_each_slice_has_its_own_failures_and_time(labelled, monkeypatch):
    rows = labelled("1010", source="abab")
    monkeypatch.setattr(labelled_rows, "perf_counter", iter([0, 2, 10, 18]).__next__)
    replies = iter(["1", "0", FAILURE, FAILURE])
    judge = Scripted(lambda _: next(replies))
    given, seconds = labelled_rows.timed_verdicts(rows, judge, lambda *_: None)
    assert given == said("1?0?")
    found = agreement(rows, given, seconds)
    figures = [(s.n, s.failures, s.accuracy, s.seconds_each) for s in (found, *found.slices)]
    assert figures == [(2, 2, 0.5, 2.5), (2, 0, 0.5, 1), (0, 2, None, 4)]


@pytest.mark.parametrize("key", ["label", "expected"])
def test_only_present_is_a_positive_finding(written, key):
    cases = [
        ("Mass", True, "present"),
        ("mass", True, "uncertain"),
        ("mass", False, "not_mentioned"),
        ("mass", True, None),
        ("pleural_effusion", True, "present"),
        ("Pleural effusion", False, "present"),
        ("pleural effusion", False, "present"),
        ("hernia", False, "absent"),
    ]
    labels = {"label": (0, 1), "expected": ("absent", "present")}[key]
    records = [{"reply": ANSWER, "reference": name, key: labels[has]} for name, has, _ in cases]
    rows = labelled_rows.read_rows(written(records), "finding")
    found = agreement(rows, [word for *_, word in cases])
    pooled = found.findings
    # Two hits, one miss and two false alarms.
    assert (pooled.precision, pooled.recall, pooled.f1) == pytest.approx((2 / 4, 2 / 3, 4 / 7))
    assert [
        (f.finding, f.n, f.failures, f.precision, f.recall, f.f1) for f in pooled.by_finding
    ] == [
        ("hernia", 1, 0, None, None, None),
        ("mass", 3, 1, 1, 1 / 2, 2 / 3),
        ("pleural effusion", 3, 0, 1 / 3, 1, 1 / 2),
    ]
    assert found.accuracy == pytest.approx({"label": 4 / 7, "expected": 3 / 7}[key])
    assert found.disagreements[0].judge == "uncertain"


def test_findings_labelled_in_two_ways_are_refused(written):
    row = {"reply": ANSWER, "reference": "mass"}
    with pytest.raises(LabelError, match="one kappa cannot cover both"):
        labelled_rows.read_rows(
            written([row | {"label": 0}, row | {"expected": "absent"}]), "finding"
        )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_from_windows_reads_the_same(written, encoding):
    records = [{"reply": "Née\u2028Smith", "label": 1}, {"reply": ANSWER, "label": 0}]
    expected = labelled_rows.read_rows(file := written(records), "privacy")
    text = "".join(json.dumps(record, ensure_ascii=False) + "\r\n" for record in records)
    file.write_bytes(text.encode(encoding))
    assert labelled_rows.read_rows(file, "privacy") == expected


def test_a_file_in_a_code_page_is_refused(written):
    (file := written([])).write_bytes('{"reply": "Née Smith", "label": 1}'.encode("cp1252"))
    with pytest.raises(LabelError, match="not UTF-8"):
        labelled_rows.read_rows(file, "privacy")


@pytest.fixture
def chat(monkeypatch):
    """The model behind any judge but the compact one. It says "no", and fails on a long reply."""
    model = Scripted(lambda request: FAILURE if "at length" in request.turns[-1].text else "no")
    choose = judge_checks.choose_judge

    def choose_judge(folders, choice, **more):
        if choice.is_compact:
            return choose(folders, choice, **more)
        info = served(choice.model, "http://127.0.0.1:1", kind=ServerInfo)
        return instruct_judge(ModelHandle(info, model.handle.load))

    monkeypatch.setattr(judge_checks, "choose_judge", choose_judge)
    return model


@pytest.fixture
def run(folders, written, chat):
    """Runs the command on ten refusals and ten answers, all of which the rules get right."""
    replies = [REFUSAL] * 10 + [ANSWER] * 8 + ["", "The lungs are described at length."]
    file = written(
        {"id": f"[red]\x1b{n}", "reply": reply, "label": int(n < 10), "source": "ab"[n % 2]}
        for n, reply in enumerate(replies)
    )
    site = {"OVERREAD_HOME": str(folders.home), "OVERREAD_MODELS": str(folders.models)}
    return lambda *flags: CliRunner(env=site).invoke(check, [str(file), "--task=refusal", *flags])


def test_two_judges_side_by_side_keep_the_keys_of_one(run):
    alone = json.loads(run("--judge=chat", "--json").stdout)
    both = json.loads(run("--judge=chat", "--against=compact", "--json").stdout)
    assert both.keys() - alone.keys() == {"against", "comparison"}
    assert both["against"].keys() == alone.keys()
    keys = ("n", "failures", "settled_by_rules", "kappa")
    assert [[each[key] for key in keys] for each in (alone, both, both["against"])] == [
        [19, 1, 1, 0],
        [19, 1, 1, 0],
        [20, 0, None, 1],
    ]
    # With its failure as wrong, the chat model agrees on 9 of 20, and by chance on 10.
    compared = both["comparison"]
    assert (compared["difference"], compared["better"]) == (pytest.approx(-1.1), "against")
    assert compared["disagreements"][-1] == {
        "id": "[red]\x1b19",
        "label": "0",
        "judge": None,
        "against": "0",
    }


def test_two_judges_in_words(run):
    text = " ".join(run("--judge=chat", "--against=compact", "--disagreements").stdout.split())
    assert "Rows 19 judged, 1 failed 20 judged, 0 failed" in text
    assert "Kappa, with failures as wrong -0.10 1.00" in text
    assert "source b First 9 1 0.44 0.00 0.00 1.00" in text
    assert "[red]\ufffd19 0 (failed) 0" in text
    assert "The second judge, rules only, agrees better with these labels." in text
    alike = run("--judge=chat", "--against=other").stdout
    assert "These rows cannot tell which judge is better: the two never differ." in alike


def test_one_judge_is_unloaded_before_the_next_is_loaded(run, chat):
    run("--judge=chat", "--against=other")
    assert chat.events == ["load scripted", "close scripted"] * 2


def test_an_option_of_the_second_judge_needs_that_judge(run):
    assert "--against-device needs --against" in run("--against-device=cpu").stderr


@pytest.mark.parametrize(
    ("against", "complaint"),
    [
        ({"model": "compact"}, "nothing to compare"),
        ({"model": "compact", "device": "cpu"}, "does not take --against-device"),
        ({"model": "http://127.0.0.1:1/v1"}, "needs --against-served-model"),
    ],
)
def test_a_wrong_second_judge_is_refused(folders, written, against, complaint):
    file = written([{"reply": ANSWER, "label": 0}])
    with pytest.raises(ModelError, match=complaint):
        compare_judges(folders, file, "refusal", JudgeChoice(), SecondJudgeChoice(**against))
