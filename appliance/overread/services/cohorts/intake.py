"""This module adds one study's images to a cohort, from files or from the DICOM receiver.

It keeps nothing between calls, so any number of commands can work on a cohort at once.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from overread.core.case_notes import DISPLAY_NOTES, PICK_NOTES, CaseNote
from overread.core.cohort import UNKNOWN, Case, ImageRef
from overread.core.errors import OverreadError
from overread.core.hashing import digest
from overread.core.instance import (
    Examination,
    Identity,
    ImageKind,
    Instance,
    QuarantineReason,
    SeriesPosition,
)
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import Header
from overread.ingest.images.render import Picture
from overread.ingest.picking import Rule, RuleChoice
from overread.ingest.scan import hold_for
from overread.ingest.sheets.joining import image_pseudonym
from overread.services.cohorts.reports.keys import note_study
from overread.vault.store import Vault

_NOT_DONE = {
    CaseNote.TURNED: CaseNote.ORIENTATION_DOUBTFUL,
    CaseNote.SHUTTERED: CaseNote.SHUTTER_IGNORED,
}
_ALREADY_DECIDED = (QuarantineReason.DECLARED, QuarantineReason.ULTRASOUND)
"""Every release holds these, so someone has looked at a stored one that is held no longer."""


@dataclass(frozen=True, slots=True)
class Rendered:
    """A rendered image. Rendering needs no vault, so it can be done on another thread."""

    view: ImageRef
    png: bytes = field(repr=False)
    hold: QuarantineReason | None
    window_ignored: bool
    notes: tuple[CaseNote, ...] = ()
    as_stored: ImageRef | None = None

    @classmethod
    def of(cls, header: Header, picture: Picture, *, published: bool = False) -> "Rendered":
        """Encode a picture, and screen it for identifiers.

        A picture from a published set is not screened: it carries captions and credits, and shows
        none of the site's patients.
        """
        hold = None if published and not header.dicom else hold_for(header, picture)
        return cls(
            picture.view(),
            picture.png(),
            hold,
            picture.window_ignored,
            picture.notes,
            picture.as_stored,
        )


def resolve_rule(vault: Vault, cohort: str, asked: RuleChoice) -> Rule:
    """Return the cohort's rule. It cannot change, or the cases would not be alike."""
    stored = vault.cohorts.rule(cohort)
    rule = Rule(**dict(stored)) if stored else Rule()
    wanted = Rule(
        pick=asked.pick or rule.pick,
        views=asked.views or rule.views,
        whole_studies=asked.whole_studies or rule.whole_studies,
        series=tuple(each.casefold() for each in asked.series) or rule.series,
    )
    if stored and wanted != rule and not vault.cohorts.has_only_reports(cohort):
        made = f"--pick {rule.pick} --prefer-view {','.join(rule.views)}"
        if rule.series:
            made += f" --prefer-series {','.join(rule.series)}"
        elif wanted.whole_studies:
            lacking = "--prefer-series" if rule.whole_studies else "--whole-studies"
            made += f", and without {lacking}"
        raise OverreadError(
            f"Cohort {cohort} was made with {made}.",
            remedy="Leave those flags out, or name a new cohort.",
        )
    if wanted.whole_studies and wanted.pick == "all":
        raise OverreadError(
            "--pick all makes each file a case, and --whole-studies makes each study one.",
            remedy="Give only one of the two.",
        )
    if wanted.series and not wanted.whole_studies:
        raise OverreadError(
            "--prefer-series chooses a volume, and only a cohort of whole studies keeps volumes.",
            remedy="Add --whole-studies.",
        )
    return wanted


