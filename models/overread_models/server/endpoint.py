"""Requests as chat completions."""

import base64
import io
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, Images, NextToken, Part, Reply, Request, Turn
from overread_models.chat import spellings
from overread_models.server.address import Address
from overread_models.server.declaration import Declaration
from overread_models.server.message import read_message
from overread_models.server.transport import ClientOptions, Failure, Transport
from overread_models.template import switches

Prompt: TypeAlias = Mapping[str, Any]
"""The fields of a request's body that its prompt is made from."""

_LIKELIEST = {"logprobs": True, "top_logprobs": 20}
_TOKENS_FOR_AN_OPTION = 256
"""The least for an option that must be read from text, which may begin with some reasoning."""

_RAN_OUT = ("length", "max_tokens", "max_output_tokens", "model_length")
_ENDED = ("stop", "eos", "eos_token", "end_turn", "stop_sequence")

_REMEDIES = {
    401: "Give its key by --api-key-file.",
    403: "Check the key in --api-key-file.",
    404: "Check --served-model, and the URL, which usually ends in /v1.",
}


class Endpoint:
    """A `Model`. It greets the server with a blank picture, so a wrong setting costs no run.

    Every response, from the first on, is held to `declaration`. `closed_tokens` is the plan's.
    """

    def __init__(
        self,
        address: Address,
        served_model: str,
        client_options: ClientOptions,
        declaration: Declaration | None = None,
        closed_tokens: int = 0,
    ) -> None:
        self._served_model = served_model
        self._declaration = declaration or Declaration()
        self._option_tokens = max(closed_tokens, _TOKENS_FOR_AN_OPTION)
        self._transport = Transport(address, client_options)
        self._pool = ThreadPoolExecutor(client_options.concurrency)
        blank = {ImageRef("blank"): _data_url(Image.new("RGB", (64, 64)))}
        greeting = {"messages": _messages([Turn("user", *blank, "Say yes.")], blank)}
        try:
            self._written(greeting, 1)
            self.gives_probabilities = self._offers_probabilities(greeting)
        except Failure as failure:
            usual = "Check that it is running, serves that model and takes images."
            if address.scheme == "unix":
                usual += " You must be able to reach its socket, and to write to it."
            raise ModelError(
                f"{address.origin} cannot be audited. {failure}",
                remedy=_REMEDIES.get(failure.status or 0, f"{usual} Redirects are not followed."),
            ) from None

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        urls = {view: _data_url(image) for view, image in images.items()}
        return list(self._pool.map(lambda request: self._answer(request, urls), requests))

    def prompt_tokens(self, request: Request, images: Images) -> int:
        """Send a request with all the room for a reply that it may need, or raise `Failure`.

        Return the server's count of the prompt's tokens, or 0 if it gives none.
        """
        urls = {view: _data_url(images[view]) for view in set(request.images)}
        want = request.want
        tokens = want.max_tokens if isinstance(want, Generate) else self._option_tokens
        match self._complete(_prompt(request, urls), max_tokens=tokens)[1]:
            case {"prompt_tokens": int(count)}:
                return count
        return 0

    def close(self) -> None:
        self._transport.close()
        self._pool.shutdown(cancel_futures=True)

    def _offers_probabilities(self, prompt: Prompt) -> bool:
        try:
            return bool(_likeliest(self._first_token(prompt)))
        except Failure as failure:
            if failure.status in (400, 422, 500, 501):  # it knows no such parameter
                return False
            raise

    def _answer(self, request: Request, urls: Mapping[ImageRef, str]) -> Reply:
        prompt = _prompt(request, urls)
        try:
            if isinstance(request.want, Generate):
                return self._written(prompt, request.want.max_tokens)
            assert isinstance(request.want, NextToken)
            first = self._first_token(prompt) if self.gives_probabilities else None
            likeliest = [] if _begins_a_thought(first) else _likeliest(first)
            if scores := _option_scores(likeliest, request.want.options):
                return Reply(scores=scores)
            return self._written(prompt, self._option_tokens)
        except Failure as failure:
            return Reply(str(failure), finish="error")

    def _written(self, prompt: Prompt, tokens: int) -> Reply:
        choice, usage = self._complete(prompt, max_tokens=tokens)
        match choice:
            case {"finish_reason": "error" | "abort"}:
                raise Failure("The server gave up on a reply.")
            case {"message": dict(message)}:
                reason = choice.get("finish_reason")
                if reason == "content_filter" and not message.get("refusal"):
                    raise Failure("The server's content filter withheld a reply, or part of one.")
                said = read_message(message)
                used = usage.get("completion_tokens") if isinstance(usage, dict) else None
                at_limit = (used if isinstance(used, int) else 1) >= tokens
                text, only_reasoned = said.text, said.is_only_reasoning
                # Some servers say "stop" at the token limit too.
                ran_out = reason in _RAN_OUT or at_limit or (only_reasoned and reason not in _ENDED)
                if only_reasoned and not ran_out and not (text := said.misplaced_answer()):
                    raise Failure(
                        "The server sent reasoning and no answer. Check that its reasoning parser "
                        "fits the model."
                    )
                return Reply(text, finish="length" if ran_out else "stop")
        raise Failure("The server's answer holds no text.")

    def _first_token(self, prompt: Prompt) -> Any:
        return self._complete(prompt, max_tokens=1, **_LIKELIEST)[0]

    def _complete(self, prompt: Prompt, **more: Any) -> tuple[Any, Any]:
        """Return the first choice, and the count of tokens used, if the server gives one."""
        body = {"model": self._served_model, **prompt, "temperature": 0, "stream": False}
        response = self._transport.post("/chat/completions", body | more)
        self._declaration.check(response)
        match response:
            case {"choices": [choice, *_]}:
                return choice, response.get("usage")
        raise Failure("The server's answer is not a chat completion.")


