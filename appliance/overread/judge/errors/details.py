"""Compares what two texts say of one finding: its side, its place, and its size or severity.

A detail that only one of them gives is no conflict.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from math import isclose
from typing import TypeAlias

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.vocabulary import is_numbered
from overread.judge.errors.mentions import Mention
from overread.judge.errors.words import GRADE_AXES, PLACE_AXES, TIP_AXES, WORDS

Mentions: TypeAlias = Sequence[Mention]
Detail: TypeAlias = Callable[[Mention], frozenset[str]]

SIZE_TOLERANCE = 0.1
"""Two sizes that differ by no more than this share of the larger are the same."""

TIP_TOLERANCE_MM = 10
"""The same, for the distance of a device's tip from a landmark."""

_THAN = re.compile(r"(?i)\b(left|right) ?(?:>|(?:greater|larger|worse|more) than) ?(?:left|right)")
_IN_A_BRONCHUS = re.compile(r"(?i)\b(?:in|into|within) (?:[\w-]+ ){0,5}bronchus")
_NOT_THERE = re.compile(r"(?i)\b(?:no|not|previous\w*|avoid|prevent|above)\b")


def sides_of(mentions: Iterable[Mention]) -> frozenset[str]:
    return _all(mentions, lambda each: each.sides)


def on_other_sides(ours: Mentions, theirs: Mentions) -> bool:
    """Say whether both name a side, and have none in common."""
    return _exclusive(sides_of(ours), sides_of(theirs))


def lie_apart(ours: Mentions, theirs: Mentions) -> bool:
    """Say whether both name a lobe, a bone or the like, and have none in common."""
    if any(each.has_a_tip for each in (*ours, *theirs)):
        # A line passes through several places, but enters by one vein.
        return _exclusive(_all(ours, _vein), _all(theirs, _vein))
    return any(_exclusive(_all(ours, axis), _all(theirs, axis)) for axis in _PLACES)


def are_other_lines(ours: Mentions, theirs: Mentions) -> bool:
    """Say whether they are two kinds of central line, such as a port and a PICC."""
    kinds = [_all(each, _among(WORDS["kinds_of_line"])) for each in (ours, theirs)]
    veins = [_all(each, _vein) for each in (ours, theirs)]
    is_from_the_arm = ["peripherally" in each for each in kinds]
    is_not = [bool(vein) and not arm for vein, arm in zip(veins, is_from_the_arm, strict=True)]
    return _exclusive(*kinds) or (any(is_from_the_arm) and any(is_not))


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
    return any(_exclusive(axis(drafted), _all(reported, axis)) for axis in (*_TIPS, _vein))


def is_malpositioned(mentions: Mentions) -> bool:
    """Say whether a device is called misplaced, or is a tube that ends in a bronchus."""
    return any(
        (each.is_a_device and each.terms & WORDS["malposition"])
        or (each.terms & WORDS["never_in_a_bronchus"] and _is_in_a_bronchus(each))
        for each in mentions
    )


def is_worse_on_another_side(ours: Mentions, theirs: Mentions) -> bool:
    """Say whether one has "right greater than left" where the other has the reverse."""
    return _exclusive(_all(ours, _worse_side), _all(theirs, _worse_side))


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


def _is_in_a_bronchus(mention: Mention) -> bool:
    is_said = _IN_A_BRONCHUS.search(mention.sentence) and not _NOT_THERE.search(mention.sentence)
    return "bronchus" in mention.terms and bool(is_said)


def _worse_side(mention: Mention) -> frozenset[str]:
    """Return the side that its sentence singles out, if it is bilateral and there is only one."""
    sides = frozenset(each.lower() for each in _THAN.findall(mention.sentence))
    return sides if len(mention.sides) == 2 and len(sides) == 1 else frozenset()


def _vein(mention: Mention) -> frozenset[str]:
    return mention.terms & WORDS["veins_of_entry"]


def _level(mention: Mention) -> frozenset[str]:
    """Return its lobes and zones. The middle lobe and the lingula reach into the lower zone."""
    levels = mention.terms & {"upper", "middle", "lower"}
    if "lobe" not in mention.terms:
        return levels | ({"lower zone"} if "lower" in levels else set())
    is_a_lingula = "upper" in levels and "lingula" in mention.sentence.lower()
    return levels | ({"middle", "lower zone"} if "middle" in levels or is_a_lingula else set())


def _territory(mention: Mention) -> frozenset[str]:
    """Return which of the cerebral arteries it names."""
    is_of_one = {"artery", "brain"} <= mention.terms
    return mention.terms & {"anterior", "middle", "posterior"} if is_of_one else frozenset()


def _numbers(mention: Mention) -> frozenset[str]:
    """Return the ribs and vertebrae in its sentence, whose list a comma may have cut off."""
    if not any(map(is_numbered, mention.terms)):
        return frozenset()
    return frozenset(filter(is_numbered, terms_in(mention.sentence)))


def _all(mentions: Iterable[Mention], detail: Detail) -> frozenset[str]:
    return frozenset[str]().union(*map(detail, mentions))


def _exclusive(ours: frozenset[str], theirs: frozenset[str]) -> bool:
    return bool(ours and theirs) and ours.isdisjoint(theirs)


_GRADES = tuple(map(_among, GRADE_AXES))
_PLACES = (_level, *map(_among, PLACE_AXES), _territory)
_TIPS = tuple(map(_among, TIP_AXES))
