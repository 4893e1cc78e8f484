"""Treats a vendor's drafted reports as the audited model."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

from overread.core.cohort import Case
from overread.core.errors import LabelError
from overread.core.hashing import digest
from overread.core.instance import Identity
from overread.core.messages import Generate, Images, ModelHandle, Reply, Request
from overread.core.model_info import OWN_REPORTS, SAW_PRIORS, DraftsInfo, SheetChoice
from overread.core.progress import Progress, unwatched
from overread.core.study_report import ReportStatus, Standing
from overread.services.models.drafts.choosing import (
    Chosen,
    NoDraft,
    Reference,
    choose_drafts,
    signed_sheet,
    words_of,
)
from overread.services.models.drafts.reading import DraftsRead, read_drafts
from overread.vault.store import Vault


class Drafts:
    """A `Model` whose only reply about an image is the report that was drafted for it."""

    def __init__(self, reports: Mapping[str, str]) -> None:
        self._reports = reports

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return list(map(self._answer, requests))

    def close(self) -> None:
        """Do nothing, since there is nothing to free."""

    def _answer(self, request: Request) -> Reply:
        image_ref = request.image
        if not isinstance(request.want, Generate) or image_ref is None or image_ref.edit:
            return Reply("A vendor's drafts take no questions.", finish="error")
        if image_ref.digest not in self._reports:
            return Reply("There is no draft for this study.", finish="error")
        return Reply(self._reports[image_ref.digest])


def load_drafts(
    vault: Vault,
    cohort: str,
    path: Path,
    progress: Progress = unwatched,
    *,
    saw_priors: bool = False,
    resuming: str | None = None,
) -> ModelHandle[DraftsInfo]:
    """Return the drafts in a file or a folder as the audited model.

    Args:
        resuming: The drafts' identity in a stored run, which they keep if they have not changed.
    """
    stored = vault.cohorts.load(cohort)
    cases = stored.cases
    digests = {case.id: case.image.digest for case in cases}
    images = [(e.identity, digests.get(e.case.id)) for e in vault.cohorts.instances(cohort)]
    read = read_drafts(vault, cohort, path, images, progress)
    references = _references(vault, cohort, cases, images)
    # Signed reports can be set beside labels, unless those were read from the same reports.
    has_own_labels = stored.items and not any(e.origin.is_machine_read for e in stored.items)
    chosen = signed_sheet(read.offered, references) if has_own_labels else None
    chosen = chosen or choose_drafts(read.offered, references)
    if not chosen.drafts:
        remedy = "Check that these are the product's drafts for its studies, and are filled in."
        if NoDraft.SIGNED in chosen.without:
            remedy = (
                "Give the product's own drafts, as they were before anyone edited them. If these "
                "are those, give them as one sheet with the column `Draft`."
            )
        cause = f"There is a draft for no case of the cohort {cohort}."
        raise LabelError(" ".join([cause, *_left_out(read, chosen)]), remedy=remedy)
    reports = {image: each.version.text for image, each in chosen.drafts.items()}
    content = digest(reports)
    if resuming and resuming != content and resuming == read.released_identity():
        content = resuming
    matched = sum(image in reports for image in digests.values())
    info = DraftsInfo(
        name="drafts" if read.is_one_studys else path.stem or path.resolve().name,
        runtime="reports",
        identity=content,
        artifact=content,
        abilities=(SAW_PRIORS,) * saw_priors + (OWN_REPORTS,) * chosen.are_signed,
        cautions=(*_left_out(read, chosen), *_doubts(chosen, saw_priors)),
        matched=matched,
        cases_without_report=len(cases) - matched,
        unmatched_rows=read.unmatched,
        not_used={str(reason): count for reason, count in sorted(chosen.without.items())},
        passed_over={str(reason): count for reason, count in sorted(read.passed_over.items())},
        choice=SheetChoice(reports="" if read.is_one_studys else str(path.resolve())),
    )
    return ModelHandle(info, partial(Drafts, reports))


def _references(
    vault: Vault, cohort: str, cases: Sequence[Case], images: Sequence[tuple[Identity, str | None]]
) -> dict[str, Reference]:
    studies = {case: image.study for image, case in images}
    signed: dict[str, set[str]] = defaultdict(set)
    for each in vault.study_reports.versions(cohort):
        if each.version.text and each.version.status is not ReportStatus.PRELIMINARY:
            for study in each.link.studies:
                signed[study].add(words_of(each.version.text))
    reports = vault.study_reports.all(cohort)
    unsigned = {
        s for each in reports if each.standing is Standing.PRELIMINARY for s in each.studies
    }
    found = {}
    for case in cases:
        study, words = studies[case.image.digest], words_of(case.report)
        if study in unsigned:
            found[case.image.digest] = Reference(unsigned=words)
        else:
            found[case.image.digest] = Reference((signed[study] | {words}) - {""})
    return found


def _left_out(read: DraftsRead, chosen: Chosen) -> Iterator[str]:
    for reason, count in sorted(chosen.without.items()):
        yield f"Cases with no draft, {reason.meaning}: {count}."
    for skip, count in sorted(read.passed_over.items()):
        yield f"Files or messages among the drafts that were passed over ({skip.meaning}): {count}."
    if read.of_others:
        yield f"Drafts left out, since their patient is not the study's: {read.of_others}."
    if others := read.unmatched - read.of_others:
        yield f"Drafts or reports that are about no case of the cohort: {others}."


def _doubts(chosen: Chosen, saw_priors: bool) -> Iterator[str]:
    if chosen.are_signed:
        yield (
            "These texts are the cohort's own signed reports. The figures show how those agree "
            "with the labels, and say nothing of any product."
        )
        return
    drafts = chosen.drafts.values()
    if final := sum(each.states_status and not each.is_marked for each in drafts):
        yield f"Drafts that are marked final, so a radiologist may have edited them: {final}."
    if chosen.copies:
        yield (
            f"Drafts that are word for word the signed report: {chosen.copies}. If radiologists "
            "signed from the drafts, an error that they let stand is not counted."
        )
    if chosen.redrafted:
        yield f"Cases with several drafts, of which the first was scored: {chosen.redrafted}."
    if (senders := len({each.version.sender for each in drafts} - {""})) > 1:
        yield f"The drafts came from {senders} HL7 senders, so some may be by people."
    if saw_priors:
        yield "The site declared that the product saw prior studies, which could not be verified."
