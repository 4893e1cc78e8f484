"""Puts what a case would send into lines of text, for the command and the UI alike."""

from collections.abc import Iterator

from overread.services.audit.profiles.preview import Preview, SentImage, SentRequest

_TITLES = {"question": "A closed question", "draft": "A draft"}
_REASONING = {None: "", True: ", reasoning on", False: ", reasoning off"}


def lines_of(found: Preview) -> Iterator[str]:
    yield f"Case {found.number} of {found.cases}."
    if found.lacking:
        yield f"It is run without what it lacks: {', '.join(found.lacking)}."
    for request in found.requests:
        yield ""
        yield from _request(request)


def _request(request: SentRequest) -> Iterator[str]:
    """Set every line of text behind a bar, so that none can be mistaken for an image."""
    limit = f"up to {request.max_tokens} tokens{_REASONING[request.reasoning]}"
    yield f"{_TITLES[request.kind]} ({limit})"
    for turn in request.turns:
        speaker = turn.speaker.capitalize()
        for part in turn.parts:
            is_text = isinstance(part, str)
            for line in part.split("\n") if isinstance(part, str) else [_image(part)]:
                yield f"  {speaker:7}{'| ' if is_text else ''}{line}"
                speaker = ""


def _image(image: SentImage) -> str:
    about = [image.part, f"{image.width} x {image.height}"]
    if image.slice:
        windows = " / ".join(f"{low:g} to {high:g}" for low, high in image.windows)
        about += [f"stored slice {image.slice}", windows]
    return f"[image {image.number}: {', '.join(about)}]"
