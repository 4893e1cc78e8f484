"""This module adds one study's images to a cohort, from files or from the DICOM receiver.

It keeps nothing between calls, so any number of commands can work on a cohort at once.
"""

from dataclasses import dataclass, field, replace

from overread.core.cohort import Case, ImageRef
from overread.core.errors import OverreadError
from overread.core.hashing import digest
from overread.core.instance import Identity, Instance, QuarantineReason, SeriesPosition
from overread.ingest.exclusion import Excluded, Reason
from overread.ingest.images.header import Header
from overread.ingest.images.render import Picture
from overread.ingest.picking import Rule, RuleChoice
from overread.ingest.scan import hold_for
from overread.vault.store import Vault


@dataclass(frozen=True, slots=True)
class Rendered:
    """A rendered image. Rendering needs no vault, so it can be done on another thread."""

    view: ImageRef
    png: bytes = field(repr=False)
    hold: QuarantineReason | None
    window_ignored: bool

    @classmethod
    def of(cls, header: Header, picture: Picture, *, published: bool = False) -> "Rendered":
        """Encode a picture, and screen it for identifiers.

        A picture from a published set is not screened: it carries captions and credits, and shows
        none of the site's patients.
        """
        hold = None if published and not header.dicom else hold_for(header, picture)
        return cls(picture.view(), picture.png(), hold, picture.window_ignored)


def resolve_rule(vault: Vault, cohort: str, asked: RuleChoice) -> Rule:
    """Return the cohort's rule. It cannot change, or the cases would not be alike."""
    stored = vault.cohorts.rule(cohort)
    rule = Rule(pick=stored.pick, views=stored.views) if stored else Rule()
    wanted = Rule(pick=asked.pick or rule.pick, views=asked.views or rule.views)
    if stored and wanted != rule:
        raise OverreadError(
            f"Cohort {cohort} was made with --pick {rule.pick} "
            f"--prefer-view {','.join(rule.views)}.",
            remedy="Leave those flags out, or name a new cohort.",
        )
    return wanted


@dataclass(frozen=True, slots=True)
class Intake:
    vault: Vault
    cohort: str
    rule: Rule

    def place(self, header: Header) -> SeriesPosition:
        series = header.place.series
        return replace(header.place, series=series and self.vault.pseudonym("series", series))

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
        for twin in cohorts.instances(self.cohort, "original", image.view.digest):
            if header.dicom and twin.identity.instance != identity.instance:
                raise Excluded(Reason.DUPLICATE)
            if keys := set(identity.keys) - set(twin.identity.keys):  # a copy, under another name
                known = replace(twin.identity, keys=tuple(sorted({*twin.identity.keys, *keys})))
                cohorts.save(self.cohort, twin := replace(twin, identity=known), "image.alias")
            return twin, False
        if cohorts.instances(self.cohort, "uid", identity.uid):
            raise Excluded(Reason.UID_CONFLICT)

        patient = identity.patient or identity.study
        instance = Instance(
            id=digest([self.cohort, identity.instance, image.view])[:32],
            identity=identity,
            original=image.view.digest,
            place=self.place(header),
            recorded=header.groups,
            case=Case(
                "", patient, image.view, header.groups, header.modality, partial=header.partial
            ),
            hold=image.hold,
        ).revised()
        cohorts.save(self.cohort, instance, "image.add", image.png)
        return instance, True

    def pick(self, instance: Instance) -> int:
        """Make this instance its study's case, and return how many cases it replaces."""
        changed = [
            each
            for each in self.study(instance.identity)
            if each.picked != (each.id == instance.id)
        ]
        for each in changed:
            action = "image.pass_over" if each.picked else "image.pick"
            self.vault.cohorts.save(self.cohort, replace(each, picked=not each.picked), action)
        return sum(each.picked for each in changed)
