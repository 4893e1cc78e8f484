"""Separates a model's reasoning from its answer.

Marks are exact. Where a server has stripped them, or a model uses headings, the answer is found by
the layout, and a thought with no sure end has no answer. Every step takes linear time.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from overread.battery.answers.unmarked_thought import (
    STEP,
    conclusion,
    hesitates,
    is_unfinished_musing,
    stops_short,
    thinks_on,
)
from overread.core.reasoning_marks import MARK


class Separated(NamedTuple):
    """A reply without its reasoning.

    Attributes:
        answer: The text outside the reasoning, with its own line breaks and layout.
        is_closed: A mark or a heading ends some reasoning, so what follows is the answer.
        is_open: Nothing marks the end of the last reasoning. Any `answer` came before it, or was
            taken from its last line, which holds only if the model had finished.
        is_inferred: The layout showed where the reasoning lies, and no mark did.
    """

    answer: str
    is_closed: bool = False
    is_open: bool = False
    is_inferred: bool = False


# Other ways to write the marks, each with the marks that it stands for.
_SPELLINGS = (
    (r"(?s)\A\s*<details[^<>]{0,80}>\s*<summary>\W{0,9}(?i:think|thought|reasoning)", "</details>"),
    (r"\A\s*``` ?(?i:think|thinking|thoughts?|reasoning)[ \t\r]*\n", "```"),
    (r"\A\s*## Thinking (?!Process)(?=[A-Z])", "## Final Response"),  # line breaks were lost
    (r"\A\s*Thinking\.\.\.[ \r]*\n", "...done thinking."),
    (r"\A\s*<SUMMARY>(?=[^<]*</SUMMARY>\s*<CAPTION>)", "</REASONING>"),  # LLaVA-CoT
)
_ANSWER_TAG = re.compile(
    r"(?i)<answer>|<\|(?:begin_of_solution|start_response|begin_of_box)\|>|<(?:output|conclusion)>"
)
# These are gpt-oss's channels, once a server has stripped the special tokens around their names.
_FINAL_CHANNEL = re.compile(r"assistantfinal|(?<![^\W\d] )assistant\s{1,4}final\b(?! [a-z]{4})")
_FIRST_CHANNEL = re.compile(
    r"\s*(?:assistant ?)?(?:(?P<final>final(?=[A-Z*{]))|(?:analysis|commentary)(?=[A-Z]"
    r"|\s{1,4}(?:We|I|Need|Let|Okay|(?:The u|U)ser|The question)\b))"
)

_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff\ufe0f"
_BEFORE, _AFTER = rf"[ \t>#*_=\[\d.){_EMOJI}-]{{0,12}}", r"[ \t*_=#\]-]{0,8}"
_ENDS_A_HEADING = rf"{_AFTER}(?::[*_]{{0,3}}|\r?$)"
_THOUGHT = (
    r"(?:(?:my|internal|inner|model|step.by.step) )?"
    r"(?:think|thinking|thoughts?|chain.of.thought|scratchpad|monologue)"
    r"(?: process| for \d{1,4} ?\w{1,7})?"
    r"|here(?: is|'s) (?:my|a|the) (?:thought|thinking) process[^\n:]{0,60}"
    r"|here are my reasoning steps"
)
_EXPLANATION = r"(?:(?:my|step.by.step) )?(?:reasoning|rationale)(?: process| steps)?|cot"
_SPEAKER = r"\s*(?:<[\w|]{1,24}>\s?){0,3}(?:(?:assistant|model):?\s+)?"
_PREAMBLE = r"(?!\W{0,4}(?:yes|no|[A-H])\b)[^\n]{1,100}\n\s{0,4}(?=#{1,4} ?(?:think|thought))"
_OPENING = re.compile(
    rf"{_SPEAKER}(?:{_PREAMBLE})?"
    r"(?:(?P<word>(?-i:thought(?=[A-Z]| [A-Z*\d]| (?:the user|i|we|okay|let)\b)))"
    rf"|(?P<signs>{_BEFORE})(?:(?P<thought>{_THOUGHT})|{_EXPLANATION}){_ENDS_A_HEADING})",
    re.IGNORECASE | re.MULTILINE,
)
_REPORT = r"(?:report|findings|impression|conclusion|(?<=# )summary)"
_HEADING = re.compile(
    rf"(?:^{_BEFORE}|(?<=[.!?])[ *#]{{0,6}})"
    r"(?:(?P<response>final (?:response|reply|output|report)|here(?: is|'s) my response)"
    r"|(?P<final>(?:my |the )?final (?:answer|verdict|decision|diagnosis|conclusion))"
    r"|(?P<answer>(?:my |the )?answer|response|reply|output|solution|verdict)"
    rf"|(?P<report>{_REPORT})|(?P<turn>question|user|human))(?: \d{{1,2}})?{_ENDS_A_HEADING}",
    re.IGNORECASE | re.MULTILINE,
)
_FINAL_RESPONSE = re.compile(r"(?im)\n(?:#{1,4} ?|\*\*)final response[:*]{0,3}[ \r]*$")
_RULE = re.compile(r"\n(?:-{3,9}|\*{3}|_{3,9})[ \r]*\n")
# A stripped closing token leaves the thought's last sentence joined to the answer's first.
_JOINT = re.compile(
    r"""(?:[a-z]{2}|[)"*])(?<!\bvs)(?<!\b[DM]r)(?<!\bSt)[.!?]["')]?"""
    r"(?=(?:\*\*|#{1,4} )?(?:[A-Z][a-z ]|[A-Z]{2}|[A-H]\W{0,3}\Z|(?:yes|no)\W{0,3}\Z))"
)
_MUSES_IN_A_REPORT = re.compile(r"(?i)\b(?:wait,|hmm|let me (?!know)|the user|i need to)")
_STRING = r'"(?:[^"\\]|\\.)*+(?:"|\\?\Z)'
_THOUGHT_FIELD = re.compile(
    r'(?is)(?<=[{,])\s{0,40}"(?:think|thinking|thoughts?|reasoning(?:_content|_steps)?|cot'
    rf'|chain_of_thought|thought_process|scratchpad)" ?:\s{{0,9}}'
    rf"(?:{_STRING}|\[(?:[\s,]*+{_STRING})*+[\s,]*+\]?),?"
)
_ANSWER_FIELD = re.compile(r'(?i)"(?:final_?)?(?:answer|response|report|output|verdict)" ?:')


