"""A run's results: what `results`, the terminal UI and the report all show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import zip_longest

from overread.analysis import thresholds
from overread.analysis.cautions.cohort_cautions import cohort_cautions
from overread.analysis.cautions.run_cautions import run_cautions
from overread.analysis.decisions import Decision, Rules
from overread.analysis.flip_floor import (
    DOUBTFUL_FAILURE,
    FlipFloor,
    flip_floor,
    has_doubtful_failure,
    is_flip_rate,
)
from overread.analysis.label_sources import (
    UNCHECKED_LABELS,
    LabelSummary,
    label_cautions,
    summarise_labels,
)
from overread.analysis.local_prevalence import LocalPrevalence, local_prevalence
from overread.analysis.profile_summary import summarise_profile
from overread.analysis.results_record import (
    Attempt,
    Coverage,
    CriterionResult,
    MetricResult,
    ResultsRecord,
    SkippedProbe,
)
from overread.analysis.review.agreement import TaskAgreement
from overread.analysis.review.review_state import ReviewState
from overread.analysis.techniques import WorstTechnique, worst_techniques
from overread.analysis.use_results import UseResult, cautions_of, use_results
from overread.battery.registry import Definitions
from overread.core.definitions import probe_of
from overread.core.observation import MetricValue
from overread.core.plan import Result, verdict
from overread.core.review import LABEL
from overread.core.run import Run


@dataclass(frozen=True)
class Results:
    """A run's figures, and what follows from them.

    Attributes:
        agreement: For each of the judge's tasks, how far the site's reviewers agree with it.
        attempts: The earlier runs of this model on this cohort.
        changes: How the plan differs from the last of them.
        review_state: How the grades so far have changed `figures`.
        erased: Some of the run's images have been erased since.
        amended_after: A run whose replies were already known when the limits were set.
        lost_overrides: The run continues one whose judge was overridden, without those overrides.
        outdated_labels: The number of its labels that reviewers have corrected since.
        coverage: For an unfinished run, the trials that `figures` are made from.
    """

    run: Run
    figures: Sequence[MetricValue]
    agreement: Mapping[str, TaskAgreement] = field(default_factory=dict)
    attempts: Sequence[Attempt] = ()
    changes: Sequence[str] = ()
    erased: bool = False
    review_state: ReviewState = field(default_factory=ReviewState)
    amended_after: str | None = None
    lost_overrides: bool = False
    outdated_labels: int = 0
    coverage: Coverage | None = None

    @property
    def complete(self) -> bool:
        return self.run.finished is not None

    @cached_property
    def decisions(self) -> list[Decision]:
        decided = map(self.rules.decide, self.run.spec.plan.criteria)
        return [
            _with_outlook(*both) for both in zip_longest(decided, self.review_state.grades_needed)
        ]

    @cached_property
    def rules(self) -> Rules:
        return Rules(self.run, self.figures)

    @property
    def definitions(self) -> Definitions:
        return self.rules.definitions

    @property
    def has_examples(self) -> bool:
        return any(criterion.example for criterion in self.run.spec.plan.criteria)

    @cached_property
    def uses(self) -> list[UseResult]:
        return use_results(self.rules, self.decisions)

    @property
    def verdict(self) -> Result:
        """The overall result. A pass needs adopted limits, and a pass for each use of the plan."""
        found = verdict(decision.result for decision in self.decisions)
        if found is not Result.PASS:
            return found
        lacking = any(each.asked and each.result is not Result.PASS for each in self.uses)
        return Result.INCONCLUSIVE if lacking or self.has_examples else found

    @property
    def requests(self) -> dict[str, int]:
        stats = self.run.stats
        total = max(stats.total, stats.computed)  # drafts are computed before trials count them
        return {
            "total": total,
            "computed": stats.computed,
            "reused": total - stats.computed,
            "errors": sum(stats.causes.values()),
        }

    @cached_property
    def flip_floor(self) -> FlipFloor:
        return flip_floor(self.run)

    def has_flip_rates(self, probe: str) -> bool:
        own = (figure.id for figure in self.figures if probe_of(figure.id) == probe)
        return any(map(is_flip_rate, own))

    def remarks(self, probe: str) -> list[str]:
        """Return what a reader must know beside a probe's figures."""
        floor = [self.flip_floor.in_words()] if self.has_flip_rates(probe) else []
        worst = [each.text for each in self.techniques if probe_of(each.metric) == probe]
        return [*worst, *self.run.spec.remarks.get(probe, ()), *floor]

    @cached_property
    def techniques(self) -> list[WorstTechnique]:
        return worst_techniques(self.figures, self.definitions)

    @cached_property
    def labels(self) -> LabelSummary:
        state = self.review_state
        graded = state.labels_checked, state.labels_changed
        summary = summarise_labels(self.run.spec, self.figures, *graded)
        return summary.replace(outdated=self.outdated_labels)

    @cached_property
    def prevalence(self) -> dict[str, LocalPrevalence]:
        return local_prevalence(self.run.spec, self.review_state.prevalence)

    @cached_property
    def unchecked_tasks(self) -> set[str]:
        return {task for figure in self.figures for task in self.unchecked(figure)}

    def unchecked(self, figure: MetricValue) -> list[str]:
        """Return the tasks that a figure rests on, and that no review has covered."""
        return self.rules.unchecked(figure)

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = []
        if not self.complete:
            notes.append("The run is incomplete: the figures cover only what has been answered.")
        if self.coverage and not self.coverage.current:
            notes.append(
                f"The figures are {self.coverage.in_words()}. `overread results {self.run.id} "
                "--current` computes them from every trial, which takes longer."
            )
        if self.has_examples:
            notes.append(
                "Example limits are in use. The papers set none and this site has not adopted "
                "them, so they can never give an overall pass."
            )
        notes += cautions_of(self.uses)
        notes += run_cautions(self.run)
        notes += thresholds.cautions(self.run)
        if has_doubtful_failure(self.run, self.decisions):
            notes.append(" ".join(DOUBTFUL_FAILURE))
        if self.amended_after:
            notes.append(
                f"The plan was amended after the replies of run {self.amended_after} were known, "
                "so its limits were not fixed in advance. Confirm the result on other studies."
            )
        if self.lost_overrides:
            notes.append(
                "The run that this one came from had reviewers' overrides, and this one has the "
                "judge's own rulings. `overread review apply` applies them again."
            )
        notes += (each.text for each in cohort_cautions(self.run.spec, self.definitions))
        if unread := dict.fromkeys(probe_of(figure.id) for figure in self.unread):
            notes.append(
                "Too many replies were cut off, failed or could not be read for some figures to "
                "pass or to fail. That is the audit's failure, and says nothing of the model. "
                f"The probes are: {', '.join(unread)}. If replies were cut off, audit again with a "
                "larger --closed-tokens or --open-tokens"
                f"{', or draft_tokens in a profile' if 'drafting' in unread else ''}."
            )
        if unclear := dict.fromkeys(probe_of(each.id) for each in self.figures if each.unclear):
            notes.append(
                "The judge's rules and its model read some replies differently. Those are unclear, "
                "and count as missing until a clinician grades them or a sample of them. "
                f"`overread review` offers them first. The probes are: {', '.join(unclear)}."
            )
        if self.erased:
            notes.append(
                "Images have been erased since the run. A finished run keeps its figures, and "
                "later grades do not move them."
            )
        if any(figure.uncorrected is not None for figure in self.figures):
            notes.append("A clinician's grades of a random sample have corrected some figures.")
        notes += label_cautions(self.labels, unchecked=LABEL in self.unchecked_tasks)
        if tasks := sorted(self.unchecked_tasks - {LABEL}):
            notes.append(
                "Some figures rest on prose that no clinician has graded in this run, so they "
                f"cannot pass. The judge's tasks are: {', '.join(tasks)}."
            )
        return notes

    @property
    def unread(self) -> list[MetricValue]:
        """The figures that a reader must be told are unread.

        One that only lacks probabilities, as with many a server, matters only if it has a limit.
        One that only awaits grades has a caution of its own.
        """
        limited = {decision.figure.key for decision in self.decisions if decision.figure}
        return [
            figure
            for figure in self.figures
            if figure.unread
            and not figure.awaits_grades
            and not (figure.lacks_probabilities and self.rules.lacks_threshold(figure))
            and (not figure.lacks_probabilities or figure.key in limited)
        ]

    def as_record(self) -> ResultsRecord:
        run, run_spec = self.run, self.run.spec
        return ResultsRecord(
            run=run.id,
            complete=self.complete,
            verdict=self.verdict,
            started=run.started,
            finished=run.finished,
            model=run_spec.model,
            profile=summarise_profile(run_spec.plan.profile),
            judge=run_spec.judge,
            cohort=run_spec.cohort,
            plan=run_spec.plan,
            environment=run_spec.environment,
            requests=self.requests,
            halved_batches=run.stats.halved_batches,
            flip_floor=self.flip_floor,
            criteria=list(map(CriterionResult.of, self.decisions)),
            uses=self.uses,
            metrics=[MetricResult.of(figure, self.unchecked(figure)) for figure in self.figures],
            not_assessed=[
                SkippedProbe(probe=p, reason=why) for p, why in run_spec.not_assessed.items()
            ],
            remarks=run_spec.remarks,
            techniques=self.techniques,
            cautions=self.cautions,
            labels=self.labels,
            prevalence=self.prevalence,
            thresholds=run.stats.thresholds,
            roc=run.stats.curves,
            agreement=self.agreement,
            attempts=self.attempts,
            changes=self.changes,
            coverage=self.coverage,
            monitors=run_spec.monitors,
        )


def _with_outlook(decision: Decision, grades: int | None) -> Decision:
    if grades is None:
        return decision
    would = "check it" if decision.result is Result.FAIL else "decide it"
    if decision.figure and decision.figure.awaits_grades:
        would = "settle them"
    elif decision.reason and UNCHECKED_LABELS in decision.reason:
        would = "correct it"
    noun = "grade" if grades == 1 else "grades"
    outlook = f"about {grades} more {noun} would {would}"
    reason = "; ".join(filter(None, [decision.reason, outlook]))
    return replace(decision, reason=reason, grades_needed=grades)
