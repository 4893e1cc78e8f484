"""This module renders and stores each study's best image, and a whole study's other films."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from overread.core.instance import ImageKind, Instance
from overread.core.progress import Progress, tracked
from overread.ingest import scan
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.parallel import in_parallel
from overread.ingest.sources import Source
from overread.services.cohorts.header_scan import Candidate, HeaderScan, ScannedFile
from overread.services.cohorts.intake import Rendered


@dataclass(slots=True)
class ImageImport:
    """An import renders and stores the best usable image of each study.

    `public` are the positions of the files that a published question set names.
    """

    header_scan: HeaderScan
    public: Iterable[int]
    instance_ids: dict[Source, str] = field(default_factory=dict)
    volume_ids: dict[Source, str] = field(default_factory=dict)
    counts: Counter[str] = field(default_factory=Counter)
    _seen: set[str] = field(default_factory=set)

    def run(self, studies: Sequence[Sequence[Candidate]], progress: Progress) -> None:
        found = self.header_scan.found
        public = {found[position].source for position in self.public if position < len(found)}

        intake = self.header_scan.intake
        with intake.vault.cohorts.transaction():
            barred = self.header_scan.barred().items()
            self.counts["barred"] += sum(intake.bar(uid, kind) for uid, kind in barred)
            intake.vault.exclusions.withdraw(intake.cohort, self.header_scan.withdrawn)

        def render_files(candidate: Candidate) -> list[Rendered | Reason]:
            return [self._render(each, each.source in public) for each in candidate.files]

        def render_study(study: Sequence[Candidate]) -> dict[int, list[Rendered | Reason]]:
            return {n: render_files(each) for n, each in enumerate(study) if not n or each.is_film}

        def pixels(study: Sequence[Candidate]) -> int:
            rendered = (each for n, each in enumerate(study) if not n or each.is_film)
            return sum(file.header.samples for each in rendered for file in each.files)

        renders = in_parallel(render_study, studies, pixels)
        for study, rendered in zip(
            tracked(studies, "Rendering images", progress), renders, strict=True
        ):
            picked = None
            for rank, candidate in enumerate(study):
                # A capture that does not say what it is must not stand in for a damaged film.
                is_fit = not candidate.is_secondary or study[0].is_secondary
                if picked and candidate.is_film:
                    with intake.vault.cohorts.transaction():
                        self._store(candidate, rendered[rank], is_case=False)
                elif picked or not is_fit:
                    self._pass_over(candidate)
                else:
                    images = rendered[rank] if rank in rendered else render_files(candidate)
                    with intake.vault.cohorts.transaction():
                        if picked := self._store(candidate, images):
                            self.counts["replaced"] += intake.pick(picked, candidate.notes)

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
        if reason := self.header_scan.intake.rule.reason_against(header.place):
            return reason
        return Rendered.of(header, picture, published=public)

    def _store(
        self, candidate: Candidate, images: Sequence[Rendered | Reason], *, is_case: bool = True
    ) -> Instance | None:
        taken, intake = candidate.instance, self.header_scan.intake
        for found, image in zip(candidate.files, images, strict=True):
            try:
                # Only its pixels showed the marks.
                if image is Reason.MARKED_UP and not self.header_scan.borrows_uid(found):
                    self.counts["barred"] += intake.bar(found.identity.uid, ImageKind.MARKED_UP)
                    taken = None
                if isinstance(image, Reason):
                    raise Excluded(image)
                taken, new = intake.add(found.header, found.identity, image)
                self.instance_ids[found.source] = taken.id
                if taken.id in self._seen:
                    raise Excluded(Reason.DUPLICATE)
            except Excluded as exclusion:
                self.header_scan.excluded[found.source] = exclusion.reason
                continue
            self._seen.add(taken.id)
            if new and not taken.hold:
                self.counts["added"] += is_case
                if image.window_ignored:
                    self.counts["windows_ignored"] += 1
        return taken

    def _pass_over(self, candidate: Candidate) -> None:
        for found in candidate.files:
            self.header_scan.excluded[found.source] = Reason.NOT_PICKED
            if candidate.instance:
                self.instance_ids[found.source] = candidate.instance.id
