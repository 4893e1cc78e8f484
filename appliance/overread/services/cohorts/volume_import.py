"""This module takes an export's CT and MR files into a cohort of whole studies."""

from collections.abc import Iterator

from overread.core.progress import Progress, tracked
from overread.ingest import scan
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import Header
from overread.ingest.parallel import in_parallel
from overread.ingest.sheets.joining import identify
from overread.ingest.sources import Source
from overread.services.cohorts.header_scan import HeaderScan
from overread.services.cohorts.image_import import ImageImport
from overread.services.cohorts.volumes import add_slices, compose_pending, volume_of

_UNWANTED = (Reason.FILTERED, Reason.OTHER_SPLIT)
_FRAMES_A_COMMIT, _BYTES_A_COMMIT = 16, 16 << 20

_Read = tuple[Source, tuple[Header, list[scan.ReadSlice]] | Reason]


def import_volumes(importing: ImageImport, progress: Progress) -> None:
    """Store the slices, compose the volumes, and pass over the other files of their studies."""
    header_scan = importing.header_scan
    intake, excluded = header_scan.intake, header_scan.excluded
    intake.vault.cohorts.slices.withdraw(intake.cohort, header_scan.withdrawn)
    _store_slices(header_scan, progress)
    before = {each.id for each in header_scan.instances}
    studies = {study for study, _ in header_scan.series}
    with_values = {study for study in studies if _has_values(header_scan, study)}
    compose_pending(intake)

    volumes = {study: volume_of(intake, study) for study in studies}
    for (study, series), files in header_scan.series.items():
        volume = volumes[study]
        if not volume or volume.place.series != intake.vault.pseudonym("series", series):
            blank = Reason.DUPLICATE if study in with_values else Reason.BLANK
            for source in files.sources:
                excluded.setdefault(source, Reason.NOT_PICKED if volume else blank)
    for each in header_scan.found:
        if (volume := volumes.get(each.identity.study)) and volume.picked:
            if not header_scan.is_slice(each.header):
                excluded.setdefault(each.source, Reason.NOT_PICKED)
            # Each of the study's files stands for the volume, when a row or a question names it.
            importing.volume_ids[each.source] = volume.id
    new = (each for each in volumes.values() if each and each.id not in before)
    importing.counts["added"] += sum(not each.hold for each in new)


def _has_values(header_scan: HeaderScan, study: str) -> bool:
    intake = header_scan.intake
    return any(e.extremes for e in intake.vault.cohorts.slices.of_study(intake.cohort, study))


def _store_slices(header_scan: HeaderScan, progress: Progress) -> None:
    intake, excluded = header_scan.intake, header_scan.excluded
    wanted: dict[Source, int] = {}
    samples = {each.source: each.header.samples for each in header_scan.found}
    for files in header_scan.series.values():
        reasons = [excluded.pop(each, None) for each in files.scanned]
        if reasons[0] and all(each in _UNWANTED for each in reasons):
            excluded |= dict.fromkeys(files.sources, reasons[0])
        else:
            wanted |= dict.fromkeys(files.sources, max(samples[each] for each in files.scanned))
    if not wanted:
        return

    def read(source: Source) -> _Read:
        try:
            return source, scan.read_slices(source, intake.rule.series)
        except Excluded as exclusion:
            return source, exclusion.reason

    sources = tracked(list(wanted), "Storing slices", progress)
    for batch in _batches(in_parallel(read, sources, wanted.__getitem__)):
        with intake.vault.cohorts.transaction():
            for source, found in batch:
                if isinstance(found, Reason):
                    excluded[source] = found
                    continue
                header, frames = found
                identity = identify(header, source.location, source.name, intake.vault.pseudonym)
                if identity.uid in header_scan.withdrawn:
                    excluded[source] = Reason.REJECTED
                    continue
                reason = add_slices(intake, header, identity, frames)
                if reason and reason is not Reason.DUPLICATE:
                    excluded[source] = reason


def _batches(files: Iterator[_Read]) -> Iterator[list[_Read]]:
    """Group the files for one commit each, by their frames and bytes, so that few are in memory."""
    batch, frames, size = [], 0, 0
    for source, found in files:
        batch.append((source, found))
        slices = [] if isinstance(found, Reason) else found[1]
        frames += len(slices) or 1
        size += sum(len(each.packed.data) for each in slices if each.packed)
        if frames >= _FRAMES_A_COMMIT or size >= _BYTES_A_COMMIT:
            yield batch
            batch, frames, size = [], 0, 0
    yield batch
