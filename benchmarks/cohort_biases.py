"""Simulate the caution on confounders, and the bias of samples, on a real cohort's labels.

Usage: python benchmarks/cohort_biases.py LABELS.csv

The sheet has a PatientID column, and 1 or 0 under each finding. One of them is Pneumothorax.
"""

import csv
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item, finding_key
from overread.core.hashing import digest
from overread.core.plan import Plan
from overread.core.selection import sample, select, stratified_sample
from overread.stats.confounding import confounders

REPEATS = 200
FINDING = "pneumothorax"
NOT_FINDINGS = ("AccessionNumber", "PatientID", "No Finding")

Rows = Sequence[Mapping[str, str]]


def cohort_of(rows: Rows, groups: Sequence[Mapping[str, str]]) -> Cohort:
    cases = [
        Case(str(n), r["PatientID"], ImageRef(digest(n)), groups[n]) for n, r in enumerate(rows)
    ]
    items = [
        Item(case.id + name, case, finding_key(name), name, (), YES_NO, YES_NO[label != "1"])
        for case, row in zip(cases, rows, strict=True)
        for name, label in row.items()
        if name not in NOT_FINDINGS
    ]
    return Cohort("", tuple(cases), tuple(items))


def cautions(rows: Rows) -> None:
    random = np.random.default_rng(0)

    def drawn(sick_ap: float, well_ap: float) -> Cohort:
        sizes = {"sex": 2, "age": 9, "ward": 40}
        own = {r["PatientID"]: {a: str(random.integers(n)) for a, n in sizes.items()} for r in rows}
        groups = []
        for row in rows:
            ap = random.random() < (sick_ap if row["Pneumothorax"] == "1" else well_ap)
            film = {"view": "AP" if ap else "PA", "scanner": str(random.integers(4))}
            groups.append(own[row["PatientID"]] | film)
        return cohort_of(rows, groups)

    by_chance = np.mean([bool(confounders(drawn(0.5, 0.5))) for _ in range(REPEATS)])
    print(f"Five random attributes: any caution in {by_chance:.0%}")
    for shares in ((0.8, 0.2), (0.9, 0.5), (0.8, 0.5)):
        found = ["view" in confounders(drawn(*shares)).get(FINDING, ()) for _ in range(REPEATS)]
        print(
            f"AP for {shares[0]:.0%} of the sick, {shares[1]:.0%} of others: {np.mean(found):.0%}"
        )


def biases(rows: Rows) -> None:
    whole = cohort_of(rows, [{}] * len(rows))
    one = select(whole, Plan(findings=(FINDING,)))
    films = Counter(case.patient for case in whole.cases)
    findings = Counter(item.case.id for item in whole.items if item.gold == "yes")
    models: dict[str, Callable[[Item], bool]] = {
        "false alarms beside two findings": lambda i: i.gold == "yes" or findings[i.case.id] < 2,
        "wrong on half of repeat films": lambda i: films[i.patient] < 2 or int(i.case.id) % 2 == 0,
    }
    draws: dict[str, Callable[[int], Cohort]] = {
        "every image": lambda _: whole,
        "--limit 40, one finding": partial(stratified_sample, one, 40),
        "--limit 40, all findings": partial(stratified_sample, whole, 40),
        "a probe's 40, one finding": partial(sample, one, 40),
    }
    for how, draw in draws.items():
        asked = [[i for i in draw(seed).items if i.finding == FINDING] for seed in range(REPEATS)]
        for name, is_right in models.items():
            sensitivity, specificity = (
                np.mean([np.mean([is_right(i) for i in own if i.gold == gold]) for own in asked])
                for gold in YES_NO
            )
            print(f"{how}; {name}: sensitivity {sensitivity:.1%}, specificity {specificity:.1%}")


if __name__ == "__main__":
    with Path(sys.argv[1]).open(newline="") as sheet:
        table = list(csv.DictReader(sheet))
    biases(table)
    cautions(table)
