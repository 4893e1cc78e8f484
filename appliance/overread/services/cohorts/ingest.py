"""Studies, a label sheet and a question set into a cohort."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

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
from overread.ingest.picking import Filters
from overread.ingest.sheets.labels import Hints
from overread.ingest.sources import Source
from overread.services.cohorts.annotations import Annotations, Attachments
from overread.services.cohorts.header_scan import Candidate, Found, HeaderScan
from overread.services.cohorts.intake import Intake, Rendered, rule_for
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
    rule: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    progress: Progress = unwatched,
) -> dict[str, Any]:
    """Add what is new, and describe the whole cohort. A faulty sheet changes nothing.

    With no `paths`, the sheet or the questions go to the images that the cohort has. `rule` holds
    fields of a `Rule`. A dry run reads headers only, and writes nothing.
    """
    vault.require("ingest.begin")
    checked_name(cohort, "cohort")
    papers = Annotations.read(labels, hints, wording, questions, split)
    given = {path.absolute() for path in (labels, wording, questions) if path}
    # To close one of the vault's files would drop this process's locks on it.
    own = list(folders.home.glob(f"{DATABASE}*"))
    files = [source for source in sources.find(paths, own) if source.path.absolute() not in given]

    with folders.only_one("ingest"):
        intake = Intake(vault, cohort, rule_for(vault, cohort, rule or {}))
        survey = HeaderScan(intake, vault.cohorts.members(cohort))
        if not files and (paths or not survey.members):
            raise OverreadError(
                "There are no files there." if paths else f"Cohort {cohort} has no images yet.",
                remedy="Give a folder, a ZIP archive or files of DICOM, PNG or JPEG.",
            )
        survey.read(files, progress)
        attachments = papers.matched(vault, survey.identities)
        survey.narrow(filters or Filters(), attachments.named, split=split is not None)
        if dry_run:
            return {"cohort": cohort, "dry_run": True, **_rehearsed(survey, attachments, files)}

        summary = _carried_out(survey, attachments, files, progress)
        del papers, survey, attachments  # the cohort's questions take their place in memory
        counts = summarise_cohort(
            vault.cohorts.load(cohort), vault.cohorts.findings(cohort)
        ).as_json()
        return {"cohort": cohort, **counts, **summary}


def _carried_out(
    survey: HeaderScan, attachments: Attachments, files: Sequence[Source], progress: Progress
) -> dict[str, Any]:
    vault, cohort = survey.intake.vault, survey.intake.cohort
    vault.cohorts.begin_ingest(cohort, survey.intake.stored_rule)
    taking = _Taking(survey, attachments.public)
    taking.take(survey.studies(), progress)
    same = [taking.member_of.get(each.source) for each in survey.found]
    same += [member.id for member in survey.members]
    with vault.cohorts.together():
        warnings = attachments.attach(vault, cohort, same)
        reasons = ((vault.pseudonym("file", file.location), taking.reason(file)) for file in files)
        vault.cohorts.exclude(cohort, reasons)
        vault.cohorts.finish_ingest(cohort, attachments.papers.findings)
    return _summary(taking, attachments, same, files, warnings)


@dataclass(slots=True)
class _Taking:
    """`public` are the positions of files that a published set names."""

    survey: HeaderScan
    public: Iterable[int]
    member_of: dict[Source, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    _met: set[str] = field(default_factory=set)

    def take(self, studies: Sequence[Sequence[Candidate]], progress: Progress) -> None:
        found = self.survey.found
        public = {found[position].source for position in self.public if position < len(found)}

        def rendered(candidate: Candidate) -> list[Rendered | Reason]:
            return [self._rendered(each, each.source in public) for each in candidate.files]

        firsts = in_parallel(rendered, (study[0] for study in studies))
        for study, first in zip(
            tracked(studies, "Rendering images", progress), firsts, strict=True
        ):
            picked = None
            for candidate in study:
                if picked:
                    self._pass_over(candidate)
                    continue
                images = first if candidate is study[0] else rendered(candidate)
                with self.survey.intake.vault.cohorts.together():
                    if picked := self._store(candidate, images):
                        self.counts["replaced"] += self.survey.intake.pick(picked)

    def reason(self, source: Source) -> Reason | None:
        """As the vault records it. It counts held and passed-over members by themselves."""
        reason = self.survey.excluded.get(source)
        return None if source in self.member_of and reason is Reason.NOT_PICKED else reason

    def _rendered(self, found: Found, public: bool) -> Rendered | Reason:
        try:
            header, picture = scan.read(found.source, self.survey.intake.rule.position)
        except Excluded as exclusion:
            return exclusion.reason
        return Rendered.of(header, picture, published=public)

    def _store(self, candidate: Candidate, images: Sequence[Rendered | Reason]) -> Instance | None:
        taken = candidate.member
        for found, image in zip(candidate.files, images, strict=True):
            try:
                if isinstance(image, Reason):
                    raise Excluded(image)
                taken, new = self.survey.intake.add(found.header, found.identity, image)
                self.member_of[found.source] = taken.id
                if taken.id in self._met:
                    raise Excluded(Reason.DUPLICATE)
            except Excluded as exclusion:
                self.survey.excluded[found.source] = exclusion.reason
                continue
            self._met.add(taken.id)
            if new and not taken.hold:
                self.counts.update(added=1, windows_ignored=image.window_ignored)
        return taken

    def _pass_over(self, candidate: Candidate) -> None:
        for found in candidate.files:
            self.survey.excluded[found.source] = Reason.NOT_PICKED
            if candidate.member:
                self.member_of[found.source] = candidate.member.id


def _summary(
    taking: _Taking,
    attachments: Attachments,
    same: Sequence[str | None],
    files: Sequence[Source],
    warnings: Sequence[str],
) -> dict[str, Any]:
    survey = taking.survey
    vault, cohort = survey.intake.vault, survey.intake.cohort
    picked = {member.id: member for member in vault.cohorts.members(cohort) if member.picked}
    held = {name for name, member in picked.items() if member.hold}
    excluded = {s: Reason.BURNED_IN for s, name in taking.member_of.items() if name in held}
    names = {name: f"image {name[:SHORT]}" for name in picked}
    names |= {
        m: s.name for s, m in taking.member_of.items() if m in picked and s not in survey.excluded
    }
    matches = attachments.outcome(same, names)
    passed = [survey.excluded.get(each.source) is Reason.NOT_PICKED for each in survey.found]
    passed += [member.id not in picked for member in survey.members]
    if any(passed[position] for position in attachments.singled_out):
        matches["warnings"].append(
            "Some rows name an image that is not its study's case, and so are unmatched. "
            "In a cohort made with --pick all, each image is a case."
        )
    return {
        "added": taking.counts["added"],
        "held": sum(picked[name].hold is not QuarantineReason.DISCARDED for name in held),
        "windows_ignored": taking.counts["windows_ignored"],
        "excluded": _listed(files, excluded | survey.excluded),
        **matches,
        "warnings": [*warnings, *_cautions(taking, picked.values()), *matches["warnings"]],
    }


def _cautions(taking: _Taking, picked: Iterable[Instance]) -> Iterator[str]:
    wanted = taking.survey.intake.rule
    views = Counter(member.place.view for member in picked if not member.hold)
    laterals = sum(views[view] for view in LATERAL if view not in wanted.views)
    if laterals and wanted.pick != "all":
        yield (
            f"{laterals} cases are lateral views, since their studies have no usable frontal "
            "one. A cohort made with --view frontal leaves them out."
        )
    if replaced := taking.counts["replaced"]:
        yield (
            f"In {replaced} studies a new image has become the case. It has only the labels "
            "that were given with it."
        )


def _rehearsed(
    survey: HeaderScan, attachments: Attachments, files: Sequence[Source]
) -> dict[str, Any]:
    """What an ingest would come to if every image rendered, and none were held."""
    unit, excluded = survey.intake.unit, dict(survey.excluded)
    studies = survey.studies()
    contested = {unit(each.identity) for study in studies for c in study for each in c.files}
    kept = [m for m in survey.members if m.picked and unit(m.identity) not in contested]
    kept += [best.member for best, *_ in studies if best.member and not best.files]
    names = {member.identity.instance: f"image {member.id[:SHORT]}" for member in kept}
    for best, *rest in studies:
        names |= {each.identity.instance: each.source.name for each in best.files[:1]}
        excluded |= {each.source: Reason.NOT_PICKED for other in rest for each in other.files}
    same = [identity.instance for identity in survey.identities]
    return {
        "images": len(names),
        "findings": attachments.label_counts(same, names),
        "excluded": _listed(files, excluded),
        **attachments.outcome(same, names),
    }


def _listed(files: Sequence[Source], excluded: Mapping[Source, Reason]) -> list[dict[str, Any]]:
    return [{"file": file.name, "reason": excluded[file]} for file in files if file in excluded]
