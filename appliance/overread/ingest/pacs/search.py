"""This module finds an accession number's studies, and the studies that may be one's prior.

An archive may match loosely, ignore a key or cap its matches, so every match is checked here.
"""

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import combinations

from pydicom import Dataset

from overread.core.instance import Examination
from overread.ingest.images.examination import read_examination
from overread.ingest.images.people import is_placeholder
from overread.ingest.pacs.archive import Study, is_literal

_LONGEST_ACCESSION = 16  # PS3.5 6.2, SH
_EARLIEST, _DAY = date(1902, 1, 1), timedelta(days=1)


class Ambiguous(Exception):
    """An accession number fits studies of several patients, or several numbers of the archive."""


@dataclass(slots=True)
class Search:
    """A search of one archive. `longest` is the most matches that a query has had."""

    find: Callable[[Mapping[str, str]], list[Study]]
    longest: int = 0

    def by_accession(self, number: str, patients: Collection[str] = ()) -> list[Study]:
        """Return the studies with this number, or with this number after leading zeros.

        `patients` are the IDs that the sheet gives. They decide only between several patients.
        """
        if not is_literal(number):
            return []
        found = self._exactly(number)
        if not found and number.isascii() and number.isdecimal() and not number.startswith("0"):
            widths = range(len(number) + 1, _LONGEST_ACCESSION + 1)
            found = [study for width in widths for study in self._exactly(number.zfill(width))]
        if _is_ambiguous(found):
            named = {each.lstrip("0").casefold() for each in patients}
            found = [each for each in found if each.patient.lstrip("0").casefold() in named]
            if not found or _is_ambiguous(found):
                raise Ambiguous
        return list({study.uid: study for study in found}.values())

    def earlier(self, study: Study, kinds: Collection[str]) -> Iterator[Study]:
        """Yield the patient's earlier studies that may be of one of `kinds`, the latest first."""
        now = _examination(study)
        if not (now.date and is_literal(study.patient)) or is_placeholder(study.patient):
            return
        for other in self._of_patient(study, _EARLIEST, date.fromisoformat(now.date)):
            then = _examination(other)
            # Some devices file each view of one examination as a study of its own.
            is_same = other.uid == study.uid or (other.accession or None) == study.accession
            is_earlier = then.date < now.date or "" < then.time < now.time
            if is_earlier and not is_same and _may_be_of(other, kinds):
                yield other

    def _exactly(self, number: str) -> list[Study]:
        found = self._ask({"AccessionNumber": number})
        alike = [e for e in _usable(found) if e.accession.casefold() == number.casefold()]
        return [each for each in alike if each.accession == number] or alike

    def _of_patient(self, study: Study, first: date, last: date) -> Iterator[Study]:
        """Yield the patient's studies of these days, the latest first.

        An archive need not say that it has capped an answer. But one that is shorter than another
        is whole, so the period is split until its answers are, or it is a single day.
        """
        if first > last:
            return
        period = f"{first:%Y%m%d}-{last:%Y%m%d}"
        found = self._ask({"PatientID": study.patient, "StudyDate": period})
        dated = [
            (date.fromisoformat(when.date), when.time, each)
            for each in _usable(found)
            if first.isoformat() <= (when := _examination(each)).date <= last.isoformat()
        ]
        dated.sort(key=lambda each: each[:2], reverse=True)
        if len(found) < self.longest or first == last or not dated:
            yield from (each for *_, each in dated if each.may_be_of_the_patient_of(study))
            return
        middle = dated[len(dated) // 2][0]
        for part in ((middle + _DAY, last), (middle, middle), (first, middle - _DAY)):
            yield from self._of_patient(study, *part)

    def _ask(self, keys: Mapping[str, str]) -> list[Study]:
        found = self.find(keys)
        self.longest = max(self.longest, len(found))
        return found


def _usable(found: Iterable[Study]) -> Iterator[Study]:
    """Yield the matches whose UID names one study. To retrieve an empty one could fetch all."""
    return (each for each in found if re.fullmatch(r"\w[\w.-]*", each.uid, re.ASCII))


def _is_ambiguous(found: Collection[Study]) -> bool:
    return any(
        one.accession != other.accession or not one.may_be_of_the_patient_of(other)
        for one, other in combinations(found, 2)
    )


def _examination(study: Study, modality: str = "") -> Examination:
    header = Dataset()
    header.StudyDate, header.StudyTime = study.date, study.time
    header.StudyDescription = study.description
    return read_examination(header, modality)


def _may_be_of(study: Study, kinds: Collection[str]) -> bool:
    """Return whether the index leaves it open that a study is of one of these kinds.

    A kind is a family of modalities, a body part and a side. Only the images can settle it.
    """
    wanted = [[*kind.split(), ""][:2] for kind in kinds]
    for modality in study.modalities or ("",):
        family, _, place = _examination(study, modality).kind.partition(" ")
        part = place.partition(" ")[0]
        # `CHESTABDOMEN` in a description may be `CHEST` in the images.
        if any(family in ("", f) and (part in p or p in part) for f, p in wanted):
            return True
    return False
