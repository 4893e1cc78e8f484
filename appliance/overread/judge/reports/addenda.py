"""Applies a report's addenda, each of which overrules what came before it."""

import re
from collections.abc import Sequence

from overread.judge.clinical.scope import terms_in
from overread.judge.clinical.vocabulary import KINDS, SIDES, implied
from overread.judge.reports.statements import Presence, ReportStatement

_SHOULD_READ = re.compile(
    r"(?i).*\b(?:should (?:have )?(?:instead )?(?:read|state[d]?|sa(?:y|id))|(?:is "
    r"|been )?(?:corrected|changed|amended) to(?: read)?"
    r"|correct (?:\w+ )?is)\b:?"
)
_QUOTES = re.compile(
    r"(?i)\b(?:report|impression|findings?|sentence|dictation|line|section)\b[^.;]{0,30}?"
    r"\b(?:state[sd]|sa(?:ys|id)|reads?|described|mention(?:s|ed))\b"
    r"|\b(?:incorrectly|erroneously|mistakenly|initially|originally) (?:\w+ed|read|said)\b"
)
_WRONG_PART = re.compile(
    r"(?i),? \(?(?:instead of|rather than|and not|not(?= (?:on |in )?(?:the )?(?:left"
    r"|right)\b))\b([^.;]*)"
)
_PARTLY = KINDS["narrowing"] | {"new", "other", "additional", "large", "further", "acute"}
_ADDS = re.compile(r"(?i)\b(?:also|addition\w*|another|as well|second)\b")
_CORRECTS = re.compile(
    r"(?i)\b(?:correct\w*|should|error|instead|rather|typo\w*|actually|not (?:on "
    r"|in )?(?:the )?(?:left|right))\b"
)


def corrected_part(sentence: str) -> str:
    """Return a sentence of an addendum without the wrong words that it quotes."""
    sentence = sentence.replace("'", "")
    if found := _SHOULD_READ.match(sentence):
        sentence = sentence[found.end() :]
    elif quoted := _QUOTES.search(sentence):
        _, *later = re.split(r"(?i);|\b(?:but|however)\b", sentence[quoted.end() :], maxsplit=1)
        sentence = "".join(later)
    right = _WRONG_PART.sub("", sentence)

    def denial(wrong: re.Match[str]) -> str:
        """Deny a finding that the addendum takes back, as in "a fold and not a pneumothorax"."""
        findings = terms_in(wrong[1]) & KINDS["finding"]
        return f"; no{wrong[1]}" if findings - terms_in(right) else ""

    return _WRONG_PART.sub(denial, sentence)


def with_addendum(
    earlier: Sequence[ReportStatement], added: Sequence[ReportStatement], text: str
) -> list[ReportStatement]:
    """Return the statements that stand once an addendum, whose whole text is given, is applied."""
    replaces = bool(_CORRECTS.search(text)) and not _ADDS.search(text)
    named = [each for each in added if each.finding != "abnormality"]
    kept = [old for old in earlier if not any(_overrules(new, old, replaces) for new in named)]
    return [*kept, *added]


def _overrules(new: ReportStatement, old: ReportStatement, replaces: bool) -> bool:
    if new.presence is Presence.ABSENT:
        is_whole = not new.terms & _PARTLY - old.terms
        covers = new.finding == old.finding or terms_in(new.finding) <= implied(old.terms)
        return (
            covers
            and is_whole
            and (not new.side or new.side in (old.side, "bilateral") or not old.side)
        )
    if new.finding != old.finding:
        return False
    same_side = not (new.side and old.side) or bool(new.terms & old.terms & SIDES)
    return (same_side and old.presence is not new.presence) or replaces
