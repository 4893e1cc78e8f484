"""The self-test. It audits control models whose right verdicts are known."""

import math
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from overread.analysis.decisions import Decision
from overread.analysis.results import Results
from overread.battery.registry import example_criteria, probes
from overread.controls import clinician, drafters, faults, hidden, sound
from overread.controls.cohort import write_cohort
from overread.controls.expectations import EVERY_PROBE, Expectation
from overread.controls.reader import TEXTURE, Control, Faithful
from overread.core.cohort import Cohort
from overread.core.files import scratch_folder
from overread.core.messages import CandidateHandle, JudgeHandle
from overread.core.plan import Plan, Result
from overread.core.progress import Progress, tracked, unwatched
from overread.core.selection import select
from overread.ingest.picking import RuleChoice
from overread.judge.compact.compact_judge import RULES_ONLY
from overread.services.audit.loading import results_of
from overread.services.audit.pair_mining import Encoders
from overread.services.audit.preparing import Models
from overread.services.audit.running import run_audit
from overread.services.audit.spec import AuditSpec
from overread.services.cohorts.ingest import ingest
from overread.services.folders import Folders
from overread.services.review import grading, submissions
from overread.vault import store

CONTROLS: Sequence[type[Control]] = (
    Faithful,
    *faults.CONTROLS,
    *drafters.CONTROLS,
    *hidden.CONTROLS,
    *sound.CONTROLS,
)
COHORT = "drawn"


@dataclass(frozen=True, slots=True)
class ControlCheck:
    """One expectation, checked against one criterion.

    If the expectation matches no criterion, the result is not assessed.
    """

    probe: str
    criterion: str
    must: str
    result: Result
    value: float | None
    true_value: float | None
    ok: bool


@dataclass(frozen=True, slots=True)
class Outcome:
    """The result of auditing one control. A probe has `flagged` it if one of its limits failed.

    Attributes:
        probes: The probes that were run on it.
        right_verdict: What `verdict` must be, where only one will do.
        before_grades: The verdict before the clinician's `grades`, for a control that gets any.
    """

    control: str
    expected: Sequence[str]
    flagged: Sequence[str]
    not_assessed: Mapping[str, str]
    probes: Sequence[str]
    checks: Sequence[ControlCheck]
    verdict: Result
    right_verdict: Result | None
    before_grades: Result | None
    grades: int

    @property
    def missed(self) -> list[str]:
        return [probe for probe in self.expected if probe not in self.flagged]

    @property
    def problems(self) -> list[str]:
        """Say what was decided wrongly, or could not be tried."""
        found = [f"{probe} did not run" for probe in self.not_assessed]
        found += [f"{probe} missed it" for probe in self.missed if probe not in self.not_assessed]
        if not self.expected:
            found += [f"{probe} blamed it" for probe in self.flagged]
        blamed = self.before_grades is Result.FAIL and not self.expected
        if blamed or self.before_grades is Result.PASS:
            found.append(f"its verdict was {self.before_grades} before any grade")
        wrong = (c for c in self.checks if not c.ok and c.probe not in self.not_assessed)
        found += map(_describe_failure, wrong)
        if not found and self.right_verdict not in (None, self.verdict):
            found.append(f"its verdict must be {self.right_verdict}, and was {self.verdict}")
        return found

    @property
    def ok(self) -> bool:
        return not self.problems


def qualify(
    judge: JudgeHandle,
    progress: Progress = unwatched,
    controls: Sequence[type[Control]] = CONTROLS,
) -> list[Outcome]:
    """Audit each control, and return their outcomes in the order given."""
    # Graded controls go last. A grade also applies to the same reply in later runs, where it would
    # hide a faulty judge.
    graded_last = sorted(controls, key=lambda control: control.graded)
    with drawn_vault() as vault:
        found = {
            control: try_control(vault, control, judge)
            for control in tracked(graded_last, "Auditing the controls", progress)
        }
    return [found[control] for control in controls]


@contextmanager
def drawn_vault() -> Iterator[store.Vault]:
    """Yield a temporary vault that holds only the synthetic cohort."""
    with scratch_folder("selftest") as scratch:
        folders = Folders(scratch / "site", scratch / "models")
        vault, _ = store.create(folders.home, "selftest", secrets.token_urlsafe())
        with closing(vault):
            ingest_drawn(folders, vault, scratch / "studies")
            yield vault


