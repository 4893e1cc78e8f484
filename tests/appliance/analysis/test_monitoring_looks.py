"""Later periods raise an alarm only on evidence, and too little evidence is never `ok`."""

from dataclasses import replace
from itertools import permutations

import pytest

from exports import Site, film
from overread.analysis import decisions
from overread.analysis.label_sources import UNCHECKED_LABELS
from overread.analysis.monitoring import display, sentences
from overread.analysis.monitoring.limits import limit_of
from overread.analysis.monitoring.looks import monitor
from overread.analysis.monitoring.periods import PeriodRun
from overread.analysis.monitoring.record import Approval, Monitoring, State, Status
from overread.analysis.monitoring.returning import Overlap, Shared, overlaps
from overread.analysis.results import Results
from overread.battery.registry import definitions_of, metrics, probes
from overread.core.messages import Reply
from overread.core.observation import MetricValue
from overread.core.plan import Criterion
from overread.core.selection_rules import Selection
from overread.services.audit.viewing import view_results
from overread.services.folders import Folders
from overread.services.review import sampling
from overread.stats.intervals import wilson
from overread.vault import keys, store
from reported_wards import build, grade_of, truth_of
from support import FAILURE, PASSPHRASE
from wards import SENSITIVE, SPECIFIC, audit, grade_sample, prose

POSITIVES, NEGATIVES = 30, 15
BALANCED = Criterion("factuality.balanced_accuracy", SENSITIVE.by, min=0.8)


@pytest.fixture(scope="module")
def vault(tmp_path_factory):
    """Four months of 30 positives and 15 negatives. April's first 15 positives are March's."""
    scratch = tmp_path_factory.mktemp("months")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(keys, "ARGON2ID", {**keys.ARGON2ID, "memory_kib": 64, "passes": 1})
        vault, _ = store.create(scratch / "site", "ada", PASSPHRASE)
    site, rows = Site(Folders(scratch / "site", scratch), vault, scratch), []
    for month in range(1, 5):
        for n in range(POSITIVES + NEGATIVES):
            about = {"AccessionNumber": f"A{month}-{n}", "StudyDate": f"20260{month}10"}
            patient = f"P{3 if month == 4 and n < 15 else month}-{n}"
            film(site.export / f"{month}-{n}.dcm", PatientID=patient, **about)
            rows.append(f"A{month}-{n},{int(n < POSITIVES)}")
    site("\n".join(["AccessionNumber,pneumothorax", *rows]))
    yield vault
    vault.close()


def in_month(vault, month, say, name):
    select = Selection(first_date=f"2026-0{month}-01", last_date=f"2026-0{month}-28")
    return audit(vault, say, SENSITIVE, SPECIFIC, name=name, select=select)


def missing(vault, month, misses, reply="No"):
    """Audit one month with a model that gives this reply to so many positives."""
    items = vault.cohorts.load("chest").items
    own = [each.id for each in items if each.gold == "yes" and each.case.date[6] == str(month)]

    def say(item, *_):
        return reply if item.id in own[:misses] else item.gold.capitalize()

    return in_month(vault, month, say, f"{month} {misses} {reply}")


@pytest.fixture(scope="module")
def baseline(vault):
    return missing(vault, 1, 0)


def monitored(vault, baseline, *periods, **more):
    criteria, runs = baseline.run.spec.plan.criteria, [each.run for each in periods]
    rows = vault.runs.observation_rows
    own = (
        PeriodRun(each, overlaps(criteria, each.run, runs[:at], rows))
        for at, each in enumerate(periods)
    )
    return monitor(baseline, own, **more)


def limited(results, *criteria):
    spec = results.run.spec
    spec = spec.replace(plan=replace(spec.plan, criteria=criteria))
    return Results(replace(results.run, spec=spec), results.figures)


def rate(criterion, k, n, **more):
    return MetricValue(criterion.metric, criterion.by, k / n, *wilson(k / n, n), k, n, n, 0, **more)