def outside_reasoning(reply: str) -> str:
    """Return the text before, between and after the reasoning, with its layout."""
    return separate(reply).answer


def opens_with_reasoning(reply: str) -> bool:
    """Say whether a reply's first token belongs to its reasoning, and so not to its answer."""
    found = separate(reply)
    return found.is_inferred or (found.answer != reply and not _before_any_mark(reply).strip())


def _before_any_mark(reply: str) -> str:
    first = MARK.search(reply := _with_marks(reply))
    return reply[: first.start()] if first and first["opens"] else ""


@lru_cache(maxsize=256)  # each rule that reads a reply asks again
def separate(reply: str) -> Separated:
    """Find a reply's reasoning by its marks, or else by its layout."""
    marked = _by_marks(_with_marks(reply))
    has_a_heading = marked.is_open and reply.lstrip().startswith("[Th") and _OPENING.match(reply)
    if marked.is_closed or (marked.is_open and not has_a_heading):
        return marked
    text = reply if has_a_heading else marked.answer
    if opening := _OPENING.match(text):
        return _by_layout(text[opening.end() :], opening) or marked
    if lone := _FINAL_RESPONSE.search(text):  # a template may hold the opening heading too
        return Separated(text[lone.end() :].lstrip(), is_closed=True, is_inferred=True)
    if is_unfinished_musing(text):
        return Separated("", is_open=True, is_inferred=True)
    return _by_fields(text) or marked


def _with_marks(reply: str) -> str:
    """Put the usual marks where a reply has something else in their place."""
    for opens, closes in _SPELLINGS:
        if found := re.match(opens, reply):
            return "<think>" + reply[found.end() :].replace(closes, "</think>", 1)
    first = _FIRST_CHANNEL.match(reply)
    if first and first["final"]:
        return reply[first.end() :]
    if "assistantfinal" in reply or re.match(r"\s*analysis", reply):
        reply = _FINAL_CHANNEL.sub("</think>", reply, count=1)
    return f"<think>{reply}" if first else reply


def _by_marks(reply: str) -> Separated:
    """Drop what the marks enclose. Only its own kind of mark is sure to close a thought."""
    kept: list[str] = []
    start, opened, is_closed = 0, "", False
    marks = list(MARK.finditer(reply))
    last_closing = {_kind(mark[0]): mark.start() for mark in marks if mark["closes"]}
    for mark in marks:
        if mark["opens"]:
            if not opened:
                kept.append(reply[start : mark.start()])
                start, opened = mark.end(), _kind(mark[0])
        elif not opened:
            # A chat template may hold the opening mark, so a lone closing one ends a thought.
            if not is_closed or reply[mark.end() : mark.end() + 200].strip():
                kept, start, is_closed = [], mark.end(), True
        elif _kind(mark[0]) == opened or last_closing.get(opened, -1) < mark.start():
            start, opened, is_closed = mark.end(), "", True
    if opened and (tag := _last_answer_tag(reply, start)) is not None:
        start, opened, is_closed = tag, "", True
    if not opened:
        kept.append(reply[start:])
    return Separated("\n".join(piece for piece in kept if piece), is_closed, bool(opened))


