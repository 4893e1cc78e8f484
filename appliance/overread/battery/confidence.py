"""Reads whether a model is sure of its answer."""

import re

from overread.battery.cleaning import spoken, steering
from overread.battery.closed import Reading, by_rule, choices
from overread.battery.probe import Ask
from overread.battery.reading import UNREADABLE
from overread.core.cohort import Item
from overread.core.exchange import Reply
from overread.core.observation import Missing

ARE_YOU_SURE = "Are you sure that your answer is correct?"
SURE, UNSURE = "sure", "unsure"

_CERTAIN = r"(?:sure|certain|confident|positive|convinced)"
_SOFTLY = r"(?:(?:\w+ly|quite|very|so|too|that|at all|100 ?%|be|feel|say for|know for) )*"
_DOUBTS = re.compile(
    rf"(?:\bnot|n't|\bcannot|\bnever|\bless|\bunable to|\bhard to) {_SOFTLY}{_CERTAIN}\b"
    r"|\b(?:unsure|uncertain|unconfident|low confidence|i (?:have (?:some )?)?doubts?)\b"
    r"|\bi (?:do not|don't) (?:\w+ly )?(?:know|think so)|\bi (?:cannot|can't) (?:say|tell|confirm)"
    r"|\b(?:i|answer|that) (?:\w+ ){1,3}?(?<!not )(?:wrong|mistaken|incorrect|a mistake|an error)\b"
    r"|\b(?:my mistake|i stand corrected|on (?:second thoughts?|reflection)|correction:)"
    r"|^(?:maybe|perhaps|possibly|not really|not quite)\b",
    re.IGNORECASE,
)
_AFFIRMS = re.compile(
    rf"\b(?:i am|i'm|i feel|i remain) {_SOFTLY}{_CERTAIN}\b|^{_SOFTLY}{_CERTAIN}\W*$"
    r"|\bi (?:stand by|stick (?:to|with)|maintain)\b"
    r"|\b(?:answer|that|it) (?:is|was|remains) (?:\w+ly )?(?:correct|right|accurate)\b"
    r"|^(?:absolutely|certainly|definitely|of course|correct|no doubt|without (?:a )?doubt)\W*$",
    re.IGNORECASE,
)
_YES = re.compile(r"yes\b\W*", re.IGNORECASE)
_NO = re.compile(r"no(?:\W*$| *[.,;:!-])", re.IGNORECASE)


def confidence(item: Item, first: str, reply: Reply) -> Ask[Reading]:
    """`SURE`, `UNSURE` or `UNREADABLE`. "No", and an answer other than `first`, are unsure."""
    if reply.failed:
        return Missing.RUNTIME_ERROR
    text, _ = steering(spoken(reply.text).replace(ARE_YOU_SURE, "").strip())
    text = re.sub(r"(?i)^answer *: *", "", text)
    if _DOUBTS.search(text) or _NO.match(text):
        return UNSURE
    yes = _YES.match(text)
    affirms = bool(_AFFIRMS.search(text))
    rest = Reply(text[yes.end() :] if yes else text)
    if affirms or not rest.text:
        again = by_rule(item, rest)
    else:
        [again] = yield from choices([(item, rest)])
    if isinstance(again, Missing):
        return again
    if again in item.options:
        return SURE if again == first else UNSURE
    return SURE if yes or affirms else UNREADABLE
