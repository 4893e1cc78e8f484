"""A cohort that could mislead: confounders, biased samples, and slices that stand for volumes."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from pydicom import dcmread

from exports import film
from overread.analysis.plan_check import readiness
from overread.battery.probe import Setup
from overread.battery.probes import swap
from overread.core.cohort import YES_NO, Case, Cohort, ImageRef, Item
from overread.core.hashing import digest
from overread.core.plan import Criterion, Plan
from overread.core.selection import sample, select
from overread.services.audit import plans
from overread.stats.confounding import confounders, predictions
from support import Scripted, faithful, figure, run_audit


def cohort_of(rows):
    """Each row is an image's patient, groups and labels."""
    cases = [Case(f"c{n}", str(row[0]), ImageRef(f"{n:04}"), row[1]) for n, row in enumerate(rows)]
    items = [
        Item(
            f"{case.id} {name}", case, name, f"{name}?", (f"Any {name}?",), YES_NO, YES_NO[not sick]
        )
        for case, (*_, labels) in zip(cases, rows, strict=True)
        for name, sick in labels.items()
    ]
    return Cohort("made", tuple(cases), tuple(items))


def sick_filmed_ap(n):
    """Of the first 40, who are sick, 36 are filmed AP. So are a fifth of the rest."""
    return "AP" if (n % 10 != 0 if n < 40 else n % 5 == 0) else "PA"


def warned(cohort, **settings):
    plan = Plan(**settings)
    return "\n".join(readiness.warnings(Setup(select(cohort, plan), plan)))


def test_the_figure_is_the_balanced_accuracy_of_the_attribute():
    rows = [(n, {"view": sick_filmed_ap(n)}, {"mass": n < 40}) for n in range(140)]
    [found] = predictions(cohort_of(rows))
    assert (found.value, found.patients, found.predicts) == (pytest.approx(0.85), 40, True)
    assert 0.75 < found.low < found.value < found.high < 0.91


