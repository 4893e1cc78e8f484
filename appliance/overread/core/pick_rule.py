"""The stored form of the rule by which a cohort picks one image of each study as its case."""

from typing import Literal, TypeAlias

from overread.core.records import Record

SlicePick: TypeAlias = Literal["middle", "first", "last", "all"]


class PickRule(Record):
    """A rule says which image of a study becomes the case.

    Attributes:
        pick: Which slice of a series, and which frame of a file. `all` makes each file a case.
        views: The preferred views, the best first.
        whole_studies: A case also keeps its study's other films, its volume and its prior.
        series: Words in the descriptions of the series that are preferred as volumes.
    """

    pick: SlicePick
    views: tuple[str, ...]
    whole_studies: bool = False
    series: tuple[str, ...] = ()
