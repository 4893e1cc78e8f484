"""Greedy replies, written together in one cache, whichever images they are about."""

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
    """A reply in the making. `tip` is the node whose logits gave its last token."""

    tip: int
    budget: int = 0
    written: list[int] = field(default_factory=list)


class BatchGenerator:
    """Each pass gives every reply its next token, and as many more as were guessed rightly.

    A guess is only a further branch of the tree. It is kept if it is the token that the model
    would have written there, so the text is that of greedy decoding, one token at a time.
    """

    def __init__(
        self, recipe: RuntimeConfig, network: Network, layout: Layout, speculator: Speculator
    ) -> None:
        self._recipe = recipe
        self._network = network
        self._layout = layout
        self._tree = layout.tree
        self._guesser = speculator
        self._cache = Cache()
        self._going: list[Generation] = []

    def begin(
        self, texts: Sequence[Generation], cache: Cache, logits: Mapping[int, Floats]
    ) -> None:
        """Take on prompts that are in this cache, as soon as there is room for them."""
        texts = [text for text in texts if self._write(text, logits[text.tip])]
        if not texts:
            return
        while self._going and not self._fit([*self._going, *texts]):
            self._advance()
        if self._going:
            needed = self._needed([*self._going, *texts])
            cache = self._network.join(self._cache, cache, needed)
        self._cache, self._going = cache, [*self._going, *texts]

    def finish(self) -> None:
        while self._going:
            self._advance()

    def _fit(self, texts: Sequence[Generation]) -> bool:
        held = len(self._needed(texts))
        to_come = sum(text.budget - len(text.written) for text in texts)
        return (
            len(texts) <= MAX_BRANCHES
            and held + to_come <= self._recipe.context
            and held <= max(MAX_JOINT, len(self._needed(self._going)) * 5 // 4)
        )

    def _needed(self, texts: Sequence[Generation]) -> set[int]:
        return self._tree.reach(text.tip for text in texts)

    def _advance(self) -> None:
        chains = [self._chain(text) for text in self._going]
        nodes = {node for chain in chains for node in chain}
        self._shed(len(nodes))
        self._cache, logits = self._network.feed(self._layout, self._cache, nodes, nodes)
        both = zip(self._going, chains, strict=True)
        self._going = [text for text, chain in both if self._follow(text, chain, logits)]

    def _chain(self, text: Generation) -> list[int]:
        """Nodes for a reply's last token, and for guesses at those to follow."""
        room = text.budget - len(text.written) - 1
        guessed = self._guesser.guess(text.written, room, len(self._going))
        chain = [text.tip]
        for token in (text.written[-1], *guessed):
            chain.append(self._tree.sprout(token, after=chain[-1]))
        return chain[1:]

    def _shed(self, coming: int) -> None:
        """Drop finished replies and wrong guesses, once they cost more than the copy would."""
        needed, held = self._needed(self._going), len(self._cache.nodes)
        if held > len(needed) * 9 // 8 + 32 or held + coming > self._recipe.context:
            self._cache = self._network.join(self._cache, Cache(), needed)

    def _follow(self, text: Generation, chain: Sequence[int], logits: Mapping[int, Floats]) -> bool:
        """Write for as long as the chain is the reply. Return whether the reply goes on."""
        for node in chain:
            if self._tree.tokens[node] != text.written[-1]:
                break
            text.tip = node
            if not self._write(text, logits[node]):
                return False
        return True

    def _write(self, text: Generation, logits: Floats) -> bool:
        text.written.append(int(logits.argmax()))
        self._guesser.learn(text.written)
        return len(text.written) < text.budget and text.written[-1] not in self._recipe.stop_tokens
