"""Finds whether a thought that no mark or heading closes has come to an answer."""

import re

_ONE_WORD = re.compile(
    r"(?i)\W{0,4}(?:(?:so|thus|therefore),? )?(?:(?:the |my )?(?:final )?answer is\W{1,4})?"
    r"(?:yes|no|sure|unsure|(?-i:[A-H]))[\s*_.!)\]]{0,6}"
)
_CONCLUDES = re.compile(
    r"(?i)\**(?:(?:yes|no)\**(?:[.!]\** |, (?:there|it|this|i (?:do|see|can)|an?|no)\b"
    r"|, the [\w -]{1,24} (?:shows?|does not show)\b)|(?-i:[A-H])[.)] "
    r"|(?:based on|(?:so|thus|therefore|overall|in conclusion),? (?:there|the answer|yes|no))\b)"
)
_STATES = re.compile(
    r"There (?:is|are) |(?:An?|No) [\w -]{1,40} (?:is|are) (?:present|seen|visible|identified)\."
    r"|Th(?:e|is) (?:chest )?(?:image|[Xx]-ray|radiograph|film|scan) (?:shows|does not show) "
)
_STILL_THINKING = re.compile(
    r"(?i)\?|\.\.\.|\b(?:let me|let's|i (?:will|need|should|must)|i'll|the user|wait|hmm|maybe"
    r"|perhaps|might|could|would|first|next|but|if|in view|adequate)\b"
)
STEP = re.compile(r"[ \t]|\d+[.)] |[*-] ")
"""It matches the start of a line that is one step of a list."""

_MUSES = re.compile(
    r"(?i)\s*(?:(?:okay|ok|alright|all right|so|well|hmm+|got it|right)[,.!]? ){1,2}"
    r"(?:so\b|let(?: me|'s| us)|(?:i|we)(?: need| have to|'m |'ve | am )|the (?:user|question))"
    r"|\s*(?:the user (?:is|has|wants|asks|asked|provided)|(?:we|i) need to|let(?: me|'s) think"
    r"|hmm+|first,? (?:i|let)|the question (?:asks|is)"
    r"|to (?:determine|answer)[^.]{1,120}, i need)\b"
)
_PLANS = re.compile(
    r"(?i)\W{0,6}(?:(?:but|so|now|next|first|then|and|wait),? ){0,2}(?:let(?: me(?! know)|'s)"
    r"|(?:i|we)(?:'ll| will| should| must| need to| have to) (?:\w+ly |now |also |first )?"
    r"(?:look|check|compare|examine|review|verify|consider|think|assess|make sure|double))"
)
_LAST_LINE = 400
"""The characters at the end of a text in which its last sentence is looked for."""

_SHORT_ANSWER = re.compile(
    r"(?i)(?:^\W{0,4}(?:(?:yes|no), )?(?:there (?:is|are)|no|(?-i:[A-H])[.)])"
    r"|\b(?:so|thus|therefore),? (?:yes|no|there (?:is|are)),?)(?: [\w-]+){1,8}\Z"
    r"|:\W{0,4}\w[^:]*\Z|\b(?:yes|no|(?:un)?sure|(?-i:[A-H]))\Z"
    r"|\b(?:is|are) (?:not )?(?:present|absent|seen|visible|identified)\Z"
)
DANGLES = re.compile(
    r"(?:,|\b(?:the|an?|at|to|and|or|of|for|in|on|with|if|whether|that|so|but|will|should|need"
    r"|I|me|look|check|would|could|might|be|as|by|from|which|both))\Z"
)
"""It matches a last word with which no sentence ends."""

_NEEDS_MORE = re.compile(
    r"\b(?:is|are|has|have|looks|appears|seems|shows|also|its|their|my|since|because|unless|when"
    r"|than|there (?:is|are) no|The)\Z"
)


def conclusion(thought: str) -> str:
    """Return the last line of a thought, if that is plainly its answer."""
    above, _, line = thought.rstrip().rpartition("\n")
    if _ONE_WORD.fullmatch(line.strip()):
        previous = above.rpartition("\n")[2].strip()
        is_prompted = previous.endswith(("?", ":")) and "answer" not in previous[-12:].lower()
        is_listed = previous != line.strip() and _ONE_WORD.fullmatch(previous)
        return "" if is_prompted or is_listed else line.strip()
    sentence = re.split(r"(?<=[.!]) ", line)[-1]
    if sentence != line and sentence.endswith(".") and _ONE_WORD.fullmatch(sentence):
        return "" if line.removesuffix(sentence).rstrip().endswith("?") else sentence
    is_whole = line.rstrip("*_").endswith((".", "!")) and not _STILL_THINKING.search(line)
    if not above.strip() or not is_whole:
        return ""
    stands_apart = not above.rpartition("\n")[2].strip() and not STEP.match(line)
    leads_with_a_word = re.match(r"(?i)\W*(?:yes|no),", line)
    is_firm = not leads_with_a_word and not re.match(r"(?:[\w-]+ ){1,4}(?:may|can) ", line)
    states = _STATES.match(line) or (stands_apart and is_firm)
    return line if _CONCLUDES.match(line) or states else ""


def thinks_on(text: str) -> bool:
    """Say whether a thought goes on after an answer that it has only tried out."""
    if re.search(r"(?i)\b(?:wait|hmm|let me (?!know)|let's|the user|i (?:need|should) )", text):
        return True
    has_a_break = re.search(r"[.!?]\s|\n", text.strip())
    return bool(has_a_break) and (_lacks_its_last_stop(text) or stops_short(text))


def hesitates(text: str) -> bool:
    """Say whether an answer in the middle of a thought is followed by any doubt."""
    doubts = r"(?i)\?|\b(?:but|(?:al)?though|however|unless|if|still|yet|second|actually|maybe)\b"
    return bool(re.search(doubts, text))


def is_unfinished_musing(text: str) -> bool:
    """Say whether a text opens as reasoning models talk to themselves, and never concludes.

    That is what a reply looks like if the chat template held its opening tag, and it was cut off.
    """
    if not _MUSES.match(text):
        return False
    is_cut = stops_short(text) or (":" not in text and _lacks_its_last_stop(text))
    return is_cut or bool(_PLANS.match(_last(text)))


def stops_short(text: str) -> bool:
    """Say whether a text ends on a word with which no sentence can end."""
    last = _last(text)
    if re.search(r"(?i)\b(?:yes|no),? (?:there|it|they) (?:is|are)\Z", last):
        return False
    return bool(DANGLES.search(last) or _NEEDS_MORE.search(last))


def _lacks_its_last_stop(text: str) -> bool:
    """Say whether only the last sentence of a line has no full stop. A list's item needs none."""
    line = text.rstrip()[-_LAST_LINE:].rpartition("\n")[2]
    is_open = re.search(r"[\w,]", line[-1:]) and re.search(r"[a-z][.!?] ", line)
    return bool(is_open) and not _SHORT_ANSWER.search(_last(text))


def _last(text: str) -> str:
    return re.split(r"(?<=[.!?])\s+|\n", text.rstrip()[-_LAST_LINE:])[-1].strip()
