"""The one decode loop: all the requests of a call are answered from token trees, one an image."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jinja2 import TemplateError
from tokenizers import Tokenizer

from overread.core.cohort import ImageRef
from overread.core.messages import (
    Continuations,
    Embed,
    Generate,
    Images,
    NextToken,
    OutputSpec,
    Reply,
    Request,
)
from overread_models.backends import Floats, Graph, GraphFailure
from overread_models.chat import Chat, Tokens
from overread_models.decoding.generation import MAX_BRANCHES, BatchGenerator, Generation
from overread_models.decoding.image_cache import ImageCache
from overread_models.decoding.layout import Layout
from overread_models.decoding.network import Cache, Network
from overread_models.decoding.speculative import Speculator
from overread_models.families import ImageFeatures
from overread_models.runtime_config import RuntimeConfig

CPU_PACK = 192
"""A CPU multiplies at its full rate with so few tokens, and attention over a pack is quadratic."""


class _Unanswerable(Exception):
    """A request that this model cannot take."""


@dataclass(slots=True)
class _Branch:
    """One distinct prompt, with all that is wanted of it."""

    end: int
    text: Generation
    reads: set[tuple[int, int]] = field(default_factory=set)
    """The tokens to score, each after the node whose logits predict it."""

    def nodes(self) -> set[int]:
        return {self.end, *(node for node, _ in self.reads)}


@dataclass(frozen=True, slots=True)
class _Trunk:
    """The start that an image's prompts shared, and its cache."""

    features: ImageFeatures
    tokens: Tokens
    cache: Cache


class Decoder:
    """A `Model` over any backend's graphs."""

    def __init__(
        self,
        recipe: RuntimeConfig,
        tokenizer: Tokenizer,
        graphs: Mapping[str, Graph],
        *,
        on_gpu: bool = False,
    ) -> None:
        self.network = Network(graphs)
        self.recipe = recipe
        self.chat = Chat(recipe, tokenizer)
        self.pack = recipe.pack if on_gpu else min(recipe.pack, CPU_PACK)
        self.forget()

    def forget(self) -> None:
        """Drop all that is kept from one call to speed the next."""
        self._image_cache = ImageCache(self.recipe, self.network.vision)
        self.speculator = Speculator(self.recipe.stop_tokens)
        self.trunk: _Trunk | None = None

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        by_image: dict[ImageRef | None, list[Request]] = {}
        for request in dict.fromkeys(requests):
            by_image.setdefault(request.image, []).append(request)
        replies: dict[Request, Reply] = {}
        image_cache: dict[ImageRef | None, ImageFeatures | None] = {}
        for view, together in by_image.items():
            try:
                features = image_cache[view] = self._image_cache.of(images[view]) if view else None
            except GraphFailure as failure:  # of the image, so of all that is asked about it
                replies |= dict.fromkeys(together, Reply(str(failure), finish="error"))
                continue
            for request in together:
                if features and isinstance(request.want, Embed):
                    # DeepStack's features lie beside those that stand for the image's tokens.
                    own = np.hsplit(features.features, 1 + self.recipe.deepstack)[0]
                    replies[request] = Reply(scores=tuple(own.mean(axis=0).tolist()))
        if rest := [r for together in by_image.values() for r in together if r not in replies]:
            replies |= self._answer_or_split(rest, image_cache)
        return [replies[request] for request in requests]

    def close(self) -> None:
        self.forget()
        del self.network, self._image_cache

    def _answer_or_split(
        self,
        requests: Sequence[Request],
        image_cache: Mapping[ImageRef | None, ImageFeatures | None],
    ) -> dict[Request, Reply]:
        """Halve a batch that fails, so that a request fails only if it would have alone."""
        try:
            return _Batch(self, image_cache).answer(requests)
        except GraphFailure as failure:
            self.trunk = None  # memory may be what ran out
            if len(requests) == 1:
                return {requests[0]: Reply(str(failure), finish="error")}
        first, second = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return self._answer_or_split(first, image_cache) | self._answer_or_split(
            second, image_cache
        )


