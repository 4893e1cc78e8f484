"""Runs the graphs of formats 1 and 2 behind the interface of format 3.

Those graphs take one sequence, and return its cache with the new tokens appended. So all slots lie
in that one sequence, and the masks keep them apart. Each pass copies the cache, and downloads its
embeddings and logits.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from overread_models.backends import Floats, Graph, Tensor
from overread_models.decoding.passes import MASKED, Cache, Indices, Pass, SlotOf
from overread_models.runtime_config import RuntimeConfig

MAX_JOINT = 8192
"""The most columns over all slots, since every token attends over them all."""


@dataclass(eq=False, slots=True)
class _Joint(Cache):
    places: Indices = field(default_factory=lambda: np.empty((2, 0), np.int64))
    """The slot and the column of each token in the sequence. The slot is -1 once it is lost."""


class AppendingGraphs:
    def __init__(self, graphs: Mapping[str, Graph], config: RuntimeConfig) -> None:
        self._graphs = graphs
        self._decoders = [graphs[name] for name in sorted(graphs) if name.startswith("decoder")]
        self._config = config

    def most_columns(self) -> int:
        return min(MAX_JOINT, self._config.context)

    def allocate(self, slots: int, capacity: int) -> Cache:
        return _Joint(slots, capacity)

    def copy(self, source: SlotOf, columns: Indices, target: SlotOf) -> None:
        first, second = target.cache, source.cache
        assert isinstance(first, _Joint)
        assert isinstance(second, _Joint)
        kept = np.flatnonzero(~np.isin(first.places[0], (-1, target.slot)))
        taken = np.flatnonzero(second.places[0] == source.slot)[columns]
        order = np.concatenate([kept, first.places.shape[1] + taken])
        self._join(first, [each.tensors for each in (first, second) if each.tensors], order)
        added = np.stack([np.full(len(taken), target.slot), np.arange(len(taken))])
        first.places = np.hstack([first.places[:, kept], added])

    def run(self, cache: Cache, step: Pass) -> Floats:
        assert isinstance(cache, _Joint)
        self._drop_lost(cache, step)
        added = np.stack([step.slots, step.starts[step.slots] + step.offsets()])
        slots, columns = places = np.hstack([cache.places, added])
        feeds = {"positions": step.positions, **self._embedded(step), **cache.tensors}
        for name, sees in step.masks.items():
            own = sees.take(columns, axis=1, mode="clip") & (slots == step.slots[:, None])
            feeds[name] = np.where(own, np.float32(0), MASKED)[None, None]
        past: dict[str, Tensor] = {}
        for decoder in self._decoders:
            outputs = dict(decoder.run(feeds))
            feeds["hidden"] = outputs.pop("next_hidden")
            past |= {name.replace("present", "past"): tensor for name, tensor in outputs.items()}
        cache.tensors, cache.places = past, places
        if not step.reads:
            return np.empty((0, 2), np.float32)
        feeds["logit_index"] = np.array(list(step.reads), np.int64)
        return _summary(self._graphs["head"].run(feeds)["logits"], list(step.reads.values()))

    def _drop_lost(self, cache: _Joint, step: Pass) -> None:
        """Mark the tokens that a pass writes over, and drop them once that is worth the copy."""
        slots, columns = cache.places
        starts = np.zeros(cache.slots + 1, np.int64)
        starts[: len(step.starts)] = step.starts
        slots[columns >= starts[slots]] = -1
        kept, held = np.flatnonzero(slots >= 0), len(slots)
        is_full = held + len(step.tokens) > self._config.context
        if len(kept) < held and (is_full or held > len(kept) * 9 // 8 + 32):
            self._join(cache, [cache.tensors], kept)
            cache.places = cache.places[:, kept]

    def _join(self, cache: _Joint, parts: Sequence[Mapping[str, Tensor]], order: Indices) -> None:
        joined = {}
        for name in parts[0] if len(order) else ():
            given = [part[name] for part in parts]
            if "join" in self._graphs:
                feeds = dict(zip(("past", "past_second"), given, strict=False))
                joined[name] = self._graphs["join"].run({"order": order, **feeds})["present"]
            else:  # format 1, which runs only on a CPU
                arrays = [each if isinstance(each, np.ndarray) else each.numpy() for each in given]
                joined[name] = np.concatenate(arrays, axis=2).take(order, axis=2)
        cache.tensors = joined

    def _embedded(self, step: Pass) -> dict[str, Floats]:
        """Return the embeddings with the images' features put in, and DeepStack's features."""
        embeds = self._graphs["embed"].run({"tokens": step.tokens[None]})["embeds"]
        _, rows, width = embeds.shape
        wide = np.zeros((1, rows, width * (1 + self._config.deepstack)), np.float32)
        wide[..., :width] = embeds
        for row, feature in step.features.items():
            wide[0, row] = feature
        return {"hidden": wide[..., :width].copy(), "deepstack": wide[..., width:].copy()}


def _summary(logits: Floats, options: Sequence[Sequence[int]]) -> Floats:
    summary = np.zeros((len(logits), 2 + max(map(len, options))), np.float32)
    with np.errstate(all="ignore"):  # the caller refuses what is not finite
        summary[:, 0], summary[:, 1] = logits.argmax(axis=1), logits.sum(axis=1)
        for row, tokens in enumerate(options):
            if tokens:
                shifted = logits[row].astype(np.float64) - logits[row].max()
                scores = shifted[list(tokens)] - np.log(np.exp(shifted).sum())
                summary[row, 2 : 2 + len(tokens)] = scores
    return summary
