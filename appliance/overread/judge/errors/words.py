"""The word lists of `data/errors.toml`."""

import re
from collections.abc import Iterable, Mapping

from overread.judge.clinical.vocabulary import TermSet, listed_terms, phrases
from overread.judge.data_files import data

_WORDS = data("errors")


def _terms(table: str) -> dict[str, TermSet]:
    return {key: listed_terms(each) for key, each in _WORDS[table].items()}


def _names(table: str) -> dict[str, frozenset[str]]:
    return {key: frozenset(phrases(each)) for key, each in _WORDS[table].items()}


def _any_of(forms: Iterable[str]) -> re.Pattern[str]:
    longest_first = sorted(forms, key=lambda form: (-len(form), form))
    spelled = ("[ -]?".join(map(re.escape, form.split())) for form in longest_first)
    return re.compile(rf"(?i)\b(?:{'|'.join(spelled)})\b")


PLACE_AXES = tuple(_terms("places").values())
GRADE_AXES = tuple(_terms("grades").values())
TIP_AXES = tuple(_terms("tips").values())
ALSO_AT: Mapping[str, TermSet] = _terms("also_at")
WORDS: Mapping[str, TermSet] = _terms("words")
SIGNS: Mapping[str, frozenset[str]] = _names("signs")

GRAVE = frozenset(phrases(_WORDS["grave"]))
DISCRETE = frozenset(phrases(_WORDS["discrete"]))
INCIDENTAL = frozenset(phrases(_WORDS["incidental"]))
NOT_EXPLAINED_BY: Mapping[str, frozenset[str]] = _names("not_explained_by")

_FAMILIES = {name: family for family, names in _names("same").items() for name in names}
_NARROWER = [
    (name, frozenset(phrases(rule["of"])), frozenset(phrases(rule["with"])))
    for name, rule in _WORDS["narrower"].items()
]
_REWORDINGS = {form: words for words, forms in _names("rewordings").items() for form in forms}
_REWORDED = _any_of(_REWORDINGS)
_PLAIN = {name: _any_of({name, *forms}) for name, forms in _names("plain").items()}
_BY_LETTERS = {form.replace(" ", ""): words for form, words in _REWORDINGS.items()}


def reworded(sentence: str) -> str:
    """Return a sentence in words from which the report stage names more of its findings."""
    return _REWORDED.sub(
        lambda found: _BY_LETTERS.get(re.sub("[ -]", "", found[0].lower()), found[0]), sentence
    )


def in_plain_words(sentence: str) -> dict[str, str]:
    """Return the findings like "cervical rib" that a sentence names, each with its words there."""
    found = ((name, pattern.search(sentence)) for name, pattern in _PLAIN.items())
    return {name: each[0] for name, each in found if each}


def narrowed(name: str, terms: TermSet) -> str:
    """Return a finding's most exact name: a calcification in the aorta is atherosclerosis."""
    if name == "deformity" and terms & {"rib", "clavicle"} and terms & {"chronic", "healing"}:
        return "old fracture"
    fitting = (exact for exact, broad, needed in _NARROWER if name in broad and terms & needed)
    return next(fitting, name)


def family_of(name: str) -> str:
    """Return the one name that stands for all the names of the same finding."""
    return _FAMILIES.get(name, name)
