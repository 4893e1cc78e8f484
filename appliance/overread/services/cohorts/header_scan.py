"""This module reads an export's headers and decides which files to render. It stores nothing."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath

from overread.core.case_notes import CaseNote
from overread.core.instance import Identity, ImageKind, Instance, SeriesPosition
from overread.core.progress import Progress, tracked
from overread.core.study import FRONTAL, LATERAL
from overread.ingest import scan
from overread.ingest.exclusion import (
    UNDIAGNOSTIC,
    Excluded,
    Reason,
    RejectionNote,
    StructuredReport,
)
from overread.ingest.images.header import Header
from overread.ingest.images.views import view_in
from overread.ingest.picking import Filters
from overread.ingest.reports.reading import versions_in
from overread.ingest.sheets.joining import identify, image_pseudonym
from overread.ingest.sources import Source
from overread.services.cohorts.intake import Intake

_RIVALS = 8


@dataclass(frozen=True, slots=True)
class ScannedFile:
    source: Source
    header: Header
    identity: Identity


@dataclass(frozen=True, slots=True)
class Candidate:
    """One image of a study: the files that are copies of it, and its instance if it is stored.

    `is_film` says that a whole study keeps it beside the best.
    """

    files: Sequence[ScannedFile]
    instance: Instance | None
    notes: tuple[CaseNote, ...] = ()
    is_secondary: bool = False
    is_film: bool = False


@dataclass(slots=True)
class SeriesFiles:
    """The files of one CT or MR series. `scanned` are those whose headers are kept."""

    sources: list[Source] = field(default_factory=list)
    scanned: list[Source] = field(default_factory=list)


@dataclass(slots=True)
class HeaderScan:
    """A scan holds an export's headers.

    Attributes:
        withdrawn: The pseudonyms of the UIDs that its rejection notes list.
        spared: Those of stored images whose UID a file that is left out only borrows.
        series: The slices of whole studies, by their study and their series.
        structured: Its Structured Reports. With `has_reports`, one at least is a radiologist's.
    """

    intake: Intake
    instances: Sequence[Instance]
    found: list[ScannedFile] = field(default_factory=list)
    excluded: dict[Source, Reason] = field(default_factory=dict)
    withdrawn: set[str] = field(default_factory=set)
    spared: set[str] = field(default_factory=set)
    series: dict[tuple[str, str], SeriesFiles] = field(default_factory=dict)
    structured: list[Source] = field(default_factory=list)
    has_reports: bool = False

    def is_slice(self, header: Header) -> bool:
        return self.intake.rule.whole_studies and bool(header.stack)

    def read(
        self, sources: Collection[Source], progress: Progress, *, names_files: bool = False
    ) -> None:
        """Read the headers. One stands for a whole series, unless a sheet `names_files`."""
        pseudonym = self.intake.vault.pseudonym
        for source in tracked(sources, "Reading headers", progress):
            try:
                header = scan.peek(source)
            except Excluded as exclusion:
                self.excluded[source] = exclusion.reason
                if isinstance(exclusion, RejectionNote):
                    self.withdrawn |= {image_pseudonym(uid, pseudonym) for uid in exclusion.uids}
                elif isinstance(exclusion, StructuredReport):
                    self.structured.append(source)
                    self.has_reports = self.has_reports or bool(versions_in(exclusion.dataset))
            else:
                identity = identify(header, source.location, source.name, pseudonym)
                if self.is_slice(header):
                    files = self.series.setdefault((identity.study, header.stack), SeriesFiles())
                    files.sources.append(source)
                    if files.scanned and not names_files:
                        continue
                    files.scanned.append(source)
                self.found.append(ScannedFile(source, header, identity))

    def complete(self, views: Mapping[int, str]) -> None:
        """Add to each header what other files say: that it was rejected, and a view that it lacks.

        `views` are the sheet's, by position. A picture's name serves where the sheet has none.
        """
        exclusions, cohort = self.intake.vault.exclusions, self.intake.cohort
        stored = {each.identity.instance: each.place.view for each in self.instances}
        for position, each in enumerate(self.found):
            place, uid = each.header.place, each.identity.uid
            if uid in self.withdrawn or exclusions.is_withdrawn(cohort, uid):
                place = place.of_kind(ImageKind.REJECTED)
            if not place.view and not each.header.partial:
                named = "" if each.header.dicom else _view_in_name(each.source)
                view = views.get(position) or stored.get(each.identity.instance) or named
                place = replace(place, view=view, series="" if view else place.series)
            if place != each.header.place:
                self.found[position] = replace(each, header=replace(each.header, place=place))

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
        rule = self.intake.rule
        usable = {e.identity.uid for e in self.instances if not rule.reason_against(e.place)}
        for position, each in enumerate(self.found):
            if reason := rule.reason_against(each.header.place):
                self.excluded[each.source] = reason
                is_copy = reason is not Reason.REJECTED
                if is_copy and each.identity.uid in usable and self.borrows_uid(each):
                    self.spared.add(each.identity.uid)
            elif each.identity.instance in taken:
                continue
            elif split and position not in named:
                self.excluded[each.source] = Reason.OTHER_SPLIT
            # A disc's viewer brings logos, and a JPEG copy of each image.
            elif not each.header.dicom and each.source.root in exports and position not in named:
                self.excluded[each.source] = Reason.STRAY_PICTURE
            elif not filters.admit(each.header):
                self.excluded[each.source] = Reason.FILTERED

    def borrows_uid(self, file: ScannedFile) -> bool:
        """Return whether a file is another picture than the one that is stored with its UID."""
        uid, intake = file.identity.uid, self.intake
        if not intake.vault.cohorts.instances(intake.cohort, "uid", uid):
            return False
        try:
            _, picture = scan.read(file.source, intake.rule.position)
        except Excluded:
            return False
        return not intake.shows(uid, picture)

    def barred(self) -> dict[str, ImageKind]:
        """Return the kind of each image that cannot be a case, by the pseudonym of its UID."""
        rule = self.intake.rule
        # A tool can give its marked-up copy the very UID of the film.
        usable = {e.identity.uid for e in self.found if not rule.reason_against(e.header.place)}
        kinds = {
            each.identity.uid: each.header.place.kind
            for each in self.found
            if each.identity.uid not in usable and each.identity.uid not in self.spared
        }
        return kinds | dict.fromkeys(self.withdrawn, ImageKind.REJECTED)

    def undiagnostic_studies(self) -> set[str]:
        """Return the studies of which every file is left out for its kind."""
        studies = {each.identity.study for each in self.found}
        return studies - {
            each.identity.study
            for each in self.found
            if self.excluded.get(each.source) not in UNDIAGNOSTIC
        }

    def studies(self, *, with_slices: bool = False) -> list[list[Candidate]]:
        """Return the candidates of each study that has a file, the best first.

        The slices of a whole study are imported apart, and only a dry run counts them here.
        """
        files: dict[str, dict[str, list[ScannedFile]]] = defaultdict(lambda: defaultdict(list))
        for each in self.found:
            if each.source not in self.excluded and (with_slices or not self.is_slice(each.header)):
                files[self.intake.unit(each.identity)][each.identity.instance].append(each)
        instances: dict[str, dict[str, Instance]] = defaultdict(dict)
        barred = self.barred()
        for instance in self.instances:
            if instance.identity.uid in barred or self.intake.rule.reason_against(instance.place):
                continue
            instances[self.intake.unit(instance.identity)][instance.identity.instance] = instance
        # A file outranks its stored instance, whose kind an earlier release did not record.
        known = {e.identity.instance: (e.identity.study, e.place) for e in self.instances}
        known |= {e.identity.instance: (e.identity.study, e.header.place) for e in self.found}
        with_original = {study for study, place in known.values() if place.kind.is_primary}
        return [
            list(self._ranked(copies, instances[unit], with_original))
            for unit, copies in files.items()
        ]

    def _ranked(
        self,
        files: Mapping[str, Sequence[ScannedFile]],
        instances: Mapping[str, Instance],
        with_original: Collection[str],
    ) -> Iterator[Candidate]:
        has_original = any(copies[0].identity.study in with_original for copies in files.values())
        places: dict[str, SeriesPosition] = {
            name: instance.place for name, instance in instances.items()
        }
        places |= {name: self.intake.place(copies[0].header) for name, copies in files.items()}
        uids = {name: instance.identity.uid for name, instance in instances.items()}
        uids |= {name: copies[0].identity.uid for name, copies in files.items()}
        rule = self.intake.rule
        ranked = rule.ranked(places, uids)
        films = rule.further_films(ranked[0], places, uids)
        for position, name in enumerate(ranked):
            # An image is taken only if those before it failed, so they are not its rivals.
            rest = {each: places[each] for each in ranked[position : position + _RIVALS]}
            notes = rule.notes_on(name, rest, uids, has_original=has_original)
            is_secondary = places[name].kind in (ImageKind.SECONDARY, ImageKind.MAYBE_MARKED_UP)
            copies = files.get(name, ())
            yield Candidate(copies, instances.get(name), notes, is_secondary, name in films)


def _view_in_name(source: Source) -> str:
    """Return the view that a picture's name states, or else that its folder is named for."""
    path = PurePosixPath(source.name)
    # In a hash or a UUID, letters between digits are no word.
    stem = re.sub(r"[^\W_]*\d[^\W\d_]+\d[^\W_]*", "", path.stem)
    folder = "" if re.search(r"\d", path.parent.name) else path.parent.name
    view = view_in(stem) or view_in(folder)
    return view if view in (*FRONTAL, *LATERAL) else ""
