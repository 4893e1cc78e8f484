"""Keeps track of a run's trials as they are answered, and stores those that have ended."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from overread.battery.probe import Probe, Setup, Trial
from overread.core.cohort import Item
from overread.core.messages import (
    Judgement,
    ModelHandle,
    Reply,
    Request,
    Role,
)
from overread.core.model_info import BaseInfo
from overread.core.observation import Missing, Observation
from overread.core.progress import Progress
from overread.core.provenance import NeighbourShift
from overread.core.run import RunStats
from overread.core.trial import RulingLink, TrialRecord
from overread.runner import near_ties
from overread.vault.exchanges import Exchange
from overread.vault.store import Vault

UNASKED = Exchange(0, Reply("The model was never asked this.", finish="error"))
"""What a trial is given for a reply that is not stored and cannot be asked for."""


@dataclass(slots=True)
class LiveTrial:
    """A trial in progress. `waiting` holds the requests whose replies it needs next."""

    probe: str
    number: int
    trial: Trial
    waiting: Sequence[Request] = ()
    exchanges: list[int] = field(default_factory=list)
    rulings: list[RulingLink] = field(default_factory=list)
    judged: set[str] = field(default_factory=set)
    observations: list[Observation] | None = None
    asked: list[tuple[Request, Exchange]] = field(default_factory=list)

    def send(self, replies: Sequence[Reply] | None) -> None:
        try:
            self.waiting = next(self.trial) if replies is None else self.trial.send(replies)
        except StopIteration as end:
            tasks = tuple(sorted(self.judged))
            self.waiting = ()
            self.observations = (
                [replace(o, judged=tasks) for o in end.value] if tasks else end.value
            )

    def image(self) -> str:
        """Return the digest of its case's main image, to batch by.

        For a pair it is the later of the two, by when the other's replies may be stored.
        """
        return max((request.case for request in self.waiting), default="")


@dataclass(slots=True)
class RunState:
    """A run's trials and counts, which every sweep advances.

    Attributes:
        failed: The requests that have failed since the run was started or resumed, by key. They
            are tried again at the next resume.
        stored_only: The audited model is never asked, so only its stored replies are used.
        watch: A callback that gets each of that model's replies, with its probe and request.
        neighbours: If it was measured, questions with a margin within that shift are counted.
    """

    vault: Vault
    run: str
    probes: Sequence[tuple[Probe, Setup]]
    models: Mapping[Role, ModelHandle[BaseInfo]]
    progress: Progress
    stats: RunStats = field(default_factory=RunStats)
    failed: dict[str, Exchange] = field(default_factory=dict)
    stored_only: bool = False
    watch: Callable[[str, Request, Reply], None] | None = None
    neighbours: NeighbourShift | None = None
    _counted: dict[str, list[int | None]] = field(default_factory=dict)
    """For each trial of each probe, how many of its requests have been counted, until it ends."""
    _ended: list[TrialRecord] = field(default_factory=list)

    def begin(self, stage: str, steps: int) -> None:
        self.stats.stage, self.stats.done, self.stats.steps = stage, 0, steps
        self.progress(stage, 0, steps)

    def answered(self, live: LiveTrial, exchanges: Sequence[Exchange]) -> None:
        """Give a trial the replies that it waits for, and advance it one step."""
        counted = self._counted[live.probe]
        for request, exchange in zip(live.waiting, exchanges, strict=True):
            live.exchanges.append(exchange.id)
            if self.neighbours:
                live.asked.append((request, exchange))
            if isinstance(request.want, Judgement):
                live.judged.add(request.want.task)
                live.rulings.append((exchange.id, request.about))
            if len(live.exchanges) > (counted[live.number] or 0):  # not a replay
                counted[live.number] = len(live.exchanges)
                self._count(live.probe, request, exchange)
        live.send([exchange.reply for exchange in exchanges])
        self._keep_if_ended(live)

    def save(self, *, at_least: int = 0) -> None:
        """Store the trials that have ended. Their replies are stored, so a kill loses nothing."""
        if len(self._ended) >= at_least:
            self.vault.runs.save(self.run, self._ended, self.stats)
            self._ended.clear()

    def start_trials(self, probe: Probe, setup: Setup) -> Iterator[LiveTrial]:
        for number, trial in enumerate(probe.trials(setup)):
            if self._counted[probe.id][number] is not None:
                live = LiveTrial(probe.id, number, trial)
                live.send(None)
                self._keep_if_ended(live)
                yield live

    def _keep_if_ended(self, live: LiveTrial) -> None:
        if (seen := live.observations) is not None:
            stored = [number for number in live.exchanges if number != UNASKED.id]
            self._ended.append(TrialRecord(live.probe, live.number, stored, live.rulings, seen))
            self._counted[live.probe][live.number] = None
            if self.neighbours:
                self._count_near_tie(live, seen, self.neighbours.max_margin_shift)

    def _count_near_tie(self, live: LiveTrial, seen: Sequence[Observation], shift: float) -> None:
        rate = next(probe.flip_rates[:1] for probe, _ in self.probes if probe.id == live.probe)
        counted = (o for o in seen if o.measure in rate and not isinstance(o.value, Missing))
        if found := next(counted, None):
            [item] = found.subjects
            assert isinstance(item, Item)
            judged, counts = {about for _, about in live.rulings}, self.stats.near_ties
            self.stats.near_ties = near_ties.with_question(counts, item, live.asked, judged, shift)

    def _count(self, probe: str, request: Request, exchange: Exchange) -> None:
        reply = exchange.reply
        if exchange is UNASKED:
            self.stats.unasked += 1
            return
        if request.role == "judge":
            self.stats.judge_failures += reply.failed
            return
        self.stats.total += 1
        if reply.failed:
            self.stats.causes[reply.text] = self.stats.causes.get(reply.text, 0) + 1
        elif self.watch:
            self.watch(probe, request, reply)
