"""Reads the answer to an either/or question from a comparison, or from a denial of one side.

"The right kidney is larger than the left" names both sides, and the wrong adjective, for the
question "Is the left kidney smaller or larger?". So the comparison is read as a whole.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple

from overread.battery.answers.fields import subject

# Each scale has the words for its upper end, then those for its lower end. They are model-written.
_SCALES = {
    "size": (
        r"larger?|largest|big(?:ger|gest)?|enlarged|wider?|size|volume",
        r"small(?:er|est)?|narrow(?:er)?|shrunken",
    ),
    "brightness": (
        r"denser?|densest|density|attenuat\w+|hyper-? ?(?:dense|attenuat\w+|intense|echoic)"
        r"|bright(?:er|est)?|whiter|intense|intensity|signal|(?:radio-?)?opaque",
        r"hypo-? ?(?:dense|attenuat\w+|intense|echoic)|dark(?:er|est)?|(?:radio|hyper)?lucent",
    ),
    "height": (r"higher|highest|elevated|superior|above", r"lower|lowest|inferior|below|depressed"),
    "length": (r"long(?:er|est)", r"short(?:er|est)"),
    "thickness": (r"thick(?:er|est)?", r"thin(?:ner|nest)?"),
}
_MORE, _LESS = r"more|most|higher|greater|increased", r"less|least|lower|reduced|decreased"
_WORDS = "|".join(words for ends in _SCALES.values() for words in ends)
_DEGREE = re.compile(
    rf"(?i)\b(?:(?:(?P<more>{_MORE})|(?P<less>{_LESS}|not (?:as|so))) (?:in )?(?P<rated>{_WORDS})"
    rf"|(?:(?P<more_of>more|most)|less|least|not (?:as|so)) (?!or\b|than\b)(?P<other>[a-z]{{4,}})"
    rf"|(?P<word>{_WORDS})(?<!size)(?<!volume)(?<!density)(?<!signal)(?<!attenuation)"
    r"(?! (?:lobe|zone|pole|bowel|intestine|quadrant)))\b"
)
_THAN = r"(?:than|(?:when |as )?compared (?:to|with)|in comparison (?:to|with)|relative to)"
_STANDARD = re.compile(rf"(?i)\b(?:{_THAN}|as(?= the\b)|(?<=[a-z]erior )to)\b")
_FRONTED = re.compile(rf"(?i){_THAN} ([^,]{{1,80}}), (.*)")
_INVERTED = re.compile(
    r"(?i)the ((?:more|less) \w+|\w+(?:er|est))(?! (?:lobe|zone|pole))"
    r"(?: \w+| of the two(?: \w+)?)? is (the .*)"
)
_CLAUSES = re.compile(r"(?i)[.!?;\n]|,? \b(?:while|whereas|but|which|because|indicating)\b")
_VERB = re.compile(
    r"(?i)\b(?:is|are|was|were|appears?|looks?|seems?|has|have|shows?|sits?|lies?)\b"
)
_UNSURE = re.compile(
    r"(?i)\b(?:not(?! as| so)|no|neither|whether|if|or|cannot|would|usually|normally|typically"
    r"|generally)\b|n't"
)
_OFFERS = re.compile(r"(?i)(?:[,:?] )([^,:?]{1,60}?),? or ([^,:?]{1,60})\W*$")
_OFFERS_DEGREES = re.compile(r"(?i)\b(more|less|with|without) or (more|less|with|without) (\w+)")
_OFFERS_ENDS = re.compile(rf"(?i)\b({_WORDS}) or ({_WORDS})\b")
_DENIES = r"(?:with ?out|no|non|not|un)"
_WITH_OR_WITHOUT = re.compile(
    rf"(?i)(?:with |({_DENIES})[ -]?)?([a-z]{{5,}}?)(?:ed|ing)?(?: (?:ct|mri?))?"
)
_SYNONYMS = ({"contrast", "enhanc", "gadolin"},)
_LONGEST = 2000
"""The characters of a reply that are read. Its answer comes long before that."""


class _Degree(NamedTuple):
    scale: str
    is_up: bool


class _Comparison(NamedTuple):
    """`first` has the `degree`, as against `second`. Each is the set of words that names it."""

    first: frozenset[str]
    degree: _Degree
    second: frozenset[str]
    is_relative: bool
    """Its word compares, as "smaller" does and "small" does not."""


def chosen(text: str, question: str, options: Mapping[str, str]) -> str | None:
    """Return the key of the option that a reply picks of two, or None if these rules cannot."""
    if len(options) != 2 or len(question) > _LONGEST:
        return None
    text = text[:_LONGEST]
    compared = [found for clause in _CLAUSES.split(text) if (found := _comparison(clause))]
    ends = {key: _degree(option) for key, option in options.items()}
    first, second = ends.values()
    if first and second and first == (second.scale, not second.is_up):
        picks = {_end_picked(each, question, ends) for each in compared}
    elif asked := _degree(_without(question, options)):
        picks = {_thing_picked(each, asked, options) for each in compared}
    else:
        picks = {_with_or_without(text, options)}
    picks -= {None}
    return picks.pop() if len(picks) == 1 else None


def is_left_open(text: str, question: str, options: Mapping[str, str]) -> bool:
    """Say whether an option's word is only part of a comparison that `chosen` cannot follow."""
    if len(options) != 2 or len(question) > _LONGEST:
        return False
    if not all(map(_degree, options.values())):
        asked, text = _degree(_without(question, options)), text[:_LONGEST]
        found = [each for each in _DEGREE.finditer(text) if _is_relative(each)]
        return asked is not None and any(
            _degree_of(each) == (asked.scale, not asked.is_up)
            or text[: each.start()].endswith(("not ", "no ", "n't "))
            for each in found
        )
    head, *standard = _STANDARD.split(question, maxsplit=1)
    other = subject("".join(standard)) - subject(head)
    compared = (_comparison(clause) for clause in _CLAUSES.split(text[:_LONGEST]))
    named = [each.first for each in compared if each]
    if not named:
        return bool(re.search(rf"(?i)\bwould (?:appear|look) (?:{_WORDS})\b", text[:_LONGEST]))
    return all(each & other for each in named)


