"""Requests as chat completions."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from overread.core.cohort import ImageRef
from overread.core.errors import ModelError
from overread.core.messages import Generate, Images, NextToken, Part, Reply, Request, Turn
from overread_models.chat import spellings
from overread_models.server import forwarding, ollama, sampling
from overread_models.server.address import Address
from overread_models.server.data_urls import DataUrls
from overread_models.server.declaration import Declaration
from overread_models.server.message import read_message
from overread_models.server.sampling import Sampling
from overread_models.server.transport import ClientOptions, Failure, Transport
from overread_models.template import switches

REFUSALS = (400, 422, 500, 501)
"""The statuses with which servers refuse a field or a turn."""

BRIEFING = Turn("system", "Be brief.")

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


@dataclass(frozen=True, slots=True)
class _Prompt:
    """The fields of a request's body that its prompt is made from.

    `patient_text` is its words, or None if nothing in it comes from a patient.
    """

    fields: Mapping[str, Any] = field(repr=False)
    patient_text: str | None = field(repr=False)


class Endpoint:
    """A `Model`. It greets the server with a blank picture, so a wrong setting costs no run.

    Every response, from the first on, is held to `declaration`. `closed_tokens` is the plan's.

    Attributes:
        sampling: The settings in every request. Unless they are given, they are as many of the
            neutral ones as the server takes.
        briefing: A system turn, if the server answers nothing without one.
        is_ollama: Whether its responses have Ollama's fingerprint.
    """

    is_judge = False
    """A judge is never sent an image, or a system turn."""

    def __init__(
        self,
        address: Address,
        served_model: str,
        client_options: ClientOptions,
        declaration: Declaration | None = None,
        closed_tokens: int = 0,
        *,
        sampling: Sampling | None = None,
    ) -> None:
        forwarding.require_local_id(served_model)
        self._served_model = served_model
        self._declaration = declaration or Declaration()
        self._option_tokens = max(closed_tokens, _TOKENS_FOR_AN_OPTION)
        self._transport = Transport(address, client_options)
        self._pool = ThreadPoolExecutor(client_options.concurrency)
        self._urls = DataUrls()
        self.is_ollama = False
        self.sampling: Sampling = {}
        self.briefing: tuple[Turn, ...] = ()
        self._described = ollama.description(self._transport, served_model, is_sure=False)
        try:
            self._greet(sampling)
            self.gives_probabilities = self._offers_probabilities()
        except Failure as failure:
            raise self._unusable(address, failure) from None
        if self.is_ollama and self._described is None:
            self._described = ollama.description(self._transport, served_model, is_sure=True)

    def cautions(self) -> Iterator[str]:
        """Yield what the greeting showed that a reader of the results must know."""
        yield from sampling.cautions(self.sampling)
        if self.is_ollama:
            yield from ollama.cautions(self._described)

    def answer(self, requests: Sequence[Request], images: Images) -> Sequence[Reply]:
        urls = {view: self._urls.of(image) for view, image in images.items()}
        return list(self._pool.map(lambda request: self._answer(request, urls), requests))

    def reply_tokens(self, request: Request) -> int:
        """Return the most tokens that a reply to this request may need."""
        want = request.want
        return want.max_tokens if isinstance(want, Generate) else self._option_tokens

    def prompt_tokens(self, request: Request, images: Images) -> int:
        """Send a request that holds no patient's data, with its whole limit, or raise `Failure`.

        Return the server's count of the prompt's tokens, or 0 if it gives none.
        """
        urls = {view: self._urls.of(images[view]) for view in set(request.images)}
        prompt = _prompt(request, urls, is_made_up=True)
        match self._complete(prompt, max_tokens=self.reply_tokens(request))[1]:
            case {"prompt_tokens": int(count)}:
                return count
        return 0

    def close(self) -> None:
        self._transport.close()
        self._pool.shutdown(cancel_futures=True)
        self._urls.clear()

    def _unusable(self, address: Address, failure: Failure) -> ModelError:
        """Return the error for a greeting that failed."""
        role, flag = ("the judge", "--judge-") if self.is_judge else ("audited", "--")
        needs = "take a chat with no system turn" if self.is_judge else "take images"
        if failure.status in _REMEDIES:
            remedy = _REMEDIES[failure.status].replace("--", flag)
        elif failure.status in REFUSALS or failure.ran_out_of:
            remedy = f"Fix that on the server, whose log may say more. It must {needs}."
        else:
            remedy = f"Check that it is running, and serves that model. It must {needs}."
            if address.scheme == "unix":
                remedy += " You must be able to reach its socket, and to write to it."
            remedy += " Redirects are not followed."
        return ModelError(f"{address.origin} cannot be {role}. {failure}", remedy=remedy)

    def _greeting(self) -> _Prompt:
        blank = [] if self.is_judge else [ImageRef("blank")]
        urls = {ref: self._urls.of(Image.new("RGB", (64, 64))) for ref in blank}
        turns = (*self.briefing, Turn("user", *blank, "Say yes."))
        return _prompt(Request(turns, Generate(1)), urls, is_made_up=True)

    def _greet(self, settled: Sampling | None) -> None:
        """Find the sampling settings that the server takes, and whether it needs a system turn."""
        wanted = sampling.NEUTRAL if settled is None else settled
        if not (refusal := self._refusal(wanted)):
            return
        least = {} if settled is None else settled
        if least == wanted or (refusal := self._refusal(least)):
            self.briefing = (BRIEFING,)
            if self.is_judge or self._refusal(least):
                raise refusal
        if least != wanted and self._refusal(wanted):
            self.sampling = sampling.accepted(lambda some: not self._refusal(some))

    def _refusal(self, settings: Sampling) -> Failure | None:
        """Greet the server with these settings, and keep them unless it refuses."""
        before, self.sampling = self.sampling, settings
        try:
            self._written(self._greeting(), 1)
        except Failure as failure:
            if failure.status not in REFUSALS or failure.ran_out_of:
                raise
            self.sampling = before
            return failure
        return None

    def _offers_probabilities(self) -> bool:
        try:
            return bool(_likeliest(self._first_token(self._greeting())))
        except Failure as failure:
            if failure.status in REFUSALS:  # it knows no such parameter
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

    def _written(self, prompt: _Prompt, tokens: int) -> Reply:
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
                # Ollama gives no reason when it breaks off a reply that repeats one token.
                ran_out |= self.is_ollama and reason is None
                if only_reasoned and not ran_out and not (text := said.misplaced_answer()):
                    raise Failure(
                        "The server sent reasoning and no answer. Check that its reasoning parser "
                        "fits the model."
                    )
                return Reply(text, finish="length" if ran_out else "stop")
        raise Failure("The server's answer holds no text.")

    def _first_token(self, prompt: _Prompt) -> Any:
        return self._complete(prompt, max_tokens=1, **_LIKELIEST)[0]

    def _complete(self, prompt: _Prompt, **more: Any) -> tuple[Any, Any]:
        """Return the first choice, and the count of tokens used, if the server gives one."""
        body = {"model": self._served_model, **prompt.fields, **self.sampling}
        body |= {"temperature": 0, "stream": False, **more}
        response = self._transport.post("/chat/completions", body, patient_text=prompt.patient_text)
        forwarding.require_not_remote(response)
        self._declaration.check(response)
        match response:
            case {"choices": [choice, *_]}:
                self.is_ollama |= response.get("system_fingerprint") == ollama.FINGERPRINT
                return choice, response.get("usage")
        raise Failure("The server's answer is not a chat completion.")


def _likeliest(choice: Any) -> list[tuple[str, float]]:
    match choice:
        case {"logprobs": {"content": [{"top_logprobs": list(top)}, *_]}}:
            try:
                found = [(str(entry["token"]), float(entry["logprob"])) for entry in top]
            except (KeyError, TypeError, ValueError, OverflowError):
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


def _prompt(request: Request, urls: Mapping[ImageRef, str], *, is_made_up: bool = False) -> _Prompt:
    settings = {"chat_template_kwargs": each} if (each := switches(request.reasoning)) else {}
    words = None if is_made_up else "\n".join(turn.text for turn in request.turns)
    return _Prompt({"messages": _messages(request.turns, urls), **settings}, words)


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
