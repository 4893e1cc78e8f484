"""This module checks each object that an archive sends for a study, and stores it if it belongs."""

import hashlib
import io
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from pydicom import Dataset, dcmread

from overread.ingest import limits
from overread.ingest.exclusion import Excluded
from overread.ingest.images.dicom import read_any_dataset, text, untrusted
from overread.ingest.images.header import Header, read_header
from overread.ingest.pacs.archive import Incomplete, Study
from overread.ingest.sheets.joining import identify
from overread.services.cohorts.listen import FAULTS, ReceiverSession


@dataclass(slots=True, repr=False)
class Delivery:
    """What has come of one study, over all the tries to retrieve it.

    Attributes:
        wanted_kinds: For a study that may be a prior, the kinds that would make it one. Nothing of
            it is stored until an image of such a kind has come.
        outcomes: What became of each object: `stored`, or the reason that it was not.
        kinds: The kinds of its diagnostic images, as `Examination.kind` has them.
        filed_as: The pseudonyms of the study and the patient that it was stored under.
        refused: The number of objects that were of another study, patient or accession number.
    """

    session: ReceiverSession
    study: Study
    wanted_kinds: Collection[str] = ()
    outcomes: Counter[str] = field(default_factory=Counter)
    kinds: set[str] = field(default_factory=set)
    filed_as: set[tuple[str, str]] = field(default_factory=set)
    refused: int = 0
    _seen: set[str] = field(default_factory=set)
    _strays: set[str] = field(default_factory=set)
    _waiting: list[tuple[bytes, Header]] = field(default_factory=list)

    @property
    def has_faults(self) -> bool:
        return any(outcome in FAULTS for outcome in self.outcomes)

    def take(self, content: bytes) -> None:
        """Take an object, unless an earlier try brought it."""
        try:
            with untrusted():
                dataset = read_any_dataset(io.BytesIO(content))
                header = read_header(dataset)
        except Excluded as exclusion:
            if _is_new(hashlib.sha256(content).hexdigest(), self._seen):
                self.outcomes[exclusion.reason] += 1
            return
        name = header.keys.get("image") or hashlib.sha256(content).hexdigest()
        if header.keys.get("study") != self.study.uid:
            self.refused += _is_new(name, self._strays)
        elif _is_new(name, self._seen):
            self._take_own(content, dataset, header)

    def require_whole(self) -> None:
        """Raise unless as many objects have come as the archive's index counts."""
        if len(self._seen) < max(self.study.objects, 1):
            of = f" of {self.study.objects}" if self.study.objects else ""
            raise Incomplete(
                f"The archive sent {len(self._seen)}{of} objects of a study.",
                remedy="Run the same command later, in case the study was offline.",
            )

    def finish(self) -> None:
        """Record that the study came whole, unless one of its objects could not be used."""
        if not self.has_faults:
            intake = self.session.intake
            intake.vault.pulls.mark_whole(intake.cohort, (study for study, _ in self.filed_as))

    def close(self) -> None:
        """Free what only the retrieval needed."""
        for held in (self._seen, self._strays, self._waiting):
            held.clear()

    def _take_own(self, content: bytes, dataset: Dataset, header: Header) -> None:
        if self._contradicts(dataset):
            self.refused += 1
            return
        if self.study.accession and "accession" not in header.keys:
            content, header = _with_accession(content, header, self.study.accession)
        is_image, kind = "Rows" in dataset, header.examination.kind
        is_shown = is_image and header.place.kind.is_diagnostic
        is_wanted = not self.wanted_kinds or kind in self.wanted_kinds
        if is_shown and is_wanted and self.session.filters.admit(header):
            self.kinds.add(kind)
        if is_wanted or not is_image:
            self._waiting.append((content, header))
        if self.kinds or not self.wanted_kinds:
            self._store_waiting()
        elif sum(len(each) for each, _ in self._waiting) > limits.FILE_BYTES:
            self._waiting.pop()

    def _contradicts(self, dataset: Dataset) -> bool:
        """Return whether an object names another patient or order than the index does."""
        stated = {"PatientID": self.study.patient, "AccessionNumber": self.study.accession}
        return any(
            indexed and text(dataset, keyword).casefold() not in ("", indexed.casefold())
            for keyword, indexed in stated.items()
        )

    def _store_waiting(self) -> None:
        vault, cohort = self.session.intake.vault, self.session.intake.cohort
        while self._waiting:
            content, header = self._waiting.pop(0)
            identity = identify(header, "", "", vault.pseudonym)
            if (filed := (identity.study, identity.patient)) not in self.filed_as:
                # Before anything is stored, so that the mark outlives a pull that is killed.
                vault.pulls.mark_partial(cohort, *filed)
                self.filed_as.add(filed)
            self.outcomes[self.session.keep(content)] += 1


def _is_new(name: str, seen: set[str]) -> bool:
    """Add a name to those seen, and return whether it was missing."""
    is_new = name not in seen
    seen.add(name)
    return is_new


def _with_accession(content: bytes, header: Header, number: str) -> tuple[bytes, Header]:
    """Give an object the number that only the archive's index has, so that its report finds it."""
    try:
        with untrusted():
            dataset = dcmread(io.BytesIO(content), force=True)
            dataset.AccessionNumber = number
            dataset.save_as(stream := io.BytesIO())
            return stream.getvalue(), read_header(dataset)
    except Excluded:  # the intake gives the reason
        return content, header