def offered(question: str) -> dict[str, str]:
    """Return the two options in a question's own words, if they are of a kind that is read here."""
    question = question[:_LONGEST]
    if found := _OFFERS_DEGREES.search(question):
        return {"A": f"{found[1]} {found[3]}", "B": f"{found[2]} {found[3]}"}
    if found := _OFFERS_ENDS.search(question) or _OFFERS.search(question):
        return {"A": found[1], "B": found[2]}
    return {}


def _without(question: str, options: Mapping[str, str]) -> str:
    for option in options.values():
        question = question.lower().replace(option.lower(), " ")
    return question


def _degree(text: str) -> _Degree | None:
    found = _DEGREE.search(text)
    return _degree_of(found) if found else None


def _degree_of(found: re.Match[str]) -> _Degree:
    if found["other"]:
        return _Degree(found["other"].lower(), bool(found["more_of"]))
    word = (found["rated"] or found["word"]).lower()
    scale, is_up = next(
        (scale, words == ends[0])
        for scale, ends in _SCALES.items()
        for words in ends
        if re.fullmatch(words, word, re.IGNORECASE)
    )
    return _Degree(scale, is_up != bool(found["less"]))


def _is_relative(degree: re.Match[str]) -> bool:
    return bool(re.search(r"(?i)er$|est$|^(?:more|less|most|least)", degree[0]))


def _comparison(clause: str) -> _Comparison | None:
    """Read "X is smaller than Y", "Compared with Y, X is smaller" or "X is smaller"."""
    clause = clause.strip()
    if fronted := _FRONTED.match(clause):
        clause = f"{fronted[2]} than {fronted[1]}"
    if inverted := _INVERTED.match(clause):
        clause = f"{inverted[2]} is {inverted[1]}"
    head, *standard = _STANDARD.split(clause, maxsplit=1)
    verbs = list(_VERB.finditer(head))
    found = _DEGREE.search(head, verbs[-1].end()) if verbs else None
    if not found or _UNSURE.search(head):
        return None
    named = head[: verbs[-1].start()]
    is_relative = bool(standard) or _is_relative(found)
    return _Comparison(subject(named), _degree_of(found), subject("".join(standard)), is_relative)


def _end_picked(said: _Comparison, question: str, ends: Mapping[str, _Degree | None]) -> str | None:
    """Answer "Is X smaller or larger than Y?", which a reply may turn round to be about Y."""
    head, *standard = _STANDARD.split(question, maxsplit=1)
    about = subject(_DEGREE.sub("", head)) - {"or", "more", "less"}
    against, sides = subject("".join(standard)), {"left", "right"}
    own, other = about - against, against - about
    is_other = said.first & other or (own & sides and said.first & sides - own)
    if own & sides:
        own &= sides  # "the left kidney" and "the right" differ in nothing else
    shared_first, shared_second = len(said.first & own), len(said.second & own)
    is_turned = shared_second > shared_first or (is_other and not shared_first)
    if is_turned and not (shared_second or (said.is_relative and is_other)):
        return None  # "Y is large" says nothing of X
    if not is_turned and said.first - {"they"} and not said.first & about:
        return None
    degree = _Degree(said.degree.scale, said.degree.is_up != bool(is_turned))
    return next((key for key, end in ends.items() if end == degree), None)


def _thing_picked(said: _Comparison, asked: _Degree, options: Mapping[str, str]) -> str | None:
    """Answer "Which is smaller, X or Y?", which a reply may do by saying which is larger."""
    (one, first), (other, second) = ((key, subject(text)) for key, text in options.items())
    named = [
        key for key, own in ((one, first - second), (other, second - first)) if own & said.first
    ]
    if len(named) != 1 or said.degree.scale != asked.scale:
        return None
    return named[0] if said.degree == asked else other if named == [one] else one


def _with_or_without(text: str, options: Mapping[str, str]) -> str | None:
    """Answer "With or without X?", "X or non-X?" and the like."""
    forms = {key: _WITH_OR_WITHOUT.fullmatch(option) for key, option in options.items()}
    stems = {form[2].lower() for form in forms.values() if form}
    keys = {bool(form[1]): key for key, form in forms.items() if form}
    if len(keys) != 2 or len(stems) != 1:
        return None
    stems = next((group for group in _SYNONYMS if group & stems), stems)
    clause = _CLAUSES.split(text, maxsplit=1)[0]
    if not (found := re.search(rf"(?i)(?:\b|(?<=\bun)|(?<=\bnon))(?:{'|'.join(stems)})", clause)):
        return None
    before, after = clause[: found.start()], clause[found.end() :]
    if re.search(r"(?i)\b(?:or|and|whether|if|cannot|both|unable)\b|can't", clause):
        return None
    denials = len(re.findall(rf"(?i)\b{_DENIES}(?:\b|$)|n't|\bpre-?$", before))
    denials += bool(re.match(r"(?i)\w*(?: \w+)? (?:is|was|has)(?: not|n't| absent)", after))
    return keys[bool(denials)] if denials < 2 else None
