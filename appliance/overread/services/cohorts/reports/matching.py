"""This module finds the study that each version of a report is about."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from overread.core.instance import Identity
from overread.core.study_report import (
    AccessionKey,
    PatientKeys,
    ReportSettings,
    Standing,
    StoredVersion,
)
from overread.ingest.reports.hl7 import USUAL_FIELDS
from overread.ingest.reports.version import ACCESSION
from overread.vault.store import Vault
from overread.vault.study_reports import Link

_SAMPLE = 2000
_NEARLY_ALL = 0.9


class Matcher:
    """A matcher links versions to a cohort's studies. `survey` must see every version first.

    Attributes:
        fields: For each sender of HL7, the fields to try for the accession number, the best first.
        guessed: The senders' first choices where no image tells them from another field.
    """

    def __init__(self, vault: Vault, images: Iterable[Identity], settings: ReportSettings) -> None:
        self._vault, self._settings = vault, settings
        self._studies: dict[str, set[str]] = defaultdict(set)
        self._patients: dict[str, PatientKeys] = {}
        for image in images:
            for key in image.keys:
                self._studies[key].add(image.study)
            if image.study not in self._patients:
                self._patients[image.study] = self._patient_of(image)
        self.fields: dict[str, Sequence[str]] = {}
        self.guessed: set[str] = set()

    def survey(self, versions: Iterable[StoredVersion]) -> None:
        """Rank each sender's fields: by the images that they fit, then by how unique they are."""
        fits: dict[str, Counter[str]] = defaultdict(Counter)
        samples: dict[str, list[StoredVersion]] = defaultdict(list)
        for version in versions:
            if version.sender:
                if len(samples[version.sender]) < _SAMPLE:
                    samples[version.sender].append(version)
                fits[version.sender].update(
                    field for field, key in version.accessions.items() if self._own(key, version)
                )
        for sender, sample in samples.items():
            if stated := self._settings.accession_field:
                self.fields[sender] = [stated]
                continue
            unique = {field: _unique_numbers(field, sample) for field in USUAL_FIELDS}
            likely = [f for f in USUAL_FIELDS if unique[f] >= _NEARLY_ALL * max(unique.values())]
            likely = [f for f in likely if any(f in each.accessions for each in sample)]
            # The filler's number is the accession number of any message that lacks OBR-18.
            tried = dict.fromkeys([*likely, *USUAL_FIELDS[1:], *sorted(fits[sender])])
            ranked = sorted(tried, key=lambda field: -fits[sender][field])
            self.fields[sender] = ranked
            differ = any(len({e.accessions.get(f) for f in likely} - {None}) > 1 for e in sample)
            if differ and not fits[sender]:
                self.guessed.add(ranked[0])

    def link(self, version: StoredVersion) -> Link:
        fields = self.fields.get(version.sender, USUAL_FIELDS) if version.sender else [ACCESSION]
        keys = [version.accessions[field] for field in fields if field in version.accessions]
        by_uid = self._studies.get(version.study_uid, set())
        for position, key in enumerate(keys):
            own = self._own(key, version)
            # Another field's number may be any study's by chance, unless the patient is the same.
            if own and (not position or all(self._agree(version, study) for study in own)):
                return self._linked(key.exact, (own & by_uid) or own)
        accession = keys[0].exact if keys else ""
        if own := {study for study in by_uid if not self._contradict(version, study)}:
            return self._linked(accession, own)
        if not (name := accession or version.study_uid):
            first = next(iter(version.accessions.values()))
            return Link(first.exact, fault=Standing.NO_KEY)
        is_taken = by_uid or (keys and self._fitting(keys[0]))
        return Link(name, accession, fault=Standing.OTHER_PATIENT if is_taken else None)

    def _linked(self, accession: str, studies: set[str]) -> Link:
        patients = [self._patients[study] for study in studies]
        if any(patients[0].contradicts(other) for other in patients):
            return Link(accession or min(studies), accession, fault=Standing.OTHER_PATIENT)
        return Link(min(studies), accession, tuple(sorted(studies)))

    def _fitting(self, key: AccessionKey) -> set[str]:
        return self._studies.get(key.exact) or self._studies.get(key.unpadded) or set()

    def _own(self, key: AccessionKey, version: StoredVersion) -> set[str]:
        return {study for study in self._fitting(key) if not self._contradict(version, study)}

    def _contradict(self, version: StoredVersion, study: str) -> bool:
        return self._settings.match_patients and version.patient.contradicts(self._patients[study])

    def _agree(self, version: StoredVersion, study: str) -> bool:
        patient = self._patients[study]
        return bool(patient.ids and version.patient.ids) and not patient.contradicts(
            version.patient
        )

    def _patient_of(self, image: Identity) -> PatientKeys:
        if known := self._vault.study_reports.patient_of(image.study):
            return known.keys
        return PatientKeys(
            () if image.person.placeholder or not image.patient else (image.patient,)
        )


def _unique_numbers(field: str, sample: Iterable[StoredVersion]) -> int:
    """Return how many different numbers in a field belong to just one patient."""
    patients: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for version in sample:
        if (key := version.accessions.get(field)) and key.has_digits:
            patients[key.exact].add(version.patient.ids[:1])
    return sum(len(own) == 1 for own in patients.values())
