"""Runs a model's graphs, of any format, and counts the work."""

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats, Graph
from overread_models.backends.failures import NotFinite
from overread_models.decoding.buckets import Buckets
from overread_models.decoding.earlier_formats import AppendingGraphs
from overread_models.decoding.in_place import InPlaceGraphs
from overread_models.decoding.passes import Cache, DecoderGraphs, Indices, Pass, SlotOf


class Read(NamedTuple):
    """The likeliest token after a row, and the log-probability of each token that was asked for."""

    token: int
    scores: Mapping[int, float]


class Network:
    def __init__(self, graphs: Mapping[str, Graph], buckets: Buckets) -> None:
        self.work: Counter[str] = Counter()
        """Counts of passes, tokens and logit rows so far: a machine-independent cost."""
        self.buckets = buckets
        self._vision = graphs["vision"]
        self._decoder: DecoderGraphs = (
            InPlaceGraphs(graphs, buckets)
            if "copy" in graphs
            else AppendingGraphs(graphs, buckets.config)
        )

    def vision(self, **feeds: NDArray[np.generic]) -> Floats:
        self.work["vision_passes"] += 1
        return _finite(self._vision.run(feeds)["features"], "image features")

    def most_columns(self) -> int:
        return self._decoder.most_columns()

    def allocate(self, slots: int, columns: int) -> Cache:
        return self._decoder.allocate(slots, self.buckets.capacity(columns))

    def copy(self, source: SlotOf, columns: Indices, target: SlotOf) -> None:
        self.work["slot_copies"] += 1
        self._decoder.copy(source, columns, target)

    def run(self, cache: Cache, step: Pass) -> list[Read]:
        self.work.update(decoder_passes=1, decoder_tokens=len(step.tokens))
        self.work["logit_rows"] += len(step.reads)
        summary = _finite(self._decoder.run(cache, step), "logits").tolist()
        return [
            Read(int(token), dict(zip(options, scores, strict=False)))
            for (token, _, *scores), options in zip(summary, step.reads.values(), strict=True)
        ]


def _finite(values: Floats, what: str) -> Floats:
    if not np.isfinite(values).all():
        raise NotFinite(what)
    return values