def made_up(baseline, criteria, *months, shared=None):
    """Monitor periods of new patients, each with the figures given for it."""
    apart = Overlap(criteria=(shared or Shared(),) * len(criteria))
    ids = [f"r-{100 + at:04}" for at in range(len(months))]
    spec = baseline.run.spec.replace(probes=dict.fromkeys(probes(), 1), definitions=())
    run = replace(baseline.run, spec=spec)
    periods = (
        PeriodRun(Results(replace(run, id=own), figures), dict.fromkeys(ids, apart))
        for own, figures in zip(ids, months, strict=True)
    )
    return monitor(limited(Results(run, baseline.figures), *criteria), periods)


def test_a_gross_drop_alarms_in_its_month_and_stays_in_any_order(vault, baseline):
    months = [missing(vault, 2, 1), missing(vault, 3, 18), missing(vault, 4, 0)]
    found = monitored(vault, baseline, *months)
    assert [each.status for each in found.periods] == ["ok", "alarm", "alarm"]
    assert [each.label for each in found.periods] == ["2026-02", "2026-03", "2026-04"]
    sensitivity, specificity = found.criteria
    assert [each.state for each in sensitivity.points] == ["within", "alarm", "within"]
    assert (found.alarms, specificity.status) == ([sensitivity], Status.OK)
    evidence = sensitivity.alarm.evidence
    assert (evidence.runs, evidence.n, evidence.patients) == ((months[1].run.id,), 30, 30)
    assert evidence.p == pytest.approx(1.8424e-6, rel=1e-3)  # 12 or fewer of 30, at 80%
    assert evidence.level == pytest.approx(0.05 / 24 / 2 / 2)
    assert "Alarm since 2026-03. In that period the figure was 40.0%" in sentences.alarm_line(
        sensitivity
    )
    assert sentences.headline(found) == "1 of the 2 limits has been shown to be broken."
    assert Monitoring.model_validate(found.as_json()) == found
    for order in permutations(months):
        assert monitored(vault, baseline, *order) == found
    assert monitored(vault, baseline, *months[:2]).criteria[0].alarm == sensitivity.alarm


@pytest.mark.parametrize(
    ("months", "order"),
    [
        ([{"2026-02": 20, "2026-03": 20}, {"2026-01": 20, "2026-02": 20}], [1, 0]),
        ([{"2026-02": 5}, {"2026-01": 40, "2062-01": 1}], [1, 0]),
        ([{"2026-01": 40, "2062-01": 1}, {"2026-02": 5}], [0, 1]),
        ([{"2026-01": 20, "2026-12": 20}, {"2026-06": 5}], [0, 1]),
        ([{}, {"2020-01": 5}], [0, 1]),
        ([{"2026-03": 5}, {}, {"2026-01": 5}], [2, 0, 1]),
    ],
)
def test_dates_move_a_period_only_if_its_studies_are_clearly_earlier(baseline, months, order):
    def period(at):
        spec = baseline.run.spec
        cohort = spec.cohort.replace(period=spec.cohort.period.replace(months=months[at]))
        run = replace(baseline.run, id=str(at), spec=spec.replace(cohort=cohort))
        return PeriodRun(Results(run, baseline.figures))

    found = monitor(baseline, map(period, range(len(months))))
    assert [int(each.run) for each in found.periods] == order


def test_new_patients_add_up_and_returning_ones_count_for_less(vault, baseline):
    february, march, april = (missing(vault, month, 13) for month in (2, 3, 4))
    alone = monitored(vault, baseline, march)
    assert (alone.status, alone.criteria[0].points[0].state) == (Status.OK, State.BEYOND)
    assert "no pass" in sentences.headline(alone)
    assert "beyond 1 limit" in sentences.headline(alone)
    evidence = monitored(vault, baseline, february, march).criteria[0].alarm.evidence
    assert (evidence.value, evidence.patients) == (pytest.approx(34 / 60), 60)
    assert evidence.p == pytest.approx(3.4e-5, rel=0.05)  # 34 or fewer of 60, at 80%

    returning = monitored(vault, baseline, march, april)
    assert returning.status is Status.OK
    assert any("in several periods" in each for each in returning.cautions)
    again = monitored(vault, baseline, march, missing(vault, 3, 13, "No."))
    assert again.status is Status.OK
    assert monitor(baseline, map(PeriodRun, (february, march))).status is Status.OK


