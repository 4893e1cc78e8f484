"""Greedy generation of many replies together in one KV cache, even for different images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from overread_models.backends import Floats
from overread_models.decoding.layout import Layout
from overread_models.decoding.network import Cache, Network
from overread_models.decoding.speculative import Speculator
from overread_models.runtime_config import RuntimeConfig

MAX_BRANCHES = 32
"""The most prompts that generate together. Each of their tokens attends over the cache of all."""

MAX_JOINT = 4096
"""The longest cache that prompts are joined into. Each pass copies it."""


@dataclass(slots=True)
class Generation:
    """A reply that is being generated. `tip` is the node whose logits gave its last token."""

    tip: int
    budget: int = 0
    written: list[int] = field(default_factory=list)


class BatchGenerator:
    """Generates replies together, with speculative decoding.

    Each pass gives every reply its next token, and any draft tokens that turn out to be right. A
    draft is just another branch of the tree. A draft token is accepted only if the model would have
    generated it there, so the text is the same as from plain greedy decoding.
    """

    def __init__(
        self, config: RuntimeConfig, network: Network, layout: Layout, speculator: Speculator
    ) -> None:
        self._config = config
        self._network = network
        self._layout = layout
        self._tree = layout.tree
        self._speculator = speculator
        self._cache = Cache()
        self._active: list[Generation] = []

    def begin(
        self, texts: Sequence[Generation], cache: Cache, logits: Mapping[int, Floats]
    ) -> None:
        """Start generating for prompts that are in this cache, as soon as they fit in the batch."""
        texts = [text for text in texts if self._append_token(text, logits[text.tip])]
        if not texts:
            return
        while self._active and not self._fits([*self._active, *texts]):
            self._advance()
        if self._active:
            needed = self._needed([*self._active, *texts])
            cache = self._network.join(self._cache, cache, needed)
        self._cache, self._active = cache, [*self._active, *texts]

    def finish(self) -> None:
        while self._active:
            self._advance()

    def _fits(self, texts: Sequence[Generation]) -> bool:
        held = len(self._needed(texts))
        to_come = sum(text.budget - len(text.written) for text in texts)
        return (
            len(texts) <= MAX_BRANCHES
            and held + to_come <= self._config.context
            and held <= max(MAX_JOINT, len(self._needed(self._active)) * 5 // 4)
        )

    def _needed(self, texts: Sequence[Generation]) -> set[int]:
        return self._tree.reach(text.tip for text in texts)

    def _advance(self) -> None:
        chains = [self._add_chain(text) for text in self._active]
        nodes = {node for chain in chains for node in chain}
        self._prune_cache(len(nodes))
        self._cache, logits = self._network.feed(self._layout, self._cache, nodes, nodes)
        both = zip(self._active, chains, strict=True)
        self._active = [text for text, chain in both if self._verify(text, chain, logits)]

    def _add_chain(self, text: Generation) -> list[int]:
        """Add nodes for a reply's last token and for the draft tokens after it, and return them."""
        remaining = text.budget - len(text.written) - 1
        draft = self._speculator.propose(text.written, remaining, len(self._active))
        chain = [text.tip]
        for token in (text.written[-1], *draft):
            chain.append(self._tree.add_unshared(token, after=chain[-1]))
        return chain[1:]

    def _prune_cache(self, coming: int) -> None:
        """Drop finished replies and rejected drafts from the cache, once that is worth the copy."""
        needed, held = self._needed(self._active), len(self._cache.nodes)
        if held > len(needed) * 9 // 8 + 32 or held + coming > self._config.context:
            self._cache = self._network.join(self._cache, Cache(), needed)

    def _verify(self, text: Generation, chain: Sequence[int], logits: Mapping[int, Floats]) -> bool:
        """Accept a chain's tokens while they match the model's. Say whether the reply continues."""
        for node in chain:
            if self._tree.tokens[node] != text.written[-1]:
                break
            text.tip = node
            if not self._append_token(text, logits[node]):
                return False
        return True

    def _append_token(self, text: Generation, logits: Floats) -> bool:
        """Append the likeliest token to a reply. Say whether the reply continues."""
        text.written.append(int(logits.argmax()))
        self._speculator.learn(text.written)
        return len(text.written) < text.budget and text.written[-1] not in self._config.stop_tokens
