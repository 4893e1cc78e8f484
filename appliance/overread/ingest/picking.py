"""This module decides which images a cohort takes, and which one of a study becomes its case."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from overread.core.case_notes import CaseNote
from overread.core.errors import OverreadError, join_names
from overread.core.instance import ImageKind, SeriesPosition
from overread.core.pick_rule import PickRule, SlicePick
from overread.core.study import FRONTAL, LATERAL
from overread.ingest.exclusion import Reason
from overread.ingest.images.header import Header
from overread.ingest.images.views import VIEWS

_FAMILIES = {"FRONTAL": FRONTAL, "LATERAL": LATERAL}
_SAME_PART = {"THORAX": "CHEST"}
_NEVER_A_CASE = {ImageKind.MARKED_UP: Reason.MARKED_UP, ImageKind.REJECTED: Reason.REJECTED}
_ONLY_WITH_PICK_ALL = {
    ImageKind.FOR_PROCESSING: Reason.FOR_PROCESSING,
    ImageKind.ALTERED: Reason.ALTERED_COPY,
}


def views_named(names: tuple[str, ...]) -> tuple[str, ...]:
    """Return the view codes for these names. `frontal` and `lateral` stand for all their kinds."""
    views = [view for name in names for view in _FAMILIES.get(name.upper(), [name.upper()])]
    if odd := set(views) - VIEWS - {"UNKNOWN"}:
        raise OverreadError(
            f"There is no view {join_names(odd)}.", remedy=f"Choose from: {join_names(VIEWS)}."
        )
    return tuple(dict.fromkeys(views))


@dataclass(frozen=True, slots=True)
class Filters:
    """An empty filter lets all through. `unknown` stands for a header that does not say.

    An image with no date passes `month`, since a sheet may yet give it one.
    """

    modalities: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    body_parts: tuple[str, ...] = ()
    month: str = ""

    def admit(self, header: Header) -> bool:
        def spelt(code: str) -> str:
            return _SAME_PART.get(code.upper(), code.upper()) or "UNKNOWN"

        if self.month and header.examination.date[:7] not in ("", self.month):
            return False
        return all(
            not wanted or spelt(value) in map(spelt, wanted)
            for value, wanted in (
                (header.modality, self.modalities),
                (header.place.view, self.views),
                (header.body_part, self.body_parts),
            )
        )


@dataclass(frozen=True, slots=True)
class RuleChoice:
    """The parts of a rule that the user gave. The others are the cohort's own, or the defaults."""

    pick: SlicePick | None = None
    views: tuple[str, ...] = ()
    whole_studies: bool = False
    series: tuple[str, ...] = ()


