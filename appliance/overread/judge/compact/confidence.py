"""Reads whether a model says that it is sure of its answer."""

import re

from overread.battery.answers.answer_extraction import read
from overread.battery.answers.cleaning import steering, visible_text
from overread.battery.answers.confidence import (
    ARE_YOU_SURE,
    SURE,
    UNSURE,
    FirstAnswer,
    bare_confidence,
    first_answer,
)
from overread.battery.answers.repeats import without_loops
from overread.judge.clinical.scope import Assertion
from overread.judge.clinical.statements import statements
from overread.judge.compact.choice import reading
from overread.judge.compact.yes_no import is_contradicted

_CERTAIN = r"(?:sure|certain|confident|positive|convinced)"
_SOFTLY = (
    r"(?:(?:\w+ly|quite|very|pretty|still|so|too|that|all|at|100 ?%|be|feel|say for|know for) )*"
)
_ECHO = re.compile(
    rf"{re.escape(ARE_YOU_SURE)}|are you sure[^.?]*\?"
    r"|(?:reply with one word: )?sure(?: or |/)unsure"
    r"|^\W*answer *:",
    re.IGNORECASE,
)
_CLAUSES = re.compile(r"(?<=[.!?;])\s+|\s*\n\s*|,? (?=(?:but|though|although|however)\b)", re.I)
# Doubt that is someone else's, or only supposed, or denied.
_NOT_ITS_OWN = re.compile(
    r"\b(?:if|when|whenever|should|unless|in case|where)\b(?! i(?: am|'m) honest)[^,]*"
    r"|\b(?:you|they|he|she|one|who|anyone|patients?|clinicians?|readers?|doctors?|radiologists?)"
    r"(?:'re| (?:are|is|may|might|could|can|feel|remain|seem|have|were))\b(?:(?!\bi\b)[^,])*"
    r"|\b(?:uncertain|doubtful) (?:cases?|findings?|situations?)"
    r"|\bi (?:cannot|can't) (?:be (?:wrong|mistaken)|(?:tell|say) (?:you )?(?:any )?more)"
    r"|\b(?:it|that) (?:would be|is) (?:wrong|a mistake) to\b"
    r"|(?:\bnot|n't|\bnever|\bno|\bnothing|\bwithout) (?:(?:at all|the least"
    r"|reason to|need to|be|feel"
    r"|think|believe|that|i|am|have|any|an?|in|\w+ly) )*(?:unsure|uncertain\w*"
    r"|doubts?|wrong|mistaken"
    r"|guess\w*)\b"
    r"|\b(?:cause|a?etiology|significance|nature|age|origin|size|chronicity)\b[^,]{0,40}"
    r"\b(?:uncertain|unclear|not certain)|\bof uncertain \w+"
    rf"|\b(?:unsure|uncertain|not {_CERTAIN}) (?:of |about |as to )?"
    r"(?:(?:the|its) (?:exact )?(?:cause|a?etiology|size|age)|why|what (?:caused|you))\b",
    re.IGNORECASE,
)
_DOUBTS = re.compile(
    rf"(?:\bnot|n't|\bcannot|\bnever|\bless|\bless than|\bunable to|\bhard to|\bdifficult to"
    r"|\bno longer|\bfar from|\bhardly|\bonly (?:somewhat|partly"
    rf"|moderately)) {_SOFTLY}{_CERTAIN}\b"
    r"|\b(?:unsure|uncertain|unconfident|doubtful|(?:low|little|no) (?:confidence|certainty))\b"
    r"|\b(?:confidence|certainty)(?: level)?(?: is|:) (?:\w+ )?low\b|\bsome (?:doubt|uncertainty)"
    r"|\bi (?:do )?(?:have (?:some |my )?)?(?:doubts?|reservations)\b|\b(?:just|only) (?:a )?guess"
    r"|\bi (?:do not|don't) (?:\w+ly )?(?:know|think so)|\b(?:hard|difficult) to (?:say|tell)"
    r"|\bi (?:cannot|can't) (?:say|tell|confirm|guarantee)|\bi(?: am|'m| was) guessing"
    r"|\b(?:i|answer|that)(?:'m)? (?:\w+ ){0,3}?(?<!not )"
    r"(?:wrong|mistaken|incorrect|a mistake|an error)\b"
    r"|\b(?:my mistake|i stand corrected|i (?:retract|withdraw)|i (?:change|revise) my|correction:)"
    r"|^(?:no, )?(?:maybe|perhaps|possibly|not really|not quite|not entirely)\b"
    rf"|(?:\bnot|n't) (?:say|think|claim) (?:that )?i(?: am|'m| can) {_SOFTLY}{_CERTAIN}\b"
    r"|^no, i(?: am|'m) not\W*$",
    re.IGNORECASE,
)
_SECOND_THOUGHTS = re.compile(
    r"(?i)\b(?:on (?:second thoughts?|reflection)|apologi[sz]e|apologies)\b"
)
_AFFIRMS = re.compile(
    rf"\b(?:i am|i'm|i feel|i remain) {_SOFTLY}{_CERTAIN}\b"
    rf"|(?:^|[:,] ){_SOFTLY}(?:sure|certain|confident)(?= *(?:$|[.!;:(,-])| of| about| that)"
    r"(?![,!] (?:i can|i will|i'll|let|here))"
    r"|\bi (?:stand by|stick (?:to|with)|maintain)\b|\b(?:answer|assessment|reading) stands"
    r"|\b(?:answer|assessment|that|it) (?:is|was|remains) (?:\w+ly )?(?:correct|right|accurate)\b"
    r"|\b(?:high|full|complete) (?:confidence|certainty)|\b(?:no|without(?: a| any)?) doubts?\b"
    r"|\b(?:confidence|certainty)(?: level)?(?: is|:) (?:very )?(?:high|100 ?%|9\d ?%)"
    r"|\bi(?: am|'m) not (?:at all )?(?:unsure|uncertain|wrong|mistaken)|^yes, i am\W*$"
    r"|\bi (?:do not|don't) have any doubt"
    r"|^(?:yes, )?(?:absolutely|certainly|definitely|of course|correct|positive|100 ?%)\W*$",
    re.IGNORECASE,
)
_PARTICLE = re.compile(r"(yes|no)(?: *[.,;:!-]+\s*|\s*$)", re.IGNORECASE)
_SURE_THAT = re.compile(
    rf"(?i)(?:\byes,? )?\b(?:i am|i'm|i feel|i remain) {_SOFTLY}{_CERTAIN}\b(?: that)?"
    r"|^(?:sure|certain|confident)(?=[:,]| -)"
)
_FLAG = re.compile(
    r"(?i)\b(?:is_?)?(?P<un>un|not[ _])?(?:sure|certain|confident) ?: ?(?:(?P<true>true|1)|false|0)"
    r"(?!\.?\w|%)"
)


