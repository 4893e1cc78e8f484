"""The cases behind a figure, and ways to filter and sort them."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import count

from overread.analysis.metric_values import counts_in
from overread.battery.registry import tags
from overread.core.definitions import MetricDefinition, Tag, probe_of
from overread.core.observation import MetricValue, Missing, Observation

SHORT = 8
"""How much of an id is shown."""

VALUE = "value"
ORDERS = ("worst", "best", "number", "case", "patient")
"""Any tag can be sorted by as well."""


@dataclass(frozen=True, slots=True)
class CaseEntry:
    """One observation that a figure counts, or leaves out as missing. `number` counts from 1."""

    number: int
    seen: Observation = field(repr=False)
    probe: str
    trial: int
    exchanges: Sequence[int]

    @property
    def case(self) -> str:
        return self.seen.subjects[0].id[:SHORT]

    @property
    def patient(self) -> str:
        return self.seen.subjects[0].patient[:SHORT]

    @property
    def value(self) -> str:
        """The value as text. In a proportion, 1 is counted in the numerator and 0 is not."""
        value = self.seen.value
        if isinstance(value, Missing):
            return value.value.replace("_", " ")
        return f"{value:.0f}" if value == int(value) else f"{value:z.3f}"

    @property
    def tags(self) -> dict[str, str]:
        """Its slices, and how its replies were read."""
        by, known = self.seen.by, tags()
        shown = (tag for tag in (*known, *by) if not known.get(tag, Tag()).is_hidden)
        return {tag: by[tag] for tag in shown if by.get(tag)}


@dataclass(frozen=True, slots=True)
class Query:
    """A filter and a sort order for cases.

    `where` maps tags, or `VALUE`, to levels. `search` looks in prompts, replies, tags and ids.
    """

    where: Mapping[str, str] = field(default_factory=dict)
    search: str = ""
    order: str = "worst"


def cases_behind(
    measured: Iterable[tuple[int, list[int], Observation]],
    figure: MetricValue,
    metric: MetricDefinition,
) -> Iterator[CaseEntry]:
    """Yield the cases that a figure counts, out of its measure's observations and their trials."""
    wanted, numbers = {**metric.counted, **figure.by}, count(1)
    for trial, exchanges, seen in measured:
        if counts_in(seen, metric, wanted):
            yield CaseEntry(next(numbers), seen, probe_of(figure.id), trial, exchanges)


def filter_cases(
    entries: Sequence[CaseEntry],
    metric: MetricDefinition,
    query: Query,
    mentioning: Callable[[Iterable[int], str], set[int]],
) -> list[CaseEntry]:
    """Return the cases that a query asks for. `mentioning` finds the exchanges with a text."""
    kept = [
        entry
        for entry in entries
        if all(_level(entry, tag) == level for tag, level in query.where.items())
    ]
    if sought := query.search.casefold():
        hits = mentioning((n for entry in kept for n in entry.exchanges), sought)
        kept = [e for e in kept if not hits.isdisjoint(e.exchanges) or sought in _own_words(e)]
    if query.order in ("worst", "best"):
        sign = 1 if (metric.better == "higher") == (query.order == "worst") else -1
        return sorted(kept, key=lambda entry: _by_value(entry, sign, metric))
    if query.order == "number":
        return kept
    return sorted(kept, key=lambda entry: _level(entry, query.order))


def facets(entries: Iterable[CaseEntry]) -> dict[str, Counter[str]]:
    """Count the entries that have each level of each tag."""
    counted = Counter(pair for e in entries for pair in ((VALUE, e.value), *e.tags.items()))
    found: dict[str, Counter[str]] = {}
    for (tag, level), cases in counted.items():
        found.setdefault(tag, Counter())[level] = cases
    return found


def tag_name(tag: str) -> str:
    return tags().get(tag, Tag()).heading or tag.replace("_", " ").capitalize()


def _level(entry: CaseEntry, tag: str) -> str:
    if tag in (VALUE, "case", "patient"):
        return str(getattr(entry, tag))
    return entry.seen.by.get(tag, "")


def _own_words(entry: CaseEntry) -> str:
    ids = (f"{subject.id[:SHORT]} {subject.patient[:SHORT]}" for subject in entry.seen.subjects)
    return " ".join([*ids, *entry.tags.values()]).casefold()


def _by_value(entry: CaseEntry, sign: int, metric: MetricDefinition) -> tuple[bool, float]:
    value, by = entry.seen.value, entry.seen.by
    if isinstance(value, Missing):
        return True, 0
    # An AUROC wants a low probability of the cases in its negative class.
    is_negative = metric.name == "auroc" and by.get("right", by.get("label")) == "no"
    return False, sign * (1 - value if is_negative else value)
