"""The source model's own processor and `generate`, one request at a time.

Parity is measured against this, so it shares no preprocessing or decoding with the product.
"""

from collections.abc import Sequence
from typing import Any

import torch

from overread.core.exchange import Generate, Images, NextToken, Reply, Request
from overread_models.chat import messages, spellings
from overread_models.source.checkpoint import Checkpoint


class Reference:
    """A `Model`."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._model = checkpoint.model
        self._processor = checkpoint.processor
        self._stops = list(checkpoint.recipe.stop_tokens)

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        with torch.inference_mode():
            return [self._answer(request, images) for request in requests]

    def close(self) -> None:
        del self._model

    def _answer(self, request: Request, images: Images) -> Reply:
        tokenizer = self._processor.tokenizer
        controls = [t.content for t in tokenizer.added_tokens_decoder.values() if t.special]
        conversation = messages(request.turns, request.image is not None, controls)
        text = self._processor.apply_chat_template(conversation, add_generation_prompt=True)
        inputs = self._processor(
            text=text,
            images=[images[request.image].convert("RGB")] if request.image else None,
            add_special_tokens=not (tokenizer.bos_token and text.startswith(tokenizer.bos_token)),
            return_tensors="pt",
        )
        if isinstance(request.want, Generate):
            written, _ = self._generate(inputs, request.want.max_tokens)
            if written[-1] in self._stops:
                return Reply(self._text(written[:-1]))
            return Reply(self._text(written), finish="length")

        assert isinstance(request.want, NextToken)
        _, [first] = self._generate(inputs, 1)
        scores = []
        for option in request.want.options:
            each = [
                self._forced(inputs, tokens) if len(tokens) > 1 else first[tokens[0]]
                for tokens in self._spelled(text, option)
            ]
            scores.append(torch.stack(each).logsumexp(0).item())
        return Reply(scores=tuple(scores))

    def _generate(self, inputs: Any, tokens: int, **more: Any) -> tuple[list[int], list[Any]]:
        """The greedy tokens, and the log-probabilities at each step."""
        output = self._model.generate(
            **inputs,
            max_new_tokens=tokens,
            eos_token_id=self._stops,
            do_sample=False,
            num_beams=1,
            repetition_penalty=1.0,
            output_logits=True,
            return_dict_in_generate=True,
            **more,
        )
        written = output.sequences[0, inputs["input_ids"].shape[1] :].tolist()
        return written, [step[0].double().log_softmax(0) for step in output.logits]

    def _forced(self, inputs: Any, tokens: Sequence[int]) -> Any:
        start = inputs["input_ids"].shape[1]
        _, steps = self._generate(
            inputs,
            len(tokens),
            prefix_allowed_tokens_fn=lambda _, so_far: [tokens[len(so_far) - start]],
        )
        return sum(step[token] for step, token in zip(steps, tokens, strict=True))

    def _spelled(self, text: str, option: str) -> set[tuple[int, ...]]:
        texts = [text, *(text + spelling for spelling in spellings(option))]
        prompt, *wholes = self._processor.tokenizer(texts)["input_ids"]
        found = [tuple(ids[len(prompt) :]) for ids in wholes if ids[: len(prompt)] == prompt]
        shortest = min(len(tokens) for tokens in found if tokens)
        return {tokens for tokens in found if len(tokens) == shortest}

    def _text(self, tokens: Sequence[int]) -> str:
        tokenizer = self._processor.tokenizer
        return str(
            tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        )
