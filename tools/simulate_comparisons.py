"""Simulates the search for regressions and the ranking, on the chest cohort's labels and groups.

    python tools/simulate_comparisons.py "$OVERREAD_TEST_DATA/chest-cohort" [--draws N]

A model is right where a normal score is under its rate's quantile. `shared` is the part of that
score's variance which the models have in common, and half of the rest belongs to the patient.
"""

import argparse
import csv
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.special import ndtri

from overread.analysis.comparison.differences import PairedSlice
from overread.analysis.comparison.primary_figures import Stratum
from overread.analysis.comparison.ranking import Scoring
from overread.analysis.comparison.regressions import FALSE_ALARMS, Family, candidates_in, search
from overread.analysis.results import Results
from overread.battery.registry import metrics
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.cohort_counts import RunCohort
from overread.core.observation import Observation
from overread.core.plan import Plan, Use
from overread.core.run import METHOD, Run, RunSpec, RunStats
from overread.stats.multiplicity import max_t

SENSITIVITY, SPECIFICITY = "factuality.sensitivity", "factuality.specificity"
SPEC = RunSpec.model_construct(
    plan=Plan(), cohort=RunCohort.model_construct(), probes={"factuality": 1}, method=METHOD
)
RESULTS = Results(Run("r-0001", "", "finished", SPEC, RunStats(), ()), ())
SUSPECTED_SHOWN = 3


def chest_cohort(folder):
    with (folder / "provenance.csv").open() as stream:
        studies = list(csv.DictReader(stream))
    with (folder / "labels.csv").open() as stream:
        labels = {row["AccessionNumber"]: row for row in csv.DictReader(stream)}
    cases, items = [], []
    for study in studies:
        name, band = study["AccessionNumber"], np.digitize(int(study["age"]), (18, 40, 60))
        groups = {"age": str(band), "sex": study["sex"], "view": study["view"]}
        cases.append(case := Case(name, study["PatientID"], ImageRef(name), groups))
        for finding, label in list(labels[name].items())[2:-1]:
            gold = "yes" if label == "1" else "no"
            items.append(Item(name + finding, case, finding.lower(), "", (), YES_NO, gold))
    return Cohort("chest", tuple(cases), tuple(items))


def patients_of(items):
    return np.unique([item.patient for item in items], return_inverse=True)[1]


def answers(random, patients, rates, shared):
    """Return a row for each model, with whether it got each case right."""
    shape = len(rates), len(patients)
    own = (
        random.normal(size=shape)
        + random.normal(size=(len(rates), patients.max() + 1))[:, patients]
    )
    score = np.sqrt(shared) * random.normal(size=len(patients)) + np.sqrt((1 - shared) / 2) * own
    return (score < ndtri(np.array(rates))).astype(float)


def slices_of(items, right):
    units = {}
    for item, *values in zip(items, *right, strict=True):
        by = {"finding": item.finding, "label": item.gold}
        both = tuple([Observation("accuracy", (item,), value, by)] for value in values)
        name = SENSITIVITY if item.gold == "yes" else SPECIFICITY
        for finding in ("", item.finding):
            units.setdefault((name, finding), []).append(both)
    return [
        PairedSlice(name, {"finding": finding} if finding else {}, metrics()[name], own)
        for (name, finding), own in units.items()
    ]


def false_alarms(cohort, rate, shared, draws, random):
    """Count the searches with any adjusted p-value under the level.

    The product asks for the interval too, so it can only show fewer.
    """
    items, patients = cohort.items, patients_of(cohort.items)
    candidates = list(candidates_in(slices_of(items, np.ones((2, len(items)))), cohort))
    place, members = {item.id: n for n, item in enumerate(items)}, {}
    for family in (Family.MISSES, Family.OTHER_ERRORS):
        own = [each for each in candidates if each.family is family]
        members[family] = np.zeros((len(items), len(own)))
        for column, each in enumerate(own):
            members[family][[place[case.key[0]] for case in each.cases], column] = 1
    alarms = 0
    for seed in range(draws):
        first, second = answers(random, patients, [[rate]] * 2, shared)
        changed = np.flatnonzero(first != second)
        spread = np.zeros((patients.max() + 1, len(changed)))
        spread[patients[changed], np.arange(len(changed))] = (first - second)[changed]
        alarms += any(
            max_t(spread @ own[changed], seed).min() / family.value <= FALSE_ALARMS
            for family, own in members.items()
        )
    return len(candidates), alarms / draws


