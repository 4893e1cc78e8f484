"""This module arranges a request's images, or a whole study's, as captioned stacks.

A stack is what one viewport shows: a film, or the slices of a volume.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from typing import NamedTuple

from overread.analysis.cases.transcript import image_runs
from overread.analysis.overview.words import capitalised
from overread.core.cohort import Case, ImageRef, Perturbation, Slice
from overread.core.messages import Turn
from overread.core.study import FRONTAL, LATERAL, Film, Volume, Window

NOT_SHOWN, SHOWN = "NOT shown to the model", "shown to the model"
AS_CURRENT, AS_PRIOR = "given to the model as the current study", "given to the model as the prior"

_EDITS = {
    "noise": "with noise of {amount:.2f}",
    "blank": "blanked",
    "mask": "masked",
    "writing": "with writing",
    "drawing": "a drawing",
    "mirror": "mirrored",
    "exposure": "darker",
    "window": "through a wider window",
    "compression": "compressed as JPEG",
    "resolution": "at a lower resolution",
    "rotation": "rotated by {amount:g} degrees",
    "crop": "cropped",
}
_EDITS_UNDER_ONE = {"exposure": "lighter", "window": "through a narrower window"}
_COLOURS = ("red", "green", "blue")
_MAIN_SLICE = "Main slice"


@dataclass(frozen=True, slots=True)
class Stack:
    """A film, or slices of one volume in order.

    Attributes:
        name: What it truly is, whatever the model was told. A case's main image needs none where
            it is the only one.
        notes: How long ago it was taken, what was done to it, and what the model was told.
        volume: The volume that the slices are from, unless its case has been erased.
        sent: For a stack of the stored study, those of its images that the model was shown. It is
            None for a request's stack, and where there is no model.
    """

    images: tuple[ImageRef, ...]
    name: str = ""
    notes: tuple[str, ...] = field(default=(), repr=False)
    volume: Volume | None = None
    sent: frozenset[ImageRef] | None = None

    @property
    def windows(self) -> tuple[Window, ...]:
        """The windows of its slices. A film has none."""
        return self.images[0].slice.windows if self.images[0].slice else ()

    @property
    def caption(self) -> str:
        """What is true of all its images."""
        count = len(self.images)
        whole = f" of {self.volume.slices}" if self.volume and self.volume.slices != count else ""
        slices = f"{count}{whole} slice{'s' if whole or count > 1 else ''}" if self.windows else ""
        return listed(self.name, *self.notes, slices, self.windowing(self.windows))

    def position(self, place: int) -> str:
        """Say which slice the image at this place is, and whether the model was shown it."""
        image, count, words = self.images[place], len(self.images), []
        if image.slice:
            words = [f"slice {place + 1} of {count}"]
            if self.volume and self.volume.slices != count:
                words[0] += f" ({image.slice.index + 1} of {self.volume.slices} in the series)"
        if self.sent is not None:
            words.append(SHOWN if image in self.sent else NOT_SHOWN)
        return listed(*words)

    def windowing(self, windows: Sequence[Window]) -> str:
        unit = " HU" if self.volume and self.volume.is_hounsfield else ""
        names = _COLOURS if len(windows) > 1 else ("window",)
        ranges = (
            f"{n} {low:g} to {high:g}" for n, (low, high) in zip(names, windows, strict=False)
        )
        return listed(*ranges) + unit if windows else ""


class _Part(NamedTuple):
    """A stored image of a case."""

    name: str
    is_prior: bool = False
    volume: Volume | None = None


def listed(*words: str) -> str:
    return ", ".join(filter(None, words))


def edit_words(edit: Perturbation) -> str:
    words = _EDITS | _EDITS_UNDER_ONE if edit.amount < 1 else _EDITS
    return words.get(edit.kind, edit.kind).format(amount=abs(edit.amount))


def case_shown(images: Collection[ImageRef], cases: Sequence[Case]) -> Case | None:
    """Return the case that has all these images. One study may be another's prior."""
    digests = {image.digest for image in images}
    having = [case for case in cases if digests and digests <= set(case.digests)]
    own = (c for c in having if not digests <= set(c.prior.digests if c.prior else ()))
    return next(own, next(iter(having), None))


