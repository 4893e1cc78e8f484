"""Joins the lines that were wrapped in mid-sentence, and leaves one statement a line alone."""

import re
from collections.abc import Sequence

from overread.judge.compact.scope import Phrase, phrases_of
from overread.judge.compact.vocabulary import KNOWN, THINGS, tokens
from overread.judge.reports.headings import heading_of
from overread.judge.reports.templates import BULLET, is_label, without_bullet
from overread.judge.reports.words import answer_in, terms_in

_ENDED = re.compile(r"(?i)(?<!\bvs)(?<!\bapprox)(?<!\be\.g)[.!?:]\)?$")
_NEEDS_MORE = re.compile(
    r"(?i)(?:[,/(&]|\w-|\b(?:a|an|the|of|or|nor|and|no|not|with|without|in|on|at|to|for|from|by|as|is|are"
    r"|was|were|has|have|been|be|may|might|could|can|cannot|than|that|which|but|any|there|versus|vs\.?"
    r"|evidence|represents?|representing|suggests?|suggesting|possible|possibly|probable|probably"
    r"|questionable|nearly|almost|completely|partially|entirely|longer|definite|significant|interval"
    r"|appreciable|focal|incomplete|near|partial|if|rule|exclude|consistent|compatible|shows?"
    r"|demonstrates?|mildly|moderately|markedly|slightly))$"
)
_GOES_ON = re.compile(
    r"(?i)(?:[,.;)]|(?:or|nor|and|of|is|are|was|were|has|have|had|which|that|with|without|in|on|at|to"
    r"|for|from|than|versus|vs|cannot|can|could|may|might|remains?|persists?|appears?|but|however"
    r"|measur\w+|since|within|no longer|not (?:seen|identified|excluded|present|visible|be))\b"
    r"|(?:seen|identified|noted|present|demonstrated|evident|visualized|detected|excluded|resolved"
    r"|unchanged|absent|normal|enlarged|unlikely)\b(?= *(?:$|[.,;]| (?:on|in|at|since|from)\b)))"
)
_ADJECTIVE = re.compile(r"(?i)\w{2}(?:al|ic|ar|ary|ous|ive|ant|ent|ed|ble|ute|que|ly)$")
_CAPITALISED = re.compile(r"[A-Z][a-z]")
_CONTEXT = 300
_FIELD = re.compile(r"([^:.]{1,60}):(?!\d)")
_FULL_LINE = 45
"""No system wraps lines that are shorter than this, though a narrow window may."""


def unwrapped(lines: Sequence[str]) -> list[str]:
    """Return the lines with each sentence whole. A blank line stays, as an empty one."""
    width = max(map(len, lines), default=0)
    is_prose = width >= _FULL_LINE and any(line.endswith(".") for line in lines)
    found: list[list[str]] = []
    above = before = ""
    after_a_gap = False
    for line in lines:
        if not line:
            after_a_gap = bool(found)
            continue
        is_full = is_prose and found and len(found[-1][-1] + line.split()[0]) > 0.9 * width
        if _may_join(above, before, line) and (
            _has_a_loose_end(before, line)
            or (not after_a_gap and _is_unfinished(before, line, is_full=bool(is_full)))
        ):
            found[-1].append(line)
            before = f"{before} {line}"[-_CONTEXT:]
        else:
            found += [[""], [line]] if after_a_gap else [[line]]
            above, before = before, line[-_CONTEXT:]
        after_a_gap = False
    return [_joined(pieces) for pieces in found]


def _joined(pieces: Sequence[str]) -> str:
    """Join the pieces, and mend a word that was hyphenated at the end of one."""

    def mended(found: re.Match[str]) -> str:
        is_one_word = all(token.word in KNOWN for token in tokens(found[1] + found[2]))
        return f"{found[1]}{'' if is_one_word else '-'}{found[2]}"

    return re.sub(r"\b(\w{1,30})-\n(\w+)", mended, "\n".join(pieces)).replace("\n", " ")


def _may_join(above: str, before: str, line: str) -> bool:
    """Say whether a break could be inside a sentence. `above` is the line before `before`."""
    heading, field = heading_of(before), _FIELD.match(line)
    if not before or _ENDED.search(before) or (heading and not heading[1]):
        return False
    if BULLET.match(line) or heading_of(line) or (field and is_label(field[1])):
        return False
    label, _, value = before.rpartition(":")
    if value.strip().lower() == "no":  # an answer only if it has a finding to answer for
        asked = (label or without_bullet(above)).rstrip(":?")
        return not (is_label(asked) and terms_in(asked) & THINGS)
    return not answer_in(value)


def _has_a_loose_end(before: str, line: str) -> bool:
    """Say whether a small word on either side of the break shows that the sentence goes on."""
    if _NEEDS_MORE.search(before):
        return not (before.endswith(",") and re.match(r"No\b|There\b", line))
    return bool(_GOES_ON.match(line)) and not _CAPITALISED.match(line) and not answer_in(line)


def _is_unfinished(before: str, line: str, *, is_full: bool) -> bool:
    """Say whether a line needs the next, from its last phrase and from whether it is full."""
    tail = " ".join(re.split(r"[.:;] ", before)[-1].split()[-12:])
    head = " ".join(line.split()[:6])
    row, next_row = tokens(tail), tokens(head)
    starts_afresh = _CAPITALISED.match(line) or re.match(r"(?i)(?:no|there|the|an?)\b", line)
    if not row or not next_row or starts_afresh or answer_in(line):
        return False
    if tokens(f"{tail} {head}") != row + next_row:
        return True  # the break is inside one term, such as "mass effect"
    phrase = phrases_of(row)[-1]
    if row[-1].kind in ("found", "normal", "denied"):
        return False
    if _lacks_its_noun(phrase, row[-1].word, is_adjective=bool(_ADJECTIVE.search(tail))):
        return True
    goes_on_listing = phrase.has("denies") and re.match(r"(?i)[\w ,]{1,60} or ", line)
    return bool(goes_on_listing) or (is_full and row[-1].word not in THINGS)


def _lacks_its_noun(phrase: Phrase, last: str, *, is_adjective: bool) -> bool:
    """Say whether a phrase stops before its finding, as in "no displaced rib" or "small left"."""
    opening = [token for token in phrase.tokens if token.kind not in ("filler", "article", "verb")]
    leads_with_a_cue = bool(opening) and opening[0].kind in ("denies", "lacks", "doubts")
    if things := phrase.terms & THINGS:  # "no calcified" awaits "granuloma"
        return is_adjective and things == {last} and (leads_with_a_cue or phrase.terms == things)
    if phrase.has("normal") or last in ("unchanged", "xray", "view", "size", "chest"):
        return False
    is_predicate = phrase.has("verb") and phrase.tokens[0].word != "there"
    is_short = len(phrase.terms) < 4 and not is_predicate and not phrase.has("denies")
    return (is_adjective or last in KNOWN) and (leads_with_a_cue or is_short)
