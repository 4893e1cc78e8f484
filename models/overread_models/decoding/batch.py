"""Answers requests that start with the same image from a prefix tree, once it is encoded."""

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
from overread_models.backends import GraphFailure
from overread_models.backends.failures import ContextOverflow
from overread_models.chat import Chat, Tokens
from overread_models.decoding.generation import BatchGenerator
from overread_models.decoding.layout import Layout
from overread_models.decoding.network import Read
from overread_models.decoding.prompt_cache import PromptCaches, Shown
from overread_models.decoding.slots import SHORT_REPLY, Generation
from overread_models.runtime_config import RuntimeConfig

Answers: TypeAlias = Iterator[tuple[Request, Reply]]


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
    scored: list[Request] = field(default_factory=list)

    def nodes(self) -> set[int]:
        return {self.end, *(node for node, _ in self.reads)}


class LoadedModel(Protocol):
    """What a batch uses of the model, and leaves with it for the next."""

    config: RuntimeConfig
    chat: Chat
    pack: int
    prompts: PromptCaches
    generator: BatchGenerator


class Batch:
    """Requests that are computed together.

    Prompts that are the same up to the end of their last image form a group, whose shared prefix is
    computed once. Packs of branches then continue from it. A prompt that goes on to generate text
    is handed to the model's generator, where it may outlast the batch.
    """

    def __init__(self, model: LoadedModel, shown: Mapping[Request, Shown]) -> None:
        self._model = model
        self._config, self._chat = model.config, model.chat
        self._shown = shown
        self._layout = Layout(model.config)
        self._tree = self._layout.tree
        self._branches: dict[int, _Branch] = {}

    def answer(self, *, is_first: bool) -> Answers:
        """Yield the replies that are ready, with those that earlier batches were generating."""
        for request in self._shown:
            try:
                self._plan(request)
            except (TemplateError, _Unanswerable) as why:
                yield request, Reply(str(why), finish="error")
        for branches in self._groups():
            images = branches[0].images
            is_shared = is_first and bool(images) and (len(branches) > 1 or len(images) > 1)
            yield from self._answer_group(branches, is_shared=is_shared)
            is_first = False

    def _answer_group(self, branches: Sequence[_Branch], *, is_shared: bool) -> Answers:
        model, prefix = self._model, self._prefix(branches)
        packs = list(self._packs(branches, prefix))
        largest = max(len(nodes) for _, nodes in packs)
        prompts = model.prompts.open(
            self._layout, prefix, branches[0].images, largest, is_shared=is_shared
        )
        for pack, nodes in packs:
            options: dict[int, list[int]] = {branch.end: [] for branch in pack}
            for node, token in sorted({read for branch in pack for read in branch.reads}):
                options.setdefault(node, []).append(token)
            reads = prompts.feed(nodes, options)
            for branch in pack:
                yield from ((each, self._scores(each, branch, reads)) for each in branch.scored)
            texts = [branch.text for branch in pack if branch.text.budget]
            yield from generated(model, model.generator.begin(texts, prompts, reads))

    def _plan(self, request: Request) -> None:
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
                for spelled in self._chat.spelled(request):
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
        is_text = isinstance(request.want, Generate)
        (branch.text.requests if is_text else branch.scored).append(request)
        self._branches[end] = branch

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

    def _packs(
        self, branches: Sequence[_Branch], prefix: set[int]
    ) -> Iterator[tuple[list[_Branch], set[int]]]:
        """Yield packs of branches that share a decoder pass, each with the nodes that it adds."""

        def sort_key(branch: _Branch) -> tuple[int, list[int]]:
            """Put the longest replies first, so that they do not finish alone."""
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
        """Say whether a pack is small enough, and a slot could hold all of its short replies."""
        short = sum(each.text.budget for each in pack if each.text.budget <= SHORT_REPLY)
        return nodes <= self._model.pack and prefix + nodes + short <= self._config.context

    def _scores(self, request: Request, branch: _Branch, reads: Mapping[int, Read]) -> Reply:
        scores = []
        for spelled in self._chat.spelled(request):
            steps = (self._steps(branch.end, tokens) for tokens in spelled)
            ways = [[reads[node].scores[token] for node, token in way] for way in steps]
            scores.append(option_score(request.want, ways))
        return Reply(scores=tuple(scores))


def generated(model: LoadedModel, texts: Iterator[Generation]) -> Answers:
    """Yield the replies to the requests that finished generations answer."""
    for text in texts:
        for request in text.requests:
            assert isinstance(request.want, Generate)
            yield request, model.chat.reply(request, text.written[: request.want.max_tokens])


def option_score(want: OutputSpec, ways: Sequence[Sequence[float]]) -> float:
    """Return an option's score, from the token log-probabilities of each of its spellings."""
    if isinstance(want, Continuations):
        return float(np.mean(ways[0]))
    return float(np.logaddexp.reduce([sum(way) for way in ways]))
