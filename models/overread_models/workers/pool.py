"""Several workers as one `Model`, which may be called from as many threads."""

import threading
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from overread.core.cohort import ImageRef
from overread.core.errors import ModelError, OverreadError
from overread.core.messages import Images, Reply, Request
from overread.core.progress import Progress
from overread_models.prompt_size import Measurement, RequestShape
from overread_models.workers.child import Child, Died
from overread_models.workers.worker import Started

TRIES = 3
"""How often a request is sent alone, to different workers if possible, before it has failed."""

CALL_TIMEOUT, TIMEOUT_PER_REQUEST, START_TIMEOUT = 3600.0, 60.0, 6 * 3600.0
"""Seconds until a silent worker counts as hung: for a call, more for each request, and to start.

A call with more images than requests, as a volume has, gets that much more for each image.
By calculation, a 7B model on one core needs a quarter of a call's timeout. A model that needs more
than the timeout loses only time, since its requests are sent again in halves.
"""

FATAL = Reply("A request ended every worker that it was sent to.", finish="error")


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
            found = [
                self._start_worker(0)
            ]  # alone, since it may build engines that the rest will use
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
        return self._answer(requests, images, ())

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
            remedy="Each worker holds the whole model: try fewer, with --workers or --gpus.",
        )

    def close(self) -> None:
        with self._change:
            self._living.clear()
            self._change.notify_all()
            for child in self._children.values():
                child.close()

    def _answer(
        self, requests: Sequence[Request], images: Images, tried: Sequence[int]
    ) -> list[Reply]:
        """Answer on a worker, with retries. `tried` are the slots where these requests failed."""
        images = {image: images[image] for request in requests for image in request.images}
        slot = self._take(set(images), tried)
        timeout = CALL_TIMEOUT + TIMEOUT_PER_REQUEST * max(len(requests), len(images))
        try:
            with _kill_after(timeout, self._children[slot]):
                answers = self._children[slot].ask((list(requests), images))
        except (Died, OverreadError):
            self._replace(slot)
            if len(requests) > 1:  # it may have been too much at once
                halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
                return [reply for half in halves for reply in self._answer(half, images, tried)]
            tried = [*tried, slot]
            return self._answer(requests, images, tried) if len(tried) < TRIES else [FATAL]
        self._free(slot, set(images))
        replies = [Reply(text, tuple(scores), finish) for text, scores, finish in answers]
        failed = [r for r, reply in zip(requests, replies, strict=True) if reply.failed]
        if not failed or tried or len(self._living) < 2:
            return replies
        again = iter(self._answer(failed, images, [slot]))  # another may have more memory
        return [next(again) if reply.failed else reply for reply in replies]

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
                remedy="Each worker holds the whole model: try fewer, with --workers or --gpus.",
            ) from None
        return Started.model_validate(about)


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
