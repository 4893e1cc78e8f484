"""Times the baselines on overread's requests, and compares their answers with overread's."""

import random
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeAlias

import numpy as np

from overread.core.cohort import ImageRef
from overread.core.messages import Generate, Images, Model, NextToken, Reply, Request
from overread.core.provenance import ParityLimits
from overread.core.reasoning_marks import without_marks
from overread.services.bench.scratch_site import Call

Answerer: TypeAlias = Callable[[Sequence[Request], Images], Sequence[Reply | None]]

_LONG_REPLY = 40
"""Past this many characters, a reply costs a baseline more to generate than its prompt to read."""


@dataclass(slots=True)
class Baseline:
    """One baseline's times, and its agreement with overread, over all rounds.

    Attributes:
        seconds: The time for all of the requests, in each round.
        timed: The requests that it was given. If they were not all, `seconds` is `scaled` up.
        compared: Those whose answers could be compared with overread's.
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
        """Return the seconds taken to answer these requests, and compare the answers with ours."""
        started = time.perf_counter()
        replies = answer(list(ours), images)
        seconds = time.perf_counter() - started
        self.count(ours, replies)
        return seconds

    def count(self, ours: Mapping[Request, Reply], replies: Sequence[Reply | None]) -> None:
        self.timed += len(ours)
        for our, their in zip(ours.values(), replies, strict=True):
            if their and (their.failed or len(their.scores) == len(our.scores)):
                self._compare(our, their)

    def agrees(self, allowed: ParityLimits) -> bool | None:
        """Say whether the baseline answers as overread does, or return None with no evidence.

        At a precision where rounding may change a text, only margins count as evidence.
        """
        if self.failed or self.shift > allowed.max_shift or (allowed.exact and self.differing):
            return False
        evidence = self.compared if allowed.exact else self.margins
        return True if evidence else None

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
            self.differing += without_marks(theirs.text).strip() != without_marks(ours.text).strip()


class Scorer(Protocol):
    def logits(self, batch: Sequence[Request], images: Images) -> Any: ...

    def replies(self, batch: Sequence[Request], logits: Any) -> Sequence[Reply | None]: ...


def time_scores(baseline: Baseline, scorer: Scorer, calls: Sequence[Call]) -> None:
    """Time the options' scores for every closed question, in one batch for each image.

    It writes no text to confirm them, and reading the scores from its logits is not timed.
    """
    replies, images = _joined(calls)
    batches: dict[tuple[ImageRef, ...], dict[Request, Reply]] = defaultdict(dict)
    for request, reply in replies.items():
        if isinstance(request.want, NextToken):
            batches[tuple(request.images)][request] = reply
    seconds = 0.0
    for shown, ours in batches.items():
        decoded = {ref: images[ref] for ref in shown}
        started = time.perf_counter()
        logits = scorer.logits(list(ours), decoded)
        seconds += time.perf_counter() - started
        baseline.count(ours, scorer.replies(list(ours), logits))
    baseline.seconds.append(seconds)


def time_one_batch(baseline: Baseline, answer: Answerer, calls: Sequence[Call]) -> None:
    baseline.seconds.append(baseline.time(answer, *_joined(calls)))


def time_sample(
    baseline: Baseline,
    answer: Answerer,
    calls: Sequence[Call],
    *,
    sample: int,
    batch: int,
    seed: int,
) -> None:
    """Time a stratified sample of about `sample` requests, and scale the time up to them all."""
    replies, images = _joined(calls)
    rng, seconds = random.Random(seed), 0.0
    for kind in _kinds(replies):
        batches = max(round(sample * len(kind) / len(replies) / batch), 1)
        taken = rng.sample(kind, min(batches * batch, len(kind)))
        baseline.scaled |= len(taken) < len(kind)
        for first in range(0, len(taken), batch):
            ours = {request: replies[request] for request in taken[first : first + batch]}
            seconds += baseline.time(answer, ours, images) * len(kind) / len(taken)
    baseline.seconds.append(seconds)


def time_server(baseline: Baseline, server: Model, calls: Sequence[Call], *, scores: bool) -> None:
    """Time a server on every request but those that score continuations.

    It gets whole calls, since it may share work within one. If it gives no token probabilities
    (`scores` is false), a request for options asks it for one token, as with `generate`, and not
    for a whole reply.
    """

    def answer(requests: Sequence[Request], images: Images) -> list[Reply | None]:
        asked = [
            r if scores or isinstance(r.want, Generate) else replace(r, want=Generate(1))
            for r in requests
        ]
        return [
            # A server scores only first tokens, so options after a lead-in are not compared.
            None if isinstance(r.want, NextToken) and r.want.lead_in and not reply.failed else reply
            for r, reply in zip(requests, server.answer(asked, images), strict=True)
        ]

    seconds = 0.0
    for replies, images in calls:
        ours = {
            r: reply for r, reply in replies.items() if isinstance(r.want, Generate | NextToken)
        }
        seconds += baseline.time(answer, ours, images)
    baseline.seconds.append(seconds)


def _joined(calls: Sequence[Call]) -> Call:
    return Call(
        {request: reply for call in calls for request, reply in call.replies.items()},
        {ref: image for call in calls for ref, image in call.images.items()},
    )


def _kinds(replies: Mapping[Request, Reply]) -> list[list[Request]]:
    """Group the requests that cost a baseline about the same, and that can share a batch."""
    kinds = defaultdict(list)
    for request, reply in replies.items():
        length = 0
        if isinstance(request.want, Generate):
            length = 2 if len(reply.text) > _LONG_REPLY else 1
        kinds[request.image is not None, length].append(request)
    return [kinds[kind] for kind in sorted(kinds)]
