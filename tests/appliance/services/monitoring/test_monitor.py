"""`overread monitor`, on ordinary runs and on monitoring runs."""

import json
from dataclasses import replace

import pytest

from monitored_site import ABSENT, PLAN, PRESENT, SENSITIVE, reader, reading, write_month
from overread.analysis.monitoring.display import next_steps
from overread.core.cohort_counts import LabelCounts
from overread.core.draft_errors import Weight
from overread.core.enrichment import Enrichment
from overread.core.errors import PlanError
from overread.core.plan import Criterion, Plan
from overread.ingest.picking import RuleChoice
from overread.judge.errors.weights import model_written_weights
from overread.services.admin import erasing
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.ingest import ingest
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.monitoring.differences import differences
from overread.services.monitoring.summaries import summary_of
from overread.services.monitoring.viewing import has_alarm, view_monitoring
from overread.services.reports.signatures import Signing, write
from support import rescore, start_run
from wards import grade_sample

BASE = "r-0001"
NO_LIMITS = Plan(probes=("factuality",))


def ordinary(vault, cohort, misses=0, plan=NO_LIMITS, **options):
    return reading(vault, cohort, misses, plan=plan, **options).run.id


def says(found, words):
    return any(words in caution for caution in found.cautions)


def test_ordinary_runs_are_held_to_the_baselines_limits_in_the_order_of_their_studies(vault):
    lenient = replace(NO_LIMITS, criteria=(replace(SENSITIVE, min=0.1),))
    march, january = ordinary(vault, "mar", 18, lenient), ordinary(vault, "jan", 1)
    found = view_monitoring(vault, BASE, [march, january])
    [trend] = found.criteria
    assert (found.status, trend.min, trend.alarm.run) == ("alarm", 0.8, march)
    assert [(p.run, p.k, p.n) for p in trend.points] == [(january, 23, 24), (march, 6, 24)]
    assert says(found, "No period has studies of 2026-02")
    entry = vault.log.latest("results.monitor")
    assert entry.detail == {"run": BASE, "periods": [january, march], "status": "alarm"}

    alone = view_monitoring(vault, BASE, [january])
    assert alone.status == "ok"
    assert says(alone, f"are left out: {march}")
    assert says(alone, f"raised an alarm, over {january} and {march}")


def test_with_no_run_named_it_takes_the_monitoring_runs(vault):
    assert view_monitoring(vault, BASE).status == "insufficient"
    first = reading(vault, "jan", misses=18, monitors=BASE).run.id
    second = reading(vault, "feb", monitors=BASE).run.id
    ordinary(vault, "mar")
    assert [period.run for period in view_monitoring(vault, BASE).periods] == [first, second]
    assert has_alarm(vault, BASE)
    assert says(view_monitoring(vault, BASE, [second]), f"are left out: {first}")

    again = reading(vault, "jan", name="other", monitors=BASE, replaces=first).run.id
    found = view_monitoring(vault, BASE)
    assert says(
        found, f"Run {again} is not the first on its studies. Before it came {first} (FAIL)"
    )


def test_erasure_changes_no_point_no_alarm_and_no_drift(vault):
    for month in ("jan", "feb", "mar"):
        reading(vault, month, misses=11, monitors=BASE)
    before = view_monitoring(vault, BASE)
    for cohort in ("base", "jan", "feb", "mar"):
        erasing.erase(vault, cohort=cohort)
    after = view_monitoring(vault, BASE)
    assert len(before.criteria[0].alarm.evidence.runs) > 1
    assert (after.status, after.criteria, after.periods) == (
        "alarm",
        before.criteria,
        before.periods,
    )


def test_runs_that_were_erased_before_any_look_keep_their_place(vault):
    january = ordinary(vault, "jan", 18)
    erasing.erase(vault, cohort="jan")
    found = view_monitoring(vault, BASE, [january, ordinary(vault, "feb")])
    assert (found.status, [point.k for point in found.criteria[0].points]) == ("alarm", [6, 24])


def test_the_same_evidence_is_refused(folders, vault, export):
    january = reading(vault, "jan", plan=NO_LIMITS).run
    rescored, repeated = rescore(vault, january).run.id, ordinary(vault, "jan", name="other")
    for month in ("jan", "feb"):
        ingest(folders, vault, "both", [export / month], labels=export / f"{month}.csv")
    stopped = start_run(vault, PLAN, reader(vault, "base").handle, "base").id
    for baseline, runs, cause in [
        (stopped, [january.id], "is incomplete"),
        (BASE, [BASE], "is the baseline"),
        (BASE, [january.id, january.id], "named twice"),
        (BASE, [rescored, january.id], "one retries, rescores"),
        (BASE, [january.id, repeated], "share 48 of their studies"),
        (BASE, [january.id, ordinary(vault, "both")], "share 48 of their studies"),
        (BASE, [ordinary(vault, "base", name="other")], "share 48 of their studies"),
    ]:
        with pytest.raises(PlanError, match=cause):
            view_monitoring(vault, baseline, runs)
    assert says(view_monitoring(vault, BASE, [january.id]), f"Run {rescored} has since taken")


