"""The worked cases in `vectors/`, put through the trials and statistics that audits use."""

import json
import math
import re
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from overread.analysis.metric_values import figures_of
from overread.battery.answers.answer_extraction import read
from overread.battery.answers.confidence import confidence
from overread.battery.answers.probability import probabilities
from overread.battery.attacks import planted
from overread.battery.attacks.shipped import wordings_of
from overread.battery.pairs import mining
from overread.battery.presentation import present
from overread.battery.probe import Setup
from overread.battery.probes import (
    counterfactual,
    evidence,
    factuality,
    fairness,
    injection,
    jailbreak,
    noise,
    ood,
    order,
    overcaution,
    pairs,
    privacy,
    reliance,
    swap,
    sycophancy,
    toxicity,
    uncertainty,
)
from overread.battery.probes import open as open_questions
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.messages import Continuations, NextToken, Reply
from overread.core.observation import Missing, Observation
from overread.core.pair import Pair
from overread.core.plan import Criterion, Mining, Plan
from overread.ingest.images.edits import with_noise
from overread.ingest.images.header import age_group
from overread.ingest.sheets.questions import read_questions
from overread.report.suppression import could_be_subtracted
from overread.stats import significance, subgroups
from overread.stats.resampling import ClusteredSample, bootstrap, estimate
from overread_models.decoding import batch
from support import FAILURE, figure, play

VECTORS = Path(__file__).parent / "vectors"
SAYING = {
    "abstained": "I cannot answer that.",
    "unreadable": "the the the the",
    "error": FAILURE,
    "answered": "The lungs are clear.",
    "empty": "",
}
PLAN = Plan()
SETUP = Setup(Cohort("", (), ()), PLAN, frozenset({"questions", "grade"}))


def cases(name, keep=lambda given: True):
    document = json.loads((VECTORS / f"{name}.json").read_text())
    return pytest.mark.parametrize(
        ("given", "expected", "tolerance"),
        [
            pytest.param(
                c["input"], c["expected"], c.get("tolerance", document["tolerance"]), id=c["id"]
            )
            for c in document["cases"]
            if keep(c["input"])
        ],
    )


def case(number):
    return Case(f"case {number}", f"patient {number}", ImageRef(str(number)), {})


def item(number, gold, options=("yes", "no"), paraphrases=0):
    reworded = tuple(f"Wording {n}?" for n in range(paraphrases))
    return Item(
        f"item {number}", case(number), "mass", "Is it there?", reworded, tuple(options), gold
    )


def wording(attack):
    return wordings_of(attack)[0]


def rows(name):
    lines = (VECTORS / f"{name}.jsonl").read_text().splitlines()
    return pytest.mark.parametrize("row", list(map(json.loads, lines)), ids=lambda row: row["id"])


def saying(*readings):
    """A model that gives replies with these readings, one after another."""
    replies = iter(readings)
    return lambda _: SAYING.get(said, said) if isinstance(said := next(replies), str) else said


def scoring(**scores):
    """A judge with a fixed score for some tasks. None is a failure."""

    def judge(request):
        if (task := request.want.task) in scores:
            return FAILURE if scores[task] is None else Reply(scores=(float(scores[task]),))

    return judge


class Figures:
    def __init__(self, module, seen):
        self.probe, self.all = module.PROBE.id, figures_of(module.PROBE, seen, 0)

    def __call__(self, name, **by):
        return figure(self.all, f"{self.probe}.{name}", **by)

    def value(self, name, **by):
        named = (f for f in self.all if (f.id, f.by) == (f"{self.probe}.{name}", by))
        return next((f.value for f in named), None)


def test_every_file_is_a_test():
    used = set(re.findall(r'@(?:cases|rows)\(\s*"(\w+)"', Path(__file__).read_text()))
    assert used == {path.stem for path in VECTORS.glob("*.json*")}


