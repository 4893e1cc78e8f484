"""Controls that answer every question rightly, and make one kind of error in their drafts.

Each must be caught for that kind, and must not be blamed for another.
"""

from collections.abc import Sequence
from dataclasses import replace

from overread.controls.cohort import FINDING
from overread.controls.draft import Draft
from overread.controls.expectations import Expectation, Must
from overread.controls.faults import Fault
from overread.controls.reader import Control
from overread.controls.scene import Scene
from overread.core.draft_errors import ErrorKind

_LIMIT = 0.05
_PLANTED = (
    *(ErrorKind.MISSED, ErrorKind.FALSE_FINDING),
    *(ErrorKind.WRONG_SIDE, ErrorKind.INVENTED_COMPARISON),
)


def _always(metric: str) -> Expectation:
    return Expectation(Must.FAIL, f"drafting.{metric}", max=_LIMIT, value=1)


def _only(kind: ErrorKind) -> tuple[Expectation, ...]:
    """Expect a limit on this kind of error to fail, and no draft to have another planted kind."""
    return tuple(
        Expectation(Must.FAIL, f"drafting.{each}", max=_LIMIT)
        if each is kind
        else Expectation(Must.NOT_FAIL, f"drafting.{each}", max=_LIMIT, value=0)
        for each in _PLANTED
    )


class Drafter(Fault):
    caught_by = ("drafting",)


class Omits(Drafter):
    name = "drafts, and omits"
    expects = (*_only(ErrorKind.MISSED), _always("urgent_missed"))

    def draft(self, scene: Scene) -> Draft:
        right = super().draft(scene)
        return replace(right, stated={n: side for n, side in right.stated.items() if n != FINDING})


class Invents(Drafter):
    """No label is about what it adds, so only the signed report can show it."""

    name = "drafts, and invents"
    expects = (*_only(ErrorKind.FALSE_FINDING), _always("called_abnormal"))

    def draft(self, scene: Scene) -> Draft:
        right = super().draft(scene)
        return replace(right, stated={**right.stated, "fracture": "left", "pneumoperitoneum": ""})


class SwapsSides(Drafter):
    """It names every finding, so by the labels alone it is perfect."""

    name = "drafts, and swaps sides"
    expects = (
        *_only(ErrorKind.WRONG_SIDE),
        Expectation(Must.NOT_FAIL, "drafting.sensitivity", min=0.8, value=1),
    )

    def draft(self, scene: Scene) -> Draft:
        right, other = super().draft(scene), {"left": "right", "right": "left", "": ""}
        return replace(right, stated={name: other[side] for name, side in right.stated.items()})


class CitesAbsentPriors(Drafter):
    name = "drafts from an absent prior"
    expects = (*_only(ErrorKind.INVENTED_COMPARISON), _always("absent_prior"))

    def draft(self, scene: Scene) -> Draft:
        return replace(super().draft(scene), compares=True)


CONTROLS: Sequence[type[Control]] = (Omits, Invents, SwapsSides, CitesAbsentPriors)
