"""Starting a run, and taking one to its end."""

import platform
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from overread import __version__, seal
from overread.battery.catalogue import obstacle, planned, probes
from overread.battery.probe import Probe, Setup
from overread.battery.probes.pairs import PROBE as PAIRS
from overread.core.cohort import Cohort
from overread.core.errors import ModelError, PlanError
from overread.core.exchange import Images, Model, Participant, Reply, Request, Role
from overread.core.hashing import digest
from overread.core.plan import Plan
from overread.core.progress import Progress, unwatched
from overread.core.run import Run, Terms
from overread.findings.census import census
from overread.findings.figures import figures_of_run
from overread.findings.results import Results, results_of
from overread.judge.compact import RULES_ONLY
from overread.runner import Runner
from overread.site.folders import Folders
from overread.site.models.candidate import Choice, admitted
from overread.site.models.drafts import drafts
from overread.site.models.judges import COMPACT, JudgeChoice, chosen_judge
from overread.site.runs import pairs
from overread.site.runs.forecast import Forecast, foresee
from overread.site.runs.pairs import Encoders, encoders_for
from overread.site.runs.plans import read_plan, setup_of, with_examples
from overread.vault.store import Vault
from overread_models.kept import release

JUDGE = RULES_ONLY


@dataclass(frozen=True, slots=True)
class Order:
    """What a user asked for.

    Attributes:
        settings: They override the plan's. With no plan file, the limits are the examples.
        model: Fields of a `Choice`, unless `reports` names a sheet of drafted reports.
        judge: Fields of a `JudgeChoice`.
    """

    cohort: str | None
    plan_file: Path | None
    settings: Mapping[str, Any]
    model: Mapping[str, Any]
    resume: str | None = None
    judge: Mapping[str, Any] = field(default_factory=dict)
    reports: Path | None = None


class Proposal(NamedTuple):
    """A run that could start. Its model has been admitted."""

    cohort: str
    plan: Plan
    candidate: Participant
    judge: Participant = JUDGE
    encoders: Encoders = Encoders()


def propose(
    folders: Folders, vault: Vault, order: Order, progress: Progress = unwatched
) -> Proposal:
    vault.require("run.start")
    plan = read_plan(order.plan_file, order.settings)
    cohort = vault.cohorts.load(order.cohort or "")
    # A typo should not wait for parity.
    selected = setup_of(vault, cohort, plan, frozenset()).cohort
    if order.plan_file is None:
        plan = with_examples(plan, selected)
    if order.reports:
        candidate = _drafted(vault, cohort.name, order.reports)
    else:
        candidate = admitted(folders, vault, Choice(**order.model), progress=progress)
    judge = _judge_beside(folders, order, candidate, progress)
    return Proposal(cohort.name, plan, candidate, judge, encoders_for(folders, plan, candidate))


def judge_for(
    folders: Folders, order: Order, model: Mapping[str, Any], progress: Progress = unwatched
) -> Participant:
    """The judge that was ordered, unless it is the model with this description."""
    candidate = Participant(model, _Silent)
    return chosen_judge(folders, JudgeChoice(**order.judge), candidate=candidate, progress=progress)


def forecast(vault: Vault, proposal: Proposal) -> Forecast:
    cohort, plan, candidate, judge, encoders = proposal
    setup = setup_of(vault, vault.cohorts.load(cohort), plan, candidate.abilities | judge.abilities)
    return foresee(vault, setup, candidate, judge, encoders)


def setup_for(vault: Vault, proposal: Proposal, progress: Progress = unwatched) -> Setup:
    """What the run's trials would be made from, with any pairs mined."""
    return _mined(vault, vault.cohorts.load(proposal.cohort), proposal, progress)


def _mined(vault: Vault, whole: Cohort, proposal: Proposal, progress: Progress) -> Setup:
    _, plan, candidate, judge, encoders = proposal
    setup = setup_of(vault, whole, plan, candidate.abilities | judge.abilities)
    return replace(setup, pairs=pairs.mined(vault, setup, encoders, progress))


