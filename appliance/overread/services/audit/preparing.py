"""Prepares an audit's plan, models and mined pairs from its spec, and creates its run."""

from dataclasses import dataclass, field, replace

from overread.analysis.cohorts.run_cohort import summarise_run
from overread.battery.probe import Setup
from overread.battery.probes.pairs import PROBE as PAIRS
from overread.battery.registry import planned_probes
from overread.core.choices import JudgeChoice
from overread.core.cohort import Cohort
from overread.core.draft_errors import ERRORS
from overread.core.messages import CandidateHandle, JudgeHandle
from overread.core.model_info import JudgeInfo
from overread.core.plan import Plan
from overread.core.progress import Progress, unwatched
from overread.core.run import Forecast, Run
from overread.judge.compact.compact_judge import RULES_ONLY, rules_only
from overread.judge.errors.weights import ErrorWeights, model_written_weights
from overread.services.audit import pair_mining
from overread.services.audit.attempts import monitored_before
from overread.services.audit.cost_estimate import WorkCounter, estimate_cost
from overread.services.audit.locking import Ties, lock_run
from overread.services.audit.pair_mining import Encoders, encoders_for
from overread.services.audit.plans import read_plan, setup_of, with_examples, with_uses
from overread.services.audit.profiles.identity import with_profile
from overread.services.audit.request_limits import Checked, check_requests
from overread.services.audit.spec import AuditSpec
from overread.services.folders import Folders
from overread.services.models.candidate import load_candidate
from overread.services.models.drafts.loading import load_drafts
from overread.services.models.judges import choose_judge
from overread.services.models.vocabulary_file import site_vocabulary
from overread.services.models.weights_file import error_weights
from overread.vault.store import Vault
from overread_models.resident import release


@dataclass(frozen=True, slots=True)
class Models:
    """The models of a run. They are described and ready, but need not be loaded yet."""

    candidate: CandidateHandle
    judge: JudgeHandle = RULES_ONLY
    encoders: Encoders = field(default_factory=Encoders)

    @property
    def abilities(self) -> frozenset[str]:
        return self.candidate.abilities | self.judge.abilities

    def deployed(self, plan: Plan) -> "Models":
        """Return them with the plan's profile in the audited model's identity."""
        return replace(self, candidate=with_profile(self.candidate, plan.profile))

    def as_checked(self, found: Checked) -> "Models":
        """Return them with what the check of the plan's requests found in the model's info."""
        info = self.candidate.info
        if found.cautions:
            info = info.replace(cautions=tuple(found.cautions))
        if found.shape:
            info = info.replace(largest_shape=found.shape)
        return replace(self, candidate=replace(self.candidate, info=info))


@dataclass(frozen=True, slots=True)
class NewPeriod:
    """What makes a run a monitoring run. `counted` are the cases that an earlier one has had."""

    baseline: Run
    replaces: str | None
    counted: frozenset[str]

    def without_counted(self, cohort: Cohort) -> Cohort:
        return cohort.only({case.id for case in cohort.cases} - self.counted)


@dataclass(frozen=True, slots=True)
class PreparedAudit:
    """A new run that could start. Nothing of it is locked yet."""

    cohort: str
    plan: Plan
    models: Models
    weights: ErrorWeights = field(default_factory=model_written_weights)
    counted: WorkCounter | None = None
    period: NewPeriod | None = None

    def load(self, vault: Vault) -> tuple[Cohort, Setup]:
        """Return the cohort that it draws on, and the setup for what its plan selects."""
        whole = vault.cohorts.load(self.cohort)
        whole = self.period.without_counted(whole) if self.period else whole
        setup = setup_of(vault, whole, self.plan, self.models.abilities)
        if self.period:
            setup = replace(setup, edition=self.period.baseline.spec.edition)
        return whole, setup


def prepare_audit(
    folders: Folders,
    vault: Vault,
    spec: AuditSpec,
    progress: Progress = unwatched,
    models: Models | None = None,
) -> PreparedAudit:
    """Read a spec's plan, and find the models that it names unless `models` are given."""
    vault.require("run.start")
    plan = read_plan(spec.plan, spec.overrides)
    cohort = vault.cohorts.load(spec.cohort or "")
    # This comes before the models, so that a typo does not wait for a parity check.
    selected = setup_of(vault, cohort, plan, frozenset()).cohort
    if spec.plan is None:
        plan = with_examples(plan, selected)
    takes_questions = "questions" in models.abilities if models else not spec.reports
    plan = with_uses(plan, selected, takes_questions=takes_questions)
    counts_errors = any(ERRORS in probe.needs for probe in planned_probes(plan))
    weights = error_weights(folders) if counts_errors else model_written_weights()
    found = models or find_models(folders, vault, spec, plan, progress)
    return PreparedAudit(cohort.name, plan, found.deployed(plan), weights)


