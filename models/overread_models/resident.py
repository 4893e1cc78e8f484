"""Loads the audited model once, for parity, the time estimate, mining and the run."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import cast

from overread.core.messages import Images, Model, ModelHandle, Reply, Request
from overread.core.model_info import BaseInfo, LocalModelInfo
from overread.core.progress import Progress, unwatched
from overread.core.provenance import ParityPass, ParityRecord
from overread_models.decoding.decode import Decoder
from overread_models.loading import Runnable
from overread_models.parity import ParitySuite


class ResidentModel:
    """Stands for a participant's `load`. The model stays in memory until it is released."""

    def __init__(self, load: Callable[[], Model], loaded: Model | None = None) -> None:
        self._load = load
        self.loaded = loaded

    def __call__(self) -> Model:
        self.loaded = self.loaded or self._load()
        return _Lent(self.loaded)

    def release(self) -> None:
        if model := self.loaded:
            self.loaded = None
            model.close()


class _Lent:
    def __init__(self, model: Model) -> None:
        self._model: Model | None = model

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        assert self._model, "it has been closed"
        return self._model.answer(requests, images)

    def close(self) -> None:
        self._model = None


def release(participant: ModelHandle[BaseInfo]) -> None:
    """Give back the memory of a model that has been kept. It can be loaded again."""
    if isinstance(participant.load, ResidentModel):
        participant.load.release()


def require_parity(
    runnable: Runnable, passes: Iterable[ParityRecord | None], progress: Progress = unwatched
) -> ModelHandle[LocalModelInfo]:
    """The model, once it has passed parity. It is kept if it was loaded for that.

    A pass holds for one identity: these files, on this runtime, on this GPU.
    """
    kept, identity = ResidentModel(runnable.load), runnable.info.identity

    def examine() -> tuple[Decoder, ParitySuite]:
        kept.loaded, suite = runnable.examine()
        return cast(Decoder, kept()), suite

    passed = (each for each in passes if isinstance(each, ParityPass))
    known = next((each for each in passed if each.identity == identity), None)
    parity = known or replace(runnable, examine=examine).check(progress)
    return ModelHandle(runnable.info.replace(parity=parity), kept)
