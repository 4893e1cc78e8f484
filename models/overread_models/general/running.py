"""Loads a model on the general route, with the answers of plain `generate` to hold it to."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from transformers.utils.chat_template_utils import render_jinja_template

from overread.core.messages import Images, Request
from overread.core.progress import Progress, tracked
from overread_models import parity
from overread_models.chat import spellings
from overread_models.export.checkpoint import Checkpoint
from overread_models.export.reference import Reference
from overread_models.export.upcast import quick_on_cpu
from overread_models.general.model import GeneralModel
from overread_models.general.stock_model import StockModel, load_stock
from overread_models.template import switches
from overread_models.weights import Weights


def load(weights: Weights, precision: str, device: str) -> GeneralModel:
    return GeneralModel(load_stock(weights, precision, device))


def load_with_parity_suite(
    weights: Weights, precision: str, device: str, progress: Progress
) -> tuple[GeneralModel, parity.ParitySuite]:
    stock = load_stock(weights, precision, device)
    model, reference = GeneralModel(stock), PlainReference(stock)
    requests, images = reference.exam()
    with torch.inference_mode(), quick_on_cpu(stock.model):
        asked = tracked(requests, "Asking the source model", progress)
        suite = parity.ParitySuite([reference.answer(each, images) for each in asked], images)
    model.forget()
    return model, suite


class PlainReference(Reference):
    """The reference, for any architecture: one call of the stock `generate` for each answer.

    transformers renders the prompt, and nothing but the vision tower's last output is reused.
    """

    def __init__(self, stock: StockModel) -> None:
        super().__init__(cast(Checkpoint, stock))
        self._stock = stock

    def can_answer(self, request: Request, images: Images) -> bool:
        has_room = self._stock.marks_images or len(request.images) < 2
        return has_room and super().can_answer(request, images)

    def prompt(self, request: Request) -> str:
        [text], _ = render_jinja_template(
            [self._template.conversation(request.turns, has_image=True)],
            chat_template=self._config.template,
            add_generation_prompt=True,
            **self._config.template_tokens,
            **switches(request.reasoning),
        )
        return str(text)

    def inputs(self, requests: Sequence[Request], images: Images) -> Any:
        [request] = requests
        shown = [self._stock.shown(images[ref]) for ref in request.images]
        return self._stock.inputs(self.prompt(request), shown)

    def _generate(self, inputs: Any, tokens: int, **more: Any) -> tuple[list[int], list[Any]]:
        output = self._stock.generate(inputs, tokens, output_logits=True, **more)
        self._require_finite(output.logits)
        written = output.sequences[0, -len(output.logits) :].tolist()
        return written, [step[0].double().log_softmax(0) for step in output.logits]

    def _reply_start(self, inputs: Any) -> int:
        return 1 if self._stock.has_encoder else super()._reply_start(inputs)

    def _following(self, text: str, reply: str) -> tuple[int, ...]:
        if self._stock.has_encoder:
            return tuple(self._processor.tokenizer.encode(reply, add_special_tokens=False))
        return super()._following(self._as_read(text), reply)

    def spelled(self, text: str, option: str) -> set[tuple[int, ...]]:
        if not self._stock.has_encoder:
            return super().spelled(self._as_read(text), option)
        found = {self._following(text, spelling.lstrip()) for spelling in spellings(option)}
        return {tokens for tokens in found if len(tokens) == min(map(len, found))}

    def _as_read(self, text: str) -> str:
        return text + (self._stock.form.appended if self._stock.form else "")
