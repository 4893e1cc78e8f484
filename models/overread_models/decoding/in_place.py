"""Runs the graphs of format 3, which update a preallocated KV cache in place.

The graphs are `embed`, the decoder's layers in `decoder-NNN`, `head` and `copy`. A pass uploads its
inputs once, queues the graphs, and waits only for the head's summary.
"""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from overread_models.backends import Floats, Graph, Tensor
from overread_models.decoding.buckets import Buckets
from overread_models.decoding.passes import MASKED, Cache, Indices, Pass, SlotOf


class InPlaceGraphs:
    def __init__(self, graphs: Mapping[str, Graph], buckets: Buckets) -> None:
        self._graphs = graphs
        self._decoders = [graphs[name] for name in sorted(graphs) if name.startswith("decoder")]
        self._buckets = buckets

    def most_columns(self) -> int:
        return self._buckets.cache_bytes // self._column_bytes

    def allocate(self, slots: int, capacity: int) -> Cache:
        return Cache(slots, capacity, dict(self._graphs["copy"].allocate(slots, capacity)))

    def copy(self, source: SlotOf, columns: Indices, target: SlotOf) -> None:
        order = _padded(columns, target.cache.capacity)
        feeds = {"order": order, **_view(source.cache, source.slot, source.slot + 1)}
        self._graphs["copy"].run(
            feeds, _as_outputs(_view(target.cache, target.slot, target.slot + 1))
        )

    def run(self, cache: Cache, step: Pass) -> Floats:
        embed, past = self._graphs["embed"], _view(cache, 0, len(step.starts))
        feeds = {**self._no_features, **embed.upload(self._inputs(step, cache.capacity)), **past}
        feeds |= embed.run(feeds)
        present = _as_outputs(past)
        for decoder in self._decoders:
            feeds["hidden"] = decoder.run(feeds, present)["next_hidden"]
        if not step.reads:
            return np.empty((0, 2), np.float32)
        summary: Floats = self._graphs["head"].run(feeds)["summary"]
        return summary[: len(step.reads)]

    @cached_property
    def _no_features(self) -> Mapping[str, Tensor]:
        return self._graphs["embed"].allocate(1, 1)

    @cached_property
    def _column_bytes(self) -> int:
        capacity = self._buckets.capacity(1)
        held = sum(tensor.nbytes for tensor in self.allocate(1, capacity).tensors.values())
        return int(held) // capacity

    def _inputs(self, step: Pass, capacity: int) -> dict[str, NDArray[Any]]:
        """Pad a pass to its buckets. Padding repeats the first row, so it is as finite as that."""
        buckets, count, slots = self._buckets, len(step.tokens), len(step.starts)
        offsets = step.offsets()
        new = buckets.new(int(offsets.max()) + 1, slots)
        assert step.starts.max() + new <= capacity, "a runtime would clamp the write, and not fail"
        rows = _padded(np.arange(count), buckets.rows(count, slots * new))
        spread = np.zeros((slots, new), np.int64)
        spread[step.slots, offsets] = rows[:count]
        inputs = {
            "tokens": step.tokens[None, rows],
            "positions": step.positions.take(rows, axis=-1),
            "spread": spread,
            "collect": (step.slots * new + offsets)[rows],
            "write_index": step.starts,
            **self._features(step, rows),
        }
        for name, sees in step.masks.items():
            inputs[name] = np.full((slots, 1, new, capacity), MASKED)
            inputs[name][step.slots, 0, offsets, : sees.shape[1]] = np.where(sees, 0, MASKED)
        if step.reads:
            reads = len(rows) if len(step.reads) == count else buckets.reads(len(step.reads))
            most = buckets.options(max(map(len, step.reads.values())))
            inputs["logit_index"] = _padded(np.array(list(step.reads)), reads)
            inputs["options"] = np.zeros((reads, most), np.int64)
            for options, tokens in zip(inputs["options"], step.reads.values(), strict=False):
                options[: len(tokens)] = tokens
        return inputs

    def _features(self, step: Pass, rows: Indices) -> dict[str, NDArray[Any]]:
        places = np.full(len(rows), -1, np.int64)
        if not step.features:
            return {"feature_rows": places}
        features = np.zeros((len(rows), len(next(iter(step.features.values())))), np.float32)
        for row, feature in step.features.items():
            places[row], features[row] = row, feature
        return {"feature_rows": places[rows], "features": features}


def _padded(indices: Indices, length: int) -> Indices:
    padded = np.full(length, indices[0], np.int64)
    padded[: len(indices)] = indices
    return padded


def _view(cache: Cache, start: int, stop: int) -> dict[str, Tensor]:
    return {name: tensor[start:stop] for name, tensor in cache.tensors.items()}


def _as_outputs(past: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name.replace("past", "present"): tensor for name, tensor in past.items()}
