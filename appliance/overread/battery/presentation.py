"""Turns a case and a question into the request that the deployed model would get."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from overread.core.cohort import Case, Framing, ImageRef, Perturbation, Slice
from overread.core.messages import Generate, OutputSpec, Part, Request, Turn
from overread.core.profile import NO_PROFILE, NUMBER, Profile, Shown
from overread.core.study import FRONTAL, LATERAL, Film, Volume

DRAFT = "Draft the report for this study."

CURRENT: tuple[Shown, ...] = ("frontal", "lateral", "other", "volume")
"""The parts that are images of the study itself."""

EVERY_IMAGE: tuple[Shown, ...] = (*CURRENT, "prior")


@dataclass(frozen=True, slots=True)
class Section:
    """One part of a study, as it is sent: a film, a volume's slices, or the indication."""

    part: Shown
    images: tuple[ImageRef, ...] = ()
    text: str = ""


@dataclass(frozen=True, slots=True)
class Presentation:
    """What a model is shown of one case. A probe may alter it before it asks.

    Attributes:
        case: The digest of the case's main image.
        lacking: The parts that the profile asks for, and the study does not have.
    """

    profile: Profile
    case: str
    sections: tuple[Section, ...]
    lacking: tuple[Shown, ...] = ()

    @property
    def images(self) -> list[ImageRef]:
        return [image for section in self.sections for image in section.images]

    def edited(self, edit: Perturbation, parts: Collection[Shown] = CURRENT) -> "Presentation":
        """Return it with every image of these parts edited. No two get the same noise."""
        sections, count = [], 0
        for section in self.sections:
            images = list(section.images)
            for place, image in enumerate(images if section.part in parts else ()):
                own = replace(edit, seed=edit.seed + count) if edit.kind == "noise" else edit
                images[place], count = replace(image, edit=own), count + 1
            sections.append(replace(section, images=tuple(images)))
        return replace(self, sections=tuple(sections))

    def without(self, *parts: Shown) -> "Presentation":
        return replace(self, sections=tuple(s for s in self.sections if s.part not in parts))

    def with_indication(self, text: str) -> "Presentation":
        """Return it with this indication: in the profile's place for one, or else last."""
        order = [*self.profile.show, "indication"]
        before = order[: order.index("indication")]
        others = self.without("indication").sections
        place = sum(s.part in before or s.part not in order for s in others)
        sections = (*others[:place], Section("indication", text=text), *others[place:])
        return replace(self, sections=sections)

    def request(self, text: str, want: OutputSpec, *, is_closed: bool = False) -> Request:
        """Return the request that shows this, and then says `text`."""
        profile = self.profile
        turns = [Turn("system", profile.system_prompt)] if profile.system_prompt else []
        turns.append(Turn("user", *_joined([*self._parts(), text])))
        if isinstance(want, Generate) and profile.extra_tokens:
            want = Generate(want.max_tokens + profile.extra_tokens)
        reasoning = profile.reasoning and profile.reasoning == "on"
        return Request(tuple(turns), want, reasoning=reasoning, case=self.case, is_closed=is_closed)

    def _parts(self) -> Iterator[Part]:
        labels, recipe = self.profile.labels, self.profile.volume
        is_one_of_several = sum(bool(section.images) for section in self.sections) > 1
        own, is_instructed = sum(section.part in CURRENT for section in self.sections), False
        for section in self.sections:
            if section.part == "indication":
                yield f"{labels.indication} {section.text}".strip()
                continue
            is_volume = bool(section.images[0].slice)
            if is_volume and not is_instructed:
                is_instructed = True
                yield recipe.instruction
            if is_one_of_several:
                is_no_view = section.part == "volume" or (section.part == "other" and own == 1)
                yield labels.current if is_no_view else getattr(labels, section.part)
            for number, image in enumerate(section.images, start=1):
                yield image
                if is_volume:
                    yield recipe.label.replace(NUMBER, str(number))


