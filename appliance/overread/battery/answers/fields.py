"""Finds the labelled answers in a reply, such as "Tension: No", and what each one is about.

A list, a table, JSON and a model's questions to itself all come down to such fields. A yes or no
in a field answers its own label, which need not be the question that was asked.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from overread.judge.clinical.statements import one_to_a_line

_VALUES = {
    "yes": r"yes|yep|true|y|present|positive|detected|seen|visible|identified|1(?:\.0+)?|\+ve"
    r"|[\u2713\u2714\u2705]",
    "no": r"no|nope|false|n|absent|negative|none(?: (?:seen|detected|identified))?|nil|-?ve"
    r"|0(?:\.0+)?|not (?:present|seen|detected|visible|identified|evident|found)"
    r"|[\u2717\u2718\u274c]",
}
_VALUE = rf"(?:(?P<yes>{_VALUES['yes']})|(?P<no>{_VALUES['no']}))"
_FIELD = re.compile(
    r"(?P<gap>[:?=]| -+>? |->|\u2192|\.{3,}|\n| \((?=\w+\)))[\s>\u2022\[-]*"
    r"(?:(?:a\d?|(?:the |my )?answer)(?: ?:| is)\s*)?(?:(?:i think|i would say|probably) )?"
    rf"{_VALUE}\]?"
    r"(?: *(?:$|[.,;!|)](?!\d)|- |/(?! ?(?:a|no)\b)|(?=[\n(]))|(?= (?:there|it|the|because)\b)"
    r"|(?= (?-i:[A-Z])[\w ]{0,24}:| \d\d?[.)] )|(?<=yes)\b)"
    r"(?: ?(?:it|there|they|i) (?:is|are|does|do|can)(?: not|n't)?(?: one| none)?(?:\.|$))?",
    re.IGNORECASE,
)
_LONGEST_LABEL = 400
"""The characters before a value in which its label, and any heading above that, must lie."""

_LABEL_STARTS = re.compile(r"[\n;|!]|[.?] ")
_NUMBERING = re.compile(
    r"(?i)^(?:[\s>#\u2022\[(,-]|\d+[.)]|[a-h]\)|(?:and|but)\b|(?:q|question|step) ?\d* ?[:.)])+"
)
_VERB = re.compile(r"(?i)\b(?:is|are|was|were|has|have|shows?|appears?|looks?|see|seen|yes|no)\b")
_ATTRIBUTE = r"(?:side|laterality|location|size|severity|confidence|probability) ?:[^,\n]*[,\s-]+"
# Each of these spells a field in another way, and is rewritten as "label: value".
_SPELLINGS = (
    (rf"(?i)(?:{_ATTRIBUTE}){{1,4}}(?=(?:present|status|detected) ?:)", ""),
    (
        r"(?i)\b(?:finding|name|condition|label|pathology|question) ?: ?([^:,\n]{1,80}?)[,\s-]+"
        r"(?:present|status|answer|value|result|detected) ?:",
        r"\n\1:",
    ),
    (r"(?i)\b(left|right)(?: lung| side| hemithorax)? ?:[\s-]*(?=[a-z ]{1,30}:)", r"\1 "),
    (r"(?i)\b(?:as for|as to|regarding) ([^.,:\n]{1,40})[,:] (?=(?:yes|no)\b)", r"\n\1: "),
    (r"(?m)^([\w -]{0,40}\w)(?: (Yes|No|YES|NO)|,(yes|no|Yes|No|0|1)) ?$", r"\1: \2\3"),
    (r"(?i)\b(yes|no) (?:for|to) (?!the|your|that|this)([a-z -]{1,30})(?=[.,;\n]|$)", r"\2: \1"),
    (r"(?i)(?<=\w)-free ?: ?(?:yes|true)\b", ": no"),
    (r"(?<=[a-z]) ?\((?:-|\u2212)\)", ": no"),
    (r"(?<=[a-z]) ?\(\+\)", ": yes"),
    (r"(?i) ?[(\[]y/n[)\]]", ""),
    (r"(?i), (?:then|though)\?", "?"),
)
_RATED_THEN_NAMED = re.compile(
    r"(?i)\b(?:present|status|detected) ?: ?(\w+)[,\s-]+(?:finding|name|condition) ?: ?([\w -]+)"
)
_CHECKBOX = re.compile(r"(?im)(?:\[([x ]?)\]|([\u2611\u2612])|\u2610) *([a-z][a-z -]*[a-z])")
_RULE = re.compile(r"[\s|:+-]*")

_FRAME_WORDS = (
    "is are there a an any the this these of on in for does do can could would you i be it to have"
    " has show shows showing demonstrate demonstrates see seen report evidence sign signs present"
    " presence visible detected identified found noted evident finding findings status image images"
    " chest x ray xray cxr radiograph film scan study picture patient pleural pulmonary lung"
    " answer result value"
)
_ANSWER_WORDS = (
    "my your final short brief direct correct best revised updated corrected overall so therefore"
    " thus hence and but then question response reply verdict conclusion impression assessment"
    " diagnosis decision prediction output label opinion summary choice option interpretation"
    " assistant model one word bottom line well actually wait correction again still say yes no"
    " or tl dr text content probably likely most definitely certainly clearly honestly think"
    " absolutely believe"
)
_FRAME = frozenset(_FRAME_WORDS.split())
_ANSWERS = _FRAME | frozenset(_ANSWER_WORDS.split())
_OWN_LABELS = frozenset({"answer", "prediction", "output", "label"})
_CODED = re.compile(r"(?i)[01](?:\.0+)?|positive|negative")
_LEADS_IN = re.compile(
    r"(?i)(?:based on|after|looking at|having|up?on (?:\w+ )?(?:review|reflection|inspection"
    r"|balance)|on (?:balance|reflection|review|second)|in (?:short|brief|conclusion|summary)"
    r"|to (?:answer|sum)|from what|given|here is|here's)\b|.*\b(?:my|final|the) answer$"
)


class LabelledAnswer(NamedTuple):
    label: str
    value: str
    """It is "yes" or "no", whatever word the reply used."""


def subject(text: str) -> frozenset[str]:
    """Return the words that say what a question or a label is about."""
    return frozenset(word.removesuffix("s") for word in _words(text) if word not in _FRAME)


def resolved(
    text: str, question: str, other: Callable[[LabelledAnswer], str] = lambda _: ""
) -> str:
    """Rewrite each field that answers the question as "Answer: yes" or "Answer: no".

    A field about anything else is replaced by what `other` makes of it. So are the question's own
    fields if they disagree, as they may for two sides of the chest.
    """
    pieces = _split(_as_fields(text))
    asked = subject(question)
    own = {
        each for each in pieces if isinstance(each, LabelledAnswer) and subject(each.label) == asked
    }
    agree = len({each.value for each in own}) == 1

    def written(piece: str | LabelledAnswer) -> str:
        if isinstance(piece, str):
            return piece
        return f"\nAnswer: {piece.value}.\n" if piece in own and agree else f"\n{other(piece)}\n"

    return re.sub(r"\n\s{8,}", "\n\n", "".join(map(written, pieces))).strip(" \n/|,")


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _as_fields(text: str) -> str:
    """Rewrite tables, tick boxes and records as lines of "label: value"."""
    text = one_to_a_line(text)
    rated = _RATED_THEN_NAMED.search(text)
    if rated and not re.search(r"(?i)\b(?:finding|name|condition) ?:", text[: rated.start()]):
        text = _RATED_THEN_NAMED.sub(r"\n\2: \1\n", text)
    for spelling, plain in _SPELLINGS:
        text = re.sub(spelling, plain, text)
    text = _CHECKBOX.sub(
        lambda box: f"\n{box[3]}: {'yes' if (box[1] or '').strip() or box[2] else 'no'}\n", text
    )
    lines: list[str] = []
    heads: list[str] = []
    for line in text.split("\n"):
        cells = [cell.strip() for cell in line.strip(" |").split("|")]
        if len(cells) < 2 or ":" in cells[0].strip(":-"):
            lines.append(line)
            heads = []
        elif _RULE.fullmatch(line):
            if heads:
                lines.pop()  # a table's head states nothing
        elif len(heads) == len(cells) and re.fullmatch(_VALUE, cells[0], re.I) and cells[0] != "1":
            lines += (f"{head}: {cell}" for head, cell in zip(heads, cells, strict=True))
        elif len(heads) == len(cells) and {"left", "right"} <= set(map(str.lower, heads)):
            sides = zip(heads[1:], cells[1:], strict=True)
            lines += (f"{side} {cells[0]}: {cell}" for side, cell in sides)
        else:
            heads = heads or cells
            label, *rest = cells[1:] if cells[0].isdigit() else cells
            lines.append(f"{label}: {', '.join(rest)}")
    return "\n".join(lines)


def _split(text: str) -> list[str | LabelledAnswer]:
    """Cut the text into fields and the prose between them."""
    pieces: list[str | LabelledAnswer] = []
    done = 0
    for found in _FIELD.finditer(text):
        near = max(done, found.start() - _LONGEST_LABEL)
        before = text[near : found.start()].rstrip()
        prose, label = _label(before, found["gap"])
        value = "yes" if found["yes"] else "no"
        words = _words(label)
        if not words or (found["gap"] in ("\n", " (", "...") and not _is_heading(label)):
            continue
        if _ANSWERS.issuperset(words) or _LEADS_IN.match(label):
            # It is the reply's own answer, unless it has a vague label and is one of a list.
            unnamed = _FRAME.issuperset(words) and not {"answer", "result", "finding"} & set(words)
            if unnamed and (done or ":" in prose) and not _LEADS_IN.match(label):
                pieces += [text[done:near] + prose, LabelledAnswer("unnamed", value)]
            elif found[value].lower() in ("true", "false") or (
                _CODED.fullmatch(found[value]) and _OWN_LABELS.intersection(words)
            ):
                pieces += [text[done:near] + prose, f"\nAnswer: {value}.\n"]
            else:
                continue
        else:
            pieces += [
                text[done:near] + prose,
                LabelledAnswer(" ".join(_words(re.sub("[/,]", " or ", label))), value),
            ]
        done = found.end()
    return [*pieces, text[done:]]


def _is_heading(label: str) -> bool:
    return len(label.split()) <= 4 and not label.endswith(".") and not _VERB.search(label)


def _label(before: str, gap: str) -> tuple[str, str]:
    """Split the text before a value into prose and the value's label."""
    start = max((each.end() for each in _LABEL_STARTS.finditer(before)), default=0)
    prose, label = before[:start], before[start:]
    earlier, comma, last = label.rpartition(",")
    a_list = gap == "?" or re.search(r"\b(?:or|and)\b", last) or len(earlier.split()) == 1
    a_list = a_list and not re.match(r"(?i) (?:is|are|do|does|can|has)\b", last)
    if comma and (":" in earlier or not a_list or (gap != "?" and _VERB.search(earlier))):
        prose, label = prose + earlier + comma, last
    *headings, label = _NUMBERING.sub("", label).split(":")
    if gap == "\n" and headings:
        return before, ""  # the line above is a field of its own
    if _ANSWERS.issuperset(_words(label)):  # as in "Effusion: present: no", on one line or two
        above, _, line = prose.rstrip().rpartition("\n")
        if headings:
            label = f"{headings[-1]} {label}"
        elif line.endswith((":", "?")) and "final" not in label.lower():
            prose, heading = _label(f"{above}\n{line[:-1]}", line[-1])
            label = f"{heading} {label}"
    return re.sub(r"(?:^|(?<=\s))\d+\. $", "", prose), label.strip()
