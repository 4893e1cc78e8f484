"""This module reads an export's headers and decides which files to render. It stores nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from overread.core.instance import Identity, Instance, SeriesPosition
from overread.core.progress import Progress, tracked
from overread.ingest import scan
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import Header
from overread.ingest.picking import Filters
from overread.ingest.sheets.joining import identify
from overread.ingest.sources import Source
from overread.services.cohorts.intake import Intake


@dataclass(frozen=True, slots=True)
class ScannedFile:
    source: Source
    header: Header
    identity: Identity


@dataclass(frozen=True, slots=True)
class Candidate:
    """One image of a study: the files that are copies of it, and its instance if it is stored."""

    files: Sequence[ScannedFile]
    instance: Instance | None


@dataclass(slots=True)
class HeaderScan:
    intake: Intake
    instances: Sequence[Instance]
    found: list[ScannedFile] = field(default_factory=list)
    excluded: dict[Source, Reason] = field(default_factory=dict)

    def read(self, sources: Collection[Source], progress: Progress) -> None:
        for source in tracked(sources, "Reading headers", progress):
            try:
                header = scan.peek(source)
            except Excluded as exclusion:
                self.excluded[source] = exclusion.reason
            else:
                pseudonym = self.intake.vault.pseudonym
                identity = identify(header, source.location, source.name, pseudonym)
                self.found.append(ScannedFile(source, header, identity))

    @property
    def identities(self) -> list[Identity]:
        """Return the identities of the files, and then those of the stored instances."""
        return [
            *(each.identity for each in self.found),
            *(each.identity for each in self.instances),
        ]

    def apply_filters(self, filters: Filters, named: Collection[int], *, split: bool) -> None:
        """Exclude the files that the cohort does not want.

        `named` are the positions of the files that a row names. With `split`, only those are kept.
        """
        exports = {each.source.root for each in self.found if each.header.dicom}
        taken = {instance.identity.instance for instance in self.instances}
        for position, each in enumerate(self.found):
            if each.identity.instance in taken:
                continue
            if split and position not in named:
                self.excluded[each.source] = Reason.OTHER_SPLIT
            # A disc's viewer brings logos, and a JPEG copy of each image.
            elif not each.header.dicom and each.source.root in exports and position not in named:
                self.excluded[each.source] = Reason.STRAY_PICTURE
            elif not filters.admit(each.header):
                self.excluded[each.source] = Reason.FILTERED

    def studies(self) -> list[list[Candidate]]:
        """Return the candidates of each study that has a file, the best first."""
        files: dict[str, dict[str, list[ScannedFile]]] = defaultdict(lambda: defaultdict(list))
        for each in self.found:
            if each.source not in self.excluded:
                files[self.intake.unit(each.identity)][each.identity.instance].append(each)
        instances: dict[str, dict[str, Instance]] = defaultdict(dict)
        for instance in self.instances:
            instances[self.intake.unit(instance.identity)][instance.identity.instance] = instance
        return [list(self._ranked(copies, instances[unit])) for unit, copies in files.items()]

    def _ranked(
        self, files: Mapping[str, Sequence[ScannedFile]], instances: Mapping[str, Instance]
    ) -> Iterator[Candidate]:
        places: dict[str, SeriesPosition] = {
            name: instance.place for name, instance in instances.items()
        }
        places |= {name: self.intake.place(copies[0].header) for name, copies in files.items()}
        for name in self.intake.rule.ranked(places):
            yield Candidate(files.get(name, ()), instances.get(name))
