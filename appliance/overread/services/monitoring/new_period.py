"""Prepares a monitoring run: its baseline's terms, on studies that no run of it has counted."""

from overread.analysis.cohorts.run_cohort import content_of
from overread.core.choices import JudgeChoice
from overread.core.cohort import Cohort
from overread.core.errors import ModelError, PlanError, join_names
from overread.core.events import Listener, Notice, progress_to
from overread.core.plan import Plan
from overread.core.progress import Progress, unwatched
from overread.core.run import Run
from overread.judge.errors.weights import weights_of
from overread.services.audit.plans import setup_of
from overread.services.audit.preparing import Models, NewPeriod, PreparedAudit, find_models
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.services.monitoring.period_plan import period_plan
from overread.services.monitoring.periods import baseline_run, monitored_periods, month_of, standing
from overread.services.monitoring.summaries import keep_period
from overread.services.monitoring.unlabelled import with_unlabelled_answers
from overread.vault.store import Vault


def prepare_period(
    folders: Folders,
    vault: Vault,
    spec: AuditSpec,
    progress: Progress = unwatched,
    models: Models | None = None,
) -> PreparedAudit:
    """Do what `prepare_audit` does, for a spec that names a baseline."""
    vault.require("run.start")
    baseline = baseline_run(vault, spec.monitors or "")
    whole = vault.cohorts.load(spec.cohort or "")
    takes_questions = "questions" in models.abilities if models else not spec.reports
    plan = period_plan(baseline, whole, spec, takes_questions=takes_questions)
    replaced, others = _other_periods(vault, baseline, spec)
    counted = _counted_before(vault, whole, plan, baseline, others)
    period = NewPeriod(baseline, replaced.id if replaced else None, counted)
    if replaced:
        _require_the_same_period(vault, replaced, period.without_counted(whole), spec.month)
    setup_of(vault, period.without_counted(whole), plan, frozenset())
    spec = spec.replace(judge=_judge(baseline, spec.judge))
    found = models or find_models(folders, vault, spec, plan, progress)
    weights = weights_of(baseline.spec)
    return PreparedAudit(whole.name, plan, found.deployed(plan), weights, period=period)


def finish_period(vault: Vault, run: Run, models: Models, listener: Listener) -> None:
    """Store a finished monitoring run's summary, with answers on the findings that had no label."""
    baseline, own = keep_period(vault, run)
    if run.spec.rescores:
        return
    try:
        drift = with_unlabelled_answers(
            *(vault, run, baseline.drift, own.drift),
            *(models.candidate, models.judge, progress_to(listener)),
        )
    except ModelError as error:
        text = f"The rate of positive answers could not be got. {error.cause}"
        listener(Notice(text=text, is_warning=True))
    else:
        vault.monitoring.keep_summary(run.id, own.replace(drift=drift).as_text())


def _judge(baseline: Run, given: JudgeChoice) -> JudgeChoice:
    stored = baseline.spec.judge.choice.replace(sitting=None)
    return stored.overlaid_with(given) if given.model in (None, stored.model) else given


def _other_periods(vault: Vault, baseline: Run, spec: AuditSpec) -> tuple[Run | None, list[Run]]:
    """Return the run that the spec replaces, and those of the baseline's other periods."""
    replaced, others = None, []
    for versions in monitored_periods(vault, baseline.id):
        if any(run.id == spec.replaces for run in versions):
            replaced = standing(versions)
        else:
            others.append(standing(versions))
    if spec.replaces and not replaced:
        raise PlanError(
            f"Run {vault.runs.get(spec.replaces).id} does not monitor run {baseline.id}.",
            remedy=f"`overread monitor {baseline.id}` lists the runs that --replaces can name.",
        )
    for run in others:
        if spec.month and spec.month == month_of(run):
            raise PlanError(f"Run {run.id} has monitored {spec.month}.", remedy=_to_repeat(run))
    return replaced, others


def _counted_before(
    vault: Vault, whole: Cohort, plan: Plan, baseline: Run, others: list[Run]
) -> frozenset[str]:
    """Return the plan's cases that are evidence in one of these runs. Refuse if all of them are."""
    wanted = {c.id for c in whole.cases if not (plan.select and plan.select.exclusion(c))}
    studies = [each for each in vault.monitoring.studies_in(whole.name) if each.case in wanted]
    labelled = wanted & {
        *(i.case.id for i in whole.items),
        *(c.id for c in whole.cases if c.report),
    }
    counted: set[str] = set()
    runs, content = [], content_of(whole)
    for run in (baseline, *others):
        keys = vault.monitoring.keys_counted(run.id, run.spec.cohort.name)
        shared = {each.case for each in studies if not keys.isdisjoint(each.keys)}
        # The same images are the same period, even if a run took only a sample of them or has been
        # erased, unless dates or labels cut another period from them.
        rules, cohort = run.spec.plan.select, run.spec.cohort
        is_dated = rules and (rules.first_date or rules.last_date)
        has_other_labels = keys and labelled - shared and not (cohort.sample and labelled & shared)
        if cohort.content == content and not (is_dated or has_other_labels):
            shared = wanted
        if shared:
            counted |= shared
            runs.append(run)
    if counted and counted == wanted:
        remedy = "Ingest the later period's studies as a new cohort."
        raise PlanError(
            f"Cohort {whole.name} has no study that is new: they are those of "
            f"{join_names(f'run {run.id}' for run in runs)}, and none may count twice.",
            remedy=remedy if runs[-1] is baseline else f"{remedy} {_to_repeat(runs[-1])}",
        )
    return frozenset(counted)


def _require_the_same_period(vault: Vault, run: Run, cohort: Cohort, month: str | None) -> None:
    """Refuse to replace a run with one on other studies, which would take a period away."""
    theirs = vault.monitoring.studies_counted(run.id, run.spec.cohort.name)
    keys = {key for each in vault.monitoring.studies_in(cohort.name) for key in each.keys}
    kept = sum(not keys.isdisjoint(each.keys) for each in theirs)
    vault.erasures.require_whole(run.id)
    was = month_of(run)
    if 2 * kept < len(theirs) or month != was:
        raise PlanError(
            f"Run {run.id} is of other studies, so this one cannot replace it.",
            remedy=f"Give its cohort, {run.spec.cohort.name}, and "
            + (f"--month {was}." if was else "no --month."),
        )


def _to_repeat(run: Run) -> str:
    if not run.finished:
        return f"To go on with run {run.id}, run `overread audit --resume {run.id}`."
    return f"To audit that period again, add `--replaces {run.id}`: reports will say so."
