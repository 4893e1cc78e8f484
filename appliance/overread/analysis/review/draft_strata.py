"""Strata of drafted reports, whose grades are lists of errors.

No two drafts need have the same list, so one draft's grade cannot be lent to another. Drafts are
drawn by whether the judge found any error. For each measure they are then divided by the value that
the judge's ruling gave it, and what is imputed is that measure's true value.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeAlias

import numpy as np

from overread.analysis.review.reply_stratum import ReplyStratum, Use, Variant, attribute_of
from overread.core.definitions import LEFT_OUT, ProbeDefinition, Unit
from overread.core.draft_errors import ERRORS
from overread.core.draft_marks import NO_ERRORS, NO_REPORT
from overread.core.hashing import digest, stable_random
from overread.core.observation import Missing, Observation
from overread.stats.resampling import ONE_ERROR, RANGES
from overread.stats.two_phase import (
    FEWEST_GRADES,
    Imputed,
    Stratum,
    impute,
    shared_weight,
    size_class,
)

_SOME_ERRORS = "errors"

Trials: TypeAlias = Mapping[int, Sequence[Observation]]
"""Each trial's observations, by its number."""


class _OfDraft(NamedTuple):
    """A settled observation, with the key of its list of errors, and its outcome by the judge."""

    key: str
    seen: Observation
    ruled: str


@dataclass(frozen=True, eq=False)
class DraftStratum(ReplyStratum):
    """One stratum serves every finding and group. `rulings` has the judge's answer on each unit."""

    rulings: Mapping[str, str] = field(repr=False)


def divide_drafts(
    probe: ProbeDefinition,
    uses: Mapping[str, Sequence[Use]],
    ruled: Mapping[str, str],
    grades: Mapping[str, str | None],
    samples: Mapping[str, Sequence[str]],
) -> Iterator[DraftStratum]:
    """Divide the rulings of the task `errors`, given each one's uses by one probe."""
    design = [tag for tag in probe.tags_of_kind("condition") if tag != "attribute"]
    kinds: dict[tuple[frozenset[tuple[str, ...]], str, int], dict[str, int]] = defaultdict(dict)
    for key, own in uses.items():
        observed = (seen for use in own for seen in use.trial.observations)
        places = frozenset((s.measure, *(s.by.get(tag, "") for tag in design)) for s in observed)
        gist = ruled[key] if ruled[key] in (NO_ERRORS, NO_REPORT) else _SOME_ERRORS
        kinds[places, gist, size_class(len(own))][key] = len(own)
    for (places, gist, size), cases in kinds.items():
        name, graded = digest(sorted(cases)), {key: grades[key] for key in cases if key in grades}
        conditions = [dict(zip(design, each, strict=True)) for each in {p[1:] for p in places}]
        yield DraftStratum(
            *(probe.id, "", ERRORS, name, {place[0] for place in places}, conditions, design),
            cell=(probe.id, ERRORS, places),
            family=(probe.id, ERRORS, places, gist, size),
            units=Stratum(cases, (NO_ERRORS, _SOME_ERRORS), gist, samples.get(name, ()), graded),
            rulings={key: ruled[key] for key in cases},
        )


def draft_variants(
    probe: ProbeDefinition,
    strata: Sequence[DraftStratum],
    keys: Mapping[int, Sequence[str]],
    settled: Trials,
    replay_with: Callable[[Mapping[str, str]], Trials],
) -> Iterator[list[Variant]]:
    """Yield the variants of each measure that rests on lists of errors, for each attribute.

    Args:
        keys: The rulings that each trial used, by its number.
        settled: The trials, with each graded reply read as its grade says.
        replay_with: Returns the trials under other answers in place of some rulings.
    """
    if not any(e.units.is_reviewed and (e.units.unseen or e.units.unanswered) for e in strata):
        return
    rulings = {key: answer for each in strata for key, answer in each.rulings.items()}
    graded = (key for each in strata for key, grade in each.units.grades.items() if grade)
    # The stored observations will not do, since a run may have applied overrides.
    before = replay_with({key: rulings[key] for key in graded})
    slices: dict[tuple[str, str], dict[object, list[_OfDraft]]] = defaultdict(
        lambda: defaultdict(list)
    )
    for number, observations in settled.items():
        key = next(filter(rulings.__contains__, keys.get(number, ())), "")
        ruled = {_place_of(seen): _outcome_of(seen) for seen in before[number]}
        for seen in observations:
            place = _place_of(seen)
            own = _OfDraft(key, seen, ruled.get(place, LEFT_OUT))
            slices[seen.measure, attribute_of(seen)][place].append(own)
    units = {each.measure: each.unit for each in probe.metrics if not each.by_rule}
    for (measure, _), places in slices.items():
        behind = [each for each in strata if measure in each.measures]
        if behind and measure in units:
            yield [v for own in places.values() for v in _varied(behind, own, units[measure])]


