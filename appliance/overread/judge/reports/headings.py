"""Finds a report's headings, wherever on a line they stand."""

import re
from collections.abc import Iterator, Sequence

from overread.judge.reports.words import HEADINGS, kind_of_list, names_a_finding

_LONGEST = max(map(len, HEADINGS)) + 12
_ADDENDUM = re.compile(
    r"(?i)[\W\d]{0,30}(?:report )?(?:addendum|amendment)\b"
    r"(?:(?:[^:\n]|:(?=\d)){0,70}:|\W{0,12}(?:(?:begins|by|on|created|dated|to|no|\d)\b.{0,70})?$)?"
)
_WITHOUT_A_COLON = re.compile(
    r"(?:([A-Z][A-Z /]{3,40}[A-Z])(?= [A-Z][a-z]| \d)"
    r"|((?i:findings|impression|conclusion|history|indication|comparison|technique))[.;])\s*"
)
_PART_OF_A_SENTENCE = re.compile(
    r"(?i)\b(?:no|acute|of|for|in|with|the|on|and|or|by|to|a|an|these|following|without|lateral"
    r"|frontal|this|new|focal|osseous|bony|pulmonary|lung|soft tissue)\s$"
)
_WHY_IT_WAS_ASKED_FOR = re.compile(
    r"\b(?:history|hx|indications?|reasons?|symptoms?|complaints?|icd|dx|referr(?:al|er)|requests?"
    r"|requisition|purpose|problem list|clinical (?!correl|signif|impress|recomm|interp)\w+)\b"
)
_IN_A_SENTENCE = re.compile(r"[.,;]|\b(?:no|not|is|are|was|with|given|despite|per|on|in|from)\b")
_ANYWHERE = ("findings", "impression", "history", "comparison", "technique", "recommendation")
"""Only these are looked for in the middle of a line that has no full stop before them."""


def heading_of(line: str) -> tuple[str, str] | None:
    """Return the kind of heading that a line opens with, and the rest of the line."""
    if (found := _ADDENDUM.match(line)) and not line.lower().lstrip("-= ").startswith("end"):
        return "addendum", line[found.end() :].strip(" -")
    label, colon, rest = line.partition(":")
    if kind := _kind(label):
        return kind, rest.strip()
    if colon and _heads_the_history(label):
        return "history", rest.strip()
    if (found := _WITHOUT_A_COLON.match(line)) and (kind := _kind(found[1] or found[2])):
        return kind, line[found.end() :]
    return None


def on_their_own_lines(lines: Sequence[str]) -> Iterator[str]:
    """Break each line before any heading in the middle of it."""
    for line in lines:
        done = 0
        for colon in re.finditer(r":(?!\d)", line):
            if start := _start_of_heading(line, done, colon.start()):
                yield line[done:start].strip()
                done = start
        yield from re.split(
            r"(?<=[.!]) (?=(?:ADDENDUM|Addendum|FINDINGS|IMPRESSION)\b)", line[done:]
        )


def _start_of_heading(line: str, done: int, colon: int) -> int | None:
    first = max(done, colon - _LONGEST)
    label = line[max(done, colon - 2 * _LONGEST) : colon]
    if _kind(label) or kind_of_list(label):
        return None
    for word in re.finditer(r"(?<=[\s.;|])[A-Za-z]", line[first:colon]):
        start = first + word.start()
        if kind := _kind(line[start:colon]):
            before = line[max(start - 20, done) : start]
            after_a_stop = bool(re.search(r"[.;:!|\t]\s?$", before))
            stands_out = line[start].isupper() and not _PART_OF_A_SENTENCE.search(before)
            is_main = kind in _ANYWHERE and len(line[start:colon]) > 6
            if kind_of_list(line[max(start - 20, done) : colon].rpartition(". ")[2]):
                return None  # "Differential diagnosis:"
            if after_a_stop or (is_main and (stands_out or not _PART_OF_A_SENTENCE.search(before))):
                return start
    return None


def _heads_the_history(label: str) -> bool:
    """Say whether an unlisted label, such as "Study reason", says why the study was asked for."""
    if len(label) > 50 or _IN_A_SENTENCE.search(label := label.lower()):
        return False
    words = re.sub(r"icd\W?(?:9|10|code)", "", label)  # which is no defibrillator
    return bool(_WHY_IT_WAS_ASKED_FOR.search(label)) and not names_a_finding(words)


def _kind(label: str) -> str | None:
    if len(label) > 2 * _LONGEST:
        return None
    label = re.sub(r"\([^()]*\)|^\W*(?:\d{1,2}|[ivx]{1,4})[.)] ", "", label.lower())
    return HEADINGS.get(" ".join(label.replace("/", " / ").split()).strip(" -=_.,"))
