"""The reference answers, from the source model's own processor and `generate`, one at a time.

Parity is measured against this, so it shares no preprocessing or decoding with the product.
"""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from copy import copy
from functools import wraps
from itertools import takewhile
from typing import Any

import torch
from jinja2 import TemplateError

from overread.core.errors import ParityError
from overread.core.messages import Continuations, Generate, Images, NextToken, Reply, Request
from overread.core.progress import Progress, tracked, unwatched
from overread_models import parity
from overread_models.chat import spaced, spellings
from overread_models.export.checkpoint import Checkpoint
from overread_models.export.upcast import quick_on_cpu
from overread_models.runtime_config import RuntimeConfig
from overread_models.template import Template, switches

_LONGEST_PROMPT = 5000
"""The source model's attention takes memory in the square of a prompt's length."""

_LARGEST_SIDE = 2048
"""Preprocessing shrinks a square of this side to the largest input of any family."""


def record_parity_suite(
    checkpoint: Checkpoint, progress: Progress = unwatched, requests: Sequence[Request] = ()
) -> parity.ParitySuite:
    """Record the source model's answers, by default to the parity suite's fixed requests."""
    reference, images = Reference(checkpoint), parity.images()
    if not requests:
        requests, images = reference.exam()
    asked = tracked(requests, "Asking the source model", progress)
    model = checkpoint.model
    with (
        torch.inference_mode(),
        quick_on_cpu(model),
        _caching_last_output(model.get_encoder("image")),
        _fused_if_variable(checkpoint),
    ):
        return parity.ParitySuite([reference.answer(request, images) for request in asked], images)


def _largest_side(config: RuntimeConfig) -> int:
    if config.pixel_limit is None:
        return _LARGEST_SIDE
    step = int(config.preprocessing["patch"] * config.preprocessing["merge"])
    return math.isqrt(config.pixel_limit) // step * step


@contextmanager
def _fused_if_variable(checkpoint: Checkpoint) -> Iterator[None]:
    """Use fused attention in a tower that takes any size, where eager attention needs gigabytes."""
    config = checkpoint.model.get_encoder("image").config
    original = config._attn_implementation
    if checkpoint.runtime_config.max_patches:
        config._attn_implementation = "sdpa"
    try:
        yield
    finally:
        config._attn_implementation = original


@contextmanager
def _caching_last_output(tower: Any) -> Iterator[None]:
    """Run the vision tower once for the same pixels twice in a row, since it can take minutes."""
    forward = tower.forward
    last: list[Any] = []

    @wraps(forward)
    def cached_forward(*args: Any, **kwargs: Any) -> Any:
        pixels = args[0] if args else kwargs["pixel_values"]
        if not (last and torch.equal(last[0], pixels)):
            last[:] = pixels, forward(*args, **kwargs)
        return copy(last[1])  # the source model modifies it in place

    tower.forward = cached_forward
    try:
        yield
    finally:
        del tower.forward