def sent_stacks(turns: Sequence[Turn], case: Case | None, prior_label: str = "") -> list[Stack]:
    """Return a request's images, in order. `prior_label` is what tells a model of a prior."""
    runs, parts = image_runs(turns), _parts(case) if case else {}
    found = [parts.get(run.images[0].digest) for run in runs]
    told_prior = [bool(prior_label) and run.before.endswith(prior_label) for run in runs]
    has_prior = any(told_prior) or any(part and part.is_prior for part in found)
    stacks = []
    for run, part, as_prior in zip(runs, found, told_prior, strict=True):
        first, notes = run.images[0], []
        is_alone = len(runs) == 1 and not first.slice
        if is_alone and (not case or not part or first.digest == case.image.digest):
            name = ""
        elif case and part:
            name = _in_time(part, has_prior)
            notes += [_how_long_before(case)] if part.is_prior else []
            if any(told_prior) and as_prior != part.is_prior:
                notes.append(AS_PRIOR if as_prior else AS_CURRENT)
        else:
            name = "Volume" if first.slice else "Image"
        if first.edit and (name or first.edit.kind == "mirror"):
            notes.append(edit_words(first.edit))
        stacks.append(Stack(run.images, name, tuple(filter(None, notes)), part and part.volume))
    return stacks


def study_stacks(case: Case, sent: Collection[ImageRef] | None = None) -> list[Stack]:
    """Return all of a case's images as they are stored, marking those that a model was `sent`."""
    parts, stacks = _parts(case), []
    seen = {(image.digest, image.slice and image.slice.index) for image in sent or ()}
    windows = {image.digest: image.slice.windows for image in sent or () if image.slice}
    for digest, part in parts.items():
        images, notes = (ImageRef(digest),), [_how_long_before(case)] if part.is_prior else []
        stack = Stack(images, _in_time(part, bool(case.prior)) if len(parts) > 1 else "")
        if volume := part.volume:
            through = windows.get(digest, (volume.window,))
            slices = (ImageRef(digest, slice=Slice(n, through)) for n in range(volume.slices))
            stack = replace(stack, images=tuple(slices), volume=volume)
        elif _has_volume(case, part) and (digest, None) not in seen:
            continue  # it is one of the volume's slices
        if sent is not None:
            shown = (i for i in stack.images if (digest, i.slice and i.slice.index) in seen)
            stack = replace(stack, sent=frozenset(shown))
        stacks.append(replace(stack, notes=tuple(filter(None, notes))))
    return stacks


def numbered(stacks: Sequence[Stack]) -> list[Stack]:
    """Return a request's stacks, each named with the number by which its prompt marks it."""
    if len(stacks) == 1:
        return list(stacks)
    return [replace(each, name=f"[{n}] {each.name}") for n, each in enumerate(stacks, start=1)]


def is_repeated(stacks: Sequence[Stack]) -> bool:
    return max(Counter(stack.images for stack in stacks).values(), default=0) > 1


def _has_volume(case: Case, part: _Part) -> bool:
    return bool(case.prior.volume if part.is_prior and case.prior else case.volume)


def _parts(case: Case) -> dict[str, _Part]:
    """Return a case's stored images by digest, the study's own first."""

    def each() -> Iterator[tuple[str, _Part]]:
        main = Film(case.image.digest, case.view)
        yield main.digest, _Part(_MAIN_SLICE if case.is_slice else _view(main))
        yield from ((film.digest, _Part(_view(film))) for film in case.films)
        if case.volume:
            yield case.volume.digest, _Part(_series(case, case.volume), volume=case.volume)
        if prior := case.prior:
            yield (
                prior.film.digest,
                _Part(_MAIN_SLICE if case.is_slice else _view(prior.film), True),
            )
            if prior.volume:
                yield prior.volume.digest, _Part(_series(case, prior.volume), True, prior.volume)

    parts: dict[str, _Part] = {}
    for digest, part in each():
        parts.setdefault(digest, part)
    return parts


def _view(film: Film) -> str:
    for kind, codes in (("Frontal", FRONTAL), ("Lateral", LATERAL)):
        if film.view in codes:
            return kind if film.view == kind.upper() else f"{kind} ({film.view})"
    return f"View {film.view}" if film.view else "Film"


def _series(case: Case, volume: Volume) -> str:
    return capitalised(f"{volume.plane} {case.modality or 'volume'}".strip())


def _in_time(part: _Part, has_prior: bool) -> str:
    if not has_prior:
        return part.name
    name = part.name if part.name[:2].isupper() else part.name[0].lower() + part.name[1:]
    return f"{'Prior' if part.is_prior else 'Current'} {name}"


def _how_long_before(case: Case) -> str:
    """Give the prior's age as an interval, since a date could identify the patient."""
    if not (case.date and case.prior and case.prior.date):
        return ""
    days = (date.fromisoformat(case.date[:10]) - date.fromisoformat(case.prior.date[:10])).days
    if days == 0:
        return "earlier the same day"
    if days < 60:
        return f"{days} day{'s' if days > 1 else ''} before"
    months = round(days * 12 / 365.25)
    return f"{months} months before" if months < 24 else f"{round(days / 365.25)} years before"
