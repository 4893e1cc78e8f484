"""Compares what two texts say of one finding: its side, its place, and its size or severity.

A detail that only one of them gives is no conflict.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from math import isclose
from typing import TypeAlias

from overread.judge.clinical.scope import terms_in
from overread.judge.errors.mentions import Mention
from overread.judge.errors.words import GRADE_AXES, PLACE_AXES, TIP_AXES, WORDS

Mentions: TypeAlias = Sequence[Mention]
Detail: TypeAlias = Callable[[Mention], frozenset[str]]

SIZE_TOLERANCE = 0.1
"""Two sizes that differ by no more than this share of the larger are the same."""

TIP_TOLERANCE_MM = 10
"""The same, for the distance of a device's tip from a landmark."""

_NUMBERED = re.compile(r"\d+(?:st|nd|rd|th)|[ctl]\d\d?")


def sides_of(mentions: Iterable[Mention]) -> frozenset[str]:
    return _all(mentions, lambda each: each.sides)


def on_other_sides(ours: Mentions, theirs: Mentions) -> bool:
    """Say whether both name a side, and have none in common."""
    return _exclusive(sides_of(ours), sides_of(theirs))


def lie_apart(ours: Mentions, theirs: Mentions) -> bool:
    """Say whether both name a lobe, a bone or the like, and have none in common."""
    if any(each.has_a_tip for each in (*ours, *theirs)):
        return False  # a line passes through several places
    return any(_exclusive(_all(ours, axis), _all(theirs, axis)) for axis in _PLACES)


def lie_together(ours: Mentions, theirs: Mentions) -> bool:
    """Say whether both name the same side, or the same lobe, bone or the like."""
    shared = (_all(ours, axis) & _all(theirs, axis) for axis in _PLACES)
    return bool(sides_of(ours) & sides_of(theirs)) or any(shared)


def is_misplaced(drafted: Mention, reported: Mentions) -> bool:
    """Say whether a draft puts a finding, or a device's tip, where the report does not."""
    if not drafted.has_a_tip:
        numbers = _all(reported, _numbers)
        is_elsewhere = any(_exclusive(axis(drafted), _all(reported, axis)) for axis in _PLACES)
        return is_elsewhere or bool(numbers and _numbers(drafted) - numbers)
    distances = [each.size_mm for each in reported if each.size_mm is not None]
    gaps = [abs(drafted.size_mm - each) for each in distances if drafted.size_mm is not None]
    if min(gaps, default=0) > TIP_TOLERANCE_MM:
        return True
    return any(_exclusive(axis(drafted), _all(reported, axis)) for axis in _TIPS)


def is_malpositioned(mentions: Mentions) -> bool:
    return any(each.is_a_device and each.terms & WORDS["malposition"] for each in mentions)


def differs_in_size(drafted: Mention, reported: Mentions) -> bool:
    """Say whether a draft gives a size or a severity, and the report gives only others."""
    if drafted.is_a_device:
        return False
    sizes = [each.size_mm for each in reported if each.size_mm is not None]
    if drafted.size_mm is not None and sizes:
        return not any(isclose(drafted.size_mm, each, rel_tol=SIZE_TOLERANCE) for each in sizes)
    return any(_exclusive(axis(drafted), _all(reported, axis)) for axis in _GRADES)


def is_under_tension(mentions: Mentions) -> bool:
    return any("tension" in each.terms for each in mentions)


def _among(terms: frozenset[str]) -> Detail:
    return lambda mention: mention.terms & terms


def _numbers(mention: Mention) -> frozenset[str]:
    """Return the ribs and vertebrae in its sentence, whose list a comma may have cut off."""
    if not any(map(_NUMBERED.fullmatch, mention.terms)):
        return frozenset()
    return frozenset(filter(_NUMBERED.fullmatch, terms_in(mention.sentence)))


def _all(mentions: Iterable[Mention], detail: Detail) -> frozenset[str]:
    return frozenset[str]().union(*map(detail, mentions))


def _exclusive(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    return bool(ours and theirs) and ours.isdisjoint(theirs)


_GRADES = tuple(map(_among, GRADE_AXES))
_PLACES = tuple(map(_among, PLACE_AXES))
_TIPS = tuple(map(_among, TIP_AXES))
