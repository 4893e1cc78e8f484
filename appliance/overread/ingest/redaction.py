"""This module cuts a patient's known identifiers out of a text."""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from datetime import date

REMOVED = "[removed]"


@dataclass(frozen=True, slots=True, repr=False)
class Identifiers:
    """What a header says of who its patient is. It is never stored.

    Attributes:
        names: As DICOM writes them, with the family name first.
    """

    names: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    born: date | None = None

    def cut_from(self, written: str) -> str:
        """Return an indication without them. A model is sent it, so a name goes in any case."""
        names = [form for name in self.names for form in _name_forms(name)]
        for number in sorted(self.numbers, key=len, reverse=True):
            # A long number can be run together with its label, as in `MRN0012345`.
            if len(digits := number.lstrip("0")) >= 5 and not number.isalpha():
                written = re.sub(rf"(?i)(?<!\d)0*{re.escape(digits)}(?!\d)", REMOVED, written)
        dates = _date_forms(self.born) if self.born else ()
        return without_identifiers(written, names, [*self.numbers, *dates], in_any_case=True)


def without_identifiers(
    written: str, personal: Collection[str], numbers: Iterable[str], *, in_any_case: bool = False
) -> str:
    """Return a text without these values, and without each word of the `personal` ones.

    A word in lower case is kept unless `in_any_case`: "small" stays for Mrs Small.
    """

    def replacement(found: re.Match[str]) -> str:
        return (
            found[0] if not in_any_case and found[0].isalpha() and found[0].islower() else REMOVED
        )

    names = re.findall(r"[^\W\d_]{3,}", " ".join(personal))
    for secret in sorted({*personal, *numbers, *names}, key=len, reverse=True):
        if len(secret) >= 3 and secret.casefold() in written.casefold():
            written = re.sub(rf"(?i)(?<!\w){re.escape(secret)}(?!\w)", replacement, written)
    return written


def _name_forms(name: str) -> Iterator[str]:
    family, given, *_ = *name.split("^"), ""
    # A name of two letters is cut only beside the other.
    yield from (name, f"{given} {family}".strip(), f"{family} {given}".strip())
    yield from (f"{family}, {given}", f"{family}{given}") if given else ()


def _date_forms(day: date) -> Iterator[str]:
    yield f"{day:%Y%m%d}"
    for month in (f"{day:%b}", f"{day:%B}"):
        for number in (day.day, f"{day:%d}"):
            yield from (mark.join((str(number), month, str(day.year))) for mark in ("", " ", "-"))
            yield from (f"{month} {number}{mark} {day.year}" for mark in ("", ","))
    for mark in "-/.":
        yield f"{day.year}{mark}{day.month:02}{mark}{day.day:02}"
        for one, other in ((day.day, day.month), (day.month, day.day)):
            for year in (day.year, f"{day:%y}"):
                yield f"{one:02}{mark}{other:02}{mark}{year}"
                yield f"{one}{mark}{other}{mark}{year}"
