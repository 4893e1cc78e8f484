"""Two runs on one cohort, case by case. The first is the reference; the second is under test."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from overread.analysis.comparison.changes import ChangedCase, Readings, changes
from overread.analysis.comparison.differences import Arm, differences_of
from overread.analysis.comparison.drafts import (
    DRAFTING,
    DraftPair,
    paired_drafts,
    weighed_differently,
)
from overread.analysis.comparison.imputations import adjustment_of, with_imputations
from overread.analysis.comparison.inputs import unlike_inputs
from overread.analysis.comparison.noninferiority import (
    Margin,
    MarginCheck,
    checks,
    deciding_findings,
    margin_for,
    overall,
)
from overread.analysis.label_sources import CORRECTED_LABELS
from overread.analysis.profile_summary import summarise_profile
from overread.analysis.results import Results
from overread.battery.probe import Probe
from overread.battery.registry import definitions_of, metrics, probes
from overread.core.cohort import Cohort
from overread.core.definitions import probe_of
from overread.core.difference import Difference
from overread.core.errors import OverreadError, join_names
from overread.core.model_info import precision_of
from overread.core.observation import Observation
from overread.core.plan import Result
from overread.core.review import LABEL
from overread.core.run import METHOD, Run
from overread.stats.resampling import ONE_ERROR

_SIGNIFICANT = 0.05
_MOST_NAMED = 3


@dataclass(frozen=True, slots=True)
class Comparison:
    """The comparison of two runs.

    `cases` and `drafts` are None for a user who may not see them. `draft_changes` counts the pairs
    of drafts by their `change`.
    """

    first: Results
    second: Results
    images: int
    patients: int
    differences: Sequence[Difference]
    margin: Margin | None
    checks: Sequence[MarginCheck]
    readings: Readings | None
    cases: Sequence[ChangedCase] | None
    not_compared: Mapping[str, str]
    warnings: Sequence[str]
    drafts: Sequence[DraftPair] | None = ()
    draft_changes: Mapping[str, int] = field(default_factory=dict)

    @property
    def result(self) -> Result:
        """Whether the second run is non-inferior to the first."""
        return overall(self.checks)

    @property
    def callouts(self) -> list[str]:
        """Warnings that the non-inferiority result alone would hide."""
        return [*self._probes_own_warnings(), *self._worse_elsewhere(), *self._changed_drafts()]

    def as_json(self) -> dict[str, Any]:
        decided = {(check.difference.id, *check.difference.by.items()) for check in self.checks}
        return {
            "first": _about(self.first),
            "second": _about(self.second),
            "cohort": {
                "name": self.second.run.spec.cohort.name,
                "images": self.images,
                "patients": self.patients,
            },
            "non_inferiority": {
                "result": self.result,
                "margin": self.margin and self.margin.value,
                "prespecified": bool(self.margin and self.margin.prespecified),
                "criteria": [
                    {"metric": d.id, "by": d.by, "result": result, "reason": reason}
                    for d, result, reason in self.checks
                ],
            },
            "differences": [
                {**asdict(each), "decides": (each.id, *each.by.items()) in decided}
                for each in self.differences
            ],
            "readings": self.readings and asdict(self.readings),
            "changed_cases": None if self.cases is None else list(map(asdict, self.cases)),
            "drafts": None if self.drafts is None else list(map(asdict, self.drafts)),
            "draft_changes": dict(self.draft_changes),
            "callouts": self.callouts,
            "not_compared": [{"probe": p, "reason": why} for p, why in self.not_compared.items()],
            "warnings": list(self.warnings),
        }

    def _probes_own_warnings(self) -> Iterator[str]:
        pooled = {each.id: each for each in self.differences if not each.by}
        for probe in probes().values():
            yield from probe.comparison_warnings(self.second.run.id, pooled)

    def _is_beyond_chance(self, difference: Difference) -> bool:
        """Go by the p-value, or by the interval alone where grades have left no p-value."""
        if difference.p_adjusted is not None:
            return difference.p_adjusted < _SIGNIFICANT
        return any(adjustment_of(difference, results) for results in (self.first, self.second))

    def _clearly(self, way: Literal["worse", "better"]) -> Iterator[Difference]:
        """Yield the figures that changed that way by more than the margin, and beyond chance."""
        for each in self.differences:
            metric = metrics()[each.id]
            slack = (self.margin.value if self.margin else 0) * ONE_ERROR.get(metric.unit, 1)
            if metric.better and each.low is not None and each.high is not None:
                falls = (metric.better == "higher") == (way == "worse")
                if (-each.high if falls else each.low) > slack and self._is_beyond_chance(each):
                    yield each

    def _changed_drafts(self) -> Iterator[str]:
        """Name the measures in which the drafts are worse, and then those in which they are better.

        A drafter that always writes a normal report invents nothing, so one that reads the images
        is worse than it in some measure, though not on the whole.
        """
        worse = [each for each in self._clearly("worse") if probe_of(each.id) == DRAFTING]
        better = [e for e in self._clearly("better") if probe_of(e.id) == DRAFTING and not e.by]
        if worse:
            gains = f"better in: {_named(better)}; but " if better else ""
            yield (
                f"The drafts of run {self.second.run.id} are clearly {gains}worse in: "
                f"{_named(worse)}. Weigh that beside the result."
            )

    def _worse_elsewhere(self) -> Iterator[str]:
        """Name the other probes that are clearly worse."""
        covered = {DRAFTING, *(probe_of(check.difference.id) for check in self.checks)}
        named = (probe_of(each.id) for each in self._clearly("worse"))
        worse = {probes()[probe].title: None for probe in named if probe not in covered}
        if worse:
            yield (
                f"Run {self.second.run.id} is clearly worse in: {', '.join(worse)}. "
                "Non-inferiority does not cover that."
            )


@dataclass(frozen=True, slots=True)
class ComparedRun:
    """One side of a comparison.

    Attributes:
        cohort: The run's own cases.
        first_attempt: The run whose plan was fixed before this model's answers were known.
        observations: Returns a probe's observations, with each graded reply read as its grade says,
            or None if the grades can no longer be matched to the cases.
    """

    results: Results
    cohort: Cohort
    first_attempt: Run
    observations: Callable[[str], Sequence[Observation] | None]


def compare(reference: ComparedRun, tested: ComparedRun, margin: float | None = None) -> Comparison:
    """Compare two runs over the cases that both have. `margin` takes the place of the plan's."""
    before, after = reference.results, tested.results
    first, second = runs = before.run, after.run
    chosen = margin_for(first, second, margin, (reference.first_attempt, tested.first_attempt))
    cohorts = reference.cohort, tested.cohort
    names = [_names(cohort) for cohort in cohorts]
    shared = set(names[0].values()) & set(names[1].values())
    cases = [case for case in cohorts[1].cases if case.image in shared]
    if not cases:
        raise OverreadError(
            f"Runs {first.id} and {second.id} have no image in common, or have had them erased.",
            remedy="Audit both models on one cohort, with the same [select], --limit and seed.",
        )
    seed, differences = second.spec.plan.seed, []
    not_compared: dict[str, str] = {}
    readings: Readings | None = None
    changed: list[ChangedCase] = []
    drafts: list[DraftPair] = []
    for name in definitions_of(*runs).probes:
        if lacking := [run.id for run in runs if name not in run.spec.probes]:
            if len(lacking) == 1:
                not_compared[name] = f"not in run {lacking[0]}"
            continue
        if (probe := probes().get(name)) is None:
            not_compared[name] = "this version no longer has that probe"
            continue
        was, now = reference.observations(name), tested.observations(name)
        if was is None or now is None:
            lost = first if was is None else second
            not_compared[name] = (
                f"the grades of run {lost.id} can no longer be matched to its cases, since an "
                "erasure or an upgrade"
            )
            continue
        ours, theirs = Arm(probe, was, names[0]), Arm(probe, now, names[1])
        if why := _incomparable(probe, ours, theirs):
            not_compared[name] = why
            continue
        known = {(figure.id, *figure.by.items()) for figure in before.figures}
        wanted = [
            (figure.id, figure.by)
            for figure in after.figures
            if figure.id in probe.metric_ids() and (figure.id, *figure.by.items()) in known
        ]
        found = differences_of(probe, ours, theirs, wanted, seed)
        differences += [with_imputations(each, before, after) for each in found]
        if name == DRAFTING:
            drafts = paired_drafts(ours, theirs)
        if probe.plain_answers and readings is None:
            readings, changed = changes(name, probe.plain_answers, ours, theirs, seed)
            is_misread = _has_misread(before, name) or _has_misread(after, name)
            readings = replace(readings, has_misread=is_misread)
    if not differences:
        why = "; ".join(f"{name} ({why})" for name, why in not_compared.items())
        raise OverreadError(
            f"Runs {first.id} and {second.id} have no figure that can be compared: {why}.",
            remedy="Audit both models with the same plan, on the same labels.",
        )
    return Comparison(
        before,
        after,
        len(cases),
        len({case.patient for case in cases}),
        differences,
        chosen,
        checks(before, after, differences, chosen) if chosen else [],
        readings,
        changed,
        not_compared,
        [
            *unlike_inputs(runs, cohorts),
            *_warnings(before, after, len(cases)),
            *_relabelled(*cohorts),
        ],
        drafts,
        dict(Counter(pair.change for pair in drafts)),
    )


