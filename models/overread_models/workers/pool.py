"""Several workers as one `Model`, which may be called from as many threads."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial

from overread.core.cohort import ImageRef
from overread.core.errors import ModelError, OverreadError
from overread.core.messages import Images, Reply, Request
from overread.core.progress import Progress
from overread_models.prompt_size import Measurement, RequestShape
from overread_models.workers.child import Child, Died
from overread_models.workers.worker import NEXT, Answered, Call, Started

TRIES = 3
"""How often a request is sent alone, to different workers if possible, before it has failed."""

CALL_TIMEOUT, TIMEOUT_PER_REQUEST, START_TIMEOUT = 3600.0, 60.0, 6 * 3600.0
"""Seconds until a silent worker counts as hung: for a call, more for each request, and to start.

A call with more images than requests, as a volume has, gets that much more for each image.
By calculation, a 7B model on one core needs a quarter of a call's timeout. A model that needs more
than the timeout loses only time, since its requests are sent again in halves.
"""

FATAL = Reply("A request ended every worker that it was sent to.", finish="error")
_TRY_FEWER = "Each worker holds the whole model: try fewer, with --workers or --gpus."


@dataclass(frozen=True, slots=True)
class WorkerSlot:
    """A place where a worker runs.

    Its process is first sent the `setup_messages`, the last of which is its `WorkerSpec`.
    """

    name: str
    module: str
    setup_messages: Sequence[object]
    environment: Mapping[str, str] = field(default_factory=dict)
    reaches: Sequence[str] = ()


class Pool:
    """A pool of workers. One that dies or hangs is replaced, while the others take its work.

    Worker slots are known by their indices. A slot is given up if no worker can be started there,
    or if the new worker's identity is not among the `identities` that the pool started with.
    """

    def __init__(self, slots: Sequence[WorkerSlot], identities: Collection[str] = ()) -> None:
        """Start a worker in each slot. With no `identities`, nothing starts until `start`."""
        self.halved_batches = 0
        """How often a worker halved a batch, or ended on one that was then sent in halves."""
        self._slots = slots
        self._identities = set(identities)
        self._change = threading.Condition()
        self._living = set(range(len(slots)))
        self._children: dict[int, Child] = {}
        self._idle: list[int] = []
        self._seen: dict[int, set[ImageRef]] = {}
        self._last_error = "They were closed."
        for slot in range(len(slots)) if identities else ():
            self._replace(slot)

    def start(self, progress: Progress) -> list[Started]:
        """Start every worker, or none. Return their descriptions, each with its parity."""
        stage, count, threads = "Starting workers", len(self._slots), ThreadPoolExecutor(64)
        try:
            progress(stage, 0, count)
            # The first starts alone, since it may build engines that the rest will use.
            found = [self._start_worker(0)]
            for about in threads.map(self._start_worker, range(1, count)):
                progress(stage, len(found), count)
                found.append(about)
        except BaseException:
            self.close()
            raise
        finally:
            threads.shutdown()
        progress(stage, count, count)
        self._identities = {about.info.identity for about in found}
        self._idle = list(range(count))
        return found

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        replies = dict(self._answer(list(dict.fromkeys(requests)), images, (), one_by_one=False))
        return [replies[request] for request in requests]

    def stream(
        self, requests: Sequence[Request], images: Images
    ) -> Iterator[tuple[Request, Reply]]:
        return self._answer(list(dict.fromkeys(requests)), images, (), one_by_one=True)

    def answer_everywhere(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        slots = sorted(self._living)

        def on(wanted: int) -> list[Reply]:
            slot = self._take(set(), [each for each in slots if each != wanted])
            try:
                replies = self._ask(slot, Call(requests, images), _timeout(requests, images))
            except Died as death:
                self._replace(slot)
                cause = f"{self._slots[slot].name} ended. {death}"
                return [Reply(cause, finish="error") for _ in requests]
            self._free(slot, set())
            return list(replies.values())

        threads = ThreadPoolExecutor(64)
        try:
            return [reply for replies in threads.map(on, slots) for reply in replies]
        finally:
            threads.shutdown(wait=False)

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement:
        for _ in range(TRIES):
            slot = self._take(set(), ())
            try:
                with _kill_after(CALL_TIMEOUT, self._children[slot]):
                    found = self._children[slot].ask(list(shapes))
            except Died:
                self._replace(slot)
            else:
                self._free(slot, set())
                return Measurement.model_validate(found)
        raise ModelError(
            "The workers ended while they were counting the plan's tokens.",
            remedy=_TRY_FEWER,
        )

    def close(self) -> None:
        with self._change:
            self._living.clear()
            self._change.notify_all()
            for child in self._children.values():
                child.close()

    def _answer(
        self,
        requests: Sequence[Request],
        images: Images,
        tried: Sequence[int],
        *,
        one_by_one: bool,
    ) -> Iterator[tuple[Request, Reply]]:
        """Answer on a worker, with retries. `tried` are the slots where these requests failed."""
        images = {image: images[image] for request in requests for image in request.images}
        slot = self._take(set(images), tried)
        timeout = _timeout(requests, images)
        left, failed = dict(enumerate(requests)), {}
        message: object = Call(requests, images, one_by_one)
        has_died = False
        try:
            while left:
                for place, reply in self._ask(slot, message, timeout).items():
                    if reply.failed:
                        failed[left.pop(place)] = reply
                    else:
                        yield left.pop(place), reply
                message = NEXT
        except (Died, OverreadError):
            has_died = True
            self._replace(slot)
        finally:
            if not has_died:
                self._free(slot, set(images))

        again = partial(self._answer, images=images, one_by_one=one_by_one)
        if len(lost := list(left.values())) > 1:  # it may have been too much at once
            self._count_halved(1)
            for half in (lost[: len(lost) // 2], lost[len(lost) // 2 :]):
                yield from again(half, tried=tried)
        elif lost and len(tried) + 1 < TRIES:
            yield from again(lost, tried=[*tried, slot])
        elif lost:
            yield lost[0], FATAL
        if failed and not tried and len(self._living) > 1:  # another may have more memory
            yield from again(list(failed), tried=[slot])
        else:
            yield from failed.items()

    def _ask(self, slot: int, message: object, timeout: float) -> dict[int, Reply]:
        with _kill_after(timeout, self._children[slot]):
            found = Answered.model_validate(self._children[slot].ask(message))
        self._count_halved(found.halved_batches)
        return {place: Reply(*fields) for place, fields in found.replies.items()}

    def _count_halved(self, batches: int) -> None:
        with self._change:
            self.halved_batches += batches

    def _take(self, refs: set[ImageRef], tried: Sequence[int]) -> int:
        """Wait for an idle slot and take it, preferring the one that has seen most of the images.

        A slot in `tried` is taken only if no other is alive.
        """
        with self._change:
            while self._living:
                wanted = self._living.difference(tried) or self._living
                if idle := [slot for slot in self._idle if slot in wanted]:
                    slot = max(idle, key=lambda slot: len(refs & self._seen.get(slot, set())))
                    self._idle.remove(slot)
                    return slot
                self._change.wait()
        raise ModelError(
            f"No worker is left. {self._last_error}",
            remedy="Fix the cause above, then run `overread audit --resume`. "
            "No stored reply is lost.",
        )

    def _free(self, slot: int, seen: set[ImageRef]) -> None:
        with self._change:
            self._seen[slot] = seen
            self._idle.append(slot)
            self._change.notify_all()

    def _replace(self, slot: int) -> None:
        threading.Thread(target=self._restart, args=(slot,), daemon=True).start()

    def _restart(self, slot: int) -> None:
        why = f"{self._slots[slot].name} no longer has the model, runtime and GPU that it had."
        for _ in range(TRIES):
            try:
                if self._start_worker(slot).info.identity in self._identities:
                    return self._free(slot, set())
                break
            except OverreadError as error:
                why = error.cause
            except OSError:
                why = "No process could be started."
        with self._change, suppress(KeyError):
            self._last_error = why
            self._change.notify_all()
            self._living.remove(slot)
            self._children[slot].close()

    def _start_worker(self, place: int) -> Started:
        slot = self._slots[place]
        try:
            with self._change:
                if place not in self._living:
                    raise Died("It was closed.")
                if place in self._children:
                    self._children[place].close()
                child = self._children[place] = Child(slot.module, slot.environment, slot.reaches)
            with _kill_after(START_TIMEOUT, child):
                about = [child.ask(each) for each in slot.setup_messages][-1]
        except OverreadError as error:
            raise type(error)(f"{slot.name}: {error.cause}", remedy=error.remedy) from None
        except Died as death:
            raise ModelError(
                f"{slot.name} ended while it was starting. {death}",
                remedy=_TRY_FEWER,
            ) from None
        return Started.model_validate(about)


def _timeout(requests: Sequence[Request], images: Images) -> float:
    return CALL_TIMEOUT + TIMEOUT_PER_REQUEST * max(len(requests), len(images))


@contextmanager
def _kill_after(seconds: float, child: Child) -> Iterator[None]:
    """Kill the child if the block takes longer than this, so that the block raises `Died`."""
    timer = threading.Timer(seconds, child.close)
    timer.daemon = True
    timer.start()
    try:
        yield
    finally:
        timer.cancel()
