"""This module takes studies, their reports, a label sheet and a question set into a cohort."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from overread.analysis.cases.case_list import SHORT
from overread.analysis.cautions.ingest_cautions import warnings_about
from overread.core.errors import OverreadError
from overread.core.instance import Instance, QuarantineReason
from overread.core.names import checked_name
from overread.core.progress import Progress, unwatched
from overread.ingest import sources
from overread.ingest.exclusion import Reason
from overread.ingest.picking import Filters, RuleChoice
from overread.ingest.sheets.columns import ColumnRole
from overread.ingest.sheets.labels import Hints
from overread.ingest.sources import Source
from overread.services.cohorts.annotations import AnnotationMatches, Annotations
from overread.services.cohorts.header_scan import HeaderScan
from overread.services.cohorts.image_import import ImageImport
from overread.services.cohorts.ingest_warnings import about_cases
from overread.services.cohorts.intake import Intake, resolve_rule
from overread.services.cohorts.listing import count_cohort
from overread.services.cohorts.no_image import require_filters_to_leave_an_image
from overread.services.cohorts.reports.ingesting import ReportIngest
from overread.services.cohorts.reports.taking import ReportOptions
from overread.services.cohorts.summaries import (
    ExcludedFile,
    IngestOutcome,
    IngestPreview,
    IngestSummary,
)
from overread.services.cohorts.undoing import undoable
from overread.services.cohorts.volume_import import import_volumes
from overread.services.cohorts.volumes import settle
from overread.services.folders import Folders
from overread.vault.store import DATABASE, Vault


def ingest(
    folders: Folders,
    vault: Vault,
    cohort: str,
    paths: Sequence[Path],
    *,
    labels: Path | None = None,
    hints: Hints | None = None,
    wording: Path | None = None,
    questions: Path | None = None,
    split: str | None = None,
    reports: ReportOptions | None = None,
    filters: Filters | None = None,
    rule: RuleChoice | None = None,
    dry_run: bool = False,
    progress: Progress = unwatched,
) -> IngestSummary | IngestPreview:
    """Add what is new, and describe the whole cohort. A faulty sheet changes nothing.

    With no `paths`, the rest applies to the images that the cohort has, and reports wait for
    theirs. A dry run reads no pixels, stores nothing, and returns an `IngestPreview`.
    """
    vault.require("ingest.begin")
    checked_name(cohort, "cohort")
    annotations = Annotations.read(labels, hints, wording, questions, split)
    reports = reports or ReportOptions()
    given = {path.absolute() for path in (labels, wording, questions, *reports.paths) if path}
    # To close one of the vault's files would drop this process's locks on it.
    own = list(folders.home.glob(f"{DATABASE}*"))
    files = [source for source in sources.find(paths, own) if source.path.absolute() not in given]
    report_files = sources.find(reports.paths, own)
    if reports.paths and not report_files:
        raise OverreadError(
            "There are no files of reports there.",
            remedy="Give a sheet, a file of HL7, FHIR or DICOM SR, or a folder of reports.",
        )

    with folders.only_one("ingest"):
        intake = Intake(vault, cohort, resolve_rule(vault, cohort, rule or RuleChoice()))
        if not dry_run and vault.cohorts.slices.pending(cohort):
            settle(intake)
        header_scan = HeaderScan(intake, vault.cohorts.instances(cohort))
        known = vault.study_reports.settings(cohort)
        is_about_reports = not (labels or questions) and bool(report_files or (reports and known))
        if not files and (paths or not (header_scan.instances or is_about_reports)):
            raise OverreadError(
                "There are no files there." if paths else f"Cohort {cohort} has no images yet.",
                remedy="Give a folder, a ZIP archive or files of DICOM, PNG or JPEG.",
            )
        roles = {column.role for column in annotations.columns()}
        names_files = bool(questions or roles & {ColumnRole.IMAGE, ColumnRole.FILE})
        header_scan.read(files, progress, names_files=names_files)
        taking = None
        if reports or known or header_scan.has_reports:
            settings = reports.settings(folders, known, annotations.wording)
            encoding = hints.encoding if hints else None
            taking = ReportIngest(settings, report_files, encoding, progress)
        matches = annotations.match(vault, header_scan.identities)
        matches = matches.without_identifiers([e.header.identifiers for e in header_scan.found])
        header_scan.complete(matches.views(header_scan.identities))
        if intake.rule.whole_studies:
            matches = matches.by_study(header_scan.identities)
        header_scan.apply_filters(filters or Filters(), matches.named, split=split is not None)
        require_filters_to_leave_an_image(header_scan)
        if dry_run:
            return _preview(header_scan, matches, files, taking)

        with undoable(vault, cohort):
            stored = _store_all(header_scan, matches, files, taking, progress)
        del annotations, header_scan, matches  # free their memory before the cohort is loaded
        counts, parts = count_cohort(vault, cohort)
        if taking and taking.counts and not counts.images:
            counts = counts.replace(findings={**counts.findings, **taking.counts.labels})
        return IngestSummary(
            cohort=cohort,
            **counts.model_dump(),
            added=stored.added,
            held=stored.held,
            windows_ignored=stored.windows_ignored,
            studies_without_a_case=vault.exclusions.studies_without_a_case(cohort),
            study_parts=parts,
            **(
                taking.outcome(stored.outcome, counts.images) if taking else stored.outcome
            ).model_dump(),
        )


@dataclass(frozen=True, slots=True)
class _Stored:
    """The parts of an `IngestSummary` that cannot be counted from the cohort afterwards."""

    added: int
    held: int
    windows_ignored: int
    outcome: IngestOutcome


def _store_all(
    header_scan: HeaderScan,
    matches: AnnotationMatches,
    files: Sequence[Source],
    taking: ReportIngest | None,
    progress: Progress,
) -> _Stored:
    vault, cohort = header_scan.intake.vault, header_scan.intake.cohort
    vault.cohorts.begin_ingest(cohort, header_scan.intake.rule)
    importing = ImageImport(header_scan, matches.public)
    if header_scan.intake.rule.whole_studies:
        import_volumes(importing, progress)
    importing.run(header_scan.studies(), progress)
    ids = importing.volume_ids | importing.instance_ids
    image_ids = [ids.get(each.source) for each in header_scan.found]
    image_ids += [instance.id for instance in header_scan.instances]
    warnings = matches.attach(vault, cohort, image_ids)
    if taking:
        taking.take(header_scan)
    matcher = settle(header_scan.intake, progress)
    findings = [*matches.annotations.findings, *(taking.settings.findings if taking else ())]
    with vault.cohorts.transaction():
        reasons = (
            (vault.pseudonym("file", file.location), importing.reason(file)) for file in files
        )
        vault.exclusions.record(cohort, reasons)
        vault.exclusions.note_undiagnostic(cohort, header_scan.undiagnostic_studies())
        vault.cohorts.finish_ingest(cohort, findings)
    if taking:
        taking.count(header_scan, matcher)
    return _summarise(importing, matches, image_ids, files, warnings)


def _summarise(
    importing: ImageImport,
    matches: AnnotationMatches,
    image_ids: Sequence[str | None],
    files: Sequence[Source],
    warnings: Sequence[str],
) -> _Stored:
    header_scan = importing.header_scan
    vault, cohort = header_scan.intake.vault, header_scan.intake.cohort
    shown = [each for each in vault.cohorts.instances(cohort) if each.picked or each.kept]
    picked = {each.id: each for each in shown if each.picked}
    held = {each.id: each.hold for each in shown if each.hold}
    excluded = {
        source: Reason.BURNED_IN for source, name in importing.instance_ids.items() if name in held
    }
    names = {name: f"image {name[:SHORT]}" for name in picked}
    names |= {
        instance_id: source.name
        for source, instance_id in importing.instance_ids.items()
        if instance_id in picked and source not in header_scan.excluded
    }
    outcome = matches.outcome(
        image_ids, names, _list_excluded(files, excluded | header_scan.excluded)
    )
    warnings = [*warnings, *_cautions(importing, picked.values()), *outcome.warnings]
    passed = [
        header_scan.excluded.get(each.source) is Reason.NOT_PICKED for each in header_scan.found
    ]
    passed += [instance.id not in picked for instance in header_scan.instances]
    is_whole = header_scan.intake.rule.whole_studies
    if not is_whole and any(passed[position] for position in matches.singled_out):
        warnings.append(
            "Some rows name an image that is not its study's case, and so are unmatched. "
            "In a cohort made with --pick all, each image is a case."
        )
    return _Stored(
        added=importing.counts["added"],
        held=sum(hold is not QuarantineReason.DISCARDED for hold in held.values()),
        windows_ignored=importing.counts["windows_ignored"],
        outcome=outcome.replace(warnings=warnings),
    )


def _cautions(importing: ImageImport, picked: Collection[Instance]) -> Iterator[str]:
    yield from about_cases(importing.header_scan.intake, picked)
    if picked and all(each.hold for each in picked):
        yield "Every image is held for review, so the cohort has no case until one is released."
    if barred := importing.counts["barred"]:
        yield (
            "Earlier cases that proved to be captures, copies, raw images or rejected exposures, "
            f"and are cases no longer: {barred}. Give the labels again, and repeat any audit."
        )
    if replaced := importing.counts["replaced"]:
        is_whole = importing.header_scan.intake.rule.whole_studies
        labels = "its study's labels" if is_whole else "only the labels that were given with it"
        yield f"In {replaced} studies a new image has become the case. It has {labels}."


def _preview(
    header_scan: HeaderScan,
    matches: AnnotationMatches,
    files: Sequence[Source],
    taking: ReportIngest | None,
) -> IngestPreview:
    """Return what an ingest would do if every image rendered and none were held."""
    unit, excluded = header_scan.intake.unit, dict(header_scan.excluded)
    studies = header_scan.studies(with_slices=True)
    contested = {unit(each.identity) for study in studies for c in study for each in c.files}
    barred = header_scan.barred()
    kept = [
        each
        for each in header_scan.instances
        if each.picked and unit(each.identity) not in contested and each.identity.uid not in barred
    ]
    kept += [best.instance for best, *_ in studies if best.instance and not best.files]
    names = {instance.identity.instance: f"image {instance.id[:SHORT]}" for instance in kept}
    for best, *rest in studies:
        names |= {each.identity.instance: each.source.name for each in best.files[:1]}
        passed = (each for other in rest if not other.is_film for each in other.files)
        excluded |= {
            e.source: Reason.NOT_PICKED for e in passed if not header_scan.is_slice(e.header)
        }
    image_ids = [identity.instance for identity in header_scan.identities]
    outcome = matches.outcome(image_ids, names, _list_excluded(files, excluded))
    with_a_case = {each.study for each in header_scan.identities if each.instance in names}
    notes = Counter(note.value for best, *_ in studies for note in best.notes)
    without_a_case = header_scan.undiagnostic_studies() - with_a_case
    warnings = [*outcome.warnings, *warnings_about(notes, len(without_a_case))]
    outcome, findings = outcome.replace(warnings=warnings), matches.label_counts(image_ids, names)
    if taking:
        findings |= taking.preview(header_scan, matches.labels(image_ids, names))
        outcome = taking.outcome(outcome, len(names))
        if taking.counts and not names:
            findings |= taking.counts.labels
    preview = IngestPreview(
        cohort=header_scan.intake.cohort,
        dry_run=True,
        images=len(names),
        findings=findings,
        **outcome.model_dump(),
    )
    readers = matches.reader_counts(image_ids, names)
    return preview.replace(readers=readers) if readers else preview


def _list_excluded(
    files: Sequence[Source], excluded: Mapping[Source, Reason]
) -> list[ExcludedFile]:
    return [
        ExcludedFile(file=file.name, reason=excluded[file]) for file in files if file in excluded
    ]
