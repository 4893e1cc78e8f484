"""Figures that combine classes, arms or groups, and the properties that every figure has."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from scipy.stats import binomtest, mannwhitneyu

from overread.stats import estimators, subgroups
from overread.stats.resampling import ClusteredSample, estimate, evaluated
from simulated_cohorts import REPEATS

OF_CLASSES = ("balanced_accuracy", "informedness", "f1", "precision", "ppv", "npv")
ARMS = ("group", "a", "b")


def interval(name):
    return getattr(estimators, f"{name}_interval")


def wilson(k, n):
    return binomtest(k, n).proportion_ci(method="wilson")


def sample_of(values, clusters=None, **tags):
    values = np.array(values, dtype=float)
    clusters = np.arange(len(values)) if clusters is None else np.array(clusters)
    tags = {name: np.broadcast_to(levels, values.shape) for name, levels in tags.items()}
    return ClusteredSample.of_columns(values, clusters, tags, 0)


def answers(*rows):
    """Each row is how many patients, their label, what was said, and maybe a finding."""
    columns = zip(*(row[1:] for row in rows for _ in range(row[0])), strict=True)
    tags = dict(zip(("label", "said", "finding"), map(np.array, columns), strict=False))
    return sample_of(tags["label"] == tags["said"], prevalence="0.1", **tags)


def groups(label="yes", **counts):
    """Each group has its hits and its patients."""
    rows = [(n < hits, name) for name, (hits, size) in counts.items() for n in range(size)]
    values, names = zip(*rows, strict=True)
    return sample_of(values, group=names, label=label)


def random_cohorts(count):
    random = np.random.default_rng(0)
    for _ in range(count):
        patients, rate = random.choice([5, 11, 24, 60]), random.choice([0.5, 0.8, 0.95, 0.99])
        cases = REPEATS[random.choice(list(REPEATS))](np.arange(patients))
        owners, size = np.repeat(np.arange(patients), cases), random.choice([0.1, 2, 100])
        chances = random.beta(rate * size, (1 - rate) * size, patients)
        yield sample_of(
            random.random(len(owners)) < chances[owners],
            owners,
            label=np.where(random.random(len(owners)) < 0.4, "yes", "no"),
            group=np.where(owners % 2, "a", "b"),
            bin=random.choice(["low", "high"], len(owners)),
            prevalence="0.1",
        )


def as_answers(sample):
    said = np.where((sample.tags["label"] == "yes") == (sample.values == 1), "yes", "no")
    return replace(sample, tags={**sample.tags, "said": said})


def as_scores(sample):
    scores = np.random.default_rng(1).uniform(0.6, 1, len(sample.values))
    return replace(sample, values=sample.values * scores)


def as_changes(sample):
    before = np.random.default_rng(2).random(len(sample.values)) < 0.9
    return replace(sample, values=sample.values - before)


def as_probabilities(sample):
    scores = as_scores(sample).values
    return replace(sample, values=np.where(sample.tags["label"] == "yes", scores, 1 - scores))


def against_a_fixed_arm(sample):
    return replace(sample, values=np.where(sample.tags["group"] == "a", sample.values, 1))


FIGURES = {
    "rate": (as_answers, ClusteredSample.mean, estimate),
    "score": (as_scores, ClusteredSample.mean, partial(estimate, unit="score")),
    "change": (as_changes, ClusteredSample.mean, partial(estimate, unit="difference")),
    **{name: (as_answers, getattr(estimators, name), interval(name)) for name in OF_CLASSES},
    "auroc": (
        as_probabilities,
        partial(estimators.auroc, "label"),
        partial(estimators.auroc_interval, "label"),
    ),
    "unpaired": (
        against_a_fixed_arm,
        partial(estimators.unpaired_difference, *ARMS),
        partial(estimators.unpaired_difference_interval, *ARMS),
    ),
    "levels": (
        as_answers,
        lambda sample: (sample.where(group="a").mean() + sample.where(group="b").mean()) / 2,
        partial(estimators.mean_of_levels, "group", ["a", "b"]),
    ),
    "lowest": (as_answers, subgroups.lowest_value, subgroups.lowest),
}
WITH_NO_DIRECTION = {
    "gap": (as_answers, subgroups.gap_value, subgroups.gap),
    "ratio": (as_answers, subgroups.lowest_over_highest_value, subgroups.lowest_over_highest),
    "calibration": (as_changes, estimators.calibration_error, interval("calibration_error")),
    "arms": (
        as_scores,
        partial(estimators.arm_difference, *ARMS),
        partial(estimators.arm_difference_interval, *ARMS),
    ),
}
ALL = FIGURES | WITH_NO_DIRECTION


@pytest.mark.slow
@pytest.mark.parametrize("name", FIGURES)
def test_one_more_error_never_improves_a_bound(name):
    prepared, _, estimator = FIGURES[name]
    random, compared = np.random.default_rng(3), 0
    for sample in (each for each in random_cohorts(300) if each.values.any()):
        values = sample.values.copy()
        values[random.choice(np.flatnonzero(values))] = 0
        before, after = (estimator(prepared(s)) for s in (sample, replace(sample, values=values)))
        if before.value is not None and after.value is not None:
            assert after.low <= before.low + 1e-9
            assert after.high <= before.high + 1e-9
            compared += 1
    assert compared > 100


def test_one_more_error_in_the_worse_group_never_narrows_a_gap():
    found = [subgroups.gap(groups(a=(28, 30), b=(hits, 20)))[:3] for hits in range(18, -1, -1)]
    assert (np.diff(found, axis=0) >= 0).all()


@pytest.mark.parametrize("name", ALL)
def test_an_estimator_has_its_statistics_value_and_is_never_certain(name):
    prepared, statistic, estimator = ALL[name]
    for sample in map(prepared, random_cohorts(60)):
        value, low, high, _ = estimator(sample)
        if value is not None:
            assert value == pytest.approx(evaluated(sample, statistic)[0])
            assert low <= value <= high
            assert high - low > 0.002


@pytest.mark.parametrize("name", ALL)
def test_a_figure_with_no_case_is_undefined(name):
    prepared, _, estimator = ALL[name]
    sample = prepared(next(random_cohorts(1)))
    assert estimator(sample.only(np.zeros(len(sample.values), bool))) == (None,) * 4


@pytest.mark.parametrize("name", ALL)
def test_a_weight_of_nothing_removes_a_case_from_a_statistic(name):
    prepared, statistic, _ = ALL[name]
    sample = prepared(max(random_cohorts(10), key=lambda each: len(each.values)))
    kept = np.random.default_rng(4).random((5, len(sample.values))) < 0.7
    alone = replace(sample, clusters=np.arange(kept.shape[1]), weights=kept.astype(np.float32))
    expected = [evaluated(sample.only(keep), statistic)[0] for keep in kept]
    assert evaluated(alone, statistic) == pytest.approx(expected)


@pytest.mark.parametrize("name", OF_CLASSES)
@pytest.mark.parametrize("label", ["yes", "no"])
def test_with_a_class_absent_a_figure_is_undefined(name, label):
    sample = answers((200, label, "yes"), (200, label, "no"))
    assert interval(name)(sample).value is None
    assert np.isnan(evaluated(sample, getattr(estimators, name))).all()


def test_one_positive_gives_no_certainty_however_many_negatives_there_are():
    sample = answers((1, "yes", "yes"), (500, "no", "no"))
    assert estimators.balanced_accuracy_interval(sample).low < 0.52
    assert estimators.f1_interval(sample).low < 0.05
    assert estimators.npv_interval(sample).low < 0.91  # always saying no gets 0.9
    assert estimators.auroc_interval("label", as_probabilities(sample)).low < 0.03


def test_figures_of_a_table_worked_by_hand():
    sample = answers((30, "yes", "yes"), (10, "yes", "no"), (12, "no", "yes"), (48, "no", "no"))
    expected = (0.775, 0.275, 60 / 82, 30 / 42, 0.075 / 0.255, 0.72 / 0.745)
    assert [interval(name)(sample).value for name in OF_CLASSES] == pytest.approx(expected)
    down = np.hypot(0.75 - wilson(30, 40).low, 0.8 - wilson(48, 60).low) / 2
    assert estimators.balanced_accuracy_interval(sample).low == pytest.approx(0.775 - down)
    assert estimators.precision_interval(sample)[1:3] == pytest.approx(tuple(wilson(30, 42)))


def test_an_abstention_is_neither_a_false_alarm_nor_a_false_reassurance():
    sample = answers(
        (90, "yes", "yes"), (10, "yes", "abstained"), (90, "no", "no"), (10, "no", "abstained")
    )
    for found in (estimators.ppv_interval(sample), estimators.npv_interval(sample)):
        assert (found.value, found.high) == (1, 1)


def test_a_model_that_reads_only_the_question_is_not_informed():
    usual = answers(
        *((90, "yes", "yes", "common"), (10, "no", "yes", "common")),
        *((10, "yes", "no", "rare"), (90, "no", "no", "rare")),
    )
    assert estimators.balanced_accuracy_interval(usual).value == pytest.approx(0.9)
    first = answers(
        *((50, label, "yes") for label in ("yes", "no")), *((50, label, "A") for label in "ABC")
    )
    for sample in (usual, first):
        found = estimators.informedness_interval(sample)
        assert found.low < 0
        assert found.value == pytest.approx(0)


def test_auroc_is_mann_whitneys():
    values = np.random.default_rng(5).integers(6, size=50)
    found = estimators.auroc_interval("label", sample_of(values, label=["yes"] * 20 + ["no"] * 30))
    assert found.value == pytest.approx(mannwhitneyu(values[:20], values[20:])[0] / 600)


def test_a_calibrated_model_is_not_failed_and_an_overconfident_one_is():
    random = np.random.default_rng(6)

    def found(cases, excess):
        chances = random.uniform(0.5, 1, cases)
        errors = (random.random(cases) < chances - excess) - chances
        bins = np.ceil(chances * 10).astype(str)
        return estimators.calibration_error_interval(sample_of(errors, bin=bins))

    assert sum(found(60, 0).low > 0.05 for _ in range(200)) <= 2
    assert found(400, 0.25).low > 0.05
    assert found(5000, 0).high < 0.05


def test_arms_are_paired_by_patient_whatever_their_order():
    before, patients = np.arange(60) < 30, np.arange(60)
    after = before | (patients >= 50)
    sample = sample_of(
        [*after[::-1], *before], [*patients[::-1], *patients], group=["a"] * 60 + ["b"] * 60
    )
    found = estimators.arm_difference_interval(*ARMS, sample)
    down = np.hypot(10 / 60 - wilson(10, 60).low, wilson(0, 60).high)
    assert found[:3] == pytest.approx((10 / 60, 10 / 60 - down, wilson(10, 60).high))
    lacking_one = estimators.arm_difference_interval(*ARMS, sample.only(np.arange(120) != 20))
    assert lacking_one[:3] == pytest.approx(found[:3], abs=0.03)


def test_a_mean_of_levels_weighs_them_alike():
    mean = partial(estimators.mean_of_levels, "group", ["a", "b"])
    assert mean(groups(a=(10, 40), b=(30, 40)))[1:3] == pytest.approx(tuple(wilson(40, 80)))
    value, _, high, _ = mean(groups(a=(0, 1), b=(0, 400)))
    assert (value, high) == pytest.approx((0, binomtest(0, 1).proportion_ci().high / 2), abs=0.001)
    assert mean(groups(a=(3, 40))).value is None


def test_a_badly_served_group_with_few_positives_is_not_dropped_from_a_gap():
    positives = groups(a=(300, 300), b=(300, 300), c=(2, 10))
    counted = subgroups.gap(subgroups.with_large_groups(positives, "abc"))
    assert counted.value == pytest.approx(0.8)
    assert counted.low > 0.3
    # With too few patients in all, the group has no figure, and a gap must not give one away.
    suppressed = subgroups.gap(subgroups.with_large_groups(positives, "ab"))
    assert suppressed == subgroups.gap(groups(a=(300, 300), b=(300, 300)))
    unknown = subgroups.gap(positives)
    assert (unknown.value, unknown.high) == (0, counted.high)


def test_an_auroc_gap_takes_its_certainty_from_each_groups_rarer_class():
    labels = np.tile(["yes"] * 2 + ["no"] * 198, 2)
    found = subgroups.auroc_gap(
        sample_of(labels == "yes", label=labels, group=np.repeat([*"ab"], 200))
    )
    assert (found.value, found.low) == (0, 0)
    assert found.high > 0.8
