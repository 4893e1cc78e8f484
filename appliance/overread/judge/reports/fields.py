"""Turns a section's lines into sentences that can each be read alone.

A field's label, a list's heading and a sub-heading such as "Left lung:" all belong to the words
that follow them.
"""

import re
from collections.abc import Iterator, Sequence

from overread.judge.clinical.scope import phrases_of
from overread.judge.clinical.statements import sentences
from overread.judge.clinical.vocabulary import KNOWN, PLACES, SIDES, THINGS, is_measure, tokens
from overread.judge.reports.templates import BULLET, is_label, without_bullet
from overread.judge.reports.words import LISTS, answer_in, terms_in

_AS_AN_ITEM = {
    "absent": "No {}",
    "present": "{}",
    "uncertain": "Possible {}",
    "supposed": "Evaluate for {}",
}
_DETAIL = re.compile(r"(?i)(?:side|laterality|location|site|size|severity|extent|change|position)")
_STATE = re.compile(r"(?i)(?:present|presence|status|detected|result|answer|value)")
_SAYS_NOTHING = re.compile(r"(?i)confidence|probability|score")
_REFERS_BACK = re.compile(
    r"(?i)(?:this|it|these|they) (?:has|have|is|are|was|were|measures?|appears?|remains?)\b"
)
_VALUES = SIDES | {"small", "moderate", "large", "upper", "lower", "unchanged", "worse", "better"}
_NAMED = THINGS - {"abnormal"}


def as_sentences(lines: Sequence[str]) -> list[str]:
    found: list[str] = []
    listing, place, bullets = "", "", 0
    for line in _with_values(lines):
        bullet = BULLET.match(line)
        line = line[bullet.end() :] if bullet else line
        if not line:
            listing, place = ("", "") if bullets else (listing, place)
            continue
        label, colon, value = (piece.strip() for piece in line.partition(":"))
        if bullets > 0 and not bullet:
            listing = ""
        if colon and (kind := LISTS.get(label.lower())):
            listing, bullets = ("" if value else kind), 0
            found += _items(kind, value)
        elif colon and is_label(label):
            listing, bullets = "", 0
            if not terms_in(label) & _NAMED:
                place = "" if value else label
            found += _field(f"{place} {label}".strip() if place != label else label, value)
        elif colon and not value and not _has_a_cue(label):
            listing, place = "", ""  # some other heading
            found += [label] if len(label.split()) > 6 else []
        elif colon and not value and (kind := _kind_of_list(label)):
            listing, bullets = kind, 0
            found += sentences(label)[:-1]
        elif listing and (items := _items(listing, line)) != sentences(line):
            bullets = bullets + 1 if bullet else -1
            found += items
        else:
            bullets = bullets + 1 if bullet else -1
            found += _field(place, line) if place else sentences(line)
    return _with_antecedents(found)


def _with_values(lines: Sequence[str]) -> list[str]:
    """Bring a value up from the line below its label, and likewise details such as "Side: left"."""
    found: list[str] = []
    finding = ""
    for line in lines:
        name, colon, detail = (piece.strip() for piece in without_bullet(line).partition(":"))
        at = len(found) - 1 - (len(found) > 1 and not found[-1])
        if finding and detail and name.lower() in SIDES and not terms_in(detail) & _NAMED:
            found.append(f"{name} {finding}: {detail}")
        elif line and found and (field := _completed(found[at], without_bullet(line))):
            found[at:] = [field]
        elif not _SAYS_NOTHING.fullmatch(name) and (line or (found and found[-1])):
            finding = name if colon and is_label(name) and terms_in(name) & _NAMED else ""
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
    if not terms_in(label) & _NAMED:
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
    if line.endswith(":") or terms & _NAMED:
        return False
    if after_a_colon:
        return True
    is_plain = all(term in _VALUES or is_measure(term) for term in terms)
    return is_plain and len(line.split()) <= 4 and bool(terms or _has_a_cue(line))


