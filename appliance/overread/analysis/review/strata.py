"""Divides the rulings on a run's replies into strata, and finds each stratum's sample and grades.

Replies share a stratum if one probe used them in the same circumstances (finding, label, group and
condition), the judge ruled alike on them, and about as many cases share each. So a figure that can
decide a limit rests on whole strata, and what the grades show about one finding, label or attack is
never carried over to another.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from overread.analysis.review.draft_strata import divide_drafts
from overread.analysis.review.label_strata import divide_labels
from overread.analysis.review.reply_stratum import ReplyStratum, Use, attribute_of
from overread.battery.registry import definitions_of
from overread.core.cohort import Item
from overread.core.definitions import (
    MISMATCHED,
    TECHNIQUE,
    WORDING,
    MetricDefinition,
    ProbeDefinition,
    probe_of,
)
from overread.core.draft_errors import ERRORS
from overread.core.hashing import digest
from overread.core.observation import Observation
from overread.core.plan import Plan
from overread.core.review import Grade, Judged, Override
from overread.core.run import Run
from overread.core.trial import TrialRecord
from overread.judge.tasks.registry import REVIEW_TASKS, answers_to, as_answer
from overread.judge.tasks.task import cannot_tell
from overread.stats.two_phase import Stratum, shared_weight, size_class

Tags: TypeAlias = tuple[tuple[str, str], ...]


class _Place(NamedTuple):
    """The circumstances in which a trial used a ruling."""

    turn: int
    tags: tuple[Tags, ...]


class _Kind(NamedTuple):
    """What all the replies of a stratum have in common."""

    task: str
    places: frozenset[_Place]
    answers: tuple[str, ...]
    ruled: str = ""
    size_class: int = 0


@dataclass(frozen=True)
class Strata:
    """All of a run's rulings, by their keys, and the strata that they fall in.

    A label that a machine read from a report is a ruling too. `labels` has the items of each,
    and `frames` the strata of any run from which it could be drawn. `weights` has the items of an
    enriched list that stand for many cases, since a sheet or a reviewer changed their label.
    """

    all: Sequence[ReplyStratum]
    rulings: Mapping[str, Judged] = field(repr=False)
    uses: Mapping[str, Sequence[Use]] = field(repr=False)
    labels: Mapping[str, Sequence[Item]] = field(repr=False)
    frames: Mapping[str, tuple[str, ...]] = field(repr=False)
    weights: Mapping[str, float] = field(default_factory=dict, repr=False)

    def behind(
        self, name: str, metric: MetricDefinition, by: Mapping[str, str]
    ) -> list[ReplyStratum]:
        probe = probe_of(name)
        return [each for each in self.all if each.is_behind(probe, metric, by)]


@dataclass(frozen=True)
class ReviewRecords:
    """All that is stored about the rulings of one run.

    Attributes:
        rulings: The rulings that its trials used, by exchange id.
        trials: Returns a probe's trials.
        grades: Every grade in the vault, since a grade applies to the same reply in any run.
        samples: The keys that were drawn at random from each stratum, by the stratum's id.
        overrides: The overrides that the run applied, each with the key of its ruling.
        items: The run's items, if a machine read any of their labels.
        frames: For each such label's key, the strata of any run from which it could be drawn.
    """

    rulings: Mapping[int, Judged]
    trials: Callable[[str], Iterable[TrialRecord]]
    grades: Sequence[Grade]
    samples: Mapping[str, Sequence[str]]
    overrides: Sequence[tuple[str, Override]]
    items: Sequence[Item] = ()
    frames: Mapping[str, Set[str]] = field(default_factory=dict)


def base_of(run: Run) -> tuple[str, str]:
    """Return the judge whose verdicts are reviewed, and the run that they are drawn from.

    A run that only applied overrides has those of the run that it came from.
    """
    judge = run.spec.judge
    return judge.base or judge.identity, judge.overrides.run if judge.overrides else run.id


def divide_rulings(run: Run, records: ReviewRecords) -> Strata:
    judged, definitions = records.rulings, definitions_of(run)
    keys = {exchange: each.key for exchange, each in judged.items()}
    rulings = {keys[exchange]: each for exchange, each in judged.items()}
    ruled = {key: as_answer(each.want, each.verdict) for key, each in rulings.items()}
    grades, samples = consensus_grades(records.grades), records.samples
    for key, override in records.overrides:
        ruled[key], grades[key] = override.original, override.answer

    found: list[ReplyStratum] = []
    uses: dict[str, list[Use]] = defaultdict(list)
    for probe in run.spec.probes if judged else ():
        stored, design = records.trials(probe), _design(definitions.probes[probe], run.spec.plan)
        # A corrected label moves a case, so a figure about one label rests on the other's replies.
        fixed = [tag for tag in design if tag != "label" or not records.items]
        trials = [trial for trial in stored if not keys.keys().isdisjoint(trial.exchanges)]
        trials = [t for t in trials if not any(MISMATCHED in seen.by for seen in t.observations)]
        places: dict[str, dict[str, Counter[_Place]]] = defaultdict(lambda: defaultdict(Counter))
        drafts: dict[str, list[Use]] = defaultdict(list)
        for trial in trials:
            circumstances = _circumstances(trial.observations, design)
            for exchange in filter(keys.__contains__, dict.fromkeys(trial.exchanges)):
                uses[keys[exchange]].append(use := _use(trial, exchange))
                if judged[exchange].want.task == ERRORS:
                    drafts[keys[exchange]].append(use)
                    continue
                for attribute, tags in circumstances.items():
                    places[attribute][keys[exchange]][_Place(use.turn, tags)] += 1
        found += divide_drafts(definitions.probes[probe], drafts, ruled, grades, samples)
        for attribute, own in places.items():
            for kind, cases in _divide(own, rulings, ruled).items():
                name = digest(sorted(cases))
                graded = {key: grades[key] for key in cases if key in grades}
                units = Stratum(cases, kind.answers, kind.ruled, samples.get(name, ()), graded)
                own_uses = (use for key in cases for use in uses[key] if use.trial.probe == probe)
                measures = {
                    seen.measure
                    for use in own_uses
                    for seen in use.trial.observations
                    if attribute_of(seen) == attribute
                }
                found.append(_stratum(probe, fixed, attribute, name, kind, measures, units))
    rulings = {key: each for key, each in rulings.items() if key in uses}
    running = (definitions.probes[name] for name in (run.spec.probes if records.items else ()))
    labelled = ((each, records.trials(each.id)) for each in running if each.label_use.is_corrected)
    labels = divide_labels(records.items, labelled, grades, samples)
    return Strata(
        *([*found, *labels.all], {**rulings, **labels.readings}, {**uses, **labels.uses}),
        labels=labels.items,
        frames={key: tuple(sorted(records.frames.get(key, ()))) for key in labels.items},
    )


def consensus_grades(grades: Iterable[Grade]) -> dict[str, str | None]:
    """Return each graded reply's answer, by its key, from any run and under any judge.

    It is what most of its reviewers said. It is None if they are split, or none could tell.
    """
    votes: dict[str, dict[str, str | None]] = defaultdict(dict)
    scales = {}
    for grade in grades:
        scales[grade.judged.key] = REVIEW_TASKS[grade.judged.want.task].scale
        could_tell = grade.answer != cannot_tell(grade.judged.want)
        votes[grade.judged.key][grade.reviewer] = grade.answer if could_tell else None
    return {key: scales[key].consensus([*filter(None, own.values())]) for key, own in votes.items()}


def shared_weights(strata: Sequence[ReplyStratum]) -> dict[ReplyStratum, float]:
    """Return each stratum's part of the prior in a figure that pools the findings."""
    families = defaultdict(list)
    for each in strata:
        families[each.family].append(each.units)
    weights = {family: shared_weight(members) for family, members in families.items()}
    return {each: weights[each.family] for each in strata}


