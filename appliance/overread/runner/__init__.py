"""Runs trials, reusing replies from the vault where it can and asking the models for the rest.

A sweep takes all unfinished trials, in batches by case, with one model loaded. A trial that needs
the other model is dropped, and replayed over its stored replies in the next sweep. So memory holds
a few cases' trials and one model, and resuming a run is no different from starting it.

A model's info may say that it takes several `images_per_call`, and several `calls_at_once`,
each from a thread of its own. Everything else happens in the calling thread.

A local model is first asked for all of the run's drafts, which the trials then find stored.
"""

import heapq
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, groupby, islice
from typing import NamedTuple

from PIL.Image import Image

from overread.battery.probe import Probe, Setup, Trial
from overread.core.cohort import ImageRef, Item
from overread.core.errors import ModelError
from overread.core.messages import (
    Images,
    Judgement,
    Model,
    ModelHandle,
    Reply,
    Request,
    Role,
    halved_batches,
)
from overread.core.model_info import BaseInfo, LocalModelInfo
from overread.core.observation import Missing, Observation
from overread.core.progress import Progress
from overread.core.provenance import NeighbourShift
from overread.core.run import RunStats
from overread.core.stored_requests import key_of
from overread.core.trial import RulingLink, TrialRecord
from overread.ingest.images.edits import render_image
from overread.runner import drafts, near_ties
from overread.vault.exchanges import Exchange
from overread.vault.store import Vault

MAX_TOGETHER = 256
"""The most trials in flight, in all calls together, and so the most work that a kill can lose."""

MAX_FAILURES = 100
"""After this many failed requests in a row, the model is broken rather than the requests."""

MAX_SHOWN = 16
"""A batch takes no further case once it holds this many images of studies that show several.

So a volume goes alone, however many cases the model would take in a call.
"""

_UNASKED = Exchange(0, Reply("The model was never asked this.", finish="error"))
"""What a trial is given for a reply that is not stored and cannot be asked for."""

_STAGES = {"candidate": "Running trials", "judge": "Judging replies"}


@dataclass(slots=True)
class _LiveTrial:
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


@dataclass(slots=True, eq=False)
class _Batch:
    """Trials that advance together. `wanted` are their requests that have no stored reply."""

    trials: list[_LiveTrial]
    size: int
    keys: dict[Request, str] = field(default_factory=dict)
    known: dict[Request, Exchange] = field(default_factory=dict)
    wanted: list[Request] = field(default_factory=list)
    images: dict[ImageRef, Future[Image]] = field(default_factory=dict)


class _Call(NamedTuple):
    batch: _Batch
    requests: Sequence[Request]


