"""This module decides which images a cohort takes, and which one of a study becomes its case."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from overread.core.errors import OverreadError, join_names
from overread.core.instance import SeriesPosition
from overread.core.pick_rule import PickRule, SlicePick
from overread.ingest.images.header import FRONTAL, LATERAL, VIEWS, Header

_FAMILIES = {"FRONTAL": FRONTAL, "LATERAL": LATERAL}
_SAME_PART = {"THORAX": "CHEST"}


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
    """An empty filter lets all through. `unknown` stands for a header that does not say."""

    modalities: tuple[str, ...] = ()
    views: tuple[str, ...] = ()
    body_parts: tuple[str, ...] = ()

    def admit(self, header: Header) -> bool:
        def spelt(code: str) -> str:
            return _SAME_PART.get(code.upper(), code.upper()) or "UNKNOWN"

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


class Rule(PickRule):
    """A cohort's rule, which ranks the images of a study."""

    pick: SlicePick = "middle"
    views: tuple[str, ...] = FRONTAL

    def position(self, count: int) -> int:
        return {"first": 0, "last": count - 1}.get(self.pick, (count - 1) // 2)

    def ranked(self, places: Mapping[str, SeriesPosition]) -> list[str]:
        """Return a study's images, the best first. The next is used if one cannot be rendered."""
        series: dict[str, list[str]] = defaultdict(list)
        for name, place in places.items():
            series[place.series or name].append(name)
        ranks = {}
        for names in series.values():
            for position, name in enumerate(_in_order({name: places[name] for name in names})):
                place = places[name]
                ranks[name] = (
                    *(place.auxiliary, self._view_rank(place.view), -len(names)),
                    *(place.series_number, abs(position - self.position(len(names)))),
                    place.instance_number,
                )
        return sorted(ranks, key=ranks.__getitem__)

    def _view_rank(self, view: str) -> int:
        """Rank the preferred views first, then an unstated view, then the rest."""
        if view in self.views:
            return self.views.index(view)
        return len(self.views) + (1 if view else 0)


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