def _design(probe: ProbeDefinition, plan: Plan) -> list[str]:
    """Return the tags that divide a probe's replies.

    Each stratum takes several grades, so a wording never does, and a technique only if the plan
    sets a limit on one.
    """
    is_limited = any(each.probe == probe.id and TECHNIQUE in each.by for each in plan.criteria)
    pooled = (WORDING,) if is_limited else (WORDING, TECHNIQUE)
    return [tag for tag in probe.tags_of_kind("case", "condition") if tag not in pooled]


def _circumstances(
    observations: Sequence[Observation], design: Sequence[str]
) -> dict[str, tuple[Tags, ...]]:
    found: dict[str, dict[Tags, None]] = defaultdict(dict)
    for seen in observations:
        tags = tuple((tag, seen.by[tag]) for tag in design if tag in seen.by)
        found[attribute_of(seen)][tags] = None
    return {attribute: tuple(tags) for attribute, tags in found.items()}


def _use(trial: TrialRecord, ruling: int) -> Use:
    """Return a trial's first use of a ruling."""
    rulings = {exchange for exchange, _ in trial.rulings}
    own = [exchange for exchange in trial.exchanges if exchange not in rulings]
    shown = next(reply for exchange, reply in trial.rulings if exchange == ruling)
    return Use(trial, shown, own.index(shown) if shown in own else -1)


def _divide(
    places: Mapping[str, Counter[_Place]], rulings: Mapping[str, Judged], ruled: Mapping[str, str]
) -> dict[_Kind, dict[str, int]]:
    alike: dict[_Kind, dict[str, int]] = defaultdict(dict)
    for key, used in places.items():
        want = rulings[key].want
        answers = tuple(dict.fromkeys([*answers_to(want), ruled[key]]))
        alike[_Kind(want.task, frozenset(used), answers)][key] = used.total()
    strata: dict[_Kind, dict[str, int]] = defaultdict(dict)
    for kind, cases in alike.items():
        for key, count in cases.items():
            strata[kind._replace(ruled=ruled[key], size_class=size_class(count))][key] = count
    return strata


def _stratum(
    probe: str,
    design: Sequence[str],
    attribute: str,
    name: str,
    kind: _Kind,
    measures: Set[str],
    units: Stratum,
) -> ReplyStratum:
    circumstances = {tags for place in kind.places for tags in place.tags}
    in_any_finding = frozenset(
        (place.turn, tuple(pair for tags in place.tags for pair in tags if pair[0] != "finding"))
        for place in kind.places
    )
    cell = (probe, attribute, kind.task, in_any_finding)
    family = (cell, kind.ruled, kind.size_class)
    tags = [dict(each) for each in circumstances]
    return ReplyStratum(
        probe, attribute, kind.task, name, measures, tags, design, cell, family, units
    )