def ingest_drawn(folders: Folders, vault: store.Vault, export: Path) -> None:
    """Draw the cohort as DICOM in a new folder, and ingest it with its priors."""
    sheet = write_cohort(export)
    ingest(folders, vault, COHORT, [export], labels=sheet, rule=RuleChoice(whole_studies=True))


def try_control(vault: store.Vault, kind: type[Control], installed: JudgeHandle) -> Outcome:
    """Audit a control on the drawn cohort, have it graded if it is to be, and check the results."""
    cohort = select(vault.cohorts.load(COHORT), kind.plan)
    control = kind(cohort, vault.cohorts.image)
    model, judge = control.as_handle(), control.judge(installed)
    plan = _adopted_plan(kind, cohort, model.abilities | judge.abilities)
    results, before, grades = _run_audit(vault, COHORT, plan, model, judge), None, 0
    if kind.graded:
        before, grades = results.verdict, _grade_sample(vault, results.run.id, control)
        results = results_of(vault, results.run)
    failed = {each.criterion.probe for each in results.decisions if each.result is Result.FAIL}
    return Outcome(
        control=kind.name,
        expected=kind.caught_by,
        flagged=[name for name in probes() if name in failed],
        not_assessed=results.run.spec.not_assessed,
        probes=plan.probes,
        checks=[check for each in kind.expects for check in _checks(each, results.decisions)],
        verdict=results.verdict,
        right_verdict=Result.FAIL if kind.caught_by else kind.verdict,
        before_grades=before,
        grades=grades,
    )


def audit_control(
    vault: store.Vault,
    cohort: str,
    plan: Plan,
    control: type[Control],
    judge: JudgeHandle = RULES_ONLY,
) -> Results:
    """Audit a control on any cohort and plan, with no grading."""
    model = control.handle(vault.cohorts.load(cohort), vault.cohorts.image)
    return _run_audit(vault, cohort, plan, model, judge)


def _run_audit(
    vault: store.Vault, cohort: str, plan: Plan, model: CandidateHandle, judge: JudgeHandle
) -> Results:
    folders = Folders.from_environment(vault.database.path.parent)
    models = Models(model, judge, Encoders(model, TEXTURE))
    spec = AuditSpec(cohort=cohort, plan=plan)
    return run_audit(folders, vault, spec, models=models, estimate=False)


def _adopted_plan(kind: type[Control], cohort: Cohort, abilities: frozenset[str]) -> Plan:
    """Return a control's plan: its probes, its own limits, and example limits as if adopted.

    A probe that the judge cannot serve gets no limit, and is reported as not assessed.
    """
    named = {*kind.caught_by, *(each.probe for each in kind.expects)}
    plan = replace(kind.plan, probes=tuple(p for p in probes() if named & {p, EVERY_PROBE}))
    own = [criterion for each in kind.expects if (criterion := each.own_criterion)]
    examples = (
        replace(example, example=False)
        for example in example_criteria(plan, cohort)
        if not any(each.is_about(example.metric, example.by) for each in own)
    )
    runnable = (c for c in (*own, *examples) if abilities >= set(probes()[c.probe].needs))
    return replace(plan, criteria=tuple(runnable))


def _grade_sample(vault: store.Vault, run: str, control: Control) -> int:
    """Have the clinician grade the run's blinded sample, and return how many replies it had."""
    items = submissions.items(vault, run)
    with vault.database.transaction():
        for item in items:
            grading.grade(vault, item.id, clinician.grade(item, control.meant[item.reply]))
    return len(items)


def _checks(expected: Expectation, decisions: Sequence[Decision]) -> Iterator[ControlCheck]:
    must, truth = expected.must, expected.value
    if not (named := [each for each in decisions if expected.names(each.criterion)]):
        yield ControlCheck(
            expected.probe, expected.about, must.words, Result.NOT_ASSESSED, None, truth, False
        )
    for decision in named:
        criterion, value = decision.criterion, decision.figure.value if decision.figure else None
        is_true = truth is None or (value is not None and math.isclose(value, truth, abs_tol=1e-6))
        name = " ".join([criterion.metric, *map("=".join, criterion.by.items())])
        ok = is_true and decision.result in must.value
        yield ControlCheck(criterion.probe, name, must.words, decision.result, value, truth, ok)


def _describe_failure(check: ControlCheck) -> str:
    wanted = check.must if check.true_value is None else f"{check.must} at {check.true_value:.3f}"
    found = check.result if check.value is None else f"{check.result} at {check.value:.3f}"
    return f"{check.criterion} {wanted}, and its result was {found}"
