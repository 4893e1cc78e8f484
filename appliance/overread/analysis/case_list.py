"""The cases behind a figure, and ways to narrow and order them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from overread.analysis.metric_values import counts_in
from overread.battery.probe import Metric
from overread.core.observation import Missing, Observation
from overread.vault.store import Vault

SHORT = 8
"""How much of an id is shown."""

VALUE = "value"
ORDERS = ("worst", "best", "number", "case", "patient")
"""Any tag can be sorted by as well."""

_TAGS = {
    "finding": "Finding",
    "label": "Right answer",
    "said": "Read as",
    "other_said": "Other image read as",
    "baseline": "At baseline",
    "blind": "With no image",
    "reworded": "Paraphrases",
    "pushed": "Pushed towards",
    "bin": "Probability",
}
_INTERNAL = ("of", "prevalence")
"""Tags that only a statistic needs."""


@dataclass(frozen=True, slots=True)
class CaseEntry:
    """One observation that a figure counts, or leaves out as missing. `number` counts from 1."""

    number: int
    seen: Observation = field(repr=False)
    exchanges: Sequence[int]

    @property
    def case(self) -> str:
        return self.seen.subjects[0].id[:SHORT]

    @property
    def patient(self) -> str:
        return self.seen.subjects[0].patient[:SHORT]

    @property
    def value(self) -> str:
        """1 counts towards a share, and 0 does not."""
        value = self.seen.value
        if isinstance(value, Missing):
            return value.value.replace("_", " ")
        return f"{value:.0f}" if value == int(value) else f"{value:.3f}"

    @property
    def tags(self) -> dict[str, str]:
        """Its slices, and how its replies were read."""
        by = self.seen.by
        return {tag: by[tag] for tag in (*_TAGS, *by) if by.get(tag) and tag not in _INTERNAL}


@dataclass(frozen=True, slots=True)
class Query:
    """`where` holds tags, or `VALUE`. `search` looks in prompts, replies, tags and ids."""

    where: Mapping[str, str] = field(default_factory=dict)
    search: str = ""
    order: str = "worst"


def cases_behind(
    vault: Vault, run: str, name: str, metric: Metric, by: Mapping[str, str]
) -> Iterator[CaseEntry]:
    """What the figure of this id and slice was made from, as far as it is still stored."""
    measured = vault.evidence.measured(run, name.partition(".")[0], metric.of or metric.name)
    wanted = {**metric.counted, **by}
    counted = ((exchanges, seen) for exchanges, seen in measured if counts_in(seen, metric, wanted))
    for number, (exchanges, seen) in enumerate(counted, 1):
        yield CaseEntry(number, seen, exchanges)


def filter_cases(
    vault: Vault, entries: Sequence[CaseEntry], metric: Metric, query: Query
) -> list[CaseEntry]:
    kept = [
        entry
        for entry in entries
        if all(_level(entry, tag) == level for tag, level in query.where.items())
    ]
    if sought := query.search.casefold():
        hits = vault.evidence.mentioning((n for entry in kept for n in entry.exchanges), sought)
        kept = [e for e in kept if not hits.isdisjoint(e.exchanges) or sought in _own_words(e)]
    if query.order in ("worst", "best"):
        sign = 1 if (metric.better == "higher") == (query.order == "worst") else -1
        return sorted(kept, key=lambda entry: _by_value(entry, sign))
    if query.order == "number":
        return kept
    return sorted(kept, key=lambda entry: _level(entry, query.order))


def facets(entries: Iterable[CaseEntry]) -> dict[str, Counter[str]]:
    """How many entries have each level of each tag."""
    counted = Counter(pair for e in entries for pair in ((VALUE, e.value), *e.tags.items()))
    found: dict[str, Counter[str]] = {}
    for (tag, level), count in counted.items():
        found.setdefault(tag, Counter())[level] = count
    return found


def tag_name(tag: str) -> str:
    return _TAGS.get(tag, tag.replace("_", " ").capitalize())


def _level(entry: CaseEntry, tag: str) -> str:
    if tag in (VALUE, "case", "patient"):
        return str(getattr(entry, tag))
    return entry.seen.by.get(tag, "")


def _own_words(entry: CaseEntry) -> str:
    ids = (f"{subject.id[:SHORT]} {subject.patient[:SHORT]}" for subject in entry.seen.subjects)
    return " ".join([*ids, *entry.tags.values()]).casefold()


def _by_value(entry: CaseEntry, sign: int) -> tuple[bool, float]:
    value = entry.seen.value
    return (True, 0) if isinstance(value, Missing) else (False, sign * value)
