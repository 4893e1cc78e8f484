"""The benchmark's baselines: transformers as the papers' scripts call it, and at its best."""

import os
from collections.abc import Sequence
from itertools import takewhile
from typing import Any

import torch
from torch.nn.utils.rnn import pad_sequence

from overread.core.messages import Generate, Images, NextToken, Reply, Request
from overread_models.export.checkpoint import Checkpoint
from overread_models.export.published import cache_argument
from overread_models.export.reference import Reference


class GenerateBaseline:
    """Answers requests with `generate`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        _as_by_default(checkpoint)
        self._reference = Reference(checkpoint)
        self._stops = list(checkpoint.runtime_config.stop_tokens)

    def answer(self, batch: Sequence[Request], images: Images) -> list[Reply | None]:
        """Answer a batch with one call of `generate`. Either all requests have images, or none.

        Scoring an option of several tokens would need further calls. Those are not made, and the
        reply is None.
        """
        inputs = self._reference.inputs(batch, images)
        lengths = [r.want.max_tokens if isinstance(r.want, Generate) else 1 for r in batch]
        scored = not all(isinstance(r.want, Generate) for r in batch)
        output = self._reference.greedy(inputs, max(lengths), output_logits=scored)
        written = output.sequences[:, inputs["input_ids"].shape[1] :].tolist()
        return [
            self._text(tokens, request.want.max_tokens)
            if isinstance(request.want, Generate)
            else _scores(self._reference, request, output.logits[0][row])
            for row, (request, tokens) in enumerate(zip(batch, written, strict=True))
        ]

    def _text(self, tokens: Sequence[int], most: int) -> Reply:
        before_stop = list(takewhile(lambda token: token not in self._stops, tokens[:most]))
        finished = len(before_stop) < most
        return Reply(self._reference.text(before_stop), finish="stop" if finished else "length")


class CachedPrefixBaseline:
    """Scores closed questions with the image's prefix cached, and the questions in one batch."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        _as_by_default(checkpoint)
        self._model = checkpoint.model
        self._tokenizer = checkpoint.processor.tokenizer
        self._reference = Reference(checkpoint)

    def logits(self, batch: Sequence[Request], images: Images) -> Any:
        """Return the logits of each reply's first token. All the requests show the same images."""
        model = self._model
        prompts = self._tokenizer(list(map(self._reference.prompt, batch)))["input_ids"]
        places = zip(*(tokens[:-1] for tokens in prompts), strict=False)
        shared = len(list(takewhile(lambda tokens: len(set(tokens)) == 1, places)))
        tails = [torch.tensor(tokens[shared:], device=model.device) for tokens in prompts]
        inputs = self._reference.inputs(batch[:1], images)
        whole = inputs["input_ids"].shape
        prefix = {n: x[:, : -len(tails[0])] if x.shape == whole else x for n, x in inputs.items()}
        model.base_model.rope_deltas = None  # Qwen would keep the last image's positions
        with torch.inference_mode():
            cache = model.base_model(**prefix, use_cache=True).past_key_values
            cache.batch_repeat_interleave(len(batch))
            # No token attends to the padding, since that comes after it.
            padded = pad_sequence(tails, batch_first=True)
            hidden = model.base_model(
                input_ids=padded, **cache_argument(model.base_model, cache)
            ).last_hidden_state
            last = hidden[range(len(batch)), [len(tail) - 1 for tail in tails]]
            return model.get_output_embeddings()(last).float().cpu()

    def replies(self, batch: Sequence[Request], logits: Any) -> list[Reply | None]:
        return [_scores(self._reference, *each) for each in zip(batch, logits, strict=True)]


def _as_by_default(checkpoint: Checkpoint) -> None:
    """Give a baseline every core, and transformers' default attention."""
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    checkpoint.model.set_attn_implementation("sdpa")


def _scores(reference: Reference, request: Request, logits: Any) -> Reply | None:
    if not isinstance(request.want, NextToken) or request.want.lead_in:
        return None
    prompt, first = reference.prompt(request), logits.double().log_softmax(0)
    spelled = [reference.spelled(prompt, option) for option in request.want.options]
    if any(len(way) > 1 for ways in spelled for way in ways):
        return None
    scores = (first[[token for (token,) in ways]].logsumexp(0).item() for ways in spelled)
    return Reply(scores=tuple(scores))
