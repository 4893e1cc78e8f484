"""Starting a run, and taking one to its end."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from overread.battery.catalogue import probes
from overread.battery.probe import Setup
from overread.battery.probes.pairs import PROBE as PAIRS
from overread.core.cohort import Cohort
from overread.core.exchange import Model, Participant, Role
from overread.core.hashing import digest
from overread.core.plan import Plan
from overread.core.progress import Progress, unwatched
from overread.core.run import Run, Tally
from overread.findings.census import census
from overread.findings.figures import figures_of_run
from overread.findings.results import Results, results_of
from overread.findings.run_setup import setup_of_run
from overread.judge.compact import RULES_ONLY
from overread.runner import Runner
from overread.site.folders import Folders
from overread.site.models.candidate import Choice, admitted
from overread.site.models.drafts import drafts
from overread.site.models.judges import COMPACT, JudgeChoice, chosen_judge
from overread.site.runs import pairs
from overread.site.runs.cut_offs import CutOffWatch
from overread.site.runs.forecast import Forecast, foresee
from overread.site.runs.pairs import Encoders, encoders_for
from overread.site.runs.plans import read_plan, setup_of, with_examples
from overread.site.runs.terms import locked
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
        candidate = drafted(vault, cohort.name, order.reports)
    else:
        choice, tokens = Choice(**order.model), plan.closed_tokens
        candidate = admitted(folders, vault, choice, closed_tokens=tokens, progress=progress)
    judge = judge_beside(folders, order, candidate, progress)
    return Proposal(cohort.name, plan, candidate, judge, encoders_for(folders, plan, candidate))


def judge_beside(
    folders: Folders,
    order: Order,
    candidate: Participant,
    progress: Progress,
    locked: Mapping[str, Any] | None = None,
) -> Participant:
    """The judge that was ordered, unless it is the audited model."""
    if order.judge.get("model") not in (None, COMPACT):
        release(candidate)  # the judge may be loaded now, for its own parity
    choice = JudgeChoice(**order.judge)
    return chosen_judge(folders, choice, candidate=candidate, locked=locked, progress=progress)


def judge_of(
    folders: Folders, run: Run, order: Order, candidate: Participant, progress: Progress
) -> Participant:
    """Return the run's judge as this version has it, unless the order names another."""
    was = run.terms.judge
    if not order.judge and was["runtime"] == JUDGE.description["runtime"]:
        return JUDGE
    stored = was.get("choice", {})
    if order.judge.get("model") not in (None, stored.get("model")):
        return judge_beside(folders, order, candidate, progress)
    chosen = replace(order, judge={**stored, **order.judge})
    return judge_beside(folders, chosen, candidate, progress, was)


def forecast(vault: Vault, proposal: Proposal, *, rehearsing: bool = False) -> Forecast:
    cohort, plan, candidate, judge, encoders = proposal
    setup = setup_of(vault, vault.cohorts.load(cohort), plan, candidate.abilities | judge.abilities)
    return foresee(vault, setup, candidate, judge, encoders, rehearsing=rehearsing)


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
    return locked(vault, setup, about, candidate.description, judge, known)


def carry_out(
    vault: Vault,
    run: Run,
    candidate: Participant,
    judge: Participant = JUDGE,
    progress: Progress = unwatched,
    warn: Callable[[str], None] | None = None,
) -> Results:
    """Drive a started or reopened run to its end, and store its figures.

    A finished run is left as it is. One that rescores another never loads the audited model, and
    keeps the other's failures.
    """
    if run.finished:
        return results_of(vault, run)
    setup, tally, source = setup_of_run(vault, run), Tally(), run.terms.rescores
    running = [(probes()[name], probes()[name].narrowed(setup)) for name in run.terms.probes]

    def load_judge() -> Model:
        release(candidate)
        return judge.load()

    def note(warning: str) -> None:
        tally.warnings.append(warning)
        if warn:
            warn(f"{warning} This run goes on.")

    cast: dict[Role, Participant] = {"candidate": candidate}
    cast["judge"] = replace(judge, load=load_judge)
    runner = Runner(vault, run.id, running, cast, progress, tally)
    if source:
        runner.failed, runner.stored_only = vault.exchanges.failures(source), True
    else:
        runner.watch = CutOffWatch(setup, note)
    try:
        runner.drive()
    finally:
        release(candidate)
    vault.runs.finish(run.id, figures_of_run(vault, run))
    return results_of(vault, vault.runs.get(run.id))


def drafted(vault: Vault, cohort: str, sheet: Path) -> Participant:
    found = drafts(vault, cohort, sheet)
    choice = {"reports": str(sheet.resolve())}
    return replace(found, description={**found.description, "choice": choice})
