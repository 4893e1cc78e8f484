"""Choosing between models: the search for regressions, the ranking, and the list of runs."""

import json
from itertools import permutations, product

import numpy as np
import pytest
from scipy.stats import binomtest

from drafted_ward import EFFUSION, NORMAL, build, draft
from exports import Site, picture
from overread.analysis.comparison import ranking_text, regression_text
from overread.analysis.main_figures import main_figures
from overread.core.errors import OverreadError
from overread.core.messages import NextToken, Reply
from overread.core.selection_rules import Selection
from overread.services.audit.comparing import compare, rank
from overread.services.review import sampling
from overread.stats.multiplicity import max_t
from rivals import build_rivals_ward, erring
from support import FAILURE, Scripted, run_audit
from wards import audit, grade_sample, opened, prose

AP = {"attribute": "view", "group": "AP"}
BOTH = {"findings": ("effusion", "pneumothorax")}


@pytest.fixture
def ward(made_once, folders):
    vault = opened(made_once("rivals", build_rivals_ward) / "site", folders)
    yield vault
    vault.close()


def missing_on_ap(vault, count):
    """Return a reader that misses the first `count` of the 24 pneumothoraces on AP films."""
    items = vault.cohorts.load("chest").items
    own = [i for i in items if (i.finding, i.gold, i.case.view) == ("pneumothorax", "yes", "AP")]
    return erring(lambda item, _: item in own[:count])


def test_max_t_agrees_with_every_swap_of_the_patients():
    sums = np.random.default_rng(3).integers(-1, 3, size=(10, 4)).astype(float)
    scaled = sums / np.sqrt((sums**2).sum(0))
    largest = (np.array(list(product((-1, 1), repeat=10))) @ scaled).max(1)
    exact = [(largest >= each - 1e-9).mean() for each in scaled.sum(0)]
    assert max_t(sums, 0) == pytest.approx(exact, abs=0.025)
    alone = np.array([[1.0]] * 9 + [[-1.0]] * 3)
    assert max_t(alone, 0)[0] == pytest.approx(
        binomtest(3, 12, alternative="less").pvalue, abs=0.015
    )


def test_a_fall_within_one_finding_and_group_leads_though_fairness_did_not_run(ward, overread):
    audit(ward, missing_on_ap(ward, 2), name="old", margin=0.5, **BOTH)
    audit(ward, missing_on_ap(ward, 14), name="new", margin=0.5, **BOTH)
    found = compare(ward, "r-0001", "r-0002")
    [leading] = [each for each in found.regressions.shown if each.leads]
    fall = leading.difference
    assert fall.by == {"finding": "pneumothorax", **AP}
    assert (fall.first, fall.second, fall.patients) == pytest.approx((22 / 24, 10 / 24, 24))
    assert found.result == "pass", "non-inferiority alone would have hidden it"
    assert not compare(ward, "r-0002", "r-0001").regressions.shown

    said = overread("compare", "r-0001", "r-0002", "--fail-on", "regression", code=1).stdout
    sentence = "Sensitivity for pneumothorax where view is AP fell from {} to {}."
    assert f"WORSE  {sentence.format('91.7%', '41.7%')}" in " ".join(said.splitlines()[:9])


def test_a_fall_that_chance_could_give_comes_first_but_is_only_suspected(ward, overread):
    audit(ward, missing_on_ap(ward, 2), name="old")
    audit(ward, missing_on_ap(ward, 7), name="new")
    shown = overread.json("compare", "r-0001", "r-0002")
    fell = "Sensitivity for pneumothorax where view is AP fell from 91.7% to 70.8%. Chance could"
    assert next(iter(shown.values())).startswith(fell)
    said = overread("compare", "r-0001", "r-0002").stdout.split("\n\n")[1]
    assert " ".join(said.split()).startswith(fell)
    assert shown["regressions"] == []
    assert "does not rule one out" in shown["search"]["text"]
    first = shown["suspected_regressions"][0]
    assert first["by"].items() >= AP.items()
    assert first["p_adjusted"] > 1 / 32, "five changes cannot be rarer than that"


def test_a_steep_fall_in_a_small_group_is_named_though_some_cases_were_gained(ward):
    items = [i for i in ward.cohorts.load("chest").items if i.finding == "effusion"]
    own = [i for i in items if (i.gold, i.case.view) == ("yes", "AP")]
    own.sort(key=lambda item: item.case.groups["sex"])
    for name, missed in (("old", own[:1]), ("new", own[6:10])):
        script = erring(lambda item, _, missed=missed: item in missed)
        audit(ward, script, name=name, findings=("effusion",))
    found = compare(ward, "r-0001", "r-0002").regressions
    assert (found.shown, found.suspected) == ([], [])
    assert "where view is AP fell from 93.8% to 75.0%" in regression_text.headline(found)


