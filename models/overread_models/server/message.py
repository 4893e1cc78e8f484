"""Reads the message of a chat completion as an answer and the reasoning apart from it."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from overread.core.reasoning_marks import MARK
from overread_models.server.transport import Failure

_REASONING_FIELDS = ("reasoning_content", "reasoning", "thinking", "reasoning_details")
_TEXT_PARTS = ("text", "output_text", "refusal")
_REASONING_PART = re.compile(r"think|thought|reasoning")
_BARE_ANSWER = re.compile(
    r"(?i)[\s*(]{0,9}(?:(?:the |final )?answer(?: is|:)[\s*(]{1,9})?"
    r"(?:yes|no|sure|unsure|(?-i:[A-H]))[\s*.!)]{0,9}"
)
_DEEPEST = 4


class Message(NamedTuple):
    """`has_reasoned` is true even if the server withheld the words of the `reasoning`."""

    text: str
    reasoning: str
    has_reasoned: bool

    @property
    def is_only_reasoning(self) -> bool:
        return self.has_reasoned and not self.text.strip()

    def misplaced_answer(self) -> str:
        """Return the answer that a server's reasoning parser took for reasoning, if that is sure.

        It is sure if there is only a bare answer, or if words follow a mark that closes a thought.
        """
        if _BARE_ANSWER.fullmatch(self.reasoning):
            return self.reasoning
        marks = list(MARK.finditer(self.reasoning))
        ended = marks and marks[-1]["closes"] and self.reasoning[marks[-1].end() :].strip()
        return self.reasoning[marks[-1].end() :] if ended else ""


def read_message(message: Mapping[str, Any]) -> Message:
    """Return a message's text and its reasoning. Its content is a text or a list of parts."""
    content = message.get("content") or []
    texts, thoughts, others = [], [message[f] for f in _REASONING_FIELDS if message.get(f)][:1], 0
    for part in content if isinstance(content, list) else [content]:
        kind = str(part.get("type", "text")) if isinstance(part, dict) else "text"
        if _REASONING_PART.search(kind) or (isinstance(part, dict) and part.get("thought") is True):
            thoughts.append(part)
        elif kind in _TEXT_PARTS and (words := _words(part)) is not None:
            texts.append(words)
        else:
            others += 1
    refusal = message.get("refusal") or ""
    text = _joined(texts) or refusal
    if not isinstance(text, str) or (others and not text):
        raise Failure("The server's answer holds no text.")
    return Message(_whole(text), _whole(_words(thoughts) or ""), bool(thoughts))


def _words(part: object, depth: int = 0) -> str | None:
    """Return the text of a part, which may be made of further parts, or None if it has none."""
    if isinstance(part, str):
        return part
    if depth < _DEEPEST and isinstance(part, list):
        return _joined([_words(each, depth + 1) or "" for each in part])
    if depth < _DEEPEST and isinstance(part, dict):
        keys = ("text", "value", "refusal", "thinking", "reasoning", "content")
        return next((_words(part[key], depth + 1) for key in keys if key in part), None)
    return None


def _joined(texts: list[str]) -> str:
    """Join parts. One may end in mid-word, so only one that starts a sentence gets a new line."""
    pieces: list[str] = []
    for text in filter(None, texts):
        starts_afresh = pieces and pieces[-1][-1] not in " \n*_(" and re.match(r"[A-Z][a-z ]", text)
        pieces.append(f"\n{text}" if starts_afresh else text)
    return "".join(pieces)


def _whole(text: str) -> str:
    return text.encode(errors="replace").decode()  # JSON allows half a character
