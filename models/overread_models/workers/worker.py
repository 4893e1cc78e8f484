"""Runs a model in a process of its own, which is sent a `WorkerSpec` and then requests."""

import os
import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from overread import __version__, sandbox
from overread.core.errors import ModelError
from overread.core.messages import (
    Generate,
    Images,
    Model,
    Reply,
    Request,
    Turn,
    halved_batches,
    replies_as_they_finish,
)
from overread.core.model_info import LocalModelInfo
from overread.core.provenance import ParityRecord
from overread.core.records import Record
from overread_models.prompt_size import Measuring
from overread_models.workers import child

if TYPE_CHECKING:
    from overread_models.weights import Weights

MODULE = "overread_models.workers.worker"

_TRIVIAL_REQUEST = Request((Turn("user", "Say yes."),), Generate(1))


@dataclass(frozen=True, slots=True)
class WorkerSpec:
    """What a worker is to load.

    Attributes:
        source: A converted model's folder, or weights.
        artifact: The hash that the converted model must have.
        passes: Parity records. If one is a pass for its identity, the parity suite is not run.
        cores: The processors that it may use, if not all.
    """

    source: "Path | Weights"
    device: str
    precision: str | None = None
    artifact: str = ""
    passes: Sequence[ParityRecord | None] = ()
    cores: Sequence[int] = ()
    version: str = __version__


class Started(Record):
    """A worker's first answer, sent once its model is loaded and has passed parity."""

    info: LocalModelInfo
    seal: str


@dataclass(frozen=True, slots=True)
class Call:
    """Requests for a worker. With `one_by_one`, it gives one reply, and another for each `NEXT`."""

    requests: Sequence[Request]
    images: Images
    one_by_one: bool = False


NEXT = "next"


class Answered(Record):
    """Replies by their requests' places in the call, and the batches halved to get them."""

    replies: dict[int, tuple[str, tuple[int | float, ...], Literal["stop", "length", "error"]]]
    halved_batches: int


class Worker:
    def __init__(self) -> None:
        self._model: Model | None = None
        self._coming: Iterator[dict[int, Reply]] = iter(())

    def __call__(self, message: bytes) -> bytes:
        if self._model is None:
            about, self._model = _loaded(pickle.loads(message))
            return child.encode_answer(about.as_json())
        asked = pickle.loads(message)
        if isinstance(asked, list):  # of shapes
            assert isinstance(self._model, Measuring)
            return child.encode_answer(self._model.measure(asked).as_json())
        before = halved_batches(self._model)
        if asked != NEXT:
            self._coming = _replies(self._model, asked)
        replies = {n: (r.text, r.scores, r.finish) for n, r in next(self._coming).items()}
        halved = halved_batches(self._model) - before
        return child.encode_answer({"replies": replies, "halved_batches": halved})


def _replies(model: Model, call: Call) -> Iterator[dict[int, Reply]]:
    """Yield replies by their places. Failed ones come last, once the runtime is known to work."""
    if not call.one_by_one:
        yield dict(enumerate(_checked(model, model.answer(call.requests, call.images))))
        return
    places, failed = {request: n for n, request in enumerate(call.requests)}, {}
    for request, reply in replies_as_they_finish(model, call.requests, call.images):
        if reply.failed:
            failed[places[request]] = reply
        else:
            yield {places[request]: reply}
    _checked(model, list(failed.values()))
    yield failed


def _checked(model: Model, replies: Sequence[Reply]) -> Sequence[Reply]:
    # After some faults a GPU fails every request, and so quickly that the pool would hand it all
    # the work. A trivial request detects that.
    if any(reply.failed for reply in replies) and model.answer([_TRIVIAL_REQUEST], {})[0].failed:
        raise child.Died("Its runtime no longer answers anything.")
    return replies


def _loaded(spec: WorkerSpec) -> tuple[Started, Model]:
    if spec.version != __version__:
        raise ModelError(
            f"It has overread {__version__}, and this machine has {spec.version}.",
            remedy="Install the same version on every machine.",
        )
    if spec.cores:
        os.sched_setaffinity(0, spec.cores)  # before a runtime counts them
    from overread_models import artifact, loading, resident

    if isinstance(spec.source, Path):
        elsewhere = os.environ.get("OVERREAD_MODELS")
        folder = Path(elsewhere, spec.source.name) if elsewhere else spec.source
        found = artifact.open_artifact(folder) if (folder / artifact.MANIFEST).is_file() else None
        if found is None or found.digest != spec.artifact:
            raise ModelError(
                f"{folder} is {'not the model that is to be audited' if found else 'missing'}.",
                remedy="Copy the converted model's folder there, or into the folder that "
                "OVERREAD_MODELS named when Ray was started on that machine.",
            )
        runnable = loading.from_artifact(found, spec.device)
    else:
        runnable = loading.from_weights(spec.source, spec.precision, spec.device)
    model = resident.require_parity(runnable, spec.passes)
    return Started(info=model.info, seal=sandbox.reached().level), model.load()


if __name__ == "__main__":
    child.serve(Worker())
