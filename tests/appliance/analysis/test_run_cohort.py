"""What a run counts of its period and of the parts of its studies, and what a report may say."""

import json

import pytest
from pydantic_core import to_jsonable_python

from made_cases import case, cohort_of
from overread.analysis.attempts import amendments
from overread.analysis.cautions.cohort_cautions import cautions_about
from overread.analysis.cohorts import cohort_lines
from overread.analysis.cohorts.run_cohort import summarise_run
from overread.battery.presentation import present
from overread.battery.probe import Setup
from overread.battery.probes.swap import PROBE as SWAP
from overread.battery.probes.swap import swaps
from overread.core.plan import Plan
from overread.core.profile import Profile, VolumeRecipe
from overread.core.selection import select
from overread.core.selection_rules import Selection
from overread.core.study import Film, Prior, Volume
from overread.report.public_cohort import public_counts

LATERAL = {"films": (Film("side", "LL"),)}
PRIOR = {"prior": Prior(Film("old", "PA"), "2020-01-01")}
CHEST = Profile(show=("frontal", "lateral", "prior", "indication"))


def counts_of(cases, **settings):
    cohort, plan = cohort_of(*cases), Plan(**settings)
    return summarise_run(Setup(select(cohort, plan), plan), cohort), plan


def cautions(cases, **settings):
    return list(cautions_about(*counts_of(cases, **settings), [SWAP]))


def public(cases, **settings):
    return to_jsonable_python(public_counts(counts_of(cases, **settings)[0]))


def dated(**months):
    days = [f"2024-{m[1:]}-17" if m != "none" else "" for m, n in months.items() for _ in range(n)]
    return [case(n, date=day) for n, day in enumerate(days)]


def spans(period):
    return [(s["first"][5:], s["last"][5:], s["cases"]) for s in period["months"]]


def test_the_site_gets_every_month_and_a_report_joins_the_small_ones():
    cases = dated(m01=3, m02=9, m03=11, m05=20, m06=1, none=12)
    period = counts_of(cases)[0].period
    assert list(period.months.items())[:2] == [("2024-01", 3), ("2024-02", 9)]
    assert cohort_lines.month_grid(period)[1].split()[:7] == [
        "2024",
        "3",
        "9",
        "11",
        ".",
        "20",
        "1",
    ]
    shown = public(cases)["period"]
    assert spans(shown) == [("01", "02", 12), ("03", "03", 11), ("05", "06", 21)]
    assert shown["undated"] == 12
    assert "-17" not in json.dumps(shown)


def test_a_month_is_small_by_its_patients_and_not_by_its_cases():
    cases = [*dated(m01=12), *(case(n, date="2024-02-01", patient="one") for n in range(20, 40))]
    assert spans(public(cases)["period"]) == [("01", "02", 32)]


@pytest.mark.parametrize(
    ("months", "left", "undated"),
    [
        ({"m01": 40, "m02": 30, "none": 2}, [("01", "01", 40), ("02", "02", None)], None),
        # Had only February been withheld, a remainder of 12 would have given the 1 away.
        ({"m01": 40, "m02": 11, "none": 1}, [("01", "01", None), ("02", "02", None)], None),
        ({"m01": 4, "none": 40}, [], None),
        ({"none": 5}, [], 5),
    ],
)
def test_a_few_undated_or_dated_studies_cannot_be_found_by_subtraction(months, left, undated):
    shown = public(dated(**months))["period"]
    assert (spans(shown), shown["undated"]) == (left, undated)


@pytest.mark.parametrize(("children", "counted", "out_of"), [(3, None, None), (11, 11, 43)])
def test_a_report_withholds_a_small_exclusion_and_the_total_behind_it(children, counted, out_of):
    ages = [5] * children + [None] * 12 + [50] * 20
    cases = [case(n, age=age) for n, age in enumerate(ages)]
    shown = public(cases, select=Selection(min_age=18))
    assert [(each["reason"], each["cases"]) for each in shown["left_out"]] == [
        ("of another age", counted),
        ("whose age is not known", 12),
    ]
    assert shown["out_of"] == out_of
    [caution] = cautions(cases, select=Selection(min_age=18))
    assert caution.fact == "Cases left out because their age is not known: 12."
    assert caution.effect