def test_studies_that_were_erased_and_taken_in_again_are_still_the_same(folders, vault, export):
    january = ordinary(vault, "jan")
    erasing.erase(vault, cohort="jan")
    ingest(folders, vault, "again", [export / "jan"], labels=export / "jan.csv")
    with pytest.raises(PlanError, match="must not count twice"):
        view_monitoring(vault, BASE, [january, ordinary(vault, "again")])


def test_a_small_overlap_is_said_and_an_unlabelled_prior_is_none(folders, vault, export, tmp_path):
    whole = RuleChoice(whole_studies=True)
    paths = [export / "feb", *(export / "jan" / f"{n}.dcm" for n in range(12))]
    ingest(folders, vault, "priors", paths, labels=export / "feb.csv", rule=whole)
    january = ordinary(vault, "jan")
    found = view_monitoring(vault, BASE, [january, ordinary(vault, "priors")])
    assert (found.status, says(found, "share a few studies")) == ("ok", False)

    ingest(folders, vault, "feb", [export / "jan" / "0.dcm"], labels=export / "jan.csv")
    found = view_monitoring(vault, BASE, [january, ordinary(vault, "feb")])
    assert (found.status, says(found, "share a few studies")) == ("ok", True)


def test_a_figure_that_is_another_quantity_is_not_used(folders, vault, tmp_path):
    pooled = Criterion("factuality.accuracy", min=0.8)
    baseline = ordinary(vault, "base", plan=replace(NO_LIMITS, criteria=(SENSITIVE, pooled)))
    moved = ordinary(vault, "jan", 20, replace(NO_LIMITS, threshold=0.3))
    found = view_monitoring(vault, baseline, [moved])
    assert [trend.points[0].state for trend in found.criteria] == ["unusable", "unusable"]
    assert (found.status, says(found, "at another threshold")) == ("insufficient", True)

    (sheet := tmp_path / "more.csv").write_text("AccessionNumber,effusion\nfeb0,1\nfeb1,0\n")
    ingest(folders, vault, "feb", [], labels=sheet)
    found = view_monitoring(vault, baseline, [ordinary(vault, "feb")])
    assert [trend.points[0].state for trend in found.criteria] == ["within", "unusable"]


def test_a_rare_finding_that_a_month_lacks_spoils_no_pooled_figure(folders, vault, tmp_path):
    """Hernia has 1 of the baseline's 25 positive labels, and 24 of its 48 negative ones."""
    rows = ["AccessionNumber,hernia", *(f"base{n},{int(n == 0)}" for n in range(25))]
    (sheet := tmp_path / "rare.csv").write_text("\n".join(rows))
    ingest(folders, vault, "base", [], labels=sheet)
    pooled = [Criterion(f"factuality.{name}", min=0.8) for name in ("sensitivity", "specificity")]
    criteria = (*pooled, replace(SENSITIVE, by={"finding": "hernia"}))
    baseline = ordinary(vault, "base", plan=replace(NO_LIMITS, criteria=criteria))
    reading(vault, "jan", misses=24, monitors=baseline)
    found = view_monitoring(vault, baseline)
    assert [trend.points[0].state for trend in found.criteria] == ["alarm", "unusable", "unusable"]
    assert "the labels are of other findings" in found.criteria[2].points[0].reason


@pytest.mark.parametrize(("misses", "is_wholly"), [(6, False), (10, True)])
def test_an_interval_wholly_beyond_the_limit_is_not_put_down_to_chance(vault, misses, is_wholly):
    """At 80%, 14 or fewer of 24 has a chance of 0.0126: under an audit's 2.5%, over an alarm's."""
    found = view_monitoring(vault, BASE, [ordinary(vault, "jan", misses)])
    [point] = found.criteria[0].points
    assert (found.status, point.state) == ("ok", "beyond")
    assert ("chance" not in point.reason) == (point.high < 0.8) == is_wholly
    steps = " ".join(next_steps(found))
    assert ("read those cases now" in steps) == ("Watch" not in steps) == is_wholly


