"""The decode loop. It answers all the requests of a call from prefix trees, one for each image."""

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
"""The most tokens in a pack (the branches that share a decoder pass) on a CPU.

A CPU reaches its full rate with this few, and attention over a pack is quadratic.
"""


class _Unanswerable(Exception):
    """A request that this model cannot take."""


@dataclass(slots=True)
class _Branch:
    """One distinct prompt, with the text to generate and the tokens to score after it."""

    end: int
    text: Generation
    reads: set[tuple[int, int]] = field(default_factory=set)
    """The tokens to score, each after the node whose logits predict it."""

    def nodes(self) -> set[int]:
        return {self.end, *(node for node, _ in self.reads)}


@dataclass(frozen=True, slots=True)
class _SharedPrefix:
    """The prefix that an image's prompts shared, with its KV cache."""

    features: ImageFeatures
    tokens: Tokens
    cache: Cache


class Decoder:
    """A `Model` that runs on any backend's graphs."""

    def __init__(
        self,
        config: RuntimeConfig,
        tokenizer: Tokenizer,
        graphs: Mapping[str, Graph],
        *,
        on_gpu: bool = False,
    ) -> None:
        self.network = Network(graphs)
        self.config = config
        self.chat = Chat(config, tokenizer)
        self.pack = config.pack if on_gpu else min(config.pack, CPU_PACK)
        self.forget()

    def forget(self) -> None:
        """Clear all that is kept between calls for speed: images, the prefix and learnt phrases."""
        self._image_cache = ImageCache(self.config, self.network.vision)
        self.speculator = Speculator(self.config.stop_tokens)
        self.shared_prefix: _SharedPrefix | None = None

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        by_image: dict[ImageRef | None, list[Request]] = {}
        for request in dict.fromkeys(requests):
            by_image.setdefault(request.image, []).append(request)
        replies: dict[Request, Reply] = {}
        features_of: dict[ImageRef | None, ImageFeatures | None] = {}
        for ref, together in by_image.items():
            try:
                features = features_of[ref] = self._image_cache.of(images[ref]) if ref else None
            except GraphFailure as failure:  # so every request about this image fails
                replies |= dict.fromkeys(together, Reply(str(failure), finish="error"))
                continue
            for request in together:
                if features and isinstance(request.want, Embed):
                    # Keep the features of the image's tokens, without DeepStack's beside them.
                    own = np.hsplit(features.features, 1 + self.config.deepstack)[0]
                    replies[request] = Reply(scores=tuple(own.mean(axis=0).tolist()))
        if rest := [r for together in by_image.values() for r in together if r not in replies]:
            replies |= self._answer_or_split(rest, features_of)
        return [replies[request] for request in requests]

    def close(self) -> None:
        self.forget()
        del self.network, self._image_cache

    def _answer_or_split(
        self,
        requests: Sequence[Request],
        features_of: Mapping[ImageRef | None, ImageFeatures | None],
    ) -> dict[Request, Reply]:
        """Answer a batch, halving it on failure, so a request fails only if it fails alone."""
        try:
            return _Batch(self, features_of).answer(requests)
        except GraphFailure as failure:
            self.shared_prefix = None  # memory may be what ran out
            if len(requests) == 1:
                return {requests[0]: Reply(str(failure), finish="error")}
        first, second = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return self._answer_or_split(first, features_of) | self._answer_or_split(
            second, features_of
        )


class _Batch:
    """The requests of one call, answered together.

    For each image, the prefix that all of its prompts share is computed once. Packs of branches
    then continue from that KV cache. A pack's cache is dropped once it has been scored, unless one
    of its prompts goes on to generate text.
    """

    def __init__(
        self, model: Decoder, features_of: Mapping[ImageRef | None, ImageFeatures | None]
    ) -> None:
        self._model = model
        self._config, self._chat, self._network = model.config, model.chat, model.network
        self._features_of = features_of
        self._layout = Layout(model.config)
        self._tree = self._layout.tree
        self._roots = {ref: self._layout.root(features) for ref, features in features_of.items()}
        self._branches: dict[ImageRef | None, dict[int, _Branch]] = {}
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
        # Keep the prefix of the image with the most prompts, since later turns will be about it.
        refs = sorted(self._branches, key=lambda ref: (not ref, -len(self._branches[ref])))
        for ref in refs:
            branches = list(self._branches[ref].values())
            base = self._compute_prefix(ref, branches, keep=ref is refs[0])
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
        if len(request.images) > 1:
            raise _Unanswerable("A model on this machine takes one image in a request.")
        features = self._features_of[request.image]
        prompt = self._chat.prompt(request.turns, features.text if features else None)
        if features and prompt.count(self._config.image_token) != len(features.features):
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
                raise _Unanswerable("This model only generates text and scores options.")
        if len(prompt) + len({node for node, _ in reads} - {end}) + budget > self._config.context:
            if branch.text.budget or branch.reads:  # it may fit alone
                raise GraphFailure("The prompt's requests are together past the model's context.")
            raise _Unanswerable("The prompt and its reply are longer than the model's context.")
        branch.text.budget, branch.reads = budget, reads
        return self._branches.setdefault(request.image, {}).setdefault(end, branch)

    def _spelled(self, request: Request) -> list[tuple[Tokens, ...]]:
        """Return the token sequences that spell each option."""
        want, turns = request.want, request.turns
        if isinstance(want, Continuations):
            return [(self._chat.continuation(turns, text),) for text in want.texts]
        assert isinstance(want, NextToken)
        return [self._chat.option(turns, option, want.lead_in) for option in want.options]

    def _steps(self, end: int, tokens: Tokens) -> Iterator[tuple[int, int]]:
        """Yield each token of a continuation, after the node whose logits predict it."""
        node = end
        for place, token in enumerate(tokens):
            node = self._tree.add(tokens[place - 1 : place], after=node) if place else end
            yield node, token

    def _compute_prefix(
        self, ref: ImageRef | None, branches: Sequence[_Branch], *, keep: bool
    ) -> Cache:
        """Return the KV cache of these prompts' shared prefix, reusing an earlier call's if any."""
        # A prompt's last node stays out of the shared prefix, since its logits are needed.
        paths = [set(self._tree.path(branch.end)[:-1].tolist()) for branch in branches]
        nodes, base = set.intersection(*paths), Cache()
        features, earlier = self._features_of[ref], self._model.shared_prefix
        if earlier and earlier.features is features:
            path = self._tree.path(self._tree.add(earlier.tokens, after=self._roots[ref]))
            base = Cache(tuple(path.tolist()), earlier.cache.tensors)
            base = self._network.join(base, Cache(), nodes)
        elif len(branches) == 1:
            return base
        base, _ = self._network.feed(self._layout, base, nodes, ())
        if keep and features and nodes:
            tokens = tuple(self._tree.tokens[node] for node in base.nodes)
            self._model.shared_prefix = _SharedPrefix(features, tokens, base)
        return base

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
                return Reply(self._chat.text(request.turns, written[:-1]))
            return Reply(self._chat.text(request.turns, written), finish="length")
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
