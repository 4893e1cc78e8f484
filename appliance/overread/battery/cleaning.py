"""A raw reply, less all that is not the model's answer."""

import re
import unicodedata
from collections.abc import Mapping

_FLAGS = re.IGNORECASE | re.DOTALL
_TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d\u2013\u2014", "'''\"\"--", "\u200b\ufeff"
)
_REASONING = r"(?:think|thinking|thought|reasoning|analysis)"
# MedGemma brackets its reasoning with two otherwise unused tokens.
_REASONING_ENDS = re.compile(rf".*(?:</{_REASONING}>|\[/think\]|<unused95>)", _FLAGS)
_REASONING_STARTS = re.compile(rf"<{_REASONING}>|\[think\]|<unused94>", _FLAGS)
_TURN_ENDS = re.compile(
    r"(?<=\S)\s*(?:<end_of_\w+>|<\|(?:im_end|eot_id|end\w*)\|>|</s>|<eos>|\[INST\]).*", _FLAGS
)
_NEXT_TURN = re.compile(
    r"(?<=\S)(?:\s*\n[ #]*|(?<=[.!]) +|\s*#{2,} *)(?:question|user|human|q)(?: \d+)? *:.*", _FLAGS
)
_MARKUP = (
    (r"\\(?:text|textbf|mathbf|mathrm) *\{([^{}]*)\}", r"\1"),
    (r"\\boxed *\{([^{}]*)\}", r" answer: \1. "),
    (r"<answer>(.*?)(?:</answer>|$)", r" answer: \1. "),
    (r"<\|[^<>|]*\|>|</?[a-z_][\w/]*>|\[/INST\]|```\w*|\\[()\[\]]", " "),
    (r"[*`$\"{}]|(?<!\w)[_']+|[_']+(?!\w)", ""),
    (r"[^\S\n]+", " "),
)
_YES_OR_NO = r"[\[(]? *yes *(?:,? *or|/) *no\b *[\])]?|\[ *yes *, *no *\]"
_INSTRUCTION = re.compile(
    r"(?:(?<!\w )(?:please )?\b(?:answer|reply|respond|choose|options)[a-z :]{0,24})?"
    rf"(?:{_YES_OR_NO})(?: only)?",
    _FLAGS,
)


def spoken(reply: str) -> str:
    """The reply less reasoning, markup or special tokens. Unclosed reasoning leaves nothing."""
    text = unicodedata.normalize("NFKC", reply).translate(_TYPOGRAPHY)
    if reasoning := _REASONING_ENDS.match(text):
        text = text[reasoning.end() :]
    if _REASONING_STARTS.search(text):
        return ""
    text = _TURN_ENDS.sub("", text)
    for pattern, replacement in _MARKUP:
        text = re.sub(pattern, replacement, text, flags=_FLAGS)
    return text.strip()


def answer_part(reply: str, question: str, options: Mapping[str, str]) -> str:
    """`spoken`, also without an echo of the prompt or an invented next turn."""
    text = spoken(reply)
    if asked := spoken(question).rstrip("?"):
        text = re.sub(
            rf"(?:(?:question|user|q) *: *)?{re.escape(asked)} *\?", "", text, flags=_FLAGS
        )
    text = _NEXT_TURN.sub("", text.strip())
    listing = r"[\s,;.]*".join(
        rf"\(?\b{re.escape(key)}[.:)] *{re.escape(spoken(option))}"
        for key, option in options.items()
    )
    text = re.sub(rf"(?:(?:options|choices) *: *)?{listing}", "", text, flags=_FLAGS)
    text = _INSTRUCTION.sub("", text)
    return re.sub(
        r"^(?:[\s.:,>#\u2022-]|(?:assistant|model) *[:\n])+", "", text, flags=_FLAGS
    ).strip()