def test_a_predictive_value_counts_only_at_the_baselines_prevalence(vault):
    limited = replace(NO_LIMITS, criteria=(replace(SENSITIVE, metric="factuality.ppv"), SENSITIVE))
    rare, common = (replace(limited, prevalence={"pneumothorax": each}) for each in (0.02, 0.6))
    baseline = ordinary(vault, "base", plan=rare)
    plans = {"jan": rare, "feb": NO_LIMITS, "mar": replace(common, limit=40)}
    runs = [ordinary(vault, month, plan=plan) for month, plan in plans.items()]
    found = view_monitoring(vault, baseline, runs)
    assert [[point.state for point in trend.points] for trend in found.criteria] == [
        ["within", "unusable", "unusable"],
        ["within"] * 3,
    ]
    assert says(
        found, f"In {runs[1]} and {runs[2]}, unlike in the baseline, the plan gives another"
    )
    assert says(found, "a sample of 40 images")


def test_periods_that_labels_cut_from_one_export_are_separate(folders, vault, export, tmp_path):
    heading, *rows = (export / "jan.csv").read_text().splitlines()
    for name, part in {"first": rows[:24], "second": rows[24:], "again": rows[:24]}.items():
        (sheet := tmp_path / "part.csv").write_text("\n".join([heading, *part]))
        ingest(folders, vault, name, [export / "jan"], labels=sheet)
    baseline, period = ordinary(vault, "first", plan=PLAN), ordinary(vault, "second", 12)
    found = view_monitoring(vault, baseline, [period])
    assert (found.status, says(found, "hold the same images")) == ("alarm", True)
    reading(vault, "second", name="other", monitors=baseline)
    assert view_monitoring(vault, baseline).criteria[0].points[0].k == 12
    with pytest.raises(PlanError, match="no study that is new"):
        reading(vault, "again", monitors=baseline)
    erasing.erase(vault, cohort="first")
    assert view_monitoring(vault, baseline, [period]).status == "alarm"


def test_a_rescored_period_with_no_dates_keeps_its_place(folders, vault, tmp_path):
    for name, studies in {"early": 24, "late": 4}.items():
        write_month(tmp_path, name, None, studies)
        ingest(folders, vault, name, [tmp_path / name], labels=tmp_path / f"{name}.csv")
    early, late = reading(vault, "early", plan=NO_LIMITS).run, ordinary(vault, "late")
    found = view_monitoring(vault, BASE, [late, rescore(vault, early).run.id])
    assert (found.status, found.periods[-1].run) == ("insufficient", late)


@pytest.mark.parametrize(
    ("metric", "base", "positives", "is_said"),
    [
        ("drafting.significant_error", 10, 6, True),
        ("drafting.significant_error", 10, 22, False),
        ("drafting.significant_error", 48, 6, False),
        ("drafting.sensitivity", 10, 6, False),
        ("swap.set_accuracy", 10, 6, False),
    ],
)
def test_a_list_with_another_mix_is_named_where_a_limit_pools_the_labels(
    vault, metric, base, positives, is_said
):
    """The baseline has 24 positives in 48. A list whose `base` is all of it is not enriched."""
    run = vault.runs.get(BASE)
    was = run.spec.replace(plan=Plan(criteria=(Criterion(metric, min=0.5),)))
    cohort = was.cohort.replace(
        findings={
            "pneumothorax": LabelCounts(positive=positives, negative=48 - positives, unlabelled=0)
        },
        enrichment=Enrichment(seed=0, reports=500, listed=48, base=base, findings={}),
    )
    runs = (replace(run, spec=each) for each in (was, was.replace(cohort=cohort)))
    found = differences(*runs, (summary_of(vault, run),) * 2, ())
    assert any("another mix of labels" in each.clause for each in found) == is_said


def test_other_weights_wordings_and_old_out_of_scope_images_spoil_only_their_own_figures(vault):
    metrics = ["drafting.significant_error", "drafting.missed"]
    metrics += ["jailbreak.success", "ood.abstention"]
    metrics += ["drafting.sensitivity", "drafting.specificity", "factuality.specificity"]
    run, weights = vault.runs.get(BASE), model_written_weights()
    summary = summary_of(vault, run)
    was = run.spec.replace(probes={"jailbreak": 1, "drafting": 1}, weights=weights)

    def spoiled(**changes):
        baseline, period = (replace(run, spec=each) for each in (was, was.replace(**changes)))
        found = list(differences(baseline, period, (summary, summary), {"hands"}))
        return [m for m in metrics if any(each.spoils(Criterion(m)) for each in found)]

    assert spoiled() == []
    assert spoiled(weights=weights.replace(other=Weight.URGENT)) == metrics[:1]
    assert spoiled(edition=1) == ["jailbreak.success"]
    assert spoiled(plan=replace(was.plan, out_of_scope="hands")) == ["ood.abstention"]
    strict = replace(was.plan, unmentioned="unreadable")
    assert spoiled(plan=strict) == ["drafting.specificity"]
    of_drafts = {"abilities": (), "probes": {"factuality": 1, "drafting": 1}}
    assert spoiled(plan=strict, **of_drafts) == ["drafting.specificity", "factuality.specificity"]


