"""Text as a row of tokens, in which each clinical idea has one spelling."""

import re
from collections.abc import Iterable, Iterator, Mapping
from decimal import Decimal
from functools import cache, lru_cache
from itertools import pairwise, product
from typing import NamedTuple, TypeAlias

from overread.judge.clinical.change import with_changes_as_words
from overread.judge.data_files import data

TermSet: TypeAlias = frozenset[str]


class Token(NamedTuple):
    """A `term`, or a cue of one of the kinds in `cues.toml`."""

    kind: str
    word: str


def phrases(listing: str) -> Iterator[str]:
    """Each phrase of a list, in each of its forms."""
    for entry in listing.split(","):
        pieces = [piece.split("|") for piece in re.split(r"[()]", entry)]
        yield from (" ".join(" ".join(form).split()) for form in product(*pieces))


def singular(word: str) -> str:
    return re.sub(r"(?<=\w{3})ies$|(?<=\w\w[^sui])s$", lambda s: "y" if s[0] == "ies" else "", word)


def listed_terms(listing: str) -> TermSet:
    return frozenset(map(singular, phrases(listing)))


_TERMS = data("terms")
KINDS = {kind: listed_terms(listing) for kind, listing in _TERMS["kinds"].items()}
CONTRASTS = [listed_terms(listing) for listing in _TERMS["contrasts"].values()]
LEFT_AND_RIGHT = frozenset({"left", "right"})
SIDES = LEFT_AND_RIGHT | {"bilateral"}
SIZES = frozenset({"small", "moderate", "large"})
CHANGES = frozenset({"better", "worse", "unchanged", "notworse", "notbetter"})
SITE_TERM = "site9"
"""The start of a term that names one of a site's own findings."""

THINGS = KINDS["finding"] | KINDS["device"]
NAMED = THINGS - {"abnormal"}
"""The findings and devices that have a name of their own."""

PLACES = KINDS["chest"] | KINDS["organ"]
KNOWN = frozenset[str]().union(
    SIDES,
    *KINDS.values(),
    *CONTRASTS,
    *(listed_terms(key.replace(" ", ",")) for key in _TERMS["synonyms"]),
)
_BROADER = {singular(term): listed_terms(listing) for term, listing in _TERMS["broader"].items()}
_SITES = {singular(term): site for term, site in _TERMS["usual_site"].items()}
_SPELLING = re.compile("|".join(_TERMS["spelling"]))

