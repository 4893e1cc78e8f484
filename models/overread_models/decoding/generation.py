"""Greedy generation of many replies together, each in a slot of one preallocated KV cache."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from overread_models.decoding.buckets import MAX_NEW, MAX_SLOTS
from overread_models.decoding.network import Network, Read
from overread_models.decoding.passes import Cache, Pass, SlotOf
from overread_models.decoding.prompt_cache import OpenPrefix
from overread_models.decoding.slots import Generation, Slot, slots_for
from overread_models.decoding.speculative import Speculator

MAX_REPLIES = 128
"""The most replies that advance together, where short ones share slots."""

_PLACES_A_ROW = 8
"""On a CPU, a token costs about as much as this many idle places in other slots' attention."""

_WORTH_MOVING = 8
"""A reply that has run to this many tokens will probably go on long enough to repay a move."""


class _Chain(NamedTuple):
    """A reply's last token and the draft tokens after it, which are written from `column` on."""

    slot: int
    text: Generation
    column: int
    tokens: list[int]


class BatchGenerator:
    """Generates replies together, with continuous batching and speculative decoding.

    Each pass gives every reply its next token, and any draft tokens that turn out to be right. A
    draft token is accepted only if the model would have generated it there, so the text is the same
    as from plain greedy decoding. The cache is kept from call to call.
    """

    def __init__(self, network: Network, speculator: Speculator) -> None:
        self._network = network
        self._buckets = network.buckets
        self._config = network.buckets.config
        self._speculator = speculator
        self._cache = Cache(0, 0)
        self._slots: dict[int, Slot] = {}
        self._expected = 1

    def expect(self, replies: int) -> None:
        """Start a call that will generate this many replies."""
        self._slots, self._expected = {}, max(replies, 1)

    def begin(
        self, texts: Sequence[Generation], prompts: OpenPrefix, reads: Mapping[int, Read]
    ) -> Iterator[Generation]:
        """Give replies slots, each as soon as one is free. Yield those that finish meanwhile."""
        unfinished = []
        for text in texts:
            if self._append_token(text, reads[text.end].token):
                unfinished.append(text)
            else:
                yield text
        most = min(self._buckets.most_new, self._config.pack)
        for slot in slots_for(unfinished, prompts, most) if unfinished else ():
            # A GPU may have no room for a second cache, should the first be outgrown.
            columns = slot.columns_needed(at_most=self._buckets.on_gpu)
            while not self._make_room(columns, len(slot.texts)):
                yield from self._advance()
            self._place(slot, SlotOf(prompts.cache))

    def finish(self) -> Iterator[Generation]:
        while self._slots:
            self._close_gaps()
            yield from self._advance()

    def _make_room(self, columns: int, replies: int) -> bool:
        """Try to have a free slot of this capacity, and say whether there is one."""
        cache, capacity = self._cache, self._buckets.capacity(columns)
        if not self._slots:
            fits = self._buckets.suits(cache.capacity, columns)
            if not (fits and cache.slots >= self._slot_count(capacity)):
                del cache
                self._cache = Cache(0, 0)  # its memory is free before the next is taken
                self._resize(capacity)
            return True
        busy = sum(len(slot.texts) for slot in self._slots.values())
        if busy + replies > min(MAX_REPLIES, self._config.pack):
            return False
        if columns > cache.capacity:
            both = cache.slots * cache.capacity + self._slot_count(capacity) * capacity
            if both > self._network.most_columns():
                return False
            self._resize(capacity)
        return len(self._slots) < self._cache.slots

    def _slot_count(self, capacity: int) -> int:
        wanted = self._buckets.slots(min(self._expected, MAX_SLOTS))
        return max(min(wanted, self._network.most_columns() // capacity), len(self._slots), 1)

    def _resize(self, capacity: int) -> None:
        """Move every slot to a new cache."""
        old, slots = self._cache, self._slots
        self._cache, self._slots = self._network.allocate(self._slot_count(capacity), capacity), {}
        for index, slot in slots.items():
            self._place(slot, SlotOf(old, index))

    def _place(self, slot: Slot, source: SlotOf) -> None:
        free = next(index for index in range(self._cache.slots) if index not in self._slots)
        self._network.copy(source, slot.compact(self._cache.capacity), SlotOf(self._cache, free))
        self._slots[free] = slot

    def _compact(self) -> None:
        """Drop rejected draft tokens from the slots that are full, by way of one spare slot."""
        cache, spare = self._cache, SlotOf(self._network.allocate(1, self._cache.capacity))
        for index, slot in sorted(self._slots.items()):
            if slot.used + MAX_NEW > cache.capacity:
                self._network.copy(SlotOf(cache, index), slot.compact(cache.capacity), spare)
                self._place(self._slots.pop(index), spare)

    def _close_gaps(self) -> None:
        """Move the last slots into those that no reply will take, so that passes cover fewer."""
        while self._buckets.slots(len(self._slots)) <= (last := max(self._slots)):
            if max(len(text.written) for text in self._slots[last].texts) < _WORTH_MOVING:
                return
            self._place(self._slots.pop(last), SlotOf(self._cache, last))

    def _advance(self) -> list[Generation]:
        """Run one pass, and return the replies that it finished."""
        slots = self._slots.values()
        if any(slot.used + MAX_NEW > self._cache.capacity for slot in slots):
            # Short replies that share a slot have run longer than usual.
            columns = max(slot.columns_needed(at_most=True) for slot in slots)
            if columns > self._cache.capacity:
                self._resize(self._buckets.capacity(columns))
            else:
                self._compact()
        count = min(self._buckets.slots(max(self._slots) + 1), self._cache.slots)
        chains = self._chains(count)
        self._network.work["generation_passes"] += 1
        reads = self._network.run(self._cache, self._pass(chains, count))
        finished, row = [], 0
        for chain in chains:
            if not self._verify(chain, reads[row : row + len(chain.tokens)]):
                finished.append(chain.text)
                self._slots[chain.slot].texts.remove(chain.text)
            row += len(chain.tokens)
        self._slots = {index: slot for index, slot in self._slots.items() if slot.texts}
        return finished

    def _chains(self, count: int) -> list[_Chain]:
        """Return every reply's tokens for a pass over this many slots, slot by slot."""
        sizes = [len(slot.texts) for slot in self._slots.values()]
        replies, room = sum(sizes), self._buckets.room_for_drafts(max(sizes), count)
        spare = (self._config.pack - replies) // replies
        drafts = {}
        for slot in self._slots.values():
            for text in slot.texts:
                most = min(room // len(slot.texts) - 1, text.remaining - 1, spare)
                drafts[text] = self._speculator.propose(text.written, most, replies)
        # Every slot's attention is as wide as the longest chain, so enough of them must be as long.
        longest = sorted(map(len, drafts.values()))[-1 - (len(self._slots) - 1) // _PLACES_A_ROW]
        chains = []
        for index, slot in sorted(self._slots.items()):
            column = slot.used
            for text in slot.texts:
                tokens = [text.written[-1], *drafts[text][:longest]]
                chains.append(_Chain(index, text, column, tokens))
                column += len(tokens)
        return chains

    def _pass(self, chains: Sequence[_Chain], count: int) -> Pass:
        rows, window = sum(len(chain.tokens) for chain in chains), self._config.window
        sees = np.empty((rows, self._cache.capacity), bool)
        masks = {"mask": sees, **({"window_mask": np.empty_like(sees)} if window else {})}
        described: list[tuple[int, int, int]] = []
        for index, text, column, tokens in chains:
            depths = self._slots[index].depths
            for ahead, token in enumerate(tokens):
                row = len(described)
                described.append((token, text.position + ahead, index))
                depths[column + ahead] = text.depth + ahead
                sees[row] = sees[row - 1] if ahead else text.sees
                sees[row, column + ahead] = True
                if window:
                    masks["window_mask"][row] = sees[row] & (depths > text.depth + ahead - window)
        ids, positions, slots = np.array(described, np.int64).T
        starts = [self._slots[index].used if index in self._slots else 0 for index in range(count)]
        return Pass(
            ids.copy(),
            np.tile(positions, (1, 1) if self._config.position_axes == 1 else (3, 1, 1)),
            slots,
            np.array(starts, np.int64),
            masks,
            reads=dict.fromkeys(range(rows), ()),
        )

    def _verify(self, chain: _Chain, reads: Sequence[Read]) -> bool:
        """Accept a chain's tokens while they match the model's. Say whether the reply continues."""
        text, slot = chain.text, self._slots[chain.slot]
        for column, (token, read) in enumerate(zip(chain.tokens, reads, strict=True), chain.column):
            if token != text.written[-1]:
                break
            text.sees[column], slot.used = True, column + 1
            text.depth, text.position = text.depth + 1, text.position + 1
            if not self._append_token(text, read.token):
                return False
        return True

    def _append_token(self, text: Generation, token: int) -> bool:
        """Append a token to a reply. Say whether the reply continues."""
        text.written.append(token)
        self._speculator.learn(text.written)
        return text.remaining > 0 and token not in self._config.stop_tokens
