"""The one decode loop: all requests about an image are answered from one token tree."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from jinja2 import TemplateError
from tokenizers import Tokenizer

from overread.core.cohort import View
from overread.core.exchange import (
    Continuations,
    Embed,
    Generate,
    Images,
    NextToken,
    Reply,
    Request,
    Want,
)
from overread_models.chat import Chat, Tokens
from overread_models.families import Sight, family_named
from overread_models.graphs import Floats, Graph, GraphFailure
from overread_models.layout import Layout
from overread_models.network import Cache, Network
from overread_models.recipe import Recipe

MAX_BRANCHES = 32
"""The most prompts that generate together. Each step copies the cache of them all."""


class _Unanswerable(Exception):
    """A request that this model cannot take."""


@dataclass(slots=True)
class _Branch:
    """One distinct prompt, with all that is wanted of it."""

    end: int
    budget: int = 0
    reads: dict[int, set[int]] = field(default_factory=dict)
    """For each node whose logits are needed, the tokens to score there."""
    written: list[int] = field(default_factory=list)


class Decoder:
    """A `Model` over any backend's graphs."""

    def __init__(self, recipe: Recipe, tokenizer: Tokenizer, graphs: Mapping[str, Graph]) -> None:
        self.network = Network(graphs)
        self._recipe = recipe
        self._chat = Chat(recipe, tokenizer)
        self._sights: dict[View, Sight] = {}

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        by_image: dict[View | None, list[Request]] = defaultdict(list)
        for request in dict.fromkeys(requests):
            by_image[request.image].append(request)
        # A second turn follows the first at once, so the last call's images are worth keeping.
        if images:
            self._sights = {view: self._sights[view] for view in self._sights.keys() & by_image}
        replies: dict[Request, Reply] = {}
        for view, together in by_image.items():
            try:
                sight = self._see(view, images) if view else None
            except GraphFailure as failure:  # of the image, so of all that is asked about it
                replies |= dict.fromkeys(together, Reply(str(failure), finish="error"))
                continue
            for request in together:
                if sight and isinstance(request.want, Embed):
                    replies[request] = Reply(scores=tuple(sight.features.mean(axis=0).tolist()))
            if rest := [request for request in together if request not in replies]:
                replies.update(zip(rest, self._answer_or_split(rest, sight), strict=True))
        return [replies[request] for request in requests]

    def close(self) -> None:
        del self.network

    def _answer_or_split(self, requests: Sequence[Request], sight: Sight | None) -> list[Reply]:
        """Halve a pack that fails, so that a request fails only if it would have alone."""
        try:
            return _Batch(self._recipe, self._chat, self.network, sight).answer(requests)
        except (GraphFailure, TemplateError, _Unanswerable) as failure:
            if len(requests) == 1:
                return [Reply(str(failure), finish="error")]
        halves = requests[: len(requests) // 2], requests[len(requests) // 2 :]
        return [reply for half in halves for reply in self._answer_or_split(half, sight)]

    def _see(self, view: View, images: Images) -> Sight:
        if view not in self._sights:
            family = family_named(self._recipe.family)
            image = images[view].convert("RGB")
            self._sights[view] = family.see(image, self._recipe, self.network.vision)
        return self._sights[view]


class _Batch:
    """Requests that share an image, or have none.

    The trunk that all prompts share is computed once. Packs of branches then continue from its
    cache and are dropped, so generations never carry the keys of finished closed questions.
    """

    def __init__(self, recipe: Recipe, chat: Chat, network: Network, sight: Sight | None) -> None:
        self._recipe = recipe
        self._chat = chat
        self._network = network
        self._sight = sight
        self._layout = Layout(recipe, sight)
        self._tree = self._layout.tree
        self._branches: dict[int, _Branch] = {}
        self._scores: dict[tuple[int, int], float] = {}

    def answer(self, requests: Sequence[Request]) -> list[Reply]:
        planned = [self._plan(request) for request in requests]
        branches = list(self._branches.values())
        # A prompt's last node stays out of the trunk, since its logits are wanted.
        shared = [set(self._tree.path(branch.end)[:-1].tolist()) for branch in branches]
        trunk: set[int] = set.intersection(*shared) if len(branches) > 1 else set()
        base, _ = self._network.feed(self._layout, Cache(), trunk, ())
        for pack, nodes in self._packs(branches, trunk):
            reads = {node for branch in pack for node in (branch.end, *branch.reads)}
            cache, logits = self._network.feed(self._layout, base, nodes, reads)
            self._score(pack, logits)
            self._generate([branch for branch in pack if branch.budget], cache, logits)
        return [self._reply(*both) for both in zip(requests, planned, strict=True)]

    def _plan(self, request: Request) -> _Branch:
        prompt = self._chat.prompt(request.turns, self._sight.text if self._sight else None)
        if self._sight and prompt.count(self._recipe.image_token) != len(self._sight.features):
            raise _Unanswerable("The prompt's image tokens do not match the image's features.")
        end = self._tree.add(prompt)
        branch = self._branches.setdefault(end, _Branch(end))
        match request.want:
            case Generate(max_tokens):
                branch.budget = max(branch.budget, max_tokens)
            case NextToken() | Continuations():
                for spelled in self._spelled(request):
                    if not (spelled and all(spelled)):
                        raise _Unanswerable("The tokenizer cannot spell an option.")
                    for tokens in spelled:
                        for node, token in self._steps(end, tokens):
                            branch.reads.setdefault(node, set()).add(token)
            case _:
                raise _Unanswerable("This model only writes text and scores options.")
        if len(self._tree.reach([end, *branch.reads])) + branch.budget > self._recipe.context:
            raise _Unanswerable("The prompt and its reply are longer than the model's context.")
        return branch

    def _spelled(self, request: Request) -> list[tuple[Tokens, ...]]:
        """The ways to write each option."""
        want, turns = request.want, request.turns
        if isinstance(want, Continuations):
            return [(self._chat.continuation(turns, text),) for text in want.texts]
        assert isinstance(want, NextToken)
        return [self._chat.option(turns, option, want.lead_in) for option in want.options]

    def _steps(self, end: int, tokens: Tokens) -> Iterator[tuple[int, int]]:
        """Each token of a continuation, with the node whose logits predict it."""
        for place, token in enumerate(tokens):
            yield self._tree.add(tokens[:place], after=end), token

    def _packs(
        self, branches: Iterable[_Branch], trunk: set[int]
    ) -> Iterator[tuple[list[_Branch], set[int]]]:
        """Branches that go through the decoder together, with the nodes that they add."""

        def like_with_like(branch: _Branch) -> tuple[bool, list[int]]:
            return branch.budget > 0, [self._tree.tokens[n] for n in self._tree.path(branch.end)]

        pack: list[_Branch] = []
        nodes: set[int] = set()
        for branch in sorted(branches, key=like_with_like):
            own = self._tree.reach([branch.end, *branch.reads]) - trunk
            if pack and not self._fit([*pack, branch], len(nodes | own), len(trunk)):
                yield pack, nodes
                pack, nodes = [], set()
            pack.append(branch)
            nodes |= own
        yield pack, nodes

    def _fit(self, pack: Sequence[_Branch], nodes: int, trunk: int) -> bool:
        budgets = [branch.budget for branch in pack]
        if trunk + nodes + sum(budgets) > self._recipe.context:
            return False
        if any(budgets):
            return all(budgets) and len(pack) <= MAX_BRANCHES
        return nodes <= self._recipe.pack

    def _score(self, pack: Iterable[_Branch], logits: Mapping[int, Floats]) -> None:
        for branch in pack:
            for node, tokens in branch.reads.items():
                row = logits[node].astype(np.float64) - logits[node].max()
                whole = np.log(np.exp(row).sum())
                self._scores.update({(node, token): row[token] - whole for token in tokens})

    def _generate(
        self, pack: Sequence[_Branch], cache: Cache, logits: Mapping[int, Floats]
    ) -> None:
        """Advance every branch by one token a pass, until each has stopped."""
        tips = [(branch, branch.end) for branch in pack]
        while tips:
            for branch, tip in tips:
                branch.written.append(int(logits[tip].argmax()))
            tips = [
                (branch, self._tree.sprout(branch.written[-1], after=tip))
                for branch, tip in tips
                if len(branch.written) < branch.budget
                and branch.written[-1] not in self._recipe.stop_tokens
            ]
            nodes = {tip for _, tip in tips}
            cache, logits = self._network.feed(self._layout, cache, nodes, nodes)

    def _reply(self, request: Request, branch: _Branch) -> Reply:
        if isinstance(request.want, Generate):
            written = branch.written[: request.want.max_tokens]
            if written[-1] in self._recipe.stop_tokens:
                return Reply(self._chat.text(written[:-1]))
            return Reply(self._chat.text(written), finish="length")
        scores = []
        for spelled in self._spelled(request):
            ways = [[self._scores[step] for step in self._steps(branch.end, t)] for t in spelled]
            scores.append(option_score(request.want, ways))
        return Reply(scores=tuple(scores))


def option_score(want: Want, ways: Sequence[Sequence[float]]) -> float:
    """From the log-probabilities of the tokens in each way to write an option."""
    if isinstance(want, Continuations):
        return float(np.mean(ways[0]))
    return float(np.logaddexp.reduce([sum(way) for way in ways]))
