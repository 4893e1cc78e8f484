"""Tries whether a model's prefix can be cached and its rows batched, with the same answers.

This is a trial, and no list of architectures, so it holds for those that were never tested.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch

from overread_models import parity
from overread_models.general.stepping import State, Stepper, first_tokens, gathered
from overread_models.general.stock_model import Inputs, StockModel

_CHANGED = 6
"""How many of the prompt's last tokens are changed, to see whether earlier ones attend to them."""


@dataclass(frozen=True, slots=True)
class Sharing:
    """How a model's prefixes are shared.

    Attributes:
        after_image: The tokens after the last image's that a prefix needs. Where a position has
            several axes, the text's own resume only at the token after the image.
        token_bytes: What a token takes in the cache.
    """

    after_image: int
    token_bytes: int


def prefix_length(stock: StockModel, inputs: Inputs, after_image: int) -> int:
    """Return the length of a prompt up to the end of its last image. With none, it is 1."""
    ids = inputs["input_ids"][0]
    places = (ids == stock.runtime_config.image_token).nonzero()
    return min(len(ids), int(places[-1]) + 1 + after_image) if len(places) else 1


def try_sharing(stock: StockModel, inputs: Inputs) -> Sharing | str:
    """Return how to share, or why not. `inputs` are of an image, and then a long question."""
    if stock.has_encoder:
        return "its encoder reads the image and the question together"
    if stock.quantisation and stock.quantisation.mixes_rows:
        return "its quantisation makes a reply depend on the others in a batch"
    rope = str(getattr(stock.model.config.get_text_config(), "rope_parameters", ""))
    if "longrope" in rope:
        return "its positions are scaled by the length of the whole prompt"
    if "cross_attention_mask" in inputs or "image_attention_mask" in inputs:
        return "each of its tokens is told which images to attend to"
    try:
        return _trial(stock, inputs)
    except (AttributeError, IndexError, KeyError, TypeError, ValueError, RuntimeError) as error:
        if isinstance(error, torch.OutOfMemoryError):
            raise
        return "its cache cannot be continued outside `generate`"


def _trial(stock: StockModel, inputs: Inputs) -> Sharing | str:
    stepper, ids = Stepper(stock), inputs["input_ids"]
    whole = stepper.start(inputs)
    after_image = int(whole.positions is not None and whole.positions.ndim > 2)
    shared = prefix_length(stock, inputs, after_image)
    if not 1 < shared < ids.shape[1] - _CHANGED:
        return "its images are not tokens that come before the question"
    other = {**inputs, "input_ids": torch.cat([ids[:, :-_CHANGED], ids[:, -_CHANGED:].flip(1)], 1)}
    # Other tokens change the shapes of an expert's products, and with them its rounding.
    has_experts = any(name.endswith(".experts") for name, _ in stock.model.named_modules())
    is_exact = stock.runtime_config.precision == "fp32" or not has_experts
    ours, theirs = (_last_values(s)[:, :, -_CHANGED - 1] for s in (whole, stepper.start(other)))
    if not (ours - theirs).norm() <= ours.norm() * (1e-3 if is_exact else 0.02):
        return "its prompt's tokens attend to later ones"

    # The same step from the same cache has no rounding of its own, in any precision.
    plain = [stock.generate(x, 2, output_logits=True, eos_token_id=None) for x in (inputs, other)]
    firsts = [[int(each.logits[0].argmax())] for each in plain]
    stepped = stepper.advance(gathered([(whole, [0])]), firsts[:1])
    if not _shift(stepped.logits, plain[0].logits[1]) <= parity.EXACT.max_shift:
        return "`generate` gives each of its steps more than the cache"

    prefix = stepper.start(first_tokens(inputs, shared))
    rests = [x["input_ids"][0, shared:].tolist() for x in (inputs, other)]
    both = stepper.advance(gathered([(prefix, [0, 0])]), rests)
    found = [both.logits, stepper.advance(gathered([(both, [0]), (both, [1])]), firsts).logits]
    allowed = parity.limits(stock.runtime_config.precision, on_gpu=ids.device != stock.model.device)
    for step, logits in enumerate(found):
        if not _shift(logits, torch.cat([e.logits[step] for e in plain])) <= allowed.max_shift:
            return "a cached prefix or a batch changes its answers"
    sizes = (tensor.nbytes // tensor.shape[-2] for tensor in _values(whole))
    return Sharing(after_image, 2 * sum(sizes))


def _values(state: State) -> Iterator[Any]:
    found = (getattr(layer, "values", None) for layer in state.cache.layers)
    return (each for each in found if torch.is_tensor(each) and each.ndim == 4)


def _last_values(state: State) -> Any:
    return [each for each in _values(state) if each.shape[-2] > _CHANGED][-1].float()


def _shift(ours: torch.Tensor, theirs: torch.Tensor) -> float:
    """Return the largest change in the log-probability of the likeliest tokens."""
    expected, likeliest = theirs.float().log_softmax(1).topk(5)
    return float((ours.log_softmax(1).gather(1, likeliest) - expected).abs().max())
