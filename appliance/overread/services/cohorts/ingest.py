"""This module takes studies, a label sheet and a question set into a cohort."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from overread.analysis.case_list import SHORT
from overread.analysis.cohort_summary import summarise_cohort
from overread.core.errors import OverreadError
from overread.core.instance import Instance, QuarantineReason
from overread.core.names import checked_name
from overread.core.progress import Progress, tracked, unwatched
from overread.ingest import scan, sources
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import LATERAL
from overread.ingest.parallel import in_parallel
from overread.ingest.picking import Filters, RuleChoice
from overread.ingest.sheets.labels import Hints
from overread.ingest.sources import Source
from overread.services.cohorts.annotations import AnnotationMatches, Annotations
from overread.services.cohorts.header_scan import Candidate, HeaderScan, ScannedFile
from overread.services.cohorts.intake import Intake, Rendered, resolve_rule
from overread.services.cohorts.summaries import (
    ExcludedFile,
    IngestOutcome,
    IngestPreview,
    IngestSummary,
)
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
    filters: Filters | None = None,
    rule: RuleChoice | None = None,
    dry_run: bool = False,
    progress: Progress = unwatched,
) -> IngestSummary | IngestPreview:
    """Add what is new, and describe the whole cohort. A faulty sheet changes nothing.

    With no `paths`, the sheet or the questions apply to the images that the cohort has. A dry run
    reads headers only, writes nothing, and returns an `IngestPreview`.
    """
    vault.require("ingest.begin")
    checked_name(cohort, "cohort")
    annotations = Annotations.read(labels, hints, wording, questions, split)
    given = {path.absolute() for path in (labels, wording, questions) if path}
    # To close one of the vault's files would drop this process's locks on it.
    own = list(folders.home.glob(f"{DATABASE}*"))
    files = [source for source in sources.find(paths, own) if source.path.absolute() not in given]

    with folders.only_one("ingest"):
        intake = Intake(vault, cohort, resolve_rule(vault, cohort, rule or RuleChoice()))
        header_scan = HeaderScan(intake, vault.cohorts.instances(cohort))
        if not files and (paths or not header_scan.instances):
            raise OverreadError(
                "There are no files there." if paths else f"Cohort {cohort} has no images yet.",
                remedy="Give a folder, a ZIP archive or files of DICOM, PNG or JPEG.",
            )
        header_scan.read(files, progress)
        matches = annotations.match(vault, header_scan.identities)
        header_scan.apply_filters(filters or Filters(), matches.named, split=split is not None)
        if dry_run:
            return _preview(header_scan, matches, files)

        stored = _store_all(header_scan, matches, files, progress)
        del annotations, header_scan, matches  # free their memory before the cohort is loaded
        counts = summarise_cohort(vault.cohorts.load(cohort), vault.cohorts.findings(cohort))
        return IngestSummary(
            cohort=cohort,
            **counts.model_dump(),
            added=stored.added,
            held=stored.held,
            windows_ignored=stored.windows_ignored,
            **stored.outcome.model_dump(),
        )


@dataclass(frozen=True, slots=True)
class _Stored:
    """The parts of an `IngestSummary` that cannot be counted from the cohort afterwards."""

    added: int
    held: int
    windows_ignored: int
    outcome: IngestOutcome


def _store_all(
    header_scan: HeaderScan, matches: AnnotationMatches, files: Sequence[Source], progress: Progress
) -> _Stored:
    vault, cohort = header_scan.intake.vault, header_scan.intake.cohort
    vault.cohorts.begin_ingest(cohort, header_scan.intake.rule)
    importing = _ImageImport(header_scan, matches.public)
    importing.run(header_scan.studies(), progress)
    image_ids = [importing.instance_ids.get(each.source) for each in header_scan.found]
    image_ids += [instance.id for instance in header_scan.instances]
    with vault.cohorts.transaction():
        warnings = matches.attach(vault, cohort, image_ids)
        reasons = (
            (vault.pseudonym("file", file.location), importing.reason(file)) for file in files
        )
        vault.cohorts.exclude(cohort, reasons)
        vault.cohorts.finish_ingest(cohort, matches.annotations.findings)
    return _summarise(importing, matches, image_ids, files, warnings)


@dataclass(slots=True)
class _ImageImport:
    """An import renders and stores the best usable image of each study.

    `public` are the positions of the files that a published question set names.
    """

    header_scan: HeaderScan
    public: Iterable[int]
    instance_ids: dict[Source, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    _seen: set[str] = field(default_factory=set)

    def run(self, studies: Sequence[Sequence[Candidate]], progress: Progress) -> None:
        found = self.header_scan.found
        public = {found[position].source for position in self.public if position < len(found)}

        def render_files(candidate: Candidate) -> list[Rendered | Reason]:
            return [self._render(each, each.source in public) for each in candidate.files]

        firsts = in_parallel(render_files, (study[0] for study in studies))
        for study, first in zip(
            tracked(studies, "Rendering images", progress), firsts, strict=True
        ):
            picked = None
            for candidate in study:
                if picked:
                    self._pass_over(candidate)
                    continue
                images = first if candidate is study[0] else render_files(candidate)
                with self.header_scan.intake.vault.cohorts.transaction():
                    if picked := self._store(candidate, images):
                        self.counts["replaced"] += self.header_scan.intake.pick(picked)

    def reason(self, source: Source) -> Reason | None:
        """Return the reason that the vault records for a file, if it was left out.

        A stored instance that is held or passed over needs none, since the vault counts those
        itself.
        """
        reason = self.header_scan.excluded.get(source)
        return None if source in self.instance_ids and reason is Reason.NOT_PICKED else reason

    def _render(self, found: ScannedFile, public: bool) -> Rendered | Reason:
        try:
            header, picture = scan.read(found.source, self.header_scan.intake.rule.position)
        except Excluded as exclusion:
            return exclusion.reason
        return Rendered.of(header, picture, published=public)

    def _store(self, candidate: Candidate, images: Sequence[Rendered | Reason]) -> Instance | None:
        taken = candidate.instance
        for found, image in zip(candidate.files, images, strict=True):
            try:
                if isinstance(image, Reason):
                    raise Excluded(image)
                taken, new = self.header_scan.intake.add(found.header, found.identity, image)
                self.instance_ids[found.source] = taken.id
                if taken.id in self._seen:
                    raise Excluded(Reason.DUPLICATE)
            except Excluded as exclusion:
                self.header_scan.excluded[found.source] = exclusion.reason
                continue
            self._seen.add(taken.id)
            if new and not taken.hold:
                self.counts["added"] += 1
                if image.window_ignored:
                    self.counts["windows_ignored"] += 1
        return taken

    def _pass_over(self, candidate: Candidate) -> None:
        for found in candidate.files:
            self.header_scan.excluded[found.source] = Reason.NOT_PICKED
            if candidate.instance:
                self.instance_ids[found.source] = candidate.instance.id


def _summarise(
    importing: _ImageImport,
    matches: AnnotationMatches,
    image_ids: Sequence[str | None],
    files: Sequence[Source],
    warnings: Sequence[str],
) -> _Stored:
    header_scan = importing.header_scan
    vault, cohort = header_scan.intake.vault, header_scan.intake.cohort
    picked = {
        instance.id: instance for instance in vault.cohorts.instances(cohort) if instance.picked
    }
    held = {name for name, instance in picked.items() if instance.hold}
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
    if any(passed[position] for position in matches.singled_out):
        warnings.append(
            "Some rows name an image that is not its study's case, and so are unmatched. "
            "In a cohort made with --pick all, each image is a case."
        )
    return _Stored(
        added=importing.counts["added"],
        held=sum(picked[name].hold is not QuarantineReason.DISCARDED for name in held),
        windows_ignored=importing.counts["windows_ignored"],
        outcome=outcome.model_copy(update={"warnings": warnings}),
    )


def _cautions(importing: _ImageImport, picked: Iterable[Instance]) -> Iterator[str]:
    wanted = importing.header_scan.intake.rule
    views = Counter(instance.place.view for instance in picked if not instance.hold)
    laterals = sum(views[view] for view in LATERAL if view not in wanted.views)
    if laterals and wanted.pick != "all":
        yield (
            f"{laterals} cases are lateral views, since their studies have no usable frontal "
            "one. A cohort made with --view frontal leaves them out."
        )
    if replaced := importing.counts["replaced"]:
        yield (
            f"In {replaced} studies a new image has become the case. It has only the labels "
            "that were given with it."
        )


def _preview(
    header_scan: HeaderScan, matches: AnnotationMatches, files: Sequence[Source]
) -> IngestPreview:
    """Return what an ingest would do if every image rendered and none were held."""
    unit, excluded = header_scan.intake.unit, dict(header_scan.excluded)
    studies = header_scan.studies()
    contested = {unit(each.identity) for study in studies for c in study for each in c.files}
    kept = [
        each
        for each in header_scan.instances
        if each.picked and unit(each.identity) not in contested
    ]
    kept += [best.instance for best, *_ in studies if best.instance and not best.files]
    names = {instance.identity.instance: f"image {instance.id[:SHORT]}" for instance in kept}
    for best, *rest in studies:
        names |= {each.identity.instance: each.source.name for each in best.files[:1]}
        excluded |= {each.source: Reason.NOT_PICKED for other in rest for each in other.files}
    image_ids = [identity.instance for identity in header_scan.identities]
    return IngestPreview(
        cohort=header_scan.intake.cohort,
        dry_run=True,
        images=len(names),
        findings=matches.label_counts(image_ids, names),
        **matches.outcome(image_ids, names, _list_excluded(files, excluded)).model_dump(),
    )


def _list_excluded(
    files: Sequence[Source], excluded: Mapping[Source, Reason]
) -> list[ExcludedFile]:
    return [
        ExcludedFile(file=file.name, reason=excluded[file]) for file in files if file in excluded
    ]
