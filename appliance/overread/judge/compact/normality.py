"""Answers "Is it pathologic?", where a reply may well report a thing and call it harmless."""

import re

from overread.battery.answers.fields import subject

_ABNORMAL = r"(?:patholog\w+|abnormal(?:ity)?|concerning|worrisome|clinically significant)"
_NORMAL = r"(?:normal|physiologic(?:al)?)"
_ASKS = re.compile(
    r"(?i)\W*(?:is|are|was|were|does|do|would) (?!there\b|any)(?P<about>[^?]{1,200}?)"
    r" (?:(?:considered|look|appear|seem|be|an?) )*"
    rf"(?:(?P<abnormal>{_ABNORMAL})|{_NORMAL})(?: finding| variant)?\W*$"
)
_HELD = (
    r"(?:(?:\w+ly|considered|thought|deemed|regarded|felt|believed|seen|appear|seem|to|be|as|an?"
    r"|represent|indicative of|sign of) ){0,6}"
)
_CALLS = re.compile(
    r"(?i)\b(?:is|are|was|were|does|do|would|appears?|seems?|represents?)(?: \w+ly)?"
    rf"(?P<denied> not|n't)? {_HELD}(?:(?P<abnormal>{_ABNORMAL}|malignant|suspicious)"
    r"|(?P<kind>physiologic(?:al)?|non-? ?patholog\w+|benign|harmless|age-related|incidental"
    r"|(?:normal|benign|incidental|expected)(?:,? [\w-]+)? "
    r"(?:finding|variant|variation|structure))|normal)\b"
    r"(?! (?:in (?:size|shape|position|contour)|or\b))"
)
_HAS_A_FAULT = re.compile(
    r"(?i)^[^.]{1,80} normal in [\w ]{1,30},? but (?:it |they )?(?:contains?|ha(?:s|ve)|shows?) "
    r"(?:an?|\w+ple|several) "
)
_SENTENCES = re.compile(r"[.!?;\n]")
_PRONOUN = re.compile(r"(?i)\b(?:it|this|they|these|which|that|and|but)\s*$")
_WHOLE_STUDY = re.compile(r"(?i)\b(?:image|x-?ray|radiograph|film|scan|study|ct|mri|patient)$")
_QUALIFIED = re.compile(
    r"(?i)\b(?:but|however|except|although|if|whether|unless|apart)\b(?![^.]{0,80}\b(?:correlat\w+"
    r"|consult|doctor|radiologist|physician|professional|clinical (?:context|history)|symptoms)\b)"
)


def called_normal(text: str, question: str) -> str | None:
    """Return "yes" or "no" if the reply says outright whether the question's subject is normal."""
    asked = _ASKS.match(question[:300])
    if not asked or _WHOLE_STUDY.search(asked["about"]):
        return None
    if _HAS_A_FAULT.search(text[:300]) and subject(asked["about"]) <= subject(text[:80]):
        return "yes" if asked["abnormal"] else "no"
    about, calls = subject(asked["about"]), set()
    for sentence in _SENTENCES.split(text[:2000]):
        for found in _CALLS.finditer(sentence):
            before = sentence[: found.start()]
            is_plain = not found["abnormal"] and not found["kind"] and not found["denied"]
            if is_plain and not re.search(r"(?i)considered|regarded|deemed", found[0]):
                continue  # the clinical rules weigh "is normal" against the rest of the reply
            if _QUALIFIED.search(text[text.find(sentence) + found.end() :][:300]):
                return None
            if re.search(r"(?i)\b(?:if|whether|no|nothing|none|other|rest)\b", before):
                continue
            if not about or about <= subject(before) or _is_about(before, text, about):
                calls.add(bool(found["abnormal"]) != bool(found["denied"]))
    if len(calls) != 1:
        return None
    return "yes" if calls.pop() == bool(asked["abnormal"]) else "no"


def asks_if_normal(question: str) -> str:
    """Return the words for what a question asks to be called normal or not, if it does."""
    asked = _ASKS.match(question[:300])
    return asked["about"] if asked else ""


def _is_about(before: str, text: str, about: frozenset[str]) -> bool:
    """Say whether the words before a verb stand for the question's subject, in short or as "it"."""
    named = subject(before) - {"they", "which", "that"}
    if _PRONOUN.search(before):
        return not named and (text.startswith(before) or about <= subject(text[:300]))
    return bool(named) and named <= about
