"""Turns a section's lines into sentences that can each be read alone.

A field's label, a list's heading and a sub-heading such as "Left lung:" all belong to the words
that follow them.
"""

import re
from collections.abc import Iterator, Sequence

from overread.judge.clinical.scope import phrases_of, terms_in
from overread.judge.clinical.statements import sentences
from overread.judge.clinical.vocabulary import (
    KNOWN,
    NAMED,
    PLACES,
    SIDES,
    SIZES,
    is_measure,
    tokens,
)
from overread.judge.reports.lists import AS_AN_ITEM, items_of, kind_of_label, kind_of_lead
from overread.judge.reports.templates import BULLET, is_label, without_bullet
from overread.judge.reports.words import answer_in, has_a_cue, names_a_finding

_DETAIL = re.compile(r"(?i)(?:side|laterality|location|site|size|severity|extent|change|position)")
_STATE = re.compile(r"(?i)(?:present|presence|status|detected|result|answer|value)")
_SAYS_NOTHING = re.compile(r"(?i)confidence|probability|score")
_REFERS_BACK = re.compile(
    r"(?i)(?:this|it|these|they) (?:has|have|is|are|was|were|measures?|appears?|remains?)\b"
)
_ONE_SIDE = re.compile(r"(?i)(left|right)(?: side)?[ :-]+(.+)")
_VALUES = SIDES | SIZES | {"upper", "lower", "unchanged", "worse", "better"}
_SIGNS = {"blunting", "opacity", "airspaceopacity"}
_RUN_TOGETHER = re.compile(r"\b([a-z]{3,30}) (?=[A-Z][a-z]{2})(?!\w+,? or )")
"""A line break was lost here, if the first word names a finding: "No effusion Small nodule"."""


def as_sentences(lines: Sequence[str]) -> list[str]:
    found: list[str] = []
    listing, place, bullets = "", "", 0
    is_spaced = False  # a blank line follows each item of the list
    for line in _with_values(lines):
        bullet = BULLET.match(line)
        line = line[bullet.end() :] if bullet else line
        if not line:
            is_spaced = bullets == 1 or (is_spaced and bullets > 1)
            listing, place = ("", "") if bullets and not is_spaced else (listing, place)
            continue
        label, colon, value = (piece.strip() for piece in line.partition(":"))
        if bullets > 0 and not bullet:
            listing, place = "", "" if is_spaced else place
        if colon and (kind := kind_of_label(label)):
            listing, bullets = ("" if value else kind), 0
            found += items_of(kind, value)
        elif colon and listing in ("uncertain", "supposed") and _is_explained(label, value):
            bullets = bullets + 1 if bullet else -1
            found += items_of(listing, label)
        elif line.endswith(":") and (kind := kind_of_lead(lead := sentences(line[:-1]))):
            listing, bullets = kind, 0
            found += _sentences_of(
                line[:-1] if names_a_finding(lead[-1]) else " ".join(lead[:-1]), place
            )
        elif colon and is_label(label):
            listing, bullets = "", 0
            if not names_a_finding(label):
                place = "" if value or len(label.split()) > 6 else label
            found += _field(f"{place} {label}".strip() if place != label else label, value)
        elif colon and not value and not has_a_cue(label):
            listing, place = "", ""  # some other heading
            found += [label] if len(label.split()) > 6 else []
        elif listing and (items := items_of(listing, line)) != sentences(line):
            bullets = bullets + 1 if bullet else -1
            found += items
        else:
            bullets = bullets + 1 if bullet else -1
            found += _sentences_of(line, place)
    return _with_antecedents(found)


def _sentences_of(line: str, place: str) -> list[str]:
    label, colon, value = line.partition(":")
    if colon and is_label(label):
        return list(_field(label, value.strip()))
    line = _RUN_TOGETHER.sub(
        lambda word: f"{word[1]}\n" if names_a_finding(word[1]) else word[0], line
    )
    return list(_field(place, line)) if place else sentences(line)


def _is_explained(label: str, value: str) -> bool:
    """Say whether a field is a finding with some words about it, and no answer."""
    return is_label(label) and names_a_finding(label) and not answer_in(value.partition(",")[0])


def _with_values(lines: Sequence[str]) -> list[str]:
    """Bring a value up from the line below its label, and likewise details such as "Side: left"."""
    found: list[str] = []
    finding = ""
    for line in lines:
        name, colon, detail = (piece.strip() for piece in without_bullet(line).partition(":"))
        at = len(found) - 1 - (len(found) > 1 and not found[-1])
        if finding and detail and name.lower() in SIDES and not terms_in(detail) & NAMED:
            found.append(f"{name} {finding}: {detail}")
        elif line and found and (field := _completed(found[at], without_bullet(line))):
            found[at:] = [field]
        elif not _SAYS_NOTHING.fullmatch(name) and (line or (found and found[-1])):
            finding = name if colon and is_label(name) and terms_in(name) & NAMED else ""
            found.append(line)
    return found