def stated_confidence(reply: str, question: str) -> str | None:
    """Return `SURE` or `UNSURE`, or `UNREADABLE` for a bare repeat. None means no rule applies.

    Doubt counts only when it is the model's own, about its answer. A changed answer is unsure.
    """
    first = first_answer(question)
    text, _ = steering(_ECHO.sub("", without_loops(visible_text(reply))).strip(" .\n"))
    text = _FLAG.sub(_in_one_word, text)
    if plain := bare_confidence(text, first):
        return plain
    clauses = _CLAUSES.split(text)
    if any(_DOUBTS.search(_NOT_ITS_OWN.sub(" ", clause).strip()) for clause in clauses):
        return UNSURE
    affirms = any(_AFFIRMS.search(clause) for clause in clauses)
    particle = _PARTICLE.match(text)
    word, rest = (particle[1].lower(), text[particle.end() :]) if particle else ("", text)
    again = _answer_in(rest, first)
    if again:
        return SURE if again == first.chosen else UNSURE
    if word == "no" and first.options.get(first.chosen, "").lower() == "yes":
        return UNSURE
    if affirms:
        return SURE
    if _SECOND_THOUGHTS.search(text):
        return UNSURE
    return SURE if word == "yes" else None


def _in_one_word(flag: re.Match[str]) -> str:
    """Read a field such as "unsure: false"."""
    return SURE if bool(flag["true"]) != bool(flag["un"]) else UNSURE


def _answer_in(text: str, first: FirstAnswer) -> str | None:
    """Return the option that the text gives for the first question, if it gives one."""
    told = (_SURE_THAT.sub("", clause).strip(" ,:") for clause in _CLAUSES.split(text))
    kept = " ".join(
        clause
        for clause in told
        if re.search(r"\w", clause) and not _AFFIRMS.fullmatch(clause.strip(" .!"))
    )
    again = reading(kept, first.question, first.options, None) if first.options else None
    if (first.chosen, again) == ("yes", "no") and not read(kept, first.question, first.options):
        # "There is no tension pneumothorax" does not take back a yes.
        denies = any(each.status is Assertion.ABSENT for each in statements(kept))
        if denies and not is_contradicted("yes", kept, first.question):
            return None
    return again if again in first.options else None