@dataclass(slots=True)
class Runner:
    """Runs all of a run's trials to completion.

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

    def drive(self) -> None:
        self._counted = {probe.id: [0 for _ in probe.trials(own)] for probe, own in self.probes}
        drafting = [(probe, own) for probe, own in self.probes if probe.starts_with_drafts]
        roles: Iterator[Role] = cycle(("candidate", "judge"))
        while left := sum(len(each) - each.count(None) for each in self._counted.values()):
            role = next(roles)
            trials = heapq.merge(
                *(self._start_trials(*both) for both in self.probes), key=_LiveTrial.image
            )
            with ExitStack() as stack:
                sweep = _Sweep(self, role, stack)
                while drafting and not self.stored_only:
                    sweep.ask_for_drafts(*drafting.pop())
                self.begin(_STAGES[role], left)
                sweep.run_trials(trials)

    def begin(self, stage: str, steps: int) -> None:
        self.stats.stage, self.stats.done, self.stats.steps = stage, 0, steps
        self.progress(stage, 0, steps)

    def answered(self, live: _LiveTrial, exchanges: Sequence[Exchange]) -> None:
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

    def _start_trials(self, probe: Probe, setup: Setup) -> Iterator[_LiveTrial]:
        for number, trial in enumerate(probe.trials(setup)):
            if self._counted[probe.id][number] is not None:
                live = _LiveTrial(probe.id, number, trial)
                live.send(None)
                self._keep_if_ended(live)
                yield live

    def _keep_if_ended(self, live: _LiveTrial) -> None:
        if (seen := live.observations) is not None:
            stored = [number for number in live.exchanges if number != _UNASKED.id]
            self._ended.append(TrialRecord(live.probe, live.number, stored, live.rulings, seen))
            self._counted[live.probe][live.number] = None
            if self.neighbours:
                self._count_near_tie(live, seen, self.neighbours.max_margin_shift)

    def _count_near_tie(self, live: _LiveTrial, seen: Sequence[Observation], shift: float) -> None:
        rate = next(probe.flip_rates[:1] for probe, _ in self.probes if probe.id == live.probe)
        counted = (o for o in seen if o.measure in rate and not isinstance(o.value, Missing))
        if found := next(counted, None):
            [item] = found.subjects
            assert isinstance(item, Item)
            judged, counts = {about for _, about in live.rulings}, self.stats.near_ties
            self.stats.near_ties = near_ties.with_question(counts, item, live.asked, judged, shift)

    def _count(self, probe: str, request: Request, exchange: Exchange) -> None:
        reply = exchange.reply
        if exchange is _UNASKED:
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


class _Sweep:
    """One pass over the trials with one model, the candidate or the judge. `stack` cleans up."""

    def __init__(self, runner: Runner, role: Role, stack: ExitStack) -> None:
        self._runner, self._role, self._stack = runner, role, stack
        self._vault, self._stats = runner.vault, runner.stats
        self._info = runner.models[role].info
        self._max_calls = min(self._info.calls_at_once, MAX_TOGETHER)
        self._callers, self._renderer = ThreadPoolExecutor(self._max_calls), ThreadPoolExecutor(1)
        for threads in (self._callers, self._renderer):
            stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        self._calls: dict[Future[tuple[Sequence[Reply], float]], _Call] = {}
        self._failures_in_a_row = 0
        self._halved = 0

    @cached_property
    def _model(self) -> Model:
        model = self._stack.enter_context(closing(self._runner.models[self._role].load()))
        self._halved = halved_batches(model)
        return model

    def ask_for_drafts(self, probe: Probe, setup: Setup) -> None:
        """Get the drafts that a probe's trials start with, and store each as it finishes."""
        runner, info = self._runner, self._info
        if not isinstance(info, LocalModelInfo):
            return
        asked = dict.fromkeys(r for trial in probe.trials(setup) for r in next(trial, ()))
        keys = {request: key_of(info.identity, request) for request in asked}
        lacking = [r for r, key in keys.items() if not self._vault.exchanges.with_keys([key])]
        if not lacking:
            return
        runner.begin("Drafting reports", len(lacking))
        calls, stored = drafts.calls_for(lacking, info), self._vault.cohorts.image
        with closing(drafts.generate(self._model, calls, stored, self._max_calls)) as finished:
            for request, reply, seconds in finished:
                self._stats.done += 1
                if runner.watch and not reply.failed:
                    runner.watch(probe.id, request, reply)
                self._store(_Call(_Batch([], 0, keys), [request]), [reply], seconds)
                runner.progress(self._stats.stage, self._stats.done, self._stats.steps)

    def run_trials(self, trials: Iterable[_LiveTrial]) -> None:
        coming = _prefetch(map(self._prepare, self._batches(trials)))
        idle: list[_Batch] = []
        while True:
            # A batch that stays idle is waiting for a reply that another batch has asked for.
            idle = [batch for batch in idle if not self._try_to_continue(batch)]
            while len(idle) + len(self._calls) < self._max_calls and (batch := next(coming, None)):
                if not self._try_to_continue(batch):
                    idle.append(batch)
            if not self._calls:
                return self._runner.save()
            done, _ = wait(self._calls, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                idle.append(self._store(self._calls.pop(future), *future.result()))

    def _batches(self, trials: Iterable[_LiveTrial]) -> Iterator[_Batch]:
        """Yield batches that keep each case's trials together, unless they exceed a call's share.

        A judge is sent no images, so by default only the share limits its batches.
        """
        share = MAX_TOGETHER // self._max_calls
        most = self._info.images_per_call or (share if self._role == "judge" else 1)
        batch: list[_LiveTrial] = []
        cases = shown = 0
        for _, about_one_case in groupby(trials, key=_LiveTrial.image):
            while more := list(islice(about_one_case, share)):
                if cases == most or shown >= MAX_SHOWN or len(batch) + len(more) > share:
                    yield _Batch(batch, len(batch))
                    batch, cases, shown = [], 0, 0
                batch += more
                cases += 1
                if self._role == "candidate":
                    widest = max((len(r.images) for live in more for r in live.waiting), default=0)
                    shown += widest if widest > 1 else 0
        if batch:
            yield _Batch(batch, len(batch))

    def _prepare(self, batch: _Batch) -> _Batch:
        """Advance a batch, and render its images in another thread while the model works."""
        self._advance(batch)
        self._start_rendering(batch, batch.wanted)
        return batch

    def _start_rendering(
        self, batch: _Batch, requests: Sequence[Request]
    ) -> dict[ImageRef, Future[Image]]:
        refs = dict.fromkeys(image for request in requests for image in request.images)
        new = [ref for ref in refs if ref not in batch.images]
        originals = {ref.stored for ref in new if ref.digest}
        stored = {original: self._vault.cohorts.image(original) for original in originals}
        batch.images |= {ref: self._renderer.submit(_render, ref, stored) for ref in new}
        return {ref: batch.images[ref] for ref in refs}

    def _try_to_continue(self, batch: _Batch) -> bool:
        """End a batch or make its next call. Return False if it must wait for other batches."""
        self._advance(batch)
        if not batch.wanted:
            self._stats.done += batch.size
            self._runner.save(at_least=MAX_TOGETHER)
            self._runner.progress(self._stats.stage, self._stats.done, self._stats.steps)
            return True
        asked = {call.batch.keys[r] for call in self._calls.values() for r in call.requests}
        if requests := [request for request in batch.wanted if batch.keys[request] not in asked]:
            self._calls[self._call(batch, requests)] = _Call(batch, requests)
        return bool(requests)

    def _call(
        self, batch: _Batch, requests: Sequence[Request]
    ) -> Future[tuple[Sequence[Reply], float]]:
        images = {
            ref: each.result() for ref, each in self._start_rendering(batch, requests).items()
        }
        if self._max_calls > 1:
            return self._callers.submit(_answer_timed, self._model, requests, images)
        # In this thread the call can be interrupted, and a GPU context stays with its creator.
        future: Future[tuple[Sequence[Reply], float]] = Future()
        future.set_result(_answer_timed(self._model, requests, images))
        return future

    def _advance(self, batch: _Batch) -> None:
        """Take trials as far as the stored replies go. Drop those that need the other model."""
        known, moved = batch.known, True
        while moved:
            lacking = dict.fromkeys(r for t in batch.trials for r in t.waiting if r not in known)
            known |= self._look_up(batch, lacking)
            moved = False
            for live in batch.trials:
                replies = [found for request in live.waiting if (found := known.get(request))]
                if live.observations is None and len(replies) == len(live.waiting):
                    self._runner.answered(live, replies)
                    moved = True
            batch.trials = [live for live in batch.trials if live.observations is None]
        batch.wanted = [r for r in lacking if r.role == self._role and r not in known]

    def _look_up(self, batch: _Batch, requests: Iterable[Request]) -> dict[Request, Exchange]:
        keys, failed = {}, self._runner.failed
        for request in requests:
            if (key := batch.keys.get(request)) is None:
                identity = self._runner.models[request.role].info.identity
                key = batch.keys[request] = key_of(identity, request)
            keys[key] = request
        found = self._vault.exchanges.with_keys(keys) | {k: failed[k] for k in keys if k in failed}
        if self._runner.stored_only:
            found = {k: _UNASKED for k in keys if keys[k].role == "candidate"} | found
        return {keys[key]: exchange for key, exchange in found.items()}

    def _store(self, call: _Call, replies: Sequence[Reply], seconds: float) -> _Batch:
        """Store the replies, and the trials that they complete, in one transaction."""
        batch, answered = call.batch, dict(zip(call.requests, replies, strict=True))
        if self._role == "candidate" and self._stats.halved_batches is not None:
            before, self._halved = self._halved, halved_batches(self._model)
            self._stats.halved_batches += self._halved - before
        with self._vault.database.transaction():
            stored = self._vault.exchanges.add(
                self._runner.run, self._info.identity, answered, seconds, batch.keys
            )
            batch.known |= stored
            for request, exchange in stored.items():
                self._stats.computed += request.role == "candidate"
                if not exchange.reply.failed:
                    self._failures_in_a_row = 0
                else:
                    self._failures_in_a_row += 1
                    self._runner.failed[batch.keys[request]] = exchange
            self._advance(batch)
            self._runner.save()
        if self._failures_in_a_row >= MAX_FAILURES:
            raise ModelError(
                f"{self._failures_in_a_row} requests in a row failed. {replies[-1].text}",
                remedy="Fix the cause above, then run "
                f"`overread audit --resume {self._runner.run}`.",
            )
        return batch


def _prefetch(batches: Iterable[_Batch]) -> Iterator[_Batch]:
    """Yield each batch only once the next one has been prepared."""
    ready: deque[_Batch] = deque()
    for batch in batches:
        ready.append(batch)
        if len(ready) > 1:
            yield ready.popleft()
    yield from ready


def _render(ref: ImageRef, stored: Images) -> Image:
    image = render_image(ref, stored.__getitem__)
    image.load()
    return image


def _answer_timed(
    model: Model, requests: Sequence[Request], images: Images
) -> tuple[Sequence[Reply], float]:
    started = time.perf_counter()
    return model.answer(requests, images), time.perf_counter() - started
