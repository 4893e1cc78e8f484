"""A probe's trials as tidy rows: one for each case, question and condition."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import NamedTuple

from overread.battery.answers.closed import by_rule
from overread.battery.answers.probability import chances, is_scored, probabilities
from overread.core.cohort import YES_NO, Case, Cohort, Item
from overread.core.definitions import COMMON_TAGS, LEFT_OUT, ProbeDefinition, Tag
from overread.core.messages import NextToken, Reply
from overread.core.observation import Missing, Observation, Subject
from overread.core.trial import StoredExchange, TrialRecord

_OWN_COLUMNS = ("finding", "label", "said", "attribute", "group", "category")
_SET_ASIDE = "label_graded"


class Said(NamedTuple):
    """A reply of the audited model. `prompt` is equal for replies to the same conversation.

    `options` are those whose probabilities it was asked for, if any.
    """

    exchange: int
    prompt: Hashable
    images: frozenset[str]
    reply: Reply
    options: tuple[str, ...]

    @classmethod
    def of(cls, stored: StoredExchange) -> "Said":
        want, images = stored.request.want, frozenset(i.digest for i in stored.request.images)
        options = want.options if isinstance(want, NextToken) else ()
        return cls(stored.id, stored.request.turns, images, stored.reply, options)


@dataclass(frozen=True, slots=True)
class Scored:
    """What was observed of one row.

    Attributes:
        values: Each measure's value. A measure that does not apply to the row is absent.
        missing: Why each measure that should have a value has none.
    """

    label: str = ""
    reading: str = ""
    tags: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, float] = field(default_factory=dict)
    missing: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True, slots=True, repr=False)
class CaseRow:
    """One question about one case, under one condition.

    Attributes:
        cases: Its own, and then that of any other patient whom it is paired with.
        scored: It takes in reviewers' grades, and `as_judged` does not.
        probability: An option, and the probability that the model gave it.
        threshold: The probability of yes from which it was read as yes, whatever the reply says.
    """

    probe: str
    cases: Sequence[Case | Subject]
    item: Item | None
    finding: str
    condition: Mapping[str, str]
    scored: Scored
    as_judged: Scored
    reply: Reply | None
    other_replies: Sequence[Reply]
    probability: tuple[str, float] | None
    threshold: float | None


class _Key(NamedTuple):
    cases: tuple[str, ...]
    finding: str
    questions: tuple[str, ...]
    condition: tuple[tuple[str, str], ...]


class CaseRows:
    """Makes the rows of one run. `said` has all the model's replies, by their exchanges."""

    def __init__(self, cohorts: Iterable[Cohort], said: Mapping[int, Said]) -> None:
        self._items: dict[str, Item] = {}
        self._cases: dict[str, Case] = {}
        for cohort in cohorts:
            self._items |= {item.id: item for item in cohort.items}
            self._cases |= {case.id: case for case in cohort.cases}
        self._said = said
        # A probe that reads only the text shares its prompt with one that asks for probabilities.
        self._scores = {each.prompt: each for each in said.values() if each.options}

    def of(
        self,
        probe: ProbeDefinition,
        trials: Iterable[TrialRecord],
        graded: Iterable[Observation] | None,
        thresholds: Mapping[str, float],
    ) -> Iterator[CaseRow]:
        """Yield a probe's rows. `graded` are its observations under the grades, if it has any."""
        conditions = probe.tags_of_kind("condition")
        stored: dict[_Key, list[Observation]] = defaultdict(list)
        behind: dict[_Key, dict[int, TrialRecord]] = defaultdict(dict)
        for trial in trials:
            for seen in trial.observations:
                stored[key := self._key(seen, conditions)].append(seen)
                behind[key][trial.number] = trial
        settled: dict[_Key, list[Observation]] = defaultdict(list)
        for seen in graded or ():
            settled[self._key(seen, conditions)].append(seen)
        has_baseline = any("baseline" in seen.by for own in stored.values() for seen in own)
        for key, own in stored.items():
            scored = as_judged = _scored(probe, own)
            if graded is not None:
                lost = Scored(missing=dict.fromkeys(as_judged.values, _SET_ASIDE))
                scored = _scored(probe, settled[key]) if key in settled else lost
            subjects = own[0].subjects
            item = next(filter(None, (self._items.get(seen.subjects[0].id) for seen in own)), None)
            cases = [self._case(subject) for subject in subjects]
            asked = self._asked(behind[key].values(), cases)
            main = _main(asked, behind[key].values(), has_baseline, is_about_a_case=item is None)
            threshold = thresholds.get(key.finding)
            yield CaseRow(
                probe.id,
                cases,
                item,
                key.finding,
                dict(key.condition),
                scored,
                as_judged,
                main.reply if main else None,
                [each.reply for each in asked if each is not main and not each.reply.failed],
                self._probability(item, main, scored.reading, threshold) if item and main else None,
                threshold,
            )

    def _case(self, subject: Subject) -> Case | Subject:
        """Return a subject's case. A drawing that stands in for an image has none."""
        item = self._items.get(subject.id)
        return item.case if item else self._cases.get(subject.id, subject)

    def _key(self, seen: Observation, conditions: Sequence[str]) -> _Key:
        finding = seen.by.get("finding", "")
        by = {**seen.by, "attribute": ""} if "group" in seen.by else seen.by
        return _Key(
            tuple(self._case(subject).id for subject in seen.subjects),
            finding,
            () if finding else tuple(subject.id for subject in seen.subjects),
            tuple((tag, by[tag]) for tag in conditions if by.get(tag)),
        )

    def _asked(self, trials: Iterable[TrialRecord], cases: Sequence[Case | Subject]) -> list[Said]:
        """Return one reply to each prompt, the written one if there is one.

        Of a pair's replies, only those about the row's own images are returned, if there are any.
        """
        by_prompt: dict[Hashable, Said] = {}
        for said in filter(None, (self._said.get(n) for each in trials for n in each.exchanges)):
            known = by_prompt.get(said.prompt)
            if known is None or (known.options and not said.options):
                by_prompt[said.prompt] = said
        asked = list(by_prompt.values())
        if len(cases) > 1 and isinstance(own := cases[0], Case):
            return [each for each in asked if not each.images.isdisjoint(own.digests)] or asked
        return asked

    def _probability(
        self, item: Item, said: Said, reading: str, threshold: float | None
    ) -> tuple[str, float] | None:
        """Return the probability of yes, or of the chosen letter, where a figure could use it."""
        scored = self._scores.get(said.prompt)
        if not scored or scored.options != item.options:
            return None
        if said.options:  # the first release read some answers from their scores alone
            if reading not in item.options or not is_scored(said.reply):
                return None
            option = "yes" if item.options == YES_NO else reading
            return option, probabilities(said.reply)[item.options.index(option)]
        if threshold is not None and reading in item.options:
            # The reading need not be what the model wrote, and shows that the scores were usable.
            return next(zip(item.options, probabilities(scored.reply), strict=False), None)
        written = by_rule(item, said.reply) or reading
        found = chances(item, scored.reply, said.reply, written)
        option = "yes" if item.options == YES_NO else str(written)
        return None if isinstance(found, Missing) else (option, found[option])


