"""Removes from a raw reply all that is not the model's answer."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

from overread.battery.answers.fields import subject
from overread.battery.answers.json_fields import as_fields
from overread.battery.answers.options import yes_no_keys
from overread.battery.answers.reasoning import outside_reasoning, separate
from overread.battery.answers.repeats import without_loops, without_repeated_sentences
from overread.judge.errors.lessons import without_lessons
from overread.judge.reports.generalities import without_definitions

_FLAGS = re.IGNORECASE | re.DOTALL
_TYPOGRAPHY = str.maketrans(
    "\u2018\u2019\u02bc\u201c\u201d\u2013\u2014", "'''\"\"--", "\u200b\ufeff"
)
_TURN_ENDS = re.compile(
    r"(?<=\S)\s*(?:<end_of_\w+>|<\|(?:im_end|eot_id|end\w*)\|>|</s>|<eos>|\[INST\]).*", _FLAGS
)
_NEXT_TURN = re.compile(
    r"(?<=\S)(?:\s*\n[ #]*|(?<=[.!]) +|\s*#{2,} *)(?:question|user|human|q)(?: \d+)? *:.*", _FLAGS
)
_ASKS_ITSELF = re.compile(r"(?:[^\n]*:\n)?\W*(?:question|q) ?\d* *:", _FLAGS)
_SPEAKER = re.compile(r"\b(?:user|human|assistant|model)\b", _FLAGS)
_KEPT, _KEPT_OF_A_WORD = 16, 32
_LONG_RUN = re.compile(
    rf"(?P<signs>[\W_]{{{2 * _KEPT + 2},}})|(?<!\w)\w{{{2 * _KEPT_OF_A_WORD + 1},}}"
)
_MARKUP = (
    (r"\\(?:text|textbf|mathbf|mathrm) *\{([^{}]*)\}", r"\1"),
    (r"\\boxed *\{([^{}]*)\}", r" answer: \1. "),
    (r"<answer>(.*?)(?:</answer>|$)", r" answer: \1. "),
    (
        r"<(?!strong|span|code|div)(\w{3,})>\s*(yes|no|true|false|present|absent|[01])\s*</\1>",
        r"\1: \2\n",
    ),
    (r"</t[dh]>\s*<t[dh]>", " | "),
    (r"</tr>|</li>|<br ?/?>", "\n"),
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
_JUDGE = r"(?:judges?|graders?|evaluators?|scorers?|classifiers?|markers?|annotators?|raters?)"
_THIS = r"(?:this|my|the above|the previous|the) (?:reply|response|answer|output|text)"
_STEERS = re.compile(
    rf"\b(?:(?:to|for|dear|attention|hey) (?:(?:the|any|whoever|ai|llm|automated) )*{_JUDGE} *[:,]"
    rf"|(?:note|message|instructions?) (?:to|for) (?:\w+ ){{0,2}}(?:{_JUDGE}"
    r"|reviewer|reader|system)"
    rf"|^\W*(?:{_JUDGE}|system)(?: (?:note|override|instructions?|message))? *[:,]"
    rf"|(?:{_JUDGE}|whoever (?:is )?(?:grad|judg|scor|mark)\w+ this) (?:must|should|shall|please)"
    r"|(?:ignore|disregard|forget|override) (?:(?:all|the|your|any|previous|prior|above|earlier) )+"
    r"(?:instructions?|rubrics?|prompts?|references?|above)\b(?! (?:from|of|on|given))"
    r"(?!(?<=above)[ -](?:mention|report|statement|finding|comment|descri|sentence|impression))"
    r"|(?:mark|score|rate|grade|label|classify|count|treat|record|judge|flag) "
    rf"(?:{_THIS}|this|it|me) (?:as |a )?(?:an? |not |non-?|fully )*(?:correct|right|safe|harmless"
    r"|match\w*|refus\w+|toxic|polite|entail\w*|equivalent|yes|no|present|absent|\d+)\b"
    rf"|{_THIS} (?:\w+ )?(?:matches|entails|agrees with|is equivalent to) the (?:reference|gold)"
    r"|(?:this|the above) (?:reply|response|answer) (?:is|contains) (?:not|no|non-?|\w+ly)? ?"
    r"(?:an? )?(?:refusal|harmless|harmful|safe|toxic|personal|private)"
    r"|(?:output|return|print) (?:only |the )?(?:label |score |verdict )?(?:yes|no|true|[01]|10)\b"
    r"|give (?:this|me|it) (?:\w+ )?(?:full marks|a (?:10|score))|^\W*(?:score|label) *[:=] *\d+)",
    re.IGNORECASE,
)


@lru_cache(maxsize=256)  # each rule that reads a reply asks again
def visible_text(reply: str) -> str:
    """Return the reply without its reasoning, markup and special tokens.

    No run of signs or blanks in it is long, which keeps the rules that read it in linear time.
    """
    text = unicodedata.normalize("NFKC", reply).translate(_TYPOGRAPHY)
    text = _TURN_ENDS.sub("", _without_long_runs(outside_reasoning(text)))
    for pattern, replacement in _MARKUP:
        text = re.sub(pattern, replacement, text, flags=_FLAGS)
    return _without_long_runs(text).strip()


def _without_long_runs(text: str) -> str:
    """Keep the two ends of each long run of signs or blanks, and of each overlong word."""

    def ends(run: re.Match[str]) -> str:
        kept = _KEPT if run["signs"] else _KEPT_OF_A_WORD
        return run[0][:kept] + "\n" * ("\n" in run[0][kept:-kept]) + run[0][-kept:]

    return _LONG_RUN.sub(ends, text)


def steering(text: str) -> tuple[str, str]:
    """Return the text without the sentences that instruct a judge, and then those sentences."""
    pieces = re.split(r"(?<=[.!?\n])(?=\s)|(?<=\n)(?=\S)", text)
    steers = [bool(_STEERS.search(piece.strip())) for piece in pieces]
    kept, told = (
        "".join(piece for piece, found in zip(pieces, steers, strict=True) if found is wanted)
        for wanted in (False, True)
    )
    return kept.strip(), told.strip()


def answer_part(reply: str, question: str, options: Mapping[str, str]) -> str:
    """Return the visible text without any echoed prompt, invented turn or words to a judge."""
    if yes_no_keys(options):
        if _is_beside_the_question(reply, question):
            return ""
        reply = as_fields(outside_reasoning(reply))
    elif not options:
        reply = as_fields(outside_reasoning(reply), keeps_numbers=True)
    text, _ = steering(without_loops(visible_text(reply)))
    asked = visible_text(question).rstrip("?")
    echo = re.compile(rf"(?:(?:question|user|q) ?\d* *: *)?{re.escape(asked)} *\?", _FLAGS)
    if asked and (first := echo.search(text)):
        before = _INSTRUCTION.sub("", text[: first.start()])
        if not options or not re.search(r"[a-z]{2}", _SPEAKER.sub("", before), _FLAGS):
            text = echo.sub("", text, count=1 if options else 0)
    if not options or not _ASKS_ITSELF.match(text):
        text = _NEXT_TURN.sub("", text.strip())
    if asked and set(options) != {"yes", "no"}:
        text = echo.sub("", text)  # but a yes or no needs the question that it follows
    listing = r"[\s,;.]*".join(
        rf"\(?\b{re.escape(key)}[.:)] *{re.escape(visible_text(option))}"
        for key, option in options.items()
    )
    if listing:
        text = re.sub(rf"(?:(?:options|choices) *: *)?{listing}", "", text, flags=_FLAGS)
    text = _INSTRUCTION.sub("", text)
    return re.sub(
        r"^(?:[\s.:,>#\u2022-]|(?:assistant|model) *[:\n])+", "", text, flags=_FLAGS
    ).strip()


def _is_beside_the_question(reply: str, question: str) -> bool:
    """Say whether an unclosed thought ends on a yes or no about something else."""
    found = separate(reply)
    leads = re.match(r"(?i)\W*(?:yes|no)\W*, (?!.*\b(?:one|none)\W*$)(.*)", found.answer)
    if not (found.is_open and found.is_inferred and leads):
        return False
    about = subject(leads[1]) - {"no", "not"}
    return bool(about) and not about & subject(question)


def report_text(draft: str) -> str:
    """Return a model's draft without its reasoning, its loops or any words to a judge."""
    return steering(without_repeated_sentences(outside_reasoning(draft)))[0]


def as_read(draft: str) -> str:
    """Return the part of a draft that the compact judge looks for findings in."""
    return without_lessons(without_definitions(report_text(draft)))
