"""Runs a published text-only chat model, and scores the first token of its reply."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
import transformers

from overread.core.messages import Images, NextToken, Reply, Request
from overread_models.chat import messages, spellings
from overread_models.export.published import DTYPES, LOCAL, reading, require_every_tensor
from overread_models.weights import unreadable


def require_chat_model(folder: Path) -> Any:
    """Return a chat model's tokenizer, or raise `ModelError` if the folder holds no chat model."""
    with reading(folder):
        config = transformers.AutoConfig.from_pretrained(folder, **LOCAL)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **LOCAL)
    if type(config) not in transformers.MODEL_FOR_CAUSAL_LM_MAPPING or not tokenizer.chat_template:
        raise unreadable(folder, "it is not a chat model with a chat template")
    return tokenizer


class TextChat:
    """A `Model` that answers `NextToken`, for options of one token."""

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

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        return list(map(self._answer, requests))

    def close(self) -> None:
        del self._model
        torch.cuda.empty_cache()

    def _answer(self, request: Request) -> Reply:
        if not isinstance(request.want, NextToken) or request.image:
            return Reply("This model only scores options, and sees no image.", finish="error")
        conversation = [
            {"role": message["role"], "content": message["content"][0]["text"]}
            for message in messages(request.turns, False, self._controls)
        ]
        text = self._tokenizer.apply_chat_template(
            conversation, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        prompt = self._tokens(text)
        if len(prompt) >= getattr(self._model.config, "max_position_embeddings", len(prompt) + 1):
            return Reply("The prompt is longer than the model's context.", finish="error")
        options = [self._first_tokens(text, prompt, option) for option in request.want.options]
        if not all(options):
            return Reply("The tokenizer cannot spell an option in one token.", finish="error")
        try:
            with torch.no_grad():
                feed = torch.tensor([prompt], device=self._model.device)
                logits = self._model(input_ids=feed, logits_to_keep=1).logits[0, -1]
        except RuntimeError as error:
            return Reply(f"torch failed ({type(error).__name__}).", finish="error")
        if not logits.isfinite().all():
            return Reply("The model's scores are not finite.", finish="error")
        scores = logits.float().log_softmax(-1)
        return Reply(scores=tuple(float(scores[tokens].logsumexp(0)) for tokens in options))

    def _tokens(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False))

    def _first_tokens(self, text: str, prompt: list[int], option: str) -> list[int]:
        continued = (self._tokens(text + spelling) for spelling in spellings(option))
        return sorted({whole[-1] for whole in continued if whole[:-1] == prompt})