class Rule(PickRule):
    """A cohort's rule, which ranks the images of a study."""

    pick: SlicePick = "middle"
    views: tuple[str, ...] = FRONTAL

    def position(self, count: int) -> int:
        return {"first": 0, "last": count - 1}.get(self.pick, (count - 1) // 2)

    def reason_against(self, place: SeriesPosition) -> Reason | None:
        """Return why an image cannot be a case even if its study has no other, or None."""
        barred = _NEVER_A_CASE if self.pick == "all" else _NEVER_A_CASE | _ONLY_WITH_PICK_ALL
        return barred.get(place.kind)

    def ranked(self, places: Mapping[str, SeriesPosition], uids: Mapping[str, str]) -> list[str]:
        """Return a study's images, the best first. The next is used if one cannot be rendered.

        `uids` gives each image's UID, as the `sources` of another would name it.
        """
        series: dict[str, list[str]] = defaultdict(list)
        for name, place in places.items():
            series[place.series or name].append(name)
        merits = self._merits(places, uids)
        ranks = {}
        for names in series.values():
            for position, name in enumerate(_in_order({name: places[name] for name in names})):
                place = places[name]
                ranks[name] = (
                    not place.is_volume,
                    *(merits[name], -len(names), place.kind is ImageKind.DERIVED),
                    *(place.series_number, abs(position - self.position(len(names)))),
                    place.instance_number,
                    # Whole studies come out the same whatever the order of their images.
                    uids[name] if self.whole_studies else "",
                )
        return sorted(ranks, key=ranks.__getitem__)

    def further_films(
        self, main: str, places: Mapping[str, SeriesPosition], uids: Mapping[str, str]
    ) -> list[str]:
        """Return the diagnostic radiographs that a whole study keeps beside `main`, the best first.

        A copy of a film that is kept is left out. A second exposure of one view is no copy.
        """
        if not self.whole_studies or main not in places:
            return []
        films = {n: p for n, p in places.items() if p.kind.is_diagnostic and _is_film(p)}
        present = {uids[name] for name in films}
        kept = [main]
        for name in self.ranked(films, uids):
            own = places[name]
            has_source = any(each in present and each != uids[name] for each in own.sources)
            is_copy = any(
                uids[other] in own.sources
                or uids[name] in places[other].sources
                or _may_be_copy(own, places[other])
                for other in kept
            )
            if name != main and not has_source and not is_copy:
                kept.append(name)
        return kept[1:]

    def notes_on(
        self,
        name: str,
        places: Mapping[str, SeriesPosition],
        uids: Mapping[str, str],
        *,
        has_original: bool,
    ) -> tuple[CaseNote, ...]:
        """Return the doubts about making an image the case, when `places` has it and its rivals.

        `has_original` is whether its study is known to have an image that is no copy.
        """
        own = places[name]
        merits = self._merits(places, uids) if _may_be_film(own) else {}
        # A radiograph is a toss-up if neither view nor kind puts another behind it.
        has_equal = _may_be_film(own) and any(
            _may_be_film(place) and merits[other] == merits[name] and uids[other] != uids[name]
            for other, place in places.items()
        )
        is_copy = own.kind is ImageKind.SECONDARY and (has_original or bool(own.sources))
        found = {
            CaseNote.TOSS_UP: has_equal,
            CaseNote.COPY: is_copy and _may_be_film(own),
            CaseNote.RAW_OR_ALTERED: own.kind in _ONLY_WITH_PICK_ALL,
        }
        return tuple(note for note, applies in found.items() if applies)

    def _merits(
        self, places: Mapping[str, SeriesPosition], uids: Mapping[str, str]
    ) -> dict[str, tuple[int, ...]]:
        """Rank each image by its kind and its view. The lowest is the best."""
        present = set(uids.values()) if any(place.sources for place in places.values()) else ()
        merits: dict[str, tuple[int, ...]] = {}
        for name, place in places.items():
            has_source = any(each in present and each != uids[name] for each in place.sources)
            is_copy = has_source or place.kind is ImageKind.SECONDARY
            # A copy comes before an original of another view only if it is a radiograph, and
            # states a preferred view.
            if place.view in self.views and not (is_copy and place.unspecified):
                fitness = 0
            elif is_copy:
                fitness = 2
            else:
                fitness = 1 if place.view else 0
            merits[name] = (
                *(place.auxiliary, fitness, has_source, is_copy, is_copy and place.unspecified),
                *(
                    self._view_rank(place.view),
                    bool(place.view) and place.kind is ImageKind.DERIVED,
                ),
            )
        return merits

    def _view_rank(self, view: str) -> int:
        """Rank the preferred views first, then an unstated view, then the rest."""
        if view in self.views:
            return self.views.index(view)
        return len(self.views) + (1 if view else 0)


def _may_be_film(place: SeriesPosition) -> bool:
    return not place.series or (place.unspecified and place.depth is None)


def _is_film(place: SeriesPosition) -> bool:
    """Return whether an image is a radiograph by its modality, or else by stating a view."""
    return not (place.series or place.is_volume) and bool(place.view or place.is_radiograph)


def _may_be_copy(own: SeriesPosition, kept: SeriesPosition) -> bool:
    """Return whether a film that names no kept one as its source still seems to repeat it."""
    planes = {next((f for f in _FAMILIES.values() if e.view in f), e.view) for e in (own, kept)}
    is_alike = len(planes) == 1 or not own.view
    if own.kind is ImageKind.SECONDARY:
        if kept.kind.is_primary:
            return is_alike or own.unspecified
        return bool(own.view) and is_alike
    has_one_exposure = bool({*own.sources} & {*kept.sources})
    is_reprocessed = own.kind is ImageKind.DERIVED and kept.kind is ImageKind.ORIGINAL
    return is_alike and (has_one_exposure or is_reprocessed)


def _in_order(slices: Mapping[str, SeriesPosition]) -> list[str]:
    """Sort slices by position in the body, in the direction of their instance numbers.

    If any slice has no position, the instance numbers alone decide.
    """
    numbered = sorted(slices, key=lambda name: slices[name].instance_number)
    depths = {name: depth for name in numbered if (depth := slices[name].depth) is not None}
    if len(depths) < len(numbered):
        return numbered
    backwards = depths[numbered[0]] > depths[numbered[-1]]
    return sorted(numbered, key=depths.__getitem__, reverse=backwards)
