"""Corrects one probe's figures with a review's grades, by multiple imputation.

A graded reply takes its grade. The other replies of each reviewed stratum are imputed many times,
and each trial is replayed under every set of rulings that the imputations give it. From those
variants, `imputed_figures` computes the figures. Labels that a machine read from reports are
imputed along with the rulings. A draft's list of errors is imputed measure by measure, as
`draft_strata` explains.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from overread.analysis.metric_values import (
    figures_of,
)
from overread.analysis.review.draft_strata import DraftStratum, draft_variants
from overread.analysis.review.imputed_figures import Adjustment, Imputations
from overread.analysis.review.label_strata import LabelStratum, impute_labels
from overread.analysis.review.relabelling import Relabelling
from overread.analysis.review.replay import Replay
from overread.analysis.review.reply_stratum import ReplyStratum, Variant, attribute_of
from overread.analysis.review.strata import Strata, shared_weights
from overread.analysis.review.true_prevalence import corrected_prevalence
from overread.battery.registry import probes
from overread.core.definitions import MISMATCHED, TECHNIQUE
from overread.core.enrichment import Prevalence
from overread.core.hashing import stable_random
from overread.core.observation import MetricValue, Observation
from overread.stats.two_phase import (
    Answers,
    Imputed,
    impute_with_each,
)


@dataclass
class ProbeCorrection:
    replay: Replay
    strata: Strata

    @cached_property
    def settled(self) -> list[Observation]:
        """The observations, with graded replies read as graded and the rest as the judge ruled.

        Each names, as `judged`, only the tasks that the review has not covered for it.
        """
        return self._at_prevalence(s for trial in self._settled_trials.values() for s in trial)

    @cached_property
    def prevalence(self) -> dict[str, Prevalence | None]:
        """The corrected prevalence of each finding that takes it from reports, once reviewed."""
        run_spec, found = self.replay.run.spec, {}
        design = run_spec.cohort.enrichment
        if not design or "prevalence" not in probes()[self.replay.probe].tags:
            return {}
        imputed = self._draws("")
        for name in design.prevalence.keys() - run_spec.plan.prevalence.keys():
            own = [each.units for each in self._labels if each.finding == name]
            if own and all(each.is_reviewed for each in own):
                labels = {key: self.strata.labels[key] for each in own for key in each.cases}
                drawn = design.findings[name]
                found[name] = corrected_prevalence(drawn, labels, self._grades, imputed)
        return found

    def _at_prevalence(self, observations: Iterable[Observation]) -> list[Observation]:
        tags = {name: share.as_tag if share else "" for name, share in self.prevalence.items()}
        return [
            replace(seen, by={**seen.by, "prevalence": tags[seen.by["finding"]]})
            if seen.by.get("finding") in tags
            else seen
            for seen in observations
        ]

    def figures(
        self, first: Sequence[MetricValue]
    ) -> Iterator[tuple[MetricValue, Adjustment | None]]:
        """Yield the probe's corrected figures. `first` are the figures that the run stored."""
        probe, seed = probes()[self.replay.probe], self.replay.run.spec.plan.seed
        before = {figure.key: figure for figure in first}
        settled = {figure.key: figure for figure in figures_of(probe, self.settled, seed)}
        attributes = {e.attribute for e in self._own if not isinstance(e, DraftStratum)}
        if self._labels or self.strata.weights:
            attributes |= set(map(attribute_of, self.settled))
        imputations = Imputations(
            probe,
            seed,
            self._trials.weight_of,
            imputes_labels=bool(self._labels),
            has_weights=bool(self.strata.weights),
            pools_techniques=any(TECHNIQUE not in each.design for each in self._own),
        )
        imputed = {
            figure.key: (figure, adjustment)
            for variants in chain(map(self._variants, attributes), self._variants_of_drafts())
            for figure, adjustment in imputations.figures(variants, settled)
        }
        for key, figure in settled.items():
            now, adjustment = imputed.get(key, (figure, None))
            yield _with_uncorrected(now, before.get(key)), adjustment

    @cached_property
    def _own(self) -> list[ReplyStratum]:
        """The strata of the judge's rulings."""
        own = (each for each in self.strata.all if each.probe == self.replay.probe)
        return [each for each in own if not isinstance(each, LabelStratum)]

    @cached_property
    def _drafts(self) -> list[DraftStratum]:
        return [each for each in self._own if isinstance(each, DraftStratum)]

    @cached_property
    def _labels(self) -> list[LabelStratum]:
        own = (each for each in self.strata.all if each.probe == self.replay.probe)
        return [each for each in own if isinstance(each, LabelStratum)]

    @cached_property
    def _trials(self) -> Relabelling:
        return Relabelling(self.replay, self.strata.labels, self.strata.weights)

    @cached_property
    def _grades(self) -> dict[str, str]:
        graded = (each.units.grades for each in (*self._own, *self._labels))
        return {key: grade for grades in graded for key, grade in grades.items() if grade}

    def _replay_with(self, grades: Mapping[str, str]) -> dict[int, Sequence[Observation]]:
        """Return every trial's observations under these grades, by its number."""
        own = {n: {k: grades[k] for k in keys if k in grades} for n, keys in self._rulings.items()}
        played = self._trials.replay_trials({n: [answers] for n, answers in own.items() if answers})
        return {r.number: played.get(r.number, [r.observations])[0] for r in self.replay.records}

    @cached_property
    def _under_each_label(self) -> dict[str, list[Observation]]:
        """The observations that rest on each machine-read label, before any grade of it."""
        labels, found = self.strata.labels, defaultdict[str, list[Observation]](list)
        of_replies = {key: grade for key, grade in self._grades.items() if key not in labels}
        for number, seen in self._replay_with(of_replies).items():
            for key in filter(labels.__contains__, self._rulings.get(number, ())):
                found[key] += seen
        return found

    @cached_property
    def _rulings(self) -> dict[int, list[str]]:
        """The keys of the rulings that each trial used, by its number."""
        found = defaultdict(list)
        for key, uses in self.strata.uses.items():
            for use in uses:
                if use.trial.probe == self.replay.probe:
                    found[use.trial.number].append(key)
        return found

    @cached_property
    def _settled_trials(self) -> dict[int, list[Observation]]:
        unchecked: dict[tuple[str | None, str], str] = {
            (None if isinstance(each, DraftStratum) else each.attribute, key): each.task
            for each in self._own
            if not each.units.is_reviewed
            for key in each.units.ungraded
        }

        def marked(seen: Observation, keys: Sequence[str]) -> Observation:
            if MISMATCHED in seen.by:
                return seen
            places = ((attribute, key) for attribute in (attribute_of(seen), None) for key in keys)
            tasks = {unchecked[place] for place in places if place in unchecked}
            return replace(seen, judged=tuple(sorted(tasks)))

        return {
            number: [marked(seen, self._rulings.get(number, ())) for seen in observations]
            for number, observations in self._replay_with(self._grades).items()
        }

    def _draws(self, attribute: str) -> Imputed:
        """Return each ungraded reply's possible answers, and which it has in each imputation."""
        strata = [e for e in self._own if e.attribute == attribute and e not in self._drafts]
        found: Imputed = {}
        if self._labels:
            found = impute_labels(
                self._labels, self._under_each_label, self.strata.frames, attribute
            )
        for stratum, shared in shared_weights(strata).items():
            random = np.random.default_rng(stable_random(stratum.id))
            found |= impute_with_each(stratum.units, (0, 1, shared), random)
        return found

    def _variants(self, attribute: str) -> list[Variant]:
        draws, answers, chosen = self._draws(attribute), {}, {}
        for number, keys in self._rulings.items():
            if open_keys := [key for key in keys if key in draws]:
                table = np.column_stack([draws[key][1] for key in open_keys])
                rows, chosen[number] = _distinct_rows(table)
                graded = {key: self._grades[key] for key in keys if key in self._grades}
                answers[number] = [
                    graded
                    | {key: draws[key][0][at] for key, at in zip(open_keys, row, strict=True)}
                    for row in rows
                ]
        if not answers and all(self._trials.weight_of(seen) == 1 for seen in self.settled):
            return []
        played, variants = self._trials.replay_trials(answers), []
        for number, settled in self._settled_trials.items():
            keys = self._rulings.get(number, [])
            has_open_ruling = any(key in draws and key not in self.strata.labels for key in keys)
            for place, seen in enumerate(played.get(number, [settled])):
                own = self._at_prevalence(e for e in seen if attribute_of(e) == attribute)
                occurs = chosen[number] == place if number in played else None
                differs = [e.value for e in seen] != [e.value for e in settled]
                variants.append(Variant(own, occurs, has_open_ruling, has_open_ruling and differs))
        return variants

    def _variants_of_drafts(self) -> Iterator[list[Variant]]:
        """Yield the variants of each measure that rests on lists of errors, for each attribute."""
        return draft_variants(
            probes()[self.replay.probe],
            self._drafts,
            self._rulings,
            self._settled_trials,
            self._replay_with,
        )


def _distinct_rows(table: Answers) -> tuple[list[list[int]], NDArray[np.intp]]:
    """Return the different rows, and each row's place among them."""
    rows = np.ascontiguousarray(table).view(f"V{table.shape[1]}").ravel()
    _, first, places = np.unique(rows, return_index=True, return_inverse=True)
    return table[first].tolist(), places


def _estimate_of(figure: MetricValue) -> tuple[float | None, ...]:
    return figure.value, figure.low, figure.high, figure.n, figure.missing


def _with_uncorrected(now: MetricValue, first: MetricValue | None) -> MetricValue:
    """Add the uncorrected value to a corrected figure, and mark which of its tasks are checked."""
    if first is None:
        return now
    checked = tuple(task for task in first.judged if task not in now.judged)
    if not checked and _estimate_of(now) == _estimate_of(first):
        return replace(first, judged={**first.judged, **now.judged})
    return replace(
        now,
        judged={**now.judged, **first.judged},
        checked=checked,
        uncorrected=first.value,
        uncorrected_low=first.low,
        uncorrected_high=first.high,
    )
