"""Keeps what a reply to a yes/no question asserts about this image.

The clinical rules take any mention of a finding as a statement of it. So headings, fields about
other things and remarks on the task are rewritten or dropped before those rules see them.
"""

import re
from collections.abc import Sequence

from overread.battery.answers.fields import LabelledAnswer, resolved
from overread.battery.answers.yes_no import concluded, without_courtesies
from overread.judge.clinical.claims import core
from overread.judge.clinical.scope import Assertion, terms_in, terms_of
from overread.judge.clinical.statements import Statement, sentences, statements
from overread.judge.clinical.vocabulary import (
    KINDS,
    KNOWN,
    PLACES,
    SIDES,
    SIZES,
    THINGS,
    TermSet,
    implied,
    tokens,
)
from overread.judge.reports.generalities import about_this_image

_PLEASANTRY = re.compile(r"(?i)\b(?:no|not a) (?:problem|worries)(?: at all)? *[.!,-]+\s*")
_ON_THE_TASK = re.compile(
    r"(?i)\b(?:help(?: you)?|let me|let's|i will|i'll|(?:need|going|happy|want|asked me) to) "
    r"(?:\w+ly )?(?:with|look|check|assess|evaluate|determine|identify|find|know|review|analy[sz]e)"
    r"\b[^.:;,\n]*|\b(?:you|the (?:user|question)) (?:\w+ )?ask\w*[^.:;,\n]*"
    r"|\bi (?:have |'ve )?(?:looked|checked|searched|assessed|evaluated|examined|reviewed)\b"
    r"[^.:;,\n]*? for [^.:;,\n]*?(?= and | but |[.:;,\n]|$)"
    r"|\b(?:you|(?:senior|doctor|radiologist|colleague|note|label|text)) (?:\w+ )?"
    r"(?:says?|said|thinks?|believes?|claims?|suggest(?:s|ed)?|insists?|mentioned)\b[^.:;,\n]*"
    r"|\b(?:view|opinion|suggestion|claim|concern|statement) that\b[^.:;,\n]*"
    r"|\b(?:question|query|concern) (?:about|regarding|of whether)\b[^.:;,\n]*"
    r"|\bto (?:determine|decide|assess|check|diagnose|see) (?:if|whether|for)\b[^.:;\n]*"
    r"|(?:^|(?<=[.\n] )|(?<=\n))(?:clinical )?(?:indication|history|query|task|reason for \w+) ?:"
    r"[^.\n]*"
)
_TITLE = re.compile(
    r"(?im)^[# ]*[\w -]{0,40}\b(?:assessment|evaluation|analysis|check|screen(?:ing)?|report)"
    r"(?: (?:of|for) [\w -]{1,40})? *(?::|$)"
)
_HEADING = re.compile(r"(?m)^[#\d.) -]*([\w -]{1,40}?) *(?:[:?]|(?<=\w)$) *\n[\s-]*(?=(.*))")
_RATED = re.compile(r"(?m)(?:^|(?<=[.,;] ))[^\n.,;:]{1,40}: *([^\n,;:]{0,30}?)(?=\.?$|[,;]|\. )")
_NUMBERED = re.compile(r"(?m)^ ?([\w -]{1,40}): ?(-1(?:\.0)?|0(?:\.\d{1,20})?|1(?:\.0)?)[ ,.]?$")
_ANSWERED = re.compile(
    r"(?i)\? *(?=(?:not (?:seen|present|visible|that)|unlikely|possibly|probably|unclear"
    r"|cannot|can't)\b)"
)
_GENERAL = re.compile(
    r"(?i)\b(?:would|if|when|typically|usually|often|generally|normally|such as|characteri[sz]ed"
    r"|other(?:wise|s)?|else(?:where)?|remain(?:ing|der)|rest of|additional|further|apart from"
    r"|contralateral|opposite|previous(?:ly)?|prior|old|healed|signs of [\w ]+ (?:include|are))\b"
)
_ASSERTS = re.compile(
    r"(?i)\b(?:there(?: is| are|'s)|shows?|demonstrates?|reveals?|present|seen?|visible|noted"
    r"|identified|evident|has|have|(?:is|are|appears?) (?:\w+ly )?(?:enlarged|fractured|broken"
    r"|thickened)|left|right|small|large|moderate)\b"
)
_NARROWS = SIDES | SIZES | {"tension", "displaced", "acute", "new"}


def asserted(text: str, question: str) -> str:
    """Rewrite the reply as sentences that the clinical rules can take at their word."""
    asked = terms_in(question)
    text = concluded(resolved(text, question, lambda field: _sentence(field, asked)), question)
    text = _PLEASANTRY.sub("", without_courtesies(text, question))
    text = about_this_image(text)
    text = _ANSWERED.sub(": ", _TITLE.sub("", _ON_THE_TASK.sub("", text)))
    return _RATED.sub(_unless_empty, _HEADING.sub(_joined, text)).strip(" \n.,")