def _main(
    asked: Sequence[Said],
    trials: Iterable[TrialRecord],
    has_baseline: bool,
    *,
    is_about_a_case: bool,
) -> Said | None:
    """Return the reply that a row's reading is of.

    A baseline is asked first. Free text that the judge did not rule on was empty, or failed.
    """
    if not asked or has_baseline:
        return asked[-1] if asked else None
    if not is_about_a_case:
        return asked[0]
    ruled = {reply for trial in trials for _, reply in trial.rulings}
    unruled = (each for each in asked if each.reply.failed or not each.reply.text.strip())
    return next((each for each in asked if each.exchange in ruled), None) or next(unruled, asked[0])


def _scored(probe: ProbeDefinition, observations: Sequence[Observation]) -> Scored:
    """Merge a row's observations. Those of one measure, as of each paraphrase, are averaged.

    A probe may repeat an observation for each group or category of its case. One copy is kept.
    """
    copies: dict[str, dict[tuple[str, ...], list[Observation]]] = defaultdict(dict)
    tags: dict[str, str] = {}
    for seen in observations:
        copy = seen.by.get("attribute", ""), seen.by.get("category", "")
        copies[seen.measure].setdefault(copy, []).append(seen)
        tags = {**seen.by, **tags}
    values, missing = {}, {}
    for measure, own in copies.items():
        counted = [seen.value for seen in own[min(own)] if LEFT_OUT not in seen.by]
        if why := next((value for value in counted if isinstance(value, Missing)), None):
            missing[measure] = why.value
        elif counted:
            values[measure] = fmean(value for value in counted if not isinstance(value, Missing))
    known = {**COMMON_TAGS, **probe.tags}
    shown = {
        tag: level
        for tag, level in tags.items()
        if level and tag not in _OWN_COLUMNS and not known.get(tag, Tag()).is_hidden
    }
    return Scored(tags.get("label", ""), tags.get("said", ""), shown, values, missing)
