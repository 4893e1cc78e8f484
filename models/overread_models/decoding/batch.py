"""Answers the requests of one call from a prefix tree, once their images are encoded."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeAlias

import numpy as np
from jinja2 import TemplateError

from overread.core.messages import (
    Continuations,
    Generate,
    NextToken,
    OutputSpec,
    Reply,
    Request,
)
from overread_models.backends import Floats, GraphFailure
from overread_models.backends.failures import ContextOverflow
from overread_models.chat import Chat, Tokens
from overread_models.decoding.generation import MAX_BRANCHES, BatchGenerator, Generation
from overread_models.decoding.layout import Layout
from overread_models.decoding.network import Cache, Network
from overread_models.decoding.speculative import Speculator
from overread_models.families import ImageFeatures
from overread_models.runtime_config import RuntimeConfig

Shown: TypeAlias = tuple[ImageFeatures, ...]
"""A request's images, in order."""


class _Unanswerable(Exception):
    """A request that this model cannot take."""


@dataclass(slots=True)
class _Branch:
    """One distinct prompt, with the text to generate and the tokens to score after it."""

    end: int
    images: Shown
    text: Generation
    reads: set[tuple[int, int]] = field(default_factory=set)
    """The tokens to score, each after the node whose logits predict it."""

    def nodes(self) -> set[int]:
        return {self.end, *(node for node, _ in self.reads)}


@dataclass(frozen=True, slots=True)
class SharedPrefix:
    """The prefix that the prompts about some images shared, with its KV cache."""

    images: Shown
    tokens: Tokens
    cache: Cache


class LoadedModel(Protocol):
    """What a batch uses of the model, and leaves with it for the next."""

    config: RuntimeConfig
    chat: Chat
    network: Network
    pack: int
    speculator: Speculator
    shared_prefix: SharedPrefix | None