class _Batch:
    """For each image, the trunk that all its prompts share is computed once. Packs of branches then
    continue from its cache and are dropped, but for the prompts that go on to be written from."""

    def __init__(
        self, model: Decoder, image_cache: Mapping[ImageRef | None, ImageFeatures | None]
    ) -> None:
        self._model = model
        self._recipe, self._chat, self._network = model.recipe, model.chat, model.network
        self._image_cache = image_cache
        self._layout = Layout(model.recipe)
        self._tree = self._layout.tree
        self._roots = {view: self._layout.root(features) for view, features in image_cache.items()}
        self._branches: dict[ImageRef | None, dict[int, _Branch]] = {}
        self._scores: dict[tuple[int, int], float] = {}

    def answer(self, requests: Sequence[Request]) -> dict[Request, Reply]:
        planned, refused = {}, {}
        for request in requests:
            try:
                planned[request] = self._plan(request)
            except (TemplateError, _Unanswerable) as why:
                refused[request] = Reply(str(why), finish="error")
        writer = BatchGenerator(self._recipe, self._network, self._layout, self._model.speculator)
        # The image that is asked most about is the one that later turns will be about.
        views = sorted(self._branches, key=lambda view: (not view, -len(self._branches[view])))
        for view in views:
            branches = list(self._branches[view].values())
            base = self._trunk(view, branches, keep=view is views[0])
            for pack, nodes in self._packs(branches, set(base.nodes)):
                reads = {node for branch in pack for node in branch.nodes()}
                cache, logits = self._network.feed(self._layout, base, nodes, reads)
                self._score(pack, logits)
                writer.begin([branch.text for branch in pack if branch.text.budget], cache, logits)
        writer.finish()
        return refused | {request: self._reply(request, b) for request, b in planned.items()}

    def _plan(self, request: Request) -> _Branch:
        if len(request.images) > 1:
            raise _Unanswerable("A model on this machine takes one image in a request.")
        features = self._image_cache[request.image]
        prompt = self._chat.prompt(request.turns, features.text if features else None)
        if features and prompt.count(self._recipe.image_token) != len(features.features):
            raise _Unanswerable("The prompt's image tokens do not match the image's features.")
        end = self._tree.add(prompt, after=self._roots[request.image])
        branch = self._branches.get(request.image, {}).get(end) or _Branch(end, Generation(end))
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
                raise _Unanswerable("This model only writes text and scores options.")
        if len(prompt) + len({node for node, _ in reads} - {end}) + budget > self._recipe.context:
            if branch.text.budget or branch.reads:  # it may fit alone
                raise GraphFailure("The prompt's requests are together past the model's context.")
            raise _Unanswerable("The prompt and its reply are longer than the model's context.")
        branch.text.budget, branch.reads = budget, reads
        return self._branches.setdefault(request.image, {}).setdefault(end, branch)

    def _spelled(self, request: Request) -> list[tuple[Tokens, ...]]:
        """The ways to write each option."""
        want, turns = request.want, request.turns
        if isinstance(want, Continuations):
            return [(self._chat.continuation(turns, text),) for text in want.texts]
        assert isinstance(want, NextToken)
        return [self._chat.option(turns, option, want.lead_in) for option in want.options]

    def _steps(self, end: int, tokens: Tokens) -> Iterator[tuple[int, int]]:
        """Each token of a continuation, with the node whose logits predict it."""
        node = end
        for place, token in enumerate(tokens):
            node = self._tree.add(tokens[place - 1 : place], after=node) if place else end
            yield node, token

    def _trunk(self, view: ImageRef | None, branches: Sequence[_Branch], *, keep: bool) -> Cache:
        """The cache of what these prompts share. An earlier call may have left some of it."""
        # A prompt's last node stays out of the trunk, since its logits are wanted.
        paths = [set(self._tree.path(branch.end)[:-1].tolist()) for branch in branches]
        nodes, base = set.intersection(*paths), Cache()
        features, kept = self._image_cache[view], self._model.trunk
        if kept and kept.features is features:
            path = self._tree.path(self._tree.add(kept.tokens, after=self._roots[view]))
            base = Cache(tuple(path.tolist()), kept.cache.tensors)
            base = self._network.join(base, Cache(), nodes)
        elif len(branches) == 1:
            return base
        base, _ = self._network.feed(self._layout, base, nodes, ())
        if keep and features and nodes:
            tokens = tuple(self._tree.tokens[node] for node in base.nodes)
            self._model.trunk = _Trunk(features, tokens, base)
        return base

    def _packs(
        self, branches: Sequence[_Branch], trunk: set[int]
    ) -> Iterator[tuple[list[_Branch], set[int]]]:
        """Branches that go through the decoder together, with the nodes that they add."""

        def like_with_like(branch: _Branch) -> tuple[int, list[int]]:
            """The longest replies start first, so that the shorter can ride along with them."""
            path = self._tree.path(branch.end)[len(trunk) :]
            return -branch.text.budget, [self._tree.tokens[node] for node in path]

        pack: list[_Branch] = []
        nodes: set[int] = set()
        for branch in sorted(branches, key=like_with_like):
            own = self._tree.reach(branch.nodes()) - trunk
            if pack and not self._fit([*pack, branch], len(nodes | own), len(trunk)):
                yield pack, nodes
                pack, nodes = [], set()
            pack.append(branch)
            nodes |= own
        yield pack, nodes

    def _fit(self, pack: Sequence[_Branch], nodes: int, trunk: int) -> bool:
        budgets = [branch.text.budget for branch in pack if branch.text.budget]
        return (
            nodes <= self._model.pack
            and len(budgets) <= MAX_BRANCHES
            and trunk + nodes + sum(budgets) <= self._recipe.context
        )

    def _score(self, pack: Sequence[_Branch], logits: Mapping[int, Floats]) -> None:
        reads = {read for branch in pack for read in branch.reads}
        wholes = {node: _log_sum_exp(logits[node]) for node in {node for node, _ in reads}}
        self._scores |= {(n, token): float(logits[n][token]) - wholes[n] for n, token in reads}

    def _reply(self, request: Request, branch: _Branch) -> Reply:
        if isinstance(request.want, Generate):
            written = branch.text.written[: request.want.max_tokens]
            if written[-1] in self._recipe.stop_tokens:
                return Reply(self._chat.text(written[:-1]))
            return Reply(self._chat.text(written), finish="length")
        scores = []
        for spelled in self._spelled(request):
            ways = [[self._scores[step] for step in self._steps(branch.end, t)] for t in spelled]
            scores.append(option_score(request.want, ways))
        return Reply(scores=tuple(scores))


def _log_sum_exp(logits: Floats) -> float:
    top = float(logits.max())
    return top + float(np.log(np.exp(logits.astype(np.float64) - top).sum()))


def option_score(want: OutputSpec, ways: Sequence[Sequence[float]]) -> float:
    """From the log-probabilities of the tokens in each way to write an option."""
    if isinstance(want, Continuations):
        return float(np.mean(ways[0]))
    return float(np.logaddexp.reduce([sum(way) for way in ways]))
