"""`audit --monitors`: the baseline's terms, on new studies, as no attempt."""

from dataclasses import replace

import pytest

from monitored_site import PLAN, SENSITIVE, reader, reading
from overread.core.errors import PlanError
from overread.core.plan import Criterion
from overread.core.selection_rules import Selection
from overread.core.threshold import Target, usable
from overread.report.public_results import public_overview
from overread.services.admin import erasing
from overread.services.audit.preparing import Models
from overread.services.audit.viewing import list_runs
from overread.services.cohorts.ingest import ingest
from overread.services.monitoring.periods import monitoring_runs
from overread.services.monitoring.summaries import summary_of
from support import FAILURE, Scripted, audited, figure, rescore, resume, start_run

BASE = "r-0001"


def take(folders, vault, export, cohort, *months):
    for month in months:
        ingest(folders, vault, cohort, [export / month], labels=export / f"{month}.csv")


def test_it_has_the_baselines_limits_and_only_the_probes_that_they_need(vault):
    found = reading(vault, "jan", misses=12, monitors=BASE)
    assert (found.run.spec.plan.criteria, list(found.run.spec.probes)) == (
        (SENSITIVE,),
        ["factuality"],
    )
    assert figure(found.figures, SENSITIVE.metric, finding="pneumothorax").k == 12
    assert found.as_record().monitors == BASE
    assert [run.monitors for run in list_runs(vault)] == [BASE, None]
    assert any("It is no attempt" in caution for caution in found.cautions)


def test_a_picked_threshold_is_fixed_and_never_picked_again(vault):
    plan = replace(PLAN, probes=("factuality",), threshold=Target(0.5))
    baseline = reading(vault, "base", plan=plan).run
    [(finding, picked)] = usable(baseline.stats.thresholds).items()
    found = reading(vault, "jan", monitors=baseline.id)
    [point] = found.run.stats.thresholds
    assert (point.finding, point.threshold, point.target) == (finding, picked, None)
    assert figure(found.figures, SENSITIVE.metric, finding=finding).n == 24


def test_the_baselines_dates_are_dropped_and_a_month_takes_their_place(folders, vault, export):
    plan = replace(PLAN, select=Selection(last_date="2025-12-31"))
    baseline = reading(vault, "base", plan=plan).run.id
    take(folders, vault, export, "all", "jan", "feb")
    february = reading(vault, "all", monitors=baseline, month="2026-02").run
    assert february.spec.cohort.period.months == {"2026-02": 48}
    with pytest.raises(PlanError, match=f"Run {february.id} has monitored 2026-02"):
        reading(vault, "all", monitors=baseline, month="2026-02")
    rest = reading(vault, "all", monitors=baseline).run.spec
    assert (rest.cohort.period.months, rest.counted_before) == ({"2026-01": 48}, 48)


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"cohort": "base"}, "no study that is new: they are those of run r-0001"),
        ({"plan": PLAN}, "does not take --plan"),
        ({"overrides": {"seed": 1, "threshold": 0.3}}, "does not take --seed, --threshold"),
        ({"month": "January"}, "not a month"),
        ({"replaces": BASE}, "does not monitor"),
        ({"resume": BASE}, "is for a new run"),
    ],
)
def test_it_is_no_way_to_try_again_or_to_change_the_plan(vault, spec, cause):
    with pytest.raises(PlanError, match=cause):
        reading(vault, **{"cohort": "jan", "monitors": BASE, **spec})
    assert len(vault.runs.all()) == 1


def test_the_studies_that_a_baseline_did_not_sample_are_no_period(folders, vault, export):
    baseline = reading(vault, "base", plan=replace(PLAN, limit=10)).run.id
    take(folders, vault, export, "again", "base")
    with pytest.raises(PlanError, match="no study that is new"):
        reading(vault, "again", monitors=baseline)


