"""The tags and tokens with which each family of models brackets its reasoning."""

import re

_NAME = (
    r"(?:\w{1,12}[:_])?(?:think|thinking|thoughts?|reason(?:ing)?|analysis|reflection|scratch_?pad"
    r"|rationale|deliberation|(?:thought|thinking|reasoning)_process|monologue)"
)
_WORD = r"(?:think|thinking|thoughts?|reasoning)"
_OPENS = (
    rf"<(?!end_|stop_){_NAME}(?: [^<>\n/]{{0,80}})?>",
    rf"&lt;{_WORD}&gt;",
    rf"\[{_WORD}\]",  # Magistral
    rf"\u25c1{_WORD}\u25b7",  # Kimi-VL
    rf"<\|?(?:(?:begin|start)_(?:of_)?)?{_WORD}(?:_(?:begin|start))?\|?>",  # Command A, OpenThinker
    r"<unused94>",  # MedGemma
    r"<\|channel>",  # Gemma 4
    r"<\|channel\|> ?(?:analysis|commentary)",  # gpt-oss
    r"<\|inner_prefix\|>",  # Apertus
)
_CLOSES = (
    rf"</{_NAME} ?>",
    rf"&lt;/{_WORD}&gt;",
    rf"\[/{_WORD}\]",
    rf"\u25c1/{_WORD}\u25b7",
    rf"<\|?(?:(?:/|end_(?:of_)?){_WORD}|{_WORD}_end)\|?>",
    r"<unused95>",
    r"<channel\|>",
    r"<\|channel\|> ?final(?: ?<\|constrain\|> ?\w{1,12})?(?: ?<\|message\|>)?",
    r"<\|inner_suffix\|>",
    r"\[BEGIN FINAL RESPONSE\]",  # Apriel
)

MARK = re.compile(f"(?P<closes>{'|'.join(_CLOSES)})|(?P<opens>{'|'.join(_OPENS)})", re.IGNORECASE)
"""It matches a mark that `opens` reasoning, or one that `closes` it."""

_CHANNELS = ("<|channel|>", "<|message|>")


def is_mark(token: str) -> bool:
    """Say whether a token is a mark, or is needed to spell one."""
    return token in _CHANNELS or bool(MARK.fullmatch(token))


def left_open(prompt: str) -> str:
    """Return the opening mark that a rendered prompt ends with, or else nothing."""
    end = prompt.rstrip()[-100:].removesuffix("<|message|>").removesuffix("thought")
    return next((m[0] for m in MARK.finditer(end) if m["opens"] and m.end() == len(end)), "")


def without_marks(text: str) -> str:
    """Return the text with its reasoning kept, and only the marks removed."""
    for token in _CHANNELS:
        text = text.replace(token, "")
    return MARK.sub("", text)
