"""This module cuts a patient's known identifiers out of a text."""

import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date

from overread.judge.clinical.vocabulary import KNOWN, tokens
from overread.judge.reports.markup import REMOVED as REMOVED

_WORD = re.compile(r"[^\W\d_]+|\d+")
_NAME = re.compile(r"(?:[^\W\d_]['\u2019])?[^\W\d_]+")
_UMLAUTS = str.maketrans({"\u00e4": "ae", "\u00f6": "oe", "\u00fc": "ue"})
_BEFORE_A_NAME = re.compile(
    rf"(?:(?i:\b(?:mrs?|ms|miss)\.?|(?:name|patient):) +|{re.escape(REMOVED)},? (?:[A-Z]\.? )?)$"
)
_BEFORE_A_CAPITAL = re.compile(r"(?i:\b(?:dear|dr\.?|name|patient|pt\.?|re:)) +$")
_BEFORE_A_NUMBER = re.compile(r"(?i)(?:\b(?:acc|accession|id|mrn|number)\W{1,3}|# ?)$")
_POSSESSIVE = re.compile(r"['\u2019][sS]\b")
_UNIT = re.compile(r"[.,]\d|(?i: ?(?:[cm]m|ml|cc|hu|mgy)\b| ?%)")


@dataclass(frozen=True, slots=True, repr=False)
class Identifiers:
    """What a header, a report or a sheet's row says of who its patient is. It is never stored.

    Attributes:
        names: As DICOM writes them, with the family name first.
    """

    names: tuple[str, ...] = ()
    numbers: tuple[str, ...] = ()
    born: date | None = None

    def cut_from(self, written: str) -> str:
        """Return an indication without them. A model is sent it, so a name goes in any case."""
        for number in sorted(self.numbers, key=len, reverse=True):
            # A long number can be run together with its label, as in `MRN0012345`, or be grouped.
            signs = "".join(filter(str.isalnum, number)).lstrip("0")
            if len(signs) >= 5 and not signs.isalpha():
                written = re.sub(rf"(?i)(?<!\d)0*{'[-./_ ]?'.join(signs)}(?!\d)", REMOVED, written)
        return without_secrets(written, self.secrets().__contains__, in_any_case=True)

    def secrets(self) -> set[str]:
        """Return the phrases for `without_secrets` to cut. An opening of one ends in a space."""
        names = [form for name in self.names for form in _name_forms(name)]
        words = re.findall(r"[^\W\d_]{3,}", " ".join(self.names))
        # O'Brien is also written OBRIEN, and the other way round.
        words += [f"{word[0]} {word[1:]}" for word in words if word[0] in "ODL" and word[4:]]
        for word in _NAME.findall(" ".join(names)):
            words += (word, "".join(_WORD.findall(word)))
        words += [each for word in words for each in _with_umlauts_respelt(word)]
        dates = _date_forms(self.born) if self.born else ()
        found = set()
        for secret in {*names, *words, *self.numbers, *dates}:
            if len(secret) >= 3 and (row := _plain_words(secret)):
                found.add(" ".join(row))
                found.update(" ".join(row[:n]) + " " for n in range(1, len(row)))
        return found


def without_secrets(
    report: str, is_secret: Callable[[str], bool], *, in_any_case: bool = False
) -> str:
    """Return a report without the phrases of `Identifiers.secrets`, however they are punctuated.

    `is_secret` may compare hashes. Words that the judge reads stay, unless they stand as a name:
    to cut "Mass" for Mr Mass would turn a finding into a negative.
    """
    row = _plain_words(report)
    if not (opening := {word for word in {*row} if is_secret(word) or is_secret(f"{word} ")}):
        return report
    places = list(_WORD.finditer(report))
    kept, done = "", 0
    for first in (n for n, word in enumerate(row) if word in opening):
        phrase, last, found = row[first], first, None
        while True:
            found = last if is_secret(phrase) else found
            is_near = last + 1 < len(row) and places[last + 1].start() - places[last].end() <= 3
            if not (is_near and is_secret(f"{phrase} ")):
                break
            last += 1
            phrase = f"{phrase} {row[last]}"
        if found is None or (start := places[first].start()) < done:
            continue
        before, end = kept + report[done:start], places[found].end()
        word, after = report[start:end], report[end:]
        if (
            found > first
            or _is_beside_a_name(word, after, is_secret)
            or not _is_innocent(before, word, after, in_any_case)
        ):
            kept, done = before + REMOVED, end
    return kept + report[done:]