def test_a_baseline_is_finished_and_monitors_nothing(vault):
    period = reading(vault, "jan", monitors=BASE).run.id
    with pytest.raises(PlanError, match="so it is no baseline"):
        reading(vault, "feb", monitors=period)
    stopped = start_run(vault, PLAN, reader(vault, "base").handle, "base")
    with pytest.raises(PlanError, match="is incomplete"):
        reading(vault, "feb", monitors=stopped.id)


def test_a_period_is_audited_again_only_in_the_open(vault):
    first = reading(vault, "jan", misses=20, monitors=BASE).run.id
    with pytest.raises(PlanError, match="no study that is new") as refusal:
        reading(vault, "jan", name="other", monitors=BASE)
    assert f"--replaces {first}" in refusal.value.remedy
    with pytest.raises(PlanError, match="is of other studies"):
        reading(vault, "feb", monitors=BASE, replaces=first)
    again = reading(vault, "jan", name="other", monitors=BASE, replaces=first)
    assert monitoring_runs(vault, BASE) == [again.run]
    assert any(f"It replaces run {first}" in caution for caution in again.cautions)


def test_a_retry_or_a_rescore_takes_its_place_and_keeps_its_plan(vault):
    model = reader(vault, "jan")
    failing = Scripted(lambda r: FAILURE if r.image.digest < "4" else model.script(r), "reader")
    audited(vault, Models(failing.handle), cohort="jan", monitors=BASE)
    retried = resume(vault, model)
    rescored = rescore(vault, retried.run)
    assert (retried.run.spec.monitors, retried.attempts) == (BASE, [])
    assert monitoring_runs(vault, BASE) == [rescored.run]
    lenient = replace(PLAN, criteria=(Criterion(SENSITIVE.metric, SENSITIVE.by, min=0.1),))
    with pytest.raises(PlanError, match="whose plan it must keep"):
        rescore(vault, rescored.run, plan=lenient)


def test_it_is_no_attempt_but_a_later_audit_of_its_studies_says_that_they_were_seen(vault):
    period = reading(vault, "jan", monitors=BASE).run.id
    audit = reading(vault, "jan", plan=PLAN)
    assert (audit.attempts, list(audit.run.spec.seen_in)) == ([], [period])
    assert any("no first look" in caution for caution in audit.cautions)
    assert audit.amended_after is None
    assert not reading(vault, "feb", plan=PLAN).run.spec.seen_in

    period = reading(vault, "mar", monitors=BASE).run.id
    lenient = replace(PLAN, criteria=(replace(SENSITIVE, min=0.5),))
    assert reading(vault, "mar", plan=lenient).amended_after == period


def test_one_that_meets_every_limit_does_not_say_that_the_model_may_be_used(vault):
    found = reading(vault, "jan", monitors=BASE)
    answer = public_overview(found).use
    assert (found.verdict, answer.passed_for) == ("pass", "")
    assert answer.brief.startswith("Not decided here")
    assert "overread monitor r-0001" in public_overview(found).next_steps.lead


def test_erased_runs_of_other_months_do_not_pile_up_as_attempts(vault):
    reading(vault, "jan", monitors=BASE)
    for cohort in ("base", "jan"):
        erasing.erase(vault, cohort=cohort)
    assert reading(vault, "feb", monitors=BASE).attempts == []
    assert reading(vault, "mar", plan=PLAN).attempts == []


def test_a_period_with_no_labels_assesses_nothing_and_still_gives_drift(folders, vault, export):
    plan = replace(PLAN, findings=("pneumothorax",), prevalence={"pneumothorax": 0.1})
    baseline = reading(vault, "base", plan=replace(plan, threshold=0.5)).run.id
    ingest(folders, vault, "bare", [export / "jan"])
    found = audited(vault, Models(reader(vault, "jan").handle), cohort="bare", monitors=baseline)
    assert [decision.result for decision in found.decisions] == ["not_assessed"]
    answers = summary_of(vault, found.run).drift.answers["pneumothorax"].unlabelled
    assert (answers.patients, answers.positive) == (48, 24)