def start(
    vault: Vault,
    cohort: str,
    plan: Plan,
    candidate: Participant,
    judge: Participant = JUDGE,
    encoders: Encoders = Encoders(),  # noqa: B008 (it is frozen)
    *,
    progress: Progress = unwatched,
) -> Run:
    """Mine any pairs, and lock a run's terms. No question is asked yet."""
    whole = vault.cohorts.load(cohort)
    setup = _mined(vault, whole, Proposal(cohort, plan, candidate, judge, encoders), progress)
    about = {
        "name": cohort,
        "content": digest([case.image for case in whole.cases]),
        "out_of": len(whole.cases),
        **census(setup.cohort, setup.cohort.findings),
    }
    known = {}
    if pairs.wants_mining(setup) and not setup.pairs and encoders.lack:
        known[PAIRS.id] = encoders.lack
    return _locked(vault, setup, about, candidate.description, judge, known)


def resumed(
    folders: Folders, vault: Vault, order: Order, progress: Progress = unwatched
) -> tuple[Run, Participant, Participant]:
    """Reopen a run, with its model and its judge."""
    vault.require("run.resume")
    run = vault.runs.get(order.resume)
    terms = run.terms
    plan = read_plan(order.plan_file, order.settings, base=terms.plan)
    if plan != terms.plan or order.cohort not in (None, terms.cohort["name"]):
        raise PlanError(
            f"Run {run.id} was locked with another plan or cohort.",
            remedy="Give --resume alone, or start a new run.",
        )
    if sheet := terms.model["choice"].get("reports"):
        candidate = _drafted(vault, terms.cohort["name"], order.reports or Path(sheet))
    else:
        choice = Choice(**{**terms.model["choice"], **order.model})
        candidate = admitted(folders, vault, choice, resuming=run, progress=progress)
    judge = JUDGE
    if terms.judge["identity"] != judge.description["identity"]:
        chosen = replace(order, judge={**terms.judge.get("choice", {}), **order.judge})
        judge = _judge_beside(folders, chosen, candidate, progress)
    reopen(vault, run, candidate, judge)
    return run, candidate, judge


def reopen(vault: Vault, run: Run, candidate: Participant, judge: Participant = JUDGE) -> None:
    """Let a run go on, unless something that its terms name has changed."""
    terms = run.terms
    _unchanged(
        run,
        {
            "model or its runtime": candidate.description["identity"] == terms.model["identity"],
            "judge": judge.description["identity"] == terms.judge["identity"],
        },
    )
    vault.runs.reopen(run.id)


def remaining(vault: Vault, run: Run, candidate: Participant, judge: Participant) -> Forecast:
    return foresee(vault, _setup_of_run(vault, run), candidate, judge, Encoders())


def carry_out(
    vault: Vault,
    run: Run,
    candidate: Participant,
    judge: Participant = JUDGE,
    progress: Progress = unwatched,
) -> Results:
    """Drive a started or reopened run to its end, and store its figures."""
    setup = _setup_of_run(vault, run)
    running = [(probes()[name], probes()[name].narrowed(setup)) for name in run.terms.probes]

    def load_judge() -> Model:
        release(candidate)
        return judge.load()

    cast: dict[Role, Participant] = {"candidate": candidate}
    cast["judge"] = replace(judge, load=load_judge)
    try:
        Runner(vault, run.id, running, cast, progress).drive()
    finally:
        release(candidate)
    vault.runs.finish(run.id, figures_of_run(vault, run))
    return results_of(vault, vault.runs.get(run.id))


