"""Tries a run's largest request on a server before the run, and sees what becomes of its parts.

A server's template is out of sight. But a part that it drops adds nothing to the count of prompt
tokens in its response.
"""

from collections.abc import Iterator
from dataclasses import replace

from overread.core.errors import ModelError
from overread.core.messages import Generate, Images, Request, Turn
from overread_models.server.endpoint import Endpoint
from overread_models.server.transport import Failure

_TOO_LARGE = (400, 413, 422)
_REFUSED = (*_TOO_LARGE, 500, 501)
_MORE_WORDS = "Look at every part of it again. " * 4
_BARE = Request((Turn("user", "Say yes."),), Generate(1))


def try_out(endpoint: Endpoint, request: Request, images: Images, remedy: str) -> list[str]:
    """Send a request that holds no patient's data, and return cautions or raise `ModelError`.

    `remedy` says how to make the request smaller.
    """
    trial = _Trial(endpoint, request, images, remedy)
    try:
        tokens = endpoint.prompt_tokens(request, images)
    except Failure as failure:
        is_plain = request.turns[0].speaker != "system" and request.reasoning is None
        if failure.status in _TOO_LARGE or len(request.images) > 1 or not is_plain:
            raise trial.explain(failure) from None
        # It has answered about one image already, so the drawing may be all that it fails on.
        return [
            "The server failed on the plan's largest request when that was tried with a drawing, "
            "so nothing shows that it takes the request whole. Failed requests are counted."
        ]
    # Some servers give no count, and some give the same for every request.
    if tokens and (bare := trial.count(_BARE)) and bare < tokens:
        trial.require_whole(tokens)
        return list(trial.cautions(tokens))
    if request.reasoning is None:
        return []
    return [
        "The server does not count a prompt's tokens, so nothing shows that it follows the "
        "profile's `reasoning` setting, which it is sent as `enable_thinking`."
    ]


class _Trial:
    def __init__(self, endpoint: Endpoint, request: Request, images: Images, remedy: str) -> None:
        self._endpoint, self._request, self._images = endpoint, request, images
        self._remedy = remedy

    def count(self, request: Request) -> int | None:
        """Return a request's prompt tokens: 0 if the server does not say, and None if it fails."""
        try:
            return self._endpoint.prompt_tokens(replace(request, want=Generate(1)), self._images)
        except Failure:
            return None

    def explain(self, failure: Failure) -> ModelError:
        """Return the error for a failed request, having found which part the server refuses."""
        request, count = self._request, len(self._request.images)
        cause = (
            f"The server failed on the plan's largest request, which has {count} "
            f"image{'s' * (count != 1)}, when it was tried with drawings. {failure}"
        )
        if failure.status not in _REFUSED:
            remedy = f"Check that it is running, or give a longer --timeout. {self._remedy}"
            return ModelError(cause, remedy=remedy)
        switched = replace(_BARE, reasoning=request.reasoning)
        briefed = replace(_BARE, turns=(Turn("system", "Be brief."), *_BARE.turns))
        if self.count(_BARE) is None:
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
        *before, last = request.turns
        longer = replace(request, turns=(*before, Turn(last.speaker, *last.parts, _MORE_WORDS)))
        if self.count(longer) == tokens:
            raise ModelError(
                f"The server cuts the plan's largest request short, at {tokens:,} tokens.",
                remedy=f"Serve the model with a longer context. {self._remedy}",
            )
        if len(request.images) > 1 and self.count(_without_last_image(request)) == tokens:
            raise ModelError(
                f"The server leaves out some of a request's {len(request.images)} images.",
                remedy=f"Raise its limit on images in a prompt. {self._remedy}",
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


def _without_last_image(request: Request) -> Request:
    """Return the request without its last image, which must differ from all the others."""
    last = request.images[-1]
    turns = (Turn(t.speaker, *(part for part in t.parts if part != last)) for t in request.turns)
    return replace(request, turns=tuple(turns))
