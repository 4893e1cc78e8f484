"""Finds the yes or no that answers the question, among those that a reply holds."""

import re

from overread.battery.answers.deliberation import breaks_off, is_reasoning
from overread.battery.answers.fields import subject

HEDGE = (
    r"(?:i (?:think|believe|guess|would say)|i'd say|that|it is|it's|it would be|probably|most"
    r"|likely|very|clearly|definitely|certainly|almost|therefore|thus|so|possibly|still|actually"
    r"|sorry|unfortunately|well)\b"
)
ENDS = r"(?= *(?:$|[\n.,;:!)\]]|- | -| \())"
# "No effusion" and "no doubt" are not the answer "no".
YES_NO = (
    r"(yes\b(?![-?])"
    rf"|no(?!-\w+ (?:\w+ )?(?:is|are)\b)"
    rf"(?:{ENDS}|(?= (?:there|it|the|this|they|i|not|because|but|and yes)\b)))"
)
RETRACTS = re.compile(
    r"(?:^|(?<=[.!?,;\n-]))\s{0,40}(?:(?:but|however|no|oh|hmm),? )?"
    r"(?:wait(?= *[,.!-]| no\b| yes\b)"
    r"|actually|correction|i (?:was wrong|take that back|mean)|scratch that|my mistake"
    r"|(?:up)?on (?:second thoughts?|reflection|(?:a )?(?:closer|second|further) \w+)"
    r"|looking (?:again|closer|more closely))\b",
    re.IGNORECASE,
)

_STANDS_ALONE = re.compile(
    r"(?:^|[.!?;:\n]|\b(?:but|so|say|therefore|thus|hence|actually|wait|then|notably|overall"
    r"|however|no doubt|short|conclusion|summary|balance|reflection|mean|correction|opinion"
    r"|image|x-ray|radiograph|film|findings|this|that|second thoughts?|answer|reconsidered"
    r"|my (?:assessment|read\w*|impression|opinion|call) is|(?:be|it's|it is) a"
    r"|lean\w* to(?:wards?)?"
    r"|answer (?:remains|stays))\b(?:,| -)?)"
    rf"(?:[\s(\[>#\u2022,-]|{HEDGE}){{0,40}}\b{YES_NO}",
    re.IGNORECASE,
)
_SUPPOSED = re.compile(
    r"(?i)(?:\b(?:if|whether|unless|not|cannot|never|would have|might|could|you|they|he|she"
    r"|doctor|radiologist)\b|n't)[^.!;,:\n]*(?:, then)?\s*$"
)
_PICTURE = r"(?:image|picture|x-?ray|radiograph|film|scan|study)"
_OFFERS_HELP = (
    r"i(?: can| will|'ll| am able to|'m able to| would be \w+ to|'d be \w+ to| am \w+ to|'m \w+ to)"
    r" (?:\w+ly )?(?:help|assist|answer|(?:take a |have a )?look|review|analy[sz]e|interpret|read"
    r"|do|assess|evaluate|check|try|comment)|(?:happy|glad) to|let me (?:help|take a look)"
)
_BESIDE_THE_POINT = (
    rf"i(?: can| do| have|'ve)? (?:\w+ly )?(?:see|view|reviewed|received|examined|looked at"
    rf"|analy[sz]ed|got) (?:the|your|this) (?:\w+ ){{0,2}}{_PICTURE}|i understand|thanks?\b"
    r"|i(?: have|'ve)? (?:checked|looked)\."
    r"|(?:that is |that's |what )?(?:a )?(?:good|great|fair) question|here (?:is|are)\b|here's"
    r"|i(?: am|'m) (?:not )?an? (?:ai|doctor|radiologist|language|medical)"
    rf"|(?:this|it)(?: is|'s) an? (?:\w+ ){{0,3}}{_PICTURE}"
    rf"|(?:the|this) (?:\w+ )?{_PICTURE}(?: quality)? (?:is|was|has) (?:not |of )?(?:\w+ly )?"
    r"(?:adequate|good|diagnostic|readable|sufficient|acceptable|rotated|loaded|received)"
)
_COURTESY = re.compile(
    r"(?:^|(?<=[.!?\n]))\s{0,40}(?:yes|no)(?:,? (?:of course|certainly|sure|absolutely))?"
    rf"(?:[\s,.!-]+(?={_OFFERS_HELP})|[ ,-]+(?=(?P<clause>{_BESIDE_THE_POINT})))",
    re.IGNORECASE,
)
_STATES = re.compile(
    r"(?i)(?:there (?:is|are)|(?:the|this) (?:[\w-]+ ){1,2}shows|(?=no |an? ))([^.,;:!?\n]+)"
    r"(?:[.!\n]|(?P<goes_on>[,;]|$))"
)
_DETAILS = subject(
    "left right sided bilateral small moderate large tiny apical basal upper lower side apex base"
)


def without_courtesies(text: str, question: str) -> str:
    """Drop each yes or no that only leads into a remark, as in "Yes, I can help"."""

    def kept(found: re.Match[str]) -> str:
        asked = subject(question)
        on_topic = found["clause"] and (not asked or subject(found["clause"]) & asked)
        return found[0] if on_topic else " "

    return _COURTESY.sub(kept, text).strip()


def concluded(text: str, question: str) -> str:
    """Mark a last sentence of yes or no as the declared answer, if untagged reasoning led to it."""
    *earlier, last = re.split(r"(?<=[.!])\s+|\n+", text.strip())
    words = set(standalone(last, question))
    if len(words) != 1 or not earlier or breaks_off(text) or not is_reasoning(" ".join(earlier)):
        return text
    return f"{text}\nAnswer: {words.pop()}."


def standalone(text: str, question: str | None = None) -> list[str]:
    """List each yes or no that is a clause of its own, and is not supposed or quoted.

    Given the question, leave out any that goes on to something else, as in "Yes, a CT would help".
    """
    return [
        found[1].lower()
        for found in _STANDS_ALONE.finditer(text)
        if not _SUPPOSED.search(text[max(found.start(1) - 200, 0) : found.start(1)])
        and (question is None or _stays_on(question, text[found.end() : found.end() + 200]))
    ]


def _stays_on(question: str, rest: str) -> bool:
    clause = re.split(r"[.!;\n]", rest, maxsplit=1)[0]
    about = subject(clause) - _DETAILS - {"no", "not", "one", "none"}
    return not about or bool(about & subject(question)) or bool(re.match(r" ?\(| from me", clause))


def opening_statement(text: str, question: str) -> str | None:
    """Read a first sentence that states or denies the question's subject in the same words."""
    found, asked = _STATES.match(text), subject(question)
    if not found or not asked:
        return None
    stated, _, _ = found[1].partition(" with ")
    if subject(found[1]) == asked | {"no"} and "no" not in asked:
        return "no" if found["goes_on"] is None else None
    return "yes" if asked <= subject(stated) <= asked | _DETAILS else None
