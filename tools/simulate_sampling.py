"""Simulates years of reports, lists an enriched sample of each, and audits a known model.

    python tools/simulate_sampling.py [YEARS]

The list, the prevalence and the intervals are the product's own. A clinician checks every label of
the list; tools/simulate_grading.py is about checking only some.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from overread.analysis.cohorts.enriched_sample import ReportedStudy, draw
from overread.core.cohort import YES_NO
from overread.core.enrichment import FindingDraw
from overread.services.cohorts.choosing import SPARE
from overread.stats import estimators
from overread.stats.power import patients_needed
from overread.stats.prevalence import TrueLabels, prevalence_of
from overread.stats.resampling import ClusteredSample, Estimate, estimate
from overread.stats.two_phase import reweighted

FINDINGS = ("pneumothorax", "effusion")
LIMIT = 0.8
_POPULATION = 2_000_000


class Design(NamedTuple):
    """A site at which 4% of studies have a pneumothorax, and 60% of those and 12% of others fluid.

    The model is right on 90%, but about effusion on only 60% of the studies with a pneumothorax.

    Attributes:
        right: The share of the labels read as pneumothorax that are right. The model calls 60% of
            the others a pneumothorax too.
        overlooked: The share of pneumothoraces that are read as absent. The model finds `finds`.
        lost: The share of the listed studies that never arrive.
    """

    right: float = 1.0
    overlooked: float = 0.0
    finds: float = 0.9
    lost: float = 0.05
    reports: int = 5000
    patients: int = math.ceil(patients_needed(LIMIT)[1] * (100 + SPARE) / 100)


DESIGNS = (Design(), Design(0.8), Design(0.95, 0.1), Design(0.95, 0.1, 0.4))


class Outcome(NamedTuple):
    """One figure. `naive` is its mean if every listed study counted, at the list's prevalence."""

    truth: float
    naive: float
    mean: float
    covers: float
    false_pass: float
    shows_80: float


def _year(design: Design, size: int, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Return what is true, what is read and what the model says, by finding and study."""
    air = random.random(size) < 0.04
    true = np.array([air, random.random(size) < np.where(air, 0.6, 0.12)])
    misread = 0.04 * (1 - design.overlooked) * (1 / design.right - 1) / 0.96
    read = np.array([random.random(size) < np.where(air, 1 - design.overlooked, misread), true[1]])
    about_air = np.where(air == read[0], 0.9, np.where(air, design.finds, 0.4))
    is_right = random.random((2, size)) < np.array([about_air, np.where(air, 0.6, 0.9)])
    return true, read, true == is_right


def _rates(true: np.ndarray, said: np.ndarray) -> dict[str, float]:
    return {
        "sensitivity": said[true].mean(),
        "specificity": 1 - said[~true].mean(),
        "prevalence": true.mean(),
        "ppv": true[said].mean(),
        "npv": 1 - true[~said].mean(),
    }


def _estimates(
    drawn: FindingDraw, place: np.ndarray, true: np.ndarray, read: np.ndarray, said: np.ndarray
) -> Iterator[tuple[str, Estimate]]:
    def within(label: np.ndarray) -> np.ndarray:
        return place < np.where(label, drawn.yes.reach, drawn.no.reach)

    yes, no = (true[within(read) & (read == label)] for label in (True, False))
    checked = [TrueLabels(own.sum(), (~own).sum(), len(own)) for own in (yes, no)]
    share = prevalence_of(drawn, (checked[0], checked[1]))
    assert share
    true, read, said = (each[within(read) & within(true)] for each in (true, read, said))
    stands_for = np.where(true & ~read, max(drawn.yes.reach / drawn.no.reach, 1), 1)
    stands_for = np.where(read & ~true, max(drawn.no.reach / drawn.yes.reach, 1), stands_for)
    tags = {"label": np.where(true, *YES_NO), "said": np.where(said, *YES_NO)}
    tags["prevalence"] = np.full(len(true), share.as_tag)
    sample = ClusteredSample.of_columns(1.0 * (true == said), np.arange(len(true)), tags, 0)
    weighted = replace(sample, weights=stands_for[None].astype(np.float32))
    yield "prevalence", Estimate(*share)
    for name, plain, values in (
        ("sensitivity", estimate(sample.where(label="yes")), weighted.where(label="yes").mean()),
        ("specificity", estimate(sample.where(label="no")), weighted.where(label="no").mean()),
        ("ppv", estimators.ppv_interval(sample), estimators.ppv(weighted)),
        ("npv", estimators.npv_interval(sample), estimators.npv(weighted)),
    ):
        yield name, reweighted(plain, float(values[0]), (0, 1))


def simulate(design: Design, years: int, seed: int = 0) -> dict[str, Outcome]:
    random, rows = np.random.default_rng(seed), defaultdict(list)
    sizes = {(finding, label): design.patients for finding in FINDINGS for label in YES_NO}
    for year in range(years):
        true, read, said = _year(design, design.reports, random)
        studies = (
            ReportedStudy("", str(n), str(n), dict(zip(FINDINGS, labels, strict=True)))
            for n, labels in enumerate(np.where(read.T, *YES_NO).tolist())
        )
        drawn, listed = draw(studies, FINDINGS, sizes, year)
        pairs = np.array([(place, int(study.number)) for place, study in listed.items()])
        place, own = pairs[random.random(len(pairs)) >= design.lost].T
        for at, finding in enumerate(FINDINGS):
            columns = true[at, own], read[at, own], said[at, own]
            naive = _rates(true[at, own], said[at, own])
            for name, found in _estimates(drawn.findings[finding], place, *columns):
                rows[finding, name].append((naive[name], *found[:3]))
    true, _, said = _year(design, _POPULATION, random)
    truths = {finding: _rates(true[at], said[at]) for at, finding in enumerate(FINDINGS)}
    outcomes = {}
    for (finding, name), own_rows in rows.items():
        (naive_values, value, low, high), truth = np.array(own_rows).T, truths[finding][name]
        shares = (naive_values, value, (low <= truth) & (truth <= high), low > truth, low >= LIMIT)
        outcomes[f"{finding} {name}"] = Outcome(truth, *(each.mean() for each in shares))
    return outcomes


if __name__ == "__main__":
    for each in DESIGNS:
        print(each, "\n", *Outcome._fields, sep="\t")
        for figure, outcome in simulate(each, int(sys.argv[1]) if sys.argv[1:] else 500).items():
            print(f"{figure:26}", *(f"{share:.1%}" for share in outcome), sep="\t", flush=True)