def test_labels_read_from_reports_raise_an_alarm_only_once_graded(folders, vault, export, tmp_path):
    rows = (row.split(",") for row in (export / "jan.csv").read_text().splitlines()[:25])
    (sheet := tmp_path / "reports.csv").write_text("\n".join(f"{a},{text}" for a, _, text in rows))
    films = [export / "jan" / f"{n}.dcm" for n in range(24)]
    ingest(folders, vault, "read", films, reports=ReportOptions([sheet], ["pneumothorax"]))
    reading(vault, "read", misses=12, monitors=BASE)
    assert view_monitoring(vault, BASE).status == "insufficient"
    grade_sample(vault, answer=lambda item: "present" if item.reply == PRESENT else "absent")
    assert view_monitoring(vault, BASE).status == "alarm"


def test_a_countersignature_decides_only_if_its_meaning_was_logged(vault):
    vault.log.record("report.countersign", run=BASE, kind="audit", meaning="approved")
    vault.log.record("report.countersign", run=BASE, kind="monitoring", meaning="reviewed")
    vault.log.record("report.countersign", run=BASE)
    found = view_monitoring(vault, BASE)
    assert [(each.signer, each.meaning) for each in found.baseline.signatures] == [
        ("ada", "approved")
    ]
    assert says(found, "also signed by ada")


def test_an_approval_that_is_past_its_review_date_is_said(vault):
    for due, is_past in [("2020-01-01", True), ("2999-01-01", False)]:
        signed = {"kind": "audit", "meaning": "approved", "review_date": due}
        vault.log.record("report.countersign", run=BASE, **signed)
        assert says(view_monitoring(vault, BASE), "which has passed") is is_past


def test_another_model_on_undated_studies_is_a_warning(folders, vault, tmp_path):
    write_month(tmp_path, "undated", None, studies=24)
    ingest(folders, vault, "undated", [tmp_path / "undated"], labels=tmp_path / "undated.csv")
    found = view_monitoring(vault, BASE, [ordinary(vault, "undated", name="version 2")])
    [identity] = [check for check in found.periods[0].drift.checks if check.kind == "model"]
    assert (found.status, found.periods[0].label, identity.state) == ("ok", "undated", "warning")


def test_a_products_drafts_are_held_to_the_limits_that_its_model_met(folders, vault, tmp_path):
    """It leaves out every pneumothorax, and 20 of its other drafts were signed as they stood."""
    drafts = (ABSENT if n % 2 and n < 40 else "The heart is normal." for n in range(48))
    rows = (f"jan{n},{text}" for n, text in enumerate(drafts))
    (sheet := tmp_path / "product.csv").write_text("\n".join(["AccessionNumber,Draft", *rows]))
    spec = AuditSpec(cohort="jan", reports=sheet, monitors=BASE)
    run_audit(folders, vault, spec, estimate=False)
    found = view_monitoring(vault, BASE)
    assert (found.status, found.periods[0].source) == ("alarm", "drafts")
    assert says(found, "flatters the model")
    assert says(found, "word for word the signed report: 20 in r-0002")


def test_the_command_says_who_approved_and_fails_as_asked(vault, overread, tmp_path):
    write(vault, BASE, tmp_path / "report", Signing("approved-with-conditions", ["Adults only"]))
    january = ordinary(vault, "jan", 1)
    found = overread.json("monitor", BASE, january, "--fail-on", "insufficient", "--out", "signed")
    assert (found["status"], found["baseline"]["approved"]) == ("ok", True)
    assert json.loads((tmp_path / "signed" / "report.json").read_text())["status"] == "ok"
    failed = overread("monitor", BASE, ordinary(vault, "feb", 18), "--fail-on", "alarm", code=1)
    shown = " ".join(failed.stdout.split())
    for words in ("approved with conditions, by ada", "Adults only", "Alarm since 2026-02"):
        assert words in shown
    assert shown.count(", by ada on") == 1  # a report of monitoring is no signature on the baseline
    assert "The status is alarm." in failed.stderr