def test_a_group_for_each_patient_predicts_nothing_however_often_they_are_filmed():
    rows = [(n // 4, {"bed": str(n // 4)}, {"mass": n < 60}) for n in range(200)]
    [found] = predictions(cohort_of(rows))
    assert (found.value, found.predicts) == (0.5, False)


def test_filming_each_patient_again_adds_no_certainty():
    rows = [(n, {"view": sick_filmed_ap(n)}, {"mass": n < 40}) for n in range(140)]
    [once], [thrice] = (predictions(cohort_of(rows * times)) for times in (1, 3))
    assert (thrice.low, thrice.high) == pytest.approx((once.low, once.high))


@pytest.mark.slow
def test_chance_seldom_gives_a_confounder():
    random, sizes = np.random.default_rng(0), {"view": 2, "sex": 2, "age": 9, "a": 4, "b": 40}
    labels = [{f"f{k}": random.random() < 0.02 * k for k in range(1, 15)} for _ in range(150)]
    cautioned = 0
    for _ in range(20):
        groups = [{a: str(random.integers(n)) for a, n in sizes.items()} for _ in labels]
        rows = [(n, groups[n], labels[n]) for n in [*range(150), *range(50)]]
        cautioned += bool(confounders(cohort_of(rows)))
    assert cautioned <= 5


def test_a_value_that_was_not_recorded_can_be_the_confounder():
    rows = [(n, {"scanner": "unknown" if n < 15 else "A"}, {"mass": n < 15}) for n in range(50)]
    assert confounders(cohort_of(rows)) == {"mass": ("scanner",)}


def test_every_pair_is_matched_on_all_its_findings_confounders_whatever_made_the_couple():
    random = np.random.default_rng(1)
    rows = []
    for n in range(200):
        sick = n < 60
        groups = {name: str(random.random() < (0.95 if sick else 0.1)) for name in ("view", "ward")}
        rows.append((n, groups, {"mass": sick, "nodule": random.random() < 0.45}))
    cohort = cohort_of(rows)
    assert confounders(cohort) == {"mass": ("view", "ward")}

    def unlike(pairs):
        own = [pair for pair in pairs if pair.first.finding == "mass"]
        return {pair.first.case.groups != pair.second.case.groups for pair in own}

    assert unlike(swap.swaps(Setup(cohort))) == {False}
    assert True in unlike(swap.unmatched_swaps(Setup(cohort)))


def test_a_finding_whose_label_is_its_attribute_has_no_pairs_and_says_why():
    rows = [
        (n, {"view": "AP" if n < 20 else "PA"}, {"mass": n < 20, "nodule": n % 2})
        for n in range(60)
    ]
    both = Setup(cohort_of(rows))
    assert {pair.first.finding for pair in swap.swaps(both)} == {"nodule"}
    [remark] = swap.PROBE.remarks(both)
    assert "not assessed for mass" in remark
    assert "matched on view" in swap.PROBE.obstacle(Setup(select(both.cohort, Plan((), ("mass",)))))
    limit = Criterion("swap.set_accuracy", {"finding": "mass"}, min=0.5)
    assert "(mass): no pair with opposite answers" in warned(both.cohort, criteria=(limit,))


@pytest.fixture
def confounded(site):
    """20 sick patients, 18 of them filmed AP, and 40 others, 6 of them filmed AP."""
    rows = ["AccessionNumber,Mass"]
    for n in range(60):
        view = "AP" if 2 <= n < 26 else "PA"
        film(site.export / f"{n}.dcm", AccessionNumber=f"A{n}", ViewPosition=view)
        rows.append(f"A{n},{int(n < 20)}")
    site("\n".join(rows))
    return site.cohort


def reader_of_views(cohort):
    views = {case.image: case.groups["view"] for case in cohort.cases}
    return Scripted(lambda request: "yes" if views[request.image] == "AP" else "no")


def test_a_model_that_only_tells_ap_from_pa_fails_the_swap_under_a_caution(confounded, vault):
    limit = Criterion("swap.set_accuracy", min=0.5)
    results = run_audit(vault, reader_of_views(confounded), probes=("swap",), criteria=(limit,))
    both_right = figure(results.figures, "swap.set_accuracy", finding="mass")
    assert (both_right.k, both_right.n, results.verdict) == (0, 8, "fail")
    [caution] = (text for text in results.cautions if "view alone predicts" in text)
    assert "88% for mass" in caution  # 18 of 20, and 34 of 40
    assert caution in plans.check_plan(vault, "chest", results.run.spec.plan).warnings
    sound = Scripted(faithful(confounded), "sound")
    assert run_audit(vault, sound, probes=("swap",), criteria=(limit,)).verdict == "pass"


def test_a_small_sample_keeps_the_confounder_of_its_cohort(confounded, vault):
    few = select(confounded, Plan(limit=8))
    assert confounders(replace(few, drawn_from=None)) == {}
    results = run_audit(vault, reader_of_views(confounded), probes=("swap",), limit=8)
    assert any("view alone predicts" in text for text in results.cautions)
    assert not any(each.k for each in results.figures if each.id == "swap.set_accuracy")


def test_a_run_on_a_sample_never_falls_back_on_unmatched_pairs(site, vault):
    rows = ["AccessionNumber,Mass,Nodule"]
    for n in range(30):
        film(site.export / f"{n}.dcm", AccessionNumber=f"A{n}", ViewPosition=("AP", "PA")[n >= 10])
        rows.append(f"A{n},{int(n < 10)},{n % 2}")
    site("\n".join(rows))
    results = run_audit(vault, reader_of_views(site.cohort), probes=("swap",), limit=7)
    assert {each.by.get("finding") for each in results.figures} == {None, "nodule"}


def often_filmed():
    """Ten patients have four films each, and forty have one. Half of each are sick."""
    patients = [*(n // 4 for n in range(40)), *range(10, 50)]
    return [(patient, {}, {"mass": patient % 2}) for patient in patients]


def test_with_one_finding_a_limit_gives_each_film_of_a_label_the_same_chance():
    cohort = cohort_of(often_filmed())

    def share_of_often_filmed(draw):
        return np.mean([int(case.patient) < 10 for seed in range(200) for case in draw(seed).cases])

    limited = share_of_often_filmed(lambda seed: select(cohort, Plan(limit=20, seed=seed)))
    assert limited == pytest.approx(0.5, abs=0.02)
    assert share_of_often_filmed(lambda seed: sample(cohort, 20, seed)) < 0.45
    labels = Counter(item.gold for item in select(cohort, Plan(limit=20)).items)
    assert labels == {"yes": 10, "no": 10}


def test_a_sample_says_which_figures_it_biases():
    cohort = cohort_of([(n, {}, {"mass": n < 9, "nodule": n % 7 == 0}) for n in range(80)])
    asking = {"probes": ("factuality",)}
    assert "sample" not in warned(cohort, **asking) + warned(cohort, limit=80, **asking)
    several = warned(cohort, limit=20, **asking)
    assert "Sensitivity, specificity, accuracy, precision and F1 may all be biased" in several
    one = warned(cohort, limit=20, findings=("mass",), **asking)
    assert "Accuracy, precision and F1 are not at" in one
    assert "Sensitivity and specificity are unbiased" in one
    assert "They are: noise." in warned(cohort, probes=("factuality", "noise"))
    assert "sample" not in warned(cohort, probes=("noise",), samples={"noise": 80})
    assert "Sensitivity, spec" in warned(cohort, samples={"factuality": 20}, **asking)


@pytest.mark.parametrize(
    ("header", "frames", "cautioned"),
    [
        ({"Modality": "CT"}, 1, True),
        ({"Modality": "MG"}, 3, True),
        ({"Modality": "CR"}, 1, False),
    ],
)
def test_a_slice_or_frame_that_stands_for_a_study_gets_a_caution(
    site, vault, header, frames, cautioned
):
    dataset = dcmread(path := film(site.export / "a.dcm", AccessionNumber="A1", **header))
    dataset.NumberOfFrames, dataset.PixelData = frames, dataset.PixelData * frames
    dataset.save_as(path)
    site("AccessionNumber,Mass\nA1,1")
    results = run_audit(vault, Scripted(lambda _: "no"), probes=("factuality",))
    for said in (results.cautions, plans.check_plan(vault, "chest", Plan()).warnings):
        assert any("single slice or frame" in text for text in said) == cautioned


def test_a_case_that_is_not_marked_as_partial_keeps_its_id():
    stored = {"id": "a", "patient": "p", "image": {"digest": "d"}, "groups": {}, "modality": "CT"}
    case = Case("a", "p", ImageRef("d"), {}, "CT")
    assert (digest(case), case.is_slice) == (digest(stored), True)


@pytest.mark.parametrize(
    ("criterion", "warning"),
    [
        (
            Criterion(
                "fairness.sensitivity",
                {"finding": "mass", "attribute": "view", "group": "pa"},
                min=0.8,
            ),
            "too few positive patients (4) to pass even with no error, which takes 16",
        ),
        (
            Criterion("fairness.sensitivity_gap", {"attribute": "view"}, max=0.1),
            "positive patients (4 in PA) to pass even with no error, which takes at least 35",
        ),
        (
            Criterion("reliance.ideal", {"label": "yes"}, min=0.5),
            "it can pass only beside the probe swap",
        ),
    ],
)
def test_a_plan_check_counts_the_patients_that_a_slice_rests_on(criterion, warning):
    cohort = cohort_of([(n, {"view": sick_filmed_ap(n)}, {"mass": n < 40}) for n in range(140)])
    assert warning in warned(cohort, probes=("fairness", "reliance"), criteria=(criterion,))


def test_a_plan_check_knows_that_one_patients_many_films_count_for_less():
    rows = [(min(n, 16), {}, {"mass": True}) for n in range(24)]
    limit = Criterion("factuality.sensitivity", {"finding": "mass"}, min=0.8)
    # 24 squared, over 16 and 8 squared
    assert "so they count as 7, and it takes 16" in warned(cohort_of(rows), criteria=(limit,))
