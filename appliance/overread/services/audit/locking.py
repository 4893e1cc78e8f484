"""Records what is fixed before a run's first request, and checks that it stays the same."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, fields, replace

from overread import __version__, sandbox
from overread.analysis import thresholds
from overread.analysis.cohorts.cohort_summary import summarise_cohort
from overread.analysis.cohorts.run_cohort import narrowed
from overread.analysis.review.replay import has_current_method
from overread.battery.holdout import judged
from overread.battery.probe import Probe, Setup
from overread.battery.registry import obstacle, planned_probes, probes
from overread.core.cohort import Cohort
from overread.core.cohort_counts import Prediction, RunCohort, SampleSource
from overread.core.draft_errors import ERRORS
from overread.core.errors import ModelError
from overread.core.messages import JudgeHandle, ModelHandle
from overread.core.model_info import BaseInfo, ModelInfo, cluster_of
from overread.core.plan import Plan
from overread.core.run import METHOD, Run, RunSpec
from overread.judge.version import rules_digest
from overread.sandbox import kernel
from overread.services.audit.run_setup import setup_of_run
from overread.stats.confounding import with_recorded_confounders
from overread.vault.store import Vault


@dataclass(frozen=True, slots=True)
class Ties:
    """The fields of a `RunSpec` that tie it to monitoring. A retry or a rescore keeps them."""

    monitors: str | None = None
    replaces: str | None = None
    counted_before: int = 0
    seen_in: Sequence[str] = ()

    @classmethod
    def of(cls, run: Run | None) -> "Ties":
        return cls(*(getattr(run.spec, each.name) for each in fields(cls))) if run else cls()


def lock_run(
    vault: Vault,
    setup: Setup,
    cohort: RunCohort,
    model: ModelInfo,
    judge: JudgeHandle,
    obstacles: Mapping[str, str],
    *,
    rescores: Run | None = None,
    resumes: Run | None = None,
    ties: Ties | None = None,
) -> Run:
    """Create a run and lock its spec. `obstacles` says why some probes are known not to run."""
    source = rescores or resumes
    obstacles = {**added_since(source), **obstacles} if source else obstacles
    versions, not_assessed, remarks = {}, {}, {}
    setup = replace(setup, cohort=with_recorded_confounders(setup.cohort, cohort))
    for probe in planned_probes(setup.plan):
        own = probe.narrowed(setup)
        if why := obstacles.get(probe.id) or obstacle(probe, own):
            not_assessed[probe.id] = why
        else:
            versions[probe.id], remarks[probe.id] = probe.version, _remarks(probe, own, setup)
    network = least_sealed(source) if source else _network(model)
    software = {
        "overread": __version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
    }
    named = {*versions, *not_assessed, *(criterion.probe for criterion in setup.plan.criteria)}
    ties = ties or Ties.of(source)
    limits = setup.plan.criteria
    seen_first = (run for run in ties.seen_in if vault.runs.get(run).spec.plan.criteria != limits)
    run_spec = RunSpec(
        plan=setup.plan,
        cohort=cohort,
        model=model,
        judge=judge.info,
        probes=versions,
        not_assessed=not_assessed,
        environment=network | software,
        abilities=sorted(setup.abilities),
        remarks={name: said for name, said in remarks.items() if said},
        rescores=rescores.id if rescores else None,
        method=METHOD,
        edition=setup.edition,
        resumes=resumes.id if resumes else None,
        amended_after=_amended_after(source, setup.plan) if source else next(seen_first, None),
        definitions=[probe.definition() for name, probe in probes().items() if name in named],
        weights=setup.weights if any(ERRORS in probes()[n].needs for n in versions) else None,
        **asdict(ties),
    )
    return vault.runs.start(run_spec, setup.cohort, setup.pairs, setup.outside)


def added_since(run: Run) -> dict[str, str]:
    """Return the reason for each probe that a run of all probes lacks, as it is newer than that."""
    known = {*run.spec.probes, *run.spec.not_assessed}
    why = f"the release that made run {run.id} did not have it, so it takes a new audit"
    return {} if run.spec.plan.probes else {name: why for name in probes() if name not in known}


def _amended_after(source: Run, plan: Plan) -> str | None:
    """Return the run after which the limits were set. A change of declarations does not count."""
    was = source.spec.plan
    same = was == replace(plan, amendment=was.amendment, declared=was.declared)
    return source.spec.amended_after if same else source.id


def setup_again(vault: Vault, run: Run, judge: JudgeHandle) -> tuple[Setup, RunCohort]:
    """Return the setup and the cases' summary for a new run that retries or rescores this one."""
    stored = setup_of_run(vault, run)
    about = summarise_again(vault, run, stored.cohort)
    cohort = with_recorded_confounders(stored.cohort, about)
    return replace(stored, cohort=cohort, abilities=_abilities_again(run, judge)), about


