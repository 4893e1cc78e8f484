"""Runs a decoder graph of format 3 as the engines that `trt_graphs` cuts it into."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from overread_models.backends import NOWHERE, Tensor
from overread_models.backends.trt import Shapes, TrtGraph, TrtRuntime

STEPS = (1, 4)
"""The tokens that a pass of generation may write into each slot."""

ATTENTION = "attention"
_QUERY = "query_under_"


def attention_name(capacity: int, new: int | None) -> str:
    return f"{ATTENTION}-{capacity}-{new or 'prompt'}"


class AttentionEngines:
    """The attention that all layers share. A run needs few capacities, so each loads when used."""

    def __init__(self, folder: Path, runtime: TrtRuntime) -> None:
        self._folder, self._runtime = folder, runtime
        self._loaded: dict[str, TrtGraph] = {}

    def for_mask(self, mask: Tensor) -> TrtGraph:
        *_, new, capacity = mask.shape
        name = attention_name(capacity, new if new in STEPS else None)
        if name not in self._loaded:
            path = self._folder / f"{name}.engine"
            self._runtime.check(path.is_file(), "the cache is outside its profile")
            self._loaded[name] = TrtGraph(path, self._runtime, Shapes.FEW)
        return self._loaded[name]


class TrtDecoder:
    def __init__(self, pieces: Sequence[TrtGraph], attention: AttentionEngines) -> None:
        self._pieces, self._attention = pieces, attention
        self.upload, self.allocate = pieces[0].upload, pieces[0].allocate

    def run(
        self, feeds: Mapping[str, Tensor], into: Mapping[str, Tensor] = NOWHERE
    ) -> Mapping[str, Tensor]:
        """Queue every layer. The cache that is fed is updated in place, whatever `into` says."""
        tensors = dict(feeds)
        for piece in self._pieces[:-1]:
            made = dict(piece.run(tensors))
            query = next(name for name in made if name.startswith(_QUERY))
            layer = next(name for name in made if name.startswith("key_")).removeprefix("key_")
            given = {"query": made.pop(query), "mask": feeds[query.removeprefix(_QUERY)]}
            present = {}
            for kind in ("key", "value"):
                given[kind] = made.pop(f"{kind}_{layer}")
                given[f"past_{kind}"] = present[f"present_{kind}"] = feeds[f"past_{kind}_{layer}"]
            tensors |= made
            tensors |= self._attention.for_mask(given["mask"]).run({**feeds, **given}, present)
        return self._pieces[-1].run(tensors)