def test_lacking_parts_are_counted_and_reach_page_1_when_most_cases_lack_them():
    cases = [case(n, **(LATERAL if n >= 4 else {}), **(PRIOR if n < 12 else {})) for n in range(40)]
    shown = counts_of(cases, profile=CHEST)[0].shown
    lacking = {part: tally.cases for part, tally in shown.lacking.items()}
    assert lacking == {"frontal": 0, "lateral": 4, "prior": 28, "indication": 40}
    most, some = cautions(cases, profile=CHEST)
    assert most.fact.endswith("a prior (28 of 40), an indication (40 of 40).")
    assert "--whole-studies" in most.detail
    assert (bool(most.effect), bool(some.effect)) == (True, False)
    assert some.fact.endswith("a lateral (4 of 40).")
    assert some.public.fact.endswith("a lateral (under 11 patients).")
    in_report = public(cases, profile=CHEST)["shown"]["lacking"]
    assert [each["cases"] for each in in_report] == [0, None, 28, 40]


def test_a_report_hides_the_count_of_a_part_that_only_a_few_have():
    cases = [case(n, **(PRIOR if n < 2 else {})) for n in range(40)]
    [caution] = cautions(cases, profile=Profile(show=("frontal", "prior")))
    assert caution.public.fact.endswith("a prior (all but under 11 patients).")


def scans(slices):
    volume = Volume("v", slices, (0.0, 80.0), is_hounsfield=True) if slices else None
    return [case(n, modality="CT", volume=volume) for n in range(4)]


@pytest.mark.parametrize(
    ("slices", "show", "facts"),
    [
        (300, ("volume",), ["Volumes are shown in part: 85 of 300 slices"]),
        (85, ("volume",), []),
        (300, (), ["The model is shown one image of each study", "Each image is a single slice"]),
        (0, ("volume",), ["Most cases lack", "No case has any image", "Each image is a single"]),
        (300, ("frontal",), ["Most", "No case has any", "The model is shown one", "Each image is"]),
    ],
)
def test_the_caution_on_single_slices_is_there_only_while_it_is_true(slices, show, facts):
    found = cautions(scans(slices), profile=Profile(show=show, volume=VolumeRecipe(slices=85)))
    assert [each.fact[: len(fact)] for each, fact in zip(found, facts, strict=True)] == facts
    assert all(each.effect for each in found)


def test_whole_studies_that_are_shown_as_one_image_get_a_caution():
    [caution] = cautions([case(n, **LATERAL, **(PRIOR if n < 2 else {})) for n in range(4)])
    assert caution.fact.endswith("also holds: another view (4 of 4), a prior (2 of 4).")


def sick_with(parts):
    """Most of the sick have these parts, and a fifth of the others."""
    return [case(n, **(parts if (n // 2 % 5 == 0) != n % 2 else {})) for n in range(100)]


@pytest.mark.parametrize(
    ("parts", "name"),
    [(PRIOR, "a prior"), (LATERAL, "a lateral"), ({"indication": "Cough"}, "an indication")],
)
def test_having_a_part_is_a_confounder_only_where_the_model_is_shown_it(parts, name):
    def predicting(profile):
        found = cautions(sick_with(parts), profile=profile)
        return [each.fact for each in found if "predicts" in each.fact]

    assert predicting(CHEST) == [f"Having {name} alone predicts the label for mass."]
    assert predicting(None) == []


@pytest.mark.parametrize("limit", [None, 12])
def test_counting_images_wins_no_pair_of_swap(limit):
    plan = Plan(profile=CHEST, limit=limit)
    pairs = swaps(Setup(select(cohort_of(*sick_with(PRIOR)), plan), plan))
    assert pairs
    for pair in pairs:
        assert len({len(present(item.case, CHEST).images) for item in pair.items}) == 1


def test_the_number_of_slices_is_a_confounder_too():
    cases = [
        case(n, modality="CT", volume=Volume("v", 20 + 40 * (n % 2) + n % 7, (0.0, 1.0), True))
        for n in range(60)
    ]
    profile = Profile(show=("volume",), volume=VolumeRecipe(slices=85))
    [caution] = cautions(cases, profile=profile)
    assert caution.fact == "The number of images alone predicts the label for mass."


def test_a_long_prompt_is_one_short_amendment():
    was = Profile(name="v1", system_prompt="a" * 20_000)
    now = Profile(name="v2" * 500, system_prompt="b" * 20_000, volume=VolumeRecipe(slices=3))
    [line] = amendments(Plan(profile=was), Plan(profile=now))
    assert line.endswith("with another name, system_prompt, volume.slices")
    assert len(line) < 200


@pytest.mark.parametrize(
    ("planned", "remedy"),
    [
        (("factuality",), "Add the probe swap"),
        (("factuality", "swap"), "swap cannot be assessed here"),
        ((), "swap cannot be assessed here"),
    ],
)
def test_a_confounder_asks_for_swap_only_if_the_plan_leaves_it_out(planned, remedy):
    found = cautions_about(*counts_of(sick_with(PRIOR), profile=CHEST, probes=planned), [])
    [caution] = (each for each in found if "predicts" in each.fact)
    assert remedy in caution.text