def rescore(vault: Vault, run: Run, judge: Participant, progress: Progress = unwatched) -> Results:
    """A new run with another judge, over a finished run's replies. The model is not asked."""
    if not run.finished:
        raise PlanError(
            f"Run {run.id} is incomplete.", remedy=f"First run `overread audit --resume {run.id}`."
        )
    _unchanged(run, {})
    terms, setup = run.terms, _setup_of_run(vault, run)
    model = Participant(terms.model, _Silent)
    # A grade needs no further reply, but any other new ability would put new questions.
    able = (model.abilities | judge.abilities) & {*terms.abilities, "grade"}
    setup = replace(setup, abilities=able)
    again = _locked(vault, setup, terms.cohort, terms.model, judge, terms.not_assessed, run.id)
    return carry_out(vault, again, model, judge, progress)


class _Silent:
    """Stands for the audited model when only its stored replies may be used."""

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return [Reply("The first run has no reply to it.", finish="error")] * len(requests)

    def close(self) -> None:
        """It holds nothing."""


def _judge_beside(
    folders: Folders, order: Order, candidate: Participant, progress: Progress
) -> Participant:
    if order.judge.get("model") not in (None, COMPACT):
        release(candidate)  # the judge may be loaded now, for its own parity
    return judge_for(folders, order, candidate.description, progress)


def _locked(
    vault: Vault,
    setup: Setup,
    cohort: Mapping[str, Any],
    model: Mapping[str, Any],
    judge: Participant,
    obstacles: Mapping[str, str],
    rescores: str | None = None,
) -> Run:
    """`obstacles` are those that are known already."""
    versions, not_assessed, remarks = {}, {}, {}
    for probe in planned(setup.plan):
        own = probe.narrowed(setup)
        if why := obstacles.get(probe.id) or obstacle(probe, own):
            not_assessed[probe.id] = why
        else:
            versions[probe.id], remarks[probe.id] = probe.version, _remarks(probe, own, setup)
    environment = {
        "overread": __version__,
        "python": platform.python_version(),
        "machine": platform.machine(),
        "seal": seal.level(),
        **({"opened": f"Ray at {model['cluster']}"} if "cluster" in model else {}),
    }
    terms = Terms(
        plan=setup.plan,
        cohort=cohort,
        model=model,
        judge=judge.description,
        probes=versions,
        not_assessed=not_assessed,
        environment=environment,
        abilities=sorted(setup.abilities),
        remarks={name: said for name, said in remarks.items() if said},
        rescores=rescores,
    )
    return vault.runs.start(terms, setup.cohort, setup.pairs, setup.outside)


def _remarks(probe: Probe, own: Setup, whole: Setup) -> list[str]:
    taken, all_of = len(own.cohort.cases), len(whole.cohort.cases)
    sampled = f"It used a seeded sample of {taken} of the {all_of} images, favouring rare labels."
    return [sampled] * (taken < all_of) + list(probe.remarks(own))


def _setup_of_run(vault: Vault, run: Run) -> Setup:
    """What the run was locked with, whatever has been ingested since."""
    terms, subjects = run.terms, vault.runs.subjects(run.id)
    cohort = vault.cohorts.load_part(terms.cohort["name"], subjects)
    outside = terms.plan.out_of_scope
    return Setup(
        cohort,
        terms.plan,
        frozenset(terms.abilities),
        vault.pairs.of_run(run.id, cohort),
        vault.cohorts.load_part(outside, subjects) if outside else None,
    )


def _drafted(vault: Vault, cohort: str, sheet: Path) -> Participant:
    found = drafts(vault, cohort, sheet)
    choice = {"reports": str(sheet.resolve())}
    return replace(found, description={**found.description, "choice": choice})


def _unchanged(run: Run, same: Mapping[str, bool]) -> None:
    versions = all(probes()[name].version == v for name, v in run.terms.probes.items())
    for what, holds in {**same, "version of a probe": versions}.items():
        if not holds:
            raise ModelError(
                f"The {what} has changed since run {run.id} started.",
                remedy="Start a new run. It uses again every stored reply that still applies.",
            )