def _completed(above: str, line: str) -> str | None:
    """Return the field on the line above with this line in it, if the line belongs there."""
    label, _, held = (piece.strip() for piece in without_bullet(above).rstrip("?").partition(":"))
    name, _, detail = (piece.strip() for piece in line.partition(":"))
    if not is_label(label) or len(held) > 200:
        return None
    is_asked = above[-1] in ":?" or not re.match(r"(?i)normal|clear|unremarkable", line)
    if not held and answer_in(line) and is_asked:
        return f"{label}: {line}"
    if not terms_in(label) & NAMED:
        return None
    if detail and _STATE.fullmatch(name):
        return f"{label}: {detail}, {held}".rstrip(", ")
    if detail and _DETAIL.fullmatch(name):
        adds_nothing = answer_in(held) == "no" or answer_in(detail)
        return above if adds_nothing else f"{label}: {', '.join(filter(None, [held, detail]))}"
    is_value = not held and not detail and _is_value(line, after_a_colon=above[-1] in ":?")
    return f"{label}: {line}" if is_value else None


def _is_value(line: str, *, after_a_colon: bool) -> bool:
    terms = terms_in(line[:200])
    if line.endswith(":") or terms & NAMED:
        return False
    if after_a_colon:
        return True
    is_plain = all(term in _VALUES or is_measure(term) for term in terms)
    return is_plain and len(line.split()) <= 4 and bool(terms or has_a_cue(line))


def _field(label: str, value: str) -> Iterator[str]:
    label = re.sub(r" ?[/&,] ?", " and ", label)
    first, *rest = sentences(value) or [value]
    if terms_in(label) & NAMED:
        yield from _of_a_finding(label, first)
        for each in rest:
            side = _ONE_SIDE.fullmatch(each)
            is_more = side and not names_a_finding(each) and not terms_in(each) & PLACES
            yield from _of_a_finding(f"{side[1]} {label}", side[2]) if side and is_more else [each]
    elif answer_in(first) != "blank":
        yield from (
            _of_a_place(label, each, is_first=each is first) for each in [first, *rest] if each
        )


def _of_a_finding(label: str, value: str) -> Iterator[str]:
    """Read the value of a field whose label is a finding."""
    opening, *more = re.split(r"[,;(] ?| - ", value, maxsplit=1)
    answer, rest = answer_in(opening), "".join(more)
    if not value or answer == "blank" or value == "-":
        return
    if answer == "no":
        yield f"No {label.replace(' and ', ' or ')}"
        yield from [rest] if terms_in(rest) & NAMED else []
        return
    several = " and " in label and len(terms_in(label) & NAMED) > 1
    if answer == "yes":
        value = rest or "present"
    elif re.fullmatch(r"-?[\d.]+ ?%?|\?+", value.rstrip(".")):
        yield f"Possible {label}"  # a probability is not for us to round
        return
    phrase = phrases_of(tokens(value))[0]
    is_a_sign = phrase.terms & NAMED and phrase.terms & NAMED <= _SIGNS and not several
    if is_a_sign and not answer and not any(map(names_a_finding, re.split(r"[,;]", value)[1:])):
        # "Effusion: the left costophrenic angle is blunted."
        kind = "uncertain" if phrase.has("doubts", "unknown") else "present"
        yield AS_AN_ITEM["absent" if phrase.has("denies", "denied") else kind].format(label)
        yield value
    elif phrase.terms & NAMED and (answer != "yes" or several):
        yield _of_a_place(
            " ".join(sorted(terms_in(label) & (SIDES | PLACES))), value, is_first=False
        )
    elif phrase.terms & NAMED:
        yield from (f"{label} is present", value)
    elif (phrase.has("denies", "denied", "lacks") and not answer) or phrase.has("normal"):
        negated = re.match(r"(?i)not (?:large|small|under|significant)", value)
        yield f"{label}: {value}" if negated or not phrase.has("normal") else f"No {label}"
    elif answer or has_a_cue(value) or phrase.terms & KNOWN or any(map(is_measure, phrase.terms)):
        yield f"{label.replace(' and ', ' or ') if several else label}: {value}"
    else:
        yield f"Possible {label}"


def _of_a_place(label: str, sentence: str, *, is_first: bool) -> str:
    """Give a sentence the place or side of its label, unless it names its own."""
    own, given = terms_in(sentence), terms_in(label)
    if answer_in(sentence) == "no":
        return f"{label}: normal"
    if not own & (NAMED | PLACES):
        return f"{label}: {sentence}" if is_first else sentence
    sides = set() if own & SIDES else given & SIDES
    places = set() if own & PLACES - {"lobe"} else given & PLACES
    if len(places) > 1 and own & NAMED - {"enlarged", "dilated"}:
        places &= {"pleura"} if "thickening" in own else set()  # "Lungs and pleura" is either
    lead = " ".join(sorted(sides | places))
    return f"{lead}: {sentence}" if lead else sentence


def _with_antecedents(found: Sequence[str]) -> list[str]:
    """Join "This has resolved." to the sentence that says what "this" is."""
    joined: list[str] = []
    for sentence in found:
        refers = joined and len(joined[-1]) < 400 and _REFERS_BACK.match(sentence)
        if refers and not terms_in(sentence) & NAMED:
            joined[-1] = f"{joined[-1].rstrip('.')}; {sentence}"
        else:
            joined.append(sentence)
    return list(dict.fromkeys(joined))