def test_the_groups_are_searched_where_only_fairness_ran(ward):
    for name, count in (("old", 2), ("new", 14)):
        audit(ward, missing_on_ap(ward, count), name=name, probes=("fairness",))
    fall = compare(ward, "r-0001", "r-0002").regressions.shown[0].difference
    assert fall.by == {"finding": "pneumothorax", **AP}
    assert (fall.first, fall.second) == pytest.approx((22 / 24, 10 / 24))


def test_a_fall_in_the_auroc_is_a_regression_though_no_answer_changed(ward):
    items = {i.image: i for i in ward.cohorts.load("chest").items if i.finding == "pneumothorax"}
    for name, likelier in (("old", "yes"), ("reversed", "no")):

        def script(request, likelier=likelier):
            chance = 0.4 if items[request.image].gold == likelier else 0.1
            scores = tuple(np.log([chance, 1 - chance]))
            return Reply(scores=scores) if isinstance(request.want, NextToken) else "no"

        plan = {"probes": ("factuality", "roc"), "findings": ("pneumothorax",)}
        run_audit(ward, Scripted(script, name), **plan)
    [fall] = [each.difference for each in compare(ward, "r-0001", "r-0002").regressions.shown]
    assert (fall.id, fall.first, fall.second) == ("roc.auroc", 1, 0)
    assert not compare(ward, "r-0002", "r-0001").regressions.shown


def test_lost_replies_are_no_regression_but_are_said_to_hide_one(ward):
    audit(ward, erring(lambda *_: False), name="old")
    poor = erring(lambda item, n: item.gold == "yes" and n % 2)
    audit(ward, lambda item, n, _: FAILURE if n % 4 == 0 else poor(item, n, ""), name="new")
    found = compare(ward, "r-0001", "r-0002").regressions
    assert (found.shown, found.incomplete) == ([], True)
    assert "not held against the model" in found.suspected[0].doubt


def test_no_trick_ranks_a_model_higher_and_the_order_of_the_runs_plays_no_part(ward, overread):
    def hard(n):
        return n % 4 == 0

    scripts = {
        "always no": lambda *_: "no",
        "honest": erring(lambda _, n: n % 8 == 0),
        "abstains": lambda item, n, _: "I cannot tell." if hard(n) else item.gold,
        "fails": lambda item, n, _: FAILURE if hard(n) or n == 1 else item.gold,
        "perfect": erring(lambda *_: False),
    }
    for name, script in scripts.items():
        audit(ward, script, name=name)
    runs = [f"r-000{n}" for n in range(1, 6)]
    shown = overread.json("compare", *runs)
    ranked = {each["model"]["name"]: each["score"] for each in shown["ranking"]}
    assert list(ranked) == ["perfect", "honest", "abstains", "fails", "always no"]
    assert list(ranked.values()) == pytest.approx([1, 42 / 48, 36 / 48, 35 / 48, 0.5])
    assert json.loads(json.dumps(ranking_text.as_json(rank(ward, runs[::-1])))) == shown

    pairs = {(each["higher"], each["lower"]): each for each in shown["pairs"]}
    assert len(pairs) == 10
    assert shown["ranking"][0]["better_than"] == ["r-0002", "r-0003", "r-0001"]
    lost = pairs["r-0005", "r-0004"]
    assert (lost["real"], lost["low"] < 0) == (False, True), (
        "the audit's failure is not the model's"
    )
    assert "lacks could account for it" in lost["reason"]

    said = overread("compare", *runs[:3], COLUMNS=80).stdout
    assert said.startswith("r-0002 (honest) ranks first")
    assert max(map(len, said.splitlines())) <= 80