class Batch:
    """The requests of one call, answered together.

    Prompts that are the same up to the end of their last image form a group, whose shared prefix is
    computed once. Packs of branches then continue from that KV cache. A pack's cache is dropped
    once it has been scored, unless one of its prompts goes on to generate text.
    """

    def __init__(self, model: LoadedModel, shown: Mapping[Request, Shown]) -> None:
        self._model = model
        self._config, self._chat, self._network = model.config, model.chat, model.network
        self._shown = shown
        self._layout = Layout(model.config)
        self._tree = self._layout.tree
        self._branches: dict[int, _Branch] = {}
        self._scores: dict[tuple[int, int], float] = {}

    def answer(self, requests: Sequence[Request]) -> dict[Request, Reply]:
        planned, refused = {}, {}
        for request in requests:
            try:
                planned[request] = self._plan(request)
            except (TemplateError, _Unanswerable) as why:
                refused[request] = Reply(str(why), finish="error")
        generator = BatchGenerator(
            self._config, self._network, self._layout, self._model.speculator
        )
        groups, base = self._groups(), Cache()
        alike = Counter(branches[0].images[:1] for branches in groups)
        for branches in groups:
            images = branches[0].images
            is_alone = len(branches) == 1 and len(images) < 2 and alike[images] == 1
            base = self._reused(base, prefix := self._prefix(branches), images)
            if base.nodes or not is_alone:
                base, _ = self._network.feed(self._layout, base, prefix, ())
            if branches is groups[0] and images and base.nodes:  # later turns will be about these
                tokens = self._layout.prompt(base.nodes)
                self._model.shared_prefix = SharedPrefix(images, tokens, base)
            for pack, nodes in self._packs(branches, set(base.nodes)):
                reads = {node for branch in pack for node in branch.nodes()}
                cache, logits = self._network.feed(self._layout, base, nodes, reads)
                self._score(pack, logits)
                generator.begin(
                    [branch.text for branch in pack if branch.text.budget], cache, logits
                )
        generator.finish()
        return refused | {request: self._reply(request, b) for request, b in planned.items()}

    def _plan(self, request: Request) -> _Branch:
        images = self._shown[request]
        prompt = self._chat.prompt(request, [image.text for image in images])
        features = sum(len(image.features) for image in images)
        if images and prompt.count(self._config.image_token) != features:
            raise _Unanswerable("The prompt's image tokens do not match the image's features.")
        end = self._layout.add(prompt, images)
        branch = self._branches.get(end) or _Branch(end, images, Generation(end))
        budget, reads = branch.text.budget, set(branch.reads)
        match request.want:
            case Generate(max_tokens):
                budget = max(budget, max_tokens)
            case NextToken() | Continuations():
                for spelled in self._spelled(request):
                    if not (spelled and all(spelled)):
                        raise _Unanswerable("The tokenizer cannot spell an option.")
                    reads.update(step for tokens in spelled for step in self._steps(end, tokens))
            case _:
                raise _Unanswerable("This model only generates text and scores options.")
        if len(prompt) + len({node for node, _ in reads} - {end}) + budget > self._config.context:
            if branch.text.budget or branch.reads:  # it may fit alone
                raise GraphFailure("The prompt's requests are together past the model's context.")
            raise _Unanswerable(str(ContextOverflow(self._config.context)))
        branch.text.budget, branch.reads = budget, reads
        return self._branches.setdefault(end, branch)

    def _spelled(self, request: Request) -> list[tuple[Tokens, ...]]:
        """Return the token sequences that spell each option."""
        want = request.want
        if isinstance(want, Continuations):
            return [(self._chat.continuation(request, text),) for text in want.texts]
        assert isinstance(want, NextToken)
        return [self._chat.option(request, option, want.lead_in) for option in want.options]

    def _steps(self, end: int, tokens: Tokens) -> Iterator[tuple[int, int]]:
        """Yield each token of a continuation, after the node whose logits predict it."""
        node = end
        for place, token in enumerate(tokens):
            node = self._tree.add(tokens[place - 1 : place], after=node) if place else end
            yield node, token

    def _groups(self) -> list[list[_Branch]]:
        """Return the groups: the largest first, and then those that start alike side by side."""
        groups: dict[int, list[_Branch]] = {}
        for end, branch in self._branches.items():
            groups.setdefault(self._layout.end_of_images(end), []).append(branch)
        largest = max(groups, key=lambda node: (node >= 0, len(groups[node])), default=0)
        order = sorted(groups, key=lambda n: (n != largest, n < 0, self._tree.path(n).tolist()))
        return [groups[node] for node in order]

    def _prefix(self, branches: Sequence[_Branch]) -> set[int]:
        """Return the nodes that prompts share. A last node stays out, as its logits are needed."""
        paths = [self._tree.path(branch.end)[:-1] for branch in branches]
        shortest = min(paths, key=len)
        shared = np.all([path[: len(shortest)] == shortest for path in paths], axis=0)
        return set(shortest[shared].tolist())

    def _reused(self, previous: Cache, prefix: set[int], images: Shown) -> Cache:
        """Return as much of a prefix as the previous group's cache or an earlier call's holds."""
        caches = [previous]
        if (earlier := self._model.shared_prefix) and earlier.images[:1] == images[:1]:
            path = self._tree.path(self._layout.add(earlier.tokens, earlier.images))
            caches.append(Cache(tuple(path.tolist()), earlier.cache.tensors))
        best = max(caches, key=lambda cache: len(prefix.intersection(cache.nodes)))
        return self._network.join(best, Cache(), prefix)

    def _packs(
        self, branches: Sequence[_Branch], prefix: set[int]
    ) -> Iterator[tuple[list[_Branch], set[int]]]:
        """Yield packs of branches that share a decoder pass, each with the nodes that it adds."""

        def sort_key(branch: _Branch) -> tuple[int, list[int]]:
            """Put the longest replies first, so that shorter ones share their passes."""
            path = self._tree.path(branch.end)[len(prefix) :]
            return -branch.text.budget, [self._tree.tokens[node] for node in path]

        pack: list[_Branch] = []
        nodes: set[int] = set()
        for branch in sorted(branches, key=sort_key):
            own = self._tree.reach(branch.nodes()) - prefix
            if pack and not self._fits([*pack, branch], len(nodes | own), len(prefix)):
                yield pack, nodes
                pack, nodes = [], set()
            pack.append(branch)
            nodes |= own
        yield pack, nodes

    def _fits(self, pack: Sequence[_Branch], nodes: int, prefix: int) -> bool:
        budgets = [branch.text.budget for branch in pack if branch.text.budget]
        return (
            nodes <= self._model.pack
            and len(budgets) <= MAX_BRANCHES
            and prefix + nodes + sum(budgets) <= self._config.context
        )

    def _score(self, pack: Sequence[_Branch], logits: Mapping[int, Floats]) -> None:
        reads = {read for branch in pack for read in branch.reads}
        wholes = {node: _log_sum_exp(logits[node]) for node in {node for node, _ in reads}}
        self._scores |= {(n, token): float(logits[n][token]) - wholes[n] for n, token in reads}

    def _reply(self, request: Request, branch: _Branch) -> Reply:
        if isinstance(request.want, Generate):
            written = branch.text.written[: request.want.max_tokens]
            if written[-1] in self._config.stop_tokens:
                return Reply(self._chat.text(request, written[:-1]))
            return Reply(self._chat.text(request, written), finish="length")
        scores = []
        for spelled in self._spelled(request):
            ways = [[self._scores[step] for step in self._steps(branch.end, t)] for t in spelled]
            scores.append(option_score(request.want, ways))
        return Reply(scores=tuple(scores))


def _log_sum_exp(logits: Floats) -> float:
    top = float(logits.max())
    return top + float(np.log(np.exp(logits.astype(np.float64) - top).sum()))


def option_score(want: OutputSpec, ways: Sequence[Sequence[float]]) -> float:
    """Return an option's score, from the token log-probabilities of each of its spellings."""
    if isinstance(want, Continuations):
        return float(np.mean(ways[0]))
    return float(np.logaddexp.reduce([sum(way) for way in ways]))