def _named(differences: Sequence[Difference]) -> str:
    """Name the first few measures. One that changed only in some slice is said to have."""
    pooled = {each.id for each in differences if not each.by}
    labels = [
        metrics()[name].label.lower() + ("" if name in pooled else " for a finding or group")
        for name in sorted(dict.fromkeys(e.id for e in differences), key=lambda n: n not in pooled)
    ]
    more = f" and {len(labels) - _MOST_NAMED} more" if len(labels) > _MOST_NAMED else ""
    return ", ".join(labels[:_MOST_NAMED]) + more


def _about(results: Results) -> object:
    model, profile = results.run.spec.model, summarise_profile(results.run.spec.plan.profile)
    return {
        "run": results.run.id,
        "model": {"name": model.name, "runtime": model.runtime, "precision": precision_of(model)},
        "profile": profile and profile.as_json(),
        "complete": results.complete,
        "verdict": results.verdict,
        "flip_floor": results.flip_floor.as_json(),
    }


def _names(cohort: Cohort) -> dict[str, Hashable]:
    """Return a key for each case and item that is the same in both runs.

    An id changes with a case's groups or a question's wording, but these keys only with a label.
    """
    return {
        **{case.id: case.image for case in cohort.cases},
        **{i.id: (i.image, i.finding or i.question, i.texts, i.gold) for i in cohort.items},
    }


