"""Takes the unfinished trials past one model, and stores its replies."""

import time
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing
from functools import cached_property
from typing import NamedTuple

from PIL.Image import Image

from overread.battery.probe import Probe, Setup
from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import (
    Images,
    Model,
    Reply,
    Request,
    Role,
    halved_batches,
)
from overread.core.model_info import LocalModelInfo
from overread.core.stored_requests import key_of
from overread.runner import batches, drafts
from overread.runner.batches import Batch
from overread.runner.rendering import Renderer
from overread.runner.state import UNASKED, LiveTrial, RunState
from overread.vault.exchanges import Exchange

MAX_FAILURES = 100
"""After this many failed requests in a row, the model is broken rather than the requests."""


class _Call(NamedTuple):
    batch: Batch
    requests: Sequence[Request]


class Sweep:
    """One pass over the trials with one model, the candidate or the judge. `stack` cleans up."""

    def __init__(self, runner: RunState, role: Role, stack: ExitStack) -> None:
        self._runner, self._role, self._stack = runner, role, stack
        self._vault, self._stats = runner.vault, runner.stats
        self._info = runner.models[role].info
        self._max_calls = min(self._info.calls_at_once, batches.MAX_TOGETHER)
        self._callers = ThreadPoolExecutor(self._max_calls)
        stack.callback(self._callers.shutdown, wait=False, cancel_futures=True)
        self._renderer = Renderer(self._vault.cohorts.image, self._max_calls)
        stack.callback(self._renderer.close)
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
        calls, stored = (
            drafts.calls_for(lacking, info, self._renderer.pixels),
            self._vault.cohorts.image,
        )
        with closing(drafts.generate(self._model, calls, stored, self._max_calls)) as finished:
            for request, reply, seconds in finished:
                self._stats.done += 1
                if runner.watch and not reply.failed:
                    runner.watch(probe.id, request, reply)
                self._store(_Call(Batch([], 0, keys), [request]), [reply], seconds)
                runner.progress(self._stats.stage, self._stats.done, self._stats.steps)

    def run_trials(self, trials: Iterable[LiveTrial]) -> None:
        coming = batches.prefetch(
            map(self._prepare, batches.batches_of(trials, self._role, self._info))
        )
        idle: list[Batch] = []
        while True:
            # A batch that stays idle is waiting for another's reply, or for room for its images.
            idle = [batch for batch in idle if not self._try_to_continue(batch)]
            while len(idle) + len(self._calls) < self._max_calls and (batch := next(coming, None)):
                if not self._try_to_continue(batch):
                    idle.append(batch)
            if not self._calls:
                return self._runner.save()
            done, _ = wait(self._calls, return_when=FIRST_COMPLETED)
            for future in sorted(done, key=lambda future: future.exception() is not None):
                idle.append(self._store(self._calls.pop(future), *future.result()))

    def _prepare(self, batch: Batch) -> Batch:
        """Advance a batch, and render its images in another thread while the model works."""
        self._advance(batch)
        if parts := self._renderer.parts(batch.wanted):
            self._renderer.start(batch.images, [], ahead=parts[0])
        return batch

    def _try_to_continue(self, batch: Batch) -> bool:
        """End a batch or make its next call. Return False if it must wait for other batches."""
        self._advance(batch)
        if not batch.wanted:
            batch.images.clear()
            self._stats.done += batch.size
            self._runner.save(at_least=batches.MAX_TOGETHER)
            self._runner.progress(self._stats.stage, self._stats.done, self._stats.steps)
            return True
        asked = {call.batch.keys[r] for call in self._calls.values() for r in call.requests}
        parts = self._renderer.parts([r for r in batch.wanted if batch.keys[r] not in asked])
        in_flight = [call.requests for call in self._calls.values()]
        if not parts or not self._renderer.has_room(parts[0], in_flight):
            return False
        images = self._renderer.start(batch.images, parts[0], ahead=parts[1] if parts[1:] else [])
        self._calls[self._call(parts[0], images)] = _Call(batch, parts[0])
        return True

    def _call(
        self, requests: Sequence[Request], rendering: Mapping[ImageRef, Future[Image]]
    ) -> Future[tuple[Sequence[Reply], float]]:
        images = {ref: each.result() for ref, each in rendering.items()}
        if self._max_calls > 1:
            return self._callers.submit(_answer_timed, self._model, requests, images)
        # In this thread the call can be interrupted, and a GPU context stays with its creator.
        future: Future[tuple[Sequence[Reply], float]] = Future()
        future.set_result(_answer_timed(self._model, requests, images))
        return future

    def _advance(self, batch: Batch) -> None:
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

    def _look_up(self, batch: Batch, requests: Iterable[Request]) -> dict[Request, Exchange]:
        keys, failed = {}, self._runner.failed
        for request in requests:
            if (key := batch.keys.get(request)) is None:
                identity = self._runner.models[request.role].info.identity
                key = batch.keys[request] = key_of(identity, request)
            keys[key] = request
        found = self._vault.exchanges.with_keys(keys) | {k: failed[k] for k in keys if k in failed}
        if self._runner.stored_only:
            found = {k: UNASKED for k in keys if keys[k].role == "candidate"} | found
        return {keys[key]: exchange for key, exchange in found.items()}

    def _store(self, call: _Call, replies: Sequence[Reply], seconds: float) -> Batch:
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


def _answer_timed(
    model: Model, requests: Sequence[Request], images: Images
) -> tuple[Sequence[Reply], float]:
    started = time.perf_counter()
    return model.answer(requests, images), time.perf_counter() - started
