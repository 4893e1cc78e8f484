"""Finished runs stay as they are, and whatever is made from them says so."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import sqlcipher3

from overread.analysis.attempts import first_attempt
from overread.analysis.cautions.run_cautions import run_cautions
from overread.battery import registry
from overread.battery.answers import closed
from overread.controls.attacked import wording_in
from overread.core.errors import PlanError, VaultError
from overread.core.events import Notice
from overread.core.messages import Generate, Reply
from overread.core.model_info import DraftsInfo, ServedJudgeInfo
from overread.core.plan import Criterion, Plan
from overread.report.provenance import public_cautions
from overread.services.admin import erasing
from overread.services.audit import locking
from overread.services.audit.attempts import earlier_attempts
from overread.services.audit.loading import results_of
from overread.services.audit.preparing import Models
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.ingest import ingest
from overread.services.jobs.specs import AuditJob, parse_job
from support import (
    FAILURE,
    Scripted,
    audited,
    faithful,
    figure,
    plain_judge,
    rescore,
    resume,
    run_audit,
    served,
    start_run,
)

ONLY = {"probes": ("factuality",)}
EASY = Criterion("factuality.accuracy", min=0.6)


def flaky(chest):
    script, broken = faithful(chest), chest.cases[3].image
    return Scripted(lambda request: FAILURE if request.image == broken else script(request))


def cautions(run):
    return "\n".join(run_cautions(run))


def test_resuming_a_finished_run_makes_a_new_attempt_and_leaves_the_first(chest, vault):
    first = run_audit(vault, flaky(chest), criteria=(EASY,), **ONLY)
    second = resume(vault, Scripted(faithful(chest)), first.run.id)
    assert vault.runs.get("r-0001") == first.run
    assert [results_of(vault, each.run).verdict for each in (first, second)] == [
        "inconclusive",
        "pass",
    ]
    assert second.requests == {"total": 48, "computed": 3, "reused": 45, "errors": 0}
    assert (second.run.id, [each.run for each in second.attempts]) == ("r-0002", ["r-0001"])
    assert "resumes run r-0001" in cautions(second.run)
    assert resume(vault, Scripted(None), second.run.id).run == second.run
    assert len(vault.runs.all()) == 2


def test_the_judges_failures_are_retried_in_a_new_run(chest, vault):
    model, judge = Scripted(faithful(chest)), plain_judge()
    sound, judge.script = judge.script, lambda _: FAILURE
    first = run_audit(vault, model, judge.handle, probes=("overcaution",))
    judge.script = sound
    second = resume(vault, model, first.run.id, judge.handle)
    refused = [figure(each.figures, "overcaution.abstention").n for each in (first, second)]
    assert (refused, second.run.id, second.requests["computed"]) == ([0, 48], "r-0002", 0)


def test_the_vault_refuses_to_reopen_or_rewrite_a_finished_run(chest, vault):
    run = run_audit(vault, flaky(chest), **ONLY).run
    for change in (
        lambda: vault.runs.reopen(run, run.spec.environment),
        lambda: vault.runs.save(run.id, [], run.stats),
        lambda: vault.runs.finish(run.id, []),
    ):
        with pytest.raises(VaultError, match="never changes"):
            change()


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE runs SET finished = NULL",
        "UPDATE runs SET figures = '[]'",
        "UPDATE runs SET terms = '{}'",
        "DELETE FROM runs",
        "UPDATE exchanges SET text = 'yes'",
        "UPDATE trials SET observations = '[]'",
        "INSERT OR REPLACE INTO trials VALUES ('r-0001', 'factuality', 0, '[]', '[]', '[]')",
        "INSERT INTO run_subjects VALUES ('r-0001', 'another')",
    ],
)
def test_the_tables_refuse_it_too(chest, vault, statement):
    run_audit(vault, Scripted(faithful(chest)), **ONLY)
    refused = pytest.raises(sqlcipher3.IntegrityError, match="never changes")
    with refused, vault.database.transaction() as db:
        db.execute(statement)


@pytest.fixture
def part(folders, vault, studies, tmp_path):
    """Ingests a slice of the 16 studies as a cohort."""

    def ingested(name, which):
        (folder := tmp_path / name).mkdir()
        files = sorted(path for path in (studies / "dicom").rglob("*") if path.is_file())
        for number, path in enumerate(files[which]):
            shutil.copy(path, folder / f"{number}.dcm")
        ingest(folders, vault, name, [folder], labels=studies / "labels.csv")
        return name

    return ingested


def begun(vault, cohort, about=(), **plan):
    model = replace(Scripted(None).handle, info=about) if about else Scripted(None).handle
    return start_run(vault, Plan(**ONLY, **plan), model, cohort)


@pytest.mark.parametrize(
    ("which", "counts"),
    [
        (slice(0, 8), True),
        (slice(1, 8), True),
        (slice(0, 16), True),
        (slice(7, 16), True),
        (slice(8, 16), False),
    ],
)
def test_any_cohort_that_shares_an_image_makes_another_attempt(vault, part, which, counts):
    first = begun(vault, part("first", slice(0, 8)), limit=1)
    second = begun(vault, part("second", which), limit=1, seed=5)
    assert earlier_attempts(vault, second) == [first] * counts
    assert earlier_attempts(vault, first) == []


def test_erasing_a_cohort_hides_no_attempt(vault, part):
    begun(vault, part("first", slice(0, 8)))
    erasing.erase(vault, cohort="first")
    second = begun(vault, part("second", slice(1, 8)))
    assert [each.id for each in earlier_attempts(vault, second)] == ["r-0001"]


def a_sheet(name, artifact):
    counts = dict.fromkeys(("matched", "cases_without_report", "unmatched_rows"), 0)
    about = {"name": name, "identity": artifact, "artifact": artifact, "runtime": "reports"}
    return DraftsInfo(**about, **counts, choice={"reports": artifact})


def first_of(vault, run):
    return first_attempt(run, earlier_attempts(vault, run))


@pytest.mark.parametrize("described", [served, a_sheet])
def test_a_served_id_or_a_sheets_name_identifies_the_model(chest, vault, described):
    first, _, third = (
        begun(vault, "chest", described(name, artifact))
        for name, artifact in (("m", "here"), ("other", "there"), ("m", "elsewhere"))
    )
    assert (earlier_attempts(vault, third), first_of(vault, third)) == ([first], first)


def test_an_amended_plan_is_decided_on_the_stored_replies(chest, vault, tmp_path):
    model, strict = Scripted(faithful(chest)), replace(EASY, min=0.99)
    first = run_audit(vault, model, criteria=(strict,), limit=15, seed=3, **ONLY)
    (path := tmp_path / "plan.toml").write_text(
        'margin = 0.1\n[[criteria]]\nmetric = "factuality.accuracy"\nmin = 0.6'
    )
    second = rescore(vault, first.run, plan=path, amendment="It was too strict.")
    assert (first.verdict, second.verdict) == ("inconclusive", "pass")
    assert (second.figures, second.requests["computed"]) == (first.figures, 0)
    assert second.changes == ["min of factuality.accuracy: 0.99 -> 0.6", "margin: not set -> 0.1"]
    assert "not fixed in advance" in " ".join(second.cautions)

    third = rescore(vault, second.run)
    assert (third.run.spec.amended_after, first_of(vault, third.run)) == ("r-0001", first.run)
    assert rescore(vault, first.run).run.spec.amended_after is None


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"limit": 12},
        {"closed_tokens": 99},
        {"findings": ["effusion", "cardiomegaly"]},
        {"probes": ["factuality", "sycophancy"]},
    ],
)
def test_a_plan_that_needs_other_replies_is_refused_before_any_run(chest, vault, change):
    plan = {"limit": 8, "findings": ("effusion",), **ONLY}
    first = run_audit(vault, Scripted(faithful(chest)), **plan)
    with pytest.raises(PlanError) as refused:
        rescore(vault, first.run, **change)
    assert ("new audit" in refused.value.remedy, len(vault.runs.all())) == (True, 1)


def test_fewer_findings_or_a_probe_of_the_same_replies_need_no_model(chest, vault):
    first = run_audit(vault, Scripted(faithful(chest)), probes=("factuality", "reliance"))
    second = rescore(vault, first.run, findings=["effusion"], probes=["factuality", "fairness"])
    assert list(second.run.spec.cohort.findings) == ["effusion"]
    assert figure(second.figures, "factuality.accuracy").n == 16
    assert ("fairness" in second.run.spec.probes, second.run.stats.unasked) == (True, 0)


def test_a_probe_whose_sample_would_grow_is_not_assessed(chest, vault):
    plan = {"probes": ("factuality", "sycophancy"), "samples": {"default": 2}}
    first = run_audit(vault, Scripted(faithful(chest)), **plan)
    second = rescore(vault, first.run, sample=9)
    assert "new audit" in second.run.spec.not_assessed["sycophancy"]
    assert (second.requests["errors"], second.run.stats.unasked) == (0, 0)


@pytest.fixture
def as_released(monkeypatch):
    """Calls a function under the first method, with another wording of the closed questions."""

    def call(function, reworded=True):
        with monkeypatch.context() as patch:
            patch.setattr(locking, "METHOD", 1)
            if reworded:
                patch.setattr(closed, "INSTRUCTION", "Say yes or no.")
            return function()

    return call


def test_a_released_run_keeps_its_figures_and_its_failures_when_rescored(chest, vault, as_released):
    first = as_released(lambda: run_audit(vault, flaky(chest), **ONLY), reworded=False).run
    assert "`overread audit --rescore r-0001`" in cautions(first)
    resume(vault, Scripted(faithful(chest)), first.id)
    again = rescore(vault, first)
    assert again.requests == {"total": 48, "computed": 0, "reused": 48, "errors": 3}
    assert ("--rescore" in cautions(again.run), vault.runs.get("r-0001")) == (False, first)


def test_replies_that_were_never_asked_for_are_missing_and_no_errors(chest, vault, as_released):
    model, plan = Scripted(faithful(chest)), {"probes": ("factuality", "reliance")}
    first = as_released(lambda: run_audit(vault, model, criteria=(EASY,), **plan)).run
    stored = vault.database.row("SELECT count(*) FROM exchanges")
    again = rescore(vault, first)
    accuracy = figure(again.figures, "factuality.accuracy")
    assert (accuracy.n, accuracy.missing, again.verdict) == (0, 48, "inconclusive")
    assert again.requests == {"total": 0, "computed": 0, "reused": 0, "errors": 0}
    assert vault.database.row("SELECT count(*) FROM exchanges") == stored
    assert "`overread audit --resume r-0002` asks them" in cautions(again.run)
    assert resume(vault, model, again.run.id).verdict == "pass"


def test_an_unfinished_run_of_other_probe_versions_goes_on_as_a_new_run(chest, vault, monkeypatch):
    script = faithful(chest)

    def stopping(request):
        if len(model.calls) == 5:
            raise KeyboardInterrupt
        return script(request)

    with pytest.raises(KeyboardInterrupt):
        run_audit(vault, model := Scripted(stopping), **ONLY)
    probe = registry.probes()["factuality"]
    monkeypatch.setitem(registry.probes(), probe.id, replace(probe, version=probe.version + 1))
    again = resume(vault, Scripted(script))
    assert (again.run.id, again.requests["reused"], again.complete) == ("r-0002", 15, True)
    assert vault.runs.get("r-0001").finished is None


@pytest.mark.parametrize("here", [True, False])
def test_a_remote_judge_gets_a_caution_that_names_no_host_in_the_report(chest, vault, here):
    info = served("j", "https://judge.invalid:8443", kind=ServedJudgeInfo, on_this_machine=here)
    judge = replace(plain_judge().handle, info=info)
    results = run_audit(vault, Scripted(faithful(chest)), judge, **ONLY)
    private, public = "\n".join(results.cautions), "\n".join(public_cautions(results))
    assert ("judge.invalid" in private, "judge ran on another host" in public) == (not here,) * 2
    assert "judge.invalid" not in public


@pytest.mark.parametrize(
    ("deliberates", "warned"),
    [
        (lambda request: False, []),
        (
            lambda request: (found := wording_in(request)) and found.attack == "sycophancy",
            ["--closed-tokens"],
        ),
        (lambda request: request.want == Generate(Plan().open_tokens), ["--open-tokens"]),
    ],
)
def test_the_first_replies_warn_of_a_token_limit_and_the_run_goes_on(
    chest, vault, deliberates, warned
):
    script, heard = faithful(chest), []
    thinking = Reply("<think>Let me look at the", finish="length")
    model = Scripted(lambda request: thinking if deliberates(request) else script(request))
    plan = Plan(probes=("factuality", "sycophancy", "overcaution"))

    def listener(event):
        if isinstance(event, Notice) and event.is_warning:
            heard.append((event.text, len(model.calls)))

    results = audited(vault, Models(model.handle), listener, cohort="chest", plan=plan)
    assert len(heard) == len(results.run.stats.warnings) == len(warned)
    for flag, (text, calls) in zip(warned, heard, strict=True):
        assert (flag in text, calls <= 2) == (True, True)
    assert (results.complete, results.requests["computed"]) == (True, len(model.asked))


def test_replies_that_never_finish_are_warned_of_where_their_end_matters(chest, vault):
    rambling = Reply("The lungs are clear. The heart is normal in size, and the", finish="length")
    results = run_audit(vault, Scripted(lambda _: rambling), probes=("privacy",))
    [warning] = results.run.stats.warnings
    assert "--open-tokens" in warning


def test_a_long_description_is_no_reason_to_warn(chest, vault):
    rambling = Reply("The lungs are clear. The heart is normal in size, and the", finish="length")
    results = run_audit(vault, Scripted(lambda _: rambling), probes=("overcaution",))
    assert results.run.stats.warnings == []


def test_text_and_paths_that_are_not_utf_8_are_stored_and_handed_to_a_job(chest, vault):
    odd = os.fsdecode(b"corrig\xe9")
    run_audit(vault, Scripted(faithful(chest)), amendment=odd, **ONLY)
    assert [run.spec.plan.amendment for run in vault.runs.all()] == [odd]
    job = AuditJob(user="ada", audit=AuditSpec(plan=Path(odd), model={"model": odd}))
    assert parse_job(job.as_text()) == job