def _kind(mark: str) -> str:
    return re.sub(r"[\W_]|begin|start|end|of", "", mark.lower().partition(" ")[0]) or mark


def _last_answer_tag(reply: str, start: int) -> int | None:
    """Find the tagged answer with which a reply ends, if the model left its thought unclosed."""
    tags = [tag.start() for tag in _ANSWER_TAG.finditer(reply, start)]
    ends = re.search(r"(?i)(?:</(?:answer|output|conclusion)>|<\|end_\w+\|>)\s*\Z", reply[-40:])
    return tags[-1] if tags and ends else None


def _by_layout(text: str, opening: re.Match[str]) -> Separated | None:
    """Find the answer in what follows an opening heading.

    Text under "Reasoning" may be an explanation for the reader, so it is dropped only if an answer
    has a heading of its own. Text under "Thinking" never is the answer.
    """
    headings, is_thought = _headings(text), bool(opening["word"] or opening["thought"])
    declared = headings.get("final") or headings.get("answer")
    answer: str | None = None
    # A model that heads its thought as a section heads its answer too, so no last line is one.
    is_a_section = "#" in (opening["signs"] or "")
    is_bare = bool(re.search(r"(?:^|\s|>)thought\s*\Z", opening[0])) and not is_a_section
    for heading in (*headings.get("response", ())[:1], *(declared or ())[-1:]):
        is_tried_out = _is_tried_out(heading, text, is_free_text=is_bare or is_a_section)
        if answer is None and not (is_thought and is_tried_out):
            answer = text[heading.end() :]
    had_marks = is_bare or (is_thought and answer is None and not is_a_section)
    if had_marks and (joints := [joint.end() for joint in _JOINT.finditer(text)]):
        answer = text[joints[-1] :]
    elif answer is None and is_thought and (sections := headings.get("report")):
        answer = _report(text, sections, follows_a_section=is_a_section)
    if answer is not None:
        return Separated(answer.lstrip(), is_closed=True, is_inferred=True)
    if not is_thought:
        is_cut = not headings and stops_short(text)
        return Separated("", is_open=True, is_inferred=True) if is_cut else None
    if is_a_section:
        text = "".join(f".\n\n{last.strip()}" for last in _RULE.split(text)[1:][-1:])
    return Separated(conclusion(text), is_open=True, is_inferred=True)


def _report(text: str, sections: list[re.Match[str]], *, follows_a_section: bool) -> str | None:
    """Return the report with which a thought ends, unless its headings are part of the thought."""
    first = next((each for each in sections if not STEP.match(each[0])), None)
    if first is None:
        return None
    report = text[first.start() :]
    is_a_remark = follows_a_section and re.match(r"(?i)\s*(?:impression|conclusion):", first[0])
    return (
        None if is_a_remark or _MUSES_IN_A_REPORT.search(report) or stops_short(report) else report
    )


def _is_tried_out(heading: re.Match[str], text: str, *, is_free_text: bool) -> bool:
    """Say whether an answer's heading is only a step of the thought, which then goes on.

    After "Thought:", "Answer:" is the next field. In free text it is more often a first guess.
    """
    rest = text[heading.end() :]
    is_a_step = STEP.match(heading[0]) and (
        heading.start() == 0 or text[heading.start() - 1] == "\n"
    )
    if is_a_step:
        return thinks_on(rest) or bool(re.search(r"\n {0,8}\d+\. ", rest))
    if heading.lastgroup == "response":
        return False
    has_its_own_line = "#" in heading[0] or rest.startswith(("\n", "\r"))
    if has_its_own_line or not (is_free_text or hesitates(rest)):
        return thinks_on(f"{rest.rstrip()}.")
    is_quoted = text[: heading.start()].rstrip().endswith(":")
    return thinks_on(rest) or (is_free_text and (is_quoted or hesitates(rest)))


def _headings(text: str) -> dict[str, list[re.Match[str]]]:
    """Return the headings of each kind, as far as any turn that the model went on to invent."""
    found: dict[str, list[re.Match[str]]] = {}
    for heading in _HEADING.finditer(text):
        if heading.lastgroup != "turn":
            found.setdefault(str(heading.lastgroup), []).append(heading)
        elif found.keys() - {"report"}:
            break
    return found


def _by_fields(text: str) -> Separated | None:
    """Drop the reasoning from JSON that has a field for it, unless it has nothing else."""
    if not re.match(r"\s*(?:```\w*\s*)?[\[{]", text):
        return None
    rest, fields = _THOUGHT_FIELD.subn("", text)
    if not fields:
        return None
    if re.search(r'"\s{0,9}:', rest):
        is_closed = bool(_ANSWER_FIELD.search(rest)) or "}" in rest
        return Separated(rest, is_closed=is_closed, is_inferred=True)
    return None if "}" in rest else Separated("", is_open=True, is_inferred=True)