def summarise_again(vault: Vault, run: Run, cohort: Cohort) -> RunCohort:
    """Summarise a run's cases, or part of them, for a new run that takes them over."""
    was = narrowed(run.spec.cohort, cohort.cases, run.spec.plan.profile)
    limit = run.spec.plan.limit

    def counts_of(cases: Cohort, predictors: list[Prediction] | None = None) -> RunCohort:
        return was.replace(**summarise_cohort(cases, cohort.findings, predictors).given())

    if was.predictors is not None:
        kept = [each for each in was.predictors if each.finding in ("", *cohort.findings)]
        return counts_of(cohort, kept).replace(sample=was.sample)
    if limit is None or limit >= was.out_of:
        return counts_of(cohort)
    # The first release recorded nothing of the whole cohort, and drew samples unevenly.
    whole = vault.cohorts.load(was.name)
    asked = tuple(item for item in whole.items if item.finding in ("", *cohort.findings))
    sampled = replace(cohort, drawn_from=replace(whole, items=asked))
    return counts_of(sampled).replace(sample=SampleSource(of=was.out_of, disjoint=False))


def _abilities_again(run: Run, judge: JudgeHandle) -> frozenset[str]:
    """Return what the probes may use in a new run that takes over this one's replies."""
    run_spec = run.spec
    able = judge.abilities | set(run_spec.model.abilities)
    # A grade needs no further reply, but any other new ability would put new questions. A task
    # that a later version has given to the same judge is needed by that version's probes.
    same_judge = judge.info.name == run_spec.judge.name
    return able if same_judge and is_outdated(run) else able & {*run_spec.abilities, "grade"}


def least_sealed(run: Run) -> dict[str, str]:
    """Return the run's environment, with this process's sandbox level if that is weaker."""
    now, recorded = sandbox.reached(), dict(run.spec.environment)
    weaker = sandbox.LEVELS.index(now.level) > sandbox.LEVELS.index(recorded["seal"])
    return recorded | now.as_recorded() if weaker else recorded


def _network(model: ModelInfo) -> dict[str, str]:
    recorded = sandbox.reached().as_recorded()
    if cluster := cluster_of(model):
        relays = "fenced" if kernel.can_ask() else "unfenced"
        recorded |= {"opened": f"Ray at {cluster}", "relays": relays}
    return recorded


def _remarks(probe: Probe, own: Setup, whole: Setup) -> list[str]:
    pool = judged(whole.cohort, whole.plan) if probe.heeds_threshold else whole.cohort
    taken, all_of = len(own.cohort.cases), len(probe.suited(pool, whole.plan).cases)
    images = "images" if all_of == len(whole.cohort.cases) else "images that suit it"
    sampled = f"It used a seeded sample of {taken} of the {all_of} {images}, favouring rare labels."
    remarks = [sampled] if taken < all_of else []
    return [*remarks, *thresholds.remarks(probe, whole), *probe.remarks(own)]


def is_outdated(run: Run) -> bool:
    """Say whether this version would ask, read or score unlike the one that locked the run."""
    return not (has_current_method(run) and run.spec.judge.rules in (None, rules_digest()))


def require_unchanged(run: Run, what: str, was: BaseInfo, now: ModelHandle[BaseInfo]) -> None:
    if now.info.identity != was.identity:
        raise ModelError(
            f"The {what} has changed since run {run.id} started.",
            remedy="Put it back as it was, or start a new run. Unless the model is on a server, "
            "that uses again every stored reply that still applies.",
        )
