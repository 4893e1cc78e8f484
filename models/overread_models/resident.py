"""Loads the audited model once, for parity, the time estimate, mining and the run."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from overread.core.messages import Images, Model, ModelHandle, Reply, Request
from overread.core.progress import Progress, unwatched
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


def release(participant: ModelHandle) -> None:
    """Give back the memory of a model that has been kept. It can be loaded again."""
    if isinstance(participant.load, ResidentModel):
        participant.load.release()


def require_parity(
    runnable: Runnable, passes: Iterable[Mapping[str, Any]], progress: Progress = unwatched
) -> ModelHandle:
    """The model, once it has passed parity. It is kept if it was loaded for that.

    A pass holds for one identity: these files, on this runtime, on this GPU.
    """
    kept, identity = ResidentModel(runnable.load), runnable.description["identity"]

    def examine() -> tuple[Decoder, ParitySuite]:
        kept.loaded, suite = runnable.examine()
        return cast(Decoder, kept()), suite

    known = next((each for each in passes if each.get("identity") == identity), None)
    parity = known or replace(runnable, examine=examine).check(progress)
    return ModelHandle({**runnable.description, "parity": parity}, kept)
