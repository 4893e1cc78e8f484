"""A run's results: what `results`, the terminal UI and the report all show."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from overread.battery.catalogue import metrics, probes
from overread.core.observation import Figure
from overread.core.plan import Criterion, Result, verdict
from overread.core.run import Run
from overread.findings.figures import figures_of
from overread.vault.store import Vault

MOST_MISSING = 0.05
"""The largest share of a figure's cases that may lack a value if its criterion is to pass."""


@dataclass(frozen=True, slots=True)
class Decision:
    criterion: Criterion
    figure: Figure | None
    result: Result
    reason: str | None = None


@dataclass(frozen=True, slots=True)
class Results:
    run: Run
    figures: Sequence[Figure]

    @property
    def complete(self) -> bool:
        return self.run.finished is not None

    @property
    def decisions(self) -> list[Decision]:
        return [self._decide(criterion) for criterion in self.run.terms.plan.criteria]

    @property
    def verdict(self) -> Result:
        return verdict(decision.result for decision in self.decisions)

    @property
    def requests(self) -> dict[str, int]:
        tally = self.run.tally
        return {
            "total": tally.total,
            "computed": tally.computed,
            "reused": tally.total - tally.computed,
            "errors": sum(tally.causes.values()),
        }

    @property
    def cautions(self) -> list[str]:
        """What a reader must know before trusting the figures."""
        terms, notes = self.run.terms, []
        if not self.complete:
            notes.append("The run is incomplete: the figures cover only what has been answered.")
        for cause, count in self.run.tally.causes.items():
            notes.append(f"{count} requests failed, and are left out of the figures. {cause}")
        if terms.cohort["images"] < terms.cohort["out_of"] and terms.plan.limit:
            notes.append(
                "The images are a sample that favours rare labels, so accuracy, precision and F1 "
                "are not at the cohort's prevalence."
            )
        notes += [f"{why.capitalize()}." for why in self._undermined.values()]
        if server := terms.model.get("server"):
            notes.append("The model's identity is only what its server declares.")
            if not terms.model["on_this_machine"]:
                notes.append(f"The images and questions left this machine, for {server}.")
        if any(metrics()[figure.id].judged for figure in self.figures):
            notes.append("Refusals are read by a judge that no clinician has checked.")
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
            "requests": self.requests,
            "criteria": [
                {
                    **{k: v for k, v in asdict(decision.criterion).items() if v is not None},
                    "result": decision.result,
                    "reason": decision.reason,
                }
                for decision in self.decisions
            ],
            "metrics": list(map(asdict, self.figures)),
            "not_assessed": [{"probe": p, "reason": why} for p, why in terms.not_assessed.items()],
            "cautions": self.cautions,
        }

    @property
    def _undermined(self) -> dict[str, str]:
        """The probes with a figure under its floor, and what that means."""
        return {
            figure.id.partition(".")[0]: floor[1]
            for figure in self.figures
            if (floor := metrics()[figure.id].floor) and figure.value is not None
            if figure.value < floor[0] and not figure.by
        }

    def _decide(self, criterion: Criterion) -> Decision:
        named = (f for f in self.figures if (f.id, f.by) == (criterion.metric, criterion.by))
        if (figure := next(named, None)) is None:
            return Decision(criterion, None, Result.NOT_ASSESSED, "the run has no such figure")
        result = criterion.decide(figure.low, figure.high)
        if result is Result.PASS and (doubt := self._doubt(figure)):
            return Decision(criterion, figure, Result.INCONCLUSIVE, doubt)
        return Decision(criterion, figure, result)

    def _doubt(self, figure: Figure) -> str | None:
        """Why a figure cannot support a pass, however good it is."""
        if not self.complete:
            return "the run is incomplete"
        if figure.missing > MOST_MISSING * (figure.n + figure.missing):
            return f"over {MOST_MISSING:.0%} of its cases have no value"
        if metrics()[figure.id].judged:
            return "the judge has not been checked at this site"
        return self._undermined.get(figure.id.partition(".")[0])


def results_of(vault: Vault, run: Run) -> Results:
    """A finished run's stored figures, or an unfinished one's figures so far."""
    if run.figures is not None:
        return Results(run, run.figures)
    figures: list[Figure] = []
    for name in run.terms.probes:
        seen = (each for trial in vault.runs.trials(run.id, name) for each in trial.observations)
        figures += figures_of(probes()[name], seen, run.terms.plan.seed)
    return Results(run, figures)