def find_models(
    folders: Folders, vault: Vault, spec: AuditSpec, plan: Plan, progress: Progress
) -> Models:
    candidate: CandidateHandle
    if spec.reports:
        candidate = load_drafts(
            vault, spec.cohort or "", spec.reports, progress, saw_priors=spec.saw_priors
        )
    else:
        candidate = load_candidate(
            folders, vault, spec.model, closed_tokens=closed_reply_tokens(plan), progress=progress
        )
    judge = load_judge(folders, spec.judge, candidate, progress)
    return Models(candidate, judge, encoders_for(folders, plan, candidate))


def closed_reply_tokens(plan: Plan) -> int:
    return plan.closed_tokens + (plan.profile.extra_tokens if plan.profile else 0)


def checked(vault: Vault, audit: PreparedAudit, progress: Progress = unwatched) -> PreparedAudit:
    """Return an audit whose requests its model can take, with any cautions in the model's info."""
    models, (_, setup) = audit.models, audit.load(vault)
    setup = replace(setup, pairs=pair_mining.expected(vault, setup, models.encoders))
    found = check_requests(vault, setup, models.candidate, progress)
    return replace(audit, models=models.as_checked(found), counted=found.counted)


def load_judge(
    folders: Folders,
    choice: JudgeChoice,
    candidate: CandidateHandle,
    progress: Progress,
    locked: JudgeInfo | None = None,
) -> JudgeHandle:
    """Return the chosen judge, or refuse it if it is the audited model."""
    if not choice.is_compact:
        release(candidate)  # the judge may be loaded now, for its own parity check
    return choose_judge(folders, choice, audited=candidate.info, locked=locked, progress=progress)


def load_judge_of_run(
    folders: Folders, run: Run, choice: JudgeChoice, candidate: CandidateHandle, progress: Progress
) -> JudgeHandle:
    """Return the run's judge as this version has it, unless the choice names another."""
    was = run.spec.judge
    if not choice.given and was.runtime == RULES_ONLY.info.runtime:
        return rules_only(site_vocabulary(folders))
    stored = was.choice
    if choice.model not in (None, stored.model):
        return load_judge(folders, choice, candidate, progress)
    return load_judge(folders, stored.overlaid_with(choice), candidate, progress, was)


def forecast(vault: Vault, audit: PreparedAudit, *, rehearsing: bool = False) -> Forecast:
    """Count a prepared audit's requests, and time its model."""
    models, (_, setup) = audit.models, audit.load(vault)
    return estimate_cost(
        vault,
        setup,
        models.candidate,
        models.judge,
        models.encoders,
        rehearsing=rehearsing,
        counted=audit.counted,
    )


def create_run(vault: Vault, audit: PreparedAudit, progress: Progress = unwatched) -> Run:
    """Mine any pairs, then create the run and lock its spec. No question is asked yet."""
    models, (whole, setup) = audit.models, audit.load(vault)
    pairs = pair_mining.mine_pairs(vault, setup, models.encoders, progress)
    setup = replace(setup, pairs=pairs, weights=audit.weights)
    without_a_case = vault.exclusions.studies_without_a_case(audit.cohort)
    about = summarise_run(setup, whole).replace(studies_without_a_case=without_a_case)
    if partial := vault.pulls.partial_studies(audit.cohort):
        about = about.replace(partial_studies=partial)
    known = {}
    if pair_mining.wants_mining(setup) and not setup.pairs and models.encoders.lack:
        known[PAIRS.id] = models.encoders.lack
    model = models.candidate.info
    if period := audit.period:
        ties = Ties(period.baseline.id, period.replaces, len(period.counted))
    else:
        ties = Ties(seen_in=[run.id for run in monitored_before(vault, about, model)])
    return lock_run(vault, setup, about, model, models.judge, known, ties=ties)
