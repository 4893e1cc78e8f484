"""Tries a run's largest request on a server before the run, and sees what becomes of its parts.

A server's template is out of sight. But a part that it drops adds nothing to the count of prompt
tokens in its response.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from PIL import Image

from overread.core.errors import ModelError
from overread.core.messages import Generate, Images, Request, Turn
from overread_models.server.endpoint import BRIEFING, Endpoint
from overread_models.server.transport import Failure

_TOO_LARGE = (400, 413, 422)
_REFUSED = (*_TOO_LARGE, 500, 501)
_MORE_WORDS = 32
_FILLER = " and"
_SMALLEST_LIMIT_BYTES = 2**19
_MORE = {
    "context": "Serve the model with a longer context: --max-model-len in vLLM, --ctx-size in "
    "llama.cpp, OLLAMA_CONTEXT_LENGTH in Ollama.",
    "memory": "Give the server more memory, or a smaller model.",
}
_GREETING = Turn("user", "Say yes.")


def try_out(endpoint: Endpoint, request: Request, images: Images, remedy: str) -> list[str]:
    """Send a request that holds no patient's data, and return cautions or raise `ModelError`.

    `remedy` says how to make the request smaller.
    """
    trial = _Trial(endpoint, request, images, remedy)
    try:
        tokens = endpoint.prompt_tokens(request, images)
    except Failure as failure:
        is_plain = request.turns[0].speaker != "system" and request.reasoning is None
        is_too_large = failure.status in _TOO_LARGE or failure.ran_out_of
        if is_too_large or len(request.images) > 1 or not is_plain or endpoint.briefing:
            raise trial.explain(failure) from None
        # It has answered about one image already, so the drawing may be all that it fails on.
        return [
            "The server failed on the plan's largest request when that was tried with a drawing, "
            "so nothing shows that it takes the request whole. Failed requests are counted."
        ]
    cautions = list(trial.limit_on_bytes())
    if endpoint.is_ollama and not tokens:  # it gives no count for a reply that it broke off
        tokens = trial.count(request) or 0
    # Some servers give no count, and some give the same for every request.
    if tokens and (bare := trial.count(trial.bare)) and (bare < tokens or endpoint.is_ollama):
        trial.require_whole(tokens)
        cautions += trial.cautions(tokens)
    elif request.reasoning is not None:
        cautions.append(
            "The server does not count a prompt's tokens, so nothing shows that it follows the "
            "profile's `reasoning` setting, which it is sent as `enable_thinking`."
        )
    return cautions


class _Trial:
    def __init__(self, endpoint: Endpoint, request: Request, images: Images, remedy: str) -> None:
        self._endpoint, self._request, self._images = endpoint, request, images
        self._remedy = remedy
        self.bare = Request((*endpoint.briefing, _GREETING), Generate(1))

    def count(self, request: Request) -> int | None:
        """Return a request's prompt tokens: 0 if the server does not say, and None if it fails."""
        found = self._outcome(request, self._images)
        return None if isinstance(found, Failure) else found

    def _outcome(self, request: Request, images: Images) -> int | Failure:
        try:
            return self._endpoint.prompt_tokens(replace(request, want=Generate(1)), images)
        except Failure as failure:
            return failure

    def explain(self, failure: Failure) -> ModelError:
        """Return the error for a failed request, having found which part the server refuses."""
        request, count = self._request, len(self._request.images)
        cause = (
            f"The server failed on the plan's largest request, which has {count} "
            f"image{'s' * (count != 1)}, when it was tried with drawings. {failure}"
        )
        if failure.ran_out_of:
            return ModelError(cause, remedy=f"{_MORE[failure.ran_out_of]} {self._remedy}")
        if failure.status not in _REFUSED:
            remedy = f"Check that it is running, or give a longer --timeout. {self._remedy}"
            return ModelError(cause, remedy=remedy)
        switched = replace(self.bare, reasoning=request.reasoning)
        briefed = replace(self.bare, turns=(BRIEFING, _GREETING))
        if self._endpoint.briefing and request.turns[0].speaker != "system":
            remedy = "It answers only after a system turn. Give a profile with a `system_prompt`."
        elif self.count(self.bare) is None:
            remedy = "It now fails on a few words alone too. Check the server's log."
        elif request.reasoning is not None and self.count(switched) is None:
            remedy = "It refuses `chat_template_kwargs`. Leave `reasoning` out of the profile."
        elif request.turns[0].speaker == "system" and self.count(briefed) is None:
            remedy = "It refuses a system turn. Move `system_prompt` into the profile's templates."
        else:
            remedy = (
                "It is probably past the server's context, or its limit on images: in vLLM, "
                f"--max-model-len and --limit-mm-per-prompt. {self._remedy}"
            )
        return ModelError(cause, remedy=remedy)

    def require_whole(self, tokens: int) -> None:
        """Refuse a server that cuts a long prompt short, or reads only some of its images."""
        request = self._request
        if (longer := self.count(_lengthened(request, _MORE_WORDS))) == tokens:
            raise ModelError(
                f"The server cuts the plan's largest request short, at {tokens:,} tokens.",
                remedy=f"{_MORE['context']} {self._remedy}",
            )
        # Ollama makes a message of each part, and drops the first ones until the rest fit.
        may_drop_one = self._endpoint.is_ollama and len(request.images) == 1
        if may_drop_one and (self.count(_without_last_image(request)) or 0) >= tokens:
            raise ModelError(
                "The server leaves out the image of the plan's largest request.",
                remedy=f"{_MORE['context']} {self._remedy}",
            )
        if len(request.images) > 1 and self.count(_without_last_image(request)) == tokens:
            raise ModelError(
                f"The server leaves out some of a request's {len(request.images)} images.",
                remedy=f"Raise its limit on images in a prompt. {self._remedy}",
            )
        self._require_room(tokens, max((longer or 0) - tokens, 0) or _MORE_WORDS)

    def _require_room(self, tokens: int, growth: int) -> None:
        """Refuse a server whose context holds the prompt, but not its reply as well.

        vLLM, llama.cpp and transformers take such a request, and end its reply early. So filler
        takes the reply's place in the prompt. `growth` is the tokens that `_MORE_WORDS` added.
        """
        reply = self._endpoint.reply_tokens(self._request)
        per_word = max(round(growth / _MORE_WORDS), 1)
        words = max(_MORE_WORDS + (reply - 1 - growth) // per_word, 0)
        if not words:
            return
        found = self._outcome(_lengthened(self._request, words), self._images)
        if isinstance(found, Failure):
            if found.ran_out_of == "memory":
                raise self.explain(found)
            lacks_room = found.status in _TOO_LARGE or found.ran_out_of == "context"
        else:
            lacks_room = 0 < found < tokens + reply - per_word
            if lacks_room and not self._endpoint.is_ollama:  # the estimate may just be short
                still_longer = self.count(_lengthened(self._request, words + _MORE_WORDS))
                lacks_room = 0 < (still_longer or 0) <= found
        if lacks_room:
            raise ModelError(
                f"The plan's largest request is past the server's context: its prompt takes "
                f"{tokens:,} tokens, and its reply up to {reply:,} more."
                + (f" {found}" if isinstance(found, Failure) else ""),
                remedy=f"{_MORE['context']} {self._remedy}",
            )

    def limit_on_bytes(self) -> Iterator[str]:
        """Yield a caution if the server refuses as many bytes as a grainy film makes."""
        pixels = sum(image.width * image.height for image in self._images.values())
        if 3 * pixels > _SMALLEST_LIMIT_BYTES:
            grainy = {ref: _with_grain(image) for ref, image in self._images.items()}
            found = self._outcome(self._request, grainy)
            if isinstance(found, Failure) and found.status == 413:
                yield (
                    "The server refused grainy drawings of the plan's largest images as too many "
                    "bytes, so it may refuse films. Raise its limit, or set `max_pixels` in a "
                    "profile. Failed requests are counted."
                )

    def cautions(self, tokens: int) -> Iterator[str]:
        request = self._request
        unbriefed = replace(request, turns=request.turns[1:])
        if request.turns[0].speaker == "system" and self.count(unbriefed) == tokens:
            yield "The server drops the system prompt: its prompt is as long without it."
        reversed_ = replace(request, reasoning=not request.reasoning)
        if request.reasoning is not None and self.count(reversed_) == tokens:
            yield (
                "The server seems to ignore `enable_thinking`, as its prompt is as long either "
                "way. So the profile's `reasoning` setting may not turn reasoning on or off."
            )


def _lengthened(request: Request, words: int) -> Request:
    *before, last = request.turns
    *parts, end = last.parts
    parts += [end + _FILLER * words] if isinstance(end, str) else [end, _FILLER * words]
    return replace(request, turns=(*before, Turn(last.speaker, *parts)))


def _with_grain(image: Image.Image) -> Image.Image:
    """Return a picture in grey, with noise in its four lowest bits, which no PNG can compress."""
    grey = np.asarray(image.convert("L"))
    return Image.fromarray(
        grey ^ np.random.default_rng(0).integers(16, size=grey.shape, dtype="u1")
    )


def _without_last_image(request: Request) -> Request:
    """Return the request without its last image, which must differ from all the others."""
    last = request.images[-1]
    turns = (Turn(t.speaker, *(part for part in t.parts if part != last)) for t in request.turns)
    return replace(request, turns=tuple(turns))