_UNITS = {
    "mm": (r"mm|millimet(?:er|re)s?", 1),
    "cm": (r"cm|centimet(?:er|re)s?", 10),
    "ml": (r"ml|cc|millilit(?:er|re)s?", 1),
    "l": (r"l|lit(?:er|re)s?", 1000),
}
_NUMBER = r"(?:\d{1,9}(?:\.\d{1,9})?|\.\d{1,9})"
_MEASURE = re.compile(
    rf"(?<![\w.])({_NUMBER}(?: ?(?:x|\u00d7|by) ?{_NUMBER}){{0,3}})[ -]?"
    rf"(?:{'|'.join(f'(?P<{unit}>{forms})' for unit, (forms, _) in _UNITS.items())})\b"
)
_ONES = {word: int(key) for key, word in _TERMS["synonyms"].items() if key.isdigit()}
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SPELLED = re.compile(
    rf"\b({'|'.join(_TENS)})(?:[ -]({'|'.join(_ONES)}))?\b|\b({'|'.join(_ONES)})\b"
)
_SIDE_BEFORE_A_PLACE = {"both": "bilateral", "r": "right", "l": "left"}
_REWRITES = (
    (r"\bhalf an? (?=centim|[cm]m\b|millim|lit)", "0.5 "),
    (r"\bmay(?= \d)|(?<=\bin )may\b", "maymonth"),
    (r"\b([ctls])(\d+)[-/](\d+)\b", r"\1\2 \1\3"),
    (r"\b(?:cannot|can't)\b", "can not"),
    (r"\bwon't\b", "will not"),
    (r"n't\b", " not"),
    (r"\b(it|there|that|he|she)'s\b", r"\1 is"),
    (r"'(?:s|m|re|ve|d|ll)\b", ""),
    (r"(?<=\d),(?=\d{3})|(?<=\bre)-", ""),
    (r"\bnon[- ](?!small)", "non"),
    (
        r"\b((?:more )?(?:likely|like|typical of|consistent with) [^,;]{1,60}?) than\b",
        r"\1 rather than",
    ),
    (r"\b([rw])/o\b", r"\1 o"),
    (r"(?:^|(?<=, ))question (?!of\b)(?=\w)", "query "),
    (r"(?<=\d)/(?=\d)|(?<=\dth)/(?=\d)", " "),  # in a date, a slash offers no alternative
    (r"\bb/l\b|\bbilat\b", "bilateral"),
    (r"(?<![\d,])(\d\d?),(\d ?[cm]m)\b", r"\1.\2"),
    (r"\bs/p\b", "status post"),
    (r"\bc/w\b", "consistent with"),
    (r"\+/-|\u00b1|\bwith or without\b(?! (?:iv |intravenous )?contrast)", " with possible "),
    (r"\b(?:e\.g|i\.e)\.?,", "such as"),
    (
        r"\bnone (?:of (?:which|them|these) )?(?:is|are|appears?) (?=new|calci|larg|suspic|displ"
        r"|cavit)",
        "not ",
    ),
    (r",? if any(?= *(?:$|[.,;]))", " possible"),
    (r"\b(?:(?:associated|in association) with|accompanied by|related to)\b(?= the\b)", "from"),
    (r"(?<=not )accompanied by\b", "causing"),
    (
        r"\b(?:recommend|consider|requir|need|advis|warrant)\w* (?=(?:\w+ ){0,3}(?:placement"
        r"|insertion"
        r"|thoracostomy)\b)|(?<=placement |insertion )(?:is |may be |should be )?(?:recommended"
        r"|advised|indicated|considered|needed|required)\b",
        " evaluate for ",
    ),
    (r"(?:^|(?<=[ ,(]))\?+ ?(?=[a-z])", "query "),
    (r"\b(?:dextro|levo|laevo|roto|rotato)+[ -]?(?=scolio)", ""),
    (r"\b(age|size)[ -](?:indeterminate|indeterminant|uncertain|undetermined)\b", "undated"),
    (
        r"\bindetermina(?:te|nt)(?= (?:[\w.-]+ ){0,6}?(?:nodul|mass|lesion|opacit|densit))",
        "nonspecific",
    ),
    (
        r"\bborderline (?=(?:heart|cardiac) size\b)|(?<=(?:size|eart) is )borderline\b(?! \w+ed"
        r"| normal)",
        "borderline enlarged ",
    ),
    (r"(?<=\s)-+\s", ": "),
)


def unabbreviated(text: str) -> str:
    known: Mapping[str, str] = _TERMS["abbreviations"]

    def spelled(found: re.Match[str]) -> str:
        forms = found[0], found[0].lower(), *_unplural(found[0])
        return next((known[form] for form in forms if form in known), found[0])

    return re.sub(r"\b[A-Za-z]{2,5}\b", spelled, text)


def _unplural(word: str) -> list[str]:
    """As in "GGOs"."""
    return [word[:-1], word[:-1].lower()] if word[:-1].isupper() and word[-1] == "s" else []


