"""The peers' side of the benchmark: the same requests, timed, and their answers held to ours."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeAlias

import numpy as np

from overread.core.messages import Generate, Images, Model, NextToken, Reply, Request
from overread.core.provenance import ParityLimits
from overread.services.bench.scratch_site import Call

Answerer: TypeAlias = Callable[[Sequence[Request], Images], Sequence[Reply | None]]

_LONG = 40
"""A reply of more characters than this costs a peer more to write than its prompt did to read."""


@dataclass(slots=True)
class Baseline:
    """What one peer did, over all rounds.

    Attributes:
        seconds: For all of the requests, in each round.
        timed: The requests that it was given. If they were not all, `seconds` is `scaled` up.
        compared: Those whose answers could be held to ours.
        differing: Of those, the ones that failed, or had another text or likeliest option.
        margins: Of those compared, the ones that scored options.
        shift: The most that any of their margins moved.
    """

    name: str
    seconds: list[float] = field(default_factory=list)
    timed: int = 0
    scaled: bool = False
    compared: int = 0
    differing: int = 0
    failed: int = 0
    margins: int = 0
    shift: float = 0

    def time(self, answer: Answerer, ours: Mapping[Request, Reply], images: Images) -> float:
        started = time.perf_counter()
        replies = answer(list(ours), images)
        seconds = time.perf_counter() - started
        self.timed += len(ours)
        for our, their in zip(ours.values(), replies, strict=True):
            if their and (their.failed or len(their.scores) == len(our.scores)):
                self._compare(our, their)
        return seconds

    def agrees(self, allowed: ParityLimits) -> bool | None:
        """None if nothing shows it. Where rounding may change a text, only margins count."""
        if self.failed or self.shift > allowed.max_shift or (allowed.exact and self.differing):
            return False
        return True if (self.compared if allowed.exact else self.margins) else None

    def _compare(self, ours: Reply, theirs: Reply) -> None:
        self.compared += 1
        if theirs.failed or not np.isfinite(theirs.scores).all():
            self.failed += 1
            self.differing += 1
        elif theirs.scores:
            self.margins += 1
            self.differing += int(np.argmax(ours.scores) != np.argmax(theirs.scores))
            self.shift = max(self.shift, float(np.ptp(np.subtract(ours.scores, theirs.scores))))
        else:  # a server may strip its text
            self.differing += theirs.text.strip() != ours.text.strip()


def sampled(
    peer: Baseline, answer: Answerer, calls: Sequence[Call], *, sample: int, batch: int, seed: int
) -> None:
    """Time about `sample` requests, each kind in proportion, and scale each kind to its number."""
    replies = {request: reply for call in calls for request, reply in call.replies.items()}
    images = {view: image for call in calls for view, image in call.images.items()}
    chance, seconds = random.Random(seed), 0.0
    for kind in _kinds(replies):
        batches = max(round(sample * len(kind) / len(replies) / batch), 1)
        taken = chance.sample(kind, min(batches * batch, len(kind)))
        peer.scaled |= len(taken) < len(kind)
        for first in range(0, len(taken), batch):
            ours = {request: replies[request] for request in taken[first : first + batch]}
            seconds += peer.time(answer, ours, images) * len(kind) / len(taken)
    peer.seconds.append(seconds)


def served(peer: Baseline, server: Model, calls: Sequence[Call], *, scores: bool) -> None:
    """A server gets whole calls, since it may share work within them, but no continuation.

    One that `scores` no tokens writes one for an option, as `generate` does, and not a whole reply.
    """

    def answer(requests: Sequence[Request], images: Images) -> list[Reply | None]:
        asked = [
            r if scores or isinstance(r.want, Generate) else replace(r, want=Generate(1))
            for r in requests
        ]
        return [
            # It scores first tokens only, so not those after a lead-in.
            None if isinstance(r.want, NextToken) and r.want.lead_in and not reply.failed else reply
            for r, reply in zip(requests, server.answer(asked, images), strict=True)
        ]

    seconds = 0.0
    for replies, images in calls:
        ours = {
            r: reply for r, reply in replies.items() if isinstance(r.want, Generate | NextToken)
        }
        seconds += peer.time(answer, ours, images)
    peer.seconds.append(seconds)


def _kinds(replies: Mapping[Request, Reply]) -> list[list[Request]]:
    """Requests that cost a peer about the same, and that can share a batch."""
    kinds = defaultdict(list)
    for request, reply in replies.items():
        length = 1 + (len(reply.text) > _LONG) if isinstance(request.want, Generate) else 0
        kinds[request.image is not None, length].append(request)
    return [kinds[kind] for kind in sorted(kinds)]