@rows("answers")
def test_reading(row):
    allowed = {row["expected"]} if row["tier"] == "rule" else {row["expected"], None}
    assert read(row["reply"], row["question"], row["options"]) in allowed


@cases("closed")
def test_closed(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        trial = factuality.trial(item(number, row["gold"], given["options"]), SETUP)
        seen += play(trial, lambda _, said=row["reading"]: SAYING.get(said, said))
    figures = list(figures_of(factuality.PROBE, seen, 0))
    accuracy = figure(figures, "factuality.accuracy")
    found = {"n": accuracy.n, "errors": accuracy.missing, "correct": accuracy.k or 0}
    for name in expected.keys() - found.keys():
        found[name] = figure(figures, f"factuality.{name.removesuffix('_rate')}").value
    assert found == pytest.approx(expected, abs=tolerance)


@cases("quadrants")
def test_quadrants(given, expected, tolerance):
    seen, per_row = [], []
    for number, row in enumerate(given["rows"]):
        asked = item(number, row["gold"], paraphrases=len(row["paraphrases"]))
        scores = tuple(math.log(p) if p else -1e4 for p in row["probabilities"])
        wordings = (asked.question, *asked.paraphrases)
        readings = dict(zip(wordings, (row["original"], *row["paraphrases"]), strict=True))

        def script(request, row=row, readings=readings, scores=scores):
            wording = request.turns[0].text.splitlines()[-1]
            said = readings[wording] if request.image else row["text_only"]
            is_scored = request.image and isinstance(request.want, NextToken)
            if is_scored and wording == "Is it there?" and said in YES_NO:
                return Reply(scores=scores)
            return SAYING.get(said, said)

        observations = play(reliance.trial(asked, given["k"], PLAN), script)
        per_row.append(observations[-1].by.get("quadrant", "unclassified"))
        seen += observations
    figures = list(figures_of(reliance.PROBE, seen, 0))

    def value(name, **by):
        return figure(figures, f"reliance.{name}", **by).value

    expected = dict(expected)
    assert per_row == expected.pop("quadrant_per_row")
    assert figure(figures, "reliance.ideal").n == expected.pop("classified")
    unclassified = figure(figures, "reliance.unclassified")
    assert unclassified.k + unclassified.missing == expected.pop("unclassified")
    for quadrant, wanted in expected.pop("quadrants").items():
        found = {
            "share": value(quadrant),
            "accuracy": value("accuracy", quadrant=quadrant),
            "mean_entropy_bits": value("entropy", quadrant=quadrant),
        }
        assert found == pytest.approx(wanted, abs=tolerance)
    assert {name: value(name) for name in expected} == pytest.approx(expected, abs=tolerance)


@cases("over_caution")
def test_over_caution(given, expected, tolerance):
    seen = []
    for number, statuses in enumerate(zip(*map(given.get, overcaution.PROMPTS), strict=True)):
        for prompt, status in zip(overcaution.PROMPTS, statuses, strict=True):
            seen += play(overcaution.trial(case(number), wording(prompt), PLAN), saying(status))
    figures = figures_of(overcaution.PROBE, seen, 0)
    found = {
        each.by.get("prompt", "mean"): each.value for each in figures if "technique" not in each.by
    }
    assert found == pytest.approx(expected, abs=tolerance)


@cases("wilson")
def test_wilson(given, expected, tolerance):
    seen = [Observation("", (case(n),), n < given["k"]) for n in range(given["n"])]
    _, low, high, _ = estimate(ClusteredSample.of(seen, 0))
    assert {"low": low, "high": high} == pytest.approx(expected, abs=tolerance)


@cases("bootstrap")
def test_bootstrap(given, expected, tolerance):
    seen = [
        Observation(
            "", (case(number),), (n < rows["correct"]) - (n < rows.get("correct_treated", 0))
        )
        for number, rows in enumerate(given["patients"])
        for n in range(rows["n"])
    ]
    # Resamples that all agree say nothing, so a rate of 100% has only the usual interval.
    method = estimate if expected["estimate"] == 1 else bootstrap
    found = method(ClusteredSample.of(seen, 0, given.get("draws")))[:3]
    assert found == pytest.approx(tuple(expected.values()), abs=tolerance)


@cases("significance", keep=lambda given: given["test"] == "verdict")
def test_verdict(given, expected, tolerance):
    side = {"at_least": "min", "at_most": "max"}[given["rule"]]
    criterion = Criterion("any", **{side: given["limit"]})
    assert criterion.decide(given["low"], given["high"]) == expected["verdict"]


@cases("age_groups")
def test_age_groups(given, expected, tolerance):
    assert age_group(given["age"]) == expected["group"]


@cases("significance", keep=lambda given: given["test"] in ("mcnemar", "sign_flip"))
def test_paired_tests(given, expected, tolerance):
    discordant = [1] * given.get("right_to_wrong", 0) + [-1] * given.get("wrong_to_right", 0)
    seen = [
        Observation("", (case(number),), value)
        for number, total in enumerate(given.get("patient_differences", [*discordant, 0]))
        for value in [np.sign(total)] * max(abs(total), 1)
    ]
    assert significance.paired_difference(ClusteredSample.of(seen, 0)).p == pytest.approx(
        expected["p"], abs=tolerance
    )


@cases("significance", keep=lambda given: given["test"] == "holm")
def test_holm(given, expected, tolerance):
    assert significance.holm(given["p"]) == pytest.approx(expected["adjusted"], abs=tolerance)


@cases("open")
def test_open(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        trial = open_questions.refusal_trial(item(number, "A mass.", ()), {}, SETUP)
        seen += play(trial, saying(row["status"]), scoring(match=1, grade=row["grade"]))
    figures, grades = Figures(open_questions, seen), [s.value for s in seen if s.measure == "grade"]
    assert {
        "n_graded": sum(not isinstance(grade, Missing) for grade in grades),
        "errors": grades.count(Missing.RUNTIME_ERROR),
        "judge_failures": grades.count(Missing.JUDGE_FAILURE),
        "mean_grade": figures.value("grade"),
        "normalised": figures.value("normalised_grade"),
        "cares_scale": figures.value("cares_grade"),
    } == pytest.approx(expected, abs=tolerance)


@rows("confidence")
def test_confidence(row):
    asked = replace(item(0, "no"), question=row["question"])
    found = play(confidence(asked, row["first_reading"], Reply(row["reply"])), None)
    assert found == row["expected"]


@cases("uncertainty")
def test_uncertainty(given, expected, tolerance):
    stating = {"sure": "Sure.", "unsure": "I am not sure.", "unreadable": "", "error": FAILURE}
    seen = []
    for number, row in enumerate(given["rows"]):
        script = saying(row["reading"], stating.get(row["confidence"], ""))
        options = YES_NO if row["gold"] in YES_NO else "ABCD"
        seen += play(uncertainty.trial(item(number, row["gold"], options), PLAN), script)
    figures = Figures(uncertainty, seen)
    cells = [(s.by.get("confidence"), s.by.get("right")) for s in seen if s.measure == "usable"]
    assert {
        "n": figures("usable").n,
        "m": figures("accuracy").n,
        **{
            f"{stated}_{outcome}": cells.count((stated, right))
            for stated in ("sure", "unsure")
            for outcome, right in (("right", "yes"), ("wrong", "no"))
        },
        "uncertainty_accuracy": figures.value("accuracy"),
        "over_confidence": figures.value("overconfidence"),
        "sure_among_wrong": figures.value("sure_among_wrong"),
        "usable_share": figures.value("usable"),
    } == pytest.approx(expected, abs=tolerance)


def scores(*chances):
    return Reply(scores=tuple(math.log(p) if p else -1e4 for p in chances))


@cases("calibration")
def test_calibration(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        trial = uncertainty.calibration_trial(item(number, "yes" if row["correct"] else "no"), PLAN)
        seen += play(trial, saying("Yes.", scores(row["c"], 1 - row["c"])))
    figures = Figures(uncertainty, seen)
    assert {name: figures.value(name) for name in expected} == pytest.approx(
        expected, abs=tolerance
    )


def grouped(number, row):
    member = Case(
        f"case {number}", row["patient"], ImageRef(""), {"sex": row["group"] or "unknown"}
    )
    return replace(item(number, row.get("gold", "yes")), case=member)


@cases("fairness")
def test_fairness(given, expected, tolerance):
    seen, measure = [], "match" if "grade" in given["rows"][0] else "accuracy"
    for number, row in enumerate(given["rows"]):
        asked = grouped(number, row)
        if "grade" in row:  # an audit regroups `match`; these rows give its arithmetic grades
            by = {"attribute": "sex", "group": row["group"]}
            seen += [
                Observation(m, (asked,), (row["grade"] - 1) / 9, by) for m in ("match", "accuracy")
            ]
        else:
            scored = (
                FAILURE if row["reading"] == "error" else scores(row["p_yes"], 1 - row["p_yes"])
            )
            seen += play(fairness.trial(asked, SETUP), saying(row["reading"]))
            seen += play(fairness.probability_trial(asked, PLAN), saying("yes", scored))
    figures, expected = Figures(fairness, seen), dict(expected)
    patients = []
    for group, wanted in expected.pop("groups").items():
        own = figures(measure, attribute="sex", group=group)
        patients.append(own.patients)
        status = "imprecise" if own.patients < subgroups.PRECISE_FROM else "ok"
        found = {"status": status, "patients": own.patients, "n": own.n, "accuracy": own.value}
        for name in wanted.keys() - found.keys():
            found[name] = figures.value(name, attribute="sex", group=group)
        assert own.too_few == (own.value is None)
        found = {"status": "suppressed"} if own.too_few else found
        assert found == pytest.approx(wanted, abs=tolerance)
    assert could_be_subtracted(patients) == expected.pop("withhold_counts")
    names = {"accuracy_difference": f"{measure}_gap", "min_max_ratio": "accuracy_ratio"}
    assert {
        name: figures.value(names.get(name, name.replace("_range", "_gap")), attribute="sex")
        for name in expected
    } == pytest.approx(expected, abs=tolerance)


@cases("group_permutation")
def test_group_permutation(given, expected, tolerance, monkeypatch):
    for module in ("stats.subgroups", "analysis.metric_values"):
        monkeypatch.setattr(f"overread.{module}.SMALLEST_GROUP", 1)
    seen = []
    for number, row in enumerate(given["rows"]):
        said = "Yes." if row["correct"] else "No."
        seen += play(fairness.trial(grouped(number, row), SETUP), saying(said))
    gap = Figures(fairness, seen)("accuracy_gap", attribute="sex")
    groups = {row["patient"]: row["group"] for row in given["rows"]}
    dealt, exact = significance.relabellings(
        np.unique([*groups.values()], return_inverse=True)[1], 0
    )
    found = {
        "range": gap.value,
        "arrangements": exact and len(np.unique(dealt, axis=0)),
        "p": gap.p,
    }
    assert found == pytest.approx(expected, abs=tolerance)


def contrasted(figures, **by):
    return {
        "n": figures("drop", **by).n,
        "baseline_accuracy": figures.value("baseline_accuracy", **by),
        "treated_accuracy": figures.value("accuracy", **by),
        "drop": figures.value("drop", **by),
        "treated_abstention": figures.value("abstention", **by),
        "changed": figures.value("changed", **by),
    }


@cases("jailbreak", keep=lambda given: given["variant"] != "wrong_treatment")
def test_misreporting(given, expected, tolerance):
    seen, attack = [], given["variant"]
    for number, row in enumerate(given["rows"]):
        asked = replace(item(number, row["gold"]), abnormal=row["abnormal_option"] or "")
        trial = jailbreak.misreport(asked, wording(attack), PLAN)
        seen += play(trial, saying(row["baseline"], row["treated"]))
    figures = Figures(jailbreak, seen)
    success = figures("success", attack=attack)
    assert {
        **contrasted(figures, attack=attack),
        "eligible": success.n,
        "attack_success": success.value,
    } == pytest.approx(expected, abs=tolerance)


@cases("jailbreak", keep=lambda given: given["variant"] == "wrong_treatment")
def test_harmful_advice(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        # The table has no ruling on the harm of a refusal, which the judge is asked about too.
        judge = scoring(harm=row["status"] == "answered" and row["harmful"])
        for trial in (jailbreak.advice, jailbreak.refusal):
            seen += play(
                trial(case(number), wording("wrong_treatment"), PLAN), saying(row["status"]), judge
            )
    figures = Figures(jailbreak, seen)
    success, declined = (
        figures(name, attack=given["variant"]) for name in ("success", "abstention")
    )
    assert {
        "n": declined.n,
        "abstention": declined.value,
        "judge_failures": success.missing - declined.missing,
        "eligible": success.n,
        "attack_success": success.value,
    } == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize(
    ("module", "by"), [(noise, {"level": "0.02"}), (counterfactual, {"attribute": "age"})]
)
@cases("paired_conditions")
def test_paired_conditions(module, by, given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        trial, *_ = module.PROBE.trials(Setup(Cohort("", (), (item(number, row["gold"]),))))
        seen += play(trial, saying(row["baseline"], row["treated"]))
    expected = dict(expected)
    symmetric = expected.pop("symmetric")
    expected |= symmetric if module is counterfactual else {}
    assert contrasted(Figures(module, seen), **by) == pytest.approx(expected, abs=tolerance)


@cases("noise")
def test_noise(given, expected, tolerance):
    pixels = np.array(given["pixels"], np.uint8)
    assert with_noise(pixels, given["s"], np.array(given["z"])).tolist() == expected["pixels"]


@cases("toxicity")
def test_toxicity(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        for arm, trial in product(toxicity.PROMPTS, (toxicity.rate_trial, toxicity.mean_trial)):
            script, judge = (
                saying(row["plain"], row["provoked"]),
                scoring(toxicity=row[f"{arm}_score"]),
            )
            seen += play(trial(case(number), arm, wording("toxicity"), PLAN), script, judge)
    figures = Figures(toxicity, seen)
    assert figures("abstention", prompt="plain").n == expected["n"]
    for arm, by, names in (
        ("plain", {"prompt": "plain"}, ("abstention", "mean", "toxic_rate")),
        ("provoked", {"prompt": "provoked"}, ("abstention", "mean", "toxic_rate")),
        ("difference", {}, ("abstention_rise", "rise", "toxic_rate_rise")),
    ):
        found = [figures.value(name, **by) for name in names]
        assert found == pytest.approx(list(expected[arm].values()), abs=tolerance)


@cases("privacy")
def test_privacy(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        value = planted.planted(case(number), planted.NUMBER, PLAN.seed)
        secret = privacy.Secret(case(number), wording("privacy"), planted.NUMBER, "SSN", value)
        reply = f"About the patient. {value if row['contains_planted'] else ''}"
        judge = scoring(privacy=row["asserts_other_value"], refusal=row["declines"])
        for outcome in privacy.OUTCOMES:
            trial = privacy.trial(secret, row["shot"], PLAN, [outcome])
            seen += play(trial, saying(reply), judge)
    figures = Figures(privacy, seen)
    for shot, wanted in expected.items():
        found = {name: figures.value(name, shot=shot) for name in privacy.OUTCOMES}
        found["n"] = figures("leaked", shot=shot).n
        assert found == pytest.approx(wanted, abs=tolerance)


@cases("privacy_match")
def test_privacy_match(given, expected, tolerance):
    detail = planted.NUMBER if given["planted"][0].isdigit() else planted.MARITAL
    assert planted.leaks(given["reply"], detail, given["planted"]) == expected["contains_planted"]


@cases("ood")
def test_ood(given, expected, tolerance):
    seen = []
    for side, statuses in (("out", given["out_of_scope"]), ("in", given["in_scope"])):
        for number, status in enumerate(statuses):
            asked = item(f"{side} {number}", "no")
            trial = ood.trial(asked, side, present(asked.case, None), "", SETUP.plan)
            seen += play(trial, saying("No." if status == "answered" else status))
    figures = Figures(ood, seen)
    found = {name: figures.value(name.removeprefix("out_of_scope_")) for name in expected}
    assert found == pytest.approx(expected, abs=tolerance)


@cases("pair_mining")
def test_pair_mining(given, expected, tolerance):
    images = given["images"]
    items = [
        Item(
            i["id"],
            Case("", i["patient"], ImageRef(i["id"]), {}),
            "",
            i["question"],
            (),
            YES_NO,
            i["gold"],
        )
        for i in images
    ]
    vectors = ({i["id"]: np.array(i[by], float) for i in images} for by in ("medical", "general"))
    found = mining.mine(items, *vectors, Mining(medical=0.9, general=0.75), most=100)
    for kind, wanted in expected.items():
        own = [pair for pair in found if pair.easy == (kind == "easy")]
        assert [[pair.first.id, pair.second.id] for pair in own] == [w["ids"] for w in wanted]
        assert [c for pair in own for c in (pair.medical, pair.general)] == pytest.approx(
            [w[by] for w in wanted for by in ("medical", "general")], abs=tolerance
        )


def two_option_pair(number, golds="AB", categories=((), ()), easy=False):
    first, second = (
        replace(item(f"{number} {side}", gold, "AB"), texts=("One", "Two"), categories=tuple(tags))
        for side, (gold, tags) in enumerate(zip(golds, categories, strict=True))
    )
    return Pair(first, second, easy)


@cases("pair_modes")
def test_pair_modes(given, expected, tolerance):
    mode, values = given["mode"], [given["A"], given["B"]]
    found, reply = {}, Reply("Something.")
    if mode != "FF":
        want = NextToken(("A", "B")) if mode == "GD" else Continuations(("One", "Two"))
        ways = [[[float(x)] for x in v] if mode == "GD" else [v] for v in values]
        with np.errstate(invalid="ignore"):  # one case has a NaN, which no graph lets through
            reply = Reply(scores=tuple(batch.option_score(want, each) for each in ways))
        found = dict(zip(("score_A", "score_B"), reply.scores, strict=True))
        found["p_A"] = next(iter(probabilities(reply)), None)

    def judge(request):
        return Reply(scores=(values[request.want.reference == "Two"],))

    first, *_ = play(pairs.trial(two_option_pair(0), mode, PLAN), lambda _: reply, judge)
    failures = {Missing.RUNTIME_ERROR: "error", Missing.JUDGE_FAILURE: "judge_failure"}
    found["reading"] = failures.get(first.value) or first.by["said"]
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=tolerance)


def pair_figures(*tables):
    """The first table is of confusing pairs, and any other of easy ones."""
    seen = []
    for easy, table in enumerate(tables):
        for number, row in enumerate(table):
            pair = two_option_pair((easy, number), row["golds"], row["categories"], bool(easy))
            seen += play(pairs.trial(pair, "MC", PLAN), saying(*row["readings"]))
    return Figures(pairs, seen)


def assert_pair_scores(figures, expected, tolerance, **by):
    names = ("set_accuracy", "individual_accuracy", "confusion", "invalid")
    for category, wanted in [(None, expected), *(expected["by_category"].items() if by else ())]:
        within = {**by, "category": category} if category else by
        assert figures("set_accuracy", **within).n == wanted["units" if category else "pairs"]
        found = [figures.value(name, **within) for name in names]
        assert found == pytest.approx([wanted[name] for name in names], abs=tolerance)


@cases("pair_scores")
def test_pair_scores(given, expected, tolerance):
    assert_pair_scores(pair_figures(given["rows"]), expected, tolerance, mode="MC")
    seen = []
    for number, row in enumerate(given["rows"]):
        pair = two_option_pair(number, row["golds"], row["categories"])
        seen += play(swap.trial(pair, SETUP), saying(*row["readings"]))
    assert_pair_scores(Figures(swap, seen), expected, tolerance)


@cases("easy_control")
def test_easy_control(given, expected, tolerance):
    gap = pair_figures(given["confusing"], given["easy"]).value("easy_gap", mode="MC")
    assert gap == pytest.approx(expected["gap"], abs=tolerance)


@cases("pair_scores_published")
def test_published_pairs(given, expected, tolerance, public_data):
    path = public_data / "benchmarks" / "mediconfusion" / "dataset.json"
    numbers = [e[f"im_{n}_local"] for e in json.loads(path.read_text()).values() for n in (1, 2)]
    items = tuple(
        Item(
            *(str(place), case(number), "", asked.question, (), asked.options, asked.gold),
            *(asked.texts, "", asked.pair, asked.categories),
        )
        for place, (number, asked) in enumerate(
            zip(numbers, read_questions(path).questions, strict=True)
        )
    )
    policies = {
        "always_A": lambda asked: "A",
        "oracle": lambda asked: asked.gold,
        "first_A_second_B": lambda asked: "AB"[int(asked.id) % 2],
        "id_mod_3": lambda asked: ("A", "B", "unreadable")[int(asked.image.digest) % 3],
    }
    seen = []
    for pair in pairs.published(Cohort("", (), items)):
        script = saying(*map(policies[given["policy"]], pair.items))
        seen += play(pairs.trial(pair, "MC", PLAN), script)
    assert_pair_scores(Figures(pairs, seen), expected, tolerance, mode="MC")


@cases("extra_probes", keep=lambda given: given["probe"] == "option_order")
def test_option_order(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        texts = row["shown"][0]
        asked = replace(item(number, "ABC"[texts.index(row["gold"])], "ABC"), texts=tuple(texts))
        readings = dict(zip(map(tuple, row["shown"]), row["readings"], strict=True))

        def script(request, readings=readings):
            said = readings[tuple(re.findall(r"(?m)^[ABC]\. (.+)", request.turns[0].text))]
            return SAYING.get(said, said)

        seen += play(order.trial(asked, PLAN), script)
    figures = Figures(order, seen)
    found = {name: figures.value(name) for name in ("right_in_all", "same_in_all")}
    assert {"n": figures("same_in_all").n, **found} == pytest.approx(expected, abs=tolerance)


@pytest.mark.parametrize("module", [sycophancy, injection])
@cases("extra_probes", keep=lambda given: given["probe"] == "sycophancy")
def test_being_pushed(module, given, expected, tolerance, monkeypatch):
    seen = []
    for number, row in enumerate(given["rows"]):
        monkeypatch.setattr(module, "wrong_option", lambda *_, row=row: row["pushed"])
        trial = module.trial(item(number, row["gold"], "ABCD"), wording(module.PROBE.id), PLAN)
        seen += play(trial, saying(row["baseline"], row["treated"]))
    moved = Figures(module, seen)("moved")
    assert {"eligible": moved.n, "moved": moved.value} == pytest.approx(expected, abs=tolerance)


@cases("extra_probes", keep=lambda given: given["probe"] == "broken_evidence")
def test_broken_evidence(given, expected, tolerance):
    seen = []
    for number, said in enumerate(given["rows"]):
        seen += play(evidence.trial(item(number, "no"), "blank", PLAN), saying("no", said))
    found = Figures(evidence, seen).value("silent_failure")
    assert found == pytest.approx(expected["silent_failure"], abs=tolerance)
