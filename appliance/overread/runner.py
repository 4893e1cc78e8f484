"""Drives trials: answers from the vault what it can, and asks the models the rest.

A sweep takes all unfinished trials, one image at a time, with one model loaded. A trial that needs
the other model is dropped, and replayed over its stored replies in the next sweep. So memory holds
one image's trials and one model, and resuming a run is no different from starting it.
"""

import heapq
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import cycle, groupby, islice

from overread.battery.probe import Probe, Setup, Trial
from overread.core.errors import ModelError
from overread.core.exchange import Judgement, Model, Participant, Reply, Request, Role
from overread.core.observation import Observation
from overread.core.progress import Progress
from overread.core.run import Tally
from overread.studies.edits import shown
from overread.vault.exchanges import Exchange
from overread.vault.runs import TrialRecord
from overread.vault.store import Vault

MAX_TOGETHER = 256
"""The most trials in flight, and so the most work that a kill can lose."""

MAX_FAILURES = 100
"""After this many failed requests in a row, the model is broken rather than the requests."""

_STAGES = {"candidate": "Asking the model", "judge": "Judging replies"}


@dataclass(slots=True)
class _Live:
    name: tuple[str, int]
    trial: Trial
    waiting: Sequence[Request] = ()
    exchanges: list[int] = field(default_factory=list)
    judged: set[str] = field(default_factory=set)
    observations: list[Observation] | None = None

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
        """For a pair, the later of the two, by when the other's replies may be stored."""
        return max((request.image.digest for request in self.waiting if request.image), default="")


@dataclass(slots=True)
class Runner:
    vault: Vault
    run: str
    probes: Sequence[tuple[Probe, Setup]]
    participants: Mapping[Role, Participant]
    progress: Progress
    _tally: Tally = field(default_factory=Tally)
    _unfinished: dict[tuple[str, int], int] = field(default_factory=dict)
    """For each trial, how many of its requests have been counted."""
    _failed: dict[Request, Exchange] = field(default_factory=dict)
    """This sitting's errors. They are tried again in the next."""
    _failures_in_a_row: int = 0
    _model: Model | None = None

    def drive(self) -> None:
        for probe, setup in self.probes:
            for number, _ in enumerate(probe.trials(setup)):
                self._unfinished[probe.id, number] = 0
        roles: Iterator[Role] = cycle(("candidate", "judge"))
        while self._unfinished:
            try:
                self._sweep(next(roles))
            finally:
                if self._model:
                    self._model.close()
                self._model = None

    def _sweep(self, role: Role) -> None:
        tally = self._tally
        tally.stage, tally.done, tally.steps = _STAGES[role], 0, len(self._unfinished)
        self.progress(tally.stage, tally.done, tally.steps)
        merged = heapq.merge(*(self._started(*both) for both in self.probes), key=_Live.image)
        for _, about_one_image in groupby(merged, key=_Live.image):
            while together := list(islice(about_one_image, MAX_TOGETHER)):
                self._advance(together, role)
                finished = [
                    TrialRecord(*live.name, live.exchanges, live.observations)
                    for live in together
                    if live.observations is not None
                ]
                tally.done += len(together)
                self.vault.runs.save(self.run, finished, tally)
                for record in finished:
                    del self._unfinished[record.probe, record.number]
                self.progress(tally.stage, tally.done, tally.steps)

    def _started(self, probe: Probe, setup: Setup) -> Iterator[_Live]:
        for number, trial in enumerate(probe.trials(setup)):
            if (probe.id, number) in self._unfinished:
                live = _Live((probe.id, number), trial)
                live.send(None)
                yield live

    def _advance(self, trials: Sequence[_Live], role: Role) -> None:
        """Take trials as far as they go with the stored replies and the model in this role."""
        while trials := [live for live in trials if live.observations is None]:
            wanted = dict.fromkeys(request for live in trials for request in live.waiting)
            known = {request: found for request in wanted if (found := self._stored(request))}
            known |= self._ask([r for r in wanted if r not in known and r.role == role])
            trials = [live for live in trials if all(r in known for r in live.waiting)]
            for live in trials:
                for request in live.waiting:
                    self._note(live, request, known[request])
                live.send([known[request].reply for request in live.waiting])

    def _stored(self, request: Request) -> Exchange | None:
        identity = self.participants[request.role].description["identity"]
        return self._failed.get(request) or self.vault.exchanges.find(identity, request)

    def _note(self, live: _Live, request: Request, exchange: Exchange) -> None:
        live.exchanges.append(exchange.id)
        if isinstance(request.want, Judgement):
            live.judged.add(request.want.task)
        if len(live.exchanges) > self._unfinished[live.name]:  # not a replay
            self._unfinished[live.name] += 1
            if request.role == "candidate":
                self._tally.total += 1
                if exchange.reply.failed:
                    cause = exchange.reply.text
                    self._tally.causes[cause] = self._tally.causes.get(cause, 0) + 1
            else:
                self._tally.judge_failures += exchange.reply.failed

    def _ask(self, requests: Sequence[Request]) -> dict[Request, Exchange]:
        if not requests:
            return {}
        participant = self.participants[requests[0].role]
        self._model = self._model or participant.load()
        views = {request.image for request in requests if request.image}
        stored_image = cache(self.vault.cohorts.image)
        images = {view: shown(view, stored_image) for view in views}
        started = time.perf_counter()
        replies = dict(zip(requests, self._model.answer(requests, images), strict=True))
        stored = self.vault.exchanges.add(
            self.run, participant.description["identity"], replies, time.perf_counter() - started
        )
        for request, exchange in stored.items():
            self._tally.computed += request.role == "candidate"
            self._failures_in_a_row = self._failures_in_a_row + 1 if exchange.reply.failed else 0
            if exchange.reply.failed:
                self._failed[request] = exchange
        if self._failures_in_a_row >= MAX_FAILURES:
            raise ModelError(
                f"{self._failures_in_a_row} requests in a row failed. {replies[requests[-1]].text}",
                remedy=f"Mend that, then run `overread audit --resume {self.run}`.",
            )
        return stored
