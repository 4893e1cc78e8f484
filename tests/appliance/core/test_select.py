"""A plan's `[select]` table."""

import tomllib
from dataclasses import replace

import pytest

from made_cases import case, cohort_of
from overread.analysis.attempts import amendments
from overread.analysis.cohorts.run_cohort import summarise_run
from overread.battery.probe import Setup
from overread.core.errors import PlanError
from overread.core.hashing import canonical
from overread.core.plan import Plan
from overread.core.plan_format import parse_plan
from overread.core.selection import select

COHORT = cohort_of(
    case(0, date="2024-01-31", age=17, groups={"age": "10-19", "sex": "F"}),
    case(1, date="2024-02-01", age=18, groups={"age": "10-19", "sex": "F"}),
    case(2, date="2024-02-29", age=65, groups={"age": "60-69", "sex": "M"}),
    case(3, date="2024-03-01", age=66, groups={"age": "60-69", "sex": "unknown"}),
    case(4, groups={"age": "60-69", "sex": "F"}),
    case(5, groups={"age": "40-49", "sex": "M"}),
    case(6, groups={"age": "unknown", "sex": "F"}),
    case(7, groups={"age": "90+", "sex": "F"}),
)


def plan_of(rules, before=""):
    return parse_plan(tomllib.loads(f"{before}\n[select]\n{rules}"))


@pytest.mark.parametrize(
    ("rules", "kept"),
    [
        ("first_date = 2024-02-01\nlast_date = 2024-02-29", "12"),
        ('first_date = "2024-02"\nlast_date = "2024-02"', "12"),
        ('last_date = "2024-01-31"', "0"),
        ("min_age = 18\nmax_age = 65", "125"),  # of the bands, only 40-49 decides
        ("min_age = 60", "2347"),
        ("min_age = 0", "0123457"),
        ('groups = { Sex = "f" }', "01467"),
        ('groups = { sex = ["M", "unknown"] }', "235"),
        ('min_age = 18\nfirst_date = 2024-01-01\ngroups.sex = "F"', "1"),
    ],
)
def test_a_case_must_meet_every_rule_and_a_range_includes_its_ends(rules, kept):
    selected = select(COHORT, plan_of(rules))
    assert "".join(each.patient for each in selected.cases) == kept
    assert "".join(item.patient for item in selected.items) == kept


def test_a_band_from_a_label_sheet_wins_over_the_headers_age():
    corrected = cohort_of(case(0, age=5, groups={"age": "50-59"}))
    assert select(corrected, plan_of("min_age = 18")).cases == corrected.cases


def test_a_case_is_unknown_only_if_no_rule_rules_it_out():
    plan = plan_of("first_date = 2024-02-01\nmin_age = 60", "limit = 1")
    counts = summarise_run(Setup(select(COHORT, plan), plan), COHORT)
    assert [(e.rule, e.attribute, e.unknown, e.cases) for e in counts.left_out] == [
        ("select", "date", False, 1),
        ("select", "date", True, 3),
        ("select", "age", False, 2),
        ("limit", "", False, 1),
    ]
    assert (counts.images, counts.sample.of, counts.out_of) == (1, 2, 8)


def test_nothing_outside_the_selection_decides_the_sample_or_the_confounders():
    """Only in 2023 were the sick, who have the odd numbers, filmed AP."""
    cohort = cohort_of(
        *(case(n, date="2023-05-01", groups={"view": ("PA", "AP")[n % 2]}) for n in range(80)),
        *(
            case(n, date="2024-05-01", groups={"view": ("PA", "AP")[n // 2 % 2]})
            for n in range(80, 120)
        ),
    )
    plan = plan_of("first_date = 2024-01-01", "limit = 10")
    alone = cohort.only({each.id for each in cohort.cases[80:]})
    assert select(cohort, plan) == select(alone, Plan(limit=10))
    for each, predicts in ((plan, False), (replace(plan, select=None), True)):
        [view] = summarise_run(Setup(select(cohort, each), each), cohort).predictors
        assert view.predicts == predicts


@pytest.mark.parametrize(
    ("rules", "said"),
    [
        ("min_age = 70\nmax_age = 18", "min_age (70) is beyond max_age (18)"),
        ('first_date = 2024-03-01\nlast_date = "2024-02"', "beyond last_date (2024-02-29)"),
        ('first_date = "2023-02-29"', "first_date is not valid"),
        ('first_date = "01/02/2024"', "such as 2025-03-31"),
        ("last_date = 2024-03-01T10:00:00", "with no time"),
        ("last_date = 2024", "last_date is not valid"),
        ("min_age = 17.5", "whole years"),
        ("max_age = true", "whole years"),
        ('sex = "F"', 'as in groups = { sex = "F" }'),
        ('groups = ["F"]', "groups is not valid"),
        ("groups.sex = []", "groups is not valid"),
        ('groups.ward = "A"', "no attribute ward to select by. In [select], choose from: age, sex"),
        ('groups.sex = ["F", "male"]', "has the sex male. In [select], choose from: F, M"),
        ("first_date = 2030-01-01", "4 outside the period, 4 whose date is not known"),
    ],
)
def test_a_bad_selection_is_refused_with_its_remedy(rules, said):
    with pytest.raises(PlanError) as refused:
        select(COHORT, plan_of(rules))
    assert said in f"{refused.value.cause} {refused.value.remedy}"


def test_a_selection_with_no_label_for_the_planned_findings_is_refused():
    cohort = replace(COHORT, items=COHORT.items[:1])
    with pytest.raises(PlanError, match="has a label for: mass"):
        select(cohort, plan_of("min_age = 18", 'findings = ["mass"]'))


def test_a_plan_that_selects_nothing_keeps_its_released_form():
    assert plan_of("") == Plan()
    assert canonical(Plan()) == '{"declared":{},"pairs":{},"prevalence":{},"samples":{}}'


def test_only_a_real_change_of_selection_is_an_amendment():
    was = plan_of('first_date = 2024-02-01\ngroups.sex = ["M", "F"]')
    assert amendments(was, plan_of('first_date = "2024-02"\ngroups.sex = ["F", "M"]')) == []
    assert amendments(was, plan_of("max_age = 17")) == [
        "select: studies from 2024-02-01; sex F or M -> ages 0 to 17"
    ]