def power(cohort, finding, shared, draws, random):
    """Return how often a fall from 92% to 71% on AP films is shown, or is listed at least."""
    items = [item for item in cohort.items if item.gold == "yes"]
    is_hit = np.array([i.case.view == "AP" and finding in ("", i.finding) for i in items])
    rates, patients = [np.full(len(items), 0.92), np.where(is_hit, 0.71, 0.92)], patients_of(items)
    counts = Counter()
    for _ in range(draws):
        slices = slices_of(items, answers(random, patients, rates, shared))
        found = search(list(candidates_in(slices, cohort)), RESULTS, RESULTS)
        shown = [each.difference.by for each in found.shown]
        listed = [each.difference.by for each in found.shown if each.leads]
        listed += [e.difference.by for e in found.suspected if e.leads][:SUSPECTED_SHOWN]
        wanted = {"attribute": "view", "group": "AP"} | ({"finding": finding} if finding else {})
        counts.update(any=bool(shown), shown=wanted in shown, listed=wanted in listed)
    return int(is_hit.sum()), *(counts[key] / draws for key in ("any", "shown", "listed"))


def real_differences(cohort, rates, shared, draws, random):
    """Return how often a ranking on pneumothorax calls any lead real, and that of the first."""
    items = [item for item in cohort.items if item.finding == "pneumothorax"]
    patients, is_yes = patients_of(items), np.array([item.gold == "yes" for item in items])
    rates, counts = [np.where(is_yes, *each) for each in rates], Counter()
    for seed in range(draws):
        right = answers(random, patients, rates, shared)
        scoring = Scoring(
            [
                Stratum(Use.FLAGGING, "", label, Counter(), (), patients[own], right[:, own], 0.5)
                for label, own in (("yes", is_yes), ("no", ~is_yes))
            ]
        )
        tested = scoring.p_values(len(rates), seed).items()
        real = [pair for pair, p in tested if p <= FALSE_ALARMS and scoring.least_lead(*pair) > 0]
        counts.update(any=bool(real), first=(0, 1) in real)
    return counts["any"] / draws, counts["first"] / draws


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cohort", type=Path)
    parser.add_argument("--draws", type=int, default=2000)
    arguments = parser.parse_args()
    cohort, draws, random = (
        chest_cohort(arguments.cohort),
        arguments.draws,
        np.random.default_rng(0),
    )
    for rate, shared in ((0.92, 0), (0.92, 0.9), (0.7, 0.5)):
        searched, share = false_alarms(cohort, rate, shared, draws, random)
        print(f"Equal at {rate}, shared {shared}: {searched} figures, false alarms {share:.1%}")
    own = tuple(item for item in cohort.items if item.finding == "pneumothorax")
    for name, asked, finding in (
        ("every finding", cohort, ""),
        ("pneumothorax, of 14 findings", cohort, "pneumothorax"),
        ("pneumothorax, asked alone", replace(cohort, items=own), "pneumothorax"),
    ):
        for shared in (0, 0.9):
            cases, *shares = power(asked, finding, shared, draws // 5, random)
            said = "any shown {:.0%}, this one shown {:.0%}, listed {:.0%}".format(*shares)
            print(f"AP fall in {name}, {cases} cases, shared {shared}: {said}")
    for rates in (
        [(0.9, 0.9)] * 5,
        [(0.97, 0.83), (0.9, 0.9), (0.83, 0.97)],
        [(0.95, 0.95), (0.85, 0.85), (0.75, 0.75)],
    ):
        anywhere, first = real_differences(cohort, rates, 0.5, draws, random)
        print(f"Ranking {rates}: any lead real {anywhere:.1%}, first over second {first:.1%}")


if __name__ == "__main__":
    main()
