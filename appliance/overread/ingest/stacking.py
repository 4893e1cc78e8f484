"""This module chooses which of a study's slices are its volume, and puts them in order."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from overread.core.case_notes import CaseNote
from overread.core.hashing import digest
from overread.core.slices import StudySlice
from overread.core.study import Volume

_PLANES = ("sagittal", "coronal", "axial")
_SAME_AXES = 0.01
_SAME_PLACE_MM = 0.01
_GAP = 1.5
"""A step is a gap if it is so many times a near one, and is not next to a run of its like."""


@dataclass(frozen=True, slots=True)
class Stack:
    """Sound, parallel slices of one series, one for each position, in order along their normal."""

    slices: Sequence[StudySlice]
    notes: tuple[CaseNote, ...]

    @property
    def plane(self) -> str:
        return _PLANES[int(_normal(self.slices[0]).argmax())]

    def volume(self) -> Volume:
        """Return the volume. An MR's window, and that of a CT with none, spans all its values."""
        middle = self.slices[(len(self.slices) - 1) // 2]
        ends = [end for each in self.slices for end in each.extremes or ()] or [0.0]
        span = (max(ends), min(ends)) if middle.is_inverted else (min(ends), max(ends))
        is_hounsfield = all(each.is_hounsfield for each in self.slices)
        return Volume(
            digest(["volume", *(each.content for each in self.slices)]),
            len(self.slices),
            middle.window if is_hounsfield and middle.window else span,
            is_hounsfield,
            self.plane,
        )


def choose_stack(slices: Iterable[StudySlice]) -> Stack | None:
    """Return the study's best stack, whatever the order of the slices, or None if it has none."""
    series: dict[str, list[StudySlice]] = defaultdict(list)
    for each in sorted(slices, key=lambda e: (e.instance_number, e.frame, e.original, e.uid)):
        series[each.series].append(each)
    stacks = []
    for whole in series.values():
        parts = _parallel(whole)
        mixed = (CaseNote.MIXED_SERIES,) if len(parts) > 1 else ()
        stacks += [_stacked(part, mixed) for part in parts if any(e.extremes for e in part)]
    return min(stacks, key=_rank, default=None)


def _rank(stack: Stack) -> tuple[object, ...]:
    first, count = stack.slices[0], len(stack.slices)
    return (
        *(count < 2, first.preference, count < 5, first.is_derived, stack.plane != "axial"),
        *(-count, first.series_number, first.original),
    )


def _parallel(series: Sequence[StudySlice]) -> list[list[StudySlice]]:
    """Split a series into the slices that share a size and an orientation."""
    parts: list[list[StudySlice]] = []
    for each in series:
        for part in parts:
            turn = max(abs(a - b) for a, b in zip(part[0].axes, each.axes, strict=True))
            if part[0].shape == each.shape and turn < _SAME_AXES:
                part.append(each)
                break
        else:
            parts.append([each])
    return parts


def _stacked(given: Sequence[StudySlice], notes: tuple[CaseNote, ...]) -> Stack:
    normal = _normal(given[0])
    sound = [each for each in given if each.content]
    ordered = _one_a_position(sound, normal)
    is_repeated = len(ordered) < len(sound)
    # A CT's second pass need not meet the positions of its first. An MR can be taken in two
    # interleaved halves, which are one pass.
    if is_repeated or (given[0].is_hounsfield and _has_gap(np.diff(_depths(ordered, normal)))):
        one_pass = _one_pass(sound, normal)
        # A series can also give every few slices a time or an echo of their own.
        if 3 * len(one_pass) >= len(ordered):
            ordered = one_pass
    if len(ordered) < len(sound):
        notes += (CaseNote.REPEATED_POSITIONS,)
    is_damaged = len(_one_a_position(given, normal)) > len(_one_a_position(sound, normal))
    if is_damaged or _has_gap(np.diff(_depths(ordered, normal))):
        notes += (CaseNote.MISSING_SLICES,)
    return Stack(ordered, notes)


def _one_pass(slices: Sequence[StudySlice], normal: NDArray[np.float64]) -> list[StudySlice]:
    """Return the fullest phase, with the acquisitions that carry it on through the body.

    A scanner can take one pass in several acquisitions, which may share a slice where they meet.
    """
    phases: dict[tuple[float, ...], list[StudySlice]] = defaultdict(list)
    for each in slices:
        phases[each.phase].append(each)
    stacks = (_one_a_position(phases[phase], normal) for phase in sorted(phases))
    ranked = sorted(stacks, key=len, reverse=True)
    kept: list[StudySlice] = []
    lows, highs = np.empty(0), np.empty(0)
    for stack in (each for each in ranked if each[0].phase[:-1] == ranked[0][0].phase[:-1]):
        depths = _depths(stack, normal)
        is_new = ~((lows <= depths[:, None]) & (depths[:, None] <= highs)).any(axis=1)
        if 2 * is_new.sum() >= len(stack):
            kept += (stack[place] for place in np.flatnonzero(is_new))
            lows = np.append(lows, depths[0] - _SAME_PLACE_MM)
            highs = np.append(highs, depths[-1] + _SAME_PLACE_MM)
    return _one_a_position(kept, normal)


def _depths(slices: Sequence[StudySlice], normal: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.array([normal @ each.position for each in slices])


def _one_a_position(slices: Sequence[StudySlice], normal: NDArray[np.float64]) -> list[StudySlice]:
    """Return the first slice that is given for each position, in order of position."""
    places: list[list[int]] = []
    last = -np.inf
    for depth, number in sorted((float(normal @ e.position), n) for n, e in enumerate(slices)):
        if depth - last > _SAME_PLACE_MM:
            places.append([])
        places[-1].append(number)
        last = depth
    return [slices[min(place)] for place in places]


def _has_gap(steps: NDArray[np.float64]) -> bool:
    """Return whether a step stands out. A series can change its spacing part of the way."""
    for position, step in enumerate(steps):
        around = [*steps[max(position - 2, 0) : position], *steps[position + 1 : position + 3]]
        before, after = steps[max(position - 3, 0) : position], steps[position + 1 : position + 4]
        is_run = any(len(side) == 3 and (side * _GAP > step).all() for side in (before, after))
        if around and not is_run and step >= _GAP * min(around):
            return True
    return False


def _normal(each: StudySlice) -> NDArray[np.float64]:
    """Return the normal that points to the head, the back or the patient's left."""
    normal = np.cross(each.axes[:3], each.axes[3:])
    return np.asarray(normal * np.sign(normal[np.abs(normal).argmax()]), np.float64)
