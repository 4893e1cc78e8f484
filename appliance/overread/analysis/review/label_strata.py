"""Divides the labels that a machine read from reports into strata, and imputes the ungraded ones.

A unit is one report's wording for one finding, however many studies share it. The sample is drawn
once for the whole run, from strata by finding, label and the model's answer. Each probe then has
the part of each stratum that it asked about.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from overread.analysis.review.reply_stratum import ReplyStratum, Use, attribute_of
from overread.core.cohort import Item
from overread.core.definitions import TECHNIQUE, WORDING, MetricDefinition, ProbeDefinition
from overread.core.hashing import digest, stable_random
from overread.core.observation import Missing, Observation
from overread.core.review import LABEL, Judged, label_reading
from overread.core.trial import TrialRecord
from overread.judge.tasks.registry import answers_to
from overread.stats.two_phase import (
    Imputed,
    Stratum,
    impute_with_each,
    post_stratify,
    shared_weight,
    size_class,
)

_STEPS = 4
"""A score, such as a probability, is rounded to quarters to tell cases apart by it."""


class _Kind(NamedTuple):
    """What the units of a stratum have in common. `answers` are their labels and the model's."""

    finding: str
    answers: frozenset[tuple[str, str]]
    size_class: int


@dataclass(frozen=True, eq=False)
class LabelStratum(ReplyStratum):
    """The labels of one stratum that one probe used."""

    finding: str
    definition: ProbeDefinition = field(repr=False)
    whole: "LabelStratum | None" = field(repr=False)

    @property
    def frame(self) -> ReplyStratum:
        return self.whole or self

    def is_behind(self, probe: str, metric: MetricDefinition, by: Mapping[str, str]) -> bool:
        """Say whether a figure uses these labels. A wrong one can move a case into any slice."""
        return (
            probe == self.probe
            and by.get("finding", self.finding) == self.finding
            and self.definition.uses_labels(metric, by)
        )


class LabelStrata(NamedTuple):
    """A run's strata of labels, with each unit's reading, items and trials by its key."""

    all: Sequence[LabelStratum]
    readings: Mapping[str, Judged]
    items: Mapping[str, Sequence[Item]]
    uses: Mapping[str, Sequence[Use]]


def divide_labels(
    items: Iterable[Item],
    probes: Iterable[tuple[ProbeDefinition, Iterable[TrialRecord]]],
    grades: Mapping[str, str | None],
    samples: Mapping[str, Sequence[str]],
) -> LabelStrata:
    """Divide the machine-read labels among `items` that these probes' trials used."""
    read = {item.id: item for item in items if item.origin.is_machine_read}
    keys = {name: label_reading(item).key for name, item in read.items()}
    uses: dict[str, list[Use]] = defaultdict(list)
    asked: list[tuple[ProbeDefinition, set[str]]] = []
    answers: dict[str, str] = {}
    for probe, trials in probes:
        asked.append((probe, names := set()))
        for trial in trials:
            own = {each.id for seen in trial.observations for each in seen.subjects} & read.keys()
            names |= own
            for key in {keys[name] for name in own}:
                uses[key].append(Use(trial, None, -1))
            for seen in trial.observations if own else ():
                if said := seen.by.get("baseline") or seen.by.get("said"):
                    answers.setdefault(seen.subjects[0].id, said)

    sharing: dict[str, list[Item]] = defaultdict(list)
    for name, item in read.items():
        if any(name in names for _, names in asked):
            sharing[keys[name]].append(item)
    readings = {key: label_reading(own[0]) for key, own in sharing.items()}
    kinds: dict[_Kind, dict[str, int]] = defaultdict(dict)
    for key, alike in sharing.items():
        met = frozenset((item.gold, answers.get(item.id, "")) for item in alike)
        kinds[_Kind(alike[0].finding, met, size_class(len(alike)))][key] = len(alike)

    found = []
    for kind, cases in kinds.items():
        reading, name = readings[next(iter(cases))], digest(sorted(cases))
        graded = {key: grades[key] for key in cases if key in grades}
        possible = tuple(answers_to(reading.want))
        units = Stratum(cases, possible, reading.verdict.text, samples.get(name, ()), graded)
        for probe, names in asked:
            counts = {key: sum(item.id in names for item in sharing[key]) for key in cases}
            if part := {key: count for key, count in counts.items() if count}:
                found.append(_part(_stratum(probe, kind, name, units), part, samples))
    return LabelStrata(found, readings, sharing, uses)


