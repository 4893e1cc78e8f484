"""A run's figures as corrected by its review so far."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from overread.analysis.decisions import Rules
from overread.analysis.review.correction import ProbeCorrection
from overread.analysis.review.grade_forecast import grades_needed, strata_behind
from overread.analysis.review.imputed_figures import Adjustment
from overread.analysis.review.replay import Replay
from overread.analysis.review.strata import Strata
from overread.core.definitions import probe_of
from overread.core.enrichment import Prevalence
from overread.core.hashing import digest
from overread.core.observation import MetricValue
from overread.core.review import GOLD_OF, LABEL
from overread.core.run import Run


@dataclass(frozen=True, slots=True)
class ReviewState:
    """What the grades so far do to a run.

    Attributes:
        basis: A hash of the run's own samples and grades.
        figures: For each probe that has a graded reply, all its figures.
        adjustments: The adjustment of each figure that has imputed replies, by the figure's key.
        grades_needed: The further grades that each of the plan's criteria needs, in order.
        unreviewed: For each task, the strata that the verdict needs and that lack grades.
        labels_checked: The machine-read labels whose report has a grade.
        labels_changed: Those of them that the grade does not bear out.
        prevalence: What the grades make of each prevalence that was read from reports.
    """

    basis: str = ""
    figures: Mapping[str, Sequence[MetricValue]] = field(default_factory=dict)
    adjustments: Mapping[str, Adjustment] = field(default_factory=dict)
    grades_needed: Sequence[int | None] = ()
    unreviewed: Mapping[str, int] = field(default_factory=dict)
    labels_checked: int = 0
    labels_changed: int = 0
    prevalence: Mapping[str, Prevalence | None] = field(default_factory=dict)

    def over(self, run: Run) -> Sequence[MetricValue]:
        """Return a finished run's figures, with the corrected in place of those that it stored."""
        if not self.figures:
            return run.figures or ()
        stored = _by_probe(run.figures or ())
        return [f for name in run.spec.probes for f in self.figures.get(name, stored[name])]


def basis_of(strata: Strata) -> str:
    samples = [(each.id, each.units.drawn, each.units.grades) for each in strata.all]
    others = [each for each in (strata.frames, strata.weights) if each]
    return digest([samples, *others] if others else samples)


def apply_grades(run: Run, strata: Strata, replay_of: Callable[[str], Replay]) -> ReviewState:
    """Correct a finished run's figures by its grades. `replay_of` is given a probe's id."""
    basis = basis_of(strata)
    if not (strata.all or run.spec.cohort.machine_read or strata.weights):
        return ReviewState(basis)
    figures: dict[str, list[MetricValue]] = defaultdict(list)
    adjustments, prevalence = {}, dict[str, Prevalence | None]()
    graded = {each.probe for each in strata.all if each.units.grades or each.units.wider}
    if changed := graded.union(run.spec.probes if strata.weights else ()):
        stored = _by_probe(run.figures or ())
        for probe in changed:
            correction = ProbeCorrection(replay_of(probe), strata)
            prevalence |= correction.prevalence
            for figure, adjustment in correction.figures(stored[probe]):
                figures[probe].append(figure if probe in graded else _as_ungraded(figure))
                if adjustment:
                    adjustments[figure.key] = adjustment
    if run.spec.cohort.machine_read:
        before = Rules(run, ())
        for probe, first in _by_probe(run.figures or ()).items():
            part = replace(strata, all=[each for each in strata.all if each.probe == probe])
            now, known = figures.get(probe, first), {each.key: each for each in first}
            marked = [_with_labels_checked(before, part, f, known.get(f.key)) for f in now]
            if marked != now:
                figures[probe] = marked
    found = ReviewState(basis, figures, adjustments, prevalence=prevalence)

    rules, criteria = Rules(run, found.over(run)), run.spec.plan.criteria
    spreads = {key: each.spread for key, each in adjustments.items()}
    deciding = {each for c in criteria for each in strata_behind(rules, strata, c)}
    unreviewed = {}
    for task in {each.task for each in strata.all}:
        own = [each for each in strata.all if each.task == task]
        needed = deciding.intersection(own) or own
        unreviewed[task] = sum(not each.units.is_reviewed for each in needed)
    needed_grades = [grades_needed(rules, strata, spreads, each) for each in criteria]
    grades = {k: v for each in strata.all for k, v in each.units.grades.items() if v}
    upheld = [
        GOLD_OF.get(grades[key]) == item.gold
        for key in strata.labels.keys() & grades.keys()
        for item in strata.labels[key]
    ]
    return replace(
        found,
        grades_needed=needed_grades,
        unreviewed=unreviewed,
        labels_checked=len(upheld),
        labels_changed=upheld.count(False),
    )


def _as_ungraded(figure: MetricValue) -> MetricValue:
    """Drop the value before weighting, which would read as that before a review."""
    return replace(figure, uncorrected=None, uncorrected_low=None, uncorrected_high=None)


def _with_labels_checked(
    rules: Rules, strata: Strata, figure: MetricValue, first: MetricValue | None
) -> MetricValue:
    """Mark a figure's machine-read labels as checked, if every stratum of them is reviewed.

    An imputed label can bring in a case from any stratum of replies, so all those count too.
    """
    if LABEL not in rules.unchecked(figure) or rules.has_priors_labels(figure):
        return figure
    behind = strata.behind(figure.id, rules.definitions.metrics[figure.id], figure.by)
    lacking = {each.task for each in behind if not each.units.is_reviewed}
    if LABEL in lacking:
        return figure
    if first and any(each.task == LABEL for each in behind):
        figure = replace(
            figure, uncorrected=first.value, uncorrected_low=first.low, uncorrected_high=first.high
        )
    return replace(
        figure,
        judged={**dict.fromkeys(sorted(lacking), 0), **figure.judged},
        checked=(*(task for task in figure.checked if task not in lacking), LABEL),
    )


def _by_probe(figures: Sequence[MetricValue]) -> Mapping[str, list[MetricValue]]:
    found = defaultdict(list)
    for figure in figures:
        found[probe_of(figure.id)].append(figure)
    return found