def described(text: str) -> str:
    """Do the like for a reply to an open question about the image, and keep its other fields."""

    def in_words(field: re.Match[str]) -> str:
        if not terms_in(field[1]) & THINGS:
            return field[0]
        value = {0.0: "absent", 1.0: "present", -1.0: "uncertain"}.get(float(field[2]))
        return f"{field[1]}: {value}" if value else ""

    return about_this_image(_NUMBERED.sub(in_words, text)).strip()


def firm(text: str, asked: Sequence[Statement]) -> list[Statement]:
    """List the statements that are strong enough to count against a yes or a no.

    "No tension pneumothorax" and "the right lung is clear" do not go against a yes, nor does a
    finding that is only implied or described in general go against a no. To call a place normal
    counts only if the reply describes nothing else, which might be a sign of the finding.
    """
    subject = frozenset[str]().union(*(claim.terms for claim in asked))
    describes = any(
        each.status is not Assertion.ABSENT and each.terms & KNOWN - {"xray", "chest", "ct", "mri"}
        for each in statements(text)
    )
    found = []
    for sentence in sentences(text):
        asserts = bool(_ASSERTS.search(sentence))
        for each in () if _GENERAL.search(sentence) else statements(sentence):
            if each.status is Assertion.ABSENT:
                broad = "abnormal" in each.terms and "abnormal" not in subject
                holds = _is_whole(each.terms, subject) and not (broad and describes)
            else:
                named = "abnormal" in subject or core(subject) - PLACES <= each.terms
                tidy = len(each.terms - KNOWN - subject) < 2 or bool(each.terms & _NARROWS)
                stated = each.status is Assertion.PRESENT and asserts
                holds = stated and named and tidy
            found += [each] * holds
    return found


def weighed(said: Sequence[Statement], asked: Sequence[Statement]) -> Sequence[Statement]:
    """Where the subject is denied outright, drop what only mentions it among other words."""
    subject = frozenset[str]().union(*(claim.terms for claim in asked))
    named = core(subject) - PLACES
    if not named & THINGS or not any(
        each.status is Assertion.ABSENT and named <= each.terms and _is_whole(each.terms, subject)
        for each in said
    ):
        return said
    return [
        each
        for each in said
        if each.status is Assertion.ABSENT or each.terms & _NARROWS or each.terms <= KNOWN
    ]


def _is_whole(denied: TermSet, subject: TermSet) -> bool:
    """Say whether a denial covers the whole subject, and not one side or kind of it."""
    more = denied - implied(subject) - {"bilateral"}
    if "abnormal" in denied:
        more -= {"acute", "size"}
    if "abnormal" in subject and more & PLACES - {"chest"}:
        return False  # clear lungs do not make a normal film
    return not more & _NARROWS and not more - KINDS["soft"] - {"chest", "lung", "abnormal"}


def _sentence(field: LabelledAnswer, asked: TermSet) -> str:
    """State a field in words, unless its label is about something that the rules do not know."""
    row = tokens(field.label)
    terms = terms_of(row)
    if not terms or terms - KNOWN - asked or (terms - asked) & KINDS["device"]:
        return ""
    if any(token.kind in ("supposes", "unknown", "doubts") for token in row):
        return ""
    if field.value == "yes":
        return f"{field.label} is present."
    reversed_ = any(token.kind in ("denies", "denied", "lacks") for token in row)
    return "" if reversed_ else f"Not {field.label}."


def _joined(heading: re.Match[str]) -> str:
    """Join a finding's heading to the line below, or drop it if that line has its own subject."""
    row = tokens(heading[1])
    if not terms_of(row) & THINGS or any(token.kind != "term" for token in row):
        return heading[0]
    if terms_of(row) & _NARROWS and ":" not in heading[0]:
        return heading[0]  # "Small left pneumothorax" is a finding in a list
    below = tokens(heading[2])
    if terms_of(below) & (THINGS | PLACES) or ":" in heading[2]:
        return "" if re.search(r"[:?#]", heading[0]) else heading[0]
    return f"{heading[1]}: "


def _unless_empty(field: re.Match[str]) -> str:
    """Drop a field such as "Pneumothorax: 0.4" or "Pneumothorax: N/A", which states nothing."""
    row = tokens(field[1])
    label = terms_in(field[0].partition(":")[0])
    cued = any(token.kind not in ("term", "filler", "article", "or") for token in row)
    if label & THINGS and re.fullmatch(r"[<>~ ]*[\d.]+ ?%", field[1]):
        return ""  # it may be a probability
    tells = cued or terms_of(row) & KNOWN or re.search(r"(?i)\byes\b|\d ?[cm]m\b", field[1])
    return field[0] if tells or not label & THINGS else ""
