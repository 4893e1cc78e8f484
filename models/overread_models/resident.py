"""Keeps the audited model in memory through parity, the time estimate, mining and the run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import cast

from overread.core.messages import (
    Images,
    Model,
    ModelHandle,
    Reply,
    Request,
    halved_batches,
    replies_as_they_finish,
)
from overread.core.model_info import BaseInfo, LocalModelInfo
from overread.core.progress import Progress, unwatched
from overread.core.provenance import ParityPass, ParityRecord
from overread_models.decoding.decode import Decoder
from overread_models.largest_shape import answer_everywhere
from overread_models.loading import Runnable
from overread_models.parity import ParitySuite, covers_several_images
from overread_models.prompt_size import Measurement, Measuring, RequestShape


class ResidentModel:
    """A `ModelHandle.load` that keeps the model in memory until it is released."""

    def __init__(self, load: Callable[[], Model], loaded: Model | None = None) -> None:
        self._load = load
        self.loaded = loaded

    def __call__(self) -> Model:
        self.loaded = self.loaded or self._load()
        return _BorrowedModel(self.loaded)

    def release(self) -> None:
        if model := self.loaded:
            self.loaded = None
            model.close()


class _BorrowedModel:
    """A borrowed reference to the resident model. Closing it leaves the model loaded."""

    def __init__(self, model: Model) -> None:
        self._model: Model | None = model

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        assert self._model, "it has been closed"
        return self._model.answer(requests, images)

    def stream(
        self, requests: Sequence[Request], images: Images
    ) -> Iterator[tuple[Request, Reply]]:
        assert self._model, "it has been closed"
        return replies_as_they_finish(self._model, requests, images)

    def answer_everywhere(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        assert self._model, "it has been closed"
        return answer_everywhere(self._model, requests, images)

    @property
    def halved_batches(self) -> int:
        assert self._model, "it has been closed"
        return halved_batches(self._model)

    def measure(self, shapes: Sequence[RequestShape]) -> Measurement:
        assert isinstance(self._model, Measuring), "only a decoder or a pool of them is audited"
        return self._model.measure(shapes)

    def close(self) -> None:
        self._model = None


def release(handle: ModelHandle[BaseInfo]) -> None:
    """Free the memory of a resident model. It can be loaded again."""
    if isinstance(handle.load, ResidentModel):
        handle.load.release()


def require_parity(
    runnable: Runnable, passes: Iterable[ParityRecord | None], progress: Progress = unwatched
) -> ModelHandle[LocalModelInfo]:
    """Return the model once it has passed parity. If it was loaded for that, it stays resident.

    A pass holds for one identity: these files, on this runtime, on this GPU.
    """
    resident, identity = ResidentModel(runnable.load), runnable.info.identity

    def load_with_suite() -> tuple[Decoder, ParitySuite]:
        resident.loaded, suite = runnable.load_with_suite()
        return cast(Decoder, resident()), suite

    passed = (each for each in passes if isinstance(each, ParityPass))
    whole = (each for each in passed if runnable.has_stored_suite or covers_several_images(each))
    known = next((each for each in whole if each.identity == identity), None)
    parity = known or replace(runnable, load_with_suite=load_with_suite).check(progress)
    return ModelHandle(runnable.info.replace(parity=parity), resident)
