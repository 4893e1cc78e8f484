"""Trains LoRA on a decoder's last layers, and keeps the epoch that does best in validation."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import peft
import torch
import transformers
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils import parametrize
from torch.nn.utils.rnn import pad_sequence

from training_examples import Example, Question, through

_BATCH = 2
"""The films in a step. Each is asked about every finding, in one wording drawn at random."""

_WHITENING_FILMS = 16
_DAMPING = 0.01
"""What is added to each eigenvalue before whitening, as a share of their mean."""


@dataclass(frozen=True, slots=True)
class Recipe:
    layers: int
    rank: int
    rate: float
    epochs: int
    seed: int


class _Whitened(torch.nn.Module):
    """Parametrises a weight so that it is learnt on whitened inputs.

    Films, and questions, differ little beside what all of them share, so plain Adam learns slowly.
    """

    def __init__(self, inputs: Tensor) -> None:
        super().__init__()
        values, vectors = torch.linalg.eigh(inputs.T @ inputs / len(inputs))
        self._whitening = vectors * (values + _DAMPING * values.mean()).rsqrt() @ vectors.T

    def forward(self, weight: Tensor) -> Tensor:
        return weight @ self._whitening


def auroc(scores: Tensor, is_present: Tensor) -> float:
    """Return the area under the ROC curve, which is NaN if either class is absent."""
    leads = scores[is_present, None] - scores[None, ~is_present]
    return float((leads.sign().mean() + 1) / 2)


def linear_probe(training: Sequence[Example], validation: Sequence[Example], finding: str) -> float:
    """Return the validation AUROC of ridge regression on the image features.

    Near 0.5, an adapter that does not train the vision tower is unlikely to learn the finding.
    """
    both, count = [*training, *validation], len(training)
    features = pad_sequence([each.features.flatten() for each in both], batch_first=True).double()
    labels = torch.tensor([each.questions[finding][0].is_present for each in both])
    features -= features[:count].mean(0)
    kernel, targets = features @ features[:count].T, labels[:count].double()
    ridge = kernel.diagonal().mean() * torch.eye(count)
    weights = torch.linalg.solve(kernel[:count] + ridge, targets - targets.mean())
    return auroc(kernel[count:] @ weights, labels[count:])


def answer(
    model: Any, layers: int, asked: Sequence[tuple[Example, Sequence[Question]]]
) -> tuple[Tensor, Tensor]:
    """Return each question's loss on its right reply, and its log-odds of yes against no."""
    decoder = model.model.text_model
    trees = [(e.tree, sorted(e.tree.reach(q.nodes[-1] for q in own))) for e, own in asked]
    states = [example.hidden[nodes] for (example, _), (_, nodes) in zip(asked, trees, strict=True)]
    hidden = through(decoder, slice(-layers, None), pad_sequence(states, batch_first=True), trees)
    questions = [(row, question) for row, (_, own) in enumerate(asked) for question in own]
    read = [hidden[row, [trees[row][1].index(node) for node in q.nodes]] for row, q in questions]
    logits = model.lm_head(decoder.norm(torch.cat(read))).split([len(each) for each in read])
    losses, margins = [], []
    for own, (_, question) in zip(logits, questions, strict=True):
        losses.append(cross_entropy(own, torch.tensor(question.reply), reduction="sum"))
        margins.append(own[0, question.yes_no[0]] - own[0, question.yes_no[1]])
    return torch.stack(losses), torch.stack(margins)


def fit(
    model: Any, training: Sequence[Example], validation: Sequence[Example], recipe: Recipe
) -> Any:
    """Add LoRA to the model, train it, and return it as a PEFT model."""
    torch.manual_seed(recipe.seed)
    trained = set(model.model.text_model.layers[-recipe.layers :].modules())
    targets = [
        name
        for name, module in model.named_modules()
        if module in trained and isinstance(module, torch.nn.Linear)
    ]
    config = peft.LoraConfig(r=recipe.rank, lora_alpha=2 * recipe.rank, target_modules=targets)
    adapted = peft.get_peft_model(model, config)
    chance, tried = random.Random(recipe.seed), []
    first_factors = [model.get_submodule(name).lora_A["default"] for name in targets]
    sample = chance.sample(training, min(_WHITENING_FILMS, len(training)))
    _whiten(model, recipe.layers, first_factors, sample)
    weights = [each for each in adapted.parameters() if each.requires_grad]
    optimiser = torch.optim.AdamW(weights, recipe.rate, betas=(0.9, 0.95), fused=True)
    steps = recipe.epochs * math.ceil(len(training) / _BATCH)
    schedule = transformers.get_linear_schedule_with_warmup(optimiser, steps // 20, steps)

    for epoch in range(1, recipe.epochs + 1):
        films, losses = chance.sample(training, len(training)), []
        for start in range(0, len(films), _BATCH):
            asked = [
                (example, [chance.choice(wordings) for wordings in example.questions.values()])
                for example in films[start : start + _BATCH]
            ]
            loss = answer(model, recipe.layers, asked)[0].mean()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(weights, 1.0)
            optimiser.step()
            schedule.step()
            optimiser.zero_grad()
            losses.append(loss.item())
        held_out, summary = _validate(model, recipe.layers, validation)
        print(f"Epoch {epoch}: loss {sum(losses) / len(losses):.3f}; {summary}", flush=True)
        tried.append((held_out, epoch, [each.detach().clone() for each in weights]))
    _, epoch, state = min(tried)
    print(f"Keeping epoch {epoch}, which has the least validation loss.")
    for each, kept in zip(weights, state, strict=True):
        each.data = kept
    for factor in first_factors:  # this leaves plain LoRA, with the whitening multiplied in
        parametrize.remove_parametrizations(factor, "weight")
    return adapted


@torch.no_grad()
def _whiten(model: Any, layers: int, linears: Sequence[Any], sample: Sequence[Example]) -> None:
    """Whiten each linear layer by the inputs that it gets from a sample of the training films."""
    inputs: dict[Any, list[Tensor]] = {linear: [] for linear in linears}
    hooks = [
        linear.register_forward_pre_hook(lambda own, given: inputs[own].append(given[0][0]))
        for linear in linears
    ]
    _validate(model, layers, sample)
    for linear, hook in zip(linears, hooks, strict=True):
        hook.remove()
        whitened = _Whitened(torch.cat(inputs.pop(linear)))
        parametrize.register_parametrization(linear, "weight", whitened)


@torch.no_grad()
def _validate(model: Any, layers: int, examples: Sequence[Example]) -> tuple[float, str]:
    """Return the mean loss over every wording, and a line that describes the answers."""
    asked = [(e, [q for wordings in e.questions.values() for q in wordings]) for e in examples]
    answers = [answer(model, layers, [each]) for each in asked]
    losses, margins = (torch.stack(each) for each in zip(*answers, strict=True))
    labels = torch.tensor([[question.is_present for question in own] for _, own in asked])
    findings = examples[0].questions
    columns = zip(*(each.chunk(len(findings), dim=1) for each in (margins, labels)), strict=True)
    areas = ", ".join(f"{auroc(m.flatten(), y.flatten()):.2f}" for m, y in columns)
    loss, accuracy = float(losses.mean()), float(((margins > 0) == labels).float().mean())
    return loss, f"validation loss {loss:.3f}, accuracy {accuracy:.1%}, AUROC {areas}"
