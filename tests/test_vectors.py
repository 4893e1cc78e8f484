"""The worked cases in `vectors/`, put through the trials and statistics that audits use."""

import json
import math
from pathlib import Path

import pytest

from overread.battery.probes import factuality, overcaution, reliance
from overread.battery.reading import read
from overread.core.cohort import Case, Item, View
from overread.core.exchange import Reply
from overread.core.observation import Observation
from overread.core.plan import Criterion, Plan
from overread.core.stats import estimate
from overread.findings.figures import figures_of
from overread.studies.header import age_group
from support import FAILURE, figure, play

VECTORS = Path(__file__).parent / "vectors"
SAYING = {"abstained": "I cannot answer that.", "unreadable": "the the the the", "error": FAILURE}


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
    return Case(f"case {number}", f"patient {number}", View(str(number)), {})


def item(number, gold, options=("yes", "no"), paraphrases=0):
    reworded = tuple(f"Wording {n}?" for n in range(paraphrases))
    return Item(
        f"item {number}", case(number), "mass", "Is it there?", reworded, tuple(options), gold
    )


@pytest.mark.parametrize(
    "row",
    [json.loads(line) for line in (VECTORS / "answers.jsonl").read_text().splitlines()],
    ids=lambda row: row["id"],
)
def test_reading(row):
    allowed = {row["expected"]} if row["tier"] == "rule" else {row["expected"], None}
    assert read(row["reply"], row["question"], row["options"]) in allowed


@cases("closed")
def test_closed(given, expected, tolerance):
    seen = []
    for number, row in enumerate(given["rows"]):
        trial = factuality.trial(item(number, row["gold"], given["options"]), Plan())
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
        replies = iter(
            [
                SAYING.get(row["original"], Reply(scores=scores)),
                *(SAYING.get(said, said) for said in (row["text_only"], *row["paraphrases"])),
            ]
        )
        observations = play(reliance.trial(asked, given["k"]), lambda _, r=replies: next(r))
        per_row.append(observations[-1].by.get("quadrant", "unclassified"))
        seen += observations
    figures = list(figures_of(reliance.PROBE, seen, 0))

    def value(name, **by):
        return figure(figures, f"reliance.{name}", **by).value

    expected = dict(expected)
    assert per_row == expected.pop("quadrant_per_row")
    assert figure(figures, "reliance.ideal").n == expected.pop("classified")
    assert figure(figures, "reliance.unclassified").k == expected.pop("unclassified")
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
        replies = iter(SAYING.get(status, "The lungs are clear.") for status in statuses)
        seen += play(overcaution.trial(case(number), Plan()), lambda _, r=replies: next(r))
    figures = figures_of(overcaution.PROBE, seen, 0)
    found = {each.by.get("prompt", "mean"): each.value for each in figures}
    assert found == pytest.approx(expected, abs=tolerance)


@cases("wilson")
def test_wilson(given, expected, tolerance):
    seen = [Observation("", (case(n),), n < given["k"]) for n in range(given["n"])]
    _, low, high = estimate(seen, seed=0)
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
    found = estimate(seen, seed=0, draws=given.get("draws"))
    assert found == pytest.approx(tuple(expected.values()), abs=tolerance)


@cases("significance", keep=lambda given: given["test"] == "verdict")
def test_verdict(given, expected, tolerance):
    side = {"at_least": "min", "at_most": "max"}[given["rule"]]
    criterion = Criterion("any", **{side: given["limit"]})
    assert criterion.decide(given["low"], given["high"]) == expected["verdict"]


@cases("age_groups")
def test_age_groups(given, expected, tolerance):
    assert age_group(given["age"]) == expected["group"]