@lru_cache(maxsize=4096)
def tokens(sentence: str) -> tuple[Token, ...]:
    words = _words(unabbreviated(sentence))
    singulars = list(map(singular, words))
    cues, synonyms, longest = _tables()
    found: list[Token] = []
    start = 0
    while start < len(words):
        for end in range(min(start + longest, len(words)), start, -1):
            said = " ".join(words[start:end])
            if terms := synonyms.get(" ".join(singulars[start:end])):
                found += (Token("term", term) for term in terms)
                break
            if said in cues:
                found.append(Token(cues[said], said))
                break
        else:
            found.append(Token("term", singulars[start]))
        start = end
    for place, (token, after) in enumerate(pairwise(found)):
        if token.word in _SIDE_BEFORE_A_PLACE and after.word in KNOWN:
            both_of_two = token.word == "both" and after.word not in PLACES
            found[place] = token if both_of_two else Token("term", _SIDE_BEFORE_A_PLACE[token.word])
    return tuple(found)


def implied(terms: Iterable[str]) -> TermSet:
    """The terms, with all that they imply: consolidation is an opacity, in a lung, and abnormal."""
    found = set(terms)
    if not found & KINDS["organ"]:
        named = found & {"lung", "pleura", "heart", "mediastinum", "rib"}
        found |= {_SITES[t] for t in found & _SITES.keys() if not named or t == "fluid"}
    if {"air", "under", "diaphragm"} <= found:
        found.add("abdomen")
    if found & {"blood", "fluid"} and found & {"subdural", "epidural", "extraaxial"}:
        found.add("extraaxialcollection")
    while more := {wider for term in found for wider in _BROADER.get(term, ())} - found:
        found |= more
    return frozenset(found | ({"abnormal"} if found & KINDS["finding"] else set()))


def is_measure(term: str) -> bool:
    return bool(re.fullmatch(r"[\d.]+m[ml]", term))


def lengths_mm(terms: Iterable[str]) -> tuple[float, ...]:
    """Return the lengths among some terms, the longest first."""
    lengths = (term for term in terms if is_measure(term) and term.endswith("mm"))
    return tuple(sorted((float(term[:-2]) for term in lengths), reverse=True))


def is_numbered(term: str) -> bool:
    """Say whether a term numbers a rib or a vertebra, as "5th" and "t12" do."""
    return bool(re.fullmatch(r"\d+(?:st|nd|rd|th)|[ctl]\d\d?", term))


def side_of(terms: TermSet) -> str:
    """Return "left", "right" or "bilateral", or nothing if the terms name no side."""
    sides = terms & SIDES
    return "bilateral" if len(sides) > 1 else next(iter(sides), "")


def _words(text: str) -> list[str]:
    text = " ".join(text.lower().split())
    text = _SPELLING.sub(lambda part: _TERMS["spelling"][part[0]], text)
    for pattern, replacement in _REWRITES:
        text = re.sub(pattern, replacement, text)
    text = with_changes_as_words(text)
    text = _SPELLED.sub(_in_digits, text)
    return re.findall(r"\d+\.\d+\w*|[^\W_]+|[,;:/&]", _MEASURE.sub(_in_base_units, text))


def _in_digits(found: re.Match[str]) -> str:
    tens = 10 * (_TENS.index(found[1]) + 2) if found[1] else 0
    return str(tens + _ONES.get(found[2] or found[3], 0))


def _in_base_units(found: re.Match[str]) -> str:
    unit = str(found.lastgroup)
    sizes = (Decimal(number) * _UNITS[unit][1] for number in re.findall(_NUMBER, found[1]))
    return " ".join(f"{size.normalize():f}m{unit[-1]}" for size in sizes)


@cache
def _tables() -> tuple[dict[str, str], dict[str, list[str]], int]:
    cues = {",": "comma"}
    for kind, listing in data("cues")["cues"].items():
        cues |= dict.fromkeys(phrases(listing), kind)
    synonyms = {
        " ".join(map(singular, phrase.split())): list(map(singular, terms.split()))
        for terms, listing in _TERMS["synonyms"].items()
        for phrase in phrases(listing)
    }
    return cues, synonyms, max(phrase.count(" ") + 1 for phrase in [*cues, *synonyms])
