"""Replays a finished run's trials over their stored replies, with other rulings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from overread.battery.driver import drive
from overread.battery.probe import Setup, Trial
from overread.battery.registry import probes
from overread.core.cohort import YES_NO, Item
from overread.core.messages import Judgement, Reply, Request
from overread.core.observation import Observation
from overread.core.review import ruling_key
from overread.core.run import METHOD, Run
from overread.core.selection import shares_taken
from overread.core.stored_requests import key_of
from overread.core.trial import TrialRecord
from overread.judge.tasks.registry import as_amended

_NEVER_ASKED = Reply("The run has no reply to it.", finish="error")


def has_current_method(run: Run) -> bool:
    """Say whether this release would make the same trials, and score them alike."""
    known = probes()
    same = all(n in known and known[n].version == v for n, v in run.spec.probes.items())
    return same and run.spec.method == METHOD


@dataclass
class Replay:
    """One probe's trials in one run, ready to be replayed.

    A generator cannot be rewound, so the probe's trials are created again for each replay.
    """

    run: Run
    probe: str
    setup: Setup
    records: Sequence[TrialRecord]
    replies: Mapping[str, Reply]
    """The replies that those trials used, by their keys."""
    has_opposite_labels: bool = False
    """Every label that a machine read is turned round, once the probe has drawn its sample."""
    _known: dict[Request, tuple[str, Reply]] = field(default_factory=dict)

    def replay_trials(
        self, variants: Mapping[int, Sequence[Mapping[str, str]]]
    ) -> dict[int, list[list[Observation]]]:
        """Replay each of these trials once for each set of answers, in place of the rulings."""
        seen: dict[int, list[list[Observation]]] = {number: [] for number in variants}
        for turn in range(max(map(len, variants.values()), default=0)):
            for number, trial in enumerate(probes()[self.probe].trials(self._narrowed)):
                if turn < len(variants.get(number, ())):
                    seen[number].append(self._play(trial, variants[number][turn]))
        return seen

    def replay_all(self) -> Iterator[tuple[list[int], list[Observation]]]:
        """Yield each trial's stored exchanges and its observations, under the stored rulings."""
        used: list[int] = []

        def respond(asked: Sequence[Request]) -> list[Reply]:
            replies = [self._reply(each, {}) for each in asked]
            used.extend(each.exchange for each in replies if each.exchange)
            return replies

        for trial in probes()[self.probe].trials(self._narrowed):
            seen = drive(trial, respond) or []
            yield used.copy(), seen
            used.clear()

    def weight_if_turned(self, item: Item) -> float:
        """Return how much likelier a case was to be drawn under the other label than its own.

        An enriched list, the plan's limit and the probe's own sample each draw by the label.
        """
        other, weight = _with_opposite_label(item).gold, 1.0
        if design := self.run.spec.cohort.enrichment:
            weight = design.reach(item.finding, other) / design.reach(item.finding, item.gold)
        for shares in (self.run.spec.cohort.shares_taken, self._shares_taken):
            if {other, item.gold} <= (own := shares.get(item.finding, {})).keys():
                weight *= own[other] / own[item.gold]
        return weight

    @cached_property
    def _shares_taken(self) -> dict[str, dict[str, float]]:
        return shares_taken(self._narrowed.cohort)

    @cached_property
    def _narrowed(self) -> Setup:
        setup = probes()[self.probe].narrowed(self.setup)
        if not self.has_opposite_labels:
            return setup
        items = tuple(map(_with_opposite_label, setup.cohort.items))
        return replace(setup, cohort=replace(setup.cohort, items=items))

    def _play(self, trial: Trial, answers: Mapping[str, str]) -> list[Observation]:
        return drive(trial, lambda asked: [self._reply(each, answers) for each in asked]) or []

    def _reply(self, request: Request, answers: Mapping[str, str]) -> Reply:
        want = request.want
        if request not in self._known:
            is_ruling = isinstance(want, Judgement)
            about = self.run.spec.judge if is_ruling else self.run.spec.model
            stored = self.replies.get(key_of(about.identity, request), _NEVER_ASKED)
            key = ruling_key(want, request.turns[-1].text) if isinstance(want, Judgement) else ""
            self._known[request] = key, stored
        key, stored = self._known[request]
        if isinstance(want, Judgement) and key in answers:
            return as_amended(want, stored, answers[key])
        return stored


def _with_opposite_label(item: Item) -> Item:
    if not item.origin.is_machine_read:
        return item
    return replace(item, gold=YES_NO[1 - YES_NO.index(item.gold)])