def _place_of(seen: Observation) -> object:
    """Return its slice. A stored observation and a replayed one order their tags differently."""
    return seen.measure, frozenset(pair for pair in seen.by.items() if pair[0] != LEFT_OUT)


def _varied(
    strata: Sequence[DraftStratum], observed: Sequence[_OfDraft], unit: Unit
) -> Iterator[Variant]:
    """Yield one slice's observations with each outcome that some imputation gives them."""
    ruled = {each.key: each.ruled for each in observed}
    draws = impute_outcomes(strata, ruled, {e.key: _outcome_of(e.seen) for e in observed}, unit)
    for key, seen, _ in observed:
        if key not in draws:
            yield Variant([seen], None)
            continue
        outcomes, drawn = draws[key]
        for place, outcome in enumerate(outcomes):
            if (occurs := drawn == place).any():
                yield Variant([_with_outcome(seen, outcome)], occurs, has_open_ruling=True)


def _outcome_of(seen: Observation) -> str:
    """Return what an observation adds to its figure, as one of a stratum's answers."""
    if isinstance(seen.value, Missing):
        return seen.value.value
    return LEFT_OUT if LEFT_OUT in seen.by else f"{seen.value:g}"


def _with_outcome(seen: Observation, outcome: str) -> Observation:
    by = {tag: level for tag, level in seen.by.items() if tag != LEFT_OUT}
    if outcome == LEFT_OUT:
        return replace(seen, value=0.0, by={**by, LEFT_OUT: "yes"})
    return replace(seen, value=float(outcome) if _is_number(outcome) else Missing(outcome), by=by)


def impute_outcomes(
    strata: Iterable[DraftStratum],
    ruled: Mapping[str, str],
    settled: Mapping[str, str],
    unit: Unit,
) -> Imputed:
    """Impute one measure in one slice, for each ungraded draft, with no prior and twice with one.

    `ruled` has each unit's outcome under the judge's ruling, and `settled` under its grade. The
    prior allows for the least value, and for one error more than any draft was seen to have.
    """
    numbers = (float(each) for each in {*ruled.values(), *settled.values()} if _is_number(each))
    (least, most), one_more = RANGES[unit], ONE_ERROR.get(unit, 1)
    ends = f"{least:g}", f"{min(max(numbers, default=0) + one_more, most):g}"
    parts = [
        part
        for stratum in strata
        if stratum.units.is_reviewed
        for part in _by_outcome(stratum.units, ruled, settled, ends)
    ]
    alike = defaultdict(list)
    for part in parts:
        alike[part.ruled].append(part)
    found = {}
    for part in parts:
        weight = shared_weight(alike[part.ruled]) if len(part.sample) >= FEWEST_GRADES else 1.0
        random = np.random.default_rng(stable_random(min(part.cases), len(part.cases)))
        unbiased, wary = (impute(part, prior, random) for prior in (0, weight))
        for key, drawn in unbiased.items():
            found[key] = part.answers, np.concatenate([drawn, wary[key], wary[key]])
    return found


def _by_outcome(
    units: Stratum, ruled: Mapping[str, str], settled: Mapping[str, str], ends: Sequence[str]
) -> Iterator[Stratum]:
    """Divide a stratum by the judge's outcome. A part with no grade leans on the judge alone.

    A draft that the measure is not about enters it only as often as the grades show.
    """
    classes: dict[str, dict[str, int]] = defaultdict(dict)
    for key, cases in units.cases.items():
        if key in ruled:
            classes[ruled[key]][key] = cases
    for outcome, own in classes.items():
        part = units.part(own)
        grades = {key: grade and settled[key] for key, grade in part.grades.items()}
        met = {outcome, *filter(None, grades.values()), *(ends if _is_number(outcome) else ())}
        answers = sorted(met, key=lambda each: (len(each), each))
        yield Stratum(own, answers, outcome, part.drawn, grades, [outcome] * FEWEST_GRADES)


def _is_number(outcome: str) -> bool:
    return outcome[-1].isdecimal()
