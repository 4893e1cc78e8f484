"""Runs a published text-only chat model, and scores the first token of its reply."""

import copy
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from typing import Any

import torch
import transformers
from jinja2 import TemplateError

from overread.core.messages import Images, NextToken, Reply, Request, Turn
from overread_models.chat import spellings
from overread_models.export.published import (
    DTYPES,
    LOCAL,
    cache_argument,
    reading,
    require_every_tensor,
)
from overread_models.template import messages
from overread_models.weights import unreadable

_OPENINGS_KEPT = 10
"""A judge has one opening for each of its tasks."""


def require_chat_model(folder: Path) -> Any:
    """Return a chat model's tokenizer, or raise `ModelError` if the folder holds no chat model."""
    with reading(folder):
        config = transformers.AutoConfig.from_pretrained(folder, **LOCAL)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **LOCAL)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or not tokenizer.chat_template:
        raise unreadable(folder, "it is not a chat model with a chat template")
    return tokenizer


class TextChat:
    """A `Model` that answers `NextToken`, for options of one token.

    The attention cache of a conversation's earlier turns is kept, since a judge's prompts share
    them. Where a prompt is split depends on that prompt alone, so its scores do not depend on what
    was asked before.
    """

    def __init__(self, folder: Path, precision: str, device: str) -> None:
        self._tokenizer = require_chat_model(folder)
        with reading(folder):
            model, report = transformers.AutoModelForCausalLM.from_pretrained(
                folder,
                dtype=DTYPES[precision],
                weights_only=True,
                output_loading_info=True,
                **LOCAL,
            )
        require_every_tensor(folder, report)
        self._model = model.to(device).eval()
        added = self._tokenizer.added_tokens_decoder.values()
        self._controls = [token.content for token in added if token.special]
        [self._cache_name] = cache_argument(model, None)
        self._known_opening = lru_cache(_OPENINGS_KEPT)(self._cache_of)

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return list(map(self._answer, requests))

    def close(self) -> None:
        self._known_opening.cache_clear()
        del self._model
        torch.cuda.empty_cache()

    def _answer(self, request: Request) -> Reply:
        if not isinstance(request.want, NextToken) or request.image:
            return Reply("This model only scores options, and sees no image.", finish="error")
        try:
            text = self._text(request.turns)
            opening = self._tokens(self._text([*request.turns[:-1], Turn("user", "")]))
        except TemplateError:
            return Reply("The model's chat template refuses the conversation.", finish="error")
        prompt = self._tokens(text)
        if len(prompt) >= getattr(self._model.config, "max_position_embeddings", len(prompt) + 1):
            return Reply("The prompt is longer than the model's context.", finish="error")
        options = [self._first_tokens(text, prompt, option) for option in request.want.options]
        if not all(options):
            return Reply("The tokenizer cannot spell an option in one token.", finish="error")
        try:
            logits = self._next_logits(prompt, opening)
        except RuntimeError as error:
            return Reply(f"torch failed ({type(error).__name__}).", finish="error")
        if not logits.isfinite().all():
            return Reply("The model's scores are not finite.", finish="error")
        scores = logits.float().log_softmax(-1)
        return Reply(scores=tuple(float(scores[tokens].logsumexp(0)) for tokens in options))

    def _next_logits(self, prompt: list[int], opening: list[int]) -> Any:
        """Return the logits after a prompt. The tokens that it shares with `opening` are cached."""
        pairs = zip(prompt[:-1], opening, strict=False)
        shared = tuple(ours for ours, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        # A pass adds to the cache that it is given, so it gets a copy.
        cache = copy.deepcopy(self._known_opening(shared)) if shared else None
        rest = prompt if cache is None else prompt[len(shared) :]
        return self._forward(rest, cache).logits[0, -1]

    def _cache_of(self, tokens: tuple[int, ...]) -> Any:
        """Return the attention cache after these tokens, or None if the model keeps none."""
        return getattr(self._forward(tokens, None), self._cache_name, None)

    def _forward(self, tokens: Sequence[int], cache: Any) -> Any:
        feed = torch.tensor([tokens], device=self._model.device)
        earlier = {} if cache is None else {self._cache_name: cache}
        with torch.no_grad():
            return self._model(input_ids=feed, use_cache=True, logits_to_keep=1, **earlier)

    def _text(self, turns: Sequence[Turn]) -> str:
        conversation = [
            {"role": message["role"], "content": message["content"][0]["text"]}
            for message in messages(turns, False, self._controls)
        ]
        return str(
            self._tokenizer.apply_chat_template(
                conversation, tokenize=False, add_generation_prompt=True, enable_thinking=False
            )
        )

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _first_tokens(self, text: str, prompt: list[int], option: str) -> list[int]:
        continued = (self._tokens(text + spelling) for spelling in spellings(option))
        return sorted({whole[-1] for whole in continued if whole[:-1] == prompt})