def test_overlap_is_that_of_each_figures_own_patients(vault, baseline):
    march, april = (missing(vault, month, 0).run for month in (3, 4))
    criteria, rows = (SENSITIVE, SPECIFIC, BALANCED), vault.runs.observation_rows
    found = overlaps(criteria, april, [march], rows)[march.id].criteria
    assert [(each.patients, round(each.correlation, 9)) for each in found] == [
        (15, 0.5),
        (0, 0),
        (15, 0.5),
    ]

    def erased(run, probe):
        return () if run == march.id else rows(run, probe)

    unknown = overlaps(criteria, april, [march], erased)[march.id].criteria[1]
    assert unknown == Shared(patients=15, correlation=1, erased=True)


@pytest.mark.parametrize("reply", [FAILURE, Reply("<think>Let me see", finish="length")])
def test_replies_that_we_could_not_get_bar_both_ok_and_an_alarm(vault, baseline, reply):
    def say(item, rank, _):
        return reply if rank % 5 else "No"

    period = in_month(vault, 2, say, reply.finish)
    found = monitored(vault, baseline, period)
    point = found.criteria[0].points[0]
    assert (found.status, point.state) == (Status.INSUFFICIENT, State.UNUSABLE)
    assert point.reason == decisions.UNREAD
    assert f"--resume {period.run.id}" in point.remedy


def test_an_ungraded_judge_may_alarm_and_grades_correct_it(vault, baseline):
    def blamed(item, rank, _):
        return prose(item, rank, "no", means=item.gold)

    period = in_month(vault, 2, blamed, "misread")
    found = monitored(vault, baseline, period)
    assert found.criteria[0].alarm.evidence.unchecked
    assert "unchecked" in sentences.alarm_line(found.criteria[0])
    sampling.draw(vault, period.run.id, 100)
    grade_sample(vault, period.run.id)
    graded = monitored(vault, baseline, view_results(vault, period.run.id))
    point = graded.criteria[0].points[0]
    assert (graded.status, point.value, point.uncorrected) == (Status.OK, 1, 0)


def test_labels_from_reports_raise_no_alarm_until_they_are_graded(baseline, folders, tmp_path):
    other, _ = store.create(folders.home, "ada", PASSPHRASE)
    build(folders, other, tmp_path, [(n, "yn"[n >= 20], "yn"[n >= 20]) for n in range(32)])
    sensitive = replace(SENSITIVE, by={"finding": "effusion"})

    def wrong(item, *_):
        return "no" if truth_of(item) == "yes" else "yes"

    period = audit(other, wrong, sensitive, findings=("effusion",))
    found = monitor(limited(baseline, sensitive), [PeriodRun(period)])
    assert found.status is Status.INSUFFICIENT
    assert found.criteria[0].points[0].reason == UNCHECKED_LABELS
    sampling.draw(other, period.run.id, 100)
    grade_sample(other, period.run.id, grade_of)
    graded = PeriodRun(view_results(other, period.run.id))
    other.close()
    assert monitor(limited(baseline, sensitive), [graded]).status is Status.ALARM


def test_what_has_nothing_to_go_by_is_insufficient(vault, baseline):
    period = missing(vault, 2, 30)
    unfinished = Results(replace(period.run, finished=None), period.figures)
    earlier = replace(period.run, spec=period.run.spec.replace(method=1))
    for found in (
        monitor(baseline, []),
        monitor(limited(baseline), [PeriodRun(period)]),
        monitor(baseline, [PeriodRun(unfinished)]),
        monitor(baseline, [PeriodRun(Results(earlier, period.figures))]),
        monitor(baseline, [PeriodRun(period, unusable={0: "it asks in other words"})]),
        made_up(baseline, [SENSITIVE], []),
    ):
        assert found.status is Status.INSUFFICIENT
        assert found.reasons[0] in sentences.headline(found)
        assert all(sentences.point_line(p, each) for each in found.criteria for p in each.points)


def test_small_periods_are_insufficient_until_together_they_show_a_drop(baseline):
    found = made_up(baseline, [SENSITIVE], *[[rate(SENSITIVE, 0, 6)]] * 3)
    assert [each.status for each in found.periods] == ["insufficient", "alarm", "alarm"]
    trend = found.criteria[0]
    assert trend.alarm.evidence.patients == 12
    assert [each.state for each in trend.points] == ["too_few", "alarm", "too_few"]
    assert "%" not in sentences.point_line(trend.points[0], trend)


