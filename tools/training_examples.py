"""Turns films into training examples, with an audit's own rendering, prompts and vision graph.

Only the decoder's last layers are trained. All that comes before them is computed once and cached.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL.Image import Image
from tokenizers import Tokenizer
from torch import Tensor

from overread.battery.answers.closed import closed_question
from overread.core.cohort import Case
from overread.core.hashing import digest
from overread.core.plan import Plan
from overread.ingest import scan
from overread.ingest.sheets.wording import read_wording
from overread_models.artifact import TOKENIZER, Artifact
from overread_models.backends import Floats
from overread_models.backends.ort import OrtGraph
from overread_models.chat import Chat
from overread_models.decoding.tree import Tree
from overread_models.families import family_named
from training_films import Film


@dataclass(frozen=True, slots=True)
class Question:
    """One wording of a question, with its right reply.

    Attributes:
        nodes: For each token of the reply, the node whose logits predict it.
        reply: The answer's tokens, and the stop token.
        yes_no: The first token of each answer.
    """

    nodes: list[int]
    reply: list[int]
    yes_no: tuple[int, int]
    is_present: bool


@dataclass(frozen=True, slots=True)
class Example:
    """All of a film's questions, as one token tree that shares the image.

    Attributes:
        features: The image, as the decoder gets it.
        hidden: Each node's state as it enters the first trained layer.
        questions: The wordings for each finding.
    """

    tree: Tree
    features: Tensor
    hidden: Tensor
    questions: dict[str, list[Question]]


def through(
    decoder: Any, layers: slice, hidden: Tensor, trees: Sequence[tuple[Tree, Sequence[int]]]
) -> Tensor:
    """Run some layers on a padded batch. Each row holds the given nodes of one tree."""
    rows, length = hidden.shape[:2]
    sees = torch.eye(length, dtype=torch.bool).repeat(rows, 1, 1, 1)
    positions = torch.zeros(rows, length, dtype=torch.long)
    for row, (tree, nodes) in enumerate(trees):
        sees[row, 0, : len(nodes), : len(nodes)] = torch.from_numpy(tree.visible(nodes, nodes))
        positions[row, : len(nodes)] = torch.tensor([tree.depths[node] for node in nodes])
    mask, rotation = torch.where(sees, 0.0, -torch.inf), decoder.rotary_emb(hidden, positions)
    for layer in decoder.layers[layers]:
        hidden = layer(hidden, attention_mask=mask, position_embeddings=rotation)
    return hidden


class Examples:
    """Makes examples for a converted base model, whose own torch decoder is `decoder`."""

    def __init__(self, base: Artifact, decoder: Any, layers: int, cache: Path) -> None:
        self._base, self._config = base, base.runtime_config
        self._decoder, self._layers, self._cache = decoder, layers, cache
        self._chat = Chat(self._config, Tokenizer.from_file(str(base.folder / TOKENIZER)))
        self._family, self._wording = family_named(self._config.family), read_wording()
        cache.mkdir(parents=True, exist_ok=True)

    def of(self, film: Film, findings: Sequence[str], wordings: int) -> Example:
        """Return a film with the first few wordings of the question about each finding."""
        _, picture = scan.load(film.path, show_held=True)
        case = Case(film.path.name, film.patient, picture.view(), {})
        features = self._cached([case.image.digest], lambda: self._encode(picture.image))
        shown = self._family.image_text(picture.image.size, self._config, lambda: len(features))
        tree, questions = Tree(), {finding: list[Question]() for finding in findings}
        root = tree.root()
        for finding in findings:
            is_present = film.has(finding)
            item = self._wording.item(case, finding, "yes" if is_present else "no")
            for text in (item.question, *item.paraphrases)[:wordings]:
                request = closed_question(replace(item, question=text), Plan())
                yes, no = (self._chat.continuation(request, each) for each in ("Yes", "No"))
                answer = yes if is_present else no
                end = tree.add([*self._chat.prompt(request, [shown]), *answer], root)
                reply = [*answer, self._config.stop_tokens[0]]
                nodes = tree.path(end)[-len(reply) :].tolist()
                questions[finding].append(Question(nodes, reply, (yes[0], no[0]), is_present))
        key = [case.image.digest, tree.tokens, tree.parents, self._layers]
        hidden = self._cached(key, lambda: self._frozen_layers(tree, features))
        return Example(tree, features, hidden, questions)

    @cached_property
    def _vision(self) -> OrtGraph:
        return OrtGraph(self._base.graphs()["vision"], "cpu")

    def _encode(self, image: Image) -> Floats:
        return self._family.encode_image(
            image.convert("RGB"), self._config, lambda **feeds: self._vision.run(feeds)["features"]
        ).features

    @torch.no_grad()
    def _frozen_layers(self, tree: Tree, features: Tensor) -> Floats:
        tokens = torch.tensor(tree.tokens)
        hidden = self._decoder.embed_tokens(tokens)
        hidden[tokens == self._config.image_token] = features
        whole = (tree, range(len(tokens)))
        return through(self._decoder, slice(-self._layers), hidden[None], [whole])[0].numpy()

    def _cached(self, key: list[object], compute: Callable[[], Floats]) -> Tensor:
        path = self._cache / f"{digest([self._base.digest, *key])}.npy"
        if not path.exists():
            np.save(draft := path.with_suffix(".draft.npy"), compute())
            draft.rename(path)
        return torch.from_numpy(np.load(path))