def _has_misread(results: Results, probe: str) -> bool:
    """Say whether grades show that some of a probe's ungraded replies were misread too."""
    adjustments = results.review_state.adjustments
    own = (figure for figure in results.figures if probe_of(figure.id) == probe)
    return any(adjustments[figure.key].shift for figure in own if figure.key in adjustments)


def _incomparable(probe: Probe, first: Arm, second: Arm) -> str | None:
    if why := probe.incomparable(first.units, second.units):
        return why
    return "no case in both runs" if first.units.isdisjoint(second.units) else None


def _warnings(first: Results, second: Results, shared: int) -> Iterator[str]:
    ours, theirs = first.run.spec, second.run.spec
    for results in (first, second):
        run, images = results.run, results.run.spec.cohort.images
        if not results.complete:
            yield f"Run {run.id} is incomplete: only what both runs have answered is compared."
        if run.spec.method < METHOD:
            yield (
                f"Run {run.id} read its replies by a method that has since been corrected. Score "
                f"it again with `overread audit --rescore {run.id}`."
            )
        if results.amended_after:
            yield f"The plan of run {run.id} was amended after its model's replies were known."
        if results.labels.outdated:
            yield f"Run {run.id} uses labels that a reviewer has corrected since."
        if shared < images:
            yield f"Run {run.id} has {images} images. Only the {shared} in both are compared."
    if first.labels.reviewer or second.labels.reviewer:
        yield " ".join(CORRECTED_LABELS)
    if ours.judge.identity != theirs.judge.identity:
        yield "The runs had different judges, so a judged figure may differ for that reason alone."
    if weighed_differently(first.run, second.run):
        yield "The runs gave errors in drafts different weights, which can move figures by itself."
    if changed := [n for n, v in ours.probes.items() if theirs.probes.get(n, v) != v]:
        yield f"These probes' prompts or readings changed between the runs: {join_names(changed)}."
    if dropped := set(deciding_findings(first.run)) - set(deciding_findings(second.run)):
        yield f"Some findings of {first.run.id} do not decide the result: {join_names(dropped)}."
    settings = ("seed", "closed_tokens", "open_tokens", "prevalence", "scope", "out_of_scope")
    if unlike := [
        name for name in settings if getattr(ours.plan, name) != getattr(theirs.plan, name)
    ]:
        yield f"The plans differ in {join_names(unlike)}, which can move figures by itself."
    figures = [
        (results, figure)
        for results in (first, second)
        for figure in results.figures
        if all(probe_of(figure.id) in run_spec.probes for run_spec in (ours, theirs))
    ]
    unchecked = {task for results, figure in figures for task in results.unchecked(figure)}
    if LABEL in unchecked:
        yield (
            "Some figures rest on labels that a machine read from reports, and decide nothing "
            "until a clinician has graded each run's sample of them."
        )
    if tasks := unchecked - {LABEL}:
        yield f"Some figures rest on prose that no clinician has graded, for: {join_names(tasks)}."


def _relabelled(first: Cohort, second: Cohort) -> Iterator[str]:
    was = {(item.image, item.finding or item.question, item.texts): item for item in first.items}
    both = [
        (was[key], item)
        for item in second.items
        if (key := (item.image, item.finding or item.question, item.texts)) in was
    ]
    if any(old.gold != new.gold for old, new in both):
        yield (
            "Some labels changed between the runs, and those questions are left out. Relabelling "
            "only what one model got wrong biases a comparison."
        )
    if any((old.question, old.paraphrases) != (new.question, new.paraphrases) for old, new in both):
        yield "The questions were worded differently in the two runs."