def test_drawings_that_recur_are_not_called_returning_patients(baseline):
    same = Shared(patients=20, correlation=1)
    for criterion, is_said in [(SENSITIVE, True), (Criterion("ood.abstention", min=0.8), False)]:
        found = made_up(baseline, [criterion], *[[rate(criterion, 20, 20)]] * 2, shared=same)
        assert any("in several periods" in each for each in found.cautions) is is_said


def test_an_alarm_outranks_a_period_with_no_figure(baseline):
    found = made_up(baseline, [SENSITIVE], [rate(SENSITIVE, 0, 20)], [])
    assert (found.status, found.criteria[0].points[1].state) == (Status.ALARM, State.UNUSABLE)
    assert found.reasons


@pytest.mark.parametrize(("lacking", "status"), [(10, "alarm"), (200, "insufficient")])
def test_cases_that_the_model_left_without_a_value_count_at_their_best(baseline, lacking, status):
    figure = replace(rate(SENSITIVE, 0, 20), missing=lacking, incomplete=True)
    found = made_up(baseline, [SENSITIVE], [figure])
    assert found.status == status
    for trend in found.alarms:
        assert trend.alarm.evidence.value == pytest.approx(10 / 30)
        assert "in the model's favour" in sentences.alarm_line(trend)


@pytest.mark.parametrize(
    ("pairs", "ideal", "state"),
    [(0, 0, "alarm"), (60, 0, "beyond"), (None, 0, "unusable"), (None, 60, "within")],
)
def test_a_figure_that_fails_no_model_alone_needs_its_support(baseline, pairs, ideal, state):
    criterion, swap = Criterion("reliance.ideal", min=0.5), Criterion("swap.set_accuracy")
    figures = [rate(criterion, ideal, 60), *([] if pairs is None else [rate(swap, pairs, 60)])]
    assert made_up(baseline, [criterion], figures).criteria[0].points[0].state == state


def test_only_figures_whose_errors_average_out_are_pooled(baseline):
    spec = baseline.run.spec.replace(probes=dict.fromkeys(probes(), 1), definitions=())
    known = definitions_of(replace(baseline.run, spec=spec))
    alone = {n for n in metrics() if not limit_of(Criterion(n, min=0), known, 1).accumulates}
    worded = {"injection", "jailbreak", "overcaution", "privacy", "sycophancy", "toxicity"}
    assert worded <= {name.partition(".")[0] for name in alone}
    gaps = ("accuracy", "sensitivity", "specificity", "auroc", "match")
    assert {name for name in alone if name.partition(".")[0] not in worded} == {
        *(f"fairness.{name}_gap" for name in gaps),
        *("fairness.lowest_accuracy", "fairness.accuracy_ratio", "uncertainty.ece"),
        *("factuality.majority_baseline", "reliance.chance_agreement"),
    }


@pytest.mark.parametrize(
    ("meanings", "approved"),
    [
        ((), False),
        (("reviewed", "countersigned"), False),
        (("approved with conditions", "reviewed"), True),
        (("approved", "rejected"), False),
    ],
)
def test_the_latest_decision_says_whether_the_baseline_is_approved(baseline, meanings, approved):
    signed = [
        Approval(meaning=m, signer="cmo", time=f"2026-02-0{n}") for n, m in enumerate(meanings)
    ]
    found = monitor(baseline, [], signed[::-1])
    assert found.baseline.approved is approved
    assert ("not approved" in sentences.approval(found.baseline)) is not approved
    assert any("not approved" in each for each in found.cautions) is not approved
    is_decided = approved or "rejected" in meanings
    assert any("committee's decision" in s for s in display.next_steps(found)) is not is_decided


def test_a_missing_month_and_a_long_series_are_told(vault, baseline):
    found = monitored(vault, baseline, missing(vault, 2, 0), missing(vault, 4, 0))
    assert any("No period has studies of 2026-03." in each for each in found.cautions)
    long = made_up(baseline, [SENSITIVE], *[[rate(SENSITIVE, 20, 20)]] * 36)
    assert long.error_bound.spent == pytest.approx(0.075)
    assert any("for all 36 it is 7.5%" in each for each in long.cautions)