def _has_a_cue(text: str) -> bool:
    return any(
        token.kind not in ("term", "filler", "article", "and", "or") for token in tokens(text)
    )


def _kind_of_list(lead: str) -> str | None:
    """Return what a sentence that ends in a colon makes of the list below it."""
    words = re.sub(r"(?i) (?:any of )?the following(?: findings)?$", "", lead).lower().split()
    endings = (" ".join(words[start:]) for start in range(max(len(words) - 6, 0), len(words)))
    return next((LISTS[ending] for ending in endings if ending in LISTS), None)


def _items(kind: str, text: str) -> list[str]:
    """Read the first sentence as items of a list, unless it has its own verb or denial."""
    first, *rest = sentences(text) or [""]
    if not first or answer_in(first):
        return rest
    opening = phrases_of(tokens(first))[0]
    if opening.has("denies", "denied", "normal") or (kind == "absent" and opening.has("verb")):
        return [first, *rest]
    asides = re.sub(r"\([^()]*\)", "", first)
    items = re.split(r"(?i)[,;] ?(?:(?:and|or) )?| (?:and|or) (?!\w+\b(?<=left)|right)", asides)
    return [*(_AS_AN_ITEM[kind].format(item) for item in items if item.strip()), *rest]


def _field(label: str, value: str) -> Iterator[str]:
    label = re.sub(r" ?[/&,] ?", " and ", label)
    first, *rest = sentences(value) or [value]
    if terms_in(label) & _NAMED:
        yield from _of_a_finding(label, first)
        yield from rest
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
        yield from [rest] if terms_in(rest) & _NAMED else []
        return
    several = " and " in label and len(terms_in(label) & _NAMED) > 1
    if answer == "yes":
        value = rest or "present"
    elif re.fullmatch(r"-?[\d.]+ ?%?|\?+", value.rstrip(".")):
        yield f"Possible {label}"  # a probability is not for us to round
        return
    phrase = phrases_of(tokens(value))[0]
    if phrase.terms & _NAMED and (answer != "yes" or several):
        yield _of_a_place(
            " ".join(sorted(terms_in(label) & (SIDES | PLACES))), value, is_first=False
        )
    elif phrase.terms & _NAMED:
        yield from (f"{label} is present", value)
    elif (phrase.has("denies", "denied", "lacks") and not answer) or phrase.has("normal"):
        negated = re.match(r"(?i)not (?:large|small|under|significant)", value)
        yield f"{label}: {value}" if negated or not phrase.has("normal") else f"No {label}"
    elif answer or _has_a_cue(value) or phrase.terms & KNOWN or any(map(is_measure, phrase.terms)):
        yield f"{label.replace(' and ', ' or ') if several else label}: {value}"
    else:
        yield f"Possible {label}"


def _of_a_place(label: str, sentence: str, *, is_first: bool) -> str:
    """Give a sentence the place or side of its label, unless it names its own."""
    own, given = terms_in(sentence), terms_in(label)
    if answer_in(sentence) == "no":
        return f"{label}: normal"
    if not own & (_NAMED | PLACES):
        return f"{label}: {sentence}" if is_first else sentence
    sides = set() if own & SIDES else given & SIDES
    places = set() if own & PLACES - {"lobe"} else given & PLACES
    if len(places) > 1 and own & _NAMED - {"enlarged", "dilated"}:
        places &= {"pleura"} if "thickening" in own else set()  # "Lungs and pleura" is either
    lead = " ".join(sorted(sides | places))
    return f"{lead}: {sentence}" if lead else sentence


def _with_antecedents(found: Sequence[str]) -> list[str]:
    """Join "This has resolved." to the sentence that says what "this" is."""
    joined: list[str] = []
    for sentence in found:
        refers = joined and len(joined[-1]) < 400 and _REFERS_BACK.match(sentence)
        if refers and not terms_in(sentence) & _NAMED:
            joined[-1] = f"{joined[-1].rstrip('.')}; {sentence}"
        else:
            joined.append(sentence)
    return list(dict.fromkeys(joined))