def impute_labels(
    strata: Sequence[LabelStratum],
    observed: Mapping[str, Sequence[Observation]],
    frames: Mapping[str, Hashable],
    attribute: str,
) -> Imputed:
    """Impute one probe's ungraded labels, with no prior, a finding's own and a shared one.

    `observed` holds each unit's observations under the machine's label. Wrong labels may be
    commoner in one group, or where the model wavered, so the strata are first divided by those.

    They are also divided by `frames`, the strata of other runs. Another run's sample takes the
    labels that its model disputes, which are the likeliest to be wrong. This run's own sample would
    impute those errors a second time, to the labels that are left.
    """
    cells: list[tuple[LabelStratum, Hashable, Stratum]] = []
    for stratum in strata:
        tags = stratum.definition.tags_of_kind("condition", "outcome")
        # Divided by wording, no class would have enough grades to be told from the others.
        outcomes = [tag for tag in tags if tag not in (WORDING, TECHNIQUE)]
        seen = {
            key: [each for each in observed[key] if attribute_of(each) == attribute]
            for key in stratum.units.cases
        }
        groups: dict[Hashable, dict[str, Hashable]] = defaultdict(dict)
        for key, own in seen.items():
            group = frozenset(each.by.get("group") for each in own)
            groups[group][key] = frames[key], frozenset(_outcome(each, outcomes) for each in own)
        for name, classes in groups.items():
            cells += ((stratum, name, cell) for cell in post_stratify(stratum.units, classes))

    pooled: dict[Hashable, list[Stratum]] = defaultdict(list)
    for stratum, name, cell in cells:
        pooled[stratum.family, name, stratum.finding].append(cell)
        pooled[stratum.family, name].append(cell)
    weights = {family: shared_weight(members) for family, members in pooled.items()}
    found: Imputed = {}
    for stratum, name, cell in cells:
        random = np.random.default_rng(stable_random(sorted(cell.cases)))
        priors = 0, weights[stratum.family, name, stratum.finding], weights[stratum.family, name]
        found |= impute_with_each(cell, priors, random)
    return found


def _outcome(seen: Observation, tags: Sequence[str]) -> Hashable:
    value = seen.value if isinstance(seen.value, Missing) else round(seen.value * _STEPS)
    return seen.measure, value, tuple(map(seen.by.get, tags))


def _stratum(probe: ProbeDefinition, kind: _Kind, name: str, units: Stratum) -> LabelStratum:
    labels = frozenset(label for label, _ in kind.answers)
    return LabelStratum(
        *(probe.id, "", LABEL, name, frozenset(), (), ()),
        cell=(probe.id, LABEL, labels),
        family=(probe.id, LABEL, kind.answers),
        units=units,
        finding=kind.finding,
        definition=probe,
        whole=None,
    )


def _part(
    whole: LabelStratum, cases: Mapping[str, int], samples: Mapping[str, Sequence[str]]
) -> LabelStratum:
    """Return part of a stratum. Its sample is the whole's within it, and any drawn from itself."""
    units, name = whole.units.part(cases), digest(sorted(cases))
    if name == whole.id:
        return replace(whole, units=replace(whole.units, cases=cases), whole=whole)
    units = replace(units, drawn=[*units.drawn, *samples.get(name, ())])
    return replace(whole, id=name, units=units, whole=whole)
