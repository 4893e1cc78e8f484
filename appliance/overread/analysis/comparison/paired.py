"""Two runs on one cohort, case by case. The first is the reference; the second is under test."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Literal

from overread.analysis.comparison.cautions import unlike_runs
from overread.analysis.comparison.changes import ChangedCase, Readings, changes
from overread.analysis.comparison.compared_run import ComparedRun, shared_names
from overread.analysis.comparison.differences import Arm, PairedSlice, differences_of, paired_slices
from overread.analysis.comparison.drafts import (
    DRAFTING,
    DraftPair,
    paired_drafts,
)
from overread.analysis.comparison.imputations import adjustment_of, with_imputations
from overread.analysis.comparison.noninferiority import (
    Margin,
    MarginCheck,
    checks,
    deciding_findings,
    margin_for,
)
from overread.analysis.comparison.regressions import Search, candidates_in, search
from overread.analysis.overview.words import first_few
from overread.analysis.profile_summary import summarise_profile
from overread.analysis.results import Results
from overread.battery.probe import Probe
from overread.battery.registry import definitions_of, metrics, probes
from overread.core.definitions import probe_of
from overread.core.difference import Difference
from overread.core.errors import OverreadError, join_names
from overread.core.model_info import precision_of
from overread.core.plan import Result, verdict
from overread.core.run import Run
from overread.stats.resampling import ONE_ERROR

_SIGNIFICANT = 0.05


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
    regressions: Search = field(default_factory=Search)

    @property
    def result(self) -> Result:
        """Whether the second run is non-inferior to the first."""
        return verdict(check.result for check in self.checks)

    @property
    def callouts(self) -> list[str]:
        """Warnings that the non-inferiority result alone would hide."""
        return [*self._probes_own_warnings(), *self._worse_elsewhere(), *self._changed_drafts()]

    def as_json(self) -> dict[str, Any]:
        decided = {(check.difference.id, *check.difference.by.items()) for check in self.checks}
        return {
            "first": about_run(self.first),
            "second": about_run(self.second),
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

    def _beyond_chance(self, way: Literal["worse", "better"]) -> Iterator[Difference]:
        """Yield the regressions that the search showed, or any figure that could be a gain.

        A gain goes by its p-value, or by its interval alone where grades have left no p-value.
        """
        if way == "worse":
            yield from (each.difference for each in self.regressions.shown)
            return
        for each in self.differences:
            if each.p_adjusted is None:
                if any(adjustment_of(each.id, each.by, r) for r in (self.first, self.second)):
                    yield each
            elif each.p_adjusted < _SIGNIFICANT:
                yield each

    def _clearly(self, way: Literal["worse", "better"]) -> Iterator[Difference]:
        """Yield the figures that changed that way by more than the margin, and beyond chance."""
        for each in self._beyond_chance(way):
            metric = metrics()[each.id]
            slack = (self.margin.value if self.margin else 0) * ONE_ERROR.get(metric.unit, 1)
            if metric.better and each.low is not None and each.high is not None:
                falls = (metric.better == "higher") == (way == "worse")
                if (-each.high if falls else each.low) > slack:
                    yield each

    def _changed_drafts(self) -> Iterator[str]:
        """Name the measures in which the drafts are worse, and then those in which they are better.

        A drafter that always writes a normal report invents nothing, so one that reads the images
        is worse than it in some measure, though not on the whole.
        """
        order = list(metrics())
        worse = [each for each in self._clearly("worse") if probe_of(each.id) == DRAFTING]
        worse.sort(key=lambda each: order.index(each.id))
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


def compare(reference: ComparedRun, tested: ComparedRun, margin: float | None = None) -> Comparison:
    """Compare two runs over the cases that both have. `margin` takes the place of the plan's."""
    before, after = reference.results, tested.results
    first, second = runs = before.run, after.run
    chosen = margin_for(first, second, margin, (reference.first_attempt, tested.first_attempt))
    cohorts = reference.cohort, tested.cohort
    names = [shared_names(cohort) for cohort in cohorts]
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
    every_slice: list[PairedSlice] = []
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
        slices = list(paired_slices(probe, ours, theirs, wanted))
        differences += [with_imputations(d, before, after) for d in differences_of(slices, seed)]
        every_slice += slices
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
        [*unlike_runs(reference, tested, len(cases)), *_dropped(first, second)],
        drafts,
        dict(Counter(pair.change for pair in drafts)),
        search(list(candidates_in(every_slice, tested.cohort)), before, after),
    )


def _named(differences: Sequence[Difference]) -> str:
    """Name the first few measures. One that changed only in some slice is said to have."""
    pooled = {each.id for each in differences if not each.by}
    labels = [
        metrics()[name].label.lower() + ("" if name in pooled else " for a finding or group")
        for name in sorted(dict.fromkeys(e.id for e in differences), key=lambda n: n not in pooled)
    ]
    return first_few(labels)


def about_run(results: Results) -> dict[str, Any]:
    model, profile = results.run.spec.model, summarise_profile(results.run.spec.plan.profile)
    return {
        "run": results.run.id,
        "model": {"name": model.name, "runtime": model.runtime, "precision": precision_of(model)},
        "profile": profile and profile.as_json(),
        "complete": results.complete,
        "verdict": results.verdict,
        "flip_floor": results.flip_floor.as_json(),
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


def _dropped(first: Run, second: Run) -> Iterator[str]:
    if dropped := set(deciding_findings(first)) - set(deciding_findings(second)):
        yield f"Some findings of {first.id} do not decide the result: {join_names(dropped)}."
