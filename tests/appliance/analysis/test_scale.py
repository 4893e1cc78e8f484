"""The quick ways of sampling and of making figures, against the plain ways."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from overread.analysis.columns import columns_of
from overread.analysis.metric_values import figures_of
from overread.battery.registry import probes
from overread.core.cohort import Case, Cohort, ImageRef
from overread.core.hashing import digest
from overread.core.observation import Observation
from overread.core.selection import sample
from overread.services.audit.loading import figures_of_run
from overread.stats.resampling import ClusteredSample
from support import FAILURE, Scripted, faithful, run_audit

PATIENTS = st.sampled_from("abcdefg")


@given(st.lists(PATIENTS, min_size=2, max_size=30), st.integers(1, 29))
def test_a_sample_takes_from_the_patients_with_the_fewest_images_in_it(patients, size):
    cases = [Case(str(n), patient, ImageRef(str(n)), {}) for n, patient in enumerate(patients)]
    free, taken = sorted(cases, key=lambda case: digest([3, case.image])), Counter()
    for _ in cases[:size]:
        free.remove(case := min(free, key=lambda case: taken[case.patient]))
        taken[case.patient] += 1
    chosen = sample(Cohort("", tuple(cases), ()), size, 3).cases
    assert list(chosen) == [case for case in cases if case not in free]


@given(
    st.lists(
        st.tuples(
            st.lists(PATIENTS, min_size=1, max_size=2).map(tuple),
            st.sampled_from([0.0, 0.25, 0.5, 1.0]),
            st.sampled_from(["yes", "no"]),
        ),
        min_size=1,
    )
)
def test_columns_give_the_sample_of_the_observations_and_auroc_counts_every_pair(rows):
    column = columns_of(("m", who, value, {"label": label}, ()) for who, value, label in rows)["m"]
    ours = column.sample(places := column.places(column.kinds), 1)
    seen = [
        Observation("m", tuple(SimpleNamespace(patient=p) for p in who), value, {"label": label})
        for who, value, label in rows
    ]
    patients = ours.weights.shape[1]
    plain = ClusteredSample.of(
        seen, 1, np.random.default_rng(1).integers(patients, size=(20, patients))
    )
    assert ours.clusters.tolist() == plain.clusters.tolist()
    assert ours.tags["label"].tolist() == plain.tags["label"].tolist()
    assert column.count_patients(places) == len({p for who, *_ in rows for p in who})

    hits, misses = (plain.where(label=label) for label in ("yes", "no"))
    wins = (np.sign(np.subtract.outer(hits.values, misses.values)) + 1) / 2
    each = [plain.weights[:, side.clusters].astype(float) for side in (hits, misses)]
    with np.errstate(invalid="ignore"):
        expected = ((each[0] @ wins) * each[1]).sum(1) / (each[0].sum(1) * each[1].sum(1))
        np.testing.assert_array_equal(replace(ours, weights=plain.weights).auroc("label"), expected)


def test_stored_trials_give_the_same_figures_read_either_way(chest, vault):
    script, broken = faithful(chest), chest.cases[3].image
    run = run_audit(vault, Scripted(lambda r: FAILURE if r.image == broken else script(r))).run
    assert any(figure.missing for figure in run.figures)
    one_by_one = []
    for name in run.spec.probes:
        seen = (each for trial in vault.runs.trials(run.id, name) for each in trial.observations)
        one_by_one += figures_of(probes()[name], seen, run.spec.plan.seed)
    assert figures_of_run(vault, run) == one_by_one == vault.runs.all()[0].figures
