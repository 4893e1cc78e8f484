"""The benchmark's baseline: transformers' own `generate`, called as the papers' scripts call it."""

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch

from overread.core.messages import Generate, Images, NextToken, Reply, Request
from overread_models.export.checkpoint import Checkpoint
from overread_models.export.reference import Reference


class GenerateBaseline:
    """Answers requests with `generate`, on every core and with transformers' default attention."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        torch.set_num_threads(len(os.sched_getaffinity(0)))
        checkpoint.model.set_attn_implementation("sdpa")
        self._reference = Reference(checkpoint)
        self._stops = list(checkpoint.runtime_config.stop_tokens)

    def answer(self, batch: Sequence[Request], images: Images) -> list[Reply | None]:
        """Answer a batch with one call of `generate`. Either all requests have images, or none.

        Scoring an option of several tokens would need further calls. Those are not made, and the
        reply is None.
        """
        inputs = self._reference.inputs(batch, images)
        lengths = [r.want.max_tokens if isinstance(r.want, Generate) else 1 for r in batch]
        output = self._reference.greedy(inputs, max(lengths))
        written = output.sequences[:, inputs["input_ids"].shape[1] :].tolist()
        return [
            self._text(tokens, request.want.max_tokens)
            if isinstance(request.want, Generate)
            else self._scores(request, first)
            for request, tokens, first in zip(batch, written, output.logits[0], strict=True)
        ]

    def _text(self, tokens: Sequence[int], most: int) -> Reply:
        before_stop = list(takewhile(lambda token: token not in self._stops, tokens[:most]))
        finished = len(before_stop) < most
        return Reply(self._reference.text(before_stop), finish="stop" if finished else "length")

    def _scores(self, request: Request, logits: Any) -> Reply | None:
        if not isinstance(request.want, NextToken) or request.want.lead_in:
            return None
        prompt, first = self._reference.prompt(request), logits.double().log_softmax(0)
        spelled = [self._reference.spelled(prompt, option) for option in request.want.options]
        if any(len(way) > 1 for ways in spelled for way in ways):
            return None
        scores = (first[[token for (token,) in ways]].logsumexp(0).item() for ways in spelled)
        return Reply(scores=tuple(scores))