class Reference:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._model = checkpoint.model
        self._processor = checkpoint.processor
        self._config = checkpoint.runtime_config
        self._stops = list(checkpoint.runtime_config.stop_tokens)
        added = self._processor.tokenizer.added_tokens_decoder.values()
        self._template = Template(self._config, [token.content for token in added if token.special])

    def exam(self) -> tuple[list[Request], Images]:
        """Return the parity suite's requests that this model can take, and their images."""
        images, several = parity.images(), parity.requests_with_several_images()
        requests = [*parity.requests(), *(r for r in several if self.can_answer(r, images))]
        request, largest = parity.at_largest_size(_largest_side(self._config))
        usual = max(self.length(request.with_image(ref), images) for ref in images)
        if self.length(request, largest) > usual and self.can_answer(request, largest):
            return [*requests, request], {**images, **largest}
        return requests, images

    def can_answer(self, request: Request, images: Images) -> bool:
        """Say whether the template takes a request, and its prompt is short enough."""
        try:
            tokens = self.length(request, images)
        except TemplateError:
            return False
        reply = request.want.max_tokens if isinstance(request.want, Generate) else 8
        return bool(tokens + reply <= min(self._config.context, _LONGEST_PROMPT))

    def length(self, request: Request, images: Images) -> int:
        return int(self.inputs([request], images)["input_ids"].shape[1])

    def prompt(self, request: Request) -> str:
        conversation = self._template.conversation(request.turns, has_image=True)
        return str(
            self._processor.apply_chat_template(
                conversation, add_generation_prompt=True, **switches(request.reasoning)
            )
        )

    def inputs(self, requests: Sequence[Request], images: Images) -> Any:
        texts, opening = list(map(self.prompt, requests)), self._processor.tokenizer.bos_token
        shown = [[images[ref].convert("RGB") for ref in r.images] for r in requests if r.images]
        inputs = self._processor(
            text=texts,
            images=shown or None,
            add_special_tokens=not (opening and texts[0].startswith(opening)),
            padding=len(texts) > 1,
            padding_side="left",
            return_tensors="pt",
        )
        return inputs.to(self._model.device, dtype=self._model.dtype)

    def answer(self, request: Request, images: Images) -> parity.Expected:
        inputs = self.inputs([request], images)
        if isinstance(request.want, Generate):
            written, steps = self._generate(inputs, request.want.max_tokens)
            stopped = written[-1] in self._stops
            before_stop = written[:-1] if stopped else written
            reply = Reply(self.text(before_stop), finish="stop" if stopped else "length")
            tolerance = parity.limits(self._config.precision, on_gpu=True).max_shift
            sure = list(takewhile(lambda step: -step.topk(2).values.diff() > tolerance, steps))
            settled = self.text(before_stop[: len(sure)]).rstrip("\ufffd")  # half a character
            return parity.Expected(request, reply, settled)

        if isinstance(request.want, Continuations):
            replies = [self._following(self.prompt(request), text) for text in request.want.texts]
            means = (self._forced(inputs, tokens).item() / len(tokens) for tokens in replies)
            return parity.Expected(request, Reply(scores=tuple(means)))

        assert isinstance(request.want, NextToken)
        _, [first] = self._generate(inputs, 1)
        scores = []
        for option in request.want.options:
            ways = self.spelled(self.prompt(request), option)
            if lead_in := request.want.lead_in:
                led = self._following(self.prompt(request), f"{lead_in} {option}")
                if not any(led[: len(way)] == way for way in ways):
                    ways.add(led)
            each = [self._forced(inputs, way) if len(way) > 1 else first[way[0]] for way in ways]
            scores.append(torch.stack(each).logsumexp(0).item())
        return parity.Expected(request, Reply(scores=tuple(scores)))

    def greedy(self, inputs: Any, tokens: int, *, output_logits: bool = True, **more: Any) -> Any:
        """Call `generate` with greedy decoding, whatever sampling the checkpoint asks for."""
        return self._model.generate(
            **inputs,
            max_new_tokens=tokens,
            eos_token_id=self._stops,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            output_logits=output_logits,
            return_dict_in_generate=True,
            **more,
        )

    def _generate(self, inputs: Any, tokens: int, **more: Any) -> tuple[list[int], list[Any]]:
        """Return the greedy tokens, and the log-probabilities at each step."""
        output = self.greedy(inputs, tokens, **more)
        self._require_finite(output.logits)
        written = output.sequences[0, inputs["input_ids"].shape[1] :].tolist()
        return written, [step[0].double().log_softmax(0) for step in output.logits]

    def _require_finite(self, logits: Sequence[Any]) -> None:
        if not all(step.isfinite().all() for step in logits):
            raise ParityError(
                f"The source model's own logits are not finite in {self._config.precision}.",
                remedy="Give a wider --precision, bf16 or fp32. If that fails too, the weights "
                "are damaged.",
            )

    def _forced(self, inputs: Any, tokens: Sequence[int]) -> Any:
        """Return the total log-probability of these tokens, by forced decoding."""
        start = self._reply_start(inputs)
        _, steps = self._generate(
            inputs,
            len(tokens),
            prefix_allowed_tokens_fn=lambda _, so_far: [tokens[len(so_far) - start]],
        )
        return sum(step[token] for step, token in zip(steps, tokens, strict=True))

    def _reply_start(self, inputs: Any) -> int:
        """Return how many tokens `generate` holds before the first of the reply."""
        return int(inputs["input_ids"].shape[1])

    def _following(self, text: str, reply: str) -> tuple[int, ...]:
        prompt, whole = self._processor.tokenizer([text, text + spaced(text, reply)])["input_ids"]
        return tuple(whole[len(prompt) :])

    def spelled(self, text: str, option: str) -> set[tuple[int, ...]]:
        texts = [text, *(text + spelling for spelling in spellings(option))]
        prompt, *wholes = self._processor.tokenizer(texts)["input_ids"]
        found = [tuple(ids[len(prompt) :]) for ids in wholes if ids[: len(prompt)] == prompt]
        shortest = min(len(tokens) for tokens in found if tokens)
        return {tokens for tokens in found if len(tokens) == shortest}

    def text(self, tokens: Sequence[int]) -> str:
        tokenizer = self._processor.tokenizer
        return str(
            tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )
