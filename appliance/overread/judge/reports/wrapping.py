"""Joins the lines that were wrapped in mid-sentence, and leaves one statement a line alone."""

import re
from collections.abc import Sequence
from itertools import groupby

from overread.judge.clinical.scope import Phrase, phrases_of, terms_in
from overread.judge.clinical.vocabulary import KNOWN, PLACES, THINGS, Token, tokens
from overread.judge.reports.headings import heading_of
from overread.judge.reports.templates import BULLET, is_label, without_bullet
from overread.judge.reports.words import answer_in

_ENDED = re.compile(r"(?i)(?<!\bvs)(?<!\bapprox)(?<!\be\.g)[.!?:]\)?$")
_NEEDS_MORE = re.compile(
    r"(?i)(?:[,/(&]|\w-|\b(?:a|an|the|of|or|nor|and|no|not|with|without|in|on|at|to|for|from|by|as"
    r"|is|are"
    r"|was|were|has|have|been|be|may|might|could|can|cannot|than|that|which|but|any|there|versus"
    r"|vs\.?"
    r"|evidence|represents?|representing|suggests?|suggesting|possible|possibly|probable|probably"
    r"|questionable|nearly|almost|completely|partially|entirely|longer|definite|significant"
    r"|(?<!the )interval|of (?:acute|active|large|new|displaced)"
    r"|appreciable|focal|incomplete|near|partial|if|rule|exclude|consistent|compatible|shows?"
    r"|demonstrates?|mildly|moderately|markedly|slightly))$"
)
_GOES_ON = re.compile(
    r"(?i)(?:[,.;)]|(?:or|nor|and|of|is|are|was|were|has|have|had|which|that|with|without|in|on|at"
    r"|to"
    r"|for|from|than|versus|vs|cannot|can|could|may|might|remains?|persists?|appears?|but|however"
    r"|suggest\w+|concerning|(?:consistent|compatible) with|represent\w*|suspicious for"
    r"|measur\w+|since|within|no longer|not (?:seen|identified|excluded|present|visible|be))\b"
    r"|(?:seen|identified|noted|present|demonstrated|evident|visualized|detected|excluded|resolved"
    r"|unchanged|absent|normal|enlarged|unlikely)\b(?= *(?:$|[.,;]| (?:on|in|at|since|from)\b)))"
)
_ADJECTIVE = re.compile(r"(?i)\w{2}(?:al|ic|ar|ary|ous|ive|ant|(?<!m)ent|(?<!e)ed|ble|ute|que|ly)$")
_CAPITALISED = re.compile(r"[A-Z][a-z]")
_PREAMBLE = ("history", "technique", "comparison")
_CONTEXT = 300
_FIELD = re.compile(r"([^:.]{1,60}):(?!\d)")
_FULL_STOP = re.compile(r"[A-Za-z)]{2}\.(?: |$)")
_OPENS = re.compile(r"(?i)(?:no|there)\b")
_DESCRIBES = re.compile(r"(?i)(?:left|right|bilateral|tiny|trace|small|moderate|large)\b")
_ASKS = re.compile(
    r"(?i)\b(?:known|prior|previous|recent|old|chronic|new|post|s/p|r/o|h/o|f/u|out|up|eval\w*"
    r"|assess|check|query|showing|left|right|\w+(?:ed|ent|ing))$"
)
"""A history that ends on one of these goes on to name a finding."""

_MORE_OF_A_LIST = re.compile(
    r"(?i)(?!left|right|small|large|mild|bi)(?:[\w-]+,? ){1,4}or (?!.{0,40}\b(?:left|right)\b)"
)
_ENDS_IN_A_PLACE = re.compile(
    r"(?i)\b(?:(?:in|at|on|of) (?:\w+ ){0,4}(?:bases?|apex|side|lobes?|lungs?|zones?|spine)"
    r"|on the (?:left|right)|bilaterally)$"
)


