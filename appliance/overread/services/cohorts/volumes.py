"""This module stores a study's CT or MR slices, and makes its case from the best of them.

One instance stands for a study's volume. It keeps its id, and so its labels, as slices arrive.
"""

from collections.abc import Sequence
from dataclasses import replace

from overread.core.case_notes import VOLUME_NOTES, CaseNote
from overread.core.cohort import ImageRef
from overread.core.hashing import digest
from overread.core.instance import Identity, ImageKind, Instance, QuarantineReason, SeriesPosition
from overread.core.progress import Progress, unwatched
from overread.core.slices import StudySlice
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import Header
from overread.ingest.images.render import Picture
from overread.ingest.scan import ReadSlice
from overread.ingest.stacking import Stack, choose_stack
from overread.services.cohorts.intake import Intake
from overread.services.cohorts.linking import relink
from overread.services.cohorts.patients import refile
from overread.services.cohorts.reports.keys import note_study
from overread.services.cohorts.reports.matching import Matcher
from overread.services.cohorts.reports.updating import attach_reports, update_reports


def add_slices(
    intake: Intake, header: Header, identity: Identity, frames: Sequence[ReadSlice]
) -> Reason | None:
    """Store a file's slices. Return its fault, or `DUPLICATE` if it adds nothing, or None.

    A damaged slice is stored without values, so that its volume is known to lack it.
    """
    cohorts, cohort = intake.vault.cohorts, intake.cohort
    intake.vault.require("image.add")
    with cohorts.transaction():
        if intake.vault.exclusions.is_withdrawn(cohort, identity.uid):
            return Reason.REJECTED
        standing = volume_of(intake, identity.study)
        if standing and standing.hold is QuarantineReason.DISCARDED:
            return Reason.BURNED_IN
        stored = cohorts.slices.of_file(cohort, identity.study, identity.uid)
        known = {frame: each.original for frame, each in stored.items() if each.original}
        sound = (each.slice for each in frames if each.packed)
        if any(known.get(each.frame, each.original) != each.original for each in sound):
            return Reason.UID_CONFLICT
        note_study(intake.vault, header, identity)
        described = intake.describe(header, identity, ImageRef(""))
        series = intake.vault.pseudonym("series", header.stack)
        new = [each for each in frames if each.slice.frame not in known]
        for each in new:
            placed = replace(each.slice, uid=identity.uid, series=series)
            cohorts.slices.put(cohort, described, placed, each.packed)
    fault = next((each.fault for each in frames if each.fault), None)
    return fault or (None if new else Reason.DUPLICATE)


def volume_of(intake: Intake, study: str) -> Instance | None:
    """Return the instance that stands for a study's volume, if it has one."""
    instances = intake.vault.cohorts.instances(intake.cohort, "study", study)
    return next((each for each in instances if each.place.is_volume), None)


def settle(intake: Intake, progress: Progress = unwatched) -> Matcher | None:
    """Bring the cohort's volumes, patients, reports, films and priors up to date.

    Return how its reports were matched to its images, if it has reports.
    """
    vault, cohort, matcher = intake.vault, intake.cohort, None
    if vault.study_reports.settings(cohort):
        compose_pending(intake)
        # Reading reports can take long, so it keeps no other command out of the vault.
        images = [each.identity for each in vault.cohorts.instances(cohort)]
        matcher = update_reports(vault, cohort, images, progress)
    with vault.cohorts.transaction():
        compose_pending(intake)
        refile(vault, cohort)
        attach_reports(vault, cohort)
        relink(vault, cohort)
    return matcher


def compose_pending(intake: Intake) -> None:
    cohorts = intake.vault.cohorts
    for study in cohorts.slices.pending(intake.cohort):
        with cohorts.transaction():
            compose(intake, study)


def compose(intake: Intake, study: str, action: str = "image.add") -> None:
    """Make a study's case from its slices as they are now. `action` is what the log calls that."""
    old = volume_of(intake, study)
    if not old or old.hold is not QuarantineReason.DISCARDED:
        _save_volume(intake, study, old, action)
    intake.vault.cohorts.slices.unmark(intake.cohort, study)


def _save_volume(intake: Intake, study: str, old: Instance | None, action: str) -> None:
    cohorts, cohort = intake.vault.cohorts, intake.cohort
    stack = choose_stack(cohorts.slices.of_study(cohort, study))
    try:
        if stack is None:
            raise Excluded(Reason.REJECTED)
        new, png = _composed(intake, study, stack, old)
    except Excluded:
        if old:
            intake.bar(old.identity.uid, ImageKind.REJECTED)
        elif stack and any(each.hold for each in stack.slices):
            # Nobody reviews a duplicate, so it would keep what is masked in the other study.
            cohorts.slices.discard(cohort, study)
        return
    if new != old:
        if volume := new.case.volume:
            cohorts.volumes.compose(volume.digest, png, (each.content for each in stack.slices))
        cohorts.revise(cohort, old or new, new, action, png)
    intake.pick(new)


def _composed(
    intake: Intake, study: str, stack: Stack, old: Instance | None
) -> tuple[Instance, bytes]:
    """Return the instance of a stack with its main image, or raise if another study has it."""
    cohorts, cohort = intake.vault.cohorts, intake.cohort
    name = digest([cohort, study, "volume"])[:32]
    original = digest(["volume", *(each.original for each in stack.slices)])
    if any(each.id != name for each in cohorts.instances(cohort, "original", original)):
        raise Excluded(Reason.DUPLICATE)
    volume, main = stack.volume(), _main_slice(stack, intake.rule.position(len(stack.slices)))
    image = cohorts.slices.values(main).picture([main.window or volume.window])
    if len(image.getcolors() or ()) == 1:  # The window hides everything.
        image = cohorts.slices.values(main).picture([main.extremes or volume.window])
    picture, described = Picture(image), cohorts.slices.described(cohort, study, main)
    own = intake.vault.pseudonym("volume", study)
    base = old or replace(
        described, id=name, identity=replace(described.identity, instance=own, uid=own)
    )
    instance = replace(
        base,
        original=original,
        place=SeriesPosition(series=main.series, is_volume=True),
        examination=replace(base.examination, kind=described.examination.kind),
        hold=next((each.hold for each in stack.slices if each.hold), None),
    ).revised(image=picture.view(), volume=volume if volume.slices > 1 else None, partial=True)
    notes = stack.notes
    if instance.case.volume and described.case.modality == "CT" and not volume.is_hounsfield:
        notes += (CaseNote.NOT_HOUNSFIELD,)
    return instance.noted(VOLUME_NOTES, notes), picture.png()


def _main_slice(stack: Stack, wanted: int) -> StudySlice:
    """Return the slice that is nearest to the wanted one, and is not blank."""
    ranked = sorted(enumerate(stack.slices), key=lambda found: abs(found[0] - wanted))
    return next((e for _, e in ranked if e.extremes and len(set(e.extremes)) > 1), ranked[0][1])