def _likeliest(choice: Any) -> list[tuple[str, float]]:
    match choice:
        case {"logprobs": {"content": [{"top_logprobs": list(top)}, *_]}}:
            try:
                found = [(str(entry["token"]), float(entry["logprob"])) for entry in top]
            except (KeyError, TypeError, ValueError):
                raise Failure("The server's token probabilities are malformed.") from None
            if any(np.isnan(score) or score == np.inf for _, score in found):
                raise Failure("The server's token probabilities are not finite.")
            return [(token, score) for token, score in found if np.isfinite(score)]
    return []


def _begins_a_thought(choice: Any) -> bool:
    """Say whether a first token is reasoning, whose probabilities say nothing of the answer."""
    match choice:
        case {"message": dict(message)}:
            return read_message(message).has_reasoned
    return False


def _option_scores(
    likeliest: Sequence[tuple[str, float]], options: Sequence[str]
) -> tuple[float, ...]:
    """Nothing, if the list cannot tell the options apart.

    A server lists only its likeliest tokens. An option that is not among them gets the least
    probability that is, or all that the list leaves over if that is less. It can exceed neither.
    """
    listed = [
        [score for token, score in likeliest if token.lstrip("\u2581\u0120") in spellings(option)]
        for option in options
    ]
    floor = min((score for _, score in likeliest), default=0.0)
    if not any(score > floor for scores in listed for score in scores) and not all(listed):
        return ()
    left_over = 1 - sum(np.exp(score) for _, score in likeliest)
    floor = min(floor, float(np.log(max(left_over, 1e-9))))
    return tuple(float(np.logaddexp.reduce(scores or [floor])) for scores in listed)


def _prompt(request: Request, urls: Mapping[ImageRef, str]) -> Prompt:
    settings = {"chat_template_kwargs": each} if (each := switches(request.reasoning)) else {}
    return {"messages": _messages(request.turns, urls), **settings}


def _messages(turns: Sequence[Turn], urls: Mapping[ImageRef, str]) -> list[Any]:
    """Return the turns as chat messages. One with no image is plain text, as all servers take."""

    def content(part: Part) -> object:
        if isinstance(part, str):
            return {"type": "text", "text": part}
        return {"type": "image_url", "image_url": {"url": urls[part]}}

    return [
        {
            "role": turn.speaker,
            "content": turn.text
            if all(isinstance(part, str) for part in turn.parts)
            else list(map(content, turn.parts)),
        }
        for turn in turns
    ]


def _data_url(image: Image.Image) -> str:
    png = io.BytesIO()
    image.convert("RGB").save(png, "PNG", compress_level=1)
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()