def unwrapped(lines: Sequence[str]) -> list[str]:
    """Return the lines with each sentence whole. A blank line stays, as an empty one."""
    found: list[list[str]] = []
    above = before = ""
    after_a_gap = False
    for line, is_prose in zip(lines, _in_prose(lines), strict=True):
        if not line:
            after_a_gap = bool(found)
            continue
        if _may_join(above, before, line) and (
            _has_a_loose_end(before, line)
            or (not after_a_gap and _is_unfinished(before, line, is_prose=is_prose))
        ):
            found[-1].append(line)
            before = f"{before} {line}"[-_CONTEXT:]
        else:
            found += [[""], [line]] if after_a_gap else [[line]]
            above, before = before, line[-_CONTEXT:]
        after_a_gap = False
    return [_joined(pieces) for pieces in found]


def _in_prose(lines: Sequence[str]) -> list[bool]:
    """Say for each line whether its paragraph has full stops, by which its sentences end."""
    found: list[bool] = []
    for _, group in groupby(lines, key=bool):
        paragraph = list(group)
        found += [any(map(_FULL_STOP.search, paragraph))] * len(paragraph)
    return found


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
    # A last word such as "findings." or "technique." is no heading.
    is_heading = heading_of(line) and not re.match(r"[A-Za-z ]{1,20}[.;,]", line)
    if BULLET.match(line) or is_heading or (field and is_label(field[1])):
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


def _is_unfinished(before: str, line: str, *, is_prose: bool) -> bool:
    """Say whether a line needs the next, from the phrases on either side of the break.

    In prose a sentence goes on to its full stop, unless both sides are statements by themselves.
    Elsewhere each line is a statement, unless it stops before its finding.
    """
    tail = " ".join(re.split(r"[.:;] ", before)[-1].split()[-16:])
    head = " ".join(line.split()[:8])
    row, next_row = tokens(tail), tokens(head)
    if not row or not next_row or _CAPITALISED.match(line) or _OPENS.match(line):
        return False
    heading = heading_of(before)
    if heading and heading[0] in _PREAMBLE and len(before) + len(line.split()[0]) < len(line):
        return False  # "HISTORY: COUGH" had room for the next word, so it was not wrapped
    if heading and heading[0] in _PREAMBLE and _DESCRIBES.match(line) and not _ASKS.search(tail):
        return False
    if answer_in(line) and not is_prose:
        return False
    if _things(tokens(f"{tail} {head}")) != _things(row + next_row):
        return True  # the break is inside one term, such as "mass effect"
    phrase, following = phrases_of(row)[-1], phrases_of(next_row)[0]
    if phrase.has("denies") and _MORE_OF_A_LIST.match(line):
        return True
    is_adjective = bool(_ADJECTIVE.search(tail)) and row[-1].kind == "term"
    if _lacks_its_noun(phrase, is_adjective=is_adjective):
        return True
    has_its_own = following.terms & THINGS or (following.has("normal") and following.terms)
    return is_prose and not (has_its_own and _is_whole(phrase, tail, is_adjective=is_adjective))


def _things(row: Sequence[Token]) -> list[str]:
    return [token.word for token in row if token.word in THINGS]


def _lacks_its_noun(phrase: Phrase, *, is_adjective: bool) -> bool:
    """Say whether a denial or a doubt stops before its finding, as in "no displaced rib"."""
    opening = [token for token in phrase.tokens if token.kind not in ("filler", "article", "verb")]
    if not opening or opening[0].kind not in ("denies", "lacks", "doubts"):
        return False
    last = phrase.tokens[-1]
    if things := phrase.terms & THINGS:  # "no calcified" awaits "granuloma"
        return is_adjective and things == {last.word}
    return is_adjective or last.word in KNOWN or last.word in ("visible", "clear")


def _is_whole(phrase: Phrase, words: str, *, is_adjective: bool) -> bool:
    """Say whether a phrase, which ends in these words, could end a statement."""
    if phrase.tokens and phrase.tokens[-1].kind in ("found", "normal", "denied"):
        return bool(phrase.terms & (THINGS | PLACES))
    ends_in_a_finding = bool(terms_in(words.split()[-1]) & {*THINGS, "unchanged"})
    if is_adjective:  # "the heart is enlarged", unlike "calcified"
        return ends_in_a_finding and phrase.has("verb", "denies") and bool(phrase.terms & PLACES)
    return ends_in_a_finding or bool(phrase.terms & THINGS and _ENDS_IN_A_PLACE.search(words))
