"""Turns a server's error into text that can be shown and stored.

Servers echo the request, or the model's reply, in their errors. One whose engine has died repeats
the cause to every later caller. So an error is quoted whole only if it refuses a request with no
patient's data in it. Of any other, only words from the lists below are kept.
"""

import re
from collections.abc import Iterator
from typing import Any

from overread.core.text import printable

LONGEST = 400
_READ = 20_000
_GAP = "[...]"

_EVERYDAY = frozenset(
    """a an the this that it its your you of in on at to for from by with without than and or but
    which is are was be been has have had does did can cannot could may must not no too only most
    more one any even however please if per out up image images model model's system user prompt
    token tokens required requires allowed supported""".split()  # noqa: SIM905
)
"""Words that tell nothing of a patient, even where they come from an echo."""

_TECHNICAL = frozenset(
    """aborted allocate allocation alternate api argument assistant authentication
    available bad batch busy bytes cache characters chat connection contains content context
    conversation crashed cublas cuda cudnn dead decode decoder denied died driver empty
    encode encoder engine entity error exceed exceeded exceeding exceeds exception expected failed
    field fields file format found gateway gib gpu hint increase increasing input inputs internal
    invalid jinja key kv larger large length library limit load loaded loading long longer many
    max_model_len max_tokens maximum memory message messages mib missing mmproj multimodal need
    object oom open output overloaded parameter parse payload process processing provide provided
    queue quota rate reduce request requested requests role roles runner server
    service set shared size slot slots support template terminated timed timeout tried
    try unauthorized unavailable unexpected unknown unsupported upstream valid validation
    worker""".split()  # noqa: SIM905
)
"""Words that are kept unless the request has them too."""

_TELLING = _TECHNICAL | {"image", "images", "prompt", "tokens", "required", "allowed", "supported"}
"""A phrase with none of these says nothing, and is left out."""

_WORD = re.compile(r"[\w'+/=@-]+(?:[.,:][\w'+/=@-]+)*")
_ENCODED = re.compile(r"(?:data:[\w/]+;base64,)?[A-Za-z0-9+/=]{80,}")
_NUMBER = re.compile(r"\d[\d.,]{0,11}")
_CAUSES = {
    "memory": re.compile(r"(?i)out of (?:\w+ )?memory|\boom\b|failed to allocate"),
    "context": re.compile(
        r"(?i)context (?:length|size)|maximum (?:context|model length)|max[_-]model[_-]len"
        r"|prompt is too long|the prompt has \w+ tokens"
    ),
}


def words_of(document: Any) -> str:
    """Return the message of an error's body, in the forms of OpenAI, Ollama and FastAPI."""
    match document:
        case str(text):
            return text
        case {"error": inner} if words := words_of(inner):
            return words
        case {"message": inner} | {"detail": inner} | {"msg": inner}:
            return words_of(inner)
        case [first, *_]:
            return words_of(first)
    return ""


def quoted(message: str, api_key: str | None) -> str:
    """Return a message on one line, without the key, encoded images or control characters."""
    text = message.replace(api_key, _GAP) if api_key else message
    return _shortened(printable(" ".join(_ENCODED.sub(_GAP, text[:_READ]).split())))


def masked(message: str, request: str) -> str:
    """Return a message's phrases of listed words, with N for each number, and gaps for the rest."""
    asked = set(re.findall(r"[a-z_]+", request.lower()))
    listed = _EVERYDAY | (_TECHNICAL - asked)
    pieces = []
    for phrase in _phrases(message[:_READ].replace("(s)", "s"), listed):
        if len(phrase) > 1 and any(word.lower().strip(".,:") in _TELLING for word in phrase):
            pieces.append(" ".join(phrase))
        elif pieces[-1:] != [_GAP]:
            pieces.append(_GAP)
    return "" if pieces == [_GAP] else _shortened(" ".join(pieces))


def cause_in(message: str, request: str) -> str | None:
    """Return "memory" or "context" if a server says that it ran out of that, and is not echoing.

    It reads the whole message, since masking takes "size" out of it if the request has that word.
    """
    said, asked = _ENCODED.sub(_GAP, message[:_READ]).lower(), request.lower()
    for cause, words in _CAUSES.items():
        if any(phrase not in asked for phrase in words.findall(said)):
            return cause
    return None


def _phrases(message: str, listed: frozenset[str]) -> Iterator[list[str]]:
    """Yield each unbroken run of listed words, and an empty one for each word that is not."""
    phrase: list[str] = []
    for found in _WORD.finditer(message):
        word = found[0].strip("'")
        is_number = _NUMBER.fullmatch(word)
        if is_number or (word.isascii() and word.lower() in listed):
            mark = message[found.end() : found.end() + 1]
            phrase.append(("N" if is_number else word) + (mark if mark in ".,:" else ""))
            continue
        if phrase:
            yield phrase
        yield (phrase := []).copy()
    if phrase:
        yield phrase


def _shortened(text: str) -> str:
    return text if len(text) <= LONGEST else f"{text[:LONGEST]} {_GAP}"
