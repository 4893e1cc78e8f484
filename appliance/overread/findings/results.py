"""A run's results: what `results`, the terminal UI and the report all show."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from overread.battery.catalogue import metrics
from overread.core.gaps import SMALLEST_GROUP
from overread.core.observation import Figure
from overread.core.plan import Criterion, Result, verdict
from overread.core.run import Run
from overread.core.stats import by_count_alone
from overread.findings.agreement import agreement_of
from overread.findings.attempts import amendments, earlier_attempts
from overread.findings.cohort_cautions import cohort_cautions
from overread.findings.figures import figures_of_run
from overread.findings.run_cautions import run_cautions
from overread.vault.store import Vault

MOST_MISSING = 0.05
"""For a pass, the largest share of a figure's cases that may lack a value or a checked reading."""


@dataclass(frozen=True, slots=True)
class Decision:
    criterion: Criterion
    figure: Figure | None
    result: Result
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Attempt:
    """An earlier run. `changes` are from the attempt before it, for the reason in `amendment`."""

    run: str
    started: str
    complete: bool
    verdict: Result
    changes: Sequence[str]
    amendment: str


@dataclass(frozen=True)
class Results:
    """A run's figures, and what follows from them.

    Attributes:
        agreement: For each of the judge's tasks, how far the site's reviewers agree with it.
        attempts: The earlier runs of this model on this cohort.
        changes: How the plan differs from the last of them.
        erased: Some of the run's images have been erased since.
    """

    run: Run
    figures: Sequence[Figure]
    agreement: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    attempts: Sequence[Attempt] = ()
    changes: Sequence[str] = ()
    erased: bool = False

    @property
    def complete(self) -> bool:
        return self.run.finished is not None

    @cached_property
    def decisions(self) -> list[Decision]:
        return [self._decide(criterion) for criterion in self.run.terms.plan.criteria]

    @property
    def has_examples(self) -> bool:
        return any(criterion.example for criterion in self.run.terms.plan.criteria)

    @property
    def verdict(self) -> Result:
        """Limits that no site has adopted never give a pass."""
        found = verdict(decision.result for decision in self.decisions)
        return Result.INCONCLUSIVE if found is Result.PASS and self.has_examples else found

    @property
    def requests(self) -> dict[str, int]:
        tally = self.run.tally
        return {
            "total": tally.total,
            "computed": tally.computed,
            "reused": tally.total - tally.computed,
            "errors": sum(tally.causes.values()),
        }

    def unchecked(self, figure: Figure) -> list[str]:
        """The judge's tasks that a figure rests on, and that no review here has found sound."""
        if metrics()[figure.id].by_rule:
            return []
        return [task for task in figure.judged if not self.agreement.get(task, {}).get("checked")]

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        notes = []
        if not self.complete:
            notes.append("The run is incomplete: the figures cover only what has been answered.")
        if self.has_examples:
            notes.append(
                "Example limits are in use. The papers set none and this site has not adopted "
                "them, so they can never give an overall pass."
            )
        notes += run_cautions(self.run)
        notes += cohort_cautions(self.run.terms)
        notes += [f"{why[0].upper()}{why[1:]}." for why in self._undermined.values()]
        if self.erased:
            notes.append("Images have been erased since the run. A finished run keeps its figures.")
        if tasks := sorted({task for figure in self.figures for task in self.unchecked(figure)}):
            notes.append(
                "Some figures rest on a judge that no review at this site has found sound for: "
                f"{', '.join(tasks)}."
            )
        return notes

    def as_json(self) -> dict[str, Any]:
        terms = self.run.terms
        return {
            "run": self.run.id,
            "complete": self.complete,
            "verdict": self.verdict,
            "started": self.run.started,
            "finished": self.run.finished,
            "model": terms.model,
            "judge": terms.judge,
            "cohort": terms.cohort,
            "plan": asdict(terms.plan),
            "environment": terms.environment,
            "requests": self.requests,
            "criteria": [
                {
                    **{k: v for k, v in asdict(decision.criterion).items() if v is not None},
                    "result": decision.result,
                    "reason": decision.reason,
                }
                for decision in self.decisions
            ],
            "metrics": [{**asdict(f), "unchecked": self.unchecked(f)} for f in self.figures],
            "not_assessed": [{"probe": p, "reason": why} for p, why in terms.not_assessed.items()],
            "remarks": terms.remarks,
            "cautions": self.cautions,
            "agreement": self.agreement,
            "attempts": list(map(asdict, self.attempts)),
            "changes": self.changes,
        }

    @cached_property
    def _undermined(self) -> dict[str, str]:
        """The probes with a figure under its floor, and what that means."""
        return {
            figure.id.partition(".")[0]: floor[1]
            for figure in self.figures
            if (floor := metrics()[figure.id].floor) and figure.value is not None
            if figure.value < floor[0] and not figure.by
        }

    def _decide(self, criterion: Criterion) -> Decision:
        if (figure := self._named(criterion)) is None:
            why = self.run.terms.not_assessed.get(criterion.probe, "the run has no such figure")
            return Decision(criterion, None, Result.NOT_ASSESSED, why)
        result = criterion.decide(figure.low, figure.high)
        if figure.value is not None and figure.patients < SMALLEST_GROUP:
            # A bootstrap of so few patients is too narrow to decide on.
            wary = by_count_alone(figure.value, figure.patients, metrics()[figure.id].unit)
            if result not in (criterion.decide(*wary), Result.INCONCLUSIVE):
                return Decision(criterion, figure, Result.INCONCLUSIVE, "too few patients")
        doubt = {Result.PASS: self.bars_a_pass, Result.FAIL: self._bars_a_fail}.get(result)
        if why_not := doubt and doubt(figure):
            return Decision(criterion, figure, Result.INCONCLUSIVE, why_not)
        return Decision(criterion, figure, result)

    def _named(self, criterion: Criterion) -> Figure | None:
        named = [figure for figure in self.figures if criterion.is_about(figure.id, figure.by)]
        return max(named, key=lambda figure: figure.by == criterion.by, default=None)

    def bars_a_pass(self, figure: Figure) -> str | None:
        """Why a figure cannot support a pass, however good it is."""
        allowed = MOST_MISSING * (figure.n + figure.missing)
        if not self.complete:
            return "the run is incomplete"
        if self.run.terms.model.get("parity", {}).get("result", "pass") != "pass":
            return "the model's parity with its source is pending"
        if figure.missing > allowed:
            return f"over {MOST_MISSING:.0%} of its cases have no value"
        if figure.missing + sum(figure.judged[task] for task in self.unchecked(figure)) > allowed:
            return "the judge has not been checked at this site"
        return self._undermined.get(figure.id.partition(".")[0])

    def _bars_a_fail(self, figure: Figure) -> str | None:
        if not (needed := metrics()[figure.id].fails_only_with):
            return None
        name, chance = needed
        witness = self._named(Criterion(name))
        if witness is None or witness.low is None:
            return f"this alone fails no model, and the run has no {name}"
        return f"{name} is above chance, so it does use the image" if witness.low > chance else None


def results_of(vault: Vault, run: Run) -> Results:
    """A finished run's stored figures, or an unfinished one's figures so far."""
    attempts: list[Attempt] = []
    plan = None
    for other in earlier_attempts(run, vault.runs.all()):
        now = other.terms.plan
        outcome = Results(other, other.figures or (), agreement_of(vault, other)).verdict
        changes = amendments(plan or now, now)
        attempts.append(
            Attempt(other.id, other.started, bool(other.finished), outcome, changes, now.amendment)
        )
        plan = now
    figures = figures_of_run(vault, run) if run.figures is None else run.figures
    changes = amendments(plan or run.terms.plan, run.terms.plan)
    erased = vault.erasures.time_of(run.id) is not None
    return Results(run, figures, agreement_of(vault, run), attempts, changes, erased)