def _plain_words(text: str) -> list[str]:
    """Return a text's words and numbers, in lower case. A long number loses its leading zeros."""
    return [
        bare if word[0] == "0" and len(bare := word.lstrip("0")) >= 5 else _folded(word)
        for word in _WORD.findall(text)
    ]


def _folded(word: str) -> str:
    """Return a word in lower case, without accents. An umlaut is one letter, however written."""
    if not (plain := word.casefold()).isascii():
        plain = "".join(filter(str.isalnum, unicodedata.normalize("NFKD", plain)))
    return plain.replace("ae", "a").replace("oe", "o").replace("ue", "u") if plain[4:] else plain


def _is_beside_a_name(word: str, after: str, is_secret: Callable[[str], bool]) -> bool:
    """Return whether another part of the name follows, as in "May Smith" and "Head, Neil"."""
    following = re.match(rf",? ({_NAME.pattern})", after)
    if not (following and word[0].isupper() and following[1][0].isupper()):
        return False
    return is_secret(" ".join(_plain_words(following[1])))


def _is_innocent(before: str, word: str, after: str, in_any_case: bool) -> bool:
    """Return whether a word that spells an identifier is a measure or an ordinary word here."""
    if word.isdecimal():
        is_measure = _UNIT.match(after) or re.search(r"\d[.,]$", before[-2:])
        return len(word) < 5 and bool(is_measure) and not _BEFORE_A_NUMBER.search(before[-30:])
    is_named = _BEFORE_A_NAME.search(before[-30:]) or _POSSESSIVE.match(after)
    is_addressed = word.istitle() and _BEFORE_A_CAPITAL.search(before[-30:])
    if in_any_case or is_named or is_addressed or not word.isascii():
        return word.islower() and not in_any_case
    # It may also be the first word of a cue, as in "Free of effusion".
    longer = (
        each for each in tokens(word + after[:40]) if each.word.startswith(f"{word.lower()} ")
    )
    read = (*tokens(word), *longer)
    return word.islower() or any(each.word in KNOWN or each.kind != "term" for each in read)


def _with_umlauts_respelt(word: str) -> set[str]:
    """Return a word with each umlaut as two letters and as one. `_folded` spares short words."""
    long = word.casefold().translate(_UMLAUTS)
    return {long, re.sub(r"(?<=[aou])e", "", long)} if len(long) == 4 else set()


def _name_forms(name: str) -> Iterator[str]:
    family, given, *_ = *name.split("^"), ""
    # A name of two letters is cut only beside the other.
    if "^" not in name and len(parts := name.split()) == 2:
        yield f"{parts[1]} {parts[0]}"
    yield from (name, f"{given} {family}".strip(), f"{family} {given}".strip())
    yield from (f"{family}, {given}", f"{family}{given}") if given else ()


def _date_forms(day: date) -> Iterator[str]:
    yield f"{day:%Y%m%d}"
    ending = {1: "st", 2: "nd", 3: "rd", 21: "st", 22: "nd", 23: "rd", 31: "st"}.get(day.day, "th")
    for month in (f"{day:%b}", f"{day:%B}"):
        for number in (day.day, f"{day:%d}", f"{day.day}{ending}"):
            yield from (mark.join((str(number), month, str(day.year))) for mark in ("", " ", "-"))
            yield from (f"{month} {number}{mark} {day.year}" for mark in ("", ","))
    for mark in "-/.":
        yield f"{day.year}{mark}{day.month:02}{mark}{day.day:02}"
        for one, other in ((day.day, day.month), (day.month, day.day)):
            for year in (day.year, f"{day:%y}"):
                yield f"{one:02}{mark}{other:02}{mark}{year}"
                yield f"{one}{mark}{other}{mark}{year}"