def present(case: Case, profile: Profile | None) -> Presentation:
    """Return what the profile shows of a case, leaving out what the study lacks.

    A study with none of the images that the profile asks for is shown by its main image, since an
    answer from no image at all would be scored as a misreading.
    """
    profile = profile or NO_PROFILE
    framing = None
    if profile.pad_to_square or profile.max_pixels:
        framing = Framing(profile.pad_to_square, profile.max_pixels)
    main_image = replace(case.image, framing=framing) if framing else case.image
    main = Section(_part_of_main_image(case), (main_image,))
    if not profile.show:
        return Presentation(profile, case.image.digest, (main,))
    found = {part: list(_sections(case, part, profile, framing)) for part in profile.show}
    lacking = tuple(part for part, sections in found.items() if not sections and part != "other")
    if not any(found.get(part) for part in CURRENT):
        found[next(part for part in profile.show if part in CURRENT)] = [main]
    sections = tuple(section for each in found.values() for section in each)
    return Presentation(profile, case.image.digest, sections, lacking)


def images_alone(case: Case, profile: Profile | None) -> Presentation:
    """Return a case without its indication, for a probe whose answer words must not give away."""
    return present(case, profile).without("indication")


def evenly_spaced(count: int, most: int) -> list[int]:
    """Return the places of up to `most` of `count` slices. One alone is the middle one."""
    if count <= most:
        return list(range(count))
    if most == 1:
        return [(count - 1) // 2]
    return [(2 * step * (count - 1) + most - 1) // (2 * (most - 1)) for step in range(most)]


def _sections(
    case: Case, part: Shown, profile: Profile, framing: Framing | None
) -> Iterator[Section]:
    if part == "indication":
        if case.indication:
            yield Section(part, text=case.indication)
    elif part == "volume":
        if case.volume:
            yield Section(part, _slices(case.volume, profile, framing))
    elif part == "prior":
        if case.prior and case.volume and "volume" in profile.show:
            if case.prior.volume:
                yield Section(part, _slices(case.prior.volume, profile, framing))
        elif case.prior:
            yield Section(part, (ImageRef(case.prior.film.digest, framing=framing),))
    else:
        for film in _films_by_part(case)[part]:
            # The main image keeps its own edit, since a drawing is nothing else.
            edit = case.image.edit if film.digest == case.image.digest else None
            yield Section(part, (ImageRef(film.digest, edit, framing=framing),))


def _films_by_part(case: Case) -> dict[Shown, list[Film]]:
    """Return the best frontal, the best lateral and the other films. A slice is none of them."""
    films: dict[Shown, list[Film]] = {"frontal": [], "lateral": [], "other": []}
    if not case.is_slice:
        films[_part_of_main_image(case)].append(Film(case.image.digest, case.view))
    for film in case.films:
        part = _part_of_view(film.view)
        films["other" if films[part] else part].append(film)
    return films


def _part_of_main_image(case: Case) -> Shown:
    """Take a film that states no view as the frontal, unless another film is known to be that."""
    if case.view or case.is_slice or any(film.view in FRONTAL for film in case.films):
        return _part_of_view(case.view)
    return "frontal"


def _part_of_view(view: str) -> Shown:
    if view in FRONTAL:
        return "frontal"
    return "lateral" if view in LATERAL else "other"


def _slices(volume: Volume, profile: Profile, framing: Framing | None) -> tuple[ImageRef, ...]:
    windows = (profile.volume.windows if volume.is_hounsfield else ()) or (volume.window,)
    places = evenly_spaced(volume.slices, profile.volume.slices)
    return tuple(
        ImageRef(volume.digest, slice=Slice(index, windows), framing=framing)
        for index in sorted(places, reverse=profile.volume.reverse)
    )


def _joined(parts: list[Part]) -> Iterator[Part]:
    """Join neighbouring texts by line breaks, since a chat template would run them together."""
    for is_text, run in groupby(filter(None, parts), lambda part: isinstance(part, str)):
        if is_text:
            yield "\n".join(map(str, run))
        else:
            yield from run