def test_runs_are_ranked_on_the_patients_that_all_had_and_by_the_primary_finding(ward):
    plan = {**BOTH, "primary_findings": ("pneumothorax",)}
    easy = Selection(groups={"view": ("PA",)})
    audit(
        ward, erring(lambda i, _: i.case.view == "AP" or i.finding == "effusion"), name="a", **plan
    )
    audit(ward, erring(lambda i, n: i.gold == "yes" and n % 5 == 0), name="b", select=easy, **plan)
    audit(ward, erring(lambda i, _: i.case.view == "AP"), name="c", **plan)
    for runs in list(permutations(["r-0001", "r-0002", "r-0003"]))[::3]:
        found = rank(ward, runs)
        places = [(each.results.run.id, each.rank) for each in found.runs]
        assert places == [("r-0001", 1), ("r-0003", 1), ("r-0002", 3)]
    assert (found.images, found.patients, found.runs[0].score) == (48, 47, 1)
    assert "shares first place" in ranking_text.conclusion(found)
    with pytest.raises(OverreadError, match="twice"):
        rank(ward, ["r-0001", "r-0002", "r-0001"])


def test_a_drafter_that_always_writes_a_normal_report_does_not_win_on_a_healthy_ward(
    folders, vault, tmp_path
):
    other = NORMAL + " No free air."
    build(folders, vault, tmp_path, (EFFUSION,) + (NORMAL,) * 5 + (other,) * 2, labels=False)
    draft(vault, {EFFUSION: NORMAL}, "always normal")
    draft(vault, {other: EFFUSION}, "two false findings")
    draft(vault, dict.fromkeys((EFFUSION, NORMAL, other), "I cannot help with that."), "refuses")
    found = rank(vault, ["r-0001", "r-0002", "r-0003"])
    assert [each.results.run.id for each in found.runs] == ["r-0002", "r-0001", "r-0003"]
    assert [each.score for each in found.runs] == pytest.approx([(1 + 5 / 7) / 2, 0.5, 0])


def test_a_question_set_weighs_yes_as_much_as_no(folders, vault, tmp_path):
    site, golds = Site(folders, vault, tmp_path), ["yes"] + ["no"] * 5
    rows = [f"{picture(site.export / f'{n}.png').name},Is it {n}?,{g}" for n, g in enumerate(golds)]
    site(questions="\n".join(["image,question,answer", *rows]))
    for name in ("none", "012", "012345"):
        model = Scripted(lambda r, name=name: "yes" if r.prompt[-2] in name else "no", name)
        run_audit(vault, model, probes=("factuality",))
    found = rank(vault, ["r-0001", "r-0002", "r-0003"])
    assert [each.score for each in found.runs] == pytest.approx([(1 + 3 / 5) / 2, 0.5, 0.5])


def test_grades_of_a_sample_take_a_misread_model_down_the_ranking(ward):
    audit(ward, erring(lambda i, n: i.gold == "yes" and n < 8), name="honest")
    audit(ward, lambda *_: "no", name="always no")
    audit(
        ward,
        lambda i, n, _: prose(i, n, "yes", "no" if n % 4 else "yes") if i.gold == "yes" else "no",
    )
    runs = ["r-0001", "r-0002", "r-0003"]
    before = rank(ward, runs)
    assert (before.runs[0].results.run.id, before.runs[0].unchecked) == ("r-0003", True)
    assert "unchecked" in ranking_text.conclusion(before)
    sampling.draw(ward, None, 24)
    grade_sample(ward)
    best, misread, _ = rank(ward, runs).runs
    assert (best.results.run.id, misread.results.run.id) == ("r-0001", "r-0003")
    assert misread.low < (12 / 48 + 1) / 2 < misread.high
    [fall] = [e for e in compare(ward, "r-0001", "r-0003").regressions.shown if e.leads][:1]
    assert fall.difference.second < 0.45


def test_the_lowest_figure_is_provisional_if_another_primary_finding_has_none(ward):
    def script(item, *_):
        return FAILURE if (item.finding, item.gold) == ("effusion", "yes") else item.gold

    figures = main_figures(audit(ward, script, primary_findings=BOTH["findings"], **BOTH))
    assert [(each.value, each.provisional) for each in figures.values()] == [(1, True), (1, False)]


def test_runs_shows_the_main_figures_in_80_columns(ward, overread):
    weak = erring(lambda i, n: i.finding == "pneumothorax" and i.gold == "yes" and n < 12)
    audit(ward, weak, name="a-vendor/model-with-a-very-long-name-27b-instruct-v2", **BOTH)
    audit(ward, weak, name="short", primary_findings=("pneumothorax",), **BOTH)
    lines = overread("runs", COLUMNS=80).stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert lines[1].split()[:5] == ["r-0002", "short", "chest", "75%", "100%"]
    assert "85%" in lines[2]  # 68 of 48 + 32
    assert "In r-0002 they are for pneumothorax." in " ".join(lines)