@dataclass(frozen=True, slots=True)
class Intake:
    vault: Vault
    cohort: str
    rule: Rule

    def place(self, header: Header) -> SeriesPosition:
        """Return an image's place, with pseudonyms for its UIDs."""
        place, pseudonym = header.place, self.vault.pseudonym
        return replace(
            place,
            series=place.series and pseudonym("series", place.series),
            sources=tuple(image_pseudonym(uid, pseudonym) for uid in place.sources),
        )

    def study(self, identity: Identity) -> list[Instance]:
        """Return the instances that compete with an image to be its study's case."""
        instances = self.vault.cohorts.instances(self.cohort, "study", identity.study)
        return [each for each in instances if self.unit(each.identity) == self.unit(identity)]

    def unit(self, identity: Identity) -> str:
        """Return the id of what gives one case: the study, or the image under `--pick all`."""
        return identity.instance if self.rule.pick == "all" else identity.study

    def add(self, header: Header, identity: Identity, image: Rendered) -> tuple[Instance, bool]:
        """Store an image, not yet picked.

        Return its instance and whether that is new, or raise `Excluded`.
        """
        cohorts = self.vault.cohorts
        note_study(self.vault, header, identity)
        for render in filter(None, (image.view, image.as_stored)):
            for twin in cohorts.instances(self.cohort, "original", render.digest):
                if header.dicom and twin.identity.instance != identity.instance:
                    raise Excluded(Reason.DUPLICATE)
                return self._refresh(twin, header, identity, image), False
        if cohorts.instances(self.cohort, "uid", identity.uid):
            raise Excluded(Reason.UID_CONFLICT)

        instance = replace(
            self.describe(header, identity, image.view).noted(DISPLAY_NOTES, image.notes),
            hold=image.hold,
            as_stored=image.as_stored.digest if image.as_stored else "",
        )
        cohorts.save(self.cohort, instance, "image.add", image.png)
        return instance, True

    def describe(self, header: Header, identity: Identity, view: ImageRef) -> Instance:
        """Return the new instance of an image, and store nothing."""
        # The first case is filed under the ID itself, so that erasure by that ID always finds it.
        case = Case(
            "",
            identity.patient or identity.study,
            view,
            {**header.groups, "view": header.place.view or UNKNOWN},
            header.modality,
            partial=header.partial,
            date=header.examination.date,
            age=header.age,
            indication=header.indication,
        )
        return Instance(
            id=digest([self.cohort, identity.instance, view])[:32],
            identity=identity,
            original=view.digest,
            place=self.place(header),
            recorded=header.groups,
            case=case,
            examination=self._examination(header),
        ).revised()

    def pick(self, instance: Instance, notes: Iterable[CaseNote] = ()) -> int:
        """Make this instance its study's case, and return how many cases it replaces."""
        replaced, study = 0, self.study(instance.identity)
        if self.rule.whole_studies:
            before = [each for each in study if each.id != instance.id and each.picked]
            study = [self._inherit(e, before) if e.id == instance.id else e for e in study]
        for each in study:
            if each.id != instance.id:
                if each.picked:
                    self.vault.cohorts.save(
                        self.cohort, replace(each, picked=False), "image.pass_over"
                    )
                    replaced += 1
            elif (picked := replace(each.noted(PICK_NOTES, notes), picked=True)) != each:
                self.vault.cohorts.save(self.cohort, picked, "image.pick")
        return replaced

    def _inherit(self, heir: Instance, earlier: Iterable[Instance]) -> Instance:
        """Give a whole study's new main image what sheets have said of the study."""
        for old in earlier:
            self.vault.questions.copy_labels(old, heir)
            known = {a: g for a, g in heir.case.groups.items() if g != UNKNOWN or a == "view"}
            in_sheet = heir.identity.person.in_sheet or old.identity.person.in_sheet
            person = replace(heir.identity.person, in_sheet=in_sheet)
            time = (heir if heir.case.date else old).examination.time
            heir = replace(
                heir,
                identity=replace(heir.identity, person=person),
                examination=replace(heir.examination, time=time),
            ).revised(
                groups={**heir.case.groups, **old.case.groups, **known},
                report=heir.case.report or old.case.report,
                consensus=heir.case.consensus or old.case.consensus,
                date=heir.case.date or old.case.date,
                age=old.case.age if heir.case.age is None else heir.case.age,
                indication=old.case.indication or heir.case.indication,
            )
            self.vault.cohorts.save(self.cohort, heir, "image.describe")
        return heir

    def pick_anew(self, identity: Identity) -> None:
        """Make the best of the stored images of this image's study its case, if any can be."""
        study = {e.id: e for e in self.study(identity) if not self.rule.reason_against(e.place)}
        places = {name: each.place for name, each in study.items()}
        uids = {name: each.identity.uid for name, each in study.items()}
        for best in self.rule.ranked(places, uids)[:1]:
            has_original = any(place.kind.is_primary for place in places.values())
            self.pick(
                study[best], self.rule.notes_on(best, places, uids, has_original=has_original)
            )

    def mark_pending(self, identity: Identity) -> None:
        """Keep audits from a cohort of whole studies until this image's study is linked anew."""
        if self.rule.whole_studies:
            self.vault.cohorts.slices.mark(self.cohort, identity.study)

    def shows(self, uid: str, picture: Picture) -> bool:
        """Return whether the image that is stored with this UID is this picture.

        A tool can give its marked-up copy the very UID of the film.
        """
        renders = {each.digest for each in (picture.view(), picture.as_stored) if each}
        stored = self.vault.cohorts.instances(self.cohort, "uid", uid)
        return any(each.original in renders for each in stored)

    def bar(self, uid: str, kind: ImageKind) -> int:
        """Record that a stored image cannot be a case, and return how many cases that takes away.

        `uid` is its pseudonym. Earlier runs keep the case that they had.
        """
        cases = 0
        for each in self.vault.cohorts.instances(self.cohort, "uid", uid):
            if each.picked or each.place.kind is not kind:
                barred = replace(each, place=each.place.of_kind(kind), picked=False)
                self.vault.cohorts.save(self.cohort, barred, "image.pass_over")
                self.mark_pending(each.identity)
            if each.picked:
                self.vault.exclusions.note_undiagnostic(self.cohort, [each.identity.study])
                self.pick_anew(each.identity)
                cases += 1
        return cases

    def withdraw(self, uids: Iterable[str]) -> int:
        """Bar the images that a rejection note lists, stored or yet to come, as `bar` does."""
        uids = list(uids)
        with self.vault.cohorts.transaction():
            self.vault.exclusions.withdraw(self.cohort, uids)
            self.vault.cohorts.slices.withdraw(self.cohort, uids)
            return sum(self.bar(uid, ImageKind.REJECTED) for uid in uids)

    def _examination(self, header: Header) -> Examination:
        read, pseudonym = header.examination, self.vault.pseudonym
        return replace(
            read,
            kind=read.kind and pseudonym("kind of study", read.kind),
            accession=read.accession and pseudonym("accession", read.accession),
        )

    def _with_facts(self, stored: Instance, header: Header) -> Instance:
        """Give a stored image the date, age and indication that an earlier release did not read."""
        case, examination = stored.case, self._examination(header)
        if not examination.date:
            examination = replace(examination, time=stored.examination.time)
        facts = {
            "date": examination.date or case.date,
            "age": case.age if header.age is None else header.age,
            "indication": case.indication or header.indication,
        }
        stored = replace(stored, examination=examination)
        is_same = all(getattr(case, name) == value for name, value in facts.items())
        return stored if is_same else stored.revised(**facts)

    def _refresh(
        self, twin: Instance, header: Header, identity: Identity, image: Rendered
    ) -> Instance:
        """Give a stored image what its file now adds: another name, or what was not read before."""
        known, cohorts = twin.identity, self.vault.cohorts
        person = replace(
            identity.person,
            in_sheet=known.person.in_sheet,
            in_path=known.person.in_path or identity.person.in_path,
        )
        keys = tuple(sorted({*known.keys, *identity.keys}))
        fresh = replace(twin, identity=replace(known, keys=keys))
        if known.instance == identity.instance:
            place = replace(self.place(header), view=header.place.view or twin.place.view)
            fresh = replace(fresh, identity=replace(fresh.identity, person=person), place=place)
            fresh = self._with_facts(fresh, header)
            if place.view and twin.case.groups.get("view") == UNKNOWN:
                fresh = fresh.revised(groups={**twin.case.groups, "view": place.view})
            if image.hold is QuarantineReason.MARKS and twin.place.kind is not place.kind:
                fresh = replace(fresh, hold=twin.hold or image.hold)
        # A mask or a decision to discard was made for the pixels as they were, so those stay.
        is_untouched = (
            twin.case.image.digest == twin.original and twin.hold is not QuarantineReason.DISCARDED
        )
        is_outdated = header.dicom and twin.original != image.view.digest
        if is_outdated and not is_untouched:
            fresh = fresh.noted(DISPLAY_NOTES, (_NOT_DONE.get(note, note) for note in image.notes))
        elif header.dicom:
            fresh = fresh.noted(DISPLAY_NOTES, image.notes)
        if is_outdated and is_untouched:
            hold = None if image.hold in _ALREADY_DECIDED else image.hold
            fresh = replace(
                fresh.revised(image=image.view),
                original=image.view.digest,
                hold=twin.hold or hold,
                as_stored=twin.original,
            )
            cohorts.save(self.cohort, fresh, "image.add", image.png)
            cohorts.erase_if_unused(twin.case.image)
        elif fresh != twin:
            cohorts.save(self.cohort, fresh, "image.alias")
        return fresh
