"""The drift of one period from its baseline. It is a warning, and never part of a verdict."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from overread.core.records import Record

DriftKind: TypeAlias = Literal["case_mix", "acquisition", "images", "answers", "model"]

TITLES: Mapping[DriftKind, str] = {
    "case_mix": "Case mix",
    "acquisition": "Scanner and view",
    "images": "Image features",
    "answers": "Positive answers",
    "model": "Model identity",
}


class Shift(Record):
    """One difference that is worth a warning. No figure in it rests on under 11 patients.

    Attributes:
        subject: What differs, such as `sex`, `scanner`, a finding or `precision`.
        text: A sentence or two. They may quote a header, a sheet or a server.
        before: The baseline's share, where the text gives one. `after` is the period's.
        p: With Holm's correction over the tests of its kind, if the text gives both shares.
    """

    subject: str
    text: str
    before: float | None = None
    after: float | None = None
    p: float | None = None


class DriftCheck(Record):
    """One kind of drift.

    Attributes:
        state: `none_found` is only about the subjects that were `compared`.
        notes: Sentences on what could not be compared, and on any correction.
    """

    kind: DriftKind
    title: str
    state: Literal["warning", "none_found", "not_compared"]
    compared: tuple[str, ...] = ()
    shifts: tuple[Shift, ...] = ()
    notes: tuple[str, ...] = ()


class Drift(Record):
    """A period's drift: one check of each kind, in the order of `TITLES`."""

    format: Literal[1] = 1
    checks: tuple[DriftCheck, ...]

    @property
    def warnings(self) -> list[str]:
        return [shift.text for check in self.checks for shift in check.shifts]
